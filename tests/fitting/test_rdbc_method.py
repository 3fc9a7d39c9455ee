"""The method `rdbc`, planning for gaps, and the way back from a general POMDP."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from small_models import brute_force_optimum, random_costs, random_rdbc, true_cost

from pomdpcls import CostSpec, DiagnosisClassifier, InputError, Policy
from pomdpcls.models import POMDP, RDBC
from pomdpcls.models._forms import Gaps
from pomdpcls.solvers import PBVI, AOStar, PointBased

SAMPLE = Path(__file__).parents[1] / "samples" / "alpha-4.policy"


def with_gaps(seed, informative):
    model = random_rdbc(seed, chain=False)
    chances = np.random.default_rng(seed).uniform(0.05, 0.7, (4, 5 if informative else 1))
    model.gaps_ = Gaps(chances * np.ones(5), informative)
    return model


def optimum_with_gaps(model, costs):
    """Search every order of tests. A gap is free, and is a result like any other."""
    labels, gaps = model.as_hidden_states().labels, model.gaps_.probabilities
    stops = labels @ [list(costs.outcomes[label].values()) for label in model.classes_]

    @cache
    def best(seen):
        masses = model.start_.copy()
        for test, code in seen:
            masses *= gaps[test] if code is None else (1 - gaps[test]) * model.emissions_[test, :, code]
        options = list(masses @ stops)
        for test in {0, 1, 2, 3} - {test for test, _ in seen}:
            price = masses @ (1 - gaps[test]) * costs.tests["abcd"[test]]["cost"]
            codes = [None, *range(model.columns_[test].size)]
            options.append(price + sum(best(seen | {(test, code)}) for code in codes))
        return min(options)

    return best(frozenset())


@pytest.mark.slow
@pytest.mark.parametrize("informative", [False, True])
@given(st.integers(0, 999))
@settings(max_examples=4)
def test_planning_for_gaps_is_optimal_and_the_policy_costs_what_it_says(informative, seed):
    model, costs, random = with_gaps(seed, informative), random_costs(seed), np.random.default_rng(seed)
    solution = PBVI(expect_gaps=True).solve(model, costs)
    assert solution.optimal and solution.expected_cost == pytest.approx(optimum_with_gaps(model, costs))
    states = random.choice(5, 40_000, p=model.start_)
    X = pd.DataFrame((random.random((4, 40_000, 1)) > model.emissions_.cumsum(2)[:, states]).sum(2).T)
    X = X.mask(random.random(X.shape) < model.gaps_.probabilities.T[states]).set_axis(list("abcd"), axis=1)
    found = solution.policy.evaluate(X, np.array(model.classes_)[[0, 0, 1, 2, 2]][states])
    assert found.total_cost == pytest.approx(solution.expected_cost, abs=0.7)


def test_solvers_that_would_pass_over_informative_gaps_refuse_them():
    model, costs = with_gaps(0, True), random_costs(0)
    for attempt in (lambda: AOStar().solve(model, costs), lambda: model.to_pomdp(costs)):
        with pytest.raises(InputError, match="informative gaps; PBVI can"):
            attempt()


def test_the_sample_policy_of_format_4_reads_a_gap_as_evidence():
    X = pd.DataFrame({"lactate": [1.0, 6.0, None], "age": [70, 70, 70]})
    found = Policy.load(SAMPLE).diagnose(X, probabilities=True)
    assert found["prediction"].tolist() == ["well", "sick", "well"]
    np.testing.assert_allclose(found["p_sick"], [0.0502886, 0.9786093, 0.0531093], atol=1e-6)
    np.testing.assert_array_equal(found[["p_sick", "p_well"]], Policy.load(SAMPLE).predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize("feature", ["groups", "requires", "known"])
def test_the_general_solvers_policy_runs_on_cases_at_the_optimal_cost(feature, tmp_path):
    model, costs = random_rdbc(4, chain=True, sizes=(2, 2, 2, 2)), random_costs(4, feature)
    solution = PointBased(precision=1e-4).solve(model.to_pomdp(costs, repeats=False))
    model.policy_from(solution, costs).save(tmp_path / "p")
    policy = Policy.load(tmp_path / "p")
    assert true_cost(model, policy) == pytest.approx(brute_force_optimum(model, costs), abs=1e-3)
    assert policy.diagnose(pd.DataFrame([[None] * 4], columns=list("abcd")))["test_cost"][0] == 0


@pytest.mark.slow
def test_the_general_solvers_policy_for_the_papers_pomdp_takes_its_actions():
    model = random_rdbc(0, chain=True, states=(2, 2), sizes=(2, 2))
    costs = CostSpec({"a": 1, "b": 1}, {"c0": {"c0": -50, "c1": 200}, "c1": {"c0": 200, "c1": -50}})
    pomdp = model.to_pomdp(costs)
    solution = PointBased(time_limit=2).solve(pomdp)
    belief, tests = pomdp.start, []
    while (action := pomdp.action_names[solution.policy(belief)]).startswith("test") and len(tests) < 30:
        tests.append(action[-1])
        belief = pomdp.update(belief, action, "result_2")
    found = model.policy_from(solution, costs).diagnose(lambda _: 1)
    assert tests and found["tests"][0] == tuple(tests)
    with pytest.raises(InputError, match="no solution of the POMDP"):
        random_rdbc(0, chain=True, states=(2, 3), sizes=(2, 2)).policy_from(solution, costs)


def test_a_general_pomdp_has_names_that_survive_its_file(tmp_path):
    X = pd.DataFrame({"swab": ["neg", "pos", "pos"], "scan": ["pos", "neg", "pos"]})
    costs = CostSpec(dict.fromkeys(X, 1), {"ill": {"well": 9}, "well": {"ill": 9}})
    RDBC(1).fit(X, ["well", "ill", "ill"]).to_pomdp(costs, repeats=False).write(tmp_path / "m.pomdp")
    pomdp = POMDP.read(tmp_path / "m.pomdp")
    after = pomdp.update(pomdp.start, "test_scan", "neg")
    assert [pomdp.state_names[n] for n in np.flatnonzero(after)] == ["ill_1_after_scan", "well_1_after_scan"]
    np.testing.assert_array_equal(pomdp.update(pomdp.start, "test_scan", "0"), after)


def correlated(seed, rows):
    """Eight noisy readings of one quantity, whose evidence naive Bayes counts eight times."""
    random = np.random.default_rng(seed)
    cause = random.normal(size=rows)
    X = pd.DataFrame(cause[:, None] + 0.6 * random.normal(size=(rows, 8))).add_prefix("t")
    return X, random.random(rows) < expit(1.5 * cause - 2)


@pytest.mark.slow
def test_the_method_is_calibrated_where_naive_bayes_is_not_and_takes_gaps_as_evidence_on_request():
    (X, y), (new, truth) = correlated(0, 1500), correlated(1, 8000)
    costs = CostSpec(dict.fromkeys(X, 0.1), {True: {False: 400}, False: {True: 100}})

    def calibration_error(clf):
        risks = clf.predict_proba(new)[:, 1]
        return np.abs(np.bincount((10 * risks).astype(int), risks - truth)).sum() / len(truth)

    ours, naive = (DiagnosisClassifier(costs, method).fit(X, y) for method in ("rdbc", "naive-bayes"))
    assert calibration_error(ours) < 0.035 < 0.5 * calibration_error(naive)
    for table, classes in ((X, y), (new, truth)):
        table.loc[~classes & (np.arange(len(table)) % 5 > 0), "t0"] = None
    reading = DiagnosisClassifier(costs, "rdbc", missing="informative").fit(X, y)
    assert reading.evaluate(new, truth).total_cost < 0.5 * ours.evaluate(new, truth).total_cost


@pytest.mark.slow
def test_the_method_keeps_a_plain_mixture_where_a_result_only_says_which_others_to_read():
    random = np.random.default_rng(0)
    y, block = random.integers(3, size=4600), random.integers(4, size=4600)
    X = np.column_stack([block + random.normal(0, 0.1, 4600), random.normal(size=(4600, 12))])
    X[np.arange(4600), 1 + 3 * block + y] += 2.5
    X = pd.DataFrame(X).add_prefix("t")
    costs = CostSpec(dict.fromkeys(X, 1), {a: {b: 100 for b in range(3) if b != a} for a in range(3)})
    clf = DiagnosisClassifier(costs, "rdbc").fit(X[:600], y[:600])
    # Reading all 13 results, and knowing the true model, would cost 13 and err in 6.9% of the cases.
    assert clf.model_.states_ == (8, 8, 8) and clf.evaluate(X[600:], y[600:]).total_cost < 17


@pytest.mark.slow
def test_in_the_example_the_planners_agree_on_a_model_and_the_models_policies_part():
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pomdp_and_ao_star.py"))
    expected, partings = found["expected"], found["partings"]
    for (model, _), cost in expected.items():
        assert cost == pytest.approx(expected[model, "AOStar"], rel=0.02)
    assert len(expected) == 5 and (partings["AO* says"] != partings["PBVI says"]).any()

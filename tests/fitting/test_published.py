"""Planning from published accuracy, against Bayes's rule and a search over every order and round."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomdpcls import CostSpec, DataWarning, InputError, plan

OUTCOMES = {"embolism": {"clear": 20_000}, "clear": {"embolism": 3000}}
COSTS = CostSpec({"d_dimer": 20, "ct": 300}, OUTCOMES)
ACCURACY = {
    "condition": "Embolism",
    "prevalence": "15%",
    "tests": {
        "d_dimer": {"sensitivity": 0.96, "specificity": 0.45},
        "ct": {"sensitivity": 0.83, "specificity": 0.96},
    },
}


def optimum(prior, tables, costs):
    classes, rate = list(prior), costs.waiting or 0

    def value(masses, left):
        best = min(
            sum(m * costs.outcomes[c].get(said, 0) for c, m in zip(classes, masses, strict=True))
            for said in classes
        )
        for names in (c for size in range(1, 4 if rate else 2) for c in itertools.combinations(left, size)):
            tests = [costs.tests[name] for name in names]
            cost = masses.sum() * (
                sum(t["cost"] for t in tests) + rate * max(t.get("wait", 0) for t in tests)
            )
            for results in itertools.product(*(tables[name][classes[0]] for name in names)):
                chances = [[tables[n][c][r] for c in classes] for n, r in zip(names, results, strict=True)]
                cost += value(masses * np.prod(chances, axis=0), left - set(names))
            best = min(best, cost)
        return best

    return value(np.array(list(prior.values())), set(tables))


@given(st.integers(0, 10_000), st.integers(2, 3), st.sampled_from([None, 0.5]))
def test_the_plan_is_the_optimum(seed, count, waiting):
    random, classes = np.random.default_rng(seed), list("rqp"[:count])

    def shares(names, spread):
        return dict(zip(names, random.dirichlet(np.full(len(names), spread)).tolist(), strict=True))

    prior = shares(classes, 5.0)
    tables = {
        name: {label: shares("xyz"[:size], 0.7) for label in classes}
        for name, size in zip("abc", (2, 3, 2), strict=True)
    }
    prices = {name: {"cost": random.uniform(0.5, 5), "wait": random.uniform(0, 9)} for name in tables}
    outcomes = {true: {said: random.uniform(40, 200) for said in classes if said != true} for true in classes}
    solution = plan(
        {"prevalence": prior, "tests": tables}, costs := CostSpec(prices, outcomes, waiting=waiting)
    )
    assert solution.optimal
    assert solution.expected_cost == pytest.approx(optimum(prior, tables, costs))


@pytest.mark.slow
@pytest.mark.parametrize(("planner", "more"), [("value iteration", {}), ("AO*", {"reveals": ["ct"]})])
def test_the_solvers_for_many_tests_give_the_same_optimum(monkeypatch, planner, more):
    expected = plan(ACCURACY, COSTS).expected_cost
    monkeypatch.setattr("pomdpcls._fitting.published._FEW_COMBINATIONS", 0)
    solution = plan(ACCURACY, CostSpec({"d_dimer": 20, "ct": {"cost": 300} | more}, OUTCOMES))
    assert solution.planner.startswith(planner) and solution.optimal
    assert solution.expected_cost == pytest.approx(expected)


def test_past_the_limit_for_rounds_the_plan_is_not_called_optimal(monkeypatch):
    monkeypatch.setattr("pomdpcls.solvers._trees.rounds.MOST_TESTS", 1)
    solution = plan(ACCURACY, CostSpec({"d_dimer": 20, "ct": {"cost": 300, "wait": 2}}, OUTCOMES, waiting=1))
    assert not solution.optimal and solution.expected_cost < 1100


def test_sensitivity_and_specificity_give_the_probabilities_of_bayess_rule():
    solution = plan(ACCURACY, COSTS)
    missed = 0.15 * (0.04 + 0.96 * 0.17)
    by_hand = 20 + 300 * (0.15 * 0.96 + 0.85 * 0.55) + 20_000 * missed + 3000 * 0.85 * 0.55 * 0.04
    assert solution.expected_cost == pytest.approx(by_hand)
    session = solution.policy.session()
    session.observe("Positive")
    assert session.probabilities["embolism"] == pytest.approx(0.15 * 0.96 / (0.15 * 0.96 + 0.85 * 0.55))
    assert "independent given the class" in str(solution.policy)


def test_a_perfect_test_and_an_unpriced_one():
    tests = ACCURACY["tests"] | {"biopsy": {"sensitivity": 1, "specificity": 1}}
    with pytest.warns(DataWarning, match="no price for d_dimer, ct"):
        assert plan(
            ACCURACY | {"tests": tests}, CostSpec({"biopsy": 7}, OUTCOMES)
        ).expected_cost == pytest.approx(7)


def with_ct(entry):
    return ACCURACY | {"tests": ACCURACY["tests"] | {"ct": entry}}


@pytest.mark.parametrize(
    ("accuracy", "message"),
    [
        (ACCURACY | {"prevalence": 15}, 'the prevalence must lie from 0 to 1, as in 0.96 or "96%"'),
        (ACCURACY | {"prevalence": 0}, "leaves no share to 'embolism'"),
        (ACCURACY | {"condition": "embolus"}, "did you mean 'embolism'"),
        ({key: ACCURACY[key] for key in ("prevalence", "tests")}, "condition ="),
        (ACCURACY | {"tests": {"ct": ACCURACY["tests"]["ct"]}}, "the accuracy is missing for 'd_dimer'"),
        (with_ct({"sensitivity": 0.8}), "the specificity of test 'ct'"),
        (with_ct({"sens": 0.8, "specificity": 0.9}), "test 'ct': unknown key 'sens'"),
        (
            with_ct({"embolism": {"a": 0.5, "b": 0.4}, "clear": {"a": 1, "b": 0}}),
            "'ct' in class 'embolism'.*sums to 0.9",
        ),
        (
            with_ct({"embolism": {"a": 0.5, "b": 0.5}, "clear": {"a": 0.5, "c": 0.5}}),
            "is missing; check the spelling",
        ),
        (with_ct({"embolism": {"a": 0.5, "b": 0.5}}), "test 'ct' in class 'clear'"),
    ],
)
def test_a_mistake_in_the_accuracy_is_named(accuracy, message):
    with pytest.raises(InputError, match=message):
        plan(accuracy, COSTS)

"""Every method keeps to `always` and `never`, and the exact ones lose nothing more than they must."""

import copy
import itertools
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
from browser import in_browser, page_fixture  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from protocols import by_session
from reference import FEATURES as ALL_FEATURES
from reference import Plain, random_problem
from small_models import random_costs, random_rdbc

from pomdpcls import CostSpec, DiagnosisClassifier, InputError, Method, Policy, compare, plan
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.ruled.opening import Opening
from pomdpcls._policies.ruled.stepper import RuledStepper
from pomdpcls._policies.steps import Extent
from pomdpcls.models import EmpiricalModel, Model
from pomdpcls.solvers import PBVI, AOStar, Greedy, Rollout, ValueIteration, grow_tree

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")

FEATURES = [feature for feature in ALL_FEATURES if feature != "known"]


class PlainUnderRules(Plain):
    """The same MDP, in which the first moves are forced and a red flag takes a verdict away."""

    def stop(self, state):
        flags, rows = self.costs["rules"]["never"], self.matching(state)
        barred = {flag["verdict"] for flag in flags if (flag["when"], flag["equals"]) in state[0]}
        return min((np.mean([self.outcome(r, v) for r in rows]), v) for v in self.verdicts if v not in barred)

    def optimum(self, state=Plain.root):
        first = [(name, name) for name in (*self.costs["rules"]["always"], "d") if name not in dict(state[0])]
        return self.value(state, first[0], self.optimum) if first else super().optimum(state)


def ruled(seed, *features, classes=2):
    plain = random_problem(seed, "known", *features, classes=classes)
    several = classes > 2 or "refer" in features
    flags = [
        {"verdict": "p", "when": "c", "equals": "u"},
        {"verdict": "q" if several else "p", "when": "d", "equals": "v"},
    ]
    if "budget" in features:
        plain.costs["limits"]["budget"] += plain.price((), "c")
    return PlainUnderRules(plain.rows, plain.costs | {"rules": {"always": ["c"], "never": flags}})


@settings(max_examples=25)
@given(st.integers(0, 999), st.sets(st.sampled_from(FEATURES), max_size=4), st.sampled_from([2, 3]))
def test_ao_star_finds_the_best_policy_that_keeps_the_rules(seed, features, classes):
    plain = ruled(seed, *features, classes=classes)
    found = AOStar().solve(plain.model, plain.spec)
    assert found.expected_cost == pytest.approx(plain.optimum())
    assert found.policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(plain.optimum())
    assert found.optimal or "missing" in features


@pytest.mark.parametrize("solver", [ValueIteration(), PBVI(), Rollout()], ids=type)
def test_the_other_exact_solvers_agree(solver):
    plain = ruled(3, "refer", "groups", "requires")
    assert solver.solve(plain.model, plain.spec).expected_cost == pytest.approx(plain.optimum())


def test_hidden_states_are_split_exactly():
    model, plain = random_rdbc(1, chain=False), random_costs(1, "groups")
    flags = [("c0", "a", 1), ("c0", "b", 2), ("c1", "b", 1)]
    never = [{"verdict": verdict, "when": when, "at_least": least} for verdict, when, least in flags]
    costs = CostSpec.from_dict(plain.to_dict() | {"rules": {"always": ["a", "b"], "never": never}})
    rows = []
    for results in itertools.product(*(range(column.size) for column in model.columns_)):
        masses = model.start_ * np.prod([model.emissions_[n, :, z] for n, z in enumerate(results)], axis=0)
        rows += [
            (*results, label, mass)
            for label, mass in zip(np.repeat(model.classes_, model.states_), masses, strict=True)
        ]
    table = pd.DataFrame(rows, columns=[*"abcd", "y", "mass"])
    listed = DiagnosisClassifier(costs, "ao-star").fit(table[[*"abcd"]], table.y, table.mass).solution_
    found = AOStar().solve(model, costs)
    assert found.optimal and found.expected_cost == pytest.approx(listed.expected_cost)
    assert found.policy.evaluate(table, table.y, table.mass).total_cost == pytest.approx(found.expected_cost)


def ward(seed, rows=240, gaps=0.15):
    """Cases in which low pressure says little, so that only the rules make a policy look at it."""
    random = np.random.default_rng(seed)
    ill = random.random(rows) < 0.3
    X = pd.DataFrame({name: random.normal(ill * 1.5, 1).round(1) for name in ("lactate", "scan", "pulse")})
    X["pressure"], X["age"] = random.integers(60, 130, rows), random.integers(20, 95, rows)
    X["rhythm"] = random.permutation(np.resize(["VF", *["sinus"] * 9, *["fast"] * 5], rows))
    return X.mask(random.random(X.shape) < gaps), pd.Series(np.where(ill, "ill", "well"))


WARD = {
    "tests": {
        "age": {"known": True},
        "vitals": {"cost": 2, "reveals": ["pulse", "pressure"], "wait": 1},
        "rhythm": {"cost": 3, "group": "lab"},
        "lactate": {"cost": 1, "group": "lab"},
        "scan": {"cost": 4, "requires": ["vitals"], "wait": 2},
    },
    "groups": {"lab": 1},
    "outcomes": {"ill": {"well": 200}, "well": {"ill": 80}},
    "rules": {
        "always": ["vitals", "rhythm"],
        "never": [
            {"verdict": "well", "when": "pressure", "below": 80},
            {"verdict": "well", "when": "rhythm", "equals": "vf"},
        ],
    },
}


def ward_costs(refer=False, **sections):
    content = copy.deepcopy(WARD) | sections
    if refer:
        content["outcomes"] = {"ill": {"well": 200, "refer": 45}, "well": {"ill": 80, "refer": 30}}
        content["rules"]["never"].append({"verdict": "refer", "when": "age", "at_least": 85})
    return CostSpec.from_dict(content)


def assert_keeps_the_rules(policy, X):
    found = policy.diagnose(X)
    assert not (((X.pressure < 80) | (X.rhythm == "VF")) & (found.prediction == "well")).any()
    assert not ((X.age >= 85) & (found.prediction == "refer")).any()
    had = zip(X.pulse.notna() | X.pressure.notna(), X.rhythm.notna(), found.tests, strict=True)
    for vitals, rhythm, tests in had:
        assert tests[: vitals + rhythm] == ("vitals",) * vitals + ("rhythm",) * rhythm
        assert len(set(tests)) == len(tests) and (vitals or "scan" not in tests)
    return found


@settings(max_examples=10)
@given(
    st.integers(0, 999), st.sampled_from(["ao-star-l", "voi", "infogain", "mc-tan-l", "sp"]), st.booleans()
)
def test_no_verdict_breaks_a_rule_on_new_cases_with_gaps(seed, method, refer):
    costs = ward_costs(refer, limits={"budget": 10.5})
    fitted = DiagnosisClassifier(costs, method).fit(*ward(seed, 60, gaps=0.1 * (seed % 2)))
    assert assert_keeps_the_rules(fitted.policy_, ward(seed + 1, gaps=0.3)[0]).test_cost.max() <= 10.5


@pytest.fixture(scope="module")
def policies():
    X, y = ward(0)
    found = {
        form: DiagnosisClassifier(ward_costs(True, waiting={"cost": 0.5}), form=form).fit(X, y).policy_
        for form in ("tree", "score")
    }
    tree, score = (found[form].stepper for form in ("tree", "score"))
    found["mixed"] = Policy(RuledStepper(tree.opening, [*tree.branches[:-1], score.branches[-1]]))
    others = {
        name: DiagnosisClassifier(ward_costs(True), name).fit(X, y) for name in ("naive-bayes", "infogain")
    }
    return found | {name: fitted.policy_ for name, fitted in others.items()}


@pytest.mark.parametrize("name", ["tree", "score", "mixed", "naive-bayes", "infogain"])
def test_a_policy_does_the_same_when_stored_pickled_or_led_by_hand(policies, name, tmp_path):
    policy, X = policies[name], ward(1, gaps=0.25)[0]
    found = assert_keeps_the_rules(policy, X)
    policy.save(tmp_path / "p")
    for twin in (Policy.load(tmp_path / "p"), pickle.loads(pickle.dumps(policy))):
        assert twin.diagnose(X).equals(found) and str(twin) == str(policy)
    for row, case in X[:25].iterrows():
        session = by_session(policy, case)
        assert (session.verdict, session.spent, session.waited) == (
            *found.loc[row, ["prediction", "test_cost", "wait"]],
        )
    assert (
        "pressure < 80 or rhythm = VF" in str(policy).split("Part 2,")[0]
        and "VF" not in str(policy).split("no red flag:")[1].split("Red flags")[0]
    )


@pytest.mark.parametrize("name", ["tree", "score", "mixed"])
def test_the_exports_do_what_the_policy_does(policies, name, tmp_path, recwarn):
    policy, X = policies[name], ward(2, gaps=0.05)[0]
    for suffix in ("toml", "sql", "json", "html"):
        policy.export(tmp_path / f"p.{suffix}")
    written, found = Policy.load(tmp_path / "p.toml", policy.costs), policy.diagnose(X)
    assert not [warning for warning in recwarn if "the rule" in str(warning.message)]
    assert written.diagnose(X)[["prediction", "test_cost"]].equals(found[["prediction", "test_cost"]])
    X.to_sql("cases", database := sqlite3.connect(":memory:"), index=False)
    assert (
        pd.read_sql((tmp_path / "p.sql").read_text(), database).prediction.tolist()
        == found.prediction.tolist()
    )


def test_trees_and_scores_are_drawn_together(policies, tmp_path):
    policies["mixed"].draw(tmp_path / "p.svg")
    assert "no red flag" in (tmp_path / "p.svg").read_text()


def test_the_printed_figures_are_those_of_the_cases():
    X, y = ward(3, gaps=0.0)
    policy = DiagnosisClassifier(ward_costs(True), "ao-star").fit(X, y).policy_
    ends = [end for root in policy.stepper.steps().sheet(Extent()).roots for end in root.ends() if end.share]
    tariff, found = policy.stepper.tariff, policy.diagnose(X)
    for number, verdict in enumerate(tariff.verdicts):
        own = [end for end in ends if end.verdict == number]
        assert sum(end.share for end in own) == pytest.approx((found.prediction == verdict).mean())
        ill = sum(end.share * end.probabilities[0] for end in own)
        assert ill == pytest.approx(((found.prediction == verdict) & (y == "ill")).mean())
    spent = sum(end.share * tariff.bill(end.ordered).sum() for end in ends if end.verdict is not None)
    assert spent == pytest.approx(found.test_cost.mean())


def test_a_model_of_bins_gets_an_edge_at_the_flag():
    X, y = ward(4, gaps=0.0)
    flagged = DiagnosisClassifier(ward_costs(), "naive-bayes").fit(X, y).policy_.stepper.branches[0]
    assert flagged.share == pytest.approx(((X.pressure < 80) | (X.rhythm == "VF")).mean(), abs=0.03)


def test_a_test_for_everybody_waits_for_its_prerequisite(tmp_path):
    never = [{"verdict": "well", "when": "scan", "above": 0.55}]
    costs, X = ward_costs(rules={"always": ["scan", "vitals"], "never": never}), ward(6, gaps=0.4)[0]
    policy = DiagnosisClassifier(costs, form="tree").fit(*ward(5)).policy_
    found, seen = policy.diagnose(X), (X.pulse.notna() | X.pressure.notna()) & X.scan.notna()
    assert [tests[:2] == ("vitals", "scan") for tests in found.tests] == seen.tolist()
    assert ["scan" in tests for tests in found.tests] == seen.tolist()
    assert (found.prediction[seen & (X.scan > 0.55)] == "ill").all()
    policy.export(tmp_path / "p.toml")
    assert (
        Policy.load(tmp_path / "p.toml", costs).predict(X[seen]).tolist() == found.prediction[seen].tolist()
    )


def test_the_papers_method_orders_a_test_for_everybody_once():
    X, y = ward(7)
    outcomes = {"ill": {"ill": -50, "well": 100}, "well": {"well": -50, "ill": 100}}
    rules = {"always": "lactate", "never": {"verdict": "well", "when": "lactate", "above": 0.05}}
    costs = CostSpec({"lactate": 1, "scan": 2}, outcomes, rules=rules)
    found = DiagnosisClassifier(costs, "rdbc-paper", states=2).fit(X, y).diagnose(X)
    assert all(tests[0] == "lactate" for tests in found.tests[X.lactate.notna()])
    assert {*found.tests[X.lactate > 0.05]} == {("lactate",)} and "well" not in {
        *found.prediction[X.lactate > 0.05]
    }


class Idle:
    def solve(self, model, costs):
        return grow_tree(model, costs, lambda probabilities, options: None)


def test_the_rules_hold_for_a_users_solver_a_replan_and_a_least_sensitivity():
    (X, y), plain = ward(8), ward_costs(rules={})
    assert_keeps_the_rules(
        DiagnosisClassifier(ward_costs(), Method(EmpiricalModel(), Idle())).fit(X, y).policy_, X
    )
    replanned = DiagnosisClassifier(plain, "voi").fit(X, y).replan(ward_costs(), prevalence={"ill": 0.05})
    assert_keeps_the_rules(replanned.policy_, X)
    sensitive = DiagnosisClassifier(ward_costs(True), "voi-l", min_sensitivity={"ill": 0.9}, cv=2).fit(X, y)
    assert_keeps_the_rules(sensitive.policy_, X)
    assert sensitive.solution_.expected_cost == pytest.approx(sensitive.evaluate(X, y).total_cost, rel=0.25)


def test_the_baselines_of_a_comparison_keep_the_rules():
    X, y = ward(9, gaps=0.0)
    assert compare(X, y, ward_costs(), ["voi"], splits=2).means.loc["test nothing", "tests"] == pytest.approx(
        2
    )


def test_published_figures_are_planned_under_the_rules():
    accuracy = {
        "condition": "ill",
        "prevalence": 0.1,
        "tests": {"ecg": {"sensitivity": 0.6, "specificity": 0.7}},
    }
    rules = {"always": "ecg", "never": {"verdict": "well", "when": "ecg", "equals": "Positive"}}
    found = plan(accuracy, CostSpec({"ecg": 5}, WARD["outcomes"], rules=rules))
    assert found.optimal and found.expected_cost == pytest.approx(5 + 0.1 * 0.4 * 200 + 0.9 * 0.3 * 80)


def flag(verdict, when, **terms):
    return {"verdict": verdict, "when": when, **terms}


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ({"never": flag("well", "pressure", below=80)}, "add vitals to always, or mark it as known"),
        ({"always": "scan"}, "scan requires vitals, so list that too"),
        ({"always": ["vitals", "scan", "rhythm"]}, "may cost 10.00, and the budget is 9"),
        ({"never": flag("well", "age", above=80, below=20)}, "write two flags"),
        ({"never": flag("well", "age", above=80, equals=90)}, "either bounds"),
        ({"never": flag("well", "age", equals="old")}, "holds numbers, not 'old'"),
        ({"always": "rhythm", "never": flag("well", "rhythm", above=1)}, "holds text, so use equals"),
        ({"always": "rhythm", "never": flag("well", "rhythm", equals="fats")}, "is never 'fats'"),
        (
            {"never": [flag("well", "age", at_least=80), flag("ill", "age", at_most=80)]},
            "against every verdict",
        ),
        ({"never": flag("ill", "age", above=80), "rises": {"ill": "age"}}, "leave age out of rises"),
        ({"never": flag("well", "age", above=80), "rises": {"ill": "age"}}, "cannot honour the rules rises"),
    ],
)
def test_rules_that_cannot_be_kept_are_refused(rules, complaint):
    with pytest.raises(InputError, match=complaint):
        DiagnosisClassifier(ward_costs(rules=rules, limits={"budget": 9}), "voi").fit(*ward(0))


def test_flags_against_both_verdicts_may_stand_if_no_case_can_raise_both():
    (X, y), never = ward(0), [flag("well", "age", above=80), flag("ill", "age", at_most=30)]
    model = DiagnosisClassifier(ward_costs(rules={}), "voi").fit(X, y).model_
    found = Greedy().solve(model, ward_costs(rules={"never": never})).policy.predict(X)
    assert {*found[X.age > 80]} == {"ill"} and {*found[X.age <= 30]} == {"well"}


def test_the_price_of_the_rules_is_the_difference_from_a_fit_without_them():
    X, y = ward(10)
    for cv in (None, 3):
        bound, free = (
            DiagnosisClassifier(c, "voi", cv=cv).fit(X, y) for c in (ward_costs(), ward_costs(rules={}))
        )
        costs = [fitted.cv_cost_ or fitted.evaluate(X, y).total_cost for fitted in (bound, free)]
        assert bound.rules_price_ == pytest.approx(costs[0] - costs[1]) and free.rules_price_ is None


def test_what_an_unavailable_first_test_leaves_of_the_budget_may_be_spent(policies, tmp_path):
    score, X = policies["score"].stepper, ward(11, gaps=0.3)[0]
    costs = ward_costs(True, limits={"budget": 10.5})
    tariff = Tariff(costs, score.tariff.columns, score.tariff.classes)
    policy = Policy(RuledStepper(Opening(tariff, score.fallback), score.branches))
    found = assert_keeps_the_rules(policy, X)
    both = np.array([{"lactate", "scan"} <= {*tests} for tests in found.tests])
    assert found.test_cost.max() <= 10.5 and both.any() and X.rhythm[both].isna().all()
    policy.export(tmp_path / "p.toml")
    assert Policy.load(tmp_path / "p.toml", costs).predict(X).tolist() == found.prediction.tolist()


def test_a_flag_reads_labels_truth_values_and_codes_for_no_result():
    X, y = ward(12, gaps=0.0)
    X = X.assign(pressure=X.pressure.mask(X.age < 40, -999), rhythm=(X.rhythm == "VF") * 2, age=X.age > 90)
    never = [flag(0, "pressure", below=80), flag(0, "rhythm", equals="Chaos"), flag(0, "age", equals=True)]
    costs = ward_costs(
        outcomes={1: {0: 1}, 0: {1: 1000}},  # so that only a flag leads to 1
        columns={"pressure": {"missing": [-999]}, "rhythm": {"labels": {0: "steady", 2: "chaos"}}},
        rules={"always": ["vitals", "rhythm"], "never": never},
    )
    policy = DiagnosisClassifier(costs, "voi-l").fit(X, (y == "ill") * 1).policy_
    assert policy.predict(X).tolist() == (X.pressure.between(0, 79) | (X.rhythm == 2) | X.age).tolist()
    assert "rhythm = chaos" in str(policy)


def test_a_policy_prints_the_prices_at_which_it_is_billed(policies):
    dearer = ward_costs(True).to_dict()
    dearer["tests"]["lactate"]["cost"], dearer["tests"]["vitals"]["cost"] = 50, 77
    text = str(policies["infogain"].with_costs(CostSpec.from_dict(dearer)))
    assert "(77.00 + 3.00" in text and "lactate (50.00)" in text and "lactate (1.00)" not in text


@pytest.mark.slow
def test_the_page_does_what_the_policy_does(policies, page, tmp_path):
    X = ward(13, 60, gaps=0.2)[0]
    for policy in (policies[name] for name in ("tree", "score", "mixed")):
        shown, found = in_browser(page, policy, X, tmp_path), policy.diagnose(X)
        for (heading, spent, _), row in zip(shown, found.itertuples(), strict=True):
            assert heading == f"Verdict: {row.prediction}" and f"{row.test_cost:.2f}" in spent


def test_without_rules_a_model_need_offer_its_own_solver_neither_form():
    class Wrapper(Model):
        def fit(self, cases):
            self.inner = EmpiricalModel().fit(cases)
            return super().fit(cases)

    class Unwrapping:
        def solve(self, model, costs):
            return AOStar().solve(model.inner, costs)

    X, y = pd.DataFrame({"test": ["pos", "neg"] * 10}), ["ill", "well"] * 10
    costs = CostSpec({"test": 1}, {"ill": {"well": 100}, "well": {"ill": 100}})
    assert DiagnosisClassifier(costs, Method(Wrapper(), Unwrapping())).fit(X, y).predict(X).tolist() == y

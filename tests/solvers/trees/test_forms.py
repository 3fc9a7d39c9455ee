"""Trees and scores as `Rollout` plans them, against a reader of their text and the plain pricing rules."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from printed import follow_score, follow_tree
from reference import FEATURES, random_problem
from scipy.optimize import minimize
from scipy.special import log_softmax

from pomdpcls import Cases, CostSpec, InputError, Policy
from pomdpcls._policies.stages import NEVER
from pomdpcls._tables.bins import Column
from pomdpcls.models import EmpiricalModel, SmoothedModel
from pomdpcls.solvers import AOStar, Rollout
from pomdpcls.solvers._trees.score.points import Regression
from pomdpcls.solvers._trees.score.rules import Rules

FOLLOW = {"tree": follow_tree, "score": follow_score}


def evidence_that_adds_up(classes, rows, seed):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    shifts = np.random.default_rng(classes).normal(0, 0.8, (classes, 5))
    shifts[:, 3] = np.linspace(-0.7, 0.7, classes)
    X = pd.DataFrame((random.normal(size=(rows, 5)) + shifts[y]).round(2), columns=list("abcde"))
    X["b"], X["c"], X["d"] = (
        np.exp(2 * X["b"]).round(3),
        (10 * X["c"]).round(),
        pd.cut(X["d"], [-9, -1, 0, 1, 9], labels=list("uvwx")),
    )
    return X.astype({"d": object}), pd.Series(np.array(list("pqr"))[y])


@cache
def planned(form, classes, rows=600):
    outcomes = {a: {b: 100.0 for b in "pqr"[:classes] if b != a} | {"refer": 35.0} for a in "pqr"[:classes]}
    costs = CostSpec(dict(zip("abcde", (1, 0.5, 2, 1, 3), strict=True)), outcomes)
    cases = Cases.from_table(*evidence_that_adds_up(classes, rows, 0), costs, bins="adaptive:16")
    return Rollout(form=form).solve(SmoothedModel(3000).fit(cases), costs).policy


def with_gaps(X, seed):
    return X.mask(np.random.default_rng(seed).random(X.shape) < 0.25)


def by_session(policy, case):
    session = policy.session()
    while not session.done:
        session.observe(None if pd.isna(case[session.column]) else case[session.column])
    return session


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", FOLLOW)
def test_what_is_printed_is_what_runs_with_any_tests_unavailable(form, classes):
    policy, X = planned(form, classes), with_gaps(evidence_that_adds_up(classes, 250, 1)[0], 0)
    text, diagnosed = str(policy), policy.diagnose(X)
    followed = [FOLLOW[form](text, case) for _, case in X.iterrows()]
    assert followed == list(zip(diagnosed["prediction"], diagnosed["tests"], strict=True))
    assert len(set(followed)) > 10 and "…" not in text


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", FOLLOW)
def test_a_session_and_a_saved_copy_agree_with_the_table(form, classes, tmp_path):
    policy, X = planned(form, classes), with_gaps(evidence_that_adds_up(classes, 60, 2)[0], 1)
    X.loc[::7, "d"] = "never seen"
    policy.save(tmp_path / "p")
    loaded, diagnosed, probabilities = (
        Policy.load(tmp_path / "p"),
        policy.diagnose(X),
        policy.predict_proba(X),
    )
    assert str(loaded) == str(policy) and loaded.diagnose(X).equals(diagnosed)
    for row, case in X.iterrows():
        session = by_session(loaded, case)
        assert session.verdict == diagnosed["prediction"][row]
        assert session.spent == pytest.approx(diagnosed["test_cost"][row])
        assert list(session.probabilities.values()) == pytest.approx(probabilities[row])


@pytest.mark.parametrize(
    "outcomes",
    [
        {"p": {"q": 300}, "q": {"p": 70}},
        {"p": {"q": 300, "refer": 20}, "q": {"p": 70, "refer": 20}},
        {"p": {"q": 100, "r": 100}, "q": {"p": 100, "r": 100}, "r": {"p": 400, "q": 400}},
    ],
    ids=["two classes", "a referral", "three classes"],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_scores_verdict_is_the_cheapest_under_its_own_probabilities(outcomes, seed):
    costs = CostSpec(dict.fromkeys("abcde", 0.5), outcomes)
    cases = Cases.from_table(*evidence_that_adds_up(len(outcomes), 200, seed), costs, bins="adaptive:16")
    policy = Rollout(form="score").solve(SmoothedModel(2000).fit(cases), costs).policy
    X, table = evidence_that_adds_up(len(outcomes), 3000, 9)[0], pd.DataFrame(outcomes).T.fillna(0)
    risks = pd.DataFrame(policy.predict_proba(X), columns=policy.classes) @ table
    given = risks.to_numpy()[np.arange(len(X)), risks.columns.get_indexer(policy.predict(X))]
    assert given == pytest.approx(risks.min(axis=1).to_numpy())


@pytest.mark.parametrize("form", FOLLOW)
def test_an_unlisted_result_is_paid_for_and_counts_as_unavailable(form):
    policy, X = planned(form, 3), evidence_that_adds_up(3, 300, 3)[0]
    unlisted, absent = policy.diagnose(X.assign(d="new")), policy.diagnose(X.assign(d=None))
    assert unlisted["prediction"].equals(absent["prediction"])
    assert set((unlisted["test_cost"] - absent["test_cost"]).round(9)) - {0} == {1}


@pytest.mark.parametrize("form", FOLLOW)
def test_the_real_cases_shown_at_the_verdicts_are_the_training_cases(form):
    policy, (X, y) = planned(form, 2), evidence_that_adds_up(2, 600, 0)
    main, shown = str(policy).split("\nPlan A")[0].split("\nOnly when")[0], {}
    for line in main.splitlines():
        if ": decide" in line and "unavailable" not in line:
            verdict, words = line.split(": decide ")[1].split()[0], line.split("%")[-1].split()
            counts = np.zeros(2) if words[0] == "none" else np.array([int(words[0]), int(words[2])])
            shown[verdict] = shown.get(verdict, 0) + counts
            assert counts.any()
    confusion = policy.evaluate(X, y).confusion
    assert {verdict: list(counts) for verdict, counts in shown.items()} == confusion[list(shown)].to_dict(
        "list"
    )
    assert sum(shown.values()).sum() == len(y)


def test_a_scores_probabilities_are_calibrated():
    X, y = evidence_that_adds_up(2, 20_000, 4)
    chances = planned("score", 2, rows=5000).predict_proba(X)[:, 0]
    by_level = pd.DataFrame({"said": chances, "was": y == "p"}).groupby(pd.qcut(chances, 4)).mean()
    assert by_level["said"].to_numpy() == pytest.approx(by_level["was"], abs=0.05)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sets(st.sampled_from(FEATURES)), st.sampled_from(list(FOLLOW)))
def test_both_forms_keep_to_every_kind_of_cost_whatever_is_unavailable(seed, features, form):
    plain = random_problem(seed, *features, rows=150, classes=2 + seed % 2)
    solution = Rollout(form=form).solve(plain.model, plain.spec)
    policy, X = solution.policy, plain.X.iloc[:40].copy()
    assert policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(solution.expected_cost)
    assert solution.expected_cost <= plain.stop(plain.root)[0] + 1e-9
    X[list("abcd")] = with_gaps(X[list("abcd")], seed)
    text, diagnosed = str(policy), policy.diagnose(X)

    def allowed(test, tests):
        return test in tests or plain.allowed(frozenset(tests), test)

    for (_, case), verdict, tests in zip(
        X.iterrows(), diagnosed["prediction"], diagnosed["tests"], strict=True
    ):
        assert all(allowed(test, tests[:before]) for before, test in enumerate(tests))
        if form == "score":
            assert follow_score(text, case, allowed)[0] == verdict
        else:
            assert follow_tree(text, case) == (verdict, tests)
    X[list("abcd")] = X[list("abcd")].fillna("new")
    for tests in policy.diagnose(X)["tests"]:
        assert all(allowed(test, tests[:before]) for before, test in enumerate(tests))


@given(st.integers(0, 10**6))
def test_stopping_rules_are_the_best_of_all_margins_and_verdicts(seed):
    random = np.random.default_rng(seed)
    totals, costs, ahead = random.integers(0, 5, (40, 3)), random.random((40, 4)), random.random(40)
    rules = Rules(totals, np.full(40, 1 / 40), costs, 0.0, lambda totals: np.ones((*totals.shape[:-1], 4)))
    margins, _, paid = rules.stopping(ahead, np.ones(40, bool))  # to the score, all verdicts cost the same
    best = 0.0
    for leader in range(3):
        rows = [row for row in range(40) if list(totals[row]).index(max(totals[row])) == leader]
        lead = {row: sorted(totals[row])[-1] - sorted(totals[row])[-2] for row in rows}
        best += min(
            sum(costs[row, verdict] if lead[row] >= margin else ahead[row] for row in rows)
            for margin in range(6)
            for verdict in range(4)
        )
    assert paid.sum() == pytest.approx(best) and ((margins <= 4) | (margins == NEVER)).all()


def test_points_are_those_of_a_logistic_regression():
    random = np.random.default_rng(0)
    codes, totals = random.integers(3, size=4000), random.integers(-8, 9, (4000, 3))
    logs = 0.15 * totals + random.normal(size=(3, 3))[codes]
    targets = np.exp(log_softmax(logs, axis=1))

    def loss(theta):
        return -(targets * log_softmax(theta[0] * totals + theta[1:].reshape(3, 3)[codes], axis=1)).sum()

    best = minimize(loss, np.zeros(10)).x
    fit = Regression(totals, 0.2, targets, 0).fit(Column("k", categories=("u", "v", "w")), codes * 1.0)
    weights = best[1:].reshape(3, 3)
    assert fit.unit == pytest.approx(best[0], rel=0.02)
    assert fit.points[:3] == pytest.approx((weights - weights[:, :1]) / best[0], abs=0.7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "scores"}, "no form of policy is called 'scores'"),
        ({"form": "score", "max_leaves": 3}, "a score has no leaves"),
    ],
)
def test_a_form_that_cannot_be_had_is_refused(options, message):
    plain = random_problem(0)
    with pytest.raises(InputError, match=message):
        Rollout(**options).solve(plain.model, plain.spec)


def test_a_score_is_refused_for_too_many_classes_and_as_a_start_for_ao_star():
    X, y = pd.DataFrame({"a": np.arange(170) % 17}), np.arange(170) % 17
    costs = CostSpec({"a": 1}, {a: {b: 50 for b in range(17) if b != a} for a in range(17)})
    model = EmpiricalModel().fit(Cases.from_table(X, y, costs, bins="quantile:17"))
    assert Rollout(form="auto").solve(model, costs).expected_cost == pytest.approx(1)
    with pytest.raises(InputError, match="at most 16 classes"):
        Rollout(form="score").solve(model, costs)
    plain = random_problem(0)
    with pytest.raises(InputError, match="is a score"):
        AOStar(start=Rollout(form="score").solve(plain.model, plain.spec).policy).solve(
            plain.model, plain.spec
        )

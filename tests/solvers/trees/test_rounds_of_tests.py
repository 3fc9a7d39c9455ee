"""Ordering tests together, against a search that tries every set of tests in every state."""

import itertools
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from protocols import by_session
from reference import FEATURES, Plain, random_problem

from pomdpcls import CostSpec, DiagnosisClassifier, InputError, Policy, compare, data
from pomdpcls.solvers import AOStar, Rollout


def with_waits(seed, *features, **options):
    problem, random = random_problem(seed, *features, **options), np.random.default_rng(seed)
    for name, test in problem.costs["tests"].items():
        if name not in problem.known:
            test["wait"] = float(random.choice([0, 1, 3, 4]) if name != "a" else 3)
    return Plain(problem.rows, problem.costs | {"waiting": {"cost": random.uniform(0.2, 2)}})


def conjunction():
    """Two slow results, which cost 7 together and 9 in turn."""
    rows = [{"a": a, "b": b, "y": "pq"[a == b == "u"]} for a in "uv" for b in "uv"] * 10
    costs = {"tests": {name: {"cost": 1.0, "wait": 5.0} for name in "ab"}, "waiting": {"cost": 1.0}}
    return Plain(rows, costs | {"outcomes": {"p": {"q": 100.0}, "q": {"p": 100.0}}})


def optimum(problem):
    """A test that has been ordered shows all its columns. One without any result costs nothing, nor waits."""
    tests, rate = problem.tests, problem.costs["waiting"]["cost"]

    def given_by(row, names):
        return frozenset(name for name in names if any(row[column] for column in problem.reveals(name)))

    def shown(names):
        return sorted({column for name in names for column in problem.reveals(name)})

    def split(numbers, asked):
        parts = defaultdict(list)
        for number in numbers:
            parts[tuple(problem.rows[number][column] for column in shown(asked))].append(number)
        return sum(total(tuple(part), asked) for part in parts.values())

    @cache
    def total(numbers, asked):
        rows = [problem.rows[number] for number in numbers]
        done = given_by(rows[0], asked) - problem.known
        best = min(sum(problem.outcome(row, verdict) for row in rows) for verdict in problem.verdicts)
        useful = [name for name in tests if not set(problem.reveals(name)) <= set(shown(asked))]
        for names in (c for size in range(1, len(useful) + 1) for c in itertools.combinations(useful, size)):
            ready = all(set(tests[name].get("requires", ())) <= done | problem.known for name in names)
            if ready and problem.allowed(done | set(names), names[0]):
                paid = 0.0
                for row in rows:
                    got = [name for name in names if name in given_by(row, names)]
                    paid += sum(problem.price([*done, *got[:n]], name, row) for n, name in enumerate(got))
                    paid += rate * max([0, *(tests[name]["wait"] for name in got)])
                best = min(best, paid + split(numbers, asked | set(names)))
        return best

    return split(range(len(problem.rows)), frozenset(problem.known)) / len(problem.rows)


def plain_cost(problem, policy, row):
    """Lead a row through a session, and bill it by the plain rules. A round waits for its slowest result."""
    session, done, waits = policy.session(), [], {}
    while not session.done:
        test, result = session.test, row[session.column] or None
        if result and test not in done and test not in problem.known:
            done.append(test)
            waits[session.round] = max(waits.get(session.round, 0), problem.tests[test]["wait"])
        session.observe(result)
    paid = sum(problem.price(done[:n], test, row) for n, test in enumerate(done))
    return (
        paid + problem.costs["waiting"]["cost"] * sum(waits.values()) + problem.outcome(row, session.verdict)
    )


@given(st.integers(0, 10_000), st.sets(st.sampled_from(FEATURES), max_size=5), st.integers(2, 3))
def test_ao_star_finds_the_best_rounds(seed, features, classes):
    problem = with_waits(seed, *features, classes=classes)
    solution = AOStar().solve(problem.model, problem.spec)
    assert solution.optimal
    assert solution.expected_cost == pytest.approx(optimum(problem))
    assert solution.policy.evaluate(problem.X, problem.y).total_cost == pytest.approx(solution.expected_cost)


@pytest.mark.parametrize("form", ["tree", "score"])
@pytest.mark.parametrize("seed", range(6))
def test_auto_keeps_to_the_costs_and_bills_a_table_as_it_does_each_case(seed, form, tmp_path):
    problem = with_waits(seed, *FEATURES[seed % 3 :: 3], "missing", rows=120)
    solution = Rollout(form=form).solve(problem.model, problem.spec)
    plain = [plain_cost(problem, solution.policy, row) for row in problem.rows]
    assert solution.expected_cost == pytest.approx(np.mean(plain))
    assert optimum(problem) - 1e-9 <= solution.expected_cost
    solution.policy.save(tmp_path / "p")
    policy = Policy.load(tmp_path / "p")
    found = policy.diagnose(problem.X)
    assert found.equals(solution.policy.diagnose(problem.X))
    assert found["test_cost"].max() <= (problem.spec.budget or np.inf)
    for (_, case), row in zip(problem.X[:30].iterrows(), found.itertuples(), strict=False):
        session = by_session(policy, case)
        assert (session.verdict, session.spent, session.waited) == (
            row.prediction,
            pytest.approx(row.test_cost),
            row.wait,
        )


@pytest.mark.parametrize(("exact", "worst"), [(True, 1.01), (False, 1.05)])
def test_auto_finds_the_rounds_that_pay_with_or_without_its_exact_search(monkeypatch, exact, worst):
    if not exact:
        monkeypatch.setattr("pomdpcls.solvers._trees.rollout.solver._exact_plan", lambda *_: None)
    problem = conjunction()
    together = Rollout().solve(problem.model, problem.spec)
    assert together.policy.session().round == ("a", "b")
    assert together.expected_cost == pytest.approx(7) == optimum(problem)
    problems = [with_waits(seed, "groups", rows=200) for seed in range(8)]
    ratios = [Rollout().solve(each.model, each.spec).expected_cost / optimum(each) for each in problems]
    assert 1 - 1e-9 <= min(ratios) <= max(ratios) < worst


def gaussians(rate, rows=1500, tests=6):
    random = np.random.default_rng(0)
    y = pd.Series(random.choice(["ill", "well"], rows))
    X = pd.DataFrame(random.normal(size=(rows, tests)) + (y == "ill").to_numpy()[:, None]).add_prefix("t")
    prices = {name: {"cost": 2, "wait": 24} for name in X}
    return X, y, CostSpec(prices, {"ill": {"well": 300}, "well": {"ill": 300}}, waiting=rate)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tree", "score"])
def test_where_one_test_at_a_time_is_not_worth_the_wait_auto_orders_them_together(form):
    X, y, costs = gaussians(2.5)
    policy = DiagnosisClassifier(costs, form=form).fit(X[:1000], y[:1000]).policy_
    score = policy.evaluate(X[1000:], y[1000:])
    assert score.wait == pytest.approx(24, abs=1)
    assert score.total_cost < 135  # deciding at once costs 150, and so does any one test with its wait
    assert score.total_cost == pytest.approx(score.test_cost + score.outcome_cost + 2.5 * score.wait)
    assert " together (2.00 + 2.00" in str(policy)
    assert len(policy.session().round) >= 3


@pytest.mark.parametrize(
    "method", ["voi-l", "norton", "value-iteration", "naive-bayes", "ao-star-l", "sp", "rdbc-paper"]
)
def test_other_solvers_refuse_by_name(method):
    with pytest.raises(InputError, match="cannot honour a cost of waiting; use auto or ao-star"):
        DiagnosisClassifier(gaussians(1, 60, 2)[2], method, states=1).fit(*gaussians(1, 60, 2)[:2])


def test_waits_that_cost_nothing_steer_no_solver_but_are_reported():
    X, y, costs = gaussians(None, 200, 3)
    score = DiagnosisClassifier(costs, "voi-l").fit(X, y).evaluate(X, y)
    assert score.wait == pytest.approx(24 * score.tests)
    assert score.waiting_cost == 0 < score.wait


def test_ao_star_refuses_too_many_tests_at_once_and_keeps_to_a_time_limit():
    X, y, costs = data.load("spect")
    slow = {name: {"cost": 1, "wait": 1} for name in costs.tests}
    with pytest.raises(InputError, match="22 tests on 267 cases are past its limit"):
        DiagnosisClassifier(CostSpec(slow, costs.outcomes, waiting=1), "ao-star").fit(X, y)
    fewer = CostSpec(dict(list(slow.items())[:12]), costs.outcomes, waiting=1)
    assert not DiagnosisClassifier(fewer, "ao-star", time_limit=1e-3).fit(X, y).solution_.optimal


def test_testing_everything_waits_once():
    means = compare(*gaussians(1, 90, 3), ["ao-star"], splits=1).means
    assert means.loc["test everything", ["tests", "wait", "waiting_cost"]].tolist() == pytest.approx(
        [3, 24, 24]
    )

"""Effects on health in the cost specification, against costs into which they are folded by hand."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathways import ACCURACY, COSTS, TABLES, every_protocol, random_pathway
from reference import FEATURES, Plain, random_problem
from small_models import brute_force_optimum, random_costs, random_rdbc

from pomdpcls import CostSpec, DiagnosisClassifier, InputError, Policy, compare, data, frontier, plan
from pomdpcls.solvers import PBVI, AOStar

WORTH = 50


def weighed_and_folded(tables, seed):
    """Return the costs with random effects, and the same with those folded into the prices."""
    draw, folded = np.random.default_rng(seed).uniform, copy.deepcopy(tables)
    effects = {"worth": WORTH, "tests": {}, "outcomes": {true: {} for true in tables["outcomes"]}}
    for name, test in folded["tests"].items():
        test = folded["tests"][name] = test if isinstance(test, dict) else {"cost": test}
        if not test.get("known"):
            effects["tests"][name] = -draw(0, 0.05)
            test["cost"] -= WORTH * effects["tests"][name]
    verdicts = sorted({said for row in tables["outcomes"].values() for said in row})
    for true, row in folded["outcomes"].items():
        for said in verdicts:
            effects["outcomes"][true][said] = 9 - draw(0, 2) * (said != true)
            row[said] = row.get(said, 0) - WORTH * effects["outcomes"][true][said]
    return CostSpec.from_dict(tables | {"effects": effects}), folded


@given(st.integers(0, 10**6), st.sets(st.sampled_from(sorted(set(FEATURES) - {"per-case", "budget"}))))
def test_the_optimum_is_that_of_the_folded_costs_and_is_billed_apart(seed, features):
    plain = random_problem(seed, *features, rows=25)
    costs, folded = weighed_and_folded(plain.costs, seed)
    solution = AOStar().solve(plain.model, costs)
    score = solution.policy.evaluate(plain.X, plain.y)
    assert solution.expected_cost == pytest.approx(Plain(plain.rows, folded).optimum())
    assert score.total_cost == pytest.approx(solution.expected_cost)
    assert score.money - WORTH * score.effect == pytest.approx(score.total_cost)
    unweighed = solution.policy.with_costs(plain.spec).evaluate(plain.X, plain.y)
    assert (score.money, score.test_cost) == pytest.approx((unweighed.total_cost, unweighed.test_cost))


@given(st.integers(0, 10**6), st.integers(100, 600))
def test_a_budget_counts_money_alone(seed, budget):
    accuracy, tables = random_pathway(seed)
    tables |= {"limits": {"budget": budget}}
    best = (every_protocol(accuracy, tables)[:, :2] @ [1, -tables["effects"]["worth"]]).min()
    assert plan(accuracy, CostSpec.from_dict(tables)).expected_cost == pytest.approx(best, rel=1e-11)


@pytest.mark.slow
def test_pbvi_plans_on_the_folded_costs():
    model = random_rdbc(0, chain=False)
    costs, folded = weighed_and_folded(random_costs(0, "groups").to_dict(), 0)
    best = brute_force_optimum(model, CostSpec.from_dict(folded))
    assert PBVI().solve(model, costs).expected_cost == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("method", ["voi-l", "mc-norton", pytest.param("auto", marks=pytest.mark.slow)])
@pytest.mark.parametrize("rules", [{}, {"always": ["age"]}])
def test_a_method_decides_as_under_the_folded_costs_also_once_saved(method, rules, tmp_path):
    X, y, plain = data.load("pima")
    costs, folded = weighed_and_folded(plain.to_dict() | {"rules": rules}, 1)
    first, second = (
        DiagnosisClassifier(own, method).fit(X[:300], y[:300]) for own in (costs, CostSpec.from_dict(folded))
    )
    first.policy_.save(tmp_path / "p")
    loaded, columns = Policy.load(tmp_path / "p"), ["prediction", "tests"]
    assert loaded.costs == costs and (tmp_path / "p").read_bytes().startswith(b"pomdpcls policy 6\n")
    assert loaded.diagnose(X)[columns].equals(second.diagnose(X)[columns])
    assert loaded.evaluate(X, y).total_cost == pytest.approx(second.evaluate(X, y).total_cost)


def test_compare_and_frontier_give_money_and_health_apart():
    X, y, plain = data.load("bupa")
    costs, _ = weighed_and_folded(plain.to_dict(), 2)
    for table in compare(X, y, costs, ["voi-l"], splits=2).means, frontier(X, y, costs, "voi-l", points=3):
        assert np.allclose(table["money"], table["test_cost"] + table["outcome_cost"])
        assert np.allclose(table["total_cost"], table["money"] - WORTH * table["effect"])
    assert "effect" not in compare(X, y, plain, ["voi-l"], splits=1).means


def test_a_session_shows_prices_in_money_and_weighs_health_in_its_advice():
    session = plan(ACCURACY, COSTS).policy.session()
    losses = {"ill": 0.85 * (2000 + 20_000 * 0.07), "well": 0.15 * (20_000 * 0.9 - 1000)}
    assert session.verdict_costs == pytest.approx(losses)
    assert session.options.set_index("test")["price"]["biopsy"] == pytest.approx(1500 + 20_000 * 0.02)


def test_the_effects_survive_a_cost_file_in_any_spelling(tmp_path):
    COSTS.write(tmp_path / "costs.toml")
    text = (tmp_path / "costs.toml").read_text()
    head, mark, effects = text.partition("[effects]")
    (tmp_path / "costs.toml").write_text(head + (mark + effects).upper())
    assert CostSpec.read(tmp_path / "costs.toml") == COSTS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"worth": -1}, "the worth of a unit of effect"),
        ({"wroth": 1}, "wroth"),
        ({"tests": {"scna": -0.1}}, "no such test as 'scna'"),
        ({"tests": {"scan": "bad"}}, "the effect of test 'scan'"),
        ({"outcomes": {"il": {}}}, "no such class as 'il'"),
        ({"outcomes": {"ill": {"refer": 9}}}, "class 'ill' name no such verdict as 'refer'"),
        ({"outcomes": {"ill": {"well": 9}}}, "verdict 'ill' for class 'ill' is missing"),
        ({"outcomes": {"ill": {"ill": 9, "well": 8}}}, "for class 'well' is missing"),
        ({"outcomes": {"ill": {"ill": float("nan")}}}, "verdict 'ill' for class 'ill'"),
    ],
)
def test_a_bad_effect_is_named(change, message):
    with pytest.raises(InputError, match=message):
        CostSpec.from_dict(TABLES | {"effects": TABLES["effects"] | change})


def test_what_effects_cannot_mean_is_refused():
    with pytest.raises(InputError, match="no worth"):
        CostSpec.from_dict(TABLES | {"effects": {"tests": {"scan": -1}}})
    with pytest.raises(InputError, match="per-case"):
        CostSpec.from_dict(TABLES | {"outcomes": {"ill": {"well": "harm"}, "well": {"ill": 1}}})
    with pytest.raises(InputError, match="test 'scan' is worth more than its price"):
        plan(ACCURACY, CostSpec.from_dict(TABLES | {"effects": {"worth": 1000, "tests": {"scan": 1}}}))

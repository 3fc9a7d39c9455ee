import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_models import TESTS, brute_force_optimum, random_costs, random_rdbc, true_cost

from pomdpcls import CostSpec, data
from pomdpcls._base.errors import InputError
from pomdpcls._policies.tree import OFF_PLAN
from pomdpcls._policies.walk import mean_cost
from pomdpcls._tables.cases import Cases
from pomdpcls.models import EmpiricalModel
from pomdpcls.solvers import AOStar, ValueIteration

seeds, features = (
    st.integers(0, 10_000),
    st.sampled_from([None, "groups", "budget", "cap", "requires", "known"]),
)


@given(seeds, features)
@settings(max_examples=20)
def test_on_a_mixture_value_iteration_equals_brute_force(seed, feature):
    model, costs = random_rdbc(seed, chain=False), random_costs(seed, feature)
    solution = ValueIteration().solve(model, costs)
    assert solution.expected_cost == pytest.approx(brute_force_optimum(model, costs))
    assert true_cost(model, solution.policy) == pytest.approx(solution.expected_cost)


@pytest.mark.slow
@pytest.mark.parametrize("laplace", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
@given(seeds, features)
@settings(max_examples=15)
def test_on_weighted_soft_cases_value_iteration_gives_ao_stars_policy(laplace, gaps, seed, feature):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({n: random.permutation(30) % size for n, size in zip(TESTS, (2, 3, 2, 2), strict=True)})
    if gaps:
        X["a"], X["c"] = X["a"].mask(X.index < 6), X["c"].mask(X.index % 5 == 0)
    y = pd.DataFrame(random.dirichlet([0.1] * 3, 30), columns=["c0", "c1", "c2"])
    cases, costs = (
        Cases.from_table(X, y, sample_weight=random.integers(1, 9, 30)),
        random_costs(seed, feature),
    )
    model = EmpiricalModel(laplace).fit(cases)
    ours, theirs = ValueIteration().solve(model, costs), AOStar().solve(model, costs)
    assert ours.expected_cost == pytest.approx(theirs.expected_cost, abs=1e-9)
    assert mean_cost(ours.policy.stepper, cases) == pytest.approx(mean_cost(theirs.policy.stepper, cases))
    assert laplace or mean_cost(ours.policy.stepper, cases) == pytest.approx(ours.expected_cost)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bupa", "pima"])
def test_value_iteration_matches_the_known_optima_with_and_without_groups(shared, name):
    X, y, costs = data.load(name)
    prices = (
        pd.read_csv(shared / "data" / "test_costs.csv").query("dataset == @name").fillna({"shared_part": 0})
    )
    grouped = {
        row.test: {"cost": row.cost_alone - row.shared_part}
        | ({"group": row.group} if row.shared_part else {})
        for row in prices.itertuples()
    }
    fees = prices.groupby("group")["shared_part"].first().to_dict()
    model, healthy = EmpiricalModel().fit(Cases.from_table(X, y, costs)), y.isin(["healthy", "benign"])
    well, sick = y[healthy].iloc[0], y[~healthy].iloc[0]
    for row in pd.read_csv(shared / "data" / "optima.csv").query("dataset == @name").itertuples():
        outcomes = {well: {sick: row.false_positive}, sick: {well: row.false_negative}}
        specifications = CostSpec(costs.tests, outcomes), CostSpec(grouped, outcomes, fees)
        found = [ValueIteration().solve(model, spec).expected_cost for spec in specifications]
        assert found == pytest.approx([row.optimum, row.optimum_with_groups], abs=1e-6)


def test_ties_go_to_stopping_and_then_to_the_first_test():
    X, y = pd.DataFrame({"a": [0, 1], "b": [0, 1]}), ["x", "y"]
    model = EmpiricalModel().fit(Cases.from_table(X, y))
    for price, tests in ((5, ()), (4, ("a",))):
        policy = (
            ValueIteration()
            .solve(model, CostSpec({"a": price, "b": price}, {"x": {"y": 10}, "y": {"x": 10}}))
            .policy
        )
        assert policy.diagnose(X)["tests"][0] == tests


def test_a_single_test_with_per_case_costs_is_free_when_unavailable():
    X = pd.DataFrame({"a": [0, 1, None, 1], "loss": [8, 20, 4, 40]})
    costs = CostSpec({"a": 1}, {"x": {"y": "loss"}, "y": {"x": "loss"}})
    solution = ValueIteration().solve(EmpiricalModel().fit(Cases.from_table(X, list("xyxy"), costs)), costs)
    assert solution.expected_cost == pytest.approx(3 / 4)
    assert OFF_PLAN not in solution.policy.stepper.tree.children[0]


def test_a_lattice_that_will_not_fit_is_refused_with_its_size_and_the_method_to_use():
    X, y, costs = data.load("spect")
    with pytest.raises(InputError, match=f"{3**22:,} states.*ao-star"):
        ValueIteration().solve(EmpiricalModel().fit(Cases.from_table(X, y, costs)), costs)


def test_the_limit_on_a_lattice_follows_the_devices_memory(monkeypatch):
    X, y, costs = data.load("spect")
    monkeypatch.setattr("pomdpcls.solvers._trees.lattice.planner.memory_of", lambda device: 48 * 10**9)
    with pytest.raises(InputError, match="1,000,000,000 states on this device"):
        ValueIteration().solve(EmpiricalModel().fit(Cases.from_table(X, y, costs)), costs)


@pytest.mark.parametrize(
    ("chain", "feature", "message"), [(True, None, "order of tests"), (False, "panel", "panels")]
)
def test_what_value_iteration_cannot_honour_is_refused_by_name(chain, feature, message):
    with pytest.raises(InputError, match=message):
        ValueIteration().solve(random_rdbc(0, chain=chain), random_costs(0, feature))

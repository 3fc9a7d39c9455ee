"""What every solver owes: to name the costs that it honours, and to stop when it is told to."""

import pytest
from commands import interrupting
from reference import random_problem, toy
from small_models import random_costs, random_rdbc, true_cost

from pomdpcls import DiagnosisClassifier, InputError
from pomdpcls._costs import tariff
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.methods import METHODS
from pomdpcls.models import RDBC
from pomdpcls.models._em import loop as em
from pomdpcls.solvers import PBVI, AOStar, Greedy, Rollout, Solver, ValueIteration, grow_tree
from pomdpcls.solvers._points.diagnosis import solver as pbvi
from pomdpcls.solvers._problem import CaseProblem


@pytest.mark.parametrize("solver", [AOStar(), Greedy(), Rollout(), ValueIteration(), PBVI()], ids=type)
def test_a_cost_feature_that_a_solver_has_not_named_is_refused(solver, monkeypatch):
    plain = toy()
    monkeypatch.setattr(Tariff, "_features", lambda self: frozenset({"tips"}))
    monkeypatch.setattr(tariff, "CostFeature", ["tips"])
    assert isinstance(solver, Solver)
    with pytest.raises(InputError, match="cannot honour tips"):
        solver.solve(plain.model, plain.spec)


def test_ctrl_c_leaves_pbvi_its_first_sweep(monkeypatch):
    model, costs = random_rdbc(0, chain=True), random_costs(0)
    monkeypatch.setattr(pbvi, "exact_plans", interrupting(pbvi.exact_plans))
    solution = PBVI().solve(model, costs)
    assert not solution.optimal
    assert true_cost(model, solution.policy) == pytest.approx(solution.expected_cost)


def test_ctrl_c_leaves_a_greedy_method_the_tree_so_far(monkeypatch):
    plain = toy()
    whole = Greedy("norton").solve(plain.model, plain.spec)
    monkeypatch.setattr(CaseProblem, "part", interrupting(CaseProblem.part))
    policy = Greedy("norton").solve(plain.model, plain.spec).policy
    assert [set(p.diagnose(plain.X)["tests"].map(len)) for p in (policy, whole.policy)] == [{1}, {1, 2}]


def test_value_iteration_cut_short_gives_a_greedy_policy_and_no_proof():
    plain = random_problem(3, rows=200)
    solution = ValueIteration(time_limit=1e-9).solve(plain.model, plain.spec)
    assert (solution.optimal, solution.lower_bound, "cut short" in solution.planner) == (False, None, True)
    assert solution.expected_cost == pytest.approx(Greedy().solve(plain.model, plain.spec).expected_cost)


@pytest.mark.parametrize("features", [(), ("groups", "budget"), ("missing", "panel"), ("extras", "per-case")])
def test_a_rule_that_takes_the_best_net_saving_is_value_of_information(features):
    plain = random_problem(5, *features, rows=100)

    def rule(probabilities, options):
        for option in options:
            assert option.result_probabilities @ option.class_probabilities == pytest.approx(probabilities)
        best = max(options, key=lambda option: option.saving - option.price)
        return best if best.saving > best.price + 1e-9 else None

    ours, theirs = grow_tree(plain.model, plain.spec, rule), Greedy().solve(plain.model, plain.spec)
    assert ours.policy.diagnose(plain.X).equals(theirs.policy.diagnose(plain.X))
    assert ours.expected_cost == pytest.approx(ours.policy.evaluate(plain.X, plain.y).total_cost)


def test_a_rule_that_returns_something_else_is_told_so():
    with pytest.raises(InputError, match="one of its options or None, not 'bmi'"):
        grow_tree(toy().model, toy().spec, lambda probabilities, options: "bmi")


def test_ctrl_c_waits_for_a_call_of_em_to_return(monkeypatch):
    """Python crashes on exit if JAX is still compiling."""
    returned, iterate = [], interrupting(em._iterate)
    monkeypatch.setattr(em, "_iterate", lambda *given: returned.append(iterate(*given)) or returned[-1])
    with pytest.raises(KeyboardInterrupt):
        RDBC(2, form="mixture").fit(toy().model.cases_)
    assert len(returned) == 1


@pytest.mark.parametrize("method", [name for name in METHODS if name != "rdbc-paper"])
def test_every_method_that_is_out_of_time_gives_a_policy_and_no_proof(method):
    plain = random_problem(3, rows=200, columns=6)
    fitted = DiagnosisClassifier(plain.spec, method, time_limit=1e-9, states=2).fit(plain.X, plain.y)
    assert not fitted.solution_.optimal and len(fitted.predict(plain.X)) == 200

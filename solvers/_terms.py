"""Solving under effects, capacities and rules, for any solver: each changes the costs before it sees them.

A capacity is met by Lagrangian relaxation. The scarce test gets a surcharge, which is found by column
generation: each is the shadow price in the best mixture of the protocols that have been planned so far.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base import Clock, InputError, exact_per_cent
from pomdpcls._base.arrays import Bools, Floats
from pomdpcls._costs.features import CostFeature
from pomdpcls._costs.net import capacities_of, net_costs
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.policy import Capacity, PolicyMix, Solution
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import Walk
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model, form_of
from pomdpcls.models._forms import BeliefForm, CaseForm
from pomdpcls.solvers._rules import Solve, cost_under_rules, under_rules

_MOST_SURCHARGES = 12  # that are tried for each capacity; an exact solver needs about five
_RISES = np.geomspace(1e-4, 0.4, 7)  # of the stake, by which a surcharge goes on past its shadow price
_ROUNDING = 1e-9  # of a share, and of the stake


def on_terms(solve: Solve, model: Model, costs: CostSpec, repeats: bool = False) -> Solution:
    """Return what `solve` finds at the net costs, within the capacities and under the rules."""
    if capacities_of(costs):
        return _within_capacity(lambda model, net: under_rules(solve, model, net, repeats), model, costs)
    return billed(under_rules(solve, model, net_costs(costs), repeats), costs)


def billed(solution: Solution, costs: CostSpec) -> Solution:
    """Return a solution whose policy steers as it was planned to, and shows the user's own prices."""
    return (
        replace(solution, policy=solution.policy.with_costs(costs)) if net_costs(costs) != costs else solution
    )


def cost_under_model(model: Model, stepper: Stepper, costs: CostSpec, title: str) -> float:
    """Return what a case costs under a model, net of effects, whatever the policy was planned for."""
    from pomdpcls.solvers._appraisal import cost_under  # these load numba
    from pomdpcls.solvers._problem import problem_of

    return cost_under_rules(
        model,
        stepper.billed_at(net_costs(costs)),
        lambda part, own, plan: cost_under(problem_of(part, own, title, set(CostFeature)), plan),
    )


class _Surcharged(NamedTuple):
    """A protocol that was planned with some surcharges."""

    solution: Solution
    cost: float  # without them
    shares: Floats  # of the cases that get each scarce test
    excess: Bools  # whether that is past its capacity
    bound: float  # on the cost of any protocol within the capacity


def _surcharged(solve: Solve, model: Model, costs: CostSpec, prices: Floats) -> _Surcharged:
    names, most = [*capacities_of(costs)], np.array([*capacities_of(costs).values()])
    solution = solve(model, net_costs(costs, dict(zip(names, prices.tolist(), strict=True))))
    shares = _shares_under(model, solution.policy.stepper, names)
    cost = solution.expected_cost - float(prices @ shares)
    if model.origin_ is not None:  # the real cases, and not the imagined ones, must find room
        shares = _shares_among(model.origin_.cases, solution.policy.stepper, names)
    bound = -np.inf if solution.lower_bound is None else solution.lower_bound - float(prices @ most)
    return _Surcharged(billed(solution, costs), cost, shares, shares > most + _ROUNDING, bound)


def _within_capacity(solve: Solve, model: Model, costs: CostSpec) -> Solution:
    from pomdpcls._base.mixtures import cheapest_blend

    clock, names, most = Clock(None), [*capacities_of(costs)], np.array([*capacities_of(costs).values()])
    stake, prices, tried = _stake(model, net_costs(costs)), 0 * most, list[_Surcharged]()
    for _ in range(_MOST_SURCHARGES * len(names)):
        tried.append(last := _surcharged(solve, model, costs, prices))
        if np.isnan(last.cost):  # a baseline, which plans nothing
            return last.solution
        blend = cheapest_blend([own.cost for own in tried], [own.shares for own in tried], most, stake)
        if np.allclose(prices, blend.prices, rtol=1e-6, atol=_ROUNDING * stake):
            break
        prices = blend.prices
    mixed = [(own, share) for own, share in zip(tried, blend.shares.tolist(), strict=True) if share > 1e-5]
    # A mixture can meet two capacities though each of its protocols passes one. Dearer tests then find one.
    for rise in [*_RISES, *[1.0] * len(names)] if all(own.excess.any() for own, _ in mixed) else ():
        if not tried[-1].excess.any():
            break
        tried.append(_surcharged(solve, model, costs, prices := prices + rise * stake * tried[-1].excess))
    if not (within := [own for own in tried if not own.excess.any()]):
        worst = int(tried[-1].excess.argmax())
        raise InputError(
            f"no protocol was found within the capacity of test {names[worst]!r}, "
            f"{exact_per_cent(most[worst])}: at any price this method gives it to "
            f"{exact_per_cent(tried[-1].shares[worst])} of the cases"
        )
    best, bound = min(within, key=lambda own: own.cost), max(own.bound for own in tried)
    mixture = PolicyMix(
        tuple(own.solution.policy for own, _ in mixed),
        tuple(share for _, share in mixed),
        tuple(dict(zip(names, own.shares.tolist(), strict=True)) for own, _ in mixed),
        best.cost - blend.cost,
    )
    figures = zip(names, most.tolist(), best.shares.tolist(), blend.prices.tolist(), strict=True)
    return Solution(
        best.solution.policy,
        best.cost,
        min(bound, best.cost) if np.isfinite(bound) else None,
        best.solution.optimal and best.cost - bound <= _ROUNDING * stake,
        clock.seconds,
        f"{best.solution.planner}, within the capacity",
        {name: Capacity(*own) for name, *own in figures},
        mixture if mixture.gain > _ROUNDING * stake else None,
    )


def outcome_extremes(form: CaseForm | BeliefForm, tariff: Tariff) -> list[Floats]:
    """Return the least and the most that each verdict costs for each class, as costs may differ by case."""
    amounts = form.cases.amounts if isinstance(form, CaseForm) else {}
    return [
        tariff.outcome_matrix({name: end(own) for name, own in amounts.items()}) for end in (np.min, np.max)
    ]


def _stake(model: Model, net: CostSpec) -> float:
    """Return a price at which no test can pay: more than any error and all the other tests together."""
    tariff = Tariff(net, model.columns_, model.classes_)
    ends = outcome_extremes(form_of(model), tariff)
    spending = (tariff.base + tariff.most_extra + tariff.delays).sum() + tariff.fees.sum()
    return 2 * float(np.ptp(np.hstack(ends), axis=1).max() + spending) or 1.0


def _shares_under(model: Model, stepper: Stepper, names: Sequence[str]) -> Floats:
    """Return the share of cases that get each test: under a model, the slope of the cost by its price."""
    if isinstance(form := form_of(model), CaseForm) and not form.laplace:
        return _shares_among(form.cases, stepper, names)
    costs = stepper.tariff.costs
    step = _stake(model, costs)
    now, *dearer = (
        cost_under_model(model, stepper, net_costs(costs, surcharge), "planning within a capacity")
        for surcharge in ({}, *({name: step} for name in names))
    )
    return ((np.array(dearer) - now) / step).round(12)


def _shares_among(cases: Cases, stepper: Stepper, names: Sequence[str]) -> Floats:
    walk = Walk(stepper, pd.RangeIndex(len(cases)), lambda column: cases.values[:, column])
    tests = [stepper.tariff.tests.index(name) for name in names]
    return np.average(
        np.array([stepper.tariff.mask(own)[tests] for own in walk.bought])[walk.paths], 0, cases.weights
    )

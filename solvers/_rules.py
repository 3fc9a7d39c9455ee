"""Solving under `always` and `never`, for any solver: red flags split the cases, and each part is planned.

A part's solver finds the tests for everybody known and paid for, and each forbidden verdict a little dearer
than an allowed one. So it needs to know nothing of the rules.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pomdpcls._base import Clock
from pomdpcls._base.entries import LARGEST_COST
from pomdpcls._costs.features import BARS, CostFeature
from pomdpcls._costs.rules import DIRECTIONS, without_verdicts
from pomdpcls._costs.spec import CostSpec, without_rules
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.ruled.branches import RuledBranch
from pomdpcls._policies.ruled.opening import Opening
from pomdpcls._policies.ruled.stepper import RuledStepper
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import Walk, mean_cost
from pomdpcls.models._base import Model, form_of
from pomdpcls.models._forms import CaseForm
from pomdpcls.solvers._parts import Part, is_exact_split, split

Solve = Callable[[Model, CostSpec], Solution]

# What a forbidden verdict costs beyond its stand-in, as a share of the dearest outcome: more than any solver
# takes for a tie, and too little to show in a figure where a method that ignores costs names it all the same.
_SURCHARGE = 1e-7


def under_rules(solve: Solve, model: Model, costs: CostSpec, repeats: bool = False) -> Solution:
    """Return what `solve` finds, under the rules. One that `repeats` tests cannot take any for known."""
    if not costs.rules.keys() - DIRECTIONS:
        return solve(model, costs)
    form, tariff = form_of(model), Tariff(costs, model.columns_, model.classes_)
    clock, opening = Clock(None), Opening(tariff, form.fallback(tariff))
    remaining = without_rules(costs, ("always", "never")) if repeats else opening.remaining(tariff)
    parts, branches, found = split(model, opening), list[RuledBranch](), dict[int, Solution]()
    for number, (forbidden, part) in enumerate(zip(opening.forbidden, parts, strict=True)):
        allowed = [verdict for verdict in opening.fallback.ranked.tolist() if verdict not in forbidden]
        verdict = min(allowed, key=_verdict_costs(part, tariff).__getitem__)
        branch = RuledBranch(forbidden, verdict, None, part.real_share, part.probabilities, part.counts)
        if len(allowed) > 1:
            found[number] = solve(part.model, _forbidding(remaining, tariff, branch))
        branches.append(branch._replace(plan=found[number].policy.stepper) if number in found else branch)
    stepper = RuledStepper(opening, branches)
    cost = _total(model, stepper, parts, lambda number: found[number].expected_cost)
    bounds = [(parts[n].share, s.expected_cost, s.lower_bound) for n, s in found.items() if parts[n].share]
    proved = not repeats and _separable(model, opening) and all(least is not None for *_, least in bounds)
    lower = cost - sum(share * (own - least) for share, own, least in bounds) if proved else None  # type: ignore
    optimal = proved and all(solution.optimal for n, solution in found.items() if parts[n].share)
    planner = "; ".join(dict.fromkeys(solution.planner for solution in found.values()))
    return Solution(Policy(stepper), cost, lower, optimal, clock.seconds, f"{planner}, under the rules")


def cost_under_rules(
    model: Model, stepper: Stepper, cost: Callable[[Model, CostSpec, Stepper], float]
) -> float:
    """Return what a policy costs under its model, given how to `cost` one that follows a single plan."""
    if not isinstance(stepper, RuledStepper):
        return cost(model, stepper.tariff.costs, stepper)
    tariff, parts = stepper.tariff, split(model, stepper.opening)
    remaining = without_rules(tariff.costs) if stepper.repeats else stepper.opening.remaining(tariff)

    def of_plan(number: int) -> float:
        branch = stepper.branches[number]
        assert branch.plan is not None
        return cost(parts[number].model, _forbidding(remaining, tariff, branch), branch.plan)

    return _total(model, stepper, parts, of_plan)


def _verdict_costs(part: Part, tariff: Tariff) -> list[float]:
    """Return what each verdict costs a part's cases, on average."""
    form = form_of(part.model)
    if isinstance(form, CaseForm) and not form.laplace:
        cases = form.cases
        each = tariff.outcome_costs(cases.labels, cases.classes, cases.amounts)
        return np.average(each, axis=0, weights=cases.weights).tolist()
    amounts = form.cases.typical_amounts if isinstance(form, CaseForm) else {}
    return (part.probabilities @ tariff.outcome_matrix(amounts)).tolist()


def _forbidding(costs: CostSpec, tariff: Tariff, branch: RuledBranch) -> CostSpec:
    """Return costs under which a branch's forbidden verdicts are never the cheapest."""
    content, names = costs.to_dict(), tariff.verdict_names
    rows, forbidden = content["outcomes"].values(), [names[verdict] for verdict in branch.forbidden]
    surcharge = _SURCHARGE * max(
        (abs(c) for row in rows for c in row.values() if not isinstance(c, str)), default=0
    )
    for row in rows:
        own = row.get(names[branch.verdict], 0.0)
        row |= dict.fromkeys(forbidden, own if isinstance(own, str) else min(own + surcharge, LARGEST_COST))
    # A plan that names a forbidden verdict gives the stand-in, so it must keep to the stand-in's directions.
    rules = without_verdicts(costs.rules, forbidden)
    for key in DIRECTIONS:
        rules[key] |= dict.fromkeys(forbidden, rules[key].get(names[branch.verdict], ()))
    return CostSpec.from_dict(content | {"rules": rules})


def _total(model: Model, stepper: RuledStepper, parts: list[Part], of_plan: Callable[[int], float]) -> float:
    """Return the cost of a case under the model, given that of each branch's plan under its own part."""
    form, tariff, opening = form_of(model), stepper.tariff, stepper.opening
    if not isinstance(form, CaseForm):
        total = float(tariff.bills(tariff.mask(opening.always)))
    elif form.laplace:
        cases = form.cases
        walk = Walk(opening, pd.RangeIndex(len(cases)), lambda column: cases.values[:, column])
        spent = walk.test_costs(cases.labels, cases.classes) + tariff.waiting * walk.waits()
        total = float(np.average(spent, weights=cases.weights))
    else:
        return mean_cost(stepper, form.cases)
    for number, (branch, part) in enumerate(zip(stepper.branches, parts, strict=True)):
        total += part.share * (
            of_plan(number) if branch.plan else _verdict_costs(part, tariff)[branch.verdict]
        )
    return total


def _separable(model: Model, opening: Opening) -> bool:
    """Tell whether the best plans for the parts make the best policy, so that their bounds hold for it.

    They may not if a test for everybody could have shared its wait with others, or if it is not always done:
    it then leaves a fee to pay, or room within a limit, that the plans know nothing of.
    """
    tariff, form, always = opening.tariff, form_of(model), opening.always
    lacking = (
        isinstance(form, CaseForm)
        and np.isnan(form.cases.values[:, tariff.reveals[always].any(axis=0)]).any()
    )
    shared = bool(tariff.features & (BARS | {CostFeature.EXTRAS}) or tariff.members[always].any())
    barrable = opening.conditional.any()
    return is_exact_split(model, opening) and not (
        tariff.delays[always].any() or barrable or (lacking and shared)
    )

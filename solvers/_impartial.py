"""Solving so that names, and verdicts that are never the cheapest, make no difference.

A solver sees the classes in the order of the costs, the categories by their mix of classes, and only the
verdicts that may be chosen. Its policy is then put back into the model's own order.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linprog

from pomdpcls._costs.rules import without_verdicts
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.stepper import Renumbering
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model, form_of, hidden_states_of
from pomdpcls.models._forms import BeliefForm, CaseForm, HiddenStates
from pomdpcls.models._ordering import Ordering
from pomdpcls.solvers._rules import Solve
from pomdpcls.solvers._terms import on_terms, outcome_extremes


def impartially(solve: Solve, model: Model, costs: CostSpec, repeats: bool = False) -> Solution:
    """Return what `solve` finds, on all the terms. A tie goes to the verdict that the costs list first."""
    return on_terms(partial(_in_order, solve), model, costs, repeats)


def _in_order(solve: Solve, model: Model, costs: CostSpec) -> Solution:
    form, tariff = form_of(model), Tariff(costs, model.columns_, model.classes_)
    listed = [list(costs.outcomes).index(costs.priced_class(label)) for label in model.classes_]
    ordering, idle = Ordering.given(np.argsort(listed), form, model.columns_), _never_cheapest(form, tariff)
    if not ordering.changes and not idle:
        return solve(model, costs)
    names = {tariff.verdicts[verdict] for verdict in idle}
    outcomes = {true: {v: row[v] for v in row if v not in names} for true, row in costs.outcomes.items()}
    changes = {"outcomes": outcomes, "rules": without_verdicts(costs.rules, names)}
    solution = solve(_Reordered(model, ordering), CostSpec.from_dict(costs.to_dict() | changes))
    others = [verdict for verdict in range(len(listed), len(tariff.verdicts)) if verdict not in idle]
    precedence = np.array([*ordering.classes, *others, *idle])
    fallback, found = form.fallback(tariff)._replace(precedence=precedence), solution.policy.stepper
    undone = ordering.undone()
    back = Renumbering(undone.classes, precedence[: len(precedence) - len(idle)], undone.slots)
    stepper = found.renumbered(back, tariff, fallback)
    stepper.reason = found.reason
    return replace(solution, policy=Policy(stepper))


def _never_cheapest(form: CaseForm | BeliefForm, tariff: Tariff) -> list[int]:
    """Return the verdicts, among those that are no class, that some mix of others matches for every class."""
    idle, others = list[int](), range(len(tariff.classes), len(tariff.verdicts))
    least, most = outcome_extremes(form, tariff)
    floors = least.min(axis=1, keepdims=True)
    for verdict in reversed(others):
        rivals, own = np.delete(most - floors, [verdict, *idle], axis=1), (least - floors)[:, [verdict]]
        ratios = np.divide(rivals, own, np.where(rivals > 0, np.inf, 0), where=own > 0)
        ratios = ratios[:, ratios.max(axis=0) < 1e6]
        ones = np.ones(ratios.shape[1])
        if len(ones) and linprog(0 * ones, ratios, np.ones(len(ratios)), [ones], [1]).success:
            idle.append(verdict)
    return idle


class _Reordered(Model):
    """Another model's forms, in another order."""

    def __init__(self, model: Model, ordering: Ordering) -> None:
        self.columns_, self.classes_ = ordering.columns(model.columns_), ordering.labels(model.classes_)
        self.laplace, self.origin_ = model.laplace, model.origin_ and ordering.origin(model.origin_)
        self._model, self._ordering = model, ordering
        if (gaps := model.gaps_) is not None and (hidden := hidden_states_of(model)) is not None:
            self.gaps_ = gaps._replace(probabilities=gaps.probabilities[:, ordering.states(hidden.labels)])

    def as_cases(self) -> Cases | None:
        cases = self._model.as_cases()
        return None if cases is None else self._ordering.cases(cases)

    def as_hidden_states(self) -> HiddenStates | None:
        hidden = hidden_states_of(self._model)
        return None if hidden is None else self._ordering.hidden(hidden)

"""A model and its costs as the acyclic MDP of dissertation 2.3, in arrays that every tree solver shares."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import khatri_rao

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Bools, Codes, Floats, Indices, even_split, sum_by
from pomdpcls._base.native import compiled
from pomdpcls._costs.features import BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.tree import Tree, TreeStepper
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model, form_of
from pomdpcls.models._forms import BeliefForm, CaseForm


class Ledger(NamedTuple):
    """What each case shows and costs. Outcome costs are regrets: each class's floor is taken off."""

    slots: Codes  # (rows, columns) the result; the last slot if missing, negative if unseen
    weights: Floats  # (rows,)
    labels: Floats  # (rows, classes)
    costs: Floats  # (rows, verdicts)
    squares: Floats  # (rows, verdicts) the mean square of the cost, which differs under soft labels
    extras: Floats  # (rows, extras)


class Problem(ABC):
    """A state is a subset of the ledger's rows, which each form of model holds in its own way.

    A subset is summed into totals, a vector whose parts `classes`, `costs`, `squares` and `extras` name.
    """

    everything: Any  # the subset before any test
    laplace = False
    order_invariant = True

    def __init__(self, form: CaseForm | BeliefForm, tariff: Tariff, solver: str) -> None:
        self.tariff, self.solver, self.fallback = tariff, solver, form.fallback(tariff)
        sizes = np.array([column.size for column in tariff.columns])
        self.missing = int(sizes.max())  # the slot of "unavailable"
        self.possible = np.arange(self.missing + 1) < sizes[:, None]  # (columns, slots)
        self.floors = form.floors(tariff)  # (classes,)

    def _lay_out(self, ledger: Ledger) -> None:
        parts = ledger.labels, ledger.costs, ledger.squares, ledger.extras
        ends = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.classes, self.costs, self.squares, self.extras = map(slice, ends, ends[1:])
        self.ledger, self.amounts = ledger, np.hstack(parts) * ledger.weights[:, None]  # (rows, totals)
        outcomes = self.fallback.outcomes
        one_of_each = np.ones(len(outcomes)), outcomes.sum(axis=0), (outcomes**2).sum(axis=0)
        self.imagined = np.concatenate([*one_of_each, np.zeros(len(self.tariff.extras))])  # Laplace's cases
        start = self.means(self.total(self.everything))
        self.shift = float(start[self.classes] @ self.floors)  # what a case costs beyond its regret
        # Costs closer than this are tied. It is far below the prices too, unless rounding forbids.
        stake, prices = start[self.costs].min() + 1e-300, self.tariff.ceilings.sum() + self.tariff.fees.sum()
        self.tolerance = min(1e-11 * stake, max(1e-7 * prices or np.inf, 1e-14 * stake))

    @abstractmethod
    def tally(self, subset: Any) -> Floats:
        """Return the totals of the part of `subset` that gives each result: (columns, slots, totals)."""

    @abstractmethod
    def part(self, subset: Any, column: int, slot: int) -> Any:
        """Return the part of `subset` that gives one result."""

    @abstractmethod
    def total(self, subset: Any) -> Floats:
        """Return the totals of `subset`."""

    @abstractmethod
    def cross_tabulate(self, amounts: Floats, columns: Indices) -> Floats:
        """Sum `amounts` (parts, rows) by every combination of the columns' possible results, flat."""

    def counted(self, why: str) -> "CaseProblem":
        """Return the problem if it is made of cases, and otherwise raise."""
        raise InputError(f"{why} counts cases, so it needs a model that offers them, such as EmpiricalModel")

    def masses(self, totals: Floats) -> Floats:
        """Return the number of cases behind totals (..., totals)."""
        return totals[..., self.classes].sum(axis=-1)

    def means(self, totals: Floats) -> Floats:
        """Return totals per case, with the Laplace correction if it is on (equation 3.1)."""
        totals = totals + self.imagined if self.laplace else totals
        return totals / np.maximum(self.masses(totals), 1e-300)[..., None]

    def probs(self, tallies: Floats, columns: Any) -> Floats:
        """Return the probability of each result, from the tallies of `columns` (equation 3.2)."""
        counts = self.masses(tallies) + self.laplace * self.possible[columns]
        return counts / counts.sum(axis=-1, keepdims=True)

    def prices(self, tallies: Floats, probs: Floats, done: Bools) -> Floats:
        """Return each move's expected price, from its column's tallies and chances; inf if not allowed."""
        tariff = self.tariff
        listed = tariff.prices(done)[tariff.move_tests]
        allowed = np.isfinite(listed)
        prices = np.where(allowed, listed, 0.0) * (1 - probs[:, -1])
        for position in np.flatnonzero(tariff.applying(done)):
            means = tallies[..., self.extras.start + position] / np.maximum(self.masses(tallies), 1e-300)
            prices += (tariff.move_tests == tariff.extra_tests[position]) * (probs * means)[:, :-1].sum(1)
        return np.where(allowed, prices, np.inf)

    def cheapest(self, costs: Floats) -> int:
        """Return the index of the least cost; a tie goes to the lowest index (dissertation 3.5)."""
        return int(np.argmax(costs <= costs.min() + self.tolerance))

    def stop_cost(self, totals: Floats) -> Floats:
        """Return the cost per case of the best verdict for totals (..., totals)."""
        return self.means(totals)[..., self.costs].min(axis=-1)

    def policy(self, tree: Tree) -> Policy:
        """Return the policy that follows `tree`."""
        return Policy(TreeStepper(self.tariff, self.fallback, tree))


class CaseProblem(Problem):
    """A subset is an array of row numbers."""

    def __init__(self, form: CaseForm, tariff: Tariff, solver: str) -> None:
        super().__init__(form, tariff, solver)
        self.cases, self.laplace, self.everything = form.cases, form.laplace, np.arange(len(form.cases))
        self.possible[:, -1] = (self.cases.codes == MISSING).any(axis=0)
        self._lay_out(self.ledger_of(self.cases))

    def counted(self, why: str) -> Self:
        return self

    def on(self, cases: Cases, laplace: bool) -> "CaseProblem":
        """Return the same problem on other cases."""
        return CaseProblem(CaseForm(cases, laplace), self.tariff, self.solver)

    def ledger_of(self, cases: Cases) -> Ledger:
        """Price cases that have the model's columns and classes."""
        tariff, rows = self.tariff, len(cases)
        costs, squares = np.zeros((2, rows, len(tariff.verdicts)))
        for label, shares, floor in zip(cases.classes, cases.labels.T, self.floors, strict=True):
            given_class = tariff.outcome_costs(np.ones((rows, 1)), [label], cases.amounts) - floor
            costs += shares[:, None] * given_class
            squares += shares[:, None] * given_class**2
        extras = tariff.extra_amounts(lambda column: cases.values[:, column], cases.labels, cases.classes)
        slots = np.where(cases.codes == MISSING, self.missing, cases.codes).astype(np.int8, order="C")
        weights, labels = (np.array(part, np.float64, order="C") for part in (cases.weights, cases.labels))
        return Ledger(slots, weights, labels, costs, squares, extras)

    def tally(self, subset: Indices) -> Floats:
        tallies = np.zeros((*self.possible.shape, self.amounts.shape[1]))
        _tally_rows(self.ledger.slots, self.amounts, subset, tallies)
        return tallies

    def part(self, subset: Indices, column: int, slot: int) -> Indices:
        return subset[self.ledger.slots[subset, column] == slot]

    def total(self, subset: Indices) -> Floats:
        return self.amounts[subset].sum(axis=0)

    def cross_tabulate(self, amounts: Floats, columns: Indices) -> Floats:
        lengths = self.possible[columns].sum(axis=1)
        slots = np.minimum(self.ledger.slots[:, columns], lengths - 1)
        return sum_by(np.ravel_multi_index(tuple(slots.T), lengths), amounts.T, lengths.prod()).T


class BeliefProblem(Problem):
    """A subset is a belief over hidden states that sums to the probability of the results so far."""

    def __init__(self, form: BeliefForm, tariff: Tariff, solver: str) -> None:
        tariff.require(f"{solver} on a hidden-state model", BY_TESTS_DONE | {CostFeature.PANELS})
        super().__init__(form, tariff, solver)
        self.hidden, self._filter, self.everything = form.hidden, form.filter, form.hidden.start
        self.order_invariant = self.hidden.transitions is None
        labels, outcomes = self.hidden.labels, self.fallback.outcomes
        slots, extras = np.zeros((len(labels), 0), np.int8), np.zeros((len(labels), 0))
        costs, squares = labels @ outcomes, labels @ outcomes**2
        self._lay_out(Ledger(slots, np.ones(len(labels)), labels, costs, squares, extras))

    def tally(self, subset: Floats) -> Floats:
        parts = np.stack([self._filter.outcomes(subset, column) for column in range(len(self.possible))])
        return np.pad(parts @ self.amounts, ((0, 0), (0, 1), (0, 0)))  # no result is ever missing

    def part(self, subset: Floats, column: int, slot: int) -> Floats:
        return self._filter.joint(subset, column, slot)

    def total(self, subset: Floats) -> Floats:
        return subset @ self.amounts

    def cross_tabulate(self, amounts: Floats, columns: Indices) -> Floats:
        start, lengths = self.hidden.start, self.possible[columns].sum(axis=1).tolist()
        factors = [self.hidden.emissions[c, :, :length].T for c, length in zip(columns, lengths, strict=True)]
        middle, ones = even_split(lengths), np.ones((1, len(start)))
        first, second = (reduce(khatri_rao, half, ones) for half in (factors[:middle], factors[middle:]))
        return np.stack([((first * (start * amount)) @ second.T).ravel() for amount in amounts])


def problem_of(model: Model, costs: CostSpec, solver: str, supported: Collection[CostFeature]) -> Problem:
    """Return the problem for the form that the model offers, if the solver supports its costs."""
    form = form_of(model)
    tariff = Tariff(costs, model.columns_, model.classes_)
    tariff.require(solver, supported)
    if isinstance(form, CaseForm):
        return CaseProblem(form, tariff, solver)
    if model.gaps_ and model.gaps_.informative:
        raise InputError(f"{solver} cannot honour a hidden-state model's informative gaps; PBVI can")
    return BeliefProblem(form, tariff, solver)


@partial(compiled, nogil=True)
def _tally_rows(slots: Any, amounts: Any, rows: Any, tallies: Any) -> None:
    for row in rows:
        for column in range(slots.shape[1]):
            slot = slots[row, column]
            for total in range(amounts.shape[1]):
                tallies[column, slot, total] += amounts[row, total]

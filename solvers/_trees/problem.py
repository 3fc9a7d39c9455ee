"""A model and its costs as the acyclic MDP of dissertation 2.3, in arrays that every tree solver shares."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Bools, Tariff
from pomdpcls._policies.tree import Tree, TreePolicy
from pomdpcls._tables.bins import MISSING, Floats
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model, require_fitted
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._trees.jit import kernel


class Ledger(NamedTuple):
    """What each case shows and costs. Outcome costs are shifted so that none is negative."""

    slots: NDArray[np.int8]  # (rows, columns) the result; the last slot if missing, negative if unseen
    weights: Floats  # (rows,)
    labels: Floats  # (rows, classes)
    costs: Floats  # (rows, verdicts)
    squares: Floats  # (rows, verdicts) the mean square of the cost, which differs under soft labels
    extras: Floats  # (rows, extras)


class Problem:
    """States are subsets: row numbers under the empirical model, unnormalised beliefs under another.

    A subset is summed into totals, a vector whose parts `classes`, `costs`, `squares` and `extras` name.
    """

    def __init__(self, model: Model, costs: CostSpec, solver: str) -> None:
        require_fitted(model)
        self.model, self.solver = model, solver
        self.tariff = tariff = Tariff(costs, model.columns_, model.classes_)
        sizes = np.array([column.size for column in tariff.columns])
        self.missing = int(sizes.max())  # the slot of "unavailable"
        self.possible = np.arange(self.missing + 1) < sizes[:, None]  # (columns, slots)
        self.hidden = None if isinstance(model, EmpiricalModel) else model._hidden_states()
        if self.hidden is not None:
            unsupported = "prices that depend on a result or the class", "per-case outcome costs"
            tariff.refuse(f"{solver} on a hidden-state model", *unsupported)
        self.fallback = model._fallback(tariff)
        self.laplace, self.shift = False, float(self.fallback.outcomes.min())
        if isinstance(model, EmpiricalModel):
            cases, self.laplace = model.cases_, bool(model.laplace)
            self.shift = min([self.shift, *(float(amounts.min()) for amounts in cases.amounts.values())])
            self.ledger = self.ledger_of(cases)
            self.possible[:, -1] = (cases.codes == MISSING).any(axis=0)
        else:
            labels, outcomes = model._hidden_states().labels, self.fallback.outcomes - self.shift
            states = len(labels)
            slots, extras = np.zeros((states, 0), np.int8), np.zeros((states, 0))
            self.ledger = Ledger(
                slots, np.ones(states), labels, labels @ outcomes, labels @ outcomes**2, extras
            )
        parts = self.ledger.labels, self.ledger.costs, self.ledger.squares, self.ledger.extras
        ends = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.classes, self.costs, self.squares, self.extras = map(slice, ends, ends[1:])
        self.amounts = np.hstack(parts) * self.ledger.weights[:, None]  # (rows, totals)
        outcomes = self.fallback.outcomes - self.shift
        one_of_each = np.ones(len(outcomes)), outcomes.sum(axis=0), (outcomes**2).sum(axis=0)
        self.imagined = np.concatenate([*one_of_each, np.zeros(len(tariff.extras))])  # Laplace's cases
        self.tolerance = 1e-11 * (self.ledger.costs.max() + 1e-300)  # costs closer than this are tied
        self.everything = np.arange(len(self.amounts)) if self.hidden is None else self.hidden.start

    def ledger_of(self, cases: Cases) -> Ledger:
        """Price cases that have the model's columns and classes."""
        tariff, rows = self.tariff, len(cases)
        costs, squares = np.zeros((2, rows, len(tariff.verdicts)))
        for label, shares in zip(cases.classes, cases.labels.T, strict=True):
            given_class = tariff.outcome_costs(np.ones((rows, 1)), [label], cases.amounts) - self.shift
            costs += shares[:, None] * given_class
            squares += shares[:, None] * given_class**2
        extras = tariff.extra_amounts(lambda column: cases.values[:, column], cases.labels, cases.classes)
        slots = np.where(cases.codes == MISSING, self.missing, cases.codes).astype(np.int8, order="C")
        weights, labels = (
            np.array(part, dtype=np.float64, order="C") for part in (cases.weights, cases.labels)
        )
        return Ledger(slots, weights, labels, costs, squares, extras)

    def require_cases(self, why: str) -> Cases:
        """Return the training cases, or raise if the model keeps none."""
        if not isinstance(self.model, EmpiricalModel):
            raise InputError(f"{why} counts training cases, so it needs an EmpiricalModel")
        return self.model.cases_

    def tally(self, subset: Any) -> Floats:
        """Return the totals of the part of `subset` that gives each result: (columns, slots, totals)."""
        tallies = np.zeros((*self.possible.shape, self.amounts.shape[1]))
        if self.hidden is None:
            _tally_rows(self.ledger.slots, self.amounts, subset, tallies)
        else:
            moved = subset if self.hidden.transitions is None else subset @ self.hidden.transitions
            tallies[:, :-1] = (self.hidden.emissions * moved[..., None]).transpose(0, 2, 1) @ self.amounts
        return tallies

    def part(self, subset: Any, column: int, slot: int) -> Any:
        """Return the part of `subset` that gives one result."""
        if self.hidden is None:
            return subset[self.ledger.slots[subset, column] == slot]
        return self.hidden.moved(subset, column) * self.hidden.emissions[column, :, slot]

    def total(self, subset: Any) -> Floats:
        """Return the totals of `subset`."""
        return self.amounts[subset].sum(axis=0) if self.hidden is None else subset @ self.amounts

    def masses(self, totals: Floats) -> Floats:
        """Return the number of cases behind totals (..., totals)."""
        return totals[..., self.classes].sum(axis=-1)

    def means(self, totals: Floats) -> Floats:
        """Return totals per case, with the Laplace correction if it is on (equation 3.1)."""
        totals = totals + self.imagined if self.laplace else totals
        return totals / np.maximum(self.masses(totals), 1e-300)[..., None]

    def chances(self, tallies: Floats, columns: Any) -> Floats:
        """Return the probability of each result, from the tallies of `columns` (equation 3.2)."""
        counts = self.masses(tallies) + self.laplace * self.possible[columns]
        return counts / counts.sum(axis=-1, keepdims=True)

    def prices(self, tallies: Floats, chances: Floats, done: Bools) -> Floats:
        """Return each move's expected price, from its column's tallies and chances; inf if not allowed."""
        tariff = self.tariff
        listed = tariff.prices(done)[tariff.move_tests]
        allowed = np.isfinite(listed)
        prices = np.where(allowed, listed, 0.0) * (1 - chances[:, -1])
        for position in np.flatnonzero(tariff.applying(done)):
            amounts = tallies[:, :-1, self.extras][..., position] / np.maximum(
                self.masses(tallies[:, :-1]), 1e-300
            )
            prices += (tariff.move_tests == tariff.extras[position].test) * (chances[:, :-1] * amounts).sum(
                axis=1
            )
        return np.where(allowed, prices, np.inf)

    def cheapest(self, costs: Floats) -> int:
        """Return the index of the least cost; a tie goes to the lowest index (dissertation 3.5)."""
        return int(np.argmax(costs <= costs.min() + self.tolerance))

    def policy(self, tree: Tree) -> TreePolicy:
        """Return the policy that follows `tree`."""
        return TreePolicy(self.tariff, self.fallback, tree)


@kernel
def _tally_rows(slots: Any, amounts: Any, rows: Any, tallies: Any) -> None:
    for row in rows:
        for column in range(slots.shape[1]):
            slot = slots[row, column]
            for total in range(amounts.shape[1]):
                tallies[column, slot, total] += amounts[row, total]

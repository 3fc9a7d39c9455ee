"""The exact optimum when results take time, and tests may be ordered together (dissertation 2.5.2.3).

A state is the set of tests ordered and all their results, and an action is a verdict or any set of further
tests. Values are backed up from the largest sets to the empty one. Cases with the same results are one
kind, and each set has a total cost for every kind, so that no state without a case is ever held.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls._policies.tree import LEAF
from pomdpcls.solvers._problem import CaseProblem
from pomdpcls.solvers._trees.plan import Plan, grow

MOST_TESTS = 16
MOST_WORK = 3e9  # sets, times the rounds that may follow each, times kinds


class _Stand(NamedTuple):
    """Where the unrolling of the tree stands."""

    ordered: int  # a set of tests, as bits
    kinds: Indices


class RoundSearch:
    """One problem. A set of tests is a number, with a bit for each that is not known from the start."""

    def __init__(self, problem: CaseProblem) -> None:
        self.problem, tariff = problem, problem.tariff
        self._tests = np.flatnonzero(~tariff.known)
        self._slots, kinds = np.unique(problem.ledger.slots, axis=0, return_inverse=True)
        totals = sum_by(kinds, problem.amounts)
        self._weights, self._stops, self._extras = (
            problem.masses(totals),
            totals[:, problem.costs].T,
            totals[:, problem.extras],
        )
        # A test without a wait gains nothing from company, unless an extra price depends on the order.
        self._slow = (tariff.delays[self._tests] > 0) | bool(tariff.extras)

    def fits(self, memory: float, work: float = MOST_WORK) -> bool:
        """Tell whether the search stays within so many bytes, and so much work."""
        count, slow, kinds = len(self._tests), int(self._slow.sum()), len(self._weights)
        if count > MOST_TESTS:
            return False
        pairs = 2.0 ** (count - slow) * 3.0**slow + 2.0**count * (count - slow)
        return pairs * kinds <= work and 8.0 * kinds * (3 * 2**count + 4 * 2**slow) <= memory

    def solve(self, expired: Callable[[], bool]) -> Plan | None:
        """Return the best tree, with its rounds, unless time runs out."""
        self._lay_out()
        for ordered in reversed(range(len(self._values))):
            if expired():
                return None
            cells = self._cells[ordered]
            kinds = cells.argsort(kind="stable")
            costs = self._costs(ordered, kinds)[1]
            best = np.add.reduceat(costs, np.flatnonzero(np.diff(cells[kinds], prepend=-1)), axis=1).argmin(
                axis=0
            )
            self._values[ordered, kinds] = costs[best[cells[kinds]], np.arange(len(kinds))]
        rounds: list[Any] = []
        plan = grow(
            self.problem,
            lambda point, _: self._choose(point, rounds),
            _Stand(0, np.arange(len(self._weights))),
        )
        together = np.zeros((len(plan.tree.moves), len(self.problem.tariff.tests)), dtype=bool)
        together[plan.tree.moves != LEAF] = np.reshape(rounds, (-1, together.shape[1]))
        return plan._replace(tree=plan.tree._replace(rounds=together))

    def _lay_out(self) -> None:
        tariff, tests, sets = self.problem.tariff, self._tests, np.arange(2 ** len(self._tests))
        bits = 1 << np.arange(len(tests))
        self._members = np.zeros((len(sets), len(tariff.tests)), dtype=bool)
        self._members[:, tests] = sets[:, None] & bits > 0
        self._shown = (self._members | tariff.known) @ tariff.reveals  # (sets, columns)
        self._present = (self._slots != self.problem.missing) @ tariff.reveals.T  # (kinds, tests)
        self._having = self._present[:, tests] @ bits  # (kinds,) the tests that give a result
        self._needs = (self._members @ tariff.requires)[:, tests] @ bits
        self._useful = (~self._shown @ tariff.reveals.T)[:, tests] @ bits  # the tests that would show more
        self._affordable, self._bills = tariff.affords(self._members), tariff.bills(self._members)
        self._delays = (self._members * tariff.delays).max(axis=1)
        sizes = self._members.sum(axis=1)
        rounds = np.flatnonzero((sizes == 1) | ((sizes > 1) & (sets & ~(self._slow @ bits) == 0)))
        self._rounds = rounds[sizes[rounds].argsort(kind="stable")]  # so that a tie goes to the fewest tests
        self._values = np.empty((len(sets), len(self._weights)))  # what has been spent is included
        self._cells = [self._split(np.zeros(len(self._weights), np.intp), self._shown[0])]
        for ordered in sets[1:].tolist():
            fewer = ordered & ordered - 1
            self._cells.append(self._split(self._cells[fewer], self._shown[ordered] & ~self._shown[fewer]))

    def _split(self, cells: Indices, columns: Any) -> Indices:
        for column in np.flatnonzero(columns):
            cells = np.unique(
                cells * (self.problem.missing + 1) + self._slots[:, column], return_inverse=True
            )[1]
        return cells

    def _costs(self, ordered: int, kinds: Indices) -> tuple[Indices, Floats]:
        """Return the open rounds, and what each verdict and then each of them costs: (actions, kinds)."""
        tariff, weights, having = self.problem.tariff, self._weights[kinds], self._having[kinds]
        rounds, done = self._rounds[self._rounds & ~self._useful[ordered] == 0], having & ordered
        costs = (
            self._values[(ordered | rounds)[:, None], kinds]
            + self._delays[rounds[:, None] & having] * weights
        )
        for extra, test in enumerate(tariff.extra_tests):
            before = self._members[ordered] | (self._members[rounds] & (np.arange(len(tariff.tests)) < test))
            applies = tariff.applying(before)[:, extra] & self._members[rounds, test]
            costs += applies[:, None] * (self._extras[kinds, extra] * self._present[kinds, test])
        if self._needs.any() or not self._affordable.all():
            costs[~self._affordable[rounds[:, None] | done] | (self._needs[rounds, None] & ~done > 0)] = (
                np.inf
            )
        return rounds, np.vstack([self._stops[:, kinds] + self._bills[done] * weights, costs])

    def _choose(self, point: _Stand, rounds: list[Any]) -> tuple[int, Any]:
        """Act if one action is best for all the kinds here. Otherwise read a result that is paid for."""
        tariff, (ordered, kinds), sent = self.problem.tariff, point, 0
        open_rounds, costs = self._costs(ordered, kinds)
        least = self._values[ordered, kinds].sum()
        best = costs.sum(axis=1) <= least * (1 + 1e-12) + self.problem.tolerance * self._weights[kinds].sum()
        paid = self._members[ordered] | tariff.known
        if best[: len(self._stops)].any():
            return LEAF, None
        if best.any():
            sent = int(open_rounds[best[len(self._stops) :].argmax()])
            paid, costs = self._members[sent], self._costs(ordered | sent, kinds)[1]

        def regret(move: int) -> tuple[bool, float]:
            slots = self._slots[kinds, tariff.move_columns[move]]
            parts = [costs[:, slots == slot].sum(axis=1).min() for slot in np.unique(slots)]
            return len(parts) == 1, sum(parts)

        move = min(np.flatnonzero(paid[tariff.move_tests]).tolist(), key=regret)
        slots = self._slots[kinds, tariff.move_columns[move]]
        rounds.append(self._members[sent] & (paid[tariff.move_tests].sum() > 1))
        return move, [
            _Stand(ordered | sent, kinds[slots == slot]) for slot in range(self.problem.missing + 1)
        ]

"""A rollout algorithm (Bertsekas, Tsitsiklis and Wu 1997): promising moves are tried with greedy trees."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import Clock, tuned
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.frequencies import is_exact
from pomdpcls.solvers._trees.evidence import Evidence, Group
from pomdpcls.solvers._trees.rollout.cuts import MOST_DEPTH, BasePolicy, new_workspace, roll_out, score_moves
from pomdpcls.solvers._trees.rollout.nodes import Node


class Effort(NamedTuple):
    """How hard to look at each node."""

    rows: int  # in a roll-out
    at_root: int  # the moves that are tried; deeper nodes try fewer, in proportion to their cases
    at_least: int


class Pick(NamedTuple):
    """What to do at a node."""

    move: int  # or LEAF
    sides: Any  # (slots,) the side that each result takes
    value: float  # per case
    round: tuple[int, ...]


THOROUGH, QUICK = Effort(*tuned.THOROUGH), Effort(*tuned.QUICK)


class LookAhead:
    """Grows trees. The nodes that most cases reach come first, in case time runs out.

    Where waiting has a cost it tries rounds too, unless each test is to bear only a `share` of its wait.
    """

    def __init__(self, evidence: Evidence, clock: Clock, share: float = 1.0) -> None:
        self.evidence, self.clock, self._work = evidence, clock, new_workspace(evidence.problem)
        tariff, (rows, _, nothing, *_) = evidence.tariff, evidence.everyone
        self._work.tariff.base[:] = tariff.base + share * tariff.delays
        self._tries_rounds = share == 1 and tariff.delays.any()
        self._unlocks = tariff.requires[:, tariff.move_tests].sum(axis=0) > 0
        with clock.compiling():
            plain = BasePolicy(np.arange(1), 0.0, 0.0)
            roll_out(self._work, plain, rows[:1].copy(), nothing, plain.moves)
            regret = score_moves(self._work, plain, rows, nothing)
        noiseless = is_exact(evidence.mass) and len(rows) <= QUICK.rows  # no sample of the rows is taken
        self._least_saving = 0.0 if noiseless else tuned.LEAST_ROWS_SAVED * regret / len(rows)

    def rough_cost(self) -> float:
        """Return the cost per case of the best greedy tree."""
        evidence = self.evidence
        floor = evidence.model.weights @ evidence.model.costs.min(axis=1) / evidence.mass
        return floor + self._choose(evidence.everyone, 0.0, QUICK.rows, QUICK.at_root).value

    def grow(self, group: Group, leaf_cost: float, effort: Effort) -> Node:
        """Grow a tree in which each leaf saves about `leaf_cost` or more."""
        root, turns = Node.leaf(self.evidence, group), itertools.count()
        pending = [(0, next(turns), 0, root)]
        while pending and not (root.kids and self.clock.expired()):
            _, _, depth, node = heapq.heappop(pending)
            if node.stop <= leaf_cost or depth == MOST_DEPTH:
                continue
            tries = max(effort.at_least, effort.at_root * len(node.group.rows) // len(group.rows))
            move, sides, _, round = self._choose(node.group, leaf_cost, effort.rows, tries)
            if move != LEAF:
                vars(node).update(vars(node.split(move, sides, round=round)))
            for kid in node.kids:
                if self.evidence.supports(kid.group.real):
                    heapq.heappush(pending, (-len(kid.group.rows), next(turns), depth + 1, kid))
        return root

    def _choose(self, group: Group, leaf_cost: float, most_rows: int, tries: int) -> Pick:
        work, weights, (rows, _, done, *_) = self._work, self.evidence.model.weights, group
        work.scores[:] = -np.inf
        stop = score_moves(work, BasePolicy(self.evidence.open_moves(group), 0.0, 0.0), rows, done)
        gains, spends, sides = work.scores.copy(), work.spends.copy(), work.sides.copy()
        opens_a_door = self._unlocks & ~done[self.evidence.tariff.move_tests] & np.isfinite(gains)
        promising = (spends + leaf_cost < stop) & ((gains > 1e-9 * stop) | opens_a_door)
        ranked, sample = self._ranked(gains, spends, group), rows[:most_rows].copy()
        sampled = weights[sample].sum()
        least_saving = max(leaf_cost * sampled / weights[rows].sum(), self._least_saving)
        base = BasePolicy(ranked[: THOROUGH.at_root], least_saving, tuned.PRICE_WEIGHT)
        best, least = LEAF, score_moves(work, base._replace(moves=ranked[:0]), sample, done)
        for move in ranked[promising[ranked]][:tries]:
            value = roll_out(work, base, sample, done, np.array([move]))
            if value < least - (best != LEAF) * base.leaf_cost:  # a near tie goes to the better-ranked move
                best, least = int(move), value
        round: tuple[int, ...] = ()
        for value, move, tests in self._rounds(group, base, sample, gains) if self._tries_rounds else ():
            if value < least - (best != LEAF) * base.leaf_cost:
                best, least, round = move, value, tests
        return Pick(best, sides[best], least / sampled, round)

    def _rounds(
        self, group: Group, base: BasePolicy, rows: Any, gains: Any
    ) -> Iterator[tuple[float, int, tuple[int, ...]]]:
        """Yield the value, first move and tests of a round that grows by the test that does most for it."""
        tariff, table = self.evidence.tariff, self.evidence.model
        telling = sorted(base.moves[np.isfinite(gains[base.moves])].tolist(), key=lambda move: -gains[move])
        tests = dict.fromkeys(tariff.moves[move].test for move in telling)
        slow = [test for test in tests if tariff.delays[test] and not group.done[test]][: tuned.ROUND_TESTS]

        def tried(round: tuple[int, ...]) -> tuple[float, int, tuple[int, ...]]:
            first = next(move for move in telling if tariff.moves[move].test in round)
            after = roll_out(self._work, base, rows, group.done | tariff.mask(round), np.array([first]))
            return table.weights[rows] @ table.prices(first, rows, group.done, round) + after, first, round

        chosen, values = tuple[int, ...](), list[float]()
        while slow := [
            test for test in slow if test not in chosen and tariff.allows(group.done, [*chosen, test])
        ]:
            trials = sorted(
                tried((*chosen, test)) for test in slow[: tuned.RETRIED if len(chosen) > 1 else None]
            )
            slow = list(dict.fromkeys([*(round[-1] for _, _, round in trials), *slow]))
            value, first, chosen = trials[0]
            if len(chosen) > 1:
                yield value, first, chosen
            if len(values := [*values, value]) - np.argmin(values) > 2:  # the last two tests did not pay
                return

    def _ranked(self, gains: Any, spends: Any, group: Group) -> Any:
        """Order the moves: prerequisites, then in turn the best value, the most telling and the cheapest."""
        moves = self.evidence.open_moves(group)
        merits = (weight * spends[moves] - gains[moves] for weight in (tuned.PRICE_WEIGHT, 0.0, 1e3))
        orders = [np.argsort(merit, kind="stable") for merit in merits]
        ranks = np.min([np.argsort(order) + turn / 3 for turn, order in enumerate(orders)], axis=0)
        return moves[np.argsort(np.where(self._unlocks[moves], -1, ranks), kind="stable")]

"""A policy under `always` and `never`: the opening, and then a plan for each set of forbidden verdicts."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Indices
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.features import BARS
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.forms import FORMS, packed, unpacked
from pomdpcls._policies.ruled.branches import Handover, RuledBranch
from pomdpcls._policies.ruled.opening import Opening
from pomdpcls._policies.ruled.steps import RuledSteps
from pomdpcls._policies.stepper import Ending, Packed, State, Stepper, Values


class RuledStepper(Stepper):
    """Follow the opening, and then the branch that the red flags lead to. No plan sees another's cases."""

    own_bins = True

    def __init__(self, opening: Opening, branches: Sequence[RuledBranch]) -> None:
        super().__init__(opening.tariff, opening.fallback)
        self.opening, self.branches = opening, tuple(branches)
        self._limited: dict[tuple[int, tuple[int, ...]], RuledBranch] = {}
        self.repeats = any(plan.repeats for plan in self.plans)
        if any(_layout(plan.tariff) != _layout(self.tariff) for plan in self.plans):
            raise InputError(
                "under the rules always and never, a solver's policy must keep the tests, bins and "
                "verdicts of the model and costs that it is given"
            )

    @property
    def plans(self) -> list[Stepper]:
        """The branches' plans."""
        return [branch.plan for branch in self.branches if branch.plan is not None]

    def steps(self) -> RuledSteps:
        return RuledSteps(self.tariff, self.opening, self.branches)

    def pack(self) -> Packed:
        plans = [branch.plan and packed(branch.plan, FORMS) for branch in self.branches]
        fields = "verdict", "share", "probabilities", "counts"
        parts = {name: [getattr(branch, name) for branch in self.branches] for name in fields}
        arrays = {name: np.array(part) for name, part in parts.items() if part[0] is not None}
        for number, plan in enumerate(plans):
            arrays |= {f"{number}/{name}": array for name, array in (plan.arrays if plan else {}).items()}
        return Packed({"plans": [plan and plan.content for plan in plans]}, arrays, 5)

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        opening = Opening(tariff, fallback)
        shape = count, _ = len(opening.forbidden), len(tariff.classes)
        fields = (
            opening.forbidden,
            stored.integers("verdict", (count,), 0, len(tariff.verdicts)).tolist(),
            [_plan(stored, number) for number in range(len(stored.content["plans"]))],
            stored.probabilities("share", (count,)).tolist(),
            stored.probabilities("probabilities", shape),
            stored.floats("counts", shape, 0.0) if "counts" in stored.arrays else [None] * count,
        )
        branches = list(map(RuledBranch._make, zip(*fields, strict=True)))
        require(all(b.verdict not in b.forbidden for b in branches), "a verdict breaks its red flag")
        return cls(opening, branches)

    def start(self) -> State:
        return self._opened(self.opening.start())

    def next_action(self, state: State) -> Move | int:
        return self._planned(state)

    def take(self, state: State, move: Move, value: float) -> State:
        head, number, _ = state.place
        stepper, own = self._current(state)
        assert stepper is not None
        after = stepper.take(own, move, value)
        return self._opened(after) if number is None else _joined(Handover(head, number, after))

    def new_round(self, state: State) -> tuple[int, ...]:
        stepper, own = self._current(state)
        return stepper.new_round(own) if stepper else ()

    def charges(self, state: State, move: Move) -> bool:
        if state.place.branch is not None and move.test in state.place.tail.ordered:
            return self.repeats
        return move.test not in state.ordered

    def capped(self, state: State) -> bool:
        stepper, own = self._current(state)
        return stepper is not None and stepper.capped(own)

    def endings(self, rows: int, values: Values) -> Iterator[Ending]:
        for here, head, number in self.opening.endings(rows, values):
            branch = self._branch(number, head)
            for own, tail, verdict in _followed(branch, here, values):
                yield Ending(here[own], _joined(Handover(head, number, tail)), branch.allowed(verdict))

    def planned_moves(self) -> set[Move]:
        return {move for stepper in (self.opening, *self.plans) for move in stepper.planned_moves()}

    def telling_gaps(self) -> set[int]:
        return {column for plan in self.plans for column in plan.telling_gaps()}

    def _planned(self, state: State) -> Move | int:
        stepper, own = self._current(state)
        action = stepper.next_action(own) if stepper else self.branches[state.place.branch].verdict
        return action if isinstance(action, Move) else self.branches[state.place.branch].allowed(action)

    def _advance(self, state: State, move: Move, code: int) -> None:
        raise InputError(
            "a policy with red flags or tests for everybody is not in bins, so nothing starts from it"
        )

    def _current(self, state: State) -> tuple[Stepper | None, State]:
        """Return who leads the case now, and the state that it knows."""
        head, number, tail = state.place
        return (self.opening, head) if number is None else (self._branch(number, head).plan, tail)

    def _branch(self, number: int, head: State) -> RuledBranch:
        """Return a branch whose plan keeps to the limits that are truly left, as its written steps do."""
        branch, tariff = self.branches[number], self.opening.tariff
        if branch.plan is None or not tariff.features & BARS:
            return branch
        if (key := (number, head.ordered)) not in self._limited:
            plan, costs = copy.copy(branch.plan), self.opening.remaining(tariff, tariff.mask(head.ordered))
            plan.former = Tariff(costs, tariff.columns, tariff.classes)
            self._limited[key] = branch._replace(plan=plan)
        return self._limited[key]

    def _opened(self, head: State) -> State:
        """Return the state for one of the opening's, handed to its branch if the opening has ended."""
        if isinstance(number := self.opening.next_action(head), Move):
            prior = sum(branch.share * branch.probabilities for branch in self.branches)
            return head._replace(place=Handover(head), probabilities=np.asarray(prior))
        return _joined(Handover(head, number, self.branches[number].start()))


def _followed(branch: RuledBranch, rows: Indices, values: Values) -> Iterator[Ending]:
    """Lead some rows through a branch. The endings' rows are positions among them."""
    if branch.plan is None:
        return iter([Ending(np.arange(len(rows)), branch.start(), branch.verdict)])
    return branch.plan.endings(len(rows), lambda column, own: values(column, rows[own]))


def _joined(place: Handover) -> State:
    """Return the opening's state and a plan's as one. A first look at a test of the opening is free."""
    head, tail = place.head, place.tail
    assert tail is not None
    later = [t for n, t in enumerate(tail.ordered) if t not in head.ordered or t in tail.ordered[:n]]
    ordered, rounds = (*head.ordered, *later), head.rounds + tail.rounds
    return tail._replace(place=place, ordered=ordered, read=head.read | tail.read, rounds=rounds)


def _layout(tariff: Tariff) -> tuple[Any, ...]:
    return tariff.columns, tariff.moves, tariff.verdicts


def _plan(stored: Stored, number: int) -> Stepper | None:
    content, prefix = stored.content["plans"][number], f"{number}/"
    arrays = {
        name.removeprefix(prefix): part for name, part in stored.arrays.items() if name.startswith(prefix)
    }
    return None if content is None else unpacked(Stored(content, arrays), FORMS)

"""Where each result leads from a point of a policy."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from pomdpcls._base.arrays import Floats
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._tables.bins import MISSING, UNSEEN

Results = tuple[int, ...]


class Waypoint(NamedTuple):
    """Where some results have led."""

    codes: Results  # the last of them, all of one column
    state: State
    action: Move | int  # the next move, or the verdict
    possible: Mapping[int, Results]  # for each column, the results that it may have
    share: float  # of all cases, by the stepper's `result_probabilities`


class Question(NamedTuple):
    """What a written step asks."""

    move: Move
    tests: tuple[int, ...]  # that it orders
    ruled_out: int | None = None  # the verdict if the costs do not allow them


class Unroller:
    """Follows any stepper. A form that knows more of its own plan overrides the last three methods."""

    finite = False  # whether the plan has few places, so that results which lead to one are told together

    def __init__(self, stepper: Stepper) -> None:
        self.stepper, self.tariff = stepper, stepper.tariff

    def root(self, gaps: bool, unseen: bool) -> Waypoint:
        """Return the start, from which tests may give no result if `gaps`, or a new one if `unseen`."""
        possible = {
            number: (*range(column.size), *[MISSING] * gaps, *[UNSEEN] * (unseen and bool(column.categories)))
            for number, column in enumerate(self.tariff.columns)
        }
        return Waypoint((), *self._settled(self.stepper.start(), possible), possible, 1.0)

    def branches(self, point: Waypoint, move: Move) -> list[Waypoint]:
        """Group a move's results by where they lead. A chain of cuts on one column is one step."""
        stepper, column, before = self.stepper, move.column, self.stepper.assuming(point.state)
        lacking, groups = before, dict[Hashable, tuple[State, Move | int, list[int]]]()
        if any(move.test in tests for tests in before.rounds) and len(self.tariff.moves_of([move.test])) == 1:
            lacking = before._replace(ordered=tuple(test for test in before.ordered if test != move.test))
        for code in point.possible[column]:
            after = stepper.observe(lacking if code == MISSING else before, move, code)
            state, action = self._settled(after, {**point.possible, column: (code,)})
            groups.setdefault(self._junction(state, code), (state, action, []))[2].append(code)
        probabilities, gap = stepper.result_probabilities(before, move), stepper.gap_probability(before, move)
        points = []
        for state, action, codes in groups.values():
            possible = point.possible if stepper.repeats else {**point.possible, column: tuple(codes)}
            share = sum(probabilities[code] for code in codes if code >= 0) + gap * (MISSING in codes)
            points.append(Waypoint(tuple(codes), state, action, possible, point.share * share))
        return points

    def _junction(self, state: State, code: int) -> Hashable:
        """Return what results share if they lead one way. No result is not charged, so it stays apart."""
        return (state.place, code == MISSING) if self.finite and state.place is not None else code

    def _settled(self, state: State, possible: Mapping[int, Results]) -> tuple[State, Move | int]:
        """Return the state and its action, past any free second looks whose outcome is already known."""
        stepper = self.stepper
        while isinstance(move := stepper.next_action(stepper.assuming(state)), Move):
            if move.column not in state.read or stepper.charges(state, move) or stepper.new_round(state):
                break
            after = {code: stepper.observe(state, move, code) for code in possible[move.column]}
            if len({self._junction(each, code) for code, each in after.items()}) > 1:
                break
            state = next(iter(after.values()))
        return state, move

    def to_order(self, state: State, move: Move) -> tuple[int, ...]:
        """Return the move's test, unless it is known or paid for."""
        return () if self.tariff.known[move.test] or not self.stepper.charges(state, move) else (move.test,)

    def question(self, point: Waypoint) -> Question | int:
        """Return what a written step asks at a point, or the verdict."""
        if not isinstance(move := point.action, Move):
            return move
        return Question(move, self.stepper.new_round(point.state) or self.to_order(point.state, move))

    def figures(self, point: Waypoint) -> tuple[float, Floats | None]:
        """Return the model's share of all cases at a point, and the real cases of each class if known."""
        return point.share, None

    def has_spare(self, state: State) -> bool:
        """Tell whether an unavailable test has a plan of its own here, made for all the state's cases."""
        return False

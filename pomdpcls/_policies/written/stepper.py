"""Running a written protocol."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, find
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.protocol import OTHERWISE, RULED_OUT, UNAVAILABLE, Protocol, WrittenStep
from pomdpcls._policies.stepper import Ending, Packed, State, Stepper, Stranded, Values, by_presence
from pomdpcls._policies.written.cards import WrittenSteps
from pomdpcls._policies.written.checks import check, in_order, why_barred
from pomdpcls._policies.written.reading import columns_for, read_protocol
from pomdpcls._tables.bins import MISSING, Column
from pomdpcls._tables.columns import cell, words
from pomdpcls._tables.spellings import is_slip, positions


class Position(NamedTuple):
    """Where a case stands in a protocol."""

    at: str  # a step or a verdict
    totals: Floats
    results: Mapping[str, float] = {}  # those that this step has read so far


class WrittenStepper(Stepper):
    """A policy that does what its steps say and nothing else. Where they are silent it raises."""

    learned = False
    counts: Mapping[str, Floats] | None = None  # by step, the past cases at each exit: (exits, classes)

    def __init__(self, tariff: Tariff, fallback: Fallback, protocol: Protocol) -> None:
        super().__init__(tariff, fallback)
        self.protocol, self._names = protocol, in_order(protocol)

    @classmethod
    def of(cls, content: Any, costs: CostSpec) -> Self:
        """Read and check the tables of a protocol's file."""
        protocol = read_protocol(content, costs)
        check(protocol, tariff := Tariff(costs, columns_for(protocol, costs), sorted(costs.outcomes)))
        shape = len(tariff.columns), max(column.size for column in tariff.columns), len(tariff.classes)
        blank = Fallback(np.zeros(shape), np.zeros((len(tariff.classes), len(tariff.verdicts))))
        return cls(tariff, blank, protocol)

    def steps(self) -> WrittenSteps:
        return WrittenSteps(self.tariff, self.protocol, self.counts, self.probabilities)

    def pack(self) -> Packed:
        arrays = {} if self.counts is None else {"counts": np.concatenate([*self.counts.values()])}
        return Packed({"steps": self.protocol.tables()}, arrays, 3)

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        protocol = cls.of(stored.content["steps"], tariff.costs).protocol
        for needed, column in zip(columns_for(protocol, tariff.costs), tariff.columns, strict=True):
            same = needed.name == column.name and set(needed.categories) <= set(column.categories)
            require(same and not (needed.edges and column.categories), f"the steps misread {column.name}")
        stepper, ends = (
            cls(tariff, fallback, protocol),
            np.cumsum([len(s.exits) for s in protocol.steps.values()]),
        )
        if "counts" in stored.arrays:
            counts = np.split(stored.floats("counts", (ends[-1], len(tariff.classes)), 0.0), ends[:-1])
            require(counts[0].any(), "no case is counted")
            stepper.counts = dict(zip(protocol.steps, counts, strict=True))
        return stepper

    @property
    def informed(self) -> bool:
        return self.counts is not None

    def probabilities(self, name: str, exit: int | None) -> Floats:
        """Return the class shares among past cases at a step's exit, or at the step if that is None.

        One more case, shared out as at the start, keeps a few cases from passing for certainty.
        """
        if self.counts is None:
            return np.full(len(self.tariff.classes), np.nan)
        everyone = self.counts[self.protocol.first].sum(axis=0)
        counts = self.counts[name].sum(axis=0) if exit is None else self.counts[name][exit]
        return (counts + everyone / everyone.sum()) / (counts.sum() + 1)

    def start(self) -> State:
        place = Position(self.protocol.first, np.array([*self.protocol.start.values()]))
        return self._settled(State(place, self.probabilities(place.at, None)))

    def take(self, state: State, move: Move, value: float) -> State:
        code = MISSING if np.isnan(value) else 0
        if self._due(state):
            return self._settled(self._received(state, code))
        results = {**state.place.results, self.tariff.columns[move.column].name: value}
        return self._settled(
            self._paid(state, move, code)._replace(place=state.place._replace(results=results))
        )

    def endings(self, rows: int, values: Values) -> Iterator[Ending]:
        for name, state, here, exit in self.passages(rows, values):
            if (target := self._target(name, exit, state, here)) not in self.protocol.steps:
                ended = state._replace(probabilities=self.probabilities(name, exit))
                yield Ending(here, ended, self.verdict(target))

    def verdict(self, name: str) -> int:
        """Return the position of a verdict."""
        position = find(name, self.tariff.verdicts)
        assert position is not None
        return position

    def planned_moves(self) -> set[Move]:
        steps, tariff = self.protocol.steps.values(), self.tariff
        columns = {tariff.column(name) for step in steps for name in step.columns}
        known = (move for move in tariff.moves if tariff.known[move.test] and move.column in columns)
        return {*known, *(move for step in steps for move in tariff.moves_of(self.tests(step)))}

    def tests(self, step: WrittenStep) -> list[int]:
        """Return the tests that a step orders."""
        return list(map(self.tariff.tests.index, step.order))

    def own_moves(self, step: WrittenStep) -> list[Move]:
        """Return what a step reads of its own tests: all, unless its rules pick from a lone panel."""
        moves, wanted = self.tariff.moves_of(self.tests(step)), set(map(self.tariff.column, step.columns))
        return [move for move in moves if move.column in wanted and len(step.order) == 1] or list(moves)

    def strangers(self, column: Column, series: pd.Series, values: Floats) -> str:
        """An unlisted word goes the way of `otherwise`, unless it looks as if the two spell one result."""
        named = {str(word) for step in self.protocol.steps.values() for word in _words(step, column.name)}
        indices, spellings = words(column.meaning.decoded(series))
        unlisted = [n for n, at in enumerate(positions(spellings, [*named])) if at is None] if named else []
        for index in unlisted:
            if near := [word for word in sorted(named) if is_slip(spellings[index], word)]:
                found = f"{cell(series, indices == index)}: {str(spellings[index])!r}"
                return f"{found} is not {near[0]!r}, which the protocol names; correct it if it means that"
        if len(unlisted) == len(spellings) > 1:
            return (
                f"the protocol looks for {column.name} = {' or '.join(sorted(named))}, which no case has: "
                f"the table has {', '.join(map(str, spellings[:6]))}"
            )
        return ""

    def _planned(self, state: State) -> Move | int:
        if state.place.at not in self.protocol.steps:
            return self.verdict(state.place.at)
        return self._unread(state)[0]

    def _advance(self, state: State, move: Move, code: int) -> None:
        raise InputError("a written protocol has no bins, so no solver can start from it")

    def _round(self, state: State) -> tuple[int, ...]:
        step = self.protocol.steps.get(state.place.at)
        return tuple(self.tests(step)) if step and len(step.order) > 1 else ()

    def _unread(self, state: State) -> list[Move]:
        moves = self._moves(self.protocol.steps[state.place.at], state)
        return [move for move in moves if self.tariff.columns[move.column].name not in state.place.results]

    def _moves(self, step: WrittenStep, state: State) -> list[Move]:
        """Return what a step reads. A column ordered earlier is read through a test that costs no more."""
        tariff, moves = self.tariff, self.own_moves(step)

        def strangeness(move: Move) -> tuple[bool, bool]:
            tried = any(other.column in state.read for other in tariff.moves_of([move.test]))
            return not (move.test in state.ordered or tariff.known[move.test]), not tried

        for column in map(tariff.column, step.columns):
            if all(move.column != column for move in moves):
                moves.append(min((move for move in tariff.moves if move.column == column), key=strangeness))
        return moves

    def _settled(self, state: State) -> State:
        """Go on from step to step until a result is wanted or the verdict is reached."""
        while (step := self.protocol.steps.get(name := state.place.at)) and not state.due:
            totals, exit = state.place.totals[None].copy(), RULED_OUT
            if state.place.results or self._allowed(self.tests(step), state.ordered):
                if self._unread(state):
                    break
                results = {column: np.array([value]) for column, value in state.place.results.items()}
                exit = int(self._exits(step, results, totals)[0])
            place = Position(self._target(name, exit, state, np.arange(0)), totals[0])
            state = state._replace(place=place, probabilities=self.probabilities(name, exit))
        return state

    def passages(self, rows: int, values: Values) -> Iterator[tuple[str, State, Indices, int]]:
        """Yield each step with an exit, the cases that take it, and their state then."""
        totals = np.tile(np.array([*self.protocol.start.values()]), (rows, 1))
        waiting: dict[str, dict[tuple[Any, ...], list[Indices]]] = {name: {} for name in self._names}
        waiting[self.protocol.first][()] = [np.arange(rows)]
        for name in self._names:
            for history, parts in waiting.pop(name).items():
                state = State(Position(name, totals[0]), np.zeros(0), *history)
                for after, here, exits in self._step(state, np.concatenate(parts), values, totals):
                    for exit in np.unique(exits).tolist():
                        yield name, after, here[exits == exit], exit
                        target = self.protocol.steps[name].exits[exit]
                        waiting.get(target, {}).setdefault(after[2:], []).append(here[exits == exit])

    def _step(
        self, state: State, rows: Indices, values: Values, totals: Floats
    ) -> Iterator[tuple[State, Indices, Indices]]:
        """Lead cases through one step. Yield those that are charged alike, with their exits."""
        step = self.protocol.steps[state.place.at]
        if not self._allowed(self.tests(step), state.ordered):
            yield state, rows, np.full(len(rows), RULED_OUT)
            return
        for after, part in self._rounds_in(state, rows, values):
            groups, moves = [(after, part)], self._moves(step, after)
            for move in moves:
                groups = [
                    (self._paid(before, move, code), some)
                    for before, here in groups
                    for code, some in by_presence(values(move.column, here), here)
                ]
            for charged, here in groups:
                results = {self.tariff.columns[move.column].name: values(move.column, here) for move in moves}
                exits = self._exits(step, results, own := totals[here])
                totals[here] = own
                yield charged, here, exits

    def _exits(self, step: WrittenStep, results: Mapping[str, Floats], totals: Floats) -> Indices:
        """Add a step's points to the `totals` (rows, totals), and return the exit that each row takes."""
        names, exits = list(self.protocol.start), np.full(len(totals), OTHERWISE)
        categories = {name: self.tariff.columns[self.tariff.column(name)].categories for name in results}
        for name, entries, forgiving in step.scored():
            amounts = np.array([[rule.add.get(total, 0.0) for total in names] for rule in entries])
            fitting: Any = np.array([rule.fits(results[name], categories[name]) for rule in entries])
            totals += amounts[fitting.argmax(axis=0)] * fitting.any(axis=0)[:, None]
            exits[np.isnan(results[name]) & (not forgiving)] = UNAVAILABLE
        if step.unavailable and not step.on_results:
            for values in results.values():
                exits[np.isnan(values)] = UNAVAILABLE
        for number, rule in enumerate(step.rules):
            fits: Any
            values = totals[:, names.index(rule.when)] if rule.on_total else results[rule.when]
            if "by" in rule.terms:
                leads = rule.leads(names).items()
                fits = np.all(
                    [values - totals[:, names.index(other)] >= lead for other, lead in leads], axis=0
                )
            else:
                fits = rule.fits(values, () if rule.on_total else categories[rule.when])
            exits[(exits == OTHERWISE) & fits] = number
            exits[(exits == OTHERWISE) & np.isnan(values) & step.needs(rule.when)] = UNAVAILABLE
        return exits

    def _target(self, name: str, exit: int, state: State, rows: Indices) -> str:
        """Return where an exit leads, or raise if the step does not say."""
        step = self.protocol.steps[name]
        if step.exits[exit]:
            return step.exits[exit]
        if exit == RULED_OUT:
            why = why_barred(self.steering, self.tariff.mask(state.ordered), self.tests(step))
            raise Stranded(f"step {name!r} breaks the costs' rules: {why}", rows)
        what = "this result of" if exit == OTHERWISE else "having no result for"
        remedy = "otherwise" if exit == OTHERWISE else "unavailable"
        raise Stranded(
            f"step {name!r} has no rule for {what} {' or '.join(step.columns) or 'the totals'}; "
            f'add {remedy} = "a step or a verdict" to it',
            rows,
        )


def _words(step: WrittenStep, column: str) -> Iterator[str]:
    return (w for rule in step.on_results if rule.when == column for w in rule.listed if isinstance(w, str))

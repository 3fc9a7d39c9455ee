"""Finding the cases for which a policy, however it was made, breaks a rule of its costs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pomdpcls._base import find
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._costs.rules import directions
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.ruled.flags import red_flags
from pomdpcls._policies.ruled.stepper import RuledStepper
from pomdpcls._policies.stepper import Ending, State, Stepper, Stranded
from pomdpcls._tables.bins import Column
from pomdpcls._tables.meaning import numbers_among

Reader = Callable[[Column], Floats]  # a column's values in every case
_MOST_CUTS = 128  # that are tried in one column; a learned policy has fewer
_BATCH = 200_000  # of moved cases that are run together


class Reversal(NamedTuple):
    """Cases that lose their verdict when one result moves the way that should keep it."""

    rows: Indices
    values: Floats  # to which it is moved
    ending: Ending  # where they then end


def breaches(stepper: Stepper, endings: Sequence[Ending], read: Reader) -> dict[str, Bools]:
    """Return for each rule, in words, whether each of the cases that took these `endings` breaks it."""
    tariff, found = stepper.tariff, dict[str, Bools]()
    verdicts = np.empty(sum(len(ending.rows) for ending in endings), dtype=np.intp)
    for ending in endings:
        verdicts[ending.rows] = ending.verdict

    def marked(parts: Sequence[Indices]) -> Bools:
        return np.isin(np.arange(len(verdicts)), np.concatenate([*parts, []]))

    for test in np.flatnonzero(tariff.always).tolist():
        late = [ending.rows for ending in endings if not _came_first(tariff, ending.state, test)]
        found[f"always {tariff.tests[test]}"] = marked(late)
    for flag in red_flags(tariff):
        wrong = flag.raised(read(flag.column)) & (verdicts == flag.verdict)
        found[f"never {tariff.verdicts[flag.verdict]} when {flag}"] = wrong
    for rule, lost in reversals(stepper, endings, read):
        found[rule] = marked([reversal.rows for reversal in lost])
    return found


def _came_first(tariff: Tariff, state: State, test: int) -> bool:
    """Tell whether a test was asked for before any that is not for everybody, or together with the first."""
    if (tariff.requires[test] & ~tariff.mask(state.ordered)).any():
        return True  # its prerequisite gave no result, or is itself a breach
    own = next((tests for tests in state.rounds if test in tests), ())
    if test not in state.ordered:  # it had no result, or its columns would have been read through another
        unpaid = tariff.reveals[test] & ~tariff.reveals[list(state.ordered)].any(axis=0)
        return bool(own or unpaid[list(state.read)].any())
    before = tariff.bought(state.ordered[: state.ordered.index(test)])
    return all(tariff.always[other] or other in own for other in before)


def reversals(
    stepper: Stepper, endings: Sequence[Ending], read: Reader
) -> Iterator[tuple[str, list[Reversal]]]:
    """Yield each direction in words, with the cases that break it when moved across one of the cuts."""
    tariff, cuts = stepper.tariff, dict[int, set[float]]()
    for key, name, title, sign in directions(tariff.costs.rules):
        position, verdict = tariff.column(title), find(name, tariff.verdicts)
        cuts = cuts or cuts_of(stepper)
        # A case whose path does not read the result cannot be moved by it.
        own = [e.rows for e in endings if e.verdict == verdict and position in e.state.read]
        found = _moved(stepper, np.concatenate(own), read, position, sign, cuts[position]) if own else ()
        yield f"{name} {key} with {title}", [each for each in found if each.ending.verdict != verdict]


def cuts_of(stepper: Stepper) -> dict[int, set[float]]:
    """Return for each column the numbers at which a policy may turn."""
    tariff = stepper.tariff
    cuts = {position: set(column.edges) for position, column in enumerate(tariff.columns)}
    if isinstance(stepper, RuledStepper):
        parts = list(map(cuts_of, (stepper.opening, *stepper.plans)))
        return {position: set().union(*(part[position] for part in parts)) for position in cuts}
    if stepper.own_bins or not stepper.learned:
        for rule in (rule for step in stepper.steps().protocol().steps.values() for rule in step.on_results):
            marks = (*rule.listed, *rule.bounds.values())
            cuts[tariff.column(rule.when)] |= {mark for mark in marks if not isinstance(mark, str)}
    return cuts


def _moved(
    stepper: Stepper, rows: Indices, read: Reader, position: int, sign: int, cuts: set[float]
) -> Iterator[Reversal]:
    """Run the rows again with one result on and just past each cut that lies ahead of it."""
    columns, marks = stepper.tariff.columns, np.array(sorted(cuts), dtype=float)
    if columns[position].categories or not len(marks):
        return
    marks = marks[np.unique(np.linspace(0, len(marks) - 1, _MOST_CUTS).round().astype(int))]
    marks = _possible(columns[position], np.append(marks, np.nextafter(marks, sign * np.inf)))
    for part in np.array_split(rows, -(-len(rows) * len(marks) // _BATCH) or 1):
        case, mark = np.nonzero(sign * (marks - read(columns[position])[part, None]) > 0)
        yield from _run(stepper, part[case], read, position, marks[mark])


def _possible(column: Column, marks: Floats) -> Floats:
    """Return the marks that a result can be, and for a column of codes those."""
    marks = np.append(marks, numbers_among(column.meaning.codes))
    return marks[~column.impossible(marks)]


def _run(stepper: Stepper, rows: Indices, read: Reader, position: int, moved: Floats) -> list[Reversal]:
    """Return where rows end with one result moved, but for those that a written protocol has no rule for."""

    def values(column: int, own: Indices) -> Floats:
        return moved[own] if column == position else read(stepper.tariff.columns[column])[rows[own]]

    while len(rows):
        try:
            return [Reversal(rows[e.rows], moved[e.rows], e) for e in stepper.endings(len(rows), values)]
        except Stranded as error:
            rows, moved = np.delete(rows, error.rows), np.delete(moved, error.rows)
    return []

"""A protocol as one SELECT. For each row of `cases`, a recursive query goes from state to state.

A step is up to three states: ask whether the costs allow its tests, add its points, and apply its rules.
A state below 0 is an end: a verdict, or a reason for having none.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pomdpcls._base import printable
from pomdpcls._costs.features import BARS
from pomdpcls._policies.protocol import Rule, WrittenStep
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.exports.document import listed, reads
from pomdpcls._show.exports.sql_cells import cell_tables, impossible_results, unread_cells
from pomdpcls._show.exports.sql_text import among, by_dialect, first_that_fits, lines, literal

_SIGNS = {"above": ">", "at_least": ">=", "below": "<", "at_most": "<="}
# The walk is joined to each case, so that no name of ours shares a table with the cases' own columns.
# SQLite has no LATERAL, but json_each makes a table of one row and the column `value` from a number.
_QUERY = """\
SELECT
  -- A diagnostic protocol, from pomdpcls. Without a verdict, prediction is NULL and note says why.
  -- Comments nest in PostgreSQL and DuckDB but not in SQLite, which so gets wording of its own in places.
{notes}  CASE walked.value
{verdicts}
  END AS prediction,
  CASE walked.value
{reasons}
  END AS note,
  cases.*, walked.value AS protocol_end
FROM cases CROSS JOIN {opening}  WITH RECURSIVE {cells}, walk({names}) AS (
    SELECT {first} FROM results
    UNION ALL SELECT
{onward}
    FROM walk, results WHERE state > 0
  ) SELECT MIN(state) AS value FROM walk
{closing}AS walked
"""


def select(stepper: WrittenStepper, notes: Sequence[str]) -> str:
    """Return the query."""
    return _Query(stepper).text(notes)


class _Query:
    def __init__(self, stepper: WrittenStepper) -> None:
        self._stepper, self._tariff, self._steps = stepper, stepper.tariff, stepper.protocol.steps
        self._totals = list(stepper.protocol.start) * stepper.protocol.keeps_totals
        self._reads = {name: reads(stepper, step) for name, step in self._steps.items()}
        moves = sorted({move for moves in self._reads.values() for move in moves})
        self._columns = sorted({move.column for move in moves})
        watched = bool(self._tariff.features & BARS)  # then the walk keeps a flag for each test that is done
        self._flags = self._tariff.bought(sorted({move.test for move in moves} - {-1})) * watched
        self._numbers = {name: 3 * number + 1 for number, name in enumerate(self._steps)}
        self._reasons = dict[str, int]()

    def text(self, notes: Sequence[str]) -> str:
        tariff, start = self._tariff, self._stepper.protocol.start
        names = [
            "state",
            *(f"total_{n}" for n in range(len(self._totals))),
            *(f"done_{t}" for t in self._flags),
        ]
        columns = {column: tariff.columns[column] for column in self._columns}
        faults = [(condition, self._reason(why)) for condition, why in unread_cells(columns)]
        first = [first_that_fits(faults, self._entry(self._stepper.protocol.first))]
        first += [f"CAST({start[total]!r} AS DOUBLE PRECISION)" for total in self._totals]
        first += ["0"] * len(self._flags)
        onward = [_by_state(self._transitions(), "0")]
        onward += [
            f"total_{n} + {_by_state(self._points(total), '0')}" for n, total in enumerate(self._totals)
        ]
        onward += [_by_state(self._done(test), f"done_{test}") for test in self._flags]
        verdicts = (f"WHEN {-1 - n} THEN {literal(str(name))}" for n, name in enumerate(tariff.verdicts))
        reasons = [f"WHEN {end} THEN {literal(why)}" for why, end in self._reasons.items()]
        return _QUERY.format(
            notes="".join(f"  -- {printable(note)}\n" for note in notes),
            verdicts=lines(verdicts, 4),
            reasons=lines(reasons or ["WHEN 0 THEN NULL"], 4),
            opening=by_dialect(sqlite="json_each((", others="LATERAL ("),
            closing=by_dialect(sqlite="))", others=")"),
            cells=cell_tables(columns),
            names=", ".join(names),
            first=", ".join(first),
            onward=lines(onward, 6, ","),
        )

    def _entry(self, name: str) -> int:
        step = self._steps[name]
        return self._numbers[name] + (0 if self._flags else 1 if step.points else 2)

    def _target(self, name: str, target: str, case: str) -> int:
        if not target:
            return self._reason(f"step {name} has no rule for {case}")
        return self._entry(target) if target in self._steps else -1 - self._stepper.verdict(target)

    def _reason(self, why: str) -> int:
        return self._reasons.setdefault(
            f"no verdict: {why}", -1 - len(self._tariff.verdicts) - len(self._reasons)
        )

    def _transitions(self) -> Iterator[tuple[int, str]]:
        for name, step in self._steps.items():
            state = self._numbers[name]
            if self._flags:
                barred = [
                    (fault, self._target(name, step.ruled_out, "a test that is ruled out"))
                    for fault in self._bars(step)
                ]
                yield state, first_that_fits(barred, state + 1)
            if self._flags or step.points:
                yield state + 1, str(state + 2)
            last = self._target(name, step.otherwise, "this result")
            yield state + 2, f"{first_that_fits(list(self._rules(name, step)), last)}  -- {printable(name)}"

    def _rules(self, name: str, step: WrittenStep) -> Iterator[tuple[str, int]]:
        def lacking(column: int) -> tuple[str, int]:
            case = f"having no result for {self._tariff.columns[column].name}"
            return f"result_{column} IS NULL", self._target(name, step.unavailable, case)

        bought = {move.column: self._tariff.columns[move.column] for move in self._reads[name]}
        yield from ((condition, self._reason(why)) for condition, why in impossible_results(bought))
        checked = {self._tariff.column(column) for column, _, forgiving in step.scored() if not forgiving}
        if step.unavailable and not step.on_results:
            checked = {move.column for move in self._reads[name]}
        yield from map(lacking, sorted(checked))
        for rule in step.rules:
            if (
                not rule.on_total
                and step.needs(rule.when)
                and (column := self._tariff.column(rule.when)) not in checked
            ):
                checked.add(column)
                yield lacking(column)
            yield self._condition(rule), self._target(name, rule.then, "")

    def _points(self, total: str) -> Iterator[tuple[int, str]]:
        for name, step in self._steps.items():
            parts = [
                first_that_fits([(self._condition(rule), rule.add.get(total, 0)) for rule in entries], 0)
                for _, entries, _ in step.scored()
            ]
            yield from [(self._numbers[name] + 1, " + ".join(parts))] * bool(parts)

    def _done(self, test: int) -> Iterator[tuple[int, str]]:
        for name, moves in self._reads.items():
            if present := [(f"result_{move.column} IS NOT NULL", 1) for move in moves if move.test == test]:
                yield self._numbers[name] + 1, first_that_fits(present, f"done_{test}")

    def _bars(self, step: WrittenStep) -> Iterator[str]:
        """Yield the conditions under which `Tariff.allows` is false."""
        tariff, tests = self._tariff, self._tariff.bought(self._stepper.tests(step))
        if not tests:
            return
        for needed in np.flatnonzero(tariff.requires[tests].any(axis=0)).tolist():
            yield f"done_{needed} = 0" if needed in self._flags else "0 = 0"
        flags = {test: "1" if test in tests else f"done_{test}" for test in self._flags}
        if tariff.costs.max_tests is not None:
            yield f"{' + '.join(flags.values())} > {tariff.max_tests}"
        if tariff.costs.budget is not None:
            terms = [f"{flag} * {float(tariff.ceilings[test])!r}" for test, flag in flags.items()]
            for fee, members in zip(tariff.fees.tolist(), tariff.members.T, strict=True):
                paid = " + ".join(flag for test, flag in flags.items() if members[test])
                terms += [f"CASE WHEN {paid} > 0 THEN {fee!r} ELSE 0 END"] * bool(paid)
            yield f"{' + '.join(terms)} > {tariff.budget!r}"

    def _condition(self, rule: Rule) -> str:
        if rule.on_total:
            subject = f"total_{self._totals.index(rule.when)}"
        else:
            subject = f"result_{self._tariff.column(rule.when)}"
        if "by" in rule.terms:
            leads = rule.leads(self._totals).items()
            return " AND ".join(
                f"{subject} - total_{self._totals.index(other)} >= {lead!r}" for other, lead in leads
            )
        if "unavailable" in rule.terms:
            return f"{subject} IS {'' if rule.takes_gaps else 'NOT '}NULL"
        if rule.listed:
            results = listed(rule, self._tariff.columns[self._tariff.column(rule.when)])
            return among(subject + " NOT" * ("other_than" in rule.terms), results)
        return " AND ".join(
            f"{subject} {_SIGNS[key]} {literal(float(bound))}" for key, bound in rule.bounds.items()
        )


def _by_state(values: Iterable[tuple[int, str]], otherwise: str) -> str:
    whens = lines((f"WHEN {state} THEN {value}" for state, value in values), 8)
    return f"CASE state\n{whens}\n      ELSE {otherwise} END" if whens else otherwise

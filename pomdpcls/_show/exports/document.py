"""A protocol as JSON, with nothing implied and every order kept by a list. docs/export.md describes it."""

from collections.abc import Sequence
from typing import Any

from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.protocol import EXITS, Rule, WrittenStep
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._tables.bins import Column
from pomdpcls._tables.spellings import positions

VERSION = 1


def document(stepper: WrittenStepper, notes: Sequence[str]) -> dict[str, Any]:
    """Return all that it takes to follow a protocol and to bill it."""
    tariff, protocol = stepper.tariff, stepper.protocol
    moves = [move for step in protocol.steps.values() for move in reads(stepper, step)]
    return {
        "format": "pomdpcls protocol",
        "version": VERSION,
        "notes": list(notes),
        "verdicts": list(map(str, tariff.verdicts)),
        "columns": [_column(tariff.columns[column]) for column in dict.fromkeys(m.column for m in moves)],
        "totals": [{"name": name, "start": start} for name, start in protocol.start.items()]
        * protocol.keeps_totals,
        "steps": [_step(stepper, name, step) for name, step in protocol.steps.items()],
        "costs": tariff.costs.to_dict() | {"tests": tariff.costs.tests},
    }


def reads(stepper: WrittenStepper, step: WrittenStep) -> list[Move]:
    """Return what a step reads. A column that was ordered earlier has the test -1 if several reveal it."""
    tariff, moves = stepper.tariff, stepper.own_moves(step)
    for column in map(tariff.column, step.columns):
        if all(move.column != column for move in moves):
            sources = [move for move in tariff.moves if move.column == column]
            moves.append(sources[0] if len(sources) == 1 else Move(-1, column))
    return moves


def listed(rule: Rule, column: Column) -> list[Any]:
    """Return the results that a rule names, as the column spells them."""
    if not column.categories:
        return list(rule.listed)
    return [column.categories[at] for at in positions(rule.listed, column.categories) if at is not None]


def condition(rule: Rule, tariff: Tariff) -> dict[str, Any]:
    """Return what a rule reads, and its terms."""
    if rule.on_total:
        return {"total": rule.when, **rule.terms}
    column = tariff.columns[tariff.column(rule.when)]
    terms = {
        key: listed(rule, column) if isinstance(term, list) else term for key, term in rule.terms.items()
    }
    return {"when": column.name, **terms}


def _column(column: Column) -> dict[str, Any]:
    meaning = column.meaning
    optional = {
        "results": list(column.categories),
        "seen": list(column.span),
        "credible": list(column.credible) if column.span else [],
        "usual": list(column.usual),
        "unit": meaning.unit,
        "range": list(meaning.range),
        "labels": [
            {"code": c, "label": label} for c, label in zip(meaning.codes, meaning.labels, strict=True)
        ],
        "missing": list(meaning.missing),
    }
    return {"name": column.name, "kind": column.kind} | {key: part for key, part in optional.items() if part}


def _step(stepper: WrittenStepper, name: str, step: WrittenStep) -> dict[str, Any]:
    tariff = stepper.tariff

    def target(name: str) -> dict[str, str] | None:
        if name in stepper.protocol.steps or not name:
            return {"step": name} if name else None
        return {"verdict": str(tariff.verdicts[stepper.verdict(name)])}

    def entry(rule: Rule) -> dict[str, Any]:
        effect = (
            {"then": target(rule.then)}
            if rule.then
            else {"add": [rule.add.get(t, 0) for t in stepper.protocol.start]}
        )
        return condition(rule, tariff) | effect

    return {
        "name": name,
        "order": list(step.order),
        "reads": [
            {"column": tariff.columns[column].name, "test": tariff.tests[test] if test >= 0 else None}
            for test, column in reads(stepper, step)
        ],
        "points": list(map(entry, step.points)),
        "rules": list(map(entry, step.rules)),
        **{key: target(getattr(step, key)) for key in EXITS},
    }

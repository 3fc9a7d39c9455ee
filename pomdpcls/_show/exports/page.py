"""A protocol as one HTML page, which leads a case through and can be printed."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import EXITS, OTHERWISE, Figures, Fork
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.steps import Extent
from pomdpcls._policies.written.numbering import numbered
from pomdpcls._policies.written.scoring import direction, score_names
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.exports.document import condition, document
from pomdpcls._show.fields import BEYOND_LIMIT, Field, fields_of
from pomdpcls._show.pages import filled
from pomdpcls._show.text import cost_of
from pomdpcls._tables.columns import UNKNOWN
from pomdpcls._tables.spellings import NO_RESULT

_SCRIPTS = ("follow.js", "fields.js", "grounds.js", "page.js")  # each may use those before it


def page(source: Stepper, steps: WrittenStepper, notes: Sequence[str], title: str) -> str:
    """Return the page for a policy's steps. It may run its own script alone, and can reach no network."""
    script = "\n".join((files(__package__) / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    tariff = steps.tariff
    protocol = numbered(steps.protocol, tariff.verdicts, keep_names=not source.learned)
    steps = WrittenStepper(tariff, steps.fallback, protocol)
    return filled(
        __package__,
        "page.html",
        title=title,
        protocol=_content(source, steps, notes),
        sheet=steps.steps().sheet(Extent()),
        numbers={name: number for number, name in enumerate(protocol.steps, 1)},
        cost_of=lambda line: cost_of(tariff, line),
        script=Markup(script),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _content(source: Stepper, steps: WrittenStepper, notes: Sequence[str]) -> dict[str, Any]:
    """Return the JSON export, with what only the page needs."""
    content, tariff, protocol = document(steps, notes), steps.tariff, steps.protocol
    fields, figures = fields_of(source), dict[int, Any]()
    known = tariff.reveals[tariff.known].any(axis=0)
    for entry in content["columns"]:
        entry |= _field(fields[column := tariff.column(entry["name"])]) | {"known": bool(known[column])}
    for entry in content["totals"]:
        entry["label"] = score_names(protocol)[entry["name"]]
    for entry, step in zip(content["steps"], protocol.steps.values(), strict=True):
        targets = [*(rule["then"] for rule in entry["rules"]), *(entry[key] for key in EXITS)]
        for exit in range(OTHERWISE, len(step.rules)):
            if (own := step.figures.get(exit)) is not None and targets[exit]:
                targets[exit]["figures"] = figures.setdefault(id(own), (len(figures), own))[0]
    return content | {
        "learned": source.learned,
        "informed": source.informed,
        "classes": list(map(str, tariff.classes)),
        "figures": [_figures(own, tariff, list(protocol.start)) for _, own in figures.values()],
        "direction": direction(protocol),
        "no_result": sorted(NO_RESULT | UNKNOWN),
        "beyond_limit": BEYOND_LIMIT,
    }


def _field(field: Field) -> dict[str, Any]:
    column, values = field.column, dict[str, Any](field.choices)
    if column.categories:  # a label may name a result that the policy has never met
        values = {label: column.categories[int(at)] if at >= 0 else None for label, at in values.items()}
    return {
        "choices": [{"label": label, "value": value} for label, value in values.items()],
        "closed": column.meaning.is_closed,
        "levels": bool(column.levels),
        "positive": field.positive,
        "hint": field.hint,
        "possible": column.meaning.possible,
    }


def _figures(figures: Figures | Fork, tariff: Tariff, totals: Sequence[str]) -> dict[str, Any]:
    if isinstance(figures, Fork):
        ways = ((condition(rule, tariff), _figures(then, tariff, totals)) for rule, then in figures.ways)
        return {"ways": [terms | {"then": then} for terms, then in ways]}
    probabilities, counts, per_point = figures
    entry = {
        "probabilities": [float(f"{share:.6g}") for share in probabilities],
        "counts": None if counts is None else counts.clip(0).round(1).tolist(),
        "per_point": [per_point[total].tolist() for total in totals if per_point],
    }
    return {key: part for key, part in entry.items() if part}

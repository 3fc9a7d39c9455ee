"""Handing a policy over: its steps as TOML, JSON, SQL, or a page that runs them."""

import json
from pathlib import Path

from pomdpcls._base import InputError, PathLike, printable, warn, write_atomically
from pomdpcls._costs.features import BARS
from pomdpcls._costs.file import toml_text
from pomdpcls._policies.ruled.flags import red_flag_notes
from pomdpcls._policies.ruled.stepper import RuledStepper
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.written.arrivals import arrivals
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.exports.document import document
from pomdpcls._show.exports.page import page
from pomdpcls._show.exports.sql import select
from pomdpcls._show.notes import cautions

SUFFIXES = (".toml", ".json", ".sql", ".html")
_PREFACE = [
    "The first step is the start, and in each step the first rule that fits is taken.",
    "Edit it freely, then score it: pomdpcls evaluate THIS_FILE DATA --costs COSTS",
]


def write_export(stepper: Stepper, path: PathLike) -> None:
    """Write a policy's steps in the form that the file's name asks for."""
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path}: the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}")
    if stepper.learned and stepper.steering.features & BARS and not stepper.steering.bars_as(stepper.tariff):
        raise InputError("this policy keeps to the limits of its own costs, so export it without other costs")
    steps = WrittenStepper(stepper.tariff, stepper.fallback, stepper.steps().protocol())
    notes = cautions(stepper) + red_flag_notes(stepper.tariff) * isinstance(stepper, RuledStepper)
    if suffix == ".toml":
        preface = "".join(f"# {printable(line)}\n" for line in (*_PREFACE, *notes))
        text = f"{preface}\n{toml_text(steps.protocol.tables())}"
    elif suffix == ".json":
        text = json.dumps(document(steps, notes), indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    else:
        text = select(steps, notes) if suffix == ".sql" else page(stepper, steps, notes, Path(path).stem)
    write_atomically(path, text)
    if stepper.learned and (silent := _silent_steps(steps)):
        warn(
            f"{len(silent)} of the {len(steps.protocol.steps)} steps, such as {silent[0]!r}, have no rule "
            "for some case that the policy would improvise on, as when a test is unavailable; such a case "
            "gets no verdict from the export"
        )


def _silent_steps(stepper: WrittenStepper) -> list[str]:
    past = arrivals(stepper.protocol, stepper.tariff)
    return [
        name
        for name, step in stepper.protocol.steps.items()
        if (past[name].lacking(step) and not step.unavailable)
        or not (step.otherwise or any("unavailable" in rule.terms for rule in step.rules))
    ]

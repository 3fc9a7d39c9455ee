"""A protocol's totals as a reader meets them: as scores, since beside prices a total reads as money."""

import numpy as np

from pomdpcls._base import find
from pomdpcls._policies.protocol import TOTAL, Protocol


def score_names(protocol: Protocol) -> dict[str, str]:
    """Return what to call each total."""
    if len(protocol.start) > 1:
        return {total: f"{total} score" for total in protocol.start}
    [total] = protocol.start
    columns = [column for step in protocol.steps.values() for column in step.columns]
    plain = "score" if find("score", columns) is None else "running score"
    return {total: plain if total.endswith(TOTAL) else f"{total} score"}


def how_to_score(protocol: Protocol) -> str:
    """Say where the scores start, that points are added, and which way they point."""
    adding = "At each step, add for each result the points of the first line that fits it; they carry over."
    if len(protocol.start) > 1:
        starts = ", ".join(f"{name} {points:g}" for name, points in protocol.start.items())
        return (
            f"Keep these scores, which start at: {starts}. {adding} A lead is over the next highest; of "
            "equal scores, the first in this list counts as the higher."
        )
    [start] = protocol.start.values()
    return f"Keep a score, which starts at {start:g}. {adding} {direction(protocol)}".strip()


def direction(protocol: Protocol) -> str:
    """Say what a lone score speaks for, if its rules show that."""
    if len(protocol.start) > 1:
        return ""
    high, low = _reached(protocol, np.inf), _reached(protocol, -np.inf)
    sides = {"higher": high - low, "lower": low - high}
    verdicts = {side: sorted(targets - protocol.steps.keys()) for side, targets in sides.items()}
    said = [f"A {side} score speaks for {' or '.join(names)}." for side, names in verdicts.items() if names]
    if not said and sides["higher"]:
        said = [f"A higher score leads to {' or '.join(sorted(sides['higher']))}."]
    return " ".join(said)


def _reached(protocol: Protocol, total: float) -> set[str]:
    """Return where the steps that look at the total send this one."""
    targets = set()
    for step in protocol.steps.values():
        if rules := [rule for rule in step.rules if rule.on_total]:
            fitting = (rule.then for rule in rules if rule.fits(np.array([total]))[0])
            targets.add(next(fitting, step.otherwise))
    return targets - {""}

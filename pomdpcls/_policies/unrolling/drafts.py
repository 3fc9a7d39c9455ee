"""An unrolled policy as written steps: the likeliest paths first, and then those that are alike merged."""

import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pomdpcls._base import InputError, per_cent, warn
from pomdpcls._costs.spec import verdicts_of
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import (
    MOST_STEPS,
    OTHERWISE,
    UNAVAILABLE,
    Figures,
    Fork,
    Protocol,
    Rule,
    WrittenStep,
    conditions,
    namer,
)
from pomdpcls._policies.unrolling.unroller import Question, Results, Unroller, Waypoint
from pomdpcls._tables.bins import MISSING, UNSEEN, Column

_MOST_IMPROVISED = 300  # steps of a tree's fallback
_MOST_UNROLLED = 3000  # steps of a policy that is no tree
_SURPRISE = 0.01  # the probability that is allowed for a test being unavailable, or a result being new


def drafted(unroller: Unroller) -> Protocol:
    """Return steps that do what the policy does, or say nothing."""
    if unroller.stepper.repeats:
        raise InputError("this policy repeats tests, which steps cannot do, so it cannot be exported")
    tariff, new_name = unroller.tariff, namer(verdicts_of(unroller.tariff.costs))
    root = _draft(unroller, start := unroller.root(gaps=True, unseen=True))
    figures = _figures(unroller, start, root)
    if isinstance(root, str):
        return Protocol({new_name("decide"): WrittenStep(otherwise=root, figures={OTHERWISE: figures})})
    drafts = list(_walk(_merged(_grown(unroller, root), unroller.finite)[root] or root))
    names: dict[Any, str] = {d: new_name(tariff.columns[d.question.move.column].name) for d in drafts}
    return Protocol({names[draft]: draft.step(tariff, names, figures) for draft in drafts})


@dataclass(eq=False)
class _Draft:
    """One question. Each result leads to a verdict, to another question, or to None if nowhere."""

    point: Waypoint
    question: Question
    ways: dict[int, "_Draft | str | None"] = field(default_factory=dict)
    fork: Fork = field(default_factory=Fork)  # the same ways as figures, which merging leaves alone

    def step(self, tariff: Tariff, names: Mapping[Any, str], figures: Figures | Fork) -> WrittenStep:
        move, tests, ruled_out = self.question
        column = tariff.columns[move.column]
        targets = {code: str(names.get(way, way or "")) for code, way in self.ways.items()}
        gap, new = targets.pop(MISSING, ""), targets.pop(UNSEEN, None)
        rules = [rule._replace(then=then) for rule, then in conditions(column, targets) if then]
        if new is None and len(rules) > 1 and all(targets.values()):
            new = rules.pop().then
            if not column.categories:  # the rules above have taken all that is lower
                rules = [rule._replace(terms={"at_most": rule.terms["at_most"]}) for rule in rules]
        instead = "" if ruled_out is None else str(tariff.verdicts[ruled_out])
        order = tuple(tariff.tests[test] for test in tests)
        at_exits = dict.fromkeys([*range(len(rules)), OTHERWISE, UNAVAILABLE], figures)
        return WrittenStep(order, (), tuple(rules), new or "", gap, instead, at_exits)


def _draft(unroller: Unroller, point: Waypoint) -> _Draft | str:
    asked = unroller.question(point)
    return _Draft(point, asked) if isinstance(asked, Question) else str(unroller.tariff.verdicts[asked])


def _figures(unroller: Unroller, point: Waypoint, way: _Draft | str | None) -> Figures | Fork:
    if isinstance(way, _Draft):
        return way.fork
    return Figures(point.state.probabilities, unroller.figures(point)[1])


def _forked(column: Column, figures: Mapping[Results, Figures | Fork]) -> list[tuple[Rule, Figures | Fork]]:
    """Return a condition for each group of results, with its figures."""
    groups = {code: codes for codes in figures for code in codes}
    odd: dict[int, Any] = {MISSING: {"unavailable": True}, UNSEEN: {"other_than": list(column.categories)}}
    ways = [(Rule(column.name, terms), groups.pop(code)) for code, terms in odd.items() if code in groups]
    return [(rule, figures[codes]) for rule, codes in (*ways, *conditions(column, groups))]


def _grown(unroller: Unroller, root: _Draft) -> list[_Draft]:
    """Find where results lead, at the likeliest questions first, and return those questions in that order."""
    turns, asked, finite = itertools.count(), list[_Draft](), unroller.finite
    pending = [(-1.0, next(turns), root)]
    left, beyond = _MOST_IMPROVISED if finite else _MOST_UNROLLED, 0.0
    while pending:
        priority, _, draft = heapq.heappop(pending)
        if (not finite or draft.point.state.place is None) and (left := left - 1) < 0:
            beyond -= priority
            continue
        asked.append(draft)
        if len(asked) > MOST_STEPS:
            raise InputError(f"this policy has over {MOST_STEPS:,} steps, too many to export; use auto")
        points = unroller.branches(draft.point._replace(share=1.0), draft.question.move)
        weights = [point.share + _SURPRISE * sum(code < 0 for code in point.codes) for point in points]
        figures = dict[Results, Figures | Fork]()
        for point, weight in zip(points, weights, strict=True):
            # After a round, the fallback goes by which of its results came in, and steps cannot.
            way = None if point.state.place is None and point.state.rounds else _draft(unroller, point)
            draft.ways |= dict.fromkeys(point.codes, way)
            figures[point.codes] = _figures(unroller, point, way)
            if isinstance(way, _Draft):
                heapq.heappush(pending, (priority * weight / (sum(weights) or 1), next(turns), way))
        draft.fork.ways = _forked(unroller.tariff.columns[draft.question.move.column], figures)
    if beyond and not finite:
        warn(
            f"this policy is no tree, and only its likeliest paths are exported: about "
            f"{per_cent(min(beyond, 1))} of cases go beyond them, and more where results are missing"
        )
    return asked


def _merged(asked: Sequence[_Draft], whole: bool) -> dict[_Draft, "_Draft | None"]:
    """Return for each question the one that stands for it. Those that follow it come later in `asked`.

    One is dropped if none of its usual results leads anywhere or, if it must be `whole`, if any does not.
    """
    kept, alike = dict[_Draft, _Draft | None](), dict[Any, _Draft]()
    for draft in reversed(asked):
        draft.ways = {
            code: kept.get(w) if isinstance(w, _Draft) else w for code, w in sorted(draft.ways.items())
        }
        useful = (all if whole else any)(way for code, way in draft.ways.items() if code >= 0)
        key = draft.question, tuple(draft.ways.items())
        kept[draft] = alike.setdefault(key, draft) if useful else None
    return kept


def _walk(root: _Draft) -> Iterator[_Draft]:
    """Yield the usual paths from the top, and after them what follows an unavailable test or a new result."""
    starts, seen = [root], set[_Draft]()
    for start in starts:
        pending = [start]
        while pending:
            if (draft := pending.pop()) not in seen:
                seen.add(draft)
                yield draft
                onward = [(code, way) for code, way in draft.ways.items() if isinstance(way, _Draft)]
                pending += [way for code, way in reversed(onward) if code >= 0]
                starts += [way for code, way in onward if code < 0]

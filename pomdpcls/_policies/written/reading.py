"""From the tables of a protocol's file to its steps, with every name checked against the costs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pomdpcls._base import InputError, find, fold, naming
from pomdpcls._base.entries import amount, listed, named, options, spelled
from pomdpcls._costs.spec import CostSpec, verdicts_of
from pomdpcls._policies.protocol import BOUNDS, EXITS, MOST_STEPS, TOTAL, Protocol, Rule, WrittenStep
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.meaning import Meaning
from pomdpcls._tables.spellings import priced_results, sameness, spelling

MOST_BYTES = 10_000_000

_STEP_KEYS = ("order", "points", "rules", *EXITS, "start")
_KINDS = ("equals", "other_than", "unavailable")  # conditions that stand alone


def read_protocol(content: Any, costs: CostSpec) -> Protocol:
    """Return the protocol that a file's tables describe."""
    tables = named(content, "the protocol")
    if {"tests", "outcomes"} <= set(map(fold, tables)) or "prevalence" in set(map(fold, tables)):
        raise InputError("this file lists tests, and is no protocol; a protocol has a [table] for each step")
    if not 0 < len(tables) <= MOST_STEPS:
        raise InputError(f"a protocol has from 1 to {MOST_STEPS:,} steps, and this has {len(tables):,}")
    for name, table in tables.items():
        if not isinstance(table, Mapping):
            raise InputError(f"{name} = ... stands above the first step; begin with a name such as [screen]")
        if not name or find(name, verdicts_of(costs)) is not None:
            raise InputError(f"step {name!r} has the name of a verdict, or none; give it another")
    entries = {name: options(table, _STEP_KEYS, f"step {name!r}") for name, table in tables.items()}
    reader, steps = _StepReader(costs, entries), {}
    for name, entry in entries.items():
        with naming(f"step {name!r}"):
            steps[name] = reader.step(entry)
    return Protocol(steps, reader.start)


class _StepReader:
    def __init__(self, costs: CostSpec, entries: Mapping[str, dict[str, Any]]) -> None:
        self._costs, self._columns = costs, costs.result_columns
        self._targets = {fold(name): name for name in (*entries, *verdicts_of(costs))}
        name, first = next(iter(entries.items()))
        self._scored = "start" in first or any(entry.get("points") for entry in entries.values())
        start = first.pop("start", 0) or 0
        with naming(f"step {name!r}"):
            totals = named(start if isinstance(start, Mapping) else {TOTAL: start}, "start")
            self.start = {
                total: amount(points, f"the start of {total!r}") for total, points in totals.items()
            }

    def step(self, entry: Mapping[str, Any]) -> WrittenStep:
        if "start" in entry:
            raise InputError("only the first step may have a start")
        tests = listed(entry.get("order", ()))
        order = tuple(dict.fromkeys(spelled(t, self._costs.tests, "the costs list no test") for t in tests))
        own = [column for test in order for column in self._costs.tests[test].get("reveals", [test])]
        own = [name for name in own if order == (name,)] or own  # a panel may bear the name of one result
        parts: dict[str, Any] = {key: self._target(entry[key]) for key in EXITS if key in entry}
        for key, noun, effect in (("points", "entry", "add"), ("rules", "rule", "then")):
            rules = enumerate(listed(entry.get(key, ())), 1)
            parts[key] = tuple(self._rule(rule, own, effect, f"{noun} {number}") for number, rule in rules)
        return WrittenStep(order, **parts)

    def _target(self, name: Any) -> str:
        if isinstance(name, Mapping | list) or fold(name) not in self._targets:
            spelled(name, self._targets.values(), "there is no step, and the costs price no verdict, called")
        return self._targets[fold(name)]

    def _rule(self, entry: Any, own: list[str], effect: str, where: str) -> Rule:
        subjects = ("when", "leader", "by") if effect == "then" else ("when",)
        terms = options(entry, (effect, *subjects, *BOUNDS, *_KINDS), where)
        if effect not in terms:
            raise InputError(f"{where} has no {effect}")
        result = terms.pop(effect)
        outcome: Any = (
            {"then": self._target(result)} if effect == "then" else {"add": self._add(result, where)}
        )
        if terms.keys() & {"leader", "by"}:
            if terms.keys() - {"by"} != {"leader"} or len(self.start) < 2:
                raise InputError(
                    f"{where}: leader and by compare several totals, and take no other condition"
                )
            leader = spelled(terms["leader"], self.start, f"{where}: there is no total")
            return Rule(
                leader, {"by": amount(terms.get("by", 0), f"by in {where}")}, **outcome, on_total=True
            )
        if "when" not in terms and len(own) != 1:
            cure = f'as in when = "{own[0]}"' if own else "with when, since the step has no order"
            raise InputError(f"{where} must say which result it reads, {cure}")
        when, on_total = self._subject(terms.pop("when", None) or own[0], where)
        if on_total and (effect == "add" or terms.keys() - BOUNDS.keys()):
            raise InputError(f"{where}: a total can only be held against bounds, in a rule")
        meaning = Meaning() if on_total else Meaning.of(self._costs.columns.get(when, {}))
        return Rule(when, _terms(terms, meaning, where), **outcome, on_total=on_total)

    def _subject(self, name: Any, where: str) -> tuple[str, bool]:
        totals = list(self.start) if self._scored else []
        if find(name, self._columns) is not None and (len(totals) > 1 or find(name, totals) is None):
            return spelled(name, self._columns, ""), False
        if find(name, self._columns) is not None:
            raise InputError(
                f"{where}: {name!r} is a column too; name the total, as in start = {{ sum = 0 }}"
            )
        return spelled(name, [*self._columns, *totals], f"{where}: no test reveals"), True

    def _add(self, given: Any, where: str) -> dict[str, float]:
        if not isinstance(given, Mapping) and len(self.start) == 1:
            given = dict.fromkeys(self.start, given)
        parts = options(given, tuple(self.start), f"add in {where}")
        return {total: amount(points, f"add in {where}") for total, points in parts.items()}


def _terms(terms: dict[str, Any], meaning: Meaning, where: str) -> dict[str, Any]:
    if not terms or (len(terms) > 1 and terms.keys() & _KINDS):
        raise InputError(f"{where} needs bounds ({', '.join(BOUNDS)}), or else one of {', '.join(_KINDS)}")
    if not isinstance(terms.get("unavailable", True), bool):
        raise InputError(f"{where}: unavailable must be true or false")
    for key, value in terms.items():
        if key in BOUNDS:
            terms[key] = _number(value, f"{key} in {where}")
        elif key != "unavailable":
            results = listed(value)
            if not results:
                raise InputError(f"{where}: {key} lists no result")
            results = [spelling(r) if isinstance(r, str | bool) else _number(r, where) for r in results]
            terms[key] = meaning.coded(results)
    return terms


def _number(value: Any, where: str) -> float:
    return amount(value, where, np.finfo(float).max)


def columns_for(protocol: Protocol, costs: CostSpec) -> list[Column]:
    """Return every column of the costs: as text or as numbers where the rules or the prices show which."""
    rules: dict[str, list[tuple[str, Rule]]] = {name: [] for name in costs.result_columns}
    for name, step in protocol.steps.items():
        for rule in step.on_results:
            rules[rule.when].append((name, rule))
    priced = priced_results(costs.tests)
    extras = [extra for test in costs.tests.values() for extra in test.get("extra", ())]
    bounds = [(extra["when"], extra[key]) for extra in extras for key in BOUNDS if key in extra]
    return [
        _column(name, readers, priced.get(name, []), [bound for when, bound in bounds if when == name])
        for name, readers in rules.items()
    ]


def _column(
    name: str, rules: list[tuple[str, Rule]], priced: list[str], priced_bounds: list[float]
) -> Column:
    results = [result for _, rule in rules for result in rule.listed]
    numeric = [step for step, rule in rules if rule.bounds]
    worded = [step for step, rule in rules if any(isinstance(result, str) for result in rule.listed)]
    if numeric and worded:
        raise InputError(
            f"step {numeric[0]!r} reads {name} as a number and step {worded[0]!r} as text; "
            "write a number without quotation marks"
        )
    if worded or (priced and not numeric and not results):
        return Column(name, categories=_distinct([*results, *priced], name))
    cuts = [*results, *priced_bounds, *(bound for _, rule in rules for bound in rule.bounds.values())]
    return Column(name, tuple(sorted(set(cuts))[: MOST_RESULTS - 1]))


def _distinct(results: Iterable[Any], name: str) -> tuple[str, ...]:
    words = [result if isinstance(result, str) else f"{result:.10g}" for result in results]
    key = sameness(words)
    distinct = tuple({key(word): word for word in words}.values())
    if len(distinct) > MOST_RESULTS:
        raise InputError(f"the rules name {len(distinct)} results of {name}, and the limit is {MOST_RESULTS}")
    return distinct

"""A learned policy as the steps of a written one."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pomdpcls._base import InputError, fold, per_cent, warn
from pomdpcls._costs.features import BARS
from pomdpcls._costs.spec import verdicts_of
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._policies.tree import LEAF, TreeStepper
from pomdpcls._policies.written.reading import MOST_STEPS
from pomdpcls._policies.written.scoring import conditions, score_steps
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._policies.written.steps import Protocol, WrittenStep
from pomdpcls._tables.bins import MISSING, UNSEEN

_MOST_IMPROVISED = 300  # steps of a tree's fallback
_MOST_UNROLLED = 3000  # steps of a policy that is no tree
_SURPRISE = 0.01  # the chance that is allowed for a test being unavailable, or a result being new

Results = tuple[int, ...]


def as_protocol(stepper: Stepper) -> Protocol:
    """Return steps that do what the policy does, or say nothing. The likeliest paths are written first."""
    if isinstance(stepper, WrittenStepper):
        return stepper.protocol
    if stepper.repeats:
        raise InputError("this policy repeats tests, which steps cannot do, so it cannot be exported")
    if stepper.former is not None and stepper.former.features & BARS:
        raise InputError("this policy keeps to the limits of its own costs, so export it without other costs")
    taken = Counter(map(fold, verdicts_of(stepper.tariff.costs)))

    def new_name(stem: str) -> str:
        name = stem
        while taken[fold(name)]:
            taken[fold(stem)] += 1
            name = f"{stem}_{taken[fold(stem)]}"
        taken[fold(name)] += 1
        return name

    if isinstance(stepper, ScoreStepper):
        return score_steps(stepper, new_name)
    root = _Unrolling(stepper).grow()
    if isinstance(root, str):
        return Protocol({new_name("decide"): WrittenStep(otherwise=root)})
    drafts = list(dict.fromkeys(_walk(root)))
    names: dict[Any, str] = {draft: new_name(draft.stem(stepper.tariff)) for draft in drafts}
    return Protocol({names[draft]: draft.step(stepper.tariff, names) for draft in drafts})


@dataclass(eq=False)
class _Draft:
    """One question. Each result leads to a verdict, to another question, or to None if nowhere."""

    state: State
    possible: Mapping[int, Results]  # for each column read, the results that it may have had
    move: Move
    order: tuple[int, ...]
    ruled_out: str = ""
    ways: dict[int, "_Draft | str | None"] = field(default_factory=dict)

    def stem(self, tariff: Tariff) -> str:
        return tariff.columns[self.move.column].name

    def step(self, tariff: Tariff, names: Mapping[Any, str]) -> WrittenStep:
        column = tariff.columns[self.move.column]
        targets = {code: names.get(way, way or "") for code, way in self.ways.items()}
        gap, new = targets.pop(MISSING, ""), targets.pop(UNSEEN, None)
        rules = [rule._replace(then=then) for rule, then in conditions(column, targets) if then]  # type: ignore
        if new is None and len(rules) > 1 and all(targets.values()):
            new = rules.pop().then
            if not column.categories:  # the rules above have taken all that is lower
                rules = [rule._replace(terms={"at_most": rule.terms["at_most"]}) for rule in rules]
        order = tuple(tariff.tests[test] for test in self.order)
        return WrittenStep(order, (), tuple(rules), str(new or ""), str(gap), self.ruled_out)


class _Unrolling:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._tariff = stepper, stepper.tariff
        self._tree = stepper.tree if isinstance(stepper, TreeStepper) else None

    def grow(self) -> "_Draft | str":
        """Return the first question, with those below it that are alike merged."""
        root, turns, asked = self._next(self._stepper.start(), {}), itertools.count(), list[_Draft]()
        assert root is not None
        pending = [] if isinstance(root, str) else [(-1.0, next(turns), root)]
        left, beyond = _MOST_UNROLLED if self._tree is None else _MOST_IMPROVISED, 0.0
        while pending:
            chance, _, draft = heapq.heappop(pending)
            if (self._tree is None or draft.state.place is None) and (left := left - 1) < 0:
                beyond -= chance
                continue
            asked.append(draft)
            if len(asked) > MOST_STEPS:
                raise InputError(f"this policy has over {MOST_STEPS:,} steps, too many to export; use auto")
            for codes, state, share in self._forks(draft):
                way = self._next(state, {**draft.possible, draft.move.column: codes}) if state else None
                draft.ways |= dict.fromkeys(codes, way)
                if isinstance(way, _Draft):
                    heapq.heappush(pending, (chance * share, next(turns), way))
        if beyond and self._tree is None:
            warn(
                f"this policy is no tree, and only its likeliest paths are exported: about "
                f"{per_cent(min(beyond, 1))} of cases go beyond them, and more where results are missing"
            )
        return root if isinstance(root, str) else _merged(asked, self._tree is not None)[root] or root

    def _forks(self, draft: _Draft) -> Iterator[tuple[Results, State | None, float]]:
        """Group a question's results by where they lead, past any further cuts of the same column."""
        stepper, column, groups = self._stepper, draft.move.column, dict[Any, tuple[State, list[int]]]()
        for code in draft.possible.get(column, self._every(column)):
            state = stepper.observe(stepper.assuming(draft.state), draft.move, code)
            while (move := self._looks_again(state)) and move.column == column:
                state = stepper.observe(state, move, code)
            on_plan = self._tree is not None and state.place is not None
            groups.setdefault((state.place, code == MISSING) if on_plan else code, (state, []))[1].append(
                code
            )
        chances = stepper.fallback.likelihoods[column] @ draft.state.probabilities
        every = [code for _, codes in groups.values() for code in codes]
        weights = {code: chances[code] if code >= 0 else _SURPRISE for code in every}
        for state, codes in groups.values():
            # After a round, the fallback goes by which of its results came in, and steps cannot.
            lost = state.place is None and state.rounds
            yield (
                tuple(codes),
                None if lost else state,
                sum(weights[code] for code in codes) / (sum(weights.values()) or 1),
            )

    def _next(self, state: State, possible: Mapping[int, Results]) -> "_Draft | str | None":
        stepper, tariff, tree = self._stepper, self._tariff, self._tree
        action, order, ruled_out = stepper.next_action(stepper.assuming(state)), stepper.new_round(state), ""
        if tree is not None and state.place is not None and tree.moves[state.place] != LEAF:
            order = tree.round(state.place)
            if state.rounds and tariff.features & BARS:  # what is allowed depends on which results came in
                action = tariff.moves[tree.moves[state.place]]
                if not any(action.test in earlier for earlier in state.rounds):
                    order, ruled_out = order or (action.test,), tariff.verdicts[tree.verdicts[state.place]]
        if not isinstance(action, Move):
            return str(tariff.verdicts[action])
        if not order and not tariff.known[action.test] and stepper.charges(state, action):
            order = (action.test,)
        return _Draft(state, possible, action, order, str(ruled_out))

    def _looks_again(self, state: State) -> Move | None:
        if self._stepper.new_round(state):
            return None
        move = self._stepper.next_action(state)
        return move if isinstance(move, Move) and not self._stepper.charges(state, move) else None

    def _every(self, column: int) -> Results:
        described = self._tariff.columns[column]
        return (*range(described.size), MISSING, *[UNSEEN] * bool(described.categories))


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
        key = draft.move, draft.order, draft.ruled_out, tuple(draft.ways.items())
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

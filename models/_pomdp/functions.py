"""A model's tables from plain functions, over the states that can be reached from the start."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError, is_number
from pomdpcls._base.arrays import ROUNDING, padded
from pomdpcls.models._pomdp.tables import check_entries, check_size

Actions = Iterable[Hashable] | Callable[[Any], Iterable[Hashable]]


def tabulated(
    start: Any,
    actions: Actions,
    transition: Callable[[Any, Any], Any],
    reward: Callable[[Any, Any, Any], float],
    observation: Callable[[Any, Any], Any] | None = None,
) -> dict[str, Any]:
    """Return the arguments of a `POMDP` or, without `observation`, of an `MDP`."""
    if isinstance(actions, str):
        raise InputError(f"actions must be a list, or a function of the state, not {actions!r}")
    fixed = [] if callable(actions) else list(actions)
    states, acts, signals = _Numbering("state"), _Numbering("action"), _Numbering("observation")
    first = {states.number(state): chance for state, chance in _chances(start, "start")}
    moves, shown, arrivals = array("d"), array("d"), set[tuple[int, int]]()
    for source, state in enumerate(states.items):  # which grow meanwhile
        for action in dict.fromkeys(actions(state) if callable(actions) else fixed):
            row = acts.number(action)
            for after, chance in _chances(transition(state, action), "transition", state, action):
                target, earned = states.number(after), reward(state, action, after)
                if not is_number(earned) or not np.isfinite(earned):
                    raise InputError(
                        f"reward{state, action, after} gave {earned!r}, which is no finite number"
                    )
                moves.extend((row, source, target, chance, earned))
                if observation and (row, target) not in arrivals:
                    arrivals.add((row, target))
                    for seen, share in _chances(observation(action, after), "observation", action, after):
                        shown.extend((row, target, signals.number(seen), share))
            check_size(len(states.items), len(acts.items), len(signals.items) or 1)
            check_entries(len(moves) // 5, "the transitions")
        if not moves or moves[-4] != source:
            raise InputError(f"state {state!r} has no action; let it stay where it is, for nothing")
    size, table = len(states.items), np.frombuffer(moves).reshape(-1, 5)
    allowed = np.zeros((len(acts.items), size), bool)
    allowed[tuple(table[:, :2].T.astype(int))] = True
    arguments = {
        "transitions": _matrices(table[:, :4], (*allowed.shape, size)),
        "rewards": _matrices(table[:, [0, 1, 2, 4]], (*allowed.shape, size)),
        "start": padded(np.array([*first.values()]), size),
        "allowed": allowed,
        "state_names": states.names(),
        "action_names": acts.names(),
    }
    if observation:
        sights = _matrices(np.frombuffer(shown).reshape(-1, 4), (*allowed.shape, len(signals.items)))
        arguments |= {"observations": sights, "observation_names": signals.names()}
    return arguments


class _Numbering:
    """Things in the order in which they are met."""

    def __init__(self, kind: str) -> None:
        self.kind, self.items, self._numbers = kind, list[Any](), dict[Any, int]()

    def number(self, item: Any) -> int:
        if (number := self._numbers.setdefault(item, len(self.items))) == len(self.items):
            self.items.append(item)
        return number

    def names(self) -> list[str]:
        named: dict[str, Any] = {}
        for item in self.items:
            if (twin := named.setdefault(str(item), item)) is not item:
                raise InputError(f"the {self.kind}s {twin!r} and {item!r} differ, but have the same name")
        return list(named)


def _chances(given: Any, function: str, *arguments: Any) -> Iterator[tuple[Any, float]]:
    """Yield the outcomes that can happen: of a mapping to chances, or the one that is given."""

    def fault(what: str) -> InputError:
        return InputError(f"{function}{arguments or ''} gave {repr(given)[:200]}, {what}")

    if given is None or not isinstance(given, Mapping | Hashable):
        raise fault("but must give a name, number or tuple, or a dict from those to their chances")
    chances = given if isinstance(given, Mapping) else {given: 1.0}
    if not all(is_number(chance) and chance >= 0 for chance in chances.values()):
        raise fault("which holds something that is no probability")
    if abs(sum(chances.values()) - 1) > ROUNDING:
        raise fault(f"which sums to {sum(chances.values()):.6g}, not 1")
    return ((outcome, chance) for outcome, chance in chances.items() if chance)


def _matrices(entries: np.ndarray, shape: tuple[int, ...]) -> list[sparse.csr_array]:
    """Return a matrix for each action, from rows of action, row, column and value."""
    (actions, rows, columns), (count, height, width) = entries[:, :3].T.astype(int), shape
    stacked = sparse.csr_array((entries[:, 3], (actions * height + rows, columns)), (count * height, width))
    return [stacked[action * height : (action + 1) * height] for action in range(count)]

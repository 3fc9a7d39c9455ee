"""A model's tables from plain functions, over the states that can be reached from the start."""

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError, is_number
from pomdpcls._base.arrays import ROUND_OFF, ROUNDING, padded
from pomdpcls.models._pomdp.tables import check_entries, check_size

Actions = Iterable[Hashable] | Callable[[Any], Iterable[Hashable]]
_REPEATS = 200  # of a function's first call with an action; of the n-th, this over n, but at least one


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
    calls = Counter[tuple[str, Any]]()

    def settled(function: Callable[..., Any], name: str, action: Any, *arguments: Any) -> Any:
        """Call a function, and refuse it if a sure outcome does not come again."""
        given = function(*arguments)
        if _is_sure(given):
            calls[name, action] += 1
            for _ in range(max(1, _REPEATS // calls[name, action])):
                if (again := function(*arguments)) != given:
                    cure = "the mean" if name == "reward" else "a dict from all outcomes to their chances"
                    raise InputError(
                        f"{name}{arguments} gave {given!r} and then {again!r}, so it draws a sample; "
                        f"give {cure}"
                    )
        return given

    fixed = [] if callable(actions) else list(actions)
    states, acts, signals = _Numbering("state"), _Numbering("action"), _Numbering("observation")
    first = {states.number(state): chance for state, chance in _probabilities(start, "start")}
    moves, shown, arrivals = array("d"), array("d"), set[tuple[int, int]]()
    for source, state in enumerate(states.items):  # which grow meanwhile
        for action in dict.fromkeys(actions(state) if callable(actions) else fixed):
            row, moved = acts.number(action), settled(transition, "transition", action, state, action)
            for after, chance in _probabilities(moved, "transition", state, action):
                target, earned = states.number(after), settled(reward, "reward", action, state, action, after)
                if not is_number(earned) or not np.isfinite(earned):
                    raise InputError(
                        f"reward{state, action, after} gave {earned!r}, which is no finite number; to "
                        "forbid an action, let `actions` be a function that gives those allowed in a state"
                    )
                moves.extend((row, source, target, chance, earned))
                if observation and (row, target) not in arrivals:
                    arrivals.add((row, target))
                    sight = settled(observation, "observation", action, action, after)
                    for seen, share in _probabilities(sight, "observation", action, after):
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


def _is_distribution(given: Any) -> bool:
    """Tell whether this is a distribution object, such as scipy's."""
    return any(callable(getattr(given, method, None)) for method in ("rvs", "pdf", "pmf"))


def _is_sure(given: Any) -> bool:
    """Tell whether this stands for one outcome. NaN, which equals nothing, is left to other checks."""
    if isinstance(given, Mapping):
        return len(given) == 1
    return isinstance(given, Hashable) and not _is_distribution(given) and given == given


def _probabilities(given: Any, function: str, *arguments: Any) -> Iterator[tuple[Any, float]]:
    """Yield the outcomes that can happen: of a mapping to chances, or the one that is given."""

    def fault(what: str) -> InputError:
        return InputError(f"{function}{arguments or ''} gave {repr(given)[:200]}, {what}")

    if _is_distribution(given):
        raise fault("a distribution; give a dict from outcomes to their chances, with bins for a measurement")
    if given is None or not isinstance(given, Mapping | Hashable):
        raise fault("but must give a name, number or tuple, or a dict from those to their chances")
    probabilities = given if isinstance(given, Mapping) else {given: 1.0}
    if not all(is_number(chance) and chance >= -ROUND_OFF for chance in probabilities.values()):
        raise fault("which holds something that is no probability")
    if abs(sum(probabilities.values()) - 1) > ROUNDING:
        raise fault(f"which sums to {sum(probabilities.values()):.6g}, not 1")
    return ((outcome, chance) for outcome, chance in probabilities.items() if chance > 0)


def _matrices(entries: np.ndarray, shape: tuple[int, ...]) -> list[sparse.csr_array]:
    """Return a matrix for each action, from rows of action, row, column and value."""
    (actions, rows, columns), (count, height, width) = entries[:, :3].T.astype(int), shape
    stacked = sparse.csr_array((entries[:, 3], (actions * height + rows, columns)), (count * height, width))
    return [stacked[action * height : (action + 1) * height] for action in range(count)]

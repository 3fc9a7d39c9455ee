"""Writing Cassandra's `.pomdp` format, in the plainest forms so that other solvers read it too."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError, PathLike, warn, write_atomically
from pomdpcls._base.arrays import Floats
from pomdpcls.models._pomdp.reader import KEYWORDS
from pomdpcls.models._pomdp.tables import POMDPTables

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_RESERVED = {*KEYWORDS, "uniform", "identity", "reset", "include", "exclude", "reward", "cost"}


def write_pomdp(pomdp: POMDPTables, move_rewards: Floats, path: PathLike, as_rewards: bool) -> None:
    """Write a model so that reading it back gives the same numbers to the last bit."""
    if pomdp.allowed is not None:
        raise InputError("a .pomdp file cannot bar actions; give them a large cost in place of `allowed`")
    if len(pomdp.starts[0]) > 1:
        warn("a .pomdp file cannot show a variable before the first action, so its value may be worse")
    values = "reward" if as_rewards else pomdp.values
    rewards = _rewards(pomdp, move_rewards if values == pomdp.values else -move_rewards)
    lines = itertools.chain(_lines(pomdp, values), [next(rewards, "R: * : * : * : * 0.0")], rewards)
    write_atomically(path, "".join(f"{line}\n" for line in lines))


def decimal(number: float) -> str:
    """The shortest digits that give the number back, with no exponent, which older readers do not take."""
    return np.format_float_positional(float(number), trim="0")


def _chance(number: float) -> str:
    return decimal(min(number, 1.0))  # other solvers refuse one that rounding has put above 1


def _lines(pomdp: POMDPTables, values: str) -> Iterator[str]:
    yield f"discount: {decimal(pomdp.discount)}"
    yield f"values: {values}"
    yield from _declaration("states", pomdp.state_names)
    yield from _declaration("actions", pomdp.action_names)
    yield from _declaration("observations", pomdp.observation_names)
    yield f"start: {' '.join(map(_chance, pomdp.start))}"
    for action, matrix in enumerate(pomdp.transitions):
        moves = matrix.tocoo()
        for state, target, prob in zip(moves.row, moves.col, moves.data, strict=True):
            yield f"T: {action} : {state} : {target} {_chance(prob)}"
    for action, target, seen in np.argwhere(pomdp.observations):
        yield f"O: {action} : {target} : {seen} {_chance(pomdp.observations[action, target, seen])}"


def can_name(names: tuple[str, ...]) -> bool:
    """Tell whether the format allows all of some names."""
    return all(_NAME.fullmatch(name) and name not in _RESERVED for name in names)


def _declaration(kind: str, names: tuple[str, ...]) -> Iterator[str]:
    if can_name(names):
        yield f"{kind}: {' '.join(names)}"
        return
    yield from (f"# {kind} {index} is {name!r}" for index, name in enumerate(names) if name != str(index))
    yield f"{kind}: {len(names)}"


def _rewards(pomdp: POMDPTables, move_rewards: Floats) -> Iterator[str]:
    """`move_rewards` has a row for each possible transition, in the order of the matrices."""
    moves = sparse.vstack(pomdp.transitions, format="csr")
    for row, (first, end) in enumerate(zip(moves.indptr[:-1], moves.indptr[1:], strict=True)):
        head, table = "R: {} : {}".format(*divmod(row, pomdp.shape[1])), move_rewards[first:end]
        if (table == table[0, 0]).all():
            if table[0, 0]:
                yield f"{head} : * : * {decimal(table[0, 0])}"
            continue
        for move, seen in np.argwhere(table):
            column = seen if table.shape[1] > 1 else "*"
            yield f"{head} : {moves.indices[first + move]} : {column} {decimal(table[move, seen])}"

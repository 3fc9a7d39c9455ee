"""Reading Cassandra's format, for POMDPs and MDPs."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError
from pomdpcls._base.arrays import ROUND_OFF, ROUNDING
from pomdpcls.models._pomdp.tables import MAX_CELLS, MAX_NAMES, check_size
from pomdpcls.models._pomdp.tokens import INDEX, NUMBER, Tokens, quoted
from pomdpcls.models._pomdp.wildcards import ANY, WildcardTable

_SETS = ("states", "actions", "observations")
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
KEYWORDS = ("discount", "values", *_SETS, "start", *_AXES)
T = TypeVar("T")


def read_cassandra(
    tokens: Tokens, pomdp: Callable[..., T] | None, mdp: Callable[..., T] | None, overrides: dict[str, float]
) -> T:
    """Return what `pomdp` makes of a file's tables, or `mdp` if it has no observations.

    An `InputError` gives the line at fault.
    """
    return _Reader(tokens, pomdp, mdp).read(overrides)


class _Reader:
    def __init__(self, tokens: Tokens, pomdp: Any, mdp: Any) -> None:
        self.tokens, self.pomdp, self.mdp = tokens, pomdp, mdp
        self.header: dict[str, Any] = {}
        self.sizes: dict[str, int] = {}
        self.names: dict[str, dict[str, int]] = {kind: {} for kind in _SETS}
        self.tables: dict[str, WildcardTable] = {}
        self.has_reset = False

    def read(self, overrides: dict[str, float]) -> Any:
        while self.tokens.peek():
            keyword, variant = self._keyword()
            if keyword in _AXES:
                self._entry(keyword)
            elif keyword == "start":
                self._start(variant)
            elif keyword in _SETS:
                self._declare(keyword)
            else:
                self.header[keyword] = self._discount() if keyword == "discount" else self._values()
        self.header |= overrides
        return self._model()

    def _keyword(self) -> tuple[str, str]:
        keyword = self.tokens.take()
        if keyword not in KEYWORDS:
            hint = "; the entry before it has too many numbers" if NUMBER.fullmatch(keyword) else ""
            raise self.tokens.error(
                f"expected one of {', '.join(KEYWORDS)}, but found {quoted(keyword)}{hint}"
            )
        variant = self.tokens.take() if keyword == "start" and self._at_variant(0) else ""
        if self.tokens.peek() != ":":
            raise self.tokens.error(f"expected a colon after {keyword}")
        self.tokens.take()
        return keyword, variant

    def _at_variant(self, skip: int) -> bool:
        return self.tokens.peek(skip) in ("include", "exclude") and self.tokens.peek(skip + 1) == ":"

    def _list(self) -> Iterator[str]:
        """The tokens up to the next word that has a colon."""
        while (token := self.tokens.peek()) and ":" not in (token, self.tokens.peek(1)):
            if token == "start" and self._at_variant(1):
                return
            yield self.tokens.take()

    def _discount(self) -> float:
        discount = self.tokens.number("the discount")
        if not 0 <= discount <= 1:
            raise self.tokens.error(f"the discount must be from 0 to 1, not {discount}")
        return discount

    def _values(self) -> str:
        word = self.tokens.take()
        if word.lower() not in ("reward", "rewards", "cost", "costs"):
            raise self.tokens.error(f"values must be reward or cost, not {quoted(word)}")
        return word.lower().removesuffix("s")

    def _declare(self, kind: str) -> None:
        if kind in self.sizes:
            raise self.tokens.error(f"{kind} are declared twice")
        if kind == "observations" and not self.pomdp:
            raise self.tokens.error("a model with observations is a POMDP: read it with POMDP.read")
        if kind == "observations" and self.tables:
            raise self.tokens.error("a line 'observations: ...' must come before the first T or R")
        words = list(itertools.islice(self._list(), MAX_NAMES + 1))
        counted = len(words) == 1 and words[0].isascii() and words[0].isdecimal()
        if counted and not INDEX.fullmatch(words[0]):
            raise self.tokens.error(f"the count of {kind} is past the size limit of {MAX_NAMES:,}")
        self.sizes[kind] = int(words[0]) if counted else len(words)
        if not self.sizes[kind]:
            raise self.tokens.error(f"there must be at least one of the {kind}: give a count or names")
        try:
            check_size(*(self.sizes.get(name, 1) for name in _SETS))
        except InputError as error:
            raise self.tokens.error(str(error)) from None
        for index, word in enumerate([] if counted else words):
            if word.endswith((",", ";")):
                raise self.tokens.error(f"put only spaces between the names of the {kind}")
            if word == "*" or (NUMBER.fullmatch(word) and word != str(index)):
                raise self.tokens.error(
                    f"give the {kind} as one count or as names; {quoted(word)} is no name"
                )
            if self.names[kind].setdefault(word, index) != index:
                raise self.tokens.error(f"{quoted(word)} is listed twice among the {kind}")

    def _need(self, *kinds: str) -> None:
        for kind in kinds:
            if kind not in self.sizes:
                raise self.tokens.error(f"a line '{kind}: ...' must come before this point")

    def _index(self, kind: str, token: str) -> int:
        if token == "*":
            return ANY
        if token in self.names[kind]:
            return self.names[kind][token]
        if INDEX.fullmatch(token) and int(token) < self.sizes[kind]:
            return int(token)
        raise self.tokens.error(
            f"{quoted(token)} is not among the {kind}: give a declared name, * or an index "
            f"from 0 to {self.sizes[kind] - 1}"
        )

    def _start(self, variant: str) -> None:
        self._need("states")
        if self.has_reset:
            raise self.tokens.error("start must come before the first reset")
        states, words = self.sizes["states"], list(self._list())
        numeric = not variant and any(NUMBER.fullmatch(word) for word in words)
        one_index = len(words) == 1 and INDEX.fullmatch(words[0]) and int(words[0]) < states
        if numeric and not one_index:
            start = np.array([self._probability(word, "a probability") for word in words])
            if len(start) != states:
                raise self.tokens.error(f"start has {len(start)} probabilities for {states} states")
            if abs(start.sum() - 1) > ROUNDING:
                raise self.tokens.error(f"start sums to {start.sum():.6g}, not 1")
        else:
            listed = [ANY] if words == ["uniform"] else [self._index("states", word) for word in words]
            chosen = (np.isin(np.arange(states), listed) | (ANY in listed)) != (variant == "exclude")
            if not chosen.any():
                raise self.tokens.error("start leaves no state to start in")
            start = chosen / chosen.sum()
        self.header["start"] = start

    def _probability(self, token: str, what: str) -> float:
        value = self.tokens.as_number(token, what)
        if not -ROUND_OFF <= value <= 1 + ROUNDING:
            raise self.tokens.error(f"{token} is not a probability")
        return max(value, 0.0)

    @property
    def _is_mdp(self) -> bool:
        return bool(self.mdp) and "observations" not in self.sizes

    def _rules(self, table: str) -> WildcardTable:
        if table not in self.tables:
            self._need(*_SETS[:2] if self._is_mdp and table != "O" else _SETS)
            self.tables[table] = WildcardTable(
                [self.sizes[kind] for kind in _AXES[table] if kind in self.sizes]
            )
        return self.tables[table]

    def _entry(self, table: str) -> None:
        rules = self._rules(table)
        axes = _AXES[table][: len(rules.shape)]
        place = [self._index(axes[0], self.tokens.take())]
        while len(place) < len(axes) and self.tokens.peek() == ":":
            self.tokens.take()
            place.append(self._index(axes[len(place)], self.tokens.take()))
        if self._is_mdp and table == "R" and (self.tokens.peek(), self.tokens.peek(1)) == (":", "*"):
            self.tokens.take(), self.tokens.take()  # a wildcard for the observations that it does not have
        if not (rest := rules.shape[len(place) :]) and self.tokens.peek() == ":":
            self.tokens.take()  # as POMDPFiles.jl writes it
        if len(rest) > 2:
            raise self.tokens.error("an R entry needs at least an action and a state: 'R: action : state'")
        if table != "R" and rest and self.tokens.peek() in ("uniform", "identity", "reset"):
            self._shorthand(table, place, rest)
        else:
            self._numbers(table, place, rest)
        if table != "R" and rules.reach > MAX_CELLS:
            raise self.tokens.error(f"{table} is past the size limit of {MAX_CELLS:,} non-zero entries")

    def _numbers(self, table: str, place: list[int], rest: tuple[int, ...]) -> None:
        rules, line = self.tables[table], self.tokens.line
        what = f"{math.prod(rest)} numbers for the entry on line {line}" if rest else "a number"
        read = self.tokens.as_number if table == "R" else self._probability
        if rest:
            rules.add(place + [ANY] * len(rest), 0.0, line)
        for cell in itertools.product(*map(range, rest)):
            value = read(self.tokens.numeral(), what)
            if value or not rest or not cell[-1]:  # a row's first zero is kept to record the row's line
                rules.add((*place, *cell), value, self.tokens.line)

    def _shorthand(self, table: str, place: list[int], rest: tuple[int, ...]) -> None:
        rules, word, line = self.tables[table], self.tokens.take(), self.tokens.line
        rules.add(place + [ANY] * len(rest), 1 / rest[-1] if word == "uniform" else 0.0, line)
        if word == "identity":
            if len(rest) != 2 or rest[0] != rest[1]:
                raise self.tokens.error("identity stands only for a whole square matrix")
            for state in range(rest[0]):
                rules.add((*place, state, state), 1.0, line)
        elif word == "reset":
            if table != "T":
                raise self.tokens.error("reset stands only for transitions")
            self.has_reset = True
            start = self.header.get("start", np.full(rest[-1], 1 / rest[-1]))
            for state in np.flatnonzero(start).tolist():
                rules.add(place + [ANY] * (len(rest) - 1) + [state], start[state], line)

    def _matrices(self, table: str) -> list[sparse.csr_array]:
        rules = self._rules(table)
        actions, states, width = rules.shape
        cells = rules.candidates()
        values = np.broadcast_to(rules.values_at(*cells), cells[0].shape)
        rows = cells[0] * states + cells[1]
        stacked = sparse.csr_array((values, (rows, cells[2])), (actions * states, width))
        sums = stacked.sum(axis=1)
        for row in np.flatnonzero(abs(sums - 1) > ROUNDING)[:1]:
            action, state = divmod(int(row), states)
            which = f"{table} for action {self._name('actions', action)}, state {self._name('states', state)}"
            if line := rules.last_line(action, state):
                raise self.tokens.error(f"the row of {which} sums to {sums[row]:.6g}, not 1", line)
            raise self.tokens.error(f"the file ends without giving {which}")
        return [stacked[action * states : (action + 1) * states] for action in range(actions)]

    def _name(self, kind: str, index: int) -> str:
        return list(self.names[kind])[index] if self.names[kind] else str(index)

    def _model(self) -> Any:
        tables, rewards = (
            [self._matrices(table) for table in ("T" if self._is_mdp else "TO")],
            self._rules("R"),
        )
        cells = sum(matrix.nnz for matrix in tables[0]) * self.sizes.get("observations", 0)
        if cells > MAX_CELLS and rewards.depends_on(3):
            raise self.tokens.error(
                f"rewards that depend on the observation are past the size limit of {MAX_CELLS:,} entries"
            )
        names: dict[str, Any] = {f"{kind[:-1]}_names": list(self.names[kind]) or None for kind in self.sizes}
        try:
            return (self.mdp if self._is_mdp else self.pomdp)(
                *tables, rewards.values_at, **self.header, **names
            )
        except InputError as error:
            raise self.tokens.error(str(error)) from None

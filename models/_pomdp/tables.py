"""A POMDP's arrays, checked and brought into one form."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError
from pomdpcls._base.arrays import ROUND_OFF, ROUNDING, Bools, Floats
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._runs import ended_states

MAX_CELLS = 20_000_000  # of any one table: observations, possible transitions, or their rewards
MAX_NAMES = 1_000_000  # of states, of actions or of observations
MAX_HORIZON = 10_000
EXACT = 1e-14  # a row that misses 1 by less is left as it is
BARRING = "to forbid an action in a state, make it false in `allowed`"
RewardFunction = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], ArrayLike]


def check_size(states: int, actions: int, observations: int) -> None:
    """Refuse a model that is past the size limit."""
    if max(states, actions, observations) > MAX_NAMES or states * actions * observations > MAX_CELLS:
        raise InputError(
            f"{states:,} states, {actions:,} actions and {observations:,} observations are past the size "
            f"limit: at most {MAX_NAMES:,} of each, and {MAX_CELLS:,} for their product"
        )


def check_entries(count: int, what: str) -> None:
    """Refuse a table that has too many entries."""
    if count > MAX_CELLS:
        raise InputError(f"{what} would pass the size limit of {MAX_CELLS:,} non-zero entries")


class POMDPTables:
    """The tables of a `POMDP`, which explains the arguments."""

    allowed: Bools | None = None  # if some action is barred somewhere
    views: tuple[str, ...] = ()
    horizon: int | None = None  # these two are a staged model's
    terminal_values: Floats | None = None
    reward_deviations: Floats | None = None  # (A, S) these two are a learned model's
    tries: Floats | None = None

    def __init__(
        self,
        transitions: ArrayLike | Sequence[sparse.sparray],
        observations: ArrayLike | Sequence[sparse.sparray],
        rewards: ArrayLike | Sequence[sparse.sparray] | RewardFunction,
        discount: float = 1.0,
        start: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
        values: Literal["reward", "cost"] = "reward",
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
        views: Sequence[str] | None = None,
    ) -> None:
        moves = as_matrices(transitions, "transitions")
        shown = as_matrices(
            [observations] * len(moves) if _is_matrix(observations) else observations, "observations"
        )
        actions, (states, signals) = len(moves), shown[0].shape
        if moves[0].shape != (states, states) or len(shown) != actions:
            raise InputError(
                "transitions must be (actions, states, states) and observations (actions, states, "
                f"observations), not {(actions, *moves[0].shape)} and {(len(shown), states, signals)}"
            )
        check_size(states, actions, signals)
        check_objective(discount, values)
        self.discount, self.values = float(discount), values
        self.state_names = as_names(state_names, states, "state")
        self.action_names = as_names(action_names, actions, "action")
        self.observation_names = as_names(observation_names, signals, "observation")
        self.views = as_names(views, len(views), "view") if views else ()
        if states % (len(self.views) or 1):
            raise InputError(f"{states} states cannot be shared equally among {len(self.views)} views")
        open_ = as_allowed(allowed, (actions, states), self.state_names)
        self.allowed = None if open_.all() else open_
        moves = [
            normalised(without(m, ~open_[a]), f"transitions[{a}]", None, open_[a])
            for a, m in enumerate(moves)
        ]
        self.observations = np.empty((actions, states, signals))
        for action, matrix in enumerate(shown):
            unused = (np.bincount(moves[action].indices, minlength=states) == 0) & (matrix.sum(axis=1) == 0)
            self.observations[action] = normalised(matrix, f"observations[{action}]", None, ~unused).toarray()
            self.observations[action, unused, 0] = 1
        # A barred action is kept as one that stays put and earns nothing.
        self.transitions = tuple(
            m if used.all() else m + sparse.diags_array(1.0 - used)
            for m, used in zip(moves, open_, strict=True)
        )
        self.start = self._start(start)
        self._moves = sparse.vstack(self.transitions, format="csr")  # row a * S + s
        self._move_rewards = self._tabulate(rewards)  # (possible transitions, 1 or Z)
        self.rewards = self._expected_rewards()

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of actions, states and observations."""
        return self.observations.shape

    @cached_property
    def starts(self) -> tuple[Floats, sparse.csr_array]:
        """The chances of the first views, and the belief in which a run begins after each."""
        states, width = np.flatnonzero(self.start), self.shape[1] // (len(self.views) or 1)
        rows = np.unique(states // width, return_inverse=True)[1]
        probabilities: Any = np.bincount(rows, self.start[states]) if rows.any() else np.ones(1)
        parts = self.start[states] / probabilities[rows], (rows, states)
        return probabilities, sparse.csr_array(parts, (len(probabilities), self.shape[1]))

    @cached_property
    def ended(self) -> Bools:
        """The states from which nothing more can be earned or lost."""
        return ended_states(self.transitions, self.rewards)

    @cached_property
    def _filter(self) -> BayesFilter:
        return BayesFilter(self.transitions, self.observations)

    def _start(self, given: ArrayLike | None) -> Floats:
        states = self.shape[1]
        start = np.full(states, 1 / states) if given is None else self._beliefs(given, "start").ravel()
        if len(start) != states:
            raise InputError("start must be one belief")
        return start

    def _beliefs(self, beliefs: ArrayLike, name: str) -> np.ndarray:
        rows = np.atleast_2d(as_numbers(beliefs, name))
        if rows.shape[1:] != (self.shape[1],):
            raise InputError(f"{name} needs {self.shape[1]} probabilities, but has shape {np.shape(beliefs)}")
        return normalised(sparse.csr_array(rows), name).toarray()

    def _possible_moves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The action, state and next state of each possible transition."""
        rows = np.repeat(np.arange(self._moves.shape[0], dtype=np.int32), np.diff(self._moves.indptr))
        return (*np.divmod(rows, self.shape[1]), self._moves.indices)

    def _tabulate(self, rewards: Any) -> np.ndarray:
        actions, states, signals = self.shape
        where = (*(axis[:, None] for axis in self._possible_moves()), np.arange(signals)[None])
        if callable(rewards):
            table = as_numbers(rewards(*where), "rewards")
            if table.shape not in ((), (1, 1), (1, signals), where[0].shape, (len(where[0]), signals)):
                raise InputError(f"a reward function broadcasts its arguments; this one gave {table.shape}")
        elif tables := sparse_rewards(rewards, (actions, states, states)):
            rows = (where[0] * states + where[1]).ravel()
            table = sparse.vstack(tables, format="csr")[rows, where[2].ravel()][:, None]
        else:
            given, full = as_numbers(rewards, "rewards"), (actions, states, states, signals)
            if not 2 <= given.ndim <= 4 or any(
                n not in (1, m) for n, m in zip(given.shape, full, strict=False)
            ):
                raise InputError(
                    f"rewards must have shape {full[:2]}, {full[:3]} or {full}, not {given.shape}"
                )
            table = given[tuple(axis if n > 1 else 0 for axis, n in zip(where, given.shape, strict=False))]
        if self.allowed is not None:
            table = np.where(self.allowed[where[:2]], table, 0.0)
        if not np.isfinite(table).all():
            raise InputError(f"rewards must be finite numbers; {BARRING}")
        return table + np.zeros((self._moves.nnz, 1))

    def _expected_rewards(self) -> np.ndarray:
        table, starts = self._move_rewards, self._moves.indptr[:-1]
        if table.shape == (len(starts), 1):  # each action is sure of its next state
            return table.reshape(self.shape[:2])
        actions, _, targets = self._possible_moves()
        means = table[:, 0] if table.shape[1] == 1 else (table * self.observations[actions, targets]).sum(1)
        # Averaging departures from one entry leaves a reward that depends on (a, s) alone exactly as given.
        departures = means - np.repeat(means[starts], np.diff(self._moves.indptr))
        expected = means[starts] + np.add.reduceat(departures * self._moves.data, starts)
        return expected.reshape(self.shape[:2])


def as_numbers(given: Any, name: str) -> np.ndarray:
    """Return an array of floats."""
    try:
        return np.asarray(given.toarray() if sparse.issparse(given) else given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None


def as_matrices(given: Any, name: str) -> list[sparse.csr_array]:
    """Return copies of one matrix for each action."""
    items = given if np.iterable(given) and getattr(given, "ndim", 3) != 2 else []
    matrices = [item if sparse.issparse(item) else as_numbers(item, name) for item in items]
    if not matrices or any(m.ndim != 2 or 0 in m.shape or m.shape != matrices[0].shape for m in matrices):
        raise InputError(f"{name} must hold one matrix for each action, all of one shape")
    return [sparse.csr_array(matrix, dtype=float, copy=True) for matrix in matrices]


def _is_matrix(given: Any) -> bool:
    if hasattr(given, "ndim"):
        return given.ndim == 2
    return isinstance(given, Sequence) and bool(given) and np.ndim(given[0]) == 1


def sparse_rewards(given: Any, shape: tuple[int, ...]) -> list[sparse.csr_array]:
    """Return rewards that are given as a sparse matrix for each action, and otherwise nothing."""
    if not isinstance(given, Sequence) or not any(map(sparse.issparse, given)):
        return []
    if (len(tables := as_matrices(given, "rewards")), *tables[0].shape) != shape:
        raise InputError(f"sparse rewards must have shape {shape}")
    return tables


def as_allowed(given: ArrayLike | None, shape: tuple[int, int], states: Sequence[str] | None) -> Bools:
    """Return which actions are open in which states."""
    allowed = np.ones(shape, bool) if given is None else as_numbers(given, "allowed")
    if given is not None and (allowed.shape != shape or not np.isin(allowed, (0, 1)).all()):
        raise InputError(f"allowed must be truth values of shape (actions, states), here {shape}")
    if not (some := allowed.any(axis=0)).all():
        raise InputError(f"state {named(states, int(some.argmin()))} has no allowed action")
    return allowed.astype(bool)


def without(matrix: sparse.csr_array, rows: Bools) -> sparse.csr_array:
    """Set some rows to 0, in place."""
    if rows.any():
        matrix.data[rows.repeat(np.diff(matrix.indptr))] = 0
    return matrix


def named(names: Sequence[str] | None, index: int) -> str:
    """Return a state or an action as a message gives it."""
    return str(index) if names is None else repr(names[index])


def normalised(
    matrix: sparse.csr_array, name: str, row: Callable[[int], str] | None = None, used: Any = True
) -> sparse.csr_array:
    """Check that the `used` rows are distributions, and mend their rounding in place. `row` names one."""
    matrix.sum_duplicates()
    if matrix.data.min(initial=0) < 0:
        matrix.data[(matrix.data < 0) & (matrix.data >= -ROUND_OFF)] = 0
    matrix.eliminate_zeros()
    if not matrix.data.min(initial=1) > 0:
        place = int((matrix.data > 0).argmin())
        where = row(int(np.searchsorted(matrix.indptr, place, "right")) - 1) if row else name
        raise InputError(f"{where} holds {matrix.data[place]}, which is not a probability")
    sums = np.where(used, matrix @ np.ones(matrix.shape[1]), 1)
    if (misses := abs(sums - 1)).max() > ROUNDING:
        wrong = int((misses > ROUNDING).argmax())
        where = row(wrong) if row else f"row {wrong} of {name}" if len(sums) > 1 else name
        raise InputError(f"{where} sums to {sums[wrong]:.6g}, not 1")
    # Dividing a row that is already right would change its last bits on every trip through a file.
    if misses.max() >= EXACT:
        matrix.data /= np.repeat(np.where(misses < EXACT, 1, sums), np.diff(matrix.indptr))
    return matrix


def check_objective(discount: float, values: str) -> None:
    """Refuse a discount or a kind of values that makes no sense."""
    if not 0 <= discount <= 1:
        raise InputError(f"the discount must be from 0 to 1, not {discount}")
    if values not in ("reward", "cost"):
        raise InputError(f"values must be 'reward' or 'cost', not {values!r}")


def as_names(given: Sequence[str] | None, count: int, kind: str) -> tuple[str, ...]:
    """Return the names given, or else the indices as text."""
    names = tuple(map(str, range(count) if given is None else given))
    if len(names) != count or len(set(names)) != count:
        raise InputError(f"{kind}_names must be {count} different names")
    return names

"""The arrays of a POMDP that changes with time. They are dense, and their first axis is the step."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError
from pomdpcls._base.arrays import ROUND_OFF, ROUNDING, Bools, Floats
from pomdpcls.models._pomdp.tables import (
    EXACT,
    MAX_CELLS,
    MAX_HORIZON,
    POMDPTables,
    as_names,
    as_numbers,
    check_objective,
)
from pomdpcls.models._runs import end_values


class StagedTables(POMDPTables):
    """The tables of `POMDP.staged`, which explains the arguments."""

    horizon: int
    terminal_values: Floats
    transitions: Any  # (steps, A, S, S')

    def __init__(
        self,
        transitions: ArrayLike,
        observations: ArrayLike,
        rewards: ArrayLike,
        discount: float = 1.0,
        start: ArrayLike | None = None,
        *,
        terminal_values: ArrayLike | None = None,
        values: Literal["reward", "cost"] = "reward",
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> None:
        moves, shown, earned = _checked(transitions, observations, rewards)
        check_objective(discount, values)
        self.horizon, (actions, states) = max(map(len, (moves, shown, earned))), moves.shape[1:3]
        self.discount, self.values = float(discount), values
        self.state_names = as_names(state_names, states, "state")
        self.action_names = as_names(action_names, actions, "action")
        self.observation_names = as_names(observation_names, shown.shape[-1], "observation")
        self.transitions = self._by_step(self._distributions(moves, "transitions"))
        arrivals = self.transitions if shown.ndim == 5 else self.transitions.sum(axis=2)
        unused = (shown.sum(axis=-1) == 0) & (arrivals == 0).all(axis=() if len(shown) > 1 else 0)
        shown[..., 0] += unused
        self.observations = self._by_step(self._distributions(shown, "observations"))
        self.start = self._start(start)
        self.terminal_values = end_values(terminal_values, states, self.horizon)
        self._move_rewards = earned.reshape(earned.shape + (1,) * (5 - earned.ndim))
        self.rewards = self._expected_rewards()

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of actions, states and observations."""
        return len(self.action_names), len(self.state_names), len(self.observation_names)

    @cached_property
    def ended(self) -> Bools:
        """The states from which nothing more can be earned or lost, at any step."""
        return np.asarray(self._ended_by_step.all(axis=0))

    @cached_property
    def _ended_by_step(self) -> Bools:
        live, links = [self.terminal_values != 0], self.transitions[::-1].any(axis=1)
        for rewards, moves in zip(self.rewards[::-1], links, strict=True):
            live.append(rewards.any(axis=0) | moves @ live[-1])
        return ~np.array(live[::-1])

    def _by_step(self, table: Floats) -> Floats:
        return np.broadcast_to(table, (self.horizon, *table.shape[1:]))

    def _distributions(self, table: Floats, name: str) -> Floats:
        """Check that the last axis holds distributions, and mend their rounding in place."""

        def row(faulty: Any) -> str:
            step, action, *states = np.argwhere(faulty)[0]
            where = " to ".join(repr(self.state_names[state]) for state in states)
            return f"the row of {name} for step {step}, action {self.action_names[action]!r}, state {where}"

        if not (fine := table >= -ROUND_OFF).all():
            raise InputError(f"{row(~fine.all(axis=-1))} holds {table[~fine][0]}, which is not a probability")
        sums = np.maximum(table, 0, out=table).sum(axis=-1)
        if (wrong := abs(sums - 1) > ROUNDING).any():
            raise InputError(f"{row(wrong)} sums to {sums[wrong][0]:.6g}, not 1")
        table /= np.where(abs(sums - 1) < EXACT, 1, sums)[..., None]
        return table

    def _expected_rewards(self) -> Floats:
        table = self._move_rewards
        if table.shape[4] > 1:
            shown = self.observations if self.observations.ndim == 5 else self.observations[:, :, None]
            table = np.einsum("...z,...z->...", table, shown)[..., None]
        means = np.einsum("...t,...t->...", table[..., 0], self.transitions) if table.shape[3] > 1 else None
        return np.broadcast_to(table[..., 0, 0] if means is None else means, self.transitions.shape[:3])


def _checked(transitions: Any, observations: Any, rewards: Any) -> tuple[Floats, Floats, Floats]:
    """Return copies that each have an axis for the step, of the whole length or of length 1."""
    given = {"transitions": (transitions, 3), "observations": (observations, 3), "rewards": (rewards, 2)}
    arrays = [(as_numbers(table, name), axes) for name, (table, axes) in given.items()]
    moves, shown, earned = (table[None] if table.ndim == axes else table for table, axes in arrays)
    if moves.ndim != 4 or moves.shape[2] != moves.shape[3] or not moves.size:
        raise InputError(f"transitions must be (steps, actions, states, states), not {moves.shape}")
    _, actions, states, _ = moves.shape
    if shown.shape[1:-1] not in ((actions, states), (actions, states, states)) or not shown.size:
        raise InputError(
            f"observations must be (steps, {actions}, {states}, observations) or, to depend on the state "
            f"before the move too, (steps, {actions}, {states}, {states}, observations); not {shown.shape}"
        )
    full = actions, states, states, shown.shape[-1]
    if not 3 <= earned.ndim <= 5 or any(
        n not in (1, m) for n, m in zip(earned.shape[1:], full, strict=False)
    ):
        raise InputError(
            f"rewards must be (steps, {actions}, {states}), which next states and observations may follow; "
            f"not {earned.shape}"
        )
    steps = max(lengths := [len(table) for table in (moves, shown, earned)])
    if set(lengths) - {1, steps}:
        raise InputError("transitions has {} steps, observations {} and rewards {}".format(*lengths))
    if steps > MAX_HORIZON or steps * max(table[0].size for table in (moves, shown, earned)) > MAX_CELLS:
        raise InputError(
            f"these tables are past the size limit of {MAX_HORIZON:,} steps and {MAX_CELLS:,} entries in each"
        )
    if not np.isfinite(earned).all():
        raise InputError(
            f"rewards must be finite, and one of step {np.argwhere(~np.isfinite(earned))[0, 0]} is not"
        )
    return moves.copy(), shown.copy(), earned.copy()


def unrolled(model: StagedTables) -> POMDPTables:
    """Return the plain model that has a copy of each state for each step, and one after them for the end."""
    if model.observations.ndim == 5:
        raise InputError("a .pomdp file cannot let an observation depend on the state before: use save")
    (actions, states, signals), steps = model.shape, model.horizon
    size, last = steps * states, sparse.csr_array(np.ones((states + 1, 1)))
    moves = []
    for own in model.transitions.swapaxes(0, 1):
        matrix = sparse.block_diag([np.zeros((0, states)), *own[:-1], last], format="csr")
        moves.append(sparse.csr_array(matrix, shape=(size + 1, size + 1)))
    shown = np.zeros((actions, size + 1, signals))
    shown[:, states:size] = model.observations[:-1].swapaxes(0, 1).reshape(actions, -1, signals)
    shown[:, size, 0], rewards = 1, model.rewards.copy()
    rewards[-1] += model.discount * model.transitions[-1] @ model.terminal_values
    return POMDPTables(
        moves,
        shown,
        np.pad(rewards.swapaxes(0, 1).reshape(actions, -1), ((0, 0), (0, 1))),
        model.discount,
        np.pad(model.start, (0, size + 1 - states)),
        values=model.values,
        state_names=[f"t{step}_{name}" for step in range(steps) for name in model.state_names] + ["end"],
        action_names=model.action_names,
        observation_names=model.observation_names,
    )

"""Bringing values to a fixed point: by sweeps on the device, and by policy iteration where those are slow."""

from typing import Any

import jax
import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.devices import Devices
from pomdpcls.solvers._mdp.goals import GoalProcess
from pomdpcls.solvers._mdp.process import Process
from pomdpcls.solvers._mdp.sweeps import first_step, iterate, put

_CALL = 5 * 10**8  # entries that a CPU sweeps between two looks at the clock
_ACCELERATION = 100  # how many times as fast an accelerator is taken to be
_FIRST_REVIEW = 128  # sweeps, after which the policy is looked at; then after twice as many, and so on
_SOLVES = 8  # that policy iteration is taken to need


class Iteration:
    """Values that are settled again and again. Call its methods under `jax.enable_x64`."""

    def __init__(self, process: Process, dtype: Any, devices: Devices, clock: Clock) -> None:
        self.process, self._devices, self._clock, self.dtype = process, devices, clock, dtype
        self._tables = put(process.moves, process.rewards, dtype, devices)
        self._following = min(4 * process.actions, 32) if process.discount < 1 < process.actions else 0
        self._speed = 1 if devices[0].platform == "cpu" else _ACCELERATION
        self._work = process.entries * (1 + self._following / process.actions) + 2000
        self._call, self._review = max(1, int(_CALL * self._speed / self._work)), _FIRST_REVIEW
        self.step, self.solves = first_step(np.zeros(process.states), self._tables, devices), 0
        self.least_loss = np.inf  # of a step in the endless loops that have been seen

    @property
    def values(self) -> Floats:
        return np.asarray(self.step.values, float)[: self.process.states]

    @property
    def policy(self) -> Indices:
        return np.asarray(self.step.policy)[: self.process.states].astype(np.intp)

    @property
    def rounding(self) -> float:
        """A bound on the error of one sweep that rounding causes, in the model's numbers and in the sums."""
        process = self.process
        return (
            (process.widest + 4)
            * float(np.finfo(self.dtype).eps)
            * (float(self.step.size) + process.largest_reward)
        )

    def settle(self, tolerance: float, bonus: float = 0.0) -> bool:
        """Sweep, at least once, until the changes are within `tolerance` or rounding. Tell if they are."""
        self.restart(self.values)
        while True:
            sweeps, goal = int(self.step.sweeps), max(tolerance, self.rounding / 2)
            self._sweep(bonus, goal, min(sweeps + self._call, self._review))
            low, high = float(self.step.low), float(self.step.high)
            if (high - low if self.process.discount < 1 else max(high, -low)) <= max(goal, self.rounding / 2):
                return True
            if self._clock.expired():
                return False
            if int(self.step.sweeps) >= self._review:
                if isinstance(self.process, GoalProcess):
                    self.least_loss = min(self.least_loss, self.process.least_loss(self.policy))
                if bonus < self.least_loss:
                    self._iterate_policy(bonus)
                self._review *= 2
                if bonus >= self.least_loss:
                    return False

    def restart(self, values: Floats) -> None:
        """Go on from these values."""
        self.step = first_step(values, self._tables, self._devices, int(self.step.sweeps))

    def _sweep(self, bonus: float, tolerance: float, until: int) -> None:
        numbers = map(self.dtype, (self.process.discount, bonus, tolerance))
        until = max(until, int(self.step.sweeps) + 1)
        self.step = jax.block_until_ready(
            iterate(self._tables, self.step, *numbers, np.int64(until), self._following)
        )

    def _iterate_policy(self, bonus: float) -> None:
        """Solve for policies' values, for as long as that takes less than the sweeps so far would."""
        process, policy, each = self.process, self.policy, np.arange(self.process.states)
        allowance, values = self._review * self._work / self._speed, None
        if isinstance(process, GoalProcess):
            policy = np.where(process.endless(policy), process.ending, policy)
        while not self._clock.expired():
            order, work = process.ordering(policy)
            if (allowance := allowance - work) < (_SOLVES * work if values is None else 0):
                break
            values, self.solves = process.evaluate(policy, order, bonus), self.solves + 1
            returns = process.returns(values)
            gains = returns.max(axis=0) - returns[policy, each] > 1e-15 * abs(values).max()
            policy = np.where(gains, returns.argmax(axis=0), policy)
            if not gains.any() or (isinstance(process, GoalProcess) and process.endless(policy).any()):
                break
        if values is not None:
            self.restart(values)

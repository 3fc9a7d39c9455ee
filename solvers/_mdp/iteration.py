"""Modified policy iteration (Puterman and Shin 1978) on the device, and Howard's where that is slow."""

from typing import Any

import jax
import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.devices import Devices
from pomdpcls.solvers._mdp.goals import GoalProcess
from pomdpcls.solvers._mdp.process import Process
from pomdpcls.solvers._mdp.sweeps import by_state, first_step, iterate, put

_CALL = 5 * 10**8  # entries that a CPU sweeps between two looks at the clock
_CALL_SECONDS = 0.2  # between two looks, on an accelerator
_ACCELERATION = 100  # how many times as fast an accelerator is taken to be
_SMALL, _STRIDE = 10**7, 16  # a GPU sweeps fewer entries faster than it hears from the host, so it strides
_FIRST_REVIEW = 128  # sweeps, after which the policy is looked at; then after twice as many, and so on
_SOLVES = 8  # that policy iteration is taken to need
_CROSSINGS = 64  # sweeps for each state, by which a policy whose runs end in good time would have shown


def _speed_of(devices: Devices) -> int:
    return 1 if devices[0].platform == "cpu" else _ACCELERATION


class Iteration:
    """Values that are settled again and again. Call its methods under `jax.enable_x64`."""

    def __init__(self, process: Process, dtype: Any, devices: Devices, clock: Clock) -> None:
        self.process, self._devices, self._clock, self.dtype = process, devices, clock, dtype
        self._tables = put(process.moves, process.rewards, dtype, devices)
        self._following = min(4 * process.actions, 32) if process.discount < 1 < process.actions else 0
        self._speed = _speed_of(devices)
        self._stride = _STRIDE if self._speed > 1 and process.entries < _SMALL else 1
        self._work = process.entries * (1 + self._following / process.actions) + 2000
        self._call, self._review = max(1, int(_CALL / self._work)), _FIRST_REVIEW
        self.step, self.solves = first_step(np.zeros(process.states), self._tables, devices), 0

    @property
    def values(self) -> Floats:
        return np.asarray(self.step.values, float)[: self.process.states]

    @property
    def policy(self) -> Indices:
        return np.asarray(self.step.policy)[: self.process.states].astype(np.intp)

    @property
    def rounding(self) -> float:
        """A bound on the error of the last sweep. It follows the values: no vast penalty is among them."""
        return float(self.process.rounding(float(self.step.size), self.dtype))

    def settle(self, slack: Any, bonus: Any = 0.0) -> bool:
        """Sweep, at least once, until each state's change is within `slack` or its own rounding.

        Return False if the time ran out, or if the values will not settle under this `bonus`.
        """
        self.restart(self.values)
        while True:
            sweeps, blurred = int(self.step.sweeps), self.rounding > np.min(slack)
            own = slack
            if blurred:
                own = np.maximum(slack, self.process.uncertainty(self.values, self.dtype) / 4)
            self._sweep(bonus, own, min(sweeps + self._call, self._review))
            # The rounding is that of the values before the call, so it only counts if they have stayed.
            if self.step.excess <= 0 and (not blurred or int(self.step.sweeps) <= sweeps + self._stride):
                return True
            if self._clock.expired():
                return False
            if int(self.step.sweeps) >= self._review:
                if self._has_gaining_loop(self.policy, bonus) or not self._iterate_policy(bonus):
                    self._sweep(bonus, own, 0)  # for a policy and its changes
                    return False
                self._review *= 2

    def restart(self, values: Floats) -> None:
        """Go on from these values."""
        self.step = first_step(values, self._tables, self._devices, int(self.step.sweeps))

    def _sweep(self, bonus: Any, slack: Any, until: int) -> None:
        given = (
            by_state(part, self._tables, self._devices) for part in (self.process.discount, bonus, slack)
        )
        began, until = self._clock.seconds, max(until, int(self.step.sweeps) + 1)
        self.step = jax.block_until_ready(
            iterate(self._tables, self.step, *given, np.int64(until), self._following, self._stride)
        )
        if self._speed > 1 and self.step.excess > 0:  # cards differ too much to be reckoned with
            quick = self._clock.seconds - began < _CALL_SECONDS
            self._call = 2 * self._call if quick else max(1, self._call // 2)

    def _has_gaining_loop(self, policy: Indices, bonus: Any) -> bool:
        return isinstance(self.process, GoalProcess) and self.process.has_gaining_loop(policy, bonus)

    def _iterate_policy(self, bonus: Any) -> bool:
        """Run policy iteration (Howard 1960) for as long as that takes less than the sweeps so far would.

        Return False if runs last too long for float64, so that sweeping on is in vain.
        """
        process, policy, each = self.process, self.policy, np.arange(self.process.states)
        allowance, improved, spare = self._review * self._work / self._speed, False, []
        if isinstance(process, GoalProcess):
            policy, spare = np.where(process.endless(policy), process.ending, policy), [process.ending]
        order, work = process.ordering(policy)
        if allowance < (_SOLVES + 1) * work:
            return True
        while (allowance := allowance - work) >= 0 and not self._clock.expired():
            if (values := process.evaluate(policy, order, bonus)) is None:
                self._has_gaining_loop(policy, bonus)  # which refuses a loop without loss
                if improved or np.min(bonus) > 0:  # then it pays to put the end off
                    return False
                if not spare:
                    return self._review < _CROSSINGS * process.states
                order, work = process.ordering(policy := spare.pop())
                continue
            self.restart(values)
            least, most = process.return_bounds(values)
            self.solves, gains = self.solves + 1, least.max(axis=0) > most[policy, each]
            if not gains.any():
                break
            policy, improved = np.where(gains, least.argmax(axis=0), policy), True
            order, work = process.ordering(policy)
        return True

"""True bounds without a discount: solve with a small penalty, and then a small bonus, on every step.

If a policy's step gains on some values in every state, its runs end and it earns more than they say. If every
step loses, no policy earns as much (Bertsekas and Tsitsiklis 1991). A penalty gives values of the first
kind and a bonus of the second, and each is then checked on the host, rounding and all.
"""

from typing import NamedTuple

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.devices import Devices
from pomdpcls.solvers._mdp.goals import GoalProcess
from pomdpcls.solvers._mdp.idle import idle_loops
from pomdpcls.solvers._mdp.iteration import Iteration
from pomdpcls.solvers._mdp.process import Process

_USUAL_RUN = 1000  # steps, over which the first margin adds up to the precision
_MARGINS, _LEAST_SHRINK = 5, 1e-3  # that are tried, each at least this share of the last
_PROOFS = 4  # attempts with one margin; the first ones show how large the values, and so their rounding, are


class Enclosure(NamedTuple):
    """Values within `error` of the optimum, and of what the policy earns."""

    values: Floats
    policy: Indices
    error: float
    iteration: Iteration


def enclose(given: Process, precision: float, devices: Devices, clock: Clock) -> Enclosure | None:
    """Return the tightest enclosure that was found, or None if the time ran out before the first sweep."""
    if (loops := idle_loops(given, given.rewards == 0, clock)) is None:
        return None
    iteration = Iteration(process := GoalProcess(given, *loops), np.float64, devices, clock)
    margin, best = min(precision, 1) / _USUAL_RUN, None
    for _ in range(_MARGINS):
        if (lower := _proved(iteration, margin, -1)) is None:
            break
        policy, low = iteration.policy, process.given_values(lower)
        if (upper := _proved(iteration, margin, 1)) is not None:
            high: Floats | None = process.given_values(upper)
        else:
            high = _past_cheap_loops(given, loops[0], low, margin, devices, clock)
        values, error = (low, np.inf) if high is None else ((low + high) / 2, float((high - low).max()) / 2)
        stalled = best is not None and error >= best[2]
        best = (values, policy, error) if best is None or error <= best[2] else best
        if error <= precision or stalled or not margin or clock.expired():
            break
        margin *= max(precision / error / 2, _LEAST_SHRINK)
        iteration.restart(lower)
    values, policy, error = best or (process.given_values(iteration.values), iteration.policy, np.inf)
    return Enclosure(values, process.given_policy(policy), error, iteration)


def _margins(process: Process, values: Floats, margin: float) -> Floats:
    """Return each state's penalty or bonus, which has to outweigh its rounding."""
    return np.maximum(margin, 2 * process.uncertainty(values))


def _proved(iteration: Iteration, margin: float, side: int) -> Floats | None:
    """Return values that lie below the optimum (side -1) or above it (1), if that can be proved."""
    process, each = iteration.process, np.arange(iteration.process.states)
    for _ in range(_PROOFS):
        margins = _margins(process, iteration.values, margin)
        if not iteration.settle(margins / 4, side * margins):
            break
        least, most = process.return_bounds(values := iteration.values)
        if (most.max(axis=0) < values if side > 0 else least[iteration.policy, each] > values).all():
            return values
    return None


def _past_cheap_loops(
    given: Process, idle: Bools, low: Floats, margin: float, devices: Devices, clock: Clock
) -> Floats | None:
    """Return an upper bound where the bonus would outweigh a loop's loss, by making such loops free.

    Staying in one for ever then earns its state's lower bound, which changes no optimal value.
    """
    cheap = (given.rewards <= 0) & (given.rewards > -2 * _margins(given, low, margin))
    if (loops := idle_loops(given, cheap, clock)) is None or not (freed := loops[0] & ~idle).any():
        return None
    relaxed = GoalProcess(Process(given.moves, np.where(freed, low, given.rewards), 1.0), *loops)
    (iteration := Iteration(relaxed, np.float64, devices, clock)).restart(low)
    return None if (upper := _proved(iteration, margin, 1)) is None else relaxed.given_values(upper)

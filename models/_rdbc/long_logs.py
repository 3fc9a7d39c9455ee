"""EM for a chain on long logs, on the host. On a CPU, a step of a JAX loop costs far more than its sums."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.native import compiled
from pomdpcls.models._forms import Coded
from pomdpcls.models._rdbc.em import Fit, expected_counts, log_prior, maximised
from pomdpcls.models._rdbc.likelihood import TINY
from pomdpcls.models._rdbc.parameters import Parameters


class LongLogs:
    """Does what `EM` does, for logs that have these `masses` in each class."""

    def __init__(self, logs: Sequence[Coded], masses: Floats, blur: Floats | None = None) -> None:
        self._events = np.array([event for log in logs for event in log], np.intp).reshape(-1, 2)
        self._starts, self._masses, self._blur = np.cumsum([0, *map(len, logs)]), masses, blur

    def run(self, start: Parameters, prior: Parameters, tolerance: float, iterations: int) -> Fit:
        """Iterate from `start` until the objective gains less than `tolerance` per case."""
        parameters, history, least = start, list[Floats](), tolerance * self._masses.sum()
        while len(history) < iterations and (len(history) < 2 or (history[-1] - history[-2]).sum() >= least):
            likelihoods, counts = expected_counts(parameters, self._blur, self._slopes, np.einsum)
            history.append(likelihoods + log_prior(parameters, prior))
            parameters = maximised(parameters, counts, prior)
        return Fit(parameters, np.array(history))

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Return the log-likelihood of each class's logs."""
        return expected_counts(parameters, self._blur, self._slopes, np.einsum)[0]

    def _slopes(self, parameters: Parameters) -> tuple[Floats, Parameters]:
        parameters = jax.tree.map(partial(np.ascontiguousarray, dtype=float), parameters)
        slopes, likelihoods = jax.tree.map(np.zeros_like, parameters), np.zeros(len(parameters.start))
        work = np.empty((2, np.diff(self._starts).max() + 1, parameters.start.shape[1] + 1))
        _forward_backward(parameters, self._events, self._starts, self._masses, *work, likelihoods, slopes)
        return likelihoods, slopes


@partial(compiled, error_model="numpy", fastmath={"reassoc", "contract"})
def _forward_backward(
    model: Parameters,
    events: Indices,
    starts: Indices,
    masses: Floats,
    before: Floats,
    moved: Floats,
    likelihoods: Floats,
    slopes: Parameters,
) -> None:
    """Add up the log-likelihoods and their derivatives, by Baum and Welch's scaled passes.

    `before` takes the belief ahead of each step, and then its scale; `moved` the belief after the move.
    """
    states = model.start.shape[1]
    for log in range(len(masses)):
        own = events[starts[log] : starts[log + 1]]
        for label in range(masses.shape[1]):
            mass = masses[log, label]
            if mass == 0:
                continue
            moves, shown, possible = model.transitions[label], model.emissions[label], True
            for i in range(states):
                before[0, i] = model.start[label, i]
            for t in range(len(own)):
                column, code, scale = own[t, 0], own[t, 1], 0.0
                for j in range(states):
                    chance = 0.0
                    for i in range(states):
                        chance += before[t, i] * moves[column, i, j]
                    moved[t, j] = chance
                    scale += chance * shown[column, j, code]
                possible &= scale > TINY
                scale = max(scale, TINY)
                before[t, states] = scale
                likelihoods[label] += mass * np.log(scale)
                for j in range(states):
                    before[t + 1, j] = moved[t, j] * shown[column, j, code] / scale
            after, onward = before[len(own)], moved[len(own)]  # both rows are spare
            for i in range(states):
                after[i] = mass * possible
            for t in range(len(own) - 1, -1, -1):
                column, code = own[t, 0], own[t, 1]
                for j in range(states):
                    share = after[j] / before[t, states]
                    slopes.emissions[label, column, j, code] += moved[t, j] * share
                    onward[j] = share * shown[column, j, code]
                for i in range(states):
                    total = 0.0
                    for j in range(states):
                        slopes.transitions[label, column, i, j] += before[t, i] * onward[j]
                        total += moves[column, i, j] * onward[j]
                    after[i] = total
            for i in range(states):
                slopes.start[label, i] += after[i]

"""EM for a chain on long logs, on the host. On a CPU, a step of a JAX loop costs far more than its sums."""

from functools import partial

import jax
import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.native import compiled
from pomdpcls.models._em.loop import Fit, expected_counts, log_prior, maximised
from pomdpcls.models._em.emissions import TINY, Emissions
from pomdpcls.models._em.parameters import Parameters
from pomdpcls.models._rdbc.sequences import Logs


class LongLogs:
    """Does what `EM` does, for logs of categorical results that have these `masses` in each class."""

    def __init__(self, logs: Logs, masses: Floats, families: Emissions) -> None:
        self._events = np.column_stack([logs.columns, logs.readings.astype(np.intp)])
        self._starts, self._masses, self._families = logs.starts, np.ascontiguousarray(masses), families

    def run(self, start: Parameters, prior: Parameters, tolerance: float, iterations: int) -> Fit:
        """Iterate from `start` until the objective gains less than `tolerance` per case."""
        parameters, history, least = start, list[Floats](), tolerance * self._masses.sum()
        while len(history) < iterations and (len(history) < 2 or (history[-1] - history[-2]).sum() >= least):
            likelihoods, counts = self._expect(parameters)
            history.append(likelihoods + log_prior(parameters, prior, self._families))
            parameters = maximised(counts, prior, self._families)
        return Fit(parameters, np.array(history))

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Return the log-likelihood of each class's logs."""
        return self._expect(parameters)[0]

    def _expect(self, parameters: Parameters) -> tuple[Floats, Parameters]:
        model = parameters._replace(emissions=np.exp(self._families.coefficients(parameters.emissions)))
        model = jax.tree.map(partial(np.ascontiguousarray, dtype=float), model)
        slopes, likelihoods = jax.tree.map(np.zeros_like, model), np.zeros(len(model.start))
        work = np.empty((2, np.diff(self._starts).max() + 1, model.start.shape[1] + 1))
        _forward_backward(model, self._events, self._starts, self._masses, *work, likelihoods, slopes)
        slopes = slopes._replace(emissions=slopes.emissions * model.emissions)
        return likelihoods, expected_counts(parameters, slopes, self._families)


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

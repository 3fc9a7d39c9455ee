"""EM for a chain on long logs, on the host. On a CPU, a step of a JAX loop costs far more than its sums."""

from functools import partial

import jax
import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.native import compiled
from pomdpcls.models._em.emissions import TINY, Emissions
from pomdpcls.models._em.loop import Fit, expected_counts, log_prior, maximised
from pomdpcls.models._em.parameters import Parameters


class LongLogs:
    """Does what `EM` does, for logs that begin at `starts` and have these `masses` in each class.

    Each event has a column and a reading. One whose reading is NaN moves the state, and shows nothing.
    """

    def __init__(
        self, columns: Indices, readings: Floats, starts: Indices, masses: Floats, families: Emissions
    ) -> None:
        self._events = columns.astype(np.intp), readings.astype(float), starts.astype(np.intp)
        self._masses, self._families = np.ascontiguousarray(masses), families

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

    def smoothed(self, parameters: Parameters) -> Floats:
        """Return the chance of each state after each event, given all of its log; 0 if that is impossible."""
        self._expect(parameters, chances := np.zeros((len(self._events[0]), parameters.start.shape[1])))
        return chances

    def _expect(self, parameters: Parameters, chances: Floats | None = None) -> tuple[Floats, Parameters]:
        floors, (_, columns, states, _) = self._families.floors, parameters.emissions.shape
        gaussian = np.zeros(columns, bool) if floors is None else floors > 0
        coefficients = self._families.coefficients(parameters.emissions)
        np.exp(coefficients, out=coefficients, where=~gaussian[:, None, None])
        model = jax.tree.map(
            partial(np.ascontiguousarray, dtype=float), parameters._replace(emissions=coefficients)
        )
        slopes, likelihoods = jax.tree.map(np.zeros_like, model), np.zeros(len(model.start))
        work = np.empty((2, np.diff(self._events[2]).max() + 1, states))
        chances = np.zeros((0, states)) if chances is None else chances
        _forward_backward(model, gaussian, *self._events, self._masses, *work, likelihoods, slopes, chances)
        return likelihoods, expected_counts(parameters, slopes, self._families)


@partial(compiled, error_model="numpy", fastmath={"reassoc", "contract"})
def _forward_backward(
    model: Parameters,
    gaussian: Bools,
    columns: Indices,
    readings: Floats,
    starts: Indices,
    masses: Floats,
    before: Floats,
    shown: Floats,
    likelihoods: Floats,
    slopes: Parameters,
    chances: Floats,
) -> None:
    """Add up the log-likelihoods and their derivatives, by Baum and Welch's scaled passes.

    The model's emissions are probabilities, or a Gaussian's coefficients. `before` takes the belief ahead of
    each event, and `shown` its likelihood in each state, as a share of its chance.
    """
    states = model.start.shape[1]
    for log in range(len(masses)):
        first, length = starts[log], starts[log + 1] - starts[log]
        for label in range(masses.shape[1]):
            mass = masses[log, label]
            if mass == 0:
                continue
            moves, table, possible, chance = model.transitions[label], model.emissions[label], True, 1.0
            for i in range(states):
                before[0, i] = model.start[label, i]
            for t in range(length):
                column, x, scale = columns[first + t], readings[first + t], 0.0
                if np.isnan(x):
                    for j in range(states):
                        shown[t, j] = 1.0
                elif gaussian[column]:
                    top = -np.inf
                    for j in range(states):
                        shown[t, j] = table[column, j, 0] + x * (
                            table[column, j, 1] + x * table[column, j, 2]
                        )
                        top = max(top, shown[t, j])
                    for j in range(states):
                        shown[t, j] = np.exp(max(shown[t, j] - top, -200.0))
                    likelihoods[label] += mass * top
                else:
                    for j in range(states):
                        shown[t, j] = table[column, j, int(x)]
                for j in range(states):
                    moved = 0.0
                    for i in range(states):
                        moved += before[t, i] * moves[column, i, j]
                    before[t + 1, j] = moved * shown[t, j]
                    scale += before[t + 1, j]
                possible &= scale > 2 * TINY
                scale = max(scale, TINY)
                for j in range(states):
                    before[t + 1, j] /= scale
                    shown[t, j] /= scale
                chance *= scale
                if chance < TINY or t == length - 1:  # a logarithm at every event would take most of the time
                    likelihoods[label] += mass * np.log(chance)
                    chance = 1.0
            after = shown[length]  # a spare row
            for i in range(states):
                after[i] = mass * possible
            for t in range(length - 1, -1, -1):
                column, x = columns[first + t], readings[first + t]
                for j in range(states):
                    share = after[j] * before[t + 1, j]
                    shown[t, j] *= after[j]
                    if len(chances):
                        chances[first + t, j] += share / mass
                    if np.isnan(x):
                        continue
                    if gaussian[column]:
                        slopes.emissions[label, column, j, 0] += share
                        slopes.emissions[label, column, j, 1] += share * x
                        slopes.emissions[label, column, j, 2] += share * x * x
                    else:
                        slopes.emissions[label, column, j, int(x)] += share
                for i in range(states):
                    total = 0.0
                    for j in range(states):
                        slopes.transitions[label, column, i, j] += before[t, i] * shown[t, j]
                        total += moves[column, i, j] * shown[t, j]
                    after[i] = total
            for i in range(states):
                slopes.start[label, i] += after[i]

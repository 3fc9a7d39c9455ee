"""What a state emits: categorical or Gaussian results, as exponential families.

In both, a result's log-likelihood is the product of its statistics with a state's coefficients. So the
derivative by the coefficients is the expected statistics, which are all that an M-step needs, and a prior is
some statistics given in advance. Everything here runs on NumPy's arrays or on JAX's.
"""

from typing import Any, NamedTuple

import numpy as np

TINY = 1e-100  # stands for a probability of 0; the derivative of its logarithm is still finite


def floored_log(probabilities: Any) -> Any:
    """Return logarithms that are finite at 0."""
    return probabilities.__array_namespace__().log(probabilities.clip(TINY))


def shares(counts: Any) -> Any:
    """Scale the last axis to sum to 1. Zeros stay zeros."""
    return counts / counts.sum(axis=-1, keepdims=True).clip(TINY)


class CategoricalFamily:
    """A reading is a result's number. The slots hold each result's probability."""

    @staticmethod
    def statistics(readings: Any, slots: Any) -> Any:
        return (readings == slots).astype(float)

    coefficients = staticmethod(floored_log)


class GaussianFamily:
    """A reading is a standardised number. The slots hold the mean and the variance."""

    SLOTS = 3  # for the statistics 1, x and x²
    PRIOR = (1.0, 0.0, 1.0)  # those of one case from the standard normal

    @staticmethod
    def statistics(readings: Any, slots: Any) -> Any:
        xp, x = readings.__array_namespace__(), readings.astype(float)
        powers = xp.where(slots == 0, 1.0, xp.where(slots == 1, x, x * x))
        return xp.where(xp.isnan(x) | (slots >= GaussianFamily.SLOTS), 0.0, powers)

    @staticmethod
    def coefficients(parameters: Any) -> Any:
        xp, mean, variance = (
            parameters.__array_namespace__(),
            parameters[..., 0],
            parameters[..., 1].clip(TINY),
        )
        constant = -(mean**2 / variance + xp.log(2 * np.pi * variance)) / 2
        return _in_slots([constant, mean / variance, -0.5 / variance], parameters)

    @staticmethod
    def maximised(totals: Any, floors: Any) -> Any:
        """A state that nothing visits gets the standard normal."""
        count = totals[..., 0] + TINY
        mean = totals[..., 1] / count
        return _in_slots([mean, ((totals[..., 2] + TINY) / count - mean**2).clip(floors)], totals)


class Emissions(NamedTuple):
    """Each column's family. Parameters, coefficients and totals are all (classes, columns, states, slots)."""

    floors: Any = None  # (columns,) a Gaussian column's least variance, and 0 for others; None if none is one
    blur: Any = None  # (columns, slots, slots) the share of a case that each result counts for

    def statistics(self, readings: Any, columns: Any, slots: int) -> Any:
        """Return (..., slots, width) for `readings` (..., width) of `columns` (...). A gap has zeros."""
        given = readings[..., None, :], np.arange(slots)[:, None]
        if self.floors is None:
            return CategoricalFamily.statistics(*given)
        return self._either(columns, GaussianFamily.statistics(*given), CategoricalFamily.statistics(*given))

    def coefficients(self, parameters: Any) -> Any:
        """A blurred result's log-probability is the weighted mean of its neighbours'.

        That is still linear in the logarithms, so EM's objective never falls.
        """
        return self._blurred(self.sharp_coefficients(parameters), "casy,azy->casz")

    def sharp_coefficients(self, parameters: Any) -> Any:
        """Return the coefficients without the blur, which are what the prior multiplies."""
        if self.floors is None:
            return CategoricalFamily.coefficients(parameters)
        return self._either(
            ..., GaussianFamily.coefficients(parameters), CategoricalFamily.coefficients(parameters)
        )

    def counts(self, slopes: Any) -> Any:
        """Return the expected statistics, given the log-likelihood's derivative by the coefficients."""
        return self._blurred(slopes, "casz,azy->casy")

    def maximised(self, totals: Any) -> Any:
        """Return the parameters that make these statistics likeliest."""
        if self.floors is None:
            return shares(totals)
        return self._either(..., GaussianFamily.maximised(totals, self.floors[:, None]), shares(totals))

    def _either(self, columns: Any, gaussian: Any, categorical: Any) -> Any:
        where = gaussian.__array_namespace__().where
        return where(self.floors[columns][..., None, None] > 0, gaussian, categorical)

    def _blurred(self, table: Any, product: str) -> Any:
        return table if self.blur is None else table.__array_namespace__().einsum(product, table, self.blur)


def _in_slots(parts: list[Any], like: Any) -> Any:
    xp = like.__array_namespace__()
    return xp.stack([*parts, *[xp.zeros_like(parts[0])] * (like.shape[-1] - len(parts))], axis=-1)

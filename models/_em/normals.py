"""A fitted model's Gaussian columns, in the user's units.

A skewed column is normal after an inverse hyperbolic sine (Johnson 1949; Burbidge, Magee and Robb 1988). That
is a logarithm far from its origin and a straight line near it, and it takes any number.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from pomdpcls._base.arrays import Floats


class Warp(NamedTuple):
    """How a column is bent to make it normal. A `scale` of 0 leaves it straight."""

    origin: float = 0.0
    scale: float = 0.0

    def bent(self, values: Any) -> Any:
        return np.arcsinh((values - self.origin) / self.scale) if self.scale else values

    def unbent(self, bent: Any) -> Any:
        return self.origin + self.scale * np.sinh(bent) if self.scale else bent

    def log_slopes(self, values: Any) -> Any:
        """Return what turns the log density of bent values into that of the values."""
        return -np.log(np.hypot(values - self.origin, self.scale)) if self.scale else 0 * values


class Normal(NamedTuple):
    """One column's distribution in each state."""

    warp: Warp
    means: Floats  # (states,) of the bent values
    deviations: Floats  # (states,)

    def log_densities(self, values: Floats) -> Floats:
        """Return (values, states)."""
        scores = ((self.warp.bent(values)[:, None] - self.means) / self.deviations).clip(-1e6, 1e6)
        constants = np.log(self.deviations * np.sqrt(2 * np.pi))
        return self.warp.log_slopes(values)[:, None] - constants - scores**2 / 2

    def bin_probabilities(self, cuts: Floats) -> Floats:
        """Return (states, bins). None is 0, since no number is impossible."""
        below = ndtr((self.warp.bent(cuts) - self.means[:, None]) / self.deviations[:, None])
        probabilities = np.diff(below, prepend=0, append=1).clip(1e-12)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def expectations(self) -> Floats:
        """Return each state's mean in the user's units."""
        origin, scale = self.warp
        return origin + scale * np.sinh(self.means) * np.exp(self.deviations**2 / 2) if scale else self.means

    def drawn(self, states: Any, random: np.random.Generator) -> Floats:
        """Draw a value in each of these states."""
        return self.warp.unbent(random.normal(self.means[states], self.deviations[states]))

    def take(self, states: Any) -> "Normal":
        """Return the distribution in some states."""
        return Normal(self.warp, self.means[states], self.deviations[states])

"""How long the device takes over a layer of a sweep, so that the host can keep step and keep the limit."""

from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layout
from pomdpcls.solvers._points.general.lower.state import Shape


class Pace:
    """A CPU's time is reckoned, so that a seed fixes the result.

    An accelerator's is measured, since cards differ a hundredfold, above all in float64.
    """

    def __init__(self, layout: Layout, shape: Shape, layer_seconds: float) -> None:
        """`layer_seconds` is a first measurement."""
        self._measured = shape.accelerated
        self.layer_seconds = layer_seconds if self._measured else _reckoned(layout, shape)

    def note(self, layers: int, sending: float, elapsed: float, waited: bool) -> None:
        """Learn from some sweeps. Unless the host `waited`, they may have taken less than `elapsed`."""
        if self._measured:
            at_most = min(layers * self.layer_seconds, elapsed)
            self.layer_seconds = (elapsed if waited else max(sending, settings.PROBE * at_most)) / layers

    def layers_within(self, seconds: float) -> float:
        """Return how many layers a sweep may have, if it should end in so many seconds."""
        return max(seconds / self.layer_seconds, 2) if self._measured else float("inf")


def _reckoned(layout: Layout, shape: Shape) -> float:
    """A fit to the times of the standard models on two cores."""
    actions, states, signals = layout.shape
    actions *= layout.branches
    products = shape.walkers * actions * (signals + 8) * ((shape.width or states) + 16) * shape.pool
    return 1e-4 + products / 6e10 + shape.walkers * states * (actions + signals) * 3e-9

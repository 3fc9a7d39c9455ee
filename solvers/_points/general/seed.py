"""What a solve has before its first round: the opening's plans, and what an earlier policy adds."""

import itertools

import numpy as np

from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.turns import turns
from pomdpcls.solvers._points.general.layout import Layout
from pomdpcls.solvers._points.general.opening import Opening
from pomdpcls.solvers._points.general.policy import AlphaVectors, best_of
from pomdpcls.solvers._points.general.pomdp import Plans
from pomdpcls.solvers._points.general.state import Layer

_RUNS, _MOST_STEPS = 32, 60  # of an earlier policy, to find its beliefs


class Seed:
    """A closed set of `plans` in the order of their `blocks`, and `layers` of beliefs to back up first."""

    def __init__(
        self, layout: Layout, opening: Opening, guide: AlphaVectors | None, trusted: bool, seed: int
    ) -> None:
        """The plans of a `trusted` guide are taken on, if they fit the layout."""
        self.layout, self.opening, problem = layout, opening, layout.problem
        self.plans, self.blocks = self._opening_plans()
        self.layers = [layout.starts]
        if guide is not None:
            steps = min(problem.horizon or round(problem.span), guide.horizon or _MOST_STEPS, _MOST_STEPS)
            runs = itertools.islice(turns(problem.model, guide, _RUNS, np.random.default_rng(seed)), 1, steps)
            self.layers += [_distinct(layout.locate(turn.beliefs, step)) for step, turn in enumerate(runs, 1)]
        if guide is not None and trusted and (earlier := layout.plans_of(guide)):
            self._take_on(*earlier)
        self.value = float(problem.chances @ self._best(layout.starts)[0])

    def pool(self, size: int) -> Indices:
        """Return the rows to use first in each block: the best at the layers' beliefs, then the others."""
        wanted = np.concatenate(
            [*(self._best(layer)[1] for layer in self.layers), np.arange(len(self.blocks))]
        )
        order = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
        order = order[self.blocks[order].argsort(kind="stable")]
        return np.array([np.resize(rows, size) for rows in np.split(order, self._firsts[1:-1])])

    @property
    def _firsts(self) -> Indices:
        return np.searchsorted(self.blocks, np.arange(len(self.layout.nexts) + 1))

    def _best(self, layer: Layer) -> tuple[np.ndarray, Indices]:
        values, rows, firsts = np.empty(len(layer.blocks)), np.empty(len(layer.blocks), np.intp), self._firsts
        for block, own in layer.by_block():
            vectors = self.plans.vectors[firsts[block] : firsts[block + 1], : self.layout.width]
            values[own], rows[own] = best_of(vectors, layer.beliefs[own])
        return values, rows + firsts[layer.blocks]

    def _opening_plans(self) -> tuple[Plans, Indices]:
        layout, follows = self.layout, self.opening.follows
        vectors, (count, states, signals) = layout.by_block(self.opening.values), layout.shape
        blocks, actions = np.indices(vectors.shape[:2]).reshape(2, -1)
        then = actions if follows is None else follows[actions.clip(max=len(follows) - 1)]
        successors = (layout.nexts.reshape(len(blocks), -1) * count + then[:, None]).repeat(signals, axis=1)
        return Plans(vectors.reshape(-1, states), actions, successors), blocks

    def _take_on(self, plans: Plans, blocks: Indices) -> None:
        """Add plans. Where one names no successor, it has that of the opening's plan for its action."""
        spare = self.plans.successors[blocks * self.layout.shape[0] + plans.actions]
        plans = plans._replace(
            successors=np.where(plans.successors < 0, spare, len(self.blocks) + plans.successors)
        )
        order = (blocks := np.append(self.blocks, blocks)).argsort(kind="stable")
        vectors, actions, successors = (
            np.concatenate(pair)[order] for pair in zip(self.plans, plans, strict=True)
        )
        self.plans, self.blocks = Plans(vectors, actions, order.argsort()[successors]), blocks[order]


def _distinct(layer: Layer) -> Layer:
    keys = layer.beliefs @ np.sqrt(2 + np.arange(layer.beliefs.shape[1])) + layer.blocks
    return layer.take(np.unique(keys, return_index=True)[1])

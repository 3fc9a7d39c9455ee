"""What a solve has before its first backup: the initial plans, and what an earlier policy adds."""

import itertools

import numpy as np

from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.agent import Agent
from pomdpcls.models._pomdp.turns import turns
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer, Layout
from pomdpcls.solvers._points.general.lower.plans import Plans, as_plans, best_plans, value_at_start
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction.initial import InitialPlans


class Seed:
    """A closed set of `plans`, and `layers` of beliefs to back up first."""

    def __init__(
        self, layout: Layout, initial: InitialPlans, guide: AlphaVectors | None, trusted: bool, seed: int
    ) -> None:
        """The plans of a `trusted` guide are taken on, if they fit the layout."""
        self.layout, self.initial, problem = layout, initial, layout.problem
        self.plans, self.layers = self._initial_plans(), [layout.starts]
        if guide is not None:
            steps = min(
                problem.horizon or round(problem.span),
                guide.horizon or settings.GUIDE_STEPS,
                settings.GUIDE_STEPS,
            )
            runs = itertools.islice(
                turns(Agent(problem.model, guide), settings.GUIDE_RUNS, np.random.default_rng(seed)), 1, steps
            )
            self.layers += [_distinct(layout.locate(turn.beliefs, step)) for step, turn in enumerate(runs, 1)]
        if guide is not None and trusted and (earlier := as_plans(guide, layout)):
            self.plans = self._with(earlier)
        self.value = value_at_start(self.plans, layout)

    def pool(self, size: int) -> Indices:
        """Return the rows to use first in each block: the best at the layers' beliefs, then the others."""
        blocks = self.plans.blocks
        wanted = np.concatenate(
            [*(best_plans(self.plans, layer)[1] for layer in self.layers), np.arange(len(blocks))]
        )
        order = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
        order = order[blocks[order].argsort(kind="stable")]
        return np.array([np.resize(rows, size) for rows in np.split(order, self._firsts[1:-1])])

    @property
    def _firsts(self) -> Indices:
        return np.searchsorted(self.plans.blocks, np.arange(len(self.layout.nexts) + 1))

    def _initial_plans(self) -> Plans:
        layout, follows = self.layout, self.initial.follows
        vectors, (count, states, signals) = layout.by_block(self.initial.values), layout.shape
        blocks, actions = np.indices(vectors.shape[:2]).reshape(2, -1)
        then = actions if follows is None else follows[actions.clip(max=len(follows) - 1)]
        successors = (layout.nexts.reshape(len(blocks), -1) * count + then[:, None]).repeat(signals, axis=1)
        return Plans(vectors.reshape(-1, states), actions, blocks, successors)

    def _with(self, plans: Plans) -> Plans:
        """Add plans. Where one names no successor, it has that of the initial plan for its action."""
        own = self.plans
        spare = own.successors[plans.blocks * self.layout.shape[0] + plans.actions]
        plans = plans._replace(
            successors=np.where(plans.successors < 0, spare, len(own.blocks) + plans.successors)
        )
        order = np.append(own.blocks, plans.blocks).argsort(kind="stable")
        joined = Plans._make(np.concatenate(pair)[order] for pair in zip(own, plans, strict=True))
        return joined._replace(successors=order.argsort()[joined.successors])


def _distinct(layer: Layer) -> Layer:
    keys = layer.beliefs @ np.sqrt(2 + np.arange(layer.beliefs.shape[1])) + layer.blocks
    return layer.take(np.unique(keys, return_index=True)[1])

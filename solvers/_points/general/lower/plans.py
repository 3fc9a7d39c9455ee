"""Conditional plans on the host, and the same as a policy for the model."""

from typing import NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls.solvers._points.general.layout import Layer, Layout
from pomdpcls.solvers._points.general.policy import NO_PROMISE, AlphaVectors, BlockVectors, best_of
from pomdpcls.solvers._points.general.reduction.initial import InitialPlans


class Plans(NamedTuple):
    """Plans in a layout's padded shape, which lead only to each other, in the order of their blocks."""

    vectors: Floats  # (K, S)
    actions: Indices  # (K,) the first action of each
    blocks: Indices  # (K,)
    successors: Indices  # (K, Z) the plan that follows each outcome

    def take(self, rows: Indices) -> "Plans":
        """Return some of the plans, whose successors keep their numbers."""
        return Plans._make(part[rows] for part in self)


def best_plans(plans: Plans, layer: Layer) -> tuple[Floats, Indices]:
    """Return the highest value at each belief, and the plan that gives it; -inf in a block without plans."""
    values, rows = np.full(len(layer.blocks), -np.inf), np.zeros(len(layer.blocks), np.intp)
    for block, own in layer.by_block():
        first, end = np.searchsorted(plans.blocks, [block, block + 1])
        if first < end:
            values[own], rows[own] = best_of(
                plans.vectors[first:end, : layer.beliefs.shape[1]], layer.beliefs[own]
            )
            rows[own] += first
    return values, rows


def value_at_start(plans: Plans, layout: Layout) -> float:
    """Return what the plans earn."""
    return float(layout.problem.start_probabilities @ best_plans(plans, layout.starts)[0])


def as_policy(plans: Plans, layout: Layout, initial: InitialPlans) -> AlphaVectors:
    """Return the plans as a policy for the problem's model."""
    problem, allowed = layout.problem, layout.problem.model.allowed
    if len(layout.members) > 1:
        return _by_region(plans, layout, initial)
    count = np.searchsorted(plans.blocks, problem.horizon or 1)  # without the terminal values
    vectors, actions, steps, successors = Plans._make(field[:count] for field in plans)
    successors = np.where(successors < count, successors, -1)[:, : layout.slots]
    graph, when = None if initial.follows is None else successors, steps if problem.horizon else None
    return AlphaVectors(vectors[:, : problem.states], layout.actions[actions], graph, when, allowed)


def _by_region(plans: Plans, layout: Layout, initial: InitialPlans) -> BlockVectors:
    """Outside its region a plan promises the least that any earns. The initial plans come last."""
    problem, graph, actions = layout.problem, None, np.append(plans.actions, layout.actions)
    if initial.follows is not None:
        graph = np.tile(len(plans.actions) + initial.follows[actions, None], problem.model.shape[2])
        rows, slots = np.nonzero((signals := _signals(layout, plans.blocks, plans.actions)) >= 0)
        graph[rows, signals[rows, slots]] = plans.successors[rows, slots]
    parts = np.split(plans.vectors, np.searchsorted(plans.blocks, range(1, len(layout.members))))
    tables = [part[:, : len(states)] for part, states in zip(parts, layout.members, strict=True)]
    floor = problem.rewards.min() / (1 - problem.discount) if problem.discount < 1 else NO_PROMISE
    members, tables = [*layout.members, np.arange(problem.states)], [*tables, initial.values[0]]
    return BlockVectors(members, tables, floor, problem.states, actions, graph, allowed=problem.model.allowed)


def as_plans(policy: AlphaVectors, layout: Layout) -> Plans | None:
    """Undo `as_policy`, unless the policy has other regions. A successor that is not known is negative."""
    parts = list(policy.parts())[: -1 if isinstance(policy, BlockVectors) else None]
    sets = [states for states, _, _ in parts]
    if len(sets) != len(layout.members) or not all(map(np.array_equal, sets, layout.members)):
        return None
    regions = np.arange(len(parts)).repeat([len(table) for _, table, _ in parts])
    vectors = np.concatenate([padded(table, (len(table), layout.shape[1])) for _, table, _ in parts])
    actions, successors = policy.actions[: len(regions)], np.full((len(regions), layout.slots), -1)
    if policy.successors is not None:
        signals = _signals(layout, regions, actions)
        named = np.take_along_axis(policy.successors[: len(regions)], signals, axis=1)
        successors = np.where((signals >= 0) & (named < len(regions)), named, -1)
    successors = np.pad(successors, ((0, 0), (0, layout.branches * layout.shape[2] - layout.slots)), "edge")
    return Plans(
        vectors, actions, regions if policy.steps is None else policy.steps[: len(regions)], successors
    )


def _signals(layout: Layout, regions: Indices, actions: Indices) -> Indices:
    """Return the model's observation in each slot of some plans, or -1."""
    return layout.signals.reshape(len(layout.members), -1, layout.slots)[regions, actions]

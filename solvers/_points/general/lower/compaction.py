"""A small controller in place of the many plans that a solve has piled up.

Runs of the plans show which are met, and at what beliefs. Those that serve these beliefs best are chosen
greedily and tied into a controller, whose own value is then the lower bound.
"""

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, sum_rows, thin
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.job import Job
from pomdpcls.solvers._points.general.layout import Layer, Layout, lay_out
from pomdpcls.solvers._points.general.lower.controller import Controller
from pomdpcls.solvers._points.general.lower.plans import Plans, as_plans, best_plans, value_at_start
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem


def can_be_tied(problem: PlainProblem) -> bool:
    """Tell whether any controller has a value: its runs need not end, and it meets no barred action."""
    return not problem.horizon and not problem.has_goals and problem.model.allowed is None


def compacted(plans: Plans, layout: Layout, upper: float, job: Job) -> Plans:
    """Return far fewer plans that earn nearly as much, or else these. A gap within the precision stays so.

    They are left alone if the user wants them good at other beliefs than those of their runs.
    """
    is_large = len(plans.actions) >= settings.FEWEST_COMPACTED and job.beliefs is None
    if not is_large or not can_be_tied(layout.problem) or job.clock.expired():
        return plans
    plans = (
        plans._replace(actions=layout.actions[plans.actions])
        if layout.shape[0] > layout.problem.actions
        else plans
    )
    gap = upper - (value := value_at_start(plans, layout))
    loss = min(
        settings.COMPACT_LOSS * abs(value),
        settings.COMPACT_GAP * gap if gap > job.goal(upper) else job.goal(upper) - gap,
    )
    loss = min(loss, (value - job.earned) / 2)
    met, masses = _occupancy(plans, layout, np.random.default_rng(job.seed), job.clock)
    if job.clock.expired():
        return plans
    weights = masses.sum(axis=1)
    layer = Layer(masses / weights[:, None], plans.blocks[met])
    own = (layer.beliefs * plans.vectors[met, : layout.width]).sum(axis=1)
    kept = np.union1d(best_plans(plans, layout.starts)[1], np.unique(plans.blocks, return_index=True)[1])
    served, owners = _served(plans, kept, layer)
    fewest = 0.0
    while len(kept) < len(plans.actions) / 2 and not job.clock.expired():
        losses = weights * np.where(np.isin(met, kept), -np.inf, own - served)
        wanted = np.argsort(-losses)[: max(8, len(kept) // 6)]
        new = met[wanted[losses[wanted] > -np.inf]]
        if not len(new) or (len(kept) >= fewest and losses.clip(0).sum() <= loss * settings.COMPACT_MARGIN):
            centres = sum_rows(np.searchsorted(kept, owners), masses, len(kept))
            centres[np.isin(kept, met)] += masses[np.isin(met, kept)]
            numbers = np.full(len(plans.actions) + 1, -1)
            numbers[kept] = np.arange(len(kept))
            chosen = plans.take(kept)._replace(successors=numbers[plans.successors[kept]])
            tolerance = max(loss / 5, 1e-13 * abs(value))
            found = Controller(layout, chosen, centres, job.clock).earning(
                value - loss, tolerance, settings.REPAIRS
            )
            if found is not None or not len(new):
                return plans if found is None else found
            fewest = settings.COMPACT_GROWTH * len(kept)
        values, rows = _served(plans, new, layer)
        kept = np.union1d(kept, new)
        owners = np.where(values > served, rows, owners)
        served = np.maximum(served, values)
    return plans


def compacted_policy(policy: AlphaVectors, upper: float, job: Job) -> tuple[AlphaVectors, float]:
    """Do the same for a policy of whole vectors, and return what the result earns too."""
    layout = lay_out(PlainProblem.of(job.model))
    plans = as_plans(policy, layout)
    assert plans is not None
    plans = compacted(plans, layout, upper, job)
    found = AlphaVectors(plans.vectors[:, : layout.width], plans.actions, plans.successors[:, : layout.slots])
    return found, value_at_start(plans, layout)


def _served(plans: Plans, rows: Indices, layer: Layer) -> tuple[Floats, Indices]:
    values, places = best_plans(plans.take(rows), layer)
    return values, rows[places]


def _occupancy(
    plans: Plans, layout: Layout, random: np.random.Generator, clock: Clock
) -> tuple[Indices, Floats]:
    """Return the plans that runs meet, with the discounted chance of being at each in each state."""
    problem, found = layout.problem, []
    nodes = best_plans(plans, layout.starts)[1]
    masses = layout.starts.beliefs * problem.start_probabilities[:, None]
    live = layout.by_block([np.tile(~problem.model.ended, (problem.actions, 1))])[:, 0, : layout.width]
    most = settings.OCCUPANCY_CELLS / max(layout.width, settings.COMPACTING_WIDTH)

    def sample(rows: Indices, chances: Floats) -> tuple[Indices, Floats]:
        return thin(chances * weights[rows], max(settings.WALKERS, int(most * left)), random)

    while True:
        found.append((nodes, masses))
        weights, left = masses.sum(axis=1), (masses * live[plans.blocks[nodes]]).sum()
        if left < settings.LEAST_OCCUPANCY or clock.expired():
            break
        layer = Layer(masses / weights[:, None], plans.blocks[nodes])
        rows, slots, chances, after = layout.outcomes(layer, plans.actions[nodes], sample)
        nodes, twins = np.unique(plans.successors[nodes[rows], slots], return_inverse=True)
        masses = sum_rows(twins, after.beliefs, len(nodes), problem.discount * chances * weights[rows])
        known = (nodes >= 0) & (masses.sum(axis=1) > 1e-200)
        nodes, masses = nodes[known], masses[known]
    met, twins = np.unique(np.concatenate([nodes for nodes, _ in found]), return_inverse=True)
    return met, sum_rows(twins, np.concatenate([masses for _, masses in found]), len(met))

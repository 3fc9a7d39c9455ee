"""Small models, and their values found by brute force."""

import signal

import numpy as np

from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.solver import PointBased

TIGER_VALUE = 19.371368  # by pomdp-solve


def tiger(discount=0.95, **options):
    afresh = np.full((2, 2), 0.5)
    hearing = [[0.85, 0.15], [0.15, 0.85]]
    rewards = np.array([[-1, -1], [-100, 10], [10, -100]]) * (-1 if options.get("values") == "cost" else 1)
    return POMDP([np.eye(2), afresh, afresh], [hearing, afresh, afresh], rewards, discount, **options)


def distributions(random, *shape):
    """Random rows of probabilities, about half of them zero."""
    weights = random.random(shape) * (random.random(shape) < 0.5)
    weights[..., 0] += weights.sum(axis=-1) == 0
    return weights / weights.sum(axis=-1, keepdims=True)


def random_pomdp(seed, discount, states=4):
    random = np.random.default_rng(seed)
    moves, shown = distributions(random, 3, states, states), distributions(random, 3, states, 2)
    rewards = random.normal(size=(3, states, states, 2))
    return POMDP(moves, shown, rewards, discount, distributions(random, 1, states)[0])


def tree_value(pomdp, steps, policy=None, belief=None, step=0):
    """The optimal total, or a policy's, over every history of `steps` steps."""
    belief = pomdp.start if belief is None else belief
    if step == steps:
        return 0.0
    totals = []
    for action in range(pomdp.shape[0]) if policy is None else [policy(belief, step)]:
        total = belief @ pomdp.rewards[action]
        for joint in (belief @ pomdp.transitions[action]) * pomdp.observations[action].T:
            if chance := joint.sum():
                total += pomdp.discount * chance * tree_value(pomdp, steps, policy, joint / chance, step + 1)
        totals.append(total)
    return max(totals)


def promise_excess(pomdp, policy):
    """How far any vector exceeds the backup of its successors. At 0, the policy earns what it promises."""
    excess = -np.inf
    for action in np.unique(policy.actions):
        rows = policy.actions == action
        pairs = zip(policy.successors[rows].T, pomdp.observations[action].T, strict=True)
        future = sum(policy.vectors[following] * chances for following, chances in pairs)
        earned = pomdp.rewards[action] + pomdp.discount * future @ pomdp.transitions[action].T
        excess = max(excess, (policy.vectors[rows] - earned).max())
    return excess


def solve_rounds(pomdp, rounds, **options):
    """Press Ctrl-C after the bounds have moved `rounds` times, which no machine's speed affects."""
    seen = set()

    def watch(progress):
        seen.add(progress[:3])
        if len(seen) > rounds:
            signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return PointBased(**options).solve(pomdp, watch)
    finally:
        signal.signal(signal.SIGINT, usual)

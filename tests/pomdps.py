"""Small models, and their values found by brute force."""

import contextlib
import signal

import numpy as np

from pomdpcls._base.devices import choose_devices
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.job import Job
from pomdpcls.solvers._points.general.layout import lay_out
from pomdpcls.solvers._points.general.lower.seed import Seed
from pomdpcls.solvers._points.general.reduction.whole import reduced
from pomdpcls.solvers._points.general.schedule import Schedule
from pomdpcls.solvers._points.general.solver import PointBased
from pomdpcls.solvers._points.general.upper.bound import UpperBound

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


class DeadEnd(Exception):
    """A belief at which no action is open."""


def choices(pomdp, belief, policy=None, step=0):
    """The open actions, or the policy's, which must be one of them."""
    allowed = np.ones(pomdp.shape[:2], bool) if pomdp.allowed is None else pomdp.allowed
    if not len(open_ := np.flatnonzero(allowed[:, belief > 0].all(axis=1))):
        raise DeadEnd
    assert policy is None or policy(belief, step) in open_
    return open_ if policy is None else [policy(belief, step)]


def shares(joints):
    return [(joint.sum(), joint / joint.sum()) for joint in joints if joint.any()]


def first_beliefs(pomdp):
    views = len(pomdp.views) or 1
    return shares(np.eye(views).repeat(pomdp.shape[1] // views, axis=1) * pomdp.start)


def next_beliefs(pomdp, belief, action):
    return shares((belief @ pomdp.transitions[action]) * pomdp.observations[action].T)


def tree_value(pomdp, steps, policy=None, ends=None):
    """The optimal total, or a policy's, over every history of `steps` steps."""

    def value(belief, step):
        if step == steps:
            return 0.0 if ends is None else belief @ ends
        return max(
            belief @ pomdp.rewards[action]
            + pomdp.discount * sum(p * value(b, step + 1) for p, b in next_beliefs(pomdp, belief, action))
            for action in choices(pomdp, belief, policy, step)
        )

    return sum(chance * value(belief, 0) for chance, belief in first_beliefs(pomdp))


def endless_value(pomdp, policy=None):
    """The optimal total for ever, or a policy's, by policy iteration on the beliefs, which must be few."""
    beliefs, numbers, options = [], {}, []

    def number(belief):
        if numbers.setdefault(belief.round(10).tobytes(), len(beliefs)) == len(beliefs):
            beliefs.append(belief)
        return numbers[belief.round(10).tobytes()]

    starts = [(chance, number(belief)) for chance, belief in first_beliefs(pomdp)]
    for source, belief in enumerate(beliefs):
        for action in choices(pomdp, belief, policy):
            after = [(chance, number(next_)) for chance, next_ in next_beliefs(pomdp, belief, action)]
            options.append((source, belief @ pomdp.rewards[action], after))
    sources, rewards = (np.array([option[n] for option in options]) for n in (0, 1))
    flows, discount = np.zeros((len(options), len(beliefs))), min(pomdp.discount, 1 - 1e-8)
    for row, (*_, after) in zip(flows, options, strict=True):
        np.add.at(row, [target for _, target in after], [discount * chance for chance, _ in after])
    taken = np.searchsorted(sources, range(len(beliefs)))
    for _ in range(50):
        values = np.linalg.solve(np.eye(len(beliefs)) - flows[taken], rewards[taken])
        gains = rewards + flows @ values - values[sources]
        better = np.flatnonzero(gains > 1e-14 * (1 + abs(values[sources])))
        taken[sources[better]] = better
    return sum(chance * values[start] for chance, start in starts)


def puzzle(seed, discount, bars=0.0, prize=0.0, views=None):
    """A model with few beliefs: each move is sure, or starts afresh. The last state is the end.

    It may have traps and free loops. Only the step that ends a run can win a `prize`.
    """
    random, states = np.random.default_rng(seed), 6
    moves = np.eye(states)[random.integers(states, size=(4, states))]
    shown, start = np.eye(2)[random.integers(2, size=(4, states))], distributions(random, 1, states)[0]
    if random.random() < 0.3:
        moves[3], shown[3] = distributions(random, 1, states), np.eye(2)[[0, 0, 0, 0, 0, 1]]
    moves[:, -1] = np.eye(states)[-1]
    rewards = -random.integers(6, size=(4, states)) + prize * (moves[..., -1] == 1) * random.random(
        (4, states)
    )
    rewards[:, -1], allowed = 0, random.random((4, states)) >= bars
    allowed[random.integers(4, size=states), range(states)] = True
    return POMDP(moves, shown, rewards, discount, start, allowed=allowed, views=views)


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


def solve_sweeps(pomdp, sweeps, start=None, **options):
    """Press Ctrl-C after the bounds have moved `sweeps` times, which no machine's speed affects."""
    seen = set()

    def watch(progress):
        seen.add(progress[:3])
        if len(seen) > sweeps:
            signal.raise_signal(signal.SIGINT)

    return PointBased(**options).solve(pomdp, watch, start=start)


def schedule_for(model, clock, horizon=None):
    """Return a solve that has not begun. Call this under `jax.enable_x64`."""
    devices = choose_devices("cpu:0")
    problem, initial, regions, *_ = reduced(model, horizon, np.zeros(model.shape[1]), 1e-3, devices, clock)
    job = Job(model, horizon, np.zeros(model.shape[1]), 0.0, clock, 0, None)
    return Schedule(Seed(lay_out(problem, regions), initial, None, False, 0), True, job, devices)


def begin(schedule, monkeypatch):
    """Take the first turn of a solve. Its upper bound only notes the `granted` seconds."""

    def report(*_):
        if schedule.lower.sweeps:
            raise StopIteration

    def tighten(self, seconds):
        schedule.granted.append(seconds)
        return []

    schedule.granted = []
    monkeypatch.setattr(UpperBound, "tighten", tighten)
    with contextlib.suppress(StopIteration):
        schedule._job = schedule._job._replace(report=report)
        schedule.run(np.inf)


def random_staged(seed, steps=3, before=False, states=3, discount=0.9, **options):
    """A model that changes with time. Its last state is an end, and with `before` it shows whence it came."""
    random = np.random.default_rng(seed)
    moves, rewards = distributions(random, steps, 2, states, states), random.normal(size=(steps, 2, states))
    moves[:, :, -1], rewards[:, :, -1] = np.eye(states)[-1], 0
    shown = distributions(random, steps, 2, *[states] * (1 + before), 3)
    ends = np.append(random.normal(size=states - 1), 0)
    return POMDP.staged(
        moves, shown, rewards, discount, random.dirichlet([2] * states), terminal_values=ends, **options
    )


def staged_outcomes(model, step, mass, action):
    shown = model.observations[step, action]
    return np.einsum(
        "s,st,stz->zt",
        mass,
        model.transitions[step, action],
        np.broadcast_to(shown, (len(mass), *shown.shape[-2:])),
    )


def staged_value(model, policy=None, mass=None, step=0):
    """The best total of a staged model's rewards, or a policy's, over every history."""
    mass = model.start if mass is None else mass
    if step == model.horizon or not mass.any():
        return mass @ model.terminal_values
    actions = range(model.shape[0]) if policy is None else np.ravel(policy(mass[None] / mass.sum(), step))
    return (max if model.values == "reward" else min)(
        mass @ model.rewards[step, a]
        + model.discount
        * sum(staged_value(model, policy, after, step + 1) for after in staged_outcomes(model, step, mass, a))
        for a in actions
    )

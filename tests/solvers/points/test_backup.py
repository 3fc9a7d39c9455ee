import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pomdps import distributions
from scipy import sparse

from pomdpcls._base.devices import choose_devices
from pomdpcls.solvers._points.backup import choose
from pomdpcls.solvers._points.diagnosis import tagged
from pomdpcls.solvers._points.diagnosis.plans import TaggedPlans
from pomdpcls.solvers._points.dynamics import plan_values
from pomdpcls.solvers._points.placement import prepare
from pomdpcls.solvers._points.ranking import at_once, by_support

RANKERS = {"at once": at_once, "by support": partial(by_support, width=2)}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def problem(seed, beliefs=11, vectors=5, states=6):
    random = np.random.default_rng(seed)
    observations = distributions(random, 3, states, 3)
    observations[:, :3] = np.eye(3)
    model = (distributions(random, 3, states, states), observations, random.normal(size=(3, states)), 0.9)
    return random, model, distributions(random, beliefs, states), random.normal(size=(vectors, states))


def plan_vector(model, vectors, action, successors):
    transitions, observations, rewards, discount = model
    future = sum(observations[action, :, o] * vectors[k] for o, k in enumerate(successors))
    return rewards[action] + discount * transitions[action] @ future


@partial(jax.jit, static_argnames="ranker")
def back_up(dynamics, beliefs, vectors, bonus=0.0, ranker="at once"):
    rank = partial(RANKERS[ranker], vectors.T[None], jnp.zeros((len(beliefs), 3), jnp.int32))
    choice = choose(dynamics, beliefs, rank, bonus)
    return plan_values(dynamics, vectors[choice.successors], choice.actions), *choice


@pytest.mark.parametrize(
    ("form", "dtype", "ranker"), [("dense", np.float32, "at once"), ("sparse", np.float64, "by support")]
)
def test_backup_finds_the_best_of_all_enumerated_plans(form, dtype, ranker):
    tolerance = 100 * np.finfo(dtype).eps
    for seed in range(4):
        _, model, beliefs, vectors = problem(seed)
        plans = itertools.product(range(3), itertools.product(range(5), repeat=3))
        best = (beliefs @ np.array([plan_vector(model, vectors, *plan) for plan in plans]).T).max(axis=1)
        moves = model[0] if form == "dense" else [sparse.csr_array(matrix) for matrix in model[0]]
        dynamics = prepare(moves, *model[1:], dtype=dtype)
        found = back_up(dynamics, beliefs.astype(dtype), vectors.astype(dtype), ranker=ranker)
        new, actions, values, successors = map(np.asarray, found)
        assert new.dtype == dtype
        np.testing.assert_allclose(values, best, atol=tolerance)
        np.testing.assert_allclose((new * beliefs).sum(axis=1), best, atol=tolerance)
        rebuilt = [plan_vector(model, vectors, *plan) for plan in zip(actions, successors, strict=True)]
        np.testing.assert_allclose(new, rebuilt, atol=tolerance)


def test_fees_barred_actions_and_terminal_ones_match_enumeration():
    for seed in range(4):
        random, model, beliefs, vectors = problem(seed)
        bonus = np.where(random.random((11, 3)) < 0.6, random.normal(size=(11, 3)), -np.inf)
        dynamics = prepare(*model, terminal=np.array([False, False, True]), dtype=np.float64)
        after = list(itertools.product(range(5), repeat=3))
        plans = [[plan_vector(model, vectors, a, k) for k in after] for a in (0, 1)] + [model[2][2:]]
        best = np.column_stack([(beliefs @ np.array(some).T).max(axis=1) for some in plans]) + bonus
        np.testing.assert_allclose(back_up(dynamics, beliefs, vectors, bonus)[2], best.max(axis=1))


def test_only_plans_whose_tags_fit_are_ranked_across_tiles(monkeypatch):
    monkeypatch.setattr(tagged, "_CPU_TILE", (8, 4))
    random = np.random.default_rng(0)
    vectors, rows = random.normal(size=(11, 6)), random.random((23, 2, 6))
    rows[random.random(23) < 0.3] = 0
    mask, want, states = (random.integers(0, 4, (n, 2), dtype=np.uint32) << 30 for n in (11, 11, 23))
    mask[0] = 0
    plans = TaggedPlans(vectors, np.zeros(11, int), mask, mask & want, np.zeros((11, 2), int))
    values, chosen = jax.jit(tagged.best_usable, static_argnums=4)(
        plans, 11, rows, states[:, None].repeat(2, 1), choose_devices()
    )
    fits = (states[:, None] & mask == plans.want).all(axis=2)
    scores = np.where(fits[:, None], rows @ vectors.T, -np.inf)
    np.testing.assert_allclose(values, scores.max(axis=2))
    np.testing.assert_array_equal(chosen, scores.argmax(axis=2))

import itertools

import numpy as np
import pytest
from pomdps import distributions
from scipy import sparse

from pomdpcls.solvers._points import backup
from pomdpcls.solvers._points.backup import Tags, back_up
from pomdpcls.solvers._points.dynamics import prepare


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


@pytest.mark.parametrize(("form", "dtype"), [("dense", np.float32), ("sparse", np.float64)])
def test_backup_finds_the_best_of_all_enumerated_plans(form, dtype):
    tolerance = 100 * np.finfo(dtype).eps
    for seed in range(4):
        _, model, beliefs, vectors = problem(seed)
        plans = itertools.product(range(3), itertools.product(range(5), repeat=3))
        best = (beliefs @ np.array([plan_vector(model, vectors, *plan) for plan in plans]).T).max(axis=1)
        moves = model[0] if form == "dense" else [sparse.csr_array(matrix) for matrix in model[0]]
        found = back_up(prepare(moves, *model[1:], dtype=dtype), beliefs, vectors)
        assert found.vectors.dtype == dtype
        new, actions, values, successors = map(np.asarray, found)
        np.testing.assert_allclose(values, best, atol=tolerance)
        np.testing.assert_allclose((new * beliefs).sum(axis=1), best, atol=tolerance)
        rebuilt = [plan_vector(model, vectors, *plan) for plan in zip(actions, successors, strict=True)]
        np.testing.assert_allclose(new, rebuilt, atol=tolerance)


@pytest.mark.slow
def test_masks_tags_fees_and_terminal_actions_match_enumeration_across_tiles_and_chunks(monkeypatch):
    monkeypatch.setattr(backup, "_CPU_TILE", (4, 4))
    monkeypatch.setattr(backup, "_CHUNK_CELLS", 100)
    for seed in range(4):
        random, model, beliefs, vectors = problem(seed, beliefs=23, vectors=9)
        vectors[7:] = 1e6
        allowed, bonus = random.random((23, 3)) < 0.6, random.normal(size=(23, 3))
        mask = random.integers(0, 4, (9, 2), dtype=np.uint32) << 30
        want = mask & random.integers(0, 4, (9, 2), dtype=np.uint32) << 30
        after = random.integers(0, 4, (23, 3, 2), dtype=np.uint32) << 30
        dynamics = prepare(*model, terminal=np.array([False, False, True]), dtype=np.float64)
        found = back_up(
            dynamics, beliefs, vectors, count=7, allowed=allowed, tags=Tags(mask, want, after), bonus=bonus
        )
        for n, (vector, action, value, successors) in enumerate(zip(*map(np.asarray, found), strict=True)):
            plans = {(2, (-1, -1, -1)): model[2][2] + bonus[n, 2]} if allowed[n, 2] else {}
            for a in np.flatnonzero(allowed[n, :2]):
                usable = [k for k in range(7) if (mask[k] & after[n, a] == want[k]).all()]
                for chosen in itertools.product(usable, repeat=3):
                    plans[a, chosen] = plan_vector(model, vectors, a, chosen) + bonus[n, a]
            assert value == pytest.approx(max((beliefs[n] @ v for v in plans.values()), default=-np.inf))
            if plans:
                np.testing.assert_allclose(vector, plans[action, tuple(successors)], atol=1e-12)
                assert vector @ beliefs[n] == pytest.approx(value)


@pytest.mark.slow
def test_narrow_supports_and_impossible_observations_give_the_plain_formulas_values():
    random = np.random.default_rng(0)
    moves, rewards = np.eye(40)[random.integers(40, size=(3, 40))], random.normal(size=(3, 40))
    observations = 0.7 * np.eye(9)[np.arange(40) // 5] + 0.3 * np.eye(9)[np.arange(40) // 7]
    model = (moves, np.array([observations] * 3), rewards, 0.9)
    beliefs, vectors = distributions(random, 30, 40), random.normal(size=(7, 40))
    dynamics = prepare(*model)
    assert dynamics.supports.shape[1] < 20
    found = back_up(dynamics, beliefs, vectors)
    scores = np.einsum("ns,ast,to,kt->naok", beliefs, moves, observations, vectors, optimize=True)
    best = (beliefs @ rewards.T + 0.9 * scores.max(axis=3).sum(axis=2)).max(axis=1)
    np.testing.assert_allclose(found.values, best, atol=1e-5)
    np.testing.assert_allclose((found.vectors * beliefs).sum(axis=1), best, atol=1e-5)
    assert not found.successors[:, 8].any()


@pytest.mark.slow
def test_with_no_vectors_only_terminal_actions_remain():
    _, model, beliefs, vectors = problem(0)
    found = back_up(prepare(*model, terminal=np.array([False, True, True])), beliefs, vectors[:0])
    np.testing.assert_allclose(found.values, (beliefs @ model[2][1:].T).max(axis=1), atol=1e-6)

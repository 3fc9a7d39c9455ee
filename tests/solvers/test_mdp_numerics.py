"""MDPs at the edges of floating point: rewards of every size, against exact fractions, and long chains."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph

from pomdpcls._base import Clock
from pomdpcls.models import MDP
from pomdpcls.solvers import ValueIteration
from pomdpcls.solvers._mdp import idle
from pomdpcls.solvers._mdp.process import Process, expected_totals

exact = np.vectorize(Fraction, otypes=[object])


def wild_mdp(seed, discount):
    """Three states and a goal, with probabilities in eighths. Without a discount every other step loses."""
    random = np.random.default_rng(seed)
    moves = random.multinomial(8, random.dirichlet([0.3] * 4, (3, 4))) / 8
    rewards = -random.uniform(1, 9, (3, 4)) * 10.0 ** random.choice(
        [-40, -20, -6, 0, 0, 0, 6, 15, 20], (3, 4)
    )
    rewards *= random.choice([1, -1 if discount < 1 else 1], (3, 4))
    moves[0, :3] = (moves[0, :3] + np.eye(4)[3]) / 2
    moves[:, 3], rewards[:, 3] = np.eye(4)[3], 0
    return MDP(moves, rewards, discount)


def exact_worth(mdp, policy):
    """Solve for the three states' values in fractions. Runs that never end lose without bound."""
    moves = exact(np.array([mdp.transitions[a].toarray()[s, :3] for s, a in enumerate(policy[:3])]))
    rewards = exact(mdp.rewards[list(policy[:3]), range(3)])
    rows = np.column_stack([np.eye(3, dtype=int) - Fraction(mdp.discount) * moves, rewards])
    for pivot in range(3):
        if rows[pivot, pivot] == 0:
            return np.full(3, -np.inf)
        rows[pivot] /= rows[pivot, pivot]
        others = np.arange(3) != pivot
        rows[others] -= np.outer(rows[others, pivot], rows[pivot])
    return rows[:, 3]


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.9, 0.999, 1]), st.sampled_from([1e-2, 1e-6, 0]))
def test_rewards_of_every_size_leave_the_error_true_and_as_small_as_the_values_allow(
    seed, discount, precision
):
    mdp = wild_mdp(seed, discount)
    best = np.max([exact_worth(mdp, policy) for policy in itertools.product(range(3), repeat=3)], axis=0)
    found = ValueIteration(precision=precision).solve(mdp)
    for truth in (best, exact_worth(mdp, found.policy)):
        assert abs(exact(found.values[:3]) - truth).max() <= found.error
    assert found.error <= precision + 1e-8 * abs(best).max()


RUN, MEND = [[0.6, 0.3, 0.1], [0, 0.7, 0.3], [0, 0, 1]], [[1, 0, 0], [0.9, 0.1, 0], [0.8, 0.2, 0]]
WAIT, GO = np.eye(2), [[0, 1], [0, 1]]


@pytest.mark.parametrize("penalty", [1e15, 1e20, 1e39, np.finfo(float).max])
@pytest.mark.parametrize("options", [{}, {"precision": 0.01}, {"horizon": 30}], ids=str)
def test_a_vast_penalty_on_an_action_is_as_good_as_barring_it(penalty, options):
    for moves, rewards, discount in (
        ([RUN, MEND], np.array([[5, 3, -penalty], [1, 0, -2]]), 0.9),
        ([WAIT, GO, GO], np.array([[-1, 0], [-5, 0], [-penalty, 0]]), 1),
    ):
        models = (MDP(moves, rewards, discount, allowed) for allowed in (None, rewards > -penalty))
        found, barred = map(ValueIteration(**options).solve, models)
        assert found.stopped == "precision" and found.error == pytest.approx(barred.error)
        assert found.policy.tolist() == barred.policy.tolist() and found.values == pytest.approx(
            barred.values
        )


@pytest.mark.parametrize("discount", [0.9, 0.9999, 1])
def test_a_vast_penalty_in_a_state_that_nobody_enters_leaves_the_others_values_right(discount):
    trap, crawl = np.eye(3)[[1, 2, 2]], [[0.99, 0, 0.01], [0, 0, 1], [0, 0, 1]]
    mdp = MDP(
        [trap, np.eye(3)[[2, 2, 2]], crawl], [[0, -1e20, 0], [-200, -1e20, 0], [-1, -1e20, 0]], discount
    )
    found = ValueIteration().solve(mdp)
    assert found.values[0] == pytest.approx(-1 / (1 - 0.99 * discount), abs=1e-5) and found.policy[0] == 2
    assert found.stopped == "rounding" and found.error < 1e11


def test_the_error_is_true_where_float32_underflows():
    found = ValueIteration().solve(MDP([np.eye(1)] * 2, [[0], [1e-39]], 0.9))
    assert "float32" in found.planner and abs(found.values[0] - 1e-38) <= found.error


def walk(states, up, ruin=False):
    """A step up or down. The last state keeps the walker, and with `ruin` so does the first."""
    moves = sparse.diags_array([1 - up, up], offsets=[-1, 1], shape=(states, states)).tolil()
    moves[0, :2], moves[-1, -2:] = [1, 0] if ruin else [1 - up, up], [0, 1]
    return moves.tocsr()


@pytest.mark.parametrize("states", [200, 2000, 20_000])
@pytest.mark.parametrize("order", [1, -1])
def test_a_random_walk_is_solved_though_most_policies_take_for_ever(states, order):
    ups, prices = [0.55, 0.5, 0.4, 0.3][::order], [1, 0.9, 0.8, 0.7][::order]
    costs = np.outer(prices, np.arange(states) < states - 1)
    found = ValueIteration(precision=1e-3).solve(MDP([walk(states, up) for up in ups], costs, values="cost"))
    climb, total = 0.0, 0.0  # each rung's best cost follows from that of the rung below
    for _ in range(states - 1):
        total += (
            climb := min((price + (1 - up) * climb) / up for up, price in zip(ups, prices, strict=True))
        )
    assert found.stopped == "precision" and abs(found.values[0] - total) <= found.error
    assert int(found.planner.split()[0].replace(",", "")) < 10_000


@pytest.mark.parametrize("ups", [[0.5], [0.5, 0.3], [0.45, 0.55]])
def test_a_gamblers_chance_is_found_even_where_a_policy_could_put_the_end_off_for_ever(ups):
    states, odds = 2000, (1 - max(ups)) / max(ups)
    mdp = MDP([walk(states, up, ruin=True) for up in ups], np.outer(ups, np.arange(states) == states - 2))
    found, capital = ValueIteration(precision=1e-4).solve(mdp), np.arange(states - 1)
    chances = capital / (states - 1) if odds == 1 else (1 - odds**capital) / (1 - odds ** (states - 1))
    assert abs(found.values[:-1] - chances).max() <= min(found.error, 1e-4)
    assert found.stopped == ("precision" if odds == 1 else "rounding")


def test_a_goal_beyond_float64_ends_without_a_bound_and_no_solve_of_it_is_trusted():
    found = ValueIteration().solve(MDP([walk(200, 0.3)], [-1.0 * (np.arange(200) < 199)]))
    assert (found.stopped, found.error) == ("rounding", np.inf)
    for states in (60, 200, 2000):
        assert expected_totals(walk(states, 0.3)[:-1, :-1], np.ones(states - 1)) is None


def plain_idle_loops(moves, free):
    while True:
        links = sum(matrix * row[:, None] for matrix, row in zip(moves, free, strict=True))
        groups = csgraph.connected_components(links, connection="strong")[1]
        staying = free & ~((moves > 0) & (groups[:, None] != groups)).any(axis=2)
        if (staying == free).all():
            return free
        free = staying


@given(st.integers(0, 10**6))
def test_local_searches_find_the_loops_of_the_plain_algorithm(monkeypatch, seed):
    monkeypatch.setattr(idle, "_FEW", 2)
    random, moves = np.random.default_rng(seed), np.zeros((2, 30, 30))
    for _ in range(2):
        moves[*np.indices((2, 30)), (np.arange(30) + random.integers(-2, 3, (2, 30))).clip(0, 29)] += 0.5
    rewards = -1.0 * (random.random((2, 30)) < 0.2)
    found, _ = idle.idle_loops(
        Process(list(map(sparse.csr_array, moves)), rewards, 1), rewards == 0, Clock(None)
    )
    assert (found == plain_idle_loops(moves, rewards == 0)).all()


@pytest.mark.parametrize("width", [1, 2, 10])
def test_a_chain_of_loops_takes_few_passes_and_keeps_the_time_limit(monkeypatch, width):
    rungs, passes, components = 3000, [], csgraph.connected_components
    monkeypatch.setattr(
        csgraph, "connected_components", lambda *a, **k: passes.append(1) or components(*a, **k)
    )
    climb = sparse.kron(walk(rungs, 0.5, ruin=True), sparse.eye_array(width), "csr")
    circle = sparse.kron(sparse.eye_array(rungs), np.roll(np.eye(width), 1, axis=1), "csr")
    mdp = MDP([climb, circle], np.zeros((2, rungs * width)))
    found, _ = idle.idle_loops(Process(mdp.transitions, mdp.rewards, 1), mdp.allowed, Clock(None))
    assert found.sum(axis=1).tolist() == [2 * width, rungs * width] and len(passes) < 8
    hurried = ValueIteration(time_limit=1e-9).solve(mdp)
    assert (hurried.stopped, hurried.error) == ("time limit", np.inf)

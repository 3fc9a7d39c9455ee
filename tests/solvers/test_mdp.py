"""Plain MDPs, against every policy's linear solve and against pymdptoolbox."""

import itertools
import json

import numpy as np
import pytest
from commands import run_fixture  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import distributions
from scipy import sparse

from pomdpcls import DataWarning, InputError
from pomdpcls.models import MDP, POMDP
from pomdpcls.solvers import ValueIteration

FLIP = """discount: 0.9
states: off on
actions: stay flip
start: off
T: stay identity
T: flip
0 1
1 0
"""


def random_mdp(seed, discount, states=4, **options):
    random = np.random.default_rng(seed)
    allowed = random.random((3, states)) < 0.7
    allowed[random.integers(3, size=states), np.arange(states)] = True
    moves = distributions(random, 3, states, states) * allowed[:, :, None]
    return MDP(moves, random.normal(size=(3, states)), discount, allowed, **options)


def chain(mdp, policy):
    each = np.arange(mdp.shape[1])
    assert mdp.allowed[policy, each].all()
    return np.array([matrix.toarray() for matrix in mdp.transitions])[policy, each], mdp.rewards[policy, each]


def worth(mdp, policy):
    moves, rewards = chain(mdp, policy)
    if mdp.discount < 1:
        return np.linalg.solve(np.eye(len(moves)) - mdp.discount * moves, rewards)
    for _ in range(22):  # the total of four million steps
        rewards, moves = rewards + moves @ rewards, moves @ moves
    return rewards


def every_policys_worth(mdp):
    choices = itertools.product(*(np.flatnonzero(column) for column in mdp.allowed.T))
    return np.array([worth(mdp, np.array(policy)) for policy in choices])


def assert_within_its_error(mdp, solution, best, slack=1e-12):
    assert abs(solution.values - best).max() <= solution.error + slack
    assert abs(solution.values - worth(mdp, solution.policy)).max() <= solution.error + slack


@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.5, 0.95, 0.999]),
    st.sampled_from([1, 1e-2, 1e-6]),
    st.sampled_from(["reward", "cost"]),
)
def test_discounted_values_and_the_policy_are_within_the_error_of_the_best(seed, discount, precision, values):
    mdp = random_mdp(seed, discount, values=values)
    solution, totals = ValueIteration(precision=precision).solve(mdp), every_policys_worth(mdp)
    assert solution.error <= precision and solution.stopped == "precision"
    assert_within_its_error(mdp, solution, totals.max(axis=0) if values == "reward" else totals.min(axis=0))


def test_float32_is_used_only_where_it_can_prove_the_precision():
    planners = [ValueIteration(precision=p).solve(random_mdp(0, 0.9)).planner for p in (0.01, 1e-6)]
    assert "float32" in planners[0] and "float64" in planners[1]


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_without_a_discount_it_gives_the_best_total_or_names_a_state_that_has_none(seed):
    random = np.random.default_rng(seed)
    moves = np.where(
        random.random((3, 5, 1)) < 0.5,
        np.eye(5)[random.integers(5, size=(3, 5))],
        distributions(random, 3, 5, 5),
    )
    rewards = random.choice([0, 0, 0, -1, -2.5, 0.7], (3, 5))
    moves[:, 4], rewards[:, 4] = np.eye(5)[4], 0
    mdp = MDP(moves, rewards, 1)
    best = every_policys_worth(mdp).max(axis=0)
    if abs(best).max() > 1000:
        with pytest.raises(InputError, match="state . has no finite total") as caught:
            ValueIteration().solve(mdp)
        assert abs(best[int(str(caught.value).split("state ")[1][0])]) > 1000
    else:
        solution = ValueIteration().solve(mdp)
        assert solution.error <= 1e-6
        assert_within_its_error(mdp, solution, best, 1e-8)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([0.8, 1.0]))
def test_a_horizon_gives_the_best_of_all_sequences_of_policies(seed, horizon, discount):
    mdp = random_mdp(seed, discount, states=2)

    def total(policies):
        values = np.zeros(2)
        for moves, rewards in (chain(mdp, np.array(policy)) for policy in reversed(policies)):
            values = rewards + discount * moves @ values
        return values

    choices = list(itertools.product(*(np.flatnonzero(column) for column in mdp.allowed.T)))
    best = np.max([total(policies) for policies in itertools.product(choices, repeat=horizon)], axis=0)
    solution = ValueIteration(horizon=horizon).solve(mdp)
    np.testing.assert_allclose([solution.values, total(solution.policies)], [best, best], atol=1e-12)
    assert solution.error < 1e-12 and (solution.policy == solution.policies[0]).all()


@pytest.mark.parametrize("horizon", [None, 50])
def test_cut_short_the_error_is_still_true(horizon):
    ring = np.roll(np.eye(300), 1, axis=1)
    mdp = MDP([ring, ring.T], np.random.default_rng(0).random((2, 300)), 0.9999)
    hurried, best = (ValueIteration(time_limit=t, horizon=horizon).solve(mdp) for t in (1e-9, None))
    assert hurried.stopped == "time limit"
    assert 0.01 < abs(hurried.values - best.values).max() <= hurried.error


def test_a_discount_near_1_goes_over_to_policy_iteration():
    ring = np.roll(np.eye(500), 1, axis=1)
    mdp = MDP([ring, np.eye(500)], [np.eye(500)[0], np.full(500, 1e-4)], 0.99999)
    solution = ValueIteration().solve(mdp)
    assert "policy iteration" in solution.planner and solution.stopped == "precision"
    assert int(solution.planner.split()[0].replace(",", "")) < 10_000  # sweeps alone need millions
    assert_within_its_error(mdp, solution, 0.99999 ** (-np.arange(500) % 500) / (1 - 0.99999**500), 1e-8)


def test_a_precision_beyond_float64_ends_with_the_error_that_could_be_proved():
    for mdp in (random_mdp(1, 0.99), MDP([[[0.5, 0.5], [0, 1]]], [[1, 0]], 1)):
        solution = ValueIteration(precision=0).solve(mdp)
        assert solution.stopped == "rounding" and 0 < solution.error < 1e-9


def test_a_rare_ending_and_a_cheap_loop_do_not_take_millions_of_sweeps():
    wait, leave = [[1, 0], [0, 1]], [[1 - 1e-4, 1e-4], [0, 1]]
    solution = ValueIteration(precision=1e-4).solve(MDP([wait, leave], [[1e-6, 0], [1, 0]], 1, values="cost"))
    assert solution.values == pytest.approx([1e4, 0], abs=1e-4) and solution.policy[0] == 1
    assert int(solution.planner.split()[0].replace(",", "")) < 10_000


@pytest.mark.parametrize("discount", [0.9, 0.999])
def test_the_forest_and_long_rows_agree_with_pymdptoolbox(discount):
    toolbox = pytest.importorskip("mdptoolbox.example")
    from mdptoolbox.mdp import PolicyIteration

    moves, rewards = toolbox.forest(60)
    moves[1, ::20] = 1 / 60  # rows far longer than the others
    (peer := PolicyIteration(moves, rewards, discount)).run()
    solution = ValueIteration().solve(MDP([sparse.csr_matrix(m) for m in moves], rewards.T, discount))
    np.testing.assert_allclose(solution.values, peer.V, atol=1e-6)
    assert tuple(solution.policy) == peer.policy


def test_rewards_may_depend_on_the_next_state_in_any_form():
    random = np.random.default_rng(0)
    moves, rewards = distributions(random, 2, 3, 3), random.normal(size=(2, 3, 3))
    for form in (rewards, [sparse.csr_array(table) for table in rewards], lambda *where: rewards[where]):
        np.testing.assert_allclose(MDP(moves, form, 0.9).rewards, (moves * rewards).sum(axis=2))


def test_gymnasiums_frozen_lake_has_its_known_chance_of_success():
    gymnasium = pytest.importorskip("gymnasium")
    mdp = MDP.from_gymnasium(lake := gymnasium.make("FrozenLake-v1"))
    solution = ValueIteration().solve(mdp)
    assert solution.values[0] == pytest.approx(14 / 17, abs=1e-6)
    assert worth(mdp, solution.policy)[0] == pytest.approx(14 / 17, abs=1e-6)
    assert mdp.simulate(solution.policy, episodes=4000).mean() == pytest.approx(14 / 17, abs=0.02)
    for start in (0, np.eye(16)[0]):
        assert (MDP.from_gymnasium(lake.unwrapped.P, start=start).start == mdp.start).all()
    with pytest.warns(DataWarning, match="the table has no start"):
        assert MDP.from_gymnasium(lake.unwrapped.P).start == pytest.approx(1 / 17)
    # Its goal is no resting place in the table: only the flag ends an episode.
    cliff = ValueIteration().solve(MDP.from_gymnasium(gymnasium.make("CliffWalking-v1")))
    assert cliff.values[36] == pytest.approx(-13, abs=1e-6)


@pytest.mark.parametrize(
    "reward", ["R: stay : on : * 1", "R: stay : on : * : * 1", "R: stay : on\n5 1", "R: stay\n0 0\n0 1"]
)
def test_a_file_without_observations_is_an_mdp(run, tmp_path, reward):
    (path := tmp_path / "flip.mdp").write_text(FLIP + reward)
    solution = ValueIteration().solve(MDP.read(path))
    assert solution.values == pytest.approx([9, 10], abs=1e-6) and solution.policy.tolist() == [1, 0]
    printed = json.loads(run("solve", [str(path)], "--json").out)
    assert printed["upper"] - 1e-3 <= printed["lower"] <= 9 <= printed["upper"]
    assert "state off: flip" in run("solve", [str(path)]).out
    with pytest.raises(InputError, match="observations"):
        POMDP.read(path)


STAY, SWAP, NAMES = np.eye(2), np.eye(2)[::-1], {"state_names": ["home", "away"]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MDP([[[1, 0], [0.5, 0.4]]], [[0, 0]], 0.9, **NAMES), "action 0 in state 'away' sums to 0.9"),
        (lambda: MDP([[[1, 0], [1.5, -0.5]]], [[0, 0]], 0.9), "action 0 in state 1 holds -0.5"),
        (lambda: MDP([STAY], [[0, 0]], 0.9, [[True, False]], **NAMES), "state 'away' has no allowed action"),
        (lambda: MDP([STAY], [[0, np.nan]], 0.9), "reward of action 0 in state 1 is not a finite"),
        (lambda: MDP([STAY, SWAP], [[0, 0], [0, -np.inf]], 0.9), "action 1 in state 1 .* `allowed`"),
        (lambda: MDP([SWAP], [[0, -1e300]], 0.9), "larger units"),
        (lambda: MDP([STAY], [[0], [0]], 0.9), "actions first"),
        (lambda: MDP([STAY], [[0, -1]], 1, **NAMES), "state 'away' has no finite total.*no policy leads"),
        (lambda: MDP([STAY, SWAP], [[0, 1], [0, 0]], 1, **NAMES), "has no finite total.*come back"),
        (lambda: MDP([STAY, SWAP], [[0, 0], [1, -1]], 1, **NAMES), "state 'home' has no finite total"),
        (lambda: MDP.from_gymnasium({0: {0: [(1.0, 7, 0, False)]}}), "state 0 .* leads to no state"),
        (lambda: MDP.from_gymnasium("FrozenLake"), "env.unwrapped.P"),
    ],
)
def test_a_bad_model_names_its_state(make, message):
    with pytest.raises(InputError, match=message):
        ValueIteration().solve(make())

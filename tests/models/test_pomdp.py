import numpy as np
import pytest
from pomdps import distributions, random_pomdp, tiger, tree_value
from scipy import sparse

from pomdpcls._base.errors import InputError
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.rock_sample import rock_sample

STAY, SHOW = [np.eye(2)], [np.eye(2)]


def test_update_follows_bayes_rule_by_name_index_and_batch():
    model = tiger(action_names=["listen", "left", "right"], observation_names=["l", "r"])
    once = model.update(model.start, "listen", "l")
    np.testing.assert_allclose(once, [0.85, 0.15])
    batch = model.update([once, once, once], [0, 0, 1], ["l", "r", "l"])
    np.testing.assert_allclose(batch[:, 0], [0.85**2 / (0.85**2 + 0.15**2), 0.5, 0.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 0], 0, 1), "observation '1' is impossible after action '0'"),
        (([1, 0], -1, 0), "no action -1"),
        (([1, 0], 0, "growl"), "no observation 'growl'"),
        (([1, 0], 0.5, 0), "no action 0.5"),
        (([1, 0, 0], 0, 0), "needs 2 probabilities"),
        (([1, 1], 0, 0), "sums to 2"),
    ],
)
def test_a_bad_update_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        POMDP(STAY, SHOW, [[0, 0]]).update(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.eye(2)}, "one matrix for each action"),
        ({"transitions": sparse.eye_array(2)}, "one matrix for each action"),
        ({"transitions": [[[1, 0], [0.6, 0.5]]]}, r"row 1 of transitions\[0\] sums to 1.1"),
        ({"transitions": [[[1, 0], [1.5, -0.5]]]}, "-0.5, which is not a probability"),
        ({"observations": [[[1, 0], [np.nan, 1]]]}, "nan, which is not a probability"),
        ({"observations": [np.eye(3)]}, r"not \(1, 2, 2\) and \(1, 3, 3\)"),
        ({"rewards": [[0], [1]]}, r"rewards must have shape \(1, 2\)"),
        ({"rewards": [[0, np.inf]]}, "finite"),
        ({"rewards": lambda a, s, t, o: np.zeros(7)}, "broadcasts"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"start": [0.2, 0.2]}, "start sums to 0.4"),
        ({"start": np.eye(2)}, "one belief"),
        ({"state_names": ["a", "a"]}, "2 different names"),
    ],
)
def test_a_bad_model_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        POMDP(**{"transitions": STAY, "observations": SHOW, "rewards": [[0, 0]]} | change)


def test_every_form_of_reward_gives_its_expectation_for_dense_and_sparse_models():
    random = np.random.default_rng(0)
    moves, shown = distributions(random, 3, 4, 4), distributions(random, 3, 4, 2)
    for shape in [(3, 4), (3, 4, 4), (3, 4, 4, 2), (1, 1, 4), (3, 1, 1, 2)]:
        given = random.normal(size=shape)
        full = np.broadcast_to(given.reshape(shape + (1,) * (4 - len(shape))), (3, 4, 4, 2))
        expected = np.einsum("ast,ato,asto->as", moves, shown, full)
        np.testing.assert_allclose(POMDP(moves, shown, given).rewards, expected)
        matrices = ([sparse.coo_matrix(m) for m in table] for table in (moves, shown))
        np.testing.assert_allclose(POMDP(*matrices, lambda *at, full=full: full[at]).rewards, expected)


def test_simulation_averages_to_the_sum_over_all_histories():
    model = random_pomdp(1, 0.8)

    def policy(beliefs, step):
        return (np.argmax(beliefs * [1, 1.1, 1.2, 1.3], axis=-1) + step) % 3

    totals = model.simulate(policy, steps=5, episodes=40_000)
    assert totals.mean() == pytest.approx(tree_value(model, 5, policy), abs=4 * totals.std() / 200)


def test_simulation_pays_the_reward_of_the_outcome_that_happened():
    coin = POMDP([[[1.0]]], [[[0.5, 0.5]]], [[[[0, 10]]]])
    assert set(coin.simulate(lambda beliefs, step: 0, steps=1)) == {0, 10}


def test_the_usual_rock_sample_has_12545_states_and_one_move_from_each():
    model = rock_sample()
    assert model.shape == (13, 12_545, 2)
    assert all(matrix.nnz == 12_545 for matrix in model.transitions)


def test_rock_sample_equals_the_output_of_its_authors_generator(shared):
    theirs = POMDP.read(shared / "pomdp/rock_sample_4_4.pomdp")
    ours = rock_sample(4, [(3, 1), (2, 1), (1, 3), (1, 0)], half_distance=np.log(2))
    names = [f"s{x}{y}{f'{good:04b}'[::-1]}" for x in range(4) for y in range(4) for good in range(16)]
    order = [theirs.state_names.index(name) for name in [*names, "st"]]
    np.testing.assert_allclose(ours.start, theirs.start[order])
    np.testing.assert_allclose(ours.rewards, theirs.rewards[:, order])
    np.testing.assert_allclose(ours.observations, theirs.observations[:, order], atol=1e-6)
    for mine, reference in zip(ours.transitions, theirs.transitions, strict=True):
        assert (mine != reference[order][:, order]).nnz == 0

import numpy as np
import pytest
from pomdps import tiger
from scipy import sparse, stats

from pomdpcls import InputError
from pomdpcls.models import MDP, POMDP
from pomdpcls.models._pomdp import tables
from pomdpcls.solvers import AlphaVectors, ValueIteration

RANDOM = np.random.default_rng(0)
EITHER = {"left": 0.5, "right": 0.5}
TIGER = {
    "start": EITHER,
    "actions": ["listen", "left", "right"],
    "transition": lambda side, action: side if action == "listen" else EITHER,
    "observation": lambda action, side: (
        {heard: 0.85 if heard == side else 0.15 for heard in EITHER} if action == "listen" else EITHER
    ),
    "reward": lambda side, action, _: {"listen": -1, side: -100}.get(action, 10),
}


def assert_same(model, other):
    assert not any((a != b).nnz for a, b in zip(model.transitions, other.transitions, strict=True))
    for field in ("observations", "rewards", "start"):
        np.testing.assert_allclose(getattr(model, field), getattr(other, field))


def test_functions_give_the_model_that_arrays_give():
    model = POMDP.from_functions(**TIGER, discount=0.95)
    assert_same(model, tiger())
    assert model.state_names == model.observation_names == ("left", "right") and model.allowed is None


def test_a_gambler_meets_only_the_sums_that_his_stakes_can_reach():
    model = MDP.from_functions(
        start=2,
        actions=lambda held: range(2, min(held, 8 - held) + 1, 2) or ["stop"],
        transition=lambda held, stake: held if stake == "stop" else {held + stake: 0.4, held - stake: 0.6},
        reward=lambda held, stake, then: float(held < then == 8),
    )
    assert sorted(model.state_names) == list("02468")
    assert model.start @ ValueIteration().solve(model).values == pytest.approx(0.4**2, abs=1e-6)  # bold play


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transition": lambda *_: {"left": 0.7}}, r"transition\('left', 'listen'\) gave .* sums to 0.7"),
        ({"transition": lambda *_: None}, r"transition\('left', 'listen'\) gave None"),
        ({"observation": lambda *_: {1: -1, 2: 2}}, r"observation\('listen', 'left'\) .* no probability"),
        ({"observation": lambda *_: RANDOM.normal()}, r"observation\('listen', 'left'\) .* draws a sample"),
        ({"observation": lambda _, side: side if RANDOM.random() < 0.95 else "?"}, "draws a sample"),
        ({"transition": lambda *_: {RANDOM.choice(list(EITHER)): 1}}, "transition.* draws a sample"),
        ({"reward": lambda *_: RANDOM.normal()}, "draws a sample; give the mean"),
        ({"observation": lambda *_: stats.norm(0, 1)}, "a distribution; give a dict"),
        ({"start": stats.bernoulli(0.5)}, "a distribution; give a dict"),
        ({"reward": lambda *_: -np.inf}, "no finite number; to forbid an action"),
        ({"reward": lambda *_: "5"}, r"reward\('left', 'listen', 'left'\) gave '5'"),
        ({"start": ["left", "right"]}, "start gave .* a dict"),
        ({"actions": lambda side: []}, "state 'left' has no action"),
        ({"observation": lambda *_: {1: 0.5, "1": 0.5}}, "1 and '1' differ, but have the same name"),
        ({"start": 0, "transition": lambda count, _: count + 1, "observation": lambda *_: 0}, "size limit"),
    ],
)
def test_a_mistake_names_the_call(monkeypatch, changes, message):
    monkeypatch.setattr(tables, "MAX_NAMES", 100)
    with pytest.raises(InputError, match=message):
        POMDP.from_functions(**TIGER | changes)


def screening(positive, negative, actions=("test",)):
    """A positive result leaves a chance of 9 in 11 of being ill. Each action earns its place in the list."""
    seen = {"ill": {positive: 0.9, negative: 0.1}, "well": {positive: 0.2, negative: 0.8}}
    functions = (
        lambda state, _: state,
        lambda _, state: seen[state],
        lambda _, action, __: actions.index(action),
    )
    return POMDP.from_functions({"ill": 0.5, "well": 0.5}, actions, *functions)


@pytest.mark.parametrize(
    ("positive", "negative"),
    [(True, False), ((1, "a"), (0, "a")), (2.5, 0.5), (1.0, 0.0), (7, -1), (0, 1), (frozenset("a"), b"b")],
)
def test_any_hashable_name_is_taken_as_it_was_given(positive, negative):
    model = screening(positive, negative, [("look", 1)])
    assert model.update(model.start, ("look", 1), positive)[0] == pytest.approx(9 / 11)
    both = model.update([model.start] * 2, [("look", 1)] * 2, [negative, positive])
    assert both[:, 0] == pytest.approx([1 / 9, 9 / 11])


@pytest.mark.parametrize("names", [(1, 0), (True, False), (1.0, 0.0), (1, 2)])
@pytest.mark.parametrize("given", [1, np.int64(1), [1], np.array([1])], ids=repr)
def test_a_number_that_is_one_results_name_and_anothers_index_is_refused(names, given):
    model = screening(*names)
    with pytest.raises(InputError, match="1 may be the observation named .*, or the index of"):
        model.update(model.start, "test", given)
    assert model.update(model.start, "test", str(names[0]))[0] == pytest.approx(9 / 11)


def test_a_solvers_policy_gives_indices_and_a_users_must_leave_no_doubt():
    model = screening("+", "-", [1, 2, 30])
    assert model.simulate(AlphaVectors(np.zeros((1, 2)), np.array([1])), steps=1, episodes=1) == [1]
    assert [model.simulate(lambda *_, a=a: a, steps=1, episodes=1)[0] for a in ("1", 30)] == [0, 2]
    with pytest.raises(InputError, match="1 may be the action named '1', or the index of '2'"):
        model.simulate(lambda *_: 1, steps=1)


@pytest.mark.parametrize("form", [list, np.array, sparse.csr_array])
def test_sparse_rewards_and_one_observation_matrix_stand_for_the_full_arrays(form):
    moves, hearing = tiger().transitions, [[0.85, 0.15], [0.15, 0.85]]
    rewards = np.arange(12.0).reshape(3, 2, 2) % 5
    listed = list(map(sparse.csr_array, rewards))
    assert_same(POMDP(moves, form(hearing), listed), POMDP(moves, [hearing] * 3, rewards))
    np.testing.assert_allclose(MDP(moves, listed).rewards, MDP(moves, rewards).rewards)

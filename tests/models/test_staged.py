"""Models that change with time, and what any policy earns in a model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import (
    TIGER_VALUE,
    endless_value,
    puzzle,
    random_pomdp,
    random_staged,
    staged_outcomes,
    staged_value,
    tiger,
    tree_value,
)

from pomdpcls import DataWarning, InputError
from pomdpcls.models import POMDP
from pomdpcls.models._pomdp import evaluation
from pomdpcls.models._pomdp.stored import same_model
from pomdpcls.solvers import PointBased

NAMES = {"action_names": ["listen", "left", "right"], "observation_names": ["roar left", "roar right"]}


def by_first_state(beliefs, step):
    return (beliefs[:, 0] > 0.3 + 0.1 * step).astype(int)


@given(st.integers(0, 1000), st.booleans())
def test_evaluation_of_a_staged_model_is_the_sum_over_all_histories(seed, before):
    model = random_staged(seed, before=before)
    found = model.evaluate(by_first_state)
    assert (found.value, found.error) == (pytest.approx(staged_value(model, by_first_state), abs=1e-12), 0)


@pytest.mark.parametrize("before", [False, True])
def test_simulated_runs_and_logs_agree_with_the_exact_value_and_counts(before):
    model = random_staged(5, 4, before, discount=1)
    found, totals = model.evaluate(by_first_state), model.simulate(by_first_state, episodes=20_000)
    assert totals.mean() == pytest.approx(found.value, abs=4 * totals.std() / 20_000**0.5)
    logs = model.rollouts(by_first_state, episodes=20_000)
    assert (
        list(logs) == ["episode", "step", "action", "observation", "reward", "state"] and len(logs) == 80_000
    )
    uses = logs[logs["state"] != "2"]["action"].value_counts() / 20_000
    assert dict(uses) == pytest.approx(found.counts, abs=0.04) and sum(found.counts.values()) < 4
    assert (
        logs["reward"] == model.rewards[logs["step"], logs["action"].cat.codes, logs["state"].cat.codes]
    ).all()


@pytest.mark.parametrize("before", [False, True])
def test_an_update_uses_its_own_steps_tables(before):
    model = random_staged(5, before=before)
    joint = staged_outcomes(model, 2, model.start, 1)
    seen = joint.sum(axis=1).argmax()
    np.testing.assert_allclose(model.update(model.start, 1, seen, 2), joint[seen] / joint[seen].sum())
    with pytest.raises(InputError, match="the step must be a whole number from 0 to 2"):
        model.update(model.start, 1, seen)


def test_a_table_that_never_changes_may_lack_the_step_and_rewards_may_follow_the_move():
    plain, rewards = random_pomdp(1, 0.9), np.random.default_rng(0).normal(size=(3, 4, 4, 2))
    moves = np.array([matrix.toarray() for matrix in plain.transitions])
    staged = POMDP.staged(moves, plain.observations, np.array([rewards] * 3), 0.9, plain.start)
    whole = POMDP(moves, plain.observations, rewards, 0.9, plain.start)
    assert staged_value(staged) == pytest.approx(tree_value(whole, 3))


@pytest.mark.parametrize("before", [False, True])
def test_a_saved_model_is_the_same_model(tmp_path, before):
    (model := random_staged(2, before=before, values="cost", state_names="abc")).save(tmp_path / "model")
    assert same_model(copy := POMDP.read(tmp_path / "model"), model) and copy.state_names == ("a", "b", "c")
    (barred := puzzle(8, 0.9, bars=0.2)).save(tmp_path / "model")
    assert same_model(POMDP.read(tmp_path / "model"), barred)


def test_a_staged_model_is_written_as_a_plain_one_of_the_same_value(tmp_path):
    (model := random_staged(4)).write(tmp_path / "flat.pomdp")
    assert tree_value(POMDP.read(tmp_path / "flat.pomdp"), 4) == pytest.approx(staged_value(model))
    with pytest.raises(InputError, match="use save"):
        random_staged(4, before=True).write(tmp_path / "flat.pomdp")


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (
            0,
            lambda t: t * [[[[1]]], [[[0.5]]], [[[1]]]],
            "transitions for step 1, action '0', state '0' sums to 0.5",
        ),
        (1, lambda t: t * np.nan, "observations for step 0.* holds nan"),
        (1, lambda t: t[:2], "transitions has 3 steps, observations 2"),
        (1, lambda t: t[:, :1], r"observations must be \(steps, 2, 3"),
        (2, lambda t: t + [[[0]], [[0]], [[np.inf]]], "one of step 2 is not"),
        (0, lambda t: np.broadcast_to(t[0], (10_001, 2, 3, 3)), "10001 steps"),
    ],
)
def test_a_bad_table_is_refused_with_its_step(table, change, message):
    model = random_staged(0)
    tables = [model.transitions, model.observations, model.rewards]
    tables[table] = change(tables[table])
    with pytest.raises(InputError, match=message):
        POMDP.staged(*tables)


def test_tigers_policy_is_evaluated_exactly_for_ever():
    found = tiger(**NAMES).evaluate(PointBased().solve(tiger()))
    assert (found.value, found.error) == (pytest.approx(TIGER_VALUE, abs=1e-6), 0)
    assert sum(found.counts.values()) == pytest.approx(20) and found.counts["left"] == pytest.approx(
        found.counts["right"]
    )


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_a_model_with_views_is_evaluated_as_its_chain_of_beliefs_is(seed):
    model = puzzle(seed, 0.8, views="ab")

    def policy(beliefs, step):
        return np.argmax(beliefs + 1e-6 * np.arange(6), axis=-1) % 4

    assert model.evaluate(policy).value == pytest.approx(endless_value(model, policy), abs=1e-8)


def test_past_its_room_the_estimate_is_unbiased_and_its_error_is_true(monkeypatch):
    random = np.random.default_rng(0)
    model = POMDP(
        random.dirichlet([1] * 3, (2, 3)), random.dirichlet([1] * 3, (2, 3)), random.normal(size=(2, 3)), 0.9
    )
    exact = model.evaluate(by_first_state, steps=7)
    monkeypatch.setattr(evaluation, "_MOST_EXACT", 9)
    monkeypatch.setattr(evaluation, "_SAMPLE", 8)
    runs = [model.evaluate(by_first_state, steps=7, seed=seed) for seed in range(40)]
    scores = np.array([(run.value - exact.value) / run.error for run in runs])
    assert exact.error == 0 and abs(scores.mean()) < 0.5 and 0.65 < scores.std() < 1.4


def test_a_policy_that_acts_at_random_is_not_called_exact():
    random = np.random.default_rng(0)
    found = tiger().evaluate(lambda beliefs, step: random.integers(3, size=len(beliefs)), steps=1)
    assert found.error > 0 and found.value == pytest.approx(-91 / 3, abs=4 * found.error)


def test_a_policy_keeps_its_own_beliefs_in_a_world_that_orders_things_otherwise():
    own, order = tiger(**NAMES), [2, 0, 1]
    world = POMDP(
        [own.transitions[a] for a in order],
        own.observations[order][:, ::-1, ::-1],
        own.rewards[order, ::-1],
        0.95,
        action_names=["Right", "Listen", "Left"],
        observation_names=["roar_right", "roar_left"],
    )
    policy = PointBased().solve(own).policy
    assert (
        world.evaluate(policy, believed=own).value == pytest.approx(TIGER_VALUE)
        and world.evaluate(policy).value < 0
    )
    assert world.rollouts(policy, 5, 1, believed=own)["action"].tolist() == ["Listen"] * 5


def test_a_believer_in_sharper_ears_earns_what_its_rule_earns():
    moves, afresh = tiger().transitions, np.full((2, 2), 0.5)
    sharp = POMDP(moves, [np.eye(2), afresh, afresh], tiger().rewards, 0.95)
    found = tiger().evaluate(PointBased().solve(sharp).policy, believed=sharp)
    assert found.value == pytest.approx((-1 + 0.95 * (8.5 - 15)) / (1 - 0.95**2))


def test_models_that_share_no_names_are_refused_and_a_strange_observation_is_pointed_out():
    policy, own = PointBased().solve(tiger()).policy, tiger(**NAMES)
    with pytest.raises(InputError, match="no action of the same name"):
        tiger(action_names="xyz").evaluate(policy, believed=own)
    with pytest.warns(DataWarning, match="no observation 'purr'"):
        tiger(observation_names=["roar left", "purr"]).evaluate(policy, believed=own, steps=3)
    with pytest.raises(InputError, match="give the model on which it was planned as `believed`"):
        random_pomdp(0, 0.9).evaluate(policy)

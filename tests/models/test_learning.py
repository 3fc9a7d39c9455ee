"""POMDPs that are learned from logs."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pomdps import random_pomdp

from pomdpcls import DataWarning, InputError
from pomdpcls.models import POMDP
from pomdpcls.solvers import PointBased

WEAR = [[0.9, 0.1], [0, 1]]
PUMP = POMDP(
    [WEAR, [[1, 0], [0.9, 0.1]]],
    [[0.8, 0.2], [0.3, 0.7]],
    [[5, -2], [-6, -9]],
    0.9,
    [1, 0],
    action_names=["run", "mend"],
    observation_names=["quiet", "loud"],
)


def logs_of(model, episodes, steps, noise=3.0, seed=0):
    random = np.random.default_rng(seed)
    logs = model.rollouts(
        lambda b, _: random.integers(model.shape[0], size=len(b)), episodes, steps, seed=seed
    )
    return logs.assign(reward=logs["reward"] + random.normal(0, noise, len(logs)))


@cache
def fitted(episodes=200, steps=40, noise=3.0):
    return POMDP.fit(logs_of(PUMP, episodes, steps, noise).drop(columns="state"), 2, 0.9)


@pytest.mark.parametrize("case", [(200, 40, 3.0), (1, 8000, 3.0), (200, 40, 0.0)])
def test_the_tables_are_recovered_from_short_episodes_one_long_one_or_exact_rewards(case):
    model = fitted(*case)
    assert (model.action_names, model.observation_names) == (("run", "mend"), ("quiet", "loud"))
    for found, true in zip(model.transitions, PUMP.transitions, strict=True):
        np.testing.assert_allclose(found.toarray(), true.toarray(), atol=0.06)
    np.testing.assert_allclose(model.observations, PUMP.observations, atol=0.2)
    np.testing.assert_allclose(model.rewards, PUMP.rewards, atol=0.6)
    np.testing.assert_allclose(model.reward_deviations, case[2], atol=0.5)
    assert (model.start[0] > 0.9 or case[0] == 1) and model.tries.sum() == pytest.approx(8000)


def test_the_bic_finds_the_number_of_states_and_held_out_logs_agree():
    logs, others = logs_of(PUMP, 100, 40), logs_of(PUMP, 100, 40, seed=1)
    model = POMDP.fit(logs, restarts=3)
    assert model.shape[1] == 2 and model.score(others) == pytest.approx(PUMP.score(others), abs=0.005)
    assert model.score(others, rewards=True) > POMDP.fit(logs, 1).score(others, rewards=True) + 0.05


def test_scores_and_smoothed_states_are_sums_over_all_paths_with_gaps_and_mixed_episodes():
    model = random_pomdp(3, 0.9, states=3)
    logs = logs_of(model, 2, 3).sort_values("step")
    logs.loc[1, "observation"] = None
    total, smoothed = 0.0, pd.DataFrame(0.0, logs.index, range(3))
    for _, rows in logs.groupby("episode"):
        for path in itertools.product(range(3), repeat=4):
            chance = model.start[path[0]]
            for t, (a, o) in enumerate(
                zip(rows["action"].cat.codes, rows["observation"].cat.codes, strict=True)
            ):
                chance *= model.transitions[a][path[t], path[t + 1]] * (
                    1 if o < 0 else model.observations[a, path[t + 1], o]
                )
            smoothed.loc[rows.index] += chance * np.eye(3)[list(path[:3])]
        total += np.log(smoothed.loc[rows.index[0]].sum())
    assert model.score(logs) == pytest.approx(total / 6)
    np.testing.assert_allclose(model.smooth(logs), smoothed.div(smoothed.sum(axis=1), axis=0), atol=1e-12)


def test_numeric_observations_become_intervals_that_take_numbers_even_from_a_file(tmp_path):
    logs = logs_of(PUMP, 200, 40)
    after = logs.groupby("episode")["state"].shift(-1).astype(float)
    logs["observation"] = np.random.default_rng(0).normal(2 * after - 0.5, 1)  # the last of each is a gap
    POMDP.fit(logs, 2, 0.9).write(tmp_path / "pump.pomdp")
    model = POMDP.read(tmp_path / "pump.pomdp")
    assert model.observation_names[0].startswith("below_-") and np.isfinite(model.score(logs))
    # Halfway between the means a reading says nothing.
    assert (
        model.update([1, 0], "run", 0.5)[1] == pytest.approx(0.1, abs=0.04)
        and model.update([1, 0], "run", 3)[1] > 0.7
    )


def test_an_action_that_was_hardly_or_never_tried_is_pointed_out():
    logs = PUMP.rollouts(lambda b, step: "mend" if step == 0 else "run", 25, 60)
    with pytest.warns(DataWarning, match=r"hardly tried .*'mend' in s1 \(\d+ times\).*will exploit"):
        POMDP.fit(logs, 2)
    with pytest.warns(DataWarning, match="never tried 'mend'"):
        assert POMDP.fit(logs[logs["step"] > 0], 2).action_names == ("run",)


def test_spellings_and_column_names_as_people_type_them_give_the_same_model():
    logs = logs_of(PUMP, 30, 20).astype({"action": str, "observation": str})
    typed = logs.rename(columns=str.title).assign(
        Step=2 * logs["step"] + 1, Episode="pump " + logs["episode"].astype(str)
    )
    typed.loc[::7, "Action"] = " " + typed["Action"].str.upper()
    first, second = POMDP.fit(logs, 1), POMDP.fit(typed, 1)
    assert first.action_names == second.action_names == ("mend", "run")
    np.testing.assert_array_equal(first.rewards, second.rewards)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("step", 0, "row 7, column 'step': step 0 comes after step 1, so the episode is out of order"),
        ("step", 1, "row 7, column 'step': step 1 comes again"),
        ("step", None, "row 7, column 'step': the step is missing"),
        ("action", None, "row 7, column 'action': the action is missing"),
        ("episode", None, "row 7, column 'episode': the episode is missing"),
        ("reward", "ten", "row 7, column 'reward': 'ten' is not a number"),
    ],
)
def test_a_fault_in_the_logs_names_its_row(column, value, message):
    logs = logs_of(PUMP, 4, 5).astype(object)
    logs.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        POMDP.fit(logs, 1)


def test_a_skipped_step_a_missing_column_and_a_strange_observation_are_named():
    logs = logs_of(PUMP, 4, 5)
    with pytest.raises(InputError, match="row 8, column 'step': step 3 follows step 1"):
        POMDP.fit(logs.drop(7), 1)
    with pytest.raises(InputError, match="no column 'reward'"):
        POMDP.fit(logs.drop(columns="reward"), 1)
    with pytest.raises(InputError, match="row 0, column 'observation': the model has no 'bang'"):
        PUMP.score(logs.assign(observation="bang"))


@pytest.mark.slow
def test_a_plan_from_the_machines_noisy_logs_earns_98_per_cent_of_the_optimum(shared):
    machine = POMDP.read(shared / "cases/machine.pomdp")
    learned, solver = POMDP.fit(logs_of(machine, 400, 50, 6, seed=7), 3), PointBased(precision=0.02)
    assert (
        machine.evaluate(solver.solve(learned), believed=learned).value > 0.98 * solver.solve(machine).upper
    )

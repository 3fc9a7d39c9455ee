"""From logs to a decision, and staged models, on the command line."""

import io
import json

import numpy as np
import pytest
from commands import run_fixture  # noqa: F401
from pomdps import random_staged, staged_value

from pomdpcls.models import POMDP

PUMP = POMDP(
    [[[0.9, 0.1], [0, 1]], [[1, 0], [0.9, 0.1]]],
    [[0.8, 0.2], [0.3, 0.7]],
    [[5, -2], [-6, -9]],
    0.9,
    [1, 0],
    action_names=["keep_running", "mend"],
    observation_names=["quiet", "loud"],
)


@pytest.fixture
def logs():
    random = np.random.default_rng(0)
    table = PUMP.rollouts(lambda beliefs, step: random.integers(2, size=len(beliefs)), 60, 30).drop(
        columns="state"
    )
    return table.assign(
        action=table["action"].str.replace("_", " "),
        reward=(table["reward"] + random.normal(size=1800)).round(2),
    )


def test_a_spreadsheets_logs_become_a_policy_that_is_scored_in_the_true_model(run, logs, tmp_path):
    text = logs.rename(columns=str.title).to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "logs.csv").write_text(f"Pump logs\n\n{text}")
    PUMP.write("true.pomdp")
    ran = run("learn logs.csv -o pump.pomdp --states 2 --discount 0.9 --held-out logs.csv")
    assert ran.status == 0 and "Learned 2 hidden states from 1,800 steps" in ran.out and not ran.err
    assert POMDP.read("pump.pomdp").action_names == PUMP.action_names
    best = json.loads(run("solve true.pomdp --json").out)["lower"]
    run("solve pump.pomdp -o pump.solution")
    found = json.loads(
        run("simulate true.pomdp pump.solution --believed --exact --json --logs new.csv --episodes 3").out
    )
    assert found["mean"] == pytest.approx(best, rel=0.02) and sum(found["counts"].values()) == pytest.approx(
        10, abs=0.01
    )
    assert len((tmp_path / "new.csv").read_text().splitlines()) == 301


def test_a_column_of_costs_gives_a_cost_model_and_a_fault_names_the_files_row(run, logs):
    logs.rename(columns={"reward": "cost"}).to_csv("costs.csv", index=False)
    assert json.loads(run("learn costs.csv -o pump.model --states 2 --json").out)["states"] == 2
    assert (
        POMDP.read("pump.model").values == "cost"
        and POMDP.read("pump.model").action_names[0] == "keep running"
    )
    logs.iloc[[0, 2, 1, 3]].to_csv("bad.csv", index=False)
    ran = run("learn bad.csv")
    assert ran.status == 2 and "bad.csv: row 4, column 'step': step 1 comes after step 2" in ran.err


def test_a_staged_model_is_solved_shown_simulated_and_asked(run, monkeypatch, tmp_path):
    (model := random_staged(1, before=True, action_names=["wait", "screen"], state_names="abc")).save(
        "ages.model"
    )
    solved = json.loads(run("solve ages.model -o ages.solution --method exact --json").out)
    assert solved["lower"] == pytest.approx(staged_value(model))
    assert json.loads(run("simulate ages.model ages.solution --exact --json").out)["mean"] == pytest.approx(
        solved["lower"]
    )
    assert "[step 1: " in run("show ages.solution").out
    table = run("show ages.solution --threshold screen --risk b").out.splitlines()
    assert table[1].split() == ["step", "from", "to"] and {line.split()[0] for line in table[2:]} == {
        "0",
        "1",
        "2",
    }
    assert (
        run("show ages.solution --threshold screen --risk b -o risks.svg").status
        == run("show ages.solution -o all.svg").status
        == 0
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("0\n1\n2\n" * 3))
    asked = run("ask ages.solution").out
    assert "Step 2: " in asked and asked.endswith("The run has ended.\n")
    limit = json.loads(run("solve ages.model --limit screen=0.3 --json").out)["limits"]["screen"]
    assert limit["uses"] <= limit["most"] == 0.3
    assert "an action and a number" in run("solve ages.model --limit screen").err

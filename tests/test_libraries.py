"""A short pass through every library that we depend on. CI repeats it on the newest and on the oldest."""

import json
from pathlib import Path

import pytest
from commands import run_fixture  # noqa: F401

from pomdpcls import data
from pomdpcls.models import rock_sample

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::FutureWarning")]


def ran(run, command):
    done = run(command)
    assert done.status == 0 and "Warning" not in done.err, done.err
    return done.out


def test_from_a_workbook_to_a_protocol_and_its_verdicts(run):
    X, y, costs = data.load("pima")
    X.assign(diagnosis=y).to_excel("cases.xlsx", index=False)
    assert "glucose" in ran(run, "costs cases.xlsx")
    costs.write("costs.toml")
    ran(run, "fit cases.xlsx --costs costs.toml --cv 0 -o clinic.policy")
    ran(run, "show clinic.policy -o protocol.png")
    assert Path("protocol.png").read_bytes().startswith(b"\x89PNG")
    assert len(ran(run, "predict clinic.policy cases.xlsx").splitlines()) == len(X) + 1
    untested = min(
        y.map({true: row.get(said, 0) for true, row in costs.outcomes.items()}).mean() for said in set(y)
    )
    assert json.loads(ran(run, "evaluate clinic.policy cases.xlsx --json"))["total_cost"] < untested


def test_a_comparison_with_its_report(run):
    found = json.loads(ran(run, "compare --method rdbc,voi-l --splits 2 --quick --report report.html --json"))
    dearest = max(figures["total_cost"] for figures in found["methods"].values())
    assert dearest < min(figures["total_cost"] for figures in found["baselines"].values())
    assert "<svg" in Path("report.html").read_text(encoding="utf-8")


def test_solving_a_pomdp(run):
    rock_sample(2, [(1, 0)]).write("rocks.pomdp")
    found = json.loads(ran(run, "solve rocks.pomdp --json"))
    assert 0 < found["lower"] <= found["upper"] <= found["lower"] + 0.001

"""The commands that take what `solve` and `fit --save-model` stored."""

import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import run_fixture  # noqa: F401
from pomdps import TIGER_VALUE, tiger, tree_value

from pomdpcls import CostSpec
from pomdpcls.models import RDBC
from pomdpcls.solvers import PBVI

SAMPLES = Path(__file__).parents[1] / "samples"
NAMES = {"action_names": ["listen", "open-left", "open-right"], "observation_names": ["left", "right"]}
FLIP = "discount: 0.9\nstates: off on\nactions: stay flip\n"
FLIP += "T: stay identity\nT: flip\n0 1\n1 0\nR: stay : on : * 1\n"


def figures(run, line):
    ran = run(line, "--json")
    assert ran.status == 0, ran.err
    return json.loads(ran.out)


def test_a_stored_horizon_earns_in_simulation_what_solve_promised(run):
    tiger().write("tiger.pomdp")
    Path("ends.txt").write_text("8\n-2\n")
    best = tree_value(tiger(1), 4, ends=np.array([8, -2]))
    line = "solve tiger.pomdp --discount 1 --horizon 4 --terminal-values ends.txt -o plan"
    assert figures(run, line)["lower"] == pytest.approx(best, abs=1e-3)
    earned = figures(run, "simulate tiger.pomdp plan --episodes 20000")
    assert abs(earned["mean"] - best) < 4 * earned["error"] < 0.4
    assert "holds the first of 4 steps alone" in run(line, "--alpha first.alpha").err


def test_our_policy_and_sarsops_are_shown_and_followed_in_the_models_names(run, monkeypatch):
    tiger(**NAMES).write("tiger.pomdp")
    run("solve tiger.pomdp -o ours --sarsop theirs.policy")
    for policy in ("ours", "theirs.policy --model tiger.pomdp"):
        assert "4. open-right   [state 0 (97%), state 1 (3%)]" in run("show", policy).out
        monkeypatch.setattr("sys.stdin", io.StringIO("right\nback\nmiddle\nLEFT\nleft\n"))
        said = run("ask", policy).out
        assert "'middle' is none of the choices" in said and said.split("Action: ")[-1].startswith(
            "open-right"
        )
    again = figures(run, "solve tiger.pomdp --start ours --time-limit 1e-9")
    assert again["lower"] == pytest.approx(TIGER_VALUE, abs=1e-3)
    assert "give --model MODEL" in run("show theirs.policy").err


def test_an_mdps_policy_is_stored_shown_simulated_and_followed(run, monkeypatch):
    Path("flip.mdp").write_text(FLIP)
    run("solve flip.mdp -o plan")
    assert "state off: flip (9)" in run("show plan").out
    assert figures(run, "simulate flip.mdp plan")["mean"] == pytest.approx(9.5, abs=0.07)
    monkeypatch.setattr("sys.stdin", io.StringIO("off\non\n"))
    assert [part.split()[0] for part in run("ask plan").out.split("Action: ")[1:]] == ["flip", "stay"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate flip.mdp tiger-1.solution", "one is for a POMDP and the other for an MDP"),
        ("simulate tiger.pomdp barred-1.solution", "the policy is for another model"),
        ("simulate tiger.pomdp tree-3.policy", "this is a policy file"),
        ("predict tiger-1.solution pima", "this is a pomdp-solution file"),
        ("show tiger-1.solution --costs c.toml", "--costs does not apply"),
        ("solve tiger.pomdp --discount 2", "discount must be from 0 to 1"),
        ("solve tiger.pomdp --horizon 2 --terminal-values flip.mdp", "flip.mdp, line 1: expected a number"),
        ("fit pima --save-model m", "only an RDBC can be saved"),
    ],
)
def test_a_mistake_names_its_cause(run, line, message):
    tiger().write("tiger.pomdp")
    Path("flip.mdp").write_text(FLIP)
    ran = run([str(SAMPLES / word) if (SAMPLES / word).exists() else word for word in line.split()])
    assert ran.status == 2 and message in " ".join(ran.err.split())


def test_a_fitted_rdbc_is_saved_summarised_drawn_and_planned_on_at_other_prices(run):
    rows = ["high,ill"] * 30 + ["low,ill"] * 10 + ["high,well"] * 12 + ["low,well"] * 108
    Path("cases.csv").write_text("\n".join(["$fever$,class", *rows]))
    for price in (1, 3):
        CostSpec({"$fever$": price}, {"ill": {"well": 50}, "well": {"ill": 20}}).write(f"{price}.toml")
    first = figures(run, "fit cases.csv --costs 1.toml --method naive-bayes --save-model m")
    assert "ill: 25% of cases, in 1 state" in (text := run("show m").out) and "low (90%)" in text
    run("show m -o m.svg")
    assert "$fever$" in "".join(ElementTree.parse("m.svg").getroot().itertext())
    later = figures(run, "plan m --costs 3.toml -o dearer")["expected_cost"]
    assert later == pytest.approx(first["expected_cost"] + 2)
    assert later == pytest.approx(PBVI().solve(RDBC.load("m"), CostSpec.read("3.toml")).expected_cost)
    assert "Order $fever$ (3.00)" in run("show dearer").out

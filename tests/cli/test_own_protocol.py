"""A written protocol in every command."""

import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_fixture  # noqa: F401
from protocols import GUIDELINE

from pomdpcls import CostSpec, DiagnosisClassifier, Policy, compare, data, frontier
from pomdpcls.experiments import replicas

X, Y, COSTS = data.load("hypothyroid")
ROUND = """
[both]
order = ["TSH", "FTI"]
rules = [{ when = "TSH", at_most = 6, then = "negative" }, { when = "FTI", below = 65, then = "hypothyroid" }]
otherwise = "negative"
unavailable = "negative"
"""


@pytest.fixture(autouse=True)
def files(run):
    Path("g.toml").write_text(GUIDELINE)
    Path("round.toml").write_text(ROUND)
    COSTS.write("costs.toml")
    slow = {"TSH": COSTS.tests["TSH"] | {"wait": 4}, "FTI": COSTS.tests["FTI"] | {"wait": 24}}
    CostSpec(COSTS.tests | slow, COSTS.outcomes, COSTS.groups, waiting=0.5).write("slow.toml")


def test_it_is_shown_drawn_run_and_exported(run):
    assert "├─ TSH > 6: go to confirm\n" in run("show g.toml --costs costs.toml").out
    assert "147 + 230" in run("show g.toml --data hypothyroid").out
    for command in (
        "show g.toml -o g.svg",
        "show g.toml --data hypothyroid -o h.svg",
        "export g.toml -o g.json",
    ):
        assert run(command, "--costs costs.toml").status == 0
    assert "decide hypothyroid" in Path("g.svg").read_text()
    table = pd.read_csv(io.StringIO(run("predict g.toml hypothyroid").out))
    assert table["prediction"].tolist() == Policy.load("g.toml", COSTS).predict(X).tolist()
    refused = run("show g.toml")
    assert (refused.status, "g.toml" in refused.err, "--costs" in refused.err) == (2, True, True)


def test_two_protocols_are_compared_case_by_case(run):
    X.assign(id=X.index + 100, diagnosis=Y).to_csv("cases.csv", index=False)
    command = (
        "evaluate g.toml cases.csv --costs slow.toml --against round.toml --by sex --keep id -o parted.csv"
    )
    found, alone = (
        json.loads(run(command, "--json").out),
        json.loads(run("evaluate round.toml cases.csv --costs slow.toml --json").out),
    )
    assert found["difference"] == pytest.approx(found["total_cost"] - alone["total_cost"])
    assert found["difference_interval"][0] < found["difference"] < found["difference_interval"][1] < 0
    assert alone["wait"] == pytest.approx(np.maximum(4 * X["TSH"].notna(), 24 * X["FTI"].notna()).mean())
    assert alone["total_cost"] == pytest.approx(
        alone["test_cost"] + alone["outcome_cost"] + 0.5 * alone["wait"]
    )
    assert found["sensitivity"]["hypothyroid"] == found["specificity"]["negative"] == 141 / 151
    assert sum(part["cases"] for part in found["subgroups"].values()) == len(X)
    parted = pd.read_csv("parted.csv")
    assert len(parted) == len(found["parted"]) > 0 and (parted["id"] == parted["row"] + 98).all()
    text = " ".join(run(command).out.split())
    assert "g.toml is cheaper than round.toml" in text and "a mean wait of" in text


def test_a_stored_policy_is_rescored_and_its_flattery_is_named(run):
    run("fit hypothyroid --method voi-l -o p")
    dearer = {name: test | {"cost": 2 * test["cost"]} for name, test in COSTS.tests.items()}
    CostSpec(dearer, COSTS.outcomes, {"blood": 12}).write("dear.toml")
    plain, dear = (
        json.loads(run("evaluate p hypothyroid --json", more).out) for more in ("", "--costs dear.toml")
    )
    assert (dear["test_cost"], dear["outcome_cost"]) == pytest.approx(
        (2 * plain["test_cost"], plain["outcome_cost"])
    )
    assert "weighted to 20% hypothyroid" in run("evaluate p hypothyroid --prevalence hypothyroid=20%").out
    for command in "evaluate", "what-if":
        assert "If p was learned from these cases" in run(command, "p hypothyroid --against g.toml").out


def test_too_few_errors_for_an_interval_are_named(run):
    X.assign(diagnosis=Y)[:200].to_csv("few.csv", index=False)
    assert "Intervals of cost rest on the errors" in " ".join(
        run("evaluate g.toml few.csv --costs costs.toml").out.split()
    )


def test_what_if_names_the_price_at_which_the_choice_turns(run):
    Path("ranges.toml").write_text("[waiting]\ncost = [0, 30]\n[tests]\nFTI = [0, 30]")
    command = "what-if g.toml hypothyroid --against round.toml --costs slow.toml --ranges ranges.toml"
    found = json.loads(run(command, "--json -o tornado.png").out)
    assert [row["figure"] for row in found["figures"]] == ["cost of waiting", "price of FTI"]
    assert found["probability"] > 0.99 and Path("tornado.png").stat().st_size
    Path("ranges.toml").write_text("[outcomes]\nnegative = { hypothyroid = [0, 1e5] }")
    assert "g.toml is the cheaper below" in run(command).out


def test_ask_speaks_in_rounds_says_why_and_questions_a_slip(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("why\n-3\n30\n9000\n9000\n"))
    out = run("ask round.toml --costs slow.toml --data hypothyroid").out
    assert "Order TSH and FTI together, which cost 20.68 + 21.72 + 6.00 for blood; wait 24." in out
    assert f"negative{'':5}{2000 * 151 / 3163:11.2f}" in out and "the next step" in out
    assert "-3 is far outside all past results of TSH" in out and out.count("Correct it") == 2
    assert "spent so far 48.40; waited 24, which costs 12.00; 60.40 in all\nOverridden: 9000 is far" in out
    assert out.endswith("\nVerdict: negative\n")
    monkeypatch.setattr(sys, "stdin", io.StringIO("why\n30\n40\n"))
    out = run("ask g.toml --costs costs.toml").out
    assert "give it past cases" in out and out.endswith("\nspent so far 48.40\nVerdict: hypothyroid\n")


def test_compare_scores_it_on_the_same_splits_and_reports_the_protocol_that_is_asked_for(run):
    command = (
        "compare hypothyroid --method g.toml,voi-l --min-sensitivity hypothyroid=0.9 --form tree --quick"
    )
    found = json.loads(run(command, "--json --report r.html").out)
    policy = Policy.load("g.toml", COSTS)
    scores = [policy.evaluate(X.iloc[rows], Y.iloc[rows]) for _, rows in replicas(Y, 3)]
    assert found["methods"]["g.toml"]["total_cost"] == pytest.approx(np.mean([s.total_cost for s in scores]))
    assert found["sensitivity"]["g.toml"]["hypothyroid"] == pytest.approx(
        np.mean([s.rates["sensitivity"].iloc[0] for s in scores])
    )
    assert found["sensitivity"]["voi-l"]["hypothyroid"] > 0.85
    report = Path("r.html").read_text(encoding="utf-8")
    assert "Sensitivity and specificity" in report and "--min-sensitivity hypothyroid=0.9" in report
    assert list(compare(X, Y, COSTS, [policy], splits=1).methods) == ["protocol"]


@pytest.mark.slow
def test_a_limit_on_leaves_goes_to_the_methods_that_can_honour_it(run):
    assert "voi-l cannot honour max_leaves" in run("compare bupa --method voi-l --max-leaves 2").err
    ran = run("compare pima --method auto,voi-l --max-leaves 2 --splits 1 --quick --json --report r.html")
    assert json.loads(ran.out)["methods"]["auto"]["tests"] == 1
    assert "voi-l cannot honour the limit on leaves" in ran.err
    assert "<p>auto, fitted to all the cases" in Path("r.html").read_text(encoding="utf-8")
    points = json.loads(run(shlex.split("frontier pima --max-leaves 2 --splits 1 --points 3 --json")).out)[
        "points"
    ]
    assert max(point["tests"] for point in points) == 1


def test_a_frontier_takes_per_case_costs_and_a_least_sensitivity():
    X, y, costs = data.load("pima")
    plain = CostSpec(
        costs.tests, {"diabetes": {"healthy": 300}, "healthy": {"diabetes": 100}}, costs.groups, budget=25
    )
    by_case = CostSpec(
        costs.tests, plain.outcomes | {"diabetes": {"healthy": "harm"}}, costs.groups, budget=25
    )
    options = {"method": "voi", "points": 4, "splits": 1}
    expected = frontier(X, y, plain, **options)
    pd.testing.assert_frame_equal(frontier(X.assign(harm=300), y, by_case, **options), expected)
    held = frontier(X, y, plain, min_sensitivity={"diabetes": 0.95}, **options)
    assert expected["sensitivity"].min() < 0.85 < held["sensitivity"].min()


def test_fit_plans_for_another_prevalence(run):
    X, y, costs = data.load("pima")
    replanned = DiagnosisClassifier(costs, "voi-l").fit(X, y).replan(prevalence={"diabetes": 0.6})
    found = json.loads(run("fit pima --method voi-l --prevalence diabetes=0.6 --json").out)
    assert found["expected_cost"] == replanned.solution_.expected_cost


def test_plan_needs_no_data_and_prices_a_rival_exactly(run):
    Path("a.toml").write_text(
        'condition = "ill"\nprevalence = 0.2\n[tests]\nx = { sensitivity = 0.9, specificity = 0.8 }\n'
    )
    Path("c.toml").write_text("[tests]\nx = 5\n[outcomes]\nill = { well = 100 }\nwell = { ill = 50 }\n")
    Path("all.toml").write_text('[all]\notherwise = "ill"')
    found = json.loads(run("plan a.toml --costs c.toml -o p --against all.toml --json").out)
    assert (found["expected_cost"], found["optimal"], found["against_cost"]) == (
        pytest.approx(5 + 2 + 8),
        True,
        pytest.approx(40),
    )
    assert "independent given the class" in run("show p").out
    assert "90.0%" in run("plan a.toml --costs c.toml --against all.toml").out


def test_a_slip_is_warned_of_once(run):
    pd.DataFrame({"a": ["negative"] * 20 + ["negatve", "positive"], "y": ["p", "q"] * 11}).to_csv(
        "s.csv", index=False
    )
    CostSpec({"a": 1}, {"p": {"q": 5}, "q": {"p": 5}}).write("c.toml")
    assert run("fit s.csv --costs c.toml --method voi").err.count("'negatve'") == 1

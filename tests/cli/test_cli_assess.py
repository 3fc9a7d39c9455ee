"""Effects on the command line, and the committee's report."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from browser import page_fixture  # noqa: F401
from commands import ROOT, run_fixture  # noqa: F401
from pathways import ACCURACY, COSTS, GUIDELINE, TABLES, with_capacity

from pomdpcls import CostSpec, assess, data
from pomdpcls._costs.file import toml_text

ASSESS = "assess accuracy.toml --costs costs.toml --against guideline.toml"
TABLES_OF_ACCURACY = {name: ACCURACY[name] for name in ("prevalence", "tests")}
SICK, WELL, UNIT = '<img src=x onerror="alert(2)">', "$\\frac$ & </svg>", "<i>$QALY$"
OVERHANG = "e => Math.max(e.getBoundingClientRect().right - innerWidth, e.scrollWidth - e.clientWidth)"


@pytest.fixture(autouse=True)
def files(run):
    Path("accuracy.toml").write_text('condition = "ill"\n' + toml_text(TABLES_OF_ACCURACY))
    Path("guideline.toml").write_text(GUIDELINE)
    COSTS.write("costs.toml")


@pytest.fixture
def cases(run):
    """Pima, under hostile names, with weights and with a ward in which glucose was misread."""
    X, y, _ = data.load("pima")
    table = X[["age", "glucose"]].assign(
        ward=np.resize(["<b>", "a", "b"], len(X)), n=np.resize([1, 2], len(X))
    )
    table["y"] = y.map({"diabetes": SICK, "healthy": WELL})
    table.to_csv("train.csv", index=False)
    table.assign(glucose=table["glucose"].mask(table["ward"] == "<b>", 90)).to_csv("new.csv", index=False)
    table.loc[table.index.repeat(table["n"])].to_csv("repeated.csv", index=False)
    outcomes = {SICK: {SICK: 9.5, WELL: 9.1}, WELL: {SICK: 9.98, WELL: 10}}
    effects = {"worth": 2000, "unit": UNIT, "outcomes": outcomes}
    CostSpec(
        {"age": 1, "glucose": 9}, {SICK: {SICK: 300, WELL: 0}, WELL: {SICK: 300}}, effects=effects
    ).write("c.toml")
    for method in ("voi-l", "norton"):
        assert run(f"fit train.csv --costs c.toml --method {method} -o {method}.policy").status == 0


def test_assess_prints_what_python_gives_and_saves_each_protocol(run):
    figures = json.loads(run(ASSESS, "--worth 0:200000 -o plans --json").out)
    found = assess(ACCURACY, COSTS, against=["guideline.toml"], worth=(0, 200_000))
    rows = [[row[key] for key in ("name", "cost", "effect", "efficient")] for row in figures["strategies"]]
    assert rows == found.strategies[["cost", "effect", "efficient"]].reset_index().to_numpy().tolist()
    assert figures["strategies"][0]["icer"] is None and figures["evpi"] == found.evpi > 0
    assert [sum(row["shares"].values()) for row in figures["acceptability"]] == pytest.approx([1] * 41)
    assert run(ASSESS, "--worth 0:200000").out == f"{found}\n"
    chosen = f"plans/{figures['chosen']}.policy"
    turns = json.loads(run("what-if", chosen, "accuracy.toml --against guideline.toml --json").out)
    benefits = found.strategies["net_benefit"]
    assert turns["difference"] == pytest.approx(benefits["guideline.toml"] - benefits[found.chosen])
    assert run("export", chosen, "-o p.toml").status == 0


def test_plan_gives_money_health_and_the_shadow_price(run):
    with_capacity(TABLES, scan=0.3).write("costs.toml")
    command = "plan accuracy.toml --costs costs.toml --against guideline.toml"
    figures, text = json.loads(run(command, "--json").out), " ".join(run(command).out.split())
    assert figures["expected_cost"] == pytest.approx(figures["money"] - 20_000 * figures["effect"])
    assert figures["against_cost"] == pytest.approx(
        figures["against_money"] - 20_000 * figures["against_effect"]
    )
    assert f"In money it costs {figures['money']:.2f}, for an effect of {figures['effect']:.4f}" in text
    assert f"{figures['capacities']['scan']['shadow_price']:.2f}, its shadow price" in text
    assert f"would gain {figures['mixture']['gain']:.2f} a case" in text


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--worth 20000", "such as 0:200000"),
        ("--worth 0:200,000", "two plain numbers"),
        ("--group id", "--group"),
        ("--report r.pdf", "must end in .html"),
        ("--against absent.toml", "absent.toml"),
    ],
)
def test_a_mistake_is_named(run, more, message):
    ran = run(ASSESS, more)
    assert (ran.status, ran.out) == (2, "") and message in ran.err


def test_evaluate_validates_and_points_out_the_ward_that_does_worse(run, cases):
    figures = json.loads(run("evaluate voi-l.policy new.csv --by ward --json").out)
    assert figures["total_cost"] == pytest.approx(figures["money"] - 2000 * figures["effect"])
    assert (
        0.6 < figures["auc"][SICK] == pytest.approx(figures["auc"][WELL])
        and 0 < figures["brier"][SICK] < 0.25
    )
    worst = figures["worse_subgroups"][0]
    assert (worst["subgroup"], worst["class"], worst["rate"]) == ("<b>", SICK, "sensitivity")
    assert "Warning: where ward is <b>, its sensitivity" in run("evaluate voi-l.policy new.csv --by ward").out
    assert "Warning" not in run("evaluate voi-l.policy train.csv --by ward").out


@pytest.mark.parametrize("command", ["evaluate", "what-if"])
def test_a_column_of_weights_stands_for_repeated_rows(run, cases, command):
    weighted, repeated, plain = (
        json.loads(run(command, "voi-l.policy", table, "--against norton.policy --json").out)
        for table in ("train.csv --weights n", "repeated.csv", "train.csv")
    )
    assert plain["difference"] != pytest.approx(weighted["difference"]) == repeated["difference"]
    assert weighted.get("probability", 0) == pytest.approx(repeated.get("probability", 0), abs=0.03)
    assert (
        "row 2, column 'ward'"
        in run(command, "voi-l.policy train.csv --against norton.policy --weights ward").err
    )


def opened_safely(page, name):
    """Open a report, check that it runs nothing and fits a phone and A4, and return its headings."""
    events = []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, lambda happened: events.append(happened))
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(Path(name).resolve().as_uri())
    assert [event.url for event in events] == [page.url] and page.locator("script, img, b, i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert all(chart.evaluate(OVERHANG) <= 0 for chart in page.locator(".charts figure").all())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1047})  # A4 within its margins
    assert all(part.evaluate(OVERHANG) <= 0 for part in page.locator("table, pre:visible, .charts").all())
    return [heading.partition(":")[0] for heading in page.locator("h2").all_inner_texts()]


@pytest.mark.slow
def test_the_report_on_published_accuracy_has_the_figures_and_independence_first(run, page):
    figures = json.loads(run(ASSESS, "--report r.html --json").out)
    headings = ["Cost and health", "How sure is the choice?", "The protocol", "What it does", "Assumptions"]
    assert opened_safely(page, "r.html") == headings
    rows = [
        row.locator("th, td").all_inner_texts() for row in page.locator("tbody").first.locator("tr").all()
    ]
    assert [row[:3] for row in rows] == [
        [own["name"], f"{own['cost']:.2f}", f"{own['effect']:.4f}"] for own in figures["strategies"]
    ]
    assert page.locator("li").all_inner_texts() == figures["assumptions"]
    assert "independent given the class" in page.locator(".warning").inner_text() == figures["assumptions"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "evaluate voi-l.policy new.csv --against norton.policy --by ward",
        "assess new.csv --costs c.toml --method voi-l --against norton.policy",
    ],
)
def test_the_report_on_cases_adds_validation_and_keeps_names_as_text(run, cases, page, command):
    assert run(command, "--report r.html").status == 0
    assert {"Cost and health", "Calibration", "Decision curve"} <= set(opened_safely(page, "r.html"))
    labels = page.locator(".charts text").all_text_contents()
    assert {f"effect per case ({UNIT})", f"threshold probability of {SICK}", "treat all"} <= set(labels)
    assert ("where ward is <b>" in page.locator("body").inner_text()) == ("--by" in command)


def test_a_written_protocol_without_effects_gets_a_report_too(run, cases):
    CostSpec({"glucose": 9}, {SICK: {WELL: 200}, WELL: {SICK: 100}}).write("c.toml")
    step = {"order": "glucose", "rules": [{"above": 130, "then": SICK}], "otherwise": WELL}
    Path("p.toml").write_text(toml_text({"only": step}))
    assert run("evaluate p.toml new.csv --costs c.toml --report r.html").status == 0
    text = Path("r.html").read_text(encoding="utf-8")
    assert "no calibration to show" in text and "Decision curve" in text and "ICER" not in text


def test_the_manuals_page_prints_what_it_says(run):
    page = (ROOT / "docs" / "assess.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```toml\n# (\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    command, printed = re.search(r"```\n\$ pomdpcls (.*?)\n(.*?)```", page, re.DOTALL).groups()
    out = run(command).out
    assert all(part.strip() in out for part in printed.split("…")) and len(printed) > 500

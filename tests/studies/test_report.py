import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from browser import page_fixture  # noqa: F401
from commands import run_fixture  # noqa: F401

from pomdpcls import CostSpec, compare
from pomdpcls._studies.findings import intervals
from pomdpcls.data import load

TESTS = {"age": "<script>alert(1)</script>", "bmi": "$x$", "glucose": "=1+1"}
SICK, WELL = '<img src=x onerror="alert(2)">', "$\\frac$ & </svg>"
COMMAND = "--costs costs.toml --method voi-l --method norton --quick --json --report r.html"
OVERHANG = (
    "part => Math.max(part.getBoundingClientRect().right - innerWidth, part.scrollWidth - part.clientWidth)"
)
SPANS = "texts => texts.map(text => text.getBBox()).map(box => [box.y, box.y + box.height])"


@pytest.fixture
def data(run):
    X, y, _ = load("pima")
    table = X[list(TESTS)].rename(columns=TESTS).assign(**{"<i>": y.map({"diabetes": SICK, "healthy": WELL})})
    table.to_csv("<b>cases.csv", index=False)
    CostSpec(dict.fromkeys(TESTS.values(), 2), {SICK: {WELL: 200}, WELL: {SICK: 100}}).write("costs.toml")
    return "<b>cases.csv"


def rows(page, heading):
    table = page.locator("section", has=page.get_by_role("heading", name=heading, exact=True)).locator(
        "table"
    )
    return [row.locator("th, td").all_inner_texts() for row in table.first.locator("tr").all()]


@pytest.mark.slow
def test_the_report_stands_alone_shows_the_figures_and_keeps_names_as_text(run, data, page):
    figures, events = json.loads(run("compare", data, COMMAND).out), []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, lambda happened: events.append(happened))
    page.goto(Path("r.html").resolve().as_uri())
    assert [event.url for event in events] == [page.url]
    assert page.locator("script, img, b, i").count() == 0
    assert page.title() == "Diagnostic policies for <b>cases.csv"

    best = min(figures["methods"], key=lambda name: figures["methods"][name]["total_cost"])
    mean, margin = (figures[part][best]["total_cost"] for part in ("methods", "margins"))
    assert rows(page, "Costs")[1][:2] == [best, f"{mean:.2f} ({mean - margin:.2f} to {mean + margin:.2f})"]
    heading, first, *_ = rows(page, "Which differences are significant")
    assert [other for other, word in zip(heading, first, strict=True) if word == "cheaper"] == [
        other for other in heading[1:] if figures["significant"][best][other] == 1
    ]
    heading, *counts = rows(page, "Verdicts against true classes")
    assert set(heading[1:]) == {SICK, WELL}
    assert sum(int(count) for row in counts for count in row[1:]) == 3 * 256
    assert {row[0] for row in rows(page, "How often each test is obtained")[1:]} == set(TESTS.values())

    _, policy, frontier = pictures = page.locator("figure").all()
    assert all(picture.bounding_box()["height"] > 100 for picture in pictures)
    assert {*TESTS.values(), SICK, WELL} <= set(policy.locator("text").all_text_contents())
    assert f"for {SICK}" in frontier.locator("text").all_text_contents()

    repeated = run(shlex.split(page.locator("pre.command").inner_text())[1:], "--json")
    assert json.loads(repeated.out) == figures
    page.set_viewport_size({"width": 400, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_report_on_one_split_with_free_tests_says_what_it_cannot_show(run, data):
    CostSpec(dict.fromkeys(TESTS.values(), 0), {SICK: {WELL: 2}, WELL: {SICK: 1}}).write("costs.toml")
    figures = json.loads(run("compare", data, COMMAND, "--splits 1").out)
    text = Path("r.html").read_text(encoding="utf-8")
    assert pd.isna(figures["margins"]["voi-l"]["total_cost"])
    assert "One split gives no intervals" in text
    assert "there is no trade-off" in text


@pytest.mark.slow
def test_a_deep_tree_fits_the_page_with_its_verdicts_in_sight(run, page):
    run("compare heart --method ao-star --splits 1 --quick --report r.html")
    page.set_viewport_size({"width": 1200, "height": 800})
    page.goto(Path("r.html").resolve().as_uri())
    figure = page.locator("figure").nth(1)
    assert figure.evaluate("figure => figure.scrollWidth <= figure.clientWidth")
    scale = figure.locator("svg").first.evaluate("svg => svg.clientWidth / svg.viewBox.baseVal.width")
    assert scale * 10 > 9  # the size of its text, in pixels


def test_no_interval_runs_below_the_tests_that_are_surely_paid():
    X, y, costs = load("heart")
    result, price = (
        compare(X, y, costs, ["norton"], splits=2),
        sum(test["cost"] for test in costs.tests.values()),
    )
    plain = result.means - result.margins
    assert plain["total_cost"]["test everything"] < price and plain["test_cost"]["norton"] < 0
    assert intervals(result, "total_cost")["low"]["test everything"] == pytest.approx(price)
    assert intervals(result, "test_cost")["low"]["norton"] >= 1  # the price of its first test


@pytest.mark.slow
@pytest.mark.parametrize("stem", ["t", "a test with a long name, number "])
def test_on_a4_tables_keep_their_columns_and_the_drawing_is_legible_and_whole(run, page, stem):
    X, y, costs = load("heart")
    names = [f"{stem}{n}" for n in range(X.shape[1])]
    X.set_axis(names, axis=1).assign(y=y).to_csv("cases.csv", index=False)
    CostSpec(dict.fromkeys(names, {"cost": 1, "wait": 2}), costs.outcomes).write("costs.toml")
    run("compare cases.csv --costs costs.toml --method voi-l --splits 2 --quick --report r.html")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1047})  # A4 within its margins
    page.goto(Path("r.html").resolve().as_uri())
    assert "another protocol than those that the tables describe" in page.locator("body").inner_text()
    assert all(part.evaluate(OVERHANG) <= 0 for part in page.locator("table, pre:visible").all())
    sideways = page.locator(".sideways").count()
    assert sideways == (len(stem) > 1) == bool(re.search(rb"MediaBox \[0 0 84", page.pdf(format="A4")))
    page.set_viewport_size({"width": 1047 if sideways else 718, "height": 800})
    bands = page.locator(".policy svg")
    assert bands.count() > 1
    assert all(band.bounding_box()["height"] < (718 if sideways else 1047) for band in bands.all())
    assert bands.first.evaluate("svg => svg.clientWidth / svg.viewBox.baseVal.width") * 8.5 * 72 / 96 >= 7
    cuts = bands.evaluate_all("bands => bands.map(svg => svg.viewBox.baseVal.y)")
    texts = page.locator("#policy text").evaluate_all(SPANS)
    assert not [cut for cut in cuts for top, bottom in texts if top < cut < bottom]

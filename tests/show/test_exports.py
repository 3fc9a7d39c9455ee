"""Each export, run by a program other than ours, against `predict`."""

import json
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from browser import in_browser, page_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from protocols import COSTS, GUIDELINE, random_cases, random_protocol, written
from reference import FEATURES, Plain, random_problem
from small_policies import alpha, chained, every_case, untested

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, InputError, Policy, data
from pomdpcls.solvers import AOStar, Greedy, Rollout

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
SOLVERS = {"tree": Rollout(), "score": Rollout(form="score"), "ao-star": AOStar(), "voi": Greedy()}
NASTY = ['a"; DROP TABLE cases; --', "</script><img src=x onerror=alert(1)>", "__proto__"]
CLASSES = ("it's {{7*7}}", "<b>well</b>\n-- x")


def in_sqlite(policy, cases, folder):
    policy.export(folder / "p.sql")
    with closing(sqlite3.connect(":memory:")) as database:
        cases.to_sql("cases", database, index=False)
        return pd.read_sql((folder / "p.sql").read_text(encoding="utf-8"), database)


def read_back(policy, cases, folder):
    """Return the diagnoses of the TOML export, for the cases that SQL says stay within it."""
    verdicts = in_sqlite(policy, cases, folder)["prediction"]
    within = cases[verdicts.notna().to_numpy()]
    assert verdicts.dropna().tolist() == list(map(str, policy.predict(within)))
    policy.export(folder / "p.toml")
    return Policy.load(folder / "p.toml", policy.costs), within


def learned(seed, solver, features, classes=2):
    """Return a policy, and cases with gaps and new results."""
    problem, random = random_problem(seed, *features, rows=150, classes=classes), np.random.default_rng(seed)
    if solver != "voi" and seed % 2:
        for name in problem.tests.keys() - problem.known:
            problem.costs["tests"][name]["wait"] = 2.0
        problem = Plain(problem.rows, problem.costs | {"waiting": {"cost": 1.0}})
    results = problem.X[list("abcd")]
    odd = results.mask(random.random(results.shape) < 0.2).mask(random.random(results.shape) < 0.05, "new")
    policy = SOLVERS[solver].solve(problem.model, problem.spec).policy
    return (
        policy,
        pd.concat([problem.X, problem.X.assign(**odd)], ignore_index=True),
        pd.concat([problem.y] * 2, ignore_index=True),
    )


@given(
    st.integers(0, 10_000),
    st.sampled_from(list(SOLVERS)),
    st.sets(st.sampled_from(FEATURES), max_size=5),
    st.integers(2, 3),
)
def test_a_learned_policy_exports_with_the_same_verdicts_and_costs(tmp_path, seed, solver, features, classes):
    policy, cases, truth = learned(seed, solver, features, classes)
    again, within = read_back(policy, cases, tmp_path)
    assert len(within) == len(cases) if solver == "score" else set(range(150)) <= set(within.index)
    assert again.predict(within).tolist() == policy.predict(within).tolist()
    scores = [each.evaluate(within, truth[within.index]).case_costs for each in (again, policy)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tree", "score"])
def test_a_policy_of_auto_for_real_data_exports_whole(tmp_path, form):
    X, y, costs = data.load("hypothyroid")
    policy = DiagnosisClassifier(costs, form=form).fit(X[:800], y[:800]).policy_
    cases = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    again, within = read_back(policy, cases, tmp_path)
    assert len(within) == len(cases)
    assert again.diagnose(cases).equals(policy.diagnose(cases))


def test_a_policy_that_is_no_tree_is_exported_as_far_as_it_fits(tmp_path, monkeypatch):
    again, within = read_back(alpha(), cases := every_case(), tmp_path)
    assert again.diagnose(cases).equals(alpha().diagnose(cases))
    monkeypatch.setattr("pomdpcls._policies.unrolling.drafts._MOST_UNROLLED", 1)
    with pytest.warns(DataWarning, match="only its likeliest paths"):
        found = in_sqlite(alpha(), cases, tmp_path)["prediction"]
    assert found.notna().tolist() == cases["smoker"].isin(["no", "yes"]).tolist()


@given(st.integers(0, 10_000), st.booleans())
def test_sql_follows_any_written_protocol(tmp_path, seed, limited):
    policy, cases = written(tmp_path, *random_protocol(seed, limited)), random_cases(seed)[0]
    assert in_sqlite(policy, cases, tmp_path)["prediction"].tolist() == policy.predict(cases).tolist()


def test_sql_gives_no_verdict_where_the_protocol_has_none_or_a_number_is_none(tmp_path):
    X, _, costs = data.load("hypothyroid")
    policy = written(tmp_path, GUIDELINE.replace('unavailable = "negative"', ""), costs)
    cases = pd.DataFrame(
        {
            "id": range(6),
            "TSH": ["10", " 7.5", "5", "n/a", "<5", "3-5"],
            "FTI": ["9", "100", "", "", "1", "1"],
        }
    )
    found = in_sqlite(policy, cases, tmp_path).set_index("id")
    assert found["prediction"].dropna().to_dict() == {0: "hypothyroid", 1: "negative", 2: "negative"}
    assert found["note"].dropna().tolist() == [
        "no verdict: step confirm has no rule for having no result for FTI",
        *["no verdict: TSH is not a number"] * 2,
    ]


def test_sql_reads_words_as_predict_does(tmp_path):
    rules = [{"equals": "Élevé high", "then": "ill"}, {"equals": True, "then": "refer"}]
    policy = written(
        tmp_path, {"s": {"order": "w", "rules": rules, "otherwise": "well", "unavailable": "ill"}}, COSTS
    )
    words = ["Élevé high", " élevé_HIGH.", "ÉLEVÉ HIGH", "TRUE", "1", "1.0", "false", "N/A", "low"]
    cases = random_cases(0, len(words))[0].assign(w=words)
    assert in_sqlite(policy, cases, tmp_path)["prediction"].tolist() == policy.predict(cases).tolist()


@pytest.mark.parametrize("make", [chained, untested])
def test_names_stay_text_in_toml_json_and_sql(tmp_path, make):
    policy, cases = make(names=NASTY, classes=CLASSES), every_case(NASTY)
    again, within = read_back(policy, cases, tmp_path)
    assert again.diagnose(cases).equals(policy.diagnose(cases))
    policy.export(tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text())["verdicts"] == list(CLASSES)


def test_json_says_everything_outright(tmp_path):
    written(tmp_path, GUIDELINE, data.load("hypothyroid").costs).export(tmp_path / "p.json")
    found = json.loads((tmp_path / "p.json").read_text())
    assert found["columns"] == [{"name": "TSH", "kind": "number"}, {"name": "FTI", "kind": "number"}]
    assert found["steps"][0] == {
        "name": "screen",
        "order": ["TSH"],
        "reads": [{"column": "TSH", "test": "TSH"}],
        "points": [],
        "rules": [{"when": "TSH", "above": 6, "then": {"step": "confirm"}}],
        "otherwise": {"verdict": "negative"},
        "unavailable": {"step": "confirm"},
        "ruled_out": None,
    }


def test_an_export_that_is_not_whole_says_so_and_one_that_cannot_be_made_is_refused(tmp_path, monkeypatch):
    with warnings.catch_warnings(action="error"):
        chained().export(tmp_path / "p.sql")
    monkeypatch.setattr("pomdpcls._policies.unrolling.drafts._MOST_IMPROVISED", 0)
    with pytest.warns(DataWarning, match="gets no verdict from the export"):
        found = in_sqlite(chained(), every_case(), tmp_path)
    assert found["prediction"].isna().tolist() == found["note"].notna().tolist()
    assert found["prediction"][found["glucose"].isna()].isna().all()
    with pytest.raises(InputError, match="repeats tests"):
        alpha(3).export(tmp_path / "p.json")
    with pytest.raises(InputError, match="must end in .toml, .json, .sql or .html"):
        chained().export(tmp_path / "p.txt")


@pytest.mark.slow
def test_the_page_gives_the_verdicts_of_predict_on_random_cases_with_gaps(page, tmp_path):
    pairs = [
        (written(tmp_path, *random_protocol(seed, seed % 3 == 0)), random_cases(seed)[0])
        for seed in range(12)
    ]
    pairs += [
        learned(seed, solver, FEATURES[seed % 4 :: 4], 2 + seed // 4)[:2]
        for seed in range(8)
        for solver in SOLVERS
    ]
    left = 0
    for policy, cases in pairs:
        cases = cases[-60:]
        shown, found = in_browser(page, policy, cases, tmp_path), policy.diagnose(cases)
        within = in_sqlite(policy, cases, tmp_path)["prediction"].notna()
        for (heading, spent, _), row, stays in zip(shown, found.itertuples(), within, strict=True):
            assert heading == (f"Verdict: {row.prediction}" if stays else "No verdict")
            if stays and not policy.stepper.tariff.extras:
                waited = f" Waited: {row.wait:g}." if getattr(row, "wait", 0) else ""
                assert spent.startswith(f"Spent so far: {row.test_cost:.2f}.{waited}")
        left += (~within).sum()
    assert left


@pytest.mark.slow
def test_the_page_takes_a_typed_word_for_no_result_as_predict_does(page, tmp_path):
    policy = written(tmp_path, {"s": {"order": "w", "otherwise": "well", "unavailable": "ill"}}, COSTS)
    cases = random_cases(0, 4)[0].assign(w=["N/A", "Not  done.", "unknown", "none"])
    assert policy.predict(cases).tolist() == (verdicts := ["ill", "ill", "ill", "well"])
    assert [heading for heading, *_ in in_browser(page, policy, cases, tmp_path)] == [
        f"Verdict: {v}" for v in verdicts
    ]


@pytest.mark.slow
def test_the_page_stands_alone_fits_a_phone_prints_and_keeps_names_as_text(page, tmp_path):
    policy, cases, events = chained(names=NASTY, classes=CLASSES), every_case(NASTY), []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, lambda happened: events.append(happened))
    page.set_viewport_size({"width": 340, "height": 640})
    shown = in_browser(page, policy, cases, tmp_path)
    assert [heading for heading, *_ in shown] == [f"Verdict: {verdict}" for verdict in policy.predict(cases)]
    assert [event.url for event in events] == [page.url]
    assert page.locator("img, b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.emulate_media(media="print")
    assert not page.locator("#case").is_visible()
    assert f"{NASTY[0]} ≤ 101: decide <b>well</b>" in page.locator("#steps").inner_text()


@pytest.mark.slow
def test_the_page_questions_a_slip_and_goes_back(page, tmp_path):
    X, y, _ = data.load("pima")
    costs = CostSpec({"glucose": 1}, {"diabetes": {"healthy": 100}, "healthy": {"diabetes": 100}})
    DiagnosisClassifier(costs, "ao-star").fit(X, y).policy_.export(tmp_path / "p.html")
    page.goto((tmp_path / "p.html").as_uri())
    for typed, answer in (
        ("", "Give glucose"),
        ("high", "must be a number"),
        ("1,200", "two ways"),
        ("-5", "far outside"),
    ):
        page.get_by_label("glucose").fill(typed)
        page.keyboard.press("Enter")
        assert answer in page.get_by_role("alert").inner_text()
    page.get_by_role("button", name="Next").click()
    assert page.locator("#now h2").inner_text() == "Verdict: healthy"
    page.get_by_role("button", name="Back").click()
    page.get_by_label("glucose").fill("170,5")
    page.keyboard.press("Enter")
    assert page.locator("#now").inner_text() == "Verdict: diabetes"

"""What a clinician expects of a score, and the sharp limits that `auto` must find in small tables."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import OUTCOMES, panel_cases, training_cases, with_gaps, with_panels
from printed import follow_score
from sklearn.tree import DecisionTreeClassifier

from pomdpcls import Cases, CostSpec, DataWarning, DiagnosisClassifier, Policy
from pomdpcls.solvers._trees.score.shapes import shaped

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")


def turns(points):
    signs = np.sign(np.diff(points))
    return np.count_nonzero(np.diff(signs[signs != 0]))


def fitted(X, y, outcomes=OUTCOMES, price=1, **options):
    return DiagnosisClassifier(CostSpec(dict.fromkeys(X, price), outcomes), cv=None, **options).fit(X, y)


def edges(values, y):
    return Cases.from_table(pd.DataFrame({"t": values}), y, bins="adaptive:32").columns[0].edges


def test_points_turn_at_most_once_in_few_bands_at_round_cuts_that_each_rest_on_cases(tmp_path):
    with_panels("score").export(tmp_path / "p.json")
    X, shapes = training_cases()[0], {}
    for step in json.loads((tmp_path / "p.json").read_text())["steps"]:
        for name in {entry["when"] for entry in step["points"]} - {"ward"}:
            bands = [e for e in step["points"] if e["when"] == name and "unavailable" not in e]
            cuts = [band["at_most"] for band in bands[:-1]]
            shapes.setdefault(name, turns([band["add"][0] for band in bands]))
            assert turns([band["add"][0] for band in bands]) <= 1 and len(bands) <= 8
            assert cuts == [float(f"{cut:.3g}") for cut in cuts]
            assert pd.cut(X[name], [-np.inf, *cuts, np.inf]).value_counts().min() >= 10
    assert shapes.items() >= {"age": 0, "pulse": 0, "heat": 0, "urea": 0, "salt": 1, "scan": 0}.items()


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=8), st.floats(0.01, 1000))
def test_any_log_odds_get_points_that_turn_at_most_once(logs, precision):
    logs = np.array(logs)[:, None]
    points = shaped(logs, np.full(logs.shape, precision), 0.1, None)[:, 0]
    assert turns(points) <= 1
    assert turns(logs[:, 0]) or points == pytest.approx(10 * logs[:, 0], abs=0.501)


def test_what_is_paid_for_together_is_one_stage_and_is_ordered_once():
    for waiting, titles in (
        (None, ["Check", "Order vitals", "Order blood", "Order scan"]),
        (10, ["Check", "Order vitals", "Order blood and scan together"]),
    ):
        main = str(with_panels("score", waiting)).split("Only when")[0]
        assert sorted(re.findall(r"^\d+\. (Check|Order [a-z ]+[a-z])", main, re.MULTILINE)) == sorted(titles)
    assert re.search(r"decide .* = 11\.00 \+ 10\.00 for a wait of 1", main)


@pytest.mark.parametrize("waiting", [None, 10])
def test_a_stage_of_several_results_runs_alike_as_text_session_file_and_export(waiting, tmp_path):
    policy, X = with_panels("score", waiting), with_gaps(panel_cases(120, 1)[0], 0.5)
    X.loc[::9, "ward"] = "never seen"
    diagnosed, text = policy.diagnose(X, probabilities=True), str(policy)
    policy.save(tmp_path / "p")
    policy.export(tmp_path / "p.toml")
    loaded, written = Policy.load(tmp_path / "p"), Policy.load(tmp_path / "p.toml", policy.costs)
    assert str(loaded) == text and loaded.diagnose(X, probabilities=True).equals(diagnosed)
    assert written.diagnose(X).equals(policy.diagnose(X))
    for row, case in X.iterrows():
        session = loaded.session()
        while not session.done:
            session.observe(None if pd.isna(case[session.column]) else case[session.column])
        assert session.verdict == diagnosed["prediction"][row]
        assert session.spent == diagnosed["test_cost"][row]
        assert session.probabilities["ill"] == pytest.approx(diagnosed["p_ill"][row])
        assert follow_score(text, case.replace("never seen", None))[0] == session.verdict


@pytest.mark.parametrize("form", ["tree", "score"])
def test_printed_shares_are_those_of_the_real_cases_gaps_and_all(form):
    figures = re.findall(r" (\d+)% +\S+ +\S+ +(\d+) \+ (\d+)", str(with_panels(form)))
    shares, ill, well = np.array(figures, float).T
    assert len(shares) > 8 and shares == pytest.approx((ill + well) / 20, abs=0.501)


def test_a_score_says_how_many_cases_lack_a_stage():
    lacking = training_cases()[0][["age", "ward"]].isna().all(axis=1).mean()
    assert (
        re.search(r"all unavailable: go to \d+ \((\S+) of", str(with_panels("score")))[1] == f"{lacking:.0%}"
    )


def test_cuts_have_more_than_three_digits_only_where_the_data_leave_no_room():
    random = np.random.default_rng(0)
    heat, y = random.normal(37, 0.6, 3000), random.random(3000) < 0.3
    assert all(cut == round(cut, 1) for cut in edges(heat, y))
    assert len(edges(1000 + heat / 10, y)) > 8
    assert min(abs(np.array(edges(heat, heat > 37.05)) - 37.05)) < 0.002


def test_a_cut_lies_inside_a_wide_gap():
    random = np.random.default_rng(0)
    ill = random.random(200) < 0.2
    X = pd.DataFrame({"t": np.where(ill, random.normal(115, 6, 200), random.normal(40, 5, 200)).round(2)})
    policy = fitted(X, np.where(ill, "ill", "well"), form="tree")
    assert list(policy.predict(pd.DataFrame({"t": [65, 85]}))) == ["well", "ill"]


def test_twelve_cases_that_part_perfectly_get_a_test():
    X, y = pd.DataFrame({"t": range(1, 13)}), ["well"] * 7 + ["ill"] * 5
    verdicts = list(fitted(X, y, {"ill": {"well": 100}, "well": {"ill": 20}}).predict(X))
    assert verdicts[:5] == y[:5] and verdicts[7:] == y[7:]  # a miss costs five false alarms


@pytest.mark.slow
def test_sharp_limits_are_learned_from_100_cases_nearly_as_well_as_by_a_plain_tree():
    ours, plain = [], []
    for seed in range(5):
        random = np.random.default_rng(seed)
        level = random.normal(size=10100)
        loose = {f"t{i}": (0.8 * level + 0.6 * random.normal(size=10100)).round(2) for i in range(1, 5)}
        X = pd.DataFrame({"t0": np.exp(level).round(2)} | loose)
        y = np.array(["a", "b", "c"])[np.digitize(X.t0, [1.07, 2.13])]
        outcomes = {a: {b: 300 for b in "abc" if b != a} for a in "abc"}
        ours.append(fitted(X[:100], y[:100], outcomes, 3).evaluate(X[100:], y[100:]).total_cost)
        tree = DecisionTreeClassifier(max_leaf_nodes=3).fit(X[:100], y[:100])
        plain.append(3 + 300 * (tree.predict(X[100:]) != y[100:]).mean())
    assert np.mean(ours) < 1.15 * np.mean(plain)


def test_whole_numbers_that_are_codes_are_told_apart_one_by_one():
    random = np.random.default_rng(0)
    codes = 100 + 7 * np.arange(50)
    bad, X = random.permutation(codes)[:20], pd.DataFrame({"t": random.choice(codes, 1000)})
    policy = fitted(X, np.where(X.t.isin(bad), "ill", "well"))
    assert list(policy.predict(pd.DataFrame({"t": codes})) == "ill") == list(np.isin(codes, bad))
    assert len(edges(X.t, X.t + random.normal(0, 60, 1000) > 300)) < 32  # a smooth risk keeps its bins


def test_survey_weights_get_a_warning_and_counts_of_few_results_get_none():
    random = np.random.default_rng(0)
    X, y = panel_cases(300, 0)
    weights = random.integers(50, 500, 300)
    with pytest.warns(DataWarning, match="300 rows count as .* survey weights, divide them by their mean"):
        Cases.from_table(X, y, sample_weight=weights)
    with warnings.catch_warnings(action="error"):
        Cases.from_table(X, y, sample_weight=weights / weights.mean())
        Cases.from_table(X[["ward", "age"]], y, sample_weight=weights)

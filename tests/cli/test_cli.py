import csv
import functools
import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from commands import interrupting, run_fixture  # noqa: F401
from small_policies import chained, every_case

from pomdpcls import CostSpec, DiagnosisClassifier, Policy, compare
from pomdpcls._studies import compare as _compare
from pomdpcls.data import load
from pomdpcls.solvers._trees.aostar.depth_first import DepthFirst

MEANS = ["total_cost", "test_cost", "outcome_cost", "accuracy", "tests", "repetition"]


@pytest.fixture
def files(run):
    """Pima as a clean file with its costs, and a small policy."""
    X, y, costs = load("pima")
    table = pd.concat([X, y], axis=1)
    table.to_csv("clean.csv", index=False)
    table.assign(n=table.index).to_csv("numbered.csv", index=False)
    costs.write("costs.toml")
    chained().save("small.policy")
    return table


def test_an_untidy_spreadsheet_gives_the_policy_of_the_clean_data(run, files):
    untidy = files.iloc[:, ::-1].rename(columns=lambda name: f" {name.replace('_', ' ').title()}")
    untidy.insert(0, "Patient ID", [f"P{row}" for row in files.index])
    untidy.loc[::7, " Diagnosis"] = untidy[" Diagnosis"].str.upper()
    Path("untidy.csv").write_bytes(
        ("Export;\n\n" + untidy.to_csv(sep=";", decimal=",", index=False)).encode("utf-16")
    )
    clean = run("fit pima --method voi-l -o clean.policy")
    other = run("fit untidy.csv --costs costs.toml --method voi-l -o untidy.policy")
    assert (clean.status, other.status, clean.err) == (0, 0, "")
    assert (
        other.err == "warning: untidy.csv: the classes are read from column 'Diagnosis', not from the last\n"
    )
    policy = Policy.load("untidy.policy")
    policy.stepper.layout = Policy.load("clean.policy").stepper.layout  # the columns stood in another order
    policy.save("untidy.policy")
    assert Path("untidy.policy").read_bytes() == Path("clean.policy").read_bytes()
    assert run("predict clean.policy untidy.csv").out == run("predict clean.policy pima").out


def test_the_cost_template_works_as_it_is_and_never_replaces_a_file(run, files):
    files.assign(visit="2024-01-02").to_excel("cases.xlsx", index_label="id")
    assert run("costs cases.xlsx --target diagnosis -o new.toml").status == 0
    assert list(CostSpec.read("new.toml").tests) == list(files.columns[:-1])
    assert "Order glucose (1.00)" in run("fit cases.xlsx --costs new.toml --method infogain").out
    before = Path("costs.toml").read_text()
    assert run("costs pima -o costs.toml").status == 2
    assert Path("costs.toml").read_text() == before


def test_fit_evaluate_and_predict_agree_with_each_other_and_with_python(run):
    X, y, costs = load("bupa")
    fitted = json.loads(run("fit bupa --method ao-star --bins quantile:2 --cv 3 --seed 4 -o p --json").out)
    scores = json.loads(run("evaluate p bupa --json").out)
    table = pd.read_csv(io.StringIO(run("predict p bupa").out))
    classifier = DiagnosisClassifier(costs, "ao-star", bins="quantile:2", cv=3, random_state=4).fit(X, y)
    assert (fitted["optimal"], fitted["cv_cost"]) == (True, classifier.cv_cost_)
    assert (
        fitted["expected_cost"] == pytest.approx(fitted["lower_bound"]) == pytest.approx(scores["total_cost"])
    )
    assert (list(scores)[:6], list(table)) == (MEANS, ["prediction", "tests", "test_cost"])
    assert (table["prediction"] == y).mean() == pytest.approx(scores["accuracy"])
    assert table["test_cost"].mean() == pytest.approx(scores["test_cost"])
    assert f"345 cases cost {scores['total_cost']:.2f} each" in run("evaluate p bupa").out
    assert run("show p").out == f"{classifier.policy_}\n"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rdbc", "rdbc-paper"])
def test_a_planned_rdbc_policy_survives_its_file_and_can_be_shown(run, method):
    X, y, _ = load("pima")
    group = {"group": "blood"} if method == "rdbc" else {}  # the paper has no shared fees
    blood = {"glucose": {"cost": 5, **group}, "insulin": {"cost": 1, **group}}
    outcomes = {"diabetes": {"healthy": 200, "diabetes": -50}, "healthy": {"diabetes": 100, "healthy": -50}}
    classifier = DiagnosisClassifier(
        CostSpec(blood | {"age": 1}, outcomes, {"blood": 2} if group else {}), method, states=2
    )
    classifier.fit(X, y).policy_.save("p")
    gapped = X.assign(glucose=X["glucose"].where(X.index % 5 > 0))
    assert Policy.load("p").diagnose(gapped).equals(classifier.diagnose(gapped))
    shown = run("show p --depth 1").out
    assert "Shown to depth 1" in shown
    shares = re.findall(r"─ (?!glucose unavailable).*? (\d+)% ", shown)
    assert sum(map(int, shares)) == pytest.approx(100, abs=2)


def test_a_least_sensitivity_is_met_and_priced(run):
    result = run("fit pima --method voi-l --min-sensitivity Diabetes=90% -o p")
    assert re.search(
        r"Finding at least 90% of the Diabetes cases costs \d+\.\d\d a case more than", result.out
    )
    assert Policy.load("p").evaluate(*load("pima")[:2]).rates["sensitivity"]["diabetes"] >= 0.88


def test_predictions_keep_ids_and_hold_no_formula_and_a_new_category_is_reported(run):
    names = ("=1+1", "smoker", "insulin")
    chained(names=names, classes=("@sick", "well")).save("p")
    every_case(names).rename_axis("id").to_csv("new.csv")
    result = run("predict p new.csv --keep ID")
    rows = list(csv.reader(io.StringIO(result.out)))
    assert rows[:2] == [["id", "prediction", "tests", "test_cost"], ["0", "well", "'=1+1", "17.0"]]
    assert {row[1] for row in rows[1:]} == {"'@sick", "well"}
    assert result.err.count("warning") == 1
    assert "row 8, column 'smoker': 'cigars' never came up in training" in result.err
    assert json.loads(run("predict p new.csv --json").out)[0]["tests"] == ["=1+1"]


def test_compare_prints_the_means_of_the_python_call(run):
    figures = json.loads(
        run("compare bupa --method voi-l --method Norton,tan --splits 3 --seed 2 --json").out
    )
    expected = (
        compare(*load("bupa"), ["voi-l", "norton", "tan"], splits=3, seed=2).means[MEANS].to_dict("index")
    )
    assert figures["methods"] | figures["baselines"] == expected
    assert list(figures["baselines"]) == ["test nothing", "test everything"]
    assert (
        f"{expected['tan']['total_cost']:.2f} ±" in run("compare bupa --method tan --splits 3 --seed 2").out
    )


def test_grouping_by_patient_takes_away_the_gain_from_seeing_a_patient_twice(run, files):
    pd.concat([files[:150]] * 4).rename_axis("patient").to_csv("visits.csv")
    command = "compare visits.csv --costs costs.toml --method voi --bins quantile:5 --quick --json"
    mixed, apart = (json.loads(run(command, more).out)["methods"]["voi"] for more in ("", "--group patient"))
    assert mixed["accuracy"] > 0.9 > 0.8 > apart["accuracy"]


def test_a_stopped_comparison_goes_on_where_it_was_and_then_leaves_nothing(run, monkeypatch):
    command, calls, score = "compare --method voi-l --quick --json", [], _compare._score
    whole = run(command).out

    @functools.wraps(score)
    def counted(*task):
        calls.append(task)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return score(*task)

    monkeypatch.setattr(_compare, "_score", counted)
    stopped = run(command)
    assert (stopped.status, stopped.out, len(list(Path("cache").rglob("*.json")))) == (130, "", 4)
    assert "same command again" in stopped.err
    assert (run(command).out, len(calls)) == (whole, 10)
    assert not list(Path("cache").rglob("*.json"))


def test_the_frontier_is_the_same_as_json_and_csv_and_can_be_drawn(run):
    points = json.loads(run("frontier bupa --method voi-l --quick --points 4 -o f.csv --json").out)["points"]
    pd.testing.assert_frame_equal(pd.read_csv("f.csv"), pd.DataFrame(points))
    assert points[0]["test_cost"] < points[3]["test_cost"]
    assert "are for sick" in run("frontier bupa --method voi-l --quick --positive sick -o f.svg").out
    assert ">for sick<" in Path("f.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("paper", ["rdbc", "dissertation"])
def test_reproduce_hands_on_its_options_and_keeps_its_runs_in_its_folder(run, monkeypatch, paper):
    def experiments(folder, *, quick, runner):
        return f"{folder} {quick} {runner.jobs} {runner.map(pow, [(2, 3)])}"

    monkeypatch.setattr(f"pomdpcls._studies.reproduce.{paper}.reproduce_{paper}", experiments)
    assert run("reproduce", paper, "-o out --quick --jobs 1").out == "out True 1 [8]\n"
    assert [file.read_text() for file in Path("out/runs").iterdir()] == ["8"]


def test_ctrl_c_during_the_search_saves_the_best_policy_so_far(run, monkeypatch):
    monkeypatch.setattr(DepthFirst, "advance", interrupting(DepthFirst.advance))
    result = run("fit spect --method ao-star-l --cv 5 -o p --json")
    figures, (X, y, _) = json.loads(result.out), load("spect")
    assert (result.status, figures["optimal"], figures["cv_cost"]) == (0, False, None)
    assert "Interrupted" in result.err
    assert figures["lower_bound"] < figures["expected_cost"]
    greedy = DiagnosisClassifier(load("spect").costs, "voi-l").fit(X, y)
    assert figures["expected_cost"] <= greedy.solution_.expected_cost + 1e-9
    assert Policy.load("p").evaluate(X, y).tests > 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit puma", "no file or bundled data set called 'puma' (did you mean 'pima'?)"),
        ("fit clean.csv", "`pomdpcls costs clean.csv -o costs.toml` writes one"),
        ("fit pima --costs none.toml", "none.toml: cannot read it"),
        ("fit pima --costs clean.csv", "a cost file is not a table"),
        ("fit bupa --costs costs.toml", "bupa: there is no column for the test 'pregnancies'"),
        ("fit pima --method spl", "did you mean 'sp-l'?"),
        ("fit pima --method voi --bins 3", "bins must be infogain:N"),
        ("fit pima --states ten", "--states takes counts"),
        ("fit pima --min-sensitivity 0.9", "such as sick=0.9"),
        ("fit pima --method voi --time-limit -1", "time limit must be a positive"),
        ("fit pima --method voi --max-leaves 3", "cannot honour max_leaves"),
        ("fit pima --device abacus", "unknown device 'abacus'"),
        ("fit pima --target age", "'age' is the class column, so the costs must not list it"),
        ("fit pima -o nowhere/p", "there is no folder nowhere"),
        ("fit clean.csv --costs costs.toml -o clean.csv", "is an input of this command"),
        ("compare --report .", "it is a folder"),
        ("compare --group site", "no column 'site'"),
        ("frontier pima -o f.doc", "must end in .csv"),
        ("show clean.csv", "clean.csv: not a pomdpcls policy file"),
        ("show small.policy --depth 0", "depth must be from 1"),
        ("predict small.policy pima", "no column for the test 'smoker'"),
        ("costs clean.csv --decimal x", "decimal mark"),
        ("costs numbered.csv", "the last column, 'n', does not look like the class"),
        ("costs clean.csv --sheet x", "no sheet 'x'"),
        ("reproduce disertation -o out", "did you mean 'dissertation'?"),
    ],
)
def test_a_mistake_exits_2_with_one_line_that_names_it(run, files, command, message):
    result = run(command)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("glucose", "high", "bad.csv: row 12, column 'glucose': 'high' is not a number"),
        ("diagnosis", "", "bad.csv: row 12, column 'diagnosis': the class is missing"),
        (
            "diagnosis",
            "helthy",
            "row 12, column 'diagnosis': class 'helthy' has no outcome costs (did you mean",
        ),
    ],
)
def test_a_bad_cell_is_named_by_file_row_and_column(run, files, column, cell, message):
    table = files.astype(object)
    table.loc[10, column] = cell
    table.to_csv("bad.csv", index=False)
    run("fit pima --method infogain -o p")
    for command in ("fit bad.csv --costs costs.toml --method voi", "evaluate p bad.csv"):
        assert message in run(command).err

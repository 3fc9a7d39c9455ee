"""A cell that a policy knows as a category stays one, whatever rows stand beside it in the file."""

import itertools
import json
from pathlib import Path

import pytest
from commands import run_fixture  # noqa: F401

from pomdpcls import CostSpec, Policy, read_table

WRITTEN = """
[strip]
order = "protein"
rules = [{ equals = "-", then = "well" }]
otherwise = "sick"
unavailable = "sick"
"""


@pytest.fixture(autouse=True)
def files(run):
    CostSpec({"protein": 1}, {"well": {"sick": 100}, "sick": {"well": 100}}).write("costs.toml")
    Path("past.csv").write_text("protein,y\n" + "-,well\n+,sick\n2,sick\n3,sick\n" * 8)
    Path("new.csv").write_text("Protein,y\n" + "-,well\n2,sick\n" * 5)
    Path("written.toml").write_text(WRITTEN)
    assert run("fit past.csv --costs costs.toml --method ao-star -o learned.policy").status == 0


@pytest.mark.parametrize("policy", ["learned.policy", "written.toml"])
def test_the_commands_keep_a_dash_among_bare_numbers(run, policy):
    rows = json.loads(run("predict", policy, "new.csv --costs costs.toml --json").out)
    assert [(row["prediction"], row["test_cost"]) for row in rows] == [("well", 1), ("sick", 1)] * 5
    score = json.loads(run("evaluate", policy, "new.csv --costs costs.toml --json").out)
    assert score["total_cost"] == pytest.approx(1)


def test_read_table_keeps_a_dash_where_it_is_told_to():
    assert read_table("new.csv")["Protein"].isna().tolist() == [True, False] * 5
    table = read_table("new.csv", categories={"protein": ["-", "+", "2", "3"]})
    assert Policy.load("learned.policy").predict(table).tolist() == ["well", "sick"] * 5


@pytest.mark.parametrize("negative", ["-", "none seen"])
def test_a_case_is_read_alike_alone_and_in_any_company(run, negative):
    verdicts = {negative: "well", "+": "sick", "5%": "sick", "0,5": "sick", "2": "well"}
    past = "".join(f"{cell};{verdict}\n" for cell, verdict in verdicts.items())
    Path("past.csv").write_text("protein;y\n" + past * 8 + f"{negative};well\n" * 40)
    assert run("fit past.csv --costs costs.toml --method ao-star -o mixed.policy").status == 0
    for cell, other, copies in itertools.product(verdicts, verdicts, [0, 20]):
        Path("new.csv").write_text(f"id;protein\n1;{cell}\n" + f"2;{other}\n" * copies)
        ran = run("predict mixed.policy new.csv --json")
        first = json.loads(ran.out)[0]
        assert (first["prediction"], first["test_cost"], ran.err) == (verdicts[cell], 1, ""), (cell, other)


def test_a_known_code_needs_no_decimal_mark():
    Path("codes.csv").write_text("id;code\n1;250.001\n2;E11\n")
    table = read_table("codes.csv", categories={"code": ["E11", "250.001"]})
    assert table["code"].tolist() == ["250.001", "E11"]


def test_a_kept_column_of_grades_is_copied_as_it_was_typed(run):
    cells = ["+", "not done", "-", "2"]
    Path("new.csv").write_text("id,protein\n" + "".join(f"1,{cell}\n" for cell in cells))
    rows = json.loads(run("predict learned.policy new.csv --keep protein --json").out)
    assert [row["protein"] for row in rows] == cells

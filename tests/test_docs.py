import re
import runpy
import subprocess
from pathlib import Path

import pytest
import reference_page
from protocols import written

from pomdpcls import CostSpec, data

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
@pytest.mark.slow
def test_a_pages_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        if "from pomegranate" in block:
            pytest.importorskip("pomegranate")
        exec(compile(block, page.name, "exec"), namespace)


def test_ci_runs_the_readmes_test_command_and_stops_if_its_first_step_fails(tmp_path):
    (command,) = (block.strip() for block in blocks(PAGES[0], "sh") if "pytest" in block)
    (line,) = (line for line in (ROOT / ".ci" / "run").read_text().splitlines() if command in line)
    script = f"set -e; python3() {{ return 7; }}\n{line}\nexit 0"
    assert subprocess.run(["bash", "-c", script], cwd=tmp_path).returncode == 7


def test_the_cost_files_in_the_manual_load(tmp_path):
    page = ROOT / "docs" / "costs.md"
    (tmp_path / "costs.toml").write_text(blocks(page, "toml")[0])
    assert CostSpec.read(tmp_path / "costs.toml").groups == {"blood": 2.1}
    entries = re.findall(r"\| `(\w+ = \{ (?:cost|known).*\})` \|", page.read_text(encoding="utf-8"))
    outcomes = "[outcomes]\nsick = { healthy = 1 }\nhealthy = { sick = 1 }"
    (tmp_path / "costs.toml").write_text("\n".join(["[tests]", *entries, outcomes]))
    assert len(CostSpec.read(tmp_path / "costs.toml").tests) == 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.slow
def test_the_comparison_example_shows_ao_star_overfitting():
    names = runpy.run_path(str(ROOT / "examples" / "compare_policies.py"))
    held_out = names["comparison"].means["total_cost"]
    assert names["exact"].solution_.expected_cost < held_out["rdbc"] < held_out["ao-star"]


@pytest.mark.slow
def test_the_rdbc_example_beats_testing_nothing():
    names = runpy.run_path(str(ROOT / "examples" / "fit_rdbc.py"))
    assert names["score"].total_cost < 0.8 * 139 * 500 / 768


@pytest.mark.slow
def test_the_pomdp_example_brackets_the_tigers_value():
    solution = runpy.run_path(str(ROOT / "examples" / "solve_pomdp.py"))["solution"]
    assert solution.lower - 1e-5 <= 19.371368 <= solution.upper + 1e-5


@pytest.mark.slow
def test_the_plan_from_the_examples_logs_beats_todays_rule_and_nears_the_optimum():
    names = runpy.run_path(str(ROOT / "examples" / "logs_to_decision.py"))
    assert names["today"].value < 0.97 * names["best"].lower < names["planned"].value


def test_the_protocols_in_the_manual_run_and_cost_what_the_tutorial_says(tmp_path):
    X, y, costs = data.load("hypothyroid")
    pages = [page for page in PAGES if page.name != "assess.md"]  # that has a test of its own
    texts = [text for page in pages for text in blocks(page, "toml") if "order =" in text]
    found = [written(tmp_path, text, costs).evaluate(X[2108:], y[2108:]).total_cost for text in texts]
    said = re.findall(
        r"^\w+\.toml +([\d.]+) ", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.MULTILINE
    )
    assert len(texts) == 4 and [f"{cost:.2f}" for cost in found[-2:]] == said[::-1]


def test_the_reference_is_what_the_docstrings_say_and_explains_every_name():
    text = reference_page.PAGE.read_text(encoding="utf-8")
    assert text == reference_page.page(), "run python tests/reference_page.py"
    assert not re.search(r"\|  \|$|^None$", text, re.MULTILINE)

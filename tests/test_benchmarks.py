"""Each benchmark, on a problem that takes seconds. No time is asserted: the runs only keep them working."""

import re

import pytest
from commands import ROOT, python
from pomdps import tiger

RUNS = {  # the arguments, and the comparison that it must print
    "ao_star": ("--domains bupa", r"Python / ours"),
    "assess": ("--tests 2", r"(?s)again \d.*finds \d"),
    "device": ("--states 500 --only MDP sweep", r"(?s)scipy loop takes \d.*scipy takes \d"),
    "em": ("--cases 16", r"hmmlearn .* times as long"),
    "gaps": ("--rows 40 --tests 3", r"\d times as long"),
    "held_out": ("sp-l --problems bupa --splits 1", r"geometric mean +\d"),
    "logs": ("--steps 50 --iterations 3", r"\(scaling\) .* times as long"),
    "mdp": ("--states 500 --spreads near", r"pymdptoolbox .* the same action in (99|100)\."),
    "mixture": ("--rows 300 --columns 2 --states 2", r"(?s)scikit-learn .*categorical.* times as long"),
    "pomdp": (". --models tiger --seconds 1 --episodes 9", r"(?s)simulated .*plain NumPy  -?\d"),
    "screening": ("--draws 3 --steps 10", r"(?s)plain loop, which takes \d.*times importing"),
    "scale": ("--sizes 60x12", r"60 cases by a score"),
    "value_iteration": (
        "--tables bupa/uniform:2",
        r"(?s)cost (\S+)\n.*plain NumPy: cost \1,.*AO\*: cost \1,",
    ),
    "waiting": ("bupa --splits 1 --waits 1", r"geometric mean \d"),
}


def test_every_benchmark_has_a_run():
    scripts = (ROOT / "benchmarks").glob("*.py")
    assert {file.stem for file in scripts if '"__main__"' in file.read_text(encoding="utf-8")} == set(RUNS)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_benchmark_runs_and_prints_its_comparison(name, tmp_path):
    tiger().write(tmp_path / "tiger.pomdp")
    arguments, expected = RUNS[name]
    printed = python(ROOT / "benchmarks" / f"{name}.py", *arguments.split(), cwd=tmp_path).stdout
    assert re.search(expected, printed), printed

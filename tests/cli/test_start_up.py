import json
import shutil

import pytest
from commands import ROOT, python, python_on_terminal
from small_policies import chained, every_case

HEAVY = {"jax", "numba", "sklearn", "scipy", "matplotlib", "torch"}


def imported(*arguments, **options):
    log = python("-X", "importtime", *arguments, **options).stderr
    return {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}


def test_help_loads_no_numerical_library():
    modules = imported("-m", "pomdpcls", "--help")
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", *HEAVY}


def test_using_a_saved_policy_loads_neither_jax_nor_numba(tmp_path):
    chained().save(tmp_path / "p")
    every_case().assign(truth="sick").to_csv(tmp_path / "new.csv", index=False)
    script = """
import io, sys
from pomdpcls._cli import app
sys.stdin = io.StringIO("90\\n")
for command in "show p", "predict p new.csv", "ask p", "costs pima":
    assert app(command.split(), standalone_mode=False) is None
"""
    modules = imported("-c", script, cwd=tmp_path)
    assert "pandas" in modules
    assert not modules & HEAVY
    modules = imported("-m", "pomdpcls", "evaluate", "p", "new.csv", cwd=tmp_path)
    assert modules & HEAVY == {"sklearn", "scipy"}  # for the AUC, the Brier score and the slope


def test_output_survives_a_locale_that_lacks_its_characters(tmp_path):
    chained().save(tmp_path / "p")
    assert (
        "├─ glucose ≤ 101"
        in python("-m", "pomdpcls", "show", tmp_path / "p", PYTHONIOENCODING="cp1252").stdout
    )


@pytest.mark.slow
def test_progress_is_shown_on_a_terminal_and_jax_stays_unloaded_when_no_method_needs_it(tmp_path):
    script = """
import atexit, sys
from pomdpcls._cli import main
atexit.register(lambda: print("JAX loaded:", "jax" in sys.modules))
main("compare bupa --method voi-l --quick --device cpu".split())
"""
    with python_on_terminal("-c", script, TERM="xterm", XDG_CACHE_HOME=tmp_path) as child:
        for shown in ("Comparing", "9/9", "test everything", "JAX loaded: False"):
            child.expect_exact(shown)


def test_the_public_names_are_listed_and_the_subpackages_need_no_import():
    script = (
        "import pomdpcls as p; print('Method' in dir(p), 'RDBC' in dir(p.models), 'PBVI' in dir(p.solvers))"
    )
    assert python("-c", script).stdout == "True True True\n"


@pytest.mark.slow
def test_it_runs_in_a_checkout_whose_symbolic_links_are_text_files(tmp_path):
    for name in ("pomdpcls", "models", "solvers"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("models", "solvers"))
    for name in ("models", "solvers"):
        (tmp_path / "pomdpcls" / name).write_text(f"../{name}")  # as Git writes a link on Windows
    script = "import pomdpcls.models; print(pomdpcls.models.__file__); from pomdpcls._cli import main; main()"
    done = python("-c", script, "fit", "bupa", "--method", "voi-l", cwd=tmp_path, PYTHONPATH=tmp_path)
    assert done.stdout.startswith(str(tmp_path / "models")) and "Under the model" in done.stdout


@pytest.mark.slow
def test_it_works_where_neither_the_installation_nor_the_home_folder_can_be_written(tmp_path):
    package = tmp_path / "site" / "pomdpcls"
    shutil.copytree(
        ROOT / "pomdpcls", package, ignore=shutil.ignore_patterns("__pycache__", "models", "solvers")
    )
    for name in ("models", "solvers"):
        shutil.copytree(ROOT / name, package / name, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where each folder would be made stops even a user whom permissions do not.
    for folder in [package, *filter(lambda path: path.is_dir(), package.rglob("*"))]:
        (folder / "__pycache__").touch()
    home, before = tmp_path / "home", set(package.rglob("*"))
    home.touch()
    places = {"PYTHONPATH": package.parent, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    command = ["compare", "bupa", "--method", "voi-l", "--quick", "--json", "--report", "r.html"]
    done = python("-m", "pomdpcls", *command, cwd=tmp_path, **places)
    assert json.loads(done.stdout)["methods"]["voi-l"]["total_cost"] > 0
    assert (tmp_path / "r.html").exists()
    assert set(package.rglob("*")) == before
    # numba looks for a place to keep its code when the search is imported.
    script = "import pomdpcls.solvers; pomdpcls.solvers.AOStar; print(pomdpcls)"
    assert str(package) in python("-c", script, cwd=tmp_path, **places).stdout

"""The experiments of Bayer Zubek's dissertation, chapter 5, under its own protocol."""

import itertools
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from pomdpcls import data
from pomdpcls._base import Clock, PathLike, make_folder, write_atomically
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.walk import mean_cost
from pomdpcls._studies.anytime import curve_of_cases
from pomdpcls._studies.reproduce.dissertation_findings import METHODS, chess_table, findings, laplace_table
from pomdpcls._studies.reproduce.dissertation_plots import draw_all
from pomdpcls._studies.reproduce.domains import DOMAINS, level_costs
from pomdpcls._studies.runs import Runner
from pomdpcls._studies.statistics import replicas, wins_ties_losses
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.writing import csv_text
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._trees.aostar.regularisers import post_pruned
from pomdpcls.solvers._trees.aostar.solver import AOStar
from pomdpcls.solvers._trees.greedy import Greedy

# Replicas, megabytes and cost levels. Section 5.1.3 allows 100 MB, for a graph with larger AND nodes.
_FULL, _QUICK = (20, 64, (1, 2, 3, 4, 5)), (2, 2, (1, 3, 5))


def reproduce_dissertation(folder: PathLike, *, quick: bool = False, runner: Runner | None = None) -> str:
    """Run 5 domains × 5 cost levels × 20 replicas × 14 methods, write tables and plots, and sum up."""
    make_folder(folder)
    count, memory, levels = _QUICK if quick else _FULL
    tasks = itertools.product(reversed(DOMAINS), reversed(levels), range(count), [memory])
    results = (runner or Runner()).map(_run_replica, tasks)
    runs = pd.DataFrame([row for result in results for row in result["runs"]])
    runs = runs.sort_values(["domain", "level", "replica"], kind="stable")
    pairs = pd.DataFrame([row for result in results for row in result["pairs"]])
    pairs = pairs.groupby(["domain", "level", "method", "other"], as_index=False).sum()
    training, test = (_domain("pima")[0].take(rows) for rows in _split("pima", 0))
    tables = {
        "runs": runs.assign(bins="from the whole data"),
        "bdeltacost": pairs,
        "chess": chess_table(pairs),
        "laplace": laplace_table(pairs),
        "anytime": pd.concat(
            curve_of_cases(training, test, level_costs("pima")[2], laplace, memory).assign(method=name)
            for name, laplace in (("ao-star", False), ("ao-star-l", True))
        ),
    }
    summary = findings(runs, tables["chess"], tables["laplace"], quick)
    files: dict[str, Any] = {f"{name}.csv": csv_text(table) for name, table in tables.items()}
    for name, content in (files | draw_all(tables) | {"summary.txt": summary}).items():
        write_atomically(Path(folder, name), content)
    return summary


@cache
def _domain(name: str) -> tuple[Cases, data.Dataset]:
    """The protocol learns bins from all the cases, test cases included, which flatters every method."""
    dataset = data.load(name)
    return Cases.from_table(*dataset), dataset


def _split(domain: str, replica: int) -> Any:
    return replicas(_domain(domain)[1].y, replica + 1)[replica]


def _run_replica(domain: str, level: int, replica: int, memory: float) -> dict[str, Any]:
    (cases, (X, y, _)), (train, test) = _domain(domain), _split(domain, replica)
    costs = level_costs(domain)[level - 1]
    setting, runs, case_costs = {"domain": domain, "level": level}, [], {}
    search = AOStar(memory_limit=memory, random_state=replica)
    solvers = {
        "ao-star": search,
        "es": replace(search, early_stopping=True),
        "sp": replace(search, statistical_pruning=True),
    }
    for suffix in ("", "-l"):
        model, policies = EmpiricalModel(bool(suffix)).fit(cases.take(train)), dict[str, Policy]()
        for name in METHODS:
            clock = Clock(None)
            if name == "ppp":  # it is AO*'s policy, pruned, so that search is not run again
                policies[name] = post_pruned(policies["ao-star"], model, search.confidence)
            else:
                policies[name] = (solvers.get(name) or Greedy(name)).solve(model, costs).policy
            seconds, score = clock.seconds, policies[name].evaluate(X.iloc[test], y.iloc[test])
            case_costs[name + suffix] = [score.case_costs]
            trained = mean_cost(policies[name].stepper, model.cases_)
            figures = {"training_cost": trained, **score.to_dict(), "seconds": seconds}
            runs.append({**setting, "replica": replica, "method": name + suffix, **figures})
    pairs = wins_ties_losses(case_costs, seed=replica).reset_index().assign(**setting)
    return {"runs": runs, "pairs": pairs.to_dict("records")}

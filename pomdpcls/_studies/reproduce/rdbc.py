"""Section 3 of Li, Liao and Carin: the RDBC on the Pima data as the cost of an error rises."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pomdpcls import data
from pomdpcls._base import PathLike, make_folder, write_atomically
from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.sample import Sample
from pomdpcls._show.figures import COLOURS, INK, PALE, house_style, rendered
from pomdpcls._studies.runs import Runner
from pomdpcls._tables.writing import csv_text

REWARD = 50
ERROR_COSTS = tuple(range(0, 201, 25))  # the paper's λ
SPLITS, TRAINING_CASES, BINS = 10, 512, "uniform:5"

# Each curve's method, its states for (diabetes, healthy), and its line. The paper's three keep its dashes.
CURVES: dict[str, tuple[str, tuple[int, int] | None, dict[str, str]]] = {
    "paper, states (10, 10)": ("rdbc-paper", (10, 10), {"color": INK, "linestyle": "-", "marker": "o"}),
    "paper, states (6, 5)": ("rdbc-paper", (5, 6), {"color": COLOURS[0], "linestyle": "--", "marker": "o"}),
    "paper, states (1, 1)": ("rdbc-paper", (1, 1), {"color": COLOURS[3], "linestyle": ":", "marker": "o"}),
    "rdbc, no repeats": ("rdbc", None, {"color": COLOURS[5], "linestyle": "-", "marker": "s"}),
    "naive-bayes, no repeats": ("naive-bayes", None, {"color": COLOURS[4], "linestyle": "-.", "marker": "s"}),
}
FIGURES = {
    3: ("accuracy", "Correct classification rate"),
    4: ("test_cost", "Observation cost per case ($)"),
    5: ("repetition", "Feature repetition rate"),
}


def reproduce_rdbc(folder: PathLike, *, quick: bool = False, runner: Runner | None = None) -> pd.DataFrame:
    """Write runs.csv, summary.csv and Figures 3 to 5 into `folder`, and return the summary.

    `quick` takes two splits and three error costs.
    """
    make_folder(folder)
    splits, error_costs = (2, ERROR_COSTS[::4]) if quick else (SPLITS, ERROR_COSTS)
    tasks = [(curve, split, error_costs) for curve in CURVES for split in range(splits)]
    runs = pd.DataFrame([row for rows in (runner or Runner()).map(run_curve, tasks) for row in rows])
    summary = summarise(runs)
    write_atomically(Path(folder, "runs.csv"), csv_text(runs))
    write_atomically(Path(folder, "summary.csv"), csv_text(summary))
    with house_style():
        for number, (measure, label) in FIGURES.items():
            figure = _figure(summary, measure, label, f"Figure {number}", splits)
            write_atomically(Path(folder, f"figure_{number}_{measure}.png"), rendered(figure, "png"))
    return summary


def paper_costs(error_cost: float) -> CostSpec:
    """Return the paper's Table 1, its reward for a correct verdict, and `error_cost` for a wrong one."""
    costs = data.load("pima").costs
    classes = list(costs.outcomes)
    outcomes = {true: {said: -REWARD if said == true else error_cost for said in classes} for true in classes}
    return CostSpec(costs.tests, outcomes)


def run_curve(curve: str, split: int, error_costs: tuple[int, ...]) -> list[dict[str, Any]]:
    """Fit one model on one random split, and plan and score it at each error cost."""
    X, y, costs = data.load("pima")
    rows = np.split(np.random.default_rng(split).permutation(len(X)), [TRAINING_CASES])
    training, test = map(Sample.of(X, y, costs).take, rows)
    method, states, _ = CURVES[curve]
    learner = Learner(method, BINS, split, states=states)
    model, results = learner.fit(training, costs), []
    for error_cost in error_costs:
        score = test.score(learner.solve(model, paper_costs(error_cost)).policy)
        keys = {"curve": curve, "error_cost": error_cost, "split": split}
        results.append(keys | score.to_dict() | {"capped": score.capped})
    return results


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each measure's mean over the splits, and its standard deviation as `<measure>_sd`."""
    groups = runs.drop(columns="split").groupby(["curve", "error_cost"], sort=False)
    return groups.mean().join(groups.std().add_suffix("_sd")).reset_index()


def _figure(summary: pd.DataFrame, measure: str, label: str, title: str, splits: int) -> Figure:
    figure = Figure((7.2, 4.8), layout="constrained")
    axes = figure.subplots()
    for place, (curve, points) in enumerate(summary.groupby("curve", sort=False)):
        shifted = points["error_cost"] + 1.2 * (place - 2)  # so that error bars do not cover each other
        line: dict[str, Any] = {"markersize": 3.5, "elinewidth": 0.7, "capsize": 1.5, **CURVES[str(curve)][2]}
        axes.errorbar(shifted, points[measure], points[f"{measure}_sd"], label=curve, **line)
    axes.set(xlabel="Cost of a false prediction, λ ($)", ylabel=label, xticks=summary["error_cost"].unique())
    axes.set_title(f"{title}: Pima, mean and standard deviation over {splits} splits", loc="left")
    axes.grid(axis="y", color=PALE)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure

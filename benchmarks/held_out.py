"""Held-out total cost of any methods, as a ratio to each problem's best rival on the same splits.

A method's cost on a problem is the geometric mean, over the cost levels, of its mean over the splits.
The best rival is the one for which that is least, so it is chosen with hindsight.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
import rivals
from problems import GENERATED, SEALED, TUNING, task

from pomdpcls import DataWarning, DiagnosisClassifier, Runner

RIVALS = ("voi-l", *rivals.NAMES)


def run(name: str, method: str, split: int, time_limit: float | None) -> list[dict[str, Any]]:
    """Fit one method on one split, and plan and score it at every level. "auto:tree" insists on a form."""
    warnings.simplefilter("ignore", DataWarning)
    problem = task(name, split)
    if method == "scikit-learn":
        return [{"problem": name, "level": n, **row} for n, row in enumerate(rivals.Rivals(problem).costs())]
    (X, y, levels, train, test), (kind, _, form) = problem, method.partition(":")
    learner = DiagnosisClassifier(levels[0], kind, cv=None, time_limit=time_limit, random_state=split)
    fitted = learner.set_params(**{"form": form} if form else {}).fit(X.iloc[train], y.iloc[train])
    planned = [fitted, *map(fitted.replan, levels[1:])]
    costs = (classifier.evaluate(X.iloc[test], y.iloc[test]).total_cost for classifier in planned)
    return [{"problem": name, "level": level, method: cost} for level, cost in enumerate(costs)]


def ratios(rows: list[dict[str, Any]], against: list[str]) -> pd.DataFrame:
    """Return each method's cost over the best rival's, by problem and then overall."""
    means = pd.DataFrame(rows).groupby(["problem", "level"], sort=False).mean()
    costs = np.exp(np.log(means).groupby("problem", sort=False).mean())
    best = costs[against].min(axis=1)
    table = costs.div(best, axis=0)
    table.loc["geometric mean"], table.loc["worst"] = np.exp(np.log(table).mean()), table.max()
    optima = pd.Series(
        {name: GENERATED[name].optimum / best[name] for name in best.index if name in GENERATED}
    )
    return table.assign(optimum=optima, rival=costs[against].idxmin(axis=1), its_cost=best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["auto"])
    parser.add_argument("--problems", nargs="+", default=TUNING, choices=[*TUNING, *SEALED], metavar="NAME")
    parser.add_argument("--sealed", action="store_const", dest="problems", const=SEALED)
    parser.add_argument("--against", nargs="+", default=RIVALS, choices=RIVALS)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", help="a folder for finished runs, to resume from")
    options = parser.parse_args()
    peers = ["scikit-learn" if name in rivals.NAMES else name for name in options.against]
    tasks = [
        (name, method, split, options.time_limit)
        for name in options.problems
        for method in dict.fromkeys([*options.methods, *peers])
        for split in range(options.splits)
    ]
    rows = [row for rows in Runner(options.jobs, folder=options.keep).map(run, tasks) for row in rows]
    print(ratios(rows, list(options.against)).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()

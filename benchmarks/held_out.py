"""Held-out total cost of any methods, as a ratio to a peer method on the same splits.

Each domain is scored at five cost levels on stratified 2/3-1/3 splits, with bins learned inside each
split. A ratio is the geometric mean over the levels of the methods' mean costs.
"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

from pomdpcls import CostSpec, Runner, data
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.sample import Sample
from pomdpcls._studies.reproduce.domains import DOMAINS, level_costs
from pomdpcls._studies.statistics import replicas

OTHERS = ("hepatitis", "wdbc", "wine", "iris", "diabetes", "digits")


def domain(name: str) -> tuple[Sample, list[CostSpec]]:
    """Return a domain's cases and its costs at each level."""
    if name in DOMAINS:
        X, y, _ = data.load(name)
        return Sample.of(X, y, None), level_costs(name)
    if name == "hepatitis":
        X, y, costs = data.load(name)
        prices = costs.tests
    else:
        X, y = getattr(datasets, f"load_{name.replace('wdbc', 'breast_cancer')}")(
            return_X_y=True, as_frame=True
        )
        y = {"diabetes": y > y.median(), "digits": y % 2}.get(name, y)
        prices = dict(zip(X.columns, np.random.default_rng(0).choice([1, 2, 5, 10], X.shape[1]), strict=True))
    shares = y.value_counts(normalize=True)
    levels = [
        CostSpec(
            prices,
            {true: {v: level / shares[true] for v in shares.index if v != true} for true in shares.index},
        )
        for level in (5, 15, 50, 150, 500)
    ]
    return Sample.of(X, y, None), levels


def run(name: str, method: str, split: int, seed: int, bins: str | None, time_limit: float | None) -> Any:
    """Fit one model on one split, and plan and score it at every level."""
    sample, levels = domain(name)
    training, test = map(sample.take, replicas(sample.labels, split + 1, seed=seed)[split])
    learner = Learner(method, bins, split, time_limit=time_limit)
    started = time.perf_counter()
    model = learner.fit(training, levels[0])
    fitting, rows = time.perf_counter() - started, []
    for level, costs in enumerate(levels, 1):
        solution = learner.solve(model, costs)
        cost, seconds = test.score(solution.policy).total_cost, fitting + solution.seconds
        rows.append({"domain": name, "method": method, "level": level, "cost": cost, "seconds": seconds})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["auto", "rdbc", "naive-bayes", "sp-l"])
    parser.add_argument("--peer", default="voi-l")
    parser.add_argument("--domains", nargs="+", default=list(DOMAINS), choices=[*DOMAINS, *OTHERS])
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bins", help="for the methods, not for the peer")
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", help="a folder for finished runs, to resume from")
    parser.add_argument("--levels", action="store_true", help="also print the ratio at each level")
    options = parser.parse_args()
    tasks = [
        (
            name,
            method,
            split,
            options.seed,
            None if method == options.peer else options.bins,
            options.time_limit,
        )
        for name in options.domains
        for method in dict.fromkeys([options.peer, *options.methods])
        for split in range(options.splits)
    ]
    runs = pd.DataFrame(
        [row for rows in Runner(options.jobs, folder=options.keep).map(run, tasks) for row in rows]
    )
    means = runs.pivot_table("cost", ["domain", "level"], "method", sort=False)
    logs = np.log(means.div(means[options.peer], axis=0))
    if options.levels:
        print(np.exp(logs).round(3).to_string(), end="\n\n")
    table = np.exp(logs.groupby("domain", sort=False).mean()).T
    table["all"] = np.exp(logs.mean())
    table["median seconds"] = runs.groupby("method")["seconds"].median()
    print(table.sort_values("all").round(3).to_string())


if __name__ == "__main__":
    main()

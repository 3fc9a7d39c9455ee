"""A method on large and on wide tables, beside a random forest on the same table, and a million diagnoses."""

import argparse
import resource
import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from pomdpcls import CostSpec, DiagnosisClassifier

SIZES = "500x12", "1000x200", "10000x30", "100000x30", "1000000x30"


def table(rows: int, tests: int) -> tuple[pd.DataFrame, Any, CostSpec]:
    X, y = make_classification(rows, tests, n_informative=8, n_redundant=4, flip_y=0.05, random_state=0)
    names = [f"t{i}" for i in range(tests)]
    prices = dict(zip(names, np.random.default_rng(0).choice([1, 2, 5, 10], tests), strict=True))
    return pd.DataFrame(X, columns=names), y, CostSpec(prices, {0: {1: 200}, 1: {0: 300}})


def seconds(work: Any, *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", nargs="+", default=SIZES, metavar="ROWSxTESTS", help="the last is diagnosed"
    )
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    sizes, method = [tuple(map(int, size.split("x"))) for size in options.sizes], options.method
    X, y, costs = table(200, 12)
    print(f"first fit, with any compilation: {seconds(DiagnosisClassifier(costs, method).fit, X, y):.1f} s")
    for rows, tests in sizes:
        X, y, costs = table(rows, tests)
        ours = DiagnosisClassifier(costs, method)
        fitting = seconds(ours.fit, X, y)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        line = f"{rows:>9,} × {tests:<3} fit {fitting:5.1f} s, peak so far {memory:.2f} GB"
        if rows < 1_000_000:
            forest = seconds(RandomForestClassifier(20, random_state=0).fit, X, y)
            line += f", cv_cost_ {seconds(getattr, ours, 'cv_cost_'):.1f} s"
            line += f"; fit / 20-tree forest = {fitting / forest:.1f}"
        print(line, flush=True)
    predicting = seconds(DecisionTreeClassifier(max_leaf_nodes=100).fit(X[:20_000], y[:20_000]).predict, X)
    forms = {"tree": {"max_leaves": 100}, "score": {"form": "score"}} if method == "auto" else {"policy": {}}
    for form, given in forms.items():
        fitted = DiagnosisClassifier(costs, method, **given).fit(X[:20_000], y[:20_000])
        diagnosing = seconds(fitted.diagnose, X)
        ratio = f"{diagnosing / predicting:.1f} × scikit-learn's tree of 100 leaves"
        print(f"{len(X):,} cases by a {form}: {diagnosing:.2f} s, {ratio}")


if __name__ == "__main__":
    main()

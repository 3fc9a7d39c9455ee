"""The time that an `rdbc` policy takes on cases with missing results, beside the same cases complete."""

import argparse
from time import perf_counter

import numpy as np
import pandas as pd

from pomdpcls import CostSpec, DiagnosisClassifier

TRAINING = 3000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--tests", type=int, default=20)
    parser.add_argument("--missing", type=float, default=0.3)
    options, random = parser.parse_args(), np.random.default_rng(0)
    y = random.integers(2, size=TRAINING + options.rows)
    X = pd.DataFrame(random.normal(size=(len(y), options.tests)) + 0.6 * y[:, None]).add_prefix("t")
    costs = CostSpec(dict.fromkeys(X, 1), {0: {1: 100}, 1: {0: 200}})
    policy = DiagnosisClassifier(costs, "rdbc").fit(X[:TRAINING], y[:TRAINING]).policy_
    complete, seconds = X[TRAINING:], []
    for name, table in (
        ("complete", complete),
        ("with gaps", complete.mask(random.random(complete.shape) < options.missing)),
    ):
        started = perf_counter()
        scores = policy.evaluate(table, y[TRAINING:])
        seconds.append(perf_counter() - started)
        print(
            f"{name}: {seconds[-1]:.2f} s, {scores.tests:.1f} tests a case, costing {scores.total_cost:.2f}"
        )
    print(f"{seconds[1] / seconds[0]:.1f} times as long")


if __name__ == "__main__":
    main()

"""`assess` on published tests, draws included, beside planning at evenly spaced worths.

The figures are made up. The first run also loads or compiles the kernels.
"""

import argparse
import timeit
from typing import Any

import numpy as np

from pomdpcls import CostSpec, assess, plan
from pomdpcls._fitting.published import expectations, published

WORTHS = np.linspace(0, 200_000, 201)


def pathway(count: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return studies of tests that grow dearer as they grow better, and the tables of their costs."""
    random, studies, prices = np.random.default_rng(0), {}, {}
    for number, quality in enumerate(np.linspace(0.7, 0.93, count)):
        found, cleared = random.binomial([150, 600], quality + random.uniform(-0.06, 0.06, 2)).tolist()
        studies[f"t{number}"] = {"tp": found, "fn": 150 - found, "fp": 600 - cleared, "tn": cleared}
        prices[f"t{number}"] = 10 * 100 ** (number / count)
    outcomes = {"ill": {"ill": 2000, "well": 1000}, "well": {"ill": 2000}}
    health = {"ill": {"ill": 9.5, "well": 8.6}, "well": {"ill": 9.93, "well": 10}}
    accuracy = {"condition": "ill", "prevalence": {"ill": 150, "well": 850}, "tests": studies}
    return accuracy, {"tests": prices, "outcomes": outcomes, "effects": {"worth": 20_000, "outcomes": health}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=5)
    accuracy, tables = pathway(parser.parse_args().tests)
    runs, swept, costs = [], set(), CostSpec.from_dict(tables)

    def sweep() -> None:
        for worth in WORTHS:
            own = CostSpec.from_dict(tables | {"effects": tables["effects"] | {"worth": worth}})
            swept.add(round(expectations(published(accuracy, own), plan(accuracy, own).policy).money, 6))

    def run() -> None:
        runs.append(assess(accuracy, costs, worth=WORTHS[[0, -1]]))

    first, *warm = timeit.repeat(run, number=1, repeat=3)
    print(f"assess: {len(runs[0].strategies)} efficient protocols in {first:.1f} s, again {min(warm):.1f} s")
    ratio = timeit.timeit(sweep, number=1) / min(warm)
    print(f"{len(WORTHS)} even worths, without draws: {ratio:.1f} times as long, and it finds {len(swept)}")


if __name__ == "__main__":
    main()

"""Held-out cost where results take time: `auto` with rounds, beside what could be done without them."""

import argparse
import warnings
from time import perf_counter

import numpy as np
import pandas as pd

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, data
from pomdpcls.experiments import replicas

WAITS = (0.25, 1.0, 4.0)  # what one wait costs, as a multiple of the mean price of the slow tests


def problem(name: str) -> data.Dataset:
    if name != "gaussians":
        return data.load(name)
    random = np.random.default_rng(0)
    y = pd.Series(random.choice(["ill", "well"], 3000))
    shifts = np.outer(y == "ill", np.linspace(0.4, 1, 12))
    X = pd.DataFrame(random.normal(size=shifts.shape) + shifts).add_prefix("t")
    return data.Dataset(X, y, CostSpec(dict.fromkeys(X, 6), {"ill": {"well": 500}, "well": {"ill": 500}}))


def price_lists(costs: CostSpec, multiple: float) -> dict[str, CostSpec]:
    """Return the true costs, in which a test that costs over 5 is slow, and those that rivals plan on."""
    slow = {name: test for name, test in costs.tests.items() if test["cost"] > 5}
    quick = {name: test for name, test in costs.tests.items() if name not in slow}
    prices = [test["cost"] for test in slow.values()]
    wait = multiple * float(np.mean(prices))
    fees = sum(costs.groups.get(group, 0) for group in {test.get("group") for test in slow.values()})
    tests = {
        "rounds": {name: test | {"wait": 1} for name, test in slow.items()},
        "one at a time": {name: test | {"cost": test["cost"] + wait} for name, test in slow.items()},
        "blind to waits": slow,
        "all at once": {"all": {"cost": sum(prices) + fees + wait, "reveals": list(slow)}},
    }
    return {
        way: CostSpec(quick | own, costs.outcomes, costs.groups, waiting=wait) for way, own in tests.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["bupa", "heart", "hypothyroid", "gaussians"])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--waits", type=float, nargs="+", default=WAITS)
    options, runs = parser.parse_args(), []
    warnings.simplefilter("ignore", DataWarning)
    for name in options.names:
        X, y, costs = problem(name)
        for training, test in replicas(y, options.splits):
            fitted = DiagnosisClassifier(costs).fit(X.iloc[training], y.iloc[training])
            for multiple in options.waits:
                lists = price_lists(costs, multiple)
                for way, prices in lists.items():
                    started = perf_counter()
                    policy, seconds = fitted.replan(prices).policy_, perf_counter() - started
                    billed = policy if way == "all at once" else policy.with_costs(lists["rounds"])
                    runs.append(
                        (name, multiple, way, billed.evaluate(X.iloc[test], y.iloc[test]).total_cost, seconds)
                    )
    means = (
        pd.DataFrame(runs, columns=["problem", "wait", "way", "cost", "seconds"])
        .groupby(["problem", "wait", "way"])
        .mean()
    )
    table = means["cost"].unstack()
    table["÷ best rival"] = table["rounds"] / table.drop(columns="rounds").min(axis=1)
    print(table.round(3).to_string())
    print("geometric mean", np.exp(np.log(table["÷ best rival"]).mean()).round(3))
    print("seconds to plan", means["seconds"].groupby("way").mean().round(1).to_dict())


if __name__ == "__main__":
    main()

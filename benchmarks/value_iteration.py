"""Lattice value iteration beside a plain NumPy version that sweeps the whole tensor, and beside AO*.

Heart has 28 million states; the plain version runs on it only with --plain-heart, since it takes minutes.
"""

import argparse
import resource
import time

import numpy as np

from pomdpcls import data
from pomdpcls._costs.tariff import Tariff
from pomdpcls._tables.cases import Cases
from pomdpcls.models import EmpiricalModel
from pomdpcls.solvers import AOStar, ValueIteration


def plain_value_iteration(cases: Cases, tariff: Tariff) -> float:
    """Return the optimal cost by as many sweeps over every axis as there are tests."""

    def lattice(amounts: np.ndarray) -> np.ndarray:
        table = np.zeros([column.size for column in cases.columns])
        np.add.at(table, tuple(cases.codes.T), amounts)
        for axis in range(table.ndim):
            table = np.concatenate([table, table.sum(axis, keepdims=True)], axis)
        return table

    masses = lattice(cases.weights)
    values = np.min([lattice(cost) for cost in (cases.masses @ tariff.outcome_matrix()).T], axis=0)
    for _ in tariff.tests:
        for axis, price in enumerate(tariff.base):
            along, counts = np.moveaxis(values, axis, 0), np.moveaxis(masses, axis, 0)
            np.minimum(along[-1], price * counts[-1] + along[:-1].sum(axis=0), out=along[-1])
    return float(values.flat[-1] / masses.flat[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--plain-heart", action="store_true")
    parser.add_argument(
        "--tables", nargs="+", default=["pima/uniform:5", "heart/infogain:3"], metavar="DATA/BINS"
    )
    options = parser.parse_args()
    for name, bins in (table.split("/") for table in options.tables):
        X, y, costs = data.load(name)
        cases = Cases.from_table(X, y, costs, bins=bins)
        model = EmpiricalModel().fit(cases)
        cold, warm = (ValueIteration(device=options.device).solve(model, costs) for _ in range(2))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{name}, {bins}: {warm.planner}, cost {warm.expected_cost:.6f}")
        print(
            f"  {warm.seconds:.2f} s warm, {cold.seconds:.2f} s with compilation, peak so far {peak:.2f} GB"
        )
        if name != "heart" or options.plain_heart:
            started = time.perf_counter()
            cost = plain_value_iteration(cases, Tariff(costs, cases.columns, cases.classes))
            seconds = time.perf_counter() - started
            print(
                f"  plain NumPy: cost {cost:.6f}, {seconds:.2f} s, {seconds / warm.seconds:.1f} times as long"
            )
        search = [AOStar().solve(model, costs) for _ in range(2)][-1]
        print(f"  AO*: cost {search.expected_cost:.6f}, {search.seconds:.2f} s warm")


if __name__ == "__main__":
    main()

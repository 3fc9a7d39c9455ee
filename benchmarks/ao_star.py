"""AO*'s time to a proved optimum, beside a plain memoised search in Python and beside STreeD.

python benchmarks/ao_star.py            # the five domains, at five cost levels
python benchmarks/ao_star.py --streed   # on yes/no features, against pystreed
"""

import argparse
import resource
import time
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls import Cases, CostSpec, DiagnosisClassifier, data
from pomdpcls._studies.reproduce.domains import DOMAINS, level_costs
from pomdpcls.models import EmpiricalModel
from pomdpcls.solvers import AOStar

GROUPS = {  # Turney's shared fees
    "bupa": {"blood": (2.1, ["mcv", "alkphos", "sgpt", "sgot", "gammagt"])},
    "pima": {"blood": (2.1, ["glucose", "insulin"])},
    "heart": {
        "blood": (2.1, ["chol", "fbs"]),
        "thallium": (101.9, ["thalach", "thal"]),
        "exercise": (86.3, ["exang", "oldpeak", "slope"]),
    },
}


def timed(work: Any, *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def grouped(domain: str, costs: CostSpec) -> CostSpec:
    tests, groups = dict(costs.tests), GROUPS[domain]
    for group, (fee, members) in groups.items():
        tests |= {name: {"cost": tests[name]["cost"] - fee, "group": group} for name in members}
    return CostSpec(tests, costs.outcomes, {group: fee for group, (fee, _) in groups.items()})


def plain_search(cases: Cases, costs: CostSpec) -> float:
    """Solve two classes by memoised recursion over sets of cases, held as Python integers."""

    def bits(flags: Any) -> int:
        return int.from_bytes(np.packbits(flags).tobytes())

    splits = [[bits(codes == code) for code in np.unique(codes)] for codes in cases.codes.T]
    prices = [test["cost"] for test in costs.tests.values()]
    members = [bits(labels > 0) for labels in cases.labels.T]
    errors: Any = [next(iter(costs.outcomes[label].values())) for label in cases.classes]

    @cache
    def value(rows: int) -> float:
        best = min((rows & member).bit_count() * error for member, error in zip(members, errors, strict=True))
        for price, masks in zip(prices, splits, strict=True):
            parts = [rows & mask for mask in masks if rows & mask]
            if len(parts) > 1 and price * rows.bit_count() < best:
                best = min(best, price * rows.bit_count() + sum(map(value, parts)))
        return best

    return value(bits(np.ones(len(cases), dtype=bool))) / len(cases)


def domains(names: list[str]) -> None:
    rows = []
    for domain in names:
        cases = Cases.from_table(*data.load(domain))
        model = EmpiricalModel().fit(cases)
        for level, costs in enumerate(level_costs(domain), 1):
            solution, seconds = timed(AOStar().solve, model, costs)
            assert solution.optimal
            row = {"domain": domain, "level": level, "optimum": solution.expected_cost, "seconds": seconds}
            if domain in GROUPS:
                row["with groups"] = timed(AOStar().solve, model, grouped(domain, costs))[1]
            if domain != "spect":
                row["best-first"] = timed(AOStar(best_first=True).solve, model, costs)[1]
                value, row["Python"] = timed(plain_search, cases, costs)
                assert np.isclose(value, solution.expected_cost)
                row["Python / ours"] = row["Python"] / seconds
            rows.append(row)
    print(pd.DataFrame(rows).round(4).to_string(index=False))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


def streed(cases: Cases, costs: CostSpec, depth: int, limit: float) -> tuple[float, float]:
    """Return the mean cost of STreeD's best tree within `depth`, scored here, and its seconds.

    Each threshold is a yes/no feature, and a test is charged for the first of its features only.
    """
    from pystreed import STreeDCostSensitiveClassifier
    from pystreed.cstreed import CostSpecifier, FeatureCostSpecifier

    owners, cuts = np.array([(i, cut) for i, c in enumerate(cases.columns) for cut in range(c.size - 1)]).T
    X, labels = (cases.codes[:, owners] > cuts).astype(int), cases.labels.argmax(axis=1)
    matrix = np.array([[costs.outcomes[true].get(v, 0.0) for v in cases.classes] for true in cases.classes])
    prices = [test["cost"] for test in costs.tests.values()]
    features = [
        FeatureCostSpecifier(price, price, f"own {i}", *np.flatnonzero(owners == i)[[0, -1]])
        for i, price in enumerate(prices)
    ]
    peer = STreeDCostSensitiveClassifier(max_depth=depth, time_limit=limit)
    seconds = timed(peer.fit, X, labels, CostSpecifier(matrix.tolist(), features))[1]

    def total(node: Any, rows: Any, paid: set[int]) -> float:
        if node.is_leaf_node():
            return matrix[labels[rows], node.label].sum()
        test, right = owners[node.feature], X[:, node.feature] == 1
        below = total(node.left_child, rows & ~right, paid | {test})
        below += total(node.right_child, rows & right, paid | {test})
        return below + (test not in paid) * prices[test] * rows.sum()

    return total(peer.get_tree(), np.ones(len(X), dtype=bool), set()) / len(X), seconds


def against_streed(names: list[str], bins: str, levels: list[int], limit: float) -> None:
    """Deepen STreeD until it matches our cost or runs out of time. Only its last run is counted."""
    rows = []
    for domain, level in product(names, levels):
        cases, costs = Cases.from_table(*data.load(domain), bins=bins), level_costs(domain)[level - 1]
        ours, seconds = timed(AOStar().solve, EmpiricalModel().fit(cases), costs)
        for depth in range(1, 21):
            cost, theirs = streed(cases, costs, depth, limit)
            assert cost > ours.expected_cost - 1e-6
            if cost < ours.expected_cost + 1e-6 or theirs >= limit:
                break
        rows.append((domain, level, ours.expected_cost, seconds, depth, cost, theirs, theirs / seconds))
    headings = ["domain", "level", "our cost", "our seconds", "depth", "its cost", "its seconds", "ratio"]
    table = pd.DataFrame(rows, columns=headings)
    print(table.round(4).to_string(index=False))
    logs = np.log(table["ratio"])
    print(np.exp(logs.groupby(table["domain"], sort=False).mean()).round(1).to_dict())
    print(f"geometric mean: {np.exp(logs.mean()):.1f}; where STreeD ran out of time a ratio is a lower bound")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--domains", nargs="+", default=list(DOMAINS), choices=DOMAINS)
    parser.add_argument("--streed", action="store_true")
    parser.add_argument("--bins", default="infogain:3", help="against STreeD")
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 3, 5], help="against STreeD")
    parser.add_argument("--limit", type=float, default=20, help="STreeD's seconds for each run")
    options = parser.parse_args()
    X, y, costs = data.load("bupa")
    model = DiagnosisClassifier(costs, "voi").fit(X, y).model_
    for solver in [AOStar(), AOStar(best_first=True)][: 1 if options.streed else 2]:
        print(f"first call, best_first={solver.best_first}: {timed(solver.solve, model, costs)[1]:.1f} s")
    if options.streed:
        against_streed(options.domains, options.bins, options.levels, options.limit)
    else:
        domains(options.domains)


if __name__ == "__main__":
    main()

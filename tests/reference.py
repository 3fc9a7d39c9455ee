"""Slow, plain versions of the dissertation's definitions, which share no code with the package.

A problem is rows (dicts with the class under "y") and the tables of a cost file.
"""

import math
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd

from pomdpcls import Cases, CostSpec
from pomdpcls.models import EmpiricalModel

TOY_COUNTS = {
    ("small", "low", "healthy"): 15,
    ("small", "low", "diabetes"): 2,
    ("small", "high", "healthy"): 30,
    ("small", "high", "diabetes"): 3,
    ("large", "low", "healthy"): 12,
    ("large", "low", "diabetes"): 28,
    ("large", "high", "healthy"): 8,
    ("large", "high", "diabetes"): 2,
}
FEATURES = [
    "groups",
    "rewards",
    "refer",
    "known",
    "panel",
    "requires",
    "extras",
    "per-case",
    "budget",
    "cap",
    "missing",
]


def toy():
    """Tables 2.2 to 2.4 of the dissertation."""
    rows = [dict(zip(("bmi", "insulin", "y"), key, strict=True)) for key in Counter(TOY_COUNTS).elements()]
    outcomes = {"diabetes": {"healthy": 100}, "healthy": {"diabetes": 80}}
    return Plain(rows, {"tests": {"bmi": 1.0, "insulin": 22.78}, "outcomes": outcomes})


def random_problem(seed, *features, rows=40, columns=4, classes=2, laplace=False):
    """A small problem whose classes depend on its results, with the named cost features."""
    random = np.random.default_rng(seed)
    names, labels = list("abcdefgh"[:columns]), list("pqrs"[:classes])
    codes = random.integers(0, random.integers(2, 4, columns), (rows, columns))
    truth = (codes @ random.integers(0, 3, columns) // 2 + (random.random(rows) < 0.15)) % classes
    truth[:classes] = range(classes)
    table = [
        {**{name: "uvw"[code] for name, code in zip(names, row, strict=True)}, "y": labels[label]}
        for row, label in zip(codes, truth, strict=True)
    ]
    tests = {name: {"cost": random.uniform(0.5, 6)} for name in names}
    outcomes = {true: {v: random.uniform(20, 90) for v in labels if v != true} for true in labels}
    costs = {"tests": tests, "outcomes": outcomes, "limits": {}}
    if "groups" in features:
        costs["groups"] = {"lab": random.uniform(1, 6)}
        tests["a"]["group"] = tests["c"]["group"] = "lab"
    if "rewards" in features:
        for label in labels:
            outcomes[label][label] = -random.uniform(0, 40)
    if "refer" in features:
        for label in labels:
            outcomes[label]["refer"] = random.uniform(8, 20)
    if "known" in features:
        tests["d"] = {"known": True}
    if "panel" in features:
        tests["both"] = {"cost": random.uniform(2, 7), "reveals": ["a", "b"]}
    if "requires" in features:
        tests["b"]["requires"] = ["c"]
    if "extras" in features:
        tests["a"]["extra"] = [{"cost": 5.0, "when": "d", "equals": table[0]["d"]}]
        tests["b"]["extra"] = [{"cost": 4.0, "when": "b", "equals": table[0]["b"]}]
        tests["c"]["extra"] = [{"cost": 3.0, "when_class": "p"}]
    if "per-case" in features:
        outcomes["p"]["q"] = "harm"
        for row in table:
            row["harm"] = random.uniform(5, 150)
    if "budget" in features:
        costs["limits"]["budget"] = random.uniform(4, 12)
    if "cap" in features:
        costs["limits"]["max_tests"] = 2
    if "missing" in features:
        for row in table[classes:]:
            row.update({name: None for name in "ab" if random.random() < 0.2})
    return Plain(table, costs, laplace)


class Plain:
    """The acyclic MDP. A state is its results, as a frozenset of pairs, and the frozenset of tests done."""

    root = frozenset(), frozenset()

    def __init__(self, rows, costs, laplace=False):
        self.rows, self.costs, self.laplace = rows, costs, laplace
        self.tests = {name: t if isinstance(t, dict) else {"cost": t} for name, t in costs["tests"].items()}
        self.classes = sorted(costs["outcomes"])
        self.verdicts = self.classes + sorted(costs["outcomes"][self.classes[0]].keys() - set(self.classes))
        self.known = {name for name, test in self.tests.items() if test.get("known")}
        for name in ("matching", "stop", "moves", "results", "optimum"):
            setattr(self, name, cache(getattr(self, name)))
        self.X, self.y = pd.DataFrame(rows).drop(columns="y"), pd.DataFrame(rows)["y"]
        self.spec = CostSpec.from_dict(costs)
        self.model = EmpiricalModel(laplace).fit(Cases.from_table(self.X, self.y, self.spec))

    def matching(self, state):
        return [row for row in self.rows if all(row[column] == value for column, value in state[0])]

    def outcome(self, row, verdict):
        cost = self.costs["outcomes"][row["y"]].get(verdict, 0)
        return row[cost] if isinstance(cost, str) else cost

    def counted(self, state):
        return self.matching(state) + [{"y": label} for label in self.classes if self.laplace]

    def floor(self, rows):
        return np.mean([min(self.outcome(row, verdict) for verdict in self.verdicts) for row in rows])

    def stop(self, state):
        """The cost of the best verdict, and that verdict."""
        rows = self.counted(state)
        costs = [sum(self.outcome(row, verdict) for row in rows) / len(rows) for verdict in self.verdicts]
        if self.laplace:  # its counts form no joint distribution, so only regret may vary with the state
            costs = np.array(costs) - self.floor(rows) + self.floor(self.counted(self.root))
        return min(costs), self.verdicts[int(np.argmax(np.array(costs) < min(costs) + 1e-10))]

    def reveals(self, name):
        return self.tests[name].get("reveals", [name])

    def price(self, done, name, row=None):
        """What a test costs one case; with no case, the most that it can cost."""
        test = self.tests[name]
        if name in done:
            return 0
        price = test.get("cost", 0)
        if "group" in test and all(self.tests[other].get("group") != test["group"] for other in done):
            price += self.costs["groups"][test["group"]]
        seen = {column for other in {*done, name, *self.known} for column in self.reveals(other)}
        for rule in test.get("extra", ()):
            if "when" in rule:
                price += rule["cost"] * (
                    not row or (rule["when"] in seen and row[rule["when"]] == rule["equals"])
                )
            else:
                price += rule["cost"] * (not row or row["y"] == rule["when_class"])
        return price

    def allowed(self, done, name):
        limits, after = self.costs.get("limits", {}), sorted({*done, name})
        most = sum(self.price(after[:position], test) for position, test in enumerate(after))
        return (
            set(self.tests[name].get("requires", ())) <= done | self.known
            and len(set(after) - self.known) <= limits.get("max_tests", math.inf)
            and most <= limits.get("budget", math.inf)
        )

    def moves(self, state):
        read = dict(state[0])
        return [
            (name, column)
            for name in self.tests
            for column in self.reveals(name)
            if column not in read and self.allowed(state[1], name)
        ]

    def results(self, state, move):
        """The chance, price and next state of each result."""
        (name, column), rows = move, self.matching(state)
        values = sorted({row[column] for row in self.rows}, key=lambda value: value or "~")
        results = []
        for value in values:
            after = state[0] | {(column, value)}, state[1] | ({name} if value else set())
            part = self.matching(after)
            if chance := (len(part) + self.laplace) / (len(rows) + self.laplace * len(values)):
                price = np.mean([self.price(state[1], name, row) for row in part or [None]]) if value else 0
                results.append((chance, price, after))
        return results

    def value(self, state, move, after):
        return sum(chance * (price + after(child)) for chance, price, child in self.results(state, move))

    def optimum(self, state=root):
        return min(
            [self.stop(state)[0], *(self.value(state, move, self.optimum) for move in self.moves(state))]
        )

    def cost(self, rule, state=root):
        """The value of the policy that takes the move `rule(state)`, or stops if that is None."""
        move = rule(state)
        return self.value(state, move, lambda child: self.cost(rule, child)) if move else self.stop(state)[0]


class PlainAOStar:
    """Tables 4.1 to 4.8, recomputing every value from scratch at each iteration."""

    def __init__(self, problem, z=None):
        self.problem, self.z, self.expanded, self.pruned = problem, z, set(), set()
        for name in ("heuristic", "optimistic", "realistic"):
            setattr(self, name, cache(getattr(self, name)))

    def heuristic(self, state):
        prices = [self.problem.price(state[1], name) for name, _ in self.problem.moves(state)]
        return min([self.problem.stop(state)[0], *(prices if self.problem.matching(state) else ())])

    def best(self, state, values):
        best = self.problem.stop(state)[0], None
        for move, value in values:
            best = (value, move) if value < best[0] - 1e-9 else best
        return best

    def optimistic(self, state):
        def value(move):
            known = (state, move) in self.expanded
            return self.problem.value(
                state, move, (lambda s: self.optimistic(s)[0]) if known else self.heuristic
            )

        moves = [move for move in self.problem.moves(state) if (state, move) not in self.pruned]
        return self.best(state, [(move, value(move)) for move in moves])

    def realistic(self, state):
        moves = [move for move in self.problem.moves(state) if (state, move) in self.expanded]
        return self.best(
            state, [(m, self.problem.value(state, m, lambda s: self.realistic(s)[0])) for m in moves]
        )

    def fringe(self, state, reach):
        value, move = self.optimistic(state)
        if move and (state, move) not in self.expanded:
            yield (self.realistic(state)[0] - value) * reach, state, move
        elif move:
            for chance, _, child in self.problem.results(state, move):
                yield from self.fringe(child, reach * chance)

    def case_cost(self, row, state):
        if move := self.realistic(state)[1]:
            for _, price, child in self.problem.results(state, move):
                if (move[1], row[move[1]]) in child[0]:
                    return price + self.case_cost(row, child)
        price = self.problem.price(state[1], move[0]) if move else 0
        return price + self.problem.outcome(row, self.problem.stop(state)[1])

    def indistinguishable(self, state):
        costs = [self.case_cost(row, state) for row in self.problem.matching(state)]
        if len(costs) < 2:
            return True
        error = np.std(costs, ddof=1) / math.sqrt(len(costs))
        return self.optimistic(state)[0] >= self.realistic(state)[0] - self.z * error

    def steps(self):
        """Yield the root's optimistic and realistic values before and after each iteration."""
        while True:
            yield self.optimistic(Plain.root)[0], self.realistic(Plain.root)[0]
            fringe = list(self.fringe(Plain.root, 1.0))
            if not fringe:
                return
            top = max(score for score, _, _ in fringe)
            _, state, move = next(entry for entry in fringe if entry[0] >= top * (1 - 1e-9))
            (self.pruned if self.z and self.indistinguishable(state) else self.expanded).add((state, move))
            self.optimistic.cache_clear()
            self.realistic.cache_clear()

    def post_pruned(self, z, state=Plain.root):
        """The upper bound and the value of the realistic policy after pessimistic post-pruning."""
        problem, (stop, verdict), move = self.problem, self.problem.stop(state), self.realistic(state)[1]
        costs = [problem.outcome(row, verdict) for row in problem.counted(state)]
        upper = stop + z * np.std(costs, ddof=1) / math.sqrt(len(costs)) if len(costs) > 1 else math.inf
        if move:
            below = problem.value(state, move, lambda child: np.array(self.post_pruned(z, child)))
            if below[0] < upper:
                return tuple(below)
        return upper, stop

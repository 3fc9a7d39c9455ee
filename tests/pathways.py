"""Small problems with published accuracy and effects, and a plain list of all their protocols."""

import numpy as np

from pomdpcls import CostSpec

CLASSES = ("ill", "well")
ACCURACY = {
    "condition": "ill",
    "prevalence": {"ill": 30, "well": 170},
    "tests": {
        "blood": {"tp": 48, "fn": 2, "fp": 55, "tn": 45},
        "scan": {"tp": 25, "fn": 5, "fp": 4, "tn": 96},
        "biopsy": {"sensitivity": 0.98, "specificity": 0.97},
    },
}
TABLES = {
    "tests": {"blood": 20, "scan": 300, "biopsy": 1500},
    "outcomes": {"ill": {"ill": 2000, "well": 1000}, "well": {"ill": 2000}},
    "effects": {
        "worth": 20_000,
        "unit": "QALY",
        "tests": {"scan": -0.002, "biopsy": -0.02},
        "outcomes": {"ill": {"ill": 9.5, "well": 8.6}, "well": {"ill": 9.93, "well": 10}},
    },
}
COSTS = CostSpec.from_dict(TABLES)
GUIDELINE = """
[first]
order = "blood"
rules = [{ equals = "positive", then = "second" }]
otherwise = "well"

[second]
order = "biopsy"
rules = [{ equals = "positive", then = "ill" }]
otherwise = "well"
"""


def random_pathway(seed):
    """Return the tables of an accuracy file and of a cost file, with three two-way tests."""
    draw = np.random.default_rng(seed).uniform
    rates = {name: {"sensitivity": draw(0.6, 0.99), "specificity": draw(0.6, 0.99)} for name in "abc"}
    effects = {
        "worth": draw(5000, 50_000),
        "tests": {name: -draw(0, 0.003) for name in "ab"},
        "outcomes": {
            "ill": {"ill": 9.5, "well": draw(8.5, 9.4)},
            "well": {"ill": draw(9.8, 9.99), "well": 10},
        },
    }
    outcomes = {"ill": {"ill": draw(500, 3000), "well": draw(0, 3000)}, "well": {"ill": draw(500, 3000)}}
    tables = {"tests": {name: draw(5, 400) for name in "abc"}, "outcomes": outcomes, "effects": effects}
    return {"condition": "ill", "prevalence": draw(0.05, 0.4), "tests": rates}, tables


def every_protocol(accuracy, tables):
    """Return a row for each tree, 16,430 for three tests: its cost, its effect, and its use of each test."""
    names, effects = list(tables["tests"]), tables["effects"]
    budget = tables.get("limits", {}).get("budget", np.inf)

    def trees(masses, left, spent):
        rows = [
            [
                sum(mass * table[true].get(said, 0) for true, mass in zip(CLASSES, masses, strict=True))
                for table in (tables["outcomes"], effects["outcomes"])
            ]
            + [0] * len(names)
            for said in CLASSES
        ]
        for name in left:
            price, rates = tables["tests"][name], accuracy["tests"][name]
            if spent + price <= budget:
                positive = np.array([rates["sensitivity"], 1 - rates["specificity"]])
                yes, no = (trees(masses * p, left - {name}, spent + price) for p in (positive, 1 - positive))
                own = np.array([price, effects["tests"].get(name, 0), *(name == other for other in names)])
                rows += list((yes[:, None] + no + masses.sum() * own).reshape(-1, len(own)))
        return np.array(rows)

    return trees(np.array([accuracy["prevalence"], 1 - accuracy["prevalence"]]), set(names), 0)


def with_capacity(tables, **shares):
    scarce = {name: {"cost": tables["tests"][name], "capacity": share} for name, share in shares.items()}
    return CostSpec.from_dict(tables | {"tests": tables["tests"] | scarce})

"""Written protocols for tests, and a slow, plain reader of them that shares no code with the package."""

import math
import operator
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

from pomdpcls import CostSpec, InputError, Policy
from pomdpcls._show.dialogue import Dialogue

GUIDELINE = """
[screen]
order = "TSH"
rules = [{ above = 6, then = "confirm" }]
otherwise = "negative"
unavailable = "confirm"

[confirm]
order = "FTI"
rules = [{ at_most = 64, then = "hypothyroid" }]
otherwise = "negative"
unavailable = "negative"
"""
BOUNDS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}
COSTS = {
    "tests": {
        "a": {"cost": 3.0, "group": "lab", "wait": 2.0},
        "b": {"cost": 5.0, "group": "lab", "wait": 7.0},
        "c": {"cost": 11.0, "wait": 4.0},
        "w": {"cost": 2.0},
        "k": {"known": True},
    },
    "groups": {"lab": 1.5},
    "outcomes": {"ill": {"well": 100.0, "refer": 20.0}, "well": {"ill": 40.0, "refer": 20.0}},
    "waiting": {"cost": 0.5},
}
VERDICTS, WORDS = ["ill", "well", "refer"], ["red", "green", "blue"]


def written(folder, text, costs):
    """Load a protocol from its text or its tables."""
    path = Path(folder) / "protocol.toml"
    path.write_text(text if isinstance(text, str) else tomlkit.dumps(text), encoding="utf-8")
    return Policy.load(path, costs if isinstance(costs, CostSpec) else CostSpec.from_dict(costs))


def random_cases(seed, rows=150):
    """Cases with gaps, whose numbers often fall on a threshold."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, 9, (rows, 4)) / 2, columns=list("abck"))
    table["w"] = random.choice([*WORDS, "grey"], rows)
    return table.mask(random.random(table.shape) < 0.15), pd.Series(random.choice(VERDICTS[:2], rows))


def random_protocol(seed, limited=False):
    """Tables that use every kind of step and condition, and their costs."""
    random, count, tables = np.random.default_rng(seed), 5, {}
    totals = ["sum"] if seed % 2 else ["x", "y", "z"]

    def pick(options):
        return options[random.integers(len(options))]

    def condition(columns):
        when = pick(columns)
        if random.random() < 0.15:
            return {"when": when, "unavailable": bool(random.integers(2))}
        if when == "w":
            return {"when": when, pick(["equals", "other_than"]): WORDS[random.integers(2) : 2]}
        keys = pick([["above"], ["at_least"], ["below"], ["at_most"], ["above", "at_most"], ["equals"]])
        return {"when": when} | {key: n + int(random.integers(6)) / 2 for n, key in enumerate(keys)}

    for number in range(count):
        order = list(map(str, random.choice(list("abcw"), random.integers(4), replace=False)))
        columns, later = [*order, "k"], [f"s{n}" for n in range(number + 1, count)] * 2 + VERDICTS
        on_total = (
            {"when": "sum", "at_least": 0.3} if seed % 2 else {"leader": pick(totals), "by": pick([0, 0.2])}
        )
        rules = [condition(columns), on_total, condition(columns)][random.integers(3) :]
        tables[f"s{number}"] = {
            "order": order,
            "points": [
                condition(columns) | {"add": {pick(totals): pick([0.1, 0.2, -0.1])}}
                for _ in range(random.integers(4))
            ],
            "rules": [rule | {"then": pick(later)} for rule in rules],
            "otherwise": later[0],
            "unavailable": pick(later),
            "ruled_out": pick(VERDICTS),
        }
    tables["s0"]["start"] = dict.fromkeys(totals, 0)
    costs = COSTS | {"limits": {"budget": 18.0, "max_tests": 3}} if limited else COSTS
    if limited:
        costs["tests"] = COSTS["tests"] | {"c": COSTS["tests"]["c"] | {"requires": ["w"]}}
    return tables, costs


def _fits(rule, case, totals):
    if "leader" in rule:
        others = [points for name, points in totals.items() if name != rule["leader"]]
        return (
            max(totals, key=totals.get) == rule["leader"]
            and round(totals[rule["leader"]] - max(others), 6) >= rule["by"]
        )
    value = (dict(case) | totals)[rule["when"]]
    if "unavailable" in rule or pd.isna(value):
        return rule.get("unavailable") == pd.isna(value)
    if "equals" in rule or "other_than" in rule:
        return (value in np.atleast_1d(rule.get("equals", rule.get("other_than")))) == ("equals" in rule)
    return all(BOUNDS[key](value, rule[key]) for key in BOUNDS if key in rule)


def _stuck(name, rules, case):
    return (
        name in case
        and pd.isna(case[name])
        and not any(r.get("when") == name and r.get("unavailable") for r in rules)
    )


def follow(tables, costs, case):
    """Return a case's verdict, what its tests cost, and its wait."""
    tests, limits, name, done, wait = costs["tests"], costs.get("limits", {}), "s0", set(), 0
    totals = dict(tables["s0"]["start"])

    def bill(names):
        return sum(tests[n]["cost"] for n in names) + 1.5 * any("group" in tests[n] for n in names)

    while step := tables.get(name):
        after = done | set(step["order"])
        unmet = any(not done.issuperset(tests[n].get("requires", ())) for n in step["order"])
        if unmet or bill(after) > limits.get("budget", math.inf) or len(after) > limits.get("max_tests", 9):
            name = step["ruled_out"]
            continue
        new = {n for n in step["order"] if pd.notna(case[n])} - done
        done, wait = done | new, wait + max([0, *(tests[n].get("wait", 0) for n in new)])
        scored = list(dict.fromkeys(entry["when"] for entry in step["points"]))
        for column in scored:
            fitting = (e["add"] for e in step["points"] if e["when"] == column and _fits(e, case, totals))
            totals |= {total: round(totals[total] + n, 6) for total, n in next(fitting, {}).items()}
        name = step["unavailable"] if any(_stuck(column, step["points"], case) for column in scored) else None
        if not scored and all(rule.get("when") not in case for rule in step["rules"]):
            name = step["unavailable"] if any(pd.isna(case[n]) for n in step["order"]) else None
        for rule in step["rules"]:
            name = name or _fits(rule, case, totals) and rule["then"]
            name = name or _stuck(rule.get("when"), step["rules"], case) and step["unavailable"]
        name = name or step["otherwise"]
    return name, bill(done), wait


def by_session(policy, case):
    """Lead a case through a session."""
    session = policy.session()
    while not session.done:
        session.observe(None if pd.isna(case[session.column]) else case[session.column])
    return session


# A score that orders two tests together and comes back to one of them. Its steps are written out of order.
JOINT = """
[screen]
order = ["TSH", "T4"]
points = [
    { when = "TSH", above = 6, add = 2 },
    { when = "TSH", unavailable = true, add = 0 },
    { when = "sex", equals = 1, add = 1 },
    { when = "sex", unavailable = true, add = 0 },
]
rules = [{ when = "total", at_least = 3, then = "ill" }]
otherwise = "second"

[confirm]
order = "FTI"
points = [{ at_most = 64, add = 2 }]
rules = [{ when = "total", at_least = 3, then = "ill" }]
otherwise = "well"
unavailable = "well"

[second]
order = "T4"
points = [{ at_most = 65, add = 1 }]
otherwise = "confirm"
unavailable = "confirm"
"""
JOINT_COSTS = {
    "tests": {
        "TSH": {"cost": 20, "wait": 4},
        "T4": {"cost": 10, "wait": 6},
        "FTI": {"cost": 5, "wait": 24},
        "sex": {"known": True},
    },
    "outcomes": {"ill": {"well": 900}, "well": {"ill": 300}},
    "waiting": {"cost": 0.5},
}
MEANINGS = {
    "TSH": {"unit": "mU/L", "range": [0, 600], "missing": [-999]},
    "sex": {"labels": {"0": "female", "1": "male"}},
}


def joint(folder, meanings=False, cases=False):
    """Load JOINT. Of its 100 past cases the last 10 are ill, and the first 4 and the last lack every test."""
    policy, n = (
        written(folder, JOINT, JOINT_COSTS | {"columns": MEANINGS if meanings else {}}),
        np.arange(100),
    )
    X = pd.DataFrame({"TSH": (n + 1) / 10, "T4": 150.0 - n, "FTI": 150.0 - n, "sex": n % 2})
    X.loc[[0, 1, 2, 3, 99], ["TSH", "T4", "FTI"]] = np.nan
    return policy.with_cases(X, np.where(n < 90, "well", "ill")) if cases else policy


def by_dialogue(policy, case):
    """Lead a case through the dialogue of `ask`, confirming whatever is questioned."""
    dialogue = Dialogue(policy)
    while not dialogue.done:
        result = case[dialogue.column]
        typed = "n/a" if pd.isna(result) else "other" if result in ("new", "cigars") else str(result)
        try:
            dialogue.answer(typed)
        except InputError:
            dialogue.answer(typed)
    return dialogue

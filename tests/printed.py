"""A reader who follows a printed protocol to the letter, and knows nothing else of the policy."""

import math
import operator
import re

import pandas as pd

SIGNS = {"≤": operator.le, ">": operator.gt, "≥": operator.ge}


def lines_of(text):
    """The first column of the table, without its heading and the notes."""
    lines = text.splitlines()
    first = next(n for n, line in enumerate(lines) if line.startswith(" ") and " cases " in line) + 1
    last = next(
        (n for n, line in enumerate(lines) if re.match("Shares and|No test|A path|A result", line)), None
    )
    return [re.match(r"[ │]*(?:[├└]─ )?.*?(?=  |$)", line)[0] for line in lines[first:last] if line]


def fits(condition, case):
    if match := re.fullmatch(r"(\S+) unavailable", condition):
        return pd.isna(case[match[1]])
    if match := re.fullmatch(r"whatever (\S+) is", condition):
        return pd.notna(case[match[1]])
    if match := re.fullmatch(r"(\S+) = (.*)", condition):
        value = case[match[1]]
        return (value if isinstance(value, str) else f"{value:.10g}") in match[2].split(" or ")
    if " or " in condition:
        return any(fits(part, case) for part in condition.split(" or "))
    low, name, sign, limit = re.fullmatch(r"(?:(\S+) < )?(\S+) ([≤>≥]) (\S+)", condition).groups()
    return SIGNS[sign](case[name], float(limit)) and (low is None or case[name] > float(low))


def wanted(action):
    """The test that an action orders, or None, and the column that it reads."""
    verb, name, remark = re.fullmatch(r"(\w+) (\S+) \((.*)\)", action).groups()
    return name if verb.lower() == "order" else None, remark.partition("; read ")[2] or name


def follow_tree(text, case):
    """Return the verdict and the tests that were paid for."""
    lines, tests, at = lines_of(text), [], 0
    while True:
        lead, _, action = re.fullmatch(r"([ │]*[├└]─ )?(?:(.*): )?(.*)", lines[at]).groups("")
        if action.lower().startswith("decide "):
            return action[7:], tuple(tests)
        if action.startswith("follow plan "):
            at = 1 + next(n for n, line in enumerate(lines) if line.startswith(f"Plan {action[12:]}, "))
            continue
        test, column = wanted(action)
        tests += [test] * (test is not None and pd.notna(case[column]))
        ways = []
        for below, line in enumerate(lines[at + 1 :], at + 1):
            branch = re.match(r"([ │]*[├└]─ )(.*): ", line)
            if not branch or len(branch[1]) <= len(lead):
                break
            ways += [below] * (len(branch[1]) == len(lead) + 3 and fits(branch[2], case))
        (at,) = ways


def follow_score(text, case, allowed=lambda test, tests: True):
    """Return the verdict and the tests that were paid for. The one total of two classes has the name ""."""
    opening, lines, tests, number = " ".join(text.split("\n\n")[0].split()), lines_of(text), [], "1"
    starts = re.search(r"starts at (-?\d+)|starting at: (.*?)\. A", opening)
    totals = amounts(starts[1] or starts[2])
    while True:
        at = next(n for n, line in enumerate(lines) if line.startswith(f"{number}. "))
        end = next(n for n, line in enumerate(lines) if n > at and "└─" in line)
        rows = [line.strip(" ├└─").split(": ") for line in lines[at + 1 : end + 1]]
        exits = [row for row, line in zip(rows, lines[at + 1 :], strict=False) if "─" in line]
        action, absent = lines[at].partition(". ")[2], False
        if action != "Decide":
            verb, names = re.fullmatch(r"(\w+) (.*?)(?: together)? \(.*\)", action).groups()
            ordered, points = re.split(", | and ", names) * (verb == "Order"), by_column(rows[: -len(exits)])
            barred = not all(allowed(test, tests + ordered[:n]) for n, test in enumerate(ordered))
            absent = barred or case[list(points)].isna().all()
            for column, own in points.items():
                add_points(totals, own, math.nan if barred else case[column], column)
            if not absent:
                tests += [test for test in ordered if test not in tests and pd.notna(case.get(test, 0))]
        then = exits[-1][1] if absent else next(then for rule, then in exits if holds(rule, totals))
        if then.startswith("decide "):
            return then[7:], tuple(tests)
        number = re.match(r"go to (\d+)", then)[1]


def by_column(rows):
    columns = {}
    for row in rows:
        if not row[0].startswith("each "):
            name = re.match(r"(?:whatever |\S+ < )?(\S+)", row[0])[1]
        columns.setdefault(name, []).append(row)
    return columns


def amounts(text):
    parts = (part.rpartition(" ") for part in text.removesuffix(" more").removesuffix(" in all").split(", "))
    return {name: int(amount) for name, _, amount in parts}


def add(totals, text, times=1):
    for name, amount in amounts(text).items():
        if amount:
            totals[name] += times * amount


def add_points(totals, rows, value, column):
    case, gap = {column: value}, rows[-1][0].endswith(" unavailable")
    if pd.isna(value):
        add(totals, rows[-1][1], gap)
        return
    rows = rows[: len(rows) - gap]
    steps = len(rows) == 3 and re.fullmatch(r"each (\S+) above (\S+), or part of it", rows[1][0])
    if steps and not fits(rows[2][0], case):
        add(totals, rows[0][1])
        add(
            totals,
            rows[1][1],
            max(0, math.ceil(round((case[column] - float(steps[2])) / float(steps[1]), 9))),
        )
    else:
        (points,) = (points for condition, points in rows[:: 2 if steps else 1] if fits(condition, case))
        add(totals, points)


def holds(rule, totals):
    if rule in ("otherwise", "then", "always"):
        return True
    if "" in totals:
        return fits(rule, {"score": totals[""]})
    name, margin = re.fullmatch(r"(\S+) (?:leads by (\d+) or more|is the highest)", rule).groups("0")
    highest, second = sorted(totals.values())[:-3:-1]
    return max(totals, key=totals.get) == name and highest - second >= int(margin)

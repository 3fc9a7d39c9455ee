"""A comparison and a frontier in words and rows, for the terminal and the report alike."""

import numpy as np
import pandas as pd

from pomdpcls._base import and_list, exact_per_cent, fold, money, per_cent, rough
from pomdpcls._base.arrays import Floats
from pomdpcls._show.blocks import health
from pomdpcls._studies.compare import Comparison
from pomdpcls._studies.frontier import spending

_COSTS = {
    "total_cost": "total cost",
    "test_cost": "test cost",
    "outcome_cost": "outcome cost",
    "waiting_cost": "waiting cost",
}


def ranking(result: Comparison) -> list[str]:
    """Return the methods from cheapest to dearest, and then the baselines."""
    costs = result.means["total_cost"]
    return sorted(costs.index, key=lambda name: (name not in result.methods, costs[name]))


def method_line(result: Comparison) -> str:
    """Say how the figures were obtained."""
    splits = result.settings["splits"]
    return f"Figures are per case, on the held-out third of {splits} random split{'s' * (splits > 1)}."


def intervals(result: Comparison, figure: str) -> pd.DataFrame:
    """Return the ends of each method's 95% interval for a cost.

    None runs below the cheapest case, nor the total below the spending's own interval with the best outcome.
    """
    means, margins, least = result.means, result.margins, result._least  # noqa: SLF001
    assert least is not None
    lows = (means - margins)[least.columns].clip(lower=least)
    total = "money" if "money" in lows else "total_cost"
    lows[total] = lows[total].clip(lower=spending(lows) + least["outcome_cost"])
    return pd.DataFrame({"low": lows[figure], "high": (means + margins)[figure]})


def cost_rows(result: Comparison, with_intervals: bool = False) -> list[list[str]]:
    """Return a heading and a row for each method, each cost with its interval or ± its standard deviation."""
    means = result.means.loc[ranking(result)]
    columns = [["method", *means.index]]
    headings = _COSTS | ({"total_cost": "net cost", "money": "cost"} if "effect" in means else {})
    for figure, heading in (pair for pair in headings.items() if pair[0] in means):
        cells = list(map(money, means[figure]))
        if with_intervals:
            cells = _bracketed(cells, intervals(result, figure).loc[means.index].to_numpy())
        else:
            cells = _plus_or_minus(cells, result.spreads[figure][means.index].to_numpy())
        columns.append([heading, *cells])
    if "effect" in means:
        columns.append(["effect", *map(health, means["effect"])])
    columns.append(["accuracy", *(exact_per_cent(share, 1) for share in means["accuracy"])])
    columns.append(["tests", *(f"{count:.2f}" for count in means["tests"])])
    if "wait" in means:
        columns.append(["wait", *map(rough, means["wait"])])
    for label in result.settings.get("min_sensitivity") or ():
        found = result.rates["sensitivity"].rename(index=fold, level="class")
        columns.append(
            [f"{label} found", *(exact_per_cent(found[name, fold(label)], 1) for name in means.index)]
        )
    for figure, heading in (("repetition", "repeats"), ("capped", "capped")):
        if means[figure].any():
            columns.append([heading, *map(per_cent, means[figure])])
    return [list(row) for row in zip(*columns, strict=True)]


def rate_rows(result: Comparison) -> list[list[str]]:
    """Return a heading, and a row for each method and class with its sensitivity and specificity."""
    rates = result.rates.loc[ranking(result)[: len(result.methods)]]
    rows = [
        [name, str(label), *(exact_per_cent(share, 1) for share in row)]
        for (name, label), row in rates.iterrows()
    ]
    return [["method", "class", *rates.columns], *rows]


def _bracketed(means: list[str], ends: Floats) -> list[str]:
    if not np.isfinite(ends).all():
        return means
    pairs = zip(means, ends.round(9), strict=True)
    return [f"{mean} ({money(low)} to {money(high)})" for mean, (low, high) in pairs]


def _plus_or_minus(means: list[str], spreads: Floats) -> list[str]:
    if not np.isfinite(spreads).all():
        return means
    texts = [money(amount if amount > 1e-9 else 0.0) for amount in spreads]
    width = max(map(len, texts))
    return [f"{mean} ± {text:>{width}}" for mean, text in zip(means, texts, strict=True)]


def conclusion(result: Comparison) -> str:
    """Say which method was cheapest, and which of its differences from the others are significant."""
    best, *others = ranking(result)
    verdicts = result.significant.loc[best]
    sentences = [f"{best} {'is the cheapest method, at' if len(result.methods) > 1 else 'costs'} "]
    sentences[0] += f"{money(result.means['total_cost'][best])} a case."
    if "effect" in result.means:
        cost, effect = result.means.loc[best, ["money", "effect"]]
        sentences[0] += (
            f" That is net of the worth of health: it costs {money(cost)}, for an effect of {health(effect)}."
        )
    if not result.conclusive:
        return f"{sentences[0]} There are too few groups to tell whether any difference is chance."
    for sign, wording in (
        (1, "It is significantly cheaper than {}."),
        (0, "Its difference from {} could be chance."),
        (-1, "It is significantly dearer than {}."),
    ):
        if names := [
            name if name in result.methods else f'"{name}"' for name in others if verdicts[name] == sign
        ]:
            sentences.append(wording.format(and_list(names)))
    if result.settings["splits"] == 2:
        sentences.append("Two splits can leave even a large difference in doubt; take three or more.")
    return " ".join(sentences)


def frontier_rows(table: pd.DataFrame) -> list[list[str]]:
    """Return a heading and a row for each point of a frontier."""
    columns = {
        "errors ×": [f"{float(f'{factor:.3g}'):g}" for factor in table["factor"]],
        **{
            _COSTS[name]: table[name].map(money)
            for name in ("test_cost", "waiting_cost", "outcome_cost")
            if name in table
        },
        **({"effect": table["effect"].map(health)} if "effect" in table else {}),
        "tests": table["tests"].map("{:.2f}".format),
        **{
            name: [exact_per_cent(share, 1) for share in table[name]]
            for name in ("accuracy", "sensitivity", "specificity")
        },
        "efficient": ["yes" if efficient else "" for efficient in table["efficient"]],
    }
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def frontier_line(table: pd.DataFrame) -> str:
    """Say how to read a frontier."""
    return (
        "Each row is planned with the errors' costs multiplied as shown, and scored on held-out cases at "
        f"the costs as given. Sensitivity and specificity are for {table.attrs['positive']}. A row is "
        "efficient if no other is cheaper in both tests and outcomes. To get a row's policy, multiply the "
        "errors' costs and fit."
    )

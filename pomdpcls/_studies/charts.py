"""Charts of a comparison and of a frontier."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pomdpcls._base import printable, write_atomically
from pomdpcls._show.figures import COLOURS, FAINT, INK, LINE, format_of, house_style, rendered
from pomdpcls._studies.compare import Comparison
from pomdpcls._studies.findings import intervals, ranking
from pomdpcls._studies.frontier import losses, spending
from pomdpcls._tables.writing import csv_text


def cost_chart(result: Comparison, format: str) -> bytes:
    """Draw each method's cost, split into tests and outcomes, with the 95% interval of the total."""
    names, total = ranking(result), "money" if "money" in result.means else "total_cost"
    means, ends = result.means.loc[names], intervals(result, total).loc[names]
    with house_style():
        figure = Figure((9, 1.1 + 0.36 * len(names)), layout="constrained")
        axes = figure.subplots()
        axes.barh(names, means["test_cost"], 0.62, color=COLOURS[1], label="tests")
        if "waiting_cost" in means:
            axes.barh(
                names, means["waiting_cost"], 0.62, means["test_cost"], color=COLOURS[2], label="waiting"
            )
        start = np.where(means["outcome_cost"] < 0, 0.0, spending(means))  # rewards go to the left
        axes.barh(names, means["outcome_cost"], 0.62, start, color=LINE, label="outcomes")
        known = np.isfinite(ends.to_numpy()).all()
        label = "total, with its 95% interval" if known else "total"
        reach = ends.sub(means[total], axis=0).abs().to_numpy().T if known else None
        axes.errorbar(means[total], names, xerr=reach, fmt="o", c=INK, ms=4, capsize=3, label=label)
        axes.invert_yaxis()
        axes.set_xlabel("cost per case", color=FAINT)
        axes.tick_params(axis="y", length=0, labelcolor=INK)
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        return rendered(figure, format)


def frontier_chart(table: pd.DataFrame, format: str) -> bytes:
    """Draw outcome cost, sensitivity and specificity against spending on tests."""
    points = table.assign(test_cost=spending(table), outcome_cost=losses(table)).sort_values("test_cost")
    efficient, beaten = (points[points["efficient"] == flag].set_index("test_cost") for flag in (True, False))
    with house_style():
        figure = Figure((9, 3.6), layout="constrained")
        costs, rates = figure.subplots(1, 2)
        costs.plot(efficient["outcome_cost"], "o-", color=COLOURS[1], label="efficient")
        if len(beaten):
            costs.plot(beaten["outcome_cost"], "o", color=LINE, label="beaten by another", zorder=1)
        costs.set_ylabel(f"{'net ' if 'effect' in table else ''}outcome cost per case", color=FAINT)
        for name, colour, marker in (("sensitivity", COLOURS[0], "o"), ("specificity", COLOURS[1], "s")):
            rates.plot(points["test_cost"], points[name], marker=marker, ms=5, color=colour, label=name)
        rates.set_ylabel(f"for {printable(table.attrs['positive'])}", color=FAINT)
        rates.set_ylim(-0.03, 1.03)
        rates.yaxis.set_major_formatter(PercentFormatter(1))
        for axes in (costs, rates):
            axes.set_xlabel(f"test {'and waiting ' * ('wait' in table)}cost per case", color=FAINT)
            axes.legend(frameon=False)
        return rendered(figure, format)


def write_frontier(table: pd.DataFrame, path: Path) -> None:
    """Write a frontier as CSV or as a picture, by the file's name."""
    is_table = path.suffix.lower() == ".csv"
    write_atomically(path, csv_text(table) if is_table else frontier_chart(table, format_of(path)))

"""The report of a comparison: one HTML page that needs nothing else and runs nothing."""

import html
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd
from joblib import hash as fingerprint

from pomdpcls import __version__
from pomdpcls._base.wording import per_cent, printable
from pomdpcls._costs.file import costs_text
from pomdpcls._policies.policy import Policy
from pomdpcls._show.drawing import draw
from pomdpcls._show.figures import inline_svg
from pomdpcls._studies.charts import cost_chart, frontier_chart
from pomdpcls._studies.compare import Comparison
from pomdpcls._studies.findings import (
    conclusion,
    cost_rows,
    frontier_line,
    frontier_rows,
    method_line,
    ranking,
)
from pomdpcls.data import Dataset

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2933; background: white; max-width: 62rem;
       margin: 2.5rem auto; padding: 0 1.25rem }
h1 { font-size: 1.7rem; margin-bottom: .3rem; overflow-wrap: anywhere }
h2 { font-size: 1.2rem; margin: 2.6rem 0 .3rem; padding-top: 1rem; border-top: 1px solid #dde3e9 }
p { color: #52606d; margin: .4rem 0 1rem } p.lead { color: inherit; font-size: 1.15rem }
figure, .wide { overflow-x: auto; margin: 1rem 0 } svg { max-width: 100%; height: auto }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e8ecf0 }
thead th { color: #52606d; font-weight: 500; border-color: #b4bfca }
th:first-child { text-align: left } tbody th { font-weight: 500 }
caption { text-align: left; font-weight: 600; padding: 0 .7rem }
.several { display: flex; flex-wrap: wrap; gap: 0 2rem }
pre { background: #f0f3f6; padding: .8rem; overflow-x: auto; font: .82rem/1.25 "DejaVu Sans Mono", monospace }
pre.command { white-space: pre-wrap; overflow-wrap: anywhere } summary { cursor: pointer; color: #16697a }
@media print { svg { min-width: 0 !important } h2 { break-after: avoid }
               figure, table { break-inside: avoid } }
"""
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""
_LEAST_ZOOM = 0.65  # a wider picture scrolls, so that its text stays legible


class Best(NamedTuple):
    """The cheapest method, its policy from all the cases, and its frontier or why there is none."""

    method: str
    policy: Policy
    frontier: pd.DataFrame | str


def report_page(name: str, study: Dataset, result: Comparison, best: Best, command: str) -> str:
    """Return the page. `command` repeats the comparison of the data called `name`."""
    sections = {
        "Costs": _costs(result),
        "Which differences are significant": _significance(result),
        "The best policy": _policy(best),
        "Verdicts against true classes": _confusions(result),
        "How often each test is ordered": _usage(result),
        "The frontier": _frontier(best),
        "Settings": _settings(study, command),
    }
    counts = result.confusions[best.method].index
    body = [
        _tag("p", conclusion(result), ' class="lead"'),
        _tag(
            "p",
            f"{len(study.y)} cases, {len(study.costs.tests)} tests and {len(counts)} classes. "
            + method_line(result),
        ),
        *(f"<section>{_tag('h2', heading)}\n{content}</section>" for heading, content in sections.items()),
    ]
    return _PAGE.format(title=_text(f"Diagnostic policies for {name}"), style=_STYLE, body="\n".join(body))


def _costs(result: Comparison) -> str:
    note = "± gives the 95% interval of the mean, allowing for the overlap of the splits."
    return (
        _figure(cost_chart(result, "svg"), "Each method's cost, split into tests and outcomes")
        + _table(cost_rows(result, result.margins))
        + _tag("p", note if result.settings["splits"] > 1 else "One split gives no intervals.")
    )


def _significance(result: Comparison) -> str:
    names, significant = ranking(result), result.significant
    signs = significant.loc[names, names].to_numpy()
    words = {1: "cheaper", 0: "–", -1: "dearer"}
    rows = [
        [name, *("" if other == name else words[sign] for other, sign in zip(names, row, strict=True))]
        for name, row in zip(names, signs, strict=True)
    ]
    test = "a corrected paired t-test over the splits" if result.settings["splits"] > 1 else "BDeltaCost"
    note = f"Each row's method against each column's, by {test} at 5%. A dash could be chance."
    return _tag("p", note) + _table([["", *names], *rows], shades=0.6 * signs)


def _policy(best: Best) -> str:
    return (
        _tag("p", f"{best.method}, fitted to all the cases. Shares and probabilities are those of its model.")
        + _figure(draw(best.policy, "svg"), "The policy as a tree; the text below says the same")
        + f"<details><summary>As text</summary><pre>{html.escape(str(best.policy))}</pre></details>"
    )


def _confusions(result: Comparison) -> str:
    tables = []
    for name in ranking(result):
        counts = result.confusions[name]
        rows = [[label, *(f"{count:.0f}" for count in row)] for label, row in counts.iterrows()]
        shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
        tables.append(_table([["", *counts.columns], *rows], shares, caption=name))
    note = "Held-out cases, summed over the splits. Rows are true classes, and columns are verdicts."
    return _tag("p", note) + f'<div class="several">{"".join(tables)}</div>'


def _usage(result: Comparison) -> str:
    usage = result.usage.loc[ranking(result)[: len(result.methods)]].T
    usage = usage.iloc[(-usage.sum(axis=1)).argsort(kind="stable")]
    rows = [[test, *map(per_cent, shares)] for test, shares in usage.iterrows()]
    return _tag("p", "The share of held-out cases.") + _table(
        [["test", *usage.columns], *rows], usage.to_numpy()
    )


def _frontier(best: Best) -> str:
    if isinstance(best.frontier, str):
        return _tag("p", f"None could be traced for {best.method}: {best.frontier}.")
    return (
        _tag("p", f"What more spending on tests buys with {best.method}.")
        + _figure(
            frontier_chart(best.frontier, "svg"),
            "Outcome cost, sensitivity and specificity against test cost",
        )
        + _table(frontier_rows(best.frontier))
        + _tag("p", frontier_line(best.frontier))
    )


def _settings(study: Dataset, command: str) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "jax", "numba"))
    data = fingerprint(
        pd.util.hash_pandas_object(pd.concat([study.X, study.y], axis=1), index=False).to_numpy()
    )
    return (
        _tag(
            "p",
            f"Made by pomdpcls {__version__} with {libraries}. The table's fingerprint is {data[:12]}. "
            "To repeat the comparison:",
        )
        + _tag("pre", command, ' class="command"')
        + _tag("p", "The costs:")
        + f"<pre>{html.escape(costs_text(study.costs))}</pre>"
        + _tag("p", "These results describe past cases. They are not medical advice.")
    )


def _text(content: Any) -> str:
    return html.escape(printable(content))


def _tag(name: str, content: Any, attributes: str = "") -> str:
    return f"<{name}{attributes}>{_text(content)}</{name}>"


def _figure(svg: bytes, description: str) -> str:
    element = inline_svg(svg)
    width = re.search(r'width="([\d.]+)pt"', element)
    assert width is not None
    least = _LEAST_ZOOM * float(width[1])
    opening = f'<svg role="img" aria-label="{_text(description)}" style="min-width: {least:.0f}pt"'
    return f"<figure>{opening}{element.removeprefix('<svg')}</figure>\n"


def _table(
    rows: Sequence[Sequence[Any]], shades: Iterable[Iterable[float]] | None = None, caption: str = ""
) -> str:
    """Return a table whose first row and column are headings. Shades run from -1 (red) to 1 (green)."""
    heading, *body = rows
    tints = [[0.0] * (len(heading) - 1)] * len(body) if shades is None else shades
    lines = [
        _tag("th", first)
        + "".join(_tag("td", cell, _tint(shade)) for cell, shade in zip(cells, row, strict=True))
        for (first, *cells), row in zip(body, tints, strict=True)
    ]
    return (
        f'<div class="wide"><table>{_tag("caption", caption) if caption else ""}'
        f"<thead><tr>{''.join(_tag('th', cell) for cell in heading)}</tr></thead>\n"
        f"<tbody>{''.join(f'<tr>{line}</tr>' for line in lines)}</tbody></table></div>\n"
    )


def _tint(shade: float) -> str:
    colour = "22 105 122" if shade > 0 else "184 70 14"
    return f' style="background: rgb({colour} / {0.35 * abs(shade):.2f})"' if shade else ""

"""The report of a comparison: one HTML page that needs nothing else and runs nothing."""

import re
from importlib.metadata import version
from importlib.resources import files
from itertools import pairwise
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from markupsafe import Markup

from pomdpcls import __version__
from pomdpcls._base import InputError, per_cent
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.file import toml_text
from pomdpcls._fitting.sample import Sample
from pomdpcls._policies.policy import Policy
from pomdpcls._show.drawing import Drawing, drawn
from pomdpcls._show.figures import inline_svg
from pomdpcls._show.pages import filled
from pomdpcls._studies import findings
from pomdpcls._studies.charts import cost_chart, frontier_chart
from pomdpcls._studies.compare import Comparison
from pomdpcls._studies.entrants import Fixed, entrants
from pomdpcls._studies.frontier import frontier
from pomdpcls.data import Dataset

_LEAST_ZOOM = 0.65  # on a phone a picture scrolls, so that its text stays legible
# In points, what A4 leaves for a picture under its heading, with a little to spare.
_PORTRAIT, _LANDSCAPE = (538.0, 640.0), (785.0, 430.0)
_LEAST_PRINTED = 0.85  # a drawing that must shrink more, to type below 7 pt, is printed sideways
_WORDS = {1: "cheaper", 0: "–", -1: "dearer"}


class Best(NamedTuple):
    """The cheapest method, its policy from all the cases, and its frontier or why there is none."""

    method: str
    policy: Policy
    frontier: pd.DataFrame | str
    fixed: bool = False  # it was given, and not learned here


def cheapest(result: Comparison, study: Dataset, **more: Any) -> Best:
    """Fit the cheapest method that honours the options to all the cases, and trace its frontier."""
    options = {name: value for name, value in result.settings.items() if name not in ("methods", "splits")}
    seed = options.pop("seed")
    learners, unhonoured = entrants(result.methods, study.costs, seed, options)
    method = next(name for name in findings.ranking(result) if name not in unhonoured)
    policy = learners[method].learn(Sample.of(*study), study.costs).with_cases(study.X, study.y)
    if isinstance(learners[method], Fixed):
        return Best(method, policy, "it is a fixed protocol", True)
    options.pop("min_sensitivity")  # the frontier is there to show what each sensitivity costs
    try:
        return Best(
            method, policy, frontier(study.X, study.y, study.costs, method, seed=seed, **options, **more)
        )
    except InputError as error:
        return Best(method, policy, str(error))


def report_page(name: str, study: Dataset, result: Comparison, best: Best, command: str) -> str:
    """Return the page. `command` repeats the comparison of the data called `name`."""
    names = findings.ranking(result)
    signs, usage = result.significant.loc[names, names], result.usage.loc[names[: len(result.methods)]].T
    usage = usage.iloc[(-usage.sum(axis=1)).argsort(kind="stable")]
    words = signs.map(_WORDS.get).mask(np.eye(len(names), dtype=bool), "")
    pictures = {"costs": inline_svg(cost_chart(result, "svg"))}
    if not isinstance(best.frontier, str):
        pictures["frontier"] = inline_svg(frontier_chart(best.frontier, "svg"))
    rows = pd.util.hash_pandas_object(pd.concat([study.X, study.y], axis=1), index=False).to_numpy()
    return filled(
        files(__package__) / "report.html",
        name=name,
        study=study,
        result=result,
        best=best,
        command=command,
        findings=findings,
        pictures={name: _after_opening(svg) for name, svg in pictures.items()},
        drawing=_in_bands(drawn(best.policy.stepper, "svg")),
        significance=_shaded(words, 0.6 * signs),
        confusions={method: _confusion(result.confusions[method]) for method in names},
        usage=_shaded(usage.map(per_cent), usage, "test"),
        costs=toml_text(study.costs.to_dict()),
        version=__version__,
        libraries=[f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "jax", "numba")],
        fingerprint=joblib.hash(rows)[:12],
    )


def _shaded(cells: pd.DataFrame, shades: pd.DataFrame, corner: str = "") -> tuple[list[Any], Floats]:
    return [[corner, *cells.columns], *cells.itertuples()], shades.to_numpy()


def _confusion(counts: pd.DataFrame) -> tuple[list[Any], Floats]:
    return _shaded(counts.map("{:.0f}".format), counts.div(counts.sum(axis=1).clip(lower=1), axis=0))


def _after_opening(svg: str) -> Markup:
    """Return what follows "<svg", in which matplotlib has escaped every name."""
    width = float(re.findall(r'width="([\d.]+)pt"', svg)[0])
    return Markup(f'style="{_least_width(width)}"{svg.removeprefix("<svg")}')


def _least_width(width: float) -> str:
    return f"min-width: min({_LEAST_ZOOM * width:.0f}pt, 45rem)"


def _in_bands(drawing: Drawing) -> dict[str, Any]:
    """Divide a drawing into bands that each fit a page, or a browser would cut it through its text."""
    sideways = _LEAST_PRINTED * drawing.width > _PORTRAIT[0]
    width, height = _LANDSCAPE if sideways else _PORTRAIT
    tallest, cuts = height * max(1.0, drawing.width / width), [0.0]
    for cut, following in pairwise([*drawing.breaks, drawing.height]):
        if following - cuts[-1] > tallest:
            cuts.append(cut)
    bands = pairwise([*cuts, drawing.height])
    return {
        "shapes": Markup(inline_svg(drawing.file).partition(">")[2].rpartition("</svg>")[0]),
        "views": [f"0 {top:.1f} {drawing.width:.1f} {bottom - top:.1f}" for top, bottom in bands],
        "style": f"width: {drawing.width:.0f}pt; {_least_width(drawing.width)}",
        "sideways": sideways,
    }

"""The report of a comparison: one HTML page that needs nothing else and runs nothing."""

from importlib.metadata import version
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from pomdpcls import __version__
from pomdpcls._base import InputError, per_cent
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.file import toml_text
from pomdpcls._fitting.sample import Sample
from pomdpcls._policies.policy import Policy
from pomdpcls._show.drawing import drawn
from pomdpcls._show.embedding import embedded, in_bands
from pomdpcls._show.pages import filled
from pomdpcls._studies import findings
from pomdpcls._studies.charts import cost_chart, frontier_chart
from pomdpcls._studies.compare import Comparison
from pomdpcls._studies.entrants import Fixed, entrants
from pomdpcls._studies.frontier import frontier
from pomdpcls.data import Dataset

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
    pictures = {"costs": embedded(cost_chart(result, "svg"))}
    if not isinstance(best.frontier, str):
        pictures["frontier"] = embedded(frontier_chart(best.frontier, "svg"))
    rows = pd.util.hash_pandas_object(pd.concat([study.X, study.y], axis=1), index=False).to_numpy()
    return filled(
        __package__,
        "report.html",
        name=name,
        study=study,
        result=result,
        best=best,
        command=command,
        findings=findings,
        pictures=pictures,
        drawing=in_bands(drawn(best.policy.stepper, "svg")),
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

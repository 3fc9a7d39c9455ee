"""A fitted pomegranate model as weighted, soft-labelled cases, on which every solver can plan."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pomdpcls._base import InputError, fold, locate, require_whole
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.cuts import learn_column, parse_bins
from pomdpcls._tables.labels import MOST_CLASSES
from pomdpcls._tables.spellings import case_counts, spelling
from pomdpcls.models._empirical import EmpiricalModel

MOST_CELLS = 50_000_000  # of samples × (columns + classes)


class PomegranateModel(EmpiricalModel):
    """A pomegranate `BayesClassifier`, or a `BayesianNetwork` with a class node.

    Parameters
    ----------
    model : the fitted model, or one written by hand
        A classifier's distributions may be `Categorical`, `Normal`, and any `GeneralMixtureModel` or
        `IndependentComponents` of those.
    columns : the names of the model's columns or nodes, in its order
        A mapping also names each one's categories, in the model's order; None stands for 0, 1, 2 and so on,
        or for a Gaussian column.
    classes : a classifier's classes, in the order of its distributions
    target : the name of a network's class node
    bins : how Gaussian columns are cut
    samples : the rows to plan on
        A categorical model with at most this many combinations of results is listed in full, and
        `exact_` is true. Any other is sampled.
    """

    def __init__(
        self,
        model: Any,
        columns: Sequence[str] | Mapping[str, Sequence[Any] | None],
        classes: Sequence[Any] | None = None,
        *,
        target: str | None = None,
        bins: str = "quantile:5",
        samples: int = 50_000,
        random_state: int | None = 0,
    ) -> None:
        super().__init__()
        parse_bins(bins)
        names = _distinct(list(columns), "columns")
        given = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(names)
        if target is not None:
            target = names[locate(target, names, f"the target {target!r} is none of the columns")]
            named = given.pop(target)
            classes = named if classes is None else classes
        joint = _joint(model, {name: given.get(name) for name in names}, target)
        classes = _categories(classes, joint.classes, "classes", MOST_CLASSES)
        require_whole("samples", samples, 1, MOST_CELLS // (len(given) + len(classes)))
        sizes = joint.sizes
        categorical = [_column(*entry, size) for entry, size in zip(given.items(), sizes, strict=True)]
        self.exact_ = 0 < prod(sizes) <= samples
        if self.exact_:
            values = np.indices(sizes).reshape(len(sizes), -1).T.astype(float)
        else:
            values = joint.sample(samples, np.random.default_rng(random_state))
        logs = joint.log_joint(values)
        totals = logsumexp(logs, axis=1)
        weights = np.exp(totals) if self.exact_ else np.isfinite(totals).astype(float)
        values, logs, totals, weights = (array[weights > 0] for array in (values, logs, totals, weights))
        labels, weights = np.exp(logs - totals[:, None]), weights * samples / weights.sum()
        learned = tuple(
            column or learn_column(str(name), pd.Series(cells), labels * weights[:, None], bins)
            for name, column, cells in zip(given, categorical, values.T, strict=True)
        )
        super().fit(Cases(learned, tuple(classes), values, labels, weights).merged())

    def fit(self, cases: Cases) -> Self:
        """Refuse: the model comes fitted."""
        raise InputError(
            "a PomegranateModel comes fitted: fit the pomegranate model itself, and wrap it again"
        )


def _joint(model: Any, columns: dict[Any, Any], target: str | None) -> Any:
    try:
        from pomdpcls.models._pomegranate.joint import joint_of
    except ImportError:
        raise InputError(
            'this needs pomegranate: in the checkout, run pip install ".[pomegranate]"'
        ) from None
    named = [0 if categories is None else len(categories) for categories in columns.values()]
    return joint_of(model, named, None if target is None else list(columns).index(target))


def _column(name: Any, categories: Sequence[Any] | None, size: int) -> Column | None:
    """Return a categorical column, or None for a Gaussian one."""
    if not size:
        if categories is not None:
            raise InputError(f"column {name!r} is Gaussian, so it has no categories: give None for it")
        return None
    size = size if categories is None else max(size, len(categories))  # the last ones may never occur
    return Column(str(name), categories=tuple(map(str, _categories(categories, size, name, MOST_RESULTS))))


def _categories(given: Sequence[Any] | None, size: int, what: str, most: int) -> list[Any]:
    names = list(range(size)) if given is None else _distinct(list(given), what)
    if len(names) != size:
        raise InputError(f"the model has {size} values for {what}, but {len(names)} are named")
    if size > most:
        raise InputError(f"the model has {size} values for {what}, and the limit is {most}")
    return names


def _distinct(names: list[Any], what: str) -> list[Any]:
    if len(set(map(spelling if case_counts(names) else fold, names))) < len(names):
        raise InputError(f"{what}: a name is given twice in {names}")
    return names

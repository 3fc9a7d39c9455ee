"""Class probabilities from all the results together: the soft labels of a smoothed model."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pomdpcls._tables.bins import Floats

_FOLDS = 5
_PLENTY = 5000  # cases: from here one fold is enough to judge by, and boosting beats a forest
_PENALTIES = (0.01, 0.04, 0.2, 1.5)  # logistic regression's C
_TRUST = 0.25  # below 1, models that are nearly as likely as the best keep some weight
_FOREST_PRIOR = (4.0, 5.0)  # a beta prior on the trees' share, for and against
_LEAF = 5
_FLOOR = 2e-3  # added to a forest's shares before their logarithm


def teach(features: Floats, classes: NDArray[np.intp], weights: Floats, queries: Floats, seed: int) -> Floats:
    """Return the class probabilities of `queries`, learned from weighted cases of classes 0, 1, ...

    Logistic regressions of several strengths and an ensemble of trees are each sharpened or softened
    until they are calibrated on cases that they did not see, and are then weighed on those cases.
    """
    random, count = np.random.default_rng(seed), classes.max() + 1
    order = random.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    order = order[np.bincount(classes)[classes[order]] > 1]  # a class's only case is never held out
    plenty = len(classes) >= _PLENTY
    if plenty:  # with under 256 distinct values, boosting skips its slow search for weighted quantiles
        features, queries = np.round(features * 25) / 25, np.round(queries * 25) / 25
    folds = [order[fold::_FOLDS] for fold in range(1 if plenty else max(1, min(_FOLDS, len(order))))]
    held_out = np.concatenate(folds)
    truth = np.eye(count)[classes[held_out]] * weights[held_out, None]

    def calibrated(learner: Any) -> tuple[Floats, Floats]:
        unseen, asked = _cross_fit(learner, features, classes, weights, folds, queries)
        sharpness = np.exp(
            _best(lambda log: log**2 - (truth * log_softmax(np.exp(log) * unseen, 1)).sum(), -2, 3)
        )
        return softmax(sharpness * unseen, axis=1), softmax(sharpness * asked, axis=1)

    def likelihood(probabilities: Floats) -> float:
        return float((truth * np.log(probabilities + 1e-12)).sum())

    lines = [calibrated(LogisticRegression(C=penalty, tol=1e-3)) for penalty in _PENALTIES]
    shares = softmax([_TRUST * likelihood(unseen) for unseen, _ in lines])
    linear = [sum(share * line[part] for share, line in zip(shares, lines, strict=True)) for part in (0, 1)]
    trees = calibrated(_trees(plenty, seed))
    for_trees, against = _FOREST_PRIOR
    share = _best(
        lambda share: (
            -likelihood(share * trees[0] + (1 - share) * linear[0])
            - for_trees * np.log(share)
            - against * np.log1p(-share)
        ),
        1e-3,
        1 - 1e-3,
    )
    return share * trees[1] + (1 - share) * linear[1]


def _trees(plenty: bool, seed: int) -> Any:
    if plenty:
        return HistGradientBoostingClassifier(
            learning_rate=0.15, l2_regularization=3.0, early_stopping=False, random_state=seed
        )
    return ExtraTreesClassifier(24, min_samples_leaf=_LEAF, max_features=0.5, random_state=seed)


def _cross_fit(
    learner: Any, features: Floats, classes: Any, weights: Floats, folds: Sequence[Any], queries: Floats
) -> tuple[Floats, Floats]:
    """Return log-probabilities for the folds' cases, each from a fit without it, and for the queries."""
    unseen, asked = [], []
    for fold in folds:
        rest = np.setdiff1d(np.arange(len(classes)), fold)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            fitted = clone(learner).fit(features[rest], classes[rest], sample_weight=weights[rest])
        unseen.append(
            fitted.predict_proba(features[fold]) if len(fold) else np.zeros((0, len(fitted.classes_)))
        )
        asked.append(fitted.predict_proba(queries))
    floor = _FLOOR if isinstance(learner, ExtraTreesClassifier) else 1e-12
    return np.log(np.concatenate(unseen) + floor), np.log(np.mean(asked, axis=0) + floor)


def _best(loss: Callable[[float], float], low: float, high: float) -> float:
    return float(minimize_scalar(loss, bounds=(low, high), method="bounded", options={"xatol": 1e-3}).x)

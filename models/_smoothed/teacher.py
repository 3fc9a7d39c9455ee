"""Class probabilities from all the results together: the soft labels of a smoothed model."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.labels import stratified_folds

_FOLDS = 5
_PLENTY = 5000  # cases: from here one fold is enough to judge by, and boosting beats a forest
_PENALTIES = (0.01, 0.04, 0.2, 1.5)  # logistic regression's C
_TRUST = 0.25  # below 1, models that are nearly as likely as the best keep some weight
_FOREST_PRIOR = (4.0, 5.0)  # a beta prior on the trees' share, for and against
_LEAF = 5
_FLOOR = 2e-3  # added before the logarithm to shares that may be 0, such as a forest's


def teach(
    features: Floats, classes: Indices, weights: Floats, queries: Floats, seed: int, classifier: Any = None
) -> Floats:
    """Return the class probabilities of `queries`, learned from weighted cases of classes 0, 1, ...

    Logistic regressions of several strengths and an ensemble of trees are each sharpened or softened
    until they are calibrated on cases that they did not see, and are then weighed on those cases.
    A `classifier` takes the place of them all.
    """
    plenty, count = len(classes) >= _PLENTY, classes.max() + 1
    if plenty and classifier is None:  # under 256 distinct values spare boosting a slow search for quantiles
        features, queries = np.round(features * 25) / 25, np.round(queries * 25) / 25
    folds = stratified_folds(classes, _FOLDS, np.random.default_rng(seed)) or [classes[:0]]
    folds = folds[:1] if plenty else folds
    held_out = np.concatenate(folds)
    truth = np.eye(count)[classes[held_out]] * weights[held_out, None]

    def calibrated(learner: Any) -> tuple[Floats, Floats]:
        unseen, asked = _cross_fit(learner, features, classes, weights, folds, queries)
        power = _best(lambda log: log**2 - (truth * log_softmax(np.exp(log) * unseen, 1)).sum(), -2, 3)
        return softmax(np.exp(power) * unseen, axis=1), softmax(np.exp(power) * asked, axis=1)

    def likelihood(probabilities: Floats) -> float:
        return float((truth * np.log(probabilities + 1e-12)).sum())

    if classifier is not None:
        learner = _seeded(classifier, seed)
        if get_tags(learner).input_tags.positive_only:
            least = np.minimum(features.min(axis=0), queries.min(axis=0))
            features, queries = features - least, queries - least
        return calibrated(learner)[1]
    lines = [calibrated(LogisticRegression(C=penalty, tol=1e-3)) for penalty in _PENALTIES]
    shares = softmax([_TRUST * likelihood(unseen) for unseen, _ in lines])
    linear = [sum(share * line[part] for share, line in zip(shares, lines, strict=True)) for part in (0, 1)]
    trees = calibrated(_trees(plenty, seed))
    for_trees, against = _FOREST_PRIOR

    def loss(share: float) -> float:
        mixed = likelihood(share * trees[0] + (1 - share) * linear[0])
        return -mixed - for_trees * np.log(share) - against * np.log1p(-share)

    share = _best(loss, 1e-3, 1 - 1e-3)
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
        fitted = _fitted(learner, features[rest], classes[rest], weights[rest])
        asked.append(_probabilities(fitted, queries))
        unseen.append(_probabilities(fitted, features[fold]) if len(fold) else asked[-1][:0])
    floor = 1e-12 if isinstance(learner, LogisticRegression | HistGradientBoostingClassifier) else _FLOOR
    return np.log(np.concatenate(unseen) + floor), np.log(np.mean(asked, axis=0) + floor)


def _seeded(classifier: Any, seed: int) -> Any:
    is_estimator = hasattr(classifier, "__sklearn_tags__") and not isinstance(classifier, type)
    if not (is_estimator and is_classifier(classifier)):
        raise InputError(f"classifier must be a scikit-learn classifier, not {classifier!r}")
    options = classifier.get_params().items()
    unset = {name: seed for name, value in options if name.endswith("random_state") and value is None}
    return clone(classifier).set_params(**unset)


def _fitted(learner: Any, features: Floats, classes: Indices, weights: Floats) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if has_fit_parameter(learner, "sample_weight"):
            return clone(learner).fit(features, classes, sample_weight=weights)
        # Each row is repeated in proportion to its weight instead, and no class is left without one.
        copies = np.diff(np.round(np.cumsum(weights) / weights.mean()), prepend=0).astype(int)
        copies[np.unique(classes, return_index=True)[1]] += np.bincount(classes, copies) == 0
        return clone(learner).fit(features.repeat(copies, axis=0), classes.repeat(copies))


def _probabilities(fitted: Any, features: Floats) -> Floats:
    """Return class probabilities, or the nearest thing that the classifier gives."""
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(features)
    if not hasattr(fitted, "decision_function"):
        return np.eye(len(fitted.classes_))[fitted.predict(features)]
    scores = fitted.decision_function(features)
    return softmax(np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores, axis=1)


def _best(loss: Callable[[float], float], low: float, high: float) -> float:
    return float(minimize_scalar(loss, bounds=(low, high), method="bounded", options={"xatol": 1e-3}).x)

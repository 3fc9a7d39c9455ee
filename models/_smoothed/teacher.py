"""Class probabilities from all the results together: the soft labels of a smoothed model."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from pomdpcls._base import InputError, tuned
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.cases import Cases
from pomdpcls.models._smoothed.copula import normal_scores


class Teacher:
    """For each fold of the cases, a classifier that has not seen it. Cases have one class each.

    Logistic regressions of several strengths and ensembles of trees are each sharpened or softened
    until they are calibrated on the folds, and are then weighed on them.
    A `classifier` takes the place of them all.
    """

    def __init__(self, cases: Cases, folds: Sequence[Indices], seed: int, classifier: Any = None) -> None:
        self._features, self._sources = _features(cases)
        self._present, classes = np.unique(cases.labels.argmax(axis=1), return_inverse=True)
        self._width = len(cases.classes)
        if classifier is None:
            trees = _trees(len(cases), len(self._present), seed)
            learners = [*map(_regression, tuned.PENALTIES), *trees]
            # Under 256 distinct values spare boosting a slow search for quantiles. Bins are kept apart.
            bins = cases.codes.clip(0) * [not column.categories for column in cases.columns]
            self._features = (
                np.round(self._features * 25) / 25 + 1e-4 * bins.astype(np.float32)[:, self._sources]
            )
        else:
            learners = [_seeded(classifier, seed)]
            if get_tags(learners[0]).input_tags.positive_only:
                self._features -= self._features.min(axis=0)
        rests = [np.delete(np.arange(len(cases)), fold) for fold in folds]
        parts = [(self._features[rest], classes[rest], cases.weights[rest]) for rest in rests]
        self._fitted = [[_fitted(learner, *part) for learner in learners] for part in parts]
        self._powers, self._shares = np.ones(len(learners)), np.full(len(learners), 1 / len(learners))
        if len(held_out := np.concatenate(folds)):
            logs = [self._logs(number, self._features[fold]) for number, fold in enumerate(folds)]
            self._weigh(np.concatenate(logs, axis=1), classes[held_out], cases.weights[held_out])

    def labels(self, donors: Indices, folds: Indices) -> Floats:
        """Return class probabilities for the rows that `donors` make, each by its fold's classifier."""
        labels = np.zeros((len(donors), self._width))
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            logs = self._logs(fold, np.take_along_axis(self._features, donors[rows][:, self._sources], 0))
            calibrated = softmax(self._powers[:, None, None] * logs, axis=2)
            labels[np.ix_(rows, self._present)] = np.tensordot(self._shares, calibrated, 1)
        return labels

    def _logs(self, fold: int, features: Floats) -> Floats:
        """Return log-probabilities: (learners, rows, classes)."""
        exact = LogisticRegression | HistGradientBoostingClassifier
        floored = ((one, 1e-12 if isinstance(one, exact) else tuned.LEAST_VOTE) for one in self._fitted[fold])
        return np.array([np.log(_probabilities(one, features) + floor) for one, floor in floored], np.float64)

    def _weigh(self, logs: Floats, classes: Indices, weights: Floats) -> None:
        def right(log_power: float, own: Floats) -> Floats:
            return log_softmax(np.exp(log_power) * own, axis=1)[np.arange(len(classes)), classes]

        def loss(log_power: float, own: Floats) -> float:
            return log_power**2 - float(weights @ right(log_power, own))

        found = [minimize_scalar(loss, None, (-2, 3), (own,), options={"xatol": 1e-2}).x for own in logs]
        self._powers, rights, lines = (
            np.exp(found),
            np.array(list(map(right, found, logs))),
            len(tuned.PENALTIES),
        )
        if len(logs) == 1:
            return
        kinds = np.maximum(np.arange(len(logs)) - lines + 1, 0)  # the regressions count as one
        within = np.append(
            softmax(tuned.LEARNER_TRUST * rights[:lines] @ weights), np.ones(len(logs) - lines)
        )
        probabilities = (np.eye(kinds[-1] + 1)[kinds].T * within) @ np.exp(rights) + 1e-12
        shares = prior = np.array(tuned.LEARNER_PRIOR[: len(probabilities)])
        for _ in range(100):  # EM for the weights of a mixture
            shares = prior + shares * (probabilities @ (weights / (shares @ probabilities)))
        self._shares = within * shares[kinds] / shares.sum()


def _regression(c: float) -> LogisticRegression:
    """From 1.10 on, scikit-learn takes `alpha`, which is 1 / C."""
    line = LogisticRegression(tol=1e-3)
    return line.set_params(**{"alpha": 1 / c} if "alpha" in line.get_params() else {"C": c})


def _trees(cases: int, classes: int, seed: int) -> list[Any]:
    """Return extremely randomised trees for smooth boundaries, and boosting or one tree for sharp ones."""
    boosted = HistGradientBoostingClassifier(early_stopping=False, random_state=seed)
    if cases >= tuned.PLENTY:
        return [boosted.set_params(learning_rate=0.15, l2_regularization=3.0)]
    smooth = ExtraTreesClassifier(24, min_samples_leaf=3, max_features=0.5, random_state=seed)
    if cases < tuned.BOOSTING_CASES or classes > tuned.BOOSTING_CLASSES:
        least = tuned.SHARP_GAIN / cases
        return [
            smooth,
            DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=least, random_state=seed),
        ]
    boosted.set_params(
        learning_rate=0.3, max_iter=30, max_leaf_nodes=16, min_samples_leaf=5, l2_regularization=1.0
    )
    return [smooth, boosted]


def _features(cases: Cases) -> tuple[Floats, Indices]:
    """Return categories as flags and numbers tamed by their ranks, a flag for gaps, and their columns."""
    blocks = []
    for column, cells in zip(cases.columns, cases.values.T, strict=True):
        numbers, flags = cells[:, None], len(column.categories) > 2
        if flags:
            numbers = np.where(np.isnan(numbers), np.nan, numbers == np.arange(column.size))
        present = ~np.isnan(cells)
        block = np.zeros(numbers.shape, np.float32)
        if present.any():
            known, shares = numbers[present], cases.weights[present] / cases.weights[present].sum()
            known = known / max(np.abs(known).max(), 1e-300)
            centred = known - shares @ known
            standard = (centred / np.maximum(np.sqrt(shares @ centred**2), 1e-12)).clip(-3, 3)
            block[present] = 2 * centred if flags else (standard + normal_scores(known, shares)) / 2
        telling = present.any() and not present.all()  # gaps that say nothing have been filled
        blocks.append(np.column_stack([block, ~present]) if telling else block)
    return np.hstack(blocks), np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])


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

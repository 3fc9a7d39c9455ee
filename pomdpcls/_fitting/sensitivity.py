"""Meeting a least sensitivity, by an outer search over what missing that class costs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, is_number, locate
from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.sample import Sample
from pomdpcls._policies.evaluation import Evaluation

_STEP, _MOST_STEPS, _BISECTIONS = 4.0, 10, 4


class Trial(NamedTuple):
    """The cross-validated result of one factor on the class's error costs."""

    factor: float
    sensitivity: float
    cost: float  # under the user's own costs


def read_target(min_sensitivity: Any, classes: Sequence[Any]) -> tuple[Any, float]:
    """Return the class and the level that `min_sensitivity` names."""
    if not isinstance(min_sensitivity, Mapping) or len(min_sensitivity) != 1:
        raise InputError(
            f"min_sensitivity takes one class and its level, as {{'sick': 0.9}}, not {min_sensitivity!r}"
        )
    [(label, level)] = min_sensitivity.items()
    if not is_number(level) or not 0 < level <= 1:
        raise InputError(f"the least sensitivity must be above 0 and at most 1, not {level!r}")
    return classes[locate(label, classes, f"min_sensitivity names no such class as {label!r}")], level


def search_factor(
    learner: Learner, folds: Sequence[tuple[Sample, Sample]], costs: CostSpec, label: Any, level: float
) -> tuple[Trial, Trial]:
    """Return the trial of the costs as given, and the cheapest trial that reaches `level`."""
    models = [learner.fit(training, costs) for training, _ in folds]
    trials: list[Trial] = []

    def reaches(factor: float) -> bool:
        policies = [learner.solve_scaled(model, costs, factor, label).policy for model in models]
        scores = [held_out.score(policy) for (_, held_out), policy in zip(folds, policies, strict=True)]
        hits = sum(score.confusion.loc[label, label] for score in scores)
        cases = sum(score.confusion.loc[label].sum() for score in scores)
        if not cases:
            raise InputError(f"class {label!r} has too few cases to estimate its sensitivity")
        trials.append(Trial(factor, float(hits / cases), pooled_cost(scores)))
        return trials[-1].sensitivity >= level

    high = next((_STEP**step for step in range(_MOST_STEPS + 1) if reaches(_STEP**step)), None)
    if high is None:
        best = max(trial.sensitivity for trial in trials)
        raise InputError(
            f"{learner.name} reaches a sensitivity of only {best:.3f} for {label!r} at any error cost"
        )
    low = high / _STEP
    for _ in range(_BISECTIONS if high > 1 else 0):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if reaches(middle) else (middle, high)
    enough = (trial for trial in trials if trial.sensitivity >= level)
    return trials[0], min(enough, key=lambda trial: trial.cost)


def pooled_cost(scores: Sequence[Evaluation]) -> float:
    """Return the mean total cost over the cases of several evaluations."""
    sizes = [score.confusion.to_numpy().sum() for score in scores]
    return float(np.average([score.total_cost for score in scores], weights=sizes))

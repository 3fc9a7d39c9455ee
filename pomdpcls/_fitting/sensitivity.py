"""Meeting a least sensitivity, by an outer search over what missing that class costs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, all_or_nothing, is_number, locate
from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.learning import Learner, scale_errors
from pomdpcls._fitting.sample import Sample
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy
from pomdpcls.models._base import Model

FOLDS = 5
_STEP, _MOST_STEPS, _BISECTIONS = 4.0, 10, 4


class Trial(NamedTuple):
    """The cross-validated result of one factor on the class's error costs."""

    factor: float
    sensitivity: float
    cost: float  # under the user's own costs


class SensitiveLearner(Learner):
    """A method that is held to a least sensitivity, by cross-validation within whatever it learns from."""

    def __init__(self, min_sensitivity: Mapping[Any, float], *method: Any, **options: Any) -> None:
        super().__init__(*method, **options)
        self._target = min_sensitivity

    def learn(self, sample: Sample, costs: CostSpec) -> Policy:
        with all_or_nothing():
            return self.planner(sample, costs)(1.0)

    def planner(self, sample: Sample, costs: CostSpec) -> Callable[[float], Policy]:
        model = self.fit(sample, costs)
        label, level = read_target(self._target, model.classes_)
        folds = [(self.fit(part, costs), rest) for part, rest in sample.folds(FOLDS, self.seed, costs)]

        def plan(factor: float) -> Policy:
            scaled = costs if factor == 1 else scale_errors(costs, factor)
            chosen = search_factor(self, folds, scaled, label, level)[1]
            return Policy(
                self.solve_scaled(model, scaled, chosen.factor, label).policy.stepper.with_costs(costs)
            )

        return plan


def learner_for(
    method: Any, *, min_sensitivity: Mapping[Any, float] | None = None, **options: Any
) -> Learner:
    """Return the learner of a method with its options."""
    return (
        Learner(method, **options)
        if min_sensitivity is None
        else SensitiveLearner(min_sensitivity, method, **options)
    )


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
    learner: Learner, folds: Sequence[tuple[Model, Sample]], costs: CostSpec, label: Any, level: float
) -> tuple[Trial, Trial]:
    """Return the trial of the costs as given, and the cheapest trial that reaches `level`.

    Each fold is a model with the cases that it has not seen.
    """
    trials: list[Trial] = []

    def reaches(factor: float) -> bool:
        scores = [
            rest.score(learner.solve_scaled(model, costs, factor, label).policy) for model, rest in folds
        ]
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

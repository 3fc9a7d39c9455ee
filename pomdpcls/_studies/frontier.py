"""The trade-off between what tests cost and what errors cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, locate
from pomdpcls._costs.net import net_costs
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.methods import Method
from pomdpcls._fitting.sample import Sample
from pomdpcls._fitting.sensitivity import learner_for
from pomdpcls._policies.evaluation import figures_under
from pomdpcls._studies.runs import Runner
from pomdpcls._studies.statistics import replicas
from pomdpcls._tables.cases import Cases


def frontier(
    X: Any,
    y: Any,
    costs: CostSpec,
    method: str | Method = "auto",
    *,
    positive: Any = None,
    points: int = 10,
    splits: int = 3,
    seed: int = 0,
    groups: Any = None,
    bins: str | None = None,
    states: int | Sequence[int] | str | None = None,
    time_limit: float | None = None,
    form: str = "auto",
    max_leaves: int | None = None,
    missing: str | None = None,
    min_sensitivity: Mapping[Any, float] | None = None,
    runner: Runner | None = None,
) -> pd.DataFrame:
    """Plan with errors scaled from too cheap to test for up to far dearer than all tests together.

    Only the ratios between the error costs matter. Each row holds a `factor` on them, the held-out
    means under the unscaled costs, the `sensitivity` and `specificity` for the class `positive` (by
    default the dearest to miss; see `.attrs["positive"]`), and whether it is `efficient`: no other
    row has both a lower test cost, with any cost of waiting, and a lower outcome cost.
    """
    options: dict[str, Any] = {
        "states": states,
        "time_limit": time_limit,
        "form": form,
        "max_leaves": max_leaves,
        "missing": missing,
    }
    learner = learner_for(method, bins=bins, random_state=seed, min_sensitivity=min_sensitivity, **options)
    sample = Sample.of(X, y, costs)
    cases = sample.cases(costs, learner.method().bins)
    tariff = Tariff(net_costs(costs), cases.columns, cases.classes)
    outcomes = cases.masses.T @ tariff.outcome_costs(cases.labels, cases.classes, cases.amounts)
    regrets = (outcomes - outcomes.diagonal()[:, None]) / cases.masses.sum(axis=0)[:, None]
    if positive is None:
        rarest_first = np.argsort(cases.masses.sum(axis=0), kind="stable")
        positive = cases.classes[
            rarest_first[regrets[rarest_first, : len(regrets)].max(axis=1).astype(np.float32).argmax()]
        ]
    positive = cases.classes[locate(positive, cases.classes, f"there is no class {positive!r}")]
    factors = _factors(tariff, cases, regrets, points)
    parts = replicas(y, splits, groups=groups, seed=seed)
    tasks = [(learner, *map(sample.take, rows), costs, factors, positive) for rows in parts]
    runs = (runner or Runner()).map(_trace, tasks)
    table = pd.DataFrame([row for run in runs for row in run]).groupby("factor", as_index=False).mean()
    pairs = np.column_stack([spending(table), losses(table)])
    table["efficient"] = [not ((pairs <= own).all(axis=1) & (pairs < own).any(axis=1)).any() for own in pairs]
    table.attrs["positive"] = positive
    return table


def spending(table: pd.DataFrame) -> pd.Series:
    """Return what each row spends on tests and on waiting for them."""
    return table["test_cost"] + table.get("waiting_cost", 0.0)


def losses(table: pd.DataFrame) -> pd.Series:
    """Return what each row's outcomes cost, net of the worth of any effect."""
    return table["total_cost"] - spending(table) if "effect" in table else table["outcome_cost"]


def _factors(tariff: Tariff, cases: Cases, regrets: Any, points: int) -> list[float]:
    if not 2 <= points <= 1000:
        raise InputError(f"a frontier has from 2 to 1000 points, not {points}")
    guessing = (cases.masses.sum(axis=0) @ regrets).min() / cases.weights.sum()
    prices = tariff.listed(tariff.mask(())) + tariff.most_extra + tariff.delays
    if guessing <= 0 or not prices.any():
        raise InputError("there is no trade-off: either errors or all the tests cost nothing")
    return np.geomspace(prices[prices > 0].min() / guessing, 20 * prices.sum() / guessing, points).tolist()


def _trace(
    learner: Learner, training: Sample, test: Sample, costs: CostSpec, factors: Any, positive: Any
) -> Any:
    plan, rows, figures = learner.planner(training, costs), [], figures_under(costs)
    for factor in factors:
        score = test.score(plan(factor))
        rates = score.rates.reindex([positive])[["sensitivity", "specificity"]].iloc[0]
        rows.append({"factor": factor, **{name: getattr(score, name) for name in figures}, **rates.to_dict()})
    return rows

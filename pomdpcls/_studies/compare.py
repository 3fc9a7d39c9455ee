"""Scoring several methods on the same splits."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import Clock, warn
from pomdpcls._base.arrays import Indices
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.methods import Method, method_name
from pomdpcls._fitting.sample import Sample, bias_warning
from pomdpcls._policies.evaluation import MEANS
from pomdpcls._show.notes import absence_warning
from pomdpcls._studies.baselines import BASELINES
from pomdpcls._studies.runs import Runner
from pomdpcls._studies.statistics import (
    Split,
    chess_scores,
    effective_groups,
    fewest_groups,
    group_numbers,
    margin,
    replicas,
    wins_ties_losses,
)

DEFAULT_METHODS = ("rdbc", "ao-star", "voi-l", "auto")
DEFAULT_SPLITS = 5
_FIGURES = (*MEANS, "capped", "seconds")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Held-out results. Tables hold the `methods`, then "test nothing" and "test everything"."""

    methods: tuple[str, ...]
    runs: pd.DataFrame  # a row for each method and split: the six means, `capped` and `seconds`
    wins: pd.DataFrame  # BDeltaCost's wins, ties and losses over the splits, by `method` and `other`
    confusions: dict[str, pd.DataFrame]  # by method, summed over the splits
    usage: pd.DataFrame  # the share of cases for which each method (row) orders each test (column)
    settings: dict[str, Any]  # what it takes to repeat the comparison
    warnings: tuple[str, ...] = ()  # what may mislead in the data, or in a method's policies
    _groups: float = np.inf  # how many equal groups the cases' groups are worth

    @property
    def conclusive(self) -> bool:
        """Whether there are enough groups, if any were given, for a difference to be tested."""
        return self._groups >= fewest_groups(self.settings["splits"])

    @property
    def means(self) -> pd.DataFrame:
        """Each figure's mean over the splits."""
        return self._by_method.mean()

    @property
    def spreads(self) -> pd.DataFrame:
        """Each figure's standard deviation over the splits."""
        return self._by_method.std()

    @property
    def margins(self) -> pd.DataFrame:
        """Half the width of each mean's 95% interval, allowing for the overlap of the splits."""
        return self._by_method.agg(lambda values: float(margin(values.to_numpy(), self._groups)))

    @property
    def significant(self) -> pd.DataFrame:
        """1 where the row's method is significantly cheaper than the column's, -1 if dearer, else 0.

        The test is the corrected paired t-test over splits at 5%, or BDeltaCost if there is one split.
        With too few groups, no difference is significant.
        """
        names = list(self.means.index)
        costs = self.runs.pivot(index="split", columns="method", values="total_cost")[names].to_numpy()
        if len(costs) == 1:
            results = (self.wins["wins"] - self.wins["losses"]).unstack(fill_value=0)
            return pd.DataFrame(results.loc[names, names].to_numpy(), names, names)
        savings = costs[:, None, :] - costs[:, :, None]
        mean, reach = savings.mean(axis=0), margin(savings, self._groups) + 1e-9 * np.abs(costs).max()
        return pd.DataFrame((mean > reach).astype(int) - (mean < -reach), names, names)

    @property
    def chess_scores(self) -> pd.Series:
        """Each method's wins plus half its ties against the other methods, baselines aside."""
        rivals = self.wins.index.to_frame().isin(self.methods).all(axis=1)
        return chess_scores(self.wins[rivals])

    @property
    def _by_method(self) -> Any:
        return self.runs.groupby("method", sort=False)[list(_FIGURES)]

    def __repr__(self) -> str:
        return self.means[list(MEANS)].to_string(float_format="{:.3f}".format)


def compare(
    X: Any,
    y: Any,
    costs: CostSpec,
    methods: Sequence[str | Method] = DEFAULT_METHODS,
    *,
    splits: int = DEFAULT_SPLITS,
    seed: int = 0,
    groups: Any = None,
    bins: str | None = None,
    states: int | Sequence[int] | str | None = None,
    time_limit: float | None = None,
    runner: Runner | None = None,
) -> Comparison:
    """Fit each method on two thirds of the cases and score it on the rest, over the same random splits.

    Bins are learned inside each split. `groups` keeps a patient's or a site's rows on one side.
    """
    chosen = _by_name([methods] if isinstance(methods, str | Method) else methods)
    options: dict[str, Any] = {"states": states, "time_limit": time_limit}
    learners = {name: Learner(method, bins, seed, **options) for name, method in chosen.items()}
    learners |= {name: Learner(method, bins) for name, method in BASELINES.items()}
    sample = Sample.of(X, y, costs)
    cases = sample.cases(costs, bins or "quantile:2")  # finds bad input before any long run
    verdicts = Tariff(costs, cases.columns, cases.classes).verdicts
    if bias := bias_warning(cases):
        warn(bias)
    divisions = replicas(y, splits, groups=groups, seed=seed)
    parts = [tuple(map(sample.take, rows)) for rows in divisions]
    keys = [(name, split) for split in range(splits) for name in learners]
    tasks = [(learners[name], *parts[split], costs, cases.classes, verdicts) for name, split in keys]
    results = dict(zip(keys, (runner or Runner()).map(_score, tasks), strict=True))

    def by_method(part: str) -> dict[str, list[Any]]:
        return {name: [results[name, split][part] for split in range(splits)] for name in learners}

    absences = {name: max(found, key=len) for name, found in by_method("absence").items()}
    warnings = [f"with {name}, {absence}" for name, absence in absences.items() if absence]
    units, worth = by_method("case_costs"), np.inf
    if groups is not None:
        worth = effective_groups(numbers := group_numbers(groups, len(sample.table)))
        units = {name: _by_group(runs, numbers, divisions, worth) for name, runs in units.items()}
    if worth < fewest_groups(splits):
        warnings.append(
            "there are too few groups to give intervals or to tell a difference from chance: they say as "
            f"much as {int(worth + 1e-9)} of equal size, and that takes {fewest_groups(splits)}"
        )
    for warning in warnings:
        warn(warning)
    axes = pd.Index(cases.classes, name="class"), pd.Index(verdicts, name="verdict")
    runs = [{"method": name, "split": split, **run["figures"]} for (name, split), run in results.items()]
    return Comparison(
        tuple(chosen),
        pd.DataFrame(runs),
        wins_ties_losses(units, seed=seed),
        {name: pd.DataFrame(np.sum(runs, 0), *axes) for name, runs in by_method("confusion").items()},
        pd.DataFrame({name: pd.DataFrame(runs).mean() for name, runs in by_method("usage").items()}).T,
        {"methods": list(chosen), "splits": splits, "seed": seed, "bins": bins, **options},
        tuple(filter(None, [bias, *warnings])),
        worth,
    )


def _by_group(runs: list[Any], numbers: Indices, divisions: list[Split], worth: float) -> list[Any]:
    """Return each split's cost for each held-out group, to bootstrap. Too few groups can only tie."""
    members = (np.unique(numbers[held_out], return_inverse=True)[1] for _, held_out in divisions)
    return [np.bincount(*pair) * (worth >= fewest_groups(1)) for pair in zip(members, runs, strict=True)]


def _by_name(methods: Sequence[str | Method]) -> dict[str, str | Method]:
    """Name the methods. One given twice runs once, and different ones of the same name are numbered."""
    chosen: dict[str, str | Method] = {}
    for method in methods:
        name = method_name(method)
        method = method if isinstance(method, Method) else name
        names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
        chosen[next(n for n in names if n not in BASELINES and chosen.get(n, method) is method)] = method
    return chosen


def _score(
    learner: Learner, training: Sample, test: Sample, costs: CostSpec, classes: Any, verdicts: Any
) -> Any:
    clock = Clock(None)
    policy = learner.learn(training, costs)
    seconds, score = clock.seconds, test.score(policy)
    confusion = score.confusion.reindex(index=classes, columns=verdicts, fill_value=0.0)
    return {
        "figures": {**score.to_dict(), "capped": score.capped, "seconds": seconds},
        "case_costs": score.case_costs.tolist(),
        "confusion": confusion.to_numpy().tolist(),
        "absence": absence_warning(policy.stepper),
        "usage": score.usage.to_dict(),
    }

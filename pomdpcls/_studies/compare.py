"""Scoring several methods on the same splits."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import Clock, and_list, find, fold, naming, warn
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.methods import Method
from pomdpcls._fitting.sample import Sample, bias_warning
from pomdpcls._policies.evaluation import EFFECTS, MEANS, WAITS, figures_under, summarised
from pomdpcls._policies.intervals import class_rates
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.record import record
from pomdpcls._show.notes import absence_warning
from pomdpcls._studies.baselines import BASELINES
from pomdpcls._studies.entrants import RARE_OPTIONS, Entry, Fixed, entrants
from pomdpcls._studies.runs import Runner
from pomdpcls._studies.statistics import (
    Split,
    chess_scores,
    effective_groups,
    fewest_groups,
    group_numbers,
    margin,
    replicas,
    share_covariance,
    wins_ties_losses,
)

DEFAULT_METHODS = ("rdbc", "ao-star", "voi-l", "auto")
DEFAULT_SPLITS = 5
_FIGURES = (*MEANS, *WAITS, *EFFECTS, "capped", "seconds")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Held-out results. Tables hold the `methods`, then "test nothing" and "test everything"."""

    methods: tuple[str, ...]
    runs: pd.DataFrame  # by method and split: the means, any waits and effects, `capped` and `seconds`
    wins: pd.DataFrame  # BDeltaCost's wins, ties and losses over the splits, by `method` and `other`
    confusions: dict[str, pd.DataFrame]  # by method, summed over the splits
    usage: pd.DataFrame  # the share of cases for which each method (row) obtains each test (column)
    settings: dict[str, Any]  # what it takes to repeat the comparison
    warnings: tuple[str, ...] = ()  # what may mislead in the data, or in a method's policies
    _groups: float = np.inf  # how many equal groups the cases' groups are worth
    _class_means: pd.DataFrame | None = None  # of each figure, by method and class
    _share_covariance: Floats | None = None  # (classes, classes)
    _least: pd.DataFrame | None = None  # of each cost, by method, over all held-out cases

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
        """Half the width of each mean's 95% interval, allowing for overlap and for chance in class shares."""
        figures = self.means.columns
        reaches = {
            f: margin(self._by_split(f), self._groups, self._between(self._by_class(f))) for f in figures
        }
        return pd.DataFrame(reaches, self.means.index)

    @property
    def significant(self) -> pd.DataFrame:
        """1 where the row's method is significantly cheaper than the column's, -1 if dearer, else 0.

        The test is a paired one at 5%, by the same rule as `margins`, or BDeltaCost if there is one split.
        With too few groups, no difference is significant.
        """
        names, costs = list(self.means.index), self._by_split("total_cost")
        if len(costs) == 1:
            results = (self.wins["wins"] - self.wins["losses"]).unstack(fill_value=0)
            return pd.DataFrame(results.loc[names, names].to_numpy(), names, names)
        savings, by_class = (
            each[:, None, :] - each[:, :, None] for each in (costs, self._by_class("total_cost"))
        )
        reach = margin(savings, self._groups, self._between(by_class)) + 1e-9 * np.abs(costs).max()
        mean = savings.mean(axis=0)
        return pd.DataFrame((mean > reach).astype(int) - (mean < -reach), names, names)

    @property
    def rates(self) -> pd.DataFrame:
        """Each `method`'s sensitivity and specificity for each `class`, over all held-out cases."""
        tables = {name: class_rates(counts) for name, counts in self.confusions.items()}
        return pd.concat(tables, names=["method"])[["sensitivity", "specificity"]]

    @property
    def chess_scores(self) -> pd.Series:
        """Each method's wins plus half its ties against the other methods, baselines aside."""
        rivals = self.wins.index.to_frame().isin(self.methods).all(axis=1)
        return chess_scores(self.wins[rivals])

    @property
    def _by_method(self) -> Any:
        return self.runs.groupby("method", sort=False)[[name for name in _FIGURES if name in self.runs]]

    def _by_split(self, figure: str) -> Floats:
        """(splits, methods)"""
        return self.runs.pivot(index="split", columns="method", values=figure)[self.means.index].to_numpy()

    def _by_class(self, figure: str) -> Floats:
        """(classes, methods). A class that was never held out has the overall mean."""
        overall = self.means[figure]
        if self._class_means is None or figure not in self._class_means:
            return np.zeros((0, len(overall)))
        return self._class_means[figure].unstack("method")[overall.index].fillna(overall).to_numpy()

    def _between(self, by_class: Floats) -> Any:
        """Return the variance that chance in the class shares gives a mean."""
        if self._share_covariance is None or not len(by_class):
            return 0.0
        return np.einsum("c...,cd,d...->...", by_class, self._share_covariance, by_class).clip(0)

    def __repr__(self) -> str:
        return self.means[[name for name in (*MEANS, *EFFECTS) if name in self.runs]].to_string(
            float_format="{:.3f}".format
        )


def compare(
    X: Any,
    y: Any,
    costs: CostSpec,
    methods: Sequence[Entry] = DEFAULT_METHODS,
    *,
    splits: int = DEFAULT_SPLITS,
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
) -> Comparison:
    """Fit each method on two thirds of the cases and score it on the rest, over the same random splits.

    Bins are learned inside each split. `groups` keeps a patient's or a site's rows on one side.

    Among the `methods` may be a `Policy`, or the path of one or of a written protocol, which is scored as it
    stands. `form`, `max_leaves` and `missing` go to the methods that can honour them.
    """
    sample = Sample.of(X, y, costs)
    if methods is DEFAULT_METHODS and costs.waiting and "wait" in figures_under(costs):
        methods = ["auto"]  # the others refuse to wait, or may be too slow
    options: dict[str, Any] = {"bins": bins, "states": states, "time_limit": time_limit}
    options |= {
        "form": form,
        "max_leaves": max_leaves,
        "missing": missing,
        "min_sensitivity": min_sensitivity,
    }
    listed: Any = [methods] if isinstance(methods, str | Method | Policy | os.PathLike) else methods
    chosen, unhonoured = entrants(listed, costs, seed, options)
    learners = chosen | {name: Learner(method, bins) for name, method in BASELINES.items()}
    cases = sample.cases(costs, bins or "quantile:2")  # finds bad input before any long run
    verdicts, warnings = list(Tariff(costs, cases.columns, cases.classes).verdicts), []
    for name, fixed in ((name, learner) for name, learner in chosen.items() if isinstance(learner, Fixed)):
        with naming(name):
            verdicts += [
                said
                for said in set(fixed.policy.predict(sample.table).tolist())
                if find(said, verdicts) is None
            ]
        if fixed.policy.stepper.learned:
            warnings.append(
                f"{name} is scored as it stands: if it was learned from these cases, that flatters it"
            )
    for option, words in RARE_OPTIONS.items():
        if names := [name for name, refused in unhonoured.items() if option in refused]:
            warnings.append(f"{and_list(names)} cannot honour {words}, and ran without")
    if bias := bias_warning(cases):
        warn(bias)
    divisions = replicas(y, splits, groups=groups, seed=seed)
    parts = [tuple(map(sample.take, rows)) for rows in divisions]
    keys = [(name, split) for split in range(splits) for name in learners]
    scored = costs, (*figures_under(costs), "capped"), cases.classes, verdicts
    tasks = [(learners[name], *parts[split], *scored) for name, split in keys]
    results = dict(zip(keys, (runner or Runner()).map(_score, tasks), strict=True))

    def by_method(part: str) -> dict[str, list[Any]]:
        return {name: [results[name, split][part] for split in range(splits)] for name in learners}

    absences = {name: max(found, key=len) for name, found in by_method("absence").items()}
    warnings += [f"with {name}, {absence}" for name, absence in absences.items() if absence]
    units, worth, numbers = by_method("case_costs"), np.inf, None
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
        pd.DataFrame({name: pd.DataFrame(runs).mean() for name, runs in by_method("usage").items()}).T.fillna(
            0.0
        ),
        {"methods": list(chosen), "splits": splits, "seed": seed, **options},
        tuple(filter(None, [bias, *warnings])),
        worth,
        _class_means(by_method("by_class"), len(cases.classes)),
        share_covariance(cases.labels.argmax(axis=1), numbers),
        pd.DataFrame({name: pd.DataFrame(runs).min() for name, runs in by_method("least").items()}).T,
    )


def _class_means(runs: dict[str, list[Any]], classes: int) -> pd.DataFrame:
    """Return the figures' means over the splits, by method and by the class's position."""
    tables = {
        name: pd.DataFrame([row for split in splits for row in split])
        .groupby("class")
        .mean()
        .reindex(range(classes))
        for name, splits in runs.items()
    }
    return pd.concat(tables, names=["method"])


def _by_group(runs: list[Any], numbers: Indices, divisions: list[Split], worth: float) -> list[Any]:
    """Return each split's cost for each held-out group, to bootstrap. Too few groups can only tie."""
    members = (np.unique(numbers[held_out], return_inverse=True)[1] for _, held_out in divisions)
    return [np.bincount(*pair) * (worth >= fewest_groups(1)) for pair in zip(members, runs, strict=True)]


def _score(
    learner: Learner | Fixed,
    training: Sample,
    test: Sample,
    costs: CostSpec,
    figures: Sequence[str],
    classes: Any,
    verdicts: Any,
) -> Any:
    clock = Clock(None)
    policy = learner.learn(training, costs)
    seconds, cases = clock.seconds, record(policy.stepper, *test, new_results=True)
    score = summarised(cases)
    parts = {n: summarised(cases.take(cases.truth == n)) for n in np.unique(cases.truth)}
    confusion = score.confusion.rename(index=fold, columns=fold)  # a written protocol spells as the costs do
    confusion = confusion.reindex(index=map(fold, classes), columns=map(fold, verdicts), fill_value=0.0)
    by_case = {"total_cost": cases.costs, "test_cost": cases.test_costs, "outcome_cost": cases.outcome_costs}
    by_case |= {"waiting_cost": cases.tariff.waiting * cases.waits, "money": cases.money}
    return {
        "figures": {name: getattr(score, name) for name in figures} | {"seconds": seconds},
        "by_class": [
            {"class": find(cases.classes[n], classes)} | {name: getattr(part, name) for name in figures}
            for n, part in parts.items()
        ],
        "least": {name: float(each.min()) for name, each in by_case.items() if name in figures},
        "case_costs": score.case_costs.tolist(),
        "confusion": confusion.to_numpy().tolist(),
        "absence": absence_warning(policy.stepper),
        "usage": score.usage.to_dict(),
    }

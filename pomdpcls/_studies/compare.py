"""Scoring several methods on the same splits."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.learning import Learner, Sample, warn_of_telling_gaps
from pomdpcls._fitting.methods import Settings, method_name
from pomdpcls._policies.evaluation import MEANS
from pomdpcls._studies.baselines import BASELINES, Baseline
from pomdpcls._studies.runs import Runner
from pomdpcls._studies.statistics import chess_scores, margin, replicas, wins_ties_losses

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
        return self._by_method.agg(lambda values: float(margin(values.to_numpy())))

    @property
    def significant(self) -> pd.DataFrame:
        """1 where the row's method is significantly cheaper than the column's, -1 if dearer, else 0.

        The test is the corrected paired t-test over splits at 5%, or BDeltaCost if there is one split.
        """
        names = list(self.means.index)
        costs = self.runs.pivot(index="split", columns="method", values="total_cost")[names].to_numpy()
        if len(costs) == 1:
            results = (self.wins["wins"] - self.wins["losses"]).unstack(fill_value=0)
            return pd.DataFrame(results.loc[names, names].to_numpy(), names, names)
        savings = costs[:, None, :] - costs[:, :, None]
        mean, reach = savings.mean(axis=0), margin(savings) + 1e-9 * np.abs(costs).max()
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
    methods: Sequence[str] = DEFAULT_METHODS,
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
    names = tuple(
        dict.fromkeys(method_name(name) for name in ([methods] if isinstance(methods, str) else methods))
    )
    sample = Sample.of(X, y, costs)
    cases = sample.cases(costs, bins or "quantile:2")  # finds bad input before any long run
    verdicts = Tariff(costs, cases.columns, cases.classes).verdicts
    warn_of_telling_gaps(cases)
    parts = [
        (sample.take(train), sample.take(test))
        for train, test in replicas(y, splits, groups=groups, seed=seed)
    ]
    settings = Settings(states=states, time_limit=time_limit, random_state=seed)
    keys = [(name, split) for split in range(splits) for name in (*names, *BASELINES)]
    tasks = [
        (Learner(name, bins, settings), *parts[split], costs, cases.classes, verdicts) for name, split in keys
    ]
    results = dict(zip(keys, (runner or Runner()).map(_score, tasks), strict=True))
    by_method = {name: [results[name, split] for split in range(splits)] for name in (*names, *BASELINES)}
    axes = pd.Index(cases.classes, name="class"), pd.Index(verdicts, name="verdict")
    return Comparison(
        names,
        pd.DataFrame(
            [{"method": name, "split": split, **run["figures"]} for (name, split), run in results.items()]
        ),
        wins_ties_losses(
            {name: [run["case_costs"] for run in runs] for name, runs in by_method.items()}, seed=seed
        ),
        {
            name: pd.DataFrame(np.sum([run["confusion"] for run in runs], 0), *axes)
            for name, runs in by_method.items()
        },
        pd.DataFrame(
            {name: pd.DataFrame([run["usage"] for run in runs]).mean() for name, runs in by_method.items()}
        ).T,
        {
            "methods": list(names),
            "splits": splits,
            "seed": seed,
            "bins": bins,
            "states": states,
            "time_limit": time_limit,
        },
    )


def _score(
    learner: Learner, training: Sample, test: Sample, costs: CostSpec, classes: Any, verdicts: Any
) -> Any:
    started = time.perf_counter()
    if learner.method in BASELINES:
        policy: Any = Baseline(
            learner.method, training.cases(costs, learner.chosen_bins or "infogain:3"), costs
        )
    else:
        policy = learner.learn(training, costs)
    seconds, score = time.perf_counter() - started, test.score(policy)
    return {
        "figures": {**score.to_dict(), "capped": score.capped, "seconds": seconds},
        "case_costs": score.case_costs.tolist(),
        "confusion": score.confusion.reindex(index=classes, columns=verdicts, fill_value=0.0)
        .to_numpy()
        .tolist(),
        "usage": score.usage.to_dict(),
    }

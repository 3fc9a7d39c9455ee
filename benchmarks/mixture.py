"""One EM iteration of a mixture beside pomegranate's and scikit-learn's, and the likelihoods they reach.

All three fit the same rows, drawn from a mixture with diagonal covariances, and are scored on new ones. An
iteration's time is the difference between a long fit and a short one, so preparing and compiling drop out.
"""

import argparse
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from pomegranate.distributions import Categorical, Normal
from pomegranate.gmm import GeneralMixtureModel
from sklearn.mixture import GaussianMixture

from pomdpcls.models import RDBC

SHORT, LONG = 2, 22
BINS = 5


def timed(fit: Callable[[int], tuple[Any, int]]) -> tuple[Any, float, float]:
    """Return the long fit's model, the seconds of an iteration, and what the first fit spent on compiling."""
    runs = []
    for iterations in (SHORT, SHORT, LONG, SHORT, LONG):
        started = perf_counter()
        model, done = fit(iterations)
        runs.append((perf_counter() - started, done))
    (cold, _), short, long = runs[0], min(runs[1::2]), min(runs[2::2])
    return model, (long[0] - short[0]) / (long[1] - short[1]), cold - short[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--states", type=int, default=8)
    options, random = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore")
    states, shape = options.states, (options.states, options.columns)
    kinds = random.integers(states, size=2 * options.rows)
    numbers = random.normal(0.4 * random.normal(size=shape)[kinds], random.uniform(0.7, 1.3, shape)[kinds])
    codes = np.digitize(numbers, np.quantile(numbers, np.arange(1, BINS) / BINS))
    print(f"{options.rows:,} rows × {options.columns} columns, {states} states")
    for emissions, (X, new) in {"gaussian": np.split(numbers, 2), "categorical": np.split(codes, 2)}.items():
        kind = torch.float32 if emissions == "gaussian" else torch.int64

        def ours(iterations: int, X: Any = X, emissions: Any = emissions) -> tuple[Any, int]:
            model = RDBC(states, form="mixture", emissions=emissions, restarts=1, tolerance=0)
            model.max_iterations = iterations
            return model.fit(pd.DataFrame(X)).score, len(model.history_)

        def pomegranate(iterations: int, X: Any = X, kind: Any = kind) -> tuple[Any, int]:
            tables = torch.tensor(np.random.default_rng(0).dirichlet([5] * BINS, shape), dtype=torch.float32)
            parts = [
                Normal(covariance_type="diag") if kind.is_floating_point else Categorical(t) for t in tables
            ]
            model = GeneralMixtureModel(parts, max_iter=iterations, tol=-np.inf, random_state=0)
            model.fit(torch.tensor(X, dtype=kind))
            return lambda X: model.log_probability(torch.tensor(X, dtype=kind)).mean(), iterations

        def scikit_learn(iterations: int, X: Any = X) -> tuple[Any, int]:
            model = GaussianMixture(
                states, covariance_type="diag", tol=0, max_iter=iterations, random_state=0
            )
            return model.fit(X).score, model.n_iter_

        score, seconds, compiling = timed(ours)
        print(
            f"{emissions}\n  pomdpcls      {1e3 * seconds:6.1f} ms, log-likelihood {score(new):.3f}", end=""
        )
        print(f", after {compiling:.1f} s of compilation")
        for peer in (pomegranate, scikit_learn) if emissions == "gaussian" else (pomegranate,):
            score, theirs, _ = timed(peer)
            name, ratio = peer.__name__.replace("_", "-"), theirs / seconds
            line = f"  {name:13} {1e3 * theirs:6.1f} ms, log-likelihood {score(new):.3f}"
            print(f"{line}, {ratio:.1f} times as long")


if __name__ == "__main__":
    main()

"""Cases whose results come in panels, and the protocols that `auto` plans for them."""

from functools import cache

import numpy as np
import pandas as pd

from pomdpcls import CostSpec, DiagnosisClassifier
from pomdpcls.solvers import Rollout

TESTS = {
    "age": {"known": True},
    "ward": {"known": True},
    "vitals": {"cost": 1, "reveals": ["pulse", "heat", "hair"]},
    "blood": {"cost": 4, "reveals": ["urea", "salt"]},
    "scan": 6,
    "horoscope": 0.1,
}
OUTCOMES = {"ill": {"well": 400}, "well": {"ill": 150}}


def panel_cases(rows, seed):
    """Risk rises with most results and is U-shaped in salt. Hair and the horoscope say nothing."""
    random = np.random.default_rng(seed)
    ill, z = random.random(rows) < 0.3, random.normal(size=(8, rows))
    X = pd.DataFrame(
        {
            "age": (60 + 12 * (z[0] + 0.6 * ill)).round(),
            "ward": np.where(random.random(rows) < 0.3 + 0.3 * ill, "acute", "general"),
            "pulse": 85 + 15 * (z[1] + 0.8 * ill),
            "heat": 37 + 0.6 * (z[2] + 0.8 * ill),
            "hair": z[3],
            "urea": np.exp(3 + 0.5 * (z[4] + ill)),
            "salt": 140 + 4 * z[5] * (1 + ill),
            "scan": z[6] + 1.2 * ill,
            "horoscope": z[7],
        }
    )
    return X, pd.Series(np.where(ill, "ill", "well"))


def with_gaps(X, share):
    return X.mask(np.random.default_rng(0).random(X.shape) < share)


def training_cases():
    X, y = panel_cases(2000, 0)
    return with_gaps(X, 0.25), y


@cache
def _fitted():
    return DiagnosisClassifier(CostSpec(TESTS, OUTCOMES), form="score", cv=None).fit(*training_cases())


@cache
def with_panels(form, waiting=None):
    slow = {"blood": TESTS["blood"] | {"wait": 1}, "scan": {"cost": 6, "wait": 1}} if waiting else {}
    costs, model = CostSpec(TESTS | slow, OUTCOMES, waiting=waiting), _fitted().model_
    if (form, waiting) == ("score", None):
        return _fitted().policy_

    return Rollout(form=form).solve(model, costs).policy

"""Changes to the costs and the names that must change no policy."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pomdpcls import CostSpec, DiagnosisClassifier, Policy, data
from pomdpcls._fitting.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")

# The paper's rewards are earned again after each verdict, and Nunez's criterion divides by the price plus 1.
BY_DEFINITION = {"rdbc-paper": "constant"} | {name: "scale" for name in METHODS if "nunez" in name}
SLOW = ("auto", "rdbc", "rdbc-paper")
PRICES = {"a": 2.0, "b": 3.0, "c": 1.0, "d": 4.0}
OUTCOMES = {
    "p": {"p": -20.0, "q": 90.0, "r": 60.0, "refer": 30.0},
    "q": {"p": 90.0, "q": -20.0, "r": 60.0, "refer": 30.0},
    "r": {"p": 120.0, "q": 120.0, "r": -20.0, "refer": 30.0},
}
NAMES = {"p": "zz", "q": "aa", "r": "mm", "refer": "ask", "u": "y", "v": "k", "w": "x"}
NAMES |= dict(zip("abcd", "hgfe", strict=True))


def table(seed, rows):
    """Classes of one size, two columns of words, two of numbers, and gaps."""
    random, y = np.random.default_rng(seed), np.arange(rows) % 3
    words = np.array(list("uvw"))[
        (y + (random.random((2, rows)) < 0.3) * random.integers(3, size=(2, rows))) % 3
    ]
    X = pd.DataFrame(
        {"a": words[0], "b": y + random.normal(size=rows), "c": random.normal(y == 1), "d": words[1]}
    )
    return X.mask(random.random(X.shape) < [0.1, 0.1, 0, 0]), pd.Series(np.array(list("pqr"))[y])


def changed(change, amount):
    """The prices, the outcomes, and what each name becomes."""
    scale, names = amount / 1000 if change == "scale" else 1, NAMES if change == "names" else {}
    outcomes = {true: {said: scale * cost for said, cost in row.items()} for true, row in OUTCOMES.items()}
    if change == "constant":
        outcomes["q"] = {said: cost + amount for said, cost in outcomes["q"].items()}
    for true, row in outcomes.items() if change == "verdict" else ():
        # No one verdict beats the last for every class, but a mix of two does.
        row.update(never=1e12, dear=30 + amount, neither={"p": 6.0, "q": 61.0, "r": 76.0}[true])
    new = lambda name: names.get(name, name)  # noqa: E731
    outcomes = {new(true): {new(said): cost for said, cost in row.items()} for true, row in outcomes.items()}
    return CostSpec({new(test): scale * price for test, price in PRICES.items()}, outcomes), names


@cache
def behaviour(method, seed, change="", amount=0, form="auto"):
    (X, y), (new, _), (costs, names) = table(seed, 90), table(seed + 1, 300), changed(change, amount)
    X, new = (part.replace(names).rename(columns=names) for part in (X, new))
    fitted = DiagnosisClassifier(costs, method, form=form, states=2, cv=None).fit(X, y.replace(names))
    old, found = {new: old for old, new in names.items()}, fitted.diagnose(new)
    paths = [[old.get(name, name) for name in (*tests, said)] for said, tests, _ in found.to_numpy()]
    return paths, fitted, new


def check(method, seed, amount, form="auto"):
    paths, plain, _ = behaviour(method, seed, form=form)
    assert len(set(map(tuple, paths))) > 2
    for change in {"constant", "scale", "verdict", "names"} - {BY_DEFINITION.get(method)}:
        found, fitted, _ = behaviour(method, seed, change, amount, form)
        assert found == paths, change
        cost = plain.solution_.expected_cost
        expected = {"constant": cost + amount / 3, "scale": cost * amount / 1000}.get(change, cost)
        assert fitted.solution_.expected_cost == pytest.approx(expected, rel=1e-7), change


@pytest.mark.parametrize("method", [name for name in METHODS if name not in SLOW])
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), amount=st.sampled_from([50_000, 3, 10**8]))
def test_a_constant_a_scale_a_dominated_verdict_and_other_names_change_nothing(method, seed, amount):
    check(method, seed, amount)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "form"), [("auto", "tree"), ("auto", "score"), *((n, "auto") for n in SLOW[1:])]
)
def test_nor_for_the_methods_that_draw_at_random(method, form):
    check(method, 0, 50_000, form)


@pytest.mark.parametrize(("method", "form"), [("voi-l", "tree"), ("auto", "score"), ("naive-bayes", "auto")])
def test_a_policy_that_was_planned_in_another_order_is_saved_whole(method, form, tmp_path):
    _, fitted, new = behaviour(method, 0, "names", 50_000, form)
    fitted.policy_.save(tmp_path / "saved")
    loaded = Policy.load(tmp_path / "saved")
    assert loaded.classes == ("aa", "mm", "zz") and loaded.diagnose(new).equals(fitted.diagnose(new))


@pytest.mark.parametrize("method", ["ao-star", "value-iteration", "voi", "naive-bayes"])
def test_a_forbidden_error_is_planned_like_a_very_dear_one(method):
    X, y, costs = data.load("pima")

    def cost(forbidden):
        more = {"healthy": {"discharge": -5}, "diabetes": {"discharge": forbidden}}
        outcomes = {true: row | more[true] for true, row in costs.outcomes.items()}
        return DiagnosisClassifier(CostSpec(costs.tests, outcomes, costs.groups), method).fit(X, y)

    dear, forbidden = cost(1e7), cost(1e12)
    assert forbidden.solution_.expected_cost == pytest.approx(dear.solution_.expected_cost, rel=1e-3)
    assert forbidden.evaluate(X.assign(bmi=None), y).tests > 1  # the fallback goes on testing

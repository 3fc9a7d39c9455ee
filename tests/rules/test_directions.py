"""`auto` keeps to `rises` and `falls` for every case there can be, whatever is unavailable."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pomdpcls import Cases, CostSpec, DiagnosisClassifier, InputError
from pomdpcls.models import EmpiricalModel
from pomdpcls.solvers import Rollout
from pomdpcls.solvers._trees.rollout.monotone import _cheapest

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")

NAMES, LEVELS = list("abcd"), 5
EVERY_CASE = pd.DataFrame(product([*range(LEVELS), np.nan], repeat=len(NAMES)), columns=NAMES)
TESTS = [
    dict.fromkeys(NAMES, 1),
    {
        "a": {"known": True},
        "panel": {"cost": 2, "reveals": ["b", "c"]},
        "d": {"cost": 1, "requires": "panel"},
    },
    {name: {"cost": 1, "wait": 1} for name in NAMES},
]


def problem(seed, classes, refer):
    """The risk is any function of the results, so the data often speak against a direction."""
    random, labels = np.random.default_rng(seed), "pqr"[:classes]
    X = pd.DataFrame(random.integers(LEVELS, size=(500, len(NAMES))), columns=NAMES)
    logs = sum(random.normal(size=(LEVELS, classes)).cumsum(axis=0)[X[name]] for name in NAMES)
    y = np.array(list(labels))[(logs - logs.mean(axis=0) + random.gumbel(size=logs.shape)).argmax(axis=1)]
    outcomes = {a: {b: 60 for b in labels if b != a} | ({"refer": 18} if refer else {}) for a in labels}
    return X.mask(random.random(X.shape) < 0.1 * (seed % 2)), y, outcomes


def broken(policy, rules):
    """Count the pairs of neighbouring cases in which a verdict is lost."""
    verdicts, count = policy.predict(EVERY_CASE).reshape([LEVELS + 1] * len(NAMES)), 0
    for key, sign in (("rises", 1), ("falls", -1)):
        for verdict, names in rules.get(key, {}).items():
            for name in names:
                has = np.moveaxis(verdicts == verdict, NAMES.index(name), 0)[:LEVELS][::sign]
                count += np.count_nonzero(has[:-1] & ~has[1:])
    return count


def planned(X, y, costs, form, **options):
    model = EmpiricalModel().fit(Cases.from_table(X, y, costs, bins="adaptive:8"))
    return Rollout(form=form, **options).solve(model, costs).policy


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["tree", "score"]),
    st.integers(2, 3),
    st.booleans(),
    st.sampled_from(TESTS),
    st.lists(
        st.tuples(st.sampled_from(["rises", "falls"]), st.integers(0, 3), st.sampled_from(NAMES)), max_size=3
    ),
)
@example(0, "score", 3, True, TESTS[1], [("rises", 0, "b"), ("falls", 1, "c")])
def test_no_case_loses_its_verdict_by_a_move_in_the_stated_direction(
    seed, form, classes, refer, tests, stated
):
    X, y, outcomes = problem(seed, classes, refer)
    verdicts, rules = [*outcomes, *["refer"] * refer], {"rises": {}, "falls": {}}
    for (verdict, name), key in {(verdicts[n % len(verdicts)], name): key for key, n, name in stated}.items():
        rules[key].setdefault(verdict, []).append(name)
    if seed % 3 == 0 and "panel" in tests and not any(name == "a" for *_, name in stated):
        rules["never"] = [{"verdict": "p", "when": "a", "above": 2}]
    costs = CostSpec(tests, outcomes, max_tests=3 if seed % 5 == 0 else None, waiting=2, rules=rules)
    assert not broken(planned(X, y, costs, form), rules)


@pytest.mark.parametrize("options", [{"form": "tree"}, {"form": "score"}, {"form": "tree", "max_leaves": 9}])
def test_a_direction_that_was_broken_is_kept_and_its_result_is_still_used(options):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(LEVELS, size=(1500, len(NAMES))), columns=NAMES)
    y = np.where(
        np.array([-3, -1, 3, 3, -0.5])[X.a] + 0.7 * (X.b - 2) + random.logistic(size=1500) > 0, "p", "q"
    )
    outcomes, rules = {"p": {"q": 60}, "q": {"p": 60}}, {"rises": {"p": ["a"]}}
    free, held = (planned(X, y, CostSpec(TESTS[0], outcomes, rules=own), **options) for own in ({}, rules))
    assert broken(free, rules) and not broken(held, rules)
    cheapest = X.assign(p=y == "p").groupby(X.a >= 2)["p"].agg(lambda p: min(p.sum(), (~p).sum())).sum()
    assert held.evaluate(X, y).total_cost <= 1 + 60 * cheapest / len(X) + 1e-9  # that of one cut in a


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_leaves_get_the_cheapest_verdicts_that_keep_every_order(seed):
    random = np.random.default_rng(seed)
    costs, orders = random.random((5, 3)), random.integers([5, 5, 3], size=(7, 3))

    def kept(verdicts):
        return all(verdicts[other] == verdict for leaf, other, verdict in orders if verdicts[leaf] == verdict)

    least = min(costs[range(5), each].sum() for each in product(range(3), repeat=5) if kept(each))
    found = _cheapest(costs, orders)
    assert kept(found) and costs[range(5), found].sum() == pytest.approx(least, rel=1e-3)


def test_a_direction_on_words_is_refused():
    X, y = pd.DataFrame({"a": ["low", "high"] * 10}), ["p", "q"] * 10
    costs = CostSpec({"a": 1}, {"p": {"q": 9}, "q": {"p": 9}}, rules={"rises": {"p": "a"}})
    with pytest.raises(InputError, match="rises: a holds words, which have no order"):
        DiagnosisClassifier(costs).fit(X, y)

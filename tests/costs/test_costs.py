import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import FEATURES, random_problem

from pomdpcls import CostSpec, InputError
from pomdpcls._costs.tariff import Tariff

OUTCOMES = {"sick": {"well": 100}, "well": {"sick": 80}}


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ({}, "no test"),
        ({"age": -1}, "'age' is negative"),
        ({"age": math.nan}, "'age' must be a finite number"),
        ({"age": math.inf}, "'age' must be a finite number"),
        ({"age": True}, "'age' must be a finite number"),
        ({"age": 1, " AGE": 2}, "listed twice"),
        ({"age": {"cots": 1}}, "did you mean 'cost'"),
        ({"age": {"cost": 1, "group": "blood"}}, "no fee for group 'blood'"),
        ({"age": {"cost": 1, "known": True}}, "has no price"),
        ({"age": {"cost": 1, "requires": "scan"}}, "no such test as 'scan'"),
        ({"a": {"cost": 1, "requires": "b"}, "b": {"cost": 1, "requires": "a"}}, "a, b go round in a circle"),
        ({"a": {"cost": 1, "extra": {"cost": 1, "when": "a"}}}, "needs when_class"),
        ({"a": {"cost": 1, "extra": {"cost": 1, "when": "b", "above": 1}}}, "no test reveals 'b'"),
        ({"a": {"cost": 1, "extra": {"cost": 1, "when_class": "ill"}}}, "no such class as 'ill'"),
    ],
)
def test_a_bad_test_is_named(tests, message):
    with pytest.raises(InputError, match=message):
        CostSpec(tests, OUTCOMES)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ({"sick": {"well": 1}}, "two classes"),
        ({"sick": {"well": 1}, "well": {}}, "'sick' has no cost for class 'well'"),
        ({"sick": {"wel": 1}, "well": {"sick": 1}}, "'wel' has no cost for class 'well'"),
        ({"sick": {"well": math.nan}, "well": {"sick": 1}}, "'well' for class 'sick' must be a finite"),
    ],
)
def test_a_bad_outcome_is_named(outcomes, message):
    with pytest.raises(InputError, match=message):
        CostSpec({"age": 1}, outcomes)


@given(st.integers(0, 10**6), st.sets(st.sampled_from(FEATURES)))
def test_costs_survive_a_file_and_their_repr(tmp_path_factory, seed, features):
    costs, path = random_problem(seed, *features).spec, tmp_path_factory.mktemp("costs") / "costs.toml"
    costs.write(path)
    assert CostSpec.read(path) == costs == eval(repr(costs))


@given(st.integers(0, 10**6), st.sets(st.sampled_from(sorted(set(FEATURES) - {"extras"}))))
def test_prices_match_the_plain_version_in_every_reachable_cost_state(seed, features):
    plain = random_problem(seed, *features)
    tariff = Tariff(plain.spec, plain.model.columns_, plain.model.classes_)
    for flags in product([False, True], repeat=len(tariff.tests)):
        done = {name for name, flag in zip(tariff.tests, flags, strict=True) if flag}
        expected = [
            plain.price(done, name) if name in done or plain.allowed(done, name) else math.inf
            for name in tariff.tests
        ]
        if all(plain.allowed(done, name) for name in done):
            assert tariff.prices(np.array(flags)) == pytest.approx(expected)

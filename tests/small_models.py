"""Small hidden-state models, and slow, plain answers about them."""

from functools import cache

import numpy as np

from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move
from pomdpcls._tables.bins import Column
from pomdpcls.models._rdbc.model import RDBC

TESTS = "abcd"


def random_rdbc(seed, *, chain, states=(2, 1, 2), sizes=(2, 3, 2, 2)):
    """An RDBC with random parameters; classes are c0, c1, ... and tests a, b, ..."""
    random, model = np.random.default_rng(seed), RDBC(states, form="chain" if chain else "mixture")
    owners = np.repeat(np.arange(len(states)), states)
    names = TESTS if len(sizes) <= len(TESTS) else [f"t{i}" for i in range(len(sizes))]
    model.columns_ = tuple(
        Column(name, tuple(map(float, range(size - 1))), tuple(map(float, range(size))))
        for name, size in zip(names, sizes, strict=False)
    )
    model.classes_, model.states_ = tuple(f"c{i}" for i in range(len(states))), tuple(states)
    model.start_ = (random.dirichlet(np.full(len(states), 8.0)) / states)[owners]
    model.emissions_ = np.zeros((len(sizes), len(owners), max(sizes)))
    for column, size in enumerate(sizes):
        model.emissions_[column, :, :size] = random.dirichlet(np.full(size, 0.7), len(owners))
    moves = (random.random((len(sizes), len(owners), len(owners))) + np.eye(len(owners))) ** 3
    moves *= owners[:, None] == owners
    model.transitions_ = moves / moves.sum(axis=2, keepdims=True) if chain else None
    model.history_ = np.zeros(1)
    return model


def random_costs(seed, feature=None, classes=("c0", "c1", "c2")):
    """Costs with rewards and a "refer" verdict, and one more feature."""
    random = np.random.default_rng(seed)
    tests = {name: {"cost": float(random.uniform(0.2, 4))} for name in TESTS}
    outcomes = {
        true: {said: float(random.uniform(*((-10, 0) if said == true else (30, 90)))) for said in classes}
        | {"refer": float(random.uniform(20, 40))}
        for true in classes
    }
    options = {"budget": {"budget": 5.0}, "cap": {"max_tests": 2}}.get(feature, {})
    if feature in ("groups", "budget"):
        tests["a"]["group"] = tests["c"]["group"] = tests["d"]["group"] = "blood"
        options["groups"] = {"blood": float(random.uniform(1, 3))}
    if feature == "requires":
        tests["b"]["requires"], tests["c"]["requires"] = ["a"], ["b", "d"]
    if feature in ("known", "cap"):
        tests["c"] = {"known": True}
    if feature == "panel":
        tests["a"]["reveals"] = ["a", "d"]
        del tests["d"]
    return CostSpec(tests, outcomes, **options)


def _price(costs, done, name):
    entry = costs.tests[name]
    paid = {costs.tests[other].get("group") for other in done}
    return entry["cost"] + (0 if entry.get("group") in paid else costs.groups.get(entry.get("group"), 0))


def _allowed(costs, done, name):
    bought = [other for other in (*done, name) if not costs.tests[other].get("known")]
    spent = sum(_price(costs, bought[:step], other) for step, other in enumerate(bought))
    return (
        set(costs.tests[name].get("requires", ())) <= set(done)
        and (costs.budget is None or spent <= costs.budget)
        and (costs.max_tests is None or len(bought) <= costs.max_tests)
    )


def _step(model, masses, column, result):
    moved = masses if model.transitions_ is None else masses @ model.transitions_[column]
    return moved * model.emissions_[column, :, result]


def _verdict_cost(model, costs, masses, said):
    owners = np.repeat(model.classes_, model.states_)
    return sum(mass * costs.outcomes[true].get(said, 0) for mass, true in zip(masses, owners, strict=True))


def brute_force_optimum(model, costs):
    """The least expected cost over every order of tests."""
    names = [column.name for column in model.columns_]
    verdicts = {said for row in costs.outcomes.values() for said in row}

    def value(masses, done, read):
        best = min(_verdict_cost(model, costs, masses, said) for said in verdicts)
        for name, entry in costs.tests.items():
            for column in {names.index(shown) for shown in entry.get("reveals", [name])} - read:
                if name in done or _allowed(costs, done, name):
                    after = done if name in done else (*done, name)
                    price = 0 if name in done else _price(costs, done, name)
                    results = range(model.columns_[column].size)
                    future = sum(
                        value(_step(model, masses, column, z), after, read | {column}) for z in results
                    )
                    best = min(best, price * masses.sum() + future)
        return best

    return value(model.start_, (), set())


def true_cost(model, policy):
    """A policy's expected cost, by leading it through every result. Raises if it breaks a rule."""
    costs, tariff = policy.costs, policy.stepper.tariff

    @cache
    def price(done, name):
        assert _allowed(costs, done, name)
        return _price(costs, done, name)

    def value(masses, state):
        step = policy.stepper.next_action(state)
        if not isinstance(step, Move):
            return _verdict_cost(model, costs, masses, tariff.verdicts[step])
        assert policy.stepper.repeats or step.column not in state.read
        done, name = tuple(tariff.tests[test] for test in state.ordered), tariff.tests[step.test]
        paid = 0 if name in done and not policy.stepper.repeats else price(done, name) * masses.sum()
        return paid + sum(
            value(_step(model, masses, step.column, z), policy.stepper.observe(state, step, z))
            for z in range(model.columns_[step.column].size)
        )

    return value(model.start_, policy.stepper.start())

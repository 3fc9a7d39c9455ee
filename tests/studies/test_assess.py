"""`assess`, against a published table, a list of all protocols, and plain simulation."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathways import ACCURACY, COSTS, GUIDELINE, TABLES, every_protocol, random_pathway, with_capacity
from protocols import written

from pomdpcls import CostSpec, DataWarning, InputError, Policy, assess, data, plan, what_if
from pomdpcls._studies.increments import increments

PIMA = {
    "tests": {"age": 1, "bmi": 1, "glucose": 17},
    "outcomes": {"diabetes": {"diabetes": 300, "healthy": 0}, "healthy": {"diabetes": 300}},
    "effects": {
        "worth": 2000,
        "outcomes": {
            "diabetes": {"diabetes": 9.5, "healthy": 9.1},
            "healthy": {"diabetes": 9.98, "healthy": 10},
        },
    },
}
RANGES = {"tests": {"biopsy": [500, 2000]}, "effects": {"outcomes": {"ill": {"well": [8.2, 9.2]}}}}


@pytest.fixture
def guideline(tmp_path):
    return written(tmp_path, GUIDELINE, COSTS)


def test_the_icers_are_those_of_a_published_table():
    """HIV screening (Paltiel et al. 2006), from dampack's vignette on basic analysis."""
    names = ["no screen", "once", "five-yearly", "three-yearly", "yearly"]
    costs = pd.Series([26_000, 27_000, 28_020, 28_440, 29_440], names)
    table = increments(costs[::-1], pd.Series([277.25, 277.57, 277.78, 277.83, 277.76], names) / 12)
    assert table.index.tolist() == names and table["efficient"].tolist() == [True] * 4 + [False]
    assert table["icer"][1:4].tolist() == pytest.approx([37_500, 58_285.71, 100_800])
    assert table.loc["yearly", ["dominance", "beaten_by"]].tolist() == ["plain", ("three-yearly",)]


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), min_size=1, max_size=7))
def test_dominance_is_as_it_is_defined(points):
    table = increments(*(pd.Series(part, dtype=float) for part in zip(*points, strict=True)))
    for number, (cost, effect) in enumerate(points):
        plain = any(c <= cost and e >= effect and (c, e) != (cost, effect) for c, e in points)
        extended = any(
            e < effect < f and (effect - e) * (d - c) < (cost - c) * (f - e)
            for c, e in points
            for d, f in points
        )
        twin = points[number] in points[:number]
        expected = "plain" if plain else "equal" if twin else "extended" if extended else None
        assert table["dominance"][number] == expected and table["efficient"][number] == (not expected)


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_no_efficient_protocol_is_missed(seed):
    accuracy, tables = random_pathway(seed)
    trees = every_protocol(accuracy, tables)[:, :2]
    found = assess(accuracy, CostSpec.from_dict(tables), worth=(0, 2e5))
    ours = found.strategies[["cost", "effect"]].to_numpy()
    assert found.strategies["efficient"].all() and "None that is efficient there was missed" in str(found)
    assert all(np.isclose(trees, point, rtol=1e-10).all(axis=1).any() for point in ours)
    # Both envelopes are concave, so if they meet at the corners of ours they are the same.
    for worth in [0, *found.strategies["icer"][1:], 2e5]:
        assert (ours @ [1, -worth]).min() == pytest.approx((trees @ [1, -worth]).min(), rel=1e-11)


def test_the_range_is_widened_to_the_costs_own_worth():
    far, whole = (assess(ACCURACY, COSTS, worth=(low, 2e5)).strategies for low in (1.5e5, 20_000))
    assert far["cost"].tolist() == whole["cost"].tolist() and len(far) > 2


def test_written_protocols_stand_beside_the_planned_ones_which_can_be_saved(guideline, tmp_path):
    nothing = written(tmp_path, '[only]\notherwise = "well"', COSTS)
    found = assess(ACCURACY, COSTS, against={"guideline": guideline, "nothing": nothing})
    table, positive = found.strategies, np.array([0.15 * 0.96, 0.85 * 0.55])
    treated = positive * [0.98, 0.03]
    cost = 20 + 1500 * positive.sum() + 2000 * treated.sum() + 1000 * (0.15 - treated[0])
    effect = 0.15 * 8.6 + 0.85 * 10 + treated @ [0.9, -0.07] - 0.02 * positive.sum()
    assert table.loc["guideline", ["cost", "effect"]].tolist() == pytest.approx([cost, effect], rel=1e-11)
    assert not table["efficient"]["guideline"] and table.index[0] == "nothing" and table["efficient"].iloc[0]
    assert -table["net_benefit"][found.chosen] == pytest.approx(
        plan(ACCURACY, COSTS).expected_cost, rel=1e-11
    )
    saved = {path.stem: Policy.load(path) for path in found.save(tmp_path / "plans")}
    assert [*saved] == table.index[table["planned"]].tolist()
    again = assess(ACCURACY, COSTS, against=saved | {"nothing": nothing}).strategies
    assert again["cost"].to_dict() == pytest.approx(table["cost"].drop("guideline").to_dict())


def simulated(policies, draws, worth, only=()):
    """Each protocol's net cost in each draw, from a run on all results. All figures vary, or `only` some."""
    random = np.random.default_rng(1)
    figures = {
        "prevalence of ill": random.beta(30, 170, draws),
        "sensitivity of blood": random.beta(48, 2, draws),
        "specificity of blood": random.beta(45, 55, draws),
        "sensitivity of scan": random.beta(25, 5, draws),
        "specificity of scan": random.beta(96, 4, draws),
        "price of biopsy": random.uniform(500, 2000, draws),
        "effect of taking ill for well": random.uniform(8.2, 9.2, draws),
    }
    figures = {
        name: own if not only or name in only else own.mean() + 0 * own for name, own in figures.items()
    }
    figures |= {"sensitivity of biopsy": 0.98, "specificity of biopsy": 0.97}
    names, net = list(TABLES["tests"]), np.zeros((len(policies), draws))
    results = pd.MultiIndex.from_product([["negative", "positive"]] * 3, names=names).to_frame(index=False)
    prices = TABLES["tests"] | {"biopsy": figures["price of biopsy"]}
    for total, policy in zip(net, policies, strict=True):
        for case, ran in zip(results.to_dict("records"), policy.diagnose(results).itertuples(), strict=True):
            tests = sum(prices[t] - worth * TABLES["effects"]["tests"].get(t, 0) for t in ran.tests)
            for true, rate, right in (
                ("ill", "sensitivity", "positive"),
                ("well", "specificity", "negative"),
            ):
                chance = figures["prevalence of ill"] if true == "ill" else 1 - figures["prevalence of ill"]
                for name in names:
                    share = figures[f"{rate} of {name}"]
                    chance = chance * (share if case[name] == right else 1 - share)
                effect = TABLES["effects"]["outcomes"][true][ran.prediction]
                if (true, ran.prediction) == ("ill", "well"):
                    effect = figures["effect of taking ill for well"]
                total += chance * (tests + TABLES["outcomes"][true].get(ran.prediction, 0) - worth * effect)
    return net


def test_acceptability_and_the_value_of_information_are_those_of_plain_simulation(guideline, monkeypatch):
    wider = assess(ACCURACY, COSTS, ranges=RANGES).evpi
    monkeypatch.setattr("pomdpcls._studies.assess._REPLANS", 0)
    found = assess(ACCURACY, COSTS, against=[guideline], ranges=RANGES)
    policies = [found.policies[name] for name in found.strategies.index]

    def value(*figures):
        net = simulated(policies, 100_000, 20_000, figures)
        return net.mean(axis=1).min() - net.min(axis=0).mean()

    assert found.evpi == pytest.approx(value(), rel=0.05) and wider >= 0.99 * found.evpi > 5
    assert len(found.evppi) == 7 and found.evppi.is_monotonic_decreasing
    assert found.evppi.to_dict() == pytest.approx({n: value(n) for n in found.evppi.index}, rel=0.1, abs=0.15)
    for worth in (5000, 20_000, 100_000):
        best = np.bincount(simulated(policies, 50_000, worth).argmin(axis=0), minlength=len(policies))
        assert found.acceptability.loc[worth].tolist() == pytest.approx(best / best.sum(), abs=0.02)


def test_without_doubt_information_is_worthless():
    accuracy, tables = random_pathway(0)
    found = assess(accuracy, CostSpec.from_dict(tables))
    assert found.evpi == 0 and found.acceptability.loc[tables["effects"]["worth"], found.chosen] == 1
    assert "No figure is in doubt" in str(found) and "probability" not in str(found)


def test_what_if_takes_published_accuracy(guideline):
    best = plan(ACCURACY, COSTS).policy
    found = what_if(guideline, best, ACCURACY, ranges=RANGES)
    net = simulated([guideline, best], 50_000, 20_000)
    assert found.probability == pytest.approx((net[0] < net[1]).mean(), abs=0.02)
    rates = {"scan": {"sensitivity": 0.5, "specificity": 0.96}}
    figures = what_if(
        guideline, best, ACCURACY, ranges={"accuracy": {"scan": {"sensitivity": [0.5, 1]}}}
    ).figures
    moved = what_if(guideline, best, ACCURACY | {"tests": ACCURACY["tests"] | rates})
    assert figures["at_low"]["sensitivity of scan"] == pytest.approx(moved.difference)
    assert moved.difference != pytest.approx(found.difference)


def test_a_written_protocol_past_the_capacity_is_shown_and_not_chosen(guideline):
    found = assess(ACCURACY, with_capacity(TABLES, biopsy=0.1), against={"guideline": guideline})
    assert found.strategies["within_capacity"].to_dict() == {
        name: name != "guideline" for name in found.policies
    }
    assert found.acceptability["guideline"].max() == 0 and "over capacity" in str(found)
    assert all(found.evaluations[name].usage["biopsy"] <= 0.1 for name in found.solutions)


def test_the_text_gives_each_ones_sensitivity_and_warns_of_a_broken_rule(guideline):
    with pytest.warns(DataWarning, match="rule"):
        text = str(
            assess(
                ACCURACY,
                CostSpec.from_dict(TABLES | {"rules": {"always": ["scan"]}}),
                against={"it": guideline},
            )
        )
    assert re.search(r"\nit +94% +blood 100%, biopsy 61%\n", text)  # 96% of 98%
    assert re.findall(r"Warning: (\S+) breaks what the rules demand: always scan", text) == ["it"]


def test_from_cases_the_figures_come_from_rows_that_planning_never_saw():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 3)), columns=[*PIMA["tests"]])
    y = random.choice([*PIMA["outcomes"]], 300)
    found = assess(X, y, CostSpec.from_dict(PIMA), method="ao-star", bins="quantile:5")
    rows = found.evaluations[found.chosen].breaches.index
    assert len(rows) == 100 and "200 cases, and all figures come from 100 others" in found.assumptions[0]
    for name, policy in found.policies.items():
        score = policy.evaluate(X.loc[rows], y[rows])
        assert found.strategies.loc[name, ["cost", "effect"]].tolist() == pytest.approx(
            [score.money, score.effect]
        )
    # The results are noise, so a plan that has learned it does well only where it was planned.
    best = max(found.policies.values(), key=lambda policy: policy.evaluate(X, y).tests)
    seen = X.index.difference(rows)
    assert best.evaluate(X.loc[seen], y[seen]).accuracy > best.evaluate(X.loc[rows], y[rows]).accuracy + 0.1


@pytest.mark.slow
def test_the_default_method_spans_the_range_from_treating_nobody():
    X, y, _ = data.load("pima")
    table = assess(X[:300], y[:300], CostSpec.from_dict(PIMA)).strategies
    assert table["cost"].iloc[0] == 0 and table["efficient"].sum() >= 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tests": {"scan": {"tp": -1, "fn": 5, "fp": 4, "tn": 96}}}, "test 'scan': the count 'tp'"),
        ({"tests": {"scan": {"tp": 0.8, "fn": 5, "fp": 4, "tn": 96}}}, "test 'scan': the count 'tp'"),
        ({"tests": {"scan": {"tp": 1, "fn": 5, "fp": 4}}}, "test 'scan' needs all of tp, fn, fp and tn"),
        ({"tests": {"scan": {"tp": 0, "fn": 0, "fp": 4, "tn": 9}}}, "test 'scan': fn and tp count no case"),
        ({"prevalence": {"ill": -30, "well": 170}}, "the prevalence: the count 'ill'"),
    ],
)
def test_a_bad_count_is_named(change, message):
    with pytest.raises(InputError, match=message):
        assess(ACCURACY | change | {"tests": ACCURACY["tests"] | change.get("tests", {})}, COSTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": CostSpec(TABLES["tests"], TABLES["outcomes"])}, r"no \[effects\] table"),
        ({"worth": (5, 1)}, "two rising numbers"),
        ({"method": "voi"}, "takes no method"),
        ({"ranges": {"accuracy": {"scan": {"sensitivity": [0.5, 2]}}}}, "range for the sensitivity of scan"),
        ({"ranges": {"effects": {"tests": {"scna": [0, 1]}}}}, "scna"),
    ],
)
def test_a_bad_request_is_named(options, message):
    with pytest.raises(InputError, match=message):
        assess(ACCURACY, **{"costs": COSTS} | options)

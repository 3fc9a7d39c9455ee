import numpy as np
import pytest
from protocols import GUIDELINE, written

from pomdpcls import CostSpec, InputError, data, what_if

X, Y, PLAIN = data.load("hypothyroid")
RIVAL = """
[only]
order = "TT4"
rules = [{ at_most = 65, then = "hypothyroid" }]
otherwise = "negative"
unavailable = "negative"
"""
TITLES = {
    "tsh": "price of TSH",
    "fee": "fee for blood",
    "miss": "cost of taking hypothyroid for negative",
    "rate": "cost of waiting",
    "share": "prevalence of hypothyroid",
}
RANGES = {
    "tests": {"tsh": [30, 5]},
    "groups": {"blood": [0, 12]},
    "outcomes": {"hypothyroid": {"negative": [500, 9000]}},
    "waiting": {"cost": [0, 1]},
    "prevalence": {"hypothyroid": ["1%", 0.3]},
}


def costs_at(tsh=20.68, fee=6, miss=2000, rate=0.1):
    tests = PLAIN.tests | {name: PLAIN.tests[name] | {"wait": 5} for name in ("TSH", "FTI")}
    tests["TSH"] |= {"cost": tsh}
    return CostSpec(tests, PLAIN.outcomes | {"hypothyroid": {"negative": miss}}, {"blood": fee}, waiting=rate)


@pytest.fixture
def rivals(tmp_path):
    return [written(tmp_path, text, costs_at()) for text in (GUIDELINE, RIVAL)]


def rerun(rivals, share=None, rows=slice(None), **prices):
    shares = share and {"hypothyroid": share}
    first, second = (
        p.with_costs(costs_at(**prices)).evaluate(X[rows], Y[rows], prevalence=shares) for p in rivals
    )
    return first.total_cost - second.total_cost


def test_every_bar_and_turning_point_is_what_scoring_again_gives(rivals):
    found = what_if(*rivals, X, Y, ranges=RANGES)
    assert found.difference == pytest.approx(rerun(rivals))
    assert (found.figures["at_high"] - found.figures["at_low"]).abs().is_monotonic_decreasing
    assert found.figures["turns_at"].notna().sum() >= 3
    for name, title in TITLES.items():
        row = found.figures.loc[title]
        assert [row.at_low, row.at_high] == pytest.approx(
            [rerun(rivals, **{name: end}) for end in (row.low, row.high)]
        )
        if row.turns_at >= 0:
            assert rerun(rivals, **{name: row.turns_at}) == pytest.approx(0, abs=1e-9)


def test_the_extremes_are_those_of_the_corners(rivals):
    ranges = {name: RANGES[name] for name in ("tests", "outcomes", "prevalence")}
    corners = [
        rerun(rivals, share, tsh=tsh, miss=miss)
        for share in (0.01, 0.3)
        for tsh in (5, 30)
        for miss in (500, 9000)
    ]
    assert what_if(*rivals, X, Y, ranges=ranges).extremes == pytest.approx((min(corners), max(corners)))


def test_the_probability_is_that_of_a_plain_simulation(rivals):
    random, draws = np.random.default_rng(1), 3000
    at = {}
    for tsh in 0, 1:
        first, second = (policy.with_costs(costs_at(tsh)).evaluate(X, Y).case_costs for policy in rivals)
        at[tsh] = first - second
    rows, prices = random.integers(0, len(X), (draws, len(X))), random.uniform(10, 40, draws)
    expected = np.mean(at[0][rows].mean(axis=1) + prices * (at[1] - at[0])[rows].mean(axis=1) < 0)
    assert 0.2 < expected < 0.8
    assert what_if(*rivals, X, Y, ranges={"tests": {"TSH": [10, 40]}}).probability == pytest.approx(
        expected, abs=0.035
    )


def test_without_ranges_every_figure_that_matters_moves_by_half(rivals, tmp_path):
    found = what_if(*rivals, X, Y)
    assert found.figures.loc["price of TT4", ["low", "high"]].tolist() == pytest.approx([6.205, 18.615])
    assert "price of T3" not in found.figures.index
    found.draw(tmp_path / "tornado.svg")
    assert "price of TT4" in (tmp_path / "tornado.svg").read_text()
    assert what_if(rivals[0], rivals[0], X, Y).figures.empty


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"tests": {"TSHH": [1, 2]}}, "did you mean 'TSH'"),
        ({"tests": {"TSH": 5}}, "price of TSH must be two numbers"),
        ({"tests": {"TSH": [-1, 2]}}, "negative"),
        ({"prevalence": {"hypothyroid": [1, 20]}}, "must lie from 0 to 1"),
        ({"prevalence": {"hypothyroid": [0.1, 0.2], "negative": [0.8, 0.9]}}, "one class"),
        ({"tests": {}}, "name no figure"),
    ],
)
def test_a_mistake_in_the_ranges_is_named(rivals, ranges, message):
    with pytest.raises(InputError, match=message):
        what_if(*rivals, X, Y, ranges=ranges)

import numpy as np
import pandas as pd
import pytest
from protocols import GUIDELINE, written
from scipy import stats
from small_policies import alpha, chained, every_case

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, InputError, Policy, data
from pomdpcls._policies.intervals import mean_interval

X, Y, COSTS = data.load("hypothyroid")


@pytest.fixture
def guideline(tmp_path):
    return written(tmp_path, GUIDELINE, COSTS)


@pytest.fixture
def stricter(tmp_path):
    return written(tmp_path, GUIDELINE.replace("above = 6", "above = 20"), COSTS)


def bootstrap(values):
    found = stats.bootstrap([values], np.mean, n_resamples=4000, random_state=0).confidence_interval
    return pytest.approx(tuple(found), abs=0.04 * (found.high - found.low))


def test_the_intervals_are_those_of_scipys_bootstrap(guideline, stricter):
    first, second = guideline.evaluate(X, Y), stricter.evaluate(X, Y)
    assert first.total_cost_interval == bootstrap(first.case_costs)
    difference, interval, parted = first.against(second)
    assert difference == pytest.approx(first.total_cost - second.total_cost)
    assert interval == bootstrap(first.case_costs - second.case_costs)
    assert parted.index.tolist() == X.index[guideline.predict(X) != stricter.predict(X)].tolist()
    assert parted["class"].equals(Y[parted.index].astype(parted["class"].dtype))
    assert first.against(first)[:2] == (0, (0, 0))
    with pytest.raises(InputError, match="the same cases"):
        first.against(stricter.evaluate(X[1:], Y[1:]))


@pytest.mark.parametrize(("rows", "least"), [(1000, 0.93), (5000, 0.94)])
def test_an_interval_covers_the_cost_of_rare_dear_errors(rows, least):
    random, costs, chances, ones = (
        np.random.default_rng(0),
        np.array([20, 45, 245, 2020.0]),
        [0.8, 0.185, 0.01, 0.005],
        np.ones(4),
    )
    counts = random.multinomial(rows, chances, 2000).astype(float)
    low, high = np.array([mean_interval(costs, n, n, (0 * ones).astype(int)) for n in counts]).T
    assert least < np.mean((low <= costs @ chances) & (costs @ chances <= high)) < 0.98


def test_whole_weights_give_the_interval_of_repeated_rows(guideline):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = guideline.evaluate(X.loc[X.index.repeat(weights)], Y.repeat(weights))
    assert guideline.evaluate(X, Y, weights).total_cost_interval == pytest.approx(
        repeated.total_cost_interval
    )


def test_another_prevalence_mixes_the_classes_costs_and_keeps_their_rates(guideline):
    plain, moved = guideline.evaluate(X, Y), guideline.evaluate(X, Y, prevalence={"Hypothyroid": 0.3})
    by_class = pd.Series(plain.case_costs).groupby(Y.to_numpy())
    assert moved.total_cost == pytest.approx(by_class.mean() @ [0.3, 0.7])
    error = np.sqrt(by_class.var() / by_class.size() @ [0.09, 0.49])
    assert np.diff(moved.total_cost_interval)[0] == pytest.approx(2 * 1.96 * error, rel=0.1)
    rates = moved.rates.filter(regex="^s")
    assert rates.to_numpy() == pytest.approx(plain.rates[rates.columns].to_numpy())
    found, cleared = plain.rates["sensitivity"]
    assert moved.rates["ppv"].iloc[0] == pytest.approx(0.3 * found / (0.3 * found + 0.7 * (1 - cleared)))
    with pytest.raises(InputError, match="no case of 'hypothyroid'"):
        guideline.evaluate(X[Y == "negative"], Y[Y == "negative"], prevalence={"hypothyroid": 0.1})


def test_a_subgroup_scores_as_its_own_table_does(guideline):
    parts = guideline.evaluate(X, Y).by(X["sex"])
    assert list(parts) == ["F", "M", None]
    for name, rows in ("M", X["sex"] == "M"), (None, X["sex"].isna()):
        alone = guideline.evaluate(X[rows], Y[rows])
        assert parts[name].to_dict() == pytest.approx(alone.to_dict())
        assert parts[name].total_cost_interval == pytest.approx(alone.total_cost_interval)
    with pytest.raises(InputError, match="'age' has 9. different values"):
        guideline.evaluate(X, Y).by(X["age"])


def test_calibration_sets_each_band_of_probability_beside_what_happened(guideline):
    assert guideline.evaluate(X, Y).calibration.empty
    policy = guideline.with_cases(X[:1500], Y[:1500])
    table, chances = policy.evaluate(X[1500:], Y[1500:]).calibration, policy.predict_proba(X[1500:])[:, 0]
    table = table[table["class"] == "hypothyroid"]
    assert table["cases"].sum() == len(chances) and len(table) > 2
    for row in table.itertuples():
        band = (row.above < chances) & (chances <= row.at_most)
        assert (row.predicted, row.observed) == pytest.approx(
            (chances[band].mean(), (Y[1500:][band] == "hypothyroid").mean())
        )


@pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
@pytest.mark.parametrize("make", [chained, alpha])
def test_other_prices_change_the_bill_and_nothing_that_is_done(make, tmp_path):
    policy, cases = make(), every_case()
    prices = {"extra": 1.0, "Insulin": 900.0, "smoker": 70.0, "glucose": 0.5}
    costs = CostSpec(prices, {"well": {"sick": 7, "refer": 1}, "sick": {"well": 3000, "refer": 1}})
    policy.with_costs(costs).save(tmp_path / "p")
    before, after = policy.diagnose(cases), Policy.load(tmp_path / "p").diagnose(cases)
    assert after[["prediction", "tests"]].equals(before[["prediction", "tests"]])
    bills = [sum(prices[name.replace("ins", "Ins")] for name in tests) for tests in before["tests"]]
    missed = 3000 * (before["prediction"] == "well")
    assert policy.with_costs(costs).evaluate(cases, ["sick"] * len(cases)).case_costs == pytest.approx(
        (bills + missed).to_numpy()
    )


def test_other_costs_must_price_the_plan_and_a_broken_limit_is_reported():
    outcomes, cases = chained().costs.outcomes, every_case().dropna().query("smoker != 'cigars'")
    with pytest.raises(InputError, match="no price for the policy's test 'insulin'"):
        chained().with_costs(CostSpec({"glucose": 1, "smoker": 1}, outcomes))
    capped = chained().with_costs(CostSpec(dict.fromkeys(cases, 1), outcomes, max_tests=2))
    with pytest.warns(DataWarning, match="breaks a limit or a prerequisite of these in 4 of 20 cases"):
        capped.evaluate(cases, ["sick"] * len(cases))


def test_a_session_says_what_each_verdict_costs_and_each_test_would_save():
    session = chained().session()
    session.observe(120)
    assert session.verdict_costs == pytest.approx({"sick": 50, "well": 50})
    # Insulin leaves errors of 0.2 and 0.1, and smoker of 0.3 and 0.2. The fee for blood has been paid.
    options = session.options
    assert options["test"].tolist() == ["smoker", "insulin"]
    assert options[["price", "saving"]].to_numpy() == pytest.approx(np.array([[1, 25], [20, 35]]))


def test_a_result_far_outside_all_training_is_taken_with_a_warning(tmp_path, recwarn):
    costs = CostSpec({"TSH": 1}, COSTS.outcomes)
    DiagnosisClassifier(costs, "voi-l").fit(X, Y).policy_.save(tmp_path / "p")
    recwarn.clear()
    for usual in 0, 0.001, 600:
        Policy.load(tmp_path / "p").session().observe(usual)
    assert not recwarn
    for odd in -0.1, 5000:
        with pytest.warns(DataWarning, match="far outside all past results of TSH, which ran from 0 to 530"):
            Policy.load(tmp_path / "p").session().observe(odd)

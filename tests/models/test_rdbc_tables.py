"""The RDBC as a model of a table: Gaussians, gaps, few labels, and what it can be asked."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from small_models import random_rdbc

from pomdpcls import Cases, InputError, data
from pomdpcls._base.container import read_container, write_container
from pomdpcls.models import RDBC, EmpiricalModel

SAMPLE = Path(__file__).parents[1] / "samples" / "model-2.rdbc"
CENTRES = np.array([[0.0, 0, 50], [5, 1, 40], [1, 6, 70]])


def blobs(seed, rows=900):
    random = np.random.default_rng(seed)
    kinds = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(random.normal(CENTRES[kinds], [1, 0.7, 6]), columns=list("abc")), kinds


def gaussian(states, **options):
    return RDBC(states, **{"form": "mixture", "emissions": "gaussian", "tolerance": 1e-7} | options)


@pytest.fixture(scope="module")
def clusters():
    return gaussian(3, smoothing=0).fit(blobs(0)[0])


def test_without_labels_it_is_scikit_learns_mixture(clusters):
    X, new = blobs(0)[0], blobs(1)[0]
    peer = GaussianMixture(3, covariance_type="diag", tol=1e-9, reg_covar=0, random_state=0).fit(X)
    order, theirs = clusters.means_[0].argsort(), peer.means_[:, 0].argsort()
    assert clusters.score(new) == pytest.approx(peer.score(new), abs=1e-4)
    assert clusters.bic(X) == pytest.approx(peer.bic(X), abs=0.01)
    assert clusters.history_[-1] == pytest.approx(peer.score(X), abs=1e-5)
    np.testing.assert_allclose(clusters.means_.T[order], peer.means_[theirs], atol=1e-3)
    np.testing.assert_allclose(
        clusters.state_proba(new)[:, order], peer.predict_proba(new)[:, theirs], atol=2e-3
    )


def test_the_bic_finds_the_number_of_clusters(clusters):
    X = blobs(0)[0]
    assert gaussian(2).fit(X).bic(X) > clusters.bic(X) < gaussian(4).fit(X).bic(X)


def test_one_gaussian_state_for_each_class_is_naive_bayes():
    (X, y), new = blobs(0), blobs(1)[0]
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    model = gaussian(1, smoothing=0).fit(X, y, sample_weight=weights)
    expected = GaussianNB(var_smoothing=0).fit(X, y, sample_weight=weights).predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(new[:3].to_dict("records")), expected[:3], atol=1e-5)


def test_a_gap_is_integrated_out_and_filled_with_its_expectation(clusters):
    grid = np.linspace(-8, 14, 4001)
    row = pd.DataFrame({"a": [2.5], "b": [None], "c": [52.0], "note": ["kept"]}, index=["x"])
    densities = np.exp(
        clusters.log_likelihood(row.loc[["x"] * len(grid)].assign(b=grid), ["all"] * len(grid))
    )
    assert np.exp(clusters.score(row)) == pytest.approx(np.trapezoid(densities, grid))
    filled = clusters.impute(row)
    assert filled.loc["x", "b"] == pytest.approx(grid @ densities / densities.sum())
    assert filled.drop(columns="b").equals(row.drop(columns="b")) and row["b"].isna().all()


@pytest.mark.slow
def test_a_few_labels_name_the_clusters():
    (X, kinds), (new, truth) = blobs(0), blobs(1)
    y = pd.Series(np.array(["x", "y", "z"])[kinds]).where(pd.Series(kinds).groupby(kinds).cumcount() < 2)
    partly, alone = gaussian(1).fit(X, y), gaussian(1).fit(X[y.notna()], y.dropna())
    ours, theirs = (log_loss(truth, model.predict_proba(new)) for model in (partly, alone))
    assert partly.classes_ == ("x", "y", "z") and ours < 0.03 < theirs
    np.testing.assert_allclose(partly.predict_proba([{}])[0], np.bincount(kinds) / len(X), atol=0.01)
    assert np.diff(partly.history_).min() > -1e-10
    joint = gaussian(1, smoothing=0).fit(X, y)
    assert joint.history_[-1] == pytest.approx(joint.score(X, y), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["mixture", "chain"])
@given(st.integers(0, 999), st.sampled_from([0, 0.1, 2]))
@settings(max_examples=4)
def test_the_objective_never_falls_with_both_families_gaps_and_few_labels(form, seed, smoothing):
    (X, kinds), random = blobs(seed, 150), np.random.default_rng(seed)
    X = X.assign(a=np.exp(X["a"]), word=np.where(X["b"] > 1, "yes", "no")).mask(random.random((150, 4)) < 0.2)
    y = pd.Series(kinds > 0).where(random.random(150) < 0.5)
    model = gaussian(2, form=form, orders=3, smoothing=smoothing, max_iterations=30, random_state=seed).fit(
        X, y
    )
    assert len(model.history_) > 3 and np.diff(model.history_).min() > -1e-9
    filled = model.impute(X, y)
    assert filled.notna().all(axis=None) and set(filled["word"]) == {"yes", "no"}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_column_gets_nearly_its_true_density(sign):
    random = np.random.default_rng(0)
    X, new = (pd.DataFrame({"x": sign * random.lognormal(2, 1, 900)}) for _ in range(2))
    model = gaussian(1).fit(X)
    assert model.score(new) == pytest.approx(
        stats.lognorm.logpdf(abs(new), 1, scale=np.e**2).mean(), abs=0.02
    )
    assert model.means_[0, 0] == pytest.approx(sign * np.exp(2.5), rel=0.1)
    drawn = model.sample(2000)[0]["x"]
    assert (sign * drawn > 0).all() and stats.ks_2samp(drawn, new["x"]).statistic < 0.06
    assert np.isfinite(model.score(pd.DataFrame({"x": [-1e300, 0, 1e300]})))


def test_no_state_collapses_onto_a_repeated_whole_number():
    counts = np.random.default_rng(0).poisson(6, 900) * (np.arange(900) % 2)
    X = pd.DataFrame({"a": counts, "b": 3.0, "c": counts[::-1]})
    model = gaussian(3, smoothing=0).fit(X)
    # No density may pass that of a value which is known to the nearest whole number, in each of two columns.
    assert model.log_likelihood(X, ["all"] * len(X)).max() < np.log(12 / (2 * np.pi)) + 0.01


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_units_change_nothing_but_the_density(clusters, unit):
    X = blobs(0)[0]
    scaled = gaussian(3, smoothing=0).fit(X * unit)
    assert scaled.score(X * unit) + 3 * np.log(unit) == pytest.approx(clusters.score(X), abs=1e-5)


def test_planners_read_a_gaussian_through_its_bins(clusters):
    drawn = clusters.sample(40_000)[0]
    for position, column in enumerate(clusters.columns_):
        shares = np.bincount(column.codes(drawn[column.name].to_numpy())) / len(drawn)
        np.testing.assert_allclose(clusters.start_ @ clusters.emissions_[position], shares, atol=0.006)


def test_a_model_of_bins_samples_real_values():
    X, y, _ = data.load("pima")
    model = RDBC(1, smoothing=0).fit(X, y)
    drawn = model.sample(20_000)[0]
    assert drawn["glucose"].nunique() > 100 and (drawn["glucose"] % 1 == 0).all()
    assert (drawn.min() >= X.min()).all() and (drawn.max() <= X.max()).all()
    np.testing.assert_allclose(drawn.mean(), X.mean(), rtol=0.03)


@pytest.mark.parametrize("chain", [False, True])
def test_a_tables_rows_are_its_histories_and_all_rows_have_probability_one(chain):
    model = random_rdbc(0, chain=chain)
    X = pd.DataFrame(
        itertools.product(*(range(column.size) for column in model.columns_)), columns=list("abcd")
    )
    assert sum(np.exp(model.score(X[n : n + 1])) for n in range(len(X))) == pytest.approx(1)
    gappy = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    expected = super(RDBC, model).predict_proba(gappy.to_dict("records"))  # by the plain filter
    np.testing.assert_allclose(model.predict_proba(gappy[list("dcba")]), expected)


def test_any_model_takes_a_table():
    X, y, _ = data.load("bupa")
    model, rows = EmpiricalModel().fit(Cases.from_table(X, y)), X[:9].mask(np.eye(9, 5, dtype=bool))
    np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba(rows.to_dict("records")))


@pytest.mark.slow
def test_logs_of_one_class_teach_the_start_and_reach_hmmlearns_likelihood():
    known = GaussianHMM(2, random_state=0)
    known.startprob_, known.transmat_ = np.array([0.9, 0.1]), np.array([[0.8, 0.2], [0.1, 0.9]])
    known.means_, known.covars_ = np.array([[0.0], [4.0]]), np.array([[1.0], [2.0]])
    runs = [known.sample(6, random_state=seed) for seed in range(300)]
    values, logs = np.vstack([run[0] for run in runs]), [[("x", x) for x in run[0][:, 0]] for run in runs]
    model = RDBC(2, emissions="gaussian", tolerance=1e-6, max_iterations=500).fit_sequences(logs)
    peer = GaussianHMM(2, n_iter=200, tol=1e-6, random_state=0).fit(values, [6] * 300)
    assert model.start_[model.means_[0].argmin()] > 0.95  # the RDBC moves before it emits
    assert model.score(logs) == pytest.approx(peer.score(values, [6] * 300) / 300, abs=0.03)
    last = model.state_proba(logs).argmax(axis=1)
    assert adjusted_rand_score(last, [run[1][-1] for run in runs]) > 0.8


def test_an_informative_gap_counts_as_a_result_of_its_own():
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    X = pd.DataFrame({"a": random.choice(["x", "y"], 400), "b": random.choice(["x", "y"], 400)})
    X["a"] = X["a"].mask(random.random(400) < 0.1 + 0.6 * y)
    ours = RDBC(1, missing="informative").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(ours, RDBC(1).fit(X.fillna("z"), y).predict_proba(X.fillna("z")))
    assert np.ptp(RDBC(1).fit(X, y).predict_proba(X)[:, 1]) < 0.2 < np.ptp(ours[:, 1])


def test_a_gaussian_model_survives_saving_and_pickling(clusters, tmp_path):
    X = blobs(1, 20)[0].mask(np.eye(20, 3, dtype=bool))
    clusters.save(tmp_path / "m")
    for copy in (RDBC.load(tmp_path / "m"), pickle.loads(pickle.dumps(clusters))):
        assert copy.impute(X).equals(clusters.impute(X)) and copy.bic(X) == clusters.bic(X)
        assert copy.sample(5)[0].equals(clusters.sample(5)[0]) and copy.emissions == "gaussian"


def test_the_sample_file_of_format_2_loads():
    model, case = RDBC.load(SAMPLE), pd.DataFrame({"glucose": [160], "insulin": [None], "old": ["yes"]})
    assert model.predict_proba(case)[0, 0] == pytest.approx(0.81590530)
    assert model.impute(case)["insulin"][0] == pytest.approx(243.89316)


@pytest.mark.parametrize("name", ["gaussian", "warps", "deviations", "decimals", "gaps"])
def test_a_file_with_impossible_numbers_is_refused(name, tmp_path):
    stored = read_container(SAMPLE, "rdbc", lambda stored: stored)
    write_container(
        tmp_path / "m", "rdbc", stored.content, stored.arrays | {name: -1 - stored.arrays[name]}, 2
    )
    with pytest.raises(InputError, match="not a valid rdbc file"):
        RDBC.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"emissions": "normal"}, "all", "emissions must be"),
        ({"missing": "maybe"}, "all", "cannot be 'maybe'"),
        ({"emissions": "gaussian", "fine_tune": 5}, "all", "work on bins"),
        ({"missing": "informative"}, "all", "a chain cannot honour"),
        ({"distil": True}, "all", "give it some steps"),
        ({"distil": True, "fine_tune": 5}, "some", "every case's class"),
        ({"fine_tune": 5}, "none", "two or more"),
        ({}, "short", "30 cases but 29 classes"),
    ],
)
def test_a_mistake_is_named(options, labels, message):
    X, y = blobs(0, 30)
    y = {"all": y, "some": [None, *y[1:]], "none": None, "short": y[1:]}[labels]
    with pytest.raises(InputError, match=message):
        RDBC(2, **options).fit(X, y)


def test_a_table_without_one_of_the_columns_or_with_a_new_class_is_refused(clusters):
    X = blobs(0, 3)[0]
    with pytest.raises(InputError, match="no column 'c'"):
        clusters.score(X[["a", "b"]])
    with pytest.raises(InputError, match="no class 'ill'"):
        clusters.score(X, ["all", None, "ill"])

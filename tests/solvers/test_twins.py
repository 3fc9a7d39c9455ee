"""Each compiled copy of a rule against the NumPy original."""

import itertools
import shutil

import numpy as np
import pytest
from commands import ROOT, python
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import random_pomdp
from reference import FEATURES, random_problem
from small_models import random_rdbc

from pomdpcls import CostSpec
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.features import CostFeature
from pomdpcls._costs.tariff import Tariff
from pomdpcls.models._em.likelihood import forward_step
from pomdpcls.solvers._points.dynamics import predict
from pomdpcls.solvers._points.placement import prepare
from pomdpcls.solvers._problem import problem_of
from pomdpcls.solvers._trees.aostar.best_first import BestFirst
from pomdpcls.solvers._trees.prices import extra_applies, pack_tariff, quote

seeds = st.integers(0, 10**6)


@given(seeds, st.sets(st.sampled_from(FEATURES)))
def test_the_kernels_prices_are_the_tariffs_in_every_cost_state(seed, features):
    plain = random_problem(seed, *features)
    tariff = Tariff(plain.spec, plain.model.columns_, plain.model.classes_)
    packed, prices = pack_tariff(tariff), np.empty(len(tariff.moves))
    for done in map(np.array, itertools.product([False, True], repeat=len(tariff.tests))):
        quote(packed, done, prices)
        np.testing.assert_array_equal(prices, tariff.prices(done)[tariff.move_tests])
        applying = [extra_applies(packed, extra, done, test) for extra, test in enumerate(tariff.extra_tests)]
        assert applying == tariff.applying(done).tolist()


@pytest.mark.parametrize("chain", [False, True])
@given(seeds)
@settings(max_examples=5)
def test_the_beliefs_in_ao_stars_graph_are_the_filters(chain, seed):
    model = random_rdbc(seed, chain=chain)
    costs = CostSpec(
        dict.fromkeys("abcd", 0.01), {c: {v: 99 * (v != c) for v in model.classes_} for c in model.classes_}
    )
    search = BestFirst(problem_of(model, costs, "test", CostFeature), 1e6)
    search.advance(20)
    graph, bayes = search._graph, BayesFilter(model.transitions_, model.emissions_)
    edges = graph.edges[: graph.counts[0]["edges"]]
    assert len(edges)
    for edge, expansion in zip(edges, graph.expansions[edges["expansion"]], strict=True):
        column = graph.choices[expansion["choice"]]["move"]
        expected = bayes.joint(graph.beliefs[expansion["owner"]], column, edge["slot"])
        np.testing.assert_allclose(graph.beliefs[edge["child"]], expected)


@pytest.mark.parametrize("dense", [False, True])
def test_the_backups_prediction_is_the_filters(dense):
    model, beliefs = random_pomdp(0, 0.9), np.random.default_rng(0).dirichlet(np.ones(4), 5)
    moves = np.array([matrix.toarray() for matrix in model.transitions]) if dense else model.transitions
    expected = [BayesFilter(moves, model.observations).predict(beliefs, action) for action in range(3)]
    found = predict(prepare(moves, model.observations, model.rewards), beliefs)
    np.testing.assert_allclose(found, np.stack(expected, axis=1), atol=1e-6)


def test_the_forward_step_of_training_is_the_filters():
    model, beliefs = random_rdbc(0, chain=True), np.random.default_rng(0).dirichlet(np.ones(5), 3)
    codes = np.array([2, -1, 0])
    expected = BayesFilter(model.transitions_, model.emissions_).joint(beliefs, 1, codes)
    shown = model.emissions_[1:2, :, codes]
    found = forward_step(beliefs.T[None], model.transitions_[1:2], shown, codes[None] < 0)[0].T
    np.testing.assert_allclose(found, np.where(codes[:, None] < 0, beliefs, expected), atol=1e-6)


@pytest.mark.slow
def test_an_edit_to_a_helper_in_another_file_is_never_run_from_the_cache(tmp_path):
    shutil.copytree(
        ROOT / "pomdpcls", tmp_path / "pomdpcls", ignore=shutil.ignore_patterns("models", "solvers")
    )
    for name in ("models", "solvers"):
        shutil.copytree(ROOT / name, tmp_path / name)
    script = """
from pomdpcls import DiagnosisClassifier, data
X, y, costs = data.load("bupa")
print(DiagnosisClassifier(costs, "ao-star").fit(X, y).evaluate(X, y).tests)
"""
    assert float(python("-c", script, cwd=tmp_path, PYTHONPATH=tmp_path).stdout) > 0
    helper = tmp_path / "solvers/_trees/prices.py"
    helper.write_text(helper.read_text().replace("tariff.base[test] + fee", "1e9"))
    assert float(python("-c", script, cwd=tmp_path, PYTHONPATH=tmp_path).stdout) == 0

"""Models, solvers and methods from outside the package."""

import ast
import pickle
import runpy
from dataclasses import replace

import numpy as np
import pytest
from commands import ROOT
from reference import random_problem
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from small_models import brute_force_optimum, random_costs, random_rdbc

from pomdpcls import Cases, DiagnosisClassifier, InputError, Method, compare, data, frontier
from pomdpcls.models import EmpiricalModel, Model, SmoothedModel
from pomdpcls.solvers import PBVI, AOStar, Greedy, Rollout, ValueIteration

PIMA = data.load("pima")


class Counting(Model):
    def fit(self, cases):
        self.kept = cases
        return super().fit(cases)

    def as_cases(self):
        return self.kept


class Given(Model):
    def __init__(self, rdbc, **changes):
        self.columns_, self.classes_ = rdbc.columns_, rdbc.classes_
        self.hidden = rdbc.as_hidden_states()._replace(**changes)

    def as_hidden_states(self):
        return self.hidden


class Untimed:
    def solve(self, model, costs):
        return Greedy().solve(model, costs)


@pytest.mark.parametrize("solver", [AOStar(), PBVI(), ValueIteration()], ids=type)
def test_the_exact_solvers_reach_brute_force_on_a_users_model_of_either_form(solver):
    plain, rdbc, costs = random_problem(1, "groups"), random_rdbc(0, chain=False), random_costs(0, "groups")
    assert solver.solve(Counting().fit(plain.model.cases_), plain.spec).expected_cost == pytest.approx(
        plain.optimum()
    )
    assert solver.solve(Given(rdbc), costs).expected_cost == pytest.approx(brute_force_optimum(rdbc, costs))


def test_a_users_model_gets_probabilities_and_another_prevalence_for_nothing():
    rdbc, cases = random_rdbc(0, chain=True), random_problem(1).model.cases_
    for own, ours, share, seen in (
        (Given(rdbc), rdbc, {"c1": 0.7}, [{}, {"a": 1, "b": 2}]),
        (Counting().fit(cases), EmpiricalModel().fit(cases), {"p": 0.7}, [{}, {"a": "u"}]),
    ):
        found, expected = (model.with_prevalence(share) for model in (own, ours))
        np.testing.assert_allclose(found.predict_proba(seen), expected.predict_proba(seen))
        np.testing.assert_allclose(found.result_proba(seen, "c"), expected.result_proba(seen, "c"))
        assert pytest.approx(found.predict_proba([{}]).max()) == 0.7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": np.ones(5)}, "start must be probabilities"),
        ({"emissions": np.full((4, 5, 2), 0.5)}, r"emissions must have shape \(4, 5, 3\)"),
        ({"emissions": np.full((4, 5, 3), 1 / 3)}, "emissions must be probabilities"),  # a result too many
        ({"labels": np.full((5, 3), np.nan)}, "labels must be probabilities"),
        ({"transitions": np.eye(5)}, "transitions must have shape"),
    ],
)
def test_wrong_hidden_states_are_refused_before_a_kernel_reads_them(changes, message):
    with pytest.raises(InputError, match=message):
        AOStar().solve(Given(random_rdbc(0, chain=False), **changes), random_costs(0))


def test_a_method_gives_the_policy_of_the_name_that_it_spells_out_and_is_left_as_it_was():
    method = Method(Counting(), Untimed())
    own, named = (DiagnosisClassifier(PIMA.costs, m).fit(PIMA.X, PIMA.y) for m in (method, "voi"))
    for fitted in (own, pickle.loads(pickle.dumps(own)), clone(own).fit(PIMA.X, PIMA.y), own.replan()):
        assert fitted.diagnose(PIMA.X).equals(named.diagnose(PIMA.X))
    assert vars(method.model) == {}
    assert frontier(*PIMA, method, points=2, splits=1).equals(frontier(*PIMA, "voi", points=2, splits=1))


def test_the_estimators_options_replace_a_methods_own_unless_they_are_left_alone():
    method = Method(SmoothedModel(500, random_state=7), Rollout(max_leaves=2), "quantile:4")
    plain = DiagnosisClassifier(PIMA.costs, method).fit(PIMA.X, PIMA.y)
    changed = DiagnosisClassifier(PIMA.costs, method, bins="quantile:3", max_leaves=1, random_state=2)
    for fitted, expected in ((plain, (4, 2, 7)), (changed.fit(PIMA.X, PIMA.y), (3, 1, 2))):
        model = fitted.model_
        assert (model.columns_[1].size, fitted.policy_.stepper.tree.leaves, model.random_state) == expected


def test_compare_tells_methods_apart_and_runs_one_given_twice_once():
    first = Method(EmpiricalModel(), Greedy())
    methods = [
        first,
        first,
        replace(first, bins="quantile:2"),
        "voi",
        "VOI",
        replace(first, name="test nothing"),
    ]
    means = compare(*PIMA, methods, splits=2).means["total_cost"]
    names = ["EmpiricalModel + Greedy", "EmpiricalModel + Greedy (2)", "voi", "test nothing (2)"]
    assert list(means.index) == [*names, "test nothing", "test everything"]
    assert means[names[0]] == means["voi"] == means[names[3]] != means[names[1]]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: Method(Counting, Greedy()), {}, "model must be a Model"),
        (lambda: Method(Counting(), Greedy), {}, "solver must be a Solver"),
        (lambda: Method(Model(), Greedy()), {}, "define as_cases or as_hidden_states"),
        (lambda: Method(Counting(), Untimed()), {"time_limit": 5}, "Untimed cannot honour time_limit"),
        (
            lambda: Method(SmoothedModel(classifier=LinearRegression()), Greedy()),
            {},
            "scikit-learn classifier",
        ),
    ],
)
def test_a_mistake_in_a_method_is_named(make, options, message):
    with pytest.raises(InputError, match=message):
        DiagnosisClassifier(PIMA.costs, make(), **options).fit(PIMA.X, PIMA.y)


@pytest.mark.parametrize(
    "classifier",
    [
        KNeighborsClassifier(25),  # takes no weights
        LinearSVC(),  # gives no probabilities
        MultinomialNB(),  # takes no negative numbers
        RandomForestClassifier(10, min_samples_leaf=9),  # has no seed
        make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()),
        VotingClassifier([("only", LogisticRegression())]),  # gives nothing but a class
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_any_classifier_can_label_a_smoothed_model(classifier):
    random = np.random.default_rng(0)
    y = random.integers(2, size=600)
    X = np.where(
        random.random((600, 3)) < 0.05, np.nan, random.normal(size=(600, 3)) + np.outer(y, [3, 0, 0])
    )
    cases = Cases.from_table(X, y, bins="quantile:4", sample_weight=0.5 + random.random(600))
    first, again = (SmoothedModel(2000, classifier=classifier).fit(cases) for _ in range(2))
    low, high, other = first.predict_proba([{"x0": -2}, {"x0": 5}, {"x1": 2}])[:, 1]
    assert low < 0.25 < other < 0.75 < high
    assert np.array_equal(first.cases_.labels, again.cases_.labels) and not hasattr(classifier, "classes_")


@pytest.mark.slow
def test_the_example_is_short_uses_public_names_and_its_method_beats_testing_nothing():
    file = ROOT / "examples" / "own_method.py"
    nodes = list(ast.walk(ast.parse(file.read_text())))
    assert len(file.read_text().splitlines()) < 60
    assert not [node for node in nodes if isinstance(node, ast.ImportFrom) and "._" in node.module]
    means = runpy.run_path(str(file))["comparison"].means["total_cost"]
    assert max(means["Prototypes + BestBuy"], means["prototypes, exact"]) < 0.8 * means["test nothing"]

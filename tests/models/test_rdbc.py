import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.naive_bayes import CategoricalNB
from small_models import brute_force_optimum, random_costs, random_rdbc

from pomdpcls import CostSpec
from pomdpcls._base.container import read_container, write_container
from pomdpcls._base.devices import choose_devices
from pomdpcls._base.errors import InputError
from pomdpcls._tables.cases import Cases
from pomdpcls.models import RDBC
from pomdpcls.models._em.blocks import logged_blocks
from pomdpcls.models._em.loop import EM
from pomdpcls.models._em.parameters import Parameters, initial, pseudo_counts, side_by_side
from pomdpcls.solvers import PBVI

SAMPLE = Path(__file__).parents[1] / "samples" / "model-1.rdbc"
FORMS = ["chain", "mixture"]


def table(seed=0, size=150, gaps=0.0):
    X, y = random_rdbc(seed, chain=False, states=(2, 2)).sample(size, seed)
    return X.mask(np.random.default_rng(seed).random(X.shape) < gaps), y


def histories(X):
    return X.to_dict("records")


def path_sum(start, transitions, emissions, sequence):
    return sum(
        start[path[0]]
        * np.prod(
            [
                transitions[a, s, t] * emissions[a, t, z]
                for (a, z), s, t in zip(sequence, path, path[1:], strict=False)
            ]
        )
        for path in itertools.product(range(len(start)), repeat=len(sequence) + 1)
    )


@given(st.integers(0, 999), st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), max_size=4))
@settings(max_examples=20)
def test_both_forward_passes_equal_the_sum_over_all_state_paths(seed, sequence):
    model = random_rdbc(seed, chain=True, states=(3, 1))
    own = np.full(3, 1 / 3), model.transitions_[:, :3, :3], model.emissions_[:, :3]
    expected = np.log(path_sum(*own, sequence))
    assert model.log_likelihood([[("abcd"[a], z) for a, z in sequence]], ["c0"])[0] == pytest.approx(expected)
    # A longer sequence of no weight makes this one ragged.
    em = EM(logged_blocks([sequence, [(0, 0)] * 5], np.array([[1.0], [0.0]])), choose_devices())
    parameters = Parameters(*(part[None] for part in own))
    assert em.log_likelihoods(parameters)[0] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"states": (3, 2)}, {"states": 3, "blur": 0.3, "smoothing": 0}, {"states": 2, "emissions": "gaussian"}],
)
def test_long_logs_are_fitted_on_the_host_as_they_are_in_jax(options, monkeypatch):
    random = np.random.default_rng(0)
    logs = [
        [("ab"[test], random.normal(test * (length % 2))) for test in random.integers(2, size=length)]
        for length in (300, 121, 0, 7, 40)
    ]

    def fitted():
        model = RDBC(**options, max_iterations=15)
        return model.fit_sequences(logs, list("xyxyx"), sample_weight=[1, 2, 1, 3, 0])

    on_host = fitted()
    monkeypatch.setattr("pomdpcls.models._rdbc.training._LONG", 1000)
    in_jax = fitted()
    for name in ("history_", "start_", "transitions_", "emissions_"):
        np.testing.assert_allclose(getattr(on_host, name), getattr(in_jax, name), rtol=1e-7, atol=1e-10)


@pytest.mark.slow
def test_with_one_action_the_likelihood_and_the_update_of_emissions_match_hmmlearn():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 7, 60)
    sequences = [[(0, int(z)) for z in random.integers(3, size=length)] for length in lengths]
    prior = pseudo_counts([4], 4, [3], 0, chain=True)
    start = initial(prior, random)
    peer = CategoricalHMM(4, n_iter=1, init_params="", params="e")
    peer.transmat_, peer.emissionprob_ = start.transitions[0, 0], start.emissions[0, 0]
    peer.startprob_ = start.start[0] @ peer.transmat_  # the RDBC moves before it emits
    symbols = np.array([[z] for sequence in sequences for _, z in sequence])
    fit = EM(logged_blocks(sequences, np.ones((60, 1))), choose_devices()).run(start, prior, 0, 1)
    assert fit.history[0, 0] == pytest.approx(peer.score(symbols, lengths), rel=1e-9)
    np.testing.assert_allclose(
        fit.parameters.emissions[0, 0], peer.fit(symbols, lengths).emissionprob_, atol=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@given(st.integers(0, 999), st.sampled_from([0, 0.1, 2]))
@settings(max_examples=6)
def test_the_objective_never_falls(form, seed, smoothing):
    X, y = table(gaps=0.15)
    random = np.random.default_rng(seed)
    soft = pd.DataFrame(random.dirichlet([0.2, 0.2], len(X)), columns=["c0", "c1"])
    cases = Cases.from_table(X, soft, sample_weight=random.random(len(X)))
    model = RDBC((3, 2), form=form, orders=5, smoothing=smoothing, tolerance=1e-5, random_state=seed).fit(
        cases
    )
    assert len(model.history_) > 3
    assert np.diff(model.history_).min() > -1e-10


@pytest.mark.parametrize("form", FORMS)
def test_one_state_per_class_is_naive_bayes(form):
    X, y = table()
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    model = RDBC(1, form=form, smoothing=0.5).fit(Cases.from_table(X, y, sample_weight=weights))
    expected = CategoricalNB(alpha=0.5).fit(X, y, sample_weight=weights).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(histories(X)), expected, atol=1e-10)
    assert model.order_invariant


def test_a_missing_result_is_left_out():
    X, y = table(gaps=0.3)
    model = RDBC(1, smoothing=0).fit(Cases.from_table(X, y))
    expected = X["b"][y == "c1"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(model.emissions_[1, 1], expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_whole_weights_are_repeated_rows(form):
    X, y = table()
    counts = np.random.default_rng(0).integers(1, 4, len(X))
    rows = np.random.default_rng(1).permutation(np.repeat(X.index, counts))
    weighted, repeated = (
        RDBC((3, 2), form=form, orders=5).fit(cases)
        for cases in (Cases.from_table(X, y, sample_weight=counts), Cases.from_table(X.loc[rows], y[rows]))
    )
    np.testing.assert_allclose(weighted.emissions_, repeated.emissions_)


@pytest.mark.slow
def test_a_known_mixture_is_recovered_from_its_samples():
    known = random_rdbc(5, chain=False, states=(2, 2))
    cases, (X, y) = Cases.from_table(*known.sample(5000, 0)), known.sample(400, 1)
    fitted, naive = (RDBC(states, form="mixture", tolerance=1e-6).fit(cases) for states in (3, 1))
    truth, ours, plain = (model.log_likelihood(histories(X), y).mean() for model in (known, fitted, naive))
    assert abs(truth - ours) < 0.01 < truth - plain


@pytest.mark.slow
def test_a_known_chain_is_recovered_from_ragged_logs_with_repeats():
    known, random = random_rdbc(2, chain=True, states=(2, 2), sizes=(2, 3)), np.random.default_rng(0)
    logs, y = [], []
    for state in random.choice(4, 1500, p=known.start_):
        y.append(f"c{state // 2}")
        logs.append([])
        for test in random.integers(2, size=random.integers(2, 6)):
            state = random.choice(4, p=known.transitions_[test, state])
            logs[-1].append(("ab"[test], random.choice(3, p=known.emissions_[test, state])))
    fitted, naive = (RDBC(n, tolerance=1e-5).fit_sequences(logs[:1200], y[:1200]) for n in (2, 1))
    truth, ours, plain = (
        model.log_likelihood(logs[1200:], y[1200:]).mean() for model in (known, fitted, naive)
    )
    assert abs(truth - ours) < 0.03 < truth - plain


def test_logs_may_spell_a_test_in_several_ways_and_hold_text():
    logs = [[("Cough", "yes"), (" cough", "Yes"), ("age", None)], [("age", 30), ("COUGH", "no")], []]
    model = RDBC(1, smoothing=0).fit_sequences(logs, ["ill", "well", "well"])
    assert [(c.name, c.categories) for c in model.columns_] == [("Cough", ("no", "yes")), ("age", ())]
    np.testing.assert_allclose(
        model.predict_proba([{"cough": "yes"}, {}]), [[1, 0], [1 / 3, 2 / 3]], atol=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_unvisited_states_and_unseen_results_give_no_nan(form):
    X = pd.DataFrame({"a": ["x", "y"], "b": [0, 2], "c": [1, None], "d": [None, None]})
    model = RDBC((3, 2), form=form, orders=5, smoothing=0).fit(Cases.from_table(X, ["c0", "c1"]))
    found = model.predict_proba([{"a": "x", "b": 2}, {"a": "new"}, [("b", 0), ("b", 2)], {"c": 1, "d": 4}])
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(model.emissions_.sum(axis=2), 1)


@pytest.fixture(scope="module")
def parity():
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(900, 5)), columns=list("abcde"))
    y = (X["a"] + X["c"] + X["d"]) % 2
    return X, y, Cases.from_table(X[:600], y[:600])


@pytest.mark.slow
def test_auto_finds_the_states_of_parity_which_is_then_far_cheaper_than_under_naive_bayes(parity):
    X, y, cases = parity
    costs = CostSpec(dict.fromkeys(X, 1), {0: {1: 100}, 1: {0: 100}})
    model = RDBC("auto", form="mixture").fit(cases)
    ours, naive = (
        PBVI().solve(m, costs).policy.evaluate(X[600:], y[600:]) for m in (model, RDBC(1).fit(cases))
    )
    assert min(model.states_) >= 4
    assert ours.total_cost < 4 and naive.total_cost > 40


@pytest.mark.slow
def test_auto_gives_one_state_to_a_class_whose_results_are_independent():
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(600, 5)), columns=list("abcde"))
    y = np.arange(600) % 2
    X.loc[y == 1, ["b", "c"]] = X.loc[y == 1, ["a", "a"]].to_numpy()
    independent, copied = RDBC("auto", form="mixture").fit(Cases.from_table(X, y)).states_
    assert independent == 1 < copied


@pytest.mark.slow
@pytest.mark.parametrize(("form", "states"), [("mixture", 1), ("chain", (3, 2))])
def test_fine_tuning_raises_the_class_likelihood(form, states):
    X, y = table(gaps=0.1)
    X["c"] = X["d"] = X["a"].where(np.arange(len(X)) % 7 > 0, X["c"])  # evidence that is counted three times
    cases = Cases.from_table(X, y)
    before, after = (RDBC(states, form=form, orders=5, fine_tune=steps).fit(cases) for steps in (0, 200))
    scores = [
        np.log((m.predict_proba(histories(X)) * cases.labels).sum(axis=1)).mean() for m in (before, after)
    ]
    assert scores[1] > scores[0]
    np.testing.assert_allclose(after.emissions_.sum(axis=2), 1)


@pytest.mark.slow
def test_blur_spreads_a_numeric_result_over_its_neighbours_and_leaves_categories_alone():
    X = pd.DataFrame({"x": np.arange(90.0), "kind": np.repeat(list("abc"), 30)})
    cases = Cases.from_table(X, np.arange(90) // 10 == 4, bins="quantile:9")
    numeric, text = RDBC(1, smoothing=0, blur=1 / 9).fit(cases).emissions_[:, 1]
    np.testing.assert_allclose(numeric, norm.pdf(np.arange(9), 4, 1), atol=1e-4)
    np.testing.assert_allclose(text[:3], [0, 1, 0], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_blurred_and_averaged_runs_still_climb_and_join_into_one_model(form):
    X, y = table()
    X["a"] = np.random.default_rng(0).normal(X["a"])
    model = RDBC((3, 2), form=form, orders=5, restarts=3, average=True, blur=0.2).fit(Cases.from_table(X, y))
    assert model.states_ == (9, 6)
    assert np.diff(model.history_).min() > -1e-10
    assert model.predict_proba([{}])[0, 0] == pytest.approx((y == "c0").mean())


def test_the_mean_of_two_runs_gives_the_mean_of_their_likelihoods():
    prior, random = pseudo_counts([3], 3, [2] * 4, 1, chain=True), np.random.default_rng(0)
    runs, sequence = [initial(prior, random) for _ in range(2)], [(0, 1), (2, 0), (0, 1)]
    joined, *each = (
        path_sum(*(part[0] for part in run[:3]), sequence) for run in (side_by_side(runs), *runs)
    )
    assert joined == pytest.approx(np.mean(each))


def test_states_follow_the_classes_by_name():
    model = RDBC({"C1": 3, "c0": 2}, form="mixture").fit(Cases.from_table(*table()))
    assert model.states_ == (2, 3)


def test_another_prevalence_changes_the_odds_by_one_factor():
    model = random_rdbc(0, chain=True, states=(2, 3))
    old, new = (m.predict_proba([{}, {"a": 1, "b": 2}]) for m in (model, model.with_prevalence({"c1": 0.1})))
    assert new[0, 1] == pytest.approx(0.1)
    np.testing.assert_allclose(*((p[1] / p[0]) / (p[1] / p[0]).sum() for p in (old, new)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": (1, 2, 3)}, "3 numbers for the 2 classes"),
        ({"states": {"c0": 1}}, "no number for 'c1'"),
        ({"states": 0}, "states must be"),
        ({"states": "many"}, "states must be"),
        ({"states": 10**6}, "states must be"),
        ({"form": "tree"}, "form must be"),
        ({"orders": 0.5}, "orders must be"),
        ({"smoothing": float("nan")}, "smoothing must be"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        RDBC(**options).fit(Cases.from_table(*table()))


@pytest.mark.parametrize(
    ("logs", "message"),
    [([[("a", 1)]], "1 sequences but 2"), ([[("a", 1)], ["a"]], "sequence 1"), ([[], []], "no result")],
)
def test_bad_logs_are_named(logs, message):
    with pytest.raises(InputError, match=message):
        RDBC(1).fit_sequences(logs, ["x", "y"])


def best_value(pomdp, masses, horizon):
    if not horizon or masses[:-1].sum() == 0:
        return 0.0
    return min(
        masses @ costs + sum(best_value(pomdp, masses @ moves * shown, horizon - 1) for shown in seen.T)
        for costs, moves, seen in zip(pomdp.rewards, pomdp.transitions, pomdp.observations, strict=True)
    )


@pytest.mark.parametrize("feature", ["groups", "budget"])
def test_the_general_pomdp_without_repeats_has_the_same_optimum(feature):
    model, costs = random_rdbc(4, chain=True, sizes=(2, 2, 2, 2)), random_costs(4, feature)
    pomdp = model.to_pomdp(costs, repeats=False)
    assert best_value(pomdp, pomdp.start, 5) == pytest.approx(brute_force_optimum(model, costs))


def test_the_general_pomdp_with_repeats_is_the_papers():
    model = random_rdbc(0, chain=True, states=(2, 3))
    pomdp = model.to_pomdp(CostSpec({"b": 7}, {"c0": {"c0": -50, "c1": 9}, "c1": {"c0": 9, "c1": -50}}))
    say, _, test = (moves.toarray() for moves in pomdp.transitions)
    assert (say[:, -1] == 1).all() and pomdp.start[-1] == 1
    np.testing.assert_allclose(test[-1], [1 / 4, 1 / 4, 1 / 6, 1 / 6, 1 / 6, 0])  # the paper's Figure 2
    np.testing.assert_allclose(test[:-1, :-1], model.transitions_[1])
    np.testing.assert_allclose(pomdp.rewards[[0, 2]], [[-50, -50, 9, 9, 9, 9], [7] * 6])


def test_a_general_pomdp_without_repeats_is_refused_past_the_size_limit():
    model = random_rdbc(0, chain=False, states=(1, 1), sizes=(2,) * 40)
    costs = CostSpec({column.name: 1 for column in model.columns_}, {"c0": {"c1": 1}, "c1": {"c0": 1}})
    with pytest.raises(InputError, match="size limit"):
        model.to_pomdp(costs, repeats=False)


@pytest.mark.parametrize("chain", [False, True])
def test_a_model_survives_saving_and_pickling(chain, tmp_path):
    model, seen = random_rdbc(0, chain=chain), histories(table(size=10)[0])
    model.save(tmp_path / "m")
    for copy in (RDBC.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(seen), model.predict_proba(seen))
        assert (copy.form, copy.states_) == (model.form, model.states_)


@pytest.mark.parametrize("name", ["states", "start", "emissions", "transitions"])
def test_a_file_with_wrong_numbers_is_refused(name, tmp_path):
    stored = read_container(SAMPLE, "rdbc", lambda stored: stored)
    write_container(tmp_path / "m", "rdbc", stored.content, stored.arrays | {name: stored.arrays[name] * 2})
    with pytest.raises(InputError, match="not a valid rdbc file"):
        RDBC.load(tmp_path / "m")


def run(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.mark.slow
def test_the_sample_file_of_format_1_loads_and_predicts_without_jax():
    printed = run(
        "import sys; from pomdpcls.models import RDBC\n"
        f"print(RDBC.load({str(SAMPLE)!r}).predict_proba([{{'glucose': 160, 'age': 50}}])[0, 0])\n"
        "assert not {'jax', 'numba'} & set(sys.modules)"
    )
    assert float(printed) == pytest.approx(0.68443481)


@pytest.mark.slow
def test_em_over_three_devices_equals_em_on_one():
    printed = run(
        "from pomdpcls import Cases, data; from pomdpcls.models import RDBC\n"
        "cases = Cases.from_table(*data.load('bupa'))\n"
        "one, all = (RDBC(2, restarts=1, device=device).fit(cases) for device in ('cpu:0', 'cpu'))\n"
        "import jax; print(len(jax.devices('cpu')), abs(one.transitions_ - all.transitions_).max())",
        XLA_FLAGS="--xla_force_host_platform_device_count=3",
    )
    assert [float(word) for word in printed.split()] == pytest.approx([3, 0], abs=1e-9)

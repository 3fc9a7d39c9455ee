import sys

import numpy as np
import pytest
from scipy.stats import norm

from pomdpcls import CostSpec
from pomdpcls._base.devices import choose_devices
from pomdpcls._base.errors import InputError
from pomdpcls.models._em.blocks import case_blocks
from pomdpcls.models._em.loop import EM
from pomdpcls.models._em.parameters import initial, pseudo_counts
from pomdpcls.models._pomegranate.model import PomegranateModel
from pomdpcls.solvers import PBVI, AOStar, Greedy, ValueIteration

torch = pytest.importorskip("torch")
pytest.importorskip("pomegranate")
from pomegranate.bayes_classifier import BayesClassifier  # noqa: E402
from pomegranate.bayesian_network import BayesianNetwork  # noqa: E402
from pomegranate.distributions import (  # noqa: E402
    Categorical,
    ConditionalCategorical,
    Exponential,
    IndependentComponents,
    Normal,
)
from pomegranate.gmm import GeneralMixtureModel  # noqa: E402

pytestmark = pytest.mark.slow
OUTCOMES = {"well": {"ill": 50}, "ill": {"well": 200}}
NODES = {"smoker": ["no", "yes"], "state": ["well", "ill"], "scan": ["clear", "faint", "shadow"]}


@pytest.fixture(scope="module")
def network():
    smoker = Categorical([[0.7, 0.3]])
    state = ConditionalCategorical([[[0.95, 0.05], [0.6, 0.4]]])
    # The scan's first axis is the state, since that edge is added first.
    scan = ConditionalCategorical([[[[0.9, 0.1, 0.0], [0.7, 0.2, 0.1]], [[0.1, 0.3, 0.6], [0.1, 0.1, 0.8]]]])
    return BayesianNetwork([smoker, state, scan], [(smoker, state), (state, scan), (smoker, scan)])


def test_a_network_written_by_hand_gives_pomegranates_own_probabilities(network):
    model = PomegranateModel(network, NODES, target="state")
    joint = network.probability(torch.tensor([[1, 0, 1], [1, 1, 1]])).numpy()
    assert model.exact_ and model.classes_ == ("well", "ill")
    found = model.predict_proba([{"smoker": "Yes", "scan": "faint"}, {}])
    np.testing.assert_allclose(found, [joint / joint.sum(), [0.845, 0.155]], atol=1e-6)


def test_a_sampled_network_is_close_to_the_listed_one(network):
    from pomdpcls.models._pomegranate.joint import Network

    values = Network(network, 1).sample(20_000, np.random.default_rng(0))
    exact = PomegranateModel(network, NODES, target="state").result_proba([{"smoker": "yes"}], "scan")[0]
    scans = values[values[:, 0] == 1, 1].astype(int)
    np.testing.assert_allclose(np.bincount(scans) / len(scans), exact, atol=0.02)


def test_every_solver_plans_on_a_network(network):
    model = PomegranateModel(network, NODES, target="state")
    costs = CostSpec({"smoker": 0.1, "scan": 12}, OUTCOMES)
    # Ask about smoking, scan the smokers, and call them ill unless the scan is clear.
    by_hand = 0.1 + 0.7 * 0.05 * 200 + 0.3 * (12 + 0.4 * 0.1 * 200 + 0.6 * 0.3 * 50)
    for solver in (AOStar(), ValueIteration(), PBVI(), Greedy(criterion="voi")):
        solution = solver.solve(model, costs)
        assert solution.expected_cost == pytest.approx(by_hand, abs=1e-5)
        assert solution.policy.diagnose({"smoker": "yes", "scan": "shadow"}.get)["prediction"][0] == "ill"


def test_a_fitted_classifier_over_mixtures_gives_pomegranates_own_probabilities():
    random = np.random.default_rng(0)
    X, y = random.integers([2, 3, 3], size=(300, 3)), np.arange(300) % 3 // 2

    def mixture():
        return GeneralMixtureModel(
            [Categorical(torch.tensor(random.dirichlet([2] * 3, 3)).float()) for _ in "ab"]
        )

    peer = BayesClassifier([mixture(), mixture()]).fit(torch.tensor(X), torch.tensor(y))
    model = PomegranateModel(peer, ["a", "b", "c"], ["well", "ill"])
    assert [column.size for column in model.columns_] == [2, 3, 3]
    found = model.predict_proba(dict(zip("abc", row, strict=True)) for row in X[:20])
    np.testing.assert_allclose(found, peer.predict_proba(torch.tensor(X[:20])), atol=1e-5)


@pytest.mark.parametrize("kind", ["diag", "full", "parts"])
def test_gaussians_are_sampled_with_the_right_spread_and_torchs_generator_is_left_alone(kind):
    def normal(mean):
        if kind == "parts":
            return IndependentComponents(
                [Normal([mean], [9.0], covariance_type="diag"), Categorical([[0.5, 0.5]])]
            )
        return Normal(
            [mean, 0.0], [9.0, 1.0] if kind == "diag" else [[9.0, 1.0], [1.0, 1.0]], covariance_type=kind
        )

    state = torch.get_rng_state()
    model = PomegranateModel(
        BayesClassifier([normal(0.0), normal(4.0)], [0.8, 0.2]), ["x", "z"], ["well", "ill"]
    )
    edge = model.columns_[0].edges[-1]
    tails = np.array([0.8 * norm.sf(edge, 0, 3), 0.2 * norm.sf(edge, 4, 3)])
    assert not model.exact_ and tails.sum() == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(model.predict_proba([{"x": edge + 1}])[0], tails / tails.sum(), atol=0.02)
    assert torch.equal(state, torch.get_rng_state())


def test_our_mixture_em_takes_the_same_steps_as_pomegranates():
    random = np.random.default_rng(0)
    codes = ((random.integers(3, size=(200, 1)) + (random.random((200, 4)) < 0.3)) % 3).astype(np.int8)
    prior = pseudo_counts([3], 3, [3] * 4, 0, chain=False)
    start = initial(prior, random)
    peer = GeneralMixtureModel(
        [Categorical(torch.tensor(start.emissions[0, :, s]).float()) for s in range(3)]
    )
    for _ in range(10):
        last = float(peer.summarize(torch.tensor(codes).long()))
        peer.from_summaries()
    fit = EM(case_blocks(codes, np.ones((200, 1)), None, random), choose_devices()).run(start, prior, 0, 10)
    theirs = np.stack([part.probs.numpy() for part in peer.distributions], axis=1)
    np.testing.assert_allclose(fit.parameters.emissions[0], theirs, atol=1e-4)
    np.testing.assert_allclose(fit.parameters.start[0], peer.priors, atol=1e-4)
    assert fit.history[-1, 0] == pytest.approx(last, rel=1e-5)


def test_mistakes_are_named(network):
    def classifier(*parts):
        return BayesClassifier(list(parts))

    coin = Categorical([[0.5, 0.5]])
    for arguments, options, message in [
        ((network, NODES), {}, "target names the class node"),
        ((network, NODES), {"target": "stat"}, "did you mean 'state'"),
        ((network, ["a", "b"]), {"target": "a"}, "3 columns or nodes, but 2"),
        ((network, NODES | {"scan": ["clear", "shadow"]}), {"target": "state"}, "3 values for scan, but 2"),
        ((network, NODES), {"target": "state", "samples": 10**9}, "samples must be"),
        ((classifier(coin, coin), ["a"], ["x", "X"]), {}, "given twice"),
        ((classifier(coin, Categorical([[0.5, 0.4]])), ["a"]), {}, "sums to 0.9"),
        ((classifier(Categorical(), Categorical()), ["a"]), {}, "not fitted"),
        ((classifier(Exponential([1.0]), Exponential([2.0])), ["a"]), {}, "Exponential"),
        ((coin, ["a"]), {}, "not a Categorical"),
    ]:
        with pytest.raises(InputError, match=message):
            PomegranateModel(*arguments, **options)


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "pomdpcls.models._pomegranate.joint", raising=False)
    monkeypatch.setitem(sys.modules, "pomegranate.bayes_classifier", None)
    with pytest.raises(InputError, match=r"pip install .*\[pomegranate\]"):
        PomegranateModel(None, ["a"])


@pytest.mark.parametrize("pseudocount", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("columns", [["swab", "scan"], {"swab": ["neg", "pos"], "scan": list("abcd")}])
def test_the_padding_of_a_categorical_holds_no_result_even_with_a_pseudocount(pseudocount, columns):
    random, y = np.random.default_rng(0), np.repeat([0, 1], [40, 13])
    X = np.column_stack([random.random(53) < 0.2 + 0.5 * y, np.minimum(random.integers(4, size=53), 3 - y)])
    parts = [Categorical(n_categories=4, pseudocount=pseudocount) for _ in range(2)]
    model = PomegranateModel(BayesClassifier(parts).fit(X, y), columns, ["well", "ill"])
    assert [column.size for column in model.columns_] == [2, 4]
    for name, size, codes in zip(columns, (2, 4), X.T, strict=True):
        counts = np.array([np.bincount(codes[y == label], minlength=size) for label in (0, 1)]) + pseudocount
        expected = np.bincount(y) / 53 @ (counts / counts.sum(axis=1, keepdims=True))
        assert model.result_proba([{}], name)[0] == pytest.approx(expected, rel=1e-5)

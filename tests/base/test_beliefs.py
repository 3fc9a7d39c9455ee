import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pomdps import distributions
from scipy import sparse

from pomdpcls._base.beliefs import BayesFilter


@pytest.mark.parametrize("form", ["dense", "sparse", "still"])
@given(st.integers(0, 10**6))
def test_the_filter_equals_the_sum_over_pairs_of_states(form, seed):
    random = np.random.default_rng(seed)
    moves = np.tile(np.eye(4), (3, 1, 1)) if form == "still" else distributions(random, 3, 4, 4)
    shown, beliefs = distributions(random, 3, 4, 2), distributions(random, 6, 4)
    actions, seen = random.integers(3, size=6), random.integers(2, size=6)
    bayes = BayesFilter(
        {"dense": moves, "sparse": list(map(sparse.csr_array, moves)), "still": None}[form], shown
    )
    joint = np.zeros((6, 2, 4))
    for row, z, s, t in itertools.product(range(6), range(2), range(4), range(4)):
        joint[row, z, t] += beliefs[row, s] * moves[actions[row], s, t] * shown[actions[row], t, z]
    predicted, updated = bayes.predict(beliefs, actions), bayes.update(beliefs, actions, seen)
    np.testing.assert_allclose(bayes.evidence(predicted, actions), joint.sum(axis=2), atol=1e-15)
    np.testing.assert_allclose(bayes.outcomes(beliefs[0], actions[0]), joint[0], atol=1e-15)
    for row, masses in enumerate(joint[range(6), seen]):
        np.testing.assert_allclose(updated[row], masses / masses.sum() if masses.any() else beliefs[row])
        if masses.any():
            np.testing.assert_allclose(bayes.correct(predicted, actions, seen)[row], updated[row])

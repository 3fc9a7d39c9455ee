"""Bayes's rule over hidden states: the one belief update for NumPy. Compiled twins are tested against it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pomdpcls._base.arrays import Floats


class BayesFilter:
    """An action moves the state, which then emits an observation.

    Beliefs are (states,) or (rows, states), with one action and observation for all or with one for each row.
    They need not sum to 1, so a caller may carry the probability of a whole history in them.
    """

    def __init__(self, transitions: Any, emissions: Floats) -> None:
        """`transitions` has a dense or sparse matrix for each action, or is None if the state never moves."""
        self._emissions = emissions  # (actions, states, observations)
        # Transposed once, since a sparse matrix on the right of a product is transposed at every call.
        self._arrivals = None if transitions is None else [matrix.T for matrix in transitions]

    def predict(self, beliefs: Floats, actions: Any) -> Floats:
        """Return the distribution of the next state."""
        if (arrivals := self._arrivals) is None:
            return beliefs
        return _by_action(lambda rows, action: (arrivals[action] @ rows.T).T, beliefs, actions)

    def evidence(self, predicted: Floats, actions: Any) -> Floats:
        """Return the distribution of the observation."""
        return _by_action(lambda rows, action: rows @ self._emissions[action], predicted, actions)

    def joint(self, beliefs: Floats, actions: Any, observations: Any) -> Floats:
        """Return P(next state, observation)."""
        return self._weigh(self.predict(beliefs, actions), actions, observations)

    def outcomes(self, beliefs: Floats, actions: Any) -> Floats:
        """Return `joint` for every observation: (observations, states), or that for each row."""
        return self.predict(beliefs, actions)[..., None, :] * self._emissions[actions].swapaxes(-1, -2)

    def update(self, beliefs: Floats, actions: Any, observations: Any) -> Floats:
        """Return the posterior. A step whose observation the belief rules out is passed over."""
        return _normalised(self.joint(beliefs, actions, observations), beliefs)

    def update_sparse(self, beliefs: Any, actions: Any, observations: Any) -> Any:
        """Return `update` for beliefs that are the rows of a sparse matrix, as the transitions are."""
        from scipy import sparse  # a diagnosis runs without it

        assert self._arrivals is not None
        groups = [np.flatnonzero(actions == action) for action in np.unique(actions)]
        parts = [beliefs[rows] @ self._arrivals[actions[rows[0]]].T for rows in groups]
        joint = sparse.vstack(parts, format="csr")[np.concatenate(groups).argsort()]
        rows = np.arange(len(actions)).repeat(np.diff(joint.indptr))
        joint.data *= self._emissions[actions[rows], joint.indices, observations[rows]]
        joint.data /= np.bincount(rows, joint.data).clip(1e-300)[rows]
        joint.eliminate_zeros()
        return joint

    def correct(self, predicted: Floats, actions: Any, observations: Any) -> Floats:
        """Return the posterior, for beliefs that have been through `predict`."""
        return _normalised(self._weigh(predicted, actions, observations), predicted)

    def _weigh(self, predicted: Floats, actions: Any, observations: Any) -> Floats:
        return predicted * self._emissions[actions, :, observations]


class MoveFilter(BayesFilter):
    """The observation depends on the state before the move too, so `evidence` and `correct` do not apply."""

    def __init__(self, transitions: Floats, emissions: Floats) -> None:
        """`emissions` is (actions, states, next states, observations)."""
        super().__init__(transitions, emissions[:, 0])
        self._moves = (transitions[..., None] * emissions).swapaxes(2, 3).reshape(*emissions.shape[:2], -1)

    def joint(self, beliefs: Floats, actions: Any, observations: Any) -> Floats:
        outcomes = self.outcomes(beliefs, actions)
        return (
            outcomes[observations] if beliefs.ndim == 1 else outcomes[np.arange(len(beliefs)), observations]
        )

    def outcomes(self, beliefs: Floats, actions: Any) -> Floats:
        joint = _by_action(lambda rows, action: rows @ self._moves[action], beliefs, actions)
        return joint.reshape(*beliefs.shape[:-1], -1, beliefs.shape[-1])


def _normalised(joint: Floats, otherwise: Floats) -> Floats:
    totals = joint.sum(axis=-1, keepdims=True)
    return joint / totals if totals.all() else np.divide(joint, totals, otherwise.copy(), where=totals > 0)


def _by_action(product: Callable[[Floats, int], Floats], beliefs: Floats, actions: Any) -> Floats:
    if np.ndim(actions) == 0:
        return product(beliefs, actions)
    products = np.empty((len(beliefs), product(beliefs[:0], 0).shape[1]))
    for action in np.unique(actions):
        rows = actions == action
        products[rows] = product(beliefs[rows], action)
    return products

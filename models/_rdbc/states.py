"""Choosing each class's number of states by cross-validated likelihood."""

from collections.abc import Callable, Sequence

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls.models._em.loop import EM, Fit

CANDIDATES = (1, 2, 3, 4, 6, 8, 12, 16)
_FOLDS = 3
_PATIENCE = 3  # dependence such as parity may pay only after a few more states


def choose_states(
    masses: Floats,
    prepare: Callable[[Floats], EM],
    run: Callable[[EM, Sequence[int]], Fit],
    random: np.random.Generator,
) -> list[int]:
    """Return the states of each class.

    `prepare` sets up EM on rows of the given masses (rows, classes + 1), and `run(em, states)` fits.
    """
    parts = [part for part in _folds(masses, random) if part.any() and (part < masses).any()]
    folds = [(prepare(np.maximum(masses - part, 0)), prepare(part)) for part in parts]
    classes = masses.shape[1] - 1
    scores = np.full((len(CANDIDATES), classes), -np.inf)
    for tried, count in enumerate(CANDIDATES):
        scores[tried] = 0
        for kept, held_out in folds:
            scores[tried] += held_out.log_likelihoods(run(kept, [count] * classes).parameters)
        if tried - scores.argmax(axis=0).max() >= _PATIENCE:
            break
    return [CANDIDATES[best] for best in scores.argmax(axis=0)]


def _folds(masses: Floats, random: np.random.Generator) -> Floats:
    """Split masses into folds case by case, since one row may stand for many: (folds, rows, classes)."""
    cases = np.ceil(masses).astype(np.int64)
    dealt = random.multinomial(cases, np.full(_FOLDS, 1 / _FOLDS))
    return np.moveaxis(dealt, -1, 0) / np.maximum(cases, 1) * masses

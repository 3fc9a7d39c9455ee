"""Distillation (Buciluǎ, Caruana and Niculescu-Mizil 2006): an RDBC learns from a teacher's imagined cases.

Many states overfit a few real rows, and cannot overfit these. But where the cases really are a mixture that
the teacher's regressions and trees fail to see, a plain fit is the better one, and held-out cases say so.
"""

from dataclasses import replace

import numpy as np

from pomdpcls._tables.cases import Cases
from pomdpcls._tables.frequencies import is_exact
from pomdpcls.models._rdbc.fitted import Fitted
from pomdpcls.models._rdbc.options import TrainingOptions, state_counts
from pomdpcls.models._rdbc.sequences import Table
from pomdpcls.models._rdbc.training import Trainer
from pomdpcls.models._rdbc.tuning import emphasised
from pomdpcls.models._smoothed.lesson import Lesson

_ROWS, _MOST_CELLS = 40_000, 4_000_000  # imagined; tuning overfits half as many a little
_EM_ROWS = 3000  # EM only gives tuning its start, so a sample will do
# The standard errors by which the plain fit must beat the teacher, and the cases needed to tell.
_CLEARLY, _LEAST_HELD_OUT = 2.5, 100
_PLAIN_STATES, _PLAIN_SMOOTHING = 8, 3.0  # so few, and so smooth, that real cases can support them


def distilled(options: TrainingOptions, cases: Cases) -> Fitted:
    """Return the distilled model, or a plain Gaussian mixture if that is clearly better."""
    if is_exact(cases.weights.sum()):  # probabilities leave nothing to imagine
        return _trainer(replace(options, fine_tune=0), cases).fitted()
    lesson = Lesson(cases, options.missing, options.random_state)
    plain = replace(
        options,
        states=np.minimum(
            state_counts(options.states, cases.classes) or _PLAIN_STATES, _PLAIN_STATES
        ).tolist(),
        emissions="categorical" if options.missing == "informative" else "gaussian",
        smoothing=_PLAIN_SMOOTHING,
        fine_tune=0,
    )
    if _beats_teacher(plain, lesson):
        return _trainer(plain, cases).fitted()
    imagined = lesson.imagined(min(_ROWS, _MOST_CELLS // len(cases.columns)))[0]
    imagined = replace(imagined, weights=imagined.weights * (len(imagined) / imagined.weights.sum()))
    trainer = Trainer(options, cases.columns, cases.classes, Table.of(imagined), Table.of(cases))
    chances = emphasised(trainer.data.masses)
    sample = trainer.random.multinomial(_EM_ROWS, chances.ravel()).astype(float)
    return trainer.fitted(sample.reshape(chances.shape))


def _trainer(options: TrainingOptions, cases: Cases) -> Trainer:
    return Trainer(options, cases.columns, cases.classes, Table.of(cases))


def _beats_teacher(options: TrainingOptions, lesson: Lesson) -> bool:
    """Compare Brier scores on the teacher's folds, for as long as the plain fit is ahead and in doubt."""
    real, gains = lesson.filled, np.full(len(lesson.filled), np.nan)
    for number, fold in enumerate(fold for fold in lesson.folds if len(fold)):
        held_out = real.take(fold)
        fitted = _trainer(options, real.take(lesson.homes != number)).fitted()
        beliefs, _ = fitted.filtered(enumerate(held_out.values.T), np.ones_like(held_out.labels))
        ours, theirs = (
            ((probabilities - held_out.labels) ** 2).sum(axis=1)
            for probabilities in (beliefs @ fitted.hidden.labels, lesson.held_out_labels(number))
        )
        gains[fold] = theirs - ours
        weights = emphasised(real.masses[seen := ~np.isnan(gains)]).sum(axis=1)
        gain = weights @ gains[seen]
        if gain <= 0:
            break
        if seen.sum() >= _LEAST_HELD_OUT and gain > _CLEARLY * np.linalg.norm(weights * (gains[seen] - gain)):
            return True
    return False

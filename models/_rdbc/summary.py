"""A fitted RDBC in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import aligned, paragraph, per_cent, printable
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.bins import Column
from pomdpcls.models._rdbc.fitted import Fitted

MOST_STATES = 5  # of a class, that are shown


class Profile(NamedTuple):
    """A class and its commonest states."""

    label: Any
    share: float  # of all the cases
    size: int  # of all its states
    states: Indices
    shares: Floats  # of the class
    results: Floats  # (columns, 1 + states, results) in the whole class, and then in each state

    @property
    def title(self) -> str:
        """Its name, share and size."""
        states = f"{self.size} state{'s' * (self.size > 1)}"
        shown = f", of which these are the {len(self.states)} commonest" * (len(self.states) < self.size)
        return f"{printable(self.label)}: {per_cent(self.share)} of cases, in {states}{shown}"

    @property
    def headings(self) -> list[str]:
        """What its results are for."""
        states = zip(self.states, self.shares, strict=True)
        return ["all", *(f"state {n + 1} ({per_cent(share)})" for n, share in states)]


def profiles(fitted: Fitted) -> Iterator[Profile]:
    """Yield each class. In a chain, shares are those after a first test."""
    start, transitions, emissions, labels = fitted.hidden
    arrived = np.tile(start, (len(emissions), 1)) if transitions is None else start @ transitions
    for label, members in zip(fitted.classes, labels.T > 0, strict=True):
        weights, own = arrived[:, members] / (start @ members), emissions[:, members]
        shares = weights.mean(axis=0)
        states = np.argsort(-shares, kind="stable")[:MOST_STATES]
        results = np.concatenate([weights[:, None] @ own, own[:, states]], axis=1)
        yield Profile(label, start @ members, len(shares), states, shares[states], results)


def progress_in_words(history: Floats) -> str:
    """Say how EM went."""
    if len(history) < 2:
        return "EM needed no second iteration."
    return (
        f"In {len(history)} iterations EM raised its objective from {history[0]:.4g} to {history[-1]:.4g} "
        f"a case; the last added {history[-1] - history[-2]:.1g}."
    )


def summary(fitted: Fitted) -> str:
    """Return the text."""
    form = "mixture" if fitted.hidden.transitions is None else "chain"
    parts = [
        paragraph(f"An RDBC {form} over {len(fitted.columns)} tests. {progress_in_words(fitted.history)}")
    ]
    for profile in profiles(fitted):
        rows = [
            [column.name, *(_typical(column, probabilities[: column.size]) for probabilities in results)]
            for column, results in zip(fitted.columns, profile.results, strict=True)
        ]
        parts.append(f"{profile.title}\n{aligned([['', *profile.headings], *rows], range(len(rows[0])))}")
    note = (
        "A cell gives the likeliest category, or the narrowest run of bins that holds half of the results, "
        "with its chance. States are the model's own device: another seed finds others, and they are not "
        "kinds of disease."
    )
    return "\n\n".join([*parts, paragraph(note)])


def _typical(column: Column, probabilities: Floats) -> str:
    sums = np.append(0, probabilities.cumsum())
    for length in range(1, column.size + 1):
        masses = sums[length:] - sums[:-length]
        if masses.max() >= 0.5 or column.categories:
            break
    words = column.describe(range(first := int(masses.argmax()), first + length))
    words = words.replace(column.name, "x", 1).removeprefix("x = ").removeprefix("x ")
    return f"{words} ({per_cent(masses.max())})"

"""Classes and categories in an order that owes nothing to their names.

Random draws and ties follow that order, so a table with other names gives the same model and policy.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls._tables.bins import Column
from pomdpcls._tables.cases import Cases
from pomdpcls.models._forms import BeliefForm, CaseForm, HiddenStates, Origin


class Ordering(NamedTuple):
    """The old position of each class and of each result."""

    classes: Indices
    results: dict[int, Indices]  # for each column of categories

    @classmethod
    def of(cls, cases: Cases) -> Self:
        """Put the rarest class first. Among equals the results decide, and last of all the first row."""
        masses, numeric = cases.masses, (n for n, c in enumerate(cases.columns) if not c.categories)
        keys = np.vstack([masses.sum(axis=0), *(cases.codes[:, n] @ masses for n in numeric)])
        classes = _ranked(keys.T, (masses > 0).argmax(axis=0))
        return cls.given(classes, CaseForm(cases, False), cases.columns)

    @classmethod
    def given(cls, classes: Indices, form: CaseForm | BeliefForm, columns: Sequence[Column]) -> Self:
        """Take this order of the classes, and rank categories by their mix of them."""
        results = {}
        for position, size in ((n, len(c.categories)) for n, c in enumerate(columns) if c.categories):
            if isinstance(form, CaseForm):
                codes, firsts = form.cases.codes[:, position].clip(-1) + 1, np.full(size + 1, len(form.cases))
                joint = sum_by(codes, form.cases.masses, size + 1)[1:]
                np.minimum.at(firsts, codes, np.arange(len(codes)))
            else:
                joint = form.filter.outcomes(form.hidden.start, position)[:size] @ form.hidden.labels
                firsts = np.arange(size + 1)
            totals = joint.sum(axis=1, keepdims=True)
            keys = np.hstack([joint[:, classes] / np.maximum(totals, 1e-300), totals])
            results[position] = _ranked(keys, firsts[1:])
        return cls(classes, results)

    @property
    def changes(self) -> bool:
        """Whether anything moves."""
        return any((np.diff(order) < 0).any() for order in (self.classes, *self.results.values()))

    def undone(self) -> "Ordering":
        """Return the ordering that puts everything back."""
        return Ordering(self.classes.argsort(), {n: order.argsort() for n, order in self.results.items()})

    def labels(self, classes: Sequence[Any]) -> tuple[Any, ...]:
        """Reorder anything that is listed by class."""
        return tuple(classes[position] for position in self.classes)

    def columns(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Reorder each column's categories."""
        changed = list(columns)
        for n, order in self.results.items():
            changed[n] = replace(columns[n], categories=tuple(columns[n].categories[code] for code in order))
        return tuple(changed)

    def slots(self, column: int, length: int) -> Indices:
        """Return the index for an axis of one column's results, which padding may follow."""
        order = self.results.get(column, np.arange(0))
        return np.append(order, np.arange(len(order), length))

    def cases(self, cases: Cases) -> Cases:
        """Reorder cases' classes and categories. The rows stay where they are."""
        ordered = copy.copy(cases)  # `replace` would bin every value again
        vars(ordered).update(
            classes=self.labels(cases.classes), labels=cases.labels.take(self.classes, axis=1)
        )
        if not self.results:
            return ordered
        values = cases.values.copy()
        for n, order in self.results.items():
            known = cases.codes[:, n] >= 0
            values[known, n] = order.argsort()[cases.codes[known, n]]
        return replace(ordered, columns=self.columns(cases.columns), values=values)

    def origin(self, origin: Origin) -> Origin:
        """Reorder the real cases behind a model's."""
        real = self.cases(origin.cases)
        filled = real if origin.filled is origin.cases else self.cases(origin.filled)
        return origin._replace(cases=real, filled=filled)

    def states(self, labels: Floats) -> Indices:
        """Return the old position of each hidden state, when they are sorted by their likeliest class."""
        return labels[:, self.classes].argmax(axis=1).argsort(kind="stable")

    def hidden(self, hidden: HiddenStates) -> HiddenStates:
        """Reorder hidden states' classes and results, and the states themselves."""
        labels, width = hidden.labels[:, self.classes], hidden.emissions.shape[2]
        states = self.states(hidden.labels)
        emissions = [table[np.ix_(states, self.slots(n, width))] for n, table in enumerate(hidden.emissions)]
        moves = None if hidden.transitions is None else hidden.transitions[:, states[:, None], states]
        return HiddenStates(hidden.start[states], moves, np.array(emissions), labels[states])


def _ranked(keys: Floats, firsts: Indices) -> Indices:
    """Sort rows of keys, in few enough digits that the order of a sum makes no difference."""
    return np.lexsort([firsts, *keys.T[::-1].astype(np.float32)])

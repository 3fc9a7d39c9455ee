"""A fitted RDBC on NumPy alone: beliefs and likelihoods, expected results, and new cases."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from pomdpcls._base.arrays import Floats, Indices, draw
from pomdpcls._tables.bins import Column
from pomdpcls.models._em.emissions import floored_log
from pomdpcls.models._em.normals import Normal
from pomdpcls.models._forms import Gaps, HiddenStates
from pomdpcls.models._ordering import Ordering
from pomdpcls.models._rdbc.ranges import Ranges

Steps = Iterable[tuple[int, Floats]]  # columns as they are read, with what `Column.values` gives for each row


class Fitted(NamedTuple):
    """What training gives, and what a file holds."""

    columns: tuple[Column, ...]
    classes: tuple[Any, ...]
    hidden: HiddenStates  # a Gaussian column has its bins' probabilities here, for planners
    history: Floats  # (iterations,) EM's objective per case
    ranges: Ranges
    normals: Mapping[int, Normal]  # by column
    gaps: Gaps | None

    def reordered(self, ordering: Ordering) -> "Fitted":
        """Return the model with its classes, and so its states, and its categories in another order."""
        states = ordering.states(self.hidden.labels)
        return self._replace(
            columns=ordering.columns(self.columns),
            classes=ordering.labels(self.classes),
            hidden=ordering.hidden(self.hidden),
            normals={position: normal.take(states) for position, normal in self.normals.items()},
            gaps=self.gaps and self.gaps._replace(probabilities=self.gaps.probabilities[:, states]),
        )

    def filtered(self, steps: Steps, labels: Floats) -> tuple[Floats, Floats]:
        """Return each row's belief after the steps, and the log-likelihood of its results and class.

        `labels` (rows, classes) is 1 for each class that a row may have. This is `BayesFilter` in logarithms,
        since densities have no bounds.
        """
        start, transitions, _, owners = self.hidden
        with np.errstate(divide="ignore"):
            logs = np.log(labels @ owners.T * start)
            for position, values in steps:
                if transitions is not None:
                    moves, top = self.columns[position].codes(values) >= 0, logs.max(axis=1, keepdims=True)
                    logs = np.where(
                        moves[:, None], np.log(np.exp(logs - top) @ transitions[position]) + top, logs
                    )
                logs += self._evidence(position, values)
        return softmax(logs, axis=1), logsumexp(logs, axis=1)

    def _evidence(self, position: int, values: Floats) -> Floats:
        """Return each value's log-likelihood in each state: 0 for a new category or a silent gap."""
        codes, emissions = self.columns[position].codes(values), self.hidden.emissions[position]
        normal = self.normals.get(position)
        logs = floored_log(emissions).T[codes.clip(0)] if normal is None else normal.log_densities(values)
        logs[codes < 0] = 0
        if self.gaps and self.gaps.informative and (absent := self.gaps.probabilities[position]).any():
            logs += floored_log(np.where(np.isnan(values)[:, None], absent, 1 - absent))
        return logs

    def means(self, position: int) -> Floats:
        """Return a numeric column's mean in each state."""
        if position in self.normals:
            return self.normals[position].expectations()
        return self.hidden.emissions[position] @ self.ranges.values[position, 1]

    def expected(self, position: int, beliefs: Floats) -> Any:
        """Return a column's mean at each belief, or its likeliest result if it has only a few."""
        column, transitions = self.columns[position], self.hidden.transitions
        beliefs = beliefs if transitions is None else beliefs @ transitions[position]
        if position in self.normals or not (few := column.categories or column.levels):
            return (
                beliefs @ self.means(position) if column.kind == "number" else np.full(len(beliefs), np.nan)
            )
        return np.array(few)[(beliefs @ self.hidden.emissions[position]).argmax(axis=1)]

    def drawn(self, size: int, random: np.random.Generator) -> tuple[list[Any], Indices]:
        """Draw each column's results, from left to right, and the cases' classes."""
        start, transitions, emissions, labels = self.hidden
        states, table = random.choice(len(start), size, p=start), []
        for position, column in enumerate(self.columns):
            if transitions is not None:
                states = draw(transitions[position, states], random)
            if position in self.normals:
                numbers = self.normals[position].drawn(states, random).clip(*column.credible)
                table.append(self.ranges.rounded(position, numbers))
                continue
            codes = draw(emissions[position, states], random)
            if few := column.categories or column.levels:
                table.append(np.array(few)[codes])
            else:
                table.append(self.ranges.drawn(position, codes, random) if column.edges else codes * np.nan)
        return table, labels.argmax(axis=1)[states]

    def free_parameters(self) -> int:
        """Count the numbers that were fitted. A chain's start is counted, though on a table it is fixed."""
        counts, states = self.hidden.labels.sum(axis=0), len(self.hidden.start)
        each = sum(2 if n in self.normals else column.size - 1 for n, column in enumerate(self.columns))
        if self.gaps and self.gaps.informative:
            each += int(np.count_nonzero(np.ptp(self.gaps.probabilities, axis=1)))
        moves = 0 if self.hidden.transitions is None else len(self.columns) * (counts @ (counts - 1))
        warps = sum(bool(normal.warp.scale) for normal in self.normals.values())
        return int(states - 1 + states * each + moves + 2 * warps)

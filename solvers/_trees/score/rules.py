"""When a score stops: for each class, the lead that ends the testing, and the verdict then.

The model's cases say when it pays to stop. The verdict is the one that is cheapest under the probabilities
that the score itself gives, as nearly as a rule on the lead can say that, so that the two tell one story.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices, sum_by
from pomdpcls._policies.stages import NEVER, Points, leads

_TIE = 1e-9  # of a cost


class Rules:
    """The best rules for rows with these totals, shares and verdicts' costs."""

    def __init__(
        self,
        totals: Points,
        shares: Floats,
        costs: Floats,
        rule_cost: float,
        risks: Callable[[Points], Floats],
        directed: Sequence[int] = (),
    ) -> None:
        """A rule that stops early must save `rule_cost`. `risks` prices the verdicts as the score would.

        A `directed` class's lead gives its own verdict, and no other lead does: its points can only help it.
        """
        (self._leaders, self._leads), self.shares, self._costs = leads(totals), shares, costs
        self._rule_cost, classes = rule_cost, totals.shape[1]
        self._shape = classes, int(self._leads.max()) + 2
        self._cells = np.ravel_multi_index((self._leaders, self._leads), self._shape)
        # Each cell also has a slight made-up row, so that a lead which no row has gets its verdict too.
        made_up = np.eye(classes, dtype=np.int64)[:, None] * np.arange(self._shape[1])[:, None]
        self._risks = self._by_cell(risks(totals) * shares[:, None]) + 0.01 * shares.mean() * risks(made_up)
        leaders, _, verdicts = np.indices(self._risks.shape)
        self._barred = (leaders != verdicts) & (np.isin(leaders, directed) | np.isin(verdicts, directed))

    def deciding(self) -> tuple[Points, Indices, Floats]:
        """Return margins, verdicts and each row's cost when all must stop."""
        (classes, _, verdicts), options = self._risks.shape, []
        for rest in (0, 1, *range(classes, verdicts)):  # the verdict for the rows that no rule stops
            savings = self._risks[..., [rest]] - self._risks
            savings[abs(savings) <= _TIE * self._risks[..., [rest]]] = 0
            margins, chosen, saved = _best_rules(
                np.where(self._barred, -np.inf, _from_each_lead(savings)), 0.0
            )
            options.append((self._risks[..., rest].sum() - saved, margins, np.append(chosen, rest)))
        least = max(min(risk for risk, _, _ in options), 0.0)  # rounding can take a risk of 0 below it
        _, margins, chosen = next(option for option in options if option[0] <= least * (1 + _TIE))
        stops = self._leads >= margins[self._leaders]
        return margins, chosen, self._costs[np.arange(len(stops)), chosen[np.where(stops, self._leaders, -1)]]

    def stopping(self, ahead: Floats, present: Bools) -> tuple[Points, Indices, Floats]:
        """Return margins, verdicts and each row's cost, if going on costs it `ahead`."""
        savings = (ahead[:, None] - self._costs) * (self.shares * present)[:, None]
        dearer = self._risks > self._risks.min(axis=2, keepdims=True) * (1 + _TIE)
        from_here = np.where(
            _from_each_lead(dearer | self._barred), -np.inf, _from_each_lead(self._by_cell(savings))
        )
        margins, verdicts, _ = _best_rules(from_here, self._rule_cost + _TIE * np.abs(savings).sum())
        stops = present & (self._leads >= margins[self._leaders])
        costs = np.where(stops, self._costs[np.arange(len(ahead)), verdicts[self._leaders]], ahead)
        return margins, np.append(verdicts, 0), costs

    def _by_cell(self, amounts: Floats) -> Floats:
        """Sum (rows, verdicts) into (leaders, leads, verdicts)."""
        return sum_by(self._cells, amounts, math.prod(self._shape)).reshape(*self._shape, -1)


def _from_each_lead(cells: np.ndarray) -> Floats:
    return np.cumsum(cells[:, ::-1], axis=1)[:, ::-1]


def _best_rules(savings: Floats, least: float) -> tuple[Points, Indices, float]:
    """Return each leader's best margin and verdict, if they save more than `least`, and the sum saved."""
    flat = savings.reshape(len(savings), -1)
    margins, verdicts = np.divmod(flat.argmax(axis=1), savings.shape[2])
    pays = flat.max(axis=1) > least
    return np.where(pays, margins, NEVER), verdicts, float(flat.max(axis=1)[pays].sum())

"""When a score stops: for each class, the lead that ends the testing, and the verdict then."""

import math

import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices, sum_by
from pomdpcls._policies.score import NEVER, Points, leads


class Rules:
    """The best rules for rows with these totals, shares and verdicts' costs. Each must save `rule_cost`."""

    def __init__(self, totals: Points, shares: Floats, costs: Floats, rule_cost: float) -> None:
        (self._leaders, self._leads), self.shares, self._costs = leads(totals), shares, costs
        self._rule_cost = rule_cost
        self._shape = totals.shape[1], int(self._leads.max()) + 2
        self._cells = np.ravel_multi_index((self._leaders, self._leads), self._shape)

    def deciding(self) -> tuple[Points, Indices, Floats]:
        """Return margins, verdicts and each row's cost when all must stop."""
        classes, verdicts = self._shape[0], self._costs.shape[1]
        everyone, options = np.ones(len(self._costs), bool), []
        for verdict in (0, 1, *range(classes, verdicts)):  # for the rows that no rule stops
            margins, chosen, costs = self.stopping(self._costs[:, verdict], everyone)
            options.append((margins, np.append(chosen[:-1], verdict), costs))
        return min(options, key=lambda option: self.shares @ option[2])

    def stopping(self, ahead: Floats, present: Bools) -> tuple[Points, Indices, Floats]:
        """Return margins, verdicts and each row's cost, if going on costs it `ahead`."""
        savings = (ahead[:, None] - self._costs) * (self.shares * present)[:, None]
        cells = sum_by(self._cells, savings, math.prod(self._shape)).reshape(*self._shape, -1)
        from_here = np.cumsum(cells[:, ::-1], axis=1)[:, ::-1].reshape(len(cells), -1)
        best = from_here.argmax(axis=1)
        margins, verdicts = np.divmod(best, cells.shape[2])
        margins[from_here.max(axis=1) <= self._rule_cost + 1e-9 * np.abs(savings).sum()] = NEVER
        stops = present & (self._leads >= margins[self._leaders])
        costs = np.where(stops, self._costs[np.arange(len(ahead)), verdicts[self._leaders]], ahead)
        return margins, np.append(verdicts, 0), costs

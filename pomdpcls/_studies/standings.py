"""How some protocols stand, by money and by health."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pomdpcls._base import InputError
from pomdpcls._costs.net import past_capacity
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._studies.accounts import Accounts, Population
from pomdpcls._studies.increments import increments
from pomdpcls._studies.information import uncertainty
from pomdpcls._studies.ranges import Quantity, with_counted

_WORTHS = 41  # at which acceptability is given


@dataclass(frozen=True, eq=False, repr=False)
class Standings:
    """`Assessment` explains these."""

    strategies: pd.DataFrame
    acceptability: pd.DataFrame
    evpi: float
    evppi: pd.Series
    policies: Mapping[str, Policy]
    evaluations: Mapping[str, Evaluation]
    costs: CostSpec
    solutions: Mapping[str, Solution]  # of those that were planned
    _figures: Sequence[Quantity]

    @property
    def chosen(self) -> str:
        """The efficient strategy with the highest net benefit at the costs' worth."""
        return str(self.strategies["net_benefit"][self.strategies["efficient"]].idxmax())

    def __repr__(self) -> str:
        return self.strategies[["cost", "effect", "efficient", "icer", "dominance"]].to_string()


def is_doubted(found: Standings) -> bool:
    """Tell whether anything was drawn: a figure in doubt, or the cases."""
    return not found.evppi.empty


def figures_of(found: Standings) -> Sequence[Quantity]:
    """Return the figures in doubt."""
    return found._figures  # noqa: SLF001


def span_of(worth: Sequence[float] | None, costs: CostSpec) -> tuple[float, float]:
    """Return the range of worth: by default from 0 to five times the costs' own.

    It is widened to hold that one, or an ICER could pass over the protocols between.
    """
    if not costs.effects:
        raise InputError("the costs have no [effects] table, which says what outcomes and tests do to health")
    try:
        low, high = map(float, (0, 5 * costs.effects["worth"]) if worth is None else worth)
    except (TypeError, ValueError):
        low = high = np.nan
    if not 0 <= low <= high < np.inf:
        raise InputError(
            f"the range of worth must be two rising numbers from 0 up, as 0 to 200000, not {worth!r}"
        )
    return min(low, costs.effects["worth"]), max(high, costs.effects["worth"])


def appraised(
    policies: Mapping[str, Policy],
    scores: Mapping[str, Evaluation],
    accounts: Accounts,
    costs: CostSpec,
    span: tuple[float, float],
    seed: int,
    solutions: Mapping[str, Solution],
) -> Standings:
    """Set protocols side by side. The accounts have them in the same order.

    One that was planned within the capacity counts as within it, whatever chance does in other cases.
    """
    worth = costs.effects["worth"]
    table = pd.DataFrame(
        [(s.money, s.effect) for s in scores.values()], pd.Index([*scores], name="name"), ["cost", "effect"]
    )
    table["planned"] = table.index.isin([*solutions])
    fits = [not past_capacity(costs, score.usage) for score in scores.values()]
    table["within_capacity"] = within = table["planned"] | np.array(fits)
    ranked = table[within | ~within.any()]
    table = table.join(increments(ranked["cost"], ranked["effect"]).reindex(table.index))
    table["efficient"] = table["efficient"].eq(True)
    table["beaten_by"] = [rivals if isinstance(rivals, tuple) else () for rivals in table["beaten_by"]]
    worths = np.union1d(np.linspace(*span, _WORTHS), [worth])
    doubt = uncertainty(accounts, [*scores], table.index.isin(ranked.index), worths, worth, seed)
    table = table.assign(net_benefit=worth * table["effect"] - table["cost"]).join(doubt.intervals)
    table = table.sort_values("cost", kind="stable")
    return Standings(
        table,
        doubt.acceptability[table.index],
        doubt.evpi,
        doubt.evppi,
        policies,
        scores,
        costs,
        solutions,
        accounts.figures,
    )


def appraised_on_cases(
    policies: Mapping[str, Policy], scores: Mapping[str, Evaluation], costs: CostSpec
) -> Standings:
    """Set protocols side by side that have been scored on the same cases, whose chance is the only doubt."""
    population = Population.of_cases([score._cases for score in scores.values()])  # noqa: SLF001
    accounts = Accounts(population, with_counted([], population.shares))
    return appraised(policies, scores, accounts, costs, span_of(None, costs), 0, {})

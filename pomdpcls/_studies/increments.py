"""Incremental cost-effectiveness: which strategies are efficient, and what each step up costs."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._policies.policy import Solution

_ROUNDING = 1e-12  # of a cost or an effect, within which two are the same


def increments(costs: pd.Series, effects: pd.Series) -> pd.DataFrame:
    """Return, cheapest first, whether each strategy is `efficient`, its `icer`, and any `dominance`.

    Dominance is "plain" where one that is listed in `beaten_by` costs no more and does no less, "extended"
    where a mixture of two does, and "equal" where an earlier one has the same figures.
    """
    slack = [_ROUNDING * float(part.abs().max()) for part in (costs, effects)]

    def step(first: Any, second: Any) -> tuple[float, float]:
        changes = (part[second] - part[first] for part in (costs, effects))
        cost, effect = (change * (abs(change) > least) for change, least in zip(changes, slack, strict=True))
        return cost, effect

    beaten: dict[Any, tuple[str, tuple[Any, ...]]] = {}
    for (place, name), (earlier, other) in itertools.permutations(enumerate(costs.index), 2):
        cost, effect = step(other, name)
        if cost >= 0 >= effect and (cost or effect or earlier < place):
            beaten[name] = max(
                beaten.get(name, ("", ())),
                ("plain" if cost or effect else "equal", (other,)),
                key=lambda way: way[0],
            )
    order, hull = costs.sort_values(kind="stable").index, list[Any]()
    for name in (name for name in order if name not in beaten):
        while len(hull) > 1 and np.divide(*step(*hull[-2:])) > np.divide(*step(hull[-1], name)) * (1 + 1e-9):
            hull.pop()
        hull.append(name)
    for name in (name for name in order if name not in hull):
        below = [other for other in hull if step(other, name)[0] >= 0]
        if name not in beaten:
            beaten[name] = "extended", (below[-1], hull[len(below)])
        elif step(below[-1], name)[1] <= 0:  # an efficient one is the one to name
            beaten[name] = beaten[name][0], (below[-1],)
    table = pd.DataFrame({"efficient": order.isin(hull)}, order)
    table["icer"] = pd.Series({b: np.divide(*step(a, b)) for a, b in itertools.pairwise(hull)}, dtype=float)
    table["dominance"] = pd.Series([beaten.get(name, (None,))[0] for name in order], order, object)
    return table.assign(beaten_by=[beaten.get(name, ("", ()))[1] for name in order])


class Planned(NamedTuple):
    """A protocol, with the worth that it was planned for, and its means where it was planned."""

    solution: Solution
    worth: float
    cost: float
    effect: float


def efficient_plans(
    plan: Callable[[float], Planned], worths: Sequence[float], most: int
) -> tuple[list[Planned], bool]:
    """Plan at some rising worths, and then wherever two neighbours tie (Aneja and Nair 1979).

    A better protocol there splits the span, and none proves that an exact solver has no other in it. Return
    what was found, and whether the search ended within so many plans.
    """
    found = [plan(worth) for worth in worths]
    pending = list(itertools.pairwise(found))
    for _ in range(most - len(found)):
        pending = [
            (a, b) for a, b in pending if b.effect - a.effect > _ROUNDING * abs(b.effect) and b.cost > a.cost
        ]
        if not pending:
            break
        below, above = pending.pop(0)
        tie = float(
            np.clip((above.cost - below.cost) / (above.effect - below.effect), below.worth, above.worth)
        )
        new = plan(tie)
        least = min(own.cost - tie * own.effect for own in (below, above))
        if new.cost - tie * new.effect < least - 10 * _ROUNDING * (abs(new.cost) + abs(tie * new.effect)):
            found.append(new)
            pending += [(below, new), (new, above)]
    return found, not pending

"""An assessment in words and rows, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pomdpcls._base import and_list, exact_per_cent, money, rough
from pomdpcls._costs.net import unit_of
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._show.blocks import Block, Tabulation, drawn_chance, health, span
from pomdpcls._show.scarcity import capacity_lines
from pomdpcls._studies.standings import Standings, is_doubted

_MOST_TESTS, _MOST_DOUBTS = 6, 12  # that are named
_LEAST_PART = 1e-3  # of the EVPI: a smaller part rests on a handful of draws
_DOMINANCE = {"plain": "dominated by {}", "extended": "dominated by a mix of {}", "equal": "the same as {}"}


def conclusion(found: Standings) -> str:
    """Say which protocol is the best at the costs' worth, how surely, and how it stands to written ones."""
    table, worth, best = found.strategies, found.costs.effects["worth"], found.chosen
    own = table.loc[best]
    sentences = [
        f"At {rough(worth)} a {unit_of(found.costs)}, {best} is the best of these: it costs "
        f"{money(own.cost)} a case, for an effect of {health(own.effect)}."
    ]
    if is_doubted(found) and len(table) > 1:
        chance = drawn_chance(found.acceptability.loc[worth, best])
        sentences.append(f"The probability that it is the best is {chance}.")
    for name, rival in table[~table["planned"]].drop(best, errors="ignore").iterrows():
        cost, effect = own.cost - rival.cost, own.effect - rival.effect
        sentences.append(
            f"Against {name} it costs {money(abs(cost))} {'more' if cost > 0 else 'less'}, and "
            f"{'gains' if effect >= 0 else 'loses'} {health(abs(effect))}."
        )
    return " ".join(sentences)


def icer_table(found: Standings) -> Iterator[Block]:
    """Yield the strategies, the cheapest first, and then what each does."""
    rows = [
        [
            name,
            money(row.cost),
            health(row.effect),
            "" if pd.isna(row.icer) else rough(row.icer),
            _standing(row),
        ]
        for name, row in found.strategies.iterrows()
    ]
    note = (
        f"Figures are per case. An ICER is what each further {unit_of(found.costs)} costs, against the "
        "efficient strategy above."
    )
    yield Tabulation([["strategy", "cost", "effect", "ICER", "standing"], *rows], (0, 4), below=note)
    yield _conduct(found)
    for name, score in found.evaluations.items():
        if broken := [rule for rule, cases in score.breaches.items() if cases.any()]:
            yield f"Warning: {name} breaks what the rules demand: {and_list(broken)}."
    if found.chosen in found.solutions and (lines := list(capacity_lines(found.solutions[found.chosen]))):
        yield f"Where {found.chosen} was planned: {' '.join(lines)}"


def intervals(found: Standings) -> Tabulation:
    """Return the ranges that hold 95% of the draws."""
    rows = [
        [name, span((row.cost_low, row.cost_high)), span((row.effect_low, row.effect_high), health)]
        for name, row in found.strategies.iterrows()
    ]
    note = "The strategies move together, so these overlap even where the choice is sure."
    return Tabulation([["95% of draws", "cost", "effect"], *rows], below=note)


def information(found: Standings) -> Iterator[Block]:
    """Yield the value of perfect information, and its parts."""
    text = f"Perfect information would be worth {money(found.evpi)} a case (EVPI)."
    if not is_doubted(found):
        yield "No figure is in doubt. Give a study's counts or ranges, to see how sure the choice is."
    elif (parts := found.evppi[found.evppi > _LEAST_PART * found.evpi]).empty:
        yield f"{text} No one figure would change the choice by itself." if found.evpi else text
    else:
        rows = [[name, money(value)] for name, value in parts[:_MOST_DOUBTS].items()]
        note = (
            "A study cannot be worth more than its figure's value, times the cases that the choice will "
            "affect. The parts need not add up."
        )
        yield Tabulation([["knowing exactly the", "is worth"], *rows], above=text, below=note)


def _conduct(found: Standings) -> Tabulation:
    """Return how many of the rarest class each strategy finds, and with which tests."""
    sizes = found.evaluations[found.chosen].confusion.sum(axis=1).rename(found.costs.priced_class)
    rows = [
        ["strategy", f"{(rarest := sizes[sizes > 0].idxmin())} found", "share of cases that get each test"]
    ]
    for name in found.strategies.index:
        score = found.evaluations[name]
        sensitivity = score.rates["sensitivity"].rename(found.costs.priced_class)[rarest]
        rows.append([name, exact_per_cent(sensitivity), _tests(score)])
    return Tabulation(rows, (0, 2))


def _standing(row: Any) -> str:
    if row.efficient or not row.beaten_by:
        return "efficient" if row.efficient else "over capacity"
    return _DOMINANCE[row.dominance].format(and_list(row.beaten_by))


def _tests(score: Evaluation) -> str:
    used = score.usage[score.usage > 0].sort_values(ascending=False, kind="stable")
    if used.empty:
        verdicts = score.confusion.sum()
        return f"none; decide {verdicts.idxmax()}" if (verdicts > 0).sum() == 1 else "none"
    named = ", ".join(f"{name} {exact_per_cent(share)}" for name, share in used[:_MOST_TESTS].items())
    return f"{named} and {len(used) - _MOST_TESTS} more" if len(used) > _MOST_TESTS else named

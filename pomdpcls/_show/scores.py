"""An evaluation, or two side by side, in words and as figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from pomdpcls._base import and_list, exact_per_cent, money, per_cent, rough
from pomdpcls._costs.net import net_costs, past_capacity, unit_of
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.disparities import disparities
from pomdpcls._policies.evaluation import WAITS, Contrast, Evaluation, figures_under
from pomdpcls._show import validity
from pomdpcls._show.blocks import Block, Tabulation, as_text, health, span
from pomdpcls._show.validity import rate_in_words

_RATES = {"sensitivity": "sensitivity", "specificity": "specificity", "ppv": "PPV", "npv": "NPV"}
_MOST_PARTED = 10  # cases that are printed
_FEW_ERRORS = 5
_NO_VALUE = "(no value)"


class Judgement:
    """A policy's scores, and perhaps a rival's, with any `subgroups` and `kept` columns."""

    def __init__(
        self,
        names: Sequence[str],
        scores: Sequence[Evaluation],
        costs: CostSpec,
        prevalence: Mapping[str, float] | None = None,
        subgroups: pd.Series | None = None,
        kept: pd.DataFrame | None = None,
    ) -> None:
        self.names, self.scores, self.costs, self._prevalence = names, scores, costs, prevalence
        self.score, self._waits, self._kept = scores[0], "wait" in figures_under(costs), kept
        self._contrast = scores[0].against(scores[1]) if len(scores) > 1 else None
        self._column = None if subgroups is None else subgroups.name
        splits = [] if subgroups is None else [score.by(subgroups) for score in scores]
        self._subgroups = {
            name or _NO_VALUE: [split[name] for split in splits] for split in splits[:1] for name in split
        }
        own = {name: scores[0] for name, scores in self._subgroups.items()}
        self._disparities = disparities(own, self.shown) if own else []

    @property
    def shown(self) -> list[Any]:
        """The classes that are worth a column. Of two, the rarer speaks for both."""
        sizes = self.score.confusion.sum(axis=1)
        return [sizes.idxmin()] if len(sizes) == 2 else list(sizes.index)

    def figures(self) -> dict[str, Any]:
        """Return everything as plain data."""
        figures = _figures(self.scores, self.costs)
        figures |= {
            name: getattr(self.score, name).to_dict("records") for name in ("calibration", "decision_curve")
        }
        if self._contrast is not None:
            figures["parted"] = self.parted().to_dict("records")
        if self._subgroups:
            figures["subgroups"] = {
                name: _figures(scores, self.costs) for name, scores in self._subgroups.items()
            }
            keys = "subgroup", "class", "rate", "share", "elsewhere", "p_value"
            figures["worse_subgroups"] = [dict(zip(keys, found, strict=True)) for found in self._disparities]
        return figures

    def parted(self) -> pd.DataFrame:
        """Return the cases on which the verdicts differ, with their rows."""
        assert self._contrast is not None
        parted = self._contrast.parted.round({"difference": 10})
        kept = [] if self._kept is None else [self._kept.loc[parted.index]]
        return pd.concat([parted.index.to_frame(name="row"), *kept, parted], axis=1)

    def text(self) -> str:
        """Return the paragraphs and tables."""
        subgroups, comparison = self.contrasts().values()
        checks = [
            *validity.calibration(self.score, self.shown),
            *validity.decision_curve(self.score, self.shown),
        ]
        return as_text(
            [*self.account(), *checks, *subgroups, *comparison, *self._parted(), *self._few_errors()]
        )

    def account(self, has_cases: bool = True) -> list[Block]:
        """Return what the policy costs and does. Without cases, only its rates and its use of tests."""
        blocks = [self.opening(), *self._rules(), *self._capacity(), self._confusion()] if has_cases else []
        write, corner = (rate_in_words, "with 95% intervals") if has_cases else (_exact_rate, "")
        rates = [
            [label, *(write(row, name) for name in _RATES)] for label, row in self.score.rates.iterrows()
        ]
        blocks.append(Tabulation([[corner, *_RATES.values()], *rates]))
        used = self.score.usage[self.score.usage > 0].sort_values(ascending=False, kind="stable")
        if rows := [[name, per_cent(share)] for name, share in used.items()]:
            blocks.append(Tabulation([["test", "obtained for"], *rows]))
        return blocks

    def contrasts(self) -> dict[str, list[Block]]:
        """Return, by title, how subgroups differ and how the rival does."""
        return {
            "Subgroups": list(self._by_subgroup()) if self._subgroups else [],
            "Against the rival": list(self._comparison(self._contrast)) if self._contrast else [],
        }

    def cautions(self) -> list[str]:
        """Return what a reader must not miss."""
        worse = validity.warnings_of(self._disparities, self._column) if self._disparities else ()
        return [*worse, *self._capacity(), *self._few_errors()]

    def opening(self) -> str:
        """Say what a case costs, and what it gains."""
        own, lines = self.score, []
        parts = [f"{money(own.test_cost)} in tests", *[f"{money(own.waiting_cost)} in waiting"] * self._waits]
        if self._prevalence:
            shares = and_list([f"{rough(100 * share)}% {label}" for label, share in self._prevalence.items()])
            lines.append(f"The cases are weighted to {shares}; the policy is not planned again.")
        lines.append(
            f"{len(own.case_costs)} cases cost {money(own.money)} each: "
            f"{and_list([*parts, f'{money(own.outcome_cost)} in outcomes'])}."
        )
        lines.append(f"The 95% interval of that cost is {span(own.money_interval)}.")
        if self.costs.effects:
            lines.append(
                f"Their mean effect is {health(own.effect)} ({span(own.effect_interval, health)}). At "
                f"{rough(self.costs.effects['worth'])} a {unit_of(self.costs)}, the net cost is "
                f"{money(own.total_cost)}."
            )
        wait = f" and a mean wait of {rough(own.wait)}" * self._waits
        lines.append(
            f"Accuracy is {exact_per_cent(own.accuracy, 1)}, with {own.tests:.2f} tests a case{wait}."
        )
        if own.repetition or own.capped:
            lines.append(
                f"{per_cent(own.repetition)} are repeats; {per_cent(own.capped)} of cases hit the cap."
            )
        return "\n".join(lines)

    def _rules(self) -> Iterator[Block]:
        for name, score in zip(self.names, self.scores, strict=True) if self.costs.rules else ():
            broken, subject = score.breaches, name if self._contrast else "It"
            if not (count := broken.any(axis=1).sum()):
                yield f"{subject} breaks no rule in any of these cases."
                continue
            rows = [[rule, cases.sum(), cases.idxmax()] for rule, cases in broken.items() if cases.any()]
            heading = f"{subject} breaks a rule in {count} of the {len(broken)} cases."
            yield Tabulation([["rule", "cases", "first row"], *rows], above=heading)

    def _capacity(self) -> Iterator[str]:
        for name, score in zip(self.names, self.scores, strict=True):
            for test, most in past_capacity(self.costs, score.usage).items():
                yield (
                    f"{name} gives {test} to {exact_per_cent(score.usage[test], 1)} of these cases, past its "
                    f"capacity of {exact_per_cent(most, 1)}."
                )

    def _confusion(self) -> Tabulation:
        table, digits = self.score.confusion, 1 if self._prevalence else 0
        counts = [[label, *(f"{count:.{digits}f}" for count in row)] for label, row in table.iterrows()]
        return Tabulation([["class \\ verdict", *table.columns], *counts])

    def _by_subgroup(self) -> Iterator[Block]:
        pairs = [(label, rate) for label in self.shown for rate in ("sensitivity", "specificity")]
        heading = [self._column, "cases", *totals_of(self.score, self.costs)]
        if self._contrast:
            heading.append("net difference" if self.costs.effects else "difference")
        rows = [heading + [f"{label} {rate}" for label, rate in pairs]]
        for name, (own, *rivals) in self._subgroups.items():
            cost, *effect = totals_of(own, self.costs).values()
            row = [name, len(own.case_costs), f"{cost} ({span(own.money_interval)})", *effect]
            row += [f"{money(c.difference)} ({span(c.interval)})" for c in map(own.against, rivals)]
            rates = own.rates
            rows.append(row + [rate_in_words(rates.loc[label], rate) for label, rate in pairs])
        yield Tabulation(rows)
        yield from validity.warnings_of(self._disparities, self._column)

    def _comparison(self, contrast: Contrast) -> Iterator[Block]:
        (first, second), (low, high) = self.names, contrast.interval
        heading = ["", *totals_of(self.score, self.costs), "test cost", *["wait"] * self._waits]
        rows = [heading + [f"{label} found" for label in self.score.rates.index]]
        for name, score in zip(self.names, self.scores, strict=True):
            totals, found = totals_of(score, self.costs), score.rates.rename(index=self.costs.priced_class)
            rows.append([name, *totals.values(), money(score.test_cost), *[rough(score.wait)] * self._waits])
            labels = map(self.costs.priced_class, self.score.rates.index)
            rows[-1] += [rate_in_words(row, "sensitivity") for _, row in found.reindex(labels).iterrows()]
        yield Tabulation(rows)
        good, bad, what = "cheaper", "dearer", "difference"
        if self.costs.effects:
            good, bad, what = "better value", "worse value", "difference in net cost"
        finding = good if high < 0 else bad if low > 0 else f"not shown to be {good} or {bad}"
        yield (
            f"{first} is {finding} than {second}: case by case the {what} is "
            f"{money(contrast.difference)}, with a 95% interval of {span(contrast.interval)}. Their "
            f"verdicts part on {len(contrast.parted)} of {len(self.score.case_costs)} cases."
        )

    def _parted(self) -> Iterator[Block]:
        if self._contrast and len(parted := self.parted()):
            widest = (-self._contrast.parted["difference"].abs().to_numpy()).argsort(kind="stable")[
                :_MOST_PARTED
            ]
            cells = [[*row[:-1], money(row[-1])] for row in parted.iloc[widest].itertuples(index=False)]
            more = f"... and {len(parted) - len(cells)} more; -o FILE.csv writes them all."
            heading = [*parted.columns[:-3], *self.names, "difference"]
            yield Tabulation(
                [heading, *cells], range(len(heading) - 1), below=more * (len(parted) > len(cells))
            )

    def _few_errors(self) -> Iterator[str]:
        """Say where the errors are so few that the intervals of cost cannot allow for them."""
        own, sizes, net = self.score, self.score.class_sizes, net_costs(self.costs)
        shares = own.confusion.sum(axis=1) / own.confusion.to_numpy().sum()
        rows = {
            c: [v for v in net.outcomes[net.priced_class(c)].values() if not isinstance(v, str)]
            for c in shares.index
        }
        # Health that no verdict can change is no part of what is at stake.
        floors = {label: min(row) if self.costs.effects else 0.0 for label, row in rows.items()}
        total = own.total_cost - (shares * pd.Series(floors)).sum()
        for label, row in own.rates.dropna(subset="sensitivity").iterrows():
            cases = int(sizes.get(label, 0))
            missed = round(cases * (1 - row.sensitivity))
            dearest = max(rows[label], default=0.0) - floors[label]
            stake = (row.sensitivity - row.sensitivity_low) * shares[label] * dearest
            if missed < _FEW_ERRORS and stake > 0.05 * abs(total):
                yield (
                    f"It missed only {missed} of the {cases} {label} cases, yet the true share may be "
                    f"{exact_per_cent(1 - row.sensitivity_low)}, which would add {money(stake)} a case. "
                    "Intervals of cost rest on the errors that were seen, so they may be too narrow."
                )


def totals_of(score: Evaluation, costs: CostSpec) -> dict[str, str]:
    """Write what a case costs, under its heading, and any effect apart from that."""
    if costs.effects:
        return {"cost": money(score.money), "effect": health(score.effect)}
    return {"total cost": money(score.money)}


def _exact_rate(row: Any, name: str) -> str:
    return exact_per_cent(row[name], 1) if row[name] >= 0 else "never said"


def _figures(scores: Sequence[Evaluation], costs: CostSpec) -> dict[str, Any]:
    own, apart = scores[0], ("money", "effect", "money_interval", "effect_interval") if costs.effects else ()
    figures = own.to_dict() | {name: getattr(own, name) for name in (*WAITS, "total_cost_interval", *apart)}
    figures["cases"] = len(own.case_costs)
    figures["breaches"] = int(own.breaches.any(axis=1).sum())
    figures["breaches_by_rule"] = {rule: int(cases.sum()) for rule, cases in own.breaches.items()}
    table = own.rates.join(own.validation)
    for name in (*_RATES, *validity.MEASURES):
        ends = zip(table[f"{name}_low"], table[f"{name}_high"], strict=True)
        figures |= {
            name: table[name].to_dict(),
            f"{name}_interval": dict(zip(table.index, ends, strict=True)),
        }
    for rival in scores[1:]:
        difference, interval, _ = own.against(rival)
        figures |= {
            "against": _figures([rival], costs),
            "difference": difference,
            "difference_interval": interval,
        }
    return figures

"""An evaluation, or two side by side, in words and as figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from pomdpcls._base import aligned, and_list, exact_per_cent, money, paragraph, per_cent, rough
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.evaluation import WAITS, Contrast, Evaluation, figures_under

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
        prevalence: Mapping[str, float] | None,
        subgroups: pd.Series | None,
        kept: pd.DataFrame,
    ) -> None:
        self._names, self._scores, self._costs, self._prevalence, self._kept = (
            names,
            scores,
            costs,
            prevalence,
            kept,
        )
        self._own, self._waits = scores[0], "wait" in figures_under(costs)
        self._contrast = scores[0].against(scores[1]) if len(scores) > 1 else None
        self._column = None if subgroups is None else subgroups.name
        splits = [] if subgroups is None else [score.by(subgroups) for score in scores]
        self._subgroups = {
            name or _NO_VALUE: [split[name] for split in splits] for split in splits[:1] for name in split
        }

    def figures(self) -> dict[str, Any]:
        """Return everything as plain data."""
        figures = _figures(self._scores) | {"calibration": self._own.calibration.to_dict("records")}
        if self._contrast is not None:
            figures["parted"] = self.parted().to_dict("records")
        if self._subgroups:
            figures["subgroups"] = {name: _figures(scores) for name, scores in self._subgroups.items()}
        return figures

    def parted(self) -> pd.DataFrame:
        """Return the cases on which the verdicts differ, with their rows."""
        assert self._contrast is not None
        parted = self._contrast.parted.round({"difference": 10})
        return pd.concat([parted.index.to_frame(name="row"), self._kept.loc[parted.index], parted], axis=1)

    def text(self) -> str:
        """Return the paragraphs and tables."""
        parts = [
            *self._opening(),
            *self._rules(),
            *self._tables(),
            *self._calibration(),
            *self._by_subgroup(),
        ]
        return "\n\n".join(
            [*parts, *(self._comparison(self._contrast) if self._contrast else ()), *self._caution()]
        )

    def _opening(self) -> Iterator[str]:
        own, lines = self._own, []
        parts = [f"{money(own.test_cost)} in tests", *[f"{money(own.waiting_cost)} in waiting"] * self._waits]
        if self._prevalence:
            shares = and_list([f"{rough(100 * share)}% {label}" for label, share in self._prevalence.items()])
            lines.append(f"The cases are weighted to {shares}; the policy is not planned again.")
        lines.append(
            f"{len(own.case_costs)} cases cost {money(own.total_cost)} each: "
            f"{and_list([*parts, f'{money(own.outcome_cost)} in outcomes'])}."
        )
        lines.append(f"The 95% interval of that cost is {_span(own.total_cost_interval)}.")
        wait = f" and a mean wait of {rough(own.wait)}" * self._waits
        lines.append(
            f"Accuracy is {exact_per_cent(own.accuracy, 1)}, with {own.tests:.2f} tests a case{wait}."
        )
        if own.repetition or own.capped:
            lines.append(
                f"{per_cent(own.repetition)} are repeats; {per_cent(own.capped)} of cases hit the cap."
            )
        yield "\n".join(map(paragraph, lines))

    def _rules(self) -> Iterator[str]:
        for name, score in zip(self._names, self._scores, strict=True) if self._costs.rules else ():
            broken, subject = score.breaches, name if self._contrast else "It"
            if not (count := broken.any(axis=1).sum()):
                yield paragraph(f"{subject} breaks no rule in any of these cases.")
                continue
            rows = [[rule, cases.sum(), cases.idxmax()] for rule, cases in broken.items() if cases.any()]
            heading = paragraph(f"{subject} breaks a rule in {count} of the {len(broken)} cases.")
            yield f"{heading}\n{aligned([['rule', 'cases', 'first row'], *rows])}"

    def _tables(self) -> Iterator[str]:
        own, digits = self._own, 1 if self._prevalence else 0
        counts = [
            [label, *(f"{count:.{digits}f}" for count in row)] for label, row in own.confusion.iterrows()
        ]
        yield aligned([["class \\ verdict", *own.confusion.columns], *counts])
        rates = [[label, *(_rate(row, name) for name in _RATES)] for label, row in own.rates.iterrows()]
        yield aligned([["with 95% intervals", *_RATES.values()], *rates])
        if len(used := own.usage[own.usage > 0].sort_values(ascending=False, kind="stable")):
            yield aligned(
                [["test", "obtained for"], *([name, per_cent(share)] for name, share in used.items())]
            )

    def _calibration(self) -> Iterator[str]:
        table = self._own.calibration
        if table.empty:
            yield "A written protocol gives no probabilities, so there is no calibration to show."
            return
        rows = [
            [
                f"{row['class']}, {row.above:.0%} to {row.at_most:.0%}",
                f"{row.cases:.0f}",
                exact_per_cent(row.predicted, 1),
                _rate(row, "observed"),
            ]
            for _, row in table[table["class"].isin(self._shown)].iterrows()
        ]
        yield aligned([["calibration: probability given", "cases", "predicted", "observed"], *rows])

    def _by_subgroup(self) -> Iterator[str]:
        heading = [self._column, "cases", "total cost", *["difference"] * bool(self._contrast)]
        rows = [
            heading + [f"{label} {word}" for label in self._shown for word in ("sensitivity", "specificity")]
        ]
        for name, (own, *rivals) in self._subgroups.items():
            row = [name, len(own.case_costs), f"{money(own.total_cost)} ({_span(own.total_cost_interval)})"]
            row += [f"{money(c.difference)} ({_span(c.interval)})" for c in map(own.against, rivals)]
            rates = own.rates
            rows.append(
                row
                + [
                    _rate(rates.loc[label], rate)
                    for label in self._shown
                    for rate in ("sensitivity", "specificity")
                ]
            )
        yield from [aligned(rows)] * bool(self._subgroups)

    def _comparison(self, contrast: Contrast) -> Iterator[str]:
        (first, second), (low, high) = self._names, contrast.interval
        rows = [
            [
                "",
                "total cost",
                "test cost",
                *["wait"] * self._waits,
                *(f"{c} found" for c in self._own.rates.index),
            ]
        ]
        for name, score in zip(self._names, self._scores, strict=True):
            found = score.rates.rename(index=self._costs.priced_class)
            rows.append(
                [name, money(score.total_cost), money(score.test_cost), *[rough(score.wait)] * self._waits]
            )
            labels = map(self._costs.priced_class, self._own.rates.index)
            rows[-1] += [_rate(row, "sensitivity") for _, row in found.reindex(labels).iterrows()]
        yield aligned(rows)
        finding = (
            "is cheaper" if high < 0 else "is dearer" if low > 0 else "is not shown to be cheaper or dearer"
        )
        yield paragraph(
            f"{first} {finding} than {second}: case by case the difference is "
            f"{money(contrast.difference)}, with a 95% interval of {_span(contrast.interval)}. Their "
            f"verdicts part on {len(contrast.parted)} of {len(self._own.case_costs)} cases."
        )
        if len(parted := self.parted()):
            shown = parted.iloc[
                (-contrast.parted["difference"].abs().to_numpy()).argsort(kind="stable")[:_MOST_PARTED]
            ]
            cells = [[*row[:-1], money(row[-1])] for row in shown.itertuples(index=False)]
            more = f"\n... and {len(parted) - len(shown)} more; -o FILE.csv writes them all." * (
                len(parted) > len(shown)
            )
            heading = [*parted.columns[:-3], first, second, "difference"]
            yield aligned([heading, *cells], range(len(heading) - 1)) + more

    def _caution(self) -> Iterator[str]:
        """Say where the errors are so few that the intervals of cost cannot allow for them."""
        own, lines, sizes = self._own, [], self._own.class_sizes
        for label, row in own.rates.dropna(subset="sensitivity").iterrows():
            cases = int(sizes.get(label, 0))
            missed = round(cases * (1 - row.sensitivity))
            dearest = [
                c
                for c in self._costs.outcomes[self._costs.priced_class(label)].values()
                if not isinstance(c, str)
            ]
            share = own.confusion.loc[label].sum() / own.confusion.to_numpy().sum()
            stake = (row.sensitivity - row.sensitivity_low) * share * max(dearest, default=0.0)
            if missed < _FEW_ERRORS and stake > 0.05 * abs(own.total_cost):
                lines.append(
                    f"It missed only {missed} of the {cases} {label} cases, yet the true share may be "
                    f"{exact_per_cent(1 - row.sensitivity_low)}, which would add {money(stake)} a case. "
                    "Intervals of cost rest on the errors that were seen, so they may be too narrow."
                )
        yield from map(paragraph, lines)

    @property
    def _shown(self) -> list[Any]:
        """The classes that are worth a column. Of two, the rarer speaks for both."""
        sizes = self._own.confusion.sum(axis=1)
        return [sizes.idxmin()] if len(sizes) == 2 else list(sizes.index)


def _figures(scores: Sequence[Evaluation]) -> dict[str, Any]:
    own, rates = scores[0], scores[0].rates
    figures = own.to_dict() | {name: getattr(own, name) for name in (*WAITS, "total_cost_interval")}
    figures["cases"] = len(own.case_costs)
    figures["breaches"] = int(own.breaches.any(axis=1).sum())
    figures["breaches_by_rule"] = {rule: int(cases.sum()) for rule, cases in own.breaches.items()}
    for name in _RATES:
        ends = zip(rates[f"{name}_low"], rates[f"{name}_high"], strict=True)
        figures |= {
            name: rates[name].to_dict(),
            f"{name}_interval": dict(zip(rates.index, ends, strict=True)),
        }
    for rival in scores[1:]:
        difference, interval, _ = own.against(rival)
        figures |= {"against": _figures([rival]), "difference": difference, "difference_interval": interval}
    return figures


def _span(interval: tuple[float, float]) -> str:
    return "unknown" if pd.isna(interval[0]) else f"{money(interval[0])} to {money(interval[1])}"


def _rate(row: Any, name: str) -> str:
    share, low, high = (exact_per_cent(row[name + suffix]) for suffix in ("", "_low", "_high"))
    return f"{share} ({low[:-1]}–{high[:-1]})" if row[name] >= 0 else "no cases"

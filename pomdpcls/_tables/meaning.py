"""What a column's cells mean: their unit, the results that are possible, labels, and codes for no result."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Bools, Floats
from pomdpcls._tables.columns import MISSING_AMONG_NUMBERS, cell, numbers, parsed, words
from pomdpcls._tables.spellings import bare, positions, spelling

UNBOUNDED = 1e300  # stands for inf in a range, since JSON has no such number
_MOST_NAMED = 8  # labels in a message

Code = float | str


class Meaning(NamedTuple):
    """A column's entry under `[columns]`. Without a `range`, the `labels` list every possible result."""

    unit: str = ""
    range: tuple[float, ...] = ()  # the least and the most that is possible
    codes: tuple[Code, ...] = ()  # all numbers, or all text
    labels: tuple[str, ...] = ()  # one for each code
    missing: tuple[Code, ...] = ()

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Meaning":
        """Return the meaning of a checked entry. The label of a code for no result is one more such code."""
        missing, labels = tuple(map(as_code, entry.get("missing", ()))), entry.get("labels", {})
        kept = [code for code in labels if not cls(missing=missing).is_gap(code)]
        missing += tuple(labels[code] for code in labels if code not in kept)
        numeric = all(isinstance(as_code(code), float) for code in kept)
        codes = tuple(map(as_code, kept) if numeric else kept)
        limits = tuple(entry.get("range", ()))
        return cls(entry.get("unit", ""), limits, codes, tuple(labels[code] for code in kept), missing)

    @property
    def is_numeric(self) -> bool:
        """Whether it says that the results are numbers."""
        return bool(self.range) or any(isinstance(code, float) for code in self.codes)

    @property
    def is_closed(self) -> bool:
        """Whether only the labelled codes are possible."""
        return bool(self.codes) and not self.range

    def is_gap(self, result: Any) -> bool:
        """Tell whether a result is a code for having none."""
        return bare(_spelled(result)) in _keys(self.missing)

    def coded(self, results: Sequence[Any]) -> list[Any]:
        """Return results with each label's code in its place."""
        found = positions(results, self.labels) if self.labels else [None] * len(results)
        return [result if at is None else self.codes[at] for result, at in zip(results, found, strict=True)]

    def label(self, result: Code) -> str:
        """Return a result's label, or "" if it has none."""
        [at] = _places([result], self.codes)
        return "" if at is None else self.labels[at]

    def show(self, result: Code) -> str:
        """Write a result for a reader: its label, or else a number with its unit."""
        return self.label(result) or (result if isinstance(result, str) else self.measured(result))

    def measured(self, number: float) -> str:
        """Write a number with its unit."""
        return f"{number:.10g} {self.unit}".rstrip()

    def decoded(self, series: pd.Series) -> pd.Series:
        """Return cells with gaps for the codes of no result, and codes for labels. Refuse any other word."""
        if not (self.missing or self.codes):
            return series
        if pd.api.types.is_numeric_dtype(series) and (self.is_numeric or not self.codes):
            gaps = np.isin(numbers(series), numbers_among(self.missing))
            return series.mask(gaps) if gaps.any() else series
        indices, distinct = pd.factorize(series)
        cells = [None if self.is_gap(code) else code for code in self.coded([*distinct])]
        decoded = pd.Series(
            np.array([*cells, None], dtype=object)[indices], series.index, object, series.name
        )
        if self.is_closed:
            self._refuse_words(decoded)
        return decoded.astype("category") if isinstance(series.dtype, pd.CategoricalDtype) else decoded

    def labelled(self, series: pd.Series) -> pd.Series:
        """Return `decoded` cells with each code's label in its place."""
        series = self.decoded(series)
        found = series.dropna().unique() if self.codes else ()
        labels = {code: label for code in found if (label := self.label(code))}
        return series.astype(object).map(lambda code: labels.get(code, code)) if labels else series

    def checked(self, series: pd.Series) -> pd.Series:
        """Return `decoded` cells to learn from, of which none may be impossible."""
        series = self.decoded(series)
        if not self.is_numeric:
            return series
        if (wrong := self.impossible(values := numbers(series, truths=True))).any():
            raise InputError(f"{cell(series, wrong)}: {self.refusal(values[wrong][0], 'it')}")
        stays_text = self.is_closed and isinstance(series.dtype, pd.CategoricalDtype)
        return series if stays_text else pd.Series(values, series.index, name=series.name)

    def impossible(self, values: Floats) -> Bools:
        """Tell which numbers the column cannot hold. A gap is none of them."""
        least, most = self.range or ((np.inf, -np.inf) if self.is_numeric else (-np.inf, np.inf))
        labelled = np.isin(values, numbers_among(self.codes))
        return ((values < least) | (values > most)) & ~labelled

    def refusal(self, result: Code, subject: str) -> str:
        """Say what is possible, in place of a result that is not."""
        given = repr(result) if isinstance(result, str) else f"{result:.10g}"
        return f"{subject} cannot be {given}, only {self.possible}"

    @property
    def possible(self) -> str:
        """The possible results in words, such as "0 to 600 mU/L" or "female (0) or male (1)"."""
        pairs = zip(self.labels[:_MOST_NAMED], self.codes, strict=False)
        parts = [f"{label} ({written(code)})" for label, code in pairs]
        parts += ["..."] * (len(self.codes) > _MOST_NAMED)
        return " or ".join([self.between(*self.range), *parts] if self.range else parts)

    def between(self, least: float, most: float) -> str:
        """Write a range with its unit."""
        if most >= UNBOUNDED:
            return f"{self.measured(least)} or more" if least > -UNBOUNDED else "any number"
        return (
            f"{self.measured(most)} or less"
            if least <= -UNBOUNDED
            else f"{least:.10g} to {self.measured(most)}"
        )

    def _refuse_words(self, series: pd.Series) -> None:
        """Refuse what is no code. A number among numbers is left to `impossible`."""
        indices, spellings = words(series, [code for code in self.codes if isinstance(code, str)])
        for index, (word, at) in enumerate(zip(spellings, _places(spellings, self.codes), strict=True)):
            number = isinstance(as_code(word), float) or fold(word) in MISSING_AMONG_NUMBERS
            if at is None and not (number and self.is_numeric):
                raise InputError(f"{cell(series, indices == index)}: {self.refusal(str(word), 'it')}")


def as_code(result: Any) -> Code:
    """Return a result as a number if it spells one, and otherwise as text."""
    [number] = parsed([result]).tolist()
    return number if np.isfinite(number) else spelling(result)


def numbers_among(codes: Sequence[Code]) -> list[float]:
    """Return the codes that are numbers."""
    return [code for code in codes if isinstance(code, float)]


def written(code: Code) -> str:
    """Return a code as it is typed."""
    return code if isinstance(code, str) else f"{code:.10g}"


def _spelled(result: Any) -> str:
    return code if isinstance(code := as_code(result), str) else repr(code + 0.0)


@lru_cache
def _keys(codes: tuple[Code, ...]) -> set[str]:
    return {bare(_spelled(code)) for code in codes}


def _places(results: Sequence[Any], codes: Sequence[Code]) -> list[int | None]:
    """Return where each result stands among the codes, however either is spelled."""
    return positions(map(_spelled, results), list(map(_spelled, codes)))

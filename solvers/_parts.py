"""A model split by the red flags: for each set of forbidden verdicts, the model of those cases alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._policies.ruled.flags import Forbidden, RedFlag, by_column, forbidden_by
from pomdpcls._policies.ruled.opening import Opening
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model, form_of, hidden_states_of
from pomdpcls.models._forms import CaseForm, Gaps, HiddenStates, Origin


class Part(NamedTuple):
    """The cases of one branch."""

    model: Model  # theirs, or everybody's if there are none
    share: float  # under the model
    real_share: float  # which differs where the model has imagined its cases, or filled their gaps
    probabilities: Floats  # (classes,)
    counts: Floats | None  # (classes,) the real cases behind imagined ones


def split(model: Model, opening: Opening) -> list[Part]:
    """Return a part for each of the opening's sets of forbidden verdicts."""
    return [_part(model, opening.flags, forbidden) for forbidden in opening.forbidden]


def is_exact_split(model: Model, opening: Opening) -> bool:
    """Tell whether the parts together are the model, and the opening leaves it as it is."""
    if isinstance(form := form_of(model), CaseForm):
        return not (form.laplace and opening.flags)
    binned = any(not (flag.column.categories or flag.column.levels) for flag in opening.flags)
    return form.hidden.transitions is None and not binned and not (model.gaps_ and model.gaps_.informative)


def _part(model: Model, flags: Sequence[RedFlag], forbidden: Forbidden) -> Part:
    own = _Conditioned(model, flags, forbidden)
    share, counts = own.share, None
    if (origin := model.origin_) is not None and (cases := model.as_cases()) is not None:
        counts = origin.cases.masses[_among(origin.cases, flags, forbidden)].sum(axis=0)
        # The classes have the model's shares, which `with_prevalence` may have changed.
        wanted, everybody = cases.masses.sum(axis=0), origin.cases.masses.sum(axis=0)
        share = float(counts / np.maximum(everybody, 1e-300) @ wanted / wanted.sum())
    part = own if flags and own.share and share else model
    return Part(part, own.share, share, form_of(part).class_probabilities(()), counts)


def _among(cases: Cases, flags: Sequence[RedFlag], forbidden: Forbidden) -> Bools:
    """Tell which cases are forbidden these verdicts and no others. Their values decide, not their bins."""
    among = np.ones(len(cases), dtype=bool)
    for verdict in {flag.verdict for flag in flags}:
        raised = [flag.raised(cases.values[:, flag.position]) for flag in flags if flag.verdict == verdict]
        among &= np.any(raised, axis=0) == (verdict in forbidden)
    return among


class _Conditioned(Model):
    """Another model's forms, given that the red flags forbid these verdicts and no others."""

    def __init__(self, model: Model, flags: Sequence[RedFlag], forbidden: Forbidden) -> None:
        self.columns_, self.classes_, self.laplace = model.columns_, model.classes_, model.laplace
        self._cases, self._hidden = model.as_cases(), hidden_states_of(model)
        if self._hidden is not None:
            self._hidden, self.gaps_, self.share = _hidden_given(self._hidden, model.gaps_, flags, forbidden)
        if (cases := self._cases) is not None:
            rows = _among(cases, flags, forbidden)
            self.share = float(cases.weights @ rows / cases.weights.sum())
            if (origin := model.origin_) is not None:
                real = _among(origin.cases, flags, forbidden)
                # Unless it is smoothed its cases are the real ones, of which a gap raises no flag.
                rows = rows if origin.smoothed else real
                self.origin_ = _origin_given(origin, rows, real)
            self._cases = cases.take(rows)

    def as_cases(self) -> Cases | None:
        return self._cases

    def as_hidden_states(self) -> HiddenStates | None:
        return self._hidden


def _origin_given(origin: Origin, imagined: Bools, real: Bools) -> Origin:
    """Return some of the real cases, with trials on some of the model's rows."""

    def kept(rows: Indices, among: Bools) -> Indices:
        return (np.cumsum(among) - 1)[rows[among[rows]]]

    cases = origin.cases.take(real)
    filled = cases if origin.filled is origin.cases else origin.filled.take(real)
    trials = [(kept(rows, imagined), kept(held_out, real)) for rows, held_out in origin.trials]
    return origin._replace(cases=cases, filled=filled, trials=trials)


def _hidden_given(
    hidden: HiddenStates, gaps: Gaps | None, flags: Sequence[RedFlag], forbidden: Forbidden
) -> tuple[HiddenStates, Gaps | None, float]:
    """Return the hidden states and gaps of some flagged cases, and their share.

    Results are independent given the state, but not given that one flag or another is up. So the states are
    copied for each way in which that can be. In a chain, reading the flags is taken to move no state.
    """
    absent = np.zeros(hidden.emissions.shape[:2]) if gaps is None else gaps.probabilities
    starts, emissions, absences = [], [], []
    for way in _ways(flags, forbidden):
        start, table, lacking = hidden.start.copy(), hidden.emissions.copy(), absent.copy()
        for column, (results, flagged) in way.items():
            fitting = table[column] * np.pad(results, (0, table.shape[2] - len(results)))
            chance = fitting.sum(axis=1)
            np.divide(fitting, chance[:, None], out=table[column], where=chance[:, None] > 0)
            if gaps is not None and gaps.informative:
                chance = (1 - absent[column]) * chance + absent[column] * (not flagged)
                lacking[column] = absent[column] * (not flagged) / np.maximum(chance, 1e-300)
            start *= chance if hidden.transitions is None else hidden.transitions[column] @ chance
        starts.append(start)
        emissions.append(table)
        absences.append(lacking)
    if not (share := float(np.sum(starts))):
        return hidden, gaps, 0.0
    moves: Any = None if hidden.transitions is None else np.kron(np.eye(len(starts)), hidden.transitions)
    labels = np.tile(hidden.labels, (len(starts), 1))
    given = HiddenStates(np.concatenate(starts) / share, moves, np.concatenate(emissions, axis=1), labels)
    return given, gaps and gaps._replace(probabilities=np.concatenate(absences, axis=1)), share


def _ways(flags: Sequence[RedFlag], forbidden: Forbidden) -> list[dict[int, tuple[Bools, bool]]]:
    """Return each way to forbid just these verdicts: by column, its results, and whether it must have one."""
    ways = [(Forbidden(), dict[int, tuple[Bools, bool]]())]
    for column, own in by_column(flags).items():
        sets = forbidden_by(own, _middles(own[0].column))
        ways = [
            (after, way | {column: (np.array([before | more == after for more in sets]), after != before)})
            for before, way in ways
            for after in dict.fromkeys([before, *(before | more for more in sets)])
            if after <= forbidden
        ]
    return [way for reached, way in ways if reached == forbidden]


def _middles(column: Column) -> Floats:
    """Return a value that stands for each of a column's results."""
    if column.categories or column.levels:
        return np.array(column.levels or range(column.size), dtype=float)
    ends = np.array([*column.span[:1], *column.edges, *column.span[1:]] or [np.nan])
    return (ends[:-1] + ends[1:]) / 2 if column.span else np.append(ends, np.inf)[: column.size]


def with_flags_as_edges(cases: Cases, flags: Sequence[RedFlag]) -> Cases:
    """Return cases whose bins part wherever a red flag does, for a model that knows nothing but bins."""
    columns = list(cases.columns)
    for position, own in by_column(flags).items():
        if not ((column := columns[position]).categories or column.levels):
            values = np.unique(cases.values[:, position][~np.isnan(cases.values[:, position])])
            sets = forbidden_by(own, values)
            edges = {
                *column.edges,
                *(v for v, a, b in zip(values.tolist(), sets, sets[1:], strict=False) if a != b),
            }
            columns[position] = (
                replace(column, edges=tuple(sorted(edges))) if len(edges) < MOST_RESULTS else column
            )
    return replace(cases, columns=tuple(columns))

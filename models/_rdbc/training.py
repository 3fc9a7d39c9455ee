"""Fitting an RDBC to rows or logs: coding them, choosing the states, EM, and fine-tuning."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from pomdpcls._base import InputError, all_or_nothing
from pomdpcls._base.arrays import Floats, sum_by
from pomdpcls._base.devices import choose_devices
from pomdpcls._tables.bins import Column
from pomdpcls.models._em.emissions import Emissions, GaussianFamily, shares
from pomdpcls.models._em.loop import EM, Fit, combined
from pomdpcls.models._em.parameters import Parameters, hidden_states, initial, pseudo_counts, side_by_side
from pomdpcls.models._forms import Gaps, HiddenStates
from pomdpcls.models._rdbc.blur import blur_weights
from pomdpcls.models._rdbc.fitted import Fitted
from pomdpcls.models._rdbc.options import TrainingOptions, state_counts
from pomdpcls.models._rdbc.ranges import Ranges
from pomdpcls.models._rdbc.scaling import EXAMPLES, clusters, learn_scales
from pomdpcls.models._rdbc.sequences import Logs, Table
from pomdpcls.models._rdbc.states import CANDIDATES, choose_states

MOST_CELLS = 20_000_000  # of the transitions or the emissions
_LONG = 100  # steps of a log
_FEW_VALUES = 5  # a column with no more, such as a flag or a grade, is never Gaussian
_FEW_GAPS = 5.0  # cases: with fewer gaps than this, or fewer results, a column's gaps are no evidence


class Trainer:
    """Trains on one set of `data`, whose readings are as `Column.values` gives them.

    `real` is the data from which ranges and the rates of gaps are taken, if the other is imagined.
    """

    def __init__(
        self,
        options: TrainingOptions,
        columns: tuple[Column, ...],
        classes: tuple[Any, ...],
        data: Table | Logs,
        real: Table | None = None,
    ) -> None:
        self._options, self._columns, self._classes, self._real = options, columns, classes, real or data
        self._states = state_counts(options.states, classes)
        self.random, self._devices = (
            np.random.default_rng(options.random_state),
            choose_devices(options.device),
        )
        most = self._states or [CANDIDATES[-1]] * len(classes)
        self._chain = options.form == "chain" and max(most) > 1
        self._rates, self._telling = self._gap_rates()
        gaussian = [n for n in range(len(columns)) if self._is_gaussian(n)]
        self._sizes = [
            GaussianFamily.SLOTS if n in gaussian else column.size + self._telling[n]
            for n, column in enumerate(columns)
        ]
        self._check(most, data)
        self._scales = learn_scales(data, gaussian, most, self.random) if gaussian else {}
        coders = {n: partial(self._codes, n) for n in range(len(columns))} | self._scales
        # Half precision holds every result's number, in a quarter of the memory.
        self.data = data.mapped(coders).distinct(np.float32 if gaussian else np.float16)
        floors = np.array([self._scales[n].floor if n in gaussian else 0 for n in range(len(columns))])
        self._families = Emissions(floors if gaussian else None, self._blur() if options.blur else None)
        self._partly = bool(data.masses[:, -1].any())

    def fitted(self, sample: Floats | None = None) -> Fitted:
        """Return the model.

        Given a `sample` of the masses of `self.data`, EM only finds in it the twin states that tuning parts.
        """
        masses = self.data.masses if sample is None else sample
        states, room = self._states, max(self._states or CANDIDATES)
        states = states or choose_states(masses, self._prepared, partial(self._run, room=room), self.random)
        if sample is None:
            parameters, history = self._run(self._prepared(masses), states, room)
        else:
            pooled = masses.sum(axis=1, keepdims=True) * (np.arange(masses.shape[1]) == 0)
            parameters, history = self._run(self._prepared(pooled), [room] * len(states), room)
        runs = parameters.start.shape[1] // room
        prior = side_by_side([self._prior(states, room, runs)] * runs)
        if sample is not None:
            twins = jax.tree.map(lambda first, own: shares(first[:1] * (own > 0)), parameters, prior)
            parameters = self._prepared(masses).run(twins, prior, 0, 1).parameters
        if self._options.fine_tune:
            parameters = self._tuned(parameters, prior)
        totals = (
            self._real.masses[:, :-1].sum(axis=0) if parameters.prevalence is None else parameters.prevalence
        )
        # A class with no case must stay possible.
        hidden = hidden_states(parameters, [count * runs for count in states], shares(totals.clip(1e-12)))
        return self._in_users_terms(hidden, history.sum(axis=1) / masses.sum())

    def _is_gaussian(self, position: int) -> bool:
        if self._options.emissions != "gaussian" or self._columns[position].categories:
            return False
        return len(np.unique(self._real.column(position)[0])) > _FEW_VALUES

    def _gap_rates(self) -> tuple[Floats, list[bool]]:
        """Return how often each column has no result, and whether that is one more result of its own."""
        if isinstance(self._real, Logs):
            return np.zeros(len(self._columns)), [False] * len(self._columns)
        weights = self._real.masses.sum(axis=1)
        gaps = weights @ np.isnan(self._real.readings)
        enough = np.minimum(gaps, weights.sum() - gaps) >= _FEW_GAPS
        return (gaps / weights.sum()).clip(0, 1), (enough & (self._options.missing == "informative")).tolist()

    def _codes(self, position: int, values: Floats) -> Floats:
        column = self._columns[position]
        codes = column.codes(values)
        return np.where(codes >= 0, codes, column.size if self._telling[position] else np.nan)

    def _blur(self) -> Floats:
        counts = {}
        for position, column in enumerate(self._columns):
            if column.edges and not column.levels and position not in self._scales:
                codes, masses = self.data.column(position)
                counts[position] = sum_by(codes.astype(np.intp), masses, column.size)[: column.size, :-1]
        return blur_weights(counts, self._options.blur, len(self._columns), max(self._sizes))

    def _check(self, states: Sequence[int], data: Table | Logs) -> None:
        options = self._options
        total = sum(states) * (options.restarts if options.average else 1)
        if (cells := len(self._sizes) * total * max(*self._sizes, self._chain * total)) > MOST_CELLS:
            raise InputError(f"the model would hold {cells:,} numbers, past {MOST_CELLS:,}: use fewer states")
        if self._chain and options.missing == "informative":
            raise InputError("a chain cannot honour missing='informative'; a mixture, such as rdbc's, can")
        if isinstance(data, Logs) and (
            options.fine_tune or options.distil or options.missing == "informative"
        ):
            raise InputError(
                "fine_tune, distil and informative gaps are about a table's tests, so they need fit, not "
                "fit_sequences"
            )

    def _prepared(self, masses: Floats) -> Any:
        data, plain = self.data, self._chain and not self._partly
        on_host = plain and self._devices[0].platform == "cpu"
        if on_host and isinstance(data, Logs) and np.diff(data.starts).max() >= _LONG:
            from pomdpcls.models._em.long_logs import LongLogs

            return LongLogs(data.columns, data.readings, data.starts, masses[:, :-1], self._families)
        blocks = partial(
            data.blocks, orders=self._options.orders if self._chain else None, random=self.random
        )
        labelled, unlabelled = blocks(masses[:, :-1]), blocks(masses[:, -1:]) if self._partly else None
        # On a table, a chain's start stays uniform, as in the paper.
        return EM(
            labelled, self._devices, self._families, unlabelled, isinstance(data, Logs) or not self._chain
        )

    def _prior(self, states: Sequence[int], room: int, runs: int = 1) -> Parameters:
        smoothing = self._options.smoothing / runs
        prior = pseudo_counts(states, room, self._sizes, smoothing, chain=self._chain)
        prior.emissions[:, [*self._scales], :, : GaussianFamily.SLOTS] *= GaussianFamily.PRIOR[
            : max(self._sizes)
        ]
        return prior._replace(prevalence=np.full(len(states), 1e-12) if self._partly else None)

    def _run(self, em: EM, states: Sequence[int], room: int) -> Fit:
        options, prior = self._options, self._prior(states, room)
        starts = [self._start(prior, states) for _ in range(options.restarts if max(states) > 1 else 1)]
        fits = [em.run(start, prior, options.tolerance, options.max_iterations) for start in starts]
        return combined(fits, options.average)

    def _start(self, prior: Parameters, states: Sequence[int]) -> Parameters:
        start, gaussian = initial(prior, self.random), [*self._scales]
        for own, weights, count in zip(start.emissions, self.data.masses.T, states, strict=False):
            if gaussian:
                examples = self.data.examples(weights + 1e-12, gaussian, EXAMPLES, self.random)
                found = clusters(examples, count, self.random)
                own[gaussian] = np.arange(own.shape[-1]) == 1
                own[gaussian, :count, 0] = found.cluster_centers_.T
                own[gaussian, :count, 1] = max(found.inertia_ / examples.size, 0.01)
        if not self._partly:
            return start
        # One step on the labelled cases alone ties the states to their classes.
        start = start._replace(prevalence=np.full(len(states), 1 / len(states)))
        labelled = self.data.masses * (np.arange(len(states) + 1) < len(states))
        return self._prepared(labelled).run(start, prior, 0, 1).parameters

    def _tuned(self, parameters: Parameters, prior: Parameters) -> Parameters:
        from pomdpcls.models._rdbc.tuning import fine_tune

        codes, masses = np.nan_to_num(self.data.readings, nan=-1).astype(np.int8), self.data.masses[:, :-1]
        with all_or_nothing(hold=True):
            return fine_tune(
                parameters, prior, codes, masses, self._options.fine_tune, self._devices, self.random
            )

    def _in_users_terms(self, hidden: HiddenStates, history: Floats) -> Fitted:
        """Give every column the probabilities of its bins, apart from its gaps, and Gaussians their units."""
        columns, ranges, normals = self._columns, Ranges.guessed(self._columns), {}
        emissions = np.zeros((*hidden.emissions.shape[:2], max(column.size for column in columns)))
        gaps = np.repeat(self._rates[:, None], len(hidden.start), axis=1)
        for position, (column, slots) in enumerate(zip(columns, hidden.emissions, strict=True)):
            values, masses = self._real.column(position)
            if column.kind == "number":
                ranges.learn(position, column, values, masses.sum(axis=1))
            if scale := self._scales.get(position):
                normal = normals[position] = scale.normal(slots[:, 0], slots[:, 1])
                emissions[position, :, : column.size] = normal.bin_probabilities(
                    ranges.cuts(position, column.size)
                )
                history = history + masses.sum(axis=1) @ scale.log_slopes(values) / self._real.masses.sum()
            else:
                emissions[position, :, : column.size] = shares(slots[:, : column.size])
            if self._telling[position]:
                gaps[position] = slots[:, column.size]
        found = Gaps(gaps, any(self._telling)) if gaps.any() else None
        return Fitted(
            columns, self._classes, hidden._replace(emissions=emissions), history, ranges, normals, found
        )

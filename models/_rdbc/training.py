"""Fitting an RDBC: from rows or logs, through the choice of states and EM, to fine-tuning."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, all_or_nothing, fold
from pomdpcls._base.arrays import Codes, Floats, sum_by
from pomdpcls._base.devices import choose_devices
from pomdpcls._tables.bins import Column
from pomdpcls._tables.cuts import learn_column
from pomdpcls._tables.labels import read_classes, read_weights
from pomdpcls.models._base import History
from pomdpcls.models._forms import Coded
from pomdpcls.models._rdbc.blocks import case_blocks, logged_blocks
from pomdpcls.models._rdbc.em import EM, Fit, combined
from pomdpcls.models._rdbc.options import TrainingOptions, check_options, state_counts
from pomdpcls.models._rdbc.parameters import (
    Fitted,
    blur_weights,
    hidden_states,
    initial,
    pseudo_counts,
    side_by_side,
)
from pomdpcls.models._rdbc.states import CANDIDATES, choose_states

MOST_CELLS = 20_000_000  # of the transitions or the emissions
_LONG = 100  # steps of a log


def train(
    options: TrainingOptions,
    columns: tuple[Column, ...],
    classes: tuple[Any, ...],
    rows: Codes | list[Coded],
    masses: Floats,
) -> Fitted:
    """Fit to a table's distinct `rows`, or to a list of logs, which have these `masses` in each class."""
    check_options(options)
    states = state_counts(options.states, classes)
    if options.fine_tune and isinstance(rows, list):
        raise InputError("fine_tune draws subsets of a table's tests, so it needs fit, not fit_sequences")
    random, devices = np.random.default_rng(options.random_state), choose_devices(options.device)
    sizes = [column.size for column in columns]
    blur = blur_weights(columns, options.blur, _counts(sizes, rows, masses)) if options.blur else None
    chain = options.form == "chain" and (states is None or max(states) > 1)
    _check_size(options, sizes, states or [CANDIDATES[-1]] * masses.shape[1], chain)

    def prepare(masses: Floats) -> Any:
        if chain and isinstance(rows, list) and devices[0].platform == "cpu" and max(map(len, rows)) >= _LONG:
            from pomdpcls.models._rdbc.long_logs import LongLogs

            return LongLogs(rows, masses, blur)
        if isinstance(rows, list):
            return EM(logged_blocks(rows, masses), devices, blur)
        return EM(case_blocks(rows, masses, options.orders if chain else None, random), devices, blur)

    def run(em: EM, counts: Sequence[int], room: int) -> Fit:
        prior = pseudo_counts(counts, room, sizes, options.smoothing, chain=chain)
        starts = [initial(prior, random) for _ in range(options.restarts if max(counts) > 1 else 1)]
        fits = [em.run(start, prior, options.tolerance, options.max_iterations) for start in starts]
        return combined(fits, options.average)

    states, room = (states, max(states)) if states else choose_states(masses, prepare, run, random)
    parameters, history = run(prepare(masses), states, room)
    runs = parameters.start.shape[1] // room
    if options.fine_tune and not isinstance(rows, list):
        from pomdpcls.models._rdbc.tuning import fine_tune

        each = pseudo_counts(states, room, sizes, options.smoothing / runs, chain=chain)
        prior = side_by_side([each] * runs)
        with all_or_nothing(hold=True):
            parameters = fine_tune(parameters, prior, rows, masses, options.fine_tune, devices, random)
    totals = np.maximum(masses.sum(axis=0), 1e-12)  # a class with no case must stay possible
    hidden = hidden_states(parameters, [count * runs for count in states], totals / totals.sum())
    return Fitted(columns, classes, hidden, history.sum(axis=1) / totals.sum())


def _counts(sizes: Sequence[int], rows: Codes | list[Coded], masses: Floats) -> list[Floats]:
    """Return each column's results by class: (results, classes)."""
    if not isinstance(rows, list):
        return [
            sum_by(codes + 1, masses, size + 1)[1:]
            for codes, size in zip(rows.T.clip(-1), sizes, strict=True)
        ]
    counts = [np.zeros((size, masses.shape[1])) for size in sizes]
    for log, mass in zip(rows, masses, strict=True):
        for column, code in log:
            counts[column][code] += mass
    return counts


def _check_size(options: TrainingOptions, sizes: Sequence[int], states: Sequence[int], chain: bool) -> None:
    total = sum(states) * (options.restarts if options.average else 1)
    if (cells := len(sizes) * total * max(max(sizes), chain * total)) > MOST_CELLS:
        raise InputError(f"the model would hold {cells:,} numbers, past {MOST_CELLS:,}: use fewer states")


def read_logs(
    sequences: Iterable[History], y: Any, bins: str, sample_weight: Any
) -> tuple[tuple[Column, ...], tuple[Any, ...], list[Coded], Floats]:
    """Learn each test's bins from all its logged results, and code the logs."""
    logs = [list(log.items() if hasattr(log, "items") else log) for log in sequences]
    if len(logs) != len(y):
        raise InputError(f"there are {len(logs)} sequences but {len(y)} classes")
    for row, log in enumerate(logs):
        if not all(isinstance(event, tuple | list) and len(event) == 2 for event in log):
            raise InputError(f"sequence {row} must hold (test, result) pairs")
    triples = [(row, *event) for row, log in enumerate(logs) for event in log]
    events = pd.DataFrame(triples, columns=["row", "test", "result"], dtype=object)
    if events["result"].isna().all():
        raise InputError("the sequences hold no result")
    classes, indices = read_classes(y)
    if len(classes) < 2:
        raise InputError(f"the sequences hold one class only, {classes[0]!r}; two are needed")
    masses = np.eye(len(classes))[indices] * read_weights(sample_weight, len(logs))[:, None]
    rows, (tests, _) = events["row"].to_numpy(int), pd.factorize(events["test"].map(fold))
    columns, codes = [], np.empty(len(events), dtype=int)
    for _, group in events.groupby(tests):
        name = str(group["test"].iloc[0]).strip()
        results = pd.Series(group["result"].to_numpy(), rows[group.index], name=name).infer_objects()
        columns.append(learn_column(name, results, masses[rows[group.index]], bins))
        codes[group.index] = columns[-1].codes(columns[-1].values(results))
    coded: list[list[tuple[int, int]]] = [[] for _ in logs]
    for row, test, code in np.column_stack([rows, tests, codes])[codes >= 0].tolist():
        coded[row].append((test, code))
    return tuple(columns), classes, list(coded), masses

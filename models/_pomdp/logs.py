"""Logs of a POMDP's runs, with a row for each step: reading a user's, and writing simulated ones."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, find
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.columns import cell, column_of, holds_numbers, merged_words, numbers
from pomdpcls._tables.spellings import positions
from pomdpcls.models._pomdp.intervals import cuts_of
from pomdpcls.models._pomdp.tables import POMDPTables
from pomdpcls.models._pomdp.turns import Turn

COLUMNS = "episode", "step", "action", "observation", "reward"
MOST_ROWS = 5_000_000
_MOST_CODES, _FEW_VALUES = 32, 8  # whole numbers, and any numbers, that are taken for categories


class LoggedSteps(NamedTuple):
    """A table's steps, episode by episode."""

    rows: Indices  # where each step stands in the table
    starts: Indices  # where each episode begins, and where the last ends
    actions: Indices
    action_names: tuple[str, ...]
    readings: Floats  # each observation's index, or its value if they have no names; NaN for none
    observation_names: tuple[str, ...] | None
    rewards: Floats  # NaN where none was logged


def as_logs(world: POMDPTables, batches: Iterator[Iterator[Turn]], steps: int) -> pd.DataFrame:
    """Return some steps of batches of runs. The `state` is that in which the action was taken."""
    parts = []
    for run in batches:
        pairs = itertools.pairwise(turn._replace(beliefs=None) for turn in itertools.islice(run, steps + 1))
        fields = zip(
            *((now.actions, now.seen, now.rewards, before.states) for before, now in pairs), strict=True
        )
        parts.append([np.stack(field, axis=1).ravel() for field in fields])
    actions, seen, rewards, states = map(np.concatenate, zip(*parts, strict=True))
    episode, step = np.divmod(np.arange(len(actions)), steps)
    named = pd.Categorical.from_codes
    columns = episode, step, named(actions, world.action_names), named(seen, world.observation_names), rewards
    return pd.DataFrame(
        dict(zip(COLUMNS, columns, strict=True)) | {"state": named(states, world.state_names)}
    )


def read_episodes(logs: Any, as_numbers: bool | None = None, model: POMDPTables | None = None) -> LoggedSteps:
    """Check logs, and number their actions and observations: as a `model` does, if there is one."""
    if not isinstance(logs, pd.DataFrame):
        raise InputError(
            f"logs are a DataFrame with the columns {', '.join(COLUMNS)}, not a {type(logs).__name__}"
        )
    if not 0 < len(logs) <= MOST_ROWS:
        raise InputError(f"logs must have from 1 to {MOST_ROWS:,} rows, and these have {len(logs):,}")
    taken, seen = column_of(logs, "action"), column_of(logs, "observation")
    actions, action_names = _coded(taken, model.action_names if model else None)
    if (actions < 0).any():
        raise InputError(f"{cell(taken, actions < 0)}: the action is missing")
    cuts, names = cuts_of(model.observation_names) if model else None, None
    if model and cuts is not None and holds_numbers(seen):
        values, names = numbers(seen), model.observation_names
        readings = np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values, "right"))
    elif not model and (_is_measured(seen) if as_numbers is None else as_numbers):
        readings = numbers(seen)
    else:
        codes, names = _coded(seen, model.observation_names if model else None)
        readings = np.where(codes < 0, np.nan, codes)
    absent = model and find("reward", logs.columns) is None
    rewards = np.full(len(logs), np.nan) if absent else numbers(column_of(logs, "reward"))
    rows, starts = _in_order(logs)
    return LoggedSteps(rows, starts, actions[rows], action_names, readings[rows], names, rewards[rows])


def _is_measured(series: pd.Series) -> bool:
    if not holds_numbers(series):
        return False
    values = np.unique((found := numbers(series))[~np.isnan(found)])
    return len(values) > (_FEW_VALUES if (values % 1).any() else _MOST_CODES)


def _coded(series: pd.Series, known: tuple[str, ...] | None) -> tuple[Indices, tuple[str, ...]]:
    """Return each cell's index, -1 if it is empty, and the names: in their own order, or else sorted."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, names = series.cat.codes.to_numpy(np.intp), list(map(str, series.cat.categories))
        order = names
    else:
        codes, names = merged_words(series)
        if holds_numbers(series):
            names = [name.removesuffix(".0") for name in names]
        order = sorted(
            names, key=lambda name: (not name.isdigit(), len(name) * name.isdigit(), name.casefold())
        )
    places = positions(names, known or order)
    if (strange := np.array([place is None for place in places] + [False])[codes]).any():
        raise InputError(f"{cell(series, strange)}: the model has no {names[codes[strange.argmax()]]!r}")
    return np.array([*(place or 0 for place in places), -1])[codes], known or tuple(order)


def _in_order(logs: pd.DataFrame) -> tuple[Indices, Indices]:
    """Bring each episode's rows together. Without those columns, all are one episode and in their order."""
    owners = np.zeros(len(logs), np.intp)
    if find("episode", logs.columns) is not None:
        episodes = column_of(logs, "episode")
        owners = pd.factorize(episodes)[0] if episodes.dtype.kind in "iu" else merged_words(episodes)[0]
        if (owners < 0).any():
            raise InputError(f"{cell(episodes, owners < 0)}: the episode is missing; name it in every row")
        owners = pd.factorize(owners)[0]
    rows = owners.argsort(kind="stable")
    if find("step", logs.columns) is not None:
        _require_even_steps(column_of(logs, "step").iloc[rows], owners[rows])
    return rows, np.searchsorted(owners[rows], np.arange(owners.max() + 2))


def _require_even_steps(series: pd.Series, owners: Indices) -> None:
    if not holds_numbers(series):
        raise InputError(f"column {series.name!r} must number the steps, as 0, 1, 2 and so on")
    if np.isnan(steps := numbers(series)).any():
        raise InputError(f"{cell(series, np.isnan(steps))}: the step is missing")
    within, strides = np.append(False, np.diff(owners) == 0), np.append(0, np.diff(steps))
    usual = np.median(strides[within & (strides > 0)]) if (within & (strides > 0)).any() else 1
    faults = {
        "comes after step {:g}, so the episode is out of order": strides < 0,
        "comes again; each step of an episode needs one row": strides == 0,
        "follows step {:g}: the steps must be even, so log those between or begin a new episode": ~np.isclose(
            strides, usual, rtol=1e-3
        ),
    }
    for complaint, faulty in faults.items():
        if (faulty := faulty & within).any():
            at = faulty.argmax()
            raise InputError(f"{cell(series, faulty)}: step {steps[at]:g} {complaint.format(steps[at - 1])}")

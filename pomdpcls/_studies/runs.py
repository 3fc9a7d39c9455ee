"""Many independent runs: in parallel, on a cluster, and resumed after a kill."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib

from pomdpcls import __version__
from pomdpcls._base import InputError, PathLike, all_or_nothing, make_folder, write_atomically
from pomdpcls._base.card import share_the_card


@dataclass(frozen=True)
class Runner:
    """Where runs are done and kept.

    `jobs` is the number of local processes (-1 for one per core), and `scheduler` the address of a
    Dask cluster to use instead. Finished runs are kept in `folder`, under a hash of their inputs, and
    are not done again. `progress` is called with the number of runs done and their total.
    """

    jobs: int = 1
    scheduler: str | None = None
    folder: PathLike | None = None
    progress: Callable[[int, int], None] | None = None

    def map(self, function: Callable[..., Any], tasks: Iterable[Sequence[Any]]) -> list[Any]:
        """Return `function(*task)` for each task. Results must be JSON values."""
        if self.jobs == 0:
            raise InputError("jobs must be a number of processes, or -1 for one per core")
        tasks = list(tasks)
        files = [self._file(function, task) for task in tasks]
        results = {number: kept for number, file in enumerate(files) if (kept := _recall(file)) is not None}
        report = self.progress or (lambda done, total: None)
        report(len(results), len(tasks))
        # Inputs travel inside the callable: joblib would scatter arguments, and Dask cannot
        # recover scattered data from a worker that dies.
        one = partial(_run, os.getpid(), function)
        pending = [partial(one, n, task) for n, task in enumerate(tasks) if n not in results]
        with self._parallel() as parallel:
            for number, text in parallel(joblib.delayed(run)() for run in pending):
                if (file := files[number]) is not None:
                    write_atomically(file, text)
                results[number] = json.loads(text)
                report(len(results), len(tasks))
        return [results[number] for number in range(len(tasks))]

    def _file(self, function: Callable[..., Any], task: Sequence[Any]) -> Path | None:
        if self.folder is None:
            return None
        inputs = __version__, function.__module__, function.__name__, task
        return make_folder(self.folder) / f"{joblib.hash(inputs)}.json"

    @contextmanager
    def _parallel(self) -> Iterator[joblib.Parallel]:
        parallel = partial(joblib.Parallel, return_as="generator_unordered", batch_size=1)
        if self.scheduler is None:
            yield parallel(n_jobs=self.jobs, max_nbytes=None)
            return
        try:
            from distributed import Client
        except ImportError:
            raise InputError('a scheduler needs Dask: in the checkout, run pip install ".[dask]"') from None
        try:
            client = Client(self.scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {self.scheduler}: {error}") from None
        with client, joblib.parallel_config(backend="dask", client=client):
            yield parallel(n_jobs=-1, pre_dispatch="all")


def _run(caller: int, function: Callable[..., Any], number: int, task: Sequence[Any]) -> tuple[int, str]:
    if os.getpid() != caller:
        share_the_card()
    with all_or_nothing():
        return number, json.dumps(function(*task))


def _recall(file: Path | None) -> Any:
    try:
        return None if file is None else json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None

"""Running a job from cold: in a new process, with no cache of compiled code."""

import multiprocessing
import os
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def in_new_process(job: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Return the job's result."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments, **options).result()


def peak_gigabytes() -> float:
    """Return the most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)

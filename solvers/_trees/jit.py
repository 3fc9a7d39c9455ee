"""How kernels are compiled.

Kernels allocate nothing, so they run without numba's reference counting, which would otherwise take
most of the time of small functions that are handed tuples of arrays. `_nrt` is private to numba, which is why
pyproject.toml caps its version.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import intrinsic, register_jitable

from pomdpcls._base.native import compiled
from pomdpcls._policies import tree

_OPTIONS: dict[str, Any] = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


# Kernels take code and constants from any file of this folder, the problem, and the policies' trees.
_FOLDER = Path(__file__).parent
_SOURCES = [*sorted(_FOLDER.rglob("*.py")), _FOLDER.with_name("_problem.py"), Path(tree.__file__)]
_DIGEST = hashlib.sha256(b"".join(file.read_bytes() for file in _SOURCES)).hexdigest()[:16]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    # numba watches only the function's own file, but names its cache by the function.
    function.__qualname__ += f"_{_DIGEST}"
    return compiled(function, **_OPTIONS)


def inner(function: Callable[..., Any]) -> Any:
    """Let kernels call a small function. Unlike `njit`, this does not compile it again for each constant."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def outlined(function: Callable[..., Any]) -> Any:
    """Let kernels call a large function, without copying it into each caller."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Merge a function into its caller before typing. Each level of calls compiles all below it again."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@intrinsic
def _count_bits(context: Any, word: Any) -> Any:
    """Count the set bits of a 64-bit word, in one instruction."""
    return numba.int64(numba.int64), lambda context, builder, signature, words: builder.ctpop(words[0])


count_bits: Any = _count_bits  # kernels call it without the typing context


@inner
def lowest_bit(word: int) -> int:
    """Return the position of the lowest set bit."""
    return count_bits((word & -word) - 1)

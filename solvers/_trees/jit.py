"""How kernels are compiled.

Kernels allocate nothing, so they run without numba's reference counting, which would otherwise take
most of the time of small functions that are handed tuples of arrays.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic, register_jitable

_OPTIONS: dict[str, Any] = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, keeping the machine code on disk where that is possible."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_OPTIONS)(function)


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

"""Sharing a GPU with other processes. This module does not load JAX."""

import os


def share_the_card() -> None:
    """Have JAX take a GPU's memory as it needs it, and not most of it at once, unless the user has chosen.

    It works only before JAX first looks for devices, and is for processes that are ours alone.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # a failed allocation would log hundreds of lines


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error is the host's or a device's lack of memory."""
    signs = "RESOURCE_EXHAUSTED", "CUDA_ERROR_OUT_OF_MEMORY"
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)

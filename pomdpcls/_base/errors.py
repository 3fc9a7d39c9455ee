"""The one exception for a user's mistake, and the one warning about their data."""

import warnings
from contextvars import ContextVar

place = ContextVar("place", default="")  # what a warning starts with


class InputError(ValueError):
    """The data, costs, file or options cannot be used; the message says why."""


class DataWarning(UserWarning):
    """The data can be used, but something in it may mislead."""


def warn(message: str) -> None:
    """Give a DataWarning, in the name of whoever called the caller."""
    warnings.warn(place.get() + message, DataWarning, stacklevel=3)

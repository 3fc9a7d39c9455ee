"""The one exception for a user's mistake, and the one warning about their data."""


class InputError(ValueError):
    """The data, costs, file or options cannot be used; the message says why."""


class DataWarning(UserWarning):
    """The data can be used, but something in it may mislead."""

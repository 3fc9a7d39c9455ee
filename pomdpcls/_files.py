"""Reading a user's file within a size limit, and naming the file in whatever goes wrong."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pomdpcls._errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_bytes(path: PathLike, limit: int) -> bytes:
    """Return the bytes of a file or a pipe, unless it is empty or has more than `limit`."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(size or limit + 1) if size <= limit else b""
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if max(size, len(data)) > limit:
        raise InputError(f"the file is larger than the limit of {limit / 1e6:g} MB")
    if not data:
        raise InputError("the file is empty")
    return data

"""A user's files: read within a size limit, written atomically, and named in whatever goes wrong."""

import os
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pomdpcls._base.errors import InputError, place

PathLike = str | os.PathLike[str]

# A table holds too little prose to tell one old code page from another, so only the commonest is tried.
_ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the name of a file, or of a place in one, in front of any InputError or DataWarning."""
    outer = place.set(f"{place.get()}{path}: ")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    finally:
        place.reset(outer)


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


def decode(data: bytes) -> str:
    """Return the text of a file, with accents in their composed form."""
    if data.isascii() and b"\0" not in data:  # starting the detector takes longer than solving a small POMDP
        return data.decode()
    import chardet

    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    with suppress(UnicodeError):
        if "\0" not in (text := data.decode(encoding or "utf-8")):
            return unicodedata.normalize("NFC", text)
    raise InputError("this is not text in a known encoding; save it as UTF-8")


def write_atomically(path: PathLike, content: str | bytes | Iterable[Any]) -> None:
    """Replace `path` by `content` in one step. Text is written as UTF-8; bytes may come in pieces."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        try:
            with draft.open("wb") as file:
                data: Any = content.encode() if isinstance(content, str) else content
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def make_folder(path: PathLike) -> Path:
    """Return a folder, made if need be."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    return Path(path)

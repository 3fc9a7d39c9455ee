"""The one container for stored work: a heading, a checksum, a line of JSON, and raw arrays.

docs/formats.md describes the layout. Nothing in it is code. Only the large arrays of a POMDP are
compressed, and their sizes are checked first, so no file takes much more memory than the limit on its size.
"""

import hashlib
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Floats
from pomdpcls._base.errors import InputError
from pomdpcls._base.files import PathLike, naming, read_bytes, write_atomically

VERSIONS = {
    "policy": 6,
    "rdbc": 2,
    "pomdp-solution": 2,
}  # the newest format of each kind of file, if it is not 1
MOST_BYTES = 1_000_000_000
MOST_JSON_BYTES = 16_000_000

_HEADING = re.compile(rb"pomdpcls ([a-z-]{1,30}) (\d{1,9})\n")
_DTYPES = ("|b1", "|i1", "|u1", "<i2", "<i4", "<i8", "<u4", "<u8", "<f4", "<f8")
_DIGEST_LINE = 65
_LEAST_PACKED = 2**20  # bytes

Shape = Sequence[int | None]  # None stands for any length
T = TypeVar("T")


class Stored:
    """A file's JSON `content` and its `arrays`. Take each array through the method that checks it."""

    def __init__(self, content: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
        self.content, self.arrays = content, arrays

    def array(self, name: str, kinds: str, shape: Shape) -> NDArray[Any]:
        """Return a copy of an array of one of NumPy's `kinds` ("b", "iu", "f") and of this shape."""
        array = self.arrays[name]
        require(array.dtype.kind in kinds, f"{name} has the wrong type")
        fits = all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=False))
        require(fits and array.ndim == len(shape), f"{name} has the wrong shape")
        return array != 0 if array.dtype.kind == "b" else array.copy()

    def integers(self, name: str, shape: Shape, low: int, stop: int) -> NDArray[np.int64]:
        """Return an array of whole numbers from `low` up to, but not including, `stop`."""
        array = self.array(name, "iu", shape)
        require(((low <= array) & (array < stop)).all(), f"{name} is out of range")
        return array.astype(np.int64, copy=False)

    def floats(self, name: str, shape: Shape, low: float = -1e300, high: float = 1e300) -> Floats:
        """Return an array of numbers from `low` to `high`, in the precision in which it was saved."""
        array = self.array(name, "f", shape)
        inside = array.size == 0 or low <= float(array.min()) <= float(array.max()) <= high
        require(inside, f"{name} is out of range")
        return array

    def probabilities(self, name: str, shape: Shape, axis: int | None = -1) -> Floats:
        """Return an array of probabilities that sum to 1 along `axis`, unless that is None."""
        array = self.floats(name, shape, 0.0, 1.001)
        require(axis is None or np.allclose(array.sum(axis=axis), 1, atol=1e-3), f"{name} does not sum to 1")
        return array


def require(condition: Any, fault: str) -> None:
    """Reject the file being read unless `condition` holds."""
    if not condition:
        raise ValueError(fault)


def is_worth_packing(array: NDArray[Any]) -> bool:
    """Tell whether an array is large enough to compress."""
    return array.nbytes >= _LEAST_PACKED


def write_container(
    path: PathLike,
    kind: str,
    content: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    version: int = 1,
    pack: bool = False,
) -> None:
    """Write plain data and arrays atomically, as a `kind` such as "policy". `pack` compresses large ones."""
    raw = {name: np.asarray(array, array.dtype.newbyteorder("<")) for name, array in arrays.items()}
    assert all(array.dtype.str in _DTYPES for array in raw.values())
    parts = {name: np.ascontiguousarray(array).reshape(-1).data for name, array in raw.items()}
    layout: dict[str, dict[str, Any]] = {
        name: {"type": array.dtype.str, "shape": array.shape} for name, array in raw.items()
    }
    for name in (name for name, array in raw.items() if pack and is_worth_packing(array)):
        # As HDF5's shuffle filter does, this puts like bytes together.
        shuffled = np.frombuffer(parts[name], np.uint8).reshape(-1, raw[name].itemsize).T
        parts[name] = memoryview(zlib.compress(np.ascontiguousarray(shuffled).data, 1))
        layout[name]["packed"] = len(parts[name])
    index = json.dumps({"content": content, "arrays": layout}, allow_nan=False).encode() + b"\n"
    heading = f"pomdpcls {kind} {version}\n".encode()
    size = len(heading) + _DIGEST_LINE + len(index) + sum(array.nbytes for array in raw.values())
    if size > MOST_BYTES or len(index) > MOST_JSON_BYTES:
        raise InputError(f"the {kind} is too large to save: {size / 1e6:.0f} MB")
    body = [index, *parts.values()]
    write_atomically(path, [heading, _digest(heading, *body), *body])


def read_container(path: PathLike, kind: str, build: Callable[[Stored], T]) -> T:
    """Return what `build` makes of a file of this kind.

    `build` may take the content on trust as far as Python checks it: a missing key or a value of the
    wrong type is reported as an invalid file, as is a failed `require`.
    """
    with naming(path):
        data = read_bytes(path, MOST_BYTES)
        start = _verify(data, kind)
        try:
            return build(_unpack(data, start))
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"not a valid {kind} file: {fault[:200]}") from None


def kind_of(path: PathLike) -> str:
    """Return the kind that a file's first line names, or nothing if it does not begin as ours do."""
    heading = _HEADING.match(first_line(path))
    return heading[1].decode() if heading else ""


def first_line(path: PathLike) -> bytes:
    """Return the start of an ordinary file. A pipe, which can be read only once, is left alone."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.readline(100)
    return b""


def _digest(heading: bytes, *body: Any) -> bytes:
    digest = hashlib.sha256(heading)
    for part in body:
        digest.update(part)
    return digest.hexdigest().encode() + b"\n"


def _verify(data: bytes, kind: str) -> int:
    """Check the heading and the checksum, and return where the JSON starts."""
    heading = _HEADING.match(data)
    if not heading:
        raise InputError(f"not a pomdpcls {kind} file, or its first line is damaged")
    if int(heading[2]) > (newest := VERSIONS.get(heading[1].decode(), 1)):
        raise InputError(
            f"written by a newer pomdpcls, in format {int(heading[2])}; this one reads up to format "
            f"{newest}, so upgrade it"
        )
    start = heading.end() + _DIGEST_LINE
    if data[heading.end() : start] != _digest(heading[0], memoryview(data)[start:]):
        raise InputError("the file is truncated or altered: its checksum does not match; use another copy")
    if heading[1].decode() != kind:
        raise InputError(f"this is a {heading[1].decode()} file, and a {kind} file is needed")
    return start


def _unpack(data: bytes, start: int) -> Stored:
    offset = data.find(b"\n", start, start + MOST_JSON_BYTES) + 1
    require(offset, "its index is missing or too large")
    index = json.loads(data[start:offset])
    json.dumps(index, ensure_ascii=False).encode()  # refuses lone surrogates, which nothing could print
    arrays, room = {}, MOST_BYTES
    for name, entry in index["arrays"].items():
        shape, longest = entry["shape"], MOST_BYTES if "packed" in entry else len(data)
        require(entry["type"] in _DTYPES, f"{name} has an unknown type")
        sane = len(shape) <= 8 and all(type(length) is int and 0 <= length <= longest for length in shape)
        require(sane, f"{name} has an impossible shape")
        dtype, count = np.dtype(entry["type"]), math.prod(shape)
        require((room := room - count * dtype.itemsize) >= 0, "its arrays are past the size limit")
        end = offset + entry.get("packed", count * dtype.itemsize)
        part: Any = memoryview(data)[offset:end]
        arrays[name] = np.frombuffer(
            _unpacked(part, dtype, count) if "packed" in entry else part, dtype, count
        ).reshape(shape)
        require(end >= offset, f"{name} has an impossible size")
        offset = end
    require(offset == len(data), "its arrays do not fill it")
    return Stored(index["content"], arrays)


def _unpacked(part: Any, dtype: np.dtype[Any], count: int) -> NDArray[np.uint8]:
    try:
        shuffled = zlib.decompressobj().decompress(part, count * dtype.itemsize + 1)
    except zlib.error:
        raise ValueError("an array cannot be decompressed") from None
    return np.ascontiguousarray(np.frombuffer(shuffled, np.uint8).reshape(dtype.itemsize, count).T)

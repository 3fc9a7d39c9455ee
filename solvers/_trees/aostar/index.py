"""A hash table from states' keys to their numbers, in arrays that only take memory as they fill."""

from typing import Any, NamedTuple

import numpy as np

from pomdpcls.solvers._trees.jit import inner

ABSENT = -1
_MIX = 0x2545F4914F6CDD1D
_USED, _MASK = 0, 1


class Index(NamedTuple):
    """Open addressing. A bucket holds the top half of the hash and the state's number plus one."""

    keys: Any  # (capacity, words)
    buckets: Any
    sizes: Any  # the number of keys, and the mask of the buckets in use


def new_index(capacity: int, words: int) -> Index:
    """Allocate an index for `capacity` keys."""
    buckets = np.zeros(max(1024, 1 << (3 * capacity // 2).bit_length()), dtype=np.int64)
    return Index(np.empty((capacity, words), dtype=np.int64), buckets, np.array([0, 1023]))


def bytes_per_key(words: int) -> int:
    """Return the most memory that one key takes."""
    return 8 * words + 24


@inner
def used(index: Index) -> int:
    """Return the number of keys."""
    return index.sizes[_USED]


@inner
def look_up(index: Index, key: Any) -> int:
    """Return the number of `key`, or ABSENT."""
    code, mask = _hash(key), index.sizes[_MASK]
    bucket = code & mask
    while index.buckets[bucket]:
        if index.buckets[bucket] >> 32 == code:
            number, differences = (index.buckets[bucket] & 0xFFFFFFFF) - 1, 0
            for word in range(len(key)):
                differences |= index.keys[number, word] ^ key[word]
            if not differences:
                return number
        bucket = (bucket + 1) & mask
    return ABSENT


@inner
def add(index: Index, key: Any, findable: bool) -> int:
    """Store a key and return its number."""
    number = index.sizes[_USED]
    index.sizes[_USED] += 1
    for word in range(len(key)):
        index.keys[number, word] = key[word]
    if findable:
        first = number
        if 3 * number > 2 * index.sizes[_MASK] and index.sizes[_MASK] + 1 < len(index.buckets):
            first = 0
            for bucket in range(index.sizes[_MASK] + 1):
                index.buckets[bucket] = 0
            index.sizes[_MASK] = min(4 * index.sizes[_MASK] + 3, len(index.buckets) - 1)
        for placed in range(first, number + 1):
            code = _hash(index.keys[placed])
            bucket = code & index.sizes[_MASK]
            while index.buckets[bucket]:
                bucket = (bucket + 1) & index.sizes[_MASK]
            index.buckets[bucket] = code << 32 | placed + 1
    return number


@inner
def _hash(key: Any) -> int:
    code = np.uint64(0)
    for word in range(len(key)):
        code = (code ^ np.uint64(key[word])) * np.uint64(_MIX)
        code ^= code >> np.uint64(29)
    return np.int64((code * np.uint64(_MIX)) >> np.uint64(33))  # type: ignore[return-value]

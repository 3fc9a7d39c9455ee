"""Other solvers' files of alpha vectors: pomdp-solve's `.alpha`, and SARSOP's `.policy` in both its forms."""

import itertools
import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from pomdpcls._base import InputError, PathLike, decode, naming, read_bytes, write_atomically
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls.models._pomdp.markup import children, fault, is_xml, numbers, only, parse_xml
from pomdpcls.models._pomdp.tables import MAX_NAMES
from pomdpcls.models._pomdp.tokens import INDEX, MAX_BYTES, NUMBER, Tokens, quoted

MOST_NUMBERS = 80_000_000  # in a file
_HEAD = 100_000  # bytes, past the comments with which a file of the older form begins
_OLDER_FORM = re.compile(rb"^\s{0,80}(# This file is a POMDP policy|[{\s]{0,80}\w{1,40}\s*=>)", re.MULTILINE)
_PLANE = re.compile(
    r"action\s*=>\s*(\d{1,9})\s*,\s*(?:observed state val\s*=>\s*(\d{1,9})\s*,\s*)?"
    r"numEntries\s*=>\s*(\d{1,9})\s*,\s*entries\s*=>\s*\[([^\[\]]*)\]"
)

Plane = tuple[int, int, Indices, Floats]  # an action, an observed value, hidden states, and their values
Parts = tuple[list[Indices], list[Floats], Indices, int]  # sets of states, their vectors, all actions, states


def require_writable(count: int) -> None:
    """Refuse a file of too many numbers."""
    if count > MOST_NUMBERS:
        raise InputError(
            f"in that format the policy has {count:,} numbers, past the limit of {MOST_NUMBERS:,}; "
            "save it with -o"
        )


def is_sarsop(data: bytes) -> bool:
    """Tell whether a file, or its start, is in either form of SARSOP's policies."""
    return is_xml(data) or _OLDER_FORM.search(data, 0, _HEAD) is not None


def read_vectors(path: PathLike) -> Parts:
    """Read a file of any of the three forms."""
    with naming(path):
        if is_sarsop(data := read_bytes(path, MAX_BYTES)):
            return _read_sarsop(data)
    vectors, actions = _read_alpha(Tokens(path, data))
    return [np.arange(vectors.shape[1])], [vectors], actions, vectors.shape[1]


def _read_alpha(tokens: Tokens) -> tuple[Floats, Indices]:
    """Return the vectors and their actions. Each has a line with its action, and then a line of values."""
    actions: list[int] = []
    vectors: list[np.ndarray] = []
    for line, group in itertools.groupby(iter(tokens.take, ""), lambda _: tokens.line):
        words = list(group)
        if len(actions) == len(vectors):
            if len(words) > 1 or not INDEX.fullmatch(words[0]) or len(words[0]) > 9:
                raise tokens.error(f"expected an action's index alone, not {quoted(' '.join(words))}", line)
            actions.append(int(words[0]))
            continue
        vectors.append(np.array([tokens.as_number(word, "a value", line) for word in words]))
        if len(words) != len(vectors[0]):
            raise tokens.error(f"this vector has {len(words)} values, the first {len(vectors[0])}", line)
    if not vectors or len(actions) > len(vectors):
        raise tokens.error("expected a vector, but found the end of the file")
    return np.array(vectors), np.array(actions)


def _read_sarsop(data: bytes) -> Parts:
    planes, views = _xml_planes(parse_xml(data)) if is_xml(data) else (list(_text_planes(decode(data))), 0)
    if not planes:
        raise InputError("it holds no vectors, so it is none of SARSOP's policy files")
    width = 1 + max(int(states[-1]) for _, _, states, _ in planes)
    if (total := width * (views or 1 + max(view for _, view, _, _ in planes))) > MAX_NAMES:
        raise InputError(f"its {total:,} states are past the size limit of {MAX_NAMES:,}")
    groups: dict[tuple[int, bytes], list[Plane]] = {}
    for plane in planes:
        groups.setdefault((plane[1], plane[2].tobytes()), []).append(plane)
    members = [view * width + group[0][2] for (view, _), group in groups.items()]
    tables = [np.array([values for *_, values in group]) for group in groups.values()]
    return members, tables, np.array([plane[0] for group in groups.values() for plane in group]), total


def _xml_planes(root: Element) -> tuple[list[Plane], int]:
    if root.tag != "Policy" or root.get("type", "value") != "value":
        raise fault(root, 'a policy of SARSOP begins with <Policy type="value">')
    whole, planes = only(root, "AlphaVector"), []
    width, views = (_whole(whole, key, 1, MAX_NAMES + 1) for key in ("vectorLength", "numObsValue"))
    if len(vectors := children(whole, "Vector", "SparseVector")) * width > MOST_NUMBERS:
        raise fault(whole, f"the vectors are past the size limit of {MOST_NUMBERS:,} numbers")
    states = np.arange(width)
    for vector in vectors:
        values = numbers(vector) if vector.tag == "Vector" else np.zeros(width)
        if len(values) != width:
            raise fault(vector, f"this vector has {len(values)} values, and vectorLength is {width}")
        for entry in children(vector, "Entry"):
            if len(pair := numbers(entry)) != 2 or not 0 <= pair[0] < width or pair[0] % 1:
                raise fault(entry, f"an entry is an index below {width}, and a value")
            values[int(pair[0])] = pair[1]
        planes.append(
            (_whole(vector, "action", 0, MAX_NAMES), _whole(vector, "obsValue", 0, views), states, values)
        )
    return planes, views


def _whole(element: Element, key: str, least: int, stop: int) -> int:
    if not INDEX.fullmatch(word := element.get(key, "").strip()) or not least <= int(word) < stop:
        raise fault(element, f"{key} must be a whole number from {least} to {stop - 1:,}")
    return int(word)


def _text_planes(text: str) -> Iterator[Plane]:
    """Yield the planes of the older form, each of which speaks only of the states that it lists."""
    text = re.sub(r"#.*", "", text)
    stated, found = re.search(r"numPlanes\s*=>\s*(\d{1,9})", text), list(_PLANE.finditer(text))
    if stated and int(stated[1]) != len(found):
        raise InputError(f"numPlanes is {stated[1]}, but {len(found)} planes are whole")
    for number, match in enumerate(found, 1):
        words = match[4].replace(",", " ").split()
        if not (0 < len(words) == 2 * int(match[3]) and all(map(NUMBER.fullmatch, words))):
            raise InputError(f"plane {number} needs {match[3]} entries, each an index and a value")
        states, values = np.array(words, float).reshape(-1, 2).T
        rising = (np.diff(states, prepend=-1) > 0) & (states % 1 == 0) & (states < MAX_NAMES)
        if not (rising & np.isfinite(values)).all():
            raise InputError(f"plane {number} needs rising indices below {MAX_NAMES:,}, and finite values")
        yield int(match[1]), int(match[2] or 0), states.astype(np.intp), values


def write_sarsop(
    path: PathLike, planes: Iterable[tuple[int, int, Floats]], count: int, shape: tuple[int, int]
) -> None:
    """Write `count` vectors, each with its action and observed value. `shape` is (observed, hidden)."""
    require_writable(count * shape[1])
    head = (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<Policy version="0.1" type="value">\n'
        f'<AlphaVector vectorLength="{shape[1]}" numObsValue="{shape[0]}" numVectors="{count}">\n'
    )
    lines = (  # SARSOP's reader needs the space after the last number
        f'<Vector action="{action}" obsValue="{view}">{" ".join(map(repr, values.tolist()))} </Vector>\n'
        for action, view, values in planes
    )
    write_atomically(path, map(str.encode, itertools.chain([head], lines, ["</AlphaVector> </Policy>\n"])))

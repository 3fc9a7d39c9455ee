"""XML as SARSOP's files use it. A document type is refused, so no entity is ever expanded or fetched."""

import codecs
import re
import unicodedata
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from pomdpcls._base import InputError, warn
from pomdpcls._base.arrays import Floats
from pomdpcls.models._pomdp.tokens import NUMBER, quoted

_MOST_ELEMENTS = 5_000_000
_LINE = " line"  # no attribute of a file can have this name
_OPENING = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")
# Neither runs past the start of another, so one that is never closed cannot swallow a table.
_PROSE = re.compile(
    rb"<!--(?:(?!<!--).)*?-->|<Description>(?:(?!<Description>).)*?</Description\s*>", re.DOTALL
)


def is_xml(data: bytes) -> bool:
    """Tell whether a file, or its start, is XML in UTF-8, UTF-16 or a code page."""
    return _OPENING.match(data) is not None


def parse_xml(data: bytes) -> Element:
    """Return the root, in which each element knows its line.

    SARSOP's parser lets anything stand in a comment or a description, so a file that fails is tried without
    them. A recovering parser would also mend tables: it drops a stray & among numbers, and ends a cut file.
    """
    try:
        return _parsed(data)
    except _NotXML as error:
        root = _parsed(_PROSE.sub(lambda prose: re.sub(rb"[^\r\n]+", b"", prose[0]), data))
        warn(f"a comment or the description is not valid XML ({error.__cause__}), and is passed over")
        return root


class _NotXML(InputError):
    pass


def _parsed(data: bytes) -> Element:
    builder, parser, count = TreeBuilder(), expat.ParserCreate(), iter(range(_MOST_ELEMENTS))

    def start(tag: str, attributes: dict[str, str]) -> None:
        if next(count, None) is None:
            raise InputError(f"it has more than the limit of {_MOST_ELEMENTS:,} elements")
        builder.start(tag, attributes | {_LINE: str(parser.CurrentLineNumber)})

    def refuse(*_: Any) -> None:
        raise InputError(
            f"line {parser.CurrentLineNumber}: a DOCTYPE, with its entities, is not read; remove it"
        )

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    parser.buffer_text = True
    try:
        parser.Parse(data.removeprefix(codecs.BOM_UTF8).lstrip(), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for an encoding
        raise _NotXML(f"this is not XML: {error}") from error
    return builder.close()


def fault(element: Element, message: str) -> InputError:
    """Return an error that gives the element's line."""
    return InputError(f"line {element.get(_LINE)}: {message}")


def only(element: Element, tag: str) -> Element:
    """Return the one child of a kind."""
    if len(found := element.findall(tag)) != 1:
        raise fault(element, f"<{element.tag}> needs one <{tag}>, and has {len(found)}")
    return found[0]


def children(element: Element, *tags: str) -> list[Element]:
    """Return the children, which must all be of these kinds."""
    for child in element:
        if child.tag not in tags:
            raise fault(
                child, f"<{child.tag[:40]}> is not read in <{element.tag}>, which takes {', '.join(tags)}"
            )
    return list(element)


def words(element: Element) -> list[str]:
    """Return an element's text, split at spaces."""
    children(element)
    return unicodedata.normalize("NFC", element.text or "").split()


def numbers(element: Element) -> Floats:
    """Return an element's text as finite numbers."""
    given = [word.replace("\N{MINUS SIGN}", "-") for word in words(element)]
    try:
        if np.isfinite(values := np.array(given, float)).all():
            return values
    except ValueError:
        pass
    wrong = next(word for word in given if not NUMBER.fullmatch(word) or not np.isfinite(float(word)))
    raise fault(element, f"expected a number, with a point for decimals, but found {quoted(wrong)}")

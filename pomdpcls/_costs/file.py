"""TOML, in which costs, protocols, ranges and published accuracy are written."""

import re
import tomllib
from typing import Any

import tomlkit

from pomdpcls._base import InputError, PathLike, decode, read_bytes

MOST_COST_BYTES = 1_000_000

# What a line that is not TOML most likely means. The first pattern that fits gives the hint.
_HINTS = (
    (r"[“”„‘’]", 'use straight quotation marks (")'),
    (r"^(?!.*[=\[]).*[,;\t]", "a cost file is not a table; `pomdpcls costs DATA` writes one to fill in"),
    (
        r"^\[[^\"]*([^\w\s.\[\]-]|[^\0-\x7f]|\w +\w)[^\"]*\]$",
        'put the name in quotation marks: ["first step"]',
    ),
    (r"[{,][^=,\"]*[<>≤≥]", "write a bound as above, at_least, below or at_most, as in above = 6"),
    (r"^[^=]*:", "write = between a name and its value, not :"),
    (
        r"=\s*-?[\d.]*\d[,' ]\d",
        "write numbers with a decimal point and no thousands separator, as in 1200.50",
    ),
    (r"=[^\"]*[$€£¥%]|=\s*[\d.]+\s*[A-Za-z]", "write the number alone, without a currency or a unit"),
    (r"=\s*-?(\.\d|\d+\.(?!\d)|0\d)", "write numbers as in 0.5, 5 or 5.0"),
    (r"=\s*(#|$)", "the value is missing"),
    (r"=\s*(True|False|TRUE|FALSE|yes|no)\b", "write true or false, in small letters"),
    (r"=\s*(?!true|false)[A-Za-z]", 'a figure is a number, and a name goes in quotation marks: "blood"'),
    (r"\{[^}]*$|,\s*\}", "keep { ... } on one line, with no comma before the }"),
    (
        r"(^|[{,])\s*[\w.-]*([^\w\s.\"'=,{}\[\]-]|[^\0-\x7f]| +\w)[^=\"]*=",
        'put the name in quotation marks ("")',
    ),
)


def toml_text(tables: dict[str, Any]) -> str:
    """Return the text of a file, with a line for each entry of each table."""
    return "\n".join(
        f"[{tomlkit.key(section).as_string()}]\n"
        + "".join(f"{entry(name, value)}\n" for name, value in entries.items())
        for section, entries in tables.items()
    )


def entry(name: str, value: Any) -> str:
    """Return `name = value` as TOML. A list of several tables has a line for each."""
    item = _inline(value)
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
        item.multiline(True)
    return f"{tomlkit.key(name).as_string()} = {item.as_string()}"


def _inline(value: Any) -> Any:
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    item = tomlkit.inline_table() if isinstance(value, dict) else tomlkit.item(value)
    for key, part in value.items() if isinstance(value, dict) else ():
        item.append(key, _inline(part))
    return item


def read_toml(path: PathLike, limit: int = MOST_COST_BYTES) -> dict[str, Any]:
    """Return a file's tables. A line that is not TOML is reported with its likeliest cure."""
    text = decode(read_bytes(path, limit))
    lines = re.split(r"\r*\n|\r", text.rstrip("\x1a").replace("\xa0", " "))
    try:
        return tomllib.loads("\n".join(lines) + "\n")
    except RecursionError:
        raise InputError("its brackets are nested too deeply") from None
    except ValueError as error:
        place = re.search(r" \(at line (\d+), column \d+\)", str(error))
        if not place:
            raise InputError(f"not valid TOML: {error}") from None
        line = lines[min(int(place[1]), len(lines)) - 1].strip()[:120]
        hints = (hint for pattern, hint in _HINTS if re.search(pattern, line.partition(" #")[0]))
        twice = re.search("overwrite|twice|Duplicate", str(error))
        hint = "this name is listed twice" if twice else next(hints, str(error)[: place.start()])
        raise InputError(f"line {place[1]}, {line!r}: {hint}") from None

"""The manual's reference, from the docstrings. `python tests/reference_page.py` writes it."""

import importlib
import inspect
from functools import cached_property
from pathlib import Path
from typing import Protocol

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MODULES = ["pomdpcls", *(f"pomdpcls.{name}" for name in ("models", "solvers", "data", "experiments"))]
HEAD = "# Reference\n\nEvery public name, as its docstring gives it. The other pages have the examples."


def page():
    parts = [HEAD]
    for module in map(importlib.import_module, MODULES):
        parts.append(f"## {module.__name__}")
        for name in sorted(module.__all__, key=str.lower):
            parts += entry(name, getattr(module, name))
    return "\n\n".join(parts) + "\n"


def entry(name, value):
    yield f"### {name}"
    if not callable(value):
        yield f"`{value!r}`"
        return
    yield f"```text\n{name}{parameters(value)}\n\n{inspect.getdoc(value)}\n```"
    if inspect.isclass(value) and (rows := [*members(value)]):
        yield "\n".join(["| member | |", "| --- | --- |", *rows])


def parameters(function):
    """Return a signature without its types, which name private modules."""
    if inspect.isclass(function) and (issubclass(function, Exception) or Protocol in function.__bases__):
        return ""
    kept = (p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values())
    return str(
        inspect.Signature(
            [parameter for parameter in kept if parameter.name != "self" and parameter.name[0] != "_"]
        )
    )


def members(kind):
    """Yield a row for each method and property that the package, and not a library, gives a class."""
    own = [owner for owner in reversed(kind.__mro__) if owner.__module__.startswith("pomdpcls")]
    for name, member in {name: member for owner in own for name, member in vars(owner).items()}.items():
        is_property = isinstance(member, property | cached_property)
        is_method = inspect.isfunction(getattr(member, "__func__", member))
        if not name.startswith("_") and (is_property or is_method):
            shown = name if is_property else name + parameters(getattr(kind, name))
            text = " ".join((inspect.getdoc(getattr(kind, name)) or "").split())
            yield f"| `{shown}` | {text.replace('|', '&#124;')} |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

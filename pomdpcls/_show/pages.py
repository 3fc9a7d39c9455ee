"""Filling in an HTML page so that users' names stay text."""

from importlib.resources.abc import Traversable
from typing import Any

import jinja2
from markupsafe import Markup

from pomdpcls._base import printable


def filled(template: Traversable, **values: Any) -> str:
    """Return a template with its values escaped."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable)
    return environment.from_string(template.read_text(encoding="utf-8")).render(values)


def _printable(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(value)

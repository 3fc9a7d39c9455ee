"""Filling in an HTML page so that users' names stay text."""

from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from pomdpcls._base import printable


def filled(package: str, template: str, **values: Any) -> str:
    """Return a template of a package, with its values escaped."""
    loader = jinja2.FunctionLoader(lambda name: (files(package) / name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable
    )
    return environment.get_template(template).render(values)


def _printable(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(value)

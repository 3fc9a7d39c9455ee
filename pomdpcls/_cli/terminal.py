"""Talking to the terminal: results on standard output, progress and remarks on standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pomdpcls._base import paragraph, printable


def remark(message: str) -> None:
    """Print one line on standard error."""
    print(printable(message), file=sys.stderr)


def say(text: str) -> None:
    """Print a paragraph."""
    print(paragraph(text))


def read_line(prompt: str) -> str | None:
    """Return what is typed or piped in, or None at the end of the input."""
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
    try:
        typed = " ".join(input(prompt).split())
    except EOFError:
        print()
        return None
    if not sys.stdin.isatty():
        print(printable(typed))
    return typed


def print_json(value: Any) -> None:
    """Print one JSON value, in which a number that is not finite is null."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if type(value).__name__ == "NAType":  # pandas is not imported here
        return None
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Show that work goes on, on a terminal only. Call the result with a remark, and any steps and total."""
    if not sys.stderr.isatty():
        yield lambda *news: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    words = [TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[remark]}")]
    columns, console = (words[0], BarColumn(), words[1], TimeElapsedColumn()), Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=None, remark="")
        yield lambda text, done=None, total=None: bar.update(task, completed=done, total=total, remark=text)

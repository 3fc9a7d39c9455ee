"""Ctrl-C. A solver takes it for "stop now" and returns as usual, so its callers need a way to know."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interruptions(hold: bool = False) -> Iterator[list[int]]:
    """Yield a list that grows with each Ctrl-C. With `hold`, the first raises no KeyboardInterrupt."""
    noted: list[int] = []
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield noted
        return

    def note(number: int, frame: Any) -> None:
        try:
            usual(number, frame)
        except KeyboardInterrupt:
            noted.append(number)
            if not hold or len(noted) > 1:
                raise

    signal.signal(signal.SIGINT, note)
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """Raise KeyboardInterrupt if a solver inside was cut short, so that its policy is not scored."""
    with interruptions() as noted:
        yield
    if noted:
        raise KeyboardInterrupt

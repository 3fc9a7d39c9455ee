"""When a solver must stop. It takes Ctrl-C for the end of its time, so its callers need a way to know."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import is_number

_SLICE = 0.02  # seconds


class Clock:
    """The time since a solver started, against its limit."""

    def __init__(self, time_limit: float | None) -> None:
        if time_limit is not None and not (is_number(time_limit) and time_limit > 0):
            raise InputError(f"the time limit must be a positive number of seconds, not {time_limit!r}")
        self.limit = math.inf if time_limit is None else time_limit
        self.reserve = 0.0  # the seconds set aside for finishing
        self._interruptions: list[int] = []
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The time since the start."""
        return time.perf_counter() - self._started

    @property
    def interrupted(self) -> bool:
        """Whether the user has asked to stop."""
        return bool(self._interruptions)

    @contextmanager
    def listening(self) -> Iterator[Self]:
        """Take a first Ctrl-C for the end of the time. A second one interrupts as usual."""
        with interruptions(hold=True) as self._interruptions:
            yield self

    def spent(self) -> bool:
        """Tell whether the limit is spent."""
        return self.seconds + self.reserve >= self.limit

    def expired(self) -> bool:
        """Tell whether the user has interrupted or the limit is spent."""
        return self.interrupted or self.spent()

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Extend the limit by the time that compiling takes, since that cannot be cut short."""
        before = self.seconds
        yield
        self.limit += self.seconds - before

    def run(self, advance: Callable[[int], bool], until: float) -> bool:
        """Call `advance(steps)` until it returns True, or the clock reads `until`. Tell if it ended."""
        steps = 16
        while not self.interrupted and (before := self.seconds) < until:
            if advance(steps):
                return True
            steps = min(2 * steps, 2**20) if self.seconds - before < _SLICE else max(steps // 2, 1)
        return False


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
def all_or_nothing(hold: bool = False) -> Iterator[None]:
    """Raise KeyboardInterrupt if a solver inside was cut short, so that its policy is not scored.

    With `hold`, Ctrl-C waits for the end. JAX would go on compiling in a thread, which crashes Python's exit.
    """
    with interruptions(hold) as noted:
        yield
    if noted:
        raise KeyboardInterrupt

"""The words and numbers of a `.pomdp` or `.alpha` file, each with its line."""

import math
import re
from collections import deque
from collections.abc import Iterator

from pomdpcls._base import InputError, PathLike, decode, naming, read_bytes

MAX_BYTES = 2_000_000_000  # above the largest .alpha file that the solver writes
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
INDEX = re.compile(r"\d{1,30}", re.ASCII)
_LINE = re.compile(r"([^\r\n#]*)[^\r\n]*(\r\n?|\n|$)")


class Tokens:
    """A cursor over a file. Past the end, every token is the empty string."""

    def __init__(self, path: PathLike, data: bytes | None = None) -> None:
        with naming(path):
            text = decode(data or read_bytes(path, MAX_BYTES))
        self.path = path
        self.line = 1  # of the token last taken
        self._rest = _split(text)
        self._ahead: deque[tuple[str, int]] = deque()

    def peek(self, skip: int = 0) -> str:
        while len(self._ahead) <= skip:
            self._ahead.append(next(self._rest, ("", 0)))
        return self._ahead[skip][0]

    def take(self) -> str:
        self.peek()
        token, line = self._ahead.popleft()
        self.line = line or self.line
        return token

    def number(self, what: str) -> float:
        return self.as_number(self.numeral(), what)

    def numeral(self) -> str:
        """Take a token where a number is due, which may stand apart from its sign."""
        return token + self.take() if (token := self.take()) in ("+", "-") else token

    def as_number(self, token: str, what: str, line: int | None = None) -> float:
        if not NUMBER.fullmatch(token) or not math.isfinite(value := float(token)):
            hint = " (write decimals with a point, and put spaces between numbers)" if "," in token else ""
            raise self.error(f"expected {what}, but found {quoted(token)}{hint}", line)
        return value

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}, line {line or self.line}: {message}")


def quoted(token: str) -> str:
    """A token as a message shows it."""
    return repr(token[:40]) if token else "the end of the file"


def _split(text: str) -> Iterator[tuple[str, int]]:
    for line, match in enumerate(_LINE.finditer(text), start=1):
        for token in match[1].replace(":", " : ").replace("\N{MINUS SIGN}", "-").split():
            if token[0] == "*" and NUMBER.fullmatch(token, 1):  # a wildcard runs into the value
                yield from (("*", line), (token[1:], line))
            else:
                yield token, line

"""A policy's steps, as a machine follows them and as a person reads them: all that is shown or exported."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._policies.protocol import Protocol

MOST_DEPTH = 100


class Instruction(NamedTuple):
    """What to do, in words: order, glucose, 17.61."""

    verb: str
    name: str = ""
    remark: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.verb, self.name, self.remark and f"({self.remark})"]))


@dataclass(eq=False)
class Line:
    """An instruction, the condition under which it is followed, and the cases that come to it."""

    instruction: Instruction
    condition: str = ""
    verdict: int | None = None  # if it decides
    share: float | None = None  # of all cases; None on a path that the model's cases never take
    probabilities: Floats | None = None
    counts: Floats | None = None  # the real cases of each class
    ordered: tuple[int, ...] | None = None  # the tests so far, if all its cases have had the same
    at_most: tuple[int, ...] | None = None  # otherwise, those that any of them may have had
    wait: float = 0.0  # the longest that its cases have waited
    points: Sequence[tuple[str, str]] = ()  # results, and what they add
    branches: Sequence[Self] = ()
    cut_short: bool = False  # it has branches that are not shown
    heading: str = ""
    spare: bool = False  # it is reached only when a test is unavailable

    def below(self) -> Iterator[Self]:
        """Yield this line and all that are shown under it."""
        yield self
        for branch in self.branches:
            yield from branch.below()

    def ends(self) -> Iterator[Self]:
        """Yield the last line of every path."""
        return (line for line in self.below() if not line.branches)


@dataclass
class Sheet:
    """A protocol to read: trees, or cards whose branches refer to each other."""

    roots: list[Line]
    notes: list[str] = field(default_factory=list)
    opening: str = ""  # how to begin with the cards; trees need none

    @property
    def has_cards(self) -> bool:
        """Whether each root is a card."""
        return bool(self.opening)


@dataclass(frozen=True)
class Extent:
    """How much of a policy to show: `depth` steps or, without one, as much as stays within the others."""

    depth: int | None = None
    paths: int = 2000  # of the trees
    cards: int | None = None

    def __post_init__(self) -> None:
        if self.depth is not None and not 1 <= self.depth <= MOST_DEPTH:
            raise InputError(f"the depth must be from 1 to {MOST_DEPTH}, not {self.depth}")

    @property
    def shown_cards(self) -> slice:
        """The cards to show."""
        return slice(self.depth or self.cards)


class Steps(ABC):
    """What `Stepper.steps` gives."""

    @abstractmethod
    def protocol(self) -> Protocol:
        """Return written steps that do what the policy does, or else are silent."""

    @abstractmethod
    def sheet(self, extent: Extent) -> Sheet:
        """Return the same in words, with their figures."""

    def totals(self, place: Any) -> str:
        """Say what the totals are at a place in the plan, if it keeps any."""
        return ""

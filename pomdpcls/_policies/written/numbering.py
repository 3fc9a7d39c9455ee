"""Numbering a protocol's steps for a reader, who then only ever goes forward."""

import graphlib
import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from pomdpcls._policies.protocol import Protocol, namer


def numbered(protocol: Protocol, verdicts: Iterable[Any], keep_names: bool) -> Protocol:
    """Return the protocol with its steps called "step 1" and so on, perhaps with their names in brackets."""
    new_name = namer(map(str, verdicts))
    names = {
        name: new_name(f"step {number}" + f" ({name})" * keep_names)
        for number, name in enumerate(_forward(protocol), 1)
    }
    return protocol._replace(steps={new: protocol.steps[old].leading(names) for old, new in names.items()})


def _forward(protocol: Protocol) -> Iterator[str]:
    """Yield the steps in their own order, but each only after all that lead to it."""
    places, sorter = {name: n for n, name in enumerate(protocol.steps)}, graphlib.TopologicalSorter[str]()
    for name, step in protocol.steps.items():
        sorter.add(name)
        for target in places.keys() & step.exits:
            sorter.add(target, name)
    sorter.prepare()
    ready = list[tuple[int, str]]()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (places[name], name))
        sorter.done(name := heapq.heappop(ready)[1])
        yield name

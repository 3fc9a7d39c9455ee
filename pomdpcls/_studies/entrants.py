"""What a comparison scores: methods that learn on each split, and protocols that are already written."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pomdpcls._base import InputError, PathLike, find, naming
from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.methods import METHODS, Method, method_name
from pomdpcls._fitting.options import given_options
from pomdpcls._fitting.sample import Sample
from pomdpcls._fitting.sensitivity import learner_for
from pomdpcls._policies.policy import Policy
from pomdpcls._studies.baselines import BASELINES

Entry = str | Method | Policy | PathLike
# Few methods have these options, so in a comparison the others may run without them.
RARE_OPTIONS = {
    "form": "the form",
    "max_leaves": "the limit on leaves",
    "missing": "that reading of missing results",
}


class Fixed(NamedTuple):
    """A policy that learns nothing."""

    policy: Policy

    def learn(self, sample: Sample, costs: CostSpec) -> Policy:
        return self.policy


class Entrants(NamedTuple):
    """Those who take part, by name."""

    learners: dict[str, Learner | Fixed]
    unhonoured: dict[str, list[str]]  # by method, the RARE_OPTIONS that it runs without


def entrants(entries: Sequence[Entry], costs: CostSpec, seed: int, options: Mapping[str, Any]) -> Entrants:
    """Set up each entry with the options that it can honour. Some method must honour them all."""
    learners, refusals = dict[str, Learner | Fixed](), dict[str, dict[str, InputError]]()
    rare = given_options({name: options.get(name) for name in RARE_OPTIONS})
    for name, entry in _by_name(entries).items():
        if isinstance(entry, Policy) or _is_file(entry):
            learners[name] = Fixed(fixed_protocols({name: entry}, costs)[name])
        else:
            refusals[name] = _refusals(entry, rare)
            learners[name] = learner_for(
                entry, random_state=seed, **{**options, **dict.fromkeys(refusals[name])}
            )
    if refusals and all(refusals.values()):
        raise next(refusal for refused in refusals.values() for refusal in refused.values())
    return Entrants(learners, {name: list(refused) for name, refused in refusals.items() if refused})


def fixed_protocols(given: Any, costs: CostSpec) -> dict[str, Policy]:
    """Return policies, or those in files, at some costs and by name. They may be given with their names."""
    listed = [given] if isinstance(given, str | Policy | os.PathLike) else given
    entries = (
        given
        if isinstance(given, Mapping)
        else _by_name([e if isinstance(e, Policy) else Path(e) for e in listed])
    )
    found = {}
    for name, entry in entries.items():
        if isinstance(entry, Policy):
            with naming(name):
                found[str(name)] = entry.with_costs(costs)
        else:
            found[str(name)] = Policy.load(entry, costs)
    return found


def _refusals(method: Any, options: Mapping[str, Any]) -> dict[str, InputError]:
    refusals = {}
    for name, value in options.items():
        try:
            Learner(method, **{name: value}).method()
        except InputError as refusal:
            refusals[name] = refusal
    return refusals


def _is_file(entry: Any) -> bool:
    if isinstance(entry, str):
        return find(entry, METHODS) is None and (os.path.isfile(entry) or entry.lower().endswith(".toml"))
    return isinstance(entry, os.PathLike)


def _by_name(entries: Sequence[Entry]) -> dict[str, Any]:
    """Name the entries. One given twice runs once, and different ones of the same name are numbered."""
    chosen: dict[str, Any] = {}
    for entry in entries:
        given: Any = entry
        name = (
            "protocol" if isinstance(entry, Policy) else str(entry) if _is_file(entry) else method_name(given)
        )
        given = entry if isinstance(entry, Method | Policy) else name
        names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
        same = (n for n in names if n not in BASELINES and _is_same(chosen.get(n, given), given))
        chosen[next(same)] = entry if isinstance(entry, os.PathLike) else given
    return chosen


def _is_same(first: Any, second: Any) -> bool:
    return (
        str(first) == second if isinstance(second, str) and not isinstance(first, Policy) else first is second
    )

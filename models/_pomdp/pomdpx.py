"""Reading POMDPX, SARSOP's factored format, into the tables of a flat model.

States are numbered as SARSOP numbers them: by the observed variables and then the hidden ones, each in the
file's order, with the last changing fastest.
"""

import graphlib
import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy import sparse

from pomdpcls._base import warn
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls.models._pomdp.factors import Factor, Variable
from pomdpcls.models._pomdp.markup import children, fault, numbers, only, parse_xml, words
from pomdpcls.models._pomdp.tables import MAX_NAMES, check_entries, check_size
from pomdpcls.models._pomdp.tokens import INDEX, quoted

MAX_BYTES = 200_000_000
_SECTIONS = ("InitialStateBelief", "StateTransitionFunction", "ObsFunction", "RewardFunction")
_PREFIXES = {"StateVar": "s", "ActionVar": "a", "ObsVar": "o"}  # of the values that NumValues counts


def read_pomdpx(data: bytes) -> dict[str, Any]:
    """Return the arguments of a `POMDP`."""
    root = parse_xml(data)
    if root.tag != "pomdpx":
        raise fault(root, f"a POMDPX file begins with <pomdpx>, not <{root.tag[:40]}>")
    children(root, "Description", "Discount", "Horizon", "Variable", *_SECTIONS)
    if (horizon := root.findtext("Horizon")) is not None:
        steps = horizon.strip() if INDEX.fullmatch(horizon.strip()) else "STEPS"
        warn(f"<Horizon> is passed over, as SARSOP does; to plan for it, give --horizon {steps}")
    for variable in root.iterfind("Variable/StateVar"):
        if _is_observed(variable) and (word := variable.get("fullyObs")) != "true":
            warn(f'fullyObs="{word}" is read as true, but SARSOP takes it as false; write fullyObs="true"')
    return _Document(root).arguments()


class _Draw(NamedTuple):
    """A factor as a chain of them reads it."""

    probabilities: sparse.csr_array
    by_action: Indices  # what each adds to the row,
    by_given: Indices  # and each state that is given,
    by_drawn: Indices | None  # and each number that earlier factors have drawn


class _Document:
    def __init__(self, root: Element) -> None:
        self._root, declared = root, children(only(root, "Variable"), *_PREFIXES, "RewardVar")
        states, actions, signals = ([e for e in declared if e.tag == tag] for tag in _PREFIXES)
        if not states or not actions:
            raise fault(only(root, "Variable"), "a model needs a <StateVar> and an <ActionVar>")
        check_size(*(min(math.prod(map(_count, part)), 10**18) for part in (states, actions, signals)))
        states.sort(key=lambda element: not _is_observed(element))
        self._variables: dict[str, Variable] = {}
        self._spaces = {
            "before": self._declared(states, "vnamePrev", "before"),
            "after": self._declared(states, "vnameCurr", "after"),
            "action": self._declared(actions, "vname", "action"),
            "observation": self._declared(signals, "vname", "observation"),
        }
        self._sizes = {space: math.prod(len(v.values) for v in own) for space, own in self._spaces.items()}
        self._observed = self._spaces["after"][: sum(map(_is_observed, states))]

    def arguments(self) -> dict[str, Any]:
        # A file may give the start under either name of a variable.
        alike = {
            new.name: old for old, new in zip(self._spaces["before"], self._spaces["after"], strict=True)
        }
        first = self._factors(_SECTIONS[0], ["before"], self._variables | alike)
        moving = self._factors(_SECTIONS[1], ["action", "before", "after"], self._variables)
        showing = self._factors(_SECTIONS[2], ["action", "after", "observation"], self._variables)
        functions = children(only(self._root, _SECTIONS[3]), "Func")
        paying = [Factor(element, self._variables, list(self._spaces)) for element in functions]
        moves = list(self._joint(moving, "before", "after"))
        shown, signals, names = self._with_views(moves, list(self._joint(showing, "after", "observation")))
        return {
            "transitions": moves,
            "observations": shown,
            "rewards": lambda *where: self._rewards(paying, signals, *where),
            "discount": self._discount(),
            "start": next(self._joint(first, "", "before")).toarray()[0],
            "state_names": _names(self._spaces["before"]),
            "action_names": _names(self._spaces["action"]),
            "observation_names": names,
            "views": _names(self._observed) if self._observed else None,
        }

    def _declared(self, elements: Sequence[Element], key: str, space: str) -> list[Variable]:
        found, stride = [], math.prod(map(_count, elements))
        for element in elements:
            if (
                not (name := unicodedata.normalize("NFC", element.get(key, "").strip()))
                or name in self._variables
            ):
                raise fault(element, f"<{element.tag}> needs a {key} that no other variable has")
            counted = (f"{_PREFIXES[element.tag]}{n}" for n in range(_count(element)))
            listed = counted if element.find("ValueEnum") is None else words(only(element, "ValueEnum"))
            values = {value: n for n, value in enumerate(listed)}
            if len(values) < _count(element) or values.keys() & {"*", "-"}:
                raise fault(element, f"the values of {name} must all differ, and none may be * or -")
            self._variables[name] = Variable(name, values, space, stride := stride // len(values))
            found.append(self._variables[name])
        return found

    def _discount(self) -> float:
        if self._root.find("Discount") is None:
            return 1.0
        if len(given := numbers(element := only(self._root, "Discount"))) != 1 or not 0 <= given[0] <= 1:
            raise fault(element, "the discount must be one number from 0 to 1")
        return float(given[0])

    def _factors(self, section: str, spaces: list[str], variables: dict[str, Variable]) -> list[Factor]:
        """Return a section's factors, each after those that draw its parents."""
        if not (wanted := self._spaces[spaces[-1]]):
            return []
        element = only(self._root, section)
        factors = [Factor(child, variables, spaces) for child in children(element, "CondProb")]
        owners = {variable.name: [f for f in factors if variable in f.own] for variable in wanted}
        for name, found in owners.items():
            if len(found) != 1:
                raise fault(element, f"<{section}> needs one table for {name}, and has {len(found)}")
        needs = {f: [owners[v.name][0] for v in f.parents if v.name in owners] for f in factors}
        try:
            return list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            loop = " → ".join(factor.title for factor in error.args[1])
            raise fault(element, f"these variables depend on each other: {loop}") from None

    def _joint(self, factors: Sequence[Factor], given: str, drawn: str) -> Iterator[sparse.csr_array]:
        """Yield for each action the product of the factors, as a matrix from one space to another."""
        shape, actions, entries = (self._sizes.get(given, 1), self._sizes[drawn]), self._sizes["action"], 0
        stages = [
            _Draw(
                factor.distributions(shape[1]),
                factor.offsets("action", actions),
                factor.offsets(given, shape[0]),
                factor.offsets(drawn, shape[1]) if any(v.space == drawn for v in factor.parents) else None,
            )
            for factor in factors
        ]
        for action in range(actions):
            sources, targets, probabilities = (
                np.arange(shape[0]),
                np.zeros(shape[0], np.intp),
                np.ones(shape[0]),
            )
            for table, by_action, by_given, by_drawn in stages:
                rows = by_action[action] + by_given[sources] + (0 if by_drawn is None else by_drawn[targets])
                if table.nnz == table.shape[0]:  # each row is sure of its one entry
                    targets += table.indices[rows]
                    continue
                check_entries(
                    entries + int((counts := table.indptr[rows + 1] - table.indptr[rows]).sum()), "it"
                )
                picked = table[rows]
                sources, probabilities = sources.repeat(counts), probabilities.repeat(counts) * picked.data
                targets = targets.repeat(counts) + picked.indices
            entries += len(probabilities)
            yield sparse.csr_array(
                (probabilities, (sources.astype(np.int32), targets.astype(np.int32))), shape
            )

    def _with_views(self, moves: list[Any], shown: list[Any]) -> tuple[list[Any], Indices, list[str]]:
        """Let an observation also show each observed variable whose next value could not be told.

        Return the matrices, the file's own observation within each new one, and their names.
        """
        states, signals = shown[0].shape
        names, unsure = _names(self._spaces["observation"]), list(self._unsure(moves))
        if not unsure:
            return shown, np.arange(signals), [name or "nothing" for name in names]
        sizes, views = [len(variable.values) for variable in unsure], _names(unsure)
        digits = [np.arange(states) // variable.stride % len(variable.values) for variable in unsure]
        view, entries = np.ravel_multi_index(digits, sizes), [matrix.tocoo() for matrix in shown]
        pairs = np.unique(np.concatenate([view[part.row] * signals + part.col for part in entries]))
        check_size(states, len(moves), len(pairs))
        columns = (np.searchsorted(pairs, view[part.row] * signals + part.col) for part in entries)
        shown = [
            sparse.csr_array((part.data, (part.row, seen)), (states, len(pairs)))
            for part, seen in zip(entries, columns, strict=True)
        ]
        return shown, pairs % signals, [f"{views[n // signals]} {names[n % signals]}".strip() for n in pairs]

    def _unsure(self, moves: list[Any]) -> Iterator[Variable]:
        """Yield the observed variables that do not follow from the action and the observed ones before."""
        for variable in self._observed:
            for matrix in moves:
                starts = matrix.indptr[: -1 : self._observed[-1].stride]
                values = matrix.indices // variable.stride % len(variable.values)
                if (np.minimum.reduceat(values, starts) != np.maximum.reduceat(values, starts)).any():
                    yield variable
                    break

    def _rewards(self, factors: Sequence[Factor], signals: Indices, *where: Indices) -> Floats:
        total = np.zeros((len(where[0]), 1))
        places = dict(zip(("action", "before", "after"), where, strict=False), observation=signals[where[3]])
        for factor in factors:
            spaces = {variable.space for variable in factor.parents}
            if "observation" in spaces:
                check_entries(len(total) * len(signals), "a reward that depends on the observation")
            rows = sum(factor.offsets(space, self._sizes[space])[places[space]] for space in spaces)
            total = total + factor.values_at(np.asarray(rows))
        return total


def _count(variable: Element) -> int:
    if len(listed := children(variable, "ValueEnum", "NumValues")) != 1 or not (given := words(listed[0])):
        raise fault(variable, f"<{variable.tag}> needs its values, in one <ValueEnum> or one <NumValues>")
    if listed[0].tag == "ValueEnum":
        return len(given)
    if len(given) > 1 or not INDEX.fullmatch(given[0]) or not 0 < int(given[0]) <= MAX_NAMES:
        raise fault(
            listed[0], f"{quoted(' '.join(given))} is no count from 1 to the size limit of {MAX_NAMES:,}"
        )
    return int(given[0])


def _is_observed(variable: Element) -> bool:
    if (word := variable.get("fullyObs", "false").strip().lower()) not in ("true", "false", "1", "0"):
        raise fault(variable, f"fullyObs must be true or false, not {quoted(word)}")
    return word in ("true", "1")


def _names(variables: Sequence[Variable]) -> list[str]:
    return list(map(" ".join, itertools.product(*(variable.values for variable in variables))))

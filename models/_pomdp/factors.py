"""The variables of a POMDPX file, and its tables over a few of them each."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import ROUND_OFF, ROUNDING, Floats, Indices
from pomdpcls.models._pomdp.markup import children, fault, numbers, only, words
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.models._pomdp.tokens import quoted
from pomdpcls.models._pomdp.wildcards import ANY, WildcardTable

_EACH = -2  # a dash: the entry has a number for each value
_MOST_AXES = 32
_DENSE_CELLS = MAX_CELLS  # a larger table is kept as its rules
_MOST_WRITES = 50 * MAX_CELLS  # by all the entries of a table, which may override each other


class Variable(NamedTuple):
    """One digit of the number of an action, a state or an observation."""

    name: str
    values: Mapping[str, int]
    space: str  # "action", "before", "after" or "observation"
    stride: int


class Factor:
    """A `CondProb` or a `Func`. A row is a combination of its parents' values."""

    def __init__(self, element: Element, variables: Mapping[str, Variable], spaces: Sequence[str]) -> None:
        """The `spaces` are those of its parents, and last that of its own variables."""
        self.element, self.title = element, " ".join(words(only(element, "Var")))
        self._is_cond_prob = element.tag == "CondProb"
        self.own = _listed(only(element, "Var"), variables, spaces[-1:]) if self._is_cond_prob else []
        self.parents = _listed(only(element, "Parent"), variables, spaces)
        axes = [*self.parents, *self.own]
        self._shape = tuple(len(variable.values) for variable in axes)
        self._rows, self._width = (
            math.prod(len(v.values) for v in part) for part in (self.parents, self.own)
        )
        if len({variable.name for variable in axes}) < len(axes) or (self._is_cond_prob and not self.own):
            raise fault(element, f"the table of {self.title} must name its variable, and each parent, once")
        if len(axes) > _MOST_AXES or self._rows * (self._width if self._is_cond_prob else 1) >= 2**62:
            raise fault(
                element, f"the table of {self.title} is past the size limit of {_MOST_AXES} variables"
            )
        if self._is_cond_prob and self._rows > MAX_CELLS:
            raise fault(element, f"the table of {self.title} is past the size limit of {MAX_CELLS:,} rows")
        parameter = only(element, "Parameter")
        if (kind := parameter.get("type", "TBL").strip().upper()) != "TBL":
            what = 'a decision diagram (type="DD")' if kind == "DD" else f"of type {quoted(kind)}"
            raise fault(parameter, f'{self.title} is {what}, which is not read; write a table, type="TBL"')
        self._entries = [self._entry(entry, axes) for entry in children(parameter, "Entry")]

    def offsets(self, space: str, size: int) -> Indices:
        """Return what each number of a space adds to the row."""
        found, stride = np.zeros(size, np.intp), 1
        for variable in reversed(self.parents):
            if variable.space == space:
                found += np.arange(size) // variable.stride % len(variable.values) * stride
            stride *= len(variable.values)
        return found

    def values_at(self, rows: Indices) -> Floats:
        """Return the numbers of a `Func`."""
        if isinstance(table := self._table, WildcardTable):
            return table.values_at(*np.unravel_index(rows, self._shape))
        return table.ravel()[rows]

    def distributions(self, size: int) -> sparse.csr_array:
        """Return each row's chances. A column is what its own variables add to a number below `size`."""
        if isinstance(table := self._table, WildcardTable):
            cells = table.candidates()
            places = np.divmod(np.ravel_multi_index(cells, self._shape), self._width)
            values = np.broadcast_to(table.values_at(*cells), cells[0].shape)
            matrix = sparse.csr_array((values, places), (self._rows, self._width))
            matrix.eliminate_zeros()
        else:
            matrix = sparse.csr_array(table.reshape(self._rows, self._width))
        sums, widths = matrix @ np.ones(self._width), [len(variable.values) for variable in self.own]
        if (wrong := abs(sums - 1) > ROUNDING).any():
            row = np.unravel_index(wrong.argmax(), self._shape[: len(self.parents)])
            given = ", ".join(
                f"{v.name} = {list(v.values)[n]}" for v, n in zip(self.parents, row, strict=True)
            )
            total = f"sum to {sums[wrong.argmax()]:.6g}, not 1"
            raise fault(self.element, f"the chances of {self.title}{' given ' * bool(given)}{given} {total}")
        digits = np.unravel_index(np.arange(self._width), widths)
        columns = sum(digit * variable.stride for digit, variable in zip(digits, self.own, strict=True))
        probabilities = matrix.data / sums.repeat(np.diff(matrix.indptr))
        del self._table
        return sparse.csr_array(
            (probabilities, np.take(columns, matrix.indices), matrix.indptr), (self._rows, size)
        )

    def _entry(self, entry: Element, axes: Sequence[Variable]) -> tuple[list[int], Any]:
        """Return where an entry applies, and its numbers with an axis for each dash, or "identity"."""
        tag = "ProbTable" if self._is_cond_prob else "ValueTable"
        instance, table = only(entry, "Instance"), only(entry, tag)
        if len(given := words(instance)) != len(axes):
            names = " ".join(variable.name for variable in axes)
            raise fault(instance, f"this has {len(given)} values, and needs one for each of: {names}")
        place = [{"*": ANY, "-": _EACH}.get(w, v.values.get(w)) for w, v in zip(given, axes, strict=True)]
        if None in place:
            raise fault(instance, f"{quoted(given[n := place.index(None)])} is no value of {axes[n].name}")
        dashes = [size for size, at in zip(self._shape, place, strict=True) if at == _EACH]
        keyword = "".join(words(table)[:2]).lower() if self._is_cond_prob else ""
        if keyword == "identity" and not (len(dashes) == 2 and dashes[0] == dashes[1] and place[-1] == _EACH):
            raise fault(table, "identity needs two dashes for variables of one size, the second at the end")
        if keyword in ("identity", "uniform"):
            values: Any = keyword if keyword == "identity" else np.array(1 / self._width)
        elif len(values := numbers(table)) != math.prod(dashes):
            raise fault(
                table, f"this has {len(values)} numbers, and its <Instance> needs {math.prod(dashes)}"
            )
        elif self._is_cond_prob and not (values.min() >= -ROUND_OFF and values.max() <= 1 + ROUNDING):
            raise fault(table, f"{values[abs(values - 0.5).argmax()]:g} is not a probability")
        else:
            values = (values.clip(0) if self._is_cond_prob else values).reshape(dashes)
        return [ANY if at == _EACH and keyword == "uniform" else at for at in place], values  # type: ignore

    @cached_property
    def _table(self) -> Floats | WildcardTable:
        """All the cells or, if they are too many, the rules that set them. A later entry overrides."""
        dense = math.prod(self._shape) <= _DENSE_CELLS
        table: Any = np.zeros(self._shape) if dense else WildcardTable(self._shape)
        writes = 0
        for place, values in self._entries:
            spread = [
                size if at == _EACH else 1 for size, at in zip(self._shape, place, strict=True) if at < 0
            ]
            if dense:
                cells = table[(*(slice(None) if at < 0 else at for at in place), ...)]
                cells[...] = (np.eye(spread[-1]) if isinstance(values, str) else values).reshape(spread)
                writes += cells.size
            else:
                _add_rules(table, place, values)
            if writes > _MOST_WRITES or (not dense and self._is_cond_prob and table.reach > MAX_CELLS):
                raise fault(self.element, f"the entries of {self.title} set more cells than the size limit")
        return table


def _add_rules(table: WildcardTable, place: list[int], values: Any) -> None:
    whole = np.maximum(place, ANY)
    table.add(whole, 0.0, 0)
    if isinstance(values, str):
        cells, amounts = np.arange(table.shape[-1]).repeat(2).reshape(-1, 2), np.ones(table.shape[-1])
    else:
        cells, amounts = np.argwhere(values), values[values != 0]
    for cell, amount in zip(cells, amounts, strict=True):
        whole[np.equal(place, _EACH)] = cell
        table.add(whole.tolist(), amount, 0)


def _listed(element: Element, variables: Mapping[str, Variable], spaces: Sequence[str]) -> list[Variable]:
    names = [] if words(element) == ["null"] else words(element)
    for name in names:
        if name not in variables or variables[name].space not in spaces:
            fitting = [other for other, variable in variables.items() if variable.space in spaces]
            raise fault(element, f"{quoted(name)} cannot stand here; those that can are {' '.join(fitting)}")
    return [variables[name] for name in names]

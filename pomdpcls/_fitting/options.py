"""The options that the estimator, `compare` and `frontier` hand on to a method, and where each one goes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pomdpcls._base import InputError, fold
from pomdpcls._fitting.methods import Method


class _Route(NamedTuple):
    """An option replaces the attribute of its name in these `parts` of a method, where they have one."""

    parts: tuple[str, ...] = ("model", "solver")
    unset: Any = None  # a value besides None that leaves the method as it is
    advisory: bool = False  # a method without a use for it passes over it
    trait: bool = False  # a class without the option may still say how it always works


ROUTES = {
    "states": _Route(advisory=True),
    "form": _Route(("solver",), unset="auto", trait=True),  # an RDBC's own form is another matter
    "max_leaves": _Route(),
    "missing": _Route(trait=True),
    "time_limit": _Route(),
    "random_state": _Route(unset="0", advisory=True),
}


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that ask for something."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and fold(value) != ROUTES[name].unset
    }


def set_option(method: Method, name: str, value: Any, title: str) -> None:
    """Set an option in a method that nobody else holds, or refuse it in the name of `title`."""
    route = ROUTES[name]
    parts = [part for part in (getattr(method, which) for which in route.parts) if hasattr(part, name)]
    if route.trait and not any(name in vars(part) for part in parts):
        if not any(fold(getattr(part, name)) == fold(value) for part in parts):
            raise InputError(f"{title} cannot honour {name}={value!r}; auto can")
    elif parts:
        for part in parts:
            object.__setattr__(part, name, value)  # most solvers are frozen
    elif not route.advisory:
        raise InputError(f"{title} cannot honour {name}; auto can")

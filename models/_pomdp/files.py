"""Reading a model from a file, whose content and not its ending says what format it has."""

from collections.abc import Callable
from typing import TypeVar

from pomdpcls._base import InputError, PathLike, naming, read_bytes
from pomdpcls._base.container import first_line, kind_of, read_container
from pomdpcls.models._pomdp import pomdpx, stored, tokens
from pomdpcls.models._pomdp.markup import is_xml
from pomdpcls.models._pomdp.reader import read_cassandra
from pomdpcls.models._pomdp.tables import check_objective

T = TypeVar("T")


def read_model(
    path: PathLike, pomdp: Callable[..., T] | None, mdp: Callable[..., T] | None, discount: float | None
) -> T:
    """Return what `pomdp` makes of a file's tables, or `mdp` if it has no observations."""
    check_objective(discount or 0, "reward")
    overrides = {} if discount is None else {"discount": discount}
    if kind_of(path):
        return read_container(
            path, stored.KIND, lambda found: stored.unpack_model(found, pomdp, mdp, **overrides)
        )
    with naming(path):
        data = read_bytes(path, (pomdpx if is_xml(first_line(path)) else tokens).MAX_BYTES)
        if is_xml(data):
            if pomdp is None:
                raise InputError("a POMDPX file holds a POMDP: read it with POMDP.read")
            return pomdp(**pomdpx.read_pomdpx(data) | overrides)
    return read_cassandra(tokens.Tokens(path, data), pomdp, mdp, overrides)

"""Policy files. Loading checks whatever a policy relies on, so that no file can crash it or make it loop."""

from collections import ChainMap
from functools import partial
from pathlib import Path

from pomdpcls._base import InputError, PathLike, naming
from pomdpcls._base.container import kind_of, read_container, write_container
from pomdpcls._costs.file import read_toml
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.forms import FORMS, packed, unpacked
from pomdpcls._policies.ruled.checks import warn_of_broken_rules
from pomdpcls._policies.ruled.stepper import RuledStepper
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.written.reading import MOST_BYTES
from pomdpcls._policies.written.stepper import WrittenStepper

_FORMS = ChainMap[str, type[Stepper]](FORMS, {"ruled": RuledStepper})  # whose plans are of the other forms


def save_stepper(stepper: Stepper, path: PathLike) -> None:
    """Write a policy with its bins, its costs and its fallback."""
    write_container(path, "policy", *packed(stepper, _FORMS))


def is_written(path: PathLike) -> bool:
    """Tell whether a file is a protocol in TOML, and no stored policy."""
    return Path(path).suffix.lower() == ".toml" and not kind_of(path)


def load_stepper(path: PathLike, costs: CostSpec | None = None) -> Stepper:
    """Read a policy file or a written protocol, to be billed at `costs`."""
    if not isinstance(costs, CostSpec | None):
        raise InputError(f"costs must be a CostSpec, such as CostSpec.read('costs.toml'), not {costs!r}")
    stored = None if is_written(path) else read_container(path, "policy", partial(unpacked, forms=_FORMS))
    with naming(path):
        if stored is not None:
            return stored if costs is None else stored.billed_at(costs)
        content = read_toml(path, MOST_BYTES)
        if costs is None:
            raise InputError("a written protocol holds no prices; give a cost file with --costs, or costs")
        warn_of_broken_rules(written := WrittenStepper.of(content, costs))
        return written

"""Cost files in TOML."""

import os
import tomllib
from pathlib import Path

import tomlkit

from pomdpcls._atomic import write_atomically
from pomdpcls._costs import CostSpec
from pomdpcls._errors import InputError


def read_costs(path: str | os.PathLike[str]) -> CostSpec:
    """Read a cost file; any fault is reported with the file's name."""
    try:
        return CostSpec.from_dict(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None


def write_costs(costs: CostSpec, path: str | os.PathLike[str]) -> None:
    """Write a cost file."""
    write_atomically(path, tomlkit.dumps(costs.to_dict()))

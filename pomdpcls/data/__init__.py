"""The bundled medical data sets, with their costs. README.md in this folder gives their credits."""

import tomllib
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

import pomdpcls
from pomdpcls._base import locate

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["NAMES", "Dataset", "load"]

NAMES = ("pima", "bupa", "heart", "breast_cancer", "spect", "hepatitis", "thyroid", "hypothyroid")


class Dataset(NamedTuple):
    """A table of results, each case's class, and default costs."""

    X: "pd.DataFrame"
    y: "pd.Series"
    costs: "pomdpcls.CostSpec"


def load(name: str) -> Dataset:
    """Return a bundled data set."""
    import pandas as pd

    name = NAMES[locate(name, NAMES, f"no bundled data set is called {name!r}")]
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        table = pd.read_csv(file)
    tables = tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))
    return Dataset(table.iloc[:, :-1], table.iloc[:, -1], pomdpcls.CostSpec.from_dict(tables))

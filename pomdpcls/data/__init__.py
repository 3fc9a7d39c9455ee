"""The bundled medical data sets, with their costs. README.md in this folder gives their credits."""

from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from pomdpcls._costs.spec import CostSpec

__all__ = ["NAMES", "Dataset", "load"]

NAMES = ("pima", "bupa", "heart", "breast_cancer", "spect", "hepatitis")


class Dataset(NamedTuple):
    """A table of results, each case's class, and default costs."""

    X: "pd.DataFrame"
    y: "pd.Series"
    costs: "CostSpec"


def load(name: str) -> Dataset:
    """Return a bundled data set."""
    import tomllib

    import pandas as pd

    from pomdpcls._base.names import locate
    from pomdpcls._costs.spec import CostSpec

    name = NAMES[locate(name, NAMES, f"no bundled data set is called {name!r}")]
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        table = pd.read_csv(file)
    costs = CostSpec.from_dict(tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8")))
    return Dataset(table.iloc[:, :-1], table.iloc[:, -1], costs)

"""Methods: a model, a solver and bins. The table holds those that have names."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from pomdpcls import models, solvers  # their names load on first use, and with them JAX or numba
from pomdpcls._base import InputError, locate
from pomdpcls.models._base import Model
from pomdpcls.solvers._base import Solver


@dataclass(frozen=True)
class Method:
    """An unfitted model, a solver for it, and the bins that it is fitted on. Fitting works on copies.

    `name` is what `compare` calls it; by default the names of the two classes.
    """

    model: Model
    solver: Solver
    bins: str = "infogain:3"
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"a Method's model must be a Model, such as SmoothedModel(), not {self.model!r}")
        if not isinstance(self.solver, Solver) or isinstance(self.solver, type):
            raise InputError(f"a Method's solver must be a Solver, such as Rollout(), not {self.solver!r}")


def _counting(laplace: bool, solver: str, **options: Any) -> Method:
    return Method(models.EmpiricalModel(laplace), getattr(solvers, solver)(**options))


_LIMITED = {"solver": "AOStar", "memory_limit": 100}  # the limit is one of the regularisers (4.3.8)
_WITH_AND_WITHOUT_LAPLACE: dict[str, dict[str, Any]] = {
    "ao-star": {"solver": "AOStar"},
    "sp": _LIMITED | {"statistical_pruning": True},
    "ppp": _LIMITED | {"post_pruning": True},
    "es": _LIMITED | {"early_stopping": True},
    "sp-ppp": _LIMITED | {"statistical_pruning": True, "post_pruning": True},
    "voi": {"solver": "Greedy"},
    **{
        prefix + criterion: {"solver": "Greedy", "criterion": prefix + criterion}
        for prefix in ("", "mc-")
        for criterion in ("infogain", "norton", "tan", "nunez")
    },
}

METHODS: dict[str, Callable[[], Method]] = {
    "auto": lambda: Method(models.SmoothedModel(), solvers.Rollout(form="auto"), "adaptive:32"),
    "rdbc": lambda: Method(
        models.RDBC(None, form="mixture", restarts=1, smoothing=0.3, blur=0.1, fine_tune=400, distil=True),
        solvers.PBVI(beliefs=64, sweeps=3),
        "adaptive:16",
    ),
    "rdbc-paper": lambda: Method(models.RDBC(10), solvers.PBVI("paper"), "uniform:5"),
    "naive-bayes": lambda: Method(models.RDBC(1), solvers.PBVI(), "quantile:5"),
    "value-iteration": partial(_counting, False, "ValueIteration"),
    "dynamic": lambda: _counting(False, "AOStar", memory_limit=100, dynamic=True),
    **{
        name + suffix: partial(_counting, bool(suffix), **options)
        for name, options in _WITH_AND_WITHOUT_LAPLACE.items()
        for suffix in ("", "-l")
    },
}


def method_name(method: str | Method) -> str:
    """Return what a method is called: a name as the table spells it, or a `Method`'s own."""
    if isinstance(method, Method):
        return method.name or f"{type(method.model).__name__} + {type(method.solver).__name__}"
    return list(METHODS)[locate(method, METHODS, f"no method is called {method!r}")]

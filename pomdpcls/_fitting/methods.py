"""The table of methods: each name is a model, a solver and default bins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from pomdpcls import models, solvers
from pomdpcls._base.names import locate


@dataclass(frozen=True)
class Settings:
    """The options that reach a method's model and solver."""

    states: int | Sequence[int] | str | None = None
    max_leaves: int | None = None
    time_limit: float | None = None
    random_state: int | None = 0


class Method(NamedTuple):
    """How to make a method's unfitted model and its solver."""

    model: Callable[[Settings], Any]
    solver: Callable[[Settings], Any]
    bins: str = "infogain:3"


def _counts(laplace: bool) -> Callable[[Settings], Any]:
    return lambda settings: models.EmpiricalModel(laplace)


def _rdbc(**options: Any) -> Callable[[Settings], Any]:
    def model(settings: Settings) -> Any:
        chosen: dict[str, Any] = {} if settings.states is None else {"states": settings.states}
        return models.RDBC(**options | chosen, random_state=settings.random_state)

    return model


def _timed(solver: str, **options: Any) -> Callable[[Settings], Any]:
    return lambda settings: getattr(solvers, solver)(time_limit=settings.time_limit, **options)


def _seeded(solver: str, **options: Any) -> Callable[[Settings], Any]:
    return lambda settings: _timed(solver, random_state=settings.random_state, **options)(settings)


_regularised = partial(_seeded, "AOStar", memory_limit=100)  # the limit is one of the regularisers (4.3.8)
_WITH_AND_WITHOUT_LAPLACE = {
    "ao-star": _seeded("AOStar"),
    "sp": _regularised(statistical_pruning=True),
    "ppp": _regularised(post_pruning=True),
    "es": _regularised(early_stopping=True),
    "sp-ppp": _regularised(statistical_pruning=True, post_pruning=True),
    "voi": _timed("Greedy", criterion="voi"),
    **{
        prefix + criterion: _timed("Greedy", criterion=prefix + criterion)
        for prefix in ("", "mc-")
        for criterion in ("infogain", "norton", "tan", "nunez")
    },
}

METHODS = {
    "auto": Method(
        lambda settings: models.SmoothedModel(random_state=settings.random_state),
        lambda settings: solvers.Rollout(max_leaves=settings.max_leaves, time_limit=settings.time_limit),
        "quantile:16",
    ),
    "rdbc": Method(
        _rdbc(states=8, form="mixture", restarts=4, average=True, smoothing=0.15, blur=0.12),
        _seeded("PBVI"),
        "quantile:8",
    ),
    "rdbc-paper": Method(_rdbc(states=10), _seeded("PBVI", mode="paper"), "uniform:5"),
    "naive-bayes": Method(lambda settings: models.RDBC(states=1), _seeded("PBVI"), "quantile:5"),
    "value-iteration": Method(_counts(False), lambda settings: solvers.ValueIteration()),
    "dynamic": Method(_counts(False), _regularised(dynamic=True)),
    **{
        name + suffix: Method(_counts(bool(suffix)), solver)
        for name, solver in _WITH_AND_WITHOUT_LAPLACE.items()
        for suffix in ("", "-l")
    },
}


def method_name(name: str) -> str:
    """Return a method's name as the table spells it."""
    return list(METHODS)[locate(name, METHODS, f"no method is called {name!r}")]

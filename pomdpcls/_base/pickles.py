"""Opening the pickles of earlier releases, which name each class by the private module that then held it."""

import sys
from collections.abc import Callable
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

# Where a module's contents went, and after it the exceptions as "module:name".
MOVED = {
    "_alpha": "_policies.alpha",
    "_alpha:AlphaPolicy": "_base.pickles:_OldPolicy",
    "_alpha:AlphaVectors": "_policies.tagged:TaggedVectors",
    "_bins": "_tables.bins",
    "_cases": "_tables.cases",
    "_compare": "_studies.compare",
    "_costs": "_costs.spec",
    "_errors": "_base.errors",
    "_estimator": "_fitting.estimator",
    "_estimator:cost_scorer": "_fitting.scorer:cost_scorer",
    "_evaluation": "_policies.evaluation",
    "_fallback": "_policies.fallback",
    "_learning": "_fitting.sample",
    "_learning:Learner": "_base.pickles:_OldLearner",
    "_methods": "_base.pickles",
    "_policies.written.steps": "_policies.protocol",
    "_policy": "_policies.policy",
    "_policy:State": "_policies.stepper:State",
    "_runs": "_studies.runs",
    "_session": "_policies.session",
    "_tariff": "_costs.tariff",
    "_tree": "_policies.tree",
    "_tree:TreePolicy": "_base.pickles:_OldPolicy",
    "models._pomdp": "models._pomdp.model",
    "models._pomegranate": "models._pomegranate.model",
    "models._rdbc": "models._rdbc.model",
    "models._rdbc.normals": "models._em.normals",
    "models._smoothed": "models._smoothed.model",
    "solvers._anytime": "solvers._points.general.solver",
    "solvers._anytime_policy": "solvers._points.general.policy",
    "solvers._aostar": "solvers._trees.aostar.solver",
    "solvers._greedy": "solvers._trees.greedy",
    "solvers._pbvi": "solvers._points.diagnosis.solver",
    "solvers._rollout": "solvers._trees.rollout.solver",
    "solvers._trees.lattice.solver": "solvers._iteration",
    "solvers._value_iteration": "solvers._iteration",
}
# These names are packages now, and each takes `forwarding` as its own `__getattr__`.
_REUSED = ("_costs", "models._pomdp", "models._pomegranate", "models._rdbc", "models._smoothed")


def forwarding(module: str) -> Callable[[str], Any]:
    """Return a module `__getattr__` that finds what the module held in an earlier release."""
    old = module.removeprefix("pomdpcls.")

    def find(name: str) -> Any:
        if name.startswith("__") or (old in _REUSED and name.islower()):  # a lowercase name is a submodule's
            raise AttributeError(name)
        return _find(MOVED.get(f"{old}:{name}", f"{MOVED[old]}:{name}"))

    return find


def serve_old_modules() -> None:
    """Let the modules that are gone be imported."""
    for name in (f"pomdpcls.{old}" for old in MOVED if ":" not in old and old not in _REUSED):
        module = sys.modules[name] = ModuleType(name)
        vars(module)["__getattr__"] = forwarding(name)


def _find(name: str) -> Any:
    return resolve_name(f"pomdpcls.{name}")


# A class whose attributes have changed is opened as one of these, which then turns into today's class.
Settings = SimpleNamespace


class _OldPolicy:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        form, plan = ("tree:TreeStepper", "_tree") if "_tree" in state else ("alpha:AlphaStepper", "_alpha")
        self.__class__ = _find("_policies.policy:Policy")
        self.__init__(_find(f"_policies.{form}")(state["_tariff"], state["_fallback"], state[plan]))


class _OldLearner:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = _find("_fitting.learning:Learner")
        self.__init__(state["method"], state["chosen_bins"], **vars(state["settings"]))

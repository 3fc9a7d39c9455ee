"""Cost-sensitive diagnosis: learn which test to order next, and when to stop and decide."""

from typing import TYPE_CHECKING

from pomdpcls._lazy import lazy_names

if TYPE_CHECKING:
    from pomdpcls._cases import Cases
    from pomdpcls._compare import compare, Comparison
    from pomdpcls._costs import CostSpec
    from pomdpcls._errors import InputError, DataWarning
    from pomdpcls._estimator import DiagnosisClassifier, cost_scorer
    from pomdpcls._evaluation import Evaluation
    from pomdpcls._frontier import frontier
    from pomdpcls._policy import Policy, Solution
    from pomdpcls._runs import Runner

__all__ = [
    "Cases",
    "Comparison",
    "CostSpec",
    "DataWarning",
    "DiagnosisClassifier",
    "Evaluation",
    "InputError",
    "Policy",
    "Runner",
    "Solution",
    "compare",
    "cost_scorer",
    "frontier",
]
__version__ = "0.1.0"

__getattr__ = lazy_names(
    __name__,
    {
        "Cases": "_cases",
        "Comparison": "_compare",
        "CostSpec": "_costs",
        "DataWarning": "_errors",
        "DiagnosisClassifier": "_estimator",
        "Evaluation": "_evaluation",
        "InputError": "_errors",
        "Policy": "_policy",
        "Runner": "_runs",
        "Solution": "_policy",
        "compare": "_compare",
        "cost_scorer": "_estimator",
        "frontier": "_frontier",
    },
)

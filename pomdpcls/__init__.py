"""Cost-sensitive diagnosis: learn which test to order next, and when to stop and decide."""

from typing import TYPE_CHECKING

from pomdpcls._lazy import lazy_names

if TYPE_CHECKING:
    from pomdpcls._cases import Cases
    from pomdpcls._compare import Comparison, compare
    from pomdpcls._costs import CostSpec
    from pomdpcls._errors import DataWarning, InputError
    from pomdpcls._estimator import DiagnosisClassifier, cost_scorer
    from pomdpcls._evaluation import Evaluation
    from pomdpcls._frontier import frontier
    from pomdpcls._policy import Policy, Solution
    from pomdpcls._runs import Runner
    from pomdpcls._session import Session
    from pomdpcls._table import read_table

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
    "Session",
    "Solution",
    "compare",
    "cost_scorer",
    "frontier",
    "read_table",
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
        "Session": "_session",
        "Solution": "_policy",
        "compare": "_compare",
        "cost_scorer": "_estimator",
        "frontier": "_frontier",
        "read_table": "_table",
    },
)

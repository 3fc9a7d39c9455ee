"""Total cost as a score for scikit-learn's searches and cross-validation."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from pomdpcls._base import InputError


def cost_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score by minus the mean total cost: pass it as `scoring` to GridSearchCV or cross_val_score.

    It looks inside pipelines and fitted searches, and asks for `sample_weight` where metadata are routed.
    """
    while not hasattr(estimator, "evaluate"):
        if isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise InputError(
                "cost_scorer needs a DiagnosisClassifier, alone, at the end of a Pipeline or inside a "
                f"refitted search, and not a {type(estimator).__name__}"
            )
    return -estimator.evaluate(X, y, sample_weight).total_cost


def _routing() -> MetadataRequest:
    request = MetadataRequest(owner="cost_scorer")
    request.score.add_request(param="sample_weight", alias=True)
    return request


vars(cost_scorer)["get_metadata_routing"] = _routing

"""Solvers turn a model and its costs into a policy."""

from typing import TYPE_CHECKING

from pomdpcls._lazy import lazy_names

if TYPE_CHECKING:
    from pomdpcls.solvers._anytime import PointBased, POMDPSolution
    from pomdpcls.solvers._anytime_policy import AlphaVectors
    from pomdpcls.solvers._aostar import AOStar
    from pomdpcls.solvers._greedy import Greedy
    from pomdpcls.solvers._pbvi import PBVI
    from pomdpcls.solvers._rollout import Rollout
    from pomdpcls.solvers._value_iteration import ValueIteration

__all__ = [
    "AOStar",
    "AlphaVectors",
    "Greedy",
    "PBVI",
    "POMDPSolution",
    "PointBased",
    "Rollout",
    "ValueIteration",
]

__getattr__ = lazy_names(
    __name__,
    {
        "AOStar": "_aostar",
        "AlphaVectors": "_anytime_policy",
        "Greedy": "_greedy",
        "PBVI": "_pbvi",
        "POMDPSolution": "_anytime",
        "PointBased": "_anytime",
        "Rollout": "_rollout",
        "ValueIteration": "_value_iteration",
    },
)

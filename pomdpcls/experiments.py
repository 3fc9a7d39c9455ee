"""The dissertation's evaluation toolkit (section 5.1), for any data."""

from pomdpcls._anytime import anytime_curve
from pomdpcls._levels import balanced_costs, cost_levels
from pomdpcls._statistics import bdeltacost, chess_scores, replicas, wins_ties_losses

__all__ = [
    "anytime_curve",
    "balanced_costs",
    "bdeltacost",
    "chess_scores",
    "cost_levels",
    "replicas",
    "wins_ties_losses",
]

"""The dissertation's evaluation toolkit (section 5.1), for any data."""

from pomdpcls._studies.anytime import anytime_curve
from pomdpcls._studies.levels import balanced_costs, cost_levels
from pomdpcls._studies.statistics import bdeltacost, chess_scores, replicas, wins_ties_losses

__all__ = [
    "anytime_curve",
    "balanced_costs",
    "bdeltacost",
    "chess_scores",
    "cost_levels",
    "replicas",
    "wins_ties_losses",
]

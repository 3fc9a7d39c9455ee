"""The dissertation's five domains and the five cost levels of each."""

from pomdpcls import data
from pomdpcls._costs.spec import CostSpec
from pomdpcls._studies.levels import balanced_costs

# The healthy class, and what a false positive costs at each level (Bayer Zubek 2003, Appendix B).
DOMAINS = {
    "bupa": ("healthy", (126, 127, 161, 162, 249)),
    "pima": ("healthy", (7, 28, 63, 139, 5428)),
    "heart": ("healthy", (5, 298, 529, 1601, 1602)),
    "breast_cancer": ("benign", (2, 3, 9, 15, 66)),
    "spect": ("normal", (27, 33, 34, 57, 249)),
}


def level_costs(domain: str) -> list[CostSpec]:
    """Return a domain's costs at each of its levels."""
    _, y, costs = data.load(domain)
    healthy, levels = DOMAINS[domain]
    return [balanced_costs(costs, y, healthy, level) for level in levels]

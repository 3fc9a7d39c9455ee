"""What costs may use beyond plain prices. A solver refuses every feature that it does not name."""

from enum import StrEnum


class CostFeature(StrEnum):
    """Each value is how a message names the feature."""

    GROUP_FEES = "group fees"
    KNOWN = "tests known from the start"
    PANELS = "panels"
    PREREQUISITES = "prerequisites"
    EXTRAS = "prices that depend on a result or the class"
    PER_CASE = "per-case outcome costs"
    BUDGET = "a budget"
    CAP = "a cap on tests"
    WAITING = "a cost of waiting"
    RULES = "the rules always and never"
    DIRECTIONS = "the rules rises and falls"


LIMITS = frozenset({CostFeature.BUDGET, CostFeature.CAP})
BARS = LIMITS | {CostFeature.PREREQUISITES}  # what may rule a test out
# A solver that buys one column a test, at the price that `Tariff.prices` gives, honours these.
BY_TESTS_DONE = LIMITS | {CostFeature.GROUP_FEES, CostFeature.KNOWN, CostFeature.PREREQUISITES}
# These need the training cases themselves.
BY_CASE = frozenset({CostFeature.EXTRAS, CostFeature.PER_CASE})

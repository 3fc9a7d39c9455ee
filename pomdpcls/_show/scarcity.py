"""In words: what a plan does with scarce tests."""

from collections.abc import Iterator

from pomdpcls._base import and_list, exact_per_cent, money
from pomdpcls._policies.policy import Solution


def capacity_lines(solution: Solution) -> Iterator[str]:
    """Yield each capacity's use and shadow price, and what mixing protocols would gain."""
    for name, (most, share, price) in (solution.capacities or {}).items():
        yield (
            f"{exact_per_cent(share, 1)} of cases get {name}, within its capacity of "
            f"{exact_per_cent(most, 1)}. "
            + (
                f"Room for one more such test is worth {money(price)}, its shadow price."
                if price
                else "That limit costs nothing."
            )
        )
    if mixture := solution.mixture:
        parts = [
            f"{exact_per_cent(share)} to one that gives "
            + and_list([f"{name} to {exact_per_cent(use, 1)}" for name, use in uses.items()])
            for share, uses in zip(mixture.shares, mixture.uses, strict=True)
        ]
        yield (
            "No price on it makes one protocol fill the capacity. A mix, with cases sent at random, "
            f"{and_list(parts)}, would gain {money(mixture.gain)} a case."
        )

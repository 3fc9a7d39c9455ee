"""What `fit` and `plan` both say of a policy that they have made."""

from pathlib import Path
from typing import Any

import pomdpcls
from pomdpcls._base import money
from pomdpcls._cli.terminal import say

_MOST_LINES = 45  # of a protocol that is printed unasked


def print_protocol(policy: "pomdpcls.Policy", output: Path | None) -> None:
    """Print the protocol. Of a long one that has been saved, print what fits on a screen."""
    from pomdpcls._show.text import describe

    whole = text = str(policy)
    for depth in (None, 12, 8, 6, 5, 4, 3, 2, 1):
        if output is not None and text.count("\n") >= _MOST_LINES:
            try:
                text = describe(policy.stepper, depth, spares=False)
            except pomdpcls.InputError:  # so deep, it has too many paths
                continue
    print(text + "\n")
    if text != whole:
        say(f"The whole protocol is long, so read it with: pomdpcls show {output}")


def solution_figures(solution: "pomdpcls.Solution") -> dict[str, Any]:
    """Return a solution for --json."""
    figures = {
        name: getattr(solution, name)
        for name in ("expected_cost", "lower_bound", "optimal", "seconds", "planner")
    }
    return figures | scarcity_figures(solution)


def scarcity_figures(solution: "pomdpcls.Solution") -> dict[str, Any]:
    """Return what a solution does with any capacities, for --json."""
    if not solution.capacities:
        return {}
    mixture = solution.mixture and {
        name: getattr(solution.mixture, name) for name in ("shares", "uses", "gain")
    }
    return {
        "capacities": {name: own._asdict() for name, own in solution.capacities.items()},
        "mixture": mixture,
    }


def cost_in_words(solution: "pomdpcls.Solution") -> str:
    """Return what a case costs, and what is proved of that."""
    net = ", net of the worth of its health" if solution.policy.costs.effects else ""
    return f"{money(solution.expected_cost)}{net}{_bound_in_words(solution)}"


def say_scarcity(solution: "pomdpcls.Solution") -> None:
    """Say what the plan does with any capacities."""
    from pomdpcls._show.scarcity import capacity_lines

    for line in capacity_lines(solution):
        say(line)


def _bound_in_words(solution: "pomdpcls.Solution") -> str:
    if solution.optimal:
        return ", proved optimal"
    return (
        "" if solution.lower_bound is None else f"; no policy costs less than {money(solution.lower_bound)}"
    )


def say_where_saved(output: Path | None) -> None:
    """Say what became of the policy."""
    if output is None:
        say("The policy was not saved; give -o FILE to keep it.")
    else:
        say(f"Saved {output}. The commands show, ask, predict, evaluate and export take it.")

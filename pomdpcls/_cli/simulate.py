"""`pomdpcls simulate`."""

from pathlib import Path
from typing import Annotated

import typer

import pomdpcls
from pomdpcls._cli import options
from pomdpcls._cli.terminal import print_json, progress, say


def simulate(
    model: options.ModelFile,
    policy: Annotated[
        Path,
        typer.Argument(metavar="POLICY", help="What `solve -o` wrote, SARSOP's .policy, or an .alpha file."),
    ],
    episodes: Annotated[int, options.option("N", "How many runs.", min=2)] = 1000,
    steps: Annotated[
        int | None, options.option("N", "The steps of a run; by default until nothing more counts.", min=1)
    ] = None,
    discount: options.Discount = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Run a policy in a POMDP or an MDP, and give its mean total.

    One of our own is run with the discount, the horizon and the terminal values that it was solved for.
    """
    from pomdpcls._base.container import kind_of
    from pomdpcls._cli.solved import load_own, read_model, solution_for

    own = load_own(policy) if kind_of(policy) else None
    world = read_model(model, own.model.discount if own and discount is None else discount)
    solution = solution_for(policy, world, own)
    if isinstance(world, pomdpcls.models.MDP):
        stages = solution.policies
        plan, horizon = (solution.policy, None) if stages is None else (stages, len(stages))
    else:
        plan, horizon = solution.policy, solution.policy.horizon
    ends = solution.terminal_values if steps in (None, horizon) else None
    with progress("Simulating"):
        totals = world.simulate(plan, steps=steps, episodes=episodes, seed=seed, terminal_values=ends)
    mean, error = totals.mean(), totals.std(ddof=1) / episodes**0.5
    if json:
        print_json({"mean": mean, "error": error, "episodes": episodes, "discount": world.discount})
    else:
        say(
            f"Over {episodes:,} episodes, with a discount of {world.discount:g}, the mean total "
            f"{world.values} is {mean:.6g}, with a standard error of {error:.2g}."
        )

"""`pomdpcls simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pomdpcls
from pomdpcls._base import InputError, and_list, write_atomically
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
    believed: Annotated[
        bool, typer.Option("--believed", help="Keep beliefs in the model that the policy was planned on.")
    ] = False,
    exact: Annotated[
        bool,
        typer.Option("--exact", help="Follow the beliefs, exactly while they are few, and count actions."),
    ] = False,
    logs: Annotated[
        Path | None, options.option("FILE.csv", "Also write logs of runs, as learn reads them.")
    ] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Run a policy in a POMDP or an MDP, and give its mean total.

    One of our own is run with the discount, the horizon and the terminal values that it was solved for.
    """
    from pomdpcls._base.container import kind_of
    from pomdpcls._cli.solved import load_own, read_model, solution_for

    options.check_output(logs, model, policy)
    own = load_own(policy) if kind_of(policy) else None
    world = read_model(model, own.model.discount if own and discount is None else discount)
    if not isinstance(world, pomdpcls.models.POMDP):
        options.refuse("an MDP", believed=believed, exact=exact, logs=logs)
    if believed and not isinstance(own, pomdpcls.solvers.POMDPSolution):
        raise InputError("--believed needs a POMDP's policy that solve -o wrote, which holds its model")
    solution = own if own and believed else solution_for(policy, world, own)
    if isinstance(world, pomdpcls.models.POMDP):
        plan, horizon = solution.policy, solution.policy.horizon
    else:
        stages = solution.policies
        plan, horizon = (solution.policy, None) if stages is None else (stages, len(stages))
    own_ends = steps in (None, horizon) and not believed and not getattr(world, "horizon", None)
    run: dict[str, Any] = {"steps": steps, "seed": seed} | ({"believed": solution.model} if believed else {})
    ends, figures = solution.terminal_values if own_ends else None, dict[str, Any]()
    with progress("Simulating"):
        if logs:
            from pomdpcls._tables.writing import csv_text

            write_atomically(logs, csv_text(world.rollouts(plan, episodes, **run)))
        if exact:
            found = world.evaluate(plan, terminal_values=ends, **run)
            figures = {"mean": found.value, "error": found.error, "counts": found.counts}
        else:
            totals = world.simulate(plan, episodes=episodes, terminal_values=ends, **run)
            figures = {
                "mean": totals.mean(),
                "error": totals.std(ddof=1) / episodes**0.5,
                "episodes": episodes,
            }
    if json:
        print_json(figures | {"discount": world.discount})
        return
    how = "With" if exact else f"Over {episodes:,} episodes, with"
    error = (
        "exactly" if exact and not figures["error"] else f"with a standard error of {figures['error']:.2g}"
    )
    say(
        f"{how} a discount of {world.discount:g}, the mean total {world.values} is "
        f"{figures['mean']:.6g}, {error}."
    )
    if exact:
        uses = and_list([f"{name} {count:.4g}" for name, count in figures["counts"].items()])
        is_discounted = world.discount < 1 and not (steps or horizon or world.horizon)
        say(f"The expected uses{', discounted,' * is_discounted} are {uses}.")

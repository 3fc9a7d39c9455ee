"""`pomdpcls solve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pomdpcls
from pomdpcls._base import InputError
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.terminal import print_json, progress, say

if TYPE_CHECKING:
    from pomdpcls.solvers._points.general.solver import POMDPSolution, Progress

_ENDINGS = {
    "precision": "Reached the precision",
    "time limit": "Stopped at the time limit",
    "memory limit": "Stopped at the memory limit",
    "interrupt": "Interrupted",
    "done": "Finished",
}


def solve(
    model: Annotated[Path, typer.Argument(metavar="FILE.pomdp", help="A model in Cassandra's format.")],
    time_limit: Annotated[
        float, options.option("SECONDS", "Settle for the best policy by then; inf for no limit.")
    ] = 60,
    precision: Annotated[float, options.option("GAP", "Stop when the bounds are this close.")] = 1e-3,
    horizon: Annotated[
        int | None, options.option("STEPS", "Plan this many steps; a discount of 1 needs it.")
    ] = None,
    method: Annotated[
        str, options.option("NAME", "guided, or one of the baselines pbvi and qmdp.")
    ] = "guided",
    alpha: Annotated[
        Path | None, options.option("FILE.alpha", "Save the alpha vectors, as pomdp-solve does.")
    ] = None,
    pg: Annotated[
        Path | None, options.option("FILE.pg", "Save the policy graph, as pomdp-solve does.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Solve any POMDP: find a policy, and bounds on the optimal value.

    Ctrl-C keeps the best policy so far.
    """
    options.check_output(alpha, model)
    options.check_output(pg, model)
    if pg and alpha and pg.resolve() == alpha.resolve():
        raise InputError("--alpha and --pg need different files")
    if pg and (horizon is not None or method == "qmdp"):
        raise InputError("there is no policy graph with --horizon or --method qmdp: leave out --pg")
    prepare_jax(device)
    pomdp = pomdpcls.models.POMDP.read(model)
    solver = pomdpcls.solvers.PointBased(
        time_limit=time_limit, precision=precision, horizon=horizon, method=method, device=device, seed=seed
    )
    with progress("Solving") as report:
        solution = solver.solve(pomdp, lambda now: report(_standing(now)))
    if alpha:
        solution.policy.write(alpha)
    if pg:
        solution.policy.write_graph(pg)
    if json:
        figures = {name: getattr(solution, name) for name in ("lower", "upper", "seconds", "stopped")}
        print_json(figures | {"vectors": len(solution.policy.vectors)})
    else:
        _print_result(solution, pomdp.values, [path for path in (alpha, pg) if path])


def _standing(now: "Progress") -> str:
    return f"between {now.lower:.6g} and {now.upper:.6g}, {now.vectors:,} vectors"


def _print_result(solution: "POMDPSolution", values: str, saved: list[Path]) -> None:
    lower, upper = f"{solution.lower:.7g}", f"{solution.upper:.7g}"
    vectors = f"{len(solution.policy.vectors):,} vectors" if len(solution.policy.vectors) > 1 else "1 vector"
    say(f"{_ENDINGS[solution.stopped]} after {solution.seconds:.1f} s, with {vectors}.")
    if values == "reward":
        say(f"From the start belief this policy earns at least {lower}, and none earns more than {upper}.")
    else:
        say(f"From the start belief this policy costs at most {upper}, and none costs less than {lower}.")
    say(f"Saved {' and '.join(map(str, saved))}." if saved else "Give --alpha FILE to save the policy.")

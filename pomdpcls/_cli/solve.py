"""`pomdpcls solve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pomdpcls
from pomdpcls._base import InputError, printable
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.terminal import print_json, progress, say

if TYPE_CHECKING:
    from pomdpcls.models import MDP
    from pomdpcls.solvers import MDPSolution
    from pomdpcls.solvers._points.general.solver import POMDPSolution, Progress

_ENDINGS = {
    "precision": "Reached the precision",
    "time limit": "Stopped at the time limit",
    "memory limit": "Stopped at the memory limit",
    "interrupt": "Interrupted",
    "done": "Finished",
    "rounding": "Stopped at the limit of float64",
}
_MOST_STATES = 40  # that are listed as text


def solve(
    model: Annotated[
        Path, typer.Argument(metavar="FILE", help="A .pomdp or .mdp model, in Cassandra's format.")
    ],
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
    """Solve any POMDP or MDP: find a policy, and bounds on the optimal value.

    Ctrl-C keeps the best policy so far.
    """
    options.check_output(alpha, model)
    options.check_output(pg, model)
    if pg and alpha and pg.resolve() == alpha.resolve():
        raise InputError("--alpha and --pg need different files")
    if pg and (horizon is not None or method == "qmdp"):
        raise InputError("there is no policy graph with --horizon or --method qmdp: leave out --pg")
    prepare_jax(device)
    from pomdpcls.models._pomdp.reader import read_cassandra

    pomdp = read_cassandra(model, pomdpcls.models.POMDP, pomdpcls.models.MDP)
    if isinstance(pomdp, pomdpcls.models.MDP):
        if alpha or pg or method != "guided":
            raise InputError(
                f"{model} has no observations, so it is an MDP: leave out --alpha, --pg and --method"
            )
        limits: dict[str, Any] = {"time_limit": time_limit, "precision": precision / 2, "horizon": horizon}
        with progress("Solving"):
            found = pomdpcls.solvers.ValueIteration(device=device, **limits).solve(pomdp)
        _print_mdp(found, pomdp, json)
        return
    assert isinstance(pomdp, pomdpcls.models.POMDP)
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
        print_json(figures | {"vectors": len(solution.policy.actions)})
    else:
        _print_result(solution, pomdp.values, [path for path in (alpha, pg) if path])


def _standing(now: "Progress") -> str:
    return f"between {now.lower:.6g} and {now.upper:.6g}, {now.vectors:,} vectors"


def _print_result(solution: "POMDPSolution", values: str, saved: list[Path]) -> None:
    lower, upper = f"{solution.lower:.7g}", f"{solution.upper:.7g}"
    vectors = f"{len(solution.policy.actions):,} vectors" if len(solution.policy.actions) > 1 else "1 vector"
    say(f"{_ENDINGS[solution.stopped]} after {solution.seconds:.1f} s, with {vectors}.")
    if values == "reward":
        say(f"From the start belief this policy earns at least {lower}, and none earns more than {upper}.")
    else:
        say(f"From the start belief this policy costs at most {upper}, and none costs less than {lower}.")
    say(f"Saved {' and '.join(map(str, saved))}." if saved else "Give --alpha FILE to save the policy.")


def _print_mdp(solution: "MDPSolution", mdp: "MDP", json: bool) -> None:
    value, error = float(mdp.start @ solution.values), solution.error
    if json:
        figures = {name: getattr(solution, name) for name in ("seconds", "stopped", "error")}
        lists = {"values": solution.values.tolist(), "policy": solution.policy.tolist()}
        print_json({"lower": value - error, "upper": value + error} | figures | lists)
        return
    say(f"{_ENDINGS[solution.stopped]} after {solution.seconds:.1f} s: {solution.planner}.")
    say(f"From the start the best total {mdp.values} is {value:.7g}. No value is off by over {error:.2g}.")
    states, actions = mdp.state_names or range(mdp.shape[1]), mdp.action_names or range(mdp.shape[0])
    for state, action, total in zip(states[:_MOST_STATES], solution.policy, solution.values, strict=False):
        print(printable(f"  state {state}: {actions[action]} ({total:.7g})"))
    if len(states) > _MOST_STATES or solution.policies is not None:
        say("These are the first states or the first step. --json lists every state, and Python every step.")

"""`pomdpcls solve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pomdpcls
from pomdpcls._base import InputError, and_list
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.terminal import print_json, progress, say

if TYPE_CHECKING:
    from pomdpcls.solvers import MDPSolution
    from pomdpcls.solvers._points.general.solution import POMDPSolution, Progress

_ENDINGS = {
    "precision": "Reached the precision",
    "time limit": "Stopped at the time limit",
    "memory limit": "Stopped at the memory limit",
    "interrupt": "Interrupted",
    "done": "Finished",
    "rounding": "Stopped at the limit of float64",
}


def solve(
    model: options.ModelFile,
    output: Annotated[
        Path | None, options.output("Save the policy, for show, ask and simulate.", "POLICY")
    ] = None,
    time_limit: Annotated[
        float, options.option("SECONDS", "Settle for the best policy by then; inf for no limit.")
    ] = 60,
    precision: Annotated[float, options.option("GAP", "Stop when the bounds are this close.")] = 1e-3,
    discount: options.Discount = None,
    horizon: Annotated[int | None, options.option("STEPS", "Plan this many steps.")] = None,
    terminal_values: Annotated[
        Path | None, options.option("FILE", "What each state is worth when the horizon ends.")
    ] = None,
    start: Annotated[Path | None, options.option("POLICY", "Go on from a stored policy.")] = None,
    method: Annotated[
        str,
        options.option("NAME", "guided; exact, for a small model; or one of the baselines pbvi and qmdp."),
    ] = "guided",
    limit: Annotated[
        list[str] | None, options.option("ACTION=N", "Take this action at most so often, on average.")
    ] = None,
    alpha: Annotated[
        Path | None, options.option("FILE.alpha", "Save the alpha vectors, as pomdp-solve does.")
    ] = None,
    pg: Annotated[
        Path | None, options.option("FILE.pg", "Save the policy graph, as pomdp-solve does.")
    ] = None,
    sarsop: Annotated[Path | None, options.option("FILE.policy", "Save the policy as SARSOP does.")] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Solve any POMDP or MDP: find a policy, and bounds on the optimal value.

    Ctrl-C keeps the best policy so far.
    """
    saved = [path for path in (output, alpha, pg, sarsop) if path]
    for path in saved:
        options.check_output(path, model, terminal_values)
    if len({path.resolve() for path in saved}) < len(saved):
        raise InputError("-o, --alpha, --pg and --sarsop need different files")
    if pg and (horizon is not None or method == "qmdp"):
        raise InputError("there is no policy graph with --horizon or --method qmdp: leave out --pg")
    if sarsop and horizon is not None:
        raise InputError("SARSOP's policy files have no horizon: leave out --sarsop, and give -o")
    most = options.parse_shares("--limit", limit, "an action and a number, such as screen=11")
    prepare_jax(device)
    from pomdpcls._cli.solved import read_model, read_numbers, solution_for

    problem = read_model(model, discount)
    limits: dict[str, Any] = {"time_limit": time_limit, "horizon": horizon, "device": device}
    limits["terminal_values"] = terminal_values and read_numbers(terminal_values)
    if not isinstance(problem, pomdpcls.models.POMDP):
        if alpha or pg or sarsop or start or limit or method != "guided":
            raise InputError(
                f"{model} has no observations, so it is an MDP: leave out --alpha, --pg, --sarsop, "
                "--start, --limit and --method"
            )
        with progress("Solving"):
            found = pomdpcls.solvers.ValueIteration(precision=precision / 2, **limits).solve(problem)
        if output:
            found.save(output)
        _print_mdp(found, float(problem.start @ found.values), json)
    else:
        if problem.horizon and (pg or sarsop):
            raise InputError(
                "a staged model's policy has steps, which --pg and --sarsop cannot hold: give -o"
            )
        solver = pomdpcls.solvers.PointBased(precision=precision, method=method, seed=seed, **limits)
        earlier = solution_for(start, problem) if start else None
        with progress("Solving") as report:
            solution = solver.solve(problem, lambda now: report(_standing(now)), start=earlier, limits=most)
        writers = solution.save, solution.policy.write, solution.write_sarsop, solution.policy.write_graph
        for wanted, write in zip((output, alpha, sarsop, pg), writers, strict=True):
            if wanted:
                write(wanted)
        _print_pomdp(solution, problem.values, json)
    if not json:
        say(f"Saved {and_list(saved)}." if saved else "Give -o FILE to save the policy.")


def _standing(now: "Progress") -> str:
    return f"between {now.lower:.6g} and {now.upper:.6g}, {now.vectors:,} vectors"


def _print_pomdp(solution: "POMDPSolution", values: str, json: bool) -> None:
    from pomdpcls.solvers._points.general.solution import BEFORE_FIRST_BACKUP, bounds_in_words

    count = len(solution.policy.actions)
    if json:
        figures = {name: getattr(solution, name) for name in ("lower", "upper", "seconds", "stopped")}
        limits = {name: limit._asdict() for name, limit in (solution.limits or {}).items()}
        print_json(figures | {"vectors": count} | ({"limits": limits} if limits else {}))
        return
    vectors = f"{count:,} vector{'s' * (count > 1)}"
    cause, early, _ = solution.stopped.partition(BEFORE_FIRST_BACKUP)
    say(f"{_ENDINGS[cause]}{early} after {solution.seconds:.1f} s, with {vectors}.")
    say(bounds_in_words(values, solution.lower, solution.upper, solution.limits))


def _print_mdp(solution: "MDPSolution", value: float, json: bool) -> None:
    if json:
        figures = {name: getattr(solution, name) for name in ("seconds", "stopped", "error")}
        lists = {"values": solution.values.tolist(), "policy": solution.policy.tolist()}
        print_json({"lower": value - solution.error, "upper": value + solution.error} | figures | lists)
        return
    say(f"{_ENDINGS[solution.stopped]} after {solution.seconds:.1f} s: {solution.planner}.")
    print(solution.describe())

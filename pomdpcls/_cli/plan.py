"""`pomdpcls plan`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import pomdpcls
from pomdpcls._base import aligned, exact_per_cent, interruptions, money, naming, rough
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.solutions import bound_in_words, print_protocol, say_where_saved, solution_figures
from pomdpcls._cli.terminal import print_json, progress, remark, say


def plan(
    accuracy: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A .toml file of published accuracy, or an RDBC from `fit --save-model`."
        ),
    ],
    costs: Annotated[Path, options.option("FILE", "The cost file.")],
    output: Annotated[Path | None, options.output("Save the policy here.", "POLICY")] = None,
    against: options.Against = None,
    prevalence: options.Prevalence = None,
    time_limit: options.TimeLimit = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Find a protocol without patient data: from published figures, or from a saved RDBC.

    Published tests are taken to be independent given the class.
    """
    options.check_output(output, accuracy, costs, against)
    prepare_jax(device)
    from pomdpcls._base.container import kind_of
    from pomdpcls._fitting.published import expectations, published, solved

    prices, scores = pomdpcls.CostSpec.read(costs), {}
    if stored := kind_of(accuracy):
        options.refuse("a saved model; `evaluate` compares policies on cases", against=against)
        rdbc, shares = pomdpcls.models.RDBC.load(accuracy), options.parse_shares("--prevalence", prevalence)
        solver = pomdpcls.solvers.PBVI(time_limit=time_limit)
        solve: Any = partial(solver.solve, rdbc.with_prevalence(shares) if shares else rdbc, prices)
    else:
        options.refuse("published figures, which give their own", prevalence=prevalence)
        solve = partial(solved, model := published(accuracy, prices), prices, time_limit)
    if against is not None:
        rival = pomdpcls.Policy.load(against, prices)
        with naming(against):
            scores[str(against)] = expectations(model, rival)
    with interruptions() as interrupted, progress("Planning"):
        solution = solve()
    if output is not None:
        solution.policy.save(output)
    if interrupted:
        remark("Interrupted: this is the best policy found so far.")
    if json:
        figures: dict[str, Any] = solution_figures(solution) | {
            "assumption": solution.policy.stepper.assumption
        }
        print_json(figures | ({"against_cost": scores[str(against)].total_cost} if scores else {}))
        return
    print_protocol(solution.policy, output)
    cost = f"{money(solution.expected_cost)}{bound_in_words(solution)}"
    say(
        f"Under the model a case costs {cost}. That is no forecast for new cases."
        if stored
        else f"A case costs {cost}."
    )
    if not solution.optimal and not stored:
        say("That is not proved optimal: the tests are too many, or the search was cut short.")
    if scores:
        _print_table({"this protocol": expectations(model, solution.policy)} | scores)
    say_where_saved(output)


def _print_table(scores: dict[str, "pomdpcls.Evaluation"]) -> None:
    waits, classes = any(score.wait for score in scores.values()), next(iter(scores.values())).rates.index
    rows = [["", "total cost", "test cost", *["wait"] * waits, *(f"{label} found" for label in classes)]]
    for name, score in scores.items():
        found = (exact_per_cent(share, 1) for share in score.rates["sensitivity"])
        rows.append(
            [name, money(score.total_cost), money(score.test_cost), *[rough(score.wait)] * waits, *found]
        )
    print("\n" + aligned(rows) + "\n")

"""`pomdpcls plan`."""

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
        typer.Argument(metavar="ACCURACY.toml", help="The prevalence, and each test's published accuracy."),
    ],
    costs: Annotated[Path, options.option("FILE", "The cost file.")],
    output: Annotated[Path | None, options.output("Save the policy here.", "POLICY")] = None,
    against: options.Against = None,
    time_limit: options.TimeLimit = None,
    json: options.Json = False,
) -> None:
    """Find the optimal protocol from published figures, without patient data.

    The tests are taken to be independent given the class.
    """
    options.check_output(output, accuracy, costs, against)
    prepare_jax(None)
    from pomdpcls._fitting.published import expectations, published, solved

    prices = pomdpcls.CostSpec.read(costs)
    model, scores = published(accuracy, prices), {}
    if against is not None:
        rival = pomdpcls.Policy.load(against, prices)
        with naming(against):
            scores[str(against)] = expectations(model, rival)
    with interruptions() as interrupted, progress("Planning"):
        solution = solved(model, prices, time_limit)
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
    say(f"A case costs {money(solution.expected_cost)}{bound_in_words(solution)}.")
    if not solution.optimal:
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

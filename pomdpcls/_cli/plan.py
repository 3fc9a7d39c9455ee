"""`pomdpcls plan`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import pomdpcls
from pomdpcls._base import aligned, exact_per_cent, interruptions, money, naming, rough
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.solutions import (
    cost_in_words,
    print_protocol,
    say_scarcity,
    say_where_saved,
    solution_figures,
)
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
    from pomdpcls._show.blocks import health

    prices, scores = pomdpcls.CostSpec.read(costs), {}
    if stored := kind_of(accuracy):
        options.refuse("a saved model; `evaluate` compares policies on cases", against=against)
        rdbc, shares = pomdpcls.models.RDBC.load(accuracy), options.parse_shares("--prevalence", prevalence)
        solver = pomdpcls.solvers.PBVI(time_limit=time_limit)
        model: Any = rdbc.with_prevalence(shares) if shares else rdbc
        solve: Any = partial(solver.solve, model, prices)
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
    apart = _apart(model, solution, prices) if prices.effects else {}
    if json:
        figures = solution_figures(solution) | apart | {"assumption": solution.policy.stepper.assumption}
        for score in scores.values():
            figures["against_cost"] = score.total_cost
            figures |= {f"against_{name}": getattr(score, name) for name in apart}
        print_json(figures)
        return
    print_protocol(solution.policy, output)
    cost = cost_in_words(solution)
    say(
        f"Under the model a case costs {cost}. That is no forecast for new cases."
        if stored
        else f"A case costs {cost}."
    )
    if apart:
        say(f"In money it costs {money(apart['money'])}, for an effect of {health(apart['effect'])}.")
    say_scarcity(solution)
    if not solution.optimal and not stored and not solution.mixture:
        say("That is not proved optimal: the tests are too many, or the search was cut short.")
    if scores:
        _print_table({"this protocol": expectations(model, solution.policy)} | scores, prices)
    say_where_saved(output)


def _apart(model: Any, solution: "pomdpcls.Solution", costs: "pomdpcls.CostSpec") -> dict[str, float]:
    """Return the money and the effect under the model, which its net cost at two worths gives."""
    from pomdpcls._costs.net import with_worth
    from pomdpcls._fitting.published import expectations
    from pomdpcls.solvers._terms import cost_under_model

    if getattr(model, "listed", False):
        score = expectations(model, solution.policy)
        return {"money": score.money, "effect": score.effect}
    worth = costs.effects["worth"] or 1e-6
    spent, net = (
        cost_under_model(model, solution.policy.stepper, with_worth(costs, w), "plan") for w in (0, worth)
    )
    return {"money": spent, "effect": (spent - net) / worth}


def _print_table(scores: dict[str, "pomdpcls.Evaluation"], costs: "pomdpcls.CostSpec") -> None:
    from pomdpcls._show.scores import totals_of

    waits, first = any(score.wait for score in scores.values()), next(iter(scores.values()))
    rows = [["", *totals_of(first, costs), "test cost", *["wait"] * waits]]
    rows[0] += [f"{label} found" for label in first.rates.index]
    for name, score in scores.items():
        row = [name, *totals_of(score, costs).values(), money(score.test_cost), *[rough(score.wait)] * waits]
        rows.append(row + [exact_per_cent(share, 1) for share in score.rates["sensitivity"]])
    print("\n" + aligned(rows) + "\n")

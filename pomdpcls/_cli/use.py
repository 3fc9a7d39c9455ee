"""The commands that use a policy on many cases or none: `show`, `export` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pomdpcls
from pomdpcls._base import naming, write_atomically
from pomdpcls._cli import options
from pomdpcls._cli.terminal import print_json, remark


def show(
    policy: options.PolicyFile,
    output: Annotated[Path | None, options.output("Draw it in an .svg, .png or .pdf file.")] = None,
    depth: Annotated[int | None, options.option("N", "Show only the first N steps of each path.")] = None,
    costs: options.PolicyCosts = None,
    data: options.PastCases = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    model: options.OwnModel = None,
    threshold: Annotated[
        str | None, options.option("ACTION", "For a POMDP: the risks at which this action is taken, by step.")
    ] = None,
    risk: Annotated[list[str] | None, options.option("STATE", "A state whose chance is that risk.")] = None,
) -> None:
    """Print a policy as a protocol, or draw it. It also takes an RDBC that `fit --save-model` wrote."""
    from pomdpcls._base.container import kind_of
    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_with_cases
    from pomdpcls._cli.solved import is_solved, load_solved

    options.check_output(output, policy, costs, data, model)
    if kind_of(policy) == "rdbc":
        options.refuse("an RDBC", costs=costs, data=data, model=model, depth=depth)
        loaded: Any = pomdpcls.models.RDBC.load(policy)
    elif is_solved(policy, model):
        options.refuse("a policy of solve", costs=costs, data=data)
        if kind_of(policy) == "mdp-solution":
            options.refuse("an MDP's policy, which is a table", output=output, depth=depth)
        loaded = load_solved(policy, model)
    else:
        loaded = load_with_cases(policy, costs, Source(data, target, sheet, decimal) if data else None)
    if threshold or risk:
        from pomdpcls._cli.solved import show_thresholds

        options.refuse("thresholds", depth=depth)
        show_thresholds(loaded, threshold, risk, output)
        return
    limits = () if depth is None else (depth,)
    if output is None:
        print(loaded.describe(*limits))
    else:
        loaded.draw(output, *limits)


def export(
    policy: options.PolicyFile,
    output: Annotated[Path, options.output("A .toml, .json, .sql or .html file.")],
    costs: options.PolicyCosts = None,
    data: options.PastCases = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Write a policy as steps to edit, as JSON or SQL, or as a page that leads a case through."""
    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_with_cases

    options.check_output(output, policy, costs, data)
    load_with_cases(policy, costs, Source(data, target, sheet, decimal) if data else None).export(output)
    remark(f"Wrote {output}.")


def predict(
    policy: options.PolicyFile,
    data: options.Data,
    output: Annotated[Path | None, options.output("Write the CSV here, not to standard output.")] = None,
    keep: options.Keep = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability, as p_CLASS.")
    ] = False,
    gaps: Annotated[
        bool, typer.Option("--gaps", help="Add the number of results behind each verdict, and of gaps.")
    ] = False,
    costs: options.PolicyCosts = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Print each case's verdict, tests and their cost, as CSV."""
    import pandas as pd

    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_all, read_for
    from pomdpcls._tables.columns import column_of
    from pomdpcls._tables.writing import csv_text

    options.check_output(output, policy, data, costs)
    source = Source(data, None, sheet, decimal)
    [loaded], _ = load_all([policy], costs, source)
    table = read_for([loaded], source).table(loaded.costs)
    kept = [column_of(table, name).convert_dtypes() for name in keep or ()]
    with naming(data):
        result = loaded.diagnose(table, probabilities=probabilities, gaps=True)
    if past_gaps := (result["gaps"] > 0).sum():
        blind = ((result["gaps"] > 0) & (result["results"] == 0)).sum()
        remark(
            f"{past_gaps} of {len(result)} cases were decided past missing results"
            + f", {blind} of them on no result at all" * bool(blind)
            + ("." if gaps else "; --gaps counts them for each case.")
        )
    result = result if gaps else result.drop(columns=["results", "gaps"])
    result["test_cost"] = result["test_cost"].round(10)
    if json:
        print_json(pd.concat([*kept, result], axis=1).to_dict("records"))
    if output is not None or not json:
        text = csv_text(pd.concat([*kept, result.assign(tests=result["tests"].map("; ".join))], axis=1))
        if output is None:
            print(text, end="")
        else:
            write_atomically(output, text)

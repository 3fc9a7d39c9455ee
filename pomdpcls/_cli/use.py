"""The commands that use a saved policy on many cases or none: `show`, `predict` and `evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import pomdpcls
from pomdpcls._base import aligned, exact_per_cent, money, naming, per_cent, write_atomically
from pomdpcls._cli import options
from pomdpcls._cli.terminal import print_json, say

_RATES = {"sensitivity": "sensitivity", "specificity": "specificity", "ppv": "PPV", "npv": "NPV"}


def show(
    policy: options.PolicyFile,
    output: Annotated[Path | None, options.output("Draw it in an .svg, .png or .pdf file.")] = None,
    depth: Annotated[int | None, options.option("N", "Show only the first N steps of each path.")] = None,
) -> None:
    """Print a policy as a protocol, or draw it."""

    options.check_output(output, policy)
    if output is None:
        print(pomdpcls.Policy.load(policy).describe(depth))
    else:
        pomdpcls.Policy.load(policy).draw(output, depth)


def predict(
    policy: options.PolicyFile,
    data: options.Data,
    output: Annotated[Path | None, options.output("Write the CSV here, not to standard output.")] = None,
    keep: Annotated[
        list[str] | None, options.option("COLUMN", "Copy a column, such as an ID, to the result.")
    ] = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Print each case's verdict, tests and their cost, as CSV."""
    import pandas as pd

    from pomdpcls._cli.inputs import Source
    from pomdpcls._tables.columns import column_of
    from pomdpcls._tables.writing import csv_text

    options.check_output(output, policy, data)
    loaded, source = pomdpcls.Policy.load(policy), Source(data, None, sheet, decimal)
    table = source.table(loaded.costs)
    kept = [column_of(table, name).convert_dtypes() for name in keep or ()]
    with naming(data):
        result = loaded.diagnose(table)
    result["test_cost"] = result["test_cost"].round(10)
    if json:
        print_json(pd.concat([*kept, result], axis=1).to_dict("records"))
    if output is not None or not json:
        text = csv_text(pd.concat([*kept, result.assign(tests=result["tests"].map("; ".join))], axis=1))
        if output is None:
            print(text, end="")
        else:
            write_atomically(output, text)


def evaluate(
    policy: options.PolicyFile,
    data: options.Data,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Score a policy on cases whose classes are known."""
    from pomdpcls._cli.inputs import Source

    loaded, source = pomdpcls.Policy.load(policy), Source(data, target, sheet, decimal)
    X, y = source.cases(loaded.costs)
    with naming(data):
        scores = loaded.evaluate(X, y)
    if json:
        print_json(scores.to_dict())
    else:
        _print_scores(scores)


def _print_scores(scores: "pomdpcls.Evaluation") -> None:
    say(
        f"{len(scores.case_costs)} cases cost {money(scores.total_cost)} each: "
        f"{money(scores.test_cost)} in tests and {money(scores.outcome_cost)} in outcomes."
    )
    say(f"Accuracy is {exact_per_cent(scores.accuracy, 1)}, with {scores.tests:.2f} tests a case.")
    if scores.repetition or scores.capped:
        say(f"{per_cent(scores.repetition)} are repeats; {per_cent(scores.capped)} of cases hit the cap.")
    confusion = [[label, *(f"{count:.0f}" for count in row)] for label, row in scores.confusion.iterrows()]
    print("\n" + aligned([["class \\ verdict", *scores.confusion.columns], *confusion]))
    rates = [[label, *(_rate(row, name) for name in _RATES)] for label, row in scores.rates.iterrows()]
    print("\n" + aligned([["with 95% intervals", *_RATES.values()], *rates]))
    used = scores.usage[scores.usage > 0].sort_values(ascending=False, kind="stable")
    if len(used):
        rows = [[name, per_cent(share)] for name, share in used.items()]
        print("\n" + aligned([["test", "ordered for"], *rows]))


def _rate(row: Any, name: str) -> str:
    share, low, high = (exact_per_cent(row[name + suffix]) for suffix in ("", "_low", "_high"))
    return f"{share} ({low[:-1]}–{high[:-1]})" if row[name] >= 0 else "no cases"

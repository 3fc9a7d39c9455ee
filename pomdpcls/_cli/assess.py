"""`pomdpcls assess`."""

from pathlib import Path
from typing import Annotated, Any

import pomdpcls
from pomdpcls._base import InputError, and_list, make_folder
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.solutions import scarcity_figures
from pomdpcls._cli.terminal import print_json, progress, remark


def assess(
    source: options.Evidence,
    costs: Annotated[Path, options.option("FILE", "The cost file, with its [effects].")],
    against: Annotated[
        list[Path] | None, options.option("POLICY", "A protocol to set beside them; repeat it for several.")
    ] = None,
    worth: Annotated[
        str | None,
        options.option("LOW:HIGH", "The worths of a unit of effect; by default 0 to five times the file's."),
    ] = None,
    ranges: Annotated[Path | None, options.option("FILE", "The figures in doubt, as for what-if.")] = None,
    output: Annotated[
        Path | None, options.output("Save each planned protocol in this folder.", "FOLDER")
    ] = None,
    report: options.Report = None,
    method: options.MethodName = "auto",
    group: options.Group = None,
    weights: options.Weights = None,
    max_leaves: options.MaxLeaves = None,
    bins: options.Bins = None,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Find the protocols that buy the most health for their cost, and say how sure that is.

    From cases, they are planned on two thirds and judged on the rest.
    """
    options.check_report(report, source, costs, ranges, *against or ())
    prepare_jax(device)
    from pomdpcls._cli.inputs import Source

    evidence = Source(source, target, sheet, decimal)
    given: dict[str, Any] = {"against": against or (), "worth": _span(worth), "ranges": ranges, "seed": seed}
    given |= {"method": method, "max_leaves": max_leaves, "bins": bins, "time_limit": time_limit}
    if evidence.is_accuracy:
        options.refuse(
            "published figures", group=group, weights=weights, target=target, sheet=sheet, decimal=decimal
        )
        X, y, prices = source, None, evidence.costs(costs)
    else:
        X, y, prices = evidence.study(costs)
        given |= {"groups": evidence.groups(X, group), "sample_weight": evidence.weights(X, weights)}
    if output is not None:
        make_folder(output)
    with progress("Assessing"):
        found = pomdpcls.assess(X, y, prices, **given)
    if json:
        print_json(_figures(found))
    else:
        print(found)
    if output is not None:
        remark(f"Saved {and_list([path.name for path in found.save(output)] or ['nothing'])} in {output}.")
    if report is not None:
        found.report(report, Path(source).name)
        remark(f"Wrote {report}.")


def _span(text: str | None) -> list[float] | None:
    from pomdpcls._tables.numerals import readings

    ends = [readings(end.strip()) for end in (text or "").split(":")]
    if text is not None and (len(ends) != 2 or any(end.ambiguous or end.value(".") is None for end in ends)):
        raise InputError(f"--worth takes two plain numbers, such as 0:200000, not {text!r}")
    return None if text is None else [end.value(".") or 0.0 for end in ends]


def _figures(found: "pomdpcls.Assessment") -> dict[str, Any]:
    strategies = found.strategies.reset_index().to_dict("records")
    for row in strategies:
        row["usage"] = found.evaluations[row["name"]].usage.to_dict()
        row |= scarcity_figures(found.solutions[row["name"]]) if row["planned"] else {}
    return {
        "strategies": strategies,
        "worth": found.costs.effects["worth"],
        "chosen": found.chosen,
        "acceptability": [
            {"worth": worth, "shares": row.to_dict()} for worth, row in found.acceptability.iterrows()
        ],
        "evpi": found.evpi,
        "evppi": found.evppi.to_dict(),
        "assumptions": found.assumptions,
    }

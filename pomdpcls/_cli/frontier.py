"""`pomdpcls frontier`."""

from pathlib import Path
from typing import Annotated, Any

import pomdpcls
from pomdpcls._base import InputError, aligned
from pomdpcls._cli import options
from pomdpcls._cli.machine import kept_runs, prepare_jax, running
from pomdpcls._cli.terminal import print_json, remark, say


def frontier(
    data: options.Data,
    output: Annotated[Path | None, options.output("Also write a .csv, .svg, .png or .pdf file.")] = None,
    costs: options.Costs = None,
    target: options.Target = None,
    method: options.MethodName = "auto",
    positive: Annotated[
        str | None,
        options.option("CLASS", "The class whose sensitivity is given; by default the dearest to miss."),
    ] = None,
    points: Annotated[int | None, options.option("N", "How many levels of error cost to try.", min=2)] = None,
    splits: options.Splits = None,
    group: options.Group = None,
    form: options.Form = "auto",
    max_leaves: options.MaxLeaves = None,
    missing: options.Missing = None,
    min_sensitivity: options.MinSensitivity = None,
    bins: options.Bins = None,
    states: options.States = None,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    quick: options.Quick = False,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Show what more spending on tests buys in fewer errors.

    For when an error has no price: only the ratios between the outcome costs matter.
    """
    options.check_output(output, data, costs)
    if output is not None and output.suffix.lower() not in (".csv", ".svg", ".png", ".pdf"):
        raise InputError(f"{output}: the name must end in .csv, .svg, .png or .pdf")
    prepare_jax(device)
    from pomdpcls._cli.inputs import Source

    source = Source(data, target, sheet, decimal)
    study = source.study(costs)
    from pomdpcls._studies.findings import frontier_line, frontier_rows

    chosen: dict[str, Any] = {"bins": bins, "states": options.parse_states(states), "time_limit": time_limit}
    chosen |= {"form": form, "max_leaves": max_leaves, "missing": missing}
    chosen |= {"min_sensitivity": options.parse_shares("--min-sensitivity", min_sensitivity)}
    chosen |= {"groups": source.groups(study.X, group)} | (options.QUICK if quick else {})
    chosen |= {name: count for name, count in (("points", points), ("splits", splits)) if count}
    with (
        kept_runs("frontier", Path(data).name) as folder,
        running("Tracing", jobs, scheduler, folder) as runner,
    ):
        table = pomdpcls.frontier(*study, method, positive=positive, seed=seed, runner=runner, **chosen)
    if json:
        print_json({"positive": table.attrs["positive"], "points": table.to_dict("records")})
    else:
        print(aligned(frontier_rows(table), left=()) + "\n")
        say(frontier_line(table))
    if output is not None:
        from pomdpcls._studies.charts import write_frontier

        write_frontier(table, output)
        remark(f"Wrote {output}.")

"""`pomdpcls frontier`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pomdpcls._base.errors import InputError
from pomdpcls._base.files import write_atomically
from pomdpcls._base.wording import aligned
from pomdpcls._cli import options
from pomdpcls._cli.machine import kept_runs, prepare_jax, running
from pomdpcls._cli.terminal import print_json, remark, say

if TYPE_CHECKING:
    import pandas as pd

QUICK_POINTS = 5


def frontier(
    data: options.Data,
    output: Annotated[Path | None, options.output("Also write a .csv, .svg, .png or .pdf file.")] = None,
    costs: options.Costs = None,
    target: options.Target = None,
    method: options.MethodName = "auto",
    positive: Annotated[
        str | None,
        options.option(
            metavar="CLASS", help="The class whose sensitivity is given; by default the dearest to miss."
        ),
    ] = None,
    points: Annotated[
        int | None, options.option(metavar="N", min=2, help="How many levels of error cost to try.")
    ] = None,
    splits: options.Splits = None,
    group: options.Group = None,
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
    from pomdpcls._studies.frontier import frontier as trace

    effort: dict[str, Any] = {
        "points": points or quick * QUICK_POINTS,
        "splits": splits or quick * options.QUICK_SPLITS,
    }
    with (
        kept_runs("frontier", Path(data).name) as folder,
        running("Tracing", jobs, scheduler, folder) as runner,
    ):
        table = trace(
            *study,
            method,
            positive=positive,
            seed=seed,
            groups=source.groups(study.X, group),
            bins=bins,
            states=options.parse_states(states),
            time_limit=time_limit,
            runner=runner,
            **{name: count for name, count in effort.items() if count},
        )
    if json:
        print_json({"positive": table.attrs["positive"], "points": table.to_dict("records")})
    else:
        print(aligned(frontier_rows(table), left=()) + "\n")
        say(frontier_line(table))
    if output is not None:
        _write(table, output)
        remark(f"Wrote {output}.")


def _write(table: "pd.DataFrame", output: Path) -> None:
    if output.suffix.lower() == ".csv":
        from pomdpcls._tables.writing import csv_text

        write_atomically(output, csv_text(table))
    else:
        from pomdpcls._show.figures import format_of
        from pomdpcls._studies.charts import frontier_chart

        write_atomically(output, frontier_chart(table, format_of(output)))

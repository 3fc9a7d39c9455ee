"""`pomdpcls compare`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import pomdpcls
from pomdpcls._base import aligned, write_atomically
from pomdpcls._cli import options
from pomdpcls._cli.machine import kept_runs, prepare_jax, running
from pomdpcls._cli.terminal import print_json, remark, say


def compare(
    data: options.Data = "pima",
    costs: options.Costs = None,
    target: options.Target = None,
    method: Annotated[
        list[str] | None, options.option("NAME", "A method or a POLICY file to score; repeat it for several.")
    ] = None,
    splits: options.Splits = None,
    group: options.Group = None,
    report: Annotated[Path | None, options.option("FILE.html", "Also write a report.")] = None,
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
    """Score methods on the same held-out cases.

    Each is fitted on two thirds of the cases and scored on the rest, beside two baselines: testing
    nothing and testing everything.
    """
    options.check_output(report, data, costs, *method or ())
    prepare_jax(device)
    from pomdpcls._cli.inputs import Source

    source = Source(data, target, sheet, decimal)
    study = source.study(costs)
    from pomdpcls._studies import compare as _compare

    named = [
        name for names in method or () for name in ([names] if os.path.isfile(names) else names.split(","))
    ]
    methods = named or _compare.DEFAULT_METHODS
    splits = splits or (options.QUICK_SPLITS if quick else _compare.DEFAULT_SPLITS)
    shared: dict[str, Any] = {"bins": bins, "states": options.parse_states(states), "time_limit": time_limit}
    shared |= {"min_sensitivity": options.parse_shares("--min-sensitivity", min_sensitivity)}
    shared |= {
        "form": form,
        "max_leaves": max_leaves,
        "missing": missing,
        "seed": seed,
        "groups": source.groups(study.X, group),
    }
    with kept_runs("compare", Path(data).name) as folder:
        with running("Comparing", jobs, scheduler, folder) as runner:
            result = _compare.compare(*study, methods, splits=splits, runner=runner, **shared)
        if json:
            print_json(_figures(result))
        else:
            _print_table(result, data, len(study.y))
        if report is not None:
            from pomdpcls._studies.report import cheapest, report_page

            with running("Making the report", jobs, scheduler, folder) as runner:
                effort = options.QUICK if quick else {}
                best = cheapest(result, study, groups=shared["groups"], runner=runner, **effort)
            flags = {"costs": costs, "target": study.y.name, "sheet": sheet, "decimal": decimal}
            flags |= {"splits": splits, "group": group, "seed": seed}
            flags |= {"bins": bins, "states": states, "time-limit": time_limit}
            flags |= {"form": None if form == "auto" else form, "max-leaves": max_leaves, "missing": missing}
            flags |= {"min-sensitivity": min_sensitivity and min_sensitivity[-1]}
            command = _command(data, result.methods, flags, quick)
            write_atomically(report, report_page(Path(data).name, study, result, best, command))
            remark(f"Wrote {report}.")


def _figures(result: "pomdpcls.Comparison") -> dict[str, Any]:
    from pomdpcls._policies.evaluation import EFFECTS, MEANS, WAITS

    names, rates = [name for name in (*MEANS, *WAITS, *EFFECTS) if name in result.runs], result.rates
    means, spreads, margins = (
        table[names].to_dict("index") for table in (result.means, result.spreads, result.margins)
    )
    return {
        "methods": {name: means.pop(name) for name in result.methods},
        "baselines": means,
        "spreads": spreads,
        "margins": margins,
        "significant": result.significant.to_dict("index"),
        **{rate: {name: rates[rate][name].to_dict() for name in result.confusions} for rate in rates},
        "settings": result.settings,
    }


def _print_table(result: "pomdpcls.Comparison", data: str, cases: int) -> None:
    from pomdpcls._studies.findings import conclusion, cost_rows, method_line

    say(f"{data}: {cases} cases. {method_line(result)} ± is the standard deviation over the splits.")
    print("\n" + aligned(cost_rows(result)) + "\n")
    say(conclusion(result))


def _command(data: str, methods: tuple[str, ...], flags: dict[str, Any], quick: bool) -> str:
    pairs = [*(("method", name) for name in methods), *flags.items()]
    words = [word for flag, value in pairs if value is not None for word in (f"--{flag}", str(value))]
    return shlex.join(["pomdpcls", "compare", data, *words, *["--quick"] * quick])

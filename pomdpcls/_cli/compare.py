"""`pomdpcls compare`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pomdpcls._base.errors import InputError
from pomdpcls._base.files import write_atomically
from pomdpcls._base.wording import aligned
from pomdpcls._cli import options
from pomdpcls._cli.frontier import QUICK_POINTS
from pomdpcls._cli.machine import kept_runs, prepare_jax, running
from pomdpcls._cli.terminal import print_json, remark, say

if TYPE_CHECKING:
    from pomdpcls._studies.compare import Comparison
    from pomdpcls._studies.report import Best
    from pomdpcls._studies.runs import Runner
    from pomdpcls.data import Dataset


def compare(
    data: options.Data = "pima",
    costs: options.Costs = None,
    target: options.Target = None,
    method: Annotated[
        list[str] | None, options.option(metavar="NAME", help="A method to score; repeat it for several.")
    ] = None,
    splits: options.Splits = None,
    group: options.Group = None,
    report: Annotated[Path | None, options.option(metavar="FILE.html", help="Also write a report.")] = None,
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
    options.check_output(report, data, costs)
    prepare_jax(device)
    from pomdpcls._cli.inputs import Source

    source = Source(data, target, sheet, decimal)
    study = source.study(costs)
    from pomdpcls._studies import compare as _compare

    methods = [name for names in method or _compare.DEFAULT_METHODS for name in names.split(",")]
    splits = splits or (options.QUICK_SPLITS if quick else _compare.DEFAULT_SPLITS)
    shared: dict[str, Any] = {"bins": bins, "states": options.parse_states(states), "time_limit": time_limit}
    shared |= {"seed": seed, "groups": source.groups(study.X, group)}
    with kept_runs("compare", Path(data).name) as folder:
        with running("Comparing", jobs, scheduler, folder) as runner:
            result = _compare.compare(*study, methods, splits=splits, runner=runner, **shared)
        if json:
            print_json(_figures(result))
        else:
            _print_table(result, data, len(study.y))
        if report is not None:
            from pomdpcls._studies.report import report_page

            with running("Making the report", jobs, scheduler, folder) as runner:
                best = _best(result, study, shared, quick, runner)
            flags: dict[str, Any] = {
                "costs": costs,
                "target": study.y.name,
                "sheet": sheet,
                "decimal": decimal,
            }
            flags |= {"splits": splits, "group": group, "seed": seed}
            flags |= {"bins": bins, "states": states, "time-limit": time_limit}
            command = _command(data, result.methods, flags, quick)
            write_atomically(report, report_page(Path(data).name, study, result, best, command))
            remark(f"Wrote {report}.")


def _figures(result: "Comparison") -> dict[str, Any]:
    from pomdpcls._policies.evaluation import MEANS

    means, spreads, margins = (
        table[list(MEANS)].to_dict("index") for table in (result.means, result.spreads, result.margins)
    )
    return {
        "methods": {name: means.pop(name) for name in result.methods},
        "baselines": means,
        "spreads": spreads,
        "margins": margins,
        "significant": result.significant.to_dict("index"),
        "settings": result.settings,
    }


def _print_table(result: "Comparison", data: str, cases: int) -> None:
    from pomdpcls._studies.findings import conclusion, cost_rows, method_line

    say(f"{data}: {cases} cases. {method_line(result)} ± is the standard deviation over the splits.")
    print("\n" + aligned(cost_rows(result, result.spreads)) + "\n")
    say(conclusion(result))


def _best(
    result: "Comparison", study: "Dataset", shared: dict[str, Any], quick: bool, runner: "Runner"
) -> "Best":
    """Fit the cheapest method to all the cases, and trace its frontier."""
    from pomdpcls._fitting.estimator import DiagnosisClassifier
    from pomdpcls._studies.findings import cheapest
    from pomdpcls._studies.frontier import frontier
    from pomdpcls._studies.report import Best

    (X, y, costs), method = study, cheapest(result)
    chosen = {name: shared[name] for name in ("bins", "states", "time_limit")}
    policy = (
        DiagnosisClassifier(costs, method, cv=None, random_state=shared["seed"], **chosen).fit(X, y).policy_
    )
    effort: dict[str, Any] = {"points": QUICK_POINTS, "splits": options.QUICK_SPLITS} if quick else {}
    try:
        return Best(method, policy, frontier(X, y, costs, method, runner=runner, **effort, **shared))
    except InputError as error:
        return Best(method, policy, str(error))


def _command(data: str, methods: tuple[str, ...], flags: dict[str, Any], quick: bool) -> str:
    pairs = [*(("method", name) for name in methods), *flags.items()]
    words = [word for flag, value in pairs if value is not None for word in (f"--{flag}", str(value))]
    return shlex.join(["pomdpcls", "compare", data, *words, *["--quick"] * quick])

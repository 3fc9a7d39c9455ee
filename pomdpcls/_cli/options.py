"""The arguments and options that several commands share."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from pomdpcls._base import InputError, warn
from pomdpcls.data import NAMES

QUICK = {"splits": 2, "points": 5}  # of a frontier
QUICK_SPLITS = 3  # of a comparison; with two, the t-test can tell almost nothing
_NEVER_DROPPED = ("against", "by")  # a user who repeats one of these expects figures for each


class Command(TyperCommand):
    """A command that does not pass over in silence all but the last value of a repeated option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for given, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and not given.multiple and not getattr(given, "is_flag", False):
                repeated = f"{given.opts[0]} takes one value, and is given {count} times"
                if given.name in _NEVER_DROPPED:
                    raise InputError(f"{repeated}; run the command once for each")
                warn(f"{repeated}; the last counts")
        return super().parse_args(ctx, args)


def option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    """Declare an option that takes a value."""
    return typer.Option(*names, metavar=metavar, help=help, **more)


def output(help: str, metavar: str = "FILE") -> Any:
    """Declare -o."""
    return option(metavar, help, "--output", "-o")


Data = Annotated[
    str, typer.Argument(metavar="DATA", help=f"A CSV, TSV or Excel file, or one of {', '.join(NAMES)}.")
]
Evidence = Annotated[
    str, typer.Argument(metavar="SOURCE", help="Cases, as for fit, or a .toml file of published accuracy.")
]
PolicyFile = Annotated[
    Path,
    typer.Argument(
        metavar="POLICY", help="A file that `fit`, `plan` or `solve` wrote, or a protocol in a .toml file."
    ),
]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A .pomdp, .pomdpx or .mdp file, or a saved model.")
]
OwnModel = Annotated[Path | None, option("MODEL", "The model of another solver's .policy or .alpha file.")]
Discount = Annotated[float | None, option("D", "A discount from 0 to 1, in place of the model's.")]
Costs = Annotated[Path | None, option("FILE", "The cost file. Bundled data bring their own.")]
PolicyCosts = Annotated[
    Path | None, option("FILE", "The cost file: a written protocol needs one; a stored policy has its own.")
]
PastCases = Annotated[str | None, option("DATA", "Past cases, which give a written protocol its figures.")]
Against = Annotated[Path | None, option("POLICY", "A rival to compare it with, such as today's guideline.")]
Report = Annotated[Path | None, option("FILE.html", "Also write a report for a committee.")]
Weights = Annotated[
    str | None, option("COLUMN", "Each row's weight: a count, a share, or a survey's weight.")
]
Prevalence = Annotated[
    list[str] | None, option("CLASS=0.1", "This class's share where the policy is to be used.")
]
Keep = Annotated[list[str] | None, option("COLUMN", "Copy a column, such as an ID, to the result.")]
Why = Annotated[bool, typer.Option("--why", help="At every step, say what each verdict and test is worth.")]
Form = Annotated[str, option("NAME", "The form of the policy of auto: tree, score or auto.")]
MaxLeaves = Annotated[int | None, option("N", "The most paths that the tree of auto may have.", min=1)]
Missing = Annotated[str | None, option("informative", "Let auto or rdbc take having no result as evidence.")]
MinSensitivity = Annotated[
    list[str] | None, option("CLASS=0.9", "Find at least this share of a class's cases.")
]
Target = Annotated[str | None, option("COLUMN", "The class column; by default the last.")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook to read.")]
Decimal = Annotated[str | None, option(".|,", "The decimal mark, if the table leaves it in doubt.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
MethodName = Annotated[str, option("NAME", "How to plan: auto, rdbc, ao-star, sp-l, voi-l, ...")]
Bins = Annotated[
    str | None,
    option("KIND:N", "adaptive, infogain, uniform or quantile, with a count; by default the method's own."),
]
States = Annotated[
    str | None, option("N,N", "An RDBC's hidden states: one count, one for each class, or auto.")
]
TimeLimit = Annotated[float | None, option("SECONDS", "Settle for the best policy found by then.")]
Seed = Annotated[int, option("N", "On a CPU, the same seed gives the same result.", min=0, max=2**31 - 1)]
Device = Annotated[str | None, option("NAME", "Where JAX runs: auto, cpu, gpu, or one device such as gpu:0.")]
Splits = Annotated[int | None, option("N", "How many splits into training and test cases.", min=1, max=1000)]
Jobs = Annotated[int, option("N", "How many processes to use; -1 is one for each core.", min=-1, max=1024)]
Scheduler = Annotated[str | None, option("ADDRESS", "Send the runs to this Dask scheduler.")]
Group = Annotated[
    str | None, option("COLUMN", "Keep the rows of one patient or site on one side of each split.")
]
Quick = Annotated[bool, typer.Option("--quick", help="Make only a few runs, for a first look.")]


def parse_states(text: str | None) -> Any:
    """Return --states as the estimator takes it."""
    if text is None or text.strip().lower() == "auto":
        return text and "auto"
    try:
        counts = tuple(int(count) for count in text.strip("()[] ").split(","))
    except ValueError:
        raise InputError(f"--states takes counts such as 10,10, or auto, not {text!r}") from None
    return counts if len(counts) > 1 else counts[0]


def parse_shares(
    flag: str, entries: list[str] | None, form: str = "a class and a share, such as sick=0.9"
) -> dict[str, float] | None:
    """Return each CLASS=SHARE that was given with a flag."""
    least = {}
    for entry in entries or ():
        label, _, share = entry.strip().rpartition("=")
        try:
            whole = 100 if "%" in share else 1
            least[label.strip()] = float(share.removesuffix("%").replace(",", ".")) / whole
        except ValueError:
            label = ""
        if not label:
            raise InputError(f"{flag} takes {form}, not {entry!r}")
    return least or None


def refuse(what: str, **given: Any) -> None:
    """Refuse options that make no sense for the file at hand."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"--{name} does not apply to {what}")


def check_output(path: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is also being read."""
    if path is None:
        return
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(path.parent):
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
    if os.path.exists(path) and any(name and os.path.exists(name) and path.samefile(name) for name in inputs):
        raise InputError(f"{path} is an input of this command; choose another name for the output")


def check_report(path: Path | None, *others: str | Path | None) -> None:
    """Do as `check_output` does, for a page."""
    check_output(path, *others)
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html")

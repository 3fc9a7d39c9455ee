"""The arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from pomdpcls._base.errors import InputError
from pomdpcls.data import NAMES

QUICK_SPLITS = 2


def option(*names: str, metavar: str, help: str, **more: Any) -> Any:
    """Declare an option that takes a value."""
    return typer.Option(*names, metavar=metavar, help=help, **more)


def output(help: str, metavar: str = "FILE") -> Any:
    """Declare -o."""
    return option("--output", "-o", metavar=metavar, help=help)


Data = Annotated[
    str, typer.Argument(metavar="DATA", help=f"A CSV, TSV or Excel file, or one of {', '.join(NAMES)}.")
]
PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="A file that `fit` wrote.")]
Costs = Annotated[Path | None, option(metavar="FILE", help="The cost file. Bundled data bring their own.")]
Target = Annotated[str | None, option(metavar="COLUMN", help="The class column; by default the last.")]
Sheet = Annotated[str | None, option(metavar="NAME", help="The sheet of a workbook to read.")]
Decimal = Annotated[
    str | None, option(metavar=".|,", help="The decimal mark, if the table leaves it in doubt.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
MethodName = Annotated[str, option(metavar="NAME", help="How to plan: auto, rdbc, ao-star, sp-l, voi-l, ...")]
Bins = Annotated[
    str | None,
    option(
        metavar="KIND:N",
        help="infogain:3, uniform:5 or quantile:5, with any count; by default the method's own.",
    ),
]
States = Annotated[
    str | None, option(metavar="N,N", help="An RDBC's hidden states: one count, one for each class, or auto.")
]
TimeLimit = Annotated[
    float | None, option(metavar="SECONDS", help="Settle for the best policy found by then.")
]
Seed = Annotated[int, option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Device = Annotated[
    str | None, option(metavar="NAME", help="Where JAX runs: auto, cpu, gpu, or one device such as gpu:0.")
]
Splits = Annotated[
    int | None, option(metavar="N", min=1, max=1000, help="How many splits into training and test cases.")
]
Jobs = Annotated[
    int, option(metavar="N", help="How many processes to use; -1 is one for each core.", min=-1, max=1024)
]
Scheduler = Annotated[str | None, option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")]
Group = Annotated[
    str | None,
    option(metavar="COLUMN", help="Keep the rows of one patient or site on one side of each split."),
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


def parse_sensitivities(entries: list[str] | None) -> dict[str, float] | None:
    """Return each --min-sensitivity CLASS=SHARE."""
    least = {}
    for entry in entries or ():
        label, _, share = entry.strip().rpartition("=")
        try:
            least[label.strip()] = float(share.removesuffix("%").replace(",", ".")) / (
                100 if "%" in share else 1
            )
        except ValueError:
            label = ""
        if not label:
            raise InputError(f"--min-sensitivity takes a class and a share, such as sick=0.9, not {entry!r}")
    return least or None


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
    if any(
        source and os.path.exists(source) and os.path.exists(path) and path.samefile(source)
        for source in inputs
    ):
        raise InputError(f"{path} is an input of this command; choose another name for the output")

"""`pomdpcls reproduce`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from pomdpcls._base import locate
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax, running

_PAPERS = ("rdbc", "dissertation")


def reproduce(
    paper: Annotated[
        str,
        typer.Argument(
            metavar="rdbc|dissertation", help="Li, Liao and Carin's paper, or Bayer Zubek's dissertation."
        ),
    ],
    output: Annotated[Path, options.output("Where tables and plots go.", "FOLDER")],
    quick: options.Quick = False,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Repeat a paper's experiments.

    Finished runs are kept in the folder, so that the same command goes on where a stopped one left off.
    """
    name = _PAPERS[locate(paper, _PAPERS, f"cannot reproduce {paper!r}")]
    prepare_jax(device)
    experiments = getattr(import_module(f"pomdpcls._studies.reproduce.{name}"), f"reproduce_{name}")
    with running(f"Reproducing {name}", jobs, scheduler, output / "runs") as runner:
        summary = experiments(output, quick=quick, runner=runner)
    print(summary if isinstance(summary, str) else summary.round(3).to_string(index=False))

"""The command line. Commands import what they need when they run, so that help comes at once."""

import _thread
import io
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from pomdpcls import __version__
from pomdpcls._base import DataWarning, InputError
from pomdpcls._base.card import is_out_of_memory, share_the_card
from pomdpcls._cli.ask import ask
from pomdpcls._cli.assess import assess
from pomdpcls._cli.compare import compare
from pomdpcls._cli.costs import costs
from pomdpcls._cli.evaluate import evaluate
from pomdpcls._cli.fit import fit
from pomdpcls._cli.frontier import frontier
from pomdpcls._cli.learn import learn
from pomdpcls._cli.options import Command
from pomdpcls._cli.plan import plan
from pomdpcls._cli.reproduce import reproduce
from pomdpcls._cli.simulate import simulate
from pomdpcls._cli.solve import solve
from pomdpcls._cli.terminal import remark
from pomdpcls._cli.use import export, predict, show
from pomdpcls._cli.what_if import what_if

_TO_LOWER = {
    "compare": "--jobs, --states or --bins",
    "frontier": "--jobs, --states or --bins",
    "reproduce": "--jobs",
    "fit": "--states or --bins",
    "solve": "--time-limit (on a CPU), --horizon or the model's size, or for smaller rounds on a GPU "
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (
    compare,
    costs,
    fit,
    plan,
    show,
    ask,
    predict,
    evaluate,
    what_if,
    assess,
    export,
    frontier,
    learn,
    solve,
    simulate,
    reproduce,
):
    app.command(cls=Command)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pomdpcls {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Cost-sensitive diagnosis: learn which test to order next, and when to stop and decide.

    \b
    Try it on bundled data:  pomdpcls compare
    Then on your own:        pomdpcls costs cases.xlsx -o costs.toml
                             pomdpcls fit cases.xlsx --costs costs.toml -o my.policy
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 2 after a user's mistake, 1 for lack of memory, and 130 after Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected output is UTF-8, like the files we write
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")
    share_the_card()
    if arguments is None:
        _never_lose_ctrl_c()
    with warnings.catch_warnings():
        _warn_plainly()
        try:
            app(arguments, prog_name="pomdpcls")
        except InputError as error:
            remark(f"error: {error}")
            sys.exit(2)
        except (MemoryError, RuntimeError, ValueError) as error:  # jaxlib raises both of the last two
            if not is_out_of_memory(error):
                raise
            lower = _TO_LOWER.get((arguments or sys.argv[1:])[0], "the number of rows")
            remark(f"error: out of memory: lower {lower}. If a GPU is full, --device cpu does without it.")
            sys.exit(1)


def _never_lose_ctrl_c() -> None:
    """Press Ctrl-C again if Python had to drop it, as it does within JAX's garbage collection callback."""

    def again(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = again


def _warn_plainly() -> None:
    """Print each different DataWarning once, as one line."""
    usual, seen = warnings.showwarning, set[str]()

    def show_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, DataWarning):
            usual(message, category, *place, **more)
        elif not any(said.endswith(str(message)) for said in seen):  # perhaps after a file's name
            seen.add(str(message))
            remark(f"warning: {message}")

    warnings.simplefilter("always", DataWarning)
    warnings.showwarning = show_warning  # type: ignore[assignment]

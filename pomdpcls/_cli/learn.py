"""`pomdpcls learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pomdpcls
from pomdpcls._base import InputError, aligned, find, naming, per_cent, rough, warn
from pomdpcls._cli import options
from pomdpcls._cli.terminal import print_json, progress, say

if TYPE_CHECKING:
    import pandas as pd

    from pomdpcls.models import POMDP

_MOST_SHOWN = 60  # rows of the printed table


def learn(
    logs: Annotated[
        Path, typer.Argument(metavar="LOGS", help="A table of episode, step, action, observation and reward.")
    ],
    output: Annotated[
        Path | None,
        options.output("Save the model: as a .pomdp file, or whole under any other ending.", "MODEL"),
    ] = None,
    states: Annotated[str, options.option("N", "How many hidden states, or auto.")] = "auto",
    discount: Annotated[float, options.option("D", "The model's discount, from 0 to 1.")] = 0.95,
    numeric: Annotated[
        bool | None,
        typer.Option("--numeric/--categories", help="What the observations are; by default, as they look."),
    ] = None,
    restarts: Annotated[int, options.option("N", "How many starts EM is given.", min=1)] = 10,
    held_out: Annotated[
        Path | None, options.option("LOGS", "Other logs, on which to score the model.")
    ] = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Learn a POMDP from logs of actions, observations and rewards. No state needs to be known.

    A column named cost may stand for the rewards.
    """
    options.check_output(output, logs, held_out)
    if isinstance(count := options.parse_states(states), tuple):
        raise InputError(f"--states takes one count, or auto, not {states!r}")
    table, in_costs = _read(logs, sheet, decimal)
    others = _read(held_out, sheet, decimal)[0] if held_out else None
    with naming(logs), progress("Learning"):
        model = pomdpcls.models.POMDP.fit(
            table,
            count,
            discount,
            values="cost" if in_costs else "reward",
            numeric=numeric,
            restarts=restarts,
            seed=seed,
        )
        scores = {"score": model.score(table)}
    if output:
        _save(model, output)
    if held_out:
        with naming(held_out):
            scores["held_out_score"] = model.score(others)
    if json:
        names = {key: getattr(model, f"{key[:-1]}_names") for key in ("actions", "observations")}
        print_json({"states": model.shape[1], "steps": len(table)} | names | scores)
        return
    say(f"Learned {model.shape[1]} hidden state{'s' * (model.shape[1] > 1)} from {len(table):,} steps.")
    print(f"\n{_summary(model)}\n")
    on_others = f", and {scores['held_out_score']:.4g} in {held_out}" if held_out else ""
    say(f"An observation's mean log-likelihood is {scores['score']:.4g} in these logs{on_others}.")
    say(f"Saved {output}, for the command solve." if output else "Give -o MODEL.pomdp to save the model.")


def _read(path: Path, sheet: str | None, decimal: str | None) -> tuple["pd.DataFrame", bool]:
    from pomdpcls.models._pomdp.logs import COLUMNS

    table = pomdpcls.read_table(path, columns=[*COLUMNS, "cost"], sheet=sheet, decimal=decimal)
    if find("reward", table.columns) is None and (place := find("cost", table.columns)) is not None:
        return table.rename(columns={table.columns[place]: "reward"}), True
    return table, False


def _save(model: "POMDP", path: Path) -> None:
    from pomdpcls.models._pomdp.writer import can_name

    if path.suffix.lower() != ".pomdp":
        model.save(path)
        return
    for kind in ("action", "observation"):  # a space and "_" are the same to every match of names
        names = tuple(name.replace(" ", "_") for name in getattr(model, f"{kind}_names"))
        if can_name(names):
            setattr(model, f"{kind}_names", names)
        elif names != tuple(map(str, range(len(names)))):
            warn(
                f"a .pomdp file cannot hold these {kind}s' names, and numbers them from 0; "
                "any other ending keeps them"
            )
    model.write(path)


def _summary(model: "POMDP") -> str:
    assert model.tries is not None
    rows = [["state", "action", "tries", model.values, "likeliest next", "and then shows"]]
    for state, name in enumerate(model.state_names):
        for action, moves in enumerate(model.transitions):
            after = moves[[state]].toarray()[0]
            shown = after @ model.observations[action]
            likeliest = (
                f"{names[chances.argmax()]} {per_cent(chances.max())}"
                for names, chances in ((model.state_names, after), (model.observation_names, shown))
            )
            figures = f"{model.tries[action, state]:,.0f}", rough(model.rewards[action, state])
            rows.append([name * (not action), model.action_names[action], *figures, *likeliest])
    return aligned(rows[: _MOST_SHOWN + 1], (0, 1, 4, 5)) + "\n..." * (len(rows) > _MOST_SHOWN + 1)

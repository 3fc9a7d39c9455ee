"""From a command's arguments to a POMDP or an MDP, and to a policy for it: our own or another solver's."""

import re
from pathlib import Path
from typing import Any

import numpy as np

import pomdpcls
from pomdpcls._base import InputError, aligned, naming, paragraph, warn
from pomdpcls._base.container import first_line, kind_of

_SARSOP = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml|<Policy|# This file is a POMDP policy)")


def read_model(path: Path, discount: float | None = None) -> Any:
    """Return the POMDP or the MDP in a file."""
    from pomdpcls.models._pomdp import files

    return files.read_model(path, pomdpcls.models.POMDP, pomdpcls.models.MDP, discount)


def read_numbers(path: Path) -> list[float]:
    """Return the numbers in a file, which stand between spaces or on lines of their own."""
    from pomdpcls.models._pomdp.tokens import Tokens

    tokens = Tokens(path)
    return [tokens.number("a number") for _ in iter(tokens.peek, "")]


def is_solved(path: Path, model: Path | None) -> bool:
    """Tell whether a POLICY is for a POMDP or an MDP, and no diagnostic protocol."""
    if model is not None or kind_of(path).endswith("-solution") or path.suffix.lower() == ".alpha":
        return True
    return _SARSOP.match(first_line(path)) is not None


def load_solved(path: Path, model: Path | None) -> Any:
    """Return a solution that has its model."""
    if kind_of(path):
        if model is not None:
            raise InputError(f"--model is for another solver's policy, and {path} is one of ours")
        return load_own(path)
    if model is None:
        raise InputError(f"{path} is another solver's policy, which holds no names; give --model MODEL")
    return solution_for(path, read_model(model))


def load_own(path: Path) -> Any:
    """Return what `solve -o` wrote."""
    solvers = pomdpcls.solvers
    return (solvers.MDPSolution if kind_of(path) == "mdp-solution" else solvers.POMDPSolution).load(path)


def solution_for(path: Path, model: Any, loaded: Any = None) -> Any:
    """Return a policy as a solution, checked against a model. Another solver's has no bounds."""
    from pomdpcls.solvers._points.general.solution import POMDPSolution, require_fit

    if not kind_of(path):
        loaded = POMDPSolution(pomdpcls.solvers.AlphaVectors.read(path), np.nan, np.nan, 0.0, "", model)
    loaded = loaded or load_own(path)
    with naming(path):
        if isinstance(loaded, POMDPSolution) != isinstance(model, pomdpcls.models.POMDP):
            raise InputError("of this policy and the model, one is for a POMDP and the other for an MDP")
        if isinstance(loaded, POMDPSolution):
            require_fit(loaded.policy, model)
        if any(
            getattr(loaded.model, names) != getattr(model, names) for names in ("state_names", "action_names")
        ):
            warn(
                "its states or actions have other names than the model's, and are matched by their order; "
                "to score it in another model, simulate takes --believed"
            )
    return loaded


def show_thresholds(solution: Any, action: str | None, risk: list[str] | None, output: Path | None) -> None:
    """Print or draw the risks at which a POMDP's policy takes an action."""
    if not (action and risk and isinstance(solution, pomdpcls.solvers.POMDPSolution)):
        raise InputError("thresholds need a POMDP's policy, --threshold ACTION and --risk STATE")
    if output:
        solution.draw_thresholds(output, action, risk)
        return
    rows = [["step", "from", "to"]]
    for step, *ends in solution.thresholds(action, risk).itertuples(index=False):
        rows.append([step, *(["never", ""] if np.isnan(ends[0]) else (f"{100 * end:.3g}%" for end in ends))])
    parts = ", in equal parts" if len(risk) > 1 else ""
    print(paragraph(f"The chances of {' or '.join(risk)}{parts} at which the policy takes {action}:"))
    print(aligned(rows, ()))

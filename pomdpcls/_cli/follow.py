"""`pomdpcls ask` for a POMDP or an MDP: it names each action, and is told what happened."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pomdpcls._base import find, fold, printable
from pomdpcls._cli.terminal import read_line
from pomdpcls._tables.numerals import readings
from pomdpcls.models._mdp import MDP
from pomdpcls.models._pomdp.intervals import cuts_of, interval_of
from pomdpcls.models._pomdp.kernels import kernel_of
from pomdpcls.solvers._points.general.graph import belief_in_words, is_over, view_of

_GUIDE = 'Type what is asked for, or "back" to change an answer, "quit" to stop.'
_MOST_CHOICES = 12


def follow(solution: Any) -> None:
    """Go on until the run ends, the user quits, or the input does."""
    run, trail = (_Seen if isinstance(solution.model, MDP) else _Hidden)(solution), list[Any]()
    print(_GUIDE)
    while question := run.question(trail):
        while (answer := _answer(*question)) == "back" and not trail:
            print("  there is nothing to take back")
        if answer == "quit":
            print("Stopped.")
            return
        trail = trail[:-1] if answer == "back" else [*trail, run.after(trail, answer)]
    print("\nThe run has ended.")


def _answer(what: str, names: Sequence[str], possible: Sequence[int]) -> Any:
    """Return the index of the name that is typed, or a command."""
    choices = " / ".join(
        [*(names[n] for n in possible[:_MOST_CHOICES]), *["..."] * (len(possible) > _MOST_CHOICES)]
    )
    choices = choices if cuts_of(tuple(names)) is None else "a number"
    while (typed := read_line(printable(f"{what} ({choices}): "))) is not None:
        index = names.index(typed) if typed in names else find(typed, names)
        if (
            index := interval_of(readings(typed).value("."), tuple(names)) if index is None else index
        ) in possible:
            return index
        if fold(typed) in ("back", "quit"):
            return fold(typed)
        print(printable(f"  {typed!r} {'is none of the choices' if index is None else 'cannot happen here'}"))
    return "quit"


class _Hidden:
    """A POMDP's run. Its trail holds the beliefs after each answer."""

    def __init__(self, solution: Any) -> None:
        self._model, self._policy = solution.model, solution.policy
        self._starts = self._model.starts[1]
        self._first = [] if self._starts.shape[0] > 1 else [self._model.start]

    def question(self, trail: list[Any]) -> tuple[str, Sequence[str], Sequence[int]] | None:
        model, beliefs = self._model, [*self._first, *trail]
        if not beliefs:
            rows = range(self._starts.shape[0])
            return (
                "seen at the start",
                [view_of(model, self._starts[[row]].toarray()[0]) for row in rows],
                rows,
            )
        if is_over(model, self._policy, beliefs[-1], len(beliefs) - 1):
            return None
        step = len(beliefs) - 1
        self._action, when = int(self._policy(beliefs[-1], step)), f"Step {step}: " if model.horizon else ""
        print(
            f"\n{when}{belief_in_words(model, beliefs[-1])}\n"
            f"Action: {printable(model.action_names[self._action])}"
        )
        joint = kernel_of(model, step).filter.outcomes(beliefs[-1], self._action)
        if is_over(model, self._policy, joint.sum(axis=0), step + 1):
            return None
        return "observation", model.observation_names, np.flatnonzero(joint.any(axis=1)).tolist()

    def after(self, trail: list[Any], answer: int) -> Any:
        if not (beliefs := [*self._first, *trail]):
            return self._starts[[answer]].toarray()[0]
        model = self._model
        return model.update(
            beliefs[-1], model.action_names[self._action], model.observation_names[answer], len(beliefs) - 1
        )


class _Seen:
    """An MDP's run. Its trail holds the states. Any state may be asked about."""

    def __init__(self, solution: Any) -> None:
        self._solution, (actions, states) = solution, solution.model.shape
        self._states = solution.model.state_names or list(map(str, range(states)))
        self._actions = solution.model.action_names or list(map(str, range(actions)))

    def question(self, trail: list[Any]) -> tuple[str, Sequence[str], Sequence[int]] | None:
        stages = self._solution.policies
        if trail and stages is None and self._solution.model.ended[trail[-1]]:
            return None
        if trail:
            row = self._solution.policy if stages is None else stages[len(trail) - 1]
            print(f"Action: {printable(self._actions[row[trail[-1]]])}\n")
        return (
            None
            if stages is not None and len(trail) == len(stages)
            else ("state", self._states, range(len(self._states)))
        )

    def after(self, trail: list[Any], answer: int) -> int:
        return answer

"""A screening model that changes with age, beside a plain NumPy solver; and Tiger, beside the imports.

The model's figures are made up. Times are the least of a few runs, and compiling is given apart.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pomdpcls.models import POMDP
from pomdpcls.solvers import PointBased

STATES = "free", "early", "late", "gone"


def screening(steps: int = 120, onset: float = 0.0015, growth: float = 0.08, cure: float = 0.8) -> POMDP:
    """Return half-yearly screening from the age of 40. Rewards are years; a treated person's come at once."""
    deaths = (0.0007 * 1.046 ** np.arange(steps)).clip(max=0.5)
    ahead = np.array([0.5 * np.cumprod(1 - deaths[step:]).sum() for step in range(steps)])
    moves, rewards = np.zeros((steps, 2, 4, 4)), np.zeros((steps, 2, 4))
    for step, (death, years) in enumerate(zip(deaths, ahead, strict=True)):
        new = onset * (0.5 + min(step, 70) / 70)
        course = (1 - death) * np.array(
            [[1 - new, new / 3, 2 * new / 3], [0, 1 - growth, growth], [0, 0, 0.95]]
        )
        for action, (found, cured) in enumerate([([0, 0.02, 0.15], cure - 0.2), ([0, 0.8, 0.8], cure)]):
            moves[step, action, :3, :3] = course * (1 - np.array(found))
            rewards[step, action, :3] = (
                0.5 - 0.006 * action + years * course @ (found * np.array([0, 0.97, cured]))
            )
    moves[..., 3] = 1 - moves.sum(axis=3)
    shown = np.array([[[1 - alarms, alarms, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]] for alarms in (0.01, 0.09)])
    names: dict[str, Any] = {
        "action_names": ["wait", "screen"],
        "observation_names": ["clear", "false alarm", "gone"],
    }
    return POMDP.staged(moves, shown, rewards, start=[0.997, 0.001, 0.002, 0], state_names=STATES, **names)


def draws(count: int, steps: int = 120) -> list[POMDP]:
    """Return the models of a sensitivity analysis."""
    low, high = (0.001, 0.04, 0.72), (0.002, 0.12, 0.88)
    return [screening(steps, *row) for row in np.random.default_rng(0).uniform(low, high, (count, 3))]


def plain_numpy(model: POMDP) -> float:
    """Return the value that backward induction finds at 400 fixed beliefs. It proves no upper bound."""
    risks = np.append(0, np.geomspace(2e-4, 0.2, 19))
    early, late = (axis.ravel() for axis in np.meshgrid(risks, risks))
    beliefs, vectors = np.column_stack([1 - early - late, early, late, 0 * late]), np.zeros((1, 4))
    for moves, shown, rewards in zip(
        model.transitions[::-1], model.observations[::-1], model.rewards[::-1], strict=True
    ):
        options = rewards[:, None].repeat(len(beliefs), axis=1)
        for option, move, chances in zip(options, moves, shown, strict=True):
            for projected in ((vectors * column) @ move.T for column in chances.T[:2]):
                option += projected[(beliefs @ projected.T).argmax(axis=1)]
        best = options[(options * beliefs).sum(axis=2).argmax(axis=0), np.arange(len(beliefs))]
        vectors = best[np.unique(best @ [1, 0.7, 0.3, 0], return_index=True)[1]]
    return float((vectors @ model.start).max())


def timed(action: Callable[[], Any], runs: int = 3) -> tuple[Any, list[float]]:
    """Return the last result, and each run's seconds."""
    results: list[Any] = []
    seconds = timeit.repeat(lambda: results.append(action()), number=1, repeat=runs)
    return results[-1], seconds


def batch(count: int, steps: int, device: str | None = None) -> tuple[str, float]:
    """Set `solve_many` beside a loop of the plain solver, and return that with its warm seconds."""
    models = draws(count, steps)
    plain, loop = timed(lambda: [plain_numpy(model) for model in models], 2)
    solutions, (cold, *warm) = timed(lambda: PointBased(device=device).solve_many(models))
    short = max(value - solution.lower for value, solution in zip(plain, solutions, strict=True))
    gap = max(solution.upper - solution.lower for solution in solutions)
    return (
        f"{cold:.2f} s, again {min(warm):.2f} s, each within {gap:.1g} of its bound and at most "
        f"{max(short, 0):.1g} short of the plain loop, which takes {min(loop) / min(warm):.1f} times as long"
    ), min(warm)


def small_solves() -> None:
    afresh, hearing = np.full((2, 2), 0.5), [[0.85, 0.15], [0.15, 0.85]]
    tiger = POMDP(
        [np.eye(2), afresh, afresh], [hearing, afresh, afresh], [[-1, -1], [-100, 10], [10, -100]], 0.95
    )
    print(f"Tiger in a loop: {1000 * min(timed(lambda: PointBased().solve(tiger), 20)[1]):.0f} ms")

    def python(*arguments: Any) -> float:
        return min(
            timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 5)[1]
        )

    with tempfile.TemporaryDirectory() as folder:
        tiger.write(path := Path(folder, "tiger.pomdp"))
        ours = python("-m", "pomdpcls", "solve", path)
    for modules in ("numpy, scipy, typer", "numpy, scipy.sparse, typer"):
        print(
            f"Tiger's command: {ours:.2f} s, {ours / python('-c', f'import {modules}'):.1f} times "
            f"importing {modules}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--steps", type=int, default=120)
    options = parser.parse_args()
    model = screening(options.steps)
    value, plain = timed(lambda: plain_numpy(model))
    solution, ours = timed(lambda: PointBased().solve(model))
    print(f"one model: {solution.lower:.5f} to {solution.upper:.5f} in {min(ours):.2f} s")
    print(f"  plain NumPy: {value:.5f} with no bound, in {min(plain) / min(ours):.2f} of that time")
    print(f"{options.draws} draws: {batch(options.draws, options.steps)[0]}")
    small_solves()


if __name__ == "__main__":
    main()

"""Bounds on standard POMDPs after a fixed time, beside SARSOP's and a plain NumPy solver's.

Each model is solved in a new process with no compilation cache, so compiling counts. SARSOP runs if
--pomdpsol names its binary; otherwise its recorded figures are shown. RockSample needs no file, and a name
that ends in .pomdpx is that file of SARSOP's.
"""

import argparse
import ast
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import in_new_process, peak_gigabytes
from threadpoolctl import threadpool_limits

from pomdpcls._base.arrays import draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.rock_sample import rock_sample
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.solver import PointBased

ELEVEN = (0, 3), (0, 7), (1, 8), (2, 4), (3, 3), (3, 8), (4, 3), (5, 8), (6, 1), (9, 3), (9, 9)
ROCKS = {"rock_sample_7_8": (), "rock_sample_11_11": (11, ELEVEN)}
MODELS = "hallway", "hallway2", "tiger_grid", "mit", "tag_avoid", "fourth", "rock_sample_7_8"
# SARSOP (AdaCompNUS/sarsop d914110) on one core of a shared AMD EPYC: both bounds at 20 s, lower at 100 s.
RECORDED = {
    "hallway": (0.979, 1.219, 0.993),
    "hallway2": (0.311, 0.919, 0.358),
    "tiger_grid": (2.190, 2.538, 2.257),
    "mit": (0.776, 0.885, 0.807),
    "tag_avoid": (-6.319, -1.481, -6.201),
    "rock_sample_7_8": (19.08, np.nan, np.nan),
}
FACTORED = {  # likewise, on its own files: the seconds, and both bounds
    "hallway.pomdpx": (10, 0.970, 1.220),
    "tag_avoid.pomdpx": (10, -5.959, -2.253),
    "rock_sample_7_8.pomdpx": (10, 20.94, 25.07),
    "rock_sample_11_11.pomdpx": (60, 20.99, 28.08),
}


def file_of(folder: Path, name: str) -> Path:
    return folder / (name if name.endswith(".pomdpx") else f"{name}.pomdp")


def exists(folder: Path, name: str) -> bool:
    return name in ROCKS or file_of(folder, name).exists()


def load(folder: Path, name: str) -> POMDP:
    return rock_sample(*ROCKS[name]) if name in ROCKS else POMDP.read(file_of(folder, name))


def ours(folder: Path, name: str, seconds: float, seed: int, episodes: int, changes: list[str]) -> str:
    for setting, _, value in (change.partition("=") for change in changes):
        getattr(settings, setting)  # refuses a misspelt name
        setattr(settings, setting, ast.literal_eval(value))
    began, pomdp = time.perf_counter(), load(folder, name)
    reading = time.perf_counter() - began
    solution = PointBased(time_limit=seconds, seed=seed).solve(pomdp)
    line = (
        f"{solution.lower:.3f}, gap {solution.upper - solution.lower:.3f}, in {solution.seconds:.1f} s and "
        f"{peak_gigabytes():.2f} GB; {len(solution.policy.actions):,} vectors; read in {reading:.1f} s"
    )
    if episodes:
        steps = round(np.log(1e-3) / np.log(pomdp.discount))
        totals = pomdp.simulate(solution.policy, steps=steps, episodes=episodes)
        line += f"; simulated {totals.mean():.3f} ± {totals.std() / episodes**0.5:.3f}"
    return line


def walk(pomdp: POMDP, vectors: np.ndarray, actions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The beliefs met in four runs of a policy that sometimes strays."""
    levels, bayes = [np.tile(pomdp.start, (4, 1))], BayesFilter(pomdp.transitions, pomdp.observations)
    for _ in range(30):
        taken = actions[(levels[-1] @ vectors.T).argmax(axis=1)]
        taken = np.where(random.random(4) < 0.1, random.integers(pomdp.shape[0], size=4), taken)
        seen = draw(bayes.evidence(bayes.predict(levels[-1], taken), taken), random)
        levels.append(bayes.update(levels[-1], taken, seen))
    return np.concatenate(levels).round(7).astype(np.float32)


def plain_numpy(pomdp: POMDP, seconds: float) -> float:
    """Dense float32 PBVI from the blind policies, on beliefs met by QMDP and then by the policy so far."""
    threadpool_limits(1, "blas")  # as in pomdpcls
    deadline, random = time.perf_counter() + seconds, np.random.default_rng(0)
    qmdp = PointBased(method="qmdp").solve(pomdp).policy
    beliefs, sweeps = walk(pomdp, qmdp.vectors, qmdp.actions, random), 0
    moves = np.array([matrix.toarray() for matrix in pomdp.transitions], np.float32)
    shown, rewards = pomdp.observations.astype(np.float32), pomdp.rewards.astype(np.float32)
    blind = np.linalg.solve(np.eye(len(pomdp.start)) - pomdp.discount * moves, rewards[:, :, None])
    vectors, actions = blind[:, :, 0].astype(np.float32), np.arange(len(moves))
    while time.perf_counter() < deadline:
        candidates = np.empty((len(moves), *beliefs.shape), np.float32)
        for action, predicted in enumerate(beliefs @ moves):
            future = np.zeros_like(beliefs)
            for chances in shown[action].T:
                some = np.flatnonzero(chances)
                weighted = vectors[:, some] * chances[some]
                future[:, some] += weighted[(predicted[:, some] @ weighted.T).argmax(axis=1)]
            candidates[action] = rewards[action] + pomdp.discount * future @ moves[action].T
        chosen = (candidates * beliefs).sum(axis=2).argmax(axis=0)
        vectors = np.concatenate([vectors, candidates[chosen, np.arange(len(beliefs))]])
        useful = np.unique((beliefs @ vectors.T).argmax(axis=1))
        vectors, actions, sweeps = vectors[useful], np.append(actions, chosen)[useful], sweeps + 1
        if sweeps % 20 == 0:
            beliefs = np.unique(np.concatenate([beliefs, walk(pomdp, vectors, actions, random)]), axis=0)
    return float((vectors @ pomdp.start).max())


def sarsop(binary: Path, folder: Path, name: str, seconds: float) -> str:
    """SARSOP maximises whatever it reads, so it gets costs as negated rewards."""
    with tempfile.TemporaryDirectory() as scratch:
        model, in_costs = file_of(folder, name).resolve(), False
        if model.suffix != ".pomdpx":
            (pomdp := load(folder, name)).write(model := Path(scratch, "model.pomdp"), as_rewards=True)
            in_costs = pomdp.values == "cost"
        command = [str(binary.resolve()), "--timeout", str(seconds), str(model)]
        log = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True).stdout
    # Its table: time, trials, backups, lower, upper, precision, vectors, beliefs.
    used, _, _, lower, upper = map(float, re.findall(r"^(?:[ \t]*[-+.\de]+\b){8}", log, re.M)[-1].split()[:5])
    return f"{-upper if in_costs else lower:.3f}, gap {upper - lower:.3f}, in {used:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds hallway.pomdp and the others")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=0, help="also simulate each policy")
    parser.add_argument("--pomdpsol", type=Path, help="SARSOP's binary, which gets ten times as long")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="change tuned settings")
    options = parser.parse_args()
    for name in options.models:
        run = options.seconds, options.seed, options.episodes, options.set
        line = in_new_process(ours, options.folder, name, *run)
        print(f"{name}\n  pomdpcls     {line}", flush=True)
        if options.pomdpsol:
            print(f"  SARSOP       {sarsop(options.pomdpsol, options.folder, name, 10 * options.seconds)}")
            continue
        if name in FACTORED:
            used, lower, upper = FACTORED[name]
            print(f"  SARSOP       recorded elsewhere: in {used} s {lower:.3f}, gap {upper - lower:.3f}")
        elif name not in ROCKS:  # whose dense transitions would take 8 GB or more
            pomdp = load(options.folder, name)
            print(f"  plain NumPy  {in_new_process(plain_numpy, pomdp, options.seconds):.3f}")
        if name in RECORDED:
            lower, upper, later = RECORDED[name]
            more = "" if np.isnan(later) else f", gap {upper - lower:.3f}; in 100 s {later:.3f}"
            print(f"  SARSOP       recorded elsewhere: in 20 s {lower:.3f}{more}")


if __name__ == "__main__":
    main()

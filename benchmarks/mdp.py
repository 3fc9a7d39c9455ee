"""Value iteration on large plain MDPs, beside a scipy loop, pymdptoolbox and mdpax.

Each solver starts from the same tables in a new process, and stops by the same rule on the spread of the
changes. Our time includes checking the model, copying it to the device and compiling.
mdpax runs if it can be imported: `pip install --no-deps mdpax` keeps it from fetching CUDA wheels, and it
then needs chex, hydra-core, jaxtyping, loguru, numpyro and orbax-checkpoint.
"""

import argparse
import importlib.util
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from processes import in_new_process, peak_gigabytes
from scipy import sparse

from pomdpcls.models import MDP
from pomdpcls.solvers import ValueIteration

ACTIONS, SUCCESSORS, NEAR = 4, 4, 50
DISCOUNT, PRECISION = 0.95, 1e-3


class Tables(NamedTuple):
    """A model on a ring of states."""

    targets: np.ndarray  # (actions, states, successors)
    chances: np.ndarray  # (actions, states, successors)
    rewards: np.ndarray  # (actions, states)

    def matrices(self, kind: Any = sparse.csr_array) -> list[Any]:
        size = self.rewards.shape[1]
        starts = np.arange(size + 1, dtype=np.int32) * SUCCESSORS
        rows = zip(self.chances, self.targets, strict=True)
        return [kind((chances.ravel(), targets.ravel(), starts), (size, size)) for chances, targets in rows]


def tables(states: int, spread: str) -> Tables:
    """Successors are distinct and in order, and lie near the state or anywhere."""
    random, shape = np.random.default_rng(0), (ACTIONS, states, SUCCESSORS)
    reach = NEAR // 2 if spread == "near" else states // SUCCESSORS
    targets = random.integers(1, reach, shape, np.int32).cumsum(axis=2, dtype=np.int32)
    targets += np.arange(-NEAR // 2, states - NEAR // 2, dtype=np.int32)[:, None]
    targets %= states
    targets.sort(axis=2)
    chances = random.random(shape) + 0.01
    chances /= chances.sum(axis=2, keepdims=True)
    return Tables(targets, chances, random.random((ACTIONS, states)))


def ours(model: Tables, precision: float) -> np.ndarray:
    mdp = MDP(model.matrices(), model.rewards, DISCOUNT)
    return ValueIteration(precision=precision).solve(mdp).policy


def returns(model: Tables, matrices: list[Any], values: np.ndarray) -> np.ndarray:
    return model.rewards + DISCOUNT * np.array([matrix @ values for matrix in matrices])


def scipy_loop(model: Tables, precision: float) -> np.ndarray:
    matrices, values = model.matrices(), np.zeros(model.rewards.shape[1])
    while True:
        by_action = returns(model, matrices, values)
        before, values = values, by_action.max(axis=0)
        if np.ptp(values - before) < precision * (1 - DISCOUNT) / DISCOUNT:
            return by_action.argmax(axis=0)


def pymdptoolbox(model: Tables, precision: float) -> np.ndarray:
    """Its check of the model and its bound on the sweeps are quadratic in the states, so both are skipped."""
    from mdptoolbox import mdp, util

    with mock.patch.object(util, "check"), mock.patch.object(mdp.ValueIteration, "_boundIter"):
        solver = mdp.ValueIteration(model.matrices(sparse.csr_matrix), model.rewards.T, DISCOUNT, precision)
    solver.run()
    return np.array(solver.policy)


def mdpax(model: Tables, precision: float) -> np.ndarray:
    import jax
    import jax.numpy as jnp
    from mdpax.core.problem import Problem
    from mdpax.solvers.value_iteration import ValueIteration as Solver

    jax.config.update("jax_enable_x64", True)
    targets, chances, rewards = map(jnp.asarray, model)

    class Tabled(Problem):
        name = "tables"

        def _construct_state_space(self) -> Any:
            return jnp.arange(rewards.shape[1])

        def _construct_action_space(self) -> Any:
            return jnp.arange(ACTIONS)

        def _construct_random_event_space(self) -> Any:
            return jnp.arange(SUCCESSORS)

        def state_to_index(self, state: Any) -> Any:
            return state[0]

        def random_event_probability(self, state: Any, action: Any, event: Any) -> Any:
            return chances[action[0], state[0], event[0]]

        def transition(self, state: Any, action: Any, event: Any) -> Any:
            return targets[action[0], state[0], event], rewards[action[0], state[0]]

    solver = Solver(Tabled(), gamma=DISCOUNT, epsilon=precision, max_batch_size=2**16, verbose=0)
    return np.asarray(solver.solve().policy).ravel()


class Run(NamedTuple):
    """One solver's result."""

    seconds: float
    again: float  # with nothing left to compile
    gigabytes: float
    policy: np.ndarray


def timed(
    solver: Callable[..., np.ndarray], states: int, spread: str, precision: float, runs: int = 1
) -> Run:
    model, seconds = tables(states, spread), []
    for _ in range(runs):
        started = perf_counter()
        policy = solver(model, precision).astype(np.int8)
        seconds.append(perf_counter() - started)
    return Run(seconds[0], seconds[-1], peak_gigabytes(), policy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--spreads", nargs="+", choices=["near", "random"], default=["near", "random"])
    parser.add_argument("--precision", type=float, default=PRECISION)
    options = parser.parse_args()
    peers = [scipy_loop, pymdptoolbox] + [mdpax] * bool(importlib.util.find_spec("mdpax"))
    for states in options.states:
        for spread in options.spreads:
            first = in_new_process(timed, ours, states, spread, options.precision, runs=2)
            print(f"{states:,} states, {spread} successors")
            print(
                f"  pomdpcls     {first.seconds:6.1f} s, {first.gigabytes:.1f} GB; again {first.again:.1f} s"
            )
            for peer in peers:
                run = in_new_process(timed, peer, states, spread, options.precision)
                print(
                    f"  {peer.__name__:12} {run.seconds:6.1f} s, {run.gigabytes:.1f} GB: "
                    f"{run.seconds / first.seconds:.1f} times as long, "
                    f"the same action in {(run.policy == first.policy).mean():.3%} of states",
                    flush=True,
                )


if __name__ == "__main__":
    main()

"""A POMDP with finitely many states, actions and observations."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import InputError, PathLike
from pomdpcls._base.arrays import Bools
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.files import read_model
from pomdpcls.models._pomdp.functions import Actions, tabulated
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.models._pomdp.tables import POMDPTables
from pomdpcls.models._pomdp.turns import Choose, cells_of_a_run, require_open, turns
from pomdpcls.models._pomdp.writer import write_pomdp
from pomdpcls.models._runs import batches, ended_states, totals_of


class POMDP(POMDPTables):
    """A partially observable Markov decision process with S states, A actions and Z observations.

    Parameters
    ----------
    transitions : (A, S, S) array, or A scipy sparse matrices
        `transitions[a][s, t]` is the chance of moving from state s to t.
    observations : (A, S, Z) array, A scipy sparse matrices, or one (S, Z) matrix for all actions
        `observations[a][t, o]` is the chance of seeing o on arriving in t.
    rewards : array of shape (A, S), (A, S, S) or (A, S, S, Z), A sparse matrices, or a function
        An axis of length 1 stands for all of its values. A function takes arrays of actions, states, next
        states and observations that broadcast together. The attribute holds the expectation, (A, S).
    discount : from 0 to 1
    start : (S,) array, uniform by default
    allowed : (A, S) truth values. An action is open at a belief only if it is open in all of its states.
        The rows and rewards of barred actions are not read. The attribute is None if nothing is barred.
    values : "reward" to maximise, or "cost" if `rewards` holds costs to minimise
    state_names, action_names, observation_names : by default "0", "1" and so on
    views : names for equal groups of consecutive states, if the first state's group is seen before acting

    Distributions that miss 1 by rounding are normalised.
    """

    def __repr__(self) -> str:
        actions, states, observations = self.shape
        return f"POMDP({states=}, {actions=}, {observations=}, discount={self.discount})"

    @classmethod
    def read(cls, path: PathLike, *, discount: float | None = None) -> Self:
        """Read Cassandra's `.pomdp` format, or SARSOP's `.pomdpx`. `discount` replaces its own."""
        return read_model(path, cls, None, discount)

    @classmethod
    def from_functions(
        cls,
        start: Any,
        actions: Actions,
        transition: Callable[[Any, Any], Any],
        observation: Callable[[Any, Any], Any],
        reward: Callable[[Any, Any, Any], float],
        discount: float = 1.0,
        *,
        values: Literal["reward", "cost"] = "reward",
    ) -> Self:
        """Build the model over the states that can be reached. Anything hashable will do for a name.

        `start`, `transition(state, action)` and `observation(action, next_state)` each give one outcome, or a
        dict from outcomes to their chances. `reward(state, action, next_state)` gives a number. `actions` is
        a list, or a function that gives those that are open in a state. None may draw a sample.
        """
        return cls(
            **tabulated(start, actions, transition, reward, observation), discount=discount, values=values
        )

    def write(self, path: PathLike, *, as_rewards: bool = False) -> None:
        """Write a file in Cassandra's `.pomdp` format, at full precision.

        `as_rewards` writes costs as negated rewards. SARSOP needs that, since it ignores `values: cost`.
        """
        write_pomdp(self, self._move_rewards, path, as_rewards)

    def update(self, belief: ArrayLike, action: Any, observation: Any) -> np.ndarray:
        """Return the belief after an action and an observation, given by name or index.

        A whole number that is one's name and another's index is refused: give the name as text.
        `belief` may be a batch (N, S), with one action and observation for all or one for each.
        """
        beliefs = self._beliefs(belief, "belief")
        actions = indices_of(action, self.action_names, "action", len(beliefs))
        seen = indices_of(observation, self.observation_names, "observation", len(beliefs))
        require_open(self, beliefs, actions)
        joint = self._filter.joint(beliefs, actions, seen)
        probs = joint.sum(axis=1, keepdims=True)
        if not probs.all():
            row = int(probs.argmin())
            raise InputError(
                f"observation {self.observation_names[seen[row]]!r} is impossible after action "
                f"{self.action_names[actions[row]]!r} at " + (f"belief {row}" if row else "this belief")
            )
        return (joint / probs).reshape(np.shape(belief))

    @cached_property
    def ended(self) -> Bools:
        """The states from which nothing more can be earned or lost."""
        return ended_states(self.transitions, self.rewards)

    def simulate(
        self,
        policy: Choose,
        *,
        steps: int | None = None,
        episodes: int = 1000,
        seed: int = 0,
        terminal_values: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return each episode's discounted total. `policy(beliefs, step)` gives an action for each belief.

        Without `steps`, a run lasts for the policy's horizon, until it ends, or until the discount leaves a
        millionth; at most 10,000 steps.
        """
        steps, random = (
            getattr(policy, "horizon", None) if steps is None else steps,
            np.random.default_rng(seed),
        )
        runs = (
            ((turn.states, turn.rewards) for turn in turns(self, policy, size, random))
            for size in batches(episodes, steps, cells_of_a_run(self, policy))
        )
        return np.concatenate([totals_of(run, self, steps, terminal_values) for run in runs])

    @cached_property
    def _filter(self) -> BayesFilter:
        return BayesFilter(self.transitions, self.observations)

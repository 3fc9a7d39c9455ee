"""A POMDP with finitely many states, actions and observations."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import InputError, PathLike, require_whole
from pomdpcls._base.arrays import Floats
from pomdpcls._base.container import write_container
from pomdpcls.models._pomdp import stored
from pomdpcls.models._pomdp.agent import Agent, Choose, require_open
from pomdpcls.models._pomdp.evaluation import PolicyValue, evaluated
from pomdpcls.models._pomdp.files import read_model
from pomdpcls.models._pomdp.functions import Actions, tabulated
from pomdpcls.models._pomdp.intervals import cuts_of
from pomdpcls.models._pomdp.kernels import kernel_of
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.models._pomdp.staged import StagedTables, unrolled
from pomdpcls.models._pomdp.tables import POMDPTables, check_objective
from pomdpcls.models._pomdp.turns import cells_of_a_run, turns
from pomdpcls.models._pomdp.writer import write_pomdp
from pomdpcls.models._runs import batches, end_values, totals_of

if TYPE_CHECKING:
    import pandas as pd

_USUAL_STEPS = 100  # of a logged episode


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
        steps = f"steps={self.horizon}, " if self.horizon else ""
        return f"POMDP({steps}{states=}, {actions=}, {observations=}, discount={self.discount})"

    @staticmethod
    def staged(
        transitions: ArrayLike,
        observations: ArrayLike,
        rewards: ArrayLike,
        discount: float = 1.0,
        start: ArrayLike | None = None,
        *,
        terminal_values: ArrayLike | None = None,
        values: Literal["reward", "cost"] = "reward",
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> "POMDP":
        """Build a model that changes with time, from arrays whose first axis is the step.

        A table that does not change may lack that axis. `observations` may be (steps, A, S, S, Z), to depend
        on the state before the move too. `terminal_values` is what each state is worth after the last step.
        """
        names = {
            "state_names": state_names,
            "action_names": action_names,
            "observation_names": observation_names,
        }
        return StagedPOMDP(
            transitions,
            observations,
            rewards,
            discount,
            start,
            terminal_values=terminal_values,
            values=values,
            **names,
        )

    @classmethod
    def fit(
        cls,
        logs: "pd.DataFrame",
        states: int | Literal["auto"] = "auto",
        discount: float = 0.95,
        *,
        values: Literal["reward", "cost"] = "reward",
        numeric: bool | None = None,
        restarts: int = 10,
        seed: int = 0,
    ) -> Self:
        """Learn a model by EM from logs with the columns episode, step, action, observation and reward.

        Observations are `numeric` by default if they are numbers with many values. The model's `tries` has
        how often the logs tried each action in each state, and `reward_deviations` the spread of its reward.
        """
        from pomdpcls.models._pomdp.learning import learned
        from pomdpcls.models._pomdp.logs import read_episodes

        check_objective(discount, values)
        found = learned(read_episodes(logs, numeric), states, restarts, seed)
        model = cls(**found.tables, discount=discount, values=values)
        model.reward_deviations, model.tries = found.reward_deviations, found.tries
        return model

    @classmethod
    def read(cls, path: PathLike, *, discount: float | None = None) -> Self:
        """Read a `.pomdp` or `.pomdpx` file, or what `save` wrote. `discount` replaces its own."""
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

        `as_rewards` writes costs as negated rewards. SARSOP needs that, since it ignores `values: cost`. A
        staged model is written with a copy of each state for each step.
        """
        plain = unrolled(self) if isinstance(self, StagedTables) else self
        write_pomdp(plain, plain._move_rewards, path, as_rewards)  # noqa: SLF001

    def save(self, path: PathLike) -> None:
        """Write the whole model, with any steps, barred actions and names, for `read` and the commands."""
        write_container(path, stored.KIND, *stored.pack_model(self), pack=True)

    def update(self, belief: ArrayLike, action: Any, observation: Any, step: int | None = None) -> np.ndarray:
        """Return the belief after an action and an observation, given by name or index.

        A staged model needs the `step`. One that was learned from numeric observations takes the number.
        A whole number that is one's name and another's index is refused: give the name as text.
        `belief` may be a batch (N, S), with one action and observation for all or one for each.
        """
        beliefs = self._beliefs(belief, "belief")
        actions = indices_of(action, self.action_names, "action", len(beliefs))
        if (cuts := cuts_of(self.observation_names)) is not None and np.asarray(
            observation
        ).dtype.kind in "fiu":
            if not np.isfinite(observation).all():
                raise InputError("an observation must be a finite number")
            observation = np.searchsorted(cuts, observation, "right")
        if self.horizon:
            require_whole("in a staged model, the step", step, 0, self.horizon - 1)
        seen = indices_of(observation, self.observation_names, "observation", len(beliefs))
        require_open(self, beliefs, actions)
        joint = kernel_of(self, step or 0).filter.joint(beliefs, actions, seen)
        probs = joint.sum(axis=1, keepdims=True)
        if not probs.all():
            row = int(probs.argmin())
            raise InputError(
                f"observation {self.observation_names[seen[row]]!r} is impossible after action "
                f"{self.action_names[actions[row]]!r} at " + (f"belief {row}" if row else "this belief")
            )
        return (joint / probs).reshape(np.shape(belief))

    def simulate(
        self,
        policy: Choose,
        *,
        steps: int | None = None,
        episodes: int = 1000,
        seed: int = 0,
        terminal_values: ArrayLike | None = None,
        believed: "POMDP | None" = None,
    ) -> np.ndarray:
        """Return each episode's discounted total. `policy(beliefs, step)` gives an action for each belief.

        Without `steps`, a run lasts for the horizon, until it ends, or until the discount leaves a millionth;
        at most 10,000 steps. Beliefs are kept in the `believed` model, if the policy was planned on another.
        """
        agent, random = Agent(self, policy, believed), np.random.default_rng(seed)
        steps, ends = self._length(agent, steps, terminal_values, policy)
        runs = (
            ((turn.states, turn.rewards) for turn in turns(agent, size, random))
            for size in batches(episodes, steps, cells_of_a_run(agent))
        )
        return np.concatenate([totals_of(run, self, steps, ends) for run in runs])

    def evaluate(
        self,
        policy: Choose,
        believed: "POMDP | None" = None,
        *,
        steps: int | None = None,
        seed: int = 0,
        terminal_values: ArrayLike | None = None,
    ) -> PolicyValue:
        """Return a policy's `value`, its standard `error`, and the `counts` of its actions.

        They are exact, with an error of 0, while it reaches few beliefs. See `simulate` for the arguments.
        """
        steps, ends = self._length(agent := Agent(self, policy, believed), steps, terminal_values, policy)
        if steps is not None:
            require_whole("steps", steps, 0)
        return evaluated(agent, steps, end_values(ends, self.shape[1], steps), seed)

    def rollouts(
        self,
        policy: Choose,
        episodes: int = 1000,
        steps: int | None = None,
        believed: "POMDP | None" = None,
        *,
        seed: int = 0,
    ) -> "pd.DataFrame":
        """Return simulated logs, as `fit` takes them, with the `state` in which each action was taken.

        Each episode has so many `steps`: by default the horizon's, or else 100.
        """
        from pomdpcls.models._pomdp.logs import MOST_ROWS, as_logs

        agent, random = Agent(self, policy, believed), np.random.default_rng(seed)
        require_whole("steps", steps := (agent.horizon or _USUAL_STEPS) if steps is None else steps, 1)
        require_whole("episodes × steps", episodes * steps, 1, MOST_ROWS)
        return as_logs(
            self,
            (turns(agent, size, random) for size in batches(episodes, steps, cells_of_a_run(agent))),
            steps,
        )

    def score(self, logs: "pd.DataFrame", *, rewards: bool = False) -> float:
        """Return the mean log-likelihood of a step's observation, given the actions: higher is better.

        With `rewards`, a learned model scores those too.
        """
        from pomdpcls.models._pomdp.learning import filtered
        from pomdpcls.models._pomdp.logs import read_episodes

        if rewards and self.reward_deviations is None:
            raise InputError("only a learned model knows the spread of its rewards, and can score them")
        em, parameters = filtered(self, read_episodes(logs, model=self), rewards)
        return float(em.log_likelihoods(parameters)[0] / len(logs))

    def smooth(self, logs: "pd.DataFrame") -> "pd.DataFrame":
        """Return the chance of each state when each row's action was taken, given all of its episode."""
        import pandas as pd

        from pomdpcls.models._pomdp.learning import smoothed
        from pomdpcls.models._pomdp.logs import read_episodes

        chances, impossible = smoothed(self, read_episodes(logs, model=self))
        if len(impossible):
            raise InputError(
                f"the episode that begins in row {logs.index[impossible[0]]} is impossible in this model"
            )
        return pd.DataFrame(chances, logs.index, list(self.state_names))

    def _length(
        self, agent: Agent, steps: int | None, ends: Any, policy: Any
    ) -> tuple[int | None, Floats | None]:
        """Return a run's steps and terminal values. A whole run has the model's, or else a solution's own."""
        steps = agent.horizon if steps is None else steps
        if ends is None and steps == agent.horizon:
            own = getattr(policy, "terminal_values", None) if agent.model is self else None
            ends = self.terminal_values if self.horizon else own
        return steps, ends


class StagedPOMDP(StagedTables, POMDP):
    """What `POMDP.staged` builds."""

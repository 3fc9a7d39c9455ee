"""Learning a POMDP from logs by Baum and Welch's EM, as an input-output HMM (Bengio and Frasconi 1995).

A step is two events. Its reward comes from the state before the move, as a normal; then the action moves the
state, which emits the observation. So EM sees two columns for each action, of which the second never moves.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, and_list, require_whole, warn
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls.models._em.emissions import Emissions, GaussianFamily, shares
from pomdpcls.models._em.long_logs import LongLogs
from pomdpcls.models._em.loop import Fit
from pomdpcls.models._em.normals import Normal, Warp
from pomdpcls.models._em.parameters import Parameters, initial, pseudo_counts
from pomdpcls.models._pomdp.intervals import interval_names
from pomdpcls.models._pomdp.logs import LoggedSteps
from pomdpcls.models._pomdp.tables import MAX_CELLS, POMDPTables

MOST_STATES, MOST_CATEGORIES = 200, 1000
FEW_TRIES = 20  # of an action in a state: with fewer, a chance of one in five is known to within a half
_SMOOTHING = 0.05  # cases: enough that nothing is impossible
_LEAST_VARIANCE = 1e-4  # of a column's own, so that exact rewards leave the likelihood bounded
_TRIAL, _FINALISTS = 25, 2  # iterations from each start, and the runs that go on (Biernacki et al. 2003)
_TOLERANCE, _ITERATIONS = 1e-6, 500  # a step's gain in log-likelihood at which EM stops
_PATIENCE = 2  # larger numbers of states that are tried after the best
_INTERVALS = 8  # of each action's numeric observations: more add little, and slow the solver


class Learned(NamedTuple):
    """A model's arguments, and what else the logs showed."""

    tables: dict[str, Any]
    reward_deviations: Floats  # (A, S)
    tries: Floats  # (A, S)


def learned(episodes: LoggedSteps, states: int | str, restarts: int, seed: int) -> Learned:
    """Fit so many states, or as many as the BIC chooses. Warn of what the logs hardly show."""
    require_whole("restarts", restarts, 1)
    require_whole("the seed", seed, 0)
    if states != "auto":
        require_whole("states, unless it is 'auto',", states, 1, MOST_STATES)
    learner = _LogFitter(_without_untried(episodes), restarts, np.random.default_rng(seed))
    found = learner.result(learner.chosen() if states == "auto" else learner.fit(int(states)))
    tries, names = found.tries, found.tables
    if rare := [
        f"{names['action_names'][a]!r} in {names['state_names'][s]} ({tries[a, s]:.0f} times)"
        for a, s in np.argwhere(tries < FEW_TRIES)
    ]:
        warn(
            f"the logs hardly tried {and_list(rare[:6] + [f'{len(rare) - 6} more'] * (len(rare) > 6))}. What "
            "the model says there is a guess, which a planner will exploit: log more of it"
        )
    return found


def _without_untried(episodes: LoggedSteps) -> LoggedSteps:
    tried, actions = np.unique(episodes.actions, return_inverse=True)
    if untried := [repr(name) for n, name in enumerate(episodes.action_names) if n not in tried]:
        warn(f"the logs never tried {and_list(untried)}, so the model has no such action")
    return episodes._replace(actions=actions, action_names=tuple(episodes.action_names[n] for n in tried))


def _events(episodes: LoggedSteps, readings: Floats, rewards: Floats, families: Emissions) -> LongLogs:
    """Return EM for the logs. The first columns are the actions' observations, the others their rewards."""
    columns = np.column_stack([episodes.actions + len(episodes.action_names), episodes.actions])
    masses = np.ones((len(episodes.starts) - 1, 1))
    return LongLogs(
        columns.ravel(), np.column_stack([rewards, readings]).ravel(), 2 * episodes.starts, masses, families
    )


class _LogFitter:
    def __init__(self, episodes: LoggedSteps, restarts: int, random: np.random.Generator) -> None:
        self._episodes, self._restarts, self._random = episodes, restarts, random
        self._actions, names = len(episodes.action_names), episodes.observation_names
        if np.isnan(episodes.readings).all():
            raise InputError("the column 'observation' is empty")
        if max(self._actions, len(names or ())) > MOST_CATEGORIES:
            raise InputError(f"the logs have more than {MOST_CATEGORIES:,} different actions or observations")
        own = [episodes.actions == action for action in range(self._actions)]
        self._values = [
            table[rows & ~np.isnan(table)] for table in (episodes.readings, episodes.rewards) for rows in own
        ]
        if unpaid := [
            repr(n)
            for n, v in zip(episodes.action_names, self._values[self._actions :], strict=True)
            if not len(v)
        ]:
            raise InputError(f"no reward is logged for {and_list(unpaid)}; write 0 where there is none")
        self._gaussian = np.repeat([names is None, True], self._actions)
        moments = np.array([(v.mean(), v.std()) if len(v) else (0, 0) for v in self._values])
        self._centres, self._spreads = moments.T * self._gaussian
        self._scales = np.where(self._spreads > 1e-12 * abs(self._centres), self._spreads, 1.0)
        self._sizes = np.where(self._gaussian, GaussianFamily.SLOTS, len(names or ())).tolist()
        readings, rewards = (
            (table - self._centres[columns]) / self._scales[columns]
            for table, columns in (
                (episodes.readings, episodes.actions),
                (episodes.rewards, episodes.actions + self._actions),
            )
        )
        self._em = _events(episodes, readings, rewards, Emissions(_LEAST_VARIANCE * self._gaussian))

    def fit(self, states: int) -> Fit:
        """Run EM briefly from each of several starts, and the likeliest few to the end."""
        if (
            2 * self._actions * states * max(states, *self._sizes) + 2 * self._longest * states
            > 5 * MAX_CELLS
        ):
            raise InputError(
                f"{states} states are past the size limit for these logs; use fewer, or shorter episodes"
            )
        prior = pseudo_counts([states], states, self._sizes, _SMOOTHING, chain=True)
        prior.start[:] = 1 / states  # one whole episode, since the logs may hold few
        prior.transitions[:, self._actions :] *= np.eye(states)
        # A normal's prior is one faint case at the centre, without a spread that would blur exact rewards.
        prior.emissions[:, self._gaussian] = 1e-6 * (np.arange(max(self._sizes)) == 0)
        per_episode = _TOLERANCE * len(self._episodes.actions) / (len(self._episodes.starts) - 1)
        trials = [
            self._em.run(self._start(prior), prior, per_episode, _TRIAL)
            for _ in range(self._restarts if states > 1 else 1)
        ]
        trials.sort(key=lambda fit: -fit.history[-1, 0])
        fits = (self._em.run(fit.parameters, prior, per_episode, _ITERATIONS) for fit in trials[:_FINALISTS])
        return max(fits, key=lambda fit: fit.history[-1, 0])

    @property
    def _longest(self) -> int:
        return int(np.diff(self._episodes.starts).max())

    def _start(self, prior: Parameters) -> Parameters:
        """Begin with states that mostly stay put, and that each expect some of the logged numbers."""
        start, states = initial(prior, self._random), prior.start.shape[1]
        for column in np.flatnonzero(self._gaussian):
            values = self._values[column] if len(self._values[column]) else np.zeros(1)
            drawn = np.quantile(
                values, (self._random.permutation(states) + self._random.random(states)) / states
            )
            start.emissions[0, column] = np.arange(max(self._sizes)) == 1
            start.emissions[0, column, :, 0] = (drawn - self._centres[column]) / self._scales[column] / 2
        return start._replace(transitions=shares(start.transitions))

    def chosen(self) -> Fit:
        """Return the fit of least BIC (Schwarz 1978)."""
        fits, criteria, steps = [], list[float](), len(self._episodes.actions)
        for states in itertools.count(1):
            fits.append(self.fit(states))
            free = (states - 1) * (1 + self._actions * states) + states * (
                sum(self._sizes) - len(self._sizes)
            )
            criteria.append(free * np.log(steps) - 2 * self._em.log_likelihoods(fits[-1].parameters)[0])
            if states - 1 - (best := int(np.argmin(criteria))) >= _PATIENCE or states == MOST_STATES:
                break
        return fits[best]

    def result(self, fit: Fit) -> Learned:
        """Return a fit in the logs' units, with the states in the order of their rewards, highest first."""
        episodes, actions, (start, moves, emitted, _) = self._episodes, self._actions, fit.parameters
        means = self._centres[:, None] + self._scales[:, None] * emitted[0, ..., 0]
        deviations = self._scales[:, None] * np.sqrt(emitted[0, ..., 1])
        before = self._em.smoothed(fit.parameters)[::2]
        tries = np.array([before[episodes.actions == action].sum(axis=0) for action in range(actions)])
        order = np.argsort(-np.bincount(episodes.actions) @ means[actions:], kind="stable")
        if names := episodes.observation_names:
            shown = shares(emitted[0, :actions, :, : len(names)])
        else:
            names = interval_names(cuts := self._cuts())
            normals = (Normal(Warp(), *pair) for pair in zip(means[:actions], deviations, strict=False))
            shown = np.array([normal.bin_probabilities(cuts) for normal in normals])
            shown[[not len(values) for values in self._values[:actions]]] = 1 / len(names)
        tables = {
            "transitions": moves[0, :actions][:, order][:, :, order],
            "observations": shown[:, order],
            "rewards": means[actions:, order],
            "start": start[0, order],
            "state_names": [f"s{number}" for number in range(len(order))],
            "action_names": episodes.action_names,
            "observation_names": names,
        }
        return Learned(tables, deviations[actions:, order], tries[:, order])

    def _cuts(self) -> Floats:
        """Return each action's quantiles, rounded to a small part of its spread; close ones become one."""
        cuts = []
        for values, scale in zip(self._values[: self._actions], self._scales, strict=False):
            if len(values):
                shares_ = np.array([0.02, *np.arange(1, _INTERVALS) / _INTERVALS, 0.98])
                cuts.append(np.quantile(values, shares_).round(int(np.ceil(-np.log10(scale / 5)))))
        return np.unique(np.concatenate(cuts))


def filtered(model: POMDPTables, episodes: LoggedSteps, rewards: bool) -> tuple[LongLogs, Parameters]:
    """Return EM for some logs, and a model as its parameters. Without `rewards` those are not read."""
    actions, states, signals = model.shape
    if model.horizon or 2 * actions * states**2 > MAX_CELLS:
        raise InputError("logs are scored and smoothed only by a small model that does not change with time")
    emitted = np.zeros((2 * actions, states, max(signals, GaussianFamily.SLOTS)))
    emitted[:actions, :, :signals], emitted[actions:, :, 0] = model.observations, model.rewards
    emitted[actions:, :, 1] = (
        model.reward_deviations**2 if rewards and model.reward_deviations is not None else 1
    )
    moves = np.array([matrix.toarray() for matrix in model.transitions] + [np.eye(states)] * actions)
    paid = episodes.rewards if rewards else np.full(len(episodes.rows), np.nan)
    em = _events(episodes, episodes.readings, paid, Emissions(np.repeat([0.0, 1.0], actions)))
    return em, Parameters(model.start[None], moves[None], emitted[None])


def smoothed(model: POMDPTables, episodes: LoggedSteps) -> tuple[Floats, Indices]:
    """Return the chance of each state at each row of the table, and the rows that the model rules out."""
    em, parameters = filtered(model, episodes, model.reward_deviations is not None)
    chances = em.smoothed(parameters)[::2][episodes.rows.argsort()]
    return chances, np.flatnonzero(~chances.any(axis=1))

"""A policy at work: it keeps beliefs in the model that it believes, and acts in one that may differ."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError, and_list, find, warn
from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.intervals import interval_of
from pomdpcls.models._pomdp.kernels import kernel_of
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.models._pomdp.tables import POMDPTables, as_names

Choose = Callable[[Any, int], ArrayLike]
_MOST_DENSE_STATES = 2000


class Agent:
    """Its actions are numbered as in the `believed` model, until `in_world` renumbers them."""

    def __init__(self, world: POMDPTables, policy: Any, believed: POMDPTables | None = None) -> None:
        """`policy` may be a solution."""
        if not isinstance(believed, POMDPTables | None):
            raise InputError(f"believed must be a POMDP, not a {type(believed).__name__}")
        self.world, self.model = world, believed or world
        self._policy: Choose = policy if callable(policy) else getattr(policy, "policy", None)  # type: ignore[assignment]
        if not callable(self._policy):
            raise InputError(f"a policy is a function of (beliefs, step), not a {type(policy).__name__}")
        if (states := getattr(self._policy, "states", self.model.shape[1])) != self.model.shape[1]:
            raise InputError(
                f"the policy is for {states:,} states, and this model has {self.model.shape[1]:,}; give the "
                "model on which it was planned as `believed`"
            )
        by_index = getattr(self._policy, "gives_indices", False)
        self._names = as_names(None, self.model.shape[0], "action") if by_index else self.model.action_names
        self._actions, self._seen = np.arange(world.shape[0]), np.arange(world.shape[2])
        if self.model is not world:
            self._actions = _matched(self.model.action_names, world.action_names, "action")
            self._seen = _matched(world.observation_names, self.model.observation_names, "observation")
            if strange := [repr(world.observation_names[o]) for o in np.flatnonzero(self._seen < 0)[:6]]:
                warn(f"the believed model has no observation {and_list(strange)}, and learns nothing from it")

    @property
    def horizon(self) -> int | None:
        """The steps of a whole run, if they are fixed."""
        return self.world.horizon or getattr(self._policy, "horizon", None) or self.model.horizon

    @property
    def is_sparse(self) -> bool:
        """Whether its beliefs are the rows of a sparse matrix."""
        large = self.model.shape[1] > _MOST_DENSE_STATES and self.model is self.world
        return large and not self.model.horizon and getattr(self._policy, "takes_sparse", False)

    def first_beliefs(self, rows: Indices) -> Any:
        """Return what it believes at some of the world's starts."""
        starts, model = self.world.starts[1], self.model
        if model is not self.world:
            views = len(model.views) if model.views and model.views == self.world.views else 1
            seen = starts.indices[starts.indptr[:-1]] * views // starts.shape[1]
            within = (np.arange(model.shape[1]) * views // model.shape[1] == seen[:, None]) * model.start
            within = np.where(within.any(axis=1, keepdims=True), within, model.start)
            starts = sparse.csr_array(within / within.sum(axis=1, keepdims=True))
        return starts[rows] if self.is_sparse else starts[rows].toarray()

    def choose(self, beliefs: Any, step: int) -> Indices:
        """Return the action at each belief."""
        actions = indices_of(self._policy(beliefs, step), self._names, "action", beliefs.shape[0])
        require_open(self.model, beliefs, actions)
        return actions

    def in_world(self, actions: Indices) -> Indices:
        """Return the world's numbers for actions."""
        if (found := self._actions[actions]).min(initial=0) < 0:
            raise InputError(f"this model has no action {self.model.action_names[actions[found.argmin()]]!r}")
        return found

    def update(self, beliefs: Any, actions: Indices, seen: Indices, step: int) -> Any:
        """Return the beliefs after the world's observations. One that it holds impossible teaches nothing."""
        bayes, own = kernel_of(self.model, step).filter, self._seen[seen]
        if self.is_sparse:
            return bayes.update_sparse(beliefs, actions, own)
        joint = bayes.joint(beliefs, actions, own) * (own >= 0)[:, None]
        if (lost := ~joint.any(axis=1)).any():
            joint[lost] = bayes.predict(beliefs[lost], actions[lost])
        return joint / joint.sum(axis=1, keepdims=True)


def _matched(names: Sequence[str], others: Sequence[str], kind: str) -> Indices:
    """Return each name's place among others, or -1. Where either has no names of its own, order decides."""
    unnamed = as_names(None, len(names), kind)
    if tuple(names) == tuple(others):
        return np.arange(len(names))
    places = [find(name, others) for name in names]
    places = [
        interval_of(n, tuple(others)) if at is None else at for n, at in zip(names, places, strict=True)
    ]
    if any(place is not None for place in places):
        return np.array([-1 if place is None else place for place in places])
    if len(names) == len(others) and unnamed in (tuple(names), tuple(others)):
        return np.arange(len(names))
    raise InputError(f"the two models have no {kind} of the same name: {names[0]!r} and {others[0]!r}, say")


def require_open(pomdp: POMDPTables, beliefs: Any, actions: Indices) -> None:
    """Raise unless each belief's action is open in all of its states."""
    if pomdp.allowed is not None:
        rows, states = beliefs.nonzero()
        require_allowed(pomdp, states, actions[rows])


def require_allowed(pomdp: POMDPTables, states: Indices, actions: Indices) -> None:
    """Raise unless each state's action is open there."""
    if pomdp.allowed is not None and not (open_ := pomdp.allowed[actions, states]).all():
        action, state = pomdp.action_names[actions[open_.argmin()]], pomdp.state_names[states[open_.argmin()]]
        raise InputError(f"action {action!r} is barred in state {state!r}, which is still possible")

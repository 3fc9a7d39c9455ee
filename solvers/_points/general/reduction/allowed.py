"""Which actions may be taken, and the model in which every belief knows that.

An action may be barred by the model or, without a discount, because after it no policy is sure to end. The
solver needs all the states of a belief to agree on it. Where they do not, it works on copies of the states.

Copies also show where a run can idle, that is, go on for nothing. No number of backups would find that out.
"""

from typing import NamedTuple

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.graphs import leads_to, mixed
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.reduction.regions import join_up
from pomdpcls.solvers._points.general.reduction.supports import Copy, by_supports, restricted

_ENDLESS = (
    "without a discount, a run must end in states that cost nothing for ever, and no policy is sure to get "
    "there {}. Give a discount below 1 (--discount D), or give a horizon (--horizon STEPS)"
)


class Settled(NamedTuple):
    """The model to solve, in place of the one that was given."""

    model: POMDP
    default_policy: Floats | None = None  # (A, S) probabilities; it keeps to open actions, and ends
    copy: Copy | None = None  # if it is not the model that was given


def settled(pomdp: POMDP, horizon: int | None) -> Settled:
    """Return the model to solve. Refuse a belief without an open action, and a start that may never end."""
    endless, states = horizon is None and pomdp.discount == 1, np.arange(pomdp.shape[1])
    if horizon is None and pomdp.discount > settings.PATIENT and (idle := _idle_supports(pomdp)):
        return _on_supports(idle, endless)
    if not endless and pomdp.allowed is None:
        return Settled(pomdp)
    if endless and (default_policy := _default_policy(pomdp, 0 * states, endless)) is not None:
        return Settled(pomdp, default_policy)
    copy = Copy(pomdp, states, 0 * states, 0 * states)
    if endless:
        copy = _sure_part(copy, states, "from state {!r}")[0]
    owners = join_up(copy.model, True, len(states), settings.MOST_LOOKS_FOR_NODES)
    if owners is not None:
        nodes = np.where(owners < 0, owners.max() + np.cumsum(owners < 0), owners)
        if (default_policy := _default_policy(copy.model, nodes, endless)) is not None:
            same = np.array_equal(_allowed(copy.model), _allowed(pomdp))
            return (
                Settled(pomdp, default_policy)
                if same
                else Settled(copy.model, default_policy, copy._replace(nodes=nodes))
            )
    return _on_supports(by_supports(pomdp, horizon, settings.MOST_SUPPORTS), endless)


def _on_supports(copy: Copy, endless: bool) -> Settled:
    if not endless:
        return Settled(copy.model, _default_policy(copy.model, copy.nodes, endless), copy)
    copy, default_policy = _sure_part(
        copy, copy.nodes, "from the start, since it cannot tell the states apart"
    )
    return Settled(copy.model, default_policy, copy)


def can_idle(model: POMDP) -> bool:
    """Tell whether a run that has not ended could go on for nothing, with the state in view."""
    return bool(_idling(model, np.arange(model.shape[1]))[:, ~model.ended].any())


def _idle_supports(pomdp: POMDP) -> Copy | None:
    """Return the supports if they are few, and if it takes them to see where a run can idle."""
    if not can_idle(pomdp) or _idling(pomdp, np.zeros(pomdp.shape[1], np.intp)).any():
        return None
    try:
        copy = by_supports(pomdp, None, settings.FEW_SUPPORTS)
    except InputError:  # they are many, or else the model is refused again in its turn
        return None
    return copy if _idling(copy.model, copy.nodes)[:, ~copy.model.ended].any() else None


def _idling(model: POMDP, nodes: Indices) -> Bools:
    """Return the actions by which a run goes on for nothing, for ever, if its node is known."""
    free = _throughout(_allowed(model) & (model.rewards == 0), nodes)
    while not np.array_equal(kept := free & _avoiding(model, free.sum(axis=0) == 0, nodes), free):
        free = kept
    return free


def _avoiding(model: POMDP, states: Bools, nodes: Indices) -> Bools:
    """Return the actions that never lead from a node to some states."""
    return _throughout(np.array([matrix @ states == 0 for matrix in model.transitions]), nodes)


def _preferring(wanted: Bools, others: Bools) -> Bools:
    """Return in each state the first wanted action, or else the others."""
    return np.where(wanted.any(axis=0), wanted & (wanted.cumsum(axis=0) == 1), others)


def _allowed(model: POMDP) -> Bools:
    return np.ones(model.shape[:2], bool) if model.allowed is None else model.allowed


def _throughout(flags: Bools, nodes: Indices) -> Bools:
    """Return where each row of flags holds in all the states of a node."""
    return np.array([np.bincount(nodes, ~row)[nodes] == 0 for row in flags])


def _default_policy(model: POMDP, nodes: Indices, endless: bool) -> Floats | None:
    """Return a default policy, if knowing the node is enough to use every allowed action."""
    if endless:
        open_, default_policy = _sure_ways(model, nodes)
    else:
        open_ = _throughout(_allowed(model), nodes)
        default_policy = _preferring(_idling(model, nodes), open_)
    return default_policy / default_policy.sum(axis=0) if np.array_equal(open_, _allowed(model)) else None


def _sure_part(copy: Copy, nodes: Indices, whence: str) -> tuple[Copy, Floats]:
    """Return the part of a copy that is met by policies which are sure to end, and a default one."""
    model, (open_, default_policy) = copy.model, _sure_ways(copy.model, nodes)
    if (lost := (model.start > 0) & ~open_.any(axis=0)).any():
        raise InputError(_ENDLESS.format(whence.format(model.state_names[lost.argmax()])))
    kept = leads_to(model.start > 0, mixed(model.transitions, open_).T)
    return restricted(copy, open_, kept), default_policy[:, kept] / default_policy[:, kept].sum(axis=0)


def _sure_ways(model: POMDP, nodes: Indices) -> tuple[Bools, Bools]:
    """Return the actions after which a run is still sure to end, if its node is known, and the default ones.

    By default it idles if it can, or repeats an action that alone is sure to end, or picks any safe one.
    Nodes from which it may never end are struck out, with the actions that lead there, until none is left.
    """
    allowed, moves, paying = _allowed(model), model.transitions, model.rewards != 0
    rows = zip(moves, ~allowed, paying, strict=True)
    finishing = [~leads_to(~_may_end(links, barred, pays), links) for links, barred, pays in rows]
    open_, finishes = _throughout(allowed, nodes), _throughout(np.array(finishing), nodes)
    idling = _idling(model, nodes)
    while True:
        default_policy = _preferring(idling, _preferring(finishes & open_, open_))
        may_end = _may_end(
            mixed(moves, default_policy),
            default_policy.sum(axis=0) == 0,
            (default_policy & paying).sum(axis=0) > 0,
        )
        lost = ~_throughout(may_end[None], nodes)[0]
        safe = open_ & ~lost & _avoiding(model, lost, nodes)
        if np.array_equal(safe, open_):
            return open_, default_policy
        open_ = safe


def _may_end(links: object, stuck: Bools, paying: Bools) -> Bools:
    """Return the states of a chain that have a path to one from which it goes on for nothing."""
    return leads_to(~leads_to(stuck | paying, links), links)

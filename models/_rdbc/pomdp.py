"""A hidden-state model with its costs as a general POMDP, with or without repeated tests."""

from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.features import BY_TESTS_DONE
from pomdpcls._costs.tariff import Tariff
from pomdpcls.models._forms import HiddenStates
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS, check_size

PAPER_DISCOUNT = 0.95  # the paper states none


def to_pomdp(hidden: HiddenStates, tariff: Tariff, repeats: bool, discount: float | None) -> POMDP:
    """Return the POMDP. Its actions are the verdicts and then the tests, and its last state is terminal."""
    labels = hidden.labels
    if repeats:
        tariff.require("the paper's POMDP", ())
        hidden = with_terminal_state(hidden)
        transitions, observations, prices = paper_arrays(hidden, tariff)
        start = hidden.start
    else:
        tariff.require("a general POMDP", BY_TESTS_DONE)
        transitions, observations, prices = _arrays_without_repeats(hidden, tariff)
        start = np.pad(hidden.start, (0, prices.shape[1] - len(hidden.start)))
    if discount is None:
        discount = PAPER_DISCOUNT if repeats else 1.0
    names: dict[str, Any] = {
        "action_names": [f"say_{said}" for said in tariff.verdicts] + [f"test_{t}" for t in tariff.tests],
        "state_names": [*_state_names(labels, tariff, repeats), "terminal"],
        "observation_names": _result_names(tariff, observations.shape[2]),
    }
    return POMDP(transitions, observations, prices, discount, start, values="cost", **names)


def _state_names(labels: Floats, tariff: Tariff, repeats: bool) -> list[str]:
    """Number the states within each class, and without repeats add the tests that are done."""
    owners, numbers = labels.argmax(axis=1), (labels.cumsum(axis=0) * labels).sum(axis=1).astype(int)
    names = [f"{tariff.classes[owner]}_{number}" for owner, number in zip(owners, numbers, strict=True)]
    for test in () if repeats else tariff.tests:
        names += [f"{name}_after_{test}" for name in names]
    return names


def _result_names(tariff: Tariff, count: int) -> list[str]:
    """The tests share the observations, so one is named by its category only if they all agree on that."""
    lists = {tariff.columns[column].categories for column in tariff.move_columns}
    words = lists.pop() if len(lists) == 1 else ()
    return [*words, *(f"result_{number + 1}" for number in range(len(words), count))]


def with_terminal_state(hidden: HiddenStates) -> HiddenStates:
    """Start in the paper's terminal state, from which a test leads to every class alike (its section 2.2)."""
    columns, states, _ = hidden.emissions.shape
    restart = hidden.start * (hidden.labels @ (1 / (hidden.start @ hidden.labels)))
    restart /= restart.sum()
    transitions = np.zeros((columns, states + 1, states + 1))
    transitions[:, :states, :states] = np.eye(states) if hidden.transitions is None else hidden.transitions
    transitions[:, states, :states] = restart
    emissions = np.concatenate([hidden.emissions, hidden.emissions[:, :1]], axis=1)  # no test ends there
    labels = np.vstack([hidden.labels, restart @ hidden.labels])
    return HiddenStates(np.eye(states + 1)[states], transitions, emissions, labels)


def paper_arrays(hidden: HiddenStates, tariff: Tariff) -> tuple[Any, Floats, Floats]:
    """Return the transitions, observations and costs of a model that has its terminal state."""
    assert hidden.transitions is not None
    outcomes, states = tariff.outcome_matrix(), len(hidden.start)
    stops = (hidden.labels @ outcomes).T
    stops[:, -1] = outcomes.max(axis=0)  # the terminal state is of no class, so every verdict is wrong
    ends = np.tile(hidden.start, (len(stops), states, 1))
    return (
        np.concatenate([ends, hidden.transitions[tariff.move_columns]]),
        _observations(hidden.emissions[tariff.move_columns], len(stops)),
        np.vstack([stops, np.repeat(tariff.base[tariff.move_tests, None], states, axis=1)]),
    )


def _observations(emissions: Floats, verdicts: int) -> Floats:
    """Put the verdicts, which always show result 0, in front of the tests."""
    nothing = np.zeros((verdicts, *emissions.shape[1:]))
    nothing[:, :, 0] = 1
    return np.concatenate([nothing, emissions])


def _arrays_without_repeats(hidden: HiddenStates, tariff: Tariff) -> tuple[list, Floats, Floats]:
    """State `done * S + s` has the tests in the bits of `done` behind it.

    A `.pomdp` file cannot bar an action, so a test that is done or not allowed ends the case at a loss.
    """
    tests, verdicts, inner = len(tariff.tests), len(tariff.verdicts), len(hidden.start)
    states = inner * 2**tests + 1
    check_size(states, verdicts + tests, hidden.emissions.shape[2])
    bayes = BayesFilter(hidden.transitions, hidden.emissions)
    moves = [sparse.csr_array(bayes.predict(np.eye(inner), column)) for column in tariff.move_columns]
    if (entries := sum(move.nnz for move in moves) * 2 ** (tests - 1)) > MAX_CELLS:
        raise InputError(
            f"without repeats there are {entries:,} transitions, past the limit of {MAX_CELLS:,}"
        )
    sets = np.arange(2**tests)
    done = (sets[:, None] >> np.arange(tests) & 1).astype(bool)
    prices = np.where(done, np.inf, tariff.prices(done)).T
    allowed, stops = np.isfinite(prices), (hidden.labels @ tariff.outcome_matrix()).T
    transitions = [_ending(sparse.csr_array((states - 1, states - 1)))] * verdicts
    for test, move in enumerate(moves):
        before = sets[allowed[test]]
        marks = sparse.csr_array((np.ones(len(before)), (before, before | 1 << test)), (len(sets),) * 2)
        transitions.append(_ending(sparse.kron(marks, move, format="csr")))
    prices = np.where(allowed, prices, stops.max() + 1 + np.ptp(stops))
    costs = np.vstack([np.tile(stops, len(sets)), np.repeat(prices, inner, axis=1)])
    emissions = hidden.emissions[tariff.move_columns][:, np.arange(states) % inner]
    return transitions, _observations(emissions, verdicts), np.pad(costs, ((0, 0), (0, 1)))


def _ending(moves: sparse.csr_array) -> sparse.csr_array:
    """Add the terminal state, to which the rows that lead nowhere go."""
    ends = sparse.csr_array((np.diff(moves.indptr) == 0)[:, None].astype(float))
    return sparse.block_array([[moves, ends], [None, sparse.csr_array([[1.0]])]], format="csr")

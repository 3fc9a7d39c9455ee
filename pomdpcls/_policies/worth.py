"""Why a policy orders no test, and about how costly errors would have to be before it did."""

from collections.abc import Iterator, Sequence

import numpy as np

from pomdpcls._base import money, printable
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.stepper import State, Stepper

_MOST_CELLS = 200_000  # of the joint distribution of a set of tests' results and the class
_MOST_TESTS = 12


def explain_no_tests(stepper: Stepper, states: Sequence[State]) -> str:
    """Explain why nothing is ordered in any of `states`, where the policy gives its verdicts."""
    if stepper.reason:
        return f"No test is ordered, because {printable(stepper.reason)}."
    options = [option for state in states for option in _options(stepper, state)]
    if not options:
        return "No test is ordered, because the costs leave none to order within their limits."
    useful = [(price / saving, price, saving, tests) for price, saving, tests in options if saving > 0]
    if not useful:
        return (
            "No test is ordered, because the method found no result that would change the verdict, whatever "
            "the price: in these bins the tests tell the classes apart too little, or the outcome costs "
            "favour one verdict too much. Finer bins, or tests that tell only together, may have been missed."
        )
    factor, price, saving, tests = min(useful)
    names = " with ".join(printable(stepper.tariff.tests[test]) for test in tests)
    best = f"The best buy, {names}, costs {money(price)} and would save about {money(saving)} a case"
    best += " in errors"
    if factor <= 1:
        return (
            f"No test is ordered, because the method found no saving that it trusts. {best} by a rough "
            "estimate, so another method, more time or more cases may well order it."
        )
    times = f"{float(f'{factor:.2g}'):g}" if factor >= 1.15 else f"{factor:.2f}"
    return (
        f"No test is ordered, because none was found that saves as much as it costs. {best}. "
        f"Errors would have to be about {times} times as costly before it paid."
    )


def _options(stepper: Stepper, state: State) -> Iterator[tuple[float, float, tuple[int, ...]]]:
    """Yield the price, saving and tests of every single test, and of a growing set of them.

    Savings are estimated under naive Bayes. A set matters when no one result can turn the verdict.
    """
    tariff, (likelihoods, outcomes, _) = stepper.tariff, stepper.fallback
    joint = state.probabilities[None, :]  # (results so far, classes)
    stop = (joint @ outcomes).min()
    chosen: tuple[int, ...] = ()
    read, spent = set(state.read), 0.0
    for _ in range(_MOST_TESTS):
        prices = tariff.prices(tariff.mask([*state.ordered, *chosen]))
        moves = [move for move in tariff.moves if move.column not in read and np.isfinite(prices[move.test])]
        if not moves or (chosen and joint.size * likelihoods.shape[1] > _MOST_CELLS):
            return
        merits: dict[Move, float] = {}
        for move in moves:
            after = _extended(joint, likelihoods[move.column])
            saving = stop - (after @ outcomes).min(axis=1).sum()
            tests = tuple(dict.fromkeys((*chosen, move.test)))
            yield spent + prices[move.test], saving * (saving > 1e-6 * abs(stop)), tests
            merits[move] = (_entropy(joint) - _entropy(after)) / (spent + prices[move.test] + 1e-12)
        best = max(merits, key=merits.__getitem__)
        joint, chosen = _extended(joint, likelihoods[best.column]), (*chosen, best.test)
        read, spent = read | {best.column}, spent + prices[best.test]


def _extended(joint: Floats, likelihoods: Floats) -> Floats:
    return (joint[:, None, :] * likelihoods[likelihoods.any(axis=1)]).reshape(-1, joint.shape[1])


def _entropy(joint: Floats) -> float:
    """Return the entropy of the class, given the results."""
    from scipy.special import xlogy  # only here, since showing a policy rarely needs scipy

    return float(-xlogy(joint, joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)).sum())

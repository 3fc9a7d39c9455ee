"""The way back from `to_pomdp`: a general solver's alpha vectors as a policy for cases."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import AlphaStepper
from pomdpcls._policies.tagged import TaggedVectors, cost_state
from pomdpcls.models._forms import BeliefForm
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.models._rdbc.pomdp import with_terminal_state


def stepper_from(policy: Any, form: BeliefForm, tariff: Tariff, max_steps: int) -> AlphaStepper:
    """Return the stepper that acts as the `AlphaVectors` do. Their states tell whether tests may repeat."""
    hidden, fallback, verdicts = form.hidden, form.fallback(tariff), len(tariff.verdicts)
    inner, tests = len(hidden.start), len(tariff.tests)
    if getattr(policy, "states", None) not in (inner + 1, inner * 2**tests + 1) or (
        policy.actions.max() >= verdicts + tests or len(tariff.moves) != tests
    ):
        raise InputError(
            "this is no solution of the POMDP that to_pomdp gives for this model and these costs"
        )
    if policy.horizon is not None:
        raise InputError("a diagnosis ends by itself, so solve its POMDP without a horizon")
    everything = _cost_states(tariff, np.ones((1, tests), bool))
    if policy.states == inner + 1:
        free = np.repeat(0 * everything, len(policy.actions), axis=0)
        plans: Any = -policy.vectors, policy.actions, free, free, max_steps
        return AlphaStepper(tariff, fallback, TaggedVectors(*with_terminal_state(hidden), *plans))
    if sum(table.size for _, table, _ in policy.parts()) > MAX_CELLS:
        raise InputError(f"the solution holds more than {MAX_CELLS:,} numbers; plan with PBVI instead")
    # The verdicts can always be given, as after an unavailable test, which the POMDP does not foresee.
    parts = [((hidden.labels @ fallback.outcomes).T, np.arange(verdicts), 0 * everything, 0 * everything)]
    for done, costs, actions in _by_tests_done(policy, tariff, inner):
        regrets = costs - hidden.labels @ form.floors(tariff)
        parts.append((regrets, actions, everything, _cost_states(tariff, done[None])))
    vectors, actions, mask, want = map(np.concatenate, zip(*parts, strict=True))
    counts = [len(part[1]) for part in parts]
    tags = mask.repeat(counts, axis=0), want.repeat(counts, axis=0)
    return AlphaStepper(tariff, fallback, TaggedVectors(*hidden, vectors, actions, *tags, 0))


def _cost_states(tariff: Tariff, done: Bools) -> Any:
    read = np.zeros((len(done), len(tariff.columns)), bool)
    read[:, tariff.move_columns] = done
    return cost_state(tariff, read, done | tariff.mask(()))


def _by_tests_done(policy: Any, tariff: Tariff, inner: int) -> Iterator[tuple[Bools, Floats, Indices]]:
    """Yield sets of tests, each with the costs and the actions of the plans that go on testing."""
    verdicts, tests = len(tariff.verdicts), len(tariff.tests)
    for members, table, rows in policy.parts():
        sets, places = np.divmod(members, inner)
        for number in np.unique(sets[sets < 2**tests]):
            done, actions = (number >> np.arange(tests) & 1).astype(bool), policy.actions[rows]
            open_ = np.append(np.zeros(verdicts, bool), ~done & np.isfinite(tariff.prices(done)))[actions]
            values = np.full((open_.sum(), inner), getattr(policy, "floor", 0.0))
            values[:, places[sets == number]] = table[np.ix_(open_, sets == number)]
            yield done, -values, actions[open_]

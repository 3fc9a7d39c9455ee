"""Large policies are made small, and large arrays are packed."""

import numpy as np
import pytest
from pomdps import promise_excess, solve_sweeps

from pomdpcls import InputError
from pomdpcls._base import container
from pomdpcls.models import POMDP, rock_sample
from pomdpcls.solvers import PointBased, POMDPSolution
from pomdpcls.solvers._points.general import settings


@pytest.mark.slow
def test_the_compact_policy_earns_its_lower_bound_and_nearly_all_of_the_whole_ones(monkeypatch):
    model = rock_sample(4, [(0, 0), (1, 2), (2, 1), (3, 3)])
    monkeypatch.setattr(settings, "FEWEST_COMPACTED", 10**9)
    precision = (rough := solve_sweeps(model, 8)).upper - rough.lower
    whole = PointBased(precision=precision, time_limit=None).solve(model)
    monkeypatch.setattr(settings, "FEWEST_COMPACTED", 20)
    compact = PointBased(precision=precision, time_limit=None).solve(model)
    assert (
        len(compact.policy.actions) < len(whole.policy.actions) / 2
        and compact.upper - compact.lower <= precision
    )
    assert (
        compact.lower >= whole.lower - 0.002 * abs(whole.lower)
        and promise_excess(model, compact.policy) < 1e-9
    )
    assert compact.lower == pytest.approx(compact.policy.value(model.start))


def test_a_machine_of_three_states_gets_tight_bounds_and_few_vectors(shared):
    model = POMDP.read(shared / "cases/machine.pomdp")
    solution = PointBased(precision=0.005).solve(model)
    found = model.evaluate(solution.policy)
    assert solution.stopped == "precision" and len(solution.policy.actions) < 400
    assert (
        promise_excess(model, solution.policy) < 1e-9 and abs(found.value - solution.lower) < 4 * found.error
    )


def test_large_arrays_are_packed_without_losing_a_bit_and_cannot_unpack_past_the_limit(tmp_path, monkeypatch):
    model, path = rock_sample(), tmp_path / "rocks"
    policy = PointBased(method="qmdp").solve(model)
    policy.save(path)
    copy = POMDPSolution.load(path)
    assert path.stat().st_size < model.observations.nbytes and path.read_bytes().startswith(
        b"pomdpcls pomdp-solution 2"
    )
    np.testing.assert_array_equal(copy.model.observations, model.observations)
    np.testing.assert_array_equal(copy.policy.vectors, policy.policy.vectors)
    monkeypatch.setattr(container, "MOST_BYTES", model.observations.nbytes)
    with pytest.raises(InputError, match="past the size limit"):
        POMDPSolution.load(path)

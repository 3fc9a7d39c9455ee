"""What can be done with a solution: store it, pass it to SARSOP, read it, and go on from it."""

from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import TIGER_VALUE, promise_excess, puzzle, random_pomdp, solve_sweeps, tiger, tree_value

from pomdpcls import DataWarning, InputError
from pomdpcls._base.container import read_container, write_container
from pomdpcls.models import MDP, POMDP, rock_sample
from pomdpcls.solvers import AlphaVectors, MDPSolution, PointBased, POMDPSolution, ValueIteration
from pomdpcls.solvers._points.general.graph import graph_of

SAMPLES = Path(__file__).parents[2] / "samples"
NAMES = {"state_names": ["left", "right"], "action_names": ["listen", "open $l$", "<open> r"]}
ROCKS = rock_sample(4, [(0, 0), (1, 2), (2, 1), (3, 3)])


@cache
def solved(horizon=None):
    return PointBased(horizon=horizon, terminal_values=horizon and [1, -1]).solve(tiger(**NAMES))


def reloaded(solution, folder):
    solution.save(folder / "solution")
    return type(solution).load(folder / "solution")


def test_every_stage_of_a_horizon_is_stored_and_earns_what_was_promised(tmp_path):
    copy = reloaded(solved(4), tmp_path)
    assert (copy.lower, copy.upper, copy.history) == (solved(4).lower, solved(4).upper, solved(4).history)
    assert tree_value(copy.model, 4, copy.policy, copy.terminal_values) == pytest.approx(copy.lower)
    assert copy.model.action_names == tuple(NAMES["action_names"])
    with pytest.warns(DataWarning, match="holds the first of 4 steps alone"):
        copy.policy.write(tmp_path / "first.alpha")


def test_a_policy_with_barred_actions_is_stored_with_them(tmp_path):
    model = puzzle(8, 1, bars=0.2, prize=9)
    copy = reloaded(PointBased(horizon=3).solve(model), tmp_path)
    assert np.array_equal(copy.model.allowed, model.allowed)
    assert tree_value(model, 3, copy.policy) == pytest.approx(tree_value(model, 3), abs=1e-3)


def test_an_mdps_stages_are_stored_and_simulated(tmp_path):
    model = random_pomdp(3, 0.9)
    mdp, ends = MDP(model.transitions, model.rewards, 0.9, start=model.start), [5, 0, -5, 2]
    copy = reloaded(ValueIteration(horizon=3, terminal_values=ends).solve(mdp), tmp_path)
    totals = copy.model.simulate(copy.policies, episodes=4000, terminal_values=copy.terminal_values)
    assert totals.mean() == pytest.approx(mdp.start @ copy.values, abs=4 * totals.std() / 4000**0.5)


def test_the_samples_of_format_1_open():
    plain, staged = (POMDPSolution.load(SAMPLES / f"{name}-1.solution") for name in ("tiger", "barred"))
    assert plain.policy.value([0.5, 0.5]) == plain.lower == pytest.approx(TIGER_VALUE, abs=1e-3)
    earned = tree_value(staged.model, 3, staged.policy, staged.terminal_values)
    assert earned == pytest.approx(staged.lower) and staged.model.views == ("a", "b", "c")
    seen = MDPSolution.load(SAMPLES / "mdp-1.solution")
    assert seen.values == pytest.approx([9, 10], abs=1e-5) and "state 0: flip" in seen.describe()


@settings(max_examples=150)
@given(st.sampled_from(["tiger", "barred", "mdp"]), st.data())
def test_a_file_with_wrong_numbers_is_refused_or_works(tmp_path_factory, name, data):
    kind, path = "mdp-solution" if name == "mdp" else "pomdp-solution", tmp_path_factory.getbasetemp() / "f"
    stored = read_container(SAMPLES / f"{name}-1.solution", kind, lambda stored: stored)
    arrays = {key: array.copy() for key, array in stored.arrays.items()}
    array = arrays[key := data.draw(st.sampled_from(sorted(arrays)))]
    if (change := data.draw(st.sampled_from(["drop", "cut", -1, 0, 1, 77]))) == "drop":
        del arrays[key]
    elif change == "cut":
        arrays[key] = array.ravel()[1:]
    else:
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(change).astype(array.dtype)
    write_container(path, kind, stored.content, arrays)
    try:
        text = (MDPSolution if name == "mdp" else POMDPSolution).load(path).describe()
    except InputError as error:
        assert "not a valid" in str(error) or "no action is open" in str(error)
    else:
        assert text.startswith("From the start")


def test_the_graph_is_told_and_drawn_in_the_models_own_names(tmp_path):
    assert solved().describe().splitlines()[5:8] == [
        "2. listen   [left (85%), right (15%)]",
        "     observation 0 (74%): go to 4",  # 0.85² + 0.15²
        "     observation 1 (26%): go to 1",
    ]
    assert "not shown" in solved().describe(2) and "(100%): end" in solved(4).describe()
    solved().draw(tmp_path / "tiger.svg")
    words = " ".join(ElementTree.parse(tmp_path / "tiger.svg").getroot().itertext())
    assert all(part in words for part in ("open $l$", "<open> r", "chance of left", "Bounds on the optimum"))


@pytest.mark.parametrize("nudge", [1e-14, -1e-14])
def test_the_last_bits_of_a_chance_do_not_reorder_the_graph(nudge):
    def told(start):
        nodes = graph_of(tiger(start=start, **NAMES), solved().policy, None)
        return [(node.title, node.belief, node.lines()) for node in nodes]

    assert told([0.5 + nudge, 0.5 - nudge]) == told([0.5, 0.5])


@pytest.mark.parametrize("name", ["tiger.policy", "tiger.out", "tiger.alpha"])
@pytest.mark.parametrize("write", [POMDPSolution.write_sarsop, lambda found, path: found.policy.write(path)])
def test_either_format_keeps_every_bit_under_any_name(tmp_path, write, name):
    write(solved(), tmp_path / name)
    copy = AlphaVectors.read(tmp_path / name)
    np.testing.assert_array_equal(copy.vectors, solved().policy.vectors)
    np.testing.assert_array_equal(copy.actions, solved().policy.actions)
    with pytest.raises(InputError, match="no horizon"):
        solved(4).write_sarsop(tmp_path / "staged.policy")


XML = """<?xml version="1.0"?><Policy type="value"><AlphaVector vectorLength="2" numObsValue="2">
<Vector action="1" obsValue="1">5 -2 </Vector>
<SparseVector action="2" obsValue="1"><Entry>1 3</Entry></SparseVector>
<Vector action="0" obsValue="0">-7 -7</Vector></AlphaVector></Policy>"""


def test_a_vector_of_sarsops_speaks_only_for_its_observed_value(tmp_path):
    (path := tmp_path / "a.policy").write_text(XML)
    beliefs = [[0.5, 0.5, 0, 0], [0, 0, 0.9, 0.1], [0, 0, 0.1, 0.9]]
    assert AlphaVectors.read(path)(beliefs).tolist() == [0, 1, 2]
    np.testing.assert_allclose(AlphaVectors.read(path).value(beliefs), [-7, 4.3, 2.7])
    for old, new, message in [("5 -2", "5", "line 2: this vector has 1"), ("1 3", "2 3", "line 3: an entry")]:
        path.write_text(XML.replace(old, new))
        with pytest.raises(InputError, match=f"a.policy: {message}"):
            AlphaVectors.read(path)


def test_sarsops_own_policy_earns_tigers_value(shared):
    policy = AlphaVectors.read(shared / "pomdpx/tiger.policy")
    assert policy.value([0.5, 0.5]) == pytest.approx(19.3711)
    assert tree_value(tiger(), 8, policy) == pytest.approx(tree_value(tiger(), 8, solved().policy))


def test_a_solve_goes_on_from_a_solution_of_the_same_problem_and_trusts_no_other(tmp_path):
    assert (
        PointBased(time_limit=1e-9).solve(tiger(), start=reloaded(solved(), tmp_path)).lower == solved().lower
    )
    dearer = POMDP(tiger().transitions, tiger().observations, tiger().rewards - 1, 0.95)
    assert PointBased().solve(dearer, start=solved()).upper == pytest.approx(TIGER_VALUE - 20, abs=1e-3)
    with pytest.raises(InputError, match="for another model: it has 2 states"):
        PointBased().solve(random_pomdp(0, 0.9), start=solved())


@pytest.mark.slow
def test_a_policy_in_blocks_is_stored_passed_to_sarsop_and_improved(tmp_path):
    first = reloaded(solve_sweeps(ROCKS, 2), tmp_path)
    first.write_sarsop(tmp_path / "rocks.policy")
    assert AlphaVectors.read(tmp_path / "rocks.policy").value(ROCKS.start) == pytest.approx(first.lower)
    later = solve_sweeps(ROCKS, 4, start=first)
    assert first.lower == later.history[0].lower < later.lower <= later.upper <= first.upper
    assert promise_excess(ROCKS, later.policy) < 1e-10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lower", "upper"),  # SARSOP's
    [
        ("tiger", 19.3711, 19.3721),
        ("hallway", 0.970, 1.220),
        ("tag_avoid", -5.959, -2.253),
        ("rock_sample_7_8", 20.94, 25.07),
        ("rock_sample_11_11", 20.99, 28.08),
    ],
)
def test_bounds_overlap_sarsops_on_its_own_files_and_are_earned(shared, name, lower, upper):
    model = POMDP.read(shared / f"pomdpx/{name}.pomdpx")
    solution = solve_sweeps(model, 3, time_limit=100)
    assert solution.lower <= upper and solution.upper >= lower
    totals = model.simulate(solution.policy, steps=150, episodes=100)
    assert totals.mean() >= solution.lower - 0.4 * totals.std() - 0.01

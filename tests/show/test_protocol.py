import io
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.image import imread
from small_policies import LIKELIHOODS, alpha, chained, tree_of, untested

from pomdpcls import Policy
from pomdpcls._base.errors import InputError
from pomdpcls._policies.steps import Extent
from pomdpcls._show import drawing
from pomdpcls._show.figures import house_style
from pomdpcls._tables.cases import Cases
from pomdpcls.data import load
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._trees.greedy import Greedy

ODD = ("<script>alert(1)</script>", "$x$ & \x1b[31m", "=1+1")
NONE = [-1] * 5


@pytest.fixture(scope="module")
def pima():
    X, y, costs = load("pima")
    return X, Greedy("voi").solve(
        EmpiricalModel().fit(Cases.from_table(X, y, costs, bins="infogain:4")), costs
    ).policy


def words(policy):
    return " ".join(str(policy).split())


def texts(svg):
    return [element.text for element in ET.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_chained_cuts_are_one_step_and_a_second_look_is_narrowed_and_free():
    table, *notes = str(chained()).split("\n\n")
    assert table.splitlines() == [
        "                                                   cases  sick  well  test cost",
        "Order glucose (15.00 + 2.00 for blood)              100%   49%   51%",
        "├─ glucose ≤ 101: decide well                        25%   20%   80%  17.00",
        "├─ 101 < glucose ≤ 154: order smoker (1.00)          50%   50%   50%",
        "│  ├─ smoker = no: check glucose (already paid)      30%   30%   70%",
        "│  │  ├─ 101 < glucose ≤ 130: decide well            20%   10%   90%  18.00 = 17.00 + 1.00",
        "│  │  └─ 130 < glucose ≤ 154: decide sick            10%   70%   30%  18.00 = 17.00 + 1.00",
        "│  ├─ smoker = yes: order insulin (20.00)            20%   80%   20%",
        "│  │  ├─ insulin ≤ 80.5: decide well                  5%   40%   60%  38.00 = 17.00 + 1.00 + 20.00",
        "│  │  ├─ insulin > 80.5: decide sick                 15%   90%   10%  38.00 = 17.00 + 1.00 + 20.00",
        "│  │  └─ insulin unavailable: decide sick                  80%   20%  18.00 = 17.00 + 1.00",
        "│  └─ smoker unavailable: order insulin (20.00) …          50%   50%  17.00",
        "├─ glucose > 154: decide sick                        25%   80%   20%  17.00",
        "└─ glucose unavailable: order smoker (1.00) …              49%   51%  0.00",
    ]
    assert "may be any on the price list" in " ".join(notes[0].split())


def test_following_the_printed_protocol_gives_the_policys_verdicts_shares_and_costs(pima):
    X, policy = pima
    diagnosed, reaching, covered = policy.diagnose(X), [X], 0
    for line in str(policy).split("\n\n")[0].splitlines()[2:]:
        if "unavailable" in line:
            continue
        lead, condition, action, share = re.match(r"(.*?[├└]─ )(.*?): (.*?) +<?(\d+)%", line).groups()
        del reaching[len(lead) // 3 :]
        rows = reaching[-1] if "whatever" in condition else reaching[-1].query(condition.replace("≤", "<="))
        reaching.append(rows)
        assert abs(100 * len(rows) / len(X) - int(share)) <= 1
        if action.startswith("decide"):
            covered += len(rows)
            assert (diagnosed["prediction"][rows.index] == action.split()[1]).all()
            assert np.allclose(diagnosed["test_cost"][rows.index], float(line.split("%")[-1].split()[0]))
    assert covered == len(X)


def test_alpha_vectors_unroll_with_the_shares_and_posteriors_of_bayes_rule():
    assert "smoker = no: decide well 55% 27% 73% 1.00" in words(alpha())
    assert "smoker = yes: decide sick 45% 78% 22% 1.00" in words(alpha())


def ends(policy, extent):
    return list(policy.stepper.steps().sheet(extent).roots[0].ends())


def test_an_unrolled_policy_states_its_depth_its_repeats_and_its_cap():
    shown = " ".join(alpha(4).describe(2).split())
    assert "smoker = no: repeat smoker (1.00)" in shown
    assert "Shown to depth 2; 37% of cases go on" in shown  # one yes and one no: 2 × (0.21 + 0.16) / 2
    assert "at the cap on steps" in str(alpha(4))
    assert sum(end.share for end in ends(alpha(4), Extent())) == pytest.approx(1)


def test_a_policy_too_large_to_show_is_cut_or_refused():
    assert sum(not end.improvised for end in ends(alpha(100), Extent(paths=5))) <= 5
    with pytest.raises(InputError, match="depth 50 has more than 5 paths"):
        ends(alpha(100), Extent(50, 5))


def test_known_tests_extras_and_unavailable_results_are_spelled_out():
    tests = {"smoker": {"known": True}, "insulin": {"cost": 20, "extra": [{"cost": 5, "when_class": "sick"}]}}
    nodes = [(1, [1, 2, -1, -1, 3], 0.5, 1), (-1, NONE, 0.1, 0.5), (2, [4, 5, -1, -1, -1], 0.6, 0.4)]
    nodes += [(-1, NONE, 0.2, 0.1), (-1, NONE, 0.3, 0.2), (-1, NONE, 0.9, 0.2)]
    shown = words(tree_of(nodes, tests=tests))
    assert "Check smoker (known)" in shown
    assert "smoker unavailable: decide well 10% 20% 80% 0.00" in shown
    assert "order insulin (20.00 + up to 5.00 extra)" in shown
    assert "insulin > 80.5: decide sick 20% 90% 10% 20.00 to 25.00" in shown


def test_a_policy_without_tests_says_how_costly_errors_would_have_to_be():
    errors = np.minimum(0.4 * LIKELIHOODS[1, :, 0], 0.6 * LIKELIHOODS[1, :, 1]).sum()
    assert 1 / (2 * (0.4 - errors)) == pytest.approx(3.125)  # smoker's price over its saving
    shown = words(untested(error=2))
    assert "The best buy, smoker, costs 1.00 and would save about 0.32" in shown
    assert "about 3.1 times as costly" in shown


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"sick": 0.08}, "insulin with smoker|smoker with insulin"),
        ({"sick": 0.001}, "found no result that would change the verdict"),
        ({"budget": 0.5}, "within their limits"),
        ({"error": 1000}, "no saving that it trusts"),
    ],
)
def test_other_reasons_for_ordering_no_test_are_told_apart(options, reason):
    assert re.search(reason, words(untested(**options)))


def test_odd_names_stay_text_in_the_protocol_and_the_drawings(tmp_path):
    policy = chained(names=ODD, classes=("$\\frac$", "<b>"))
    assert "\x1b" not in str(policy)
    policy.draw(tmp_path / "p.svg")
    policy.draw(tmp_path / "p.PNG")
    for svg in ((tmp_path / "p.svg").read_text(encoding="utf-8"), policy._repr_svg_()):
        assert {ODD[0], "$x$ &  [31m", "=1+1", "$\\frac$", "<b>", "=1+1 ≤ 80.5"} <= set(texts(svg))
    assert imread(io.BytesIO((tmp_path / "p.PNG").read_bytes())).std() > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pima", "tree-2", "score-2"])
def test_no_text_overlaps_or_leaves_the_page(pima, name, monkeypatch):
    policy = pima[1] if name == "pima" else Policy.load(Path(__file__).parents[1] / f"samples/{name}.policy")
    monkeypatch.setattr(drawing, "rendered", lambda figure, _: figure)
    with house_style():
        figure = drawing.drawn(policy.stepper, "svg").file
        assert len(figure.texts) > (300 if name == "pima" else 30)
        renderer = RendererAgg(1, 1, figure.dpi)
        boxes = [text.get_window_extent(renderer).padded(-1) for text in figure.texts]
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
    low, high = np.array([box.get_points() for box in boxes]).transpose(1, 0, 2)
    overlaps = ((low[:, None] < high) & (low < high[:, None])).all(axis=2)
    assert np.array_equal(overlaps, np.eye(len(boxes)))


def test_drawing_is_repeatable_and_leaves_matplotlibs_settings_alone():
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        first = chained()._repr_svg_()
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert first == chained()._repr_svg_()


def test_an_unknown_picture_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="must end in .svg, .png or .pdf"):
        chained().draw(tmp_path / "p.gif")


def test_every_row_of_a_drawing_names_the_classes_in_one_order():
    shares = [text for text in texts(chained()._repr_svg_()) if text.count("%") == 2]
    firsts = [text.partition("%")[0].split() for text in shares]
    assert len({name for name, _ in firsts}) == 1
    assert {int(share.lstrip("<>")) > 50 for _, share in firsts} == {True, False}

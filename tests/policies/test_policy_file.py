import hashlib
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_policies import alpha, chained, every_case, parts

from pomdpcls import CostSpec, assess, plan, what_if
from pomdpcls._base import container
from pomdpcls._base.container import read_container, write_container
from pomdpcls._base.errors import InputError
from pomdpcls._policies import forms
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.stepper import Packed, State, Stepper
from pomdpcls._policies.unrolling import UnrolledSteps, Unroller

SAMPLES = Path(__file__).parents[1] / "samples"
FORMS = {"tree": chained, "alpha": alpha, "repeating": lambda: alpha(4)}
FORMS |= {
    name: partial(Policy.load, SAMPLES / f"{name}.policy")
    for name in ("tree-2", "score-2", "tree-3", "score-3", "written-3", "score-5", "ruled-5")
}
FIVE = [[90, "no", 10], [120, "yes", 90], [135, None, 99], [None, "yes", 110], [200, "no", None]]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    for name, make in FORMS.items():
        make().save(folder / name)
    return folder


def contents(path):
    return read_container(path, "policy", lambda s: (s.content, {k: v.copy() for k, v in s.arrays.items()}))


def sealed(body, heading=b"pomdpcls policy 1\n"):
    """A file with a right checksum, made as docs/formats.md describes."""
    return heading + hashlib.sha256(heading + body).hexdigest().encode() + b"\n" + body


def works_or_is_refused(path):
    try:
        policy = Policy.load(path)
        policy.diagnose(every_case())
        policy.session()
        str(policy)
    except InputError:
        return False
    return True


@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_policy_behaves_as_the_saved_one(saved, form):
    before, after, X = FORMS[form](), Policy.load(saved / form), every_case()
    assert after.diagnose(X).equals(before.diagnose(X))
    assert np.array_equal(after.predict_proba(X), before.predict_proba(X))
    assert (str(after), after.costs) == (str(before), before.costs)


@pytest.mark.parametrize("classes", [(0, 1), (False, True), (0.5, 2.0), ("0", "1"), (np.int64(3), "x")])
def test_class_labels_keep_their_types(tmp_path, classes):
    chained(classes=classes).save(tmp_path / "p")
    plain = [label.item() if isinstance(label, np.generic) else label for label in classes]
    assert list(map(repr, Policy.load(tmp_path / "p").classes)) == list(map(repr, plain))


def test_a_label_that_is_no_plain_value_is_refused_when_saving(tmp_path):
    with pytest.raises(InputError, match=r"cannot save the class \(1, 2\)"):
        chained(classes=((1, 2), (3, 4))).save(tmp_path / "p")


@pytest.mark.parametrize(
    ("name", "verdicts", "costs"),
    [
        ("tree", ["well", "well", "sick", "sick"], [17, 18, 38, 17]),
        ("alpha", ["well", "well", "sick", "sick"], [1, 1, 1, 1]),
    ],
)
def test_the_samples_of_format_1_still_load(name, verdicts, costs):
    X = [[90, "no", 10], [120, "no", 10], [150, "yes", 99], [200, "yes", 10]]
    result = Policy.load(SAMPLES / f"{name}-1.policy").diagnose(X)
    assert (result["prediction"].tolist(), result["test_cost"].tolist()) == (verdicts, costs)


@pytest.mark.parametrize(("name", "costs"), [("tree", [8, 8, 15, 11, 8]), ("score", [8, 16, 15, 11, 8])])
def test_the_samples_of_format_2_still_load(name, costs):
    result = Policy.load(SAMPLES / f"{name}-2.policy").diagnose(FIVE)
    assert (result["prediction"].tolist(), result["test_cost"].tolist()) == (["well", *["sick"] * 4], costs)


@pytest.mark.parametrize(
    ("name", "costs"),
    [
        ("tree-3.policy", [10, 10, 10, 5, 7]),
        ("score-3.policy", [10, 11, 10, 5, 8]),
        ("written-3.policy", [11, 11, 10, 6, 8]),
        ("protocol.toml", [11, 11, 10, 6, 8]),
    ],
)
def test_the_samples_of_format_3_and_of_a_written_protocol_still_load(name, costs):
    prices = CostSpec.read(SAMPLES / "waiting.toml")
    policy = Policy.load(SAMPLES / name, prices if name.endswith(".toml") else None)
    result = policy.diagnose(FIVE)
    assert (result["prediction"].tolist(), result["test_cost"].tolist()) == (["well", *["sick"] * 4], costs)
    assert (result["wait"].tolist(), policy.costs) == ([3, 3, 3, 3, 2], prices)


def test_the_samples_of_format_5_still_load():
    score, ruled = (Policy.load(SAMPLES / f"{name}-5.policy") for name in ("score", "ruled"))
    assert score.predict(FIVE).tolist() == ["well", *["sick"] * 4] and "3. Decide" in str(score)
    result = ruled.diagnose([*FIVE, [-999, "no", 20]])
    assert result["prediction"].tolist() == ["well", *["sick"] * 4, "well"]
    assert result["test_cost"].tolist() == [8, 1, 7, 1, 8, 8]
    assert ruled.costs == CostSpec.read(SAMPLES / "rules.toml")


def test_the_samples_of_format_6_with_effects_and_counts_still_load():
    policy, prices = Policy.load(SAMPLES / "tree-6.policy"), CostSpec.read(SAMPLES / "effects.toml")
    assert policy.costs == prices and prices.effects["tests"] == {"insulin": -0.001}
    found = assess(
        SAMPLES / "counts.toml", prices, against={"it": policy}, ranges=SAMPLES / "effect-ranges.toml"
    )
    assert found.strategies.loc["it", ["cost", "effect"]].tolist() == pytest.approx([47.5, 9.821])
    assert {"effect of insulin", "sensitivity of smoker", "results of insulin in sick"} < set(
        found.evppi.index
    )


def test_the_samples_of_published_accuracy_and_of_ranges_still_load():
    prices = CostSpec.read(SAMPLES / "waiting.toml")
    assert plan(SAMPLES / "accuracy.toml", prices).expected_cost == pytest.approx(46.98)
    rivals = (Policy.load(SAMPLES / f"{name}-3.policy") for name in ("tree", "written"))
    figures = what_if(*rivals, FIVE, ["well", *["sick"] * 4], prices, SAMPLES / "ranges.toml").figures
    assert sorted(figures["high"]) == [0.5, 5, 10, 20, 900]


@given(st.sampled_from(list(FORMS)), st.integers(0, 10**6), st.integers(1, 255), st.booleans())
@settings(max_examples=150)
def test_any_changed_byte_or_truncation_is_noticed(saved, form, place, change, truncate):
    data = bytearray((saved / form).read_bytes())
    data[place % len(data)] ^= change
    (saved / "damaged").write_bytes(data[: place % len(data)] if truncate else data)
    with pytest.raises(InputError, match="damaged.*(truncated or altered|not a pomdpcls|newer|empty)"):
        Policy.load(saved / "damaged")


@pytest.mark.slow
@given(st.sampled_from(list(FORMS)), st.data())
@settings(max_examples=200)
def test_wrong_arrays_under_a_right_checksum_never_crash_or_loop(saved, form, data):
    content, arrays = contents(saved / form)
    name = data.draw(st.sampled_from(sorted(arrays)))
    array, change = (
        arrays[name],
        data.draw(st.sampled_from(["cell", "cell", "cell", "rows", "width", "type"])),
    )
    if change == "cell":
        values = [np.nan, np.inf, -1, 0, 1, 1e300] if array.dtype.kind == "f" else range(-2, 12)
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(data.draw(st.sampled_from(values)))
    else:
        retyped = array.astype(float if array.dtype == bool else bool)
        arrays[name] = {"rows": array[:-1], "width": array[..., 1:], "type": retyped}[change]
    write_container(saved / "forged", "policy", content, arrays)
    assert not works_or_is_refused(saved / "forged") or change == "cell"


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "\ud800", "glucose", "<f8"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "cost", "a"]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.slow
@given(st.sampled_from(list(FORMS)), st.data())
@settings(max_examples=300)
def test_wrong_json_under_a_right_checksum_never_crashes(saved, form, data):
    _, _, line, arrays = (saved / form).read_bytes().split(b"\n", 3)
    index = json.loads(line)
    node, key = index, data.draw(st.sampled_from(["content", "content", "arrays"]))
    while isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 5)):
        node = node[key]
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    node[key] = data.draw(JUNK)
    (saved / "forged").write_bytes(sealed(json.dumps(index).encode() + b"\n" + arrays))
    assert works_or_is_refused(saved / "forged") or json.dumps(index).encode() != line


@pytest.mark.parametrize(
    ("form", "name", "place", "value", "fault"),
    [
        ("tree", "children", (2, 0), 0, "loop"),
        ("tree", "children", (2, 0), 2, "loop"),
        ("score-2", "unavailable", 0, 0, "loop"),
        ("score-2", "move", -1, 0, "other results"),
        ("alpha", "mask", (2, 0), 0, "loop"),
        ("alpha", "want", (slice(None), 0), 4, "no plan can always be followed"),
    ],
)
def test_a_plan_without_an_end_is_refused(saved, tmp_path, form, name, place, value, fault):
    content, arrays = contents(saved / form)
    arrays[name][place] = value
    write_container(tmp_path / "p", "policy", content, arrays)
    with pytest.raises(InputError, match=fault):
        Policy.load(tmp_path / "p")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sealed(b"{}\n", b"pomdpcls policy 99\n"), "newer pomdpcls.*upgrade"),
        (sealed(b"{}\n", b"pomdpcls model 1\n"), "a model file, and a policy file is needed"),
        (sealed(b"[" * 100_000 + b"\n"), "not a valid policy file"),
        (sealed(b'{"arrays": {"a": {"type": "|O", "shape": [1]}}}\n12345678'), "unknown type"),
        (sealed(b'{"arrays": {"a": {"type": "<f8", "shape": [99999999999]}}}\n'), "impossible shape"),
        (b"\x80\x04K\x01.", "not a pomdpcls policy file"),
    ],
    ids=["newer", "model", "nested", "objects", "huge", "pickle"],
)
def test_other_files_get_a_message_that_says_what_they_are(tmp_path, data, message):
    (tmp_path / "p").write_bytes(data)
    with pytest.raises(InputError, match=message):
        Policy.load(tmp_path / "p")


def test_a_file_past_the_limit_is_neither_read_nor_written(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        Policy.load(saved / "tree")
    with pytest.raises(InputError, match="too large to save"):
        chained().save(tmp_path / "p")


def test_an_interrupted_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    chained().save(tmp_path / "p")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        alpha().save(tmp_path / "p")
    assert os.listdir(tmp_path) == ["p"]
    assert str(Policy.load(tmp_path / "p")) == str(chained())


class Fixed(Stepper):
    """A new form of policy: order the second test, and then give the cheapest verdict."""

    def start(self):
        return State("start", np.array([0.5, 0.5]))

    def _planned(self, state):
        return self.fallback.verdict(state.probabilities) if state.read else self.tariff.moves[1]

    def _advance(self, state, move, code):
        return "end", self.fallback.update(state.probabilities, 1, code) if code >= 0 else state.probabilities

    def steps(self):
        return UnrolledSteps(Unroller(self))

    def pack(self):
        return Packed({}, {}, 1)

    @classmethod
    def unpack(cls, stored, tariff, fallback):
        return cls(tariff, fallback)


@pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
def test_a_new_form_is_saved_shown_and_exported_given_one_class_and_one_row(monkeypatch, tmp_path):
    monkeypatch.setitem(forms.FORMS, "fixed", Fixed)
    Policy(Fixed(*parts())).save(tmp_path / "p")
    policy = Policy.load(tmp_path / "p")
    assert "smoker = yes: decide sick" in " ".join(str(policy).split())
    policy.export(tmp_path / "p.toml")
    written = Policy.load(tmp_path / "p.toml", policy.costs)
    assert written.predict(every_case()).tolist() == policy.predict(every_case()).tolist()

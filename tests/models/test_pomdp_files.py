import csv
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import random_pomdp, tiger

from pomdpcls._base.errors import InputError
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.policy import AlphaVectors

HEAD = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: L R\nobservations: 2\n"
BODY = "T: * identity\nO: * uniform\n"
FULL = f"""{HEAD}start: 0.25 0.75 0  # café
T: L
0 1 0
0 0 1
1 0 0
T: R identity
T: R : a reset
T: R : 1 uniform
T: R : c : * 0.0
T: R : c : b 1
O: * : * : 0 1.0
O: R : b
.5 5e-1
R: * : * : * : * -1
R: L : a
0 0
2 3
0 0
R: R : a : b 4 8
R: * : c : * : * +7
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "model.pomdp"

    def read(text, reader=POMDP.read):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return reader(path)

    return read


def dense(model):
    return np.array([matrix.toarray() for matrix in model.transitions])


@pytest.mark.parametrize(
    "saved",
    [
        FULL,
        FULL.replace("\n", "\r\n").encode("utf-8-sig"),
        FULL.replace("\n", "\r").encode("cp1252"),
        FULL.encode("utf-16"),
        FULL.replace(": ", ":").replace(" :", ":").replace(" ", "\t").rstrip(),
        FULL.replace(" ", "\N{NO-BREAK SPACE}").replace("-1\n", "\N{MINUS SIGN}1\n"),
        FULL.replace("b 1", "b : 1").replace("* -1", "* : - 1").replace("* 0.0", "*0.0").replace("+7", "+ 7"),
    ],
    ids=["plain", "windows", "old mac", "utf-16", "tight", "pasted", "other writers"],
)
def test_every_form_of_entry_is_read_and_later_ones_override(read, saved):
    model = read(saved)
    turning = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    np.testing.assert_allclose(dense(model), [turning, [[0.25, 0.75, 0], [1 / 3] * 3, [0, 1, 0]]])
    np.testing.assert_allclose(model.observations[:, :, 0], [[1, 1, 1], [1, 0.5, 1]])
    np.testing.assert_allclose(model.rewards, [[2, -1, 7], [0.25 * -1 + 0.75 * 6, -1, 7]])
    assert (model.state_names, model.action_names) == (("a", "b", "c"), ("L", "R"))


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: 1 0 0", [1, 0, 0]),
        ("start:\n0.333 0.333 0.333", [1, 1, 1]),
        ("start: a c", [1, 0, 1]),
        ("start include: 0 b", [1, 1, 0]),
        ("start exclude: a", [0, 1, 1]),
    ],
)
def test_every_form_of_start_is_read(read, line, weights):
    np.testing.assert_allclose(read(f"{HEAD}{line}\n{BODY}").start, np.divide(weights, sum(weights)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + BODY + "T: L : d : a 1", "line 8: 'd' is not among the states"),
        (HEAD + BODY + "O: 2 uniform", "line 8: '2' is not among the actions"),
        (HEAD + BODY + "T: R\n1 0 0\n0 0 0\n0 0 1", "line 10: the row of T for action R, state b sums to 0,"),
        (HEAD + BODY + "T: L : a\n0.5 0.5\nR: * : * : * : * 1", "expected 3 numbers for the entry on line 8"),
        (HEAD + BODY + "O: L : a 1 0 0", "line 8: .* too many numbers"),
        (HEAD + BODY + "O: L : a 0,5 0,5", "line 8: .*decimals with a point"),
        (HEAD + BODY + "O: L : a -1 2", "line 8: -1 is not a probability"),
        (HEAD + BODY + "R: L : a : * : * 1e999", "line 8: expected a number"),
        (HEAD + BODY + "O: L identity", "line 8: .*square"),
        (HEAD + BODY + "T: L : a reset\nstart: a", "line 9: start must come before"),
        (HEAD + "start: 0.5 0.5\n", "line 6: start has 2 probabilities for 3 states"),
        (HEAD + "start exclude: a b c\n", "line 6: start leaves no state"),
        (HEAD + "T: L identity\nO: * uniform", "without giving T for action R, state a"),
        (HEAD.replace("a b c", "a b a"), "line 3: 'a' is listed twice"),
        (HEAD.replace("a b c", "1 2 3"), "line 3: .*'1' is no name"),
        (HEAD.replace("a b c", "a, b, c"), "line 3: .*spaces"),
        (BODY, "line 1: a line 'states: ...' must come before"),
    ],
)
def test_a_mistake_is_reported_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "states: 1000000000000\n",
        f"states: {'9' * 5000}\n",
        "states: 100000\nactions: 1000\nobservations: 1000\n",
        "states: 100000\nactions: 2\nobservations: 2\nT: * uniform\n",
    ],
    ids=["states", "digits", "product", "transitions"],
)
def test_a_model_past_the_size_limit_is_refused_before_any_allocation(read, text, monkeypatch):
    monkeypatch.setattr("chardet.detect", lambda *data, **options: {"encoding": "utf-8"})  # it has tables too
    tracemalloc.start()
    with pytest.raises(InputError, match="size limit"):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


@given(st.lists(st.tuples(*[st.sampled_from("*01")] * 4, st.integers(-3, 3)), max_size=12))
def test_wildcard_rules_equal_filling_an_array_in_order(read, rules):
    table, lines = np.zeros((2, 3, 3, 2)), []
    for *place, value in rules:
        table[tuple(slice(None) if index == "*" else int(index) for index in place)] = value
        lines.append(f"R: {' : '.join(place)} {value}\n")
    model = read(f"{HEAD}T: * uniform\nO: * uniform\n{''.join(lines)}")
    np.testing.assert_allclose(model.rewards, table.mean(axis=(2, 3)), atol=1e-12)


WORDS = re.findall(r"\n|:|[^\s:]+", FULL)
STRAYS = (
    st.sampled_from([*WORDS, "", "include", "exclude", "cost", "nan", "1e308", "-0", "²", "99"]) | st.text()
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(WORDS) - 1), STRAYS), min_size=1, max_size=3))
def test_a_damaged_file_gives_a_model_or_a_located_error(read, damage):
    words = list(WORDS)
    for place, word in damage:
        words[place] = word
    try:
        model = read(" ".join(words))
    except InputError as error:
        assert re.search(r"model.pomdp(, line \d+: |: this is not text)", str(error))
    else:
        np.testing.assert_allclose(dense(model).sum(axis=2), 1)
        assert np.isfinite(model.rewards).all()


@given(st.integers(0, 1000))
def test_writing_and_reading_keeps_every_bit(tmp_path_factory, seed):
    model, path = random_pomdp(seed, 1 / 3), tmp_path_factory.getbasetemp() / "copy.pomdp"
    model.write(path)
    copy = POMDP.read(path)
    np.testing.assert_array_equal(dense(copy), dense(model))
    for field in ("observations", "rewards", "start", "discount", "_move_rewards"):
        np.testing.assert_array_equal(getattr(copy, field), getattr(model, field))


def test_costs_and_plain_names_are_written_and_other_names_become_indices(tmp_path):
    model = tiger(values="cost", state_names=["left", "right"], observation_names=["a b", "x\nstates: 9"])
    model.write(tmp_path / "copy.pomdp")
    copy = POMDP.read(tmp_path / "copy.pomdp")
    assert (copy.values, copy.state_names, copy.observation_names) == ("cost", ("left", "right"), ("0", "1"))
    np.testing.assert_array_equal(copy.rewards, [[1, 1], [100, -10], [-10, 100]])


def test_a_missing_discount_is_1_and_one_that_is_given_replaces_the_files(read):
    assert read(HEAD.replace("discount: 0.9", "") + BODY).discount == 1
    assert read(HEAD + BODY, lambda path: POMDP.read(path, discount=0.5)).discount == 0.5


def test_what_is_written_is_what_other_solvers_take(tmp_path):
    path, over = tmp_path / "copy.pomdp", [[np.nextafter(1, 2)]]
    POMDP([over], [over], [[0]], start=over[0]).write(path)
    assert "1.0000" not in path.read_text() and "\nR:" in path.read_text()
    tiger(values="cost").write(path, as_rewards=True)
    assert (copy := POMDP.read(path)).values == "reward" and (copy.rewards == tiger().rewards).all()
    with pytest.raises(InputError, match="bar"):
        tiger(allowed=[[1, 1], [1, 0], [1, 1]]).write(path)


@pytest.mark.slow
def test_the_standard_models_load_with_their_sizes_except_the_malformed_one(shared):
    for row in csv.DictReader((shared / "pomdp/bounds.csv").read_text().splitlines()):
        path = shared / f"pomdp/{row['name']}.pomdp"
        if row["name"] == "ejs7":
            with pytest.raises(InputError, match=r"line 23: .* sums to 1\.1,"):
                POMDP.read(path)
        else:
            assert POMDP.read(path).shape == tuple(int(row[k]) for k in ("actions", "states", "observations"))


def test_alpha_files_keep_every_bit_and_graphs_list_each_vector(tmp_path):
    vectors = np.array([[1 / 3, -1e-30], [2e20, 0.1]])
    policy = AlphaVectors(vectors, np.array([2, 0]), np.array([[1, 1, 0], [0, 1, 1]]))
    policy.write(tmp_path / "a.alpha")
    policy.write_graph(tmp_path / "a.pg")
    copy = AlphaVectors.read(tmp_path / "a.alpha")
    assert (copy.vectors.tolist(), copy.actions.tolist()) == (vectors.tolist(), [2, 0])
    assert (tmp_path / "a.pg").read_text() == "0 2  1 1 0\n1 0  0 1 1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1 2\n\n1\n1 2 3\n", "line 5: this vector has 3 values, the first 2"),
        ("0\n1 x\n\n1\n1 2\n", "line 2: expected a value"),
        ("0.5 1\n", "line 1: expected an action's index"),
        ("0\n1 2\n\n1\n", "line 4: expected a vector"),
    ],
)
def test_a_mistake_in_an_alpha_file_is_reported_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, AlphaVectors.read)

import itertools
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import distributions

from pomdpcls import DataWarning, InputError
from pomdpcls.models import MDP, POMDP
from pomdpcls.models._pomdp import factors
from pomdpcls.models._pomdp.stored import same_model


def table(kind, name, parents, *entries):
    tag = "ProbTable" if kind == "CondProb" else "ValueTable"
    rows = "".join(f"<Entry><Instance>{at}</Instance><{tag}>{said}</{tag}></Entry>\n" for at, said in entries)
    head = f"<Var>{name}</Var><Parent>{parents or 'null'}</Parent>"
    return f'<{kind}>{head}\n<Parameter type="TBL">\n{rows}</Parameter></{kind}>\n'


def document(variables, first, moving, showing, paying):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<pomdpx version="1.0">\n<Discount>0.9</Discount>\n'
        f'<Variable>\n{variables}<RewardVar vname="pay"/>\n</Variable>\n'
        f"<InitialStateBelief>\n{first}</InitialStateBelief>\n"
        f"<StateTransitionFunction>\n{moving}</StateTransitionFunction>\n"
        f"<ObsFunction>\n{showing}</ObsFunction>\n<RewardFunction>\n{paying}</RewardFunction>\n</pomdpx>\n"
    )


PUMP = document(
    '<StateVar vnamePrev="seal" vnameCurr="seal2"><ValueEnum>tight usé</ValueEnum></StateVar>\n'
    '<StateVar vnamePrev="day" vnameCurr="day2" fullyObs="true"><NumValues>2</NumValues></StateVar>\n'
    '<ObsVar vname="floor"><ValueEnum>dry wet</ValueEnum></ObsVar>\n'
    '<ActionVar vname="job"><ValueEnum>look mend</ValueEnum></ActionVar>\n',
    table("CondProb", "seal", "", ("-", "0.75 0.25")) + table("CondProb", "day", "", ("-", "uniform")),
    table("CondProb", "seal2", "job seal", ("look - -", "identity"), ("mend * tight", "1"))
    + table("CondProb", "day2", "day", ("- -", "0 1 1 0")),
    table("CondProb", "floor", "job seal2", ("* * *", "0.5"), ("look - -", "0.9 0.1 0.2 0.8")),
    table("Func", "pay", "job", ("mend", "-3")) + table("Func", "pay", "seal day", ("usé -", "-1 -2")),
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "model.POMDPX"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return POMDP.read(path)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        PUMP,
        PUMP.replace("\n", "\r\n").encode("utf-8-sig"),
        PUMP.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        PUMP.replace("UTF-8", "UTF-16").encode("utf-16"),
        "\n\n" + PUMP.replace("-3", "\n\N{MINUS SIGN}3\t").replace("<Var>", "<!-- note --><Var> "),
        PUMP.replace("TBL", "tbl").replace("identity", "Identity"),
        PUMP.replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
    ],
    ids=["plain", "windows", "latin", "utf-16", "pasted", "cased", "decomposed"],
)
def test_states_are_numbered_by_what_is_seen_and_then_by_what_is_hidden(read, saved):
    model, turn = read(saved), np.array([[0, 1], [1, 0]])
    assert model.state_names == ("s0 tight", "s0 usé", "s1 tight", "s1 usé") and model.views == ("s0", "s1")
    np.testing.assert_array_equal(model.transitions[0].toarray(), np.kron(turn, np.eye(2)))
    np.testing.assert_array_equal(model.transitions[1].toarray(), np.kron(turn, [[1, 0], [1, 0]]))
    np.testing.assert_allclose(model.observations[..., 1], [[0.1, 0.8] * 2, [0.5] * 4])
    np.testing.assert_allclose(model.rewards, [[0, -1, 0, -2], [-3, -4, -3, -5]])
    np.testing.assert_allclose(model.starts[1].toarray(), np.kron(np.eye(2), [0.75, 0.25]))


SIZES = {"x": 2, "y": 3, "z": 2, "x2": 2, "y2": 3, "z2": 2, "a": 2, "b": 2, "o": 2, "p": 3}
PARENTS = {"x": "", "y": "x", "z": "x y", "x2": "a b x y z", "y2": "a y z x2", "z2": "b x z y2"}
PARENTS |= {"o": "a x2 z2", "p": "b y2 o", "pay": "a x z y2 p", "fee": "b y o"}


def random_table(random, name):
    """Return a table's text, and a function that looks up what its entries say, the last one first."""
    parents = [parent for parent in random.permutation(PARENTS[name].split()) if random.random() < 0.6]
    own, entries = [name] * (name in SIZES), []
    for count in range(3):
        marks = [random.choice(["*", "-", "v0", "v1"][: 4 if count else 2]) for _ in parents] + ["-"] * len(
            own
        )
        shape = [SIZES[axis] for axis, mark in zip(parents + own, marks, strict=True) if mark == "-"]
        entries.append((marks, distributions(random, *shape) if own else random.normal(size=shape)))

    def look_up(world):
        for marks, numbers in reversed(entries):
            pairs = [(mark, world[axis]) for mark, axis in zip(marks, parents + own, strict=True)]
            if all(mark in ("*", "-", f"v{value}") for mark, value in pairs):
                return numbers[tuple(value for mark, value in pairs if mark == "-")]
        raise AssertionError("the first entry covers every cell")

    rows = [(" ".join(marks), " ".join(map(str, numbers.flat))) for marks, numbers in entries]
    return table("CondProb" if own else "Func", name, " ".join(parents), *rows), look_up


def worlds(*names):
    return [dict(zip(names, at, strict=True)) for at in itertools.product(*(range(SIZES[n]) for n in names))]


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([None, 40]))
def test_a_random_file_is_the_product_of_its_tables(read, seed, most_cells):
    random = np.random.default_rng(seed)
    texts, look = {}, {}
    for name in PARENTS:
        texts[name], look[name] = random_table(random, name)
    heads = [f'StateVar vnamePrev="{n}" vnameCurr="{n}2"' for n in "xyz"]
    heads += [f'{"ActionVar" if n in "ab" else "ObsVar"} vname="{n}"' for n in "abop"]
    variables = "".join(
        f"<{head}><ValueEnum>{'v0 v1 v2'[: 3 * SIZES[n]]}</ValueEnum></{head.split()[0]}>"
        for head, n in zip(heads, "xyzabop", strict=True)
    )
    parts = ("z y x", "z2 x2 y2", "p o", "pay fee")
    text = document(variables, *("".join(texts[name] for name in part.split()) for part in parts))
    with pytest.MonkeyPatch.context() as patch:
        if most_cells:  # a large table is kept as its rules
            patch.setattr(factors, "_DENSE_CELLS", most_cells)
        model = read(text)

    def product(names, *spaces):
        cells = [np.prod([look[n](a | b | c) for n in names]) for a, b, c in itertools.product(*spaces)]
        return np.reshape(cells, list(map(len, spaces)))

    acts, before, after, seen = worlds(*"ab"), worlds(*"xyz"), worlds("x2", "y2", "z2"), worlds(*"op")
    moves, shown = product(["x2", "y2", "z2"], acts, before, after), product("op", acts, after, seen)
    np.testing.assert_allclose([matrix.toarray() for matrix in model.transitions], moves)
    np.testing.assert_allclose(model.observations, shown)
    np.testing.assert_allclose(model.start, product("xyz", before, [{}], [{}]).ravel())
    for action, state in random.integers([4, 12], size=(6, 2)):
        whole = [acts[action] | before[state]], after, seen
        earned = (product(["pay"], *whole) + product(["fee"], *whole))[0]
        mean = moves[action, state] @ (shown[action] * earned).sum(axis=1)
        assert model.rewards[action, state] == pytest.approx(mean)


def test_an_observed_variable_that_moves_by_chance_joins_the_observation(read):
    model = read(PUMP.replace("0 1 1 0", "0.5 0.5 1 0"))
    assert model.observation_names == ("s0 dry", "s0 wet", "s1 dry", "s1 wet")
    np.testing.assert_allclose(model.update([0.5, 0.5, 0, 0], "look", "s1 wet"), [0, 0, 1 / 9, 8 / 9])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"TBL"', '"DD"', r'line 13: seal is a decision diagram \(type="DD"\)'),
        ("<pomdpx", '<!DOCTYPE p [<!ENTITY e SYSTEM "secret.txt">]><pomdpx', "line 2: a DOCTYPE"),
        ("0.75 0.25", "0.75 & 0.25", "not XML: .* line 14"),
        ("0.75 0.25", "0.75 & 0.25 <!-- wear & tear -- -->", "not XML: .* line 14"),
        ("<RewardFunction>", "<RewardFunction><!-- never closed <Func/><!-- closed -->", "not XML"),
        ("<pomdpx", "<!-- a -- b --><!DOCTYPE p><pomdpx", "line 2: a DOCTYPE"),
        ("0.75 0.25", "1.0001 -0.0001", "line 14: .* is not a probability"),
        ("</pomdpx>", "", "not XML: no element found"),
        ("0.75 0.25", "0,75 0,25", "line 14: expected a number, with a point for decimals, but found '0,75'"),
        ("0.75 0.25", "0.75", "line 14: this has 1 numbers, and its <Instance> needs 2"),
        ("0.75 0.25", "1.75 -0.75", "line 14: 1.75 is not a probability"),
        ("0.2 0.8", "0.2 0.7", "line 33: the chances of floor given job = look, seal2 = usé sum to 0.9,"),
        ("mend * tight", "mend * new", "line 25: 'new' is no value of seal2"),
        ("mend * tight", "mend tight", "line 25: .* needs one for each of: job seal seal2"),
        ("look - -", "look * -", "line 24: identity needs two dashes"),
        ("job seal2", "job seal", "line 33: 'seal' cannot stand here"),
        ("<Var>day2</Var>", "<Var>seal2</Var>", "needs one table for day2, and has 0"),
        ("tight usé", "tight tight", "line 5: the values of seal must all differ"),
        (">0.9</Discount>", ">2</Discount>", "line 3: the discount must be one number from 0 to 1"),
        ("Discount>", "Discont>", "line 3: <Discont> is not read in <pomdpx>"),
    ],
)
def test_a_mistake_is_reported_with_its_line(read, old, new, message):
    with pytest.raises(InputError, match=f"model.POMDPX: .*{message}"):
        read(PUMP.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (
            b"<Discount>",
            b"<Description>Wear & tear, if x <5 or a <b</Description><Discount>",
            "not valid XML",
        ),
        (b"<Discount>", b"<Description>Pompe us\xe9e</Description><Discount>", "not valid XML"),
        (b"<Variable>", b"<!------------\n us\xe9 -- R&D\n------------><Variable>", "not valid XML"),
        (b"<?xml", b"<!-- a heading -->\n<?xml", "not valid XML"),
        (b"<Discount>", b"<Horizon> 10 </Horizon><Discount>", "give --horizon 10"),
        (b'"true"', b'"1"', "SARSOP takes it as false"),
        (b'"true"', b'"True"', "SARSOP takes it as false"),
    ],
)
def test_what_sarsop_passes_over_gives_a_warning_and_the_same_model(read, old, new, warning):
    with pytest.warns(DataWarning, match=f"model.POMDPX: .*{warning}"):
        model = read(PUMP.encode().replace(old, new))
    assert same_model(model, read(PUMP)) and model.state_names == read(PUMP).state_names


def test_round_off_below_zero_and_a_row_at_the_tolerance_are_mended_in_every_form(read, tmp_path):
    assert same_model(read(PUMP.replace("0 1 1 0", "-2.2e-16 1 1 -0.000001")), read(PUMP))
    assert read(PUMP.replace("0.75 0.25", "0.334 0.668")).start[0] == pytest.approx(1 / 6)
    (tmp_path / "m").write_text("states: 2\nactions: 1\nstart: 0.334 0.668\nT: 0\n0.334 0.668\n-2e-16 1\n")
    rows = [[0.334, 0.668], [1 - 0.9 - 0.1, 1]]
    listed = MDP.from_functions(0, ["go"], lambda state, _: dict(enumerate(rows[state])), lambda *_: 0)
    for model in (MDP.read(tmp_path / "m"), MDP([rows], [[0, 0]]), listed):
        np.testing.assert_allclose(model.transitions[0].toarray(), [[1 / 3, 2 / 3], [0, 1]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_content_and_not_the_ending_says_what_a_model_file_is(read, tmp_path, encoding):
    (xml := tmp_path / "model.pomdp").write_text(PUMP.replace("UTF-8", encoding[:6].strip("-")), encoding)
    assert same_model(model := POMDP.read(xml), read(PUMP))
    model.write(text := tmp_path / "model.pomdpx")
    np.testing.assert_array_equal(POMDP.read(text).rewards, model.rewards)
    with pytest.raises(InputError, match="holds a POMDP"):
        MDP.read(xml)


@pytest.mark.parametrize(("count", "size"), [(40, 2), (1, 10**12), (2, 999)])
def test_a_product_past_the_size_limit_is_refused_before_any_table_is_built(read, count, size):
    extra = f'<StateVar vnamePrev="u{{0}}" vnameCurr="w{{0}}"><NumValues>{size}</NumValues></StateVar>'
    text = PUMP.replace("<ObsVar", "".join(map(extra.format, range(count))) + "<ObsVar")
    tracemalloc.start()
    with pytest.raises(InputError, match="size limit"):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


WORDS = re.split(r"""([<>\s"])""", PUMP)
VALUES = [n for n, word in enumerate(WORDS) if word.strip('<>\n "') and WORDS[n - 1] != "<"][4:]
STRAYS = st.sampled_from([*(WORDS[n] for n in VALUES), "", "nan", "1e999", "²", "0", "1_0"]) | st.text()


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(VALUES), STRAYS), min_size=1, max_size=3), st.integers(0, 200))
def test_a_damaged_file_gives_a_model_or_an_error_that_names_it(read, damage, lost):
    words = list(WORDS)
    for place, word in damage:
        words[place] = word
    try:
        model = read("".join(line for n, line in enumerate("".join(words).splitlines(True)) if n != lost))
    except InputError as error:
        assert re.search(r"model.POMDPX: (line \d+: |this is not XML)", str(error))
    else:
        np.testing.assert_allclose([matrix.sum(axis=1) for matrix in model.transitions], 1)
        assert np.isfinite(model.rewards).all() and model.start.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["tiger", "hallway"])
def test_sarsops_files_are_the_flat_models_of_the_same_name(shared, name):
    factored, flat = (POMDP.read(shared / f"{kind}/{name}.{kind}") for kind in ("pomdpx", "pomdp"))
    assert max(abs(a - b).max() for a, b in zip(factored.transitions, flat.transitions, strict=True)) < 1e-5
    for field in ("observations", "rewards", "start"):
        np.testing.assert_allclose(getattr(factored, field), getattr(flat, field), atol=1e-5)

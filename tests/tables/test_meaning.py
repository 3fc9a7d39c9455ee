"""`[columns]`: a table with codes and labels behaves as the same table tidied by hand."""

import json
import pickle
import re
import sqlite3
import tomllib
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from commands import run_fixture  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from protocols import written

from pomdpcls import Cases, CostSpec, DiagnosisClassifier, InputError, Policy
from pomdpcls._tables.suspects import suspected_codes
from pomdpcls.data import load

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
TESTS, OUTCOMES = {"TSH": 1, "sex": 1, "ecg": 1}, {"ill": {"well": 100}, "well": {"ill": 100}}
COLUMNS = {
    "tsh": {"unit": "mU/L", "range": [0, 600], "missing": [-999, "pending"]},
    "sex": {"labels": {0: "female", 1: "male", 9: "not stated"}, "missing": 9},
    "ecg": {"labels": {"N": "normal", "ST": "ST change"}, "missing": ["n.d."]},
}
PLAIN, COSTS = CostSpec(TESTS, OUTCOMES), CostSpec(TESTS, OUTCOMES, columns=COLUMNS)
STEPS = {
    "first": {"order": "TSH", "rules": [{"above": 6, "then": "second"}], "otherwise": "well"},
    "second": {"order": "sex", "rules": [{"equals": "Male", "then": "third"}], "otherwise": "ill"},
    "third": {"order": "ecg", "rules": [{"equals": "normal", "then": "well"}], "otherwise": "ill"},
}
STEPS = {name: step | {"unavailable": "ill"} for name, step in STEPS.items()}


def tables(rows=300):
    """Return a tidy table, the same as a registry exports it, and the classes."""
    random = np.random.default_rng(0)
    tidy = pd.DataFrame({"TSH": random.lognormal(1, 1.3, rows).round(2)})
    tidy = tidy.assign(sex=random.integers(0, 2, rows), ecg=random.choice(["N", "ST"], rows))
    y = np.where((tidy.TSH > 3) & ((tidy.sex == 0) | (tidy.ecg == "ST")), "ill", "well")
    tidy = tidy.mask(random.random(tidy.shape) < 0.1)
    coded = tidy.astype(object).fillna({"TSH": -999, "sex": 9, "ecg": "N.D."})
    others = {"TSH": {-999: "Pending"}, "sex": {1: "MALE", 9: "not stated"}, "ecg": {"ST": "st change"}}
    for name, words in others.items():
        coded.loc[::2, name] = [words.get(cell, cell) for cell in coded[name][::2]]
    return tidy, coded, y


TIDY, CODED, Y = tables()


@pytest.fixture(scope="module")
def policy():
    return DiagnosisClassifier(COSTS, "voi").fit(CODED, Y).policy_


def case(**results):
    return pd.DataFrame([{"TSH": 1.0, "sex": 0, "ecg": "N"} | results], index=[7])


def test_codes_and_labels_are_decoded_before_bins_are_learned():
    coded, tidy = Cases.from_table(CODED, Y, COSTS), Cases.from_table(TIDY, Y, PLAIN)
    assert coded.columns == tidy.columns
    assert [c.span for c in coded.columns] == [c.span for c in tidy.columns]
    np.testing.assert_array_equal(coded.values, tidy.values)


def test_a_policy_reads_codes_as_the_tidy_table_wherever_it_is_run(policy, tmp_path):
    expected = DiagnosisClassifier(PLAIN, "voi").fit(TIDY, Y).policy_
    policy.save(tmp_path / "p.policy")
    dearer = CostSpec(TESTS, {"ill": {"well": 5}, "well": {"ill": 1}}, columns=COLUMNS)
    copies = Policy.load(tmp_path / "p.policy"), pickle.loads(pickle.dumps(policy)), policy.with_costs(dearer)
    for copy in (policy, *copies, expected.with_costs(COSTS)):
        pd.testing.assert_frame_equal(copy.diagnose(CODED), expected.diagnose(TIDY))
        assert copy.stepper.tariff.columns[0].usual == expected.stepper.tariff.columns[0].usual != ()
    assert policy.evaluate(CODED, Y).total_cost == expected.evaluate(TIDY, Y).total_cost
    for (_, row), verdict in zip(CODED.head(40).iterrows(), expected.predict(TIDY), strict=False):
        session = policy.session()
        while not session.done:
            session.observe(row[session.column])
        assert session.verdict == policy.diagnose(row.get).prediction[0] == verdict


def test_labels_that_are_added_to_a_policy_may_be_the_words_that_it_learned():
    worded = TIDY.assign(sex=TIDY.sex.map({0: "female", 1: "male"}))
    policy = DiagnosisClassifier(PLAIN, "voi").fit(worded, Y).policy_
    assert "sex = male" in str(policy)
    assert (policy.with_costs(COSTS).predict(CODED) == policy.predict(worded)).all()


def test_a_written_protocol_may_name_labels(tmp_path):
    cleared = (TIDY.TSH <= 6) | ((TIDY.TSH > 6) & (TIDY.sex == 1) & (TIDY.ecg == "N"))
    assert ((written(tmp_path, STEPS, COSTS).predict(CODED) == "well") == cleared).all()


@pytest.mark.filterwarnings("error::pomdpcls.DataWarning")
def test_labels_in_a_table_are_no_strangers_to_a_rule_on_their_codes(tmp_path):
    table = pd.concat([case(ecg="normal"), case(ecg="ST change")]).assign(TSH=9, sex=1)
    assert written(tmp_path, STEPS, COSTS).predict(table).tolist() == ["well", "ill"]


def test_text_and_drawings_show_units_and_labels(policy, tmp_path):
    policy.draw(tmp_path / "p.svg")
    for text in (str(policy), (tmp_path / "p.svg").read_text(encoding="utf-8")):
        assert re.search(r"TSH ≤ [\d.]+ mU/L", text)
        assert "sex = male" in text
        assert "ecg = ST change" in text


@pytest.mark.parametrize(
    ("bounds", "words"), [({"above": 0}, "sex = male:"), ({"at_most": 1}, "sex = female or male:")]
)
def test_a_written_bound_on_codes_is_shown_by_their_labels(tmp_path, bounds, words):
    steps = STEPS | {"second": STEPS["second"] | {"rules": [bounds | {"then": "third"}]}}
    assert words in str(written(tmp_path, steps, COSTS))


def test_subgroups_are_named_by_their_labels(run, policy):
    CODED.assign(y=Y).to_csv("cases.csv", index=False)
    policy.save("p.policy")
    found = json.loads(run("evaluate p.policy cases.csv --by SEX --json").out)["subgroups"]
    wanted = policy.evaluate(TIDY, Y).by(TIDY.sex.map({0: "female", 1: "male"}))
    assert {name: figures["total_cost"] for name, figures in found.items()} == pytest.approx(
        {name or "(no value)": score.total_cost for name, score in wanted.items()}
    )


def test_a_bin_of_several_codes_is_shown_by_its_labels():
    labels = dict(enumerate(["none", "mild", "moderate", "severe"]))
    costs = CostSpec({"pain": 1}, OUTCOMES, columns={"pain": {"labels": labels}})
    X = pd.DataFrame({"pain": [*labels.values()] * 5})
    [column] = Cases.from_table(X, ["well", "ill", "ill", "ill"] * 5, costs, bins="infogain:2").columns
    assert [column.describe([0]), column.describe([1])] == [
        "pain = none",
        "pain = mild or moderate or severe",
    ]


@pytest.mark.parametrize(
    ("name", "cell", "complaint"),
    [
        ("TSH", -9.7, "cannot be -9.7, only 0 to 600 mU/L"),
        ("sex", 0.5, r"cannot be 0.5, only female \(0\) or male \(1\)"),
        ("sex", "man", r"cannot be 'man', only female \(0\) or male \(1\)"),
        ("ecg", "LBBB", r"cannot be 'LBBB', only normal \(N\) or ST change \(ST\)"),
    ],
)
def test_an_impossible_result_is_refused_with_its_place(run, tmp_path, name, cell, complaint):
    table = CODED.assign(y=Y)
    table.loc[5] = {"TSH": 9, "sex": 1, "ecg": "N", "y": "well"} | {name: cell}
    table.to_csv("cases.csv", index=False)
    COSTS.write("costs.toml")
    protocol = written(tmp_path, STEPS, COSTS)
    protocol.save("p.policy")
    for command in ("fit cases.csv --costs costs.toml --method voi", "predict p.policy cases.csv"):
        ended = run(command)
        assert ended.status == 2
        assert re.search(f"cases.csv: row 7.*{name}.*{complaint}", " ".join(ended.err.split()))
    session = protocol.session()
    with pytest.raises(InputError, match=f"{name} {complaint}"):
        while True:
            session.observe(table.loc[5, session.column])


def test_an_impossible_number_that_is_not_bought_is_not_read(tmp_path):
    assert written(tmp_path, STEPS, COSTS).predict(case(sex=0.5)).tolist() == ["well"]


def test_with_a_range_labels_need_not_be_complete():
    costs = CostSpec({"TSH": 1}, OUTCOMES, columns={"TSH": {"range": [0, np.inf], "labels": {-1: "too low"}}})
    [column] = Cases.from_table(TIDY, Y, CostSpec.from_dict(costs.to_dict())).columns
    assert [column.value(result)[0] for result in ("Too low", -1, 1e20)] == [-1, -1, 1e20]
    with pytest.raises(InputError, match=r"only 0 or more or too low \(-1\)"):
        column.value(-2)


def test_a_slipped_point_is_questioned_though_training_had_such_values():
    X, y, costs = load("hypothyroid")
    columns = {column.name: column for column in Cases.from_table(X, y, costs).columns}
    assert X.TSH.max() > 70
    assert "rare" in columns["TSH"].question(70)
    assert not columns["TSH"].question(0.7)
    for name in ("TSH", "T3", "TT4", "age"):
        assert 0.95 <= X[name].dropna().between(*columns[name].usual).mean() < 0.98


def test_a_rare_grade_is_not_questioned():
    X = pd.DataFrame({"grade": [0] * 298 + [1, 4]})
    assert not Cases.from_table(X, Y).columns[0].question(4)


SPELLINGS = [
    0,
    1,
    9,
    2,
    0.5,
    -999,
    "-999.0",
    "-9.99e2",
    600,
    600.5,
    -1,
    7,
    "",
    "none",
    "-",
    "–",
    "n.d.",
    "N.D",
]
SPELLINGS += [
    "male",
    "MALE.",
    "Female",
    "not stated",
    "true",
    "N",
    "st",
    "ST  change",
    "pending",
    "AA",
    "aa",
    "Aa",
]
MEANINGS = [
    (COLUMNS["tsh"], {"above": 6}),
    (COLUMNS["sex"], {"equals": "male"}),
    (COLUMNS["ecg"], {"equals": "ST change"}),
    ({"labels": {0: "aa", 1: "Aa", 2: "AA"}}, {"at_least": 1}),
    ({"labels": {"x": "aa", "y": "Aa", "z": "AA"}}, {"equals": "aa"}),
    ({"labels": {0: "-", 1: "none"}, "range": [0.5, 7]}, {"above": 0}),
    ({"missing": [-999, "n.d."]}, {"equals": "male"}),
    ({"missing": [-999, "pending"]}, {"unavailable": False}),
]


def in_sql(connect, policy, folder, table):
    policy.export(folder / "p.sql")
    with closing(connect(":memory:")) as database:
        database.execute(f"CREATE TABLE cases (id INTEGER, {', '.join(f'{name} TEXT' for name in table)})")
        rows = [(n, *map(str, row)) for n, row in enumerate(table.itertuples(index=False))]
        places = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        database.execute(f"INSERT INTO cases VALUES {places}", [cell for row in rows for cell in row])
        found = database.execute((folder / "p.sql").read_text(encoding="utf-8")).fetchall()
    return [row[:2] for row in sorted(found, key=lambda row: row[2])]


def in_python(policy, table):
    try:
        return policy.predict(table)[0]
    except InputError:
        return None


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
@pytest.mark.parametrize(("meaning", "condition"), MEANINGS, ids=range(len(MEANINGS)))
def test_sql_gives_the_verdict_of_predict_or_none(connect, tmp_path, meaning, condition):
    outcomes = {"a": {"b": 1, "gap": 1}, "b": {"a": 1, "gap": 1}}
    step = {"order": "t", "rules": [condition | {"then": "a"}], "otherwise": "b", "unavailable": "gap"}
    policy = written(tmp_path, {"s": step}, CostSpec({"t": 1}, outcomes, columns={"t": meaning}))
    declared = [*meaning.get("labels", {}), *meaning.get("labels", {}).values()]
    table = pd.DataFrame({"t": [*map(str, [*declared, *np.ravel(meaning.get("missing", [])), *SPELLINGS])]})
    for row, (verdict, note) in enumerate(in_sql(connect, policy, tmp_path, table)):
        assert verdict in (None, in_python(policy, table.loc[[row]])), table.t[row]
        assert (verdict is None) != (note is None)
        assert verdict or row >= len(table) - len(SPELLINGS), table.t[row]


def test_sql_abstains_for_an_impossible_result_only_once_it_is_bought(tmp_path):
    table = pd.concat([case(sex=2), case(TSH=7, sex=2), case(TSH=-9.7)])
    assert in_sql(sqlite3.connect, written(tmp_path, STEPS, COSTS), tmp_path, table) == [
        ("well", None),
        (None, "no verdict: sex can only be female (0) or male (1)"),
        (None, "no verdict: TSH can only be 0 to 600 mU/L"),
    ]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("unit = 5", "unit must be text"),
        ("range = [5, 1]", "the least and the most"),
        ("range = [0, nan]", "finite"),
        ('range = [0, 1], labels = { M = "male" }', "must be numbers"),
        ('labels = ["no", "yes"]', "a table of codes"),
        ('labels = { 0.5 = "half" }', "quotation marks"),
        ('labels = { 0 = "no", 1 = "No" }', "listed twice"),
        ('labels = { 1 = "a", "1.00" = "b" }', "listed twice"),
        ('labels = { 0 = "1", 1 = "2" }', "another result"),
        ('labels = { a = "b", b = "c" }', "another result"),
        ('labels = { 0 = "no", 9 = "n/a" }', "list its code under missing"),
        ("missing = [true]", "finite numbers or text"),
        ("missing = [nan]", "finite numbers or text"),
    ],
)
def test_a_wrong_entry_is_refused_by_name(entry, complaint):
    with pytest.raises(InputError, match=f"column 'TSH'.*{complaint}"):
        CostSpec(TESTS, OUTCOMES, columns=tomllib.loads(f"TSH = {{ {entry} }}"))


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([-999, -99, 0, 0.4, 2, 530], [-999, -99]),
        ([0, 1, 9], [9]),
        ([-1, 0, 5, 40], [-1]),
        ([0, *range(44, 200), 9999], [0, 9999]),
        (["1.5", "2", "3", "4", "pending", "<0.1", "n.d."], ["pending"]),
        (["0", "1", "1", "male"], []),
        (["yes", "no", "unknown"], ["unknown"]),
        ([*range(10)], []),
        ([*range(18, 90), 99], []),
        ([-9, -4, 0, 3], []),
    ],
)
def test_codes_for_no_result_are_suspected_where_they_stand_apart(cells, codes):
    assert suspected_codes(pd.Series(cells)) == codes


@settings(max_examples=10)
@given(
    st.lists(st.sampled_from([-999, -1, 0, 1, 2.5, 9, 1e20, "x", 'a"\nb', None]), min_size=12, max_size=12)
)
def test_the_offered_columns_read_back_with_or_without_their_comment_signs(run, cells):
    table = TIDY.head(12).fillna(-999).assign(**{"odd one": cells}, y=Y[:12])
    table.assign(TSH=[-999, *table.TSH[1:]]).to_csv("cases.csv", index=False)
    before, offers = run("costs cases.csv").out.split("[columns]\n")
    assert not CostSpec.from_dict(tomllib.loads(f"{before}[columns]\n{offers}")).columns
    costs = CostSpec.from_dict(tomllib.loads(f"{before}[columns]\n{re.sub('(?m)^# ', '', offers)}"))
    assert costs.columns["TSH"]["missing"] == [-999]
    assert [*costs.columns["sex"]["labels"]] == ["0", "1"]

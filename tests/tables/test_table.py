import csv
import datetime
import io
import re
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pomdpcls._base.errors import DataWarning, InputError
from pomdpcls._tables import grid
from pomdpcls._tables.columns import numbers
from pomdpcls._tables.reading import read_table
from pomdpcls._tables.writing import csv_text

ROWS = [
    ["âge", "glucose", "platelets", "région", "diagnosis"],
    [50, 148.5, 250000, "Zürich", "sick"],
    [31, -0.351, 1200, "Paris, Nord", "well"],
    [32, "", 98000, "Málaga", "sick"],
]
CLEAN = {
    "âge": [50, 31, 32],
    "glucose": [148.5, -0.351, None],
    "platelets": [250000, 1200, 98000],
    "région": ["Zürich", "Paris, Nord", "Málaga"],
    "diagnosis": ["sick", "well", "sick"],
}


def text(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def workbook(*sheets, offset=0):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"tab {number}")
        for row in [[]] * offset + rows:
            sheet.append([None] * offset + [None if cell == "" else cell for cell in row])
    book.save(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "cases").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "cases", **options)

    return read


def cells(table):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in table.items()}


GERMAN = text(delimiter=";").replace(".", ",")
FORMS = {
    "plain": text(),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("250000", "250.000").replace("1200", "1.200"),
    "thousands commas": text().replace("250000", '"250,000"').replace("1200", '"1,200"'),
    "thousands spaces": text().replace("250000", "250\u202f000"),
    "sep line": "sep=;\n" + GERMAN,
    "byte-order mark": text().encode("utf-8-sig"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "decomposed accents": text().replace("â", "a\u0302"),
    "old mac lines": text(lineterminator="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "stray spaces": text()
    .replace(",sick", ",  sick\xa0")
    .replace("glucose", " glucose ")
    .replace(',"', ', "'),
    "titles": "Clinic export, 2024\nPrinted by,Bob,on,Monday\n\n" + text(),
    "padded titles": "Cases, spring, 2024;;;;\n;;;;\n" + GERMAN,
    "grouped header": "Person,Blood,,Other,\n" + text(),
    "empty rows": text().replace("\n", "\n,,,,\n \n"),
    "trailing separators": text().replace("\n", ",,\n"),
    "row labels": text([[number or "", *row] for number, row in enumerate(ROWS)]),
    "repeated header": text([*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "not available": text().replace(",,", ",N/A,"),
    "true minus, currency": text().replace("-0", "−0").replace("1200", "$1200"),
    "kept as text": text().replace("1200", '"=""1200"""'),
    "excel": workbook(ROWS),
    "excel, moved and titled": workbook([["Cases"], [], *ROWS], offset=2),
    "excel, second sheet": workbook([["Read me"], ["Cases are on the next sheet"]], ROWS),
    "excel, numbers as text": workbook([[str(cell) for cell in row] for row in ROWS]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [(), ("Glucose", "âge")])
@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_clean_table(read, form, columns):
    assert cells(read(FORMS[form], columns=columns)) == CLEAN


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (text() + "Total,148.1,349200,,\n", r"row 5 on \('Total'\)"),
        (text() + "\nSource: the clinic\nPage 1 of 1\n", "row 6 on"),
        (text([ROWS[0], ["years", "mg/dL", "-", "", ""], *ROWS[1:]]), "row 2 is taken for units"),
        (text().replace("\n", ",\n").replace("well,", "well,check this"), "without a name"),
        (workbook(ROWS, ROWS), "read sheet 'tab 0' and not 'tab 1'"),
    ],
    ids=["total", "footnote", "units", "margin note", "twin sheets"],
)
def test_what_is_left_out_is_reported(read, content, warning):
    with pytest.warns(DataWarning, match=warning):
        assert cells(read(content)) == CLEAN


def test_a_last_case_with_only_its_id_is_still_a_case(read):
    assert read("id,a,b\nP1,1,2\nP2,3,4\nP3,,\n")["id"].tolist() == ["P1", "P2", "P3"]


@pytest.mark.parametrize("last", ["total hip", "average"])
def test_a_last_case_whose_category_sounds_like_a_total_is_still_a_case(read, last):
    assert len(read("kind,a\naverage,1\n" + "low,2\n" * 99 + f"{last},3\n")) == 101


def test_a_formula_counts_as_its_saved_value_and_one_without_is_reported(read):
    unsaved, saved = workbook([["a", "b"], [1, 2], [3, "=A3*2"]]), io.BytesIO()
    with pytest.raises(InputError, match="the formula in B3 has no value yet"):
        read(unsaved)
    with zipfile.ZipFile(io.BytesIO(unsaved)) as source, zipfile.ZipFile(saved, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>6</v>", source.read(name)))
    assert cells(read(saved.getvalue())) == {"a": [1, 3], "b": [2, 6]}


def test_a_stray_word_is_located_by_the_files_own_row_number(read):
    table = read("Title\n\n" + GERMAN.replace("1200", "high").replace("\n31", "\n\n31"))
    assert table.index.tolist() == [4, 6, 7]
    with pytest.raises(InputError, match="row 6, column 'platelets': 'high' is not a number"):
        numbers(table["platelets"])


def test_an_ambiguous_number_is_never_guessed(read):
    content = "a;b;c\n1,234;5;x\n2,500;6;y\n"
    with pytest.raises(InputError, match="row 2, column 'a': '1,234' may be 1234 or 1.234"):
        read(content)
    assert read(content, decimal=",")["a"].tolist() == [1.234, 2.5]
    assert read(content, decimal=".")["a"].tolist() == [1234, 2500]
    assert read(content, columns=["b"])["b"].tolist() == [5, 6]


def test_a_workbook_reads_as_its_csv_export_does(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["share", "flag", "day"])
    book.active.append([0.125, True, datetime.datetime(2024, 1, 2)])
    book.active["A2"].number_format = "0.0%"
    book.save(file)
    assert cells(read(file.getvalue())) == cells(read("share,flag,day\n12.5%,True,2024-01-02 00:00:00\n"))


def test_a_sheet_is_found_by_name_or_by_its_columns(read):
    content = workbook(ROWS, [["x", "y"], [1, 2]])
    assert cells(read(content, sheet="TAB 1")) == cells(read(content, columns=["x"])) == {"x": [1], "y": [2]}


def test_codes_and_class_labels_keep_their_form(read):
    table = read("code,class\n007,0\n010,1\n")
    assert cells(table) == {"code": ["007", "010"], "class": [0, 1]}
    assert table["class"].dtype == np.int64


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (" \n,,\n", "the file is empty"),
        (text(ROWS[:1]), "no cases below"),
        ("1,2.5,3,sick\n4,5,6,well\n", "row 1 holds numbers, not names"),
        (text().replace('"', ""), "row 3 has 6 cells but there are 5 column names"),
        (text().replace("Zürich", '"Zürich'), "row 2: a quotation mark is never closed"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "save it as .xlsx"),
        (workbook(ROWS)[:900], "not a readable Excel workbook"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_a_file_that_is_no_table_is_named_with_its_fault(read, content, message):
    with pytest.raises(InputError, match=f"cases: .*{message}"):
        read(content)


def test_tables_past_the_limits_are_refused(read, monkeypatch):
    monkeypatch.setattr(grid, "MOST_CELLS", 30)
    monkeypatch.setattr(grid, "MOST_TABLE_BYTES", 10_000)
    with pytest.raises(InputError, match="past the limit of 30 cells"):
        read(text())
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(20_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        read(file.getvalue())


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(-(10**9), 10**9)), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (",", ",")]),
)
def test_numbers_that_pandas_writes_come_back_exactly(tmp_path_factory, rows, dialect):
    frame, path = (
        pd.DataFrame([(0.5, 1), *rows], columns=["a", "b"]),
        tmp_path_factory.getbasetemp() / "n.csv",
    )
    frame.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    assert cells(read_table(path)) == cells(frame)


@given(
    st.lists(
        st.sampled_from([*',,;\t"\n\n\r .1a-#', "1,234", "total", "1e999", "sep=", "\ufeff"]), max_size=25
    )
)
@settings(max_examples=400)
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            assert read_table(path).size
    except InputError as error:
        assert str(error).startswith(str(path))


def test_written_csv_holds_no_formula_whichever_separator_a_spreadsheet_expects():
    frame = pd.DataFrame({"=1+1": ["=1+1", "@x", "a;=2", "-3", "+"], "n": [-1.5, 2, 3, 4, 5]})
    rows = list(csv.reader(io.StringIO(csv_text(frame))))
    assert [row[0] for row in rows] == ["'=1+1", "'=1+1", "'@x", "a;'=2", "-3", "+"]
    assert rows[1][1] == "-1.5"
    assert frame.iloc[0, 0] == "=1+1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("word", ["−x", "≤4", "5€x", "µg", "é", "“ja”", "±", "血压", "ßa°"])
@pytest.mark.parametrize("before", [0, 60_000])
def test_a_lone_sign_is_read_right_in_every_promised_encoding(read, encoding, word, before):
    if word.encode(encoding, "ignore").decode(encoding) != word:
        word = "–x"
    assert read(("name,n\n" + "a,1\n" * before + f"{word},2\n").encode(encoding))["name"].iloc[-1] == word


def styled(rows, merge=(), formats=()):
    book, file = openpyxl.load_workbook(io.BytesIO(workbook(rows))), io.BytesIO()
    for area in merge:
        book.active.merge_cells(area)
    for cell, pattern in formats:
        book.active[cell].number_format = pattern
    book.save(file)
    return file.getvalue()


def test_a_merged_cell_counts_for_every_case_and_column_that_it_covers(read):
    rows = [
        ["Spring"],
        ["site", "swabs"],
        ["", "nose", "throat"],
        ["A", "neg"],
        ["", "pos", "neg"],
        [],
        ["B", "pos"],
    ]
    content = styled(
        [*rows, [], ["C", "neg", "pos"]], ["A1:C1", "A2:A3", "B2:C2", "A4:A6", "B4:C4", "A7:A8", "B7:C8"]
    )
    expected = {
        "site": list("AABC"),
        "nose": ["neg", "pos", "pos", "neg"],
        "throat": ["neg", "neg", "pos", "pos"],
    }
    assert cells(read(content)) == cells(read(content, columns=["nose"])) == expected


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        ("0.0_%", 0.125),
        ('0.0"%"', 0.125),
        (r"0\%", 0.125),
        ("0*%", 0.125),
        ("[$%-409]0.0", 0.125),
        ("0%_)", 12.5),
    ],
)
def test_only_a_true_per_cent_format_multiplies(read, pattern, value):
    content = styled([["blood_x000D_\npressure", "gene_x1234_"], [0.125, 1]], formats=[("A2", pattern)])
    assert cells(read(content)) == {"blood pressure": [value], "gene_x1234_": [1]}


@pytest.mark.parametrize("columns", [(), ("glucose", "age")])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("yes,no,sick\nno,no,well\nyes,yes,sick\n", "row 1 holds results, not names"),
        ("P1,50,male,sick\nP2,31,male,well\nP3,40,female,sick\n", "row 1 holds numbers, not names"),
        ("age glucose class\n50 148.5 sick\n31  85 well\n", "separated by spaces"),
        ("age glucose class\n50 148,5 sick\n31 85,1 well\n", "separated by spaces"),
        ("50 148.5 1\n31 85 0\n", "separated by spaces"),
        ("% Pima\n@RELATION pima\n@ATTRIBUTE age real\n@ATTRIBUTE c {a,b}\n@DATA\n50,a\n", "an ARFF file"),
    ],
)
def test_a_table_in_another_layout_is_named_for_what_it_is(read, content, message, columns):
    with pytest.raises(InputError, match=message):
        read(content, columns=columns)


def test_spaces_within_cells_are_no_separators(read):
    assert list(read("Spring export\nday,n\n2024-01-01 10:00,3\n2024-01-02 11:00,4\n")) == ["day", "n"]
    assert len(read("blood pressure\nvery high\nvery low\n", columns=["blood pressure"])) == 2

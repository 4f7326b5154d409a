import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.data_files import read, refusal
from svmqp.errors import InputError

X = [[1.5, -2.0], [1234.25, 3.0], [0.5, 7.0], [4.0, 0.125]]
Y = ["oui", "non", "oui", "non"]
BODY = "1.5,-2,oui\n1234.25,3,non\n0.5,7,oui\n4,0.125,non\n"
CLEAN = "a,b,c\n" + BODY
FRENCH = CLEAN.replace(",", ";").replace(".", ",")
ROWS = CLEAN.splitlines()
NUMBERED = [f"{count},{row}" for count, row in enumerate(ROWS[1:], start=1)]

SAME_TABLE = {
    "clean": CLEAN,
    "French": FRENCH,
    "French thousands": FRENCH.replace("1234", "1\u202f234"),
    "spaced thousands": FRENCH.replace("1234", "1 234"),
    "German thousands": FRENCH.replace("1234", "1.234"),
    "English thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": FRENCH.replace(";", "\t").replace("1234", "1 234"),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": FRENCH.replace(";", " "),
    "quoted decimal commas": "\n".join('"' + row.replace(";", '","') + '"' for row in FRENCH.split()),
    "comma and space": CLEAN.replace(",", ", "),
    "padded": CLEAN.replace(",", " , "),
    "Windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "old Mac": CLEAN.replace("\n", "\r"),
    "Excel's hint": "sep=;\n" + FRENCH,
    "title": "Mesures, 2024\n\n" + CLEAN,
    "padded titles": "Mesures;;\nAnnée;2024;\n;;\n" + FRENCH,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in the body": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "margin": "\n".join(",," + row for row in ROWS),
    "pandas": "\n".join([",a,b,c", *NUMBERED]),
    "pandas twice": "\n".join(["Unnamed: 0,a,b,c", *NUMBERED]),
    "write.table": "\n".join(["a b c", *NUMBERED]).replace(",", " "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "comments": "# made by hand\n" + CLEAN + "# the end\n",
    "joined files": "\n".join([*ROWS[:3], "\ufeff" + ROWS[0], *ROWS[3:]]),
    "typeset minus": CLEAN.replace("-", "−"),
    "untidy label": CLEAN.replace("7,oui", "7,' oui '"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_way_to_save_a_table_reads_the_same(name):
    data = read(SAME_TABLE[name])
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)
    assert (data.feature_names, data.label_name) == (("a", "b"), "c")


@pytest.mark.parametrize("top", ["", "Mesures\n", "Mesures,,\n", "# one, two\n"])
@pytest.mark.parametrize("marks", [",.", ";,", " ,", "\t."])
def test_a_table_needs_no_header(top, marks):
    data = read((top + BODY).translate(str.maketrans(",.", marks)))
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("1,,oui\n" + BODY, "line 1, column 2: the cell is empty"),
        ("?,?,oui\n" + BODY, "line 1, column 1: the value is missing"),
        (",,oui\n" + BODY, "line 1, column 1: the cell is empty"),
        ("#N/A,2,oui\n" + BODY, "line 1, column 1: the value is missing"),
        ("x,y,oui\n" + BODY, "line 1, column 1: 'x' is not a number"),
        ("1,2\n" + BODY, "line 1 has only 2"),
        (CLEAN + "#NV,#NV,oui\n", "line 6, column 1 ('a')"),
        (CLEAN + "#12,,oui\n", "line 6, column 1 ('a')"),
        (CLEAN + "1,nan,oui\n", "line 6, column 2 ('b')"),
        (CLEAN + "1,-inf,oui\n", "not a finite number"),
        (CLEAN + "1,1e999,oui\n", "line 6, column 2"),
        (CLEAN + "1,1_0,oui\n", "'1_0' is not a number"),
        (CLEAN + "1,2,\n", "line 6, column 3 ('c'): the label is missing"),
        (CLEAN + "1,2\n", "line 6 has only 2"),
        (CLEAN + "1240.25,8.125,Total\n", "line 6 looks like a row of totals"),
    ],
)
def test_a_bad_row_is_named_or_dropped_and_counted(content, words):
    message = refusal(content)
    assert words in message
    assert "--drop-missing" in message
    data = read(content, drop_missing=True)
    assert data.X.tolist() == X
    assert any("Dropped 1 of 5 rows" in note for note in data.notes)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "1,2,3,oui\n", "line 6, column 4"),
        ("a,b,c\n1,5,2,5,oui\n3,5,4,5,non\n", "3 names, but the rows below have 5"),
        ("a,b,c\n1,5,2,oui\n3,5,4,non\n7,5,4,non\n", "3 names, but the rows below have 4"),
        (FRENCH + "1.5;2;oui\n", "line 6, column 1: '1.5' does not fit the decimal comma"),
        (CLEAN + '1,2,"oui\n3,4,non\n', "line 6: a quote is not closed"),
        (CLEAN + '1,2,"oui\n3,4,non"\n', "the label runs over several lines"),
        (CLEAN + "1,2,\x1b[31moui\n", "'\\x1b[31moui' has control characters"),
        ("a,b,c\n", "no rows of data"),
        ("\n \n", "no rows of data"),
        ("a,b,c\nx,1,oui\ny,2,non\n", "--ignore 1"),
        ("1\n2\n", "no column is left"),
    ],
)
def test_some_faults_cannot_be_dropped(content, words):
    assert words in refusal(content, drop_missing=True)


@pytest.mark.parametrize(
    ("content", "keyword", "readings"),
    [
        ("1,234;1\n5,678;0\n", "decimal", {"comma": [[1.234], [5.678]], "point": [[1234], [5678]]}),
        ("1.234;1\n980;0\n", "decimal", {",": [[1234], [980]], ".": [[1.234], [980]]}),
        ("1,5\t1\n1.234\t0\n", "decimal", {"comma": [[1.5], [1234]]}),
        ("1,5 a\n2,5 b\n", "delimiter", {"space": [[1.5], [2.5]], ",": [[1], [2]]}),
        (
            "0,1,2\n.5,7,1\n.2,4,0\n",
            "header",
            {True: [[0.5, 7], [0.2, 4]], False: [[0, 1], [0.5, 7], [0.2, 4]]},
        ),
        ("0,1,2\n5,7,1\n2,4,0\n", "header", {True: [[5, 7], [2, 4]], False: [[0, 1], [5, 7], [2, 4]]}),
        ("0,1,target\n5,7,1\n2,4,0\n", "header", {True: [[5, 7], [2, 4]]}),
        ("x,y,1\n5,7,1\n2,4,0\n", "header", {True: [[5, 7], [2, 4]]}),
        ("2019,2021,2024\n5,7,1\n2,4,0\n", "header", {True: [[5, 7], [2, 4]]}),
        ("1,2,4,5,7,8,9,12\n9,7,8,1,2,9,4,0\n", "header", {True: [[9, 7, 8, 1, 2, 9, 4]]}),
        ("400,415,kind\n" + BODY, "header", {True: X}),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, keyword, readings):
    assert f"--{keyword}" in refusal(content)
    for value, expected in readings.items():
        assert read(content, **{keyword: value}).X.tolist() == expected


@pytest.mark.parametrize("label", ["2", "target"])
def test_the_default_names_of_pandas_are_a_header(label):
    data = read(f",0,1,{label}\n0,5,7,1\n1,2,4,0\n")
    assert (data.X.tolist(), data.y.tolist(), data.feature_names) == ([[5, 7], [2, 4]], [1, 0], ("0", "1"))


def test_one_column_of_decimal_commas_is_not_taken_for_two():
    assert "--delimiter semicolon" in refusal("x\n1,5\n2,25\n", no_label=True)
    assert read("x\n1,5\n2,25\n", no_label=True, delimiter="semicolon").X.tolist() == [[1.5], [2.25]]


def test_the_decimal_mark_may_show_only_far_down():
    assert read("1,234;1\n" * 2000 + "0,5;0\n").X[[0, -1], 0].tolist() == [1.234, 0.5]


def test_whole_numbers_after_a_comma_and_a_space():
    assert read("1, 2, a\n3, 4, b\n").X.tolist() == [[1, 2], [3, 4]]


def test_a_title_as_wide_as_the_header_can_be_skipped():
    content = "My data\nx y\n1 2\n3 4\n"
    assert "--skip-lines 1" in refusal(content)
    assert read(content, skip_lines=1).feature_names == ("x",)


def test_grouped_digits_and_a_stray_label_are_pointed_out():
    grouped, stray = read("100 200\t1\n3\t0\n4\t1\n5\tl\n").notes
    assert "'100 200' on line 1 is 100200" in grouped
    assert "these are not: 'l'" in stray


def test_skipped_lines_still_count():
    data = read("7,8,9\n" + CLEAN, skip_lines=1)
    assert (data.X.tolist(), data.lines.tolist()) == (X, [3, 4, 5, 6])


def test_a_wide_table_finds_its_header_and_marks():
    header = ";".join(f"mesure {count}" for count in range(1500))
    data = read("\n".join([header, *(";".join([f"{row},5"] * 1500) for row in range(3))]), no_label=True)
    assert np.array_equal(data.X, np.tile([[0.5], [1.5], [2.5]], 1500))


def test_a_row_counter_among_the_features_is_pointed_out():
    assert "--ignore 1" in read("".join(f"{row},0.5,{row % 2}\n" for row in range(12))).notes[0]


@given(
    st.lists(st.tuples(st.floats(-1e300, 1e300), st.floats(-1e6, 1e6), st.sampled_from(["é", "a b"]))),
    st.sampled_from([",", ";", "\t", " ", "|"]),
    st.sampled_from(".,"),
    st.booleans(),
)
def test_what_the_csv_module_writes_comes_back_exactly(rows, delimiter, decimal, header):
    rows = [(0.5, 0.25, "é"), *rows, (0.75, 0.5, "é")]
    text = io.StringIO()
    cells = [[repr(a).replace(".", decimal), repr(b).replace(".", decimal), c] for a, b, c in rows]
    csv.writer(text, delimiter=delimiter).writerows([["a", "b", "c"]] * header + cells)
    data = read(text.getvalue())
    assert list(zip(*data.X.T, data.y, strict=True)) == rows


PIECES = ["1", "2.5", "0", "a", "?", ",", ",", ";", " ", "\t", "\n", "\n", '"', "#", ":", "1:1", "Total"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans(), st.booleans())
def test_any_text_gives_data_or_an_input_error(text, drop_missing, no_label):
    try:
        data = read(text, drop_missing=drop_missing, no_label=no_label)
    except InputError:
        return
    assert data.X.shape == (len(data.lines), data.layout.feature_count)
    assert no_label or len(data.y) == len(data.lines)

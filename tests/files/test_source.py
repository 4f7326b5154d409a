import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.worksheet.formula import ArrayFormula

from support.data_files import read, refusal
from svmqp import read_data
from svmqp.errors import InputError
from svmqp.files import source as module
from svmqp.files.python_source import read_source
from svmqp.files.source import LIMITS, Lines

TEXT = "durée;coût €;c\n1,5;2;été\n3;4;hiver\n"
CELLS = [["durée", "coût €", "c"], [1.5, 2, "été"], [3, 4, "hiver"]]


def saved_as(content, *edits):
    """The workbook as another program writes it."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            for pattern, replacement in edits:
                text = re.sub(pattern, replacement, text)
            target.writestr(name, text)
    return result.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def archive(content):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", content)
    return saved.getvalue()


def assert_is_the_table(data):
    assert (data.X.tolist(), data.y.tolist()) == ([[1.5, 2], [3, 4]], ["été", "hiver"])
    assert data.feature_names == ("durée", "coût €")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_encodings_and_compression(encoding, pack):
    assert_is_the_table(read(pack(TEXT.encode(encoding))))


@pytest.mark.parametrize("name", ["σ²", "coût€", "≥5", "Größe", "µg"])
def test_short_utf_8_is_not_taken_for_windows_1252(name):
    assert read(f"{name};c\n0.25;a\n0.75;b\n").feature_names == (name,)


@pytest.mark.parametrize(
    ("first_line", "encoding"),
    [*(("", name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")), ("# coding: cp850", "cp850")],
)
def test_a_python_file_is_decoded_like_any_text(tmp_path, first_line, encoding):
    path = tmp_path / "pair.py"
    path.write_bytes(f"{first_line}\r\nprimal = dual = 'été'\r\n".encode(encoding))
    assert read_source(str(path)) == {"primal": "été", "dual": "été"}


def test_too_many_cells_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setitem(LIMITS, "cells", 100)
    assert "more than 100 cells" in refusal(gzip.compress(b"1,2,0\n1,?,0\n" * 26))
    assert read("# about\n" + "1,2,0\n\n,,\n" * 50).X.size == 100


def test_another_encoding_can_be_named():
    assert "--encoding utf-16-le" in refusal(TEXT.encode("utf-16-le"))
    assert_is_the_table(read(TEXT.encode("utf-16-le"), encoding="utf-16-le"))
    assert "not a known text encoding" in refusal(TEXT, encoding="zip")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode(), mtime=0))))
    data = read_data("-")
    assert_is_the_table(data)
    assert data.source == "standard input"


RESULT = r"(<f>(\d*)[^<]*</f>)<v ?(?:/>|></v>)"
ZEROS, RESULTS, CALCULATED = (RESULT, r"\1<v>0</v>"), (RESULT, r"\1<v>\2</v>"), ('fullCalcOnLoad="1"', "")
FORMULAS = [[1, "=0+0", "a"], [2, "=7+0", "b"]]


@pytest.mark.parametrize("edits", [[], [CALCULATED], [ZEROS]], ids=["openpyxl", "unmarked", "XlsxWriter"])
def test_formulas_that_were_never_calculated_are_missing(edits):
    for rows, place in [
        ([["x", "z", "k"], *FORMULAS], "line 2, column 2"),
        (FORMULAS, "line 1, column 2"),
        ([[1, 5, "=1+0"], [2, 6, "=2+0"]], "line 1, column 3"),
    ]:
        message = refusal(saved_as(workbook(Data=rows), *edits))
        assert place in message
        assert "never calculated" in message
    assert read(saved_as(workbook(Data=FORMULAS), *edits), ignore=2).X.tolist() == [[1], [2]]


def test_a_saved_header_does_not_vouch_for_the_formulas_below_it():
    header = ("><f>UPPER", ' t="str"><f>UPPER'), (r"(UPPER[^<]*</f><v>)0", r"\1Z")
    content = saved_as(workbook(Data=[["x", '=UPPER("z")', "k"], *FORMULAS]), ZEROS, *header)
    assert "line 2, column 2 ('Z'): the value is missing, as its formula" in refusal(content)


def test_the_whole_range_of_an_array_formula_is_missing():
    rows = [[1, ArrayFormula("B1:B2", "=A1:A2"), "a"], [2, 0, "b"], [3, 0, "a"]]
    assert read(workbook(Data=rows), drop_missing=True).X.tolist() == [[3, 0]]


def test_saved_results_are_read_even_if_they_are_zero_or_empty():
    content = workbook(Data=FORMULAS)
    assert read(saved_as(content, RESULTS)).X.tolist() == [[1, 0], [2, 7]]
    assert read(saved_as(content, ZEROS, CALCULATED)).X.tolist() == [[1, 0], [2, 0]]
    assert read(saved_as(content, ("><f>", ' t="str"><f>'), CALCULATED)).X.tolist() == [[1], [2]]


def test_escaped_line_ends_are_no_part_of_a_cell():
    data = read(workbook(Data=[["x_x1024_", "k_x000D_"], [1, "a_x000D_\n"], ["2_x000d_", "a"]]))
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [2]], ["a", "a"])
    assert (data.feature_names, data.label_name) == (("x_x1024_",), "k")


def test_a_workbook_with_a_title_a_margin_and_a_page_of_notes():
    data = read(workbook(Notes=[["Read me"]], Data=[["Title"], [], *([None, *row] for row in CELLS)]))
    assert_is_the_table(data)
    assert data.lines.tolist() == [4, 5]


def test_stored_numbers_keep_their_value_beside_numbers_typed_as_text():
    assert read(workbook(Data=[[1.234, "a"], ["2,5", "b"], [1e-7, "a"]])).X.tolist() == [
        [1.234],
        [2.5],
        [1e-7],
    ]


def test_a_formula_with_no_saved_value_is_missing():
    assert "line 4, column 1" in refusal(workbook(Data=[*CELLS, ["=1+1", 2, "été"]]))


def test_two_sheets_of_numbers_need_a_choice():
    content = workbook(Old=[[9, 9]], New=CELLS)
    assert "'Old', 'New'. Choose one with --sheet" in refusal(content)
    assert_is_the_table(read(content, sheet="new"))
    assert_is_the_table(read(content, sheet=2))


NOT_DATA = {
    "not text": bytes(range(256)),
    "cut short": gzip.compress(TEXT.encode(), mtime=0)[:-9],
    "damaged workbook": workbook(Data=CELLS)[:-99],
    "archive of another kind": archive(TEXT),
    "old (.xls)": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "100 times its packed size": archive(b" " * 11_000_000),
}


@pytest.mark.parametrize("words", NOT_DATA)
def test_what_is_not_data_is_refused(words):
    assert words in refusal(NOT_DATA[words])


def test_a_folder_or_an_absent_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read_data(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv: cannot be read"):
        read_data(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("unit", "content"),
    [
        ("bytes", "1,2\n" * 99),
        ("bytes", gzip.compress(b"1,2\n" * 99, mtime=0)),
        ("lines", "1,2\n" * 101),
        ("characters on a line", "1," * 51),
        ("columns", "1," * 101),
        ("cells", "1,2,0\n" * 51),
        ("cells", "1 1:1 2:1\n" * 51),
        ("cells in a sheet", workbook(Data=[[1, 2]] * 51)),
    ],
    ids=lambda value: str(value[:8]) if len(value) < 30 else "file",
)
def test_limits(monkeypatch, unit, content):
    monkeypatch.setitem(LIMITS, unit, 100)
    assert f"more than 100 {unit}, which is the limit" in refusal(content)


@pytest.mark.parametrize(
    ("name", "keywords", "shape", "classes"),
    [
        ("heart_scale", {}, (270, 13), 2),
        ("a9a", {}, (32561, 123), 2),
        ("a9a.t", {}, (16281, 122), 2),
        ("sonar.csv", {}, (208, 60), 2),
        ("ionosphere.csv", {}, (351, 34), 2),
        ("spam.csv", {}, (4601, 57), 2),
        ("phoneme.csv", {}, (5404, 5), 2),
        ("letter.csv", {"label": "lettr"}, (20000, 16), 26),
        ("mammography.csv", {}, (11183, 6), 2),
        ("breast-cancer-wisconsin.data", {"ignore": 1, "drop_missing": True}, (699 - 16, 9), 2),
    ],
)
def test_public_data(shared_data, name, keywords, shape, classes):
    data = read_data(shared_data / name, **keywords)
    assert (data.X.shape, len(np.unique(data.y))) == (shape, classes)


def test_a_french_export_of_sonar_equals_numpy_on_the_original(shared_data):
    path = shared_data / "sonar.csv"
    french = path.read_text().translate(str.maketrans(",.", ";,")).replace("\n", "\r\n")
    assert np.array_equal(read(french.encode("cp1252")).X, np.loadtxt(path, delimiter=",", usecols=range(60)))


@given(st.text("a,\n\né€😀\u010a\x85\u2028"), st.integers(0, 9), st.integers(1, 9))
def test_lines_are_those_of_split(text, count, chunk):
    expected = text.split("\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_CHUNK", chunk)
        lines = Lines(text)
        assert list(lines) == expected
        assert lines.lengths.tolist() == list(map(len, expected))
        assert list(lines.between(count, len(lines))) == expected[count:]
        assert list(lines.blanking(count)) == [line * (at >= count) for at, line in enumerate(expected)]

"""Tables of answers, as a class fills them in and as spreadsheets save them."""

import csv
import datetime
import io
import re

import openpyxl
import pytest
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app

# With u = 1: w = (2/3, 0), b = −5/3, the margin is 3 and the objective 2/9 + 8/3. Points 3, 4 have ξ = 4/3.
SIX = """formulation = "soft_margin"
X = [[0, 0], [1, 2], [3, 1], [2, 1], [4, 3], [4, 0]]
y = [-1, -1, -1, 1, 1, 1]
params = { C = 6 }
"""
LINE = 'formulation = "hard_margin"\nX = [0, 3]\ny = [-1, 1]'  # w = 2/3 and b = −1
HEADER = ["name", "w", "w0", "Margin", "support vectors", "ξ"]
SLACK = "0 0 4/3 4/3 0 0"
MIXED = [
    (["2/3, 0", "-5/3", "3", "2,3,4,5,6", SLACK], "right", ""),
    (["(0,67; 0)", "−1,67", "3,0", "{2; 3; 4; 5; 6}", "0; 0; 1,33; 1,33; 0; 0"], "right", ""),
    (["w = [0.667 0]", "b = -1.6667", "√9", "x2, x3, x4, x5 and x6", SLACK], "right", ""),
    (["(2, 0)/3", "-1 2/3", "2/sqrt(4/9)", "2-6", SLACK], "right", ""),
    (["", "-5/3", "", "", ""], "right but incomplete", ""),
    (["(⅔, 0)", "", "", "", ""], "right but incomplete", ""),
    (["", "", "", "(1,2), (3,1), (2,1), (4,3), (4,0)", ""], "right but incomplete", ""),
    (["", "", "", "", ""], "no answer", ""),
    (["-2/3; 0", "5/3", "3", "", ""], "wrong", "signs are flipped"),
    (["2/3; 0", "5/3", "", "", ""], "wrong", "opposite sign"),
    (["2/3; 0", "-5/3", "1,5", "", ""], "wrong", "half the margin"),
    (["2; 0", "-5", "", "", ""], "wrong", "divide w and b by 3"),
    (["", "", "", "1 2 3 4 5", ""], "wrong", "numbered from 0"),
    (["", "", "", "2, 5, 6", ""], "wrong", "slack are left out"),
    (["0.7; 0", "-1.7", "", "", ""], "wrong", "one decimal"),
    (["0.66; 0", "-1.67", "", "", ""], "wrong", "cut off"),
    (["1,5", "7", "", "", ""], "wrong", "read as (1; 5)"),
    (["0,67,0", "-5/3", "", "", ""], "unreadable", "3 values, not 2"),
    (["2/3; 0", "5-Mar", "", "", ""], "unreadable", "is a date"),
    (["2/3; 0", "=HYPERLINK(1)", "", "", ""], "unreadable", "not a number"),
]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "six.toml").write_text(SIX)
    (tmp_path / "line.toml").write_text(LINE)


def saved(rows, delimiter=",", encoding="utf-8"):
    with open("answers.csv", "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return "answers.csv"


def mixed(*how):
    return saved([HEADER, *([f"élève {'i' * at}", *cells] for at, (cells, _, _) in enumerate(MIXED))], *how)


def verdicts(problem, rows):
    return [row.verdict for row in svmqp.mark(problem, saved(rows)).rows]


@pytest.mark.parametrize("how", [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_twenty_mixed_answers(how):
    for row, (cells, verdict, cause) in zip(svmqp.mark("six.toml", mixed(*how)).rows, MIXED, strict=True):
        assert (row.cells[1:], row.verdict) == (tuple(cells), verdict), row.teacher_feedback
        assert cause in row.teacher_feedback
        assert cause or "Check" not in row.student_feedback


def test_the_form_for_students_holds_no_value():
    result = CliRunner().invoke(app, ["mark", "six.toml", mixed(), "--for-students", "--output", "out.csv"])
    assert result.exit_code == 0
    assert "20 rows: 4 right, 3 right but incomplete, 9 wrong, 3 unreadable, 1 no answer" in result.stdout
    with open("out.csv", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "verdict", "parts_right", "student_feedback"]
    numbers = {
        number for row in rows if row[1] != "unreadable" for number in re.findall(r"\d[\d/.]*\d|\d", row[3])
    }
    assert numbers == {"1"}  # "numbered from 1"


def test_no_text_of_a_student_reaches_the_class():
    rows = [["Time", "w", "b", "f(x)", "First name"], ["9h", "0.67 or so", "-1 = 1", "0.67x - 1", "s01"]]
    marked = svmqp.mark("line.toml", saved(rows))
    header, row = csv.reader(io.StringIO(marked.to_csv(for_students=True)))
    assert (header[:3], row[:3]) == (["Time", "First name", "verdict"], ["9h", "s01", "unreadable"])
    assert "0.67" not in "".join(row)
    assert marked.notes == ("These columns are not marked: 'Time', 'f(x)'.",)


@pytest.mark.parametrize("cell", ["2/|w| = 3", "3;w;3", "w"])
def test_a_students_cell_is_not_taken_for_the_header(cell):
    rows = [["Margin", ""], ["student", "margin"], ["s01", "3"], ["s02", cell], ["s03", "2"]]
    assert verdicts("line.toml", rows) == ["right", "unreadable", "wrong"]


def test_a_fraction_that_a_spreadsheet_calculated_is_exact():
    cells = ["2/3", "0.666666667", "0.6666666666666666", "0.6667", "0.666...", "0.666666660001"]
    rows = svmqp.mark("line.toml", saved([["w"], *zip(cells)]), exact=True).rows
    assert [row.verdict for row in rows] == ["right"] * 3 + ["wrong"] * 3


def test_marking_an_output_again_drops_the_teachers_feedback():
    svmqp.mark("line.toml", saved([["name", "w"], ["s01", "1/3"], ["s02", "-1/3"]])).save("first.csv")
    again = svmqp.mark("line.toml", "first.csv")
    assert [row.verdict for row in again.rows] == ["wrong", "wrong"]
    assert "2/3" in again.to_csv()
    assert "2/3" not in again.to_csv(for_students=True)


def test_an_output_can_be_marked_again_with_its_apostrophes():
    answers = ["(2/3; -0)", "2/3; -0", "+2/3, +0"]
    table = saved([["w", "b"], *([w, "-5/3"] for w in answers)])
    svmqp.mark("six.toml", table).save("first.csv")
    assert [row.verdict for row in svmqp.mark("six.toml", "first.csv").rows] == ["right"] * 3


def test_students_text_stays_text():
    texts = ["=1+1", "@SUM(1)", "+cmd", "-A1", "\t=1", "1/2", "a;=1", "a;-(A1)", "a;＝1", "a;-1^A1"]
    marked = svmqp.mark("line.toml", saved([["name", "b"], *([text, "-1.0"] for text in texts)]))
    rows = list(csv.reader(io.StringIO(marked.to_csv())))[1:]
    assert all("'" in row[0] and row[1] == "-1.0" for row in rows)
    marked.save("out.xlsx")
    column = openpyxl.load_workbook("out.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in column] == [(text, "s") for text in texts]


def test_a_workbook():
    book = openpyxl.Workbook()
    date = datetime.datetime(2026, 2, 3)
    for row in (
        ["Quiz"],
        ["name", "w"],
        ["A", 2 / 3],
        ["B", date],
        [],
        ["C", 46056],
        ["D", "=2/3"],
        ["E", 1],
    ):
        book.active.append(row)
    book.save("answers.xlsx")
    rows = svmqp.mark("line.toml", "answers.xlsx").rows
    assert [row.verdict for row in rows] == ["right", "unreadable", "no answer", *["unreadable"] * 2, "wrong"]
    assert all("date" in rows[at].student_feedback for at in (1, 3))


def test_a_row_with_an_unquoted_comma_is_not_misread():
    rows = [
        ["name", "w", "b"],
        ["A", "0", "67", "-1"],
        ["B", "0.67", "-1"],
        ["C", "0", "67", ""],
        ["D", "2/3"],
    ]
    assert verdicts("line.toml", rows) == ["unreadable", "right", "unreadable", "right but incomplete"]


def test_a_folder_of_exercises():
    problems = svmqp.exercises("soft_margin", count=2, seed=1)
    problems.write("sheet", format="markdown")
    with open("sheet/answers.csv", encoding="utf-8-sig") as file:
        header = next(csv.reader(file))
    answers = [[*each.proof.w, each.proof.b, *each.proof.alpha] for each in problems]
    rows = [["A", 1, *answers[0]], ["B", "02", *answers[1]], ["C", 1, *answers[1]], ["D", 3, *answers[0]]]
    assert verdicts("sheet", [header, *rows]) == ["right", "right", "wrong", "unreadable"]
    assert svmqp.mark("sheet", "sheet/answers.csv").notes == ()
    assert verdicts("sheet/problems/02.toml", [header, *rows[:2]]) == ["unreadable", "right"]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([["name", "grade"], ["A", 1]], ["line.toml", "answers.csv"], "Add a header"),
        ([["name", "radius"], ["A", 1]], ["line.toml", "answers.csv"], "no column names a part"),
        ([["name", "w"]], ["line.toml", "answers.csv"], "no rows"),
        ([["w"], [1]], [".", "answers.csv"], "column named problem"),
        ([["w"], [1]], ["answers.csv", "line.toml"], "problem comes first"),
        ([["w"], [1]], ["line.toml", "answers.csv", "-o", "answers.csv"], "would replace the input"),
    ],
)
def test_refusals(rows, arguments, message):
    saved(rows)
    result = CliRunner().invoke(app, ["mark", *arguments])
    assert result.exit_code == 2
    assert message in result.stderr

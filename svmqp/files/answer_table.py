"""mark: from a table of students' answers to a table of verdicts and feedback."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal, get_args

from svmqp.checker.audit.answers import SYMBOLS, Entry, Reply, is_blank, part_named, read_reply, sizes_of
from svmqp.checker.audit.marking import Marker, Precision, read_precision
from svmqp.data.arrays import as_positive
from svmqp.data.tables import folded, listed, quoted, tidy
from svmqp.errors import InputError, SvmqpError, keyword
from svmqp.files.atomic import FilePath, replacing, require_writable
from svmqp.files.cells import Row, Stored, any_number, inert
from svmqp.files.dataset import Column, Reading
from svmqp.files.delimited import split_rows
from svmqp.files.problem_file import read_problem
from svmqp.files.source import named_file, read_bytes, text_lines
from svmqp.files.workbook import ZIP_SIGNATURE, sheet_rows
from svmqp.formulations.keywords import read_task

Grade = Literal["right", "right but incomplete", "wrong", "unreadable", "no answer", "not judged"]
_ADDED = ("verdict", "parts_right", "student_feedback", "teacher_feedback")
_PROBLEM = re.compile(r"(problem|problème|exercise|exercice)( ?(number|no\.?|#))?")
_WHO = re.compile(  # words in the title of a column that says whose row it is
    r"\b(\w*names?|(pré)?noms?|students?|étudiante?s?|élèves?|id|(e-?)?mail|courriel|groupe?|matricule)\b"
)
_SOLVING = ("solver", "tol", "time_limit", "max_iter", "cache_mb")  # these do not change a problem
_TITLE_ROWS = 20
_CALCULATED = 8  # decimals: a spreadsheet saves =2/3 with at least so many
_DAY_NUMBERS = range(40_000, 55_000)  # as a spreadsheet counts the days of 2010 to 2050


@dataclass(frozen=True)
class MarkedRow:
    """One student's row. `student_feedback` gives no right value, and `teacher_feedback` does."""

    cells: tuple[str, ...]
    verdict: Grade
    parts_right: int
    student_feedback: str
    teacher_feedback: str


@dataclass(frozen=True, repr=False)
class MarkedTable:
    """What `mark` returns: the `header`, the marked `rows`, and `notes` on how the table was read."""

    header: tuple[str, ...]
    rows: tuple[MarkedRow, ...]
    answer_columns: tuple[int, ...]
    notes: tuple[str, ...]
    delimiter: str
    sources: tuple[FilePath, ...] = field(compare=False)

    def __repr__(self) -> str:
        counts = Counter(row.verdict for row in self.rows)
        tally = ", ".join(f"{counts[grade]} {grade}" for grade in get_args(Grade) if counts[grade])
        return f"{len(self.rows)} row{'s' * (len(self.rows) != 1)}: {tally}"

    def to_csv(self, *, for_students: bool = False) -> str:
        """The text that `save` writes to a CSV file."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator="\n")
        writer.writerows([inert(cell, fractions=True) for cell in row] for row in self._table(for_students))
        return text.getvalue()

    def save(self, path: FilePath, *, for_students: bool = False) -> None:
        """Write a workbook if `path` ends in .xlsx, and otherwise CSV.

        `for_students` leaves out the teacher's feedback and the answers, since a right one shows the optimum.
        It also leaves out the columns after the first answer, unless they name the student or the problem.
        """
        require_writable(path, apart_from=self.sources)
        is_workbook = Path(path).suffix.lower() == ".xlsx"
        with replacing(path) as stream:
            if is_workbook:
                stream.write(_workbook(self._table(for_students)))
            else:  # without the byte-order mark, Excel would not read it as UTF-8
                stream.write(self.to_csv(for_students=for_students).encode("utf-8-sig"))

    def _table(self, for_students: bool) -> Iterator[list[str]]:
        kept = [
            at
            for at, title in enumerate(self.header)
            if not for_students or at < self.answer_columns[0] or _is_a_label(title)
        ]
        added = _ADDED[:-1] if for_students else _ADDED
        yield [*(self.header[at] for at in kept), *added]
        for row in self.rows:
            # The cells of a row that is too long have moved, so any but the first may hold an answer.
            is_hidden = for_students and len(row.cells) > len(self.header)
            own = ["" if is_hidden and at > self.answer_columns[0] else row.cells[at] for at in kept]
            marks = row.verdict, Stored(row.parts_right), row.student_feedback, row.teacher_feedback
            yield [*own, *marks[: len(added)]]


def mark(
    problem: FilePath,
    answers: FilePath,
    *,
    decimals: int | None = None,
    exact: bool = False,
    sheet: Column | None = None,
    encoding: str | None = None,
    time_limit: float = 60.0,
) -> MarkedTable:
    """Mark a table of students' answers, with a row for each student.

    Parameters
    ----------
    problem : str or path
        A problem file, or a folder that `svmqp exercises` wrote. With a folder, the column `problem` names
        each row's file.
    answers : str or path
        A CSV or .xlsx file. Its header names the parts of an answer as `audit` does: `w` or `w1`, `w2`, `b`,
        `margin`, `support`, `alpha1` and so on. The other columns are kept.
    decimals : int, optional
        Round every answer and the optimum to so many decimals. By default a fraction, a root or 0 must be
        exact, and any other number must be right to its last digit, and to at least 2 decimals. An error of
        a millionth of the part's largest entry always passes, and so does 0.666… for 2/3.
    exact : bool, default False
        Pass no rounded number. One with 8 decimals or more counts as a spreadsheet's value of a fraction.
    sheet : str or int, optional
        A workbook's sheet; the first by default.
    encoding : str, optional
        If it is not UTF-8, UTF-16 or Windows-1252.
    time_limit : float, default 60
        The seconds allowed for each solve, and for each proof.

    Returns
    -------
    MarkedTable
        With `rows`, and `save(path, for_students=False)`. A row's `verdict` is "right", "right but
        incomplete" if a column of its problem is blank, "wrong", "unreadable" if any part is, "no answer",
        or "not judged" if the optimum is not known well enough. `parts_right` counts its right parts.

    Notes
    -----
    In a CSV output, an apostrophe is put before text that a spreadsheet would take for a formula or a date.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("line.toml").write_text('formulation = "hard_margin"\\nX = [0, 3]\\ny = [-1, 1]')
    >>> _ = Path("example.csv").write_text("student;w;margin\\ns01;0,67;3\\ns02;2/3;1,5\\n")
    >>> marked = svmqp.mark("line.toml", "example.csv")
    >>> marked
    2 rows: 1 right, 1 wrong
    >>> marked.rows[1].student_feedback
    'Right: w. Wrong: the margin. Check the definition of the margin.'
    """
    precision, time_limit = read_precision(decimals, exact), as_positive(time_limit, "time_limit")
    files = _problem_files(problem)
    with named_file(answers) as name:
        header, rows, delimiter = _read_table(read_bytes(name), sheet, encoding)
        chosen = _chosen_files(header, rows, files, is_folder=Path(problem).is_dir())
    paths = [each for each in dict.fromkeys(chosen) if isinstance(each, Path)] or files[:1]
    markers = {path: _marker(path, precision, time_limit) for path in paths}
    known = {name for marker in markers.values() for name in sizes_of(marker.task)}
    columns = [at for at, title in enumerate(header) if (part := part_named(title)) and part[0] in known]
    if not columns:
        raise InputError(f"{answers}: no column names a part of this problem: {', '.join(sorted(known))}.")
    marked = [
        _row(header, cells, columns, markers[each] if isinstance(each, Path) else each)
        for cells, each in zip(rows, chosen, strict=True)
    ]
    others = [title for at, title in enumerate(header) if at not in columns and tidy(title)]
    unknown = [quoted(title) for title in others if not _is_a_label(title)]
    notes = [f"These columns are not marked: {', '.join(unknown)}."] if unknown else []
    return MarkedTable(
        tuple(header), tuple(marked), tuple(columns), tuple(notes), delimiter, (answers, *files)
    )


def _is_a_label(title: str) -> bool:
    """Whether a column names the student or the problem."""
    words = folded(title).replace("_", " ")
    return bool(_PROBLEM.fullmatch(words) or _WHO.search(words)) and not re.search("answer|réponse", words)


def _problem_files(problem: FilePath) -> list[Path]:
    with named_file(problem) as name:
        if not (path := Path(name)).is_dir():
            if path.suffix.lower() in (".csv", ".xlsx"):
                raise InputError("the problem comes first, and then the table of answers.")
            return [path]
        if not (files := sorted(path.glob("problems/*.toml")) or sorted(path.glob("*.toml"))):
            raise InputError("this folder holds no problem file, such as problems/01.toml.")
        return files


def _marker(path: Path, precision: Precision, time_limit: float) -> Marker:
    problem = read_problem(path)
    keywords = {name: value for name, value in problem.params.items() if name not in _SOLVING}
    try:
        return Marker(read_task(problem.formulation, problem.X, problem.y, keywords), precision, time_limit)
    except SvmqpError as error:
        raise InputError(f"{path}: {error}") from None


def _read_table(
    content: bytes, sheet: Column | None, encoding: str | None
) -> tuple[list[str], list[list[str]], str]:
    """The header, the rows below it, and the delimiter. The header is the row that names the most parts."""
    blank: list[Row] = []
    if content.startswith(ZIP_SIGNATURE):
        rows, delimiter = sheet_rows(content, Reading(sheet=1 if sheet is None else sheet)), ","
        blank = [(line, []) for line in range(rows[-1][0] if rows else 0)]
    else:
        if sheet is not None:
            raise InputError(f"{keyword('sheet')} applies only to a workbook.")
        lines, tops = text_lines(content, encoding), {}
        for delimiter in ",;\t":  # the cells' numbers do not show it, since a cell may hold a list
            tops[delimiter] = top = list[Row]()
            with suppress(InputError):
                top.extend(
                    row for row, _ in zip(split_rows(lines, delimiter), range(_TITLE_ROWS), strict=False)
                )
        delimiter = max(tops, key=lambda mark: max(map(_header_rank, tops[mark]), default=()))
        rows = list(split_rows(lines, delimiter))
        blank = [(at, []) for at, line in enumerate(lines, 1) if line and not line.strip(delimiter)]
    first, header = max(rows[:_TITLE_ROWS], key=_header_rank, default=(0, []))
    if not _header_rank((first, header))[0]:
        raise InputError("no row names the parts of an answer. Add a header such as: student, w1, w2, b.")
    filled = {line: cells for line, cells in rows if line > first and cells != header}
    if not filled:
        raise InputError("there are no rows below the header.")
    last = max(filled)
    filled = {line: cells for line, cells in blank if first < line < last and line not in dict(rows)} | filled
    body = [cells + [""] * (len(header) - len(cells)) for _, cells in sorted(filled.items())]
    if not any("".join(cells[len(header) :]).strip() for cells in body) and len(set(map(len, body))) == 1:
        body = [cells[: len(header)] for cells in body]  # each line ends with a delimiter
    if set(_ADDED[:3]) <= set(header):  # it was marked before, and the old feedback may give the answer
        kept = [at for at, title in enumerate(header) if title not in _ADDED]
        header, *body = ([cells[at] for at in kept] + cells[len(header) :] for cells in (header, *body))
    return header, body, delimiter


def _header_rank(row: Row) -> tuple[int, ...]:
    """A title may name a part too, but it is one cell. So may a student's cell, but it comes later."""
    line, cells = row
    count = sum(part_named(cell) is not None for cell in cells)
    return count, sum(bool(tidy(cell)) for cell in cells) > 1, -line, len(cells)


def _chosen_files(
    header: Sequence[str], rows: Sequence[Sequence[str]], files: Sequence[Path], *, is_folder: bool
) -> list[Path | str]:
    """Each row's problem, or why it has none."""

    def plain(name: str) -> str | float:  # a spreadsheet turns 01 into 1
        stem = _PROBLEM.sub("", folded(name)).removesuffix(".toml").strip(" '")
        return stem if (number := any_number(stem)) is None else number

    column = next((at for at, title in enumerate(header) if _PROBLEM.fullmatch(folded(title))), None)
    if column is None and len(files) > 1:
        raise InputError("add a column named problem, which says which problem each row answers.")
    names = [""] * len(rows) if column is None else [cells[column] for cells in rows]
    by_name = {plain(file.stem): file for file in files}
    if len(by_name) < len(files):
        raise InputError("two problem files have the same number or name.")
    is_numbered = is_folder or isinstance(plain(files[0].stem), float)
    if len(files) == 1 and not is_numbered and len({plain(name) for name in names} - {""}) <= 1:
        return [files[0]] * len(rows)
    if len(files) == 1:
        by_name[""] = files[0]
    stems = listed([file.stem for file in files])
    return [by_name.get(plain(name), f"The problem {quoted(name)} is not one of {stems}.") for name in names]


def _row(
    header: Sequence[str], cells: Sequence[str], columns: Sequence[int], marker: Marker | str
) -> MarkedRow:
    def unmarked(verdict: Grade, reason: str) -> MarkedRow:
        return MarkedRow(tuple(cells), verdict, 0, reason, reason)

    if all(is_blank(cell) for at, cell in enumerate(cells) if at in columns or at >= len(header)):
        return unmarked("no answer", "No answer was given.")
    if len(cells) > len(header):
        reason = f"The row has {len(cells)} cells, not {len(header)}. Put quotes around a cell with a comma."
        return unmarked("unreadable", reason)
    if isinstance(marker, str):
        return unmarked("unreadable", marker)
    reply = read_reply([(header[at], cells[at]) for at in columns], marker.task)
    _set_aside_dates(reply, marker)
    if marker.precision == "exact":
        reply.parts = {
            name: [each and _as_calculated(each) for each in reply.parts[name]] for name in reply.parts
        }
    marks = marker.mark(reply.parts)
    right, wrong, unsure = (
        [check for check in marks.checks if check.verdict == verdict]
        for verdict in ("confirmed", "refuted", "inconclusive")
    )
    lists = {
        "Right": [check.name for check in right],
        "Wrong": [check.name for check in wrong],
        "Not judged": [check.name for check in unsure],
        "Missing, in whole or in part": reply.blank,
    }
    common = [
        f"{title}: {', '.join(SYMBOLS.get(name, 'the parts together') for name in names)}."
        for title, names in lists.items()
        if names
    ]
    common += [f"Unreadable: {fault}" for fault in reply.faults.values()]
    # Only the teacher sees these values: with its hint, a wrong answer can give away the right one.
    readings = {SYMBOLS[name]: text for name, text in reply.readings.items() if name in lists["Wrong"]}
    hints = [f"Each comma in {symbol} was read as a separator." for symbol in readings]
    hints += dict.fromkeys(each.hint for each in marks.diagnoses)
    causes = [f"{symbol} was read as {text}." for symbol, text in readings.items()]
    causes += [each.cause for each in marks.diagnoses]
    details = [f"{check.detail[0].upper()}{check.detail[1:]}." for check in (*wrong, *unsure)]
    grades: dict[Grade, object] = {
        "unreadable": reply.faults,
        "wrong": wrong,
        "not judged": unsure,
        "right but incomplete": reply.blank,
        "right": True,
    }
    return MarkedRow(
        tuple(cells),
        next(grade for grade, applies in grades.items() if applies),
        len(right),
        " ".join([*common, *hints]),
        " ".join([*common, *causes, *details]),
    )


def _as_calculated(entry: Entry) -> Entry:
    if entry.decimals is None or entry.decimals < _CALCULATED:
        return entry
    return Entry(entry.value, None, max(Fraction(1, 2 * 10**entry.decimals), abs(entry.value) / 10**12))


def _set_aside_dates(reply: Reply, marker: Marker) -> None:
    """A date that lost its format shows as the number of its day."""
    for name, entries in list(reply.parts.items()):
        whole = (int(each.value) for each in entries if each and each.value.denominator == 1)
        if (
            any(number in _DAY_NUMBERS for number in whole)
            and marker.mark({name: entries}).verdict == "refuted"
        ):
            del reply.parts[name]
            reply.faults[name] = (
                f"{SYMBOLS[name]}: it may be a date, which a spreadsheet makes of a fraction such as 1/2. "
                "Type it as =1/2."
            )


def _workbook(table: Iterator[list[str]]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book, content = openpyxl.Workbook(), io.BytesIO()
    for line, cells in enumerate(table, 1):
        for column, cell in enumerate(cells, 1):
            if isinstance(cell, Stored):
                book.active.cell(line, column, float(cell))
            elif cell:
                book.active.cell(line, column, ILLEGAL_CHARACTERS_RE.sub(" ", cell)).data_type = "s"
    book.save(content)
    return content.getvalue()

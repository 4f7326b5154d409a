"""From rows of cells, out of a text file or a workbook, to a Dataset."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError, keyword
from svmqp.files.advice import adviser, note_identifiers
from svmqp.files.cells import INFINITE, MISSING, MISSING_LABELS, Row, is_number, quoted, tidy
from svmqp.files.columns import Columns, choose_columns
from svmqp.files.compiled import Block, block_reader
from svmqp.files.dataset import Dataset, Layout
from svmqp.files.decimals import NumberReader, find_decimal
from svmqp.files.delimited import DelimitedRows
from svmqp.files.first_rows import is_comment
from svmqp.files.header import Top
from svmqp.files.labels import read_labels
from svmqp.files.limits import LIMITS, check_limit
from svmqp.files.reading import Reading

Piece = TypeVar("Piece")

_SUMMARY_WORDS = {"total", "totals", "totaux", "grand total", "total général", "sum", "somme"}
_SUMMARY_WORDS |= {"mean", "average", "moyenne"}


def read_table(rows: DelimitedRows | list[Row], top: Top, reading: Reading) -> Dataset:
    """`rows` is gone through several times."""
    columns = choose_columns(top, reading)
    label, count = _label_column(rows, top, columns, reading), len(columns.features)
    target, text = (label, None) if reading.regression else (None, label)
    numeric = columns.features + [column for column in (target, columns.weight) if column is not None]
    delimiter = rows.delimiter if isinstance(rows, DelimitedRows) else ""
    _check_size(rows, top, len(numeric))
    unmarked = _from_start(rows, top, lambda _, lines: _without_marks(lines, delimiter, top.width))
    decimal = find_decimal((row for row in unmarked if row is not True), numeric, delimiter, reading)
    pieces = _from_start(rows, top, block_reader(rows, top, numeric, text, columns.blank, decimal))
    body = _without_summary(_body(pieces, top, set(columns.blank), reading), rows, top, reading)
    numbers = NumberReader(numeric, decimal, delimiter, reading)
    used = numeric if text is None else [*numeric, text]
    advice = adviser(used, label, top, reading)
    values, lines, labels = _gather(body, numbers, text, advice, top, reading)
    X, weights = np.ascontiguousarray(values[:, :count]), None
    if columns.weight is not None:
        weights = values[:, -1].copy()
        if (negative := np.flatnonzero(weights < 0)).size:
            place = f"line {lines[negative[0]]}, {top.place(columns.weight)}"
            raise InputError(f"{place}: the weight {weights[negative[0]]:g} is negative.")
    y, classes = (None, ()) if text is None else read_labels(labels, reading)
    if reading.like is None or not (top.names and reading.like.feature_names):
        note_identifiers(X, columns.features, top, reading)
    layout = Layout(
        feature_count=count,
        feature_names=tuple(map(top.name, columns.features)) if top.names else None,
        label_name=top.name(label) if top.names and label is not None else None,
        classes=classes,
        roles=columns.roles,
        decimal=decimal,
    )
    return reading.dataset(X, y if target is None else values[:, count].copy(), weights, lines, layout)


def _from_start(
    rows: DelimitedRows | list[Row], top: Top, read: Callable[[list[int], list[str]], Piece | None]
) -> Iterator[Row | Piece]:
    start = top.body[0][0]
    return (
        rows.in_blocks(start, read)
        if isinstance(rows, DelimitedRows)
        else (row for row in rows if row[0] >= start)
    )


def _check_size(rows: DelimitedRows | list[Row], top: Top, width: int) -> None:
    """Count the cells before any is read. A sheet has been counted already."""
    if isinstance(rows, DelimitedRows) and len(rows.lines) * width > LIMITS["cells"]:
        filled = (line for line in rows.lines[top.body[0][0] - 1 :] if line.strip(rows.delimiter + " "))
        check_limit("cells", width * sum(not line.startswith("# ") for line in filled))


def _without_marks(lines: list[str], delimiter: str, width: int) -> Literal[True] | None:
    """True if no cell on these lines can show a decimal mark."""
    text, commas = "".join(lines), (width - 1) * len(lines) * (delimiter == ",")
    return ("." not in text and text.count(",") == commas) or None


def _label_column(rows: Iterable[Row], top: Top, columns: Columns, reading: Reading) -> int | None:
    """A file to be scored often keeps the label column, with nothing in it."""
    label = columns.label
    if label is None or reading.like is None:
        return label
    written = (cells[label] for line, cells in rows if line >= top.body[0][0] and label < len(cells))
    if all(tidy(cell) in MISSING_LABELS for cell in written):
        reading.notes.append(f"There are no labels in {top.place(label)}.")
        return None
    return label


def _body(
    pieces: Iterable[Row | Block], top: Top, blank: set[int], reading: Reading
) -> Iterator[Row | Block]:
    """The rows of data, each with a cell for every column."""
    start, width = top.body[0][0], top.width
    needed = max((column + 1 for column in range(width) if column not in blank), default=0)
    header = top.names if top.names and not any(map(is_number, top.names)) else None
    for piece in pieces:
        if isinstance(piece, Block):
            yield piece
            continue
        line, cells = piece
        if "#" in cells[0] and _is_remark(cells, width):
            reading.note("Skipped the comments, which begin with #.")
        elif header and cells[-1].strip() == header[-1] and list(map(tidy, cells)) == header:
            reading.note("Skipped the header where it is repeated.")
        elif len(cells) < needed:
            advice = f"If it is a title, give {keyword('skip_lines', line)}. " if line == start else ""
            reading.drop_row(f"line {line} has only {len(cells)} of the table's {needed} cells", advice)
        else:
            if blank or len(cells) != width:
                _refuse_stray_cells(line, cells, [*blank, *range(width, len(cells))], top)
            yield line, cells


def _is_remark(cells: list[str], width: int) -> bool:
    """A row with the table's width may instead start with an identifier, #12, or with Excel's #NV."""
    if not is_comment(cells) or len(cells) != width:
        return is_comment(cells)
    prose = cells[0].lstrip().startswith("# ") or (" " in cells[0].strip() and not "".join(cells[1:]).strip())
    return prose and not any(map(is_number, cells))


def _refuse_stray_cells(line: int, cells: list[str], outside: list[int], top: Top) -> None:
    for column in outside:
        if column < len(cells) and cells[column].strip():
            advice = f"Check {keyword('delimiter')}, and quote cells that contain it."
            if column < top.width:
                advice = f"{keyword('ignore', top.choice(column))} leaves that column out."
            raise InputError(
                f"line {line}, column {column + 1}: {quoted(cells[column])} is outside the table's columns. "
                + advice
            )


def _without_summary(
    body: Iterator[Row | Block], rows: Iterable[Row], top: Top, reading: Reading
) -> Iterator[Row | Block]:
    """Hold back a last row of totals, which would otherwise pass for a sample."""
    last, count = next(body, None), 1
    for piece in body:
        assert last is not None
        yield last
        last, count = piece, count + (len(last.lines) if isinstance(last, Block) else 1)
    if isinstance(last, tuple) and count > 2 and reading.like is None and (words := _summary_words(last[1])):
        above = (cells for line, cells in rows if top.body[0][0] <= line < last[0] and len(cells) > 1)
        if words.difference(*map(_summary_words, above)):  # a word that comes twice is a class
            reading.drop_row(f"line {last[0]} looks like a row of totals, not a sample")
            return
    if last is not None:
        yield last


def _summary_words(cells: list[str]) -> set[str]:
    return {cells[0].strip(" :").lower(), cells[-1].strip(" :").lower()} & _SUMMARY_WORDS


def _gather(
    body: Iterable[Row | Block],
    numbers: NumberReader,
    label: int | None,
    advice: Callable[[int], tuple[str, bool]],
    top: Top,
    reading: Reading,
) -> tuple[NDArray[np.float64], NDArray[np.int64], list[str]]:
    """The numbers, the line and the label of each row that can be used."""
    values, lines, labels = array("d"), array("q"), list[str]()
    is_missing = cache(lambda cell: tidy(cell) in MISSING_LABELS)

    def drop(line: int, column: int, fault: str) -> None:
        text, others_remain = advice(column)
        reading.drop_row(f"line {line}, {top.place(column)}: {fault}", text, others_remain=others_remain)

    for piece in body:
        if isinstance(piece, Block):
            values.frombytes(piece.values.data.cast("B"))
            lines.extend(piece.lines)
            labels += piece.labels
            continue
        line, cells = piece
        found = numbers.read(line, cells)
        if isinstance(found, int):
            drop(line, found, _fault(cells[found]))
            continue
        if label is not None:
            if "\n" in cells[label].strip():
                raise InputError(f"line {line}, {top.place(label)}: the label runs over several lines.")
            if is_missing(cells[label]):
                drop(line, label, "the label is missing")
                continue
            labels.append(cells[label])
        values.extend(found)
        lines.append(line)
    numbers.finish()
    reading.account_for_rows(len(lines))
    return np.frombuffer(values).reshape(len(lines), -1), np.array(lines), labels


def _fault(cell: str) -> str:
    text = tidy(cell)
    if text in MISSING:
        return f"the value is missing ({quoted(text)})" if text else "the cell is empty"
    return f"{quoted(text)} is not a {'finite ' if INFINITE.fullmatch(text) else ''}number"

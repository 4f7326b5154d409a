"""From rows of cells, out of a text file or a workbook, to a Dataset."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from svmqp.errors import InputError
from svmqp.files.cells import INFINITE, MISSING, MISSING_LABELS, Row, is_number, is_word, quoted, tidy
from svmqp.files.columns import Columns, choose_columns, column_name
from svmqp.files.dataset import Dataset, Layout
from svmqp.files.decimals import NumberReader, find_decimal
from svmqp.files.first_rows import is_comment
from svmqp.files.header import Top, read_top
from svmqp.files.labels import read_labels, wanted_positive
from svmqp.files.limits import check_limit
from svmqp.files.reading import Reading

_SUMMARY_WORDS = {"total", "totals", "totaux", "grand total", "total général", "sum", "somme"}
_SUMMARY_WORDS |= {"mean", "average", "moyenne"}


def read_table(rows: Iterable[Row], delimiter: str, reading: Reading) -> Dataset:
    """`rows` is gone through several times. `delimiter` is empty for a workbook."""
    top = read_top(rows, delimiter, reading)
    columns = choose_columns(top, reading)
    numeric = columns.features + ([] if columns.weight is None else [columns.weight])
    decimal = find_decimal((row for row in rows if row[0] >= top.body[0][0]), numeric, delimiter, reading)
    label = _label_column(rows, top, columns, reading)
    numbers = NumberReader(numeric, decimal, delimiter, reading)
    values, lines, labels = _gather(
        _without_summary(_body(rows, top, set(columns.blank), reading), reading), numbers, label, top, reading
    )
    X, weights = np.ascontiguousarray(values[:, : len(columns.features)]), None
    if columns.weight is not None:
        weights = _checked_weights(values[:, -1].copy(), lines, top.place(columns.weight))
    y, classes = (None, ()) if label is None else read_labels(labels, reading)
    if reading.like is None or not (top.names and reading.like.feature_names):
        _note_counters(X, columns, top, reading)
    layout = reading.like or Layout(
        feature_count=X.shape[1],
        feature_names=tuple(column_name(top, at) for at in columns.features) if top.names else None,
        label_name=column_name(top, label) if top.names and label is not None else None,
        positive=wanted_positive(reading),
        classes=classes,
        roles=columns.roles,
        decimal=decimal,
    )
    notes = tuple(reading.notes)
    return Dataset(
        X=X, y=y, sample_weight=weights, lines=lines, layout=layout, notes=notes, source=reading.source
    )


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


def _body(rows: Iterable[Row], top: Top, blank: set[int], reading: Reading) -> Iterator[Row]:
    """The rows of data, each with a cell for every column."""
    start, width = top.body[0][0], top.width
    needed = max((column + 1 for column in range(width) if column not in blank), default=0)
    header = top.names if top.names and not any(map(is_number, top.names)) else None
    for line, cells in rows:
        if line < start:
            continue
        if "#" in cells[0] and _is_remark(cells, width):
            _note_once(reading, "Skipped the comments, which begin with #.")
        elif header and cells[-1].strip() == header[-1] and list(map(tidy, cells)) == header:
            _note_once(reading, "Skipped the header where it is repeated.")
        elif len(cells) < needed:
            advice = f"If it is a title, give --skip-lines {line}. " if line == start else ""
            reading.drop_row(f"line {line} has only {len(cells)} of the table's {needed} cells", advice)
        else:
            if blank or len(cells) != width:
                _refuse_stray_cells(line, cells, [*blank, *range(width, len(cells))])
            yield line, cells


def _is_remark(cells: list[str], width: int) -> bool:
    """A row with the table's width may instead start with an identifier, #12, or with Excel's #NV."""
    if not is_comment(cells) or len(cells) != width:
        return is_comment(cells)
    prose = cells[0].lstrip().startswith("# ") or (" " in cells[0].strip() and not "".join(cells[1:]).strip())
    return prose and not any(map(is_number, cells))


def _note_once(reading: Reading, note: str) -> None:
    if note not in reading.notes:
        reading.notes.append(note)


def _refuse_stray_cells(line: int, cells: list[str], outside: list[int]) -> None:
    for column in outside:
        if column < len(cells) and cells[column].strip():
            raise InputError(
                f"line {line}, column {column + 1}: {quoted(cells[column])} is outside the table's columns. "
                "Check --delimiter, and quote cells that contain it."
            )


def _without_summary(rows: Iterator[Row], reading: Reading) -> Iterator[Row]:
    """Hold back a last row of totals, which would otherwise pass for a sample."""
    last = next(rows, None)
    if last is None:
        return
    count, classes = 1, set()
    for row in rows:
        classes |= _summary_words(last[1])
        yield last
        count, last = count + 1, row
    if count > 2 and reading.like is None and _summary_words(last[1]) - classes:
        reading.drop_row(f"line {last[0]} looks like a row of totals, not a sample")
    else:
        yield last


def _summary_words(cells: list[str]) -> set[str]:
    return {cells[0].strip(" :").lower(), cells[-1].strip(" :").lower()} & _SUMMARY_WORDS


def _gather(
    rows: Iterable[Row], numbers: NumberReader, label: int | None, top: Top, reading: Reading
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The numbers, the line and the label of each row that can be used."""
    values, lines, labels = array("d"), array("q"), []
    is_missing = cache(lambda cell: tidy(cell) in MISSING_LABELS)
    advice = cache(lambda column: _advice(column, top, reading))
    for line, cells in rows:
        found = numbers.read(line, cells)
        if isinstance(found, int):
            reading.drop_row(f"line {line}, {top.place(found)}: {_fault(cells[found])}", advice(found))
            continue
        if label is not None:
            if "\n" in cells[label].strip():
                raise InputError(f"line {line}, {top.place(label)}: the label runs over several lines.")
            if is_missing(cells[label]):
                unlabelled = "--no-label reads no labels. " if reading.like else ""
                reading.drop_row(f"line {line}, {top.place(label)}: the label is missing", unlabelled)
                continue
            labels.append(cells[label])
        values.extend(found)
        lines.append(line)
        check_limit("cells", len(values))
    numbers.finish()
    reading.account_for_rows(len(lines))
    return np.frombuffer(values).reshape(len(lines), -1), np.array(lines), labels


def _fault(cell: str) -> str:
    text = tidy(cell)
    if text in MISSING:
        return f"the value is missing ({quoted(text)})" if text else "the cell is empty"
    return f"{quoted(text)} is not a {'finite ' if INFINITE.fullmatch(text) else ''}number"


def _advice(column: int, top: Top, reading: Reading) -> str:
    """What to do about a column of text, or a first row of text."""
    values = top.values(column)
    line, first = top.body[0]
    if top.names and all(map(is_word, first)) and any(map(is_number, values)):
        return f"If line {line} is the header, give --skip-lines {line - 1}. "
    if reading.like or 2 * sum(map(is_word, values)) <= len(values):
        return ""
    number = column + 1
    instead = " in place of --no-label" if reading.no_label else ""
    return (
        f"Give --label {number}{instead} if this column is the label, or --ignore {number} to leave it out. "
    )


def _checked_weights(weights: np.ndarray, lines: np.ndarray, place: str) -> np.ndarray:
    if (negative := np.flatnonzero(weights < 0)).size:
        raise InputError(
            f"line {lines[negative[0]]}, {place}: the weight {weights[negative[0]]:g} is negative."
        )
    return weights


def _note_counters(X: np.ndarray, columns: Columns, top: Top, reading: Reading) -> None:
    """Rows are often sorted by class, so a row number left in as a feature gives the label away."""
    first = columns.features[0]
    if len(X) >= 10 and np.all(np.diff(X[:, 0]) == 1):
        reading.notes.append(
            f"The feature in {top.place(first)} only counts the rows; --ignore {first + 1} leaves it out."
        )

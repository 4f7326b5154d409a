"""From rows of cells, out of a text file or a workbook, to a Dataset."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError
from svmqp.files.advice import adviser, check_identifiers
from svmqp.files.body import data_rows, without_summary
from svmqp.files.cells import INFINITE, MISSING, UNCALCULATED, Row, is_number, listed, quoted, tidy, to_number
from svmqp.files.columns import Columns, choose_columns
from svmqp.files.compiled import Block, block_reader
from svmqp.files.dataset import Dataset, Layout
from svmqp.files.decimals import NumberReader, find_decimal
from svmqp.files.delimited import DelimitedRows
from svmqp.files.header import Top
from svmqp.files.labels import is_missing_label, read_labels
from svmqp.files.limits import LIMITS, check_limit
from svmqp.files.reading import Reading

Piece = TypeVar("Piece")


def read_table(rows: DelimitedRows | list[Row], top: Top, reading: Reading) -> Dataset:
    """`rows` is gone through several times."""
    columns = choose_columns(top, reading)
    label, count = _label_column(rows, top, columns, reading), len(columns.features)
    target, text = (label, None) if reading.regression else (None, label)
    numeric = columns.features + [column for column in (target, columns.weight) if column is not None]
    delimiter = rows.delimiter if isinstance(rows, DelimitedRows) else ""
    room = _room_for(rows, top, len(numeric))
    unmarked = _from_start(rows, top, lambda at, text: _without_marks(text, len(at), delimiter, top.width))
    decimal = find_decimal((row for row in unmarked if row is not True), numeric, delimiter, reading)
    pieces = _from_start(rows, top, block_reader(rows, top, numeric, text, columns.blank, decimal))
    body = without_summary(data_rows(pieces, top, set(columns.blank), reading), rows, top, reading)
    numbers = NumberReader(numeric, decimal, delimiter, reading)
    used = numeric if text is None else [*numeric, text]
    advice = adviser(used, label, top, reading)
    values, lines, labels, codes = _gather(body, room, numbers, text, advice, top, reading)
    X, weights = np.ascontiguousarray(values[:, :count]), None
    if columns.weight is not None:
        weights = values[:, -1].copy()
        if (negative := np.flatnonzero(weights < 0)).size:
            place = f"line {lines[negative[0]]}, {top.place(columns.weight)}"
            raise InputError(f"{place}: the weight {weights[negative[0]]:g} is negative.")
    for at, column in enumerate(numeric):
        if declared := top.declared_values(column):
            allowed = [number for value in declared if (number := to_number(value, ".")) is not None]
            if (wrong := np.flatnonzero(~np.isin(values[:, at], allowed))).size:
                raise _undeclared(f"{values[wrong[0], at]:.15g}", lines[wrong[0]], column, top)
    if text is not None and top.declared is not None:
        _require_declared(labels, codes, lines, text, top)
    y, classes = (
        (None, ()) if text is None else read_labels(labels, reading, codes, top.declared_values(text))
    )
    if reading.like is None or not (top.names and reading.like.feature_names):
        check_identifiers(X, columns.features, top, reading)
    layout = Layout(
        feature_count=count,
        feature_names=tuple(map(top.name, columns.features)) if top.names else None,
        label_name=top.name(label) if top.names and label is not None else None,
        classes=classes,
        roles=columns.roles,
        decimal=decimal,
    )
    return reading.dataset(X, y if target is None else values[:, count].copy(), weights, lines, layout)


def _require_declared(
    labels: list[str], codes: NDArray[np.int64], lines: NDArray[np.int64], column: int, top: Top
) -> None:
    declared = top.declared_values(column)
    allowed = set(declared or ())
    if len(allowed) < len(declared or ()):
        raise InputError(f"{top.place(column)} declares a value twice, or two that differ only in spaces.")
    is_allowed = cache(
        lambda cell: is_number(cell) if declared is None else not allowed or tidy(cell) in allowed
    )
    if (wrong := np.flatnonzero(~np.array(list(map(is_allowed, labels)))[codes])).size:
        raise _undeclared(labels[codes[wrong[0]]], lines[wrong[0]], column, top)


def _undeclared(cell: str, line: int, column: int, top: Top) -> InputError:
    declared = listed(top.declared_values(column) or []) or "numbers"
    return InputError(
        f"line {line}, {top.place(column)}: {quoted(tidy(cell))} is not among the values that the header "
        f"declares: {declared}."
    )


def _from_start(
    rows: DelimitedRows | list[Row], top: Top, read: Callable[[NDArray[np.int64], str], Piece | None]
) -> Iterator[Row | Piece]:
    start = top.body[0][0]
    return (
        rows.in_blocks(start, read)
        if isinstance(rows, DelimitedRows)
        else (row for row in rows if row[0] >= start)
    )


def _room_for(rows: DelimitedRows | list[Row], top: Top, width: int) -> NDArray[np.float64]:
    """An array for the numbers. The cells are counted before any is read, as a sheet's have been already."""
    most = len(rows.lines if isinstance(rows, DelimitedRows) else rows)
    if isinstance(rows, DelimitedRows) and most * width > LIMITS["cells"]:
        filled = (
            line for line in rows.lines.between(top.body[0][0] - 1, most) if line.strip(rows.delimiter + " ")
        )
        check_limit("cells", width * sum(not line.startswith("# ") for line in filled))
    return np.empty((min(most, LIMITS["cells"] // width), width))


def _without_marks(text: str, lines: int, delimiter: str, width: int) -> Literal[True] | None:
    """True if no cell on these lines can show a decimal mark."""
    commas = (width - 1) * lines * (delimiter == ",")
    # Where commas separate the cells, only a quoted cell can hold one.
    return ("." not in text and ((commas and '"' not in text) or text.count(",") == commas)) or None


def _label_column(rows: Iterable[Row], top: Top, columns: Columns, reading: Reading) -> int | None:
    """A file to be scored often keeps the label column, with nothing in it."""
    label = columns.label
    if label is None or reading.like is None:
        return label
    written = (cells[label] for line, cells in rows if line >= top.body[0][0] and label < len(cells))
    if all(is_missing_label(cell, top.declared_values(label), reading.like) for cell in written):
        reading.notes.append(f"There are no labels in {top.place(label)}.")
        return None
    return label


def _gather(
    body: Iterable[Row | Block],
    values: NDArray[np.float64],
    numbers: NumberReader,
    label: int | None,
    advice: Callable[[int], tuple[str, bool]],
    top: Top,
    reading: Reading,
) -> tuple[NDArray[np.float64], NDArray[np.int64], list[str], NDArray[np.int64]]:
    """The numbers, the line and the label of each row that can be used, as `read_labels` takes them."""
    lines, codes = (np.empty(len(values), np.int64) for _ in range(2))
    labels, count = list[str](), 0
    declared = None if label is None else top.declared_values(label)
    is_missing = cache(lambda cell: is_missing_label(cell, declared, reading.like))

    def drop(line: int, column: int, fault: str) -> None:
        text, others_remain = advice(column)
        reading.drop_row(f"line {line}, {top.place(column)}: {fault}", text, others_remain=others_remain)

    for piece in body:
        if isinstance(piece, Block):
            check_limit("cells", (end := count + len(piece.lines)) * values.shape[1])
            np.concatenate(piece.values, out=values[count:end])
            if label is not None:
                codes[count:end] = piece.codes + len(labels)
            lines[count:end], count = piece.lines, end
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
                drop(
                    line,
                    label,
                    _fault(UNCALCULATED) if cells[label] == UNCALCULATED else "the label is missing",
                )
                continue
            labels.append(cells[label])
        check_limit("cells", (count + 1) * len(found))
        values[count], lines[count], codes[count] = found, line, len(labels) - 1
        count += 1
    numbers.finish()
    reading.account_for_rows(count)
    return values[:count], lines[:count], labels, codes[:count]


def _fault(cell: str) -> str:
    text = tidy(cell)
    if text == UNCALCULATED:
        return (
            "the value is missing, as its formula was never calculated. Recalculate the workbook, and save it"
        )
    if text in MISSING:
        return f"the value is missing ({quoted(text)})" if text else "the cell is empty"
    return f"{quoted(text)} is not a {'finite ' if INFINITE.fullmatch(text) else ''}number"

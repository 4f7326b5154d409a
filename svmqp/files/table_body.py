"""From a table's rows of cells, out of a text file or a workbook, to a Dataset.

Arrow's compiled reader takes a large text table a block of lines at a time, but only if every row of the
block is plain. So errors, notes and dropped rows do not depend on the size of the file.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from svmqp.data.tables import (
    MISSING,
    MISSING_LABELS,
    NO_NUMBER,
    UNCALCULATED,
    folded,
    listed,
    numeric_codes,
    quoted,
    tidy,
)
from svmqp.errors import InputError, keyword
from svmqp.files.categories import Categories
from svmqp.files.cells import INFINITE, NumberReader, Row, Stored, find_decimal, is_number, to_number
from svmqp.files.class_labels import is_missing_label, parse_labels
from svmqp.files.columns import Columns, adviser, check_identifiers, choose_columns
from svmqp.files.dataset import Dataset, Labels, Layout, Reading
from svmqp.files.delimited import DelimitedRows
from svmqp.files.header import TableHead, is_comment
from svmqp.files.source import LIMITS, check_limit

_SUMMARY_WORDS = {"total", "totals", "totaux", "grand total", "total général", "sum", "somme"}
_SUMMARY_WORDS |= {"mean", "average", "moyenne"}
Piece = TypeVar("Piece")


@dataclass(frozen=True, eq=False)
class Block:
    lines: NDArray[np.int64]
    values: list[NDArray[np.float64]]  # in consecutive parts
    labels: list[str]  # each once
    codes: NDArray[np.int32]  # each row's position among them


def read_table(rows: DelimitedRows | list[Row], head: TableHead, reading: Reading) -> Dataset:
    """`rows` is gone through several times."""
    columns = choose_columns(head, reading)
    label, count = _label_column(rows, head, columns, reading), len(columns.features)
    target, class_column = (label, None) if reading.regression else (None, label)
    targets = [] if target is None else [target, *columns.more_targets]
    others = {columns.weight, *columns.aside.values()}
    numeric = [*columns.features, *targets, *(column for column in range(head.width) if column in others)]
    delimiter = rows.delimiter if isinstance(rows, DelimitedRows) else ""
    room = _room_for(rows, head, len(numeric))

    def first_pass() -> Iterator[Row]:
        quiet = replace(reading, drop_missing=True, notes=[])
        below = (row for row in rows if row[0] >= head.body[0][0])
        return (row for row in _data_rows(below, head, set(columns.blank), quiet) if isinstance(row, tuple))

    categories = Categories(first_pass, head, columns, reading)
    plain = [column for column in numeric if column not in categories.met]
    unmarked = _from_start(rows, head, lambda at, part: _without_marks(part, len(at), delimiter, head.width))
    decimal = find_decimal((row for row in unmarked if row is not True), plain, delimiter, reading)
    read_block = partial(
        _read_block,
        head,
        delimiter,
        numeric,
        class_column,
        columns.blank,
        decimal,
        numeric_codes(reading.missing),
    )
    pieces = _from_start(rows, head, (lambda at, part: None) if categories.met else read_block)
    body = _without_summary(_data_rows(pieces, head, set(columns.blank), reading), rows, head, reading)
    numbers = NumberReader(
        numeric,
        decimal,
        delimiter,
        reading,
        filled=columns.features if reading.fills else (),
        coded=[column for column in plain if column != columns.weight],
    )
    used = plain if class_column is None else [*plain, class_column]
    advice = adviser(used, columns, head, reading, categories.refused)
    values, lines, labels, codes = _gather(
        body, room, numbers, categories, columns, class_column, advice, head, reading
    )
    X, weights = np.ascontiguousarray(values[:, :count]), None
    if columns.weight is not None:
        weights = values[:, numeric.index(columns.weight)].copy()
        if (negative := np.flatnonzero(weights < 0)).size:
            place = f"line {lines[negative[0]]}, {head.place(columns.weight)}"
            raise InputError(f"{place}: the weight {weights[negative[0]]:g} is negative.")
    for column, own in zip(numeric, values.T, strict=True):
        if head.declared_values(column):
            filled = ~np.isnan(own)
            _require_declared_feature(own[filled], lines[filled], column, categories, head)
    if class_column is not None and head.declared is not None:
        _require_declared(labels, codes, lines, class_column, head)
    y, classes = (
        (None, ())
        if class_column is None
        else parse_labels(labels, reading, codes, head.declared_values(class_column))
    )
    encoder = categories.put_in_order(X)
    if reading.like is None or not (head.names and reading.like.feature_names):
        check_identifiers(
            np.where(encoder.is_category, np.nan, X) if categories.met else X, columns.features, head, reading
        )
    layout = Layout(
        feature_count=count,
        feature_names=tuple(map(head.name, columns.features)) if head.names else None,
        label_name=head.name(label) if head.names and label is not None else None,
        classes=classes,
        roles=columns.roles,
        decimal=decimal,
        regression=reading.regression,
        more_targets=tuple(head.name(column) if head.names else "" for column in columns.more_targets),
    )
    if targets:
        y = (values[:, count : count + len(targets)] if columns.more_targets else values[:, count]).copy()
    aside = {key: values[:, numeric.index(column)].copy() for key, column in columns.aside.items()}
    groups = None if columns.groups is None else _groups(rows, lines, columns.groups, head)
    return reading.dataset(X, y, weights, lines, layout, encoder, aside, groups)


def _groups(rows: Iterable[Row], lines: NDArray[np.int64], column: int, head: TableHead) -> Labels:
    """The column's cells on the lines that are kept. They are read as labels are, so they may be words."""
    kept, declared = set(lines.tolist()), head.declared_values(column)
    cells = {line: row[column] for line, row in rows if line in kept}
    for line, cell in cells.items():
        if is_missing_label(cell, declared, None):
            raise InputError(f"line {line}, {head.place(column)}: the group is missing.")
    return parse_labels(list(cells.values()), Reading(), declared=declared)[0]


def _label_column(rows: Iterable[Row], head: TableHead, columns: Columns, reading: Reading) -> int | None:
    """A file to be scored often keeps the label column, with nothing in it."""
    label = columns.label
    if label is None or reading.like is None:
        return label
    written = (cells[label] for line, cells in rows if line >= head.body[0][0] and label < len(cells))
    if all(is_missing_label(cell, head.declared_values(label), reading.like) for cell in written):
        reading.notes.append(f"There are no labels in {head.place(label)}.")
        return None
    return label


def _room_for(rows: DelimitedRows | list[Row], head: TableHead, width: int) -> NDArray[np.float64]:
    """An array for the numbers. The cells are counted before any is read, as a sheet's have been already."""
    most = len(rows.lines if isinstance(rows, DelimitedRows) else rows)
    if isinstance(rows, DelimitedRows) and most * width > LIMITS["cells"]:
        filled = (
            line for line in rows.lines.between(head.body[0][0] - 1, most) if line.strip(rows.delimiter + " ")
        )
        check_limit("cells", width * sum(not line.startswith("# ") for line in filled))
    return np.empty((min(most, LIMITS["cells"] // width), width))


def _from_start(
    rows: DelimitedRows | list[Row], head: TableHead, read: Callable[[NDArray[np.int64], str], Piece | None]
) -> Iterator[Row | Piece]:
    start = head.body[0][0]
    return (
        rows.in_blocks(start, read)
        if isinstance(rows, DelimitedRows)
        else (row for row in rows if row[0] >= start)
    )


def _without_marks(text: str, lines: int, delimiter: str, width: int) -> Literal[True] | None:
    """True if no cell on these lines can show a decimal mark."""
    commas = (width - 1) * lines * (delimiter == ",")
    # Where commas separate the cells, only a quoted cell can hold one.
    return ("." not in text and ((commas and '"' not in text) or text.count(",") == commas)) or None


def _read_block(
    head: TableHead,
    delimiter: str,
    numeric: list[int],
    label: int | None,
    blank: list[int],
    decimal: str | None,
    missing: list[float],
    lines: NDArray[np.int64],
    text: str,
) -> Block | None:
    """With its last two arguments, this is the `read` of `DelimitedRows.in_blocks`."""
    import pyarrow as pa
    from pyarrow import csv

    width = max(head.width, len(head.body[0][1]))
    types = dict.fromkeys(numeric, pa.float64()) | dict.fromkeys(
        [*blank, *range(head.width, width)], pa.null()
    )
    if label is not None:
        types[label] = pa.dictionary(pa.int32(), pa.string())
    if delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    if '"' in text and delimiter != " " and ' "' in text:
        return None  # Arrow sees no quote after a space
    try:
        table = csv.read_csv(
            pa.py_buffer(text.encode()),
            csv.ReadOptions(
                column_names=list(map(str, range(width))),
                block_size=max(1 << 20, 40 * len(text) // len(lines)),
            ),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types={str(column): kind for column, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=[""],
                decimal_point=decimal or ".",
            ),
        )
        # Not to_numpy, which imports pandas. An empty cell among the numbers raises here.
        batches = table.select(range(len(numeric))).to_batches()
        values = [np.asarray(batch.to_tensor()) for batch in batches if len(batch)]
    except (pa.ArrowException, ValueError):
        return None
    if len(table) != len(lines) or not all(np.isfinite(part).all() for part in values):
        return None
    if missing and any(np.isin(part, missing).any() for part in values):
        return None
    labels, codes = [], np.empty(0, np.int32)
    if label is not None:
        column = table[str(label)].combine_chunks()
        labels, codes = column.dictionary.to_pylist(), np.from_dlpack(column.indices).astype(np.int32)
    if any(tidy(cell) in MISSING_LABELS for cell in labels):
        return None
    return Block(lines[:-1], [*values[:-1], values[-1][:-1]], labels, codes[:-1])


def _data_rows(
    pieces: Iterable[Row | Block], head: TableHead, blank: set[int], reading: Reading
) -> Iterator[Row | Block]:
    """The rows of data, each with a cell for every column."""
    start, width = head.body[0][0], head.width
    needed = max((column + 1 for column in range(width) if column not in blank), default=0)
    guessing = head.declared is None
    header = head.names if guessing and head.names and not any(map(is_number, head.names)) else None
    for piece in pieces:
        if isinstance(piece, Block):
            yield piece
            continue
        line, cells = piece
        if guessing and "#" in cells[0] and _is_remark(cells, width):
            reading.notes.append("Skipped the comments, which begin with #.")
        elif header and cells[-1].strip() == header[-1] and list(map(tidy, cells)) == header:
            reading.notes.append("Skipped the header where it is repeated.")
        elif len(cells) < needed:
            advice = f"If it is a title, give {keyword('skip_lines', line)}. " if line == start else ""
            reading.drop_row(f"line {line} has only {len(cells)} of the table's {needed} cells", advice)
        else:
            if blank or len(cells) != width:
                _refuse_stray_cells(line, cells, [*blank, *range(width, len(cells))], head)
            yield line, cells


def _is_remark(cells: list[str], width: int) -> bool:
    """A row with the table's width may instead start with an identifier, #12, or with Excel's #NV."""
    if not is_comment(cells) or len(cells) != width:
        return is_comment(cells)
    prose = cells[0].lstrip().startswith("# ") or (" " in cells[0].strip() and not "".join(cells[1:]).strip())
    return prose and not any(map(is_number, cells))


def _refuse_stray_cells(line: int, cells: list[str], outside: list[int], head: TableHead) -> None:
    for column in outside:
        if column < len(cells) and cells[column].strip():
            advice = f"Check {keyword('delimiter')}, and quote cells that contain it."
            if column < head.width:
                advice = f"{keyword('ignore', head.choice(column))} leaves that column out."
            raise InputError(
                f"line {line}, column {column + 1}: {quoted(cells[column])} is outside the table's columns. "
                + advice
            )


def _without_summary(
    body: Iterator[Row | Block], rows: Iterable[Row], head: TableHead, reading: Reading
) -> Iterator[Row | Block]:
    """Hold back a last row of totals, which would otherwise pass for a sample."""
    last, count = next(body, None), 1
    for piece in body:
        assert last is not None
        yield last
        last, count = piece, count + (len(last.lines) if isinstance(last, Block) else 1)
    possible = count > 2 and reading.like is None and head.declared is None
    if isinstance(last, tuple) and possible and (words := _summary_words(last[1])):
        above = (cells for line, cells in rows if head.body[0][0] <= line < last[0] and len(cells) > 1)
        if words.difference(*map(_summary_words, above)):  # a word that comes twice is a class
            reading.drop_row(f"line {last[0]} looks like a row of totals, not a sample")
            return
    if last is not None:
        yield last


def _summary_words(cells: list[str]) -> set[str]:
    return {cells[0].strip(" :").lower(), cells[-1].strip(" :").lower()} & _SUMMARY_WORDS


def _gather(
    body: Iterable[Row | Block],
    values: NDArray[np.float64],
    numbers: NumberReader,
    categories: Categories,
    columns: Columns,
    label: int | None,
    advice: Callable[[int], tuple[str, bool]],
    head: TableHead,
    reading: Reading,
) -> tuple[NDArray[np.float64], NDArray[np.int64], list[str], NDArray[np.int64]]:
    """The numbers, the line and the label of each row that can be used, as `parse_labels` takes them."""
    lines, codes = (np.empty(len(values), np.int64) for _ in range(2))
    labels, count = list[str](), 0
    declared = None if label is None else head.declared_values(label)
    is_missing = cache(lambda cell: is_missing_label(cell, declared, reading.like))

    def drop(line: int, column: int, fault: str, *, is_gap: bool = False) -> None:
        text, others_remain = advice(column)
        if is_gap and others_remain and not reading.drop_missing:
            how = "A model that was trained with " if reading.like else ""
            text += f"{how}{keyword('impute', True)} fills such cells. "
        reading.drop_row(f"line {line}, {head.place(column)}: {fault}", text, others_remain=others_remain)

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
        numbered = list(cells) if categories.met else cells
        for column in categories.met:
            if (number := categories.number(column, cells[column])) is not None:
                numbered[column] = Stored(number)
            elif cells[column] != UNCALCULATED:
                numbered[column] = ""
        found = numbers.read(line, numbered)
        if isinstance(found, int):
            cell = numbered[found]
            is_gap = is_number(cell) or folded(cell) in NO_NUMBER.union(map(folded, reading.missing))
            drop(
                line, found, _fault(cells[found], is_gap=is_gap), is_gap=is_gap and found in columns.features
            )
            continue
        if label is not None:
            if "\n" in cells[label].strip():
                raise InputError(f"line {line}, {head.place(label)}: the label runs over several lines.")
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


def _fault(cell: str, *, is_gap: bool = False) -> str:
    text = tidy(cell)
    if text == UNCALCULATED:
        return (
            "the value is missing, as its formula was never calculated. Recalculate the workbook, and save it"
        )
    if is_gap or text in MISSING:
        return f"the value is missing ({quoted(text)})" if text else "the cell is empty"
    return f"{quoted(text)} is not a {'finite ' if INFINITE.fullmatch(text) else ''}number"


def _require_declared_feature(
    values: NDArray[np.float64],
    lines: NDArray[np.int64],
    column: int,
    categories: Categories,
    head: TableHead,
) -> None:
    """`values` are the categories' numbers, or else numbers that are declared, as in {0,1}."""
    if column in categories.met:
        _require_declared(list(categories.met[column]), values.astype(np.int64), lines, column, head)
        return
    allowed = [to_number(text, ".") for text in head.declared_values(column) or ()]
    if (wrong := np.flatnonzero(~np.isin(values, np.array(allowed, float)))).size:
        raise _undeclared(f"{values[wrong[0]]:.15g}", lines[wrong[0]], column, head)


def _require_declared(
    labels: list[str], codes: NDArray[np.int64], lines: NDArray[np.int64], column: int, head: TableHead
) -> None:
    declared = head.declared_values(column)
    allowed = set(declared or ())
    if len(allowed) < len(declared or ()):
        raise InputError(f"{head.place(column)} declares a value twice, or two that differ only in spaces.")
    is_allowed = cache(
        lambda cell: is_number(cell) if declared is None else not allowed or tidy(cell) in allowed
    )
    if (wrong := np.flatnonzero(~np.array(list(map(is_allowed, labels)), bool)[codes])).size:
        raise _undeclared(labels[codes[wrong[0]]], lines[wrong[0]], column, head)


def _undeclared(cell: str, line: int, column: int, head: TableHead) -> InputError:
    declared = listed(head.declared_values(column) or []) or "numbers"
    return InputError(
        f"line {line}, {head.place(column)}: {quoted(tidy(cell))} is not among the values that the header "
        f"declares: {declared}."
    )

"""The top of a table: which rows are titles, which is the header, and where the data begin."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from svmqp.errors import InputError, keyword
from svmqp.files.cells import Row, any_number, folded, quoted
from svmqp.files.first_rows import FirstRows
from svmqp.files.reading import Column, Reading

_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # as pandas and readr save a column that had none
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")


@dataclass(frozen=True)
class Top:
    """What the first rows show. Columns count from 0; `body` is the first rows of data.

    A file that declares its columns needs no guesses. `declared` then has the values that each column of text
    may hold, or an empty list if it may hold any. Its other columns hold numbers.
    """

    width: int
    names: list[str] | None
    body: list[Row] = field(default_factory=list)
    blank: list[int] = field(default_factory=list)
    index: list[int] = field(default_factory=list)
    declared: dict[int, list[str]] | None = None

    def name(self, column: int) -> str:
        return (self.names[column] if self.names else "") or f"column {column + 1}"

    def choice(self, column: int, *, by_name: bool = False) -> Column:
        """What to give a keyword so that it means this column. A number may be another column's name."""
        names = list(map(folded, self.names or ()))
        unique = bool(names and names[column]) and names.count(names[column]) == 1
        return self.name(column) if unique and (by_name or str(column + 1) in names) else column + 1

    def values(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.body if column < len(cells)]

    def declared_values(self, column: int) -> list[str] | None:
        return (self.declared or {}).get(column)

    def place(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")


def read_top(rows: Iterable[Row], delimiter: str, reading: Reading) -> Top:
    sample = FirstRows(rows)
    position = sample.find_header(reading)
    start = sample.count_titles() if position is None else position + 1
    if delimiter == "," and reading.delimiter is None:
        _refuse_split_decimals(sample, start, reading)
    names = None if position is None else sample.names(position, delimiter)
    titles, body = sample.rows[: start if position is None else position], sample.rows[start:]
    if not body:
        raise InputError("there are no rows of data.")
    if titles:
        lines = f"line {titles[0][0]}" if len(titles) == 1 else f"lines {titles[0][0]} to {titles[-1][0]}"
        reading.notes.append(f"Skipped {lines} above the table, as a title.")
    width = len(names) if names else sample.width
    filled = {column for _, cells in body for column, cell in enumerate(cells) if cell.strip()}
    blank = [
        column
        for column in range(width)
        if column not in filled and _NO_NAME.fullmatch(names[column] if names else "")
    ]
    return Top(width, names, body, blank, _index_columns(names or [], body, blank))


def _refuse_split_decimals(sample: FirstRows, start: int, reading: Reading) -> None:
    """1,5 and 2,25 may be one column: under a single name, or for a model of one such feature."""
    pairs = [cells for _, cells in sample.rows[start:] if len(cells) == 2]
    if not pairs or sample.width > 2 or not all(second.isdigit() for _, second in pairs):
        return
    if start:
        suspect = len(sample.rows[start - 1][1]) == 1
    else:
        suspect = reading.like is not None and (reading.like.feature_count, reading.like.decimal) == (1, ",")
    if suspect:
        raise InputError(
            "this could be two columns, or one column with decimal commas. "
            f"Give {keyword('delimiter', 'comma')} for two, or {keyword('delimiter', 'semicolon')} for one."
        )


def _index_columns(names: list[str], body: list[Row], blank: list[int]) -> list[int]:
    """The leading columns with no name of their own, where pandas and R put their row labels."""
    index = []
    for column, name in enumerate(names):
        if column in blank:
            continue
        values = [any_number(cells[column]) for _, cells in body if column < len(cells)]
        if not _INDEX_NAME.fullmatch(name) or any(value and not value.is_integer() for value in values):
            break
        index.append(column)
    return index

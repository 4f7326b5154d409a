"""The head of a table: which rows are titles, which is the header, and where the data begin."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from svmqp.data.tables import MISSING, folded, quoted, tidy
from svmqp.errors import InputError, keyword
from svmqp.files.cells import Row, any_number, is_number, is_word
from svmqp.files.dataset import Column, Reading
from svmqp.files.source import check_limit

_GAPS = set(map(str.casefold, MISSING))
_SAMPLE_ROWS = 300
_SAMPLE_CELLS = 20_000
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # as pandas and readr save a column that had none
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")


@dataclass(frozen=True)
class TableHead:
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


def read_head(rows: Iterable[Row], delimiter: str, reading: Reading) -> TableHead:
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
    return TableHead(width, names, body, blank, _index_columns(names or [], body, blank))


def _refuse_split_decimals(sample: "FirstRows", start: int, reading: Reading) -> None:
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


def is_comment(cells: list[str]) -> bool:
    first = cells[0].lstrip()
    return first.startswith("#") and first not in MISSING


class FirstRows:
    """The first rows, and the shape of the data as the later of them show it."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows: list[Row] = []
        size = 0
        for row in rows:
            check_limit("columns", len(row[1]), f"line {row[0]}")
            self.rows.append(row)
            size += len(row[1])
            if len(self.rows) >= _SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(self.rows) >= 12):
                break
        if not self.rows:
            raise InputError("there are no rows of data.")
        uncommented = [cells for _, cells in self.rows if not is_comment(cells)] or [self.rows[-1][1]]
        numbered = [cells for cells in uncommented if any(map(is_number, cells))] or uncommented
        later = numbered[len(numbered) // 3 :] if len(numbered) > 2 else numbered
        self.width = Counter(map(len, later)).most_common(1)[0][0]
        later = [cells for cells in later if len(cells) == self.width]
        self.columns = {
            column: values
            for column in range(self.width)
            if (values := [cells[column] for cells in later if folded(cells[column]) not in _GAPS])
        }
        self.numeric = [
            column
            for column, values in self.columns.items()
            if 2 * sum(map(is_number, values)) >= len(values)
        ]
        self.textual = [column for column in self.columns if column not in self.numeric]

    def _in_numeric(self, cells: list[str]) -> list[str]:
        return [cells[column] for column in self.numeric if column < len(cells)]

    def _is_data(self, cells: list[str]) -> bool:
        numbers = sum(map(is_number, self._in_numeric(cells)))
        return not is_comment(cells) and 2 * numbers > len(self.numeric) and len(cells) > self.width // 2

    def _recurs(self, position: int, column: int) -> bool:
        """Whether this cell's text comes again in the data below, as a label would and a name would not."""
        own = self.rows[position][1]
        if column >= len(own) or not own[column].strip():
            return False
        text = folded(own[column])
        below = (cells for _, cells in self.rows[position + 1 :] if column < len(cells))
        return any(folded(cells[column]) == text and self._is_data(cells) for cells in below)

    def _is_header(self, position: int) -> bool:
        cells = self.rows[position][1]
        filled = sum(bool(cell.strip()) for cell in cells)
        if not self.numeric:
            return len(cells) == self.width and not any(map(is_number, cells))
        if 2 * filled <= len(self.columns) and not (filled == 1 and len(cells) == 2 and not cells[0].strip()):
            return False
        written = [cell for cell in self._in_numeric(cells) if cell.strip()]
        telling = [*self.textual, *(column for column, cell in enumerate(cells) if is_number(cell))]
        if len(cells) == self.width and any(self._recurs(position, column) for column in telling):
            return False
        return 2 * sum(map(is_word, written)) > len(written)

    def find_header(self, reading: Reading) -> int | None:
        """The header's position among the rows, if there is a header."""
        if reading.header is False:
            return None
        first = next((at for at, (_, cells) in enumerate(self.rows) if self._is_data(cells)), len(self.rows))
        known = set(map(folded, reading.like.feature_names or ())) if reading.like else set()
        for position, (_, cells) in enumerate(self.rows[: first + 1]):
            if known and known <= set(map(folded, cells)):
                if position == first:
                    reading.notes.append("Took the first row of numbers as a header: they name the features.")
                return position
        if (
            not self.numeric
            and self.width > 1
            and reading.header is None
            and self._starts_with_categories(reading)
        ):
            return None
        candidates = [position for position in range(first) if self._is_header(position)]
        if candidates:
            position = max(candidates, key=self._merit)
            if self._merit(position)[0] or not is_comment(self.rows[position][1]):
                return position
        position = self.count_titles()
        if position == len(self.rows):
            return None
        if reading.header or self._is_from_pandas(position):
            return position
        if self._may_be_header(position):
            raise _header_or_data(self.rows[position][0])
        return None

    def _starts_with_categories(self, reading: Reading) -> bool:
        """In a table of words alone, the values of a row come again in their columns, and names do not."""
        full = [row for row in self.rows[self.count_titles() :] if len(row[1]) == self.width]
        if not full:
            return False
        (line, first), below = full[0], [list(map(folded, cells)) for _, cells in full[1:]]
        names = list(map(folded, first))
        trained = (
            {folded(text) for own in reading.encoder.categories for text in own} if reading.encoder else set()
        )
        others = [cells for cells in below if cells != names]  # a header may be repeated
        known = sum(
            name in trained or any(cells[at] == name for cells in others)
            for at, name in enumerate(names)
            if name
        )
        if 0 < 2 * known <= self.width:
            raise _header_or_data(line)
        return known > 0

    def _is_from_pandas(self, position: int) -> bool:
        """A frame made from an array: an unnamed index, the columns 0, 1, 2 ..., then any with names."""
        index, *names = self.rows[position][1]
        numbered = list(takewhile(str.isdigit, names))
        counts = len(numbered) > 1 and _counts_from(0, numbered) and all(map(is_word, names[len(numbered) :]))
        return counts and not index and 0 in self.columns

    def _unmarked(self, position: int) -> list[str]:
        """A row's cells without the "# " that numpy.savetxt puts before a header."""
        first, *rest = self.rows[position][1]
        if first.strip() == "#" and len(rest) == self.width:
            return rest
        return [first.removeprefix("# "), *rest]

    def _merit(self, position: int) -> tuple[bool, bool, int, int]:
        cells = self._unmarked(position)
        filled = sum(bool(cell.strip()) for cell in cells)
        uncommented = not is_comment(self.rows[position][1])
        fits = len(cells) == self.width or (uncommented and filled >= len(self.columns) - 1)
        return fits, uncommented, -abs(len(cells) - self.width), filled

    def count_titles(self) -> int:
        """How many rows at the top are comments, or a lone piece of text that cannot be a row of data."""
        for position, (_, cells) in enumerate(self.rows):
            filled = [column for column, cell in enumerate(cells) if cell.strip()]
            if is_comment(cells) and not (len(cells) == self.width and self._is_data(["", *cells[1:]])):
                continue
            lone = len(filled) == 1 and len(self.columns) > 1 and is_word(cells[filled[0]])
            if not lone or self._recurs(position, filled[0]):
                return position
        return len(self.rows)

    def _may_be_header(self, position: int) -> bool:
        """Whether a row with numbers in it could be naming the columns: years, wavelengths, 0, 1, 2 ..."""
        cells = self.rows[position][1]
        below = [other for _, other in self.rows[position + 1 :] if len(other) == self.width]
        if not below or len(cells) != self.width:
            return False
        if len(cells) > 2 and _counts_from(0, cells) and cells not in below:
            return True
        numbers = self._numbers(cells)
        if numbers and any(map(is_word, self._in_numeric(cells))):
            return True
        if _stands_out(numbers, [self._numbers(other) for other in below]):
            return True
        ordered = _is_ordered(numbers) and (numbers[0] < numbers[1] or len(numbers) > 4)
        return ordered and any(self._is_odd_label(position, column) for column in self.textual)

    def _numbers(self, cells: list[str]) -> list[float]:
        return [value for value in map(any_number, self._in_numeric(cells)) if value is not None]

    def _is_odd_label(self, position: int, column: int) -> bool:
        values = self.columns[column]
        repeating = len(values) > 2 and 2 * len(set(values)) <= len(values) + 1
        missing = tidy(self.rows[position][1][column]) in MISSING
        return repeating and not missing and not self._recurs(position, column)

    def names(self, position: int, delimiter: str) -> list[str]:
        """One name for each column of the data."""
        names = [tidy(cell) for cell in self._unmarked(position)]
        body = [cells for _, cells in self.rows[position + 1 :]]
        if not body or len(names) == self.width or any(len(cells) == len(names) for cells in body):
            return names
        if not any(names[self.width :]) and len(names) > max(self.columns, default=0):
            return (names + [""] * self.width)[: self.width]
        if len(names) == self.width - 1 and _are_row_names([cells[0] for cells in body], delimiter):
            return ["", *names]
        line = self.rows[position][0]
        raise InputError(
            f"line {line} has {len(names)} names, but the rows below have {self.width} cells. Check "
            f"{keyword('delimiter')}, and quote cells that contain it. "
            f"If the line is a title, give {keyword('skip_lines', line)}."
        )


def _header_or_data(line: int) -> InputError:
    return InputError(
        f"line {line} could be a header or a row of data. "
        f"Give {keyword('header', True)} or {keyword('header', False)}."
    )


def _stands_out(numbers: list[float], below: list[list[float]]) -> bool:
    """Whether the numbers are in order, and too regular or too large to be like the rows below."""
    others = [value for row in below for value in row]
    if _is_progression(numbers) and not any(map(_is_progression, below)):
        whole_among_fractions = all(map(float.is_integer, numbers)) and not all(map(float.is_integer, others))
        if len(numbers) >= 5 or whole_among_fractions:
            return True
    if len(numbers) < 3 or not _is_ordered(numbers):
        return False
    dwarfs = min(map(abs, numbers)) > 10 * max(map(abs, others), default=0)
    return dwarfs or (len(numbers) >= 8 and not any(map(_is_ordered, below)))


def _is_ordered(numbers: list[float]) -> bool:
    return len(numbers) > 1 and (
        all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))
    )


def _is_progression(numbers: list[float]) -> bool:
    steps = {round(b - a, 9) for a, b in pairwise(numbers)}
    return len(numbers) >= 3 and len(steps) == 1 and 0 not in steps


def _counts_from(first: int, cells: list[str]) -> bool:
    return cells == [str(first + count) for count in range(len(cells))]


def _are_row_names(values: list[str], delimiter: str) -> bool:
    """R's write.table gives its column of row names no header cell."""
    if delimiter == ",":  # The extra cell could be half of a number with a decimal comma.
        return len(values) > 2 and _counts_from(1, values)
    return len(set(values)) == len(values) and all(value.isdigit() or is_word(value) for value in values)

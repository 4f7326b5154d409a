"""What the text of a cell means: a number under some decimal mark, a missing value, or a name.

What 1,234 means is never guessed. `inert` keeps a spreadsheet from giving our text a meaning.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence

from svmqp.data.tables import MISSING, NO_NUMBER, folded, numeric_codes, quoted, tidy
from svmqp.errors import InputError, keyword
from svmqp.files.dataset import Reading

Row = tuple[int, list[str]]
"""A line number, counted from 1, and the cells on that line."""

OTHER_MARK = {".": ",", ",": "."}
INFINITE = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
_MARK_NAMES = {".": "point", ",": "comma"}
# A spreadsheet may split cells at another mark than ours, so a formula could start after any of them.
# Numbers that end at a closing bracket, as in (1, -2), are none.
_FORMULA = re.compile(r"""(^|[,;](?![-+0-9.,;/ ]*[)\]]))(?=[\s"]*[-=+@－＝＋＠])""")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?", re.ASCII)


class Stored(str):
    """A number that a workbook holds as a number, so that its point is a decimal point beyond doubt."""


def _number_pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[ '’{OTHER_MARK[decimal]}])\d{{3}}(?:(?P=group)\d{{3}})*"
    ungrouped = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{ungrouped}|{grouped}(?:[{decimal}]\d+)?)", re.ASCII)


_NUMBER = {mark: _number_pattern(mark) for mark in OTHER_MARK}


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value under this decimal mark, or None if it is not a finite number."""
    if isinstance(cell, Stored):
        decimal = "."
    match = _NUMBER[decimal].fullmatch(cell) or _NUMBER[decimal].fullmatch(tidy(cell).replace("−", "-"))
    if match is None:
        return None
    text = match[0]
    if match["group"]:
        text = text.replace(match["group"], "")
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def any_number(cell: str) -> float | None:
    """The cell's value under whichever decimal mark fits: enough to tell numbers from text."""
    value = to_number(cell, ".")
    return to_number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    return any_number(cell) is not None


def is_word(cell: str) -> bool:
    """Whether the cell holds text that is neither a number nor a stand-in for one."""
    text = tidy(cell)
    return not (
        text in MISSING or text.casefold() in NO_NUMBER or is_number(text) or INFINITE.fullmatch(text)
    )


def _ambiguous(line: int, column: int, cell: str) -> InputError:
    return InputError(
        f"line {line}, column {column + 1}: {quoted(cell)} could have a decimal mark or a thousands "
        f"separator. Give {keyword('decimal', 'comma')} or {keyword('decimal', 'point')}."
    )


def find_decimal(rows: Iterable[Row], columns: Sequence[int], delimiter: str, reading: Reading) -> str | None:
    """The mark shown by the first cell that can be read in one way only; None if nothing shows one."""
    if reading.decimal:
        return reading.decimal
    trained = reading.like.decimal if reading.like else None
    # Semicolons and decimal commas come from countries where 1.234 may well be a thousand and more.
    points_may_group = delimiter == ";" or trained == ","
    doubt = None
    for line, cells in rows:
        joined = "".join(cells)
        if "." not in joined and "," not in joined:
            continue
        for column in columns:
            cell = cells[column] if column < len(cells) else ""
            if isinstance(cell, Stored) or ("." not in cell and "," not in cell):
                continue
            marks = [mark for mark in OTHER_MARK if to_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            if marks and doubt is None and ("," in cell or points_may_group):
                doubt = (line, column, cell)
    if doubt is None:
        return None
    if trained and trained in doubt[2]:
        return trained
    raise _ambiguous(*doubt)


class NumberReader:
    """Turns the cells of the given columns into floats, row by row.

    A missing cell is NaN in the columns that are `filled` later. Those that are `coded` may mark one with a
    value of `reading.missing`.
    """

    def __init__(
        self,
        columns: Sequence[int],
        decimal: str | None,
        delimiter: str,
        reading: Reading,
        *,
        filled: Collection[int],
        coded: Collection[int],
    ) -> None:
        self._filled, self._coded = set(filled), set(coded)
        self._codes, self._gaps = (
            set(numeric_codes(reading.missing)),
            NO_NUMBER | set(map(folded, reading.missing)),
        )
        self._columns = columns
        self._decimal = decimal or "."
        self._other = OTHER_MARK[self._decimal]
        self._grouping_is_certain = reading.decimal is not None or self._other == delimiter
        self._doubt: InputError | None = None
        self._grouped: str | None = None
        self._notes = reading.notes

    def read(self, line: int, cells: list[str]) -> list[float] | int:
        """The row's numbers, or the first column that does not hold one."""
        chosen = [cells[column] for column in self._columns]
        joined = "".join(chosen)
        # float() is several times faster than to_number, but also takes 1_000, nan and inf.
        if self._other not in joined and "_" not in joined:
            pointed = [cell.replace(",", ".") for cell in chosen] if self._decimal == "," else chosen
            try:
                values = list(map(float, pointed))
            except ValueError:
                pass
            else:
                if math.isfinite(sum(values)) and not (self._codes and self._codes.intersection(values)):
                    return values
        values = []
        for column, cell in zip(self._columns, chosen, strict=True):
            value = self._read_cell(line, column, cell)
            if value in self._codes and column in self._coded:
                value, cell = None, ""
            if value is None and column in self._filled and folded(cell) in self._gaps:
                value = math.nan
            if value is None:
                return column
            values.append(value)
        return values

    def _read_cell(self, line: int, column: int, cell: str) -> float | None:
        value = to_number(cell, self._decimal)
        if isinstance(cell, Stored):
            return value
        if value is not None and self._grouped is None and (" " in tidy(cell) or self._other in cell):
            self._grouped = f"{quoted(tidy(cell))} on line {line} is {value:.15g}"
        if "." not in cell and "," not in cell:
            return value
        rival = to_number(cell, self._other)
        if value is None and rival is not None:
            raise InputError(
                f"line {line}, column {column + 1}: {quoted(tidy(cell))} does not fit the decimal "
                f"{_MARK_NAMES[self._decimal]} that the file is read with. Write every number with the "
                f"same mark, which {keyword('decimal')} can name."
            )
        if value is not None and self._other in cell:
            self._grouping_is_certain |= rival is None
            self._doubt = self._doubt or _ambiguous(line, column, cell)
        return value

    def finish(self) -> None:
        """Refuse a 1.234 among decimal commas, unless some cell such as 1.234,5 showed what it means."""
        if self._doubt and not self._grouping_is_certain:
            raise self._doubt
        if self._grouped:
            self._notes.append(f"Read digits in groups as thousands: {self._grouped}.")


def inert(text: str, *, fractions: bool = False) -> str:
    """The text, with an apostrophe wherever a spreadsheet would see the start of a formula.

    With `fractions`, 1/2 gets one too, or it would become a date. Control characters are spelled out, as the
    CSV may go to a terminal.
    """
    if fractions and re.fullmatch(r"\s*\d\d?/\d+\s*", text):
        text = f"'{text}"
    elif not _PLAIN_NUMBER.fullmatch(text):
        text = _FORMULA.sub(r"\1'", text)
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)

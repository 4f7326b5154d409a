"""From lines of text to rows of cells, with the delimiter that makes numbers of them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from svmqp.errors import InputError
from svmqp.files.cells import Row, is_number
from svmqp.files.reading import DELIMITERS

_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2000
_DECIMAL_COMMA = re.compile(r"\d,\d")
_EXCEL_HINT = re.compile(r'"?sep=([^"])"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class DelimitedRows:
    """The rows that are not empty. They are split afresh on each pass, which keeps memory low."""

    lines: list[str]
    delimiter: str

    def __iter__(self) -> Iterator[Row]:
        reader = self._reader(self.lines, strict=False)
        done = 0
        try:
            for cells in reader:
                if reader.line_num > done + 1:
                    # A quote that is never closed would swallow the lines below it.
                    list(self._reader(self.lines[done : reader.line_num], strict=True))
                if "".join(cells).strip():
                    yield done + 1, cells
                done = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"line {done + 1}: a quote is not closed, or a cell is far too long ({error})."
            ) from None

    def _reader(self, lines: list[str], *, strict: bool) -> Any:
        spaced = self.delimiter == " "
        ended = ((line.replace("\t", " ").strip(" ") if spaced else line) + "\n" for line in lines)
        return csv.reader(ended, delimiter=self.delimiter, skipinitialspace=True, strict=strict)


def split_rows(lines: list[str], delimiter: str | None) -> DelimitedRows:
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        lines, delimiter = ["", *lines[1:]], delimiter or hint[1]
    return DelimitedRows(lines, delimiter or _find_delimiter(lines))


def _find_delimiter(lines: list[str]) -> str:
    """csv.Sniffer counts characters, and so takes the decimal commas of 1,5;2,3 for delimiters."""
    filled = (
        line[:_SAMPLE_CHARACTERS] for line in lines if line.strip(" \t,;") and not line.startswith("# ")
    )
    sample = list(islice(filled, _SAMPLE_LINES))
    fits = {delimiter: _fit(sample, delimiter) for delimiter in DELIMITERS.values()}
    commas_separate = fits[","][0] and not any(map(_DECIMAL_COMMA.search, sample)) and "," in sample[-1]
    if commas_separate or any(fits[delimiter][0] for delimiter in "\t;|"):
        del fits[" "]  # Spaces then pad cells or group thousands.
    best = max(fits, key=lambda delimiter: fits[delimiter][0])
    if not fits[best][0]:
        return _delimiter_without_numbers(sample)
    if best == "," and " " in fits:
        if fits[" "] == fits[","]:
            raise InputError(
                "the cells could be separated by commas, or by spaces with decimal commas. "
                "Give --delimiter comma or --delimiter space."
            )
        return max(", ", key=lambda delimiter: fits[delimiter])
    return best


def _fit(sample: list[str], delimiter: str) -> tuple[int, int, int]:
    """How well the delimiter does: numbers found, then rows of the usual width, then few other cells."""
    try:
        rows = [cells for line in sample for _, cells in DelimitedRows([line], delimiter)]
    except InputError:
        rows = []
    widths = Counter(map(len, rows))
    split = [cells for cells in rows if len(cells) > 1]
    if not split or (2 * len(split) < len(rows) and len(rows[-1]) == 1):
        return 0, 0, 0
    # Under commas, the "5 200" of 1,5 200,3 is no evidence of a number.
    numbers = sum(
        is_number(cell) and not (delimiter == "," and " " in cell.strip())
        for cells in split
        for cell in cells
    )
    return numbers, max(widths.values()), -sum(map(len, split))


def _delimiter_without_numbers(sample: list[str]) -> str:
    """One column, or nothing but text: choose so that the message that follows makes sense."""
    return next((mark for mark in "\t;|," if sample and mark in sample[-1]), ";")

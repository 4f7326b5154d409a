"""From lines of text to rows of cells, with the delimiter that makes numbers of them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError, keyword
from svmqp.files.cells import Row, is_number
from svmqp.files.dataset import DELIMITERS
from svmqp.files.source import Lines

if TYPE_CHECKING:
    from _csv import Reader

Block = TypeVar("Block")

_BLOCK_CHARACTERS = 4_000_000
_LARGE_CHARACTERS = 2_000_000  # below this, loading a compiled reader costs more than it saves
_LAST_LINES = 20  # totals and remarks stand here
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2000
_DECIMAL_COMMA = re.compile(r"\d,\d")
_EXCEL_HINT = re.compile(r'"?sep=([^"])"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class DelimitedRows:
    """The rows that are not empty. They are split afresh on each pass, which keeps memory low."""

    lines: Lines
    delimiter: str

    def __iter__(self) -> Iterator[Row]:
        return (row for row, _ in self._split(0) if "".join(row[1]).strip())

    def in_blocks(
        self, first: int, read: Callable[[NDArray[np.int64], str], Block | None]
    ) -> Iterator[Row | Block]:
        """The rows from line `first` on. Those of a large table are offered to `read` a block at a time.

        `read` gets the numbers of the filled lines, and the text. If it gives None, the text is split here.
        Otherwise its result stands for all but the last line, which shows that no quote was left open.
        """
        size, done = len(self.lines.text), first - 1
        step = max(100, _BLOCK_CHARACTERS * len(self.lines) // (size + 1))
        end = max(0, len(self.lines) - _LAST_LINES) if size > _LARGE_CHARACTERS else 0
        while done < len(self.lines):
            stop = min(done + step, end)
            numbers = done + 1 + np.flatnonzero(self.lines.lengths[done:stop])
            if len(numbers) > 1 and (block := read(numbers, self.lines.joined(done, stop))) is not None:
                yield block
                done = int(numbers[-1]) - 1
                continue
            for row, done in self._split(done):  # noqa: B020
                if "".join(row[1]).strip():
                    yield row
                if stop <= done < end:
                    break

    def _split(self, done: int) -> Iterator[tuple[Row, int]]:
        """Each row after the first `done` lines, and its last line."""
        skipped, reader = done, self._reader(done, len(self.lines), strict=False)
        try:
            for cells in reader:
                last = skipped + reader.line_num
                if last > done + 1:
                    # A quote that is never closed would swallow the lines below it.
                    list(self._reader(done, last, strict=True))
                yield (done + 1, cells), last
                done = last
        except csv.Error as error:
            raise InputError(
                f"line {done + 1}: a quote is not closed, or a cell is far too long ({error})."
            ) from None

    def _reader(self, start: int, stop: int, *, strict: bool) -> "Reader":
        spaced, lines = self.delimiter == " ", self.lines.between(start, stop)
        ended = ((line.replace("\t", " ").strip(" ") if spaced else line) + "\n" for line in lines)
        return csv.reader(ended, delimiter=self.delimiter, skipinitialspace=True, strict=strict)


def split_rows(lines: Lines, delimiter: str | None) -> DelimitedRows:
    if hint := _EXCEL_HINT.fullmatch(lines.joined(0, 1)):
        lines, delimiter = lines.blanking(1), delimiter or hint[1]
    return DelimitedRows(lines, delimiter or _find_delimiter(lines))


def _find_delimiter(lines: Lines) -> str:
    """csv.Sniffer counts characters, and so takes the decimal commas of 1,5;2,3 for delimiters."""
    filled = (
        line[:_SAMPLE_CHARACTERS] for line in lines if line.strip(" \t,;") and not line.startswith("# ")
    )
    sample = list(islice(filled, _SAMPLE_LINES))
    fits = {delimiter: _fit(sample, delimiter) for delimiter in DELIMITERS.values()}
    commas_separate = fits[","][0] and not any(map(_DECIMAL_COMMA.search, sample)) and "," in sample[-1]
    if commas_separate or any(fits[delimiter][0] for delimiter in "\t;|"):
        del fits[" "]  # Spaces then pad cells or group thousands.
    elif fits[" "][1] < fits[","][1] == len(sample) and not fits[","][0]:
        return ","  # between words, some of which hold a number, as "36 months" does
    best = max(fits, key=lambda delimiter: fits[delimiter][0])
    if not fits[best][0]:
        return _delimiter_without_numbers(sample)
    if best == "," and " " in fits:
        if fits[" "] == fits[","]:
            raise InputError(
                "the cells could be separated by commas, or by spaces with decimal commas. "
                f"Give {keyword('delimiter', 'comma')} or {keyword('delimiter', 'space')}."
            )
        return max(", ", key=lambda delimiter: fits[delimiter])
    return best


def _fit(sample: list[str], delimiter: str) -> tuple[int, int, int]:
    """How well the delimiter does: numbers found, then rows of the usual width, then few other cells."""
    try:
        rows = [cells for line in sample for _, cells in DelimitedRows(Lines(line), delimiter)]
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
    spaced = len(sample) > 1 and len({len(line.split()) for line in sample}) == 1
    return next((mark for mark in "\t;|," + " " * spaced if sample and mark in sample[-1]), ";")

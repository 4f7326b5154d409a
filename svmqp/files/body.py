"""Which rows below the header are data, and which are comments, totals or broken."""

from collections.abc import Iterable, Iterator

from svmqp.errors import InputError, keyword
from svmqp.files.cells import Row, is_number, quoted, tidy
from svmqp.files.compiled import Block
from svmqp.files.first_rows import is_comment
from svmqp.files.header import Top
from svmqp.files.reading import Reading

_SUMMARY_WORDS = {"total", "totals", "totaux", "grand total", "total général", "sum", "somme"}
_SUMMARY_WORDS |= {"mean", "average", "moyenne"}


def data_rows(
    pieces: Iterable[Row | Block], top: Top, blank: set[int], reading: Reading
) -> Iterator[Row | Block]:
    """The rows of data, each with a cell for every column."""
    start, width = top.body[0][0], top.width
    needed = max((column + 1 for column in range(width) if column not in blank), default=0)
    guessing = top.declared is None
    header = top.names if guessing and top.names and not any(map(is_number, top.names)) else None
    for piece in pieces:
        if isinstance(piece, Block):
            yield piece
            continue
        line, cells = piece
        if guessing and "#" in cells[0] and _is_remark(cells, width):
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


def without_summary(
    body: Iterator[Row | Block], rows: Iterable[Row], top: Top, reading: Reading
) -> Iterator[Row | Block]:
    """Hold back a last row of totals, which would otherwise pass for a sample."""
    last, count = next(body, None), 1
    for piece in body:
        assert last is not None
        yield last
        last, count = piece, count + (len(last.lines) if isinstance(last, Block) else 1)
    possible = count > 2 and reading.like is None and top.declared is None
    if isinstance(last, tuple) and possible and (words := _summary_words(last[1])):
        above = (cells for line, cells in rows if top.body[0][0] <= line < last[0] and len(cells) > 1)
        if words.difference(*map(_summary_words, above)):  # a word that comes twice is a class
            reading.drop_row(f"line {last[0]} looks like a row of totals, not a sample")
            return
    if last is not None:
        yield last


def _summary_words(cells: list[str]) -> set[str]:
    return {cells[0].strip(" :").lower(), cells[-1].strip(" :").lower()} & _SUMMARY_WORDS

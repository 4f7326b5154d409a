"""From an .xlsx workbook to the rows of one sheet."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from svmqp.data.tables import UNCALCULATED, listed, quoted
from svmqp.errors import InputError, filtering_warnings, keyword
from svmqp.files.cells import Row, Stored, is_number
from svmqp.files.columns import find_position
from svmqp.files.dataset import Reading
from svmqp.files.source import check_limit

ZIP_SIGNATURE = b"PK\x03\x04"
_SMALL_ENOUGH = 10_000_000
Sheet: TypeAlias = Any  # openpyxl has no types
Cell: TypeAlias = Any
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
# Not from openpyxl, which reports fullCalcOnLoad where the file does not have it.
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)|calcOnSave=["'](?:0|false)""")
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|0020)_")  # control characters and the space


def sheet_rows(content: bytes, reading: Reading) -> list[Row]:
    """The rows that are not empty. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        has_formulas, stale = _inspect(content)
        with filtering_warnings("ignore", module="openpyxl"):  # of styles and extensions, never of values
            load = partial(openpyxl.load_workbook, read_only=True)
            book = load(io.BytesIO(content), data_only=True)
            formulas = load(io.BytesIO(content)) if has_formulas else None
            rows = _chosen_rows(
                book.worksheets,
                lambda sheet: _rows(sheet, formulas and formulas[sheet.title], stale),
                reading,
            )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile and of its XML parser through.
        raise InputError(
            f"this is a damaged workbook, or an archive of another kind ({quoted(str(error))}). "
            "Unpack it, or save it as .xlsx or CSV."
        ) from None
    return [row for row in rows if row[0] > reading.skip_lines]


def _inspect(content: bytes) -> tuple[bool, bool]:
    """Whether the workbook has formulas, and whether it is marked as not calculated."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
        size = sum(item.file_size for item in archive.infolist())
        check_limit("bytes", size, "unpacked, the workbook")
        if size > _SMALL_ENOUGH:
            check_limit("times its packed size", size / len(content), "unpacked, the workbook")
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        return (
            any(_FORMULA.search(archive.read(name)) for name in parts),
            any(_TO_BE_CALCULATED.search(archive.read(name)) for name in parts if "workbook" in name),
        )


def _chosen_rows(sheets: list[Sheet], rows_of: Callable[[Sheet], list[Row]], reading: Reading) -> list[Row]:
    if reading.sheet is not None:
        titles = [sheet.title for sheet in sheets]
        return rows_of(sheets[find_position(reading.sheet, titles, len(titles), "sheet", reading.notes)])
    visible = {sheet.title: rows_of(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    tables = [title for title, rows in visible.items() if any(any(map(is_number, row)) for _, row in rows)]
    if len(tables) > 1:
        raise InputError(
            f"several sheets hold numbers: {listed(tables)}. Choose one with {keyword('sheet')}."
        )
    if not tables:
        pending = any(UNCALCULATED in row for rows in visible.values() for _, row in rows)
        advice = " Its formulas were never calculated: recalculate the workbook, and save it."
        raise InputError("no visible sheet holds numbers." + advice * pending)
    if len(sheets) > 1:
        reading.notes.append(f"Read the sheet {quoted(tables[0])}; {keyword('sheet')} chooses another.")
    return visible[tables[0]]


def _rows(sheet: Sheet, formulas: Sheet | None, stale: bool) -> list[Row]:
    """`formulas` is the same sheet, with formulas in place of their values."""
    rows: list[Row] = []
    zeros: list[tuple[list[str], int]] = []
    calculated: set[int] = set()  # columns
    width = seen = 0
    for line, (saved, computed) in enumerate(_cells(sheet, formulas), start=1):
        seen += len(saved)
        check_limit("lines", line, "the sheet")
        check_limit("cells in a sheet", max(seen, width * len(rows)))
        cells = [_text(cell.value) for cell in saved]
        for column in computed:
            if saved[column].value is None:
                if stale or saved[column].data_type != "str":  # that type is a result of ""
                    cells[column] = UNCALCULATED
            elif stale and saved[column].value == 0:
                zeros.append((cells, column))
            elif saved[column].data_type == "n":  # text may be a header's
                calculated.add(column)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows.append((line, cells))
            width = max(width, len(cells))
    check_limit("cells in a sheet", width * len(rows))
    # XlsxWriter saves 0 unless it is told the result. Among other numbers, 0 is one too.
    for cells, column in zeros:
        if column not in calculated:
            cells[column] = UNCALCULATED
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _cells(sheet: Sheet, formulas: Sheet | None) -> Iterator[tuple[tuple[Cell, ...], set[int]]]:
    """Each row's cells, and the columns in which a formula gives the value."""
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Some writers declare a wrong size, and rows beyond it would be lost.
    if formulas is None:
        yield from ((row, set()) for row in sheet.iter_rows())
        return
    formulas.reset_dimensions()
    last_line: dict[int, int] = {}  # an array formula fills a range, and stands only in its first cell
    for line, (row, written) in enumerate(zip(sheet.iter_rows(), formulas.iter_rows(), strict=True), start=1):
        own = {column for column, cell in enumerate(written) if cell.data_type == "f"}
        for column in own:
            if span := getattr(written[column].value, "ref", None):
                _, _, right, bottom = range_boundaries(span)
                last_line |= dict.fromkeys(range(column, right), bottom)
        yield row, own | {column for column in range(len(row)) if line <= last_line.get(column, 0)}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return Stored(value)
    return "" if value is None else _ESCAPED.sub(lambda code: chr(int(code[1], 16)), str(value))

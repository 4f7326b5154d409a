"""From an .xlsx workbook to the rows of one sheet."""

import io
import zipfile
from typing import Any, TypeAlias

from svmqp.errors import InputError, filtering_warnings, keyword
from svmqp.files.cells import Row, Stored, is_number, listed, quoted
from svmqp.files.columns import find_position
from svmqp.files.limits import check_limit
from svmqp.files.reading import Reading

ZIP_SIGNATURE = b"PK\x03\x04"
_SMALL_ENOUGH = 10_000_000
Sheet: TypeAlias = Any  # openpyxl has no types


def sheet_rows(content: bytes, reading: Reading) -> list[Row]:
    """The rows that are not empty. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        _check_unpacked_size(content)
        with filtering_warnings("ignore", module="openpyxl"):  # of styles and extensions, never of values
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            rows = _chosen_rows(book.worksheets, reading)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile and of its XML parser through.
        raise InputError(
            f"this is a damaged workbook, or an archive of another kind ({quoted(str(error))}). "
            "Unpack it, or save it as .xlsx or CSV."
        ) from None
    return [row for row in rows if row[0] > reading.skip_lines]


def _check_unpacked_size(content: bytes) -> None:
    """zipfile never unpacks more than a member declares, so the declared sizes can be trusted."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(item.file_size for item in archive.infolist())
    check_limit("bytes", size, "unpacked, the workbook")
    if size > _SMALL_ENOUGH:
        check_limit("times its packed size", size / len(content), "unpacked, the workbook")


def _chosen_rows(sheets: list[Sheet], reading: Reading) -> list[Row]:
    if reading.sheet is not None:
        titles = [sheet.title for sheet in sheets]
        return _rows(sheets[find_position(reading.sheet, titles, len(titles), "sheet", reading.notes)])
    visible = {sheet.title: _rows(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    tables = [title for title, rows in visible.items() if any(any(map(is_number, row)) for _, row in rows)]
    if len(tables) > 1:
        raise InputError(
            f"several sheets hold numbers: {listed(tables)}. Choose one with {keyword('sheet')}."
        )
    if not tables:
        raise InputError("no visible sheet holds numbers.")
    if len(sheets) > 1:
        reading.notes.append(f"Read the sheet {quoted(tables[0])}; {keyword('sheet')} chooses another.")
    return visible[tables[0]]


def _rows(sheet: Sheet) -> list[Row]:
    sheet.reset_dimensions()  # Some writers declare a wrong size, and rows beyond it would be lost.
    rows: list[Row] = []
    width = seen = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        seen += len(values)
        check_limit("lines", line, "the sheet")
        check_limit("cells in a sheet", max(seen, width * len(rows)))
        cells = [_text(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows.append((line, cells))
            width = max(width, len(cells))
    check_limit("cells in a sheet", width * len(rows))
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return Stored(value)
    return "" if value is None else str(value)

"""read_data: a table or a LIBSVM file, as people save them, to arrays."""

import os
from collections.abc import Iterable

from svmqp.errors import InputError
from svmqp.files.dataset import Dataset, Layout
from svmqp.files.delimited import split_rows
from svmqp.files.libsvm_data import looks_like_libsvm, read_libsvm
from svmqp.files.reading import Column, Reading, as_tuple
from svmqp.files.source import read_bytes, text_lines
from svmqp.files.table import read_table
from svmqp.files.workbook import ZIP_SIGNATURE, sheet_rows

__all__ = ["Dataset", "Layout", "read_data"]


def read_data(
    path: str | os.PathLike[str],
    *,
    label: Column | None = None,
    no_label: bool = False,
    ignore: Column | Iterable[Column] = (),
    weight: Column | None = None,
    positive: str | float | Iterable[str | float] = (),
    drop_missing: bool = False,
    like: Layout | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: Column | None = None,
    format: str | None = None,
    first_index: int | None = None,
    drop_extra_features: bool = False,
) -> Dataset:
    """Read a CSV, .xlsx or LIBSVM file, compressed or not. The path "-" is standard input.

    A column is given by its name or by its number from 1. `label` is the last column unless given, and
    `no_label` reads none. `ignore` leaves columns out, and `weight` makes one the sample weights. `positive`
    makes y +1 for the given labels and -1 for the rest. `drop_missing` drops rows that have a missing or
    non-numeric cell. `like`, the `layout` of the training data, reads a test file to match it.

    The other keywords are needed only where a file is ambiguous, and the error then names the one to give.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not a {type(path).__name__}.")
    name = os.fsdecode(path)
    reading = Reading(
        source="standard input" if name == "-" else os.path.basename(name),
        label=label,
        no_label=no_label,
        ignore=as_tuple(ignore),
        weight=weight,
        positive=tuple(map(str, as_tuple(positive))),
        drop_missing=drop_missing,
        like=like,
        header=header,
        skip_lines=skip_lines,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        format=format,
        first_index=first_index,
        drop_extra_features=drop_extra_features,
    )
    shown = reading.source if name == "-" else name if name and name.isprintable() else repr(name)
    try:
        return _read(read_bytes(name), reading)
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    except MemoryError:
        raise InputError(f"{shown}: there is not enough memory to read it.") from None


def _read(content: bytes, reading: Reading) -> Dataset:
    if reading.format == "xlsx" or content.startswith(ZIP_SIGNATURE):
        if reading.format not in (None, "xlsx"):
            raise InputError(
                f"this is a workbook or an archive, so --format {reading.format} does not apply."
            )
        reading.refuse_unused("a workbook", "delimiter", "encoding", "first_index", "drop_extra_features")
        return read_table(sheet_rows(content, reading), "", reading)
    lines = text_lines(content, reading.encoding)
    del content
    skipped = min(reading.skip_lines, len(lines))
    lines[:skipped] = [""] * skipped  # Blanked, not removed, so that messages count lines as an editor does.
    if reading.format == "libsvm" or (reading.format is None and looks_like_libsvm(lines, reading.like)):
        reading.refuse_unused("a LIBSVM file", "label", "ignore", "weight", "header", "delimiter", "sheet")
        return read_libsvm(lines, reading)
    reading.refuse_unused("a text table", "sheet", "first_index", "drop_extra_features")
    rows = split_rows(lines, reading.delimiter)
    return read_table(rows, rows.delimiter, reading)

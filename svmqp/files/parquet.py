"""Parquet files as lazy Dask collections: little but the columns' names is read here."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from svmqp.data.tables import listed, quoted, tidy
from svmqp.errors import InputError, keyword
from svmqp.files.cells import Row
from svmqp.files.class_labels import parse_labels
from svmqp.files.columns import choose_columns, has_id_name
from svmqp.files.dataset import Dataset, Layout, Reading
from svmqp.files.header import TableHead

if TYPE_CHECKING:
    from pyarrow import DataType

Lazy: TypeAlias = Any  # a Dask frame or series; Dask is optional, so its types cannot be named
_BLOCK_SIZE = "128MiB"  # a larger file is split between its row groups


def is_parquet(path: str) -> bool:
    return path.lower().rstrip("/").endswith((".parquet", ".parq", ".pq"))


def matching_files(pattern: str) -> list[str]:
    """As absolute paths, because a cluster's workers have another working folder."""
    paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern)
    return [os.path.abspath(file) for path in paths for file in _parts_of(path)]


def read_parquet(pattern: str, **keywords: Any) -> Dataset:
    """The data, whose rows have no lines. Call it within `reading_faults`, with the fields of a `Reading`."""
    reading = Reading(**keywords)
    reading.accept_only("Parquet files", "label", "ignore", "weight")
    if reading.format:
        raise InputError(f"{keyword('format')} does not apply to Parquet files.")
    frame, nested = _open(pattern)
    names: list[str] = list(frame.columns)
    head = TableHead(len(names), list(map(tidy, names)), _first_identifiers(pattern, names))
    columns = choose_columns(head, reading)
    if columns.more_targets:
        raise InputError(
            "several targets need all the rows in memory, and Parquet is read in blocks. Use CSV."
        )
    positions = *columns.features, columns.label, columns.weight, *columns.aside.values()
    used = [names[at] for at in positions if at is not None]
    if several := [name for name in used if name in nested]:
        raise InputError(
            f"The column {quoted(several[0])} holds several values a cell. "
            f"Split it, or give {keyword('ignore', several[0])}."
        )
    if reading.drop_missing:
        rows, frame = len(frame), frame.dropna(subset=used)
        if dropped := rows - len(frame):
            reading.notes.append(f"Dropped {dropped:,} of the rows for a missing cell.")
    label = None if columns.label is None else names[columns.label]
    y, classes = None if label is None else frame[label], tuple[str, ...]()
    if y is not None and reading.positive:
        labels = y.dropna().unique().compute().tolist()
        signs, classes = parse_labels(list(map(str, labels)) or [""], reading)
        y = (2 * y.isin(list(compress(labels, signs > 0))).astype("int64") - 1).where(y.notnull())
    if y is not None and reading.regression and y.dtype.kind not in "biuf":
        raise InputError(
            f"The column {quoted(str(label))} holds no numbers. Choose another with {keyword('label')}."
        )
    features = [names[column] for column in columns.features]
    layout = Layout(
        feature_count=len(features),
        feature_names=tuple(features),
        label_name=label,
        classes=classes,
        roles=columns.roles,
    )
    weights = None if columns.weight is None else frame[names[columns.weight]]
    aside = {key: frame[names[at]] for key, at in columns.aside.items()}
    return reading.dataset(frame[features], y, weights, np.empty(0, np.int64), layout, aside=aside)


@contextmanager
def reading_faults(name: str) -> Iterator[None]:
    """Damage inside a file shows itself only when its rows are read, so this goes round the whole solve."""
    try:
        import dask.dataframe  # noqa: F401
        from pyarrow import ArrowException
    except ImportError:
        raise InputError("Reading Parquet needs Dask: install svmqp's `dask` extra.") from None
    try:
        yield
    except (OSError, ArrowException) as error:
        reason = "".join(filter(str.isprintable, " ".join(str(error).split())[:400]))
        raise InputError(f"{name} cannot be read as Parquet: {reason}") from None


def _parts_of(path: str) -> list[str]:
    """A folder stands for its Parquet files, less the writer's own, which start with _ or a dot."""
    if not os.path.isdir(path):
        return [path]
    names = [name for name in glob.glob("**", root_dir=path, recursive=True) if is_parquet(name)]
    files = [os.path.join(path, name) for name in names if os.sep + "_" not in os.sep + name]
    return [file for file in files if not os.path.isdir(file)]


def _open(pattern: str) -> tuple[Lazy, list[str]]:
    """The frame, and the columns whose cells hold several values."""
    import dask.dataframe as dd
    from dask.utils import natural_sort_key

    files = sorted(matching_files(pattern), key=natural_sort_key)  # part.2 comes before part.10
    if not files:
        raise InputError(f"{pattern}: no such file, nor a folder that holds Parquet files.")
    # Dask would take the first file's columns, and pass over any others in silence.
    columns = [_column_types(file) for file in files]
    for file, types in zip(files, columns, strict=True):
        if odd := sorted(types.keys() ^ columns[0].keys()):
            raise InputError(
                f"{files[0]} and {file} do not have the same columns: only one has {listed(odd)}."
            )
    literal = [glob.escape(file) for file in files]  # Dask takes each as a pattern, and would skip a[1]
    frame = dd.read_parquet(literal, index=False, blocksize=_BLOCK_SIZE, split_row_groups="adaptive")
    if not all(isinstance(name, str) for name in frame.columns):
        raise InputError(
            f"{files[0]}: Dask cannot read columns whose names are not text. "
            "Write the files from frame.rename(columns=str)."
        )
    not_data = (_folder_keys(pattern) - columns[0].keys()) | set(_stored_index(files[0]))
    frame = frame[[name for name in frame.columns if name not in not_data]]
    return frame, [name for types in columns for name, kind in types.items() if kind.num_fields]


def _first_identifiers(pattern: str, names: list[str]) -> list[Row]:
    """The first rows, with only the cells that `choose_columns` looks at."""
    from pyarrow.parquet import ParquetFile

    if not (wanted := list(filter(has_id_name, names))):
        return []
    rows: list[dict[str, object]] = []
    for file in sorted(matching_files(pattern)):
        with ParquetFile(file) as part:
            rows += [
                row
                for batch in islice(part.iter_batches(300, columns=wanted), 1)
                for row in batch.to_pylist()
            ]
        if len(rows) >= 300:
            break
    return [(line, [str(row.get(name, "")) for name in names]) for line, row in enumerate(rows, 1)]


def _folder_keys(pattern: str) -> set[str]:
    """Dask makes a column of every folder named key=value, even of one that only leads to the data."""
    folders = os.path.abspath(pattern).split(os.sep)
    return {folder.partition("=")[0] for folder in folders if "=" in folder and not glob.has_magic(folder)}


def _column_types(file: str) -> dict[str, "DataType"]:
    from pyarrow.parquet import read_schema

    with reading_faults(file):
        index = _stored_index(file)
        return {field.name: field.type for field in read_schema(file) if field.name not in index}


def _stored_index(file: str) -> list[str]:
    """The columns in which pandas kept a frame's index, which is not data."""
    from pyarrow.parquet import read_schema

    entries = (read_schema(file).pandas_metadata or {}).get("index_columns", ())
    return [entry for entry in entries if isinstance(entry, str)]

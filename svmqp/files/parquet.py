"""Parquet files as lazy Dask collections: nothing but the columns' names is read here."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from svmqp.errors import InputError
from svmqp.files.cells import listed, quoted, tidy
from svmqp.files.columns import find_position
from svmqp.files.dataset import FEATURE, IGNORED, LABEL, WEIGHT, Layout
from svmqp.files.labels import label_key

_MEMBERSHIP = "membership"
_BLOCK_SIZE = "128MiB"  # a larger file is split between its row groups


@dataclass(frozen=True, eq=False)
class ParquetData:
    X: Any
    y: Any
    keywords: dict[str, Any]  # sample_weight and membership, where a column holds them
    layout: Layout
    notes: list[str]


def is_parquet(path: str) -> bool:
    return path.lower().rstrip("/").endswith((".parquet", ".parq", ".pq"))


def matching_files(pattern: str) -> list[str]:
    """As absolute paths, because a cluster's workers have another working folder."""
    paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern)
    return [os.path.abspath(file) for path in paths for file in _parts_of(path)]


def read_parquet(
    pattern: str,
    *,
    label: str | None = None,
    no_label: bool = False,
    ignore: Sequence[str] = (),
    weight: str | None = None,
    membership: str | None = None,
    positive: Sequence[str] = (),
    drop_missing: bool = False,
    **unused: Any,
) -> ParquetData:
    """The keywords mean what they do in `read_data`. Call it within `reading_faults`."""
    if unused:
        raise InputError(f"--{next(iter(unused)).replace('_', '-')} does not apply to Parquet files.")
    if no_label and (label is not None or positive):
        raise InputError("--no-label cannot go with --label or --positive.")
    (frame, nested), notes = _open(pattern), list[str]()
    asked = [
        (label, LABEL),
        (weight, WEIGHT),
        (membership, _MEMBERSHIP),
        *((name, IGNORED) for name in ignore),
    ]
    roles = _roles(list(frame.columns), asked, notes, needs_label=not no_label)
    for name in nested:
        if roles.get(name, IGNORED) != IGNORED:
            raise InputError(
                f"The column {quoted(name)} holds several values a cell. Split it, or --ignore it."
            )
    features = [name for name, role in roles.items() if role == FEATURE]
    column = {role: name for name, role in roles.items()}
    if drop_missing:
        frame = _complete_rows(frame, [name for name, role in roles.items() if role != IGNORED], notes)
    y = frame[column[LABEL]] if LABEL in column else None
    layout = Layout(
        feature_count=len(features),
        feature_names=tuple(features),
        label_name=None if y is None else str(y.name),
        positive=tuple(positive),
        roles=tuple(IGNORED if role == _MEMBERSHIP else role for role in roles.values()),
    )
    held = {"sample_weight": WEIGHT, "membership": _MEMBERSHIP}
    keywords = {keyword: frame[column[role]] for keyword, role in held.items() if role in column}
    return ParquetData(
        frame[features], _against_the_rest(y, positive) if positive else y, keywords, layout, notes
    )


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


def _open(pattern: str) -> tuple[Any, list[str]]:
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


def _folder_keys(pattern: str) -> set[str]:
    """Dask makes a column of every folder named key=value, even of one that only leads to the data."""
    folders = os.path.abspath(pattern).split(os.sep)
    return {folder.partition("=")[0] for folder in folders if "=" in folder and not glob.has_magic(folder)}


def _column_types(file: str) -> dict[str, Any]:
    from pyarrow.parquet import read_schema

    with reading_faults(file):
        index = _stored_index(file)
        return {field.name: field.type for field in read_schema(file) if field.name not in index}


def _stored_index(file: str) -> list[str]:
    """The columns in which pandas kept a frame's index, which is not data."""
    from pyarrow.parquet import read_schema

    entries = (read_schema(file).pandas_metadata or {}).get("index_columns", ())
    return [entry for entry in entries if isinstance(entry, str)]


def _roles(
    names: list[Any], asked: list[tuple[str | None, str]], notes: list[str], *, needs_label: bool
) -> dict[Any, str]:
    roles = dict.fromkeys(names, FEATURE)
    for wanted, role in asked:
        if wanted is not None:
            name = names[find_position(wanted, [tidy(name) for name in names], len(names), "column", notes)]
            if roles[name] not in (FEATURE, role):
                raise InputError(f"The column {quoted(name)} cannot be both {roles[name]} and {role}.")
            roles[name] = role
    free = [name for name in names if roles[name] == FEATURE]
    if needs_label and LABEL not in roles.values() and free:
        roles[free.pop()] = LABEL
    if not free:
        raise InputError("No column is left for the features. Give --no-label if there are no labels.")
    return roles


def _complete_rows(frame: Any, used: list[Any], notes: list[str]) -> Any:
    complete = frame.dropna(subset=used)
    if dropped := len(frame) - len(complete):
        notes.append(f"Dropped {dropped:,} of the rows for a missing cell.")
    return complete


def _against_the_rest(y: Any, positive: Sequence[str]) -> Any:
    labels = y.dropna().unique().compute().tolist()
    keys = [label_key(tidy(str(label))) for label in labels]
    for wanted in positive:
        if label_key(tidy(wanted)) not in keys:
            known = listed(sorted(map(str, labels)))
            raise InputError(f"--positive {quoted(wanted)} is not among the labels: {known}.")
    wanted_keys = {label_key(tidy(wanted)) for wanted in positive}
    chosen = [label for label, key in zip(labels, keys, strict=True) if key in wanted_keys]
    return (2 * y.isin(chosen).astype("int64") - 1).where(y.notnull())

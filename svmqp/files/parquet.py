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
    return [os.path.abspath(path) for path in ([pattern] if os.path.exists(pattern) else glob.glob(pattern))]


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
    frame, notes = _open(pattern), list[str]()
    asked = [
        (label, LABEL),
        (weight, WEIGHT),
        (membership, _MEMBERSHIP),
        *((name, IGNORED) for name in ignore),
    ]
    roles = _roles(list(frame.columns), asked, notes, needs_label=not no_label)
    features = [name for name, role in roles.items() if role == FEATURE]
    column = {role: name for name, role in roles.items()}
    if drop_missing:
        frame = _complete_rows(frame, [name for name, role in roles.items() if role != IGNORED], notes)
    y = frame[column[LABEL]] if LABEL in column else None
    layout = Layout(
        feature_count=len(features),
        feature_names=tuple(map(str, features)),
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


def _open(pattern: str) -> Any:
    import dask.dataframe as dd
    from dask.utils import natural_sort_key

    files = sorted(matching_files(pattern), key=natural_sort_key)  # part.2 comes before part.10
    if not files:
        raise InputError(f"{pattern}: no such file.")
    # Dask would take the first file's columns, and pass over any others in silence.
    columns = [_column_names(file) for file in files]
    for file, names in zip(files, columns, strict=True):
        if odd := sorted(names ^ columns[0]):
            raise InputError(
                f"{files[0]} and {file} do not have the same columns: only one has {listed(odd)}."
            )
    return dd.read_parquet(
        files[0] if len(files) == 1 else files, blocksize=_BLOCK_SIZE, split_row_groups="adaptive"
    )


def _column_names(file: str) -> set[str]:
    from pyarrow.parquet import ParquetDataset

    with reading_faults(file):
        return {name for name in ParquetDataset(file).schema.names if not name.startswith("__index_level_")}


def _roles(
    names: list[Any], asked: list[tuple[str | None, str]], notes: list[str], *, needs_label: bool
) -> dict[Any, str]:
    roles = dict.fromkeys(names, FEATURE)
    for wanted, role in asked:
        if wanted is not None:
            name = names[
                find_position(wanted, [tidy(str(name)) for name in names], len(names), "column", notes)
            ]
            if roles[name] not in (FEATURE, role):
                raise InputError(f"The column {quoted(str(name))} cannot be both {roles[name]} and {role}.")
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

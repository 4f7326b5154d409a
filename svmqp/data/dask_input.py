"""Dask arrays and DataFrames, cut into matching blocks of whole rows."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike

from svmqp.data.arrays import dense, one_per_row
from svmqp.data.blocks import is_dask
from svmqp.errors import InputError

# Dask's arrays and frames share no typed base class, and a part is whatever their blocks hold.
Collection: TypeAlias = Any
Part: TypeAlias = Any


def row_parts(values: Collection, name: str = "X") -> list[Delayed]:
    if isinstance(values, da.Array):
        if values.ndim not in (1, 2):
            wanted = "be a table of rows and columns" if name == "X" else "hold one value per row"
            raise InputError(f"{name} must {wanted}, but its shape is {values.shape}.")
        if values.ndim == 2 and values.numblocks[1] > 1:
            return [dask.delayed(_end_to_end)(list(row), 1) for row in values.to_delayed()]
        return list(values.to_delayed().ravel())
    if not _is_frame(values):
        raise InputError(f"{name} must be a Dask array or DataFrame, not a {type(values).__name__}.")
    # Full optimisation merges partitions by the columns read, which would cut X and y in different places.
    return list(values.simplify().to_delayed(optimize_graph=False))


def matching_parts(
    X: Collection, columns: Mapping[str, object], *, measure: bool
) -> list[tuple[Delayed, ...]]:
    """Per block, X and the columns that go with it, cut where X is.

    Measuring partitions takes a pass over them, so unless told to, equal numbers of them are taken to match.
    """
    by_name = _parts_by_name({"X": X} | {name: values for name, values in columns.items() if is_dask(values)})
    parts, lengths = by_name["X"], _known_lengths(X)
    matched: list[Sequence[Delayed]] = [parts]
    for name, values in columns.items():
        own = by_name.get(name, [])
        unmeasured = not (measure or (lengths and _known_lengths(values)))
        if unmeasured and len(own) == len(parts):
            matched.append(own)
            continue
        lengths = lengths or _measured(parts)
        if not own:
            column = one_per_row(_as_column(values), name, sum(lengths))
            values = da.from_array(column, chunks=(lengths,), name=False, asarray=False)
            own = row_parts(values)
        matched.append(_recut(own, _known_lengths(values) or _measured(own), lengths, name))
    return list(zip(*matched, strict=True))


def by_block(function: Callable[[Part], Part], X: Collection, dtype: DTypeLike, width: int = 1) -> da.Array:
    """A lazy array of `width` results per row, from a function of rows in memory."""
    lengths = _known_lengths(X)
    starts = [0, *accumulate(lengths or ())]
    arrays, tail = [], (width,) * (width > 1)
    for block, part in enumerate(row_parts(X)):
        start, length = (starts[block], lengths[block]) if lengths else (None, math.nan)
        call = dask.delayed(_applied)(function, part, np.empty((0, *tail), dtype), block, start)
        arrays.append(da.from_delayed(call, (length, *tail), dtype))
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def placed(message: str, block: int, start: int | None) -> InputError:
    """The error found in one block, with its row counted from the start of all the rows if that is known."""
    found = re.search(r"(?<= at row )\d+", message)
    if found is None or start is None:
        return InputError(f"In block {block} (counting from 0): {message}")
    whole = f"{message[: found.start()]}{start + int(found[0])}{message[found.end() :]}"
    return InputError(f"{whole} That is row {found[0]} of block {block}.")


def together(*values: Part) -> list[Part]:
    return list(values)


def _is_frame(values: object) -> bool:
    return hasattr(type(values), "dropna")


def _parts_by_name(collections: dict[str, Collection]) -> dict[str, list[Delayed]]:
    """Frames are planned as one. Apart, X and y would each redo a merge or a sort, in an order of its own."""
    X, parts = collections["X"], {}
    frames = {
        name: values
        for name, values in collections.items()
        if _is_frame(X) and _is_frame(values) and values.npartitions == X.npartitions
    }
    if len(frames) > 1:
        _, *others = frames.values()
        options = {"meta": (None, object), "enforce_metadata": False, "clear_divisions": True}
        joint: list[Part] = row_parts(X.map_partitions(together, *others, **options))
        parts = {name: [block[place] for block in joint] for place, name in enumerate(frames)}
    return {name: parts.get(name) or row_parts(values, name) for name, values in collections.items()}


def _applied(
    function: Callable[[Part], Part], rows: Part, empty: Part, block: int, start: int | None
) -> Part:
    if not rows.shape[0]:
        return empty
    try:
        # A flat block is one feature, whatever its length.
        return function(np.reshape(rows, (-1, 1)) if rows.ndim == 1 else rows)
    except InputError as error:
        raise placed(str(error), block, start) from None


def _as_column(values: object) -> Part:
    if not isinstance(values, list | tuple):
        return values if np.ma.is_masked(values) else np.asarray(values)
    # NumPy would refuse a ragged list, and turn a NaN among strings into text.
    return np.array([item.item() if isinstance(item, np.generic) else item for item in values], dtype=object)


def _known_lengths(values: Collection) -> tuple[int, ...] | None:
    known = isinstance(values, da.Array) and values.ndim and not math.isnan(values.shape[0])
    return values.chunks[0] if known else None


def _measured(parts: list[Delayed]) -> tuple[int, ...]:
    return dask.compute(*map(dask.delayed(len), parts))


def _recut(parts: list[Delayed], own: Sequence[int], wanted: Sequence[int], name: str) -> list[Delayed]:
    if sum(own) != sum(wanted):
        raise InputError(f"{name} has {sum(own)} values, but X has {sum(wanted)} rows.")
    starts = [0, *accumulate(own)]
    return [_rows_between(parts, starts, first, end) for first, end in pairwise([0, *accumulate(wanted)])]


def _rows_between(parts: list[Delayed], starts: list[int], first: int, end: int) -> Delayed:
    spans = zip(parts, starts, starts[1:], strict=False)
    pieces = [
        (part, max(first - low, 0), end - low)
        for part, low, high in spans
        if max(low, first) < min(high, end)
    ]
    return dask.delayed(_joined)(pieces)


def _joined(pieces: list[tuple[Part, int, int]]) -> Part:
    return _end_to_end([np.asanyarray(part)[first:end] for part, first, end in pieces] or [np.empty(0)], 0)


def _end_to_end(pieces: list[Part], axis: int) -> Part:
    """Keeps any mask, which marks missing values."""
    join = np.ma.concatenate if any(map(np.ma.is_masked, pieces)) else np.concatenate
    return join([dense(piece) for piece in pieces], axis)

"""Dask arrays and DataFrames, cut into matching blocks of whole rows."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from svmqp.arrays import one_per_row
from svmqp.blocks import is_dask
from svmqp.errors import InputError


def row_parts(values: Any, name: str = "X") -> list[Delayed]:
    if isinstance(values, da.Array):
        if values.ndim not in (1, 2):
            raise InputError(f"{name} must be a table of rows and columns, but its shape is {values.shape}.")
        if values.ndim == 2 and values.numblocks[1] > 1:
            return [dask.delayed(np.hstack)(list(row)) for row in values.to_delayed()]
        return list(values.to_delayed().ravel())
    if not hasattr(type(values), "dropna"):
        raise InputError(f"{name} must be a Dask array or DataFrame, not a {type(values).__name__}.")
    # Full optimisation merges partitions by the columns read, which would cut X and y in different places.
    return list(values.simplify().to_delayed(optimize_graph=False))


def matching_parts(X: Any, columns: dict[str, Any], *, measure: bool) -> list[tuple[Any, ...]]:
    """Per block, X and the columns that go with it, cut where X is.

    Measuring partitions takes a pass over them, so unless told to, equal numbers of them are taken to match.
    """
    parts, lengths = row_parts(X), _known_lengths(X)
    matched: list[Sequence[Any]] = [parts]
    for name, values in columns.items():
        own = row_parts(values, name) if is_dask(values) else []
        unmeasured = not (measure or (lengths and _known_lengths(values)))
        if values is None or (unmeasured and len(own) == len(parts)):
            matched.append(own or [None] * len(parts))
            continue
        lengths = lengths or _measured(parts)
        if not own:
            column = one_per_row(_as_column(values), name, sum(lengths))
            values = da.from_array(column, chunks=(lengths,), name=False)
            own = row_parts(values)
        matched.append(_recut(own, _known_lengths(values) or _measured(own), lengths, name))
    return list(zip(*matched, strict=True))


def by_block(function: Callable[[Any], Any], X: Any, dtype: Any) -> da.Array:
    """A lazy array of one result per row, from a function of rows in memory."""
    lengths = _known_lengths(X)
    starts = [0, *accumulate(lengths or ())]
    arrays = []
    for block, part in enumerate(row_parts(X)):
        start, length = (starts[block], lengths[block]) if lengths else (None, math.nan)
        call = dask.delayed(_applied)(function, part, np.dtype(dtype), block, start)
        arrays.append(da.from_delayed(call, (length,), dtype))
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def placed(message: str, block: int, start: int | None) -> InputError:
    """The error found in one block, with its row counted from the start of all the rows if that is known."""
    found = re.search(r"(?<= at row )\d+", message)
    if found is None or start is None:
        return InputError(f"In block {block} (counting from 0): {message}")
    whole = f"{message[: found.start()]}{start + int(found[0])}{message[found.end() :]}"
    return InputError(f"{whole} That is row {found[0]} of block {block}.")


def _applied(function: Callable[[Any], Any], rows: Any, dtype: Any, block: int, start: int | None) -> Any:
    if not rows.shape[0]:
        return np.empty(0, dtype)
    try:
        # A flat block is one feature, whatever its length.
        return function(np.reshape(rows, (-1, 1)) if rows.ndim == 1 else rows)
    except InputError as error:
        raise placed(str(error), block, start) from None


def _as_column(values: Any) -> Any:
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    # NumPy would refuse a ragged list, and turn a NaN among strings into text.
    return np.array([item.item() if isinstance(item, np.generic) else item for item in values], dtype=object)


def _known_lengths(values: Any) -> tuple[int, ...] | None:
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


def _joined(pieces: list[tuple[Any, int, int]]) -> Any:
    return np.concatenate([np.asarray(part)[first:end] for part, first, end in pieces] or [np.empty(0)])

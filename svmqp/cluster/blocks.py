"""Dask arrays and DataFrames as blocks of whole rows: futures on a cluster, or else delayed calls.

Every value is the result of a pure call on earlier ones, so a cluster can recompute what a lost worker had.
"""

import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from numpy.typing import DTypeLike, NDArray

from svmqp.data.arrays import dense, one_per_row
from svmqp.data.blocks import Blocks, is_dask
from svmqp.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


_Value = TypeVar("_Value", covariant=True)
_Other = TypeVar("_Other")

_KEPT_ENTRIES = 1 << 25  # 256 MB: the local scheduler computes anything larger again at each use


class DaskBlocks(Blocks, Generic[_Value]):
    """Each part is a future, a delayed call, or a value that is already here."""

    def __init__(self, parts: Sequence[object], client: "Client | None") -> None:
        self.parts, self.client = list(parts), client

    @staticmethod
    def of(calls: Sequence[Delayed]) -> "DaskBlocks[object]":
        """The results of delayed calls, on whichever scheduler Dask is set to use."""
        owner = getattr(get_scheduler(), "__self__", None)
        client = owner if hasattr(owner, "submit") else None
        return DaskBlocks(client.compute(list(calls)) if client else calls, client)

    def each(
        self, function: Callable[..., _Other], arguments: Sequence[object], entries: int
    ) -> "DaskBlocks[_Other]":
        parts = self._calls(function, arguments)
        if self.client is None and entries <= _KEPT_ENTRIES:
            parts = dask.compute(*parts)
        return DaskBlocks(parts, self.client)

    def gather(self, function: Callable[..., _Other], arguments: Sequence[object]) -> list[_Other]:
        parts = self._calls(function, arguments)
        return [part.value for part in (self.client.gather(parts) if self.client else dask.compute(*parts))]

    def deal(self, values: Sequence[_Other]) -> "DaskBlocks[_Other]":
        return DaskBlocks([_Result(value) for value in values], self.client)

    def chosen(self, blocks: Sequence[int]) -> "DaskBlocks[_Value]":
        return DaskBlocks([self.parts[block] for block in blocks], self.client)

    def merged(self, blocks: Sequence[int], others: "DaskBlocks[_Other]") -> "DaskBlocks[_Value | _Other]":
        """The reverse of `chosen`: these go to the places `blocks`, and `others` fill the rest."""
        own, rest = dict(zip(blocks, self.parts, strict=True)), iter(others.parts)
        every = range(len(self.parts) + len(others.parts))
        return DaskBlocks([own[at] if at in own else next(rest) for at in every], self.client)

    def arrays(self) -> dict[str, da.Array]:
        """Each block is a dictionary of vectors. Here those of each name are end to end, in a lazy array."""
        blocks = list(zip(self.parts, self.gather(_shapes, [self]), strict=True))
        return {
            name: da.concatenate(
                [da.from_delayed(dask.delayed(_entry)(part, name), *shapes[name]) for part, shapes in blocks]
            )
            for name in blocks[0][1]
        }

    def _calls(self, function: Callable[..., object], arguments: Sequence[object]) -> Sequence[object]:
        parts = {at: value.parts for at, value in enumerate(arguments) if isinstance(value, DaskBlocks)}
        call = _Call(
            function, [None if at in parts else value for at, value in enumerate(arguments)], [*parts]
        )
        if self.client:
            return self.client.map(_run, [call] * len(self.parts), *parts.values(), key=call.name, pure=False)
        return [dask.delayed(_run, pure=False)(call, *own) for own in zip(*parts.values(), strict=True)]


class _Call:
    """A function with the arguments that all blocks share, and the places of the others. Dask does not look
    inside it."""

    def __init__(self, function: Callable[..., object], shared: list[object], places: list[int]) -> None:
        self.function, self.shared, self.places = function, shared, places
        self.name = getattr(function, "__name__", "select").strip("_")


class _Result:
    """A result, which tells the scheduler its real size so that tasks go to the rows, not rows to tasks."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _size(self.value)


def _run(call: _Call, *parts: object) -> _Result:
    arguments = list(call.shared)
    for place, part in zip(call.places, parts, strict=True):
        arguments[place] = _opened(part)
    # The caller's error state does not reach other threads, and what is not finite fails the certificate.
    with np.errstate(all="ignore"):
        return _Result(call.function(*arguments))


def _opened(part: object) -> object:
    return part.value if isinstance(part, _Result) else part


def _entry(part: _Result, name: str) -> object:
    assert isinstance(part.value, dict)
    return part.value[name]


def _shapes(
    vectors: dict[str, NDArray[np.generic]],
) -> dict[str, tuple[tuple[int, ...], np.dtype[np.generic]]]:
    return {name: (vector.shape, vector.dtype) for name, vector in vectors.items()}


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return _size(list(value.values()))
    if isinstance(value, tuple | list):
        return sum(map(_size, value))
    if type(value).__module__.startswith("svmqp.") and hasattr(value, "__dict__"):
        return _size(vars(value))
    return sys.getsizeof(value)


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

"""`Blocks` on Dask: futures on a cluster, and delayed calls on the local scheduler.

Every value is the result of a pure call on earlier ones, so a cluster can recompute what a lost worker had.
"""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from numpy.typing import NDArray

from svmqp.data.blocks import Blocks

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

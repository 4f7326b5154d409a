"""`Blocks` on Dask: futures on a cluster, and delayed calls on the local scheduler.

Every value is the result of a pure call on earlier ones, so a cluster can recompute what a lost worker held.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed

from svmqp.data.blocks import Blocks

_KEPT_ENTRIES = 1 << 25  # 256 MB: the local scheduler computes anything larger again at each use


class DaskBlocks(Blocks):
    """Each part is a future, a delayed call, or a value that is already here."""

    def __init__(self, parts: Sequence[Any], client: Any) -> None:
        self.parts, self.client = list(parts), client

    @classmethod
    def of(cls, calls: Sequence[Delayed]) -> "DaskBlocks":
        """The results of delayed calls, on whichever scheduler Dask is set to use."""
        owner = getattr(get_scheduler(), "__self__", None)
        client = owner if hasattr(owner, "submit") else None
        return cls(client.compute(list(calls)) if client else calls, client)

    def each(self, function: Callable[..., Any], arguments: tuple[Any, ...], *, entries: int) -> "DaskBlocks":
        parts = self._calls(function, arguments)
        if self.client is None and entries <= _KEPT_ENTRIES:
            parts = dask.compute(*parts)
        return DaskBlocks(parts, self.client)

    def gather(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        parts = self._calls(function, arguments)
        return [held.value for held in (self.client.gather(parts) if self.client else dask.compute(*parts))]

    def deal(self, values: list[Any]) -> "DaskBlocks":
        return DaskBlocks([_Result(value) for value in values], self.client)

    def chosen(self, blocks: Sequence[int]) -> "DaskBlocks":
        return DaskBlocks([self.parts[block] for block in blocks], self.client)

    def arrays(self, name: str, lengths: Sequence[int], dtype: Any = np.float64) -> list[da.Array]:
        """The vector of that name in each block's dictionary, as a lazy array."""
        return [
            da.from_delayed(dask.delayed(_entry)(part, name), (length,), dtype)
            for part, length in zip(self.parts, lengths, strict=True)
        ]

    def _calls(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Sequence[Any]:
        spread = [place for place, argument in enumerate(arguments) if isinstance(argument, DaskBlocks)]
        shared = [None if place in spread else argument for place, argument in enumerate(arguments)]
        call, columns = _Call(function, shared, spread), [arguments[place].parts for place in spread]
        if self.client:
            return self.client.map(_run, [call] * len(self.parts), *columns, key=call.name, pure=False)
        return [dask.delayed(_run, pure=False)(call, *parts) for parts in zip(*columns, strict=True)]


class _Call:
    """A function with the arguments that all blocks share. Dask does not look inside it."""

    def __init__(self, function: Callable[..., Any], shared: list[Any], spread: list[int]) -> None:
        self.function, self.shared, self.spread = function, shared, spread
        self.name = getattr(function, "__name__", "select").strip("_")


class _Result:
    """A result, which tells the scheduler its real size so that tasks go to the rows, not rows to tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _size(self.value)


def _run(call: _Call, *parts: Any) -> _Result:
    arguments = list(call.shared)
    for place, part in zip(call.spread, parts, strict=True):
        arguments[place] = _opened(part)
    # The caller's error state does not reach other threads, and what is not finite fails the certificate.
    with np.errstate(all="ignore"):
        return _Result(call.function(*arguments))


def _opened(part: Any) -> Any:
    return part.value if isinstance(part, _Result) else part


def _entry(part: Any, name: str) -> Any:
    return _opened(part)[name]


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return _size(list(value.values()))
    if isinstance(value, tuple | list):
        return sum(map(_size, value))
    if type(value).__module__.startswith("svmqp.") and hasattr(value, "__dict__"):
        return _size(vars(value))
    return sys.getsizeof(value)

"""Work on rows block by block, written once for rows in memory and rows that Dask holds.

A function of one block takes ordinary values. In memory all the rows are one block, and it is simply called.
Where an argument is `Blocks`, it is called once per block, wherever that block is.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

_Value = TypeVar("_Value")
# The type of one block's value in memory, and `Blocks` otherwise. Only the arguments can tell which.
Either: TypeAlias = Any

UNBOUNDED = 1 << 62  # the `entries` of anything as large as the data


class Blocks(ABC):
    """One value per block of rows, kept where the block is."""

    @abstractmethod
    def each(
        self, function: Callable[..., object], arguments: Sequence[object], entries: int
    ) -> "Blocks": ...

    @abstractmethod
    def gather(self, function: Callable[..., _Value], arguments: Sequence[object]) -> list[_Value]: ...

    @abstractmethod
    def deal(self, values: Sequence[object]) -> "Blocks": ...


PerBlock: TypeAlias = _Value | Blocks  # one value for rows in memory, or one for each block


def each(function: Callable[..., object], *arguments: object, entries: int = 0) -> Either:
    """Results that stay with their blocks. Give their total `entries` if they may be too many to keep."""
    blocks = _blocks_among(arguments)
    return function(*arguments) if blocks is None else blocks.each(function, arguments, entries)


def gather(function: Callable[..., _Value], *arguments: object) -> list[_Value]:
    """A small result from every block, in the blocks' order."""
    blocks = _blocks_among(arguments)
    return [function(*arguments)] if blocks is None else blocks.gather(function, arguments)


def add_up(function: Callable[..., Sequence[Any]], *arguments: object) -> list[Any]:
    """The sums over the blocks of the several values that the function returns, each of its own type."""
    return [sum(terms[1:], terms[0]) for terms in zip(*gather(function, *arguments), strict=True)]


def deal(values: Sequence[object], like: object) -> Either:
    """The reverse of `gather`: one small value to each of the blocks of `like`."""
    return like.deal(values) if isinstance(like, Blocks) else values[0]


def is_dask(value: object) -> bool:
    """Whether this is a Dask collection. Only a program that has imported Dask can have one."""
    return "dask" in sys.modules and hasattr(value, "__dask_graph__")


def _blocks_among(arguments: Sequence[object]) -> Blocks | None:
    return next((argument for argument in arguments if isinstance(argument, Blocks)), None)

"""Work on rows block by block, written once for rows in memory and rows that are spread over workers.

A function of one block takes ordinary values. In memory all the rows are one block, and it is simply called.
Where an argument is `Blocks`, it is called once per block, wherever that block is held.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class Blocks(ABC):
    """One value per block of rows, held where the block is."""

    @abstractmethod
    def each(self, function: Callable[..., Any], arguments: tuple[Any, ...], *, entries: int) -> "Blocks": ...

    @abstractmethod
    def gather(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]: ...

    @abstractmethod
    def deal(self, values: list[Any]) -> "Blocks": ...


def each(function: Callable[..., Any], *arguments: Any, entries: int = 0) -> Any:
    """Results that stay with their blocks. Give their total `entries` if they may be too many to keep."""
    blocks = _blocks_among(arguments)
    return function(*arguments) if blocks is None else blocks.each(function, arguments, entries=entries)


def gather(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """A small result from every block, in the blocks' order."""
    blocks = _blocks_among(arguments)
    return [function(*arguments)] if blocks is None else blocks.gather(function, arguments)


def add_up(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The sums over the blocks of the several values that the function returns."""
    return [sum(terms[1:], terms[0]) for terms in zip(*gather(function, *arguments), strict=True)]


def deal(values: list[Any], like: Any) -> Any:
    """The reverse of `gather`: one small value to each of the blocks of `like`."""
    return like.deal(values) if isinstance(like, Blocks) else values[0]


def is_dask(value: Any) -> bool:
    """Whether this is a Dask collection. Only a program that has imported Dask can have one."""
    return "dask" in sys.modules and hasattr(value, "__dask_graph__")


def _blocks_among(arguments: tuple[Any, ...]) -> Blocks | None:
    return next((argument for argument in arguments if isinstance(argument, Blocks)), None)

"""Totals over all the rows, for code that is written for one block and needs them in the middle of its work.

`with_totals` runs such a function on every block until it asks `over_blocks` for a total that is not known.
The blocks' parts are combined, and the function is run again from the start. So it must be cheap and pure.
"""

from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from itertools import count
from typing import NamedTuple, TypeVar, cast

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import Either, each, gather
from svmqp.errors import SvmqpError

_Part = TypeVar("_Part")
# The totals that are known, and a number for each that is asked for without a name.
_RUN: ContextVar[tuple[dict[Hashable, object], Iterator[int]] | None] = ContextVar("run", default=None)


class _Question(NamedTuple):
    name: Hashable
    part: object
    combine: Callable[..., object]


class _UnknownTotalError(Exception):
    pass


def over_blocks(part: _Part, combine: Callable[..., object] = sum, name: Hashable = None) -> _Part:
    """The blocks' parts, combined. Rows in memory are one block, so there it is `part` itself.

    Every block must ask the same questions in the same order. One with a `name` is settled only once.
    """
    if (run := _RUN.get()) is None:
        return part
    totals, numbers = run
    name = next(numbers) if name is None else name
    if name not in totals:
        raise _UnknownTotalError(_Question(name, part, combine))
    return cast(_Part, totals[name])


def largest(parts: list[Vector]) -> Vector:
    """Entry by entry."""
    return np.max(parts, axis=0)


def with_totals(function: Callable[..., object], *arguments: object) -> Either:
    """As `each`, for a function that calls `over_blocks`."""
    totals: dict[Hashable, object] = {}
    while True:
        outcomes = each(_outcome, function, totals, *arguments)
        stops = gather(_stop, outcomes)
        if fault := next((stop for stop in stops if isinstance(stop, SvmqpError)), None):
            raise fault
        if not (questions := [stop for stop in stops if isinstance(stop, _Question)]):
            return outcomes
        if len(questions) < len(stops) or len({question.name for question in questions}) > 1:
            raise SvmqpError("The blocks asked for different totals. This is a fault in svmqp.")
        name, _, combine = questions[0]
        totals = totals | {name: combine([question.part for question in questions])}


def _outcome(function: Callable[..., object], totals: dict[Hashable, object], *arguments: object) -> object:
    token = _RUN.set((totals, count()))
    try:
        return function(*arguments)
    except _UnknownTotalError as unknown:
        return unknown.args[0]
    except SvmqpError as error:  # returned, so that the worker does not log it as a crash
        return error
    finally:
        _RUN.reset(token)


def _stop(outcome: object) -> _Question | SvmqpError | None:
    return outcome if isinstance(outcome, _Question | SvmqpError) else None

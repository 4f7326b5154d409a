"""Totals over all the rows: the mean and the spread of the points, and any total that a block asks for.

Code that is written for one block may need a total in the middle of its work. `with_totals` runs it on every
block until it asks `over_blocks` for a total that is not known. The blocks' parts are combined, and the
function is run again from the start. So it must be cheap and pure.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from itertools import count
from typing import NamedTuple, TypeVar, cast

import numpy as np

from svmqp.data.arrays import Dense, Matrix, Vector, is_sparse, row_blocks
from svmqp.data.blocks import Either, PerBlock, each, gather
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


# The mean and the spread, from which standardising, centring and the defaults measure.


class Mean(NamedTuple):
    """Exact for a constant column, which must come out as 0 once it is centred."""

    point: Vector
    weight: float

    @classmethod
    def of(cls, X: Dense, weights: Vector | None = None) -> "Mean":
        """Of one block of rows."""
        weight = float(len(X) if weights is None else weights.sum())
        if not weight:
            return cls(np.zeros(X.shape[1]), 0.0)
        mean, row = (X.mean(axis=0), X[0]) if weights is None else (weights @ X / weight, X[weights.argmax()])
        # Measured from one of its entries, a column that hardly varies keeps its digits.
        flat = (mean != row) & (np.abs(mean - row) <= 1e-3 * np.abs(row))
        if flat.any():
            mean[flat] = row[flat] + np.average(X[:, flat] - row[flat], axis=0, weights=weights)
        return cls(mean, weight)

    @classmethod
    def joined(cls, blocks: Iterable["Mean"]) -> "Mean":
        points, weights = zip(*blocks, strict=True)
        return cls.of(np.array(points), np.array(weights))


def moments(
    X: PerBlock[Matrix], weights: PerBlock[Vector], mean: Mean | None = None
) -> tuple[Vector, Vector]:
    """Each column's weighted mean and population standard deviation."""
    if is_sparse(X):
        assert isinstance(weights, np.ndarray)
        shares = weights / weights.sum()
        centre = shares @ X
        variances = shares @ X.multiply(X) - centre**2
        deviations = np.sqrt(np.maximum(variances, 0))
        # That difference loses digits only where the mean exceeds the deviation, so in a column half full.
        full = np.flatnonzero(centre**2 > variances)
        for part in row_blocks(len(full), X.shape[0]):
            centre[full[part]], deviations[full[part]] = moments(X[:, full[part]].toarray(), weights)
        return centre, deviations
    mean = mean or Mean.joined(gather(Mean.of, X, weights))
    squares = np.sum(gather(_squared_deviations, X, weights, mean.point), axis=0)
    return mean.point, np.sqrt(squares / mean.weight)


def _squared_deviations(X: Dense, weights: Vector, mean: Vector) -> Vector:
    return np.sum([weights[rows] @ (X[rows] - mean) ** 2 for rows in row_blocks(*X.shape)], axis=0)

"""The optimal offsets b for a given w. They are a weighted quantile, so no cut-off on α is needed."""

import math

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import gather
from svmqp.optimality.program import Program

Interval = tuple[float, float]

_RUNS = 1024


def offset_interval(program: Program, scores: Vector) -> Interval:
    """Where Δ b + Σ u_i [q_i − y_i (g_i + b)]₊ is least. Row i puts a kink at b = y_i q_i − g_i.

    A block reports runs of neighbouring kinks. Moving each run's price to its first kink, or to its last,
    brackets the answer, and the runs within the bracket are made finer until the two agree.
    """
    if program.hard:
        highest, lowest = np.transpose(gather(_extreme_kinks, program.terms, scores))
        b = float(highest.max() if program.total else (highest.max() + lowest.min()) / 2)
        return b, b
    bracket, count = (-math.inf, math.inf), _RUNS
    while True:
        first, last, *prices = np.hstack(gather(_runs, program.terms, scores, bracket, count))
        early = _flat_stretch(program, first, *prices)
        if count >= len(program) or early == (late := _flat_stretch(program, last, *prices)):
            return early
        bracket, count = (early[0], late[1]), 2 * count


def midpoint(interval: Interval) -> float:
    """The value to report: the middle, or the finite end."""
    finite = [end for end in interval if math.isfinite(end)]
    return sum(finite) / len(finite)


def _extreme_kinks(block: Program, scores: Vector) -> tuple[float, float]:
    kinks, positive = block.signs * block.linear_term - scores, block.signs > 0
    return kinks[positive].max(initial=-np.inf), kinks[~positive].min(initial=np.inf)


def _runs(block: Program, scores: Vector, bracket: Interval, count: int) -> Matrix:
    """A column per run: its first and last kinks, and the prices of its negative and its positive rows."""
    kinks, positive = block.signs * block.linear_term - scores, block.signs > 0
    prices = np.where(positive, 0, block.price), np.where(positive, block.price, 0)
    if count >= len(kinks):
        return np.array([kinks, kinks, *prices])
    below, above = kinks < bracket[0], kinks > bracket[1]
    # All that matters of a row outside the bracket is its side.
    outside = [
        [[end], [end], *([np.sum(price * side)] for price in prices)]
        for end, side in ((-np.inf, below), (np.inf, above))
    ]
    rows = np.flatnonzero(~(below | above))
    rows = rows[np.argsort(kinks[rows])]
    edges = np.unique(np.linspace(0, len(rows), count + 1).astype(np.intp))
    sums = [np.add.reduceat(price[rows], edges[:-1]) for price in prices]
    return np.hstack([*outside, [kinks[rows[edges[:-1]]], kinks[rows[edges[1:] - 1]], *sums]])


def _flat_stretch(program: Program, kinks: Vector, negative: Vector, positive: Vector) -> Interval:
    order = np.argsort(kinks)
    # Past k kinks the slope is down[k] − up[k]. Two sums, so that large prices do not cancel.
    down = program.total + np.concatenate([[0], np.cumsum(negative[order])])
    up = np.concatenate([np.cumsum(positive[order][::-1])[::-1], [0]])
    # A slope that is 0 but for rounding is a flat stretch.
    guard = (len(program) + 8) * EPS
    ends = np.concatenate([[-np.inf], kinks[order]])
    return float(ends[np.argmax(down >= up * (1 - guard))]), float(ends[np.argmax(down > up * (1 + guard))])

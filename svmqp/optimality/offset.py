"""The optimal offsets b for a given w. They are a weighted quantile, so no cut-off on α is needed."""

import math

import numpy as np

from svmqp.arrays import EPS, Vector
from svmqp.optimality.program import Program

Interval = tuple[float, float]


def offset_interval(program: Program, scores: Vector) -> Interval:
    """Where Δ b + Σ u_i [q_i − y_i (g_i + b)]₊ is least."""
    kinks = program.signs * program.target - scores
    positive = program.signs > 0
    if program.hard:
        b = kinks[positive].max()
        if program.total == 0:
            b = (b + kinks[~positive].min()) / 2
        return float(b), float(b)
    order = np.argsort(kinks)
    price, positive = program.price[order], positive[order]
    # Past k kinks the slope is down[k] − up[k]. Two sums, so that large prices do not cancel.
    down = program.total + np.concatenate([[0], np.cumsum(np.where(positive, 0, price))])
    up = np.concatenate([np.cumsum(np.where(positive, price, 0)[::-1])[::-1], [0]])
    # A slope that is 0 but for rounding is a flat stretch.
    guard = (len(kinks) + 8) * EPS
    ends = np.concatenate([[-np.inf], kinks[order]])
    return float(ends[np.argmax(down >= up * (1 - guard))]), float(ends[np.argmax(down > up * (1 + guard))])


def midpoint(interval: Interval) -> float:
    """The value to report: the middle, or the finite end."""
    finite = [end for end in interval if math.isfinite(end)]
    return sum(finite) / len(finite)

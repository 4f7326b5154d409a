"""The optimal offsets b for a given w. They are a weighted quantile, so no cut-off on α is needed.

With the breakpoints t_k = s_k q_k − ⟨w, φ(x_k)⟩, the primal's slope in b is Δ − Σ β_k. Here β_k is at its
upper bound while b < t_k and at its lower bound after, or is (t_k − b)/d_k between them if d_k > 0.
"""

import math

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import gather
from svmqp.optimality.program import Program

Interval = tuple[float, float]

_RUNS = 1024


def offset_interval(program: Program, scores: Vector, group: int = 0) -> Interval:
    """Where the primal is least in one equality's offset. Under a diagonal term, one such point.

    A block reports runs of neighbouring breakpoints. Moving each run's bounds to its first breakpoint, or to
    its last, brackets the answer, and the runs within the bracket are made finer until the two agree.
    """
    wanted = program.sums[group]
    if program.hard:
        least, most = _allowed(program, scores, group)
        b = least if wanted > 0 else most if wanted < 0 else midpoint((least, most))
        return b, b
    bracket, count = (-math.inf, math.inf), _RUNS
    while True:
        runs = gather(_runs, program.terms, scores, group, bracket, count)
        if not len(runs[0]):
            b = _root_of_slope(program, scores, group)
            return b, b
        first, last, *bounds = np.hstack([block for block in runs if block is not None])
        early = _minimisers(wanted, len(program), first, *bounds)
        if count >= len(program) or early == (late := _minimisers(wanted, len(program), last, *bounds)):
            return early
        bracket, count = (early[0], late[1]), 2 * count


def offset_intervals(program: Program, scores: Vector) -> tuple[Interval, ...]:
    return tuple(offset_interval(program, scores, group) for group in range(len(program.sums)))


def midpoint(interval: Interval) -> float:
    """The value to report: the middle, or the finite end."""
    finite = [end for end in interval if math.isfinite(end)]
    return sum(finite) / len(finite) if finite else 0.0


def _allowed(program: Program, scores: Vector, group: int) -> Interval:
    """The offsets that the primal's hard constraints allow. The ends cross if there are none."""
    least, most = np.transpose(gather(_hard_limits, program.terms, scores, group))
    return float(least.max()), float(most.min())


def _hard_limits(block: Program, scores: Vector, group: int) -> Interval:
    members = block.members[group]
    breakpoints = block.breakpoints(scores)[members]
    hard = True if block.diagonal_term is None else block.diagonal_term[members] == 0
    below, above = (breakpoints[hard & np.isinf(bound[members])] for bound in (block.high, block.low))
    return below.max(initial=-np.inf), above.min(initial=np.inf)


def _runs(block: Program, scores: Vector, group: int, bracket: Interval, count: int) -> Matrix:
    """A column per run: its first and last breakpoints, and its sums of −low and of high."""
    if block.diagonal_term is not None:
        return np.empty((0, 0))  # the slope has no steps to count
    members = block.members[group]
    breakpoints, bounds = block.breakpoints(scores)[members], (-block.low[members], block.high[members])
    if count >= len(breakpoints):
        return np.array([breakpoints, breakpoints, *bounds])
    below, above = breakpoints < bracket[0], breakpoints > bracket[1]
    # All that matters of a row outside the bracket is its side.
    outside = [
        [[end], [end], *([bound[side].sum()] for bound in bounds)]
        for end, side in ((-np.inf, below), (np.inf, above))
    ]
    rows = np.flatnonzero(~(below | above))
    rows = rows[np.argsort(breakpoints[rows])]
    edges = np.unique(np.linspace(0, len(rows), count + 1).astype(np.intp))
    sums = [np.add.reduceat(bound[rows], edges[:-1]) for bound in bounds]
    return np.hstack([*outside, [breakpoints[rows[edges[:-1]]], breakpoints[rows[edges[1:] - 1]], *sums]])


def _minimisers(wanted: float, count: int, breakpoints: Vector, falls: Vector, rises: Vector) -> Interval:
    order = np.argsort(breakpoints)
    # Past k breakpoints the slope is down[k] − up[k]. Two sums, so that large prices do not cancel.
    down = max(wanted, 0) + np.concatenate([[0], np.cumsum(falls[order])])
    up = max(-wanted, 0) + np.concatenate([np.cumsum(rises[order][::-1])[::-1], [0]])
    # A slope that is 0 but for rounding counts as 0.
    guard = (count + 8) * EPS * np.sign(up)
    first, last = np.count_nonzero(down < up * (1 - guard)), np.count_nonzero(down <= up * (1 + guard))
    ends = np.concatenate([[-np.inf], breakpoints[order], [np.inf]])
    return float(ends[min(int(first), len(order))]), float(ends[max(int(last), 1)])


def _root_of_slope(program: Program, scores: Vector, group: int) -> float:
    from scipy.optimize import brentq

    def slope(b: float) -> float:
        return float(program.sums[group] - sum(gather(_best_sum, program.terms, scores, group, b)))

    least, most = _allowed(program, scores, group)
    size = max(gather(_largest_breakpoint, program.terms, scores))
    if not size and not slope(0.0):
        return 0.0  # a perfect fit, whose value 0 must not be spoilt by the search's rounding
    size = size or 1.0
    if not (least < most and math.isfinite(size)):
        return midpoint((least, most))
    for reach in size * 4.0 ** np.arange(1, 60):
        left, right = max(-reach, least), min(reach, most)
        at_left, at_right = slope(left), slope(right)
        if at_left <= 0 <= at_right:
            return float(brentq(slope, left, right, xtol=EPS * size / 16, maxiter=500, disp=False))
        if left == least if at_left > 0 else right == most:
            break
    return float(left if at_left > 0 else right)


def _largest_breakpoint(block: Program, scores: Vector) -> float:
    return float(np.abs(block.breakpoints(scores)).max())


def _best_sum(block: Program, scores: Vector, group: int, b: float) -> float:
    shortfall = block.signs * (block.breakpoints(scores) - b)
    return float((block.signs * best_alpha(block, shortfall))[block.members[group]].sum())


def best_alpha(block: Program, shortfall: Vector) -> Vector:
    """The a within the bounds that maximises a z − ½ d a²: the slope of the loss at the shortfall z."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        unbounded = shortfall / (0.0 if block.diagonal_term is None else block.diagonal_term)
    return np.clip(np.where(shortfall == 0, 0.0, unbounded), block.least, block.upper)

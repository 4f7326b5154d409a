"""The primal's value at a given w and its best offsets, and how much rounding could hide in that value."""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import each, gather
from svmqp.kernels.space import Scores
from svmqp.optimality.offset import Interval, best_alpha, midpoint, offset_intervals
from svmqp.optimality.program import Program

_NOTICEABLE = 1e-13  # of the value: less rounding error is not worth another pass


@dataclass(frozen=True)
class Primal:
    scale: float
    scores: Scores
    intervals: tuple[Interval, ...]
    norm_squared: float
    value: float
    error: float

    @property
    def upper(self) -> float:
        return self.value + self.error


def best_primal(program: Program, alpha: Vector, scores: Scores, dual: float, *, vanishes: bool) -> Primal:
    """The best of three multiples of w: itself, one that clears the margin, and 0."""
    best = _primal(program, scores, 1.0, dual)
    # At a high price, a row that is inside the margin by a hair costs more than a longer w does.
    stretch = 1.0 if any(program.sums) else _stretch(program, alpha, scores)
    stretch_cost = (stretch * stretch - 1) * best.norm_squared / 2
    if stretch != 1 and (program.hard or stretch_cost < best.upper - dual):
        best = min(best, _primal(program, scores, stretch, dual), key=lambda primal: primal.upper)
    # ‖w − w*‖² ≤ 2 (upper − lower), so only then can the true w be 0.
    if math.isfinite(best.upper) and (vanishes or best.norm_squared <= 4 * (best.upper - dual)):
        zero = _primal(program, scores, 0.0, dual)
        no_worse = zero.value <= best.upper + zero.error and math.isfinite(zero.error)
        if no_worse if vanishes else zero.upper < best.value - best.error:
            return zero
    return best


def _stretch(program: Program, alpha: Vector, scores: Scores) -> float:
    """The multiple of w that puts every row not paying for slack safely beyond the margin."""
    nearest = np.min(gather(_safe_scores, program.terms, alpha, scores), axis=0)
    half_width = nearest.sum() / 2 if program.sums else nearest.min()
    return float((1 + 16 * EPS) / half_width) if 1e-100 < half_width < np.inf else 1.0


def _safe_scores(block: Program, alpha: Vector, scores: Scores) -> list[float]:
    """Of each class, the least y_i g_i that a row not paying for slack might really have."""
    if not (block.has_unit_margin and block.has_hinge_loss):
        return [0.0, 0.0]
    # Twice the error, because b shares the room equally between the classes.
    doubt = 2 * scores.error + 4 * EPS * np.abs(scores.values)
    safe = np.where(alpha < block.upper, block.signs * scores.values - doubt, np.inf)
    return [np.where(block.signs == sign, safe, np.inf).min() for sign in (-1, 1)]


def _primal(program: Program, scores: Scores, scale: float, dual: float) -> Primal:
    scores = scores if scale == 1 else each(Scores.scaled, scores, scale)
    intervals = offset_intervals(program, each(attrgetter("values"), scores))
    offsets = np.array([midpoint(interval) for interval in intervals])
    norm, value, upper = _evaluate(program, scores, offsets)
    if intervals and (upper == math.inf or upper - value > max(_NOTICEABLE * abs(value), value - dual)):
        # Rows on the margin might be just inside it. Moving b clear of the costlier class can be cheaper.
        ties = np.array(gather(_ties, program.terms, scores, offsets))
        costs, distances = ties[..., 0].sum(axis=0), ties[..., 1].max(axis=0)
        shifts = np.where(costs[:, 1] >= costs[:, 0], distances[:, 1], -distances[:, 0])
        if (costs.max(axis=1) > 2 * costs.min(axis=1)).any():
            upper = min(upper, _evaluate(program, scores, offsets + shifts)[2])
    return Primal(scale, scores, intervals, norm, value, max(upper - value, 0.0))


def _evaluate(program: Program, scores: Scores, offsets: Vector) -> tuple[float, float, float]:
    """‖w‖², the value, and the most that the value might really be."""
    blocks = np.array(gather(_loss_sums, program.terms, scores, offsets))
    (loss, most, size), (norm, norm_error) = blocks[:, :3].sum(axis=0), blocks[:, 3:].max(axis=0)
    offset_terms = offsets * program.sums
    rest = norm / 2 + offset_terms.sum()
    error = norm_error / 2 + 4 * EPS * (abs(norm) / 2 + np.abs(offset_terms).sum() + size)
    return float(norm), float(rest + loss), float(rest + most + error)


def _shortfall(block: Program, scores: Scores, offsets: Vector) -> tuple[Vector, Vector]:
    """Every z_k, and its rounding error."""
    b = block.offset_of(offsets)
    doubt = block.at_multipliers(scores.error) + EPS * (np.abs(block.linear_term) + abs(b))
    return block.signs * (block.breakpoints(scores.values) - b), doubt


def _losses(block: Program, shortfall: Vector) -> Vector:
    if block.has_hinge_loss:
        return np.where(shortfall > 0, block.upper, 0) * shortfall
    alpha = best_alpha(block, shortfall)
    if block.diagonal_term is None:
        return alpha * shortfall
    return alpha * (shortfall - block.diagonal_term * np.where(np.isinf(alpha), 0, alpha) / 2)


def _loss_sums(block: Program, scores: Scores, offsets: Vector) -> tuple[float, ...]:
    """The loss; the most that rounding could make it; the size of its terms; ‖w‖² and its error."""
    shortfall, doubt = _shortfall(block, scores, offsets)
    losses, most = _losses(block, shortfall), _losses(block, shortfall + doubt)
    if block.lower is not None:
        most = np.maximum(most, _losses(block, shortfall - doubt))
    loss = losses.sum()
    if loss == np.inf:  # a broken constraint shows in the bound, and leaves the value readable
        loss = losses[np.isfinite(losses)].sum()
    size = loss if block.lower is None else np.abs(losses).sum()
    return (float(loss), float(most.sum()), float(size), scores.norm_squared, scores.norm_squared_error)


def _ties(block: Program, scores: Scores, offsets: Vector) -> Matrix:
    """By equality and sign: what the rows on the margin might cost, and how far b must move to clear them."""
    shortfall, doubt = _shortfall(block, scores, offsets)
    rows = np.flatnonzero((np.abs(shortfall) <= doubt) & (doubt > 0))
    inside, groups, ties = (shortfall + doubt)[rows], block.group_of[rows], np.zeros((len(offsets), 2, 2))
    for group, b in enumerate(offsets):
        for side, sign in enumerate((-1, 1)):
            own = (groups == group) & (block.signs[rows] == sign) & (inside > 0)
            if own.any():
                distance = inside[own].max() * (1 + 8 * EPS) + 2 * EPS * abs(b)
                ties[group, side] = block.upper[rows[own]] @ inside[own], distance
    return ties

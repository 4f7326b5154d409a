"""Bounds on the optimum, from a feasible dual point and a feasible primal point.

By weak duality the two values enclose the optimum, whoever found the points and however. Both are evaluated
here from the data, and widened by an estimate of the rounding error of that evaluation. Whatever
looks at rows is a function of one block of them, so the same code certifies rows that Dask holds.
"""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.data.blocks import add_up, each, gather
from svmqp.kernels.space import LinearSpace, Scores
from svmqp.optimality.feasible import imbalance, make_feasible
from svmqp.optimality.offset import Interval, midpoint, offset_interval
from svmqp.optimality.program import GAP_FLOOR, Program


@dataclass(frozen=True)
class Certificate:
    """lower ≤ the optimum ≤ upper. `gap` is their relative distance, and `rounding` the part of it
    that is owed to floating point. `assumption` is what was taken on trust, if anything."""

    lower: float
    upper: float
    gap: float
    rounding: float = 0.0
    assumption: str | None = None


@dataclass(frozen=True, eq=False)
class Certified:
    """A dual point `alpha` and a primal point, with their certificate.

    The primal point is `w` under the linear kernel, and `scale` · Σ α_i y_i φ(x_i) otherwise.
    """

    alpha: Vector
    w: Vector | None
    scale: float
    scores: Scores
    offsets: Interval
    value: float
    certificate: Certificate


@dataclass(frozen=True)
class _Primal:
    scale: float
    scores: Scores
    offsets: Interval
    norm_squared: float
    value: float
    error: float

    @property
    def upper(self) -> float:
        return self.value + self.error


def certify(program: Program, alpha: Vector, w: Vector | None = None) -> Certified:
    """Certify any α. Under the linear kernel w may be given too: Σ α_i y_i x_i can cancel most digits."""
    alpha = make_feasible(program, alpha)
    if program.is_linear:
        combined, error = add_up(_combined, program, alpha)
        norm, norm_error = float(combined @ combined), float((2 * np.abs(combined) + error) @ error)
        w = combined if w is None or not np.isfinite(w).all() else w
        scores = each(_scores, program, w)
    else:
        w, scores = None, program.space.scores(program.signs * alpha)
        norm, norm_error = scores.norm_squared, scores.norm_squared_error
    gain = sum(gather(_gain, program.terms, alpha))
    dual = gain - norm / 2
    vanishes = norm <= 16 * norm_error
    primal = _best_primal(program, alpha, scores, dual, vanishes=vanishes)
    # What is left of the equality's error costs its multiplier, the offset.
    leftover = abs(midpoint(primal.offsets) * imbalance(program, alpha))
    dual_error = norm_error / 2 + leftover + 4 * EPS * (gain + abs(norm))
    # Where the value cancels to 0, its scale is that of the terms that cancelled.
    floor = max(program.gap_floor, GAP_FLOOR * norm_error / EPS if vanishes and gain == 0 else 0)
    certificate = enclose(dual - dual_error, primal.upper, dual_error + primal.error, floor)
    w = None if w is None else primal.scale * w
    return Certified(alpha, w, primal.scale, primal.scores, primal.offsets, primal.value, certificate)


def enclose(lower: float, upper: float, rounding: float = 0.0, floor: float = 0.0) -> Certificate:
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return Certificate(lower if math.isfinite(lower) else -math.inf, math.inf, math.inf)
    divisor = max(abs(lower), abs(upper), floor) or 1.0
    # Bounds that cross prove nothing (the kernel was not valid), so they count as a gap too.
    return Certificate(lower, upper, abs(upper - lower) / divisor, rounding / divisor)


def better(best: Certified | None, other: Certified) -> Certified:
    return other if best is None or other.certificate.gap < best.certificate.gap else best


def _best_primal(program: Program, alpha: Vector, scores: Scores, dual: float, *, vanishes: bool) -> _Primal:
    """The best of three multiples of w: itself, one that clears the margin, and 0."""
    best = _primal(program, scores, 1.0)
    # At a high price, a row that is inside the margin by a hair costs more than a longer w does.
    stretch = _stretch(program, alpha, scores) if program.total == 0 else 1.0
    stretch_cost = (stretch * stretch - 1) * best.norm_squared / 2
    if stretch != 1 and (program.hard or stretch_cost < best.upper - dual):
        best = min(best, _primal(program, scores, stretch), key=lambda primal: primal.upper)
    # ‖w − w*‖² ≤ 2 (upper − lower), so only then can the true w be 0.
    if math.isfinite(best.upper) and (vanishes or best.norm_squared <= 4 * (best.upper - dual)):
        zero = _primal(program, scores, 0.0)
        if zero.value <= best.upper + zero.error if vanishes else zero.upper < best.value - best.error:
            return zero
    return best


def _stretch(program: Program, alpha: Vector, scores: Scores) -> float:
    """The multiple of w that puts every row not paying for slack safely beyond the margin."""
    half_width = np.min(gather(_safe_scores, program.terms, alpha, scores), axis=0).sum() / 2
    return float((1 + 16 * EPS) / half_width) if 1e-100 < half_width < np.inf else 1.0


def _primal(program: Program, scores: Scores, scale: float) -> _Primal:
    scores = scores if scale == 1 else each(Scores.scaled, scores, scale)
    offsets = offset_interval(program, each(attrgetter("values"), scores))
    b = midpoint(offsets)
    blocks = np.array(gather(_slack_costs, program.terms, scores, b))
    (cost, most), (doubt, norm, norm_error) = blocks[:, :2].sum(axis=0), blocks[:, 2:].max(axis=0)
    if program.total:
        # Raising b by the largest doubt is another way to cover it, at the same cost for any m.
        most = min(most, cost + doubt)
    terms = (norm / 2, program.total * b, cost)
    error = most - cost + norm_error / 2 + 4 * EPS * sum(map(abs, terms))
    return _Primal(scale, scores, offsets, float(norm), float(sum(terms)), float(error))


def _combined(block: Program, alpha: Vector) -> tuple[Vector, Vector]:
    assert isinstance(block.space, LinearSpace)
    return block.space.combine(block.signs * alpha)


def _scores(block: Program, w: Vector) -> Scores:
    assert isinstance(block.space, LinearSpace)
    return block.space.scores_of(w)


def _gain(block: Program, alpha: Vector) -> float:
    return float(np.sum(block.linear_term * alpha))


def _safe_scores(block: Program, alpha: Vector, scores: Scores) -> list[float]:
    """Of each class, the least y_i g_i that a row not paying for slack might really have."""
    # Twice the error, because b shares the room equally between the classes.
    doubt = 2 * scores.error + 4 * EPS * np.abs(scores.values)
    safe = np.where(alpha < block.price, block.signs * scores.values - doubt, np.inf)
    return [np.where(block.signs == sign, safe, np.inf).min() for sign in (-1, 1)]


def _slack_costs(block: Program, scores: Scores, b: float) -> tuple[float, ...]:
    """The slack's cost; the most that rounding could make it; the largest doubt; ‖w‖² and its error."""
    shortfall = block.linear_term - block.signs * (scores.values + b)
    doubt = scores.error + EPS * (block.linear_term + abs(b))
    if block.hard and block.total == 0:
        cost, most = 0.0, 0.0 if (shortfall + doubt).max() <= 0 else math.inf
    else:
        # Σα = 1 already implies α ≤ 1, so capping the price there leaves the optimum as it is.
        price = np.minimum(block.price, 1) if block.total else block.price
        cost = float(np.sum(price * np.maximum(shortfall, 0)))
        most = float(np.sum(price * np.maximum(shortfall + doubt, 0)))
    return cost, most, float(doubt.max()), scores.norm_squared, scores.norm_squared_error

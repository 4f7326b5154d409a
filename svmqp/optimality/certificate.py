"""Bounds on the optimum, from a feasible dual point and a feasible primal point.

By weak duality the two values enclose the optimum, whoever found the points and however. Both are evaluated
here from the data, and widened by an estimate of the rounding error of that evaluation. Whatever
looks at rows is a function of one block of them, so the same code certifies rows that Dask holds.
"""

import math
from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.data.blocks import add_up, each, gather
from svmqp.kernels.precise_features import PreciseSum
from svmqp.kernels.space import LinearSpace, Scores
from svmqp.optimality.feasible import imbalance, make_feasible
from svmqp.optimality.offset import Interval, midpoint
from svmqp.optimality.primal import best_primal
from svmqp.optimality.program import GAP_FLOOR, Program

CANCELLED = 1e-6  # of the size of its terms: a sum that is this small may really be 0


@dataclass(frozen=True)
class Certificate:
    """Bounds on the optimum, from a feasible primal point and a feasible dual point.

    Attributes
    ----------
    lower, upper : float
        lower ≤ the optimum ≤ upper.
    gap : float
        Their relative distance.
    rounding : float
        The part of the gap that comes from rounding error.
    assumption : str or None
        What was assumed and not checked, if anything.

    Examples
    --------
    >>> certificate = svmqp.solve("hard_margin", [0, 2], [-1, 1]).certificate
    >>> bool(certificate.lower <= 0.5 <= certificate.upper and certificate.gap <= 1e-8)
    True
    """

    lower: float
    upper: float
    gap: float
    rounding: float = 0.0
    assumption: str | None = None


@dataclass(frozen=True, eq=False)
class Certified:
    """A dual point `alpha` and a primal point, with their certificate.

    The primal point is `w` under the linear kernel, and `scale` · Σ α_k s_k φ(x_r(k)) otherwise, with an
    offset from each equality's interval. `scores` has one value per point, without the offsets.
    Where that sum cancels too many digits, the primal point is `precise` instead.
    """

    alpha: Vector
    w: Vector | None
    scale: float
    scores: Scores
    intervals: tuple[Interval, ...]
    value: float
    certificate: Certificate
    precise: PreciseSum | None = None

    @property
    def offsets(self) -> Interval:
        """The optimal offsets of the first equality, which is usually the only one."""
        return self.intervals[0] if self.intervals else (0.0, 0.0)


def certify(program: Program, alpha: Vector, w: Vector | None = None) -> Certified:
    """Certify any α. Under the linear kernel w may be given too: Σ α_k s_k x_k can cancel most digits."""
    alpha = make_feasible(program, alpha)
    if program.is_linear:
        combined, error = add_up(_combined, program, alpha)
        norm, norm_error = float(combined @ combined), float((2 * np.abs(combined) + error) @ error)
        w = combined if w is None or not np.isfinite(w).all() else w
        scores = each(_scores, program, w)
    else:
        w, scores = None, program.space.scores(program.coefficients(alpha))
        norm, norm_error = scores.norm_squared, scores.norm_squared_error
    gain, gain_size = add_up(_separable_terms, program.terms, alpha)
    dual = gain - norm / 2
    vanishes = norm <= 16 * norm_error
    if program.is_linear and not vanishes and norm <= (CANCELLED / EPS) ** 2 * float(error @ error):
        # No solver makes w more accurate than its scores show, and these may be lost beside the q_k.
        largest, level = np.max(gather(_largest_terms, program.terms, scores), axis=0)
        vanishes = bool(largest <= 64 * EPS * level)
    primal = best_primal(program, alpha, scores, dual, vanishes=vanishes)
    # What is left of an equality's error costs its multiplier, the offset.
    leftover = sum(abs(midpoint(b) * imbalance(program, alpha, at)) for at, b in enumerate(primal.intervals))
    dual_error = norm_error / 2 + leftover + 4 * EPS * (gain_size + abs(norm))
    # Where the value cancels to 0, its scale is that of the terms that cancelled.
    cancelled = norm_error if vanishes and gain_size == 0 else 0.0
    if primal.norm_squared == 0 and abs(primal.value) <= primal.error < math.inf:
        cancelled = max(cancelled, primal.error)
    if len(program.sums) > 1:  # a margin that is a variable can cancel ½‖w‖² exactly
        cancelled = max(cancelled, EPS * primal.norm_squared / 2)
    floor = max(program.gap_floor, GAP_FLOOR * cancelled / EPS)
    certificate = enclose(dual - dual_error, primal.upper, dual_error + primal.error, floor)
    w = None if w is None else primal.scale * w
    return Certified(alpha, w, primal.scale, primal.scores, primal.intervals, primal.value, certificate)


def enclose(lower: float, upper: float, rounding: float = 0.0, floor: float = 0.0) -> Certificate:
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return Certificate(lower if math.isfinite(lower) else -math.inf, math.inf, math.inf)
    divisor = max(abs(lower), abs(upper), floor) or 1.0
    # Bounds that cross prove nothing (the kernel was not valid), so they count as a gap too.
    return Certificate(lower, upper, abs(upper - lower) / divisor, rounding / divisor)


def better(best: Certified | None, other: Certified) -> Certified:
    return other if best is None or other.certificate.gap < best.certificate.gap else best


def _combined(block: Program, alpha: Vector) -> tuple[Vector, Vector]:
    assert isinstance(block.space, LinearSpace)
    return block.space.combine(block.coefficients(alpha))


def _scores(block: Program, w: Vector) -> Scores:
    assert isinstance(block.space, LinearSpace)
    return block.space.scores_of(w)


def _largest_terms(block: Program, scores: Scores) -> tuple[float, float]:
    return float(np.abs(scores.values).max(initial=0)), float(np.abs(block.linear_term).max(initial=0))


def _separable_terms(block: Program, alpha: Vector) -> tuple[float, float]:
    """Σ q_k α_k − ½ Σ d_k α_k², and the size of its terms."""
    linear = block.linear_term * alpha
    squares = 0.0 if block.diagonal_term is None else np.sum(block.diagonal_term * alpha * alpha) / 2
    return float(linear.sum() - squares), float(np.abs(linear).sum() + squares)

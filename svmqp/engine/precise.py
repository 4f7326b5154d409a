"""A last resort where the rounding of kernel values is the obstacle: the same program on precise features.

With large penalties or long points, Σ α_k s_k K_jk cancels most of its digits. On explicit features the
interior-point method and the certificate work with w itself, which does not cancel. The model keeps that
w as a sum with 31 digits, since α in double precision would give other scores.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.data.arrays import EPS
from svmqp.engine import newton, reduction
from svmqp.engine.control import Control
from svmqp.kernels.formulas import Gaussian
from svmqp.kernels.higher_precision import FINEST, DoubleDouble, PreciseSum, precise_features
from svmqp.kernels.space import KernelSpace, LinearSpace, Scores
from svmqp.optimality.certificate import Certified, best_primal, certify, enclose
from svmqp.optimality.finish import polish
from svmqp.optimality.program import Program

_MOST_PRODUCTS = 1.5e9  # points × columns², and
_MOST_ENTRIES = 4e7  # points × columns × the data's width: each is a few seconds' work
_MOST_NOISE = 1e-2  # of the margin
_LEAST_TOL = 1e-14  # the certificate itself is computed in double precision
_NEAR_GAP = 1e-2  # from here the active-set finish needs few steps


def is_beyond_double_precision(program: Program, point: Certified, tol: float) -> bool:
    """Whether the rounding of kernel sums keeps this α, or any near it from another solver, from `tol`."""
    bounds = point.certificate
    if program.is_linear or bounds.gap <= tol:
        return False
    if bounds.gap < _NEAR_GAP and bounds.rounding > tol:
        return True
    return _is_noise(program, program.space.scores(program.coefficients(point.alpha)))


def solve_precisely(program: Program, rough: Certified, control: Control) -> Certified | None:
    """None if it is not affordable, or if 31 digits are too few."""
    space = program.space
    if not isinstance(space, KernelSpace) or control.tol < _LEAST_TOL:
        return None
    is_endless = program.hard and isinstance(space.kernel, Gaussian)  # α and the rank of F both grow
    if is_endless and _is_noise(program, space.scores(program.coefficients(rough.alpha))):
        return None
    size = max(abs(rough.certificate.lower), program.gap_floor)
    accuracy = min(max(1e-4 * control.tol * size / (_reach(program, rough) ** 2 or 1.0), FINEST), EPS / 1000)
    columns = min(math.sqrt(_MOST_PRODUCTS / len(space)), _MOST_ENTRIES / len(space) / (program.width + 10))
    factor = partial(precise_features, accuracy=accuracy, out_of_time=control.out_of_time)
    if (features := factor(space, most_columns=int(min(columns, len(space))))) is None:
        return None
    point = _solved(replace(program, space=LinearSpace(features.rows)), rough, control)
    if point.w is None or not math.isfinite(point.certificate.gap):
        return None
    # The optimal w needs only the support vectors, which are fewer, and all that a model should reveal.
    model, support = (
        features.sum_for(DoubleDouble(point.w)),
        np.flatnonzero(program.coefficients(point.alpha)),
    )
    if not np.isin(features.pivots, support).all() and len(support):
        fewer = factor(space.subset(support), most_columns=int(min(columns, len(support))))
        short = fewer and _certified(program, point, fewer.nearest_to(model), accuracy)
        if short and short.certificate.gap <= control.tol:
            return short
    return _certified(program, point, model, accuracy)


def _certified(program: Program, point: Certified, model: PreciseSum, accuracy: float) -> Certified:
    """The lower bound of the point on F, and the upper bound of the model as it will predict."""
    assert isinstance(program.space, KernelSpace)
    bounds, doubt = point.certificate, accuracy * _reach(program, point) ** 2  # what K − FFᵀ could add
    primal = best_primal(program, point.alpha, model.scores_in(program.space), bounds.lower, vanishes=False)
    divisor = abs(bounds.upper - bounds.lower) / bounds.gap if bounds.gap else 0.0
    rounding = bounds.rounding * divisor + doubt + primal.error
    return Certified(
        point.alpha,
        None,
        point.scale * primal.scale,
        primal.scores,
        primal.intervals,
        primal.value,
        enclose(bounds.lower - doubt, primal.upper, rounding, divisor),
        model.times(primal.scale),
    )


def _solved(explicit: Program, rough: Certified, control: Control) -> Certified:
    """The active-set finish comes last either way, because it moves α and w together."""
    if explicit.loss is not None:
        return newton.solve(explicit, control, in_features=True)
    if rough.certificate.gap < _NEAR_GAP:
        point = polish(explicit, certify(explicit, rough.alpha), control.out_of_time)
        if point.certificate.gap <= control.tol:
            return point
    return polish(explicit, reduction.solve(explicit, control), control.out_of_time)


def _reach(program: Program, point: Certified) -> float:
    """Σ |β_i| ‖φ(x_i)‖."""
    return float(np.abs(program.coefficients(point.alpha)) @ np.sqrt(np.abs(program.space.diagonal)))


def _is_noise(program: Program, scores: Scores) -> bool:
    margin = np.abs(program.linear_term).max() or np.ptp(scores.values)
    return not scores.error.max() <= _MOST_NOISE * margin

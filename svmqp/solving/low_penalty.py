"""Going past `tol` where the value says little about w.

At a low penalty nearly all of the value is a constant cost of slack. A gap of 1e-8 then still allows any w,
because ‖w − w*‖² ≤ 2 (upper − lower) is no bound once the right side exceeds ‖w‖². The same holds at w* = 0.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import EPS
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import CANCELLED, Certified, certify
from svmqp.optimality.offset import midpoint
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program


def with_accurate_w(
    program: Program, point: Certified, tol: float, out_of_time: Callable[[], bool]
) -> Certified:
    """The point after a full active-set finish, if it meets `tol` and yet leaves w in doubt."""
    bounds = point.certificate
    if bounds.gap > tol:
        return point
    if any(program.sums):  # the value holds the offsets, and a small ‖w‖ is usual
        in_doubt = bool(np.ptp(point.scores.values) < 1e-6 * np.ptp(program.linear_term))
    else:
        in_doubt = bounds.upper - bounds.lower > 1000 * tol * point.scores.norm_squared
    if in_doubt:
        point = _unless_worse(_finished(program, point, out_of_time), point)
    return _without_rounding(program, point)


def _finished(program: Program, point: Certified, out_of_time: Callable[[], bool]) -> Certified:
    """Taking the offsets out of q changes no optimal α. Scores far below 1 then keep their digits."""
    offsets = program.offset_of([midpoint(interval) for interval in point.intervals])
    level = replace(program, linear_term=program.linear_term - program.signs * offsets)
    finished = polish(level, certify(level, point.alpha, point.w), out_of_time)
    return certify(program, finished.alpha, finished.w)


def _without_rounding(program: Program, point: Certified) -> Certified:
    """w = 0 beside a penalised bias, if its terms cancel and what is left is rounding error."""
    space = program.space
    if point.w is None or not (isinstance(space, LinearSpace) and space.constant):
        return point
    bias = np.append(np.zeros(len(point.w) - 1), point.w[-1])
    w, error = np.abs(point.w - bias), space.combine(program.coefficients(point.alpha))[1]
    is_lost = np.ptp(point.scores.values) <= 64 * point.scores.error.min()
    if not w.any() or np.any(w > (CANCELLED / EPS if is_lost else 32) * error):
        return point
    return _unless_worse(certify(program, point.alpha, bias), point)


def _unless_worse(other: Certified, point: Certified) -> Certified:
    bounds = point.certificate
    return other if other.certificate.gap <= max(bounds.gap, 2 * bounds.rounding) else point

"""Mehrotra's predictor-corrector method, on a Cholesky factor of a normal matrix of the size of (w, b).

The rows and their variables stay in their blocks. Only v = (w, b) and sums over rows are handled here.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import PerBlock, add_up, each, gather
from svmqp.engine.linear import steps
from svmqp.engine.linear.design import Design
from svmqp.optimality.program import Program

_MOST_STEPS = 200
_PATIENCE = 6  # steps without a better gap, once it is small enough for rounding to be the cause


@dataclass(frozen=True, eq=False)
class Iterate:
    v: Vector
    point: PerBlock[steps.InteriorPoint]
    factor: Matrix  # of the normal matrix, lower triangular
    gap: float  # an estimate: only a certificate's gap is a bound
    size: float  # of the objective
    mu: float
    unsettled: float = math.inf  # how many rows might yet change sides

    @property
    def relative_gap(self) -> float:
        return self.gap / self.size


def follow(
    program: Program,
    design: PerBlock[Design],
    v: Vector,
    point: PerBlock[steps.InteriorPoint],
    enough: Callable[[Iterate], bool],
) -> Iterate:
    """Step until an iterate is `enough`. If rounding or the limit on steps comes first, return the best."""
    curvature = np.append(np.ones(program.width), np.zeros(len(program.sums)))
    best, waited, unsettled = None, 0, math.inf
    for _ in range(_MOST_STEPS):
        gram, (combined, pull), sums = add_up(steps.normal_sums, design, point)
        residual = combined - curvature * v
        residual[program.width :] -= program.sums
        factor = _cholesky(gram + np.diag(curvature))
        gap, size = _gap(program, v, combined, residual, sums)
        iterate = Iterate(v, point, factor, gap, size, sums[0] / max(sums[1], 1), unsettled)
        if not (math.isfinite(gap) and np.isfinite(factor).all()):
            break
        if enough(iterate):
            return iterate
        if best is None or iterate.relative_gap < best.relative_gap or best.relative_gap > 0.5:
            best, waited = iterate, 0
        elif sums[0] < 1e-6 * size and (waited := waited + 1) >= _PATIENCE:
            break
        v, point, unsettled = _step(design, iterate, residual + pull, sums[1])
    return best or iterate


def _step(
    design: PerBlock[Design], iterate: Iterate, right: Vector, pairs: float
) -> tuple[Vector, PerBlock[steps.InteriorPoint], int]:
    point, factor = iterate.point, iterate.factor
    predicted = each(steps.predictor, design, point, _solve(factor, right))
    pressures, seconds, sides, unsettled = zip(
        *gather(steps.predictor_sums, design, point, predicted), strict=True
    )
    reach = 1 / max(1, *pressures)
    shrinkage = min(1, max(0, 1 - reach + reach**2 * sum(seconds) / (pairs * iterate.mu))) if pairs else 0.0
    mu = iterate.mu * shrinkage**2
    # The second-order term is that of a whole step, and misleads when only a short one is possible.
    trust = min(1, 5 * reach)
    centring, second = np.sum(sides, axis=0)
    change = _solve(factor, right + mu * centring - trust * second)
    move = each(steps.corrector, design, point, predicted, change, mu, trust)
    caution = 1 - min(0.02, max(shrinkage, 1e-4))
    length = caution / max(caution, *gather(steps.pressure, move))
    v = iterate.v + length * change
    return v, each(steps.advanced_point, design, point, move, length, v), sum(unsettled)


def _gap(
    program: Program, v: Vector, combined: Vector, residual: Vector, sums: Vector
) -> tuple[float, float]:
    """The products, plus what the broken constraints are worth; and the size of the objective."""
    products, _, broken, gain, mass = sums
    features, offsets = slice(program.width), slice(program.width, None)
    dual = gain - combined[features] @ combined[features] / 2
    gap = products + broken + residual[features] @ residual[features] / 2
    size = max(abs(dual), abs(dual + gap), program.gap_floor) or 1.0
    imbalance = np.abs(residual[offsets]) @ (np.abs(v[offsets]) + size / (mass or 1.0))
    return float(gap + imbalance), float(size)


def _cholesky(matrix: Matrix) -> Matrix:
    """With a ridge in proportion to the diagonal, so that the columns' units do not matter."""
    for ridge in EPS * 100.0 ** np.arange(9):
        try:
            return np.linalg.cholesky(matrix + np.diag(4 * ridge * np.diag(matrix)))
        except np.linalg.LinAlgError:
            continue
    return np.full_like(matrix, np.nan)


def _solve(factor: Matrix, right: Vector) -> Vector:
    return lapack.dpotrs(factor.T, right)[0]

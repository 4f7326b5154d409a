"""Conditionally semidefinite kernels: βᵀKβ ≥ 0 only where Σβ = 0, as for −‖x − z‖ and the additive χ².

Measured from one point a, such a kernel is an ordinary one: k(x, z) − k(x, a) − k(a, z) + k(a, a). Where
Σβ = 0 this leaves βᵀKβ as it is, and moves every score by one constant, which a bias takes up.
"""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Dense, Matrix, dense, row_blocks, seeded_rows
from svmqp.kernels.base import Kernel
from svmqp.kernels.function import FunctionKernel
from svmqp.kernels.space import KernelSpace

_CANDIDATES = 50


def anchored_space(kernel: Kernel, X: Matrix) -> KernelSpace:
    """The points, measured from a central one. `kernel` is a function or precomputed."""
    if not isinstance(kernel, FunctionKernel):
        return KernelSpace(kernel, anchored(X))
    points = dense(X[seeded_rows(X.shape[0], _CANDIDATES)])
    K = kernel.matrix(points, points)
    cancellation = 1 + np.abs(K).mean() / (np.abs(anchored(K)).mean() or np.inf)
    anchor = points[[_central(K)]]
    return KernelSpace(_Anchored(kernel, anchor, float(cancellation)), X)


def anchored(K: Dense) -> Dense:
    """A symmetric kernel matrix, measured from its most central point."""
    a, result = _central(K), np.empty(K.shape)
    for block in row_blocks(*K.shape):
        result[block] = _difference(K[block], K[block, a, None], K[a], K[a, a])
    return result


@dataclass(frozen=True, eq=False)
class _Anchored(Kernel):
    kernel: Kernel
    anchor: Dense
    cancellation: float

    def matrix(self, X: Matrix, Z: Matrix) -> Dense:
        K = self.kernel.matrix(np.vstack([dense(X), self.anchor]), np.vstack([dense(Z), self.anchor]))
        return _difference(K[:-1, :-1], K[:-1, -1:], K[-1, :-1], K[-1:, -1:])

    def rounding(self, X: Matrix) -> float:
        return self.cancellation


def _central(K: Dense) -> int:
    """The point nearest to the mean in feature space: from there the fewest digits cancel."""
    return int(np.argmin(np.diag(K) - 2 * K.mean(axis=1)))


def _difference(xz: Dense, xa: Dense, az: Dense, aa: Dense) -> Dense:
    """(xz + aa) − (xa + az), correct to rounding even where the two sums nearly cancel."""
    (first, first_error), (second, second_error) = _two_sum(xz, aa), _two_sum(xa, az)
    return (first - second) + (first_error - second_error)


def _two_sum(left: Dense, right: Dense) -> tuple[Dense, Dense]:
    """The rounded sum, and exactly what rounding took from it."""
    total = left + right
    part = total - left
    return total, (left - (total - part)) + (right - part)

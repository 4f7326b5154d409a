"""Explicit features F with FFᵀ = K to far more digits than a double holds of K.

Cholesky's method with pivoting runs in double-double arithmetic, on kernel values of that precision. Rounding
F afterwards costs little: a score then errs by ε ‖φ(x)‖ ‖w‖, where Σ β_i K_ij errs by ε Σ |β_i K_ij|.
A weight vector on F is a sum over the pivots' points, which scores a new point with the same 31 digits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, dense
from svmqp.kernels.base import Kernel
from svmqp.kernels.double_double import DoubleDouble
from svmqp.kernels.formulas import Gaussian, Polynomial
from svmqp.kernels.space import KernelSpace

FINEST = 1e-27  # a thousand times the rounding error of the factor
PRECISE_KERNELS = (Gaussian, Polynomial)
_BLOCK_ENTRIES = 2**16  # the arithmetic passes over a block hundreds of times, so it should stay in the cache


@dataclass(frozen=True, eq=False)
class PreciseSum:
    """g(x) = Σ coefficient_i k(vector_i, x), with about 31 digits in every term."""

    kernel: Kernel
    vectors: Dense
    coefficients: DoubleDouble

    def __call__(self, points: Matrix) -> Vector:
        vectors, coefficients = self.vectors.T[:, :, None], self.coefficients[:, None]
        sums, step = np.empty(points.shape[0]), _BLOCK_ENTRIES // self.vectors.size + 1
        for start in range(0, len(sums), step):
            block = dense(points[start : start + step]).T[:, None]
            sums[start : start + step] = (_values(self.kernel, vectors, block) * coefficients).sum().high
        return sums

    def times(self, factor: float) -> "PreciseSum":
        return replace(self, coefficients=self.coefficients * DoubleDouble(factor))


@dataclass(frozen=True, eq=False)
class PreciseFeatures:
    """F, and its triangle L of rows at the pivots, with all their digits: K[:, pivots] = FLᵀ."""

    space: KernelSpace
    rows: Dense
    pivots: Indices
    triangle: DoubleDouble

    def sum_for(self, w: Vector) -> PreciseSum:
        """The function whose scores are Fw and whose norm is ‖w‖. Its coefficients solve Lᵀγ = w."""
        left, solved = DoubleDouble(w), np.zeros((2, len(w)))
        for at in reversed(range(len(w))):
            root = self.triangle[at, at].inverse_root()
            coefficient = left[at] * root * root
            solved[:, at] = coefficient.high, coefficient.low
            left = left[:at] - self.triangle[at, :at] * coefficient
        return PreciseSum(self.space.kernel, dense(self.space.X[self.pivots]), DoubleDouble(*solved))


def precise_features(
    space: KernelSpace, accuracy: float, most_columns: int, out_of_time: Callable[[], bool]
) -> PreciseFeatures | None:
    """F with |K − FFᵀ|_ij ≤ accuracy · √(K_ii K_jj). None if that takes more columns or time, or the
    kernel has no formula here."""
    if type(space.kernel) not in PRECISE_KERNELS or not most_columns or not space.diagonal.any():
        return None
    columns, diagonal = np.ascontiguousarray(dense(space.X).T), space.diagonal
    # Powers of two, which change no digit, bring every point's length just below 1.
    lengths = np.ldexp(1.0, np.frexp(np.sqrt(diagonal) * 1.001)[1])
    constant = DoubleDouble(space.constant)
    left = (_values(space.kernel, columns, columns) + constant).scaled(1 / lengths**2)
    factor, pivots = _Factor(len(space), most_columns), list[int]()
    while True:
        pivot = int(np.argmax(left.high))
        if left[pivot].high <= max(accuracy, FINEST) / 5:
            triangle = factor.at(pivots).scaled(lengths[pivots, None])
            return PreciseFeatures(space, factor.rounded() * lengths[:, None], np.array(pivots), triangle)
        if factor.rank == most_columns or out_of_time():
            return None
        values = _values(space.kernel, columns, columns[:, [pivot]]) + constant
        values = values.scaled(1 / (lengths * lengths[pivot]))
        column = (values - factor.products_with(pivot)) * left[pivot].inverse_root()
        factor.append(column)
        pivots.append(pivot)
        left = left - column * column


def _values(kernel: Kernel, columns: Dense, others: Dense) -> DoubleDouble:
    """k(x, z) between matching points, whose coordinates lie along the first axis."""
    if isinstance(kernel, Gaussian):
        differences = DoubleDouble.sum_of(columns, -others)
        return ((differences * differences).sum() * DoubleDouble(-float(kernel.gamma))).exp()
    assert isinstance(kernel, Polynomial)
    products = DoubleDouble.product_of(columns, others).sum()
    base = products * DoubleDouble(float(kernel.gamma)) + DoubleDouble(float(kernel.c))
    return reduce(mul, [base] * kernel.degree)


class _Factor:
    """Columns in three slices: multiples of 2⁻²⁶, multiples of 2⁻⁴⁷, and the rest.

    No row is longer than 1, so BLAS multiplies and adds the leading slices exactly, in any order.
    """

    def __init__(self, rows: int, most_columns: int) -> None:
        self._slices, self.rank = np.empty((3, most_columns, rows)), 0

    def append(self, column: DoubleDouble) -> None:
        first = np.round(column.high * 2.0**26) / 2.0**26
        second = np.round((column.high - first) * 2.0**47) / 2.0**47
        self._slices[:, self.rank] = first, second, (column.high - first - second) + column.low
        self.rank += 1

    def products_with(self, row: int) -> DoubleDouble:
        slices = self._slices[:, : self.rank]
        products = np.ascontiguousarray(slices[:, :, row]) @ slices  # of every slice with every slice
        small = products[0, 2] + products[2, 0] + products[1:, 1:].sum(axis=(0, 1))
        middle = DoubleDouble.sum_of(products[0, 1], products[1, 0])
        return DoubleDouble.sum_of(products[0, 0], small) + middle

    def rounded(self) -> Dense:
        first, second, rest = self._slices[:, : self.rank]
        return np.ascontiguousarray((first + second + rest).T)

    def at(self, rows: list[int]) -> DoubleDouble:
        first, second, rest = self._slices[:, : self.rank, rows].swapaxes(1, 2)
        return DoubleDouble.sum_of(first + second, rest)

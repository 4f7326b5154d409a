"""Explicit features F with FFᵀ = K to far more digits than a double holds of K.

Cholesky's method with pivoting runs in double-double arithmetic, on kernel values of that precision. Rounding
F afterwards costs little: a score then errs by ε ‖φ(x)‖ ‖w‖, where Σ β_i K_ij errs by ε Σ |β_i K_ij|.
"""

from collections.abc import Callable
from functools import reduce
from operator import mul

import numpy as np

from svmqp.data.arrays import Dense, dense
from svmqp.kernels.double_double import DoubleDouble
from svmqp.kernels.formulas import Gaussian, Polynomial
from svmqp.kernels.space import KernelSpace

FINEST = 1e-27  # a thousand times the rounding error of the factor


def precise_features(
    space: KernelSpace, accuracy: float, most_columns: int, out_of_time: Callable[[], bool]
) -> Dense | None:
    """F with |K − FFᵀ|_ij ≤ accuracy · √(K_ii K_jj). None if that takes more columns or time, or the
    kernel has no formula here."""
    if type(space.kernel) not in (Gaussian, Polynomial) or not most_columns:
        return None
    columns, diagonal = np.ascontiguousarray(dense(space.X).T), space.diagonal
    # Powers of two, which change no digit, bring every point's length just below 1.
    lengths = np.ldexp(1.0, np.frexp(np.sqrt(diagonal) * 1.001)[1])
    left = _values(space, columns, columns).scaled(1 / lengths**2)
    factor = _Factor(len(space), most_columns)
    while True:
        pivot = int(np.argmax(left.high))
        if left[pivot].high <= max(accuracy, FINEST) / 5:
            return factor.rounded() * lengths[:, None]
        if factor.rank == most_columns or out_of_time():
            return None
        values = _values(space, columns, columns[:, [pivot]]).scaled(1 / (lengths * lengths[pivot]))
        column = (values - factor.products_with(pivot)) * left[pivot].inverse_root()
        factor.append(column)
        left = left - column * column


def _values(space: KernelSpace, columns: Dense, others: Dense) -> DoubleDouble:
    """k(x, z) between matching columns."""
    kernel = space.kernel
    if isinstance(kernel, Gaussian):
        differences = DoubleDouble.sum_of(columns, -others)
        values = ((differences * differences).sum() * DoubleDouble(-float(kernel.gamma))).exp()
    else:
        assert isinstance(kernel, Polynomial)
        products = DoubleDouble.product_of(columns, others).sum()
        base = products * DoubleDouble(float(kernel.gamma)) + DoubleDouble(float(kernel.c))
        values = reduce(mul, [base] * kernel.degree)
    return values + DoubleDouble(space.constant)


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
        return np.ascontiguousarray((first + second + rest).T) if self.rank else np.zeros((first.shape[1], 1))

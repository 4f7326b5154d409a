"""Kernels with about 31 digits, on arrays whose numbers are each the sum of two doubles.

The arithmetic rests on the rounding errors of a sum (Knuth) and of a product (Dekker) being doubles
themselves. NumPy's long double would not do: on Windows and on Apple's processors it is a plain double.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from functools import reduce
from math import factorial
from operator import mul
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Matrix, Vector, dense
from svmqp.kernels.formulas import Gaussian, Kernel, Polynomial
from svmqp.kernels.space import KernelSpace, Scores

Doubles: TypeAlias = Dense | float

_SPLITTER = 2.0**27 + 1
_DIGITS = Context(prec=40)
_HALVINGS = 4  # of an exponent, before its series
_TERMS = 14

FINEST = 1e-27  # a thousand times the rounding error of the factor
PRECISE_KERNELS = (Gaussian, Polynomial)
_ROUNDING = 1e-30  # of a sum's terms
_BLOCK_ENTRIES = 2**16  # the arithmetic passes over a block hundreds of times, so it should stay in the cache


@dataclass(frozen=True)
class DoubleDouble:
    high: Doubles
    low: Doubles = 0.0

    @classmethod
    def sum_of(cls, a: Doubles, b: Doubles) -> "DoubleDouble":
        """a + b, exactly."""
        high = a + b
        from_b = high - a
        return cls(high, (a - (high - from_b)) + (b - from_b))

    @classmethod
    def product_of(cls, a: Doubles, b: Doubles) -> "DoubleDouble":
        """a · b, exactly."""
        high, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
        return cls(high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2)

    def __add__(self, other: "DoubleDouble") -> "DoubleDouble":
        leading = self.sum_of(self.high, other.high)
        return self.sum_of(leading.high, leading.low + (self.low + other.low))

    def __sub__(self, other: "DoubleDouble") -> "DoubleDouble":
        return self + other.scaled(-1.0)

    def __mul__(self, other: "DoubleDouble") -> "DoubleDouble":
        leading = self.product_of(self.high, other.high)
        return self.sum_of(leading.high, leading.low + (self.high * other.low + self.low * other.high))

    def __getitem__(self, index: int | slice | tuple[int | slice | None, ...]) -> "DoubleDouble":
        high, low = np.broadcast_arrays(self.high, self.low)
        return DoubleDouble(high[index], low[index])

    def scaled(self, power_of_two: Doubles) -> "DoubleDouble":
        return DoubleDouble(self.high * power_of_two, self.low * power_of_two)

    def sum(self) -> "DoubleDouble":
        """Over the first axis, pairwise."""
        count = np.shape(self.high)[0]
        if count == 1:
            return self[0]
        half = count // 2
        total = (self[:half] + self[half : 2 * half]).sum()
        return total + self[-1] if count % 2 else total

    def inverse_root(self) -> "DoubleDouble":
        """1/√x, by Newton's method."""
        root = DoubleDouble(1 / np.sqrt(self.high))
        for _ in range(2):
            root = root + root * (DoubleDouble(1.0) - self * root * root).scaled(0.5)
        return root

    def exp(self) -> "DoubleDouble":
        """For x ≤ 0, as 2^n · (1 + series)^16. Below −700 the answer is 0."""
        inside = np.asarray(self.high) > -700
        x = DoubleDouble(np.where(inside, self.high, 0.0), np.where(inside, self.low, 0.0))
        twos = np.round(x.high / _LOG_2.high)
        small, series = (x - _LOG_2 * DoubleDouble(twos)).scaled(0.5**_HALVINGS), DoubleDouble(0.0)
        for coefficient in _SERIES:
            series = (series + coefficient) * small
        for _ in range(_HALVINGS):
            series = series * (series + DoubleDouble(2.0))  # (1 + s)² − 1, which keeps the digits of s
        return (series + DoubleDouble(1.0)).scaled(inside * np.ldexp(1.0, twos.astype(int)))


def _halves(a: Doubles) -> tuple[Doubles, Doubles]:
    """Two numbers of 26 bits, whose products are exact."""
    raised = _SPLITTER * a
    leading = raised - (raised - a)
    return leading, a - leading


def _constant(value: Decimal) -> DoubleDouble:
    return DoubleDouble(float(value), float(_DIGITS.subtract(value, Decimal(float(value)))))


_LOG_2 = _constant(_DIGITS.ln(2))

_SERIES = [_constant(_DIGITS.divide(1, factorial(n))) for n in range(_TERMS, 0, -1)]


# Explicit features F with FFᵀ = K to far more digits than a double holds of K.
#
# Cholesky's method with pivoting runs in double-double arithmetic, on kernel values of that precision.
# Rounding F afterwards costs little: a score then errs by ε ‖φ(x)‖ ‖w‖, where Σ β_i K_ij errs by
# ε Σ |β_i K_ij|. A weight vector on F is a sum over the pivots' points, which scores a new point with the
# same 31 digits.


@dataclass(frozen=True, eq=False)
class PreciseSum:
    """g(x) = Σ coefficient_i k(vector_i, x), with about 31 digits in every term."""

    kernel: Kernel
    vectors: Dense
    coefficients: DoubleDouble

    def __call__(self, points: Matrix) -> Vector:
        return np.asarray(self.with_all_digits(points).high)

    def with_all_digits(self, points: Matrix, constant: float = 0.0) -> DoubleDouble:
        """`constant` is added to the kernel."""
        vectors, coefficients = self.vectors.T[:, :, None], self.coefficients[:, None]
        sums, step = np.empty((2, points.shape[0])), _BLOCK_ENTRIES // self.vectors.size + 1
        for start in range(0, points.shape[0], step):
            block = dense(points[start : start + step]).T[:, None]
            found = (_values(self.kernel, vectors, block) * coefficients).sum()
            sums[:, start : start + step] = found.high, found.low
        return DoubleDouble(*sums) + self.coefficients.sum() * DoubleDouble(constant)

    def scores_in(self, space: KernelSpace) -> Scores:
        own = self.with_all_digits(self.vectors, space.constant)
        norm_squared = max(float((own * self.coefficients).sum().high), 0.0)
        values = np.asarray(self.with_all_digits(space.X, space.constant).high)
        reach = np.abs(self.coefficients.high) @ np.sqrt(self.kernel.diagonal(self.vectors) + space.constant)
        bias = space.constant * abs(float(self.coefficients.sum().high))  # which is added with 16 digits
        error = 2 * EPS * (np.abs(values) + bias) + _ROUNDING * reach * np.sqrt(space.diagonal)
        return Scores(values, error, norm_squared, float(EPS * norm_squared + _ROUNDING * reach**2))

    def times(self, factor: float) -> "PreciseSum":
        return replace(self, coefficients=self.coefficients * DoubleDouble(factor))


@dataclass(frozen=True, eq=False)
class PreciseFeatures:
    """F, and its triangle L of rows at the pivots, with all their digits: K[:, pivots] = FLᵀ."""

    space: KernelSpace
    rows: Dense
    pivots: Indices
    triangle: DoubleDouble

    def sum_for(self, w: DoubleDouble) -> PreciseSum:
        """The function whose scores are Fw and whose norm is ‖w‖. Its coefficients solve Lᵀγ = w."""
        backwards = DoubleDouble(np.transpose(self.triangle.high), np.transpose(self.triangle.low))[
            ::-1, ::-1
        ]
        coefficients = _substituted(backwards, w[::-1])[::-1]
        return PreciseSum(self.space.kernel, dense(self.space.X[self.pivots]), coefficients)

    def nearest_to(self, model: PreciseSum) -> PreciseSum:
        """Its projection on these points, which has the same scores on them."""
        scores = model.with_all_digits(self.space.X[self.pivots], self.space.constant)
        return self.sum_for(_substituted(self.triangle, scores))


def _substituted(lower: DoubleDouble, right: DoubleDouble) -> DoubleDouble:
    """The solution of a lower triangular system with a positive diagonal."""
    solved = np.zeros((2, np.size(right.high)))
    for at in range(solved.shape[1]):
        root = lower[at, at].inverse_root()
        entry = right[0] * root * root
        solved[:, at] = entry.high, entry.low
        right = right[1:] - lower[at + 1 :, at] * entry
    return DoubleDouble(*solved)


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

"""The points and their kernel values without rounding: whole numbers over one denominator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Context
from functools import cache, cached_property
from itertools import accumulate, repeat
from typing import TypeAlias

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from svmqp.data.arrays import Matrix, dense, row_blocks
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial, Precomputed
from svmqp.proof.rationals import ZERO, Budget, Integers, Unproved, distinct_ratios, rational

Rows: TypeAlias = Sequence[int] | slice
# The Gaussian kernel's values are whole multiples of 1/ONE.
BITS = 128
ONE = 1 << BITS
# In units of 1/ONE: 1 for rounding t, 2 for the series, and 2 for each of four factors from the tables.
ERROR = 16
_LARGEST = 127 * ONE  # from here on, the value is below 1/ONE
_DIGITS, _DIGIT_BITS = 4, 10
_TAIL_BITS = BITS + 7 - _DIGITS * _DIGIT_BITS


class RationalMatrix:
    """X = `cells` / `unit`. X may hold floats, or objects as they were typed."""

    def __init__(self, X: Matrix, budget: Budget) -> None:
        m, d = X.shape
        job = f"reading {m:,} × {d:,} values exactly"
        budget.spend(job, (5e-6 if X.dtype == object else 1e-6) * m * d, 100 * m * d)
        ratios, places = distinct_ratios(dense(X))
        self.unit = 1
        for below in {below for _, below in ratios}:
            self.unit = math.lcm(self.unit, below)
            budget.spend(job, memory=m * d * self.unit.bit_length() / 4)
        numerators = np.array([above * (self.unit // below) for above, below in ratios], dtype=object)
        self.cells = numerators[places].reshape(m, d)
        self.bits = int(max(abs(numerators).max(), self.unit)).bit_length()
        budget.spend(job, memory=m * d * self.bits / 4)

    def matrix(self, rows: Rows) -> fmpz_mat:
        return fmpz_mat(self.cells[rows].tolist())

    def products(self, rows: Rows, columns: Rows) -> fmpz_mat:
        return self.matrix(rows) * self.matrix(columns).transpose()

    @cached_property
    def squared_norms(self) -> list[int]:
        return (self.cells * self.cells).sum(axis=1).tolist()


class Gram(ABC):
    """K = `block` / `denominator`, to within `error` in each entry. `bits` bounds the length of an entry."""

    denominator: int
    bits: int
    error = ZERO
    seconds_per_value = 5e-7

    def __init__(self, table: RationalMatrix, budget: Budget) -> None:
        self.table, self.budget = table, budget

    def __len__(self) -> int:
        return len(self.table.cells)

    @abstractmethod
    def block(self, rows: Rows, columns: Rows) -> fmpz_mat: ...

    @abstractmethod
    def diagonal(self) -> list[fmpq]: ...

    def direction(self, coefficients: list[fmpq]) -> list[fmpq] | None:
        """Σ coefficient_i φ(x_i), if it has coordinates."""
        return None

    def definite_block(self, rows: Rows) -> fmpz_mat:
        """A semidefinite matrix that agrees with K along every feasible direction."""
        return self.block(rows, rows)

    def scores(self, coefficients: list[fmpq]) -> list[fmpq]:
        """K @ coefficients, a block at a time."""
        m, count = len(coefficients), sum(map(bool, coefficients))
        job = f"evaluating {m:,} × {count:,} kernel values exactly"
        self.budget.spend(job, m * count * (self.seconds_per_value + 2e-9 * self.bits))
        sums, common = fmpz_mat(m, 1), fmpz(1)
        for support, above, below in _by_length(coefficients):
            part: list[fmpz] = []
            for rows in row_blocks(m, len(support) * (8 + (self.bits + below.bit_length()) // 256)):
                self.budget.spend(job, memory=m * below.bit_length())
                part += (self.block(rows, support) * above).entries()
            sums, common = sums * below + fmpz_mat(m, 1, part) * common, common * below
        return self._divided(sums.entries(), common * self.denominator)

    def _divided(self, numerators: list[fmpz], below: fmpz) -> list[fmpq]:
        m, bits = len(numerators), below.bit_length() + self.bits
        self.budget.spend(f"scoring {m:,} points exactly", 1e-10 * m * bits**1.5, m * bits)
        return [fmpq(above, below) for above in numerators]


def gram_of(kernel: Kernel, table: RationalMatrix, budget: Budget, *, conditional: bool = False) -> Gram:
    match kernel:
        case Linear():
            return LinearGram(table, budget)
        case Polynomial():
            return PolynomialGram(table, budget, kernel)
        case Gaussian():
            return GaussianGram(table, budget, kernel)
        case Precomputed():
            return GivenGram(table, budget, conditional=conditional)
    raise Unproved("A kernel given as a function has no exact values: use one of svmqp's kernels.")


class LinearGram(Gram):
    def __init__(self, table: RationalMatrix, budget: Budget) -> None:
        super().__init__(table, budget)
        self.denominator, self.bits = table.unit**2, 2 * table.bits
        self.points = table.matrix(slice(None))

    def block(self, rows: Rows, columns: Rows) -> fmpz_mat:
        return self.table.products(rows, columns)

    def diagonal(self) -> list[fmpq]:
        return [fmpq(square, self.denominator) for square in self.table.squared_norms]

    def direction(self, coefficients: list[fmpq]) -> list[fmpq]:
        return self._combine(coefficients).entries()

    def _combine(self, coefficients: list[fmpq]) -> fmpq_mat:
        """Σ coefficient_i x_i, as a column."""
        w = fmpq_mat(self.points.ncols(), 1)
        for rows, above, below in _by_length(coefficients):
            w += fmpq_mat(self.table.matrix(rows).transpose() * above) / (below * self.table.unit)
        return w

    def scores(self, coefficients: list[fmpq]) -> list[fmpq]:
        w, below = self._combine(coefficients).numer_denom()
        m, d = self.table.cells.shape
        bits = below.bit_length() + self.bits
        self.budget.spend(f"scoring {m:,} points exactly", 5e-11 * m * d * bits, m * bits)
        return self._divided((self.points * w).entries(), below * self.table.unit)


class PolynomialGram(Gram):
    def __init__(self, table: RationalMatrix, budget: Budget, kernel: Polynomial) -> None:
        super().__init__(table, budget)
        slope, constant = rational(kernel.gamma) / table.unit**2, rational(kernel.c)
        below = math.lcm(int(slope.q), int(constant.q))
        self.slope, self.constant, self.degree = (slope * below).p, (constant * below).p, kernel.degree
        largest = self.slope * max(table.squared_norms) + self.constant + below
        self.bits = self.degree * largest.bit_length()
        m = len(table.cells)
        budget.spend(f"the kernel's power {self.degree:,}", 1e-10 * m * self.bits**1.5, m * self.bits)
        self.denominator = below**self.degree

    def _value(self, product: fmpz | int) -> fmpz:
        return (self.slope * product + self.constant) ** self.degree

    def block(self, rows: Rows, columns: Rows) -> fmpz_mat:
        products = self.table.products(rows, columns)
        return fmpz_mat(products.nrows(), products.ncols(), list(map(self._value, products.entries())))

    def diagonal(self) -> list[fmpq]:
        return [fmpq(self._value(square), self.denominator) for square in self.table.squared_norms]


class GaussianGram(Gram):
    """Its values are not rational. The squared distances are, so nothing cancels before the exponential."""

    denominator, bits = ONE, BITS
    error = fmpq(ERROR, ONE)

    def __init__(self, table: RationalMatrix, budget: Budget, kernel: Gaussian) -> None:
        super().__init__(table, budget)
        self.rate = rational(kernel.gamma) / table.unit**2
        self.norms = np.array(table.squared_norms, object)
        self.seconds_per_value = 2e-6 + 1e-10 * table.cells.shape[1] * table.bits

    def block(self, rows: Rows, columns: Rows) -> fmpz_mat:
        products = self.table.products(rows, columns)
        inner = np.array(list(map(int, products.entries())), object).reshape(products.nrows(), -1)
        distances = np.add.outer(self.norms[rows], self.norms[columns]) - 2 * inner
        return fmpz_mat(negative_exp(int(self.rate.p) * distances, int(self.rate.q)).tolist())

    def diagonal(self) -> list[fmpq]:
        return [fmpq(1)] * len(self)


class GivenGram(Gram):
    """A precomputed matrix. The KKT conditions prove nothing unless it is exactly semidefinite.

    If `conditional`, the coefficients sum to 0, so the matrix may be measured from its first point.
    """

    def __init__(self, table: RationalMatrix, budget: Budget, *, conditional: bool) -> None:
        super().__init__(table, budget)
        self.denominator, self.bits = table.unit, table.bits
        K, m = table.cells, len(self)
        budget.spend(f"checking that a {m:,} × {m:,} matrix is semidefinite", 2e-10 * m**4 * (self.bits + 8))
        self.definite: Integers = K - K[:, :1] - K[:1] + K[0, 0] if conditional else K
        # The roots of det(tI + K) are real, so none is positive exactly if no coefficient is negative.
        if (K.T != K).any() or min(fmpz_mat((-self.definite).tolist()).charpoly().coeffs()) < 0:
            raise Unproved(
                "Read exactly, the precomputed matrix is not positive semidefinite, if only by rounding. "
                "Solve with the data and the kernel that it came from."
            )

    def block(self, rows: Rows, columns: Rows) -> fmpz_mat:
        return fmpz_mat(self.table.cells[rows][:, columns].tolist())

    def definite_block(self, rows: Rows) -> fmpz_mat:
        return fmpz_mat(self.definite[rows][:, rows].tolist())

    def diagonal(self) -> list[fmpq]:
        return [fmpq(value, self.denominator) for value in np.diag(self.table.cells)]


class ShiftedGram(Gram):
    """A kernel plus a constant, which is what a penalised bias amounts to."""

    def __init__(self, gram: Gram, constant: fmpq) -> None:
        super().__init__(gram.table, gram.budget)
        self.gram, self.constant, self.error = gram, constant, gram.error
        self.denominator, self.bits = gram.denominator * int(constant.q), gram.bits + constant.height_bits()

    def block(self, rows: Rows, columns: Rows) -> fmpz_mat:
        K = self.gram.block(rows, columns) * self.constant.q
        added = [self.constant.p * self.gram.denominator] * (K.nrows() * K.ncols())
        return K + fmpz_mat(K.nrows(), K.ncols(), added)

    def diagonal(self) -> list[fmpq]:
        return [value + self.constant for value in self.gram.diagonal()]

    def direction(self, coefficients: list[fmpq]) -> list[fmpq] | None:
        return self.gram.direction(coefficients)

    def scores(self, coefficients: list[fmpq]) -> list[fmpq]:
        bias = self.constant * sum(coefficients, ZERO)
        return [score + bias for score in self.gram.scores(coefficients)]


def _by_length(coefficients: list[fmpq]) -> Iterator[tuple[list[int], fmpz_mat, fmpz]]:
    """Rows, their numerators and one denominator: the short fractions, then the few long ones."""
    for long in (False, True):
        rows = [i for i, value in enumerate(coefficients) if value and (value.height_bits() > 256) == long]
        if rows:
            yield rows, *fmpq_mat([[coefficients[i]] for i in rows]).numer_denom()


def negative_exp(numerators: Integers, denominator: int) -> Integers:
    """ONE · exp(−t) to within ERROR, for each t = numerator / denominator ≥ 0.

    The exponential of t is the product of those of its four leading digits, and of a tail below 2⁻³³.
    Arb could do this, but its precision is one setting for the whole process, which threads would race on.
    """
    t = np.minimum((numerators << BITS) // denominator, np.array(_LARGEST, object))
    head, tail = (t >> _TAIL_BITS).astype(np.int64), t & ((1 << _TAIL_BITS) - 1)
    values = ONE - (tail * (ONE - (tail * (ONE - tail // 3) >> BITS + 1)) >> BITS)
    for place in range(_DIGITS):
        values = values * _table(place)[(head >> place * _DIGIT_BITS) % (1 << _DIGIT_BITS)] >> BITS
    return values


@cache
def _table(place: int) -> Integers:
    """ONE · exp(−t), for each t that has only this one digit. Decimal's exp is correctly rounded."""
    context = Context(prec=60, Emin=-999, Emax=999, traps=[])
    base = context.exp(context.divide(-(1 << _TAIL_BITS + place * _DIGIT_BITS), ONE))
    powers = accumulate(repeat(base, (1 << _DIGIT_BITS) - 1), context.multiply, initial=context.plus(ONE))
    return np.array([int(power) for power in powers], object)

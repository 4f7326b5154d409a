"""Each kernel's values in whole numbers."""

import math

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial, Precomputed
from svmqp.optimality.exact import exponential
from svmqp.optimality.exact.budget import Budget, Unproved
from svmqp.optimality.exact.gram import Gram, by_length
from svmqp.optimality.exact.rationals import Integers, rational
from svmqp.optimality.exact.table import RationalMatrix, Rows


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
        for rows, above, below in by_length(coefficients):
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

    denominator, bits = exponential.ONE, exponential.BITS
    error = fmpq(exponential.ERROR, exponential.ONE)

    def __init__(self, table: RationalMatrix, budget: Budget, kernel: Gaussian) -> None:
        super().__init__(table, budget)
        self.rate = rational(kernel.gamma) / table.unit**2
        self.norms = np.array(table.squared_norms, object)
        self.seconds_per_value = 2e-6 + 1e-10 * table.cells.shape[1] * table.bits

    def block(self, rows: Rows, columns: Rows) -> fmpz_mat:
        products = self.table.products(rows, columns)
        inner = np.array(list(map(int, products.entries())), object).reshape(products.nrows(), -1)
        distances = np.add.outer(self.norms[rows], self.norms[columns]) - 2 * inner
        return fmpz_mat(exponential.negative_exp(int(self.rate.p) * distances, int(self.rate.q)).tolist())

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

"""Kernel values without rounding: whole numbers over one denominator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from svmqp.data.arrays import row_blocks
from svmqp.optimality.exact.budget import Budget
from svmqp.optimality.exact.rationals import ZERO
from svmqp.optimality.exact.table import RationalMatrix, Rows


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
        for support, above, below in by_length(coefficients):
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


def by_length(coefficients: list[fmpq]) -> Iterator[tuple[list[int], fmpz_mat, fmpz]]:
    """Rows, their numerators and one denominator: the short fractions, then the few long ones."""
    for long in (False, True):
        rows = [i for i, value in enumerate(coefficients) if value and (value.height_bits() > 256) == long]
        if rows:
            yield rows, *fmpq_mat([[coefficients[i]] for i in rows]).numer_denom()

"""The data without rounding: whole numbers over one denominator."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from flint import fmpz_mat

from svmqp.data.arrays import Matrix, dense
from svmqp.optimality.exact.budget import Budget
from svmqp.optimality.exact.rationals import distinct_ratios

Rows: TypeAlias = Sequence[int] | slice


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

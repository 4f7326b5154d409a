"""What every kernel offers: its matrix, its diagonal, products, and estimates of their rounding error."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmqp.data.arrays import (
    Matrix,
    Vector,
    as_matrix,
    is_sparse,
    row_blocks,
)
from svmqp.errors import InputError
from svmqp.kernels.spot_check import checked_sums

if TYPE_CHECKING:
    from svmqp.kernels.compiled.blocks import Tiles

_COLUMNS_AT_ONCE = 2048
_COMPILED_ENTRIES = 30_000_000  # from here a product repays the loading of Numba


class Kernel(ABC):
    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Matrix:
        """The matrix k(x_i, z_j). Z defaults to X."""
        left = as_matrix(X)
        right = left if Z is None else as_matrix(Z, "Z")
        if left.shape[1] != right.shape[1]:
            raise InputError(f"X has {left.shape[1]} columns, but Z has {right.shape[1]}.")
        return self.matrix(left, right)

    @abstractmethod
    def matrix(self, X: Matrix, Z: Matrix) -> Matrix: ...

    def diagonal(self, X: Matrix) -> Vector:
        blocks = (X[start : start + 16] for start in range(0, X.shape[0], 16))
        return np.concatenate([np.diag(self.matrix(block, block)) for block in blocks])

    def product(self, X: Matrix, Z: Matrix, weights: Vector) -> Vector:
        """k(X, Z) @ weights, a block at a time."""
        total = np.zeros(X.shape[0])
        for start in range(0, len(weights), _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            for block in row_blocks(X.shape[0], min(len(weights), _COLUMNS_AT_ONCE)):
                total[block] += self.matrix(X[block], Z[part]) @ weights[part]
        return total

    def rounding(self, X: Matrix) -> float:
        """The relative error of one value on these data, in units of ε."""
        return 1.0

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> Vector | float:
        """For each row, the error of `matrix(X, Z) @ weights`, in units of ε times its terms' sizes."""
        return 1.0


class CompiledKernel(Kernel):
    """One whose large blocks come from compiled loops."""

    def tiles(self, X: Matrix, Z: Matrix) -> "Tiles":
        """Those loops. This loads Numba."""
        if is_sparse(X) != is_sparse(Z):
            X, Z = sparse.csr_array(X), sparse.csr_array(Z)
        return self._tiles(X, Z)

    @abstractmethod
    def _tiles(self, X: Matrix, Z: Matrix) -> "Tiles": ...

    @abstractmethod
    def worst_error(self, X: Matrix, Z: Matrix) -> Matrix:
        """How far two correct evaluations of `matrix(X, Z)` could differ, in units of ε."""

    def product(self, X: Matrix, Z: Matrix, weights: Vector) -> Vector:
        if X.shape[0] * len(weights) < _COMPILED_ENTRIES:
            return super().product(X, Z, weights)
        return checked_sums(self, X, Z, np.arange(len(weights)), weights)[0]

"""One block's rows z_i = y_i (x_i, 1), laid out for the weighted Gram matrix that every step needs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmqp.arrays import Matrix, Vector
from svmqp.optimality.program import Program

_COMMON_SHARE = 0.06  # of non-zeros in a column, from which BLAS beats a sparse product
_CACHED_ENTRIES = 1 << 16


class _DenseRows:
    def __init__(self, X: Matrix, signs: Vector) -> None:
        # Transposed, because long rows are what NumPy scales fastest.
        self.columns = np.empty((X.shape[1] + 1, len(X)))
        self.columns[-1] = signs
        for rows in self._runs():
            np.multiply(X[rows].T, signs[rows], out=self.columns[:-1, rows])

    def times(self, v: Vector) -> Vector:
        return v @ self.columns

    def combine(self, *weights: Vector) -> Matrix:
        return np.stack([self.columns @ weight for weight in weights])

    def gram(self, weight: Vector) -> Matrix:
        gram, root = np.zeros((len(self.columns),) * 2), np.sqrt(weight)
        for rows in self._runs():
            scaled = self.columns[:, rows] * root[rows]
            gram += scaled @ scaled.T
        return gram

    def _runs(self) -> list[slice]:
        width, count = self.columns.shape
        step = max(_CACHED_ENTRIES // width, 4 * width)
        return [slice(start, start + step) for start in range(0, count, step)]


class _SparseRows:
    """Sparse data often have a few well-filled columns. Those go through BLAS, and the rest stay sparse."""

    def __init__(self, X: Matrix, signs: Vector) -> None:
        Z = sparse.hstack([X, sparse.csr_array(np.ones((len(signs), 1)))], format="csr")
        self.rows = _scaled(Z, signs)
        self.columns = self.rows.T.tocsr()
        common = np.diff(self.columns.indptr) > _COMMON_SHARE * len(signs)
        self.place = np.argsort(np.argsort(~common, kind="stable"))
        self.common = self.columns[common].T.toarray(order="C")
        self.rare_columns = self.columns[~common]
        self.rare_rows = self.rare_columns.T.tocsr()

    def times(self, v: Vector) -> Vector:
        return self.rows @ v

    def combine(self, *weights: Vector) -> Matrix:
        return np.stack([self.columns @ weight for weight in weights])

    def gram(self, weight: Vector) -> Matrix:
        rare = self.rare_columns
        weighted = sparse.csr_array((rare.data * weight[rare.indices], rare.indices, rare.indptr), rare.shape)
        scaled, mixed = self.common * np.sqrt(weight)[:, None], weighted @ self.common
        gram = np.block([[scaled.T @ scaled, mixed.T], [mixed, (weighted @ self.rare_rows).toarray()]])
        return gram[self.place][:, self.place]


@dataclass(frozen=True, eq=False)
class Design:
    Z: _DenseRows | _SparseRows
    target: Vector
    price: Vector | None  # None where no price can bind

    def shortfall(self, v: Vector) -> Vector:
        return self.target - self.Z.times(v)


def design_of(program: Program, hard: bool) -> Design:
    X = program.space.X
    rows = _SparseRows(X, program.signs) if sparse.issparse(X) else _DenseRows(X, program.signs)
    return Design(rows, program.target, None if hard else program.price)


def _scaled(Z: Matrix, factors: Vector) -> Matrix:
    return sparse.csr_array((Z.data * np.repeat(factors, np.diff(Z.indptr)), Z.indices, Z.indptr), Z.shape)

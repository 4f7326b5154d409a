"""One block's rows z_i = y_i (x_i, 1), laid out for the weighted Gram matrix that every step needs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Matrix, Vector
from svmqp.optimality.program import Program

_COMMON_SHARE = 0.06  # of non-zeros in a column, from which BLAS beats a sparse product
_CACHED_ENTRIES = 1 << 19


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
        return np.array([self.columns @ weight for weight in weights])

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
        self.signs, self.rows, self.columns = signs, X, X.T
        common = np.bincount(X.indices, minlength=X.shape[1]) > _COMMON_SHARE * len(signs)
        self.place = np.argsort(np.argsort(np.append(~common, False), kind="stable"))
        filled = X[:, np.flatnonzero(common)]
        filled.resize(len(signs), filled.shape[1] + 1)
        self.common = filled.toarray()
        self.common[:, -1] = 1
        self.rare_rows = X[:, np.flatnonzero(~common)]
        self.rare_columns = self.rare_rows.T.tocsr()

    def times(self, v: Vector) -> Vector:
        return self.signs * (self.rows @ v[:-1] + v[-1])

    def combine(self, *weights: Vector) -> Matrix:
        signed = self.signs * np.array(weights)
        return np.array([np.append(self.columns @ weight, weight.sum()) for weight in signed])

    def gram(self, weight: Vector) -> Matrix:
        rare = self.rare_columns
        weighted = sparse.csr_array((rare.data * weight[rare.indices], rare.indices, rare.indptr), rare.shape)
        scaled, mixed = self.common * np.sqrt(weight)[:, None], weighted @ self.common
        gram = np.block([[scaled.T @ scaled, mixed.T], [mixed, (weighted @ self.rare_rows).toarray()]])
        return gram[self.place][:, self.place]


@dataclass(frozen=True, eq=False)
class Design:
    Z: _DenseRows | _SparseRows
    linear_term: Vector
    price: Vector | None  # None where no price can bind

    def shortfall(self, v: Vector) -> Vector:
        return self.linear_term - self.Z.times(v)


def design_of(program: Program, hard: bool) -> Design:
    X = program.space.X
    rows = _SparseRows(X, program.signs) if sparse.issparse(X) else _DenseRows(X, program.signs)
    return Design(rows, program.linear_term, None if hard else program.price)

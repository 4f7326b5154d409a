"""One block's rows z_k = s_k (x_r(k), e_G(k)), laid out for the weighted Gram matrix that every step needs.

e_G has a 1 for the row's equality, so that ⟨z_k, (w, b)⟩ is its signed score.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import Matrix, Sparse, Vector, is_sparse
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

    def __init__(self, X: Sparse, signs: Vector) -> None:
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


def _rows(X: Matrix, signs: Vector) -> _DenseRows | _SparseRows:
    return _SparseRows(X, signs) if is_sparse(X) else _DenseRows(X, signs)


class _WideRows:
    """Any equalities, and any number of multipliers for a point, whose features are still stored once."""

    def __init__(self, program: Program) -> None:
        self.program, self.points = program, _rows(program.space.X, np.ones(len(program.space)))
        self.members = (program.group_of == np.arange(len(program.sums))[:, None]).astype(float)

    def times(self, v: Vector) -> Vector:
        program, (w, offsets) = self.program, np.split(v, [self.program.width])
        scores = program.at_multipliers(self.points.times(np.append(w, 0)))
        return program.signs * (scores + program.offset_of(offsets))

    def combine(self, *weights: Vector) -> Matrix:
        return self._unsigned(self.program.signs * np.array(weights))

    def gram(self, weight: Vector) -> Matrix:
        features = self.points.gram(self.program.per_point(weight))[:-1, :-1]
        if not len(self.members):
            return features
        border = self._unsigned(self.members * weight)
        return np.vstack([np.hstack([features, border[:, : len(features)].T]), border])

    def _unsigned(self, weights: Matrix) -> Matrix:
        features = self.points.combine(*map(self.program.per_point, weights))[:, :-1]
        return np.hstack([features, weights @ self.members.T])


@dataclass(frozen=True, eq=False)
class Design:
    Z: _DenseRows | _SparseRows | _WideRows
    linear_term: Vector
    price: Vector | None  # None where no price can bind
    lower: Vector | None
    diagonal_term: Vector | None
    bounded: NDArray[np.bool_] | None  # whether each lower bound, and each price, is finite; None if all are

    @property
    def room(self) -> Vector | float:
        """u − l."""
        price = np.inf if self.price is None else self.price
        return price if self.lower is None else price - self.lower

    def shortfall(self, v: Vector, alpha: Vector | None = None) -> Vector:
        shortfall = self.linear_term - self.Z.times(v)
        return (
            shortfall
            if self.diagonal_term is None or alpha is None
            else shortfall - self.diagonal_term * alpha
        )

    def masked(self, pairs: Matrix, filler: float = 0.0) -> Matrix:
        """`filler` for the pairs that do not exist, as their bound is infinite."""
        return pairs if self.bounded is None else np.where(self.bounded, pairs, filler)


def design_of(program: Program, priced: bool) -> Design:
    """`priced` says whether any price of the whole program can bind."""
    one_each = len(program.sums) == 1 and program.points is None and program.groups is None
    rows = _rows(program.space.X, program.signs) if one_each else _WideRows(program)
    bounded = np.isfinite([np.broadcast_to(program.least, len(program)), program.upper][: 1 + priced])
    price = program.upper if priced else None
    return Design(
        rows,
        program.linear_term,
        price,
        program.lower,
        program.diagonal_term,
        None if bounded.all() else bounded,
    )

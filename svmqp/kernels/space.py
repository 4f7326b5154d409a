"""The training rows as points of a feature space: explicit under the linear kernel, implicit otherwise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np
from scipy import sparse

from svmqp.data.arrays import (
    EPS,
    Dense,
    Indices,
    Matrix,
    Vector,
    block_of,
    dense,
    is_sparse,
    magnitudes,
    product_in_runs,
    row_blocks,
    squared_norms,
)
from svmqp.data.totals import Mean
from svmqp.kernels.formulas import CompiledKernel, Kernel, Linear, Precomputed, checked_sums
from svmqp.kernels.gram import factor
from svmqp.kernels.threads import run_each

Rows: TypeAlias = Indices | slice
ALL = slice(None)
_FEW_COMBINATIONS = 16  # of which all the kernel values are stored
SMALL_ROWS = 1000  # up to here NumPy has finished before Numba has loaded


@dataclass(frozen=True)
class Scores:
    """g_i = ⟨w, φ(x_i)⟩ and ‖w‖² for one w, each with an estimate of its rounding error."""

    values: Vector
    error: Vector
    norm_squared: float
    norm_squared_error: float

    def scaled(self, scale: float) -> "Scores":
        square = scale * scale
        return Scores(
            scale * self.values,
            scale * self.error,
            square * self.norm_squared,
            square * self.norm_squared_error,
        )


@dataclass(frozen=True, eq=False)
class LinearSpace:
    """The rows X, from which `origin` has been subtracted if there is one.

    If a `constant` is added to the kernel, the last column of X holds its square root.
    """

    X: Matrix
    origin: Vector | None = None
    constant: float = 0.0

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @cached_property
    def diagonal(self) -> Vector:
        return squared_norms(self.X)

    def gram(self, rows: Rows = ALL, columns: Rows = ALL) -> Matrix:
        return dense(self.X[rows] @ self.X[columns].T)

    def subset(self, rows: Indices) -> "LinearSpace":
        return replace(self, X=self.X[rows])

    def split(self, w: Vector | None, coefficients: Vector) -> tuple[Vector | None, float]:
        """w without the constant's entry, and the bias that this entry stands for."""
        if w is None or not self.constant:
            return w, self.constant * math.fsum(coefficients) if self.constant else 0.0
        return w[:-1], math.sqrt(self.constant) * float(w[-1])

    @property
    def features(self) -> Matrix:
        return self.X

    def combine(self, coefficients: Vector) -> tuple[Vector, Vector]:
        """Σ coefficient_i x_i, and the rounding error of each coordinate."""
        w, size = np.zeros((2, self.X.shape[1]))
        rows = np.flatnonzero(coefficients)
        is_few = 2 * len(rows) < len(self)  # or else choosing them costs more than it saves
        for block in self._blocks(len(rows) if is_few else len(self)):
            points = self.X[rows[block]] if is_few else block_of(self.X, block)
            weights = coefficients[rows[block] if is_few else block]
            w += weights @ points
            size += np.abs(weights) @ magnitudes(points)
        return w, EPS * size

    def scores_of(self, w: Vector) -> Scores:
        blocks = (block_of(self.X, rows) for rows in self._blocks(len(self)))
        size = np.concatenate([magnitudes(points) @ np.abs(w) for points in blocks])
        return Scores(self.X @ w, EPS * size, float(w @ w), EPS * float(w @ w))

    def scores(self, coefficients: Vector) -> Scores:
        return self.scores_of(self.combine(coefficients)[0])

    def _blocks(self, rows: int) -> Iterator[slice]:
        return row_blocks(rows, self.X.nnz // len(self) if is_sparse(self.X) else self.X.shape[1])


@dataclass(frozen=True, eq=False)
class KernelSpace:
    """The rows X seen through a kernel plus a constant. Under `Precomputed`, X is the kernel matrix."""

    kernel: Kernel
    X: Matrix
    constant: float = 0.0

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @cached_property
    def diagonal(self) -> Vector:
        precomputed = isinstance(self.kernel, Precomputed)
        return (np.diag(self.X) if precomputed else self.kernel.diagonal(self.X)) + self.constant

    def gram(self, rows: Rows = ALL, columns: Rows = ALL) -> Matrix:
        K = self.kernel_values(rows, columns)
        return K + self.constant if self.constant else K

    def kernel_values(self, rows: Rows = ALL, columns: Rows = ALL) -> Matrix:
        """Without the constant."""
        if isinstance(self.kernel, Precomputed):
            every = np.arange(len(self))
            return self.X[np.ix_(every[rows], every[columns])]
        return self.kernel.matrix(self.X[rows], self.X[columns])

    def subset(self, rows: Indices) -> "KernelSpace":
        precomputed = isinstance(self.kernel, Precomputed)
        return replace(self, X=self.kernel_values(rows, rows) if precomputed else self.X[rows])

    def split(self, w: Vector | None, coefficients: Vector) -> tuple[None, float]:
        """No explicit w, and the bias that the constant stands for."""
        return None, self.constant * math.fsum(coefficients) if self.constant else 0.0

    @cached_property
    def features(self) -> Matrix:
        return factor(self.gram())

    def scores(self, coefficients: Vector) -> Scores:
        """The scores of w = Σ coefficient_i φ(x_i), from fresh kernel values, a block at a time."""
        columns = np.flatnonzero(coefficients)
        values, size = self._sums(columns, coefficients[columns])
        against = self.X if len(self) > SMALL_ROWS or not len(columns) else self.X[columns]
        error = EPS * self.kernel.rounding_of_sums(self.X, against) * size
        if self.constant:
            _, bias = self.split(None, coefficients)
            values, error = values + bias, error + 2 * EPS * abs(bias)
        return Scores(values, error, float(coefficients @ values), float(np.abs(coefficients) @ error))

    def _sums(self, columns: Indices, weights: Vector) -> Matrix:
        """K[:, columns] @ weights, and the same in absolute values."""
        if isinstance(self.kernel, CompiledKernel) and len(self) > SMALL_ROWS:
            return checked_sums(self.kernel, self.X, self.X, columns, weights)
        sums = np.zeros((2, len(self)))
        for block in row_blocks(len(self), min(len(columns), 2048)):
            for start in range(0, len(columns), 2048):
                part = slice(start, start + 2048)
                K = self.kernel_values(block, columns[part])
                sums[0, block] += product_in_runs(weights[None, part], K.T)[0]
                sums[1, block] += np.abs(K, out=K) @ np.abs(weights[part])
        return sums


@dataclass(frozen=True, eq=False)
class ClassSpace:
    """For a model with a vector w_c for each class. The inner product of (w_0, …, w_k−1) with row n here is
    ⟨w_a − w_b, φ(x_i)⟩, where i, a and b are entry n of `points`, `ahead` and `behind`."""

    base: "Space"
    points: Indices
    ahead: Indices
    behind: Indices
    classes: int

    constant = 0.0

    def __len__(self) -> int:
        return len(self.points)

    @property
    def X(self) -> Matrix:
        return self.base.X

    @cached_property
    def diagonal(self) -> Vector:
        return 2 * self.base.diagonal[self.points]

    def as_space(self) -> "Space":
        """For a program, whose certificate and working sets ask no more of their space than this has."""
        return cast("Space", self)

    def differences(self, rows: Rows) -> Matrix:
        """e_a − e_b, a row each."""
        units = np.eye(self.classes, dtype=np.float32)
        return units[self.ahead[rows]] - units[self.behind[rows]]

    def gram(self, rows: Rows = ALL, columns: Rows = ALL) -> Matrix:
        K = self.base.gram(self.points[rows], self.points[columns])
        return K * (self.differences(rows) @ self.differences(columns).T)

    def subset(self, rows: Indices) -> "ClassSpace":
        return replace(self, points=self.points[rows], ahead=self.ahead[rows], behind=self.behind[rows])

    def by_class(self, coefficients: Vector, rows: Rows = ALL) -> Matrix:
        """The table A in w_c = Σ A_ci φ(x_i), from a coefficient for each of these rows."""
        m, points = len(self.base), self.points[rows]
        ahead, behind = (
            np.bincount(m * own[rows] + points, coefficients, m * self.classes)
            for own in (self.ahead, self.behind)
        )
        return (ahead - behind).reshape(-1, m).astype(float)

    def margins(self, table: Matrix) -> Vector:
        """The score of each row, from a table with a score for each class and point."""
        return table[self.ahead, self.points] - table[self.behind, self.points]

    def combine(self, coefficients: Vector) -> tuple[Vector, Vector]:
        """Under the linear kernel: the w_c, one after another, and the rounding error of each coordinate."""
        table = self.by_class(coefficients)
        return np.ravel(table @ self.X), EPS * np.ravel(np.abs(table) @ abs(self.X))

    def scores_of(self, w: Vector) -> Scores:
        W = w.reshape(self.classes, -1).T
        values, error = self._differences((self.X @ W).T, EPS * (abs(self.X) @ np.abs(W)).T)
        return Scores(values, error, float(w @ w), EPS * float(w @ w))

    def scores(self, coefficients: Vector) -> Scores:
        """From fresh kernel values by the plain formula, each of which serves all the classes."""
        base, table = self.base, self.by_class(coefficients)
        if not isinstance(base, KernelSpace):
            return self.scores_of(self.combine(coefficients)[0])
        support, (sums, sizes) = np.flatnonzero(table.any(axis=0)), np.zeros((2, *table.shape))

        def add(rows: slice) -> None:
            for part in row_blocks(len(support), 1024):
                K, weights = base.gram(rows, support[part]).T, table[:, support[part]]
                sums[:, rows] += product_in_runs(weights, K)
                sizes[:, rows] += np.abs(weights) @ np.abs(K, out=K)

        run_each(add, (slice(top, top + 256) for top in range(0, len(base), 256)))
        values, error = self._differences(sums, EPS * base.kernel.rounding_of_sums(base.X, base.X) * sizes)
        return Scores(values, error, float(coefficients @ values), float(np.abs(coefficients) @ error))

    def _differences(self, values: Matrix, error: Matrix) -> tuple[Vector, Vector]:
        return self.margins(values), error[self.ahead, self.points] + error[self.behind, self.points]


@dataclass(frozen=True, eq=False)
class Combinations:
    """Rows that are combinations of m points. The first m are the points themselves.

    Each is a sparse combination of the *atoms*: the points, and then a few `means`, which weigh all of them.
    """

    means: Dense
    mixing: sparse.csr_array

    def applied(self, values: Matrix) -> Matrix:
        """A linear function at each row, from its values at the points."""
        if is_sparse(values):
            atoms = sparse.vstack([values, sparse.csr_array(self.means @ values)], "csr")
            return (self.mixing @ atoms).sorted_indices()
        return self.mixing @ np.concatenate([values, self.means @ values])

    def on_points(self, coefficients: Vector) -> Vector:
        """The same sum of rows, as a sum of points."""
        own, of_means = np.split(coefficients @ self.mixing, [self.means.shape[1]])
        return own + of_means @ self.means

    def atoms(self, rows: Rows) -> tuple[Indices, Indices, sparse.csr_array]:
        """The points that these rows need; those and all the means, as atoms; the rows in those atoms."""
        mixing, (r, m) = self.mixing[rows], self.means.shape
        is_used = np.arange(m + r) >= m
        is_used[mixing.indices] = True
        atoms, places = np.flatnonzero(is_used), np.cumsum(is_used, dtype=mixing.indices.dtype) - 1
        in_atoms = (mixing.data, places[mixing.indices], mixing.indptr)
        return atoms[: len(atoms) - r], atoms, sparse.csr_array(in_atoms, (mixing.shape[0], len(atoms)))

    def of(self, space: "Space") -> "Space":
        if isinstance(space, LinearSpace):
            return replace(space, X=self.applied(space.X))
        assert isinstance(space, KernelSpace)
        return CombinedSpace(space, self)


@dataclass(frozen=True, eq=False)
class CombinedSpace:
    """Combinations of points under a kernel. The kernel values of each mean are computed once."""

    points: KernelSpace
    combinations: Combinations
    constant = 0.0

    def __len__(self) -> int:
        return int(self.combinations.mixing.shape[0])

    @property
    def X(self) -> Matrix:
        return self.points.X

    @cached_property
    def _means(self) -> list[Scores]:
        return [self.points.scores(mean) for mean in self.combinations.means]

    @cached_property
    def mean_values(self) -> Dense:
        """The inner product of each mean with each atom."""
        values = np.reshape([mean.values for mean in self._means], self.combinations.means.shape)
        among = values @ self.combinations.means.T
        return np.hstack([values, (among + among.T) / 2])

    @cached_property
    def diagonal(self) -> Vector:
        blocks = (slice(top, top + 128) for top in range(len(self.points), len(self), 128))
        return np.concatenate([self.points.diagonal, *(np.diag(self.gram(rows, rows)) for rows in blocks)])

    def gram(
        self,
        rows: Rows = ALL,
        columns: Rows = ALL,
        values: Callable[[Indices, Indices], Matrix] | None = None,
    ) -> Matrix:
        """`values` gives the kernel between points, if there is a faster way than their own."""
        m, values = len(self.points), values or self.points.gram
        if len(self) - m > _FEW_COMBINATIONS:
            return self._mixed(rows, columns, values)
        # The points need no mixing. The last one holds the place of each combination.
        rows, columns = (np.arange(len(self))[each] for each in (rows, columns))
        K, across, down = values(np.minimum(rows, m - 1), np.minimum(columns, m - 1)), rows >= m, columns >= m
        K[across] = self._of_combinations[np.ix_(rows[across] - m, columns)]
        K[:, down] = self._of_combinations[np.ix_(columns[down] - m, rows)].T
        return K

    @cached_property
    def _of_combinations(self) -> Dense:
        return self._mixed(slice(len(self.points), None), ALL, self.points.gram)

    def _mixed(self, rows: Rows, columns: Rows, values: Callable[[Indices, Indices], Matrix]) -> Matrix:
        (top, _, left), (side, atoms, right) = map(self.combinations.atoms, (rows, columns))
        K = np.empty((left.shape[1], right.shape[1]))
        if len(top) and len(side):
            K[: len(top), : len(side)] = values(top, side)
        K[: len(top), len(side) :], K[len(top) :] = self.mean_values[:, top].T, self.mean_values[:, atoms]
        return (right @ (left @ K).T).T

    def subset(self, rows: Indices) -> LinearSpace:
        return LinearSpace(factor(self.gram(rows, rows)))

    def split(self, w: Vector | None, coefficients: Vector) -> tuple[None, float]:
        return None, 0.0

    @cached_property
    def features(self) -> Matrix:
        return self.combinations.applied(self.points.features)

    def scores(self, coefficients: Vector) -> Scores:
        rows = self.combinations
        own, of_means = np.split(coefficients @ rows.mixing, [len(self.points)])
        terms = [(1.0, self.points.scores(own)), *zip(of_means, self._means, strict=True)]
        values = np.sum([times * each.values for times, each in terms], axis=0)
        error = np.sum(
            [abs(times) * (each.error + EPS * np.abs(each.values)) for times, each in terms], axis=0
        )
        values, error = (
            rows.applied(values),
            Combinations(np.abs(rows.means), abs(rows.mixing)).applied(error),
        )
        return Scores(values, error, float(coefficients @ values), float(np.abs(coefficients) @ error))


Space: TypeAlias = LinearSpace | KernelSpace | CombinedSpace


def space_of(kernel: Kernel, X: Matrix, *, centre: bool = False, constant: float = 0.0) -> Space:
    """`centre` moves dense rows to their mean under the linear kernel, which keeps their digits.

    `constant` is added to every kernel value. It stands for a penalised bias, so those rows never move.
    """
    if not isinstance(kernel, Linear):
        return KernelSpace(kernel, X, constant)
    if constant:
        column = np.full((X.shape[0], 1), math.sqrt(constant))
        wider = (
            sparse.hstack([X, sparse.csr_array(column)], "csr") if is_sparse(X) else np.hstack([X, column])
        )
        return LinearSpace(wider, None, constant)
    if not centre or is_sparse(X):
        return LinearSpace(X)
    origin = Mean.of(X).point
    return LinearSpace(X - origin, origin)


def distances_to_mean(space: Space, weights: Vector) -> Vector:
    """‖φ(x_i) − the weighted mean‖, with 0 for what is only rounding error."""
    mean = space.scores(weights / weights.sum())
    squares = space.diagonal - 2 * mean.values + mean.norm_squared
    return np.sqrt(np.where(squares > 16 * (mean.error + mean.norm_squared_error), squares, 0))

"""Products by the data and by the kernel matrix, for a model with a vector for each class.

Each point or kernel value is read once, and serves all the classes.
"""

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Matrix, Vector, is_sparse
from svmqp.engine.curvature import Blocks, Curvature
from svmqp.engine.kernel_values import KernelValues, WholeProducts
from svmqp.kernels.space import ClassSpace, LinearSpace
from svmqp.kernels.threads import run_each


class ClassRows:
    """Signed rows for v = (w_0, …, w_k−1, b_1, …, b_k−1), with those offsets or with none. b_0 is 0."""

    def __init__(self, space: ClassSpace, X: Matrix, *, offsets: bool = False) -> None:
        ones, k, d = np.ones((X.shape[0], 1)), space.classes, X.shape[1]
        if offsets:
            X = sparse.hstack([X, ones], "csr") if is_sparse(X) else np.hstack([X, ones])
        places = np.arange(k * X.shape[1]).reshape(k, -1)
        self.space, self.X, self.places = space, X, np.append(places[:, :d], places[1:, d:])

    def times(self, v: Vector) -> Vector:
        W = np.zeros((self.space.classes, self.X.shape[1]))
        W.flat[self.places] = v
        return self.space.margins((self.X @ W.T).T)

    def combine(self, weights: Vector) -> Matrix:
        return np.ravel(self.space.by_class(weights) @ self.X)[None, self.places]

    def gram(self, curvature: Curvature) -> Matrix:
        assert isinstance(curvature, Blocks)
        return curvature.gram(self.space, self.X)[np.ix_(self.places, self.places)]


class TableProducts(WholeProducts):
    """The weights have a column for each class."""

    def times(self, weights: Matrix) -> Matrix:
        sums, rest = np.zeros(weights.shape) + self._constant * weights.sum(axis=0), self._rest
        used = np.flatnonzero(weights.any(axis=1))  # under a hinge, a step moves only the free points
        if len(used) * len(weights) * self.values.nanoseconds < self.nanoseconds / 2:
            return sums + table_product(self.values, used, weights[used], np.arange(len(weights)))

        def add(strips: list[Matrix]) -> Matrix:
            part = np.zeros(weights.shape)
            for strip in strips:
                top = len(weights) - strip.shape[1]
                bottom = top + len(strip)
                part[top:bottom] += strip @ weights[top:]
                part[bottom:] += strip[:, len(strip) :].T @ weights[top:bottom]
            return part

        jobs = 1 + min(len(self._strips) // 16, 7)
        sums += sum(run_each(add, (self._strips[job::jobs] for job in range(jobs))))
        if len(rest):
            sums[rest] += table_product(self.values, rest, weights[rest], rest)
        return sums


def table_product(values: KernelValues, sources: Indices, weights: Matrix, targets: Indices) -> Matrix:
    """K[targets, sources] @ weights. Each kernel value is computed once, for all the columns."""
    if isinstance(space := values.space, LinearSpace):
        return (space.X @ (space.X[sources].T @ weights))[targets]

    def sums_at(rows: Indices) -> Matrix:
        sums, K = np.zeros((weights.shape[1], len(rows))), np.empty((min(len(sources), 1024), len(rows)))
        for start in range(0, len(sources), 1024):
            part = sources[start : start + 1024]
            values.fill(K, np.arange(len(part)), part, rows)
            sums += weights[start : start + 1024].T @ K[: len(part)]
        return sums.T

    width = 512 * max(1024 // max(len(sources), 1), 1)
    return np.vstack(run_each(sums_at, np.split(targets, np.arange(width, len(targets), width))))

"""Scoring new points: everything that a trained model needs, and none of the other training rows."""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import (
    Indices,
    Matrix,
    MatrixLike,
    Vector,
    VectorLike,
    as_matrix,
    as_vector,
    dense,
    is_sparse,
    row_blocks,
)
from svmqp.data.frames import columns_by_name
from svmqp.errors import InputError
from svmqp.kernels import Kernel, Precomputed
from svmqp.kernels.precise_features import PreciseSum
from svmqp.kernels.sample import Standardization
from svmqp.optimality.families import Family


@dataclass(frozen=True, eq=False)
class Predictor:
    """With g(x) = ⟨w, φ(x)⟩, the score is g + offset, or 2 (g + offset) − k(x, x) for a sphere.

    Under the linear kernel g = ⟨w, x − origin⟩. Otherwise g = Σ coefficient_i k(vector_i, x), where a
    precomputed kernel has `columns`, the support vectors' row numbers, in place of `vectors`.
    If that sum cancels too many digits, `precise` gives g instead.
    """

    family: Family
    kernel: Kernel
    n_features: int
    offset: float
    boundary: float = 0.0  # a score this close to 0 is 0
    w: Vector | None = None
    origin: Vector | None = None
    coefficients: Vector | None = None
    vectors: Matrix | None = None
    columns: Indices | None = None
    standardization: Standardization | None = None
    feature_names: tuple[str, ...] | None = None
    refusal: str | None = None  # why a user's primal cannot score, if it cannot
    precise: PreciseSum | None = None

    def scores(self, X: MatrixLike, diagonal: VectorLike | None = None) -> Vector:
        if self.refusal is not None:
            raise InputError(self.refusal)
        points = self._points(X)
        needs_diagonal = self.family.needs_diagonal and isinstance(self.kernel, Precomputed)
        if needs_diagonal and diagonal is None:
            raise InputError("A sphere under a precomputed kernel needs diagonal=, each new point's k(x, x).")
        if diagonal is not None and not needs_diagonal:
            raise InputError("diagonal is only for a sphere under a precomputed kernel.")
        m, d = points.shape
        # Sparse rows stay sparse unless they have to be shifted.
        stays_sparse = is_sparse(points) and self.origin is None and self.standardization is None
        blocks = row_blocks(m, 1 if stays_sparse else d)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.concatenate([self._block_scores(points[block]) for block in blocks])
        if needs_diagonal:
            scores -= as_vector(diagonal, "diagonal", m)
        if np.isnan(scores).any():
            raise InputError(f"The score of row {np.isnan(scores).argmax()} of X overflows.")
        return np.where(np.abs(scores) <= self.boundary, 0.0, scores)

    def _points(self, X: MatrixLike) -> Matrix:
        ordered = columns_by_name(X, self.feature_names)
        points = as_matrix(ordered)
        if points.shape == (self.n_features, 1) and np.asarray(ordered).ndim == 1:
            return points.T
        if points.shape[1] != self.n_features:
            unit = "training point" if isinstance(self.kernel, Precomputed) else "feature"
            raise InputError(f"X has {points.shape[1]} columns, not {self.n_features}: one per {unit}.")
        return points

    def _block_scores(self, points: Matrix) -> Vector:
        if self.standardization is not None:
            points = self.standardization.apply(points)
        if self.origin is not None:
            points = dense(points) - self.origin
        level = self._inner_products(points) + self.offset
        computable = self.family.needs_diagonal and not isinstance(self.kernel, Precomputed)
        return self.family.score(level, self.kernel.diagonal(points) if computable else 0.0)

    def _inner_products(self, points: Matrix) -> Vector:
        if self.precise is not None:
            return self.precise(points)
        if self.coefficients is None:
            assert self.w is not None
            return points @ self.w
        if self.vectors is None:
            return points[:, self.columns] @ self.coefficients
        return self.kernel.product(points, self.vectors, self.coefficients)

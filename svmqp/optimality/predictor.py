"""Scoring new points: everything that a trained model needs, and none of the other training rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from svmqp.data.arrays import (
    Dense,
    Indices,
    Matrix,
    MatrixLike,
    Vector,
    VectorLike,
    as_matrix,
    as_vector,
    columns_by_name,
    dense,
    is_sparse,
    row_blocks,
)
from svmqp.errors import InputError
from svmqp.kernels import Kernel, Precomputed
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.kernels.sample import Standardization
from svmqp.optimality.families import Family
from svmqp.optimality.losses import expit


@dataclass(frozen=True, eq=False)
class Columns:
    """Scores that a user states: g @ multiples + offsets − curvature · k(x, x), and then `code` if any.

    g holds a point's inner products with some vectors, or else its coordinates.
    """

    multiples: Dense
    offsets: Vector
    curvature: Vector
    width: int  # the number of scores that a point gets
    code: Callable[[Dense], Dense] | None = None
    predict: Callable[[Dense], Vector] | None = None  # from the scores to predictions, coded as y is

    def __call__(self, g: Matrix, diagonal: Vector | float) -> Dense:
        scores = g @ self.multiples + self.offsets if self.multiples.size else dense(g)
        if self.curvature.any():
            scores -= np.outer(diagonal, self.curvature)
        scores = scores if self.code is None else self.code(scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores


@dataclass(frozen=True, eq=False)
class Score:
    """`columns` mixes the ⟨v, φ(x)⟩ of the variables in `vectors`, or, if there are none, the coordinates."""

    vectors: tuple[str, ...]
    columns: Columns
    norm_squared: float = 0.0  # of the first column's direction
    slopes: dict[str, float] = field(default_factory=dict)  # of its offset, in each variable that is a number
    rest: float | None = None  # the offset less those terms is 0 or −‖c‖², and this is the 0 or the −1
    # Some training points, and what the primal says that the columns are there.
    rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    expected: Dense = field(default_factory=lambda: np.empty((0, 1)))

    @property
    def is_plain(self) -> bool:
        """Whether it is one plane, or R² − ‖x − c‖², and nothing else decides."""
        columns = self.columns
        return not (columns.code or columns.predict) and columns.curvature.tolist() in ([0], [1])

    def is_in(self, family: Family) -> bool:
        """Whether it is the family's own kind of score."""
        return self.is_plain and family.is_sphere == bool(self.columns.curvature[0])

    def scale(self, family: Family) -> int:
        return family.scale if self.is_in(family) else 1

    @property
    def multiple(self) -> float:
        """Of the primal's one vector in the score. It is 2 for the centre of a sphere."""
        is_single = self.is_plain and len(self.vectors) == 1
        return float(self.columns.multiples[0, 0]) if is_single else 1.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """With g(x) = ⟨w, φ(x)⟩, the score is g + offset, or 2 (g + offset) − k(x, x) for a sphere.

    Under the linear kernel g = ⟨w, x − origin⟩. Otherwise g = Σ coefficient_i k(vector_i, x), where a
    precomputed kernel has `columns`, the support vectors' row numbers, in place of `vectors`.
    If that sum cancels too many digits, `precise` gives g instead. With `mixed`, there may be a column of
    coefficients for each of several vectors, and `mixed` makes the scores.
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
    mixed: Columns | None = None
    gives_probabilities: bool = False  # whether the score is log P(+1 | x) − log P(−1 | x)

    @property
    def needs_diagonal(self) -> bool:
        """Whether a point's score depends on its k(x, x)."""
        return self.family.is_sphere if self.mixed is None else bool(self.mixed.curvature.any())

    @property
    def width(self) -> int:
        """The number of scores that a point gets."""
        return 1 if self.mixed is None else self.mixed.width

    @property
    def needs_given_diagonal(self) -> bool:
        return self.needs_diagonal and isinstance(self.kernel, Precomputed)

    def scores(self, X: MatrixLike, diagonal: VectorLike | None = None) -> Vector:
        if self.refusal is not None:
            raise InputError(self.refusal)
        points = self._points(X)
        if self.needs_given_diagonal and diagonal is None:
            raise InputError("A sphere under a precomputed kernel needs diagonal=, each new point's k(x, x).")
        if diagonal is not None and not self.needs_given_diagonal:
            raise InputError("diagonal is only for a sphere under a precomputed kernel.")
        m, d = points.shape
        given = None if diagonal is None else as_vector(diagonal, "diagonal", m)
        # Sparse rows stay sparse unless they have to be shifted.
        stays_sparse = is_sparse(points) and self.origin is None and self.standardization is None
        blocks = row_blocks(m, 1 if stays_sparse and self.mixed is None else d)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.concatenate(
                [self._block_scores(points[at], None if given is None else given[at]) for at in blocks]
            )
        if np.isnan(scores).any():
            raise InputError(f"The score of row {np.argwhere(np.isnan(scores))[0, 0]} of X overflows.")
        return np.where(np.abs(scores) <= self.boundary, 0.0, scores)

    def decisions(self, X: MatrixLike, diagonal: VectorLike | None = None) -> Vector:
        """A regression's predictions, the codes of many classes, or else numbers whose sign decides."""
        scores = self.scores(X, diagonal)
        if self.mixed is not None and self.mixed.predict is not None:
            return self.mixed.predict(scores)
        if scores.ndim == 1 or self.family.has_targets:
            return scores
        return scores.argmax(axis=1) if self.family.has_many_classes else scores.min(axis=1)

    def probabilities(self, X: MatrixLike, diagonal: VectorLike | None = None) -> Dense:
        """Of −1 and of +1. Neither is computed as 1 − the other, which would lose a small one."""
        return expit(np.outer(self.scores(X, diagonal), [-1, 1]))

    def _points(self, X: MatrixLike) -> Matrix:
        ordered = columns_by_name(X, self.feature_names)
        points = as_matrix(ordered)
        if points.shape == (self.n_features, 1) and np.asarray(ordered).ndim == 1:
            return points.T
        if points.shape[1] != self.n_features:
            unit = "training point" if isinstance(self.kernel, Precomputed) else "feature"
            raise InputError(f"X has {points.shape[1]} columns, not {self.n_features}: one per {unit}.")
        return points

    def _block_scores(self, points: Matrix, diagonal: Vector | None) -> Vector:
        if self.standardization is not None:
            points = self.standardization.apply(points)
        if self.origin is not None:
            points = dense(points) - self.origin
        own = (
            diagonal if diagonal is not None else self.kernel.diagonal(points) if self.needs_diagonal else 0.0
        )
        g = self._inner_products(points)
        if self.mixed is None:
            return self.family.score(g + self.offset, own)
        return self.mixed(g if g.ndim == 2 else g[:, None], own)

    def _inner_products(self, points: Matrix) -> Matrix:
        if self.precise is not None:
            return self.precise(points)
        if self.coefficients is None:
            return points if self.w is None else points @ self.w
        if self.vectors is None:
            return points[:, self.columns] @ self.coefficients
        if self.coefficients.ndim == 1:
            return self.kernel.product(points, self.vectors, self.coefficients)
        return np.column_stack(
            [self.kernel.product(points, self.vectors, own) for own in self.coefficients.T]
        )

"""Scoring new points: everything that a trained model needs, and none of the other training rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal, TypeAlias, cast

import numpy as np
from scipy import sparse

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
    product_in_runs,
    row_blocks,
)
from svmqp.data.tables import Encoder
from svmqp.errors import InputError
from svmqp.kernels import Kernel, Linear, Precomputed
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


# Who wins: the most votes, and then the first class or the largest sum of scores.
PairRule: TypeAlias = Literal["votes", "votes and scores"]


def probabilities_of(scores: Dense) -> Dense:
    """A column for each class, from one score or from one for each class."""
    if scores.ndim == 1:
        return expit(np.outer(scores, [-1, 1]))
    terms = np.exp(scores - scores.max(axis=1, keepdims=True))
    return terms / terms.sum(axis=1, keepdims=True)


def pairs_of(classes: int) -> list[tuple[int, int]]:
    """In LIBSVM's order: (0, 1), (0, 2), ..., (1, 2), ..."""
    return list(combinations(range(classes), 2))


def by_first_class(scores: Matrix, classes: int) -> list[Matrix]:
    """The columns of the pairs (0, ·), then those of (1, ·), and so on."""
    return np.split(scores, np.arange(classes - 1, 1, -1).cumsum(), axis=1)


def tally(groups: Iterable[Matrix], rows: int, classes: int, *, break_ties: bool) -> Matrix:
    """How many of its pairs each class wins. `groups` has the pairs' scores, by their first class.

    Ties are broken by a summed score that is squeezed to within a third of a vote.
    """
    votes, lead = np.zeros((2, rows, classes))
    for first, scores in enumerate(groups):
        won = scores >= 0
        votes[:, first] += (~won).sum(axis=1)
        votes[:, first + 1 :] += won
        if break_ties:
            lead[:, first] -= scores.sum(axis=1)
            lead[:, first + 1 :] += scores
    return votes + lead / (3 * (1 + np.abs(lead)))


@dataclass(frozen=True, eq=False)
class Pairs:
    """A score for each pair of classes, positive for its second class: `table` @ g + `offsets`.

    g holds a point's coordinates, or its kernel values, which the pairs share. A pair whose score has
    another form is in `own`, by its number, and its row of the table is not used.
    """

    classes: int
    table: Matrix
    offsets: Vector
    own: dict[int, "Predictor"] = field(default_factory=dict)
    rule: PairRule = "votes"


@dataclass(frozen=True, eq=False)
class Predictor:
    """With g(x) = ⟨w, φ(x)⟩, the score is g + offset, or 2 (g + offset) − k(x, x) for a sphere.

    Under the linear kernel g = ⟨w, x − origin⟩. Otherwise g = Σ coefficient_i k(vector_i, x), where a
    precomputed kernel has `columns`, the support vectors' row numbers, in place of `vectors`.
    If that sum cancels too many digits, `precise` gives g instead. With `mixed`, there may be a column of
    coefficients for each of several vectors, and `mixed` makes the scores. With `pairs`, the scores are
    the votes of a classifier for each pair of classes.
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
    pairs: Pairs | None = None
    encoder: Encoder | None = None  # from a table with categories or missing cells to the features
    gives_probabilities: bool = False  # whether `probabilities_of` applies to the scores

    @property
    def needs_diagonal(self) -> bool:
        """Whether a point's score depends on its k(x, x)."""
        if self.pairs is not None:
            return any(own.needs_diagonal for own in self.pairs.own.values())
        return self.family.is_sphere if self.mixed is None else bool(self.mixed.curvature.any())

    @property
    def width(self) -> int:
        """The number of scores that a point gets."""
        if self.pairs is not None:
            return self.pairs.classes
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
        if self.pairs is not None:
            return self.votes(points, given)
        # Sparse rows stay sparse unless they have to be shifted.
        stays_sparse = is_sparse(points) and self.origin is None and self.standardization is None
        blocks = row_blocks(m, 1 if stays_sparse and self.mixed is None else d)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.concatenate(
                [self.block_scores(points[at], None if given is None else given[at]) for at in blocks]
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
        return cast(Vector, self.winners(scores)) if self.family.has_many_classes else scores.min(axis=1)

    def winners(self, scores: Dense) -> Indices:
        """The code of the class with the largest score. Equal votes go to the first class, as in LIBSVM."""
        return (scores.round() if self.pairs and self.pairs.rule == "votes" else scores).argmax(axis=1)

    def votes(self, points: Matrix, diagonal: Vector | None = None, *, break_ties: bool = True) -> Dense:
        """Counted for a block of rows at a time: 200 classes give each row 19,900 scores."""
        k, blocks = self.width, self.pair_blocks(points, diagonal)
        return np.vstack([tally(by_first_class(s, k), len(s), k, break_ties=break_ties) for s in blocks])

    def pair_blocks(self, X: Matrix, diagonal: Vector | None = None) -> Iterator[Dense]:
        """The scores of validated points, with a column for each pair, in blocks of rows."""
        pairs = self.pairs
        assert pairs is not None
        is_moved = self.origin is not None or self.standardization is not None
        width = pairs.table.shape[1] if is_moved or not isinstance(self.kernel, Linear) else 0
        for rows in row_blocks(X.shape[0], max(len(pairs.offsets), width)):
            points = X[rows] if self.standardization is None else self.standardization.apply(X[rows])
            with np.errstate(over="ignore", invalid="ignore"):
                scores = (pairs.table @ self._shared_values(points).T).T + pairs.offsets
            for at, own in pairs.own.items():
                given = diagonal[rows] if diagonal is not None and own.needs_diagonal else None
                scores[:, at] = own.decisions(points, given)
            if (lost := np.isnan(scores).any(axis=1)).any():
                raise InputError(f"The score of row {rows.start + lost.argmax()} of X overflows.")
            yield scores

    def _shared_values(self, points: Matrix) -> Matrix:
        if isinstance(self.kernel, Linear):
            return points if self.origin is None else dense(points) - self.origin
        if self.columns is not None:
            return dense(points[:, self.columns])
        if self.vectors is None or not self.vectors.shape[0]:
            return np.zeros((points.shape[0], 0))
        return self.kernel.matrix(points, self.vectors)

    def probabilities(self, X: MatrixLike, diagonal: VectorLike | None = None) -> Dense:
        """Of each class. None is computed as 1 − the others, which would lose a small one."""
        return probabilities_of(self.scores(X, diagonal))

    def _points(self, X: MatrixLike) -> Matrix:
        X = X if self.encoder is None else self.encoder.new_points(X)
        ordered = columns_by_name(X, self.feature_names)
        points = as_matrix(ordered)
        if points.shape == (self.n_features, 1) and np.asarray(ordered).ndim == 1:
            return points.T
        if points.shape[1] != self.n_features:
            unit = "training point" if isinstance(self.kernel, Precomputed) else "feature"
            raise InputError(f"X has {points.shape[1]} columns, not {self.n_features}: one per {unit}.")
        return points

    def block_scores(self, points: Matrix, diagonal: Vector | None) -> Vector:
        """Of validated points."""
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
        if not len(self.coefficients):
            return np.zeros((points.shape[0], self.coefficients.shape[1]))
        # Each kernel value serves all the columns.
        blocks = row_blocks(points.shape[0], 4 * len(self.coefficients))
        values = (self.kernel.matrix(points[rows], self.vectors) for rows in blocks)
        return np.vstack([product_in_runs(self.coefficients.T, K.T).T for K in values])


def pairs_predictor(predictors: Sequence[Predictor], classes: int, rule: PairRule = "votes") -> Predictor:
    """The votes of one predictor for each pair. They take the same points, and standardise none."""
    kernel, d, count = predictors[0].kernel, predictors[0].n_features, len(predictors)
    table = np.zeros((count, d)) if isinstance(kernel, Linear) else sparse.csr_array((count, 0))
    own = {at: replace(each, feature_names=None) for at, each in enumerate(predictors)}
    return Predictor(
        Family.ONE_AGAINST_ONE, kernel, d, 0.0, pairs=Pairs(classes, table, np.zeros(count), own, rule)
    )

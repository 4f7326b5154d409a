"""The user's data, validated: rows, two classes, weights and a valid kernel."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import (
    EPS,
    Dense,
    Indices,
    Label,
    LabelsLike,
    Matrix,
    MatrixLike,
    Sparse,
    Vector,
    as_matrix,
    column_names,
    columns_by_name,
    dense,
    is_sparse,
    row_blocks,
    seeded_rows,
)
from svmqp.data.blocks import PerBlock, each, gather
from svmqp.data.exact_input import as_float, exact_entries
from svmqp.data.labels import read_labels, read_weights
from svmqp.data.tables import Encoder, encoded, table_of
from svmqp.data.totals import Mean, moments
from svmqp.errors import InputError
from svmqp.kernels.formulas import (
    FunctionKernel,
    Gaussian,
    Kernel,
    Linear,
    Precomputed,
    as_kernel,
    named_kernel,
)
from svmqp.kernels.gram import DOUBLE_TOLERANCE, factor, negative_part, require_symmetric, rounding_tolerance
from svmqp.kernels.higher_precision import DoubleDouble
from svmqp.kernels.space import KernelSpace, LinearSpace, Space, space_of

_DENSE_ENTRIES = 250_000_000  # 2 GB
_CENTRED_ENTRIES = 100_000_000  # a solve holds several copies
_CHEAPLY_CENTRED = 10_000_000
_SPARSE_COST = 4  # the memory that a solve needs for a value in a sparse array, over that in a dense one

SPECTRUM_ROWS = 2000  # a kernel is checked in full up to here

_CANDIDATES = 50


@dataclass(frozen=True, eq=False)
class Standardization:
    """z = (x − mean)/scale, with the population standard deviation; a constant column has scale 1."""

    mean: Vector
    scale: Vector

    @classmethod
    def fit(
        cls, X: PerBlock[Matrix], weights: PerBlock[Vector], mean: Mean | None = None
    ) -> "Standardization":
        """Giving the `mean` saves a pass over the rows."""
        centre, deviations = moments(X, weights, mean)
        return cls(centre, np.where(deviations > 0, deviations, 1.0))

    def apply(self, X: Matrix) -> Matrix:
        """Sparse rows stay sparse if most columns are not moved."""
        if not is_sparse(X):
            return (X - self.mean) / self.scale
        (m, d), moved = X.shape, np.count_nonzero(self.mean)
        width = min(d, _SPARSE_COST * moved)
        if m * moved > 2 * X.nnz and m * width > _CENTRED_ENTRIES:
            raise InputError(
                f"Standardising subtracts each column's mean, which makes sparse data dense, and {m:,} × "
                f"{d:,} is past the limit of {_CENTRED_ENTRIES:,} values. Scale the columns yourself, "
                "as sklearn.preprocessing.MaxAbsScaler does."
            )
        if width == d:
            points = X.toarray()
            points -= self.mean
            points /= self.scale
            return points
        points = X - self._sparse_means(m)
        points.data /= self.scale[points.indices]
        points.sort_indices()
        return points

    def undo(self, points: Matrix) -> Matrix:
        if is_sparse(points):
            return points @ sparse.diags_array(self.scale) + self._sparse_means(points.shape[0])
        return points * self.scale + self.mean

    def _sparse_means(self, rows: int) -> Sparse:
        return sparse.csr_array(np.ones((rows, 1))) @ sparse.csr_array(self.mean[None])


@dataclass(frozen=True, eq=False)
class Sample:
    """Every row as given. X is already standardised if that was asked; `signs` is all +1 without labels."""

    X: Matrix
    signs: Vector
    weights: Vector
    kernel: Kernel
    classes: tuple[Label, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    standardization: Standardization | None = None
    assumption: str | None = None
    conditional: bool = False  # the kernel is semidefinite only where the coefficients sum to 0
    typed: dict[str, NDArray[np.object_]] = field(default_factory=dict)  # arrays that floats would round
    targets: Vector | None = None  # of a regression, perhaps in several columns, or the codes of many classes
    origin: Vector | None = None  # of one block among several: the mean of them all, already taken from X
    encoder: Encoder | None = None  # what made X, if a table had categories or missing cells
    cells: Dense | None = None  # of that table

    def __len__(self) -> int:
        return len(self.signs)

    @property
    def y(self) -> Vector:
        """As a declaration takes it: the targets or codes, or else the signs."""
        return self.signs if self.targets is None else self.targets

    @property
    def codes(self) -> Indices:
        """Each point's place in `classes`."""
        return np.asarray(self.signs > 0 if self.targets is None else self.targets, np.intp)

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.kernel, Precomputed)

    def subset(self, rows: Indices) -> "Sample":
        X = KernelSpace(self.kernel, self.X).subset(rows).X
        typed = {name: entries[rows] for name, entries in self.typed.items()}
        if "X" in typed and self.is_precomputed:
            typed["X"] = typed["X"][:, rows]
        targets = None if self.targets is None else self.targets[rows]
        signs, weights = self.signs[rows], self.weights[rows]
        cells = None if self.cells is None else self.cells[rows]
        return replace(self, X=X, cells=cells, signs=signs, weights=weights, typed=typed, targets=targets)

    def encoded_by(self, rows: Indices) -> "Sample":
        """Every point, unscaled, with the categories of these rows and their values for missing cells."""
        if self.encoder is None or self.cells is None:
            return self
        return replace(self, X=self.encoder.features_in_fold(self.cells, rows), encoder=None, cells=None)

    def refilled(self) -> "Sample":
        """An unscaled part of a sample, with its missing cells filled from its own rows."""
        if self.encoder is None or self.encoder.fill is None or self.cells is None:
            return self
        encoder = self.encoder.fitted(self.cells)
        return replace(self, X=encoder.features(self.cells), encoder=encoder)

    def standardized(self, rows: Indices | None = None, *, can_move: bool) -> "Sample":
        """Every point, in the scale of these rows. `can_move` says that the origin does not matter."""
        X, weights = (self.X, self.weights) if rows is None else (self.X[rows], self.weights[rows])
        scaling = Standardization.fit(X, weights)
        same_model = isinstance(self.kernel, Gaussian) or (can_move and isinstance(self.kernel, Linear))
        if same_model and is_sparse(X) and np.prod(self.X.shape) > _CHEAPLY_CENTRED:
            # Centring would only fill in the zeros. It is kept for the columns that lose digits without it.
            scaling = replace(scaling, mean=np.where(abs(scaling.mean) > scaling.scale, scaling.mean, 0.0))
        return replace(self, X=scaling.apply(self.X), standardization=scaling)

    def space(self, *, centre: bool = False) -> Space:
        """The points in feature space. Under a conditional kernel they are measured from one of them."""
        if self.origin is not None:
            return LinearSpace(self.X, self.origin)
        if self.conditional:
            return anchored_space(self.kernel, self.X)
        return space_of(self.kernel, self.X, centre=centre)

    def remembering(self, **given: object) -> "Sample":
        """With those of these validated arrays that hold fractions, kept as they were typed."""
        found = {name: exact_entries(values) for name, values in given.items()}
        typed = {name: entries for name, entries in found.items() if entries is not None}
        return replace(self, typed=self.typed | typed) if typed else self

    def as_typed(self, name: str, values: Matrix) -> Matrix:
        """The entries that `values` was rounded from, or `values` if there are none or it has changed."""
        entries = self.typed.get(name)
        if entries is None or entries.size != np.prod(values.shape):
            return values
        entries = entries.reshape(values.shape)
        return entries if np.array_equal(np.vectorize(as_float)(entries), dense(values)) else values


class Points:
    """Marks a parameter of your primal as more points, so that they share X's kernel and standardisation.

    Parameters
    ----------
    points : array, sparse matrix or frame of shape (n, d)
        With the columns of X. Your function gets them as an array, in the same coordinates as its X.

    Examples
    --------
    >>> import cvxpy as cp, svmqp
    >>> def through(X, y, U):
    ...     w, b = cp.Variable(X.shape[1]), cp.Variable()
    ...     constraints = [cp.multiply(y, X @ w + b) >= 1, U @ w + b == 0]
    ...     return cp.Problem(cp.Minimize(cp.sum_squares(w)), constraints)
    >>> model = svmqp.solve(through, [0, 4], [-1, 1], kernel="gaussian", params={"U": svmqp.Points([1])})
    >>> model.predict([0.9, 1.1]).tolist()
    [-1, 1]
    """

    def __init__(self, points: MatrixLike) -> None:
        # A frame may hold categories, which only the sample's encoder can read.
        shape = np.asarray(points).shape if column_names(points) else as_matrix(points, "Points").shape
        self.points, self._count = points, shape[0]

    def __len__(self) -> int:
        return int(self._count)

    def __repr__(self) -> str:
        return f"{len(self):,} point{'s' * (len(self) != 1)}"

    def beside(self, sample: Sample, name: str) -> Dense:
        """In the coordinates of the sample's X."""
        if sample.is_precomputed:
            raise InputError(
                f"A precomputed kernel has no values for the points of {name}. Give X and a kernel function."
            )
        given = self.points if sample.encoder is None else sample.encoder.new_points(self.points)
        points, d = dense(as_matrix(columns_by_name(given, sample.feature_names), name)), sample.X.shape[1]
        points = points.T if points.shape == (d, 1) and np.asarray(self.points).ndim == 1 else points
        if points.shape[1] != d:
            raise InputError(f"The points of {name} have {points.shape[1]} columns, but X has {d}.")
        require_usable_size(np.abs(points).max(), name)
        return points if sample.standardization is None else sample.standardization.apply(points)


def read_sample(
    X: object,
    y: LabelsLike | None = None,
    *,
    kernel: object = None,
    sample_weight: object = None,
    standardize: object = False,
    has_bias: bool = False,
    can_move: bool = False,
) -> Sample:
    """With `has_bias` the dual has Σ y_i α_i = 0, so a conditionally semidefinite kernel is accepted."""
    X = encoded(X)
    matrix = as_matrix(X)
    m = matrix.shape[0]
    weights = read_weights(sample_weight, m)
    signs, classes = (np.ones(m), None) if y is None else read_labels(y, weights)
    read = named_kernel(kernel) if isinstance(kernel, str) else as_kernel(kernel, matrix)
    sample = Sample(matrix, signs, weights, read, classes, column_names(X))
    if table := table_of(X):
        sample = replace(sample, cells=table[0], encoder=table[1], feature_names=table[1].feature_names)
    sample = sample.remembering(X=X, weights=sample_weight)
    require_flag(standardize, "standardize")
    if sample.is_precomputed:
        if standardize:
            raise InputError("standardize cannot apply to a precomputed kernel matrix.")
        return _checked_matrix(sample, has_bias)
    require_usable_size(max(matrix.max(), -matrix.min()))
    if standardize:
        sample = sample.standardized(can_move=can_move)
    if isinstance(kernel, str):  # a width is taken from the points as the kernel sees them
        sample = replace(sample, kernel=as_kernel(kernel, sample.X, weights))
    return _checked_kernel(sample, has_bias)


def target_spread(sample: PerBlock[Sample]) -> float:
    """The unit of a regression's default ε and C: the targets' standard deviation, or a constant's size."""
    require_usable_size(max(gather(lambda block: np.abs(block.y).max(), sample)), "y")
    targets = each(lambda block: block.y[:, None], sample)
    (mean,), (deviation,) = moments(targets, each(lambda block: block.weights, sample))
    return float(deviation if deviation > 4 * EPS * abs(mean) else abs(mean) or 1.0)


def require_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def require_usable_size(size: float, name: str = "X") -> None:
    if size > 1e60 or 0 < size < 1e-60:
        raise InputError(
            f"The largest value in {name} has size {size:.3g}, outside 1e-60 to 1e60: rescale it."
        )


def _checked_kernel(sample: Sample, has_bias: bool) -> Sample:
    if isinstance(sample.kernel, FunctionKernel):
        validity = checked_function(sample.kernel, sample.X, has_bias=has_bias)
        return replace(sample, assumption=validity.assumption, conditional=validity.conditional)
    with np.errstate(over="ignore"):
        if not sample.kernel.diagonal(sample.X).max() < 1e150:
            raise InputError(f"{sample.kernel!r} overflows on these data: standardize, or lower the degree.")
    # Sparse rows cannot be centred, so a Gaussian kernel loses digits on those far from the origin.
    affordable = is_sparse(sample.X) and sample.X.shape[0] * sample.X.shape[1] <= _DENSE_ENTRIES // 5
    if affordable and sample.kernel.rounding(sample.X) > 1000:
        return replace(sample, X=dense(sample.X))
    return sample


def _checked_matrix(sample: Sample, has_bias: bool) -> Sample:
    if sample.X.shape[0] != sample.X.shape[1]:
        raise InputError(f"A precomputed kernel matrix must be square, but X has shape {sample.X.shape}.")
    if is_sparse(sample.X) and len(sample) ** 2 > _DENSE_ENTRIES:
        raise InputError(
            f"A precomputed kernel needs dense data, and {len(sample):,} × {len(sample):,} is past the "
            f"limit of {_DENSE_ENTRIES:,} values."
        )
    K, validity = checked_matrix(dense(sample.X), has_bias=has_bias)
    return replace(
        sample, X=K, feature_names=None, assumption=validity.assumption, conditional=validity.conditional
    )


# Whether a kernel that the user brought, as a function or as a matrix, makes the problem convex.


@dataclass(frozen=True)
class Validity:
    conditional: bool  # semidefinite only where the coefficients sum to 0
    assumption: str | None  # what was taken on trust


def checked_function(kernel: FunctionKernel, X: Matrix, *, has_bias: bool) -> Validity:
    rows = seeded_rows(X.shape[0], SPECTRUM_ROWS if kernel.takes_tables else SPECTRUM_ROWS // 4)
    K = kernel.matrix(X[rows], X[rows])
    require_symmetric(K)
    conditional, rounded = _require_semidefinite(K, has_bias)
    assumption = "the kernel is valid: it was checked to single precision" if rounded else None
    return Validity(conditional, _subsample_assumption(len(rows), X.shape[0]) or assumption)


def checked_matrix(K: Dense, *, has_bias: bool) -> tuple[Dense, Validity]:
    """Also the matrix to solve with, which is K without the faults that rounding gave it."""
    require_symmetric(K)
    rows = seeded_rows(len(K), SPECTRUM_ROWS)
    conditional, rounded = _require_semidefinite(K[np.ix_(rows, rows)], has_bias)
    assumption = _subsample_assumption(len(rows), len(K))
    if assumption is None:
        K = (K + K.T) / 2
        if rounded:
            definite = anchored(K) if conditional else K
            features = factor(definite)
            K = features @ features.T + (K - definite)
            assumption = "the single-precision kernel matrix stands for its semidefinite part"
    return K, Validity(conditional, assumption)


def _require_semidefinite(K: Dense, has_bias: bool) -> tuple[bool, bool]:
    """Whether K is so only conditionally, and whether only to the single precision that it came in."""
    tolerance, negative = rounding_tolerance(K), negative_part(K)
    if negative <= tolerance:
        return False, negative > DOUBLE_TOLERANCE
    remaining = negative_part(anchored((K + K.T) / 2))
    if remaining <= tolerance and has_bias:
        return True, remaining > DOUBLE_TOLERANCE
    advice = " If its values were rounded, give them in full." if min(negative, remaining) < 1e-4 else ""
    if remaining <= tolerance:
        advice = (
            " It is semidefinite where Σ y_i α_i = 0, which is enough only for a regression or a "
            f"classifier with a bias.{advice if negative < 1e-4 else ''}"
        )
    raise InputError(
        "The kernel matrix is not positive semidefinite: its smallest eigenvalue is "
        f"{np.linalg.eigvalsh(K)[0]:.4g}. With it the problem is not convex.{advice}"
    )


def _subsample_assumption(checked: int, rows: int) -> str | None:
    if checked == rows:
        return None
    return f"the kernel is valid: it was checked on a seeded subsample of {checked:,} of {rows:,} points"


# Conditionally semidefinite kernels: βᵀKβ ≥ 0 only where Σβ = 0, as for −‖x − z‖ and the additive χ².
#
# Measured from one point a, such a kernel is an ordinary one: k(x, z) − k(x, a) − k(a, z) + k(a, a). Where
# Σβ = 0 this leaves βᵀKβ as it is, and moves every score by one constant, which a bias takes up.


def anchored_space(kernel: Kernel, X: Matrix) -> KernelSpace:
    """The points, measured from a central one. `kernel` is a function or precomputed."""
    if not isinstance(kernel, FunctionKernel):
        return KernelSpace(kernel, anchored(X))
    points = dense(X[seeded_rows(X.shape[0], _CANDIDATES)])
    K = kernel.matrix(points, points)
    cancellation = 1 + np.abs(K).mean() / (np.abs(anchored(K)).mean() or np.inf)
    anchor = points[[_central(K)]]
    return KernelSpace(_Anchored(kernel, anchor, float(cancellation)), X)


def anchored(K: Dense) -> Dense:
    """A symmetric kernel matrix, measured from its most central point."""
    a, result = _central(K), np.empty(K.shape)
    for block in row_blocks(*K.shape):
        result[block] = _difference(K[block], K[block, a, None], K[a], K[a, a])
    return result


@dataclass(frozen=True, eq=False)
class _Anchored(Kernel):
    kernel: Kernel
    anchor: Dense
    cancellation: float

    def matrix(self, X: Matrix, Z: Matrix) -> Dense:
        K = self.kernel.matrix(np.vstack([dense(X), self.anchor]), np.vstack([dense(Z), self.anchor]))
        return _difference(K[:-1, :-1], K[:-1, -1:], K[-1, :-1], K[-1:, -1:])

    def rounding(self, X: Matrix) -> float:
        return self.cancellation


def _central(K: Dense) -> int:
    """The point nearest to the mean in feature space: from there the fewest digits cancel."""
    return int(np.argmin(np.diag(K) - 2 * K.mean(axis=1)))


def _difference(xz: Dense, xa: Dense, az: Dense, aa: Dense) -> Dense:
    """(xz + aa) − (xa + az), correct to rounding even where the two sums nearly cancel."""
    first, second = DoubleDouble.sum_of(xz, aa), DoubleDouble.sum_of(xa, az)
    return np.asarray((first.high - second.high) + (first.low - second.low))

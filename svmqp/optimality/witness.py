"""Evidence that two classes cannot be separated: a point that lies in both their convex hulls."""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector, dense, is_sparse, seeded_rows
from svmqp.kernels import Gaussian, Linear, Polynomial, gram
from svmqp.kernels.sample import Sample, Standardization

_QUICK_ENTRIES = 200_000
_MOST_ENTRIES = 60_000_000
_MOST_FACTOR_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Witness:
    """Evidence that two classes cannot be separated: a point in both their convex hulls.

    Classes count as separable even if their margin is only 1e-7 of the data's size. Under a Gaussian kernel,
    the only witness is two equal points with opposite labels.

    Attributes
    ----------
    weights : array of shape (m,)
        They sum to 1 over each class, and give both classes the same weighted mean in feature space.
    point : array or None
        That mean in the user's coordinates, or None where only feature space holds it.
    distance : float
        How far apart the two means were measured to be, which is rounding error.

    Examples
    --------
    >>> try:
    ...     svmqp.solve("hard_margin", [0, 1, 2], [-1, 1, -1])
    ... except svmqp.NotSeparableError as error:
    ...     print(error.witness.weights.round(6).tolist())
    [0.5, 1.0, 0.5]
    """

    weights: Vector
    point: Vector | None
    distance: float


def find_witness(sample: Sample, *, quick: bool = False) -> Witness | None:
    """A checked witness, or None. A quick search tries a subsample, whose hulls lie inside the full ones."""
    most = (_QUICK_ENTRIES if quick else _MOST_ENTRIES) // sample.X.shape[1]
    if not isinstance(sample.kernel, Linear):
        most = min(max(most, 600), 600 if quick else _MOST_FACTOR_ROWS)
    weights, distance = _contradiction(sample), 0.0
    in_input_space = weights is not None or isinstance(sample.kernel, Linear)
    if weights is None:
        rows = seeded_rows(len(sample), most)
        found = _search(sample.subset(rows)) if len(set(sample.signs[rows])) == 2 else None
        if found is None:
            return None
        weights = np.zeros(len(sample))
        weights[rows], distance = found
    point = weights / 2 @ sample.X if in_input_space and not sample.is_precomputed else None
    if point is not None and sample.standardization is not None:
        point = sample.standardization.undo(point)
    return Witness(weights, point, distance)


def row_keys(X: Matrix) -> Vector:
    """A number for each row, which is the same for equal rows and almost never for others."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    # Not a dense matrix product: BLAS may round equal rows differently.
    return X @ direction if is_sparse(X) else np.einsum("ij,j->i", X, direction)


def _contradiction(sample: Sample) -> Vector | None:
    """Two equal rows with opposite labels, which no kernel can tell apart."""
    X, keys = sample.X, row_keys(sample.X)
    order = np.lexsort((sample.signs, keys))
    for place in np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(sample.signs[order]) != 0)):
        pair = order[place : place + 2]
        if np.array_equal(*dense(X[pair])):
            return np.isin(np.arange(len(sample)), pair).astype(float)
    return None


def _search(sample: Sample) -> tuple[Vector, float] | None:
    kernel, signs = sample.kernel, sample.signs
    if isinstance(kernel, Gaussian):
        return None  # distinct points are linearly independent in its feature space
    if isinstance(kernel, Linear):
        return _meeting_point(dense(sample.X), signs)
    if isinstance(kernel, Polynomial):
        if gram.monomial_count(kernel, sample.X.shape[1]) > _MOST_FACTOR_ROWS:
            return None
        X = dense(sample.X)
        if kernel.c > 0:  # polynomials of a given degree are the same set after any affine map
            X = Standardization.fit(X, np.ones(len(X))).apply(X)
        return _meeting_point(gram.monomials(kernel, X), signs)
    space = sample.space()
    noise = np.full(space.features.shape[1], np.sqrt(EPS * space.diagonal.max()))
    weights = _nearest_weights(space.features, signs, noise)
    if weights is None:
        return None
    difference = space.scores(signs * weights)
    meets = difference.norm_squared <= 16 * difference.norm_squared_error
    return (weights, float(np.sqrt(abs(difference.norm_squared)))) if meets else None


def _meeting_point(features: Matrix, signs: Vector) -> tuple[Vector, float] | None:
    centred = features - features.mean(axis=0)
    noise = EPS * (256 * np.abs(centred).max(axis=0) + 2 * np.abs(features).max(axis=0))
    weights = _nearest_weights(centred, signs, noise)
    if weights is None:
        return None
    rows = np.flatnonzero(weights)
    if len(rows) < len(weights):
        # Judge the witness by its own rows: a distant row's rounding error must not excuse it.
        found = _meeting_point(features[rows], signs[rows])
        if found is not None:
            weights[rows] = found[0]
        return found and (weights, found[1])
    difference = (signs * weights) @ centred
    return (weights, float(np.linalg.norm(difference))) if (np.abs(difference) <= noise).all() else None


def _nearest_weights(features: Matrix, signs: Vector, noise: Vector) -> Vector | None:
    """The weights that bring the two means closest. Whitening makes a thin direction count like any other."""
    from scipy.optimize import nnls

    scaled = (features - features.mean(axis=0)) / np.where(noise > 0, noise, 1)
    _, spectrum, directions = np.linalg.svd(scaled, full_matrices=False)
    real = spectrum > np.sqrt(len(signs)) / 4
    whitened = scaled @ directions[real].T / spectrum[real]
    equations = np.vstack([signs * whitened.T, signs > 0, signs < 0])
    try:
        weights, _ = nnls(equations, np.append(np.zeros(real.sum()), [1, 1]))
    except RuntimeError:
        return None
    sums = np.where(signs > 0, weights[signs > 0].sum(), weights[signs < 0].sum())
    return weights / sums if sums.all() else None

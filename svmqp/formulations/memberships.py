"""The memberships μ_i of `fuzzy`: those that are given, and the default by distance from the class's mean."""

import warnings
from collections.abc import Sequence

import numpy as np

from svmqp.data.arrays import Dense, Label, Matrix, Vector, as_vector, is_sparse, squared_norms
from svmqp.data.blocks import PerBlock, each, gather
from svmqp.data.totals import Mean
from svmqp.errors import InputError, SvmqpWarning, keyword
from svmqp.kernels import Linear
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import distances_to_mean

_SIGNS = (-1, 1)


def read_membership(membership: object, sample: Sample) -> Vector:
    if membership is None:
        return default_membership(sample.X, sample)
    return given_membership(membership, len(sample))


def given_membership(membership: object, m: int) -> Vector:
    values = as_vector(membership, "membership", m)
    outside = np.flatnonzero((values <= 0) | (values > 1))
    if outside.size:
        raise InputError(f"membership must lie in (0, 1], but is {values[outside[0]]:g} at row {outside[0]}.")
    return values


def default_membership(
    X: PerBlock[Matrix], sample: PerBlock[Sample], classes: Sequence[Label] | None = None
) -> Vector:
    """μ_i = 1 − d_i/(1.001 max d) in each class. Given the `classes`, it warns of one where all are tiny."""
    blocks = gather(_class_means, X, sample)
    means = [Mean.joined(own).point for own in zip(*blocks, strict=True)]
    distances = each(_distances, X, sample, means)
    ranges = np.array(gather(_ranges, distances))
    nearest, farthest = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    slopes = 1 / (1.001 * np.where(farthest > 0, farthest, 1))
    largest = zip(classes or (), 1 - slopes * nearest, strict=False)
    if tiny := [repr(label) for label, membership in largest if membership < 0.0015]:
        warnings.warn(
            f"Every point of class {' and of class '.join(tiny)} has the default membership 0.001, because "
            "all are equally far from the mean of their class. Their slack then has almost no penalty. "
            f"Give {keyword('membership')}, or solve soft_margin.",
            SvmqpWarning,
            stacklevel=5,
        )
    return each(_membership, distances, slopes)


def _class_means(X: Matrix, sample: Sample) -> list[Mean]:
    """None under a kernel or for sparse rows. Those are always one block, and measured by inner products."""
    if is_sparse(X) or not isinstance(sample.kernel, Linear):
        return []
    return [Mean.of(X, sample.weights * (sample.signs == sign)) for sign in _SIGNS]


def _distances(X: Matrix, sample: Sample, means: list[Vector]) -> Dense:
    """A row for each class, with NaN for the points that are not in it or have no weight."""
    distances = np.full((2, len(sample)), np.nan)
    for at, sign in enumerate(_SIGNS):
        rows = np.flatnonzero((sample.signs == sign) & (sample.weights > 0))
        if means:
            distances[at, rows] = np.sqrt(squared_norms(X[rows] - means[at]))
        else:
            distances[at, rows] = distances_to_mean(sample.subset(rows).space(), sample.weights[rows])
    return distances


def _ranges(distances: Dense) -> tuple[Vector, Vector]:
    return np.fmin.reduce(distances, axis=1, initial=np.inf), np.fmax.reduce(distances, axis=1, initial=0)


def _membership(distances: Dense, slopes: Vector) -> Vector:
    return 1 - slopes @ np.nan_to_num(distances)

"""The mean and the spread of the points, from which standardising, centring and the defaults measure."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Dense, Matrix, Vector, is_sparse, row_blocks
from svmqp.data.blocks import PerBlock, gather


class Mean(NamedTuple):
    """Exact for a constant column, which must come out as 0 once it is centred."""

    point: Vector
    weight: float

    @classmethod
    def of(cls, X: Dense, weights: Vector | None = None) -> "Mean":
        """Of one block of rows."""
        weight = float(len(X) if weights is None else weights.sum())
        if not weight:
            return cls(np.zeros(X.shape[1]), 0.0)
        mean, row = (X.mean(axis=0), X[0]) if weights is None else (weights @ X / weight, X[weights.argmax()])
        # Measured from one of its entries, a column that hardly varies keeps its digits.
        flat = (mean != row) & (np.abs(mean - row) <= 1e-3 * np.abs(row))
        if flat.any():
            mean[flat] = row[flat] + np.average(X[:, flat] - row[flat], axis=0, weights=weights)
        return cls(mean, weight)

    @classmethod
    def joined(cls, blocks: Iterable["Mean"]) -> "Mean":
        points, weights = zip(*blocks, strict=True)
        return cls.of(np.array(points), np.array(weights))


def moments(
    X: PerBlock[Matrix], weights: PerBlock[Vector], mean: Mean | None = None
) -> tuple[Vector, Vector]:
    """Each column's weighted mean and population standard deviation."""
    if is_sparse(X):
        assert isinstance(weights, np.ndarray)
        shares = weights / weights.sum()
        centre = shares @ X
        variances = shares @ X.multiply(X) - centre**2
        deviations = np.sqrt(np.maximum(variances, 0))
        # That difference loses digits only where the mean exceeds the deviation, so in a column half full.
        full = np.flatnonzero(centre**2 > variances)
        for part in row_blocks(len(full), X.shape[0]):
            centre[full[part]], deviations[full[part]] = moments(X[:, full[part]].toarray(), weights)
        return centre, deviations
    mean = mean or Mean.joined(gather(Mean.of, X, weights))
    squares = np.sum(gather(_squared_deviations, X, weights, mean.point), axis=0)
    return mean.point, np.sqrt(squares / mean.weight)


def _squared_deviations(X: Dense, weights: Vector, mean: Vector) -> Vector:
    return np.sum([weights[rows] @ (X[rows] - mean) ** 2 for rows in row_blocks(*X.shape)], axis=0)

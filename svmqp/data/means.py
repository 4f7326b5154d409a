"""The mean of the points, which standardising, centring and the default memberships all measure from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Dense, Vector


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

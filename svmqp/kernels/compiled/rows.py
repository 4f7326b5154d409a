"""Single rows of a Gaussian kernel matrix, for a solver that needs only some of them."""

import math

from svmqp.data.arrays import Dense, Vector
from svmqp.kernels.compiled.jit import compiled, widest_vectors
from svmqp.kernels.compiled.tiles import value_of


@compiled
def gaussian_row(features: Dense, gamma: float, point: int, row: Vector) -> None:
    """`features` has a column for each point, and a multiple of four rows."""
    widest_vectors()
    n, factor = features.shape[1], -gamma / math.log(2)
    for j in range(n):
        row[j] = 0
    for k in range(0, len(features), 4):
        p, q, r, s = (
            features[k, point],
            features[k + 1, point],
            features[k + 2, point],
            features[k + 3, point],
        )
        for j in range(n):
            a, b, c, d = (
                features[k, j] - p,
                features[k + 1, j] - q,
                features[k + 2, j] - r,
                features[k + 3, j] - s,
            )
            row[j] += (a * a + b * b) + (c * c + d * d)
    for j in range(n):
        row[j] = value_of(factor * row[j], None)

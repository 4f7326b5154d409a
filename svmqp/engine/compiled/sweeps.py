"""Coordinate ascent for the linear kernel, which keeps w and so pays for one row at a time."""

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector
from svmqp.kernels.compiled.jit import compiled_sums, widest_vectors


@compiled_sums
def sweep(
    X: tuple[Matrix, ...], order: Indices, rows: tuple[Matrix, ...], w: Vector, equalities: Matrix
) -> None:
    """Maximise dual − Σ (offset · excess + penalty · excess²/2) along each β_k in `order`.

    `equalities` has a row (offset, excess, penalty) per group, where the excess is Σβ − Δ. X is (row starts,
    features, values), with no features if it is dense.
    """
    widest_vectors()
    starts, features, values = X
    beta, low, high, linear, diagonal_term, curvature, points, groups = rows
    for i in order:
        point, group = points[i], groups[i]
        first, count = np.uint64(starts[point]), np.uint64(starts[point + 1] - starts[point])
        score = diagonal_term[i] * beta[i]
        if len(features):
            for k in range(count):
                score += values[first + k] * w[np.uint64(features[first + k])]
        else:
            for k in range(count):
                score += values[first + k] * w[k]
        penalty = equalities[group, 2]
        slope = linear[i] - score - equalities[group, 0] - penalty * equalities[group, 1]
        moved = min(max(beta[i] + slope / (curvature[i] + penalty), low[i]), high[i])
        change = moved - beta[i]
        if change == 0:
            continue
        beta[i] = moved
        equalities[group, 1] += change
        if len(features):
            for k in range(count):
                w[np.uint64(features[first + k])] += change * values[first + k]
        else:
            for k in range(count):
                w[k] += change * values[first + k]

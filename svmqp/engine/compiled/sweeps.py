"""Coordinate ascent for the linear kernel, which keeps w and so pays for one row at a time."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.jit import compiled_sums, widest_vectors


@compiled_sums
def sweep(X: Any, order: Any, rows: Any, w: Any, offset: float, excess: float, penalty: float) -> float:
    """Maximise dual − offset · excess − penalty · excess²/2 along each β_i in `order`. Returns the excess.

    The excess is Σβ − Δ. X is (row starts, features, values), with no features if it is dense.
    """
    widest_vectors()
    starts, features, values = X
    beta, low, high, linear, diagonal = rows
    for i in order:
        first, count = np.uint64(starts[i]), np.uint64(starts[i + 1] - starts[i])
        score = 0.0
        if len(features):
            for k in range(count):
                score += values[first + k] * w[np.uint64(features[first + k])]
        else:
            for k in range(count):
                score += values[first + k] * w[k]
        slope = linear[i] - score - offset - penalty * excess
        moved = min(max(beta[i] + slope / (diagonal[i] + penalty), low[i]), high[i])
        change = moved - beta[i]
        if change == 0:
            continue
        beta[i] = moved
        excess += change
        if len(features):
            for k in range(count):
                w[np.uint64(features[first + k])] += change * values[first + k]
        else:
            for k in range(count):
                w[k] += change * values[first + k]
    return excess

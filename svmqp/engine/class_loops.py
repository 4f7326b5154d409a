"""Coordinate ascent for many classes. Importing this loads Numba, so only large problems do."""

import numpy as np

from svmqp.data.arrays import Indices, Matrix
from svmqp.kernels.jit import compiled, widest_vectors

_OVERSHOOT = 1.3  # over-relaxation, which saves passes
_PASSES = 8


@compiled
def sweep_points(
    K: Matrix, order: Indices, tables: tuple[Matrix, ...], moved: Matrix, tolerance: float
) -> tuple[float, int]:
    """A pass over all the points, and a few over those that are not near their optimum.

    The tables have a row for each point and a column for each class. `moved` has a row for each class, of
    what the steps have taken from `slopes`. Returns the first pass's worst violation, and the count of steps.
    """
    widest_vectors()
    beta, low, high, slopes, diagonal_term = tables
    waiting, count, worst, steps, k = order.copy(), len(order), 0.0, 0, len(moved)
    new, slope = np.empty(k), np.empty(k)
    for turn in range(_PASSES):
        kept, before = 0, steps
        for i in waiting[:count]:
            for c in range(k):
                new[c], slope[c] = beta[i, c], slopes[i, c] - moved[c, i] - diagonal_term[i, c] * beta[i, c]
            bend, first = max(np.float64(K[i, i]), 1e-200) / _OVERSHOOT, 0.0
            for pair in range(k):  # each changes two classes of this point
                up, down, top, bottom = 0, 0, -np.inf, np.inf
                for c in range(k):
                    if new[c] < high[i, c] and slope[c] > top:
                        up, top = c, slope[c]
                    if new[c] > low[i, c] and slope[c] < bottom:
                        down, bottom = c, slope[c]
                first = top - bottom if pair == 0 else first
                if not (first > tolerance and top - bottom > first / 2):
                    break
                rise, fall = high[i, up] - new[up], new[down] - low[i, down]
                bend_up, bend_down = bend + diagonal_term[i, up], bend + diagonal_term[i, down]
                step = min((top - bottom) / (bend_up + bend_down), rise, fall)
                new[up] = high[i, up] if step == rise else new[up] + step
                new[down] = low[i, down] if step == fall else new[down] - step
                slope[up], slope[down] = top - bend_up * step, bottom + bend_down * step
            worst = max(worst, first) if turn == 0 else worst
            if first > tolerance / 2:
                waiting[kept], kept = i, kept + 1
            if first > tolerance:
                steps += 1
                for c in range(k):
                    if new[c] != beta[i, c]:
                        change, beta[i, c] = K.dtype.type(new[c] - beta[i, c]), new[c]
                        for j in range(len(K)):
                            moved[c, j] += change * K[i, j]
        count = kept
        if steps == before:
            break
    return worst, steps

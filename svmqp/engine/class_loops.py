"""Coordinate ascent for many classes. Importing this loads Numba, so only large problems do."""

import numpy as np

from svmqp.data.arrays import Indices, Matrix
from svmqp.kernels.jit import compiled, widest_vectors

_OVERSHOOT = 1.3  # over-relaxation, which saves steps
_SHARE = 0.25  # of the worst violation: a point with less waits


@compiled
def step_points(
    K: Matrix, order: Indices, tables: tuple[Matrix, ...], slopes: Matrix, goal: float, most: int
) -> float:
    """About `most` steps, each on one point, or until no violation exceeds `goal`. Returns the worst one.

    The tables have a row for each point. `slopes` has one for each class, so that its loops are long.
    """
    widest_vectors()
    beta, low, high, diagonal_term = tables
    (k, n), real = slopes.shape, slopes.dtype.type
    can_rise, can_fall, tops, bottoms = (
        np.empty((k, n), np.bool_),
        np.empty((k, n), np.bool_),
        np.empty(n, real),
        np.empty(n, real),
    )
    new, slope, changed, changes = np.empty(k), np.empty(k), np.empty(k, np.intp), np.empty(k, real)
    for i in range(n):
        for c in range(k):
            can_rise[c, i], can_fall[c, i] = beta[i, c] < high[i, c], beta[i, c] > low[i, c]
    while True:
        tops[:], bottoms[:], worst = -np.inf, np.inf, 0.0
        for c in range(k):
            for i in range(n):
                value, highest, lowest = slopes[c, i], tops[i], bottoms[i]
                tops[i] = value if can_rise[c, i] & (value > highest) else highest
                bottoms[i] = value if can_fall[c, i] & (value < lowest) else lowest
        for i in range(n):
            worst = max(worst, tops[i] - bottoms[i])
        if not worst > goal or most <= 0:
            return worst
        most -= 1 + n // 64
        for i in order:
            if not tops[i] - bottoms[i] > _SHARE * worst:
                continue
            for c in range(k):
                new[c], slope[c] = beta[i, c], slopes[c, i]
            bend, enough = max(np.float64(K[i, i]), 1e-200) / _OVERSHOOT, _SHARE * worst
            for _ in range(k):  # each time, two classes of this point change
                up, down, top, bottom = 0, 0, -np.inf, np.inf
                for c in range(k):
                    if slope[c] > top and new[c] < high[i, c]:
                        up, top = c, slope[c]
                    if slope[c] < bottom and new[c] > low[i, c]:
                        down, bottom = c, slope[c]
                if not top - bottom > enough:
                    break
                rise, fall = high[i, up] - new[up], new[down] - low[i, down]
                bend_up, bend_down = bend + diagonal_term[i, up], bend + diagonal_term[i, down]
                step = min((top - bottom) / (bend_up + bend_down), rise, fall)
                new[up] = high[i, up] if step == rise else new[up] + step
                new[down] = low[i, down] if step == fall else new[down] - step
                slope[up], slope[down] = top - bend_up * step, bottom + bend_down * step
                enough = max(enough, (top - bottom) / 2)
            count = 0
            for c in range(k):
                if new[c] != beta[i, c]:
                    changed[count], changes[count], count = c, new[c] - beta[i, c], count + 1
                    slopes[c, i] -= (new[c] - beta[i, c]) * diagonal_term[i, c]
                    beta[i, c], can_rise[c, i], can_fall[c, i] = (
                        new[c],
                        new[c] < high[i, c],
                        new[c] > low[i, c],
                    )
            most -= count
            for at in range(0, count - 1, 2):  # a line of K serves two classes at once
                a, b, p, q = changed[at], changed[at + 1], changes[at], changes[at + 1]
                first, second, line = slopes[a], slopes[b], K[i]
                for j in range(n):
                    first[j] -= p * line[j]
                    second[j] -= q * line[j]
            if count % 2:
                a, p = changed[count - 1], changes[count - 1]
                for j in range(n):
                    slopes[a, j] -= p * K[i, j]

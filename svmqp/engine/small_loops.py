"""The compiled twin of `small_steps`, operation for operation. Importing it loads Numba."""

from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Mask, Vector
from svmqp.engine.small_steps import (
    DEEPEST_CUT,
    FEW_POINTS,
    LANES,
    LEAST_CUT,
    LEAST_DISTANCE,
    MOST_POINTS,
    STEP_POINTS,
    Formula,
    Round,
    Settings,
    Singles,
    Storage,
)
from svmqp.kernels.jit import compiled_exactly, widest_vectors
from svmqp.kernels.tile_loops import gaussian_row

# K, its diagonal and its largest value; the rows of D and which are ready; the active points; K's source.
Source: TypeAlias = tuple[Dense, Vector, float, Singles, Mask, Indices, Formula]

_LAST = MOST_POINTS - 1  # a key ends in _LAST − k, so that of equal values the first wins, as in NumPy


@compiled_exactly
def run_round(K: Dense, state: Dense, settings: Settings, storage: Storage) -> Round:
    (tolerance, work, overshoot), (table, ready, room, formula) = settings, storage
    n, active = len(K), np.empty(len(K), np.intp)
    _sync(K, state, active)
    top, bottom, size, largest = -np.inf, np.inf, 1e-300, 0.0
    for k in range(n):
        beta, slope = state[0, k], state[3, k]
        top = slope if (beta < state[2, k]) & (slope > top) else top
        bottom = slope if (beta > state[1, k]) & (slope < bottom) else bottom
        size, largest = max(size, state[5, k]), max(largest, abs(beta))
    violation, tolerance = top - bottom, max(tolerance, 4 * EPS * (1 + size * largest))
    if not violation > tolerance:
        return 0, 0, 0, violation, violation
    count = 0
    for k in range(n):
        beta, slope, active[count] = state[0, k], state[3, k], k
        rises, falls = beta < state[2, k], beta > state[1, k]
        count += (rises & (slope >= bottom)) | (falls & (slope <= top))
    square = violation * violation
    cut = DEEPEST_CUT if n <= FEW_POINTS else max(min(square * square, LEAST_CUT), DEEPEST_CUT)
    whole = n <= FEW_POINTS or 3 * count > 2 * n
    count = n if whole else count
    width = -(-count // LANES) * LANES
    part, lanes = np.empty((3, count)), np.empty((4, width), np.float32)
    for at in range(width):
        lanes[0, at], lanes[1, at], lanes[2, at], lanes[3, at] = 0, -np.inf, -np.inf, whole
    for at in range(count):
        k = active[at] = at if whole else active[at]
        part[0, at], part[1, at], part[2, at] = state[0, k], state[1, k], state[2, k]
        lanes[0, at] = (state[3, k] - bottom) / violation
        lanes[1, at] = 0 if state[0, k] < state[2, k] else -np.inf
        lanes[2, at] = 0 if state[0, k] > state[1, k] else -np.inf
    block = table if whole else room[: count * width].reshape(count, width)
    source, goal = (K, state[5], size, table, ready, active, formula), max(tolerance / violation / 1.25, cut)
    most = int(work / (count + STEP_POINTS)) + 1
    steps, left = _step(source, block, part, lanes, violation / size, overshoot, goal, most)
    free = 0
    for at in range(count):
        state[0, active[at]] = part[0, at]
        free += (part[0, at] > part[1, at]) & (part[0, at] < part[2, at])
    return steps, count, free, violation, left * violation


@compiled_exactly
def _sync(K: Dense, state: Dense, moved: Indices) -> None:
    widest_vectors()
    beta, slopes, synced, count = state[0], state[3], state[4], 0
    for k in range(len(K)):
        moved[count] = k
        count += beta[k] != synced[k]
    for at in range(0, count - 3, 4):
        a, b, c, d = moved[at], moved[at + 1], moved[at + 2], moved[at + 3]
        p, q, r, s = beta[a] - synced[a], beta[b] - synced[b], beta[c] - synced[c], beta[d] - synced[d]
        for k in range(len(K)):
            slopes[k] = slopes[k] - p * K[a, k] - q * K[b, k] - r * K[c, k] - s * K[d, k]
    for at in range(count - count % 4, count):
        a = moved[at]
        p = beta[a] - synced[a]
        for k in range(len(K)):
            slopes[k] -= p * K[a, k]
    for k in range(len(K)):
        synced[k] = beta[k]


@compiled_exactly
def fill_distances(K: Dense, diagonal: Vector, size: float, table: Singles, start: int, stop: int) -> None:
    """These rows of D over `size`, with zeros beyond the last point."""
    widest_vectors()
    per_size = 0.5 / size
    for point in range(start, stop):
        values, row, own = K[point], table[point], diagonal[point]
        for k in range(len(K)):
            row[k] = ((diagonal[k] - values[k]) + (own - values[k])) * per_size
        for k in range(len(K), len(row)):
            row[k] = 0


@compiled_exactly
def _fetch(source: Source, D: Singles, count: int, i: int, gather: bool) -> None:
    widest_vectors()
    K, diagonal, size, table, ready, active, (features, gamma) = source
    point = active[i]
    if not ready[point]:
        ready[point] = True
        if gamma:
            gaussian_row(features, gamma, point, K[point])
        fill_distances(K, diagonal, size, table, point, point + 1)
    if gather:
        for k in range(count):
            D[i, k] = table[point, np.uint64(active[k])]
        for k in range(count, D.shape[1]):
            D[i, k] = 0


@compiled_exactly
def _step(
    source: Source,
    D: Singles,
    part: Dense,
    lanes: Singles,
    unit: float,
    overshoot: float,
    goal: float,
    most: int,
) -> tuple[int, float]:
    """A row of D is fetched when it is first needed."""
    widest_vectors()
    single = np.float32
    beta, low, high, ready, active = part[0], part[1], part[2], source[4], source[5]
    slopes, rise_bar, fall_bar, gathered = lanes[0], lanes[1], lanes[2], lanes[3]
    n, best, left = np.int32(D.shape[1]), np.int32(-1), 1.0
    for k in range(n):
        best = max(best, np.int32(single(slopes[k] + rise_bar[k]).view(np.int32) & ~_LAST | (_LAST - k)))
    for count in range(most):
        if best < 0:
            return count, left
        i = int(_LAST - (best & _LAST))
        if not (gathered[i] and ready[active[i]]):
            _fetch(source, D, len(beta), i, not gathered[i])
            gathered[i] = 1
        top, best, widest = slopes[i], np.int32(0), np.int32(0)
        for k in range(n):
            drop = (top - slopes[k]) + fall_bar[k]
            drop = drop if drop > single(0) else single(0)
            gain = drop * drop / (D[i, k] if D[i, k] > single(LEAST_DISTANCE) else single(LEAST_DISTANCE))
            best = max(best, np.int32(single(gain).view(np.int32) & ~_LAST | (_LAST - k)))
            widest = max(widest, single(drop).view(np.int32))
        left = np.float64(np.int32(widest).view(np.float32))
        if not left > goal:
            return count, left
        j = int(_LAST - (best & _LAST))
        if not (gathered[j] and ready[active[j]]):
            _fetch(source, D, len(beta), j, not gathered[j])
            gathered[j] = 1
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        drop, bend = (top - slopes[j]) + fall_bar[j], max(D[i, j], single(LEAST_DISTANCE))
        step = min(overshoot * unit * np.float64(drop) / (2 * np.float64(bend)), rise, fall)
        if not step > 0:
            return count, left
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        for end in (i, j):
            rise_bar[end] = 0 if beta[end] < high[end] else -np.inf
            fall_bar[end] = 0 if beta[end] > low[end] else -np.inf
        length, best = single(step / unit), np.int32(-1)
        level = slopes[j] + length * (D[i, j] - D[j, j])
        for k in range(n):
            slopes[k] = (slopes[k] + length * (D[i, k] - D[j, k])) - level
            best = max(best, np.int32(single(slopes[k] + rise_bar[k]).view(np.int32) & ~_LAST | (_LAST - k)))
    return most, left

"""The working-set method's inner loops. Importing them loads Numba, so only large problems do.

A search for the best row is written as the maximum of whole numbers, which compilers vectorise: the leading
bits of a positive float, followed by the row's number.
"""

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Indices, Matrix, Vector
from svmqp.kernels.jit import compiled, widest_vectors

_ROW_BITS = (1 << 13) - 1  # so a working set has at most 8,192 rows


@compiled
def step_pairs(
    K: Matrix,
    beta: Vector,
    low: Vector,
    high: Vector,
    slopes: Vector,
    groups: NDArray[np.integer],
    tolerance: float,
    most: int,
) -> int:
    """See `subproblem.step_pairs`, of which this is the compiled twin."""
    widest_vectors()
    n, single = len(beta), np.float32
    turns, size = 1, 1e-300
    diagonal = np.empty(n, K.dtype)
    rise_bar, fall_bar = np.empty((3, n), single), np.empty((3, n), single)
    riser = np.empty(3, np.int64)  # of each group, a row that can rise and whose slope is near the highest
    for g in range(3):
        riser[g], level = 0, -np.inf
        for k in range(n):
            diagonal[k], size, turns = K[k, k], max(size, K[k, k]), max(turns, groups[k] + 1)
            rise_bar[g, k] = 0 if beta[k] < high[k] and groups[k] == g else -np.inf
            fall_bar[g, k] = 0 if beta[k] > low[k] and groups[k] == g else -np.inf
            if slopes[k] + rise_bar[g, k] > level:
                riser[g], level = k, slopes[k]
    per_size, per_tolerance = K.dtype.type(1 / size), 1e-6 / tolerance
    i, j, step, g, solved = 0, 0, 0.0, -1, 0
    for count in range(most):
        g, solved = g + 1 if g + 1 < turns else 0, solved + 1
        level = slopes[riser[g]] - step * (np.float64(K[i, riser[g]]) - np.float64(K[j, riser[g]]))
        best = np.int32(-1)
        for k in range(n):
            slopes[k] -= step * (np.float64(K[i, k]) - np.float64(K[j, k]))
            height = single(single((slopes[k] - level) * per_tolerance + 1e-9) + rise_bar[g, k])
            best = max(best, np.int32(height.view(np.int32) & ~_ROW_BITS | k))
        i, step, stuck = int(best & _ROW_BITS) if best >= 0 else 0, 0.0, best < 0
        top, own, best, widest = slopes[i], diagonal[i], np.int32(0), np.int32(0)
        for k in range(n):
            drop = single(single((top - slopes[k]) * per_tolerance) + fall_bar[g, k])
            drop = drop if drop > single(0) else single(0)
            curvature = single((own + diagonal[k] - K[i, k] - K[i, k]) * per_size)
            gain = single(drop * drop / (curvature if curvature > single(1e-14) else single(1e-14)))
            best = max(best, np.int32(gain.view(np.int32) & ~_ROW_BITS | k))
            widest = max(widest, single(drop).view(np.int32))
        if stuck or widest <= single(1e-6).view(np.int32):
            if solved == turns:
                return count
            continue
        j = int(best & _ROW_BITS)
        bend = max(np.float64(own) + diagonal[j] - 2.0 * K[i, j], 1e-14 * size)
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min((top - slopes[j]) / bend, rise, fall)
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        for k in (i, j):
            rise_bar[g, k] = 0 if beta[k] < high[k] else -np.inf
            fall_bar[g, k] = 0 if beta[k] > low[k] else -np.inf
        riser[g], solved = j, 0
    for k in range(n):
        slopes[k] -= step * (np.float64(K[i, k]) - np.float64(K[j, k]))
    return most


@compiled
def add_rows(table: Matrix, slots: Indices, weights: Vector, sums: Vector, start: int, stop: int) -> None:
    """sums[start:stop] += weights @ table[slots, start:stop], four rows at a time."""
    widest_vectors()
    whole = len(slots) - len(slots) % 4
    for r in range(0, whole, 4):
        a, b, c, d = slots[r], slots[r + 1], slots[r + 2], slots[r + 3]
        p, q, s, t = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for j in range(np.uint64(start), np.uint64(stop)):
            sums[j] += p * table[a, j] + q * table[b, j] + s * table[c, j] + t * table[d, j]
    for r in range(whole, len(slots)):
        a, p = slots[r], weights[r]
        for j in range(np.uint64(start), np.uint64(stop)):
            sums[j] += p * table[a, j]


@compiled
def gather(table: Matrix, slots: Indices, columns: Indices, block: Matrix, lines: Indices) -> None:
    """block[lines] = table[slots][:, columns], without the copy in between."""
    for r in range(len(slots)):
        slot, line = slots[r], lines[r]
        for j in range(len(columns)):
            block[line, j] = table[slot, np.uint64(columns[j])]

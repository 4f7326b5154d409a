"""The engine's inner loops: sequential minimal optimisation, and reading rows from its cache.

A search for the best row is written as the maximum of whole numbers, which compilers vectorise: the leading
bits of a positive float, followed by the row's number.
"""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.jit import compiled, widest_vectors

_ROW_BITS = (1 << 13) - 1  # so a working set has at most 8,192 rows


@compiled
def step_pairs(K: Any, beta: Any, low: Any, high: Any, kinks: Any, tolerance: float, most: int) -> int:
    """See `svmqp.engine.kernel.block.step_pairs`, of which this is the compiled twin."""
    widest_vectors()
    n, single = len(beta), np.float32
    diagonal, rise_bar, fall_bar = np.empty(n, K.dtype), np.empty(n, single), np.empty(n, single)
    size, level = 1e-300, -np.inf
    for k in range(n):
        diagonal[k], size = K[k, k], max(size, K[k, k])
        rise_bar[k] = 0 if beta[k] < high[k] else -np.inf
        fall_bar[k] = 0 if beta[k] > low[k] else -np.inf
        level = max(level, kinks[k] + rise_bar[k])
    per_size, per_tolerance = K.dtype.type(1 / size), 1e-6 / tolerance
    i, j, step = 0, 0, 0.0
    for count in range(most):
        best = np.int32(-1)
        for k in range(n):
            kinks[k] -= step * (np.float64(K[i, k]) - np.float64(K[j, k]))
            height = single(single((kinks[k] - level) * per_tolerance + 1e-9) + rise_bar[k])
            best = max(best, np.int32(height.view(np.int32) & ~_ROW_BITS | k))
        if best < 0:
            return count
        i = int(best & _ROW_BITS)
        top, own, best, widest = kinks[i], diagonal[i], np.int32(0), np.int32(0)
        for k in range(n):
            drop = single(single((top - kinks[k]) * per_tolerance) + fall_bar[k])
            drop = drop if drop > single(0) else single(0)
            curvature = single((own + diagonal[k] - K[i, k] - K[i, k]) * per_size)
            gain = single(drop * drop / (curvature if curvature > single(1e-14) else single(1e-14)))
            best = max(best, np.int32(gain.view(np.int32) & ~_ROW_BITS | k))
            widest = max(widest, single(drop).view(np.int32))
        if widest <= single(1e-6).view(np.int32):
            return count
        j = int(best & _ROW_BITS)
        bend = max(np.float64(own) + diagonal[j] - 2.0 * K[i, j], 1e-14 * size)
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min((top - kinks[j]) / bend, rise, fall)
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        for k in (i, j):
            rise_bar[k] = 0 if beta[k] < high[k] else -np.inf
            fall_bar[k] = 0 if beta[k] > low[k] else -np.inf
        level = kinks[j] - step * (np.float64(K[i, j]) - np.float64(K[j, j]))
    for k in range(n):
        kinks[k] -= step * (np.float64(K[i, k]) - np.float64(K[j, k]))
    return most


@compiled
def add_rows(table: Any, slots: Any, weights: Any, sums: Any, start: int, stop: int) -> None:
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
def gather(table: Any, slots: Any, columns: Any, block: Any, lines: Any) -> None:
    """block[lines] = table[slots][:, columns], without the copy in between."""
    for r in range(len(slots)):
        slot, line = slots[r], lines[r]
        for j in range(len(columns)):
            block[line, j] = table[slot, np.uint64(columns[j])]

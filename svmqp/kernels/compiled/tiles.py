"""Gaussian kernel values, a tile at a time, so that they are used while still in the processor's cache.

A tile has a row for each of a few *sources* and a column for each of a few *targets*. Points are scaled so
that a value is 2^(−‖x − z‖²). Each tile is either stored, or multiplied by weights and added to sums.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from svmqp.kernels.compiled.jit import compiled, compiled_sums, widest_vectors

NARROW = 80  # up to this many features, BLAS is faster on small tiles of transposed targets
_TAYLOR = [math.log(2) ** power / math.factorial(power) for power in range(13, -1, -1)]
_NEGLIGIBLE = -70.0  # an exponent this low needs no correct digits


def exp2(exponent: Any) -> Any:
    """2^min(exponent, 0), in the precision of its argument. Compiled code gets the version below."""
    return np.exp2(np.minimum(exponent, 0))


@overload(exp2, jit_options={"fastmath": {"contract"}})
def _exp2_without_branches(exponent):  # type: ignore[no-untyped-def]
    single = exponent == types.float32
    real, whole, bits, terms = (np.float32, np.int32, 23, 7) if single else (np.float64, np.int64, 52, 14)
    series = tuple(real(term) for term in _TAYLOR[-terms:])
    # The floor keeps later products clear of subnormal numbers, which are slow.
    zero, floor, shifter = real(0), real(-60 if single else -900), real(1.5 * 2**bits)

    def evaluate(exponent):  # type: ignore[no-untyped-def]
        exponent = exponent if exponent < zero else zero
        shifted = exponent + shifter  # its last bits are now the nearest whole number
        fraction = exponent - (shifted - shifter)
        value = series[0]
        for term in series[1:]:
            value = value * fraction + term
        scaled = whole(real(value).view(whole) + (real(shifted).view(whole) << bits)).view(real)
        return scaled if exponent > floor else zero

    return evaluate


@compiled_sums
def pack(X: Any, rows: Any, origin: Any, scale: float, as_sources: bool, packed: Any) -> None:
    """A source is (2z, −‖z‖², −1) and a target (x, 1, ‖x‖²), so that their product is the exponent."""
    widest_vectors()
    d, factor = X.shape[1], 2.0 if as_sources else 1.0
    for r in range(len(rows)):
        row, norm = rows[r], 0.0
        for k in range(d):
            value = (X[row, k] - origin[k]) * scale
            packed[r, k] = factor * value
            norm += value * value
        packed[r, d], packed[r, d + 1] = (-norm, -1.0) if as_sources else (1.0, norm)


@compiled
def dense_tiles(
    X: Any, targets: Any, Z: Any, sources: Any, packed: Any, geometry: Any, tile: Any, sink: Any, first: int
) -> None:
    origin, scale, far = geometry
    d, (height, width) = X.shape[1], tile.shape
    points, panel = np.zeros((width, d + 2), tile.dtype), np.empty((min(d, NARROW) + 2, width), tile.dtype)
    for start in range(0, len(targets), width):
        columns = targets[start : start + width]
        pack(X, columns, origin, scale, np.bool_(False), points)
        for k in range(d + 2 if d <= NARROW else 0):
            for j in range(width):
                panel[k, j] = points[j, k]
        for top in range(0, len(sources), height):
            rows = min(height, len(sources) - top)
            if d <= NARROW:
                np.dot(packed[top : top + rows], panel, tile[:rows])
            else:
                np.dot(packed[top : top + rows], points.T, tile[:rows])
            for r in range(rows):
                if -packed[top + r, d] > far:
                    doubt = -1e-4 * packed[top + r, d]
                    _redo_far(X, columns, points, Z[sources[top + r]], scale, far, doubt, tile[r])
            _deliver(tile, rows, len(columns), sink, top, first + start)


@compiled_sums
def _redo_far(
    X: Any, columns: Any, points: Any, z: Any, scale: float, far: float, doubt: float, row: Any
) -> None:
    """Between two points far from the origin the expansion cancels, so subtract them instead."""
    for j in range(len(columns)):
        if not row[j] < _NEGLIGIBLE - doubt and points[j, len(z) + 1] > far:
            column, distance = columns[j], 0.0
            for k in range(len(z)):
                difference = (X[column, k] - z[k]) * scale
                distance += difference * difference
            row[j] = -distance


@compiled
def sparse_tiles(
    X: Any, targets: Any, Z: Any, sources: Any, shape: Any, tile: Any, sink: Any, first: int
) -> None:
    """X and Z are (row starts, features, values, scaled squared norms)."""
    (starts, features, values, norms), (d, most_used, factor) = X, shape
    height, width = tile.shape
    # The panel has a line for each feature that the tile's targets use. Line 0 holds their norms.
    panel, line_of = np.zeros((most_used + 1, width), tile.dtype), np.zeros(d, np.uint32)
    lines, weights = np.zeros(most_used + 8, np.uint32), np.zeros(most_used + 8, tile.dtype)
    for start in range(0, len(targets), width):
        columns, used = targets[start : start + width], 0
        for j in range(len(columns)):
            panel[0, j] = -norms[columns[j]]
            for at in range(starts[columns[j]], starts[columns[j] + 1]):
                if line_of[features[at]] == 0:
                    used += 1
                    line_of[features[at]] = used
                panel[line_of[features[at]], j] = factor * values[at]
        for top in range(0, len(sources), height):
            rows = sources[top : top + height]
            _sparse_exponents(Z, rows, panel, line_of, lines, weights, tile)
            _deliver(tile, len(rows), len(columns), sink, top, first + start)
        for j in range(len(columns)):
            for at in range(starts[columns[j]], starts[columns[j] + 1]):
                panel[line_of[features[at]], j] = 0
        for column in columns:
            for at in range(starts[column], starts[column + 1]):
                line_of[features[at]] = 0


@compiled
def _sparse_exponents(
    Z: Any, rows: Any, panel: Any, line_of: Any, lines: Any, weights: Any, tile: Any
) -> None:
    widest_vectors()
    starts, features, values, norms = Z
    for r in range(len(rows)):
        count = np.uint64(0)
        for at in range(np.uint64(starts[rows[r]]), np.uint64(starts[rows[r] + 1])):
            line = line_of[np.uint64(features[at])]
            lines[count], weights[count] = line, values[at]
            count += np.uint64(line != 0)
        for at in range(count, count + np.uint64(4)):
            lines[at], weights[at] = 0, 0
        norm = tile.dtype.type(norms[rows[r]])
        for j in range(tile.shape[1]):
            tile[r, j] = panel[0, j] - norm
        # Four lines at a time, to read and write the tile less often.
        for at in range(0, np.int64(count), 4):
            a, b, c, e = lines[at], lines[at + 1], lines[at + 2], lines[at + 3]
            p, q, s, t = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
            for j in range(tile.shape[1]):
                tile[r, j] = (
                    tile[r, j] + p * panel[a, j] + q * panel[b, j] + s * panel[c, j] + t * panel[e, j]
                )


@compiled
def _deliver(tile: Any, rows: int, width: int, sink: Any, top: int, left: int) -> None:
    """Turn exponents into values. Store row r in `table[slots[r]]`, or add weights @ tile to `sums`."""
    widest_vectors()
    table, slots, weights, sums, partial = sink
    offset = np.uint64(left)
    if len(slots):
        for r in range(rows):
            slot = slots[top + r]
            for j in range(np.uint64(width)):
                table[slot, offset + j] = exp2(tile[r, j])
        return
    for line in range(len(sums) if top == 0 else 0):
        for j in range(tile.shape[1]):
            partial[line, j] = 0
    for r in range(rows):
        weight = weights[top + r]
        if len(sums) == 1:
            for j in range(tile.shape[1]):
                partial[0, j] += weight * exp2(tile[r, j])
        else:
            for j in range(tile.shape[1]):
                term = weight * exp2(tile[r, j])
                partial[0, j] += term
                partial[1, j] += abs(term)
    for line in range(len(sums)):
        for j in range(np.uint64(width)):
            # Kahan's summation: what the addition loses stays in `partial` for the next tile.
            before = sums[line, offset + j]
            after = before + partial[line, j]
            sums[line, offset + j] = after
            partial[line, j] -= after - before

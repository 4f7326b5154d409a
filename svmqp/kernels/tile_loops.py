"""Kernel values, a tile at a time, so that they are used while still in the processor's cache.

A tile has a row for each of a few *sources* and a column for each of a few *targets*. It first holds
t = 2⟨x, z⟩ − ‖x‖² − ‖z‖² for a Gaussian kernel, or t = ⟨x, z⟩ + c for a polynomial one, in points that are
scaled so that a value is 2^t or t^degree. The values are stored, or multiplied by weights and added to sums.
"""

import math
from typing import TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from svmqp.data.arrays import Array, Dense, Vector
from svmqp.kernels import gram
from svmqp.kernels.jit import BLOCK, block_product, compiled, compiled_exactly, compiled_sums, widest_vectors

# The origin and scale of the points; the ‖x‖² from which a point is far; the weight of ‖x‖² in t; and c.
Geometry: TypeAlias = tuple[Array, float, float, float, float]
Power: TypeAlias = tuple[bool, ...] | None  # the degree's binary digits, or None for 2^t
SparseRows: TypeAlias = tuple[Array, Array, Array, Array]  # starts, features, values, what t loses by the row
# A table and its slots to fill, or weights, their sums and room for partial ones; then the first column.
Sink: TypeAlias = tuple[Array, Array, Array, Array, Array, int]

NARROW = math.inf if BLOCK else 80  # features: beyond, BLAS is faster on large tiles that are not transposed
_TAYLOR = [math.log(2) ** power / math.factorial(power) for power in range(14)]
_NEGLIGIBLE = -70.0  # an exponent this low needs no correct digits
_RUN = 16  # terms that are added without compensation


def value_of(t: float, power: Power) -> float:
    """The kernel's value, in the precision of t. Compiled code gets one of the versions below."""
    return 2 ** min(t, 0) if power is None else t ** int("".join("01"[digit] for digit in power), 2)


@overload(value_of, jit_options={"fastmath": {"contract"}})
def _value_without_branches(t, power):  # type: ignore[no-untyped-def]
    single = t == types.float32
    real, whole, bits, terms = (np.float32, np.int32, 23, 8) if single else (np.float64, np.int64, 52, 14)
    pairs = tuple((real(_TAYLOR[k]), real(_TAYLOR[k + 1])) for k in range(terms - 2, 1, -2))
    slope = real(_TAYLOR[1])
    # The floor keeps later products clear of subnormal numbers, which are slow.
    zero, floor, shifter = real(0), real(-60 if single else -900), real(1.5 * 2**bits)

    def exp2(t, power):  # type: ignore[no-untyped-def]
        t = t if t < zero else zero
        shifted = t + shifter  # its last bits are now the nearest whole number
        fraction = t - (shifted - shifter)
        # Horner's rule on pairs of terms: half as many operations have to wait for each other.
        square, value = fraction * fraction, pairs[0][0] + pairs[0][1] * fraction
        for even, odd in pairs[1:]:
            value = value * square + (even + odd * fraction)
        value = real(1) + (value * square + slope * fraction)
        scaled = whole(real(value).view(whole) + (real(shifted).view(whole) << bits)).view(real)
        return scaled if t > floor else zero

    def by_squaring(t, power):  # type: ignore[no-untyped-def]
        value = real(1)
        for digit in power:
            value = value * value * (t if digit else real(1))
        return value

    return exp2 if power == types.none else by_squaring


def multiply(A: Array, points: Array, strips: Array, tile: Array) -> None:
    """A @ points.T, at the top of `tile`. Compiled code gets one of the versions below."""
    tile[: len(A)] = A @ points.T


@overload(multiply)
def _multiply_for_this_processor(A, points, strips, tile):  # type: ignore[no-untyped-def]
    def by_blas(A, points, strips, tile):  # type: ignore[no-untyped-def]
        if len(strips):
            np.dot(A, strips[0], tile[: len(A)])
        else:
            np.dot(A, points.T, tile[: len(A)])

    if BLOCK is None:
        return by_blas
    product, rows = block_product(BLOCK), BLOCK.rows

    def in_registers(A, points, strips, tile):  # type: ignore[no-untyped-def]
        for s in range(len(strips)):
            for r in range(0, len(A), rows):
                product(A, r, strips, s, tile, r)

    return in_registers


@compiled_sums
def pack(X: Array, rows: Array, geometry: Geometry, as_sources: bool | np.bool_, packed: Array) -> None:
    """A target is (x, 1, ‖x‖²), and a source (2z, −‖z‖², −1) or (z, c, 0), so that their product is t."""
    widest_vectors()
    origin, scale, _, weight, constant = geometry
    d, factor = X.shape[1], 1.0 + weight if as_sources else 1.0
    for r in range(len(rows)):
        row, norm = rows[r], 0.0
        for k in range(d):
            value = (X[row, k] - origin[k]) * scale
            packed[r, k] = factor * value
            norm += value * value
        packed[r, d], packed[r, d + 1] = (constant - weight * norm, -weight) if as_sources else (1.0, norm)


@compiled
def dense_tiles(
    X: Array,
    targets: Array,
    Z: Array,
    sources: Array,
    packed: Array,
    geometry: Geometry,
    power: Power,
    tile: Array,
    points: Array,
    strips: Array,
    sink: Sink,
) -> None:
    """`points` is room for a tile's targets, and `strips`, unless it is empty, for their transpose."""
    scale, far = geometry[1], geometry[2]
    d, (height, width) = X.shape[1], tile.shape
    for start in range(0, len(targets), width):
        columns = targets[start : start + width]
        pack(X, columns, geometry, np.bool_(False), points)
        for s in range(len(strips)):
            for k in range(d + 2):
                for j in range(strips.shape[2]):
                    strips[s, k, j] = points[np.uint64(s * strips.shape[2] + j), k]
        for top in range(0, len(sources), height):
            rows = min(height, len(sources) - top)
            multiply(packed[top : top + rows], points, strips, tile)
            for r in range(rows):
                if -packed[top + r, d] > far:
                    doubt = -1e-4 * packed[top + r, d]
                    _redo_far(X, columns, points, Z[sources[top + r]], scale, far, doubt, tile[r])
            _deliver(tile, rows, len(columns), power, sink, top, start)


@compiled_sums
def _redo_far(
    X: Array, columns: Array, points: Array, z: Array, scale: float, far: float, doubt: float, row: Array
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
    X: SparseRows,
    targets: Array,
    Z: SparseRows,
    sources: Array,
    shape: tuple[int, int, float],
    power: Power,
    tile: Array,
    sink: Sink,
) -> None:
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
            _sparse_products(Z, rows, panel, line_of, lines, weights, tile)
            _deliver(tile, len(rows), len(columns), power, sink, top, start)
        for j in range(len(columns)):
            for at in range(starts[columns[j]], starts[columns[j] + 1]):
                panel[line_of[features[at]], j] = 0
        for column in columns:
            for at in range(starts[column], starts[column + 1]):
                line_of[features[at]] = 0


@compiled
def _sparse_products(
    Z: SparseRows, rows: Array, panel: Array, line_of: Array, lines: Array, weights: Array, tile: Array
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
def _deliver(tile: Array, rows: int, width: int, power: Power, sink: Sink, top: int, left: int) -> None:
    """Turn t into values. Store row r in `table[slots[r]]`, or add weights @ tile to `sums`."""
    widest_vectors()
    table, slots, weights, sums, partial, first = sink
    offset = np.uint64(first + left)
    if len(slots):
        for r in range(rows):
            slot = slots[top + r]
            for j in range(np.uint64(width)):
                table[slot, offset + j] = value_of(tile[r, j], power)
        return
    for line in range(len(sums) if top == 0 else 0):
        for j in range(tile.shape[1]):
            partial[line, j] = 0
    for r in range(rows):
        weight = weights[top + r]
        if len(sums) == 1:
            for j in range(tile.shape[1]):
                partial[0, j] += weight * value_of(tile[r, j], power)
        else:
            for j in range(tile.shape[1]):
                term = weight * value_of(tile[r, j], power)
                partial[0, j] += term
                partial[1, j] += abs(term)
        if r == rows - 1 or (len(sums) > 1 and r % _RUN == _RUN - 1):
            for line in range(len(sums)):
                for j in range(np.uint64(width)):
                    # Kahan's summation: what the addition loses stays in `partial` for the next run.
                    before = sums[line, offset + j]
                    after = before + partial[line, j]
                    sums[line, offset + j] = after
                    partial[line, j] -= after - before


# For a stored Gaussian kernel matrix: its values, and single rows for a solver that needs only some.

_exp2 = compiled_exactly(gram.exp2)


@compiled_exactly
def exponentiate(t: Vector) -> None:
    """2^t, in place."""
    widest_vectors()
    for j in range(len(t)):
        clipped = 0.0 if t[j] > 0 else t[j]
        t[j] = _exp2(gram.LEAST_EXPONENT if clipped < gram.LEAST_EXPONENT else clipped)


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
        row[j] *= factor
    exponentiate(row[:n])

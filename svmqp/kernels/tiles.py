"""Large blocks of a Gaussian or polynomial kernel, and their products with a vector, on all cores."""

import math
from abc import ABC, abstractmethod
from itertools import chain, combinations_with_replacement, islice

import numpy as np
from numpy.typing import DTypeLike

from svmqp.data.arrays import (
    Array,
    Indices,
    Matrix,
    Vector,
    aligned_zeros,
    compressed_rows,
    is_sparse,
    product_in_runs,
    read_only,
    squared_norms,
)
from svmqp.kernels import tile_loops
from svmqp.kernels.jit import BLOCK
from svmqp.kernels.threads import run_each, share, team

_SOURCE_ENTRIES = 1 << 21  # of the sources' packed copy
_SIDE = 512  # at most, of a square of values that serve twice
_MIRRORED = 5.0  # nanoseconds for one value, from which storing it to use it twice pays
_MIRRORED_ROW = 12_000  # the same, for a whole row
_MOST_SINGLE = 1e6  # of γ‖x‖² between dense points, whose far pairs are computed apart


class Tiles(ABC):
    """k(z, x) between sources among the rows of Z and targets among those of X, both dense or both sparse.

    The two kernels differ in their `geometry` and `power`, which the module `tiles` explains.
    """

    def __init__(self, X: Matrix, Z: Matrix, geometry: tile_loops.Geometry, power: tile_loops.Power) -> None:
        self._sparse, self._features, self._square = is_sparse(X), X.shape[1], Z is X
        self._geometry, self._power = geometry, power
        if self._sparse:
            self._X_rows = self._compressed(X)
            self._Z_rows = self._X_rows if Z is X else self._compressed(Z)
            lengths = np.sort(np.diff(self._X_rows[0]))
            self._height, self._width = 16, _sparse_width(self._features, lengths.mean())
            self._most_used = min(self._features, max(int(lengths[-self._width :].sum()), 1))
            self.nanoseconds = 0.5 + 0.1 * lengths.mean()
        else:
            self._X = read_only(X)
            self._Z = self._X if Z is X else read_only(Z)
            self._height, self._width = (
                (8 * BLOCK.rows if BLOCK else 32, 128)
                if self._features <= tile_loops.NARROW
                else (256 if self._features < 400 else 512, 256)
            )
            speed = 2 if BLOCK and BLOCK.vector_bytes == 64 else 1
            self.nanoseconds = (1.2 + 0.04 * self._features) / speed

    @abstractmethod
    def suits_single(self) -> bool:
        """Whether single precision keeps about five digits of these values."""

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        """table[slots] = the values, in the table's precision."""
        for part in self._parts(len(sources)):
            self._run(sources[part], targets, table, slots[part], np.empty(0, table.dtype), np.empty((0, 0)))

    def sums(
        self, sources: Indices, weights: Vector, targets: Indices, dtype: DTypeLike, *, sizes: bool
    ) -> Matrix:
        """Σ weight · k for each target and, in a second row if `sizes`, Σ |weight · k|."""
        if not self._square or self.nanoseconds < _MIRRORED or dtype != np.float64:
            return self._sums(sources, weights, targets, dtype, sizes)
        both, as_source, as_target = np.intersect1d(sources, targets, return_indices=True)
        if len(both) * self.nanoseconds < _MIRRORED_ROW:
            return self._sums(sources, weights, targets, dtype, sizes)
        only_source = np.delete(np.arange(len(sources)), as_source)
        only_target = np.delete(np.arange(len(targets)), as_target)
        sums = np.empty((1 + sizes, len(targets)))
        sums[:, only_target] = self._sums(sources, weights, targets[only_target], dtype, sizes)
        sums[:, as_target] = self._sums(sources[only_source], weights[only_source], both, dtype, sizes)
        sums[:, as_target] += self._mirrored_sums(both, weights[as_source])[: 1 + sizes]
        return sums

    def _compressed(self, X: Matrix) -> tile_loops.SparseRows:
        _, scale, _, norm_weight, constant = self._geometry
        return (*compressed_rows(X), norm_weight * scale**2 * squared_norms(X) - constant / 2)

    def _mirrored_sums(self, rows: Indices, weights: Vector) -> Matrix:
        """Among rows that are both sources and targets, each value serves twice."""
        sums, parts = np.zeros((2, len(rows))), np.split(np.arange(len(rows)), range(_SIDE, len(rows), _SIDE))

        def both_ways(square: tuple[Indices, Indices]) -> list[tuple[Indices, Matrix]]:
            down, across = square
            K = np.empty((len(down), len(across)))
            self.fill(K, np.arange(len(down)), rows[down], rows[across])
            ways = [(across, weights[down], K), (down, weights[across], K.T)][: 1 if down is across else 2]
            values = [product_in_runs(own[None], block)[0] for _, own, block in ways]
            if self._power is not None:
                np.abs(K, out=K)
            return [
                (at, np.array([own, np.abs(w) @ block]))
                for own, (at, w, block) in zip(values, ways, strict=True)
            ]

        squares = combinations_with_replacement(parts, 2)
        with team():
            self.fill(sums[:0], rows[:0], rows[:1], rows[:0])  # any compiling happens in this thread
            while batch := list(islice(squares, 64)):
                for at, terms in chain.from_iterable(run_each(both_ways, batch)):
                    sums[:, at] += terms
        return sums

    def _sums(
        self, sources: Indices, weights: Vector, targets: Indices, dtype: DTypeLike, sizes: bool
    ) -> Matrix:
        sums = np.zeros((1 + sizes, len(targets)))
        # A power of two, which changes no digit, brings the weights into single precision's range.
        unit = math.ldexp(1.0, math.frexp(np.abs(weights).max(initial=0))[1] - 1)
        scaled, table = (weights / unit).astype(dtype), np.empty((0, 0), dtype)
        for part in self._parts(len(sources)):
            self._run(sources[part], targets, table, sources[:0], scaled[part], sums)
        return sums * unit

    def _parts(self, sources: int) -> list[slice]:
        step = 1 << 15 if self._sparse else min(max(_SOURCE_ENTRIES // self._features, 64), 1 << 15)
        return [slice(start, start + step) for start in range(0, sources, step)]

    def _room(self, dtype: np.dtype) -> tuple[Array, Array, Array]:
        """For one thread: a tile, its partial sums, and the strips of dense targets."""
        width, span = (
            self._width,
            BLOCK.vectors * BLOCK.vector_bytes // dtype.itemsize if BLOCK else self._width,
        )
        depth = 0 if self._sparse or self._features > tile_loops.NARROW else self._features + 2
        room = aligned_zeros(2 + self._height + depth, width, dtype)
        strips = room[2 + self._height :].reshape(width // span if depth else 0, depth, span)
        return room[2 : 2 + self._height], room[:2], strips

    def _run(
        self, sources: Indices, targets: Indices, table: Matrix, slots: Indices, weights: Array, sums: Matrix
    ) -> None:
        dtype, sources, targets = table.dtype, np.ascontiguousarray(sources), np.ascontiguousarray(targets)
        geometry, power = self._geometry, self._power
        if not self._sparse:
            packed = np.empty((len(sources), self._features + 2), dtype)
            tile_loops.pack(self._Z, sources, geometry, True, packed)

        def work(piece: slice) -> None:
            (tile, partial, strips), columns = self._room(dtype), targets[piece]
            sink = (table, slots, weights, sums, partial, piece.start)
            if self._sparse:
                shape = (self._features, self._most_used, (1 + geometry[3]) * geometry[1] ** 2)
                tile_loops.sparse_tiles(
                    self._X_rows, columns, self._Z_rows, sources, shape, power, tile, sink
                )
            else:
                points = np.zeros((self._width, self._features + 2), dtype)
                tile_loops.dense_tiles(
                    self._X, columns, self._Z, sources, packed, geometry, power, tile, points, strips, sink
                )

        cost = self.nanoseconds * dtype.itemsize / 8 * (len(sources) + 32) * len(targets)
        share(work, len(targets), self._width, cost)


class GaussianTiles(Tiles):
    """Dense pairs with γ‖x − the mean‖² above `far` on both sides are computed by subtraction."""

    def __init__(self, gamma: float, X: Matrix, Z: Matrix, far: float) -> None:
        origin = np.zeros(0) if is_sparse(Z) else Z.mean(axis=0)
        super().__init__(X, Z, (origin, math.sqrt(gamma / math.log(2)), far / math.log(2), 1.0, 0.0), None)

    def suits_single(self) -> bool:
        origin, scale, far, _, _ = self._geometry
        if self._sparse:
            return bool(self._X_rows[3].max() <= 3 * far and 1e-6 < scale < 1e6)
        return bool((max(self._X.max(), -self._X.min()) + np.abs(origin).max()) * scale <= _MOST_SINGLE)


class PolynomialTiles(Tiles):
    def __init__(self, degree: int, c: float, gamma: float, X: Matrix, Z: Matrix) -> None:
        origin = np.zeros(0 if is_sparse(X) else X.shape[1])
        digits = tuple(digit == "1" for digit in f"{degree:b}")
        super().__init__(X, Z, (origin, math.sqrt(gamma), math.inf, 0.0, c), digits)
        self._degree, self._c, self._gamma, self._points = degree, c, gamma, X

    def suits_single(self) -> bool:
        """The values must be within its range, and not differ from each other only in their last digits."""
        X = self._points
        lengths, mean = self._gamma * squared_norms(X), np.asarray(X.mean(axis=0)).ravel()
        variance = lengths.mean() - self._gamma * float(mean @ mean)
        typical, largest = np.median(lengths) + self._c, lengths.max() + self._c
        in_range = typical**self._degree > 1e-10 and largest**self._degree < 1e20
        return bool(in_range and variance > typical / 20 and self._degree <= 8 and 1e-12 < self._gamma < 1e12)


def _sparse_width(features: int, filled: float) -> int:
    """The most targets whose panel, a line for each feature that they use, stays in a core's own cache."""
    return next((width for width in (256, 128, 64) if min(features, width * filled) * width <= 1 << 18), 32)

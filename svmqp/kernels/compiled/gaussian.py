"""Large blocks of the Gaussian kernel, and their products with a vector, on all cores."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Matrix, Vector, squared_norms
from svmqp.kernels.compiled import tiles
from svmqp.kernels.compiled.layout import aligned_zeros, compressed_rows, read_only
from svmqp.kernels.compiled.threads import share

_SOURCE_ENTRIES = 1 << 21  # of the sources' packed copy
_MIRRORED = 15.0  # nanoseconds for one value, from which storing it to use it twice pays
_MOST_SINGLE = 1e6  # of γ‖x‖² between dense points, whose far pairs are computed apart


class GaussianTiles:
    """k(z, x) between sources among the rows of Z and targets among those of X, both dense or both sparse.

    Dense pairs with γ‖x − the mean‖² above `far` on both sides are computed by subtraction.
    """

    def __init__(self, gamma: float, X: Matrix, Z: Matrix, far: float) -> None:
        self._sparse, self._far = sparse.issparse(X), far
        self._features, squared_scale = X.shape[1], gamma / math.log(2)
        if self._sparse:
            self._X: Any = (*compressed_rows(X), squared_scale * squared_norms(X))
            self._Z = self._X if Z is X else (*compressed_rows(Z), squared_scale * squared_norms(Z))
            lengths = np.sort(np.diff(self._X[0]))
            self._height, self._width = 16, _sparse_width(self._features, lengths.mean())
            self._factor = 2 * squared_scale
            self._most_used = min(self._features, max(int(lengths[-self._width :].sum()), 1))
            self.nanoseconds = 0.5 + 0.1 * lengths.mean()
        else:
            self._X = read_only(X)
            self._Z = self._X if Z is X else read_only(Z)
            self._geometry = (Z.mean(axis=0), math.sqrt(squared_scale), far / math.log(2))
            self._height, self._width = (
                (32, 128) if self._features <= tiles.NARROW else (256 if self._features < 400 else 512, 256)
            )
            self.nanoseconds = 0.5 + 0.035 * self._features

    def suits_single(self) -> bool:
        """Whether single precision keeps about five digits of these values."""
        if self._sparse:
            return bool(self._X[3].max() <= 4 * self._far and 1e-12 < self._factor < 1e12)
        reach = max(self._X.max(), -self._X.min()) + np.abs(self._geometry[0]).max()
        return bool(reach * self._geometry[1] <= _MOST_SINGLE)

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        """table[slots] = the values, in the table's precision."""
        for part in self._parts(len(sources)):
            self._run(sources[part], targets, table, slots[part], np.empty(0, table.dtype), np.empty((0, 0)))

    def sums(self, sources: Indices, weights: Vector, targets: Indices, dtype: Any, *, sizes: bool) -> Matrix:
        """Σ weight · k for each target and, in a second row if `sizes`, Σ |weight| · k."""
        if self._X is not self._Z or self.nanoseconds < _MIRRORED or dtype != np.float64:
            return self._sums(sources, weights, targets, dtype, sizes)
        both, as_source, as_target = np.intersect1d(sources, targets, return_indices=True)
        only_source = np.delete(np.arange(len(sources)), as_source)
        only_target = np.delete(np.arange(len(targets)), as_target)
        sums = np.empty((1 + sizes, len(targets)))
        sums[:, only_target] = self._sums(sources, weights, targets[only_target], dtype, sizes)
        sums[:, as_target] = self._sums(sources[only_source], weights[only_source], both, dtype, sizes)
        sums[:, as_target] += self._mirrored_sums(both, weights[as_source])[: 1 + sizes]
        return sums

    def _mirrored_sums(self, rows: Indices, weights: Vector) -> Matrix:
        """Among rows that are both sources and targets, each value serves twice."""
        factors, sums = np.array([weights, np.abs(weights)]), np.zeros((2, len(rows)))
        table = np.empty((512, 2048))
        for top in range(0, len(rows), 512):
            strip = slice(top, top + 512)
            height = len(rows[strip])
            for left in range(top, len(rows), 2048):
                piece = slice(left, left + 2048)
                self.fill(table, np.arange(height), rows[strip], rows[piece])
                K, skip = table[:height, : len(rows[piece])], height if left == top else 0
                sums[:, piece] += factors[:, strip] @ K
                sums[:, strip] += factors[:, piece][:, skip:] @ K[:, skip:].T
        return sums

    def _sums(self, sources: Indices, weights: Vector, targets: Indices, dtype: Any, sizes: bool) -> Matrix:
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

    def _run(
        self, sources: Indices, targets: Indices, table: Matrix, slots: Indices, weights: Any, sums: Matrix
    ) -> None:
        dtype, sources, targets = table.dtype, np.ascontiguousarray(sources), np.ascontiguousarray(targets)
        if self._sparse:
            shape = (self._features, self._most_used, self._factor)
            loop, arguments = tiles.sparse_tiles, (self._Z, sources, shape)
        else:
            packed = np.empty((len(sources), self._features + 2), dtype)
            tiles.pack(self._Z, sources, *self._geometry[:2], True, packed)
            loop, arguments = tiles.dense_tiles, (self._Z, sources, packed, self._geometry)  # type: ignore[assignment]

        def work(piece: slice) -> None:
            tile = aligned_zeros(self._height, self._width, dtype)
            sink = (table, slots, weights, sums, aligned_zeros(2, self._width, dtype))
            loop(self._X, targets[piece], *arguments, tile, sink, piece.start)

        cost = self.nanoseconds * dtype.itemsize / 8 * (len(sources) + 32) * len(targets)
        share(work, len(targets), self._width, cost)


def _sparse_width(features: int, filled: float) -> int:
    """The most targets whose panel, a line for each feature that they use, stays in a core's own cache."""
    return next((width for width in (256, 128, 64) if min(features, width * filled) * width <= 1 << 18), 32)

"""Large blocks of the Gaussian kernel, and their products with a vector, on all cores."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.arrays import Indices, Matrix, Vector, squared_norms
from svmqp.compiled import tiles
from svmqp.compiled.threads import share

_SOURCE_ENTRIES = 1 << 21  # of the sources' packed copy
_MOST_SINGLE = 1e6  # of γ‖x‖² between dense points, whose far pairs are computed apart


class GaussianTiles:
    """k(z, x) between sources among the rows of Z and targets among those of X, both dense or both sparse.

    Dense pairs with γ‖x − the mean‖² above `far` on both sides are computed by subtraction.
    """

    def __init__(self, gamma: float, X: Matrix, Z: Matrix, far: float) -> None:
        self._sparse, self._gamma, self._far = sparse.issparse(X), gamma, far
        self._features, squared_scale = X.shape[1], gamma / math.log(2)
        if self._sparse:
            self._X: Any = _sparse_parts(X, squared_scale)
            self._Z = self._X if Z is X else _sparse_parts(Z, squared_scale)
            self._factor, self._longest = 2 * squared_scale, int(np.diff(X.indptr).max())
            self._width = 256 if self._longest <= 200 else 32
            self._height = 16
            self.nanoseconds = 0.5 + 0.07 * X.nnz / X.shape[0]
        else:
            self._X, self._Z = _read_only(X), _read_only(Z)
            self._geometry = (Z.mean(axis=0), math.sqrt(squared_scale), far / math.log(2))
            self._height, self._width = (32, 128) if self._features <= tiles.NARROW else (512, 256)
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
        dtype = table.dtype
        if self._sparse:
            shape = (self._features, min(self._features, self._width * self._longest), self._factor)
            loop, arguments = tiles.sparse_tiles, (self._Z, sources, shape)
        else:
            packed = np.empty((len(sources), self._features + 2), dtype)
            tiles.pack(self._Z, sources, *self._geometry[:2], True, packed)
            loop, arguments = tiles.dense_tiles, (self._Z, sources, packed, self._geometry)  # type: ignore[assignment]

        def work(piece: slice) -> None:
            tile = _aligned(self._height, self._width, dtype)
            sink = (table, slots, weights, sums, _aligned(2, self._width, dtype))
            loop(self._X, targets[piece], *arguments, tile, sink, piece.start)

        cost = self.nanoseconds * dtype.itemsize / 8 * (len(sources) + 32) * len(targets)
        share(work, len(targets), self._width, cost)


def _aligned(rows: int, columns: int, dtype: Any) -> Matrix:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(rows * columns + 16, dtype)
    skip = -room.__array_interface__["data"][0] % 64 // room.itemsize
    return room[skip : skip + rows * columns].reshape(rows, columns)


def _read_only(array: Any, dtype: Any = np.float64) -> Any:
    """Numba compiles once for each layout and writability, so give it only one."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _sparse_parts(X: Matrix, squared_scale: float) -> tuple[Any, ...]:
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index = np.int32 if X.shape[1] < 2**31 else np.int64
    parts = _read_only(X.indptr, np.int64), _read_only(X.indices, index), _read_only(X.data)
    return (*parts, squared_scale * squared_norms(X))

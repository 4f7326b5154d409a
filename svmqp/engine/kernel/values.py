"""Where kernel values come from: a square block for a working set, and products that update the slopes."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import BLOCK_ENTRIES, Indices, Matrix, Vector, is_sparse, row_blocks
from svmqp.kernels.base import CompiledKernel
from svmqp.kernels.formulas import Precomputed
from svmqp.kernels.space import LinearSpace, Space

if TYPE_CHECKING:
    from svmqp.kernels.compiled.blocks import Tiles


class KernelValues:
    """Values from `space.gram`, computed on demand. Only a block may have rows out of order."""

    dtype: type[np.floating] = np.float64
    nanoseconds = 20.0  # for one value

    def __init__(self, space: Space) -> None:
        self.space = space

    def block(self, rows: Indices) -> Matrix:
        block = np.empty((len(rows), len(rows)), self.dtype)
        self.fill(block, np.arange(len(rows)), rows, rows)
        return block

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        """table[slots] = K[sources, targets]"""
        for part, piece in _tiles(len(sources), len(targets)):
            table[slots[part], piece] = self.space.gram(sources[part], targets[piece])

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        """weights @ K[sources, targets]"""
        sums = np.zeros(len(targets))
        for part, piece in _tiles(len(sources), len(targets)):
            sums[piece] += weights[part] @ self.space.gram(sources[part], targets[piece])
        return sums

    def attend(self, rows: Indices) -> None:
        """Working sets will now come from these rows, which will be the targets of most products."""

    def expect(self, rows: Indices, urgency: Callable[[], Vector]) -> None:
        """These rows are needed now. `urgency` ranks all those attended to by how soon they will be."""

    def in_double(self) -> "KernelValues":
        """The same values in double precision."""
        return self


class _Stored(KernelValues):
    nanoseconds = 2.0

    def __init__(self, space: Space, K: Matrix) -> None:
        super().__init__(space)
        self._K = K

    def block(self, rows: Indices) -> Matrix:
        return np.ascontiguousarray(self._K[np.ix_(rows, rows)])

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        sums = np.zeros(len(self._K))
        for part in row_blocks(len(sources), 8 * len(self._K)):
            sums += weights[part] @ self._K[sources[part]]
        return sums[targets]


class _Features(KernelValues):
    """The linear kernel: a product goes through w, so no row of K is ever formed."""

    nanoseconds = 3.0

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._rows, self._attended = np.arange(0), space.X[:0]

    def block(self, rows: Indices) -> Matrix:
        points = self.space.X[rows]
        if not is_sparse(points):
            return points @ points.T
        # Well-filled columns make most of the work, and BLAS does it many times faster.
        filled = np.bincount(points.indices, minlength=points.shape[1]) > len(rows) / 16
        common, rare = points[:, filled].toarray(), points[:, ~filled]
        block = common @ common.T
        for part in row_blocks(len(rows), len(rows)):
            block[part] += (rare[part] @ rare.T).toarray()
        return block

    def attend(self, rows: Indices) -> None:
        if rows is not self._rows:
            X = self.space.X
            self._rows, self._attended = rows, X if len(rows) == X.shape[0] else X[rows]

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        X = self.space.X
        w = np.zeros(X.shape[1])
        for part in row_blocks(len(sources), 1 if is_sparse(X) else X.shape[1]):
            w += weights[part] @ X[sources[part]]
        return self._attended @ w if targets is self._rows else (X @ w)[targets]


class Tiled(KernelValues):
    """A Gaussian or polynomial kernel from compiled loops."""

    def __init__(self, space: Space, tiles: "Tiles", dtype: type[np.floating]) -> None:
        super().__init__(space)
        self._tiles, self.dtype, self.nanoseconds = tiles, dtype, tiles.nanoseconds

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        self._tiles.fill(table, slots, sources, targets)

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        return self._tiles.sums(sources, weights, targets, self.dtype, sizes=False)[0]

    def in_double(self) -> KernelValues:
        return Tiled(self.space, self._tiles, np.float64)


def values_of(space: Space, room: float, *, compiled: bool) -> KernelValues:
    """The fastest source, which may be in single precision. `room` is the bytes that it may store."""
    if not isinstance(space, LinearSpace) and space.constant:
        space = replace(space, constant=0.0)  # `hessian_of` adds it
    if not isinstance(space, LinearSpace) and isinstance(space.kernel, Precomputed):
        return _Stored(space, space.X)
    if not compiled and 8 * len(space) ** 2 <= room:
        return _Stored(space, space.gram())
    if isinstance(space, LinearSpace):
        return _Features(space)
    if compiled and isinstance(space.kernel, CompiledKernel):
        tiles = space.kernel.tiles(space.X, space.X)
        return Tiled(space, tiles, np.float32 if tiles.suits_single() else np.float64)
    return KernelValues(space)


def _tiles(sources: int, targets: int) -> list[tuple[slice, slice]]:
    height = min(max(sources, 1), 512)
    width = BLOCK_ENTRIES // 8 // height
    return [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, sources, height)
        for left in range(0, targets, width)
    ]

"""Where kernel values come from: a square block for a working set, and products that update the kinks."""

from typing import Any

import numpy as np
from scipy import sparse

from svmqp.arrays import BLOCK_ENTRIES, Indices, Matrix, Vector, row_blocks
from svmqp.engine.kernel.cache import RowCache
from svmqp.kernels import Gaussian, Precomputed
from svmqp.space import LinearSpace, Space

_DEAR = 4.0  # nanoseconds for one value, above which reading it from memory beats computing it again
_LEAST_CACHED_ROWS = 32


class Values:
    """Values from `space.gram`. Rows of ascending number are expected throughout."""

    single = False  # whether values are in single precision at present
    nanoseconds = 30.0  # for one value

    def __init__(self, space: Space, room: float) -> None:
        self.space, self.room = space, room
        self._cache: RowCache | None = None

    def block(self, rows: Indices) -> Matrix:
        if self._cache is not None and len(rows) <= self._cache.capacity:
            return self._cache.block(rows)
        block = np.empty((len(rows), len(rows)), self._dtype)
        self._fill(block, np.arange(len(rows)), rows, rows)
        return block

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        """Σ weight · k(source, target) for each target."""
        if self._cache is not None and targets is self._cache.columns:
            return self._cache.product(sources, weights)
        return self.fresh_product(sources, weights, targets)

    def fresh_product(
        self, sources: Indices, weights: Vector, targets: Indices, *, exact: bool = False
    ) -> Vector:
        sums = np.zeros(len(targets))
        for part, piece in _tiles(len(sources), len(targets)):
            sums[piece] += weights[part] @ self.space.gram(sources[part], targets[piece])
        return sums

    def attend(self, columns: Indices) -> None:
        """Working sets will now come from these rows."""
        if self.nanoseconds < _DEAR or (self._cache is not None and self._cache.columns is columns):
            return
        if self._cache is not None and np.array_equal(self._cache.columns, columns):
            self._cache.columns = columns
            return
        self._cache = None
        cache = RowCache(self._fill, len(self.space), columns, self.room, self._dtype)
        self._cache = cache if cache.capacity >= _LEAST_CACHED_ROWS else None

    @property
    def gains_by_shrinking(self) -> bool:
        """Shorter rows mean starting the cache again, which pays only once it has proved too small."""
        return self._cache is None or self._cache.overflowed

    def use_double(self) -> None:
        if self.single:
            self.single, self._cache = False, None

    @property
    def _dtype(self) -> Any:
        return np.float32 if self.single else np.float64

    def _fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        for part, piece in _tiles(len(sources), len(targets)):
            table[slots[part], piece] = self.space.gram(sources[part], targets[piece])


class _Stored(Values):
    nanoseconds = 1.0

    def __init__(self, space: Space, K: Matrix) -> None:
        super().__init__(space, 0)
        self._K = K

    def block(self, rows: Indices) -> Matrix:
        return self._K[np.ix_(rows, rows)]

    def fresh_product(
        self, sources: Indices, weights: Vector, targets: Indices, *, exact: bool = False
    ) -> Vector:
        parts = row_blocks(len(sources), 8 * len(self._K))
        return sum((weights[part] @ self._K[sources[part]] for part in parts), np.zeros(len(self._K)))[
            targets
        ]


class _Features(Values):
    """The linear kernel: a product goes through w, so no row of K is ever formed."""

    nanoseconds = 3.0

    def __init__(self, space: Space) -> None:
        super().__init__(space, 0)
        self._columns, self._attended = np.arange(0), space.X[:0]

    def attend(self, columns: Indices) -> None:
        if columns is not self._columns:
            X = self.space.X
            self._columns, self._attended = columns, X if len(columns) == X.shape[0] else X[columns]

    def fresh_product(
        self, sources: Indices, weights: Vector, targets: Indices, *, exact: bool = False
    ) -> Vector:
        X = self.space.X
        parts = row_blocks(len(sources), 1 if sparse.issparse(X) else X.shape[1])
        w = sum((weights[part] @ X[sources[part]] for part in parts), np.zeros(X.shape[1]))
        return self._attended @ w if targets is self._columns else (X @ w)[targets]


class _Tiled(Values):
    """The Gaussian kernel from compiled loops, in single precision for as long as that helps."""

    def __init__(self, space: Space, kernel: Gaussian, room: float) -> None:
        super().__init__(space, room)
        self._tiles = kernel._tiles(space.X, space.X)
        self.single, self.nanoseconds = self._tiles.suits_single(), self._tiles.nanoseconds

    def fresh_product(
        self, sources: Indices, weights: Vector, targets: Indices, *, exact: bool = False
    ) -> Vector:
        return self._tiles.sums(sources, weights, targets, np.float64 if exact else self._dtype, sizes=False)[
            0
        ]

    def _fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        self._tiles.fill(table, slots, sources, targets)


def values_of(space: Space, room: float, *, compiled: bool) -> Values:
    """`room` is the bytes that stored values may take."""
    if not isinstance(space, LinearSpace) and isinstance(space.kernel, Precomputed):
        return _Stored(space, space.X)
    if not compiled and 8 * len(space) ** 2 <= room:
        return _Stored(space, space.gram())
    if isinstance(space, LinearSpace):
        return _Features(space)
    if compiled and isinstance(space.kernel, Gaussian):
        return _Tiled(space, space.kernel, room)
    return Values(space, room if compiled else 0)


def _tiles(sources: int, targets: int) -> list[tuple[slice, slice]]:
    height = min(max(sources, 1), 512)
    width = BLOCK_ENTRIES // 4 // height
    return [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, sources, height)
        for left in range(0, targets, width)
    ]

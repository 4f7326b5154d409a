"""Where kernel values come from: a square block for a working set, and products that update the slopes."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import BLOCK_ENTRIES, Indices, Matrix, Vector, is_sparse, row_blocks
from svmqp.engine.subproblem import largest
from svmqp.kernels.formulas import CompiledKernel, Precomputed
from svmqp.kernels.space import SMALL_ROWS, CombinedSpace, LinearSpace, Space
from svmqp.kernels.threads import share
from svmqp.optimality.program import Program

if TYPE_CHECKING:
    from svmqp.kernels.tiles import Tiles


_DEAR = 4.0  # nanoseconds for one value, above which reading it from memory beats computing it again
_DEAR_IF_REUSED = 2.0  # the same, where storing it once serves many times
_LEAST_SHARE = 1 / 16  # a table that holds less of its matrix loses each row before it is wanted again
_BATCH = 64  # computing fewer rows at once costs nearly as much, as all the data must be read
_NARROW_SHARE = 0.25
_STRIP = 64  # rows: few enough to be still in the processor's cache when they are read again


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

    def reuse(self, count: int) -> None:
        """About this many rows will be needed again and again."""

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


class _Combined(KernelValues):
    """Between combinations of points, from the values between the points."""

    space: CombinedSpace

    def __init__(self, space: CombinedSpace, source: KernelValues) -> None:
        super().__init__(space)
        self._source, self.dtype, self.nanoseconds = source, source.dtype, source.nanoseconds

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        def between(rows: Indices, columns: Indices) -> Matrix:
            K = np.empty((len(rows), len(columns)), self.dtype)
            self._source.fill(K, np.arange(len(rows)), rows, columns)
            return K

        for part in row_blocks(len(sources), len(targets)):
            table[slots[part]] = self.space.gram(sources[part], targets, between)

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        rows, means, m = self.space.combinations, self.space.mean_values, len(self.space.points)
        weights, (points, _, mixing) = weights @ rows.mixing[sources], rows.atoms(targets)
        own = np.flatnonzero(weights[:m])
        sums = self._source.product(own, weights[own], points) + weights[m:] @ means[:, points]
        return mixing @ np.append(sums, means @ weights)

    def in_double(self) -> KernelValues:
        return self if self.dtype == np.float64 else _Combined(self.space, self._source.in_double())


def values_of(space: Space, room: float, *, compiled: bool) -> KernelValues:
    """The fastest source, which may be in single precision. `room` is the bytes that it may store."""
    if isinstance(space, CombinedSpace):
        return _Combined(space, values_of(space.points, room, compiled=compiled))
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


# The dual's matrix over multipliers, K[r(j), r(k)] + c + d_k [j = k], from kernel values between points.


def hessian_of(program: Program, values: KernelValues) -> KernelValues:
    """`values` are without the constant c, unless a column of the data holds it."""
    constant = program.space.constant - values.space.constant
    if program.points is None and program.diagonal_term is None and not constant:
        return values
    return _Hessian(program, values, constant)


class _Hessian(KernelValues):
    """A point's kernel values are computed and cached once, however many multipliers it has."""

    def __init__(self, program: Program, source: KernelValues, constant: float) -> None:
        super().__init__(program.space)
        self.dtype, self.nanoseconds = source.dtype, source.nanoseconds
        self._program, self._source, self._constant = program, source, constant
        self._rows = self._attended = np.arange(0)
        self._places: Indices | None = None

    def block(self, rows: Indices) -> Matrix:
        program = self._program
        block = self._source.block(rows if program.points is None else program.points[rows])
        if self._constant:
            block += self._constant
        if program.diagonal_term is not None:
            block.flat[:: len(rows) + 1] += program.diagonal_term[rows]
        return block

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        points, places = self._points(sources)
        merged = weights if places is None else np.bincount(places, weights, len(points)).astype(float)
        if not merged.all():
            points, merged = points[merged != 0], merged[merged != 0]
        wanted, places = (self._attended, self._places) if targets is self._rows else self._points(targets)
        sums = self._source.product(points, merged, wanted)
        sums = sums if places is None else sums[places]
        if self._constant:
            sums += self._constant * weights.sum()
        if self._program.diagonal_term is not None and len(targets):
            at = np.minimum(np.searchsorted(targets, sources), len(targets) - 1)
            own = targets[at] == sources
            sums[at[own]] += self._program.diagonal_term[sources[own]] * weights[own]
        return sums

    def attend(self, rows: Indices) -> None:
        if rows is not self._rows:
            self._rows, (self._attended, self._places) = rows, self._points(rows)
        self._source.attend(self._attended)

    def reuse(self, count: int) -> None:
        self._source.reuse(min(count, len(self.space)))

    def expect(self, rows: Indices, urgency: Callable[[], Vector]) -> None:
        def urgency_of_points() -> Vector:
            most = np.full(len(self._attended), -np.inf)
            np.maximum.at(most, np.asarray(self._places), urgency())
            return most

        self._source.expect(self._points(rows)[0], urgency if self._places is None else urgency_of_points)

    def in_double(self) -> KernelValues:
        if self.dtype == np.float64:
            return self
        return _Hessian(self._program, self._source.in_double(), self._constant)

    def _points(self, rows: Indices) -> tuple[Indices, Indices | None]:
        """The distinct points of these multipliers, ascending, and each multiplier's place among them."""
        if self._program.points is None:
            return rows, None
        points, places = self._program.points[rows], np.zeros(len(self.space), np.intp)
        places[points] = 1
        distinct = np.flatnonzero(places)
        places[distinct] = np.arange(len(distinct))
        return distinct, places[points]


class WholeProducts:
    """Products by all of K in double precision. Strips of its upper triangle are stored while room lasts."""

    def __init__(self, space: Space, room: float, out_of_time: Callable[[], bool]) -> None:
        every = np.arange(len(space))
        self.values = values_of(space, 0, compiled=len(space) > SMALL_ROWS).in_double()
        self._constant, self._strips, top = space.constant - self.values.space.constant, [], 0
        keeps = not isinstance(self.values, _Features | _Stored)
        while keeps and top < len(every) and not out_of_time():
            rows = every[top : top + _STRIP]
            if (room := room - 8 * len(rows) * (len(every) - top)) < 0:
                break
            self._strips.append(np.empty((len(rows), len(every) - top)))
            self.values.fill(self._strips[-1], rows - top, rows, every[top:])
            top += len(rows)
        self._rest = every[top:]
        self.values.attend(self._rest)
        computed = len(self._rest) ** 2 * self.values.nanoseconds if keeps else 0.0
        self.nanoseconds = computed + (len(every) ** 2 / 2 if keeps else 4.0 * space.X.size)  # for a product

    def times(self, weights: Vector) -> Vector:
        sums, rest = np.full(len(weights), self._constant * weights.sum()), self._rest
        for strip in self._strips:
            top = len(weights) - strip.shape[1]
            bottom = top + len(strip)
            sums[top:bottom] += strip @ weights[top:]
            sums[bottom:] += weights[top:bottom] @ strip[:, len(strip) :]
        if len(rest):
            sums[rest] += self.values.product(rest, weights[rest], rest)
        return sums

    def rows(self, rows: Indices) -> Matrix:
        table = np.empty((len(rows), len(self.values.space)))
        self.values.fill(table, np.arange(len(rows)), rows, np.arange(table.shape[1]))
        table += self._constant
        return table


# The cache keeps values that were dear to compute, within a bounded memory. Using it loads Numba.


def cached(values: KernelValues, room: float) -> KernelValues:
    is_dear = values.nanoseconds > (_DEAR_IF_REUSED if isinstance(values, Tiled) else _DEAR)
    return _Cached(values, room) if is_dear else values


class _RowTable(KernelValues):
    """Rows of K over `columns`, taken from `source`. The row that was used longest ago makes way."""

    def __init__(self, source: KernelValues, columns: Indices, room: float) -> None:
        super().__init__(source.space)
        self.columns, self.dtype, self._source = columns, source.dtype, source
        self.capacity = int(min(room // (len(columns) * np.dtype(self.dtype).itemsize), len(columns)))
        self.overflowed = False
        self._table = np.empty((self.capacity, len(columns)), self.dtype)  # takes memory only once written
        self._slot_of, self._row_in = np.full(len(source.space), -1), np.full(self.capacity, -1)
        self._last_used, self._clock = np.arange(self.capacity) - self.capacity, 0

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        if len(sources) > self.capacity:
            self._source.fill(table, slots, sources, targets)
        else:
            self._copy(self._slots(sources), np.searchsorted(self.columns, targets), table, slots)

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        sums = np.zeros(len(self.columns))
        for start in range(0, len(sources), self.capacity):
            part = slice(start, start + self.capacity)
            self._add(self._slots(sources[part]), weights[part], sums)
        return sums if targets is self.columns else sums[np.searchsorted(self.columns, targets)]

    def count_missing(self, rows: Indices) -> int:
        return int(np.count_nonzero(self._slot_of[rows] < 0))

    def fetch(self, rows: Indices, candidates: Indices, urgency: Callable[[], Vector]) -> None:
        """If only a few of `rows` are missing, make up a batch with the most urgent missing candidates."""
        missing = self.count_missing(rows)
        if 0 < missing < _BATCH and not self.overflowed and self.capacity > len(rows) + _BATCH:
            absent = np.flatnonzero(self._slot_of[candidates] < 0)
            self._slots(np.union1d(rows, candidates[absent[largest(urgency()[absent], _BATCH - missing)]]))

    def _copy(self, slots: Indices, places: Indices, table: Matrix, lines: Indices) -> None:
        from svmqp.engine.loops import gather

        def work(piece: slice) -> None:
            gather(self._table, slots[piece], places, table, lines[piece])

        share(work, len(slots), 1, 2.0 * len(slots) * len(places))

    def _add(self, slots: Indices, weights: Vector, sums: Vector) -> None:
        from svmqp.engine.loops import add_rows

        def work(piece: slice) -> None:
            add_rows(self._table, slots, weights, sums, piece.start, piece.stop)

        share(work, len(sums), 1024, 0.1 * self._table.itemsize * len(slots) * len(sums))

    def _slots(self, rows: Indices) -> Indices:
        self._clock += 1
        slots = self._slot_of[rows]
        self._last_used[slots[slots >= 0]] = self._clock
        missing = np.unique(rows[slots < 0])
        if missing.size:
            spare = np.sort(np.argpartition(self._last_used, len(missing) - 1)[: len(missing)])
            evicted = self._row_in[spare]
            self._slot_of[evicted[evicted >= 0]], self._row_in[spare] = -1, -1
            self.overflowed |= bool((evicted >= 0).any())
            self._source.fill(self._table, spare, missing, self.columns)
            self._row_in[spare], self._slot_of[missing], self._last_used[spare] = missing, spare, self._clock
        return self._slot_of[rows]


class _Cached(KernelValues):
    """A wide table of whole rows, and a narrow one over the rows attended to, which is filled from it.

    Values that are cheap get no table until rows that fit in it are to be reused. Once the wide table has
    overflowed it saves little, so the next narrow table takes its memory.
    """

    def __init__(self, source: KernelValues, room: float) -> None:
        super().__init__(source.space)
        self.dtype, self.nanoseconds = source.dtype, source.nanoseconds
        self._source, self._room, self._rows = source, room, np.arange(len(source.space))
        self._wide = self._narrow = source
        self._waits = True
        if self.nanoseconds > _DEAR:
            self.reuse(0)

    def reuse(self, count: int) -> None:
        room = (1 - _NARROW_SHARE) * self._room
        if self._waits and count * len(self.space) * np.dtype(self.dtype).itemsize <= room:
            self._waits = False
            self._wide = self._narrow = _table(self._source, self._rows, room)

    def attend(self, rows: Indices) -> None:
        if self._waits or rows is self._rows:
            return
        self._rows, self._narrow = rows, self._wide
        if isinstance(self._wide, _RowTable) and len(rows) == len(self.space):
            return
        if isinstance(self._wide, _RowTable) and self._wide.overflowed:
            self._wide = self._narrow = self._source
        room = self._room if self._wide is self._source else _NARROW_SHARE * self._room
        self._narrow = _table(self._wide, rows, room)

    def expect(self, rows: Indices, urgency: Callable[[], Vector]) -> None:
        table = self._wide if isinstance(self._wide, _RowTable) else self._narrow
        if isinstance(table, _RowTable):
            table.fetch(rows, self._rows, urgency)

    def fill(self, table: Matrix, slots: Indices, sources: Indices, targets: Indices) -> None:
        """Only for working sets, which lie among the rows attended to."""
        new = self._wide.count_missing(sources) if isinstance(self._wide, _RowTable) else 0
        # Many new rows will not move, and then their whole rows are never needed.
        direct = new > len(sources) / 5 and len(self.space) > 8 * len(sources)
        (self._source if direct else self._narrow).fill(table, slots, sources, targets)

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        return (self._narrow if targets is self._rows else self._wide).product(sources, weights, targets)

    def in_double(self) -> KernelValues:
        return self if self.dtype == np.float64 else self._source.in_double()


def _table(source: KernelValues, columns: Indices, room: float) -> KernelValues:
    table = _RowTable(source, columns, room)
    return table if table.capacity >= _LEAST_SHARE * len(columns) else source

"""Kernel values that were dear to compute, kept within a bounded memory. This loads Numba."""

from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector
from svmqp.engine.compiled.pairs import add_rows, gather
from svmqp.engine.kernel.selection import largest
from svmqp.engine.kernel.values import KernelValues, Tiled
from svmqp.kernels.compiled.threads import share

_DEAR = 4.0  # nanoseconds for one value, above which reading it from memory beats computing it again
_DEAR_IF_REUSED = 2.0  # the same, where storing it once serves many times
_LEAST_SHARE = 1 / 16  # a table that holds less of its matrix loses each row before it is wanted again
_BATCH = 64  # computing fewer rows at once costs nearly as much, as all the data must be read
_NARROW_SHARE = 0.25


def cached(values: KernelValues, room: float) -> KernelValues:
    return _Cached(values, room) if values.nanoseconds > _DEAR else values


def cached_for_reuse(values: KernelValues, room: float) -> KernelValues:
    """Gaussian values too cheap for `cached` are kept after all, if none would have to make way."""
    if not isinstance(values, Tiled):
        return values
    fits = np.dtype(values.dtype).itemsize * len(values.space) ** 2 <= (1 - _NARROW_SHARE) * room
    return _Cached(values, room) if fits and values.nanoseconds > _DEAR_IF_REUSED else values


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
        def work(piece: slice) -> None:
            gather(self._table, slots[piece], places, table, lines[piece])

        share(work, len(slots), 1, 2.0 * len(slots) * len(places))

    def _add(self, slots: Indices, weights: Vector, sums: Vector) -> None:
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

    Once the wide table has overflowed it saves little, so the next narrow table takes its memory.
    """

    def __init__(self, source: KernelValues, room: float) -> None:
        super().__init__(source.space)
        self.dtype, self.nanoseconds = source.dtype, source.nanoseconds
        self._source, self._room, self._rows = source, room, np.arange(len(source.space))
        self._wide = self._narrow = _table(source, self._rows, (1 - _NARROW_SHARE) * room)

    def attend(self, rows: Indices) -> None:
        if rows is self._rows:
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

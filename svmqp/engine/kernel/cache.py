"""Kernel rows that were dear to compute, in a table of bounded size."""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp.arrays import Indices, Matrix, Vector

Fill = Callable[[Matrix, Indices, Indices, Indices], None]  # table[slots] = K[sources, targets]


class RowCache:
    """Rows of K over `columns`. The row that was used longest ago makes way."""

    def __init__(self, fill: Fill, rows: int, columns: Indices, room: float, dtype: Any) -> None:
        self.columns, self._fill = columns, fill
        self.capacity = int(min(room // (len(columns) * np.dtype(dtype).itemsize), len(columns)))
        self.overflowed = False
        self._table = np.empty((self.capacity, len(columns)), dtype)  # takes memory only as it is written
        self._slot_of = np.full(rows, -1)
        self._row_in = np.full(self.capacity, -1)
        self._last_used = np.arange(self.capacity) - self.capacity
        self._clock = 0

    def block(self, rows: Indices) -> Matrix:
        from svmqp.compiled.pairs import gather
        from svmqp.compiled.threads import share

        slots, places = self._slots(rows), np.searchsorted(self.columns, rows)
        block = np.empty((len(rows), len(rows)), self._table.dtype)
        share(
            lambda part: gather(self._table, slots[part], places, block[part]), len(rows), 1, 4 * block.size
        )
        return block

    def product(self, rows: Indices, weights: Vector) -> Vector:
        sums = np.zeros(len(self.columns))
        for start in range(0, len(rows), self.capacity):
            part = slice(start, start + self.capacity)
            self._add(self._slots(rows[part]), weights[part], sums)
        return sums

    def _add(self, slots: Indices, weights: Vector, sums: Vector) -> None:
        from svmqp.compiled.pairs import add_rows
        from svmqp.compiled.threads import share

        cost = 0.1 * self._table.itemsize * len(slots) * len(sums)
        share(
            lambda part: add_rows(self._table, slots, weights, sums, part.start, part.stop),
            len(sums),
            2048,
            cost,
        )

    def _slots(self, rows: Indices) -> Indices:
        self._clock += 1
        slots = self._slot_of[rows]
        self._last_used[slots[slots >= 0]] = self._clock
        missing = rows[slots < 0]
        if missing.size:
            spare = np.sort(np.argpartition(self._last_used, len(missing) - 1)[: len(missing)])
            evicted = self._row_in[spare]
            self._slot_of[evicted[evicted >= 0]], self._row_in[spare] = -1, -1
            self.overflowed |= bool((evicted >= 0).any())
            self._fill(self._table, spare, missing, self.columns)
            self._row_in[spare], self._slot_of[missing], self._last_used[spare] = missing, spare, self._clock
        return self._slot_of[rows]

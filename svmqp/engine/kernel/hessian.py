"""The dual's matrix over multipliers, K[r(j), r(k)] + c + d_k [j = k], from kernel values between points."""

from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector
from svmqp.engine.kernel.values import KernelValues
from svmqp.optimality.program import Program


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

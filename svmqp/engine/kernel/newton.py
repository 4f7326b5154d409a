"""Newton's method on the free rows of a working set, which no conditioning slows down."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from svmqp.data.arrays import EPS, Indices, Matrix, Vector, row_blocks
from svmqp.engine.kernel.part import Part
from svmqp.kernels.space import Rows
from svmqp.optimality.finish import Equalities

_BATCH = 32
_MOST_PINS = 1024


def newton_nanoseconds(rows: int) -> float:
    return 3e5 + 3e3 * rows + 10.0 * rows**2 + 0.008 * rows**3


def newton_step(K: Matrix, part: Part, out_of_time: Callable[[], bool]) -> None:
    """Maximise over the free rows, pinning each that meets a bound on the way. Never lowers the dual."""
    free = part.free()
    face = part.take(free)
    equalities = Equalities(face.group_of)
    if len(free) <= len(equalities):
        return
    slopes = equalities.project(face.slopes)
    factor = _factor(K, free)
    if factor is None:
        return
    _walk(face, _Directions(factor, slopes, equalities), len(free) - len(equalities), out_of_time)
    for members in equalities.members:
        _restore_sum(face, members, face.beta - part.beta[free])
    change = np.zeros(len(part))
    change[free] = face.beta - part.beta[free]
    effect = K @ change
    if change[free] @ (slopes - effect[free] / 2) > 0:
        part.beta[free] = face.beta
        part.slopes[:] -= effect


def _factor(K: Matrix, free: Indices) -> Matrix | None:
    """Cholesky's factor, with a ridge so small that a flat direction runs on to the next bound."""
    size = np.diag(K)[free].max()
    for ridge in (16 * EPS * np.sqrt(len(free)), 1e-11, 1e-8, 1e-5):
        block = np.empty((len(free), len(free)), K.dtype)
        for rows in row_blocks(len(free), 32 * len(K)):  # several times faster than one fancy index
            K[free[rows]].take(free, axis=1, out=block[rows], mode="clip")
        block.flat[:: len(free) + 1] += ridge * size
        factor, failed = linalg.lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return factor
        del block, factor
    return None


class _Directions:
    """The way to the optimum as rows get pinned. Each pin is a rank-one change to the inverse of K."""

    def __init__(self, factor: Matrix, slopes: Vector, equalities: Equalities) -> None:
        self._factor, self._columns = factor, dict[int, Vector]()
        sides = np.zeros((len(slopes), 1 + len(equalities)))
        sides[:, 0] = slopes
        for column, members in enumerate(equalities.members, 1):
            sides[members, column] = 1
        self.direction, *across = self._solve(sides).T
        self._changes, self._pins = np.empty((min(len(slopes), _MOST_PINS), len(slopes))), 0
        for solved, members in zip(across, equalities.members, strict=True):
            changes = self._changes[: self._pins]
            solved -= changes[:, members].sum(axis=1) @ changes
            self._fix(solved, solved[members].sum(), self.direction[members].sum())

    def pin(self, row: int, reach: Vector) -> bool:
        """`reach` tells which rows will probably be next. False when no more can be pinned."""
        if row not in self._columns:
            soon = np.union1d(np.argsort(reach)[:_BATCH], [row])
            units = np.zeros((len(reach), len(soon)), order="F")
            units[soon, np.arange(len(soon))] = 1
            self._columns = dict(zip(soon.tolist(), self._solve(units).T, strict=True))
        changes = self._changes[: self._pins]
        column = self._columns[row] - changes[:, row] @ changes
        return self._fix(column, column[row], self.direction[row])

    def _fix(self, column: Vector, pivot: float, excess: float) -> bool:
        if not pivot > 0 or self._pins == len(self._changes):
            return False
        self.direction = self.direction - column * (excess / pivot)
        self._changes[self._pins] = column / np.sqrt(pivot)
        self._pins += 1
        return True

    def _solve(self, right: Matrix) -> Matrix:
        return linalg.lapack.dpotrs(self._factor, right, lower=True)[0]


def _walk(face: Part, directions: _Directions, freedom: int, out_of_time: Callable[[], bool]) -> None:
    moving = np.ones(len(face), bool)
    for _ in range(freedom):
        step = directions.direction * moving
        bound = np.where(step > 0, face.high, face.low)
        with np.errstate(over="ignore"):
            reach = np.divide(bound - face.beta, step, out=np.full(len(face), np.inf), where=step != 0)
        row = int(reach.argmin())
        length = min(max(reach[row], 0.0), 1.0)
        face.beta[:] += length * step
        if length == 1:
            break
        face.beta[row], moving[row] = bound[row], False
        directions.direction *= 1 - length
        if out_of_time() or not directions.pin(row, reach):
            break
    np.clip(face.beta, face.low, face.high, out=face.beta)


def _restore_sum(face: Part, members: Rows, change: Vector) -> None:
    """Rounding lets a group's Σβ drift. Take the drift back from its free rows, or else from the step."""
    beta, low, high, change = (vector[members] for vector in (face.beta, face.low, face.high, change))
    drift, room = change.sum(), np.minimum(beta - low, high - beta)
    room = np.where(np.isinf(room), np.abs(beta), room)
    if room.sum() <= abs(drift) and abs(drift) > 8 * EPS * np.abs(change).sum():
        room = np.where(change * drift > 0, np.abs(change), 0)
    if room.sum() >= abs(drift) > 0:
        face.beta[members] = np.clip(beta - drift * (room / room.sum()), low, high)

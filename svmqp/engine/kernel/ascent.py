"""Raising the dual one working set at a time, on ever fewer rows as the others settle."""

import math

import numpy as np

from svmqp.arrays import EPS, Indices, Vector
from svmqp.engine.control import Control
from svmqp.engine.kernel import selection
from svmqp.engine.kernel.block import BlockSolver
from svmqp.engine.kernel.newton import newton_nanoseconds
from svmqp.engine.kernel.part import Part, Standing
from svmqp.engine.kernel.values import Values
from svmqp.optimality.program import Program

_SET_ROWS = 512  # its matrix stays in a core's own cache
_MOST_SET_ROWS = 4608  # factoring more would keep Ctrl-C waiting
_FAR_GAP = 0.05
_KEEP = 0.25
_INNER = 0.05
_MOST = 4.0
_MARGIN = 0.2
_SHRINK = 0.6
_STAGE = 30.0
_SWITCH = 2.0
_FRAC = 4
_BALL = 0.3


class Ascent:
    """`room` is the bytes that the matrices of a working set may take."""

    def __init__(
        self, program: Program, values: Values, solver: BlockSolver, control: Control, room: float
    ) -> None:
        self.values, self.solver, self.control = values, solver, control
        self.stalled = False
        self._linear, self._floor = program.signs * program.target, program.gap_floor
        self._lengths = np.sqrt(np.maximum(program.space.diagonal, 1e-200))
        self._noise = EPS * float(self._lengths.max()) ** 2 / 16
        self._most_rows = int(min(max(math.sqrt(room / 20), 16), _MOST_SET_ROWS))
        self._set_rows = min(_SET_ROWS, self._most_rows)
        self._patience = 100 + 40 * len(program) // self._set_rows
        self._newton = not solver.compiled  # whether working sets take every free row, for Newton's method
        self._struggling = False  # whether pairs failed to solve the last working set
        self._random = np.random.default_rng(0)
        self._value = self._mass = 0.0  # the dual's value, and Σα
        self._best, self._idle = math.inf, 0  # the least gap, and the steps since
        self._milestone, self._spent = math.inf, 0.0  # the gap at the last digit gained, and the work since

    def run(self, whole: Part, goal: float) -> None:
        """Until the estimated gap is `goal`, progress stalls, or a limit is reached."""
        self._value = float(whole.beta @ (self._linear + whole.kinks)) / 2
        self._mass = float(np.abs(whole.beta).sum())
        self.stalled, self._best, self._idle = False, math.inf, 0
        self._ascend(whole, goal)

    def standing(self, part: Part) -> tuple[Standing, float]:
        """With the estimated relative gap."""
        standing = part.standing(self._mass)
        return standing, standing.relative_gap(self._value, self._floor)

    def _ascend(self, part: Part, goal: float) -> None:
        recent, may_shrink = np.arange(0), len(part) > 2 * self._set_rows
        while not (self.stalled or self.control.stopped_by):
            standing, gap = self.standing(part)
            if gap <= goal or standing.spread <= self._mass * self._noise:
                return
            active = selection.unsettled(standing, _MARGIN * standing.spread) if may_shrink else part.rows
            if len(active) < _SHRINK * len(part):
                steps = self.control.iterations
                self._ascend_on(part, active, max(goal / 2, min(gap, 1) / _STAGE))
                recent, may_shrink = np.arange(0), self.control.iterations > steps
            elif self.control.proceed(min(gap, 1.0)):
                self._take_stock(standing, gap)
                self.values.attend(part.rows)
                places = self._working_set(part, standing, gap, recent)
                self.values.expect(part.rows[places], standing.violations)
                recent = self._step(part, places, standing.spread * goal / gap)
                may_shrink = len(part) > 2 * self._set_rows

    def _ascend_on(self, part: Part, active: Indices, goal: float) -> None:
        """Work on the active rows alone, then bring the others up to date in one product."""
        inner = part.take(active)
        self._ascend(inner, goal)
        change = inner.beta - part.beta[active]
        part.beta[active], part.kinks[active] = inner.beta, inner.kinks
        moved, others = np.flatnonzero(change), np.delete(np.arange(len(part)), active)
        if not self.control.stopped_by:
            part.kinks[others] -= self.values.product(inner.rows[moved], change[moved], part.rows[others])

    def _working_set(self, part: Part, standing: Standing, gap: float, recent: Indices) -> Indices:
        free = standing.free
        size = self._most_rows if self._newton else int(np.clip(len(free) // _FRAC, _SET_ROWS, 2 * _SET_ROWS))
        size = min(size, self._most_rows)
        if len(part) <= self._set_rows:
            return np.arange(len(part))
        if self._newton and self._holds(free):
            fresh = min(self._set_rows, size - len(free))
            if gap > _FAR_GAP:
                return selection.scattered(standing, free, fresh, self._random)
            return selection.worst(standing, free, fresh)
        if gap < _BALL and len(free) > size // 2:
            seed = part.rows[free[[np.abs(part.kinks[free] - standing.offset).argmax()]]]
            products = self.values.product(seed, np.ones(1), part.rows)
            cosines = products / self._lengths[seed] / self._lengths[part.rows]
            if (places := selection.neighbourhood(standing, cosines, size)) is not None:
                return places
        if gap > _FAR_GAP:
            return selection.scattered(standing, recent, size - len(recent), self._random)
        kept = free if len(free) <= size // 2 else recent
        return selection.worst(standing, kept, size - len(kept))

    def _holds(self, free: Indices) -> bool:
        return self._most_rows - len(free) >= self._set_rows // 4

    def _step(self, part: Part, places: Indices, enough: float) -> Indices:
        """Solve a working set, to a spread no finer than `enough` needs. Returns rows to keep in the next."""
        block = part.take(places)
        K, spread = self.values.block(block.rows), block.standing(0).spread
        least = max(self._mass * self._noise, enough / 4, 1e-200)
        if self._newton:
            self.solver.pairs_and_newton(K, block, max(spread / 100, least))
        else:
            steps = self.solver.pairs(K, block, max(_INNER * spread, least), int(_MOST * len(block)))
            self._struggling = steps >= _MOST * len(block)
            self._spent += steps * self.solver.step_nanoseconds(len(block)) + 4 * K.size
        change = block.beta - part.beta[places]
        self._apply(part, places, block, change)
        free = block.free()
        return places[free[np.argsort(-np.abs(change[free]), kind="stable")[: int(_KEEP * self._set_rows)]]]

    def _apply(self, part: Part, places: Indices, block: Part, change: Vector) -> None:
        moved = np.flatnonzero(change)
        self._idle += 0 if moved.size else self._patience // 3
        self._value += float(change @ (part.kinks[places] + block.kinks)) / 2
        self._mass += float(np.abs(block.beta).sum() - np.abs(part.beta[places]).sum())
        part.beta[places] = block.beta
        part.kinks[:] -= self.values.product(block.rows[moved], change[moved], part.rows)
        self._spent += len(moved) * len(part) * min(self.values.nanoseconds, 2) / 4

    def _take_stock(self, standing: Standing, gap: float) -> None:
        """Count the steps without progress, and turn to Newton once the digits to come would cost more."""
        # Newton's method has no slow final approach, so there a pause means that rounding has the last word.
        pause = self._patience // 12 if self._newton and gap < 1e-5 and self._holds(standing.free) else 1
        self._best, self._idle = (gap, 0) if gap < 0.9 * self._best else (self._best, self._idle + pause)
        if gap < self._milestone / 10 or (gap > 1 and not self._struggling):
            self._milestone, self._spent = gap, 0.0
        rows = min(len(standing.free) + self._set_rows, self._most_rows)
        price = newton_nanoseconds(rows) + rows * rows * self.values.nanoseconds
        digits = math.log10(min(gap, 1) / self.control.tol)
        dearer = (gap < _FAR_GAP or self._struggling) and digits * self._spent > _SWITCH * price
        if not self._newton and (dearer or self._idle > self._patience // 2):
            self._newton, self._idle, self.values = True, 0, self.values.in_double()
        self.stalled = self._idle > self._patience

"""Raising the dual one working set at a time, on ever fewer rows as the others settle."""

import math

import numpy as np

from svmqp.arrays import EPS, Indices, Vector
from svmqp.engine.control import Control
from svmqp.engine.kernel.block import BlockSolver
from svmqp.engine.kernel.newton import newton_nanoseconds
from svmqp.engine.kernel.part import Part, Standing, unsettled, working_set
from svmqp.engine.kernel.values import Values
from svmqp.optimality.program import Program

_SET_ROWS = 512
_KEEP = 0.5
_INNER = 0.1
_MOST = 4.0
_MARGIN = 0.2
_SHRINK = 0.6
_STAGE = 30.0
_SWITCH = 2.0
_MOST_SET_ROWS = 4608  # factoring more would keep Ctrl-C waiting


class Ascent:
    def __init__(
        self, program: Program, values: Values, solver: BlockSolver, control: Control, room: float
    ) -> None:
        """`room` is the bytes that a working set's matrices may take."""
        self.values, self.solver, self.control = values, solver, control
        self._linear, self._floor = program.signs * program.target, program.gap_floor
        self._reach = math.sqrt(max(program.space.diagonal.max(), 0))
        self._most_rows = int(min(max(math.sqrt(room / 24), 16), _MOST_SET_ROWS))
        self._set_rows = min(_SET_ROWS, self._most_rows)
        self._patience = 100 + 40 * len(program) // self._set_rows
        self.newton = not solver.compiled  # whether working sets hold every free row, for Newton's method
        self.stalled = False
        self._value = self._mass = self._noise = self._spent = 0.0
        self._best = self._milestone = math.inf
        self._idle = 0

    def run(self, whole: Part, goal: float) -> None:
        """Until the estimated gap is `goal`, progress stalls, or a limit is reached."""
        self._value = float(whole.beta @ (self._linear + whole.kinks)) / 2
        self._mass = float(np.abs(whole.beta).sum())
        self._best = self._milestone = math.inf
        self.stalled, self._idle = False, 0
        self._ascend(whole, goal)

    def standing(self, part: Part) -> tuple[Standing, float]:
        standing = part.standing(self._mass)
        return standing, standing.gap / (max(abs(self._value), self._floor) or 1e-300)

    def _ascend(self, part: Part, goal: float) -> None:
        recent, shrink = np.arange(0), True
        while True:
            standing, gap = self.standing(part)
            self.stalled |= self._idle > self._patience
            if (
                gap <= goal
                or standing.spread <= self._rounding(part)
                or self.stalled
                or self.control.stopped_by
            ):
                return
            if shrink and len(part) > 2 * self._set_rows and self.values.gains_by_shrinking:
                active = unsettled(standing, _MARGIN * standing.spread)
                if len(active) < _SHRINK * len(part):
                    steps = self.control.iterations
                    self._ascend_on(part, active, max(goal / 2, min(gap, 1) / _STAGE))
                    recent, shrink = np.arange(0), self.control.iterations > steps
                    continue
            if not self.control.proceed(gap / (1 + gap) if gap < math.inf else 1.0):
                return
            self._take_stock(standing, gap)
            recent, shrink = self._step(part, standing, recent, standing.spread * goal / gap), True

    def _ascend_on(self, part: Part, active: Indices, goal: float) -> None:
        """Work on the active rows alone, then bring the others up to date in one product."""
        inner = part.take(active)
        self._ascend(inner, goal)
        change = inner.beta - part.beta[active]
        part.beta[active], part.kinks[active] = inner.beta, inner.kinks
        moved, others = np.flatnonzero(change), np.delete(np.arange(len(part)), active)
        part.kinks[others] -= self.values.fresh_product(inner.rows[moved], change[moved], part.rows[others])

    def _step(self, part: Part, standing: Standing, recent: Indices, enough: float) -> Indices:
        """Solve one working set. Returns the rows worth keeping in the next."""
        self.values.attend(part.rows)
        spare = self._most_rows - len(standing.free)
        newton = self.newton and spare >= self._set_rows // 4
        if len(part) <= self._set_rows:
            places = np.arange(len(part))
        elif newton:
            places = working_set(standing, standing.free, min(self._set_rows, spare))
        else:
            places = working_set(
                standing, recent, (self._most_rows if self.newton else self._set_rows) - len(recent)
            )
        block = part.take(places)
        K, spread = self.values.block(block.rows), block.standing(0).spread
        least = max(self._rounding(part), enough / 4)
        if self.newton:
            self.solver.pairs_and_newton(K, block, max(spread / 100, least))
        else:
            steps = self.solver.pairs(K, block, max(_INNER * spread, least), int(_MOST * len(block)))
            self._spent += steps * self.solver.step_nanoseconds(len(block)) + 5e5
        change = block.beta - part.beta[places]
        self._apply(part, places, block, change)
        fresh = np.setdiff1d(block.free(), np.searchsorted(places, recent), assume_unique=True)
        return places[fresh[np.argsort(-np.abs(change[fresh]), kind="stable")[: int(_KEEP * self._set_rows)]]]

    def _apply(self, part: Part, places: Indices, block: Part, change: Vector) -> None:
        moved = np.flatnonzero(change)
        self._idle += 0 if moved.size else self._patience // 3
        self._value += float(change @ (part.kinks[places] + block.kinks)) / 2
        self._mass += float(np.abs(block.beta).sum() - np.abs(part.beta[places]).sum())
        part.beta[places] = block.beta
        part.kinks[:] -= self.values.product(block.rows[moved], change[moved], part.rows)
        self._spent += len(moved) * len(part) * min(self.values.nanoseconds, 2) / 4

    def _take_stock(self, standing: Standing, gap: float) -> None:
        """Count the steps without progress, and turn to Newton once a digit costs more than it would."""
        self._best, self._idle = (gap, 0) if gap < 0.9 * self._best else (self._best, self._idle + 1)
        if gap < self._milestone / 10:
            self._milestone, self._spent = gap, 0.0
        rows = min(len(standing.free) + self._set_rows, self._most_rows)
        price = newton_nanoseconds(rows) + rows * rows * self.values.nanoseconds
        if not self.newton and (
            (self._spent > _SWITCH * price and gap < 0.1) or self._idle > self._patience // 2
        ):
            self.newton, self._idle = True, 0
            self.values.use_double()

    def _rounding(self, part: Part) -> float:
        """A spread that cannot be told from none."""
        return EPS * max(self._mass * self._reach**2 / 16, 1e-100)

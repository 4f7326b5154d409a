"""Raising the dual one working set at a time, on ever fewer rows as the others settle."""

import math

import numpy as np

from svmqp.data.arrays import EPS, Indices, Vector
from svmqp.engine.control import Control
from svmqp.engine.kernel import selection
from svmqp.engine.kernel.block import BlockSolver
from svmqp.engine.kernel.newton import newton_nanoseconds
from svmqp.engine.kernel.part import Part, Standing
from svmqp.engine.kernel.progress import FAR_GAP, Progress
from svmqp.engine.kernel.values import KernelValues
from svmqp.optimality.program import Program

_SET_ROWS = 512  # its matrix stays in a core's own cache
_MOST_SET_ROWS = 4608  # factoring more would keep Ctrl-C waiting
_BYTES_PER_ENTRY = 24  # of a working set: its matrix, Newton's factor, and the changes to that
_LOCAL_GAP = 0.3  # below this, neighbourhoods make better working sets than the worst rows do
_PAIRS_PER_ROW = 4
_WHOLE_ROWS = 3000  # so many are solved at once, if the loss is smooth and most of them are free
_SINGLE_REACH = 1e4  # single precision errs by about a hundredth of a change over this
_FEW_ROWS = 200


class Ascent:
    """`room` is the bytes that the matrices of a working set may take."""

    def __init__(
        self, program: Program, values: KernelValues, solver: BlockSolver, control: Control, room: float
    ) -> None:
        self.values, self.solver, self.control = values, solver, control
        self._linear, self._floor = program.signs * program.linear_term, program.gap_floor
        self._lengths = np.sqrt(np.maximum(program.at_multipliers(program.space.diagonal), 1e-200))
        # α grows without end if the primal is infeasible, as when a hard margin's classes meet.
        unit = np.abs(program.linear_term).max()
        self._most_noise = 1e-4 * unit if unit and program.may_diverge else math.inf
        self._moves_margin = program.has_hinge_loss and (program.has_unit_margin or program.sums_bound_alpha)
        self._smooth = program.has_smooth_loss
        self._most_rows = int(min(max(math.sqrt(room / _BYTES_PER_ENTRY), 16), _MOST_SET_ROWS))
        self._set_rows = min(_SET_ROWS, self._most_rows)
        self._violation = math.inf  # before the latest step
        self._random = np.random.default_rng(0)
        self._value = self._mass = self._reach = 0.0  # the dual's value, Σ α_i, and Σ α_i ‖φ(x_i)‖
        self.progress = Progress(
            control.tol, 100 + 40 * len(program) // self._set_rows, newton=not solver.compiled
        )

    def run(self, whole: Part, goal: float) -> None:
        """Until the estimated gap is `goal`, progress stalls, or a limit is reached."""
        self._value = float(whole.beta @ (self._linear + whole.slopes)) / 2
        self._mass = float(np.abs(whole.beta).sum())
        self._reach = float(np.abs(whole.beta) @ self._lengths)
        self.progress.restart()
        self._ascend(whole, goal)

    def standing(self, part: Part) -> Standing:
        return part.standing(self._mass, moves_margin=self._moves_margin)

    @property
    def _noise(self) -> float:
        """A violation that rounding error hides."""
        return EPS / 16 * self._reach * (self._reach / self._mass) if self._mass > 0 else 0.0

    def _ascend(self, part: Part, goal: float) -> None:
        recent, large = np.arange(0), len(part) > 2 * self._set_rows
        may_shrink = large
        while not (self.progress.stalled or self.control.stopped_by):
            standing = self.standing(part)
            gap = standing.relative_gap(self._value, self._floor)
            if not (gap > goal and standing.violation > self._noise and self._noise < self._most_noise):
                return
            active = selection.unsettled(standing, standing.violation / 5) if may_shrink else part.rows
            if len(active) < 0.6 * len(part):
                # Each new set of active rows costs a factor, or a copy from the cache.
                dear = self.progress.newton or self.values.nanoseconds > 10
                steps, stride = self.control.iterations, 1000 if dear and gap < FAR_GAP else 30
                self._ascend_on(part, active, max(goal / 2, min(gap, 1) / stride))
                recent, may_shrink = np.arange(0), self.control.iterations > steps
            elif self.control.proceed(min(gap, 1.0)):
                self._violation = standing.violation
                self._take_stock(part, standing, gap)
                places = self._working_set(part, standing, gap, recent)
                self.values.expect(part.rows[places], standing.violations)
                recent, may_shrink = self._step(part, places, gap, goal), large

    def _ascend_on(self, part: Part, active: Indices, goal: float) -> None:
        """Work on the active rows alone, then bring the others up to date in one product."""
        inner = part.take(active)
        self._ascend(inner, goal)
        change = inner.beta - part.beta[active]
        part.beta[active], part.slopes[active] = inner.beta, inner.slopes
        others = np.delete(np.arange(len(part)), active)
        if not self.control.stopped_by:
            part.slopes[others] -= self._effect(inner.rows, change, part.rows[others])

    def _take_stock(self, part: Part, standing: Standing, gap: float) -> None:
        rows = min(len(standing.free) + self._set_rows, self._most_rows, len(part))
        price = newton_nanoseconds(min(len(standing.free), rows)) + rows * rows * self.values.nanoseconds
        self.progress.note(gap, price, all_free_fit=self._holds(standing.free))
        if self.progress.newton:
            self.values = self.values.in_double()
        self.values.attend(part.rows)

    def _holds(self, free: Indices) -> bool:
        return self._most_rows - len(free) >= self._set_rows // 4

    def _working_set(self, part: Part, standing: Standing, gap: float, recent: Indices) -> Indices:
        free, most = standing.free, self._most_rows
        # Where most rows are free, each working set would undo much of the last one's work.
        crowded = self._smooth and 2 * len(free) > len(part)
        if len(part) <= min(_WHOLE_ROWS if crowded else 2 * self._set_rows, most):
            return np.arange(len(part))
        size = min(
            most if self.progress.newton else int(np.clip(len(free) // 4, _SET_ROWS, 2 * _SET_ROWS)), most
        )
        if self.progress.newton and self._holds(free):
            kept, size = free, min(len(free) + self._set_rows, most)
        elif len(free) <= size // 2:
            kept = recent if gap > FAR_GAP else free
        elif gap < _LOCAL_GAP and (near := self._neighbourhood(part, standing, size)) is not None:
            return near
        else:
            kept = recent
        if gap > FAR_GAP:
            return selection.scattered(standing, kept, size - len(kept), self._random)
        return selection.worst(standing, kept, size - len(kept))

    def _neighbourhood(self, part: Part, standing: Standing, size: int) -> Indices | None:
        free = standing.free
        worst = part.rows[free[[np.abs(standing.rising[free] - standing.offset).argmax()]]]
        products = self.values.product(worst, np.ones(1), part.rows)
        return selection.neighbourhood(
            standing, products / self._lengths[worst] / self._lengths[part.rows], size
        )

    def _step(self, part: Part, places: Indices, gap: float, goal: float) -> Indices:
        """Solve a working set, no more finely than `goal` needs. Returns rows to keep in the next."""
        block = part.take(places)
        K, violation = self.values.block(block.rows), block.standing(0).violation
        # Accuracy is wasted on rows that the others will disturb.
        final = len(block) == len(part) and gap < FAR_GAP
        share = 1 / (100 if self.progress.newton else 20) / (100 if final else 1)
        # Under a smooth loss the gap falls as the square of the violations.
        needed = math.sqrt(min(goal, self.control.tol) / gap) / 3 if self._smooth else goal / gap / 4
        tolerance = max(violation * max(share, needed), self._noise, 1e-200)
        if self.progress.newton:
            self.solver.pairs_and_newton(K, block, tolerance)
        else:
            most = _PAIRS_PER_ROW * len(block) * (3 if len(block) > 2 * _SET_ROWS else 1)
            steps = self.solver.pairs(K, block, tolerance, most)
            self.progress.struggling = steps == most
            self.progress.spent += steps * self.solver.step_nanoseconds(len(block)) + 4 * K.size
        change = block.beta - part.beta[places]
        self._apply(part, places, block, change)
        free = block.free()
        return places[free[selection.largest(np.abs(change[free]), self._set_rows // 4)]]

    def _apply(self, part: Part, places: Indices, block: Part, change: Vector) -> None:
        moved = np.flatnonzero(change)
        if not moved.size:
            self.progress.note_no_change()
        self._value += float(change @ (part.slopes[places] + block.slopes)) / 2
        growth = np.abs(block.beta) - np.abs(part.beta[places])
        self._mass += float(growth.sum())
        self._reach += float(growth @ self._lengths[block.rows])
        part.beta[places] = block.beta
        if len(block) == len(part) > _SET_ROWS:
            part.slopes[:] = block.slopes
        else:
            part.slopes[:] -= self._effect(block.rows, change, part.rows)
        self.progress.spent += len(moved) * len(part) * min(self.values.nanoseconds, 2) / 4

    def _effect(self, rows: Indices, change: Vector, targets: Indices) -> Vector:
        """On the targets' slopes. Equal points can swap all their α at any stage, and single precision would
        turn that into errors larger than the violations that are left."""
        large = np.abs(change) * self._lengths[rows] ** 2 > _SINGLE_REACH * self._violation
        if self.values.dtype == np.float64 or np.count_nonzero(large) > _FEW_ROWS:
            large[:] = False
        small = ~large & (change != 0)
        effect = self.values.product(rows[small], change[small], targets)
        if large.any():
            effect += self.values.in_double().product(rows[large], change[large], targets)
        return effect

"""The working-set method: for kernels, and for the linear kernel with many features.

`solve` finds a starting point, an `Ascent` solves one small `Subproblem` after another, and a certificate
says whether to go on.
"""

import math
from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import EPS, Indices, Vector, is_sparse, seeded_rows
from svmqp.engine.control import Control, answer_without_w
from svmqp.engine.kernel_values import KernelValues, cached, hessian_of, values_of
from svmqp.engine.small_fits import solve_small
from svmqp.engine.subproblem import (
    BlockSolver,
    Subproblem,
    Violations,
    largest,
    neighbourhood,
    newton_nanoseconds,
    scattered,
    unsettled,
    worst_violators,
)
from svmqp.kernels import Gaussian
from svmqp.kernels.space import SMALL_ROWS, KernelSpace, LinearSpace
from svmqp.kernels.threads import team_if
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.finish import polish
from svmqp.optimality.program import Program

FAR_GAP = 0.05  # above this the free rows are still being found
_NEWTON_STEPS = 3  # about as many as finish a problem
_LAST_DIGITS = 1e-5

_SET_ROWS = 512  # its matrix stays in a core's own cache
_MOST_SET_ROWS = 4608  # factoring more would keep Ctrl-C waiting
_BYTES_PER_ENTRY = 24  # of a working set: its matrix, Newton's factor, and the changes to that
_LOCAL_GAP = 0.3  # below this, neighbourhoods make better working sets than the worst rows do
_PAIRS_PER_ROW = 4
_WHOLE_ROWS = 3000  # so many are solved at once, if the loss is smooth and most of them are free
_SINGLE_REACH = 1e4  # single precision errs by about a hundredth of a change over this
_FEW_ROWS = 200
_NEAR = 1e-3  # of the slopes' spread: a row this close to the margin gets an exact slope

_ALWAYS_POLISHED_ROWS = 300
_SINGLE_GAP = 3e-5  # about as far as slopes from single precision can be trusted
_ROUNDS = 6
_MEGABYTE = 2**20
CACHE_SHARE = 0.7  # of cache_mb; the rest is for the matrices of a working set

_SAMPLE = 128
_WIDE = 64  # features, above which a value is dear
_MOST_STORED = 5500  # points: the steps on a larger matrix spend their time waiting for memory


@dataclass(frozen=True, eq=False)
class Anchor:
    """A β whose scores are known in double precision: the last one certified on these multipliers."""

    beta: Vector
    scores: Vector  # of the points


@dataclass
class _Memory:
    """What one solve leaves to the next in the same space."""

    program: Program
    values: KernelValues
    anchor: Anchor | None = None


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    if (trivial := answer_without_w(program, control.tol)) is not None:
        return trivial
    compiled = len(program) > SMALL_ROWS
    with team_if(compiled):
        is_whole = compiled and start is None and _needs_most_rows(program)
        if is_whole and (answer := solve_small(program, control, _MOST_STORED)) is not None:
            control.iterations += answer.rounds
            return answer.point
        memory = _recall(program, control, compiled)
        room = (1 - CACHE_SHARE) * control.cache_mb * _MEGABYTE
        hessian = hessian_of(program, memory.values)
        ascent = Ascent(program, hessian, BlockSolver(compiled, control.out_of_time), control, room)
        whole = _starting_point(program, hessian, memory.anchor, start)
        if compiled and isinstance(program.space, LinearSpace):
            from svmqp.engine.coordinates import sweep_coordinates

            sweep_coordinates(program, whole, control, control.tol / 4)
        return _finished(program, _KernelRounds(program, whole, ascent, memory).run(), control)


def _needs_most_rows(program: Program) -> bool:
    """Whether the values are dear, and most points of a sample become support vectors.

    One symmetric product then gives the whole matrix sooner than working sets would get their rows.
    """
    space, m = program.space, len(program.space)
    if not (isinstance(space, KernelSpace) and isinstance(space.kernel, Gaussian)) or is_sparse(space.X):
        return False
    if m > _MOST_STORED or space.X.shape[1] <= _WIDE or any(program.sums):
        return False
    rows = np.flatnonzero(np.isin(program.at_multipliers(np.arange(m)), seeded_rows(m, _SAMPLE)))
    part = _subproblem(program, np.zeros(len(program)), program.signs * program.linear_term).take(rows)
    K = hessian_of(program, KernelValues(space)).block(rows)
    BlockSolver(False, bool).pairs(K, part, max(part.violations(0).worst / 5, 1e-200), _SAMPLE)
    return bool(np.count_nonzero(part.beta) > 0.85 * _SAMPLE)


def _recall(program: Program, control: Control, compiled: bool) -> _Memory:
    room = CACHE_SHARE * control.cache_mb * _MEGABYTE
    memory = control.memory
    if not (isinstance(memory, _Memory) and memory.program.space is program.space):
        control.memory = memory = None  # frees the old cache first
    again = memory is not None
    if memory is None:
        values = values_of(program.space, room, compiled=compiled)
        control.memory = memory = _Memory(program, cached(values, room) if compiled else values)
    elif not np.array_equal(np.asarray(memory.program.points), np.asarray(program.points)):
        memory.program, memory.anchor = program, None
    # A path returns to the same rows often. So does a loss with a square, which leaves many of them free.
    if again or program.diagonal_term is not None:
        memory.values.reuse(len(program.space))
    return memory


def _starting_point(
    program: Program, hessian: KernelValues, anchor: Anchor | None, start: Vector | None
) -> Subproblem:
    beta = cold_start(program, hessian) if start is None else program.signs * start
    return _subproblem(program, beta, slopes_of(program, hessian, beta, np.arange(len(program)), anchor))


def _subproblem(program: Program, beta: Vector, slopes: Vector) -> Subproblem:
    rows, groups = np.arange(len(program)), program.groups if program.sums else program.group_of
    return Subproblem(rows, beta, program.low, program.high, slopes, groups, program.diagonal_term)


def cold_start(program: Program, hessian: KernelValues) -> Vector:
    """β as near to 0 as its bounds allow. What an equality then lacks goes to the steepest rows."""
    low, high, every = program.low, program.high, np.arange(len(program))
    beta = np.clip(np.zeros(len(program)), low, high)
    groups = [every[members] for members in program.members]
    missing = [wanted - beta[rows].sum() for wanted, rows in zip(program.sums, groups, strict=True)]
    if not any(missing):
        return beta
    slopes = program.signs * program.linear_term
    for rows, amount in zip(groups, missing, strict=True):
        # An equal share for every row would be dense, but a sample shows where it would put w.
        sample = rows[seeded_rows(len(rows), _SAMPLE)]
        slopes = slopes - hessian.product(sample, np.full(len(sample), amount / max(len(sample), 1)), every)
    for rows, amount in zip(groups, missing, strict=True):
        order = rows[np.argsort(-np.sign(amount) * slopes[rows], kind="stable")]
        bound = high[order] if amount > 0 else low[order]
        room = np.minimum(np.abs(bound - beta[order]), abs(amount))
        step = np.clip(abs(amount) - (np.cumsum(room) - room), 0, room)
        beta[order] = np.clip(beta[order] + np.sign(amount) * step, low[order], high[order])
    return beta


def slopes_of(
    program: Program, hessian: KernelValues, beta: Vector, rows: Indices, anchor: Anchor | None
) -> Vector:
    """Computed anew. Along a path the α at their penalty grow by one factor, so `anchor` covers them."""
    slopes = (program.signs * program.linear_term)[rows]
    if anchor is not None:
        shared = np.flatnonzero((np.abs(beta) == program.upper) & (anchor.beta != 0))
        factor = float(np.median(beta[shared] / anchor.beta[shared])) if shared.size else 1.0
        rest = beta - factor * anchor.beta
        rest[np.abs(rest) <= 4 * EPS * np.abs(beta)] = 0
        if np.count_nonzero(rest) < np.count_nonzero(beta) and abs(factor) < 100:
            known = program.at_multipliers(anchor.scores)
            if program.diagonal_term is not None:
                known = known + program.diagonal_term * anchor.beta
            slopes, beta = slopes - factor * known[rows], rest
    support = np.flatnonzero(beta)
    return slopes - hessian.product(support, beta[support], rows)


class _KernelRounds:
    """Ascend and certify. A certificate that falls short has fresh scores to go on from."""

    def __init__(self, program: Program, whole: Subproblem, ascent: "Ascent", memory: _Memory) -> None:
        self.program, self.whole, self.ascent, self.memory = program, whole, ascent, memory
        self.control = ascent.control

    def run(self) -> Certified:
        ascent, tol, best = self.ascent, self.control.tol, None
        single = ascent.values.dtype == np.float32
        if single and tol < _SINGLE_GAP / 5:
            ascent.run(self.whole, _SINGLE_GAP)
            self._refresh()
        for attempt in range(_ROUNDS):
            point = self._attempt(tol / 2 / 4**attempt, single)
            gap = point.certificate.gap
            stuck = ascent.progress.stalled or (best is not None and not gap < best.certificate.gap / 2)
            best, single = better(best, point), ascent.values.dtype == np.float32
            if gap <= tol or self.control.stopped_by or self.control.out_of_time():
                break
            if (stuck and not single) or max(tol, gap / 2) < point.certificate.rounding:
                break
            if stuck or gap > 100 * tol:
                ascent.values = ascent.values.in_double()
            ascent.rough = ascent.values
            self.whole.beta[:] = self.program.signs * point.alpha
            self.whole.slopes[:] = self._exact_slopes(self.whole.rows)
        assert best is not None
        return best

    def _attempt(self, goal: float, single: bool) -> Certified:
        self.ascent.run(self.whole, goal)
        if single and self._has_drifted():
            self._refresh()
            self.ascent.run(self.whole, goal)
        point = certify(self.program, self.program.signs * self.whole.beta)
        if point.scale:
            self.memory.anchor = Anchor(self.program.signs * point.alpha, point.scores.values / point.scale)
        return point

    def _has_drifted(self) -> bool:
        """Whether, on a few free rows, single precision has left errors that rival the violation."""
        violations = self.ascent.violations(self.whole)
        rows = violations.free[:: len(violations.free) // 32 + 1]
        if self.control.stopped_by or not rows.size:
            return False
        return bool(np.std(self._exact_slopes(rows) - self.whole.slopes[rows]) > violations.worst / 8)

    def _refresh(self) -> None:
        """Exact slopes for the rows near the margin. Later changes are small enough for single precision."""
        if not self.control.stopped_by:
            violations = self.ascent.violations(self.whole)
            near = unsettled(violations, 10 * violations.worst + _NEAR * float(np.std(self.whole.slopes)))
            self.whole.slopes[near] = self._exact_slopes(near)

    def _exact_slopes(self, rows: Indices) -> Vector:
        return slopes_of(
            self.program, self.ascent.values.in_double(), self.whole.beta, rows, self.memory.anchor
        )


def _finished(program: Program, best: Certified, control: Control) -> Certified:
    """The active-set finish: for the last digits of a small problem, and for one that rounding stalled."""
    short = best.certificate.gap > control.tol
    free = np.count_nonzero(program.is_free(best.alpha))
    fits = 32 * free**2 <= max(control.cache_mb, 8) * _MEGABYTE
    if control.stopped_by or not fits or not (short or len(program) <= _ALWAYS_POLISHED_ROWS):
        return best
    polished = polish(program, best, control.out_of_time)
    return polished if polished.certificate.gap <= control.tol else better(best, polished)


class Ascent:
    """Raises the dual one working set at a time, on ever fewer rows as the others settle.

    `room` is the bytes that the matrices of a working set may take.
    """

    def __init__(
        self, program: Program, values: KernelValues, solver: BlockSolver, control: Control, room: float
    ) -> None:
        self.values, self.solver, self.control = values, solver, control
        self.rough = values  # for settled rows, which can do with single precision for longer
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
        self._in_vain = self._next_look = 0  # for a neighbourhood
        self._random = np.random.default_rng(0)
        self._value = self._mass = self._reach = 0.0  # the dual's value, Σ α_i, and Σ α_i ‖φ(x_i)‖
        self.progress = Progress(
            control.tol, 100 + 40 * len(program) // self._set_rows, newton=not solver.compiled
        )

    def run(self, whole: Subproblem, goal: float, value: float | None = None) -> None:
        """Until the estimated gap is `goal`, progress stalls, or a limit is reached.

        `value` is the dual's, if the program is only a part of it.
        """
        self._value = float(whole.beta @ (self._linear + whole.slopes)) / 2 if value is None else value
        self._mass = float(np.abs(whole.beta).sum())
        self._reach = float(np.abs(whole.beta) @ self._lengths)
        self.progress.restart()
        self._ascend(whole, goal)

    def violations(self, part: Subproblem) -> Violations:
        return part.violations(self._mass, moves_margin=self._moves_margin)

    @property
    def _noise(self) -> float:
        """A violation that rounding error hides."""
        return EPS / 16 * self._reach * (self._reach / self._mass) if self._mass > 0 else 0.0

    def _ascend(self, part: Subproblem, goal: float) -> None:
        recent, large = np.arange(0), len(part) > 2 * self._set_rows
        may_shrink = large
        while not (self.progress.stalled or self.control.stopped_by):
            violations = self.violations(part)
            gap = violations.relative_gap(self._value, self._floor)
            if not (gap > goal and violations.worst > self._noise and self._noise < self._most_noise):
                return
            active = unsettled(violations, violations.worst / 5) if may_shrink else part.rows
            if len(active) < 0.6 * len(part):
                # Each new set of active rows costs a factor, or a copy from the cache.
                dear = self.progress.newton or self.values.nanoseconds > 10
                steps, stride = self.control.iterations, 1000 if dear and gap < FAR_GAP else 30
                aim = min(gap, 1) / stride
                self._ascend_on(part, active, aim if aim > 10 * goal else goal / 2)
                recent, may_shrink = np.arange(0), self.control.iterations > steps
            elif self.control.proceed(min(gap, 1.0)):
                self._violation = violations.worst
                self._take_stock(part, violations, gap)
                places = self._working_set(part, violations, gap, recent)
                self.values.expect(part.rows[places], violations.by_multiplier)
                recent, may_shrink = self._step(part, places, gap, goal), large

    def _ascend_on(self, part: Subproblem, active: Indices, goal: float) -> None:
        """Work on the active rows alone, then bring the others up to date in one product."""
        inner = part.take(active)
        self._ascend(inner, goal)
        change = inner.beta - part.beta[active]
        part.beta[active], part.slopes[active] = inner.beta, inner.slopes
        others = np.delete(np.arange(len(part)), active)
        if self.control.stopped_by:
            return
        moved, targets = np.flatnonzero(change), part.rows[others]
        size = np.linalg.norm(change * self._lengths[inner.rows] ** 2)
        if self.rough is not self.values and size < 10 * _SINGLE_REACH * _NEAR * np.std(part.slopes):
            part.slopes[others] -= self.rough.product(inner.rows[moved], change[moved], targets)
        else:
            part.slopes[others] -= self._effect(inner.rows, change, targets)

    def _take_stock(self, part: Subproblem, violations: Violations, gap: float) -> None:
        rows = min(len(violations.free) + self._set_rows, self._most_rows, len(part))
        cost = newton_nanoseconds(min(len(violations.free), rows)) + rows * rows * self.values.nanoseconds
        self.progress.note(gap, cost, all_free_fit=self._holds(violations.free))
        if self.progress.newton:
            self.values = self.values.in_double()
        if len(violations.free) > 2 * self._set_rows:  # they will take turns in the working sets
            self.values.reuse(2 * len(violations.free))
        self.values.attend(part.rows)

    def _holds(self, free: Indices) -> bool:
        return self._most_rows - len(free) >= self._set_rows // 4

    def _working_set(self, part: Subproblem, violations: Violations, gap: float, recent: Indices) -> Indices:
        free, most = violations.free, self._most_rows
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
        elif gap < _LOCAL_GAP and (near := self._neighbourhood(part, violations, size)) is not None:
            return near
        else:
            kept = recent
        if gap > FAR_GAP:
            return scattered(violations, kept, size - len(kept), self._random)
        return worst_violators(violations, kept, size - len(kept))

    def _neighbourhood(self, part: Subproblem, violations: Violations, size: int) -> Indices | None:
        if self.control.iterations < self._next_look:
            return None
        free = violations.free
        worst = part.rows[free[[np.abs(violations.rising[free] - violations.offset).argmax()]]]
        products = self.values.product(worst, np.ones(1), part.rows)
        near = neighbourhood(violations, products / self._lengths[worst] / self._lengths[part.rows], size)
        # Among many features no rows are close, so each look in vain puts off the next one for longer.
        self._in_vain = self._in_vain + 1 if near is None else 0
        self._next_look = self.control.iterations + self._in_vain
        return near

    def _step(self, part: Subproblem, places: Indices, gap: float, goal: float) -> Indices:
        """Solve a working set, no more finely than `goal` needs. Returns rows to keep in the next."""
        block = part.take(places)
        K, violation = self.values.block(block.rows), block.violations(0).worst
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
        return places[free[largest(np.abs(change[free]), self._set_rows // 4)]]

    def _apply(self, part: Subproblem, places: Indices, block: Subproblem, change: Vector) -> None:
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


@dataclass
class Progress:
    """When Newton's method becomes worth its cost, and when to give up.

    Work is counted from sizes, in rough nanoseconds, and never from a clock: every run takes the same path.
    """

    tol: float
    patience: int  # the steps allowed without gaining a tenth of the gap
    newton: bool  # whether working sets take every free row, for Newton's method
    best: float = math.inf
    idle: int = 0
    milestone: float = math.inf  # the gap when the last digit was gained
    spent: float = 0.0  # the work since
    struggling: bool = False  # whether pairs failed to solve the last working set

    @property
    def stalled(self) -> bool:
        return self.idle > self.patience

    def restart(self) -> None:
        self.best, self.idle = math.inf, 0

    def note_no_change(self) -> None:
        self.idle += self.patience // 3

    def note(self, gap: float, newton_cost: float, *, all_free_fit: bool) -> None:
        # Newton's method has no slow final approach, so there a pause means that rounding has the last word.
        pause = self.patience // 12 if self.newton and all_free_fit and gap < _LAST_DIGITS else 1
        self.best, self.idle = (gap, 0) if gap < 0.9 * self.best else (self.best, self.idle + pause)
        if gap < self.milestone / 10 or (gap > 1 and not self.struggling):
            self.milestone, self.spent = gap, 0.0
        to_come = self.spent * math.log10(min(gap, 1) / self.tol)
        dearer = (gap < FAR_GAP or self.struggling) and to_come > _NEWTON_STEPS * newton_cost
        if not self.newton and (dearer or self.idle > self.patience // 2):
            self.newton, self.idle = True, 0

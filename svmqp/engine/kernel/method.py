"""The working-set method from start to certificate."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.engine.control import Control
from svmqp.engine.kernel.ascent import Ascent
from svmqp.engine.kernel.block import BlockSolver
from svmqp.engine.kernel.hessian import hessian_of
from svmqp.engine.kernel.part import Part
from svmqp.engine.kernel.selection import unsettled
from svmqp.engine.kernel.slopes import Anchor, slopes_of
from svmqp.engine.kernel.start import cold_start
from svmqp.engine.kernel.values import KernelValues, values_of
from svmqp.engine.without_w import answer_without_w
from svmqp.kernels.space import SMALL_ROWS, LinearSpace
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.finish import polish
from svmqp.optimality.program import Program

_ALWAYS_POLISHED_ROWS = 300
_SINGLE_GAP = 3e-5  # about as far as slopes from single precision can be trusted
_ROUNDS = 6
_MEGABYTE = 2**20
_CACHE_SHARE = 0.7  # of cache_mb; the rest is for the matrices of a working set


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
    with _threads(compiled):
        memory = _recall(program, control, compiled)
        room = (1 - _CACHE_SHARE) * control.cache_mb * _MEGABYTE
        hessian = hessian_of(program, memory.values)
        ascent = Ascent(program, hessian, BlockSolver(compiled, control.out_of_time), control, room)
        whole = _starting_point(program, hessian, memory.anchor, start)
        if compiled and isinstance(program.space, LinearSpace):
            from svmqp.engine.kernel.coordinates import sweep_coordinates

            sweep_coordinates(program, whole, control, control.tol / 4)
        return _finished(program, _KernelRounds(program, whole, ascent, memory).run(), control)


def _threads(compiled: bool) -> AbstractContextManager[object]:
    if not compiled:
        return nullcontext()
    from svmqp.kernels.compiled.threads import team

    return team()


def _recall(program: Program, control: Control, compiled: bool) -> _Memory:
    room = _CACHE_SHARE * control.cache_mb * _MEGABYTE
    memory = control.memory
    if not (isinstance(memory, _Memory) and memory.program.space is program.space):
        control.memory = memory = None  # frees the old cache first
    again = memory is not None
    if memory is None:
        control.memory = memory = _Memory(program, values_of(program.space, room, compiled=compiled))
    elif not np.array_equal(np.asarray(memory.program.points), np.asarray(program.points)):
        memory.program, memory.anchor = program, None
    if compiled:
        from svmqp.engine.kernel.cache import cached, cached_for_reuse

        # A path returns to the same rows often. So does a smooth loss, which leaves many of them free.
        memory.values = (cached_for_reuse if again or program.has_smooth_loss else cached)(
            memory.values, room
        )
    return memory


def _starting_point(
    program: Program, hessian: KernelValues, anchor: Anchor | None, start: Vector | None
) -> Part:
    rows = np.arange(len(program))
    beta = cold_start(program, hessian) if start is None else program.signs * start
    slopes = slopes_of(program, hessian, beta, rows, anchor)
    groups = program.groups if program.sums else program.group_of
    return Part(rows, beta, program.low, program.high, slopes, groups, program.diagonal_term)


class _KernelRounds:
    """Ascend and certify. A certificate that falls short has fresh scores to go on from."""

    def __init__(self, program: Program, whole: Part, ascent: Ascent, memory: _Memory) -> None:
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
        standing = self.ascent.standing(self.whole)
        rows = standing.free[:: len(standing.free) // 32 + 1]
        if self.control.stopped_by or not rows.size:
            return False
        return bool(np.std(self._exact_slopes(rows) - self.whole.slopes[rows]) > standing.violation / 8)

    def _refresh(self) -> None:
        """Exact slopes for the rows near the margin. Later changes are small enough for single precision."""
        if not self.control.stopped_by:
            standing = self.ascent.standing(self.whole)
            near = unsettled(standing, 10 * standing.violation + 1e-3 * float(np.std(self.whole.slopes)))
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

"""The working-set method from start to certificate."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Indices, Vector, seeded_rows
from svmqp.engine.control import Control
from svmqp.engine.kernel.ascent import Ascent
from svmqp.engine.kernel.block import BlockSolver
from svmqp.engine.kernel.kinks import Anchor, kinks_of
from svmqp.engine.kernel.part import Part
from svmqp.engine.kernel.selection import unsettled
from svmqp.engine.kernel.values import Values, values_of
from svmqp.kernels.space import SMALL_ROWS, LinearSpace
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program

_ALWAYS_POLISHED_ROWS = 300
_SINGLE_GAP = 3e-5  # about as far as kinks from single precision can be trusted
_ROUNDS = 6
_MEGABYTE = 2**20
_CACHE_SHARE = 0.7  # of cache_mb; the rest is for the matrices of a working set


@dataclass
class _Memory:
    """What one solve leaves to the next in the same space."""

    values: Values
    anchor: Anchor | None = None


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    compiled = len(program) > SMALL_ROWS
    with _threads(compiled):
        memory = _recall(program, control, compiled)
        room = (1 - _CACHE_SHARE) * control.cache_mb * _MEGABYTE
        ascent = Ascent(program, memory.values, BlockSolver(compiled, control.out_of_time), control, room)
        whole = _starting_point(program, memory, start)
        if compiled and isinstance(program.space, LinearSpace):
            from svmqp.engine.kernel.coordinates import sweep_coordinates

            sweep_coordinates(program, whole, control, control.tol / 4)
        return _finished(program, _Rounds(program, whole, ascent, memory).run(), control)


def _threads(compiled: bool) -> AbstractContextManager[None]:
    if not compiled:
        return nullcontext()
    from svmqp.kernels.compiled.threads import team

    return team()


def _recall(program: Program, control: Control, compiled: bool) -> _Memory:
    room = _CACHE_SHARE * control.cache_mb * _MEGABYTE
    again = isinstance(control.memory, _Memory) and control.memory.values.space is program.space
    if not again:
        control.memory = None  # frees the old cache first
        control.memory = _Memory(values_of(program.space, room, compiled=compiled))
    memory: _Memory = control.memory
    if compiled:
        from svmqp.engine.kernel.cache import cached, cached_on_a_path

        memory.values = (cached_on_a_path if again else cached)(memory.values, room)
    return memory


def _starting_point(program: Program, memory: _Memory, start: Vector | None) -> Part:
    rows, edge = np.arange(len(program)), program.signs * program.price
    beta = program.signs * (_cold_start(program, memory.values) if start is None else start)
    kinks = kinks_of(program, memory.values, beta, rows, memory.anchor)
    return Part(rows, beta, np.minimum(edge, 0), np.maximum(edge, 0), kinks)


def _cold_start(program: Program, values: Values) -> Vector:
    """Zero for a classifier. A detector spends its total on the rows that lie farthest out."""
    alpha = np.zeros(len(program))
    if program.total:
        sample = seeded_rows(len(program), 128)
        scores = values.product(sample, np.full(len(sample), 1 / len(sample)), np.arange(len(program)))
        order = np.argsort(scores - program.linear_term, kind="stable")
        price = np.minimum(program.price[order], program.total)
        alpha[order] = np.clip(program.total - (np.cumsum(price) - price), 0, price)
    return alpha


class _Rounds:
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
            stuck = ascent.pace.stalled or (best is not None and not gap < best.certificate.gap / 2)
            best, single = better(best, point), ascent.values.dtype == np.float32
            if gap <= tol or self.control.stopped_by or self.control.out_of_time():
                break
            if (stuck and not single) or max(tol, gap / 2) < point.certificate.rounding:
                break
            if stuck or gap > 100 * tol:
                ascent.values = ascent.values.in_double()
            self.whole.beta[:] = self.program.signs * point.alpha
            self.whole.kinks[:] = self._exact_kinks(self.whole.rows)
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
        """Whether, on a few free rows, single precision has left errors that rival the spread."""
        standing = self.ascent.standing(self.whole)
        rows = standing.free[:: len(standing.free) // 32 + 1]
        if self.control.stopped_by or not rows.size:
            return False
        return bool(np.std(self._exact_kinks(rows) - self.whole.kinks[rows]) > standing.spread / 8)

    def _refresh(self) -> None:
        """Exact kinks for the rows near the margin. Later changes are small enough for single precision."""
        if not self.control.stopped_by:
            standing = self.ascent.standing(self.whole)
            near = unsettled(standing, 10 * standing.spread + 1e-3 * float(np.std(self.whole.kinks)))
            self.whole.kinks[near] = self._exact_kinks(near)

    def _exact_kinks(self, rows: Indices) -> Vector:
        return kinks_of(
            self.program, self.ascent.values.in_double(), self.whole.beta, rows, self.memory.anchor
        )


def _finished(program: Program, best: Certified, control: Control) -> Certified:
    """The active-set finish: for the last digits of a small problem, and for one that rounding stalled."""
    short = best.certificate.gap > control.tol
    free = np.count_nonzero((best.alpha > 0) & (best.alpha < program.price))
    fits = 32 * free**2 <= max(control.cache_mb, 8) * _MEGABYTE
    if control.stopped_by or not fits or not (short or len(program) <= _ALWAYS_POLISHED_ROWS):
        return best
    polished = polish(program, best, control.out_of_time)
    return polished if polished.certificate.gap <= control.tol else better(best, polished)

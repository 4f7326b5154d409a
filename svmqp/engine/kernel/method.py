"""The working-set method from start to certificate."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from svmqp.arrays import Indices, Vector, seeded_rows
from svmqp.engine.control import Control
from svmqp.engine.kernel.ascent import Ascent
from svmqp.engine.kernel.block import BlockSolver
from svmqp.engine.kernel.part import Part
from svmqp.engine.kernel.selection import unsettled
from svmqp.engine.kernel.values import Values, values_of
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program
from svmqp.space import SMALL_ROWS, Space

_ALWAYS_POLISHED_ROWS = 300
_SINGLE_GAP = 3e-5  # about as far as kinks from single precision can be trusted
_ROUNDS = 6
_MEGABYTE = 2**20
_CACHE_SHARE = 0.7  # of cache_mb; the rest is for the matrices of a working set


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    compiled = len(program) > SMALL_ROWS
    with _threads(compiled):
        room = control.cache_mb * _MEGABYTE
        if control.kernel_values is None or control.kernel_values.space is not program.space:
            control.kernel_values = None  # frees its memory first
            control.kernel_values = _values(program.space, _CACHE_SHARE * room, compiled)
        values, solver = control.kernel_values, BlockSolver(compiled, control.out_of_time)
        ascent = Ascent(program, values, solver, control, (1 - _CACHE_SHARE) * room)
        best = _rounds(program, _starting_point(program, values, start), ascent)
        return _finished(program, best, control)


def _threads(compiled: bool) -> AbstractContextManager[None]:
    if not compiled:
        return nullcontext()
    from svmqp.compiled.threads import team

    return team()


def _values(space: Space, room: float, compiled: bool) -> Values:
    values = values_of(space, room, compiled=compiled)
    if not compiled:
        return values
    from svmqp.engine.kernel.cache import cached

    return cached(values, room)


def _starting_point(program: Program, values: Values, start: Vector | None) -> Part:
    signs, rows = program.signs, np.arange(len(program))
    beta = signs * (_cold_start(program, values) if start is None else start)
    support, edge = np.flatnonzero(beta), signs * program.price
    kinks = signs * program.target - values.product(support, beta[support], rows)
    return Part(rows, beta, np.minimum(edge, 0), np.maximum(edge, 0), kinks)


def _cold_start(program: Program, values: Values) -> Vector:
    """Zero for a classifier. A detector spends its total on the rows that lie farthest out."""
    alpha = np.zeros(len(program))
    if program.total:
        sample = seeded_rows(len(program), 128)
        scores = values.product(sample, np.full(len(sample), 1 / len(sample)), np.arange(len(program)))
        order = np.argsort(scores - program.target, kind="stable")
        price = np.minimum(program.price[order], program.total)
        alpha[order] = np.clip(program.total - (np.cumsum(price) - price), 0, price)
    return alpha


def _rounds(program: Program, whole: Part, ascent: Ascent) -> Certified:
    """Ascend and certify. A certificate that falls short has fresh scores to go on from."""
    control, best = ascent.control, None
    goal, drifts = control.tol / 2, ascent.values.dtype == np.float32
    if drifts and goal < _SINGLE_GAP / 10:
        ascent.run(whole, _SINGLE_GAP)
        _refresh(program, whole, ascent)
    for _ in range(_ROUNDS):
        ascent.run(whole, goal)
        if drifts and _has_drifted(program, whole, ascent):
            _refresh(program, whole, ascent)
            ascent.run(whole, goal)
        point = certify(program, program.signs * whole.beta)
        stuck = ascent.stalled or (best is not None and not point.certificate.gap < best.certificate.gap / 2)
        best, drifts = better(best, point), ascent.values.dtype == np.float32
        if best.certificate.gap <= control.tol or control.stopped_by or control.out_of_time():
            break
        if stuck and not drifts:
            break
        if stuck or point.certificate.gap > 100 * control.tol:
            ascent.values = ascent.values.in_double()
        whole.beta[:] = program.signs * point.alpha
        scores = point.scores.values / point.scale if point.scale else program.space.scores(whole.beta).values
        whole.kinks[:] = program.signs * program.target - scores
        goal /= 4
    assert best is not None
    return best


def _has_drifted(program: Program, whole: Part, ascent: Ascent) -> bool:
    """Whether, on a few free rows, single precision has left errors that rival the spread."""
    standing, _ = ascent.standing(whole)
    rows = standing.free[:: len(standing.free) // 32 + 1]
    if ascent.control.stopped_by or not rows.size:
        return False
    return bool(np.std(_exact_kinks(program, whole, ascent, rows) - whole.kinks[rows]) > standing.spread / 8)


def _refresh(program: Program, whole: Part, ascent: Ascent) -> None:
    """Double-precision kinks for the rows near the margin. Later changes are so small that single will do."""
    if not ascent.control.stopped_by:
        standing, _ = ascent.standing(whole)
        near = unsettled(standing, 10 * standing.spread + 1e-3 * float(np.std(whole.kinks)))
        whole.kinks[near] = _exact_kinks(program, whole, ascent, near)


def _exact_kinks(program: Program, whole: Part, ascent: Ascent, rows: Indices) -> Vector:
    support = np.flatnonzero(whole.beta)
    scores = ascent.values.in_double().product(support, whole.beta[support], rows)
    return (program.signs * program.target)[rows] - scores


def _finished(program: Program, best: Certified, control: Control) -> Certified:
    """The active-set finish: for the last digits of a small problem, and for one that rounding stalled."""
    short = best.certificate.gap > control.tol
    free = np.count_nonzero((best.alpha > 0) & (best.alpha < program.price))
    fits = 32 * free**2 <= max(control.cache_mb, 8) * _MEGABYTE
    if control.stopped_by or not fits or not (short or len(program) <= _ALWAYS_POLISHED_ROWS):
        return best
    polished = polish(program, best, control.out_of_time)
    return polished if polished.certificate.gap <= control.tol else better(best, polished)

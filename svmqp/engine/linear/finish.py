"""From an interior point of the working set to a certified point of the whole program, with exact bounds."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import deal, each, gather
from svmqp.engine.control import Control
from svmqp.engine.linear import steps, working_set
from svmqp.engine.linear.path import Iterate
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program

_POLISHED_ENTRIES = 1 << 21
# Where the gap is already met, the active-set finish only adds digits, so it gets a few cheap steps.
_SPARE_STEPS = 30
_CHEAP_OPERATIONS = 2e6


@dataclass(frozen=True, eq=False)
class Round:
    """A working set, and the iterate at which the work on it stopped."""

    places: Any  # of the rows, block by block
    rows: float
    small: Any  # the smaller program: in the same blocks, or fetched from them as one
    sizes: list[int]  # its rows from each block
    design: Any
    iterate: Iterate


def finish(program: Program, latest: Round, control: Control) -> Certified:
    iterate = latest.iterate
    w: Any = iterate.v[:-1]
    if control.stopped_by:
        alpha = each(steps.interior_alpha, iterate.point)
    else:
        largest, spread = max(gather(_largest_alpha, iterate.point)), iterate.size if program.total else 1.0
        alpha = each(steps.snapped_alpha, latest.design, iterate.point, largest, spread)
        if sum(latest.sizes) * program.width <= _POLISHED_ENTRIES:
            point = _polished(fetched(latest.small)[0], np.concatenate(gather(np.asarray, alpha)), w, control)
            alpha, w = point.alpha, point.w
    if isinstance(alpha, np.ndarray):
        alpha = deal(np.split(alpha, np.cumsum(latest.sizes)[:-1]), latest.places)
    return certify(program, each(working_set.spread, program.terms, latest.places, alpha), w)


def fetched(small: Any) -> tuple[Program, list[int]]:
    """The blocks of a small program as one in memory, and the number of rows from each."""
    parts = gather(_itself, small)
    if len(parts) == 1:
        return parts[0], [len(parts[0])]
    signs, target, price = np.hstack([(part.signs, part.linear_term, part.price) for part in parts])
    space = LinearSpace(np.vstack([part.space.X for part in parts]))
    return Program(space, signs, target, price, parts[0].sums), [len(part) for part in parts]


def _polished(program: Program, alpha: Vector, w: Vector, control: Control) -> Certified:
    start = certify(program, alpha, w)
    free = np.count_nonzero((alpha > 0) & (alpha < program.price))
    met = start.certificate.gap <= control.tol / 10
    if met and free * program.width**2 > _CHEAP_OPERATIONS:
        return start
    taken = itertools.count()
    polished = polish(program, start, lambda: (met and next(taken) > _SPARE_STEPS) or control.out_of_time())
    return polished if polished.certificate.gap <= control.tol / 1000 else better(start, polished)


def _largest_alpha(point: steps.Point) -> float:
    return float(steps.interior_alpha(point).max())


def _itself(program: Program) -> Program:
    return program

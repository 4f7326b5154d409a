"""From an interior point of the working set to a certified point of the whole program, with exact bounds."""

import itertools
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import PerBlock, deal, each, gather
from svmqp.engine.control import Control
from svmqp.engine.linear import steps, working_set
from svmqp.engine.linear.design import Design
from svmqp.engine.linear.path import Iterate
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.finish import polish
from svmqp.optimality.program import PER_MULTIPLIER, Program

_POLISHED_ENTRIES = 1 << 21
# Where the gap is already met, the active-set finish only adds digits, so it gets a few cheap steps.
_SPARE_STEPS = 30
_CHEAP_OPERATIONS = 2e6


@dataclass(frozen=True, eq=False)
class Round:
    """A working set, and the iterate at which the work on it stopped."""

    places: PerBlock[working_set.Places]
    rows: float
    small: PerBlock[Program]  # the smaller program: in the same blocks, or fetched from them as one
    sizes: list[int]  # its rows from each block
    design: PerBlock[Design]
    iterate: Iterate


def finish(program: Program, latest: Round, control: Control, unit: float) -> Certified:
    """`unit` is a typical size of the linear term."""
    iterate = latest.iterate
    w: Vector | None = iterate.v[: program.width]
    if control.stopped_by:
        alpha = each(attrgetter("alpha"), iterate.point)
    else:
        largest, mass = max(gather(_largest_alpha, iterate.point)), sum(map(abs, program.sums))
        alpha = each(
            steps.snapped_alpha, latest.design, iterate.point, largest, iterate.size / mass if mass else unit
        )
        if sum(latest.sizes) * program.width <= _POLISHED_ENTRIES:
            point = _polished(fetched(latest.small)[0], np.concatenate(gather(np.asarray, alpha)), w, control)
            alpha, w = point.alpha, point.w
    if isinstance(alpha, np.ndarray):
        alpha = deal(np.split(alpha, np.cumsum(latest.sizes)[:-1]), latest.places)
    return certify(program, each(working_set.expanded, program.terms, latest.places, alpha), w)


def fetched(small: PerBlock[Program]) -> tuple[Program, list[int]]:
    """The blocks of a small program as one in memory, and the number of rows from each."""
    parts = gather(_itself, small)
    if len(parts) == 1:
        return parts[0], [len(parts[0])]
    starts = np.cumsum([0, *(len(part.space) for part in parts)])
    names = [name for name in PER_MULTIPLIER if getattr(parts[0], name) is not None]
    joined: dict[str, np.ndarray] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in names
    }
    if parts[0].points is not None:
        joined["points"] = np.concatenate(
            [start + part.points for start, part in zip(starts, parts, strict=False)]
        )
    space = LinearSpace(np.vstack([part.space.X for part in parts]))
    return replace(parts[0], space=space, sums=parts[0].sums, **joined), [len(part) for part in parts]


def _polished(program: Program, alpha: Vector, w: Vector | None, control: Control) -> Certified:
    start = certify(program, alpha, w)
    free = int(np.count_nonzero(program.is_free(alpha)))
    met = start.certificate.gap <= control.tol / 10
    columns = program.width + (0 if program.diagonal_term is None else free)
    if met and free * columns**2 > _CHEAP_OPERATIONS:
        return start
    taken = itertools.count()
    polished = polish(program, start, lambda: (met and next(taken) > _SPARE_STEPS) or control.out_of_time())
    return polished if polished.certificate.gap <= control.tol / 1000 else better(start, polished)


def _largest_alpha(point: steps.InteriorPoint) -> float:
    return float(np.abs(point.alpha).max())


def _itself(program: Program) -> Program:
    return program

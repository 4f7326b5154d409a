"""From an interior point of the working set to a certified point of the whole program, with exact bounds."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.arrays import Vector
from svmqp.blocks import deal, each, gather
from svmqp.engine.control import Control
from svmqp.engine.linear import steps, working_set
from svmqp.engine.linear.path import Iterate
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program
from svmqp.space import LinearSpace

_GATHERED_ENTRIES = 1 << 21
# Where the gap is already met, the active-set finish only adds digits, so it gets a few cheap steps.
_SPARE_STEPS = 30
_CHEAP_OPERATIONS = 2e6


@dataclass(frozen=True, eq=False)
class Round:
    """A working set, and the iterate at which the work on it stopped."""

    places: Any  # a value per block, like `small` and `design`
    rows: float
    small: Any
    design: Any
    iterate: Iterate


def finish(program: Program, latest: Round, control: Control) -> Certified:
    places, small, design, iterate = latest.places, latest.small, latest.design, latest.iterate
    largest, rows = zip(*gather(_extent, iterate.point), strict=True)
    w: Any = iterate.v[:-1]
    if control.stopped_by:
        alpha = each(_interior_alpha, iterate.point)
    else:
        spread = iterate.size if program.total else 1.0
        alpha = each(steps.snapped_alpha, design, iterate.point, max(largest), spread)
        if sum(rows) * program.width <= _GATHERED_ENTRIES:
            parts, alphas = zip(*gather(_both, small, alpha), strict=True)
            point = _polished(_joined(parts), np.concatenate(alphas), w, control)
            alpha, w = deal(np.split(point.alpha, np.cumsum(rows)[:-1]), alpha), point.w
    return certify(program, each(working_set.spread, program, places, alpha), w)


def _polished(program: Program, alpha: Vector, w: Vector, control: Control) -> Certified:
    start = certify(program, alpha, w)
    free = np.count_nonzero((alpha > 0) & (alpha < program.price))
    met = start.certificate.gap <= control.tol / 10
    if met and free * program.width**2 > _CHEAP_OPERATIONS:
        return start
    taken = itertools.count()
    polished = polish(program, start, lambda: (met and next(taken) > _SPARE_STEPS) or control.out_of_time())
    return polished if polished.certificate.gap <= control.tol / 1000 else better(start, polished)


def _joined(parts: tuple[Program, ...]) -> Program:
    if len(parts) == 1:
        return parts[0]
    matrices = [part.space.X for part in parts]
    X = sparse.vstack(matrices, "csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)
    signs, target, price = np.hstack([(part.signs, part.target, part.price) for part in parts])
    return Program(LinearSpace(X), signs, target, price, parts[0].total)


def _extent(point: steps.Point) -> tuple[float, int]:
    return float(point.multipliers[0].max(initial=0)), len(point.weight)


def _interior_alpha(point: steps.Point) -> Vector:
    return point.multipliers[0]


def _both(program: Program, alpha: Vector) -> tuple[Program, Vector]:
    return program, alpha

"""Solving one sample at one setting after another, each starting from the last answer."""

import time
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.kernels.space import Space
from svmqp.optimality.program import Program, make_feasible
from svmqp.optimality.task import Task
from svmqp.solving.route import ShapeRoute
from svmqp.solving.solution import Solution
from svmqp.solving.solve import route_of


class Walk:
    """Its tasks must differ in their parameters alone. The control's limits apply to each step."""

    def __init__(self, solver: str, control: Control) -> None:
        self._solver, self._control = solver, control
        self._space: Space | None = None
        self._last: Solution | None = None

    def restart(self) -> None:
        """The next task is far from the last one."""
        self._last = None

    def solve(self, task: Task) -> Solution:
        control, route, start = self._control, route_of(task), None
        control.started, control.iterations, control.stopped_by = time.monotonic(), 0, None
        if isinstance(route, ShapeRoute):
            route.task = self._with_shared_space(route.task)
            start = None if self._last is None else warm_start(route.task.program, self._last)
        self._last = route.solve(self._solver, control, start, engine_first=True)
        return self._last

    def _with_shared_space(self, task: Task) -> Task:
        """One space for all steps: the rows are held once, and the engine knows its kernel values again."""
        space = task.program.space
        if self._space is None or _placing(self._space) != _placing(space):
            self._space = space
        return task.keeping(program=replace(task.program, space=self._space))


def _placing(space: Space) -> tuple[float, bool]:
    """What a primal's parameters can change: the constant added to the kernel, and the centring."""
    return space.constant, getattr(space, "origin", None) is None


def warm_start(program: Program, last: Solution) -> Vector | None:
    """The last α, in which the multipliers that were at a bound still are. None if it is no guide."""
    if last.task is None or last.point is None or not _have_same_multipliers(program, last.task.program):
        return None
    before, alpha = last.task.program, last.point.alpha
    paying = (alpha >= before.upper) & np.isfinite(program.upper)
    lowest = (alpha <= before.least) & np.isfinite(program.least)
    if program.sums_bound_alpha:
        grows = sum(map(abs, program.sums)) > sum(map(abs, before.sums))
    else:
        # A classifier's free rows must balance those that pay. Near a hard margin few do, and α hardly moves.
        grows = alpha[paying].sum() > np.abs(alpha).sum() / 2
    if grows:
        finite = np.isfinite(program.upper) & np.isfinite(before.upper) & (before.upper > 0)
        alpha = alpha * np.divide(program.upper, before.upper, out=np.ones(len(alpha)), where=finite)
    guess = np.where(paying, program.upper, np.where(lowest, program.least, alpha))
    if program.sums_bound_alpha:
        slack = program.at_multipliers(last.slack[last.task.rows])
        for members, total in zip(program.members, map(abs, program.sums), strict=True):
            # This α has a fixed sum, so at a higher price fewer rows pay: those with least slack stop.
            rows, excess = np.arange(len(guess))[members], guess[members].sum() - total
            if excess < -total / 2:
                return None
            rows = rows[paying[rows]][np.argsort(slack[rows][paying[rows]], kind="stable")]
            guess[rows] = np.clip(np.cumsum(guess[rows]) - excess, 0, guess[rows])
    return make_feasible(program, guess)


def _have_same_multipliers(one: Program, other: Program) -> bool:
    pairs = ((one.signs, other.signs), (one.points, other.points), (one.group_of, other.group_of))
    return all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in pairs)

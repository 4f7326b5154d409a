"""Solving one sample at one price after another, each starting from the last answer."""

import time
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.optimality.feasible import make_feasible
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task
from svmqp.solving.engine_first import solve_engine_first
from svmqp.solving.solution import Solution


class Walk:
    """Its tasks must differ in their price alone. The control's limits apply to each step."""

    def __init__(self, solver: str, control: Control) -> None:
        self._solver, self._control = solver, control
        self._first: Program | None = None
        self._last: Solution | None = None

    def solve(self, task: Task) -> Solution:
        program, control = self._shared_program(task), self._control
        control.started, control.iterations, control.stopped_by = time.monotonic(), 0, None
        start = None if self._last is None else warm_start(program, self._last)
        self._last = solve_engine_first(task, self._solver, control, start)
        return self._last

    def _shared_program(self, task: Task) -> Program:
        """One space for all steps: the rows are held once, and the engine knows its kernel values again."""
        if self._first is None:
            self._first = task.program
        vars(task)["program"] = replace(task.program, space=self._first.space)
        return task.program


def warm_start(program: Program, last: Solution) -> Vector:
    """The last α, in which the rows that were at their price still are."""
    task, point = last.training("go on from")
    price, alpha = task.program.price, point.alpha
    paying = alpha >= price
    # A classifier's free rows must balance those that pay. Near a hard margin few do, and α hardly moves.
    grows = not task.family.is_detector and alpha[paying].sum() > alpha.sum() / 2
    guess = np.where(paying, program.price, alpha * (program.price / price) if grows else alpha)
    if task.family.is_detector:
        # A detector's α sums to 1, so at a higher price fewer rows pay: those with least slack stop.
        rows = np.flatnonzero(paying)[np.argsort(last.slack[task.rows[paying]], kind="stable")]
        guess[rows] = np.clip(np.cumsum(guess[rows]) - (guess.sum() - program.sums[0]), 0, guess[rows])
    return make_feasible(program, guess)

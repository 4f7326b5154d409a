"""Solving one sample at one price after another, each from where the last answers point."""

import time
from dataclasses import replace

import numpy as np

from svmqp.arrays import Vector
from svmqp.engine.control import Control
from svmqp.optimality.feasible import make_feasible
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task
from svmqp.solving.engine_first import solve_engine_first
from svmqp.solving.solution import Solution

_Step = tuple[Vector, Vector]  # the prices, and the optimal α at them
_LONGEST_REACH = 4.0  # in lengths of the last step


class Walk:
    """Its tasks must differ in their price alone. The control's limits apply to each step."""

    def __init__(self, solver: str, control: Control) -> None:
        self._solver, self._control = solver, control
        self._first: Program | None = None
        self._steps: list[_Step] = []

    def solve(self, task: Task) -> Solution:
        program, control = self._shared_program(task), self._control
        control.started, control.iterations, control.stopped_by = time.monotonic(), 0, None
        start = warm_start(program, self._steps) if self._steps else None
        solution = solve_engine_first(task, self._solver, control, start)
        self._steps = [*self._steps[-1:], (program.price, solution._training("go on from")[1].alpha)]
        return solution

    def _shared_program(self, task: Task) -> Program:
        """One space for all steps: the rows are held once, and the engine knows its kernel values again."""
        if self._first is None:
            self._first = task.program
        vars(task)["program"] = replace(task.program, space=self._first.space)
        return task.program


def warm_start(program: Program, steps: list[_Step]) -> Vector:
    """α is piecewise linear in the price, so free rows go on along their line, and the others stay put."""
    price, alpha = steps[-1]
    guess = alpha * (1.0 if program.total else program.price[0] / price[0])
    if len(steps) > 1 and price[0] != steps[-2][0][0]:
        earlier_price, earlier = steps[-2]
        reach = (program.price[0] - price[0]) / (price[0] - earlier_price[0])
        if abs(reach) <= _LONGEST_REACH:
            guess = alpha + reach * (alpha - earlier)
    guess = np.where(alpha >= price, program.price, np.where(alpha > 0, guess, 0))
    return make_feasible(program, guess)

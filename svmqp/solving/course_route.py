"""Solving one of the course formulations, whose program and recovery are written by hand."""

from collections.abc import Iterator
from functools import partial

from svmqp import engine
from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.engine.precise import is_beyond_double_precision
from svmqp.formulations.building import require_small_enough
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.certificate import Certified
from svmqp.optimality.substitution import require_consistent
from svmqp.optimality.task import Task
from svmqp.optimality.witness import find_witness
from svmqp.solving.failures import not_separable
from svmqp.solving.low_penalty import with_accurate_w
from svmqp.solving.route import FALLBACK_ENTRIES, Attempt, Route
from svmqp.solving.solution import solution_of
from svmqp.solving.solvers import TESTED, can_take, is_installed

_CONE_ENTRIES = 25_000  # past this, one cone per point takes a CVXPY solver seconds


class CourseRoute(Route):
    task: Task

    def solvers(self, solver: str) -> list[str]:
        solvers = self._automatic_order() if solver == "auto" else [solver]
        if solvers[0] != "engine":
            require_small_enough(self.task.formulation, self.task.program.space)
        return solvers

    def _automatic_order(self) -> list[str]:
        formulation, program = FORMULATIONS[self.task.formulation], self.task.program
        literal = [name for name in TESTED if is_installed(name) and can_take(name, formulation)]
        entries = formulation.entries(program.space)
        if entries > FALLBACK_ENTRIES:
            return ["engine"]
        if engine.is_faster(program) or (formulation.quadratic_constraints and entries > _CONE_ENTRIES):
            return ["engine", literal[0]]
        return [literal[0], "engine", *literal[1:]]

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        task = self.task
        for point in self._points(solver, control, start):
            check = partial(require_consistent, task=task, point=point)
            is_final = solver == "engine" and is_beyond_double_precision(task.program, point, control.tol)
            yield Attempt(point.certificate, partial(solution_of, task, point, solver), check, is_final)

    def _points(self, solver: str, control: Control, start: Vector | None) -> Iterator[Certified]:
        program = self.task.program
        if solver == "engine":
            points = iter([engine.solve(program, control, start)])
        else:
            from svmqp.solving.literal import attempts

            points = attempts(self.task, solver, control)
        return (with_accurate_w(program, point, control) for point in points)

    def require_solvable(self, *, quick: bool) -> None:
        if self.task.family.has_classes and self.task.program.hard:
            witness = find_witness(self.task.sample, quick=quick)
            if witness is not None:
                raise not_separable(witness)

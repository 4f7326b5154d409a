"""For callers that solve many problems, where building each one in CVXPY would cost more than solving it."""

from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve_task


def solve_engine_first(task: Task, solver: str, control: Control, start: Vector | None = None) -> Solution:
    """As `solve_task`, but "auto" begins with the engine however small the problem is."""
    if solver != "auto" or task.form.is_derived:  # whose route begins with the engine if it can
        return solve_task(task, solver, control, start)
    try:
        return solve_task(task, "engine", control, start)
    except NotConvergedError:
        if control.stopped_by:
            raise
    return solve_task(task, "auto", control)

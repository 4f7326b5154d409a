"""The fast solvers, for the one shape that every dual has."""

from svmqp.data.arrays import Vector
from svmqp.engine import kernel, linear
from svmqp.engine.control import Control
from svmqp.optimality.certificate import Certified
from svmqp.optimality.program import Program

# Below both, CVXPY answers in about the time that it takes to import, and the literal problem is the lesson.
_TEACHING_ROWS = 500
_TEACHING_ENTRIES = 250_000


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    """The best certified point found, whatever its gap. `start` is a feasible α of a nearby problem."""
    method = linear if linear.suits(program) else kernel
    return method.solve(program, control, start)


def is_faster(program: Program) -> bool:
    """Whether the engine clearly beats CVXPY with Clarabel, start-up included."""
    return len(program) > _TEACHING_ROWS or program.space.X.size > _TEACHING_ENTRIES

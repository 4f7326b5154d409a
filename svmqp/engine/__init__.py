"""The fast solvers, for the one shape that every dual has."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.engine import classes, newton, reduction, working_set
from svmqp.engine.control import Control
from svmqp.engine.precise import solve_precisely
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.program import Program, require_feasible

# Below both, CVXPY answers in about the time that it takes to import, and the literal problem is the lesson.
_TEACHING_ROWS = 500
_TEACHING_ENTRIES = 250_000


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    """The best certified point found, whatever its gap. `start` is a feasible α of a nearby problem."""
    require_feasible(program)
    method = newton if program.loss else reduction if reduction.suits(program) else working_set
    method = classes if program.classes is not None and not program.loss else method
    # On extreme data a step may overflow. What is not finite ends the search, and fails the certificate.
    with np.errstate(all="ignore"):
        point = method.solve(program, control, start)
        if (tighter := _tightened(program, point, control)) is not None:
            inside = method.solve(tighter, control, point.alpha)
            point = better(point, certify(program, inside.alpha, inside.w))
        if point.certificate.gap > control.tol and not control.stopped_by:
            point = better(point, solve_precisely(program, point, control) or point)
    return point


def _tightened(program: Program, point: Certified, control: Control) -> Program | None:
    """A constraint holds at the optimum only up to rounding, which a high penalty magnifies. The certificate
    clears a margin by lengthening w. Any other is cleared by asking for a little more, worth `tol`/4."""
    bounds, mass = point.certificate, np.abs(point.alpha).sum()
    by_rounding = bounds.upper == np.inf or (bounds.gap > control.tol and bounds.rounding > bounds.gap / 4)
    if program.loss or not by_rounding or control.stopped_by or not (0 < abs(bounds.lower) < np.inf and mass):
        return None
    sides = (point.alpha < program.upper).astype(float) - (program.least < 0)
    if (program.has_unit_margin and program.has_hinge_loss) or program.sums_bound_alpha or not sides.any():
        return None
    return replace(
        program, linear_term=program.linear_term + sides * control.tol / 4 * abs(bounds.lower) / mass
    )


def is_faster(program: Program) -> bool:
    """Whether the engine clearly beats CVXPY with Clarabel, start-up included."""
    return len(program) > _TEACHING_ROWS or program.space.X.size > _TEACHING_ENTRIES

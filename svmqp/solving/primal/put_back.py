"""Putting the engine's answer back into the user's own CVXPY primal, which the engine never saw."""

import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.errors import SvmqpError
from svmqp.formulations.building import MOST_ENTRIES
from svmqp.formulations.parts import attribute_bounds
from svmqp.optimality.certificate import Certified
from svmqp.solving.primal.call import declared_on
from svmqp.solving.primal.shaped import ShapedTask
from svmqp.solving.solution import Solution

_VIOLATION = 1e-7  # relative to the size of the scores


def put_back(solution: Solution, task: ShapedTask, point: Certified, diagonal: Vector) -> None:
    """Raise unless the variables meet the primal's constraints and give the reported objective."""
    scores, v, norm_squared, shift = task.scores(point)
    X, multiple = task.counted.X, task.shape.multiple
    if v is None or (sparse.issparse(X) and X.shape[0] * X.shape[1] > MOST_ENTRIES):
        X, v = _in_a_plane(scores, norm_squared, diagonal)
    declaration = declared_on(task, X)
    for name, variable in declaration.variables.items():
        value = multiple * v if name == task.shape.vector else np.asarray(solution.variables[name])
        per_point = name != task.shape.vector and value.shape == task.price.shape
        variable.save_value(np.reshape(value[task.rows] if per_point else value, variable.shape))
    size = abs(multiple) * float(np.abs(scores).max() + np.abs(task.shape.linear).max() + abs(shift))
    error = abs(multiple) * float(point.scores.error.max()) + EPS * size
    allowed = _VIOLATION * size + 1e3 * error
    for name, constraint in declaration.constraints.items():
        if (violation := float(np.max(constraint.violation()))) > allowed:
            raise _fault(task, f"miss its constraint {name!r} by {violation:.3g}")
    for name, variable in declaration.variables.items():
        lower, upper = attribute_bounds(variable)
        if np.max(np.maximum(lower - variable.value, variable.value - upper)) > allowed:
            raise _fault(task, f"miss the bounds of {name}")
    objective, bounds = float(declaration.objective.value), solution.certificate
    # An error in a score changes the objective by at most its multiplier.
    rounding = 1e3 * abs(task.shape.scale / multiple) * error * float(np.abs(point.alpha).sum())
    # At a kink it can make slack, which costs the whole penalty however small the multiplier is.
    penalty = task.program.price[point.alpha != 0]
    rounding += 4 * abs(task.shape.scale / multiple) * error * float(penalty[np.isfinite(penalty)].sum())
    if (
        not abs(objective - solution.objective)
        <= 2 * (bounds.upper - bounds.lower) + 1e-9 * abs(objective) + rounding
    ):
        raise _fault(task, f"give it the objective {objective:.9g}, not {solution.objective:.9g}")


def _in_a_plane(scores: Vector, norm_squared: float, diagonal: Vector) -> tuple[Matrix, Vector]:
    """Points and a v in two dimensions, with the same ⟨v, x_i⟩, ‖v‖ and ‖x_i‖ as in feature space.

    A primal with a kernel form sees nothing else of them, so it can be evaluated on every point.
    """
    length = np.sqrt(norm_squared)
    along = scores / length if length else 0 * scores
    return np.column_stack([along, np.sqrt(np.maximum(diagonal - along**2, 0))]), np.array([length, 0.0])


def _fault(task: ShapedTask, what: str) -> SvmqpError:
    return SvmqpError(
        f"The answer to {task.formulation} failed its last check: put back into the primal, its variables "
        f"{what}. Does the function declare another problem on these data than on a small sample?"
    )

"""Putting the engine's answer back into the user's own CVXPY primal, which the engine never saw."""

from collections.abc import Mapping

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector, is_sparse
from svmqp.data.totals import largest, over_blocks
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
    scores, v, norm_squared, _ = task.scores(point)
    X, multiple = task.counted.X, task.shape.multiple
    if v is None or (is_sparse(X) and X.shape[0] * X.shape[1] > MOST_ENTRIES):
        X, v = in_a_plane(scores, norm_squared, diagonal)
    declaration = declared_on(task, X)
    for name, variable in declaration.variables.items():
        value = multiple * v if name == task.shape.vector else np.asarray(solution.variables[name])
        per_point = name != task.shape.vector and value.shape == task.price.shape
        variable.save_value(np.reshape(value[task.rows] if per_point else value, variable.shape))
    constraints = declaration.constraints.items()
    violations = {f"its constraint {name!r}": np.max(item.violation()) for name, item in constraints}
    for name, variable in declaration.variables.items():
        lower, upper = attribute_bounds(variable)
        violations[f"the bounds of {name}"] = np.max(
            np.maximum(lower - variable.value, variable.value - upper)
        )
    require_fit(task, point, solution.objective, float(declaration.objective.value), violations)


def require_fit(
    task: ShapedTask, point: Certified, reported: float, objective: float, violations: Mapping[str, float]
) -> None:
    """`objective` and `violations` were measured in the primal. They may be off by rounding error."""
    scores, _, _, shift = task.scores(point)
    sizes = np.array([np.abs(scores).max(), np.abs(task.shape.linear).max(), point.scores.error.max()])
    score, linear, score_error = over_blocks(sizes, largest)
    penalty, multiple, bounds = task.program.price[point.alpha != 0], task.shape.multiple, task.bounds(point)
    mass, at_kinks = over_blocks(np.array([np.abs(point.alpha).sum(), penalty[np.isfinite(penalty)].sum()]))
    size = abs(multiple) * (score + linear + abs(shift))
    error = abs(multiple) * score_error + EPS * size
    for what, violation in violations.items():
        if violation > _VIOLATION * size + 1e3 * error:
            raise _fault(task, f"miss {what} by {violation:.3g}")
    # An error in a score changes the objective by at most its multiplier.
    # At a kink it can make slack, which costs the whole penalty however small the multiplier is.
    rounding = abs(task.shape.scale / multiple) * error * (1e3 * mass + 4 * at_kinks)
    if not abs(objective - reported) <= 2 * (bounds.upper - bounds.lower) + 1e-9 * abs(objective) + rounding:
        raise _fault(task, f"give it the objective {objective:.9g}, not {reported:.9g}")


def in_a_plane(scores: Vector, norm_squared: float, diagonal: Vector) -> tuple[Matrix, Vector]:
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

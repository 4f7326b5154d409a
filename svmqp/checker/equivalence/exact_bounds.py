"""A solver leaves α at 1e-11 where it means 0, and a rule that tests `alpha > 0` is not wrong for that."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Vector
from svmqp.formulations.cvxpy_adapter import attribute_bounds
from svmqp.formulations.declaration import Declaration

# How near a bound counts as on it: relative to the largest entry, and absolute.
# A degenerate row, with no room and no multiplier, is left at the square root of the solver's accuracy.
_NEAR = ((1e-7, 1e-9), (1e-4, 1e-6), (1e-4, 1e-4), (0, 0))


def on_bounds(declaration: Declaration, values: dict[str, Vector]) -> Iterator[dict[str, Vector]]:
    """Readings of an answer, with the entries that are near a bound put exactly on it; the last is raw."""
    bounds = {name: _bounds(variable, declaration) for name, variable in declaration.variables.items()}
    for relative, absolute in _NEAR:
        reading = {name: np.array(value) for name, value in values.items()}
        for name, value in reading.items():
            near = relative * np.abs(value).max() + absolute
            for bound in bounds[name]:
                np.copyto(value, bound, where=np.abs(value - bound) < near)
        yield reading


def _bounds(variable: cp.Variable, declaration: Declaration) -> list[Vector | float]:
    """0, and every bound on the entries one by one, however it is spelled."""
    found: list[Vector | float] = [0.0, *attribute_bounds(variable)]
    ramp = 2.0 + np.arange(variable.size).reshape(variable.shape)
    for constraint in declaration.constraints.values():
        if not isinstance(constraint, cp.constraints.Inequality) or constraint.shape != variable.shape:
            continue
        if [other.id for other in constraint.variables()] != [variable.id]:
            continue
        at_zero, at_one, at_ramp = (
            constraint.expr.tree_copy({id(variable): cp.Constant(point)}).value
            for point in (0 * ramp, 0 * ramp + 1, ramp)
        )
        slope = at_one - at_zero
        if np.all(slope != 0) and np.allclose(at_ramp, at_zero + slope * ramp):
            bound = -at_zero / np.round(slope, 9)
            # |α| ≤ u bounds both sides.
            found += [bound] if constraint.expr.is_affine() else [bound, -bound]
    return found

"""A problem at its current point, as arrays: minimise f(x) subject to g(x) ≤ 0 and h(x) = 0."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from svmqp.checker.kkt.derivatives import Coordinates, flat, nonsmooth_atoms
from svmqp.data.arrays import Matrix, Sparse, Vector
from svmqp.formulations.cvxpy_adapter import atom_name, distinct

_EQUALITIES = (cp.constraints.Equality, cp.constraints.Zero)
_INEQUALITIES = (cp.constraints.Inequality, cp.constraints.NonPos, cp.constraints.NonNeg)
_STRUCTURES = ("symmetric", "diag", "PSD", "NSD", "sparsity")


@dataclass(frozen=True, eq=False)
class Rows:
    """One constraint. `multiplier` and `jacobian` are None where CVXPY has none."""

    name: str
    shape: tuple[int, ...]
    is_equality: bool
    value: Vector
    jacobian: Sparse
    multiplier: Vector | None


class Point:
    """`obstacles` says, for a variable's id, why its stationarity cannot be checked."""

    def __init__(self, problem: cp.Problem, constraints: dict[str, cp.Constraint], reach: float) -> None:
        self.variables = problem.variables()
        self.names = distinct([variable.name() for variable in self.variables])
        self._coordinates, self._reach = Coordinates(self.variables), reach
        self.blocks = self._coordinates.blocks
        self.x = np.concatenate([flat(variable.value) for variable in self.variables])
        self.obstacles: dict[int, str] = {}
        for variable in self.variables:
            for attribute in _STRUCTURES:
                if variable.attributes[attribute]:
                    self._block(variable, f"the attribute {attribute} has no multiplier")

        objective = problem.objective
        self._cost = objective.expr if isinstance(objective, cp.Minimize) else -objective.expr
        self._differentiate(self._cost, "the objective")
        self.gradient = self.gradient_at(self.x)
        self.rows: list[Rows] = []
        self.cones: list[str] = []
        for name, constraint in constraints.items():
            self._add(name, constraint, sum(other is constraint for other in constraints.values()))

    def gradient_at(self, x: Vector) -> Vector:
        jacobian = self._coordinates.evaluate(self._cost, x)[1]
        return np.zeros(len(x)) if jacobian is None else flat(jacobian)

    def _add(self, name: str, constraint: cp.Constraint, copies: int) -> None:
        subject = f"the constraint {name}"
        if not isinstance(constraint, _EQUALITIES + _INEQUALITIES):
            self.cones.append(name)
            self._block(constraint, f"{subject} is a cone")
            return
        expression = -constraint.expr if isinstance(constraint, cp.constraints.NonNeg) else constraint.expr
        value, jacobian = self._differentiate(expression, subject)
        multiplier = None if constraint.dual_value is None else flat(constraint.dual_value)
        if multiplier is None or multiplier.shape != value.shape:
            multiplier = None
            self._block(constraint, f"{subject} has no multiplier")
        if copies > 1:
            self._block(constraint, f"{subject} is listed twice, and CVXPY keeps one of its multipliers")
        is_equality = isinstance(constraint, _EQUALITIES)
        self.rows.append(Rows(name, constraint.shape, is_equality, value, jacobian, multiplier))

    def _differentiate(self, expression: cp.Expression, subject: str) -> tuple[Vector, Matrix]:
        value, jacobian = self._coordinates.evaluate(expression, self.x)
        for atom in nonsmooth_atoms(expression, self._reach):
            self._block(atom, f"{subject} is at a point where {atom_name(atom)} has no gradient")
        if jacobian is None:
            self._block(expression, f"no gradient of {subject} could be confirmed here")
        return value, jacobian

    def _block(self, part: cp.Expression | cp.Constraint, reason: str) -> None:
        for variable in part.variables():
            self.obstacles.setdefault(variable.id, reason)

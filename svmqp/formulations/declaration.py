"""A CVXPY problem with its variables and constraints by name."""

from functools import cached_property
from typing import Any

import cvxpy as cp
from cvxpy.atoms.quad_form import QuadForm

from svmqp.errors import InputError
from svmqp.kernels.gram import factor


class Declaration:
    """`problem` is a real `cvxpy.Problem`: read it, extend it with `subject_to`, or solve it yourself."""

    def __init__(self, objective: Any, constraints: dict[str, cp.Constraint], formulation: str = "") -> None:
        self.objective = objective
        self.constraints = constraints
        self.formulation = formulation
        # A formulation's file declares without a name. Only its own parts may be typeset from the textbook.
        self._textbook = {} if formulation else {"": objective, **constraints}
        self.point_latex = "x_i"  # how a row is typeset

    @cached_property
    def problem(self) -> cp.Problem:
        return cp.Problem(self.objective, list(self.constraints.values()))

    @property
    def variables(self) -> dict[str, cp.Variable]:
        return {variable.name(): variable for variable in self.problem.variables()}

    def subject_to(self, **constraints: cp.Constraint) -> "Declaration":
        """The same variables and objective, with more constraints by name. A name in use is replaced."""
        for name, constraint in constraints.items():
            if not isinstance(constraint, cp.Constraint):
                raise InputError(f"{name} must be a CVXPY constraint, not {type(constraint).__name__}.")
        return self._derived(self.objective, self.constraints | constraints)

    def factored(self) -> "Declaration":
        """The same problem with each αᵀKα written as ‖Fᵀα‖², for a solver that refuses a singular K."""
        return self._derived(_factored(self.objective), self.constraints)

    def _derived(self, objective: Any, constraints: dict[str, cp.Constraint]) -> "Declaration":
        derived = Declaration(objective, constraints, self.formulation)
        derived._textbook, derived.point_latex = self._textbook, self.point_latex
        return derived

    def _repr_latex_(self) -> str:
        from svmqp.display.latex import problem_latex

        latex = problem_latex(
            self.formulation, self.objective, self.constraints, self._textbook, self.point_latex
        )
        return f"$${latex}$$"

    def __repr__(self) -> str:
        variables = ", ".join(f"{name}{list(v.shape) or ''}" for name, v in self.variables.items())
        constraints = ", ".join(self.constraints) or "none"
        return f"<Declaration {self.formulation}: variables {variables}; constraints {constraints}>"


def _factored(expression: Any) -> Any:
    if isinstance(expression, QuadForm):
        vector, matrix = expression.args
        return cp.sum_squares(factor(matrix.value).T @ vector)
    if not expression.args:
        return expression
    return expression.copy([_factored(argument) for argument in expression.args])

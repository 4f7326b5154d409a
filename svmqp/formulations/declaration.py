"""A CVXPY problem with its variables and constraints by name."""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import cvxpy as cp
from cvxpy.atoms.quad_form import QuadForm
from numpy.typing import ArrayLike

from svmqp.data.arrays import Dense
from svmqp.errors import InputError, encodable, unknown_name
from svmqp.kernels.gram import factor
from svmqp.kernels.space import KernelSpace, Space

if TYPE_CHECKING:
    from svmqp.formulations.substitution import Substitution
    from svmqp.optimality.task import Task

Node = TypeVar("Node", cp.Expression, cp.Constraint, cp.Minimize | cp.Maximize)


class Declaration:
    """A formulation written in CVXPY on one sample. Read it, edit it, and solve it with `svmqp.solve`.

    Parameters
    ----------
    objective : cvxpy.Minimize or cvxpy.Maximize
    constraints : dict of str to cvxpy.Constraint
    formulation : str, optional
        The name under which it is shown. `build` makes declarations for you.

    Attributes
    ----------
    problem : cvxpy.Problem
    variables : dict of str to cvxpy.Variable

    Examples
    --------
    >>> import svmqp
    >>> declared = svmqp.build("hard_margin", [0, 2], [-1, 1])
    >>> steep = declared.subject_to(steep=declared.variables["w"] >= 3)
    >>> round(svmqp.solve(steep).objective, 6)
    4.5
    """

    def __init__(
        self,
        objective: cp.Minimize | cp.Maximize,
        constraints: dict[str, cp.Constraint],
        formulation: str = "",
    ) -> None:
        self.objective = objective
        self.constraints = constraints
        self.formulation = formulation
        # A formulation's file declares without a name. These are its own parts, with the objective under "".
        self.textbook = {} if formulation else {"": objective, **constraints}
        # The data that `build` declared it on.
        self.task: Task | None = None
        self.space: Space | None = None
        self.model: Model | None = None  # if the function that returned it says how it predicts
        self.substitution: Substitution | None = None  # if that function wrote it in another form

    def __getstate__(self) -> dict[str, object]:
        """Without `problem`, which holds a solver once it has been solved."""
        return {name: value for name, value in vars(self).items() if name != "problem"}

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
        return self._edited(self.objective, self.constraints | constraints)

    def without(self, *names: str) -> "Declaration":
        """The same variables and objective, without the constraints of these names."""
        for name in names:
            if not isinstance(name, str) or name not in self.constraints:
                raise unknown_name("constraint", name, self.constraints)
        return self._edited(self.objective, {k: v for k, v in self.constraints.items() if k not in names})

    def factored(self) -> "Declaration":
        """The same problem with each αᵀKα written as ‖Fᵀα‖², for a solver that refuses a singular K."""
        return self._edited(rebuilt(self.objective, _factored), self.constraints)

    def _edited(
        self, objective: cp.Minimize | cp.Maximize, constraints: dict[str, cp.Constraint]
    ) -> "Declaration":
        edited = copy.copy(self)
        vars(edited).pop("problem", None)
        edited.objective, edited.constraints = objective, constraints
        return edited

    def _repr_latex_(self) -> str:
        from svmqp.display.declaration_latex import problem_latex

        point = r"\varphi(x_i)" if isinstance(self.space, KernelSpace) else "x_i"
        return (
            f"$${problem_latex(self.formulation, self.objective, self.constraints, self.textbook, point)}$$"
        )

    def __repr__(self) -> str:
        variables = ", ".join(f"{name}{list(v.shape) or ''}" for name, v in self.variables.items())
        constraints = ", ".join(self.constraints) or "none"
        return encodable(
            f"<Declaration {self.formulation}: variables {variables}; constraints {constraints}>"
        )


@dataclass(frozen=True, eq=False)
class Model:
    """What your primal returns in place of its problem, to say how a new point is scored.

    Parameters
    ----------
    problem : cvxpy.Problem
    score : function, optional
        From a table Z of new points, a row each, to an expression in the problem's variables with one score
        for each point, or one row of scores. Z has the columns that X has in your function. Left out, the
        score is read from the problem.
    predict : function, optional
        From the array of scores to the predictions, coded as in y: real values, ±1, or 0, …, k − 1. Left out,
        a classifier takes the sign, a model of many classes the largest column, and a regression the score
        itself. A point is normal if each of its scores is ≥ 0.

    Notes
    -----
    Under a kernel, `score` may use Z only in inner products, as in ``Z @ X.T @ alpha + b``.

    Without `score`, svmqp accepts a score only if the loss rewards it. A classifier must ask for opposite
    signs on the two classes, or for the largest score in the column of a point's own class. A regression
    must compare the score with y, or with a fixed multiple of y plus a constant. Without labels, the loss
    must begin where the score becomes negative. If no one vector is w, as in ``X @ u - X @ v``, the score is
    read for at most d = 200 features, and m d² ≤ 10⁷.

    Examples
    --------
    >>> import cvxpy as cp, numpy as np, svmqp
    >>> def growth(X, y):
    ...     w, b = cp.Variable(X.shape[1]), cp.Variable()
    ...     problem = cp.Problem(cp.Minimize(cp.sum_squares(np.log(y) - X @ w - b)))
    ...     return svmqp.Model(problem, score=lambda Z: Z @ w + b, predict=np.exp)
    >>> svmqp.solve(growth, [0, 1, 2], [1, 2, 4], task="regression").predict([3]).round(4).tolist()
    [8.0]
    """

    problem: cp.Problem | Declaration
    score: Callable[[Dense], cp.Expression | Dense] | None = None
    predict: Callable[[Dense], ArrayLike] | None = None

    def __post_init__(self) -> None:
        examples = {"score": "lambda Z: Z @ w + b", "predict": "np.exp"}
        for name, example in examples.items():
            if (given := getattr(self, name)) is not None and not callable(given):
                raise InputError(f"{name} must be a function, as in {name}={example}.")
        if self.score is None and self.predict is not None:
            raise InputError(f"predict needs the score that it receives, as in score={examples['score']}.")


def rebuilt(node: Node, change: Callable[[cp.Expression], cp.Expression | None]) -> Node:
    """With each part replaced by what `change` returns for it, if anything."""
    if isinstance(node, cp.Expression) and (changed := change(node)) is not None:
        return changed
    return with_args(node, [rebuilt(argument, change) for argument in node.args])


def with_args(node: Node, args: list[cp.Expression]) -> Node:
    """What is unchanged stays the same object: the tracer knows it by that, and `perspective` has no copy."""
    return node if all(map(operator.is_, args, node.args)) else node.copy(args)


def _factored(node: cp.Expression) -> cp.Expression | None:
    return cp.sum_squares(factor(node.args[1].value).T @ node.args[0]) if isinstance(node, QuadForm) else None

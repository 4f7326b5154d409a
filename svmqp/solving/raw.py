"""One call to a CVXPY solver: its answer untouched, and how accurately it solved what it was given."""

import math
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Vector
from svmqp.formulations.declaration import Declaration
from svmqp.optimality.conic import ConicAnswer
from svmqp.solving.solvers import Options

# A solver's residuals give a first-order estimate of its error, not a bound.
SAFETY = 4.0


@dataclass(frozen=True)
class Raw:
    """`error` estimates the distance from `value` to the problem's own optimum; it is inf if unknown.

    `infeasibility` is the largest violation of a constraint, and `residual` the largest error in any
    equation that the solver had to meet, stationarity included.
    """

    solver: str
    status: str
    value: float = math.nan
    error: float = math.inf
    variables: dict[str, Vector] = field(default_factory=dict)
    multipliers: dict[str, Vector] = field(default_factory=dict)
    infeasibility: float = math.inf
    residual: float = math.inf
    conic: ConicAnswer | None = None

    @property
    def has_point(self) -> bool:
        return math.isfinite(self.value)

    @property
    def has_no_optimum(self) -> bool:
        """According to the solver, which a change of units can mislead."""
        return self.status.startswith(("infeasible", "unbounded", "refused"))


def solve_declaration(declaration: Declaration, solver: str, options: Options) -> Raw:
    """Failure is a status. Nothing is printed, and nothing that threads share is changed to achieve that."""
    with np.errstate(all="ignore"):
        if solver == "ecos":  # it needs a factor anyway, and CVXPY's own warns of a singular matrix
            return _solve(declaration.factored(), solver, options)
        raw = _solve(declaration, solver, options)
        return _solve(declaration.factored(), solver, options) if raw.status == "refused" else raw


def _solve(declaration: Declaration, solver: str, options: Options) -> Raw:
    """CVXPY's public steps expose the solver's residuals, and skip the warnings that repeat the status."""
    problem = declaration.problem
    if solver == "osqp":
        # Whatever `verbose` says, OSQP prints a line when no constraint is active. An equality always is.
        problem = cp.Problem(problem.objective, [*problem.constraints, cp.Variable() == 0])
    # Each problem is solved once, so CVXPY's warning that solving it again would be slow does not apply.
    not_dpp = bool(problem.parameters()) and not problem.is_dpp()
    try:
        data, chain, inverse = problem.get_problem_data(
            solver.upper(), ignore_dpp=not_dpp, solver_opts=dict(options)
        )
    except (ValueError, cp.DCPError, cp.SolverError):
        return Raw(solver, "refused")
    if solver == "clarabel" and len(data["dims"].soc) > 1:
        # On a few hundred wide cones, the factorisation that Clarabel would pick takes minutes.
        options = options | {"direct_solve_method": "qdldl"}
    try:
        result = chain.solve_via_data(problem, data, False, False, dict(options))
        problem.unpack(chain.invert(result, inverse))
    except (ValueError, AssertionError, cp.SolverError):  # `perspective` asserts that its scale is not 0
        return Raw(solver, "solver_error")
    conic = _conic(solver, data, result, float(inverse[-1]["offset"]))
    variables = {name: variable.value for name, variable in declaration.variables.items()}
    if any(value is None or not np.isfinite(value).all() for value in variables.values()):
        return Raw(solver, problem.status, conic=conic)
    value = float(problem.objective.value)
    error, residual = _accuracy(conic)
    # The two differ by the slack in whatever variables CVXPY added.
    error += abs(value - problem.solution.opt_val)
    infeasibility = max((float(np.max(item.violation())) for item in problem.constraints), default=0.0)
    multipliers = {name: constraint.dual_value for name, constraint in declaration.constraints.items()}
    # A cone's is a list of arrays of different shapes, which only `conic` needs.
    multipliers = {name: found for name, found in multipliers.items() if not isinstance(found, list | None)}
    error = error if math.isfinite(error) else math.inf
    return Raw(solver, problem.status, value, error, variables, multipliers, infeasibility, residual, conic)


def _conic(solver: str, data: dict[str, Any], result: Any, constant: float) -> ConicAnswer | None:
    """The problem and the answer in one standard form, whichever solver gave it."""
    if solver == "clarabel":
        c, A, b = data["c"], data["A"], data["b"]
        x, z, s = np.array(result.x), np.array(result.z), np.array(result.s)
    elif solver == "scs":
        c, A, b, x, z, s = data["c"], data["A"], data["b"], result["x"], result["y"], result["s"]
    elif solver == "ecos":
        c, x, z = data["c"], result["x"], np.concatenate([result["y"], result["z"]])
        A = sparse.vstack([part for part in (data["A"], data["G"]) if part is not None])
        b = np.concatenate([part for part in (data["b"], data["h"]) if part is not None])
        s = np.concatenate([np.zeros(len(result["y"])), result["s"]])
    elif solver == "osqp" and result.x is not None and np.asarray(result.x).dtype != object:
        c, A, b = data["q"], sparse.vstack([data["A"], data["F"]]), np.concatenate([data["b"], data["G"]])
        inequality = np.arange(len(b)) >= len(data["b"])
        x, z = result.x, np.where(inequality, np.maximum(result.y, 0), result.y)
        s = np.where(inequality, np.maximum(b - A @ x, 0), 0)
    else:
        return None
    P = data["P"] if data.get("P") is not None else sparse.csr_array((len(x), len(x)))
    dims = data["dims"]
    return ConicAnswer(P, c, A, b, x, z, s, dims.zero, dims.nonneg, tuple(dims.soc), constant)


def _accuracy(answer: ConicAnswer | None) -> tuple[float, float]:
    """The duality gap plus what each residual is worth, and the largest residual."""
    if answer is None:
        return math.inf, math.inf
    P, c, A, b, x, z, s = answer.P, answer.c, answer.A, answer.b, answer.x, answer.z, answer.s
    infeasibility, gradient = np.abs(A @ x + s - b), np.abs(P @ x + c + A.T @ z)
    size_x, size_z = np.abs(x), np.abs(z)
    rounding = EPS * (size_x @ (abs(P) @ size_x + np.abs(c)) + size_z @ (abs(A) @ size_x + np.abs(b)))
    # The optimum may use a coordinate or a multiplier that this point leaves at 0.
    unseen = infeasibility.max(initial=0) * size_z.max(initial=0) + gradient.max() * size_x.max()
    error = abs(s @ z) + size_z @ infeasibility + size_x @ gradient + unseen + rounding
    return float(error), float(max(gradient.max(), infeasibility.max(initial=0)))

"""One call to a CVXPY solver: its answer, and how accurately it solved what it was given."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Sparse, Vector
from svmqp.formulations.cvxpy_adapter import Reduction
from svmqp.formulations.declaration import Declaration
from svmqp.optimality.conic import Cones, ConicAnswer, StandardForm, Units, made_feasible
from svmqp.solving.solvers import Options

# A solver's residuals give a first-order estimate of its error, not a bound.
SAFETY = 4.0
# The names under which each solver takes c, and then the rows of A and b: together, or equalities first.
_KEYS = {
    "clarabel": ("c", [("A", "b")]),
    "scs": ("c", [("A", "b")]),
    "ecos": ("c", [("A", "b"), ("G", "h")]),
    "osqp": ("q", [("A", "b"), ("F", "G")]),
}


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
    """The solver's answer, untouched. Failure is a status.

    Nothing is printed, and nothing that threads share is changed to achieve that.
    """
    with np.errstate(all="ignore"):
        reduced = reduce(declaration, solver, options)
        return Raw(solver, "refused") if reduced is None else reduced.solve(options)


def reduce(declaration: Declaration, solver: str, options: Options) -> "Reduced | None":
    """None if the solver cannot take the problem."""
    # ECOS needs a factor of each matrix anyway, and CVXPY's own warns of a singular one.
    for is_factored in (True,) if solver == "ecos" else (False, True):
        problem = (declaration.factored() if is_factored else declaration).problem
        if solver == "osqp":
            # Whatever `verbose` says, OSQP prints a line when no constraint is active. An equality always is.
            problem = cp.Problem(problem.objective, [*problem.constraints, cp.Variable() == 0])
        # Each problem is reduced once, so CVXPY's warning that doing it again would be slow does not apply.
        not_dpp = bool(problem.parameters()) and not problem.is_dpp()
        try:
            steps = problem.get_problem_data(solver.upper(), ignore_dpp=not_dpp, solver_opts=dict(options))
        except (ValueError, cp.DCPError, cp.SolverError):
            continue
        return Reduced(declaration, solver, Reduction(problem, *steps))
    return None


@dataclass(frozen=True, eq=False)
class Reduced:
    """CVXPY's public steps expose the solver's residuals, and skip the warnings that repeat the status."""

    declaration: Declaration
    solver: str
    steps: Reduction

    @cached_property
    def form(self) -> StandardForm:
        """The problem in one form, whichever solver takes it."""
        data, dims, (cost, keys) = self.steps.data, self.steps.data["dims"], _KEYS[self.solver]
        n = len(data[cost])
        parts = [(data[A], data[b]) for A, b in keys if data[A] is not None]
        A = sparse.vstack([A for A, _ in parts] or [sparse.csc_array((0, n))], format="csc")
        b = np.concatenate([[], *(b for _, b in parts)])
        if (is_void := b == np.inf).any():  # x ≤ ∞ says no more than 0 ≤ 1
            A, b = sparse.diags_array(1.0 * ~is_void) @ A, np.where(is_void, 1, b)
        P = sparse.csc_array((n, n) if data.get("P") is None else data["P"])
        triangles = [(np.triu_indices if self.solver == "scs" else np.tril_indices)(k) for k in dims.psd]
        exponential = dims.exp, (0, 2, 1) if self.solver == "ecos" else (0, 1, 2)
        heads = [*([power, 1 - power] for power in dims.p3d), *dims.pnd]
        cones = Cones.of(dims.zero, dims.nonneg, dims.soc, triangles, exponential, heads)
        return StandardForm(P, data[cost], sparse.csc_array(A), b, cones, self.steps.constant)

    @cached_property
    def rotated(self) -> tuple[StandardForm, Sparse]:
        """The form that `Units` refer to, and the matrix that leads to its rows."""
        cones, turn = self.form.cones.rotated(self.form.A, self.form.b)
        return replace(self.form, A=turn @ self.form.A, b=turn @ self.form.b, cones=cones), turn

    def solve(self, options: Options) -> Raw:
        result = self._run(self.steps.data, options)
        points = None if result is None else self._points(self.steps.data, result)
        conic = points and ConicAnswer(self.form, *points)
        return self._raw(result, conic)

    def solve_in(self, units: Units, options: Options, *, feasibility: bool = False) -> Raw:
        """Solve in other units, and make the point feasible. Only `conic` stays in those units."""
        form, turn = self.rotated[0].in_units(units), self.rotated[1]
        if feasibility:
            form = replace(form, P=0 * form.P, c=0 * form.c)
        back = sparse.diags_array(1 / (turn @ turn).diagonal()) @ turn  # its inverse, which is symmetric too
        (cost, keys), A, b = _KEYS[self.solver], (back @ form.A).tocsr(), back @ form.b
        data = self.steps.data | {cost: form.c / units.value}
        if data.get("P") is not None:
            data["P"] = (form.P / units.value).tocsc()
        split = len(b) if len(keys) == 1 else form.cones.equalities
        for (left, right), rows in zip(keys, (slice(split), slice(split, None)), strict=False):
            if data[left] is not None:
                data[left], data[right] = A[rows].tocsc(), b[rows]
        result = self._run(data, options)
        if result is None or (points := self._points(data, result)) is None:
            return self._raw(result, None)
        conic = ConicAnswer(form, points[0], units.value * (back @ points[1]), turn @ points[2])
        status = self.steps.status(result)
        if status in cp.settings.INF_OR_UNB:
            return Raw(self.solver, status, conic=conic)
        conic = made_feasible(conic) or conic
        x, z = units.columns * conic.x, turn @ (units.rows.T @ conic.z)
        return self._raw(self._with_points(result, x, z), conic)

    def _run(self, data: dict[str, Any], options: Options) -> Any:
        if self.solver == "clarabel" and len(data["dims"].soc) > 1:
            # On a few hundred wide cones, the factorisation that Clarabel would pick takes minutes.
            options = options | {"direct_solve_method": "qdldl"}
        try:
            return self.steps.run(data, options)
        except (ValueError, cp.SolverError):
            return None

    def _points(self, data: dict[str, Any], result: Any) -> tuple[Vector, Vector, Vector] | None:
        """x, z and s."""
        if self.solver == "clarabel":
            return np.array(result.x), np.array(result.z), np.array(result.s)
        if self.solver == "scs":
            return result["x"], result["y"], result["s"]
        if self.solver == "ecos":
            return result["x"], np.append(result["y"], result["z"]), np.append(0 * result["y"], result["s"])
        if self.solver != "osqp" or result.x is None or np.asarray(result.x).dtype == object:
            return None
        split, room = len(data["b"]), np.maximum(data["G"] - data["F"] @ result.x, 0)
        z = np.append(result.y[:split], np.maximum(result.y[split:], 0))
        return result.x, z, np.append(np.zeros(split), room)

    def _with_points(self, result: Any, x: Vector, z: Vector) -> Any:
        """The result with another x and z. The certificate judges them, even if the solver gave up."""
        if self.solver == "clarabel":
            return SimpleNamespace(x=x, z=z, status="Solved", obj_val=0.0, solve_time=0.0, iterations=0)
        if self.solver == "osqp":
            return SimpleNamespace(x=x, y=z, info=result.info)
        split = len(z) if self.solver == "scs" else self.form.cones.equalities
        return result | {"x": x, "y": z[:split], "z": z[split:]}

    def _raw(self, result: Any, conic: ConicAnswer | None) -> Raw:
        problem, declaration, solver = self.steps.problem, self.declaration, self.solver
        if result is None:
            return Raw(solver, "solver_error")
        try:
            self.steps.unpack(result)
        except (ValueError, AssertionError, cp.SolverError):  # `perspective` asserts that its scale is not 0
            return Raw(solver, "solver_error")
        variables = {name: variable.value for name, variable in declaration.variables.items()}
        if any(value is None or not np.isfinite(value).all() for value in variables.values()):
            return Raw(solver, problem.status, conic=conic)
        value = float(problem.objective.value)
        error, residual = _accuracy(conic)
        if conic is not None:  # the two differ by the slack in whatever variables CVXPY added
            sense = 1 if problem.objective.NAME == "minimize" else -1
            error += abs(sense * value - conic.form.objective(conic.x))
        infeasibility = max((float(np.max(item.violation())) for item in problem.constraints), default=0.0)
        multipliers = {name: constraint.dual_value for name, constraint in declaration.constraints.items()}
        # A cone's is a list of arrays of different shapes, which only `conic` needs.
        multipliers = {
            name: found for name, found in multipliers.items() if not isinstance(found, list | None)
        }
        error = error if math.isfinite(error) else math.inf
        return Raw(
            solver, problem.status, value, error, variables, multipliers, infeasibility, residual, conic
        )


def _accuracy(answer: ConicAnswer | None) -> tuple[float, float]:
    """The duality gap plus what each residual is worth, and the largest residual."""
    if answer is None:
        return math.inf, math.inf
    form, x, z, s = answer.form, answer.x, answer.z, answer.s
    P, c, A, b = form.P, form.c, form.A, form.b
    infeasibility, gradient = np.abs(A @ x + s - b), np.abs(P @ x + c + A.T @ z)
    size_x, size_z = np.abs(x), np.abs(z)
    rounding = EPS * (size_x @ (abs(P) @ size_x + np.abs(c)) + size_z @ (abs(A) @ size_x + np.abs(b)))
    # The optimum may use a coordinate or a multiplier that this point leaves at 0.
    unseen = infeasibility.max(initial=0) * size_z.max(initial=0) + gradient.max() * size_x.max()
    error = abs(s @ z) + size_z @ infeasibility + size_x @ gradient + unseen + rounding
    return float(error), float(max(gradient.max(), infeasibility.max(initial=0)))

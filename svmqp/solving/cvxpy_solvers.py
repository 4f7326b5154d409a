"""Calling CVXPY's solvers: one call, with an estimate of its accuracy, and further tries in other units."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Sparse, Vector
from svmqp.formulations.building import declare
from svmqp.formulations.cvxpy_adapter import Reduction
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.table import Formulation, ProblemData
from svmqp.kernels.space import Space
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
# After the first try: the accuracy to ask for; the multiple of the balanced unit of length to use, if any;
# and whether to bring the objective to an ordinary size.
_RETRIES = ((1e-12, 1, False), (1e-13, None, True), (1e-10, 2, False), (1e-9, None, False))
# For a standard form: its units, where "fitted" is to the last answer, and the accuracy to ask for.
_CONIC_TRIES = (
    ("written", 1e-11),
    ("equilibrated", 1e-11),
    ("fitted", 1e-12),
    ("fitted", 1e-13),
    ("fitted", 1e-10),
    ("written", 1e-13),
    ("fitted", 1e-12),
    ("written", 1e-9),
)
_FAR_OFF = 0.1  # a relative error at which an unfinished answer is of no use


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

    def solve_in(
        self, units: Units, options: Options, out_of_time: Callable[[], bool], *, feasibility: bool = False
    ) -> Raw:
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
        if out_of_time() and not _accuracy(conic)[0] <= _FAR_OFF * abs(form.objective(conic.x)):
            return Raw(self.solver, status)  # to repair and certify it would take longer than the solver had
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


# Rescaling a problem, solving it and trying again. Every answer is in the original units.


@dataclass(frozen=True, eq=False)
class AsWritten:
    """A problem whose units are unknown, so that only its objective can be rescaled."""

    declaration: Declaration

    def balanced_unit(self, best: Raw, size: float) -> float:
        return 1.0

    def solve(self, solver: str, options: Options, unit: float, weight: float) -> Raw:
        return _solve_weighted(self.declaration, solver, options, weight)


@dataclass(frozen=True, eq=False)
class OnData:
    """A formulation on data. Its family says how each quantity changes with the unit of length."""

    formulation: Formulation
    data: ProblemData

    def balanced_unit(self, best: Raw, size: float) -> float:
        """The unit of length that would bring near 1 what is known: w, the value, or the penalties."""
        if self.formulation.family.is_detector:
            unit = math.sqrt(size)
        elif self.formulation.is_width:
            unit = math.sqrt(min(size, 1))
        elif not best.has_point:
            # Halfway, in digits, to penalties near 1. Without slack, a thin margin makes w long.
            unit = self.data.price.max() ** -0.25 if self.formulation.has_slack else 1 / 1024
        else:
            unit = 1 / max(float(np.linalg.norm(best.variables.get("w", math.sqrt(size)))), 1e-3)
        return 2.0 ** round(math.log2(unit))

    def solve(self, solver: str, options: Options, unit: float, weight: float) -> Raw:
        """Solve with the points divided by `unit`, and undo that."""
        price = self.data.price / unit ** self.power("alpha")
        declaration = declare(
            self.formulation.name, replace(self.data, unit=self.data.unit * unit, price=price)
        )
        raw = _solve_weighted(declaration, solver, options, weight)
        # A constraint has the units of α in a dual, and of a score in a primal.
        constraint = unit ** self.power("alpha" if "alpha" in raw.variables else "score")
        raw = _rescaled(raw, unit ** self.power("value"), constraint)
        variables = {name: value * unit ** self.power(name) for name, value in raw.variables.items()}
        return replace(raw, variables=variables)

    def power(self, quantity: str) -> int:
        """A quantity's units, as a power of the unit of length. Offsets and slacks are scores."""
        w = 0 if self.formulation.is_width else self.formulation.family.unit_power
        value = 1 if self.formulation.is_width else 2 * w
        return {"value": value, "alpha": w - 1, "w": w, "c": w}.get(quantity, w + 1)


def natural_unit(space: Space) -> float:
    """The power of two nearest to the points' typical length. Dividing by it loses no digit."""
    length_squared = float(np.mean(space.diagonal))
    return 2.0 ** round(math.log2(length_squared) / 2) if length_squared > 0 else 1.0


def tries(
    problem: AsWritten | OnData, solver: str, options_for: Callable[[float], Options], accuracy: float
) -> Iterator[Raw]:
    """One solver's answers, each scaled by what the best so far shows. The caller stops when content."""
    best = problem.solve(solver, options_for(accuracy), 1.0, 1.0)
    yield best
    for accuracy, stretch, reweight in _RETRIES:
        # Solvers mix absolute and relative tests, so they do best when the answer is of ordinary size.
        size = abs(best.value) if best.has_point and abs(best.value) > 1e-9 else 1.0
        unit = 1.0 if stretch is None else stretch * problem.balanced_unit(best, size)
        raw = problem.solve(solver, options_for(accuracy), unit, 16 / size if reweight else 1.0)
        yield raw
        best = raw if raw.error < best.error else best


def conic_tries(
    declaration: Declaration,
    solver: str,
    options_for: Callable[[float], Options],
    out_of_time: Callable[[], bool] = lambda: False,
) -> Iterator[Raw]:
    """Answers for the conic certificate, in one set of units after another."""
    with np.errstate(all="ignore"):
        reduced = reduce(declaration, solver, options_for(1e-11))
    if reduced is None:
        yield Raw(solver, "refused")
        return
    form, last = reduced.rotated[0], None
    units = written = Units(sparse.eye_array(len(form.b)), np.ones(len(form.c)))
    for choice, accuracy in _CONIC_TRIES:
        with np.errstate(all="ignore"):
            if choice != "fitted":
                units = written if choice == "written" else form.equilibrated()
            elif last is not None:
                units = units.then(last.form.fitted(last.x, last.z))
            raw = reduced.solve_in(units, options_for(accuracy), out_of_time)
            last = raw.conic if raw.has_point else None
            if raw.status.startswith("unbounded"):  # a ray shows that only if some point is feasible
                start = reduced.solve_in(units, options_for(accuracy), lambda: False, feasibility=True)
                if not (start.has_point and start.conic and made_feasible(start.conic)):
                    raw = start if start.status.startswith("infeasible") else Raw(solver, "solver_error")
        yield raw


def most_accurate(answers: Iterable[Raw], enough: float) -> Raw:
    """Stops at the relative error `enough`. Accuracy alone chooses, never agreement with anything else."""
    best = None
    for raw in answers:
        if best is not None and not raw.error < best.error / 2:
            enough *= 4  # probably at the limit that rounding sets
        best = raw if best is None or raw.error < best.error else best
        if best.error <= enough * abs(best.value) or best.error <= 1e-15:
            break
    assert best is not None
    return best


def _solve_weighted(declaration: Declaration, solver: str, options: Options, weight: float) -> Raw:
    if weight != 1:
        declaration = Declaration(weight * declaration.objective, declaration.constraints)
    return _rescaled(solve_declaration(declaration, solver, options), 1 / weight, 1.0)


def _rescaled(raw: Raw, value: float, constraint: float) -> Raw:
    """The answer with its objective multiplied by `value`, and its constraints by `constraint`."""
    return replace(
        raw,
        value=raw.value * value,
        error=raw.error * value,
        multipliers={name: found * (value / constraint) for name, found in raw.multipliers.items()},
        infeasibility=raw.infeasibility * constraint,
        residual=raw.residual * max(1, value, constraint, value / constraint),
    )

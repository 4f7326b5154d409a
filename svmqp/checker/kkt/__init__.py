"""The KKT conditions of any solved linear or quadratic program, through CVXPY's public interface."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from svmqp.checker.kkt.derivatives import flat
from svmqp.checker.kkt.point import Point
from svmqp.checker.kkt.scales import FLOOR, Scales
from svmqp.checker.report import Check, Report, Verdict
from svmqp.data.arrays import Vector, as_positive
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import attribute_bounds, named_constraints
from svmqp.formulations.declaration import Declaration

_TITLE = "The KKT conditions"
_STATEMENTS = {
    "primal-feasibility": "the point satisfies {}",
    "dual-feasibility": "the multipliers of {} are not negative",
    "complementarity": "the multipliers of {} are 0 wherever it is not tight",
    "stationarity": "the Lagrangian's gradient in {} is 0",
}
_MOST_LISTED = 5


def check_kkt(problem: cp.Problem | Declaration, *, tol: float = 1e-4) -> Report:
    """Check a solved `cvxpy.Problem` or `Declaration`, from the values and multipliers that it holds.

    Parameters
    ----------
    problem : cvxpy.Problem or Declaration
        A linear or quadratic program, already solved.
    tol : float
        The largest residual allowed, relative to the size of its own terms.

    Returns
    -------
    Report
        With "primal-feasibility:NAME", "dual-feasibility:NAME" and "complementarity:NAME" for each
        constraint, and "stationarity:NAME" for each variable. What cannot be checked is inconclusive.

    Examples
    --------
    >>> import svmqp
    >>> declared = svmqp.build("hard_margin", [1, 3], [-1, 1])
    >>> print(round(declared.problem.solve(), 3))
    0.5
    >>> svmqp.check_kkt(declared)["stationarity:w"].verdict
    'confirmed'
    """
    tol = as_positive(tol, "tol")
    if not isinstance(problem, cp.Problem | Declaration):
        raise InputError(f"check_kkt takes a cvxpy.Problem or a Declaration, not {type(problem).__name__}.")
    constraints = named_constraints(problem)
    problem = problem.problem if isinstance(problem, Declaration) else problem
    _require_continuous(problem)
    if any(variable.value is None for variable in problem.variables()):
        return _without_a_point(problem, tol)
    point = Point(problem, constraints, reach=min(tol, 1e-3))
    scales = Scales(point)
    checks = (*_constraint_checks(point, scales, tol), *_variable_checks(point, scales, tol))
    return Report(title=_TITLE, checks=checks, parameters={"tol": tol})


def _require_continuous(problem: cp.Problem) -> None:
    leaves = [*problem.variables(), *problem.parameters(), *problem.constants()]
    if not problem.variables():
        raise InputError("The problem has no variables.")
    if problem.is_mixed_integer() or any(leaf.is_complex() for leaf in leaves):
        raise InputError("check_kkt needs real, continuous variables and data: not integer, nor complex.")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
        raise InputError(f"The Parameter {unset[0]} has no value.")


def _without_a_point(problem: cp.Problem, tol: float) -> Report:
    if problem.status is None or problem.status.startswith("optimal"):
        raise InputError("The problem has not been solved: call its solve() first.")
    detail = f"the solver reported {problem.status}, so there is no point to check"
    check = Check("solved", "the problem has an optimal point", "inconclusive", detail=detail)
    return Report(title=_TITLE, checks=(check,), parameters={"tol": tol})


def _constraint_checks(point: Point, scales: Scales, tol: float) -> Iterator[Check]:
    for rows in point.rows:
        violation = np.abs(rows.value) if rows.is_equality else np.maximum(rows.value, 0)
        residuals = {"primal-feasibility": violation / scales.of_constraint(rows)}
        if not rows.is_equality and rows.multiplier is not None:
            residuals["dual-feasibility"] = np.maximum(-rows.multiplier, 0) / scales.of_multiplier(rows)
            room = np.where(rows.multiplier == 0, 0, np.maximum(-rows.value, 0))
            residuals["complementarity"] = np.abs(rows.multiplier) * room / scales.cost
        for condition, residual in residuals.items():
            yield _measured(condition, rows.name, residual, rows.shape, tol)
        if not rows.is_equality and rows.multiplier is None:
            for condition in ("dual-feasibility", "complementarity"):
                yield _unchecked(condition, rows.name, "inconclusive", "it has no multiplier")
    for name in point.cones:
        yield _unchecked("primal-feasibility", name, "inconclusive", "a cone is beyond this check")


def _variable_checks(point: Point, scales: Scales, tol: float) -> Iterator[Check]:
    gradient = point.gradient.copy()
    for rows in point.rows:
        if rows.jacobian is not None and rows.multiplier is not None:
            gradient += rows.jacobian.T @ rows.multiplier
    columns = zip(
        point.names, point.variables, point.blocks, scales.size, scales.of_stationarity(), strict=True
    )
    for name, variable, block, size, scale in columns:
        x, slope = point.x[block], gradient[block]
        residual = np.abs(slope) / scale
        lower, upper = map(flat, attribute_bounds(variable))
        if np.isfinite([lower, upper]).any():
            bounds = f"{name}.bounds"
            nearest = np.clip(x, lower, upper)
            outside = np.abs(x - nearest) / np.where(nearest == 0, size, np.abs(nearest) + FLOOR * size)
            yield _measured("primal-feasibility", bounds, outside, variable.shape, tol)
            reason = "a bound given as an attribute has no multiplier; stationarity allows for one"
            yield _unchecked("dual-feasibility", bounds, "not applicable", reason)
            # What is left of the gradient serves as the bound's multiplier, if the bound has no room.
            room = np.where(slope == 0, 0, np.abs(np.where(slope > 0, x - lower, upper - x)))
            residual = np.minimum(residual, np.abs(slope) * room / scales.cost)
        if variable.id in point.obstacles:
            yield _unchecked("stationarity", name, "inconclusive", point.obstacles[variable.id])
        else:
            yield _measured("stationarity", name, residual, variable.shape, tol)


def _measured(condition: str, name: str, residual: Vector, shape: tuple[int, ...], tol: float) -> Check:
    residual = np.where(np.isnan(residual), np.inf, residual)
    failing = np.flatnonzero(residual > tol)
    detail = ""
    if failing.size and shape:
        worst = failing[np.argsort(-residual[failing], kind="stable")][:_MOST_LISTED]
        places = (str([int(at) for at in np.unravel_index(entry, shape, order="F")]) for entry in worst)
        detail = f"fails on {failing.size} of {residual.size} entries, worst first: {', '.join(places)}"
    verdict: Verdict = "refuted" if failing.size else "confirmed"
    statement = _STATEMENTS[condition].format(name)
    return Check(f"{condition}:{name}", statement, verdict, float(residual.max()), tol, detail)


def _unchecked(condition: str, name: str, verdict: Verdict, reason: str) -> Check:
    statement = _STATEMENTS[condition].format(name)
    return Check(f"{condition}:{name}", statement, verdict, detail=f"cannot be checked: {reason}")

"""Comparing a solution with the answer that a problem file expects."""

from decimal import Decimal
from fractions import Fraction

import numpy as np

from svmqp.checker.report import Check, Report
from svmqp.data.arrays import Vector, json_ready
from svmqp.errors import InputError, unknown_name
from svmqp.files.problem_file import ProblemFile
from svmqp.optimality.certificate import certify
from svmqp.solving.solution import Solution

_EXACT = ("support", "predict")
_NUMERIC = (
    *("objective", "alpha", "slack", "w", "b", "b_interval", "margin"),
    *("center", "radius", "radius_squared_interval", "rho", "rho_interval"),
)
_VARIABLE_ACCURACY = 1e-6


def compare_with_known(solution: Solution, problem: ProblemFile) -> Report:
    checks = []
    for name, expected in problem.expect.items():
        if name not in (*_EXACT, *_NUMERIC):
            raise unknown_name("field under [expect]", name, (*_NUMERIC, *_EXACT))
        found = solution.predict(problem.X) if name == "predict" else getattr(solution, name)
        if found is None:
            checks.append(
                Check(name, f"{name} = {expected}", "refuted", detail=f"this solution has no {name}")
            )
        elif name in _EXACT:
            checks.append(_compare_exactly(name, json_ready(found), expected))
        else:
            checks.append(_compare_numbers(solution, name, expected))
    return Report(title="Against the known answer", checks=tuple(checks))


def _compare_exactly(name: str, found: object, expected: object) -> Check:
    if found == expected:
        detail = f"{expected}, counted from 0" if name == "support" else str(expected)
        return Check(name, f"{name} = {expected}", "confirmed", detail=detail)
    return Check(name, f"{name} = {expected}", "refuted", detail=f"expected {expected}, found {found}")


def _compare_numbers(solution: Solution, name: str, expected: object) -> Check:
    items, found = (
        expected if isinstance(expected, list) else [expected],
        np.atleast_1d(getattr(solution, name)),
    )
    shown = ", ".join(map(str, items))
    statement = f"{name} = {shown}"
    if len(items) != len(found):
        return Check(name, statement, "refuted", detail=f"expected {len(items)} values, found {len(found)}")
    wanted, rounding = np.array([_number(name, item) for item in items]).T
    # The certificate vouches for the value; a variable is less sharply determined.
    accuracy = max(solution.certificate.gap, 1e-8) if name == "objective" else _VARIABLE_ACCURACY
    limits = rounding + accuracy * (
        np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or _scale_of_zero(solution, name)
    )
    nearest = _nearest_optimal(solution, name, wanted, limits)
    with np.errstate(invalid="ignore"):
        distances = np.where(nearest == wanted, 0, np.abs(nearest - wanted))
    worst = np.argmax(distances / limits)
    measured, limit = float(distances[worst]), float(limits[worst])
    if measured <= limit:
        return Check(name, statement, "confirmed", measured, limit, shown)
    detail = f"expected {shown}, found {', '.join(f'{value:.10g}' for value in found)}"
    return Check(name, statement, "refuted", measured, limit, detail)


def _scale_of_zero(solution: Solution, name: str) -> float:
    """An expected 0 has no size of its own, so it takes the one that the data's units give its field."""
    task, _ = solution.training("compare")
    length = float(np.sqrt(task.program.space.diagonal.max())) or 1.0
    w = solution.family.unit_power
    powers = {"objective": 2 * w, "alpha": w - 1, "w": w, "center": 1, "radius": 1, "margin": 1}
    return length ** powers.get(name, w + 1)  # offsets and slacks are scores


def _nearest_optimal(solution: Solution, name: str, wanted: Vector, limits: Vector) -> Vector:
    """The solution's value of a field or, where that is not unique, an optimal one nearer to `wanted`."""
    if name in ("b", "rho"):
        return np.clip(wanted, *getattr(solution, f"{name}_interval"))
    if name == "radius" and solution.radius_squared_interval:
        return np.clip(wanted, *np.sqrt(solution.radius_squared_interval))
    if name == "alpha":
        task, _ = solution.training("compare")
        other = certify(task.program, wanted[task.rows] / task.alpha_scale)
        alpha = task.on_every_row(task.alpha_scale * other.alpha)
        if other.certificate.gap <= 1e-12 and (np.abs(alpha - wanted) <= limits).all():
            return alpha
    return np.atleast_1d(getattr(solution, name))


def _number(name: str, item: object) -> tuple[float, float]:
    """The value, and how far it may have been rounded: a float of five digits or more, by half its last."""
    if isinstance(item, float) and np.isfinite(item):
        _, digits, exponent = Decimal(repr(item)).normalize().as_tuple()
        return item, 10.0 ** int(exponent) / 2 if len(digits) >= 5 else 0.0
    try:
        return float(str(item)) if str(item) in ("inf", "-inf") else float(Fraction(str(item))), 0.0
    except (TypeError, ValueError, ZeroDivisionError, OverflowError):
        raise InputError(f"[expect] {name} holds {item!r}, which is not a number or a fraction.") from None

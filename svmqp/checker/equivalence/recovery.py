"""Whether a recovery rule gives an optimal point of the primal.

b and α need not be unique, so the rule's point r is never compared with a solver's. Instead the primal is
solved again with ½‖v − r‖² added to its cost. The optimum is unchanged exactly when r is optimal, and rises
by at most ½δ² when r is within δ of an optimal point.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.checker.equivalence.exact_bounds import on_bounds
from svmqp.checker.equivalence.values import SAFETY, Comparison, Side, panel
from svmqp.data.arrays import squared_norms
from svmqp.errors import InputError
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import Trial, UserFunction
from svmqp.solving.raw import Raw

LIMIT = 1e-6  # of the optimal value: a point about a thousandth from optimal
_SMALLEST_SCALE = 1e-2
# What picking a free multiplier raises on a sample that has none.
_NO_VALUE = (IndexError, ZeroDivisionError, ValueError, StopIteration, RuntimeWarning)


@dataclass(frozen=True)
class Recovery:
    """`point` is what the rule gave, `undefined` the names that it left out, and `failure` what it raised."""

    comparison: Comparison
    point: dict[str, Any] = field(default_factory=dict)
    undefined: tuple[str, ...] = ()
    failure: str = ""


def check_recovery(rule: UserFunction, trial: Trial, primal: Side, dual: Side) -> Recovery:
    """Wrong only if it is wrong on every reading of two solvers' answers."""
    wrong: dict[str, Recovery] = {}
    for solver in panel():
        if not _error(dual, solver) <= 1e-4 * _scale(primal):
            continue
        attempts = []
        for attempt in _attempts(rule, trial, primal, dual, solver):
            if attempt.comparison.result in ("agree", "skipped"):
                return attempt
            attempts.append(attempt)
        if all(attempt.comparison.differ for attempt in attempts):
            wrong[solver] = attempts[0]
        if len(wrong) == 2:
            first = next(iter(wrong.values()))
            figures = first.comparison.measured, first.comparison.limit
            return Recovery(Comparison("differ", *figures, tuple(wrong)), first.point)
    return Recovery(Comparison("undecided"))


def _attempts(rule: UserFunction, trial: Trial, primal: Side, dual: Side, solver: str) -> Iterator[Recovery]:
    raw, last = dual.answer(solver), None
    for variables in on_bounds(dual.declaration, raw.variables):
        try:
            result = _apply(rule, trial, variables, raw)
        except InputError as error:
            if not isinstance(error.__cause__, _NO_VALUE):
                raise
            yield Recovery(Comparison("skipped"), failure=str(error))
            return
        if result is None:
            yield Recovery(Comparison("skipped"), failure=f"{rule.label} returned nothing on {trial}.")
            return
        given = _read_point(rule, result, primal.declaration)
        point = {name: value for name, value in given.items() if np.isfinite(value).all()}
        undefined = tuple(name for name in given if name not in point)
        if not point:
            yield Recovery(Comparison("skipped"), undefined=undefined)
        elif last is None or not _same(point, last):
            last = point
            yield Recovery(_compare(point, trial, primal, dual, solver), point, undefined)


def _same(point: dict[str, Any], other: dict[str, Any]) -> bool:
    return point.keys() == other.keys() and all(np.allclose(point[k], other[k], 1e-7, 1e-9) for k in point)


def _apply(rule: UserFunction, trial: Trial, variables: dict[str, Any], raw: Raw) -> Any:
    offered = {name: value for name, value in raw.multipliers.items() if name in rule.keywords} | variables
    missing = [name for name in rule.required if name not in offered and name not in trial.params]
    if len(missing) == len(variables) == 1 and not variables.keys() & rule.keywords.keys():
        offered, missing = {missing[0]: next(iter(variables.values()))}, []
    if missing:
        raise InputError(
            f"{rule.label} takes {missing[0]!r}, which is neither in params nor a variable of the dual "
            f"({', '.join(variables)}). Name a variable with cp.Variable(..., name={missing[0]!r})."
        )
    with np.errstate(all="ignore"):  # the mean of no points is NaN, which is an answer
        return rule(trial, **{name: np.array(value) for name, value in offered.items()})


def _read_point(rule: UserFunction, result: Any, primal: Declaration) -> dict[str, Any]:
    if not isinstance(result, Mapping) or not result:
        raise InputError(
            f"{rule.label} must return a dictionary of the primal's variables by name, such as "
            "{'w': w, 'b': b}. Names come from cp.Variable(..., name='w')."
        )
    names = [variable.name() for variable in primal.problem.variables()]
    point = {}
    for name, value in result.items():
        if names.count(name) != 1:
            raise InputError(
                f"{rule.label} returns {name!r}, but the primal's variables are {', '.join(names)}. "
                f"Name exactly one with cp.Variable(..., name={name!r})."
            )
        shape = primal.variables[name].shape
        try:
            array = np.full(shape, math.nan) if value is None else np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"{rule.label} returns a {type(value).__name__} for {name!r}.") from None
        if array.squeeze().shape != tuple(size for size in shape if size != 1):
            raise InputError(f"{rule.label} returns {name!r} with shape {array.shape}, not {shape}.")
        point[name] = array.reshape(shape)
    return point


def _compare(point: dict[str, Any], trial: Trial, primal: Side, dual: Side, solver: str) -> Comparison:
    declared, scale = primal.declaration, _scale(primal)
    pull = sum(cp.sum_squares(declared.variables[name] - value) for name, value in point.items()) / 2
    cost = declared.objective.expr if primal.minimises else -declared.objective.expr
    pulled = Side(Declaration(cp.Minimize(cost + pull), declared.constraints), negated=not primal.minimises)
    rise = abs(pulled.answer(solver).value - primal.best.value) / scale
    error = (_error(pulled, solver) + primal.best.error) / scale
    if not math.isfinite(rise + error):
        return Comparison("undecided")
    if max(rise, error) <= LIMIT:
        return Comparison("agree", rise, LIMIT)
    dual_error = _error(dual, solver) + dual.rounding
    # An error in w reaches a score, and so b, multiplied by ‖x‖.
    limit = LIMIT + SAFETY * (error + dual_error / scale * max(1, squared_norms(trial.X).max()))
    return Comparison("differ" if rise > limit else "undecided", rise, limit)


def _scale(primal: Side) -> float:
    return max(abs(primal.best.value), _SMALLEST_SCALE)


def _error(side: Side, solver: str) -> float:
    """SCS has no residuals on record: it is given a hundred times the tolerance that it was asked for."""
    raw = side.answer(solver)
    if solver == "scs" and raw.status == "optimal":
        return 1e-5 * max(abs(raw.value), _SMALLEST_SCALE)
    return raw.error

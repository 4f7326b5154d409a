"""Whether a recovery rule gives an optimal point of the primal.

b and α need not be unique, so the rule's point r is never compared with a solver's. Instead the primal is
solved again with ½‖v − r‖² added to its cost. The optimum is unchanged exactly when r is optimal, and rises
by at most ½δ² when r is within δ of an optimal point.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np

from svmqp.checker.equivalence.exact_bounds import on_bounds
from svmqp.checker.equivalence.values import Side, solvers_for
from svmqp.checker.report import Comparison
from svmqp.data.arrays import Vector, squared_norms
from svmqp.errors import InputError, keyword
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import Trial, UserFunction
from svmqp.solving.cvxpy_solvers import SAFETY, Raw

Point = dict[str, Vector]

LIMIT = 1e-6  # of the optimal value: a point about a thousandth from optimal
_SMALLEST_SCALE = 1e-2
# What picking a free multiplier raises on a sample that has none.
_NO_VALUE = (IndexError, ZeroDivisionError, ValueError, StopIteration, RuntimeWarning)


@dataclass(frozen=True)
class RecoveredPoint:
    """`point` is what the rule gave, `undefined` the names that it left out, and `failure` what it raised.

    `optimal` is a solver's point, where `point` is wrong.
    """

    comparison: Comparison
    point: Point = field(default_factory=dict)
    undefined: tuple[str, ...] = ()
    failure: str = ""
    by_name: bool = False  # there was no rule, so variables were matched by name
    optimal: Point = field(default_factory=dict)


def check_recovery(
    rule: UserFunction, trial: Trial, primal: Side, dual: Side, *, moderate: bool
) -> RecoveredPoint:
    """Wrong only if it is wrong on every reading of two solvers' answers to a `moderate` sample."""
    wrong: dict[str, RecoveredPoint] = {}
    for solver in solvers_for(moderate=moderate):
        if not dual.answer(solver).error <= 1e-4 * _scale(dual):
            continue
        attempts = []
        for attempt in _attempts(rule, trial, primal, dual, solver):
            if attempt.comparison.verdict in ("confirmed", "not applicable"):
                return attempt
            attempts.append(attempt)
        if all(attempt.comparison.differ for attempt in attempts):
            wrong[solver] = attempts[0]
        if len(wrong) == 2 and moderate:
            first = next(iter(wrong.values()))
            optimal = {name: primal.best.variables[name] for name in first.point}
            return RecoveredPoint(
                replace(first.comparison, solvers=tuple(wrong)), first.point, optimal=optimal
            )
    return RecoveredPoint(Comparison("inconclusive"))


def same_solutions(trial: Trial, first: Side, second: Side, *, moderate: bool) -> RecoveredPoint:
    """Without a rule: each problem's solution must solve the other, in the variables that they share."""
    ours, theirs = first.declaration.variables, second.declaration.variables
    named = (name for name in ours if name in theirs and not name.startswith("variable_"))
    shared = [name for name in named if ours[name].size == theirs[name].size]
    if not shared:
        raise InputError(
            f"{keyword('compare', 'solutions')} needs a function recover here, because the problems have no "
            f"variable in common: one has {', '.join(ours)}, and the other has {', '.join(theirs)}."
        )
    rule = UserFunction("recover", lambda X, y, **given: {name: given[name] for name in shared})
    forward = check_recovery(rule, trial, first, second, moderate=moderate)
    both = (
        check_recovery(rule, trial, second, first, moderate=moderate) if forward.comparison.agree else forward
    )
    return replace(both, by_name=True)


def _attempts(
    rule: UserFunction, trial: Trial, primal: Side, dual: Side, solver: str
) -> Iterator[RecoveredPoint]:
    raw, last = dual.answer(solver), None
    for variables in on_bounds(dual.declaration, raw.variables):
        try:
            result = _apply(rule, trial, variables, raw)
        except InputError as error:
            if not isinstance(error.__cause__, _NO_VALUE):
                raise
            yield RecoveredPoint(Comparison("not applicable"), failure=str(error))
            return
        if result is None:
            yield RecoveredPoint(
                Comparison("not applicable"), failure=f"{rule.label} returned nothing on {trial}."
            )
            return
        given = _read_point(rule, result, primal.declaration)
        point = {name: value for name, value in given.items() if np.isfinite(value).all()}
        undefined = tuple(name for name in given if name not in point)
        if not point:
            yield RecoveredPoint(Comparison("not applicable"), undefined=undefined)
        elif last is None or not _same(point, last):
            last = point
            yield RecoveredPoint(_compare(point, trial, primal, dual, solver), point, undefined)


def _same(point: Point, other: Point) -> bool:
    return point.keys() == other.keys() and all(np.allclose(point[k], other[k], 1e-7, 1e-9) for k in point)


def _apply(rule: UserFunction, trial: Trial, variables: Point, raw: Raw) -> object:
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


def _read_point(rule: UserFunction, result: object, primal: Declaration) -> Point:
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


def _compare(point: Point, trial: Trial, primal: Side, dual: Side, solver: str) -> Comparison:
    declared, scale = primal.declaration, _scale(primal)
    pull = sum(cp.sum_squares(declared.variables[name] - value) for name, value in point.items()) / 2
    cost = declared.objective.expr if primal.minimises else -declared.objective.expr
    pulled = Side(Declaration(cp.Minimize(cost + pull), declared.constraints), negated=not primal.minimises)
    rise = abs(pulled.answer(solver).value - primal.best.value) / scale
    error = (pulled.answer(solver).error + primal.best.error) / scale
    if not math.isfinite(rise + error):
        return Comparison("inconclusive")
    if max(rise, error) <= LIMIT:
        return Comparison("confirmed", rise, LIMIT)
    dual_error = dual.answer(solver).error + dual.rounding
    # An error in w reaches a score, and so b, multiplied by ‖x‖.
    limit = LIMIT + SAFETY * (error + dual_error / _scale(dual) * max(1, squared_norms(trial.X).max()))
    return Comparison("refuted" if rise > limit else "inconclusive", rise, limit)


def _scale(primal: Side) -> float:
    return max(abs(primal.best.value), _SMALLEST_SCALE)

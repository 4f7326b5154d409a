"""Whether a CVXPY problem and the formulas that it was read as have the same values at one point."""

from copy import copy

import cvxpy as cp
import numpy as np

from svmqp.duality.evaluation import Array, Values
from svmqp.duality.problem import Problem
from svmqp.duality.reading.whole import Unknown
from svmqp.duality.symbols import Symbol
from svmqp.formulations.cvxpy_adapter import assign, attribute_bounds

Point = dict[Symbol, Array]


def agree_at(
    point: Point,
    problem: cp.Problem,
    formulas: Problem,
    unknowns: list[Unknown],
    data: Values,
    *,
    relative: float,
    nudge: float = 0.0,
) -> bool:
    """Large terms may cancel. With a `nudge`, what that relative change of the variables does is allowed."""

    def read(at: Point) -> list[Array]:
        values = copy(data)
        values.known = data.known | at
        sides = ([values(c.poly) for c in formulas.constraints if c.equality == k] for k in (False, True))
        return [_flat(part) for part in ([values(formulas.objective)], *sides)]

    y = None if data.data["y"] is None else np.asarray(data.data["y"])
    with np.errstate(all="ignore"):
        written = _written(problem, {u.name: u.entries(point[u.symbol], y) for u in unknowns})
        if written is None:
            return False
        exact, errors, rng = read(point), np.zeros(3), np.random.default_rng(0)

        def same() -> bool:
            return all(_same_set(*each, relative) for each in zip(written, exact, errors, strict=True))

        if (found := same()) or not nudge:
            return found
        for symbol, value in point.items():
            nudged = read(point | {symbol: value * (1 + nudge * rng.uniform(1, 2, np.shape(value)))})
            errors += [np.abs(new - old).max() for new, old in zip(nudged, exact, strict=True)]
        return same()


def _written(problem: cp.Problem, values: dict[str, Array]) -> list[Array] | None:
    """The objective, the inequalities and the equalities. None for other variables, or for a cone."""
    variables = {variable.name(): variable for variable in problem.variables()}
    if any(name not in values or values[name].shape != v.shape for name, v in variables.items()):
        return None
    assign(variables, values)
    found: list[list[Array]] = [[problem.objective.value], [], []]
    for variable in variables.values():
        lower, upper = attribute_bounds(variable)
        found[1] += [lower - variable.value, variable.value - upper]
    for item in problem.constraints:
        if not hasattr(item, "_expr") and not isinstance(item, cp.NonNeg | cp.NonPos | cp.Zero):
            return None
        sign = -1 if isinstance(item, cp.NonNeg) else 1
        found[1 + isinstance(item, cp.Zero | cp.constraints.Equality)].append(sign * item.expr.value)
    return [_flat(part) for part in found]


def _flat(arrays: list[Array]) -> Array:
    return np.concatenate([[0.0], *map(np.ravel, arrays)])


def _same_set(first: Array, second: Array, error: float, relative: float) -> bool:
    """As sets, because a loop or a repeated constraint changes their order and their count."""
    first, second = np.sort(first[first != -np.inf]), np.sort(second)
    error += 1e-13 * np.abs(second).max()

    def covered(these: Array, by: Array) -> bool:
        allowed = error + relative * np.abs(these)
        nearest = by[np.minimum(np.searchsorted(by, these - allowed), len(by) - 1)]
        return bool((np.abs(nearest - these) <= allowed).all())

    return bool(np.isfinite(error)) and covered(first, second) and covered(second, first)

"""The set of optimal α, which can be a whole polytope.

Given one optimal α*, the point α* + δ is optimal exactly if it is within its bounds and δ changes nothing:

    Σ y_i δ_i = 0,    Σ y_i δ_i φ(x_i) = 0,    Σ q_i δ_i = 0

where q is the linear term of the dual.
"""

import math
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from svmqp.optimality.task import Task
from svmqp.proof.exact_problem import read_exactly
from svmqp.proof.rationals import Budget, dot, rational

Range: TypeAlias = tuple[Fraction, Fraction]

_MOST_POINTS = 1000  # the linear program is dense


def is_optimal_alpha(task: Task, alpha: list[Fraction], optimum: list[Fraction]) -> bool:
    """In exact arithmetic: whether it is feasible, and δ = α − α* changes nothing."""
    if alpha == optimum:
        return True
    if np.delete(np.array(alpha, object), task.rows).any():
        return False
    problem = read_exactly(task, Budget(math.inf))
    dual, scale, rows = problem.dual, problem.shape.alpha_scale, task.rows.tolist()
    given, best = (
        [sign * rational(values[row] / scale) for sign, row in zip(dual.signs, rows, strict=True)]
        for values in (alpha, optimum)
    )
    if not dual.is_feasible(given):
        return False
    change = [new - old for new, old in zip(given, best, strict=True)]
    return not dot(dual.gain, change) and not dot(change, problem.gram.scores(change))


def has_optimal_alpha(
    task: Task,
    ranges: list[Range],
    optimum: list[Fraction],
    penalties: list[Fraction] | None,
    distance: float,
) -> bool | None:
    """Whether an optimal α lies in the ranges, or None if that cannot be told. `distance` bounds ‖w − w*‖."""
    from scipy.optimize import linprog

    limits = penalties or [high for _, high in ranges]
    # δ is measured in widths of a range, so that the solver's tolerance means the same for any decimals.
    unit = min(high - low for low, high in ranges)
    room = [
        ((max(low, Fraction(0)) - best) / unit, (min(high, limit) - best) / unit)
        for (low, high), best, limit in zip(ranges, optimum, limits, strict=True)
    ]
    if any(low > high for low, high in room):
        return False
    if all(low <= 0 <= high for low, high in room):
        return True
    if len(task.rows) > _MOST_POINTS:
        return None
    program, bounds = task.program, np.array(room, dtype=float)[task.rows]
    K = program.space.gram() * np.outer(program.signs, program.signs)
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max()
    # The dual's slope stands in for q: along δ they agree, and the slope is small where α may move.
    alpha = np.array(optimum, dtype=float)[task.rows] / task.alpha_scale
    size = np.abs(program.linear_term).max() + (np.abs(K) @ alpha).max() or 1.0
    matrix = np.vstack([vectors.T[kept], program.signs, (program.linear_term - K @ alpha) / size])
    allowed = np.concatenate([distance / np.sqrt(values[kept]), [0, distance**2 / size]]) / float(unit)
    allowed += 1e-12 * np.abs(bounds).sum()
    # Minimise the violation t. Asked only for feasibility, the solver can miss a set with no interior.
    rows = np.column_stack([np.vstack([matrix, -matrix]), -np.ones(2 * len(matrix))])
    found = linprog(np.append(np.zeros(len(K)), 1), rows, np.tile(allowed, 2), bounds=[*bounds, (0, None)])
    return bool(found.fun <= 1e-6) if found.success else None

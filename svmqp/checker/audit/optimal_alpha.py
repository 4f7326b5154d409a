"""The set of optimal α, which can be a whole polytope.

Given one optimal α*, the point α* + δ is optimal exactly if it is within its bounds and δ changes nothing:

    Σ y_i δ_i = 0,    Σ y_i δ_i φ(x_i) = 0,    Σ q_i δ_i = 0

where q is the linear term of the dual.
"""

from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmqp.checker.audit.from_arrays import fractions_of
from svmqp.data.arrays import Indices, MatrixLike
from svmqp.data.exact_input import exact_value
from svmqp.kernels import Polynomial
from svmqp.optimality.task import Task

Range: TypeAlias = tuple[Fraction, Fraction]

_MOST_POINTS = 1000  # the linear program is dense


def is_optimal_alpha(
    task: Task,
    X: MatrixLike,
    alpha: list[Fraction],
    optimum: list[Fraction],
    penalties: list[Fraction] | None,
) -> bool:
    """In exact arithmetic, under a kernel whose values are fractions."""
    if min(alpha) < 0 or any(value > u for value, u in zip(alpha, penalties or alpha, strict=True)):
        return False
    change = np.array(alpha, dtype=object) - np.array(optimum, dtype=object)
    rows = np.flatnonzero(change)
    if not rows.size:
        return True
    signed, K = change[rows] * task.sample.signs[rows].astype(int), _exact_gram(task, X, rows)
    linear_term = Fraction(task.family.constant_term) + Fraction(task.family.diagonal_term) * K.diagonal()
    return bool(signed.sum() == 0 and signed @ K @ signed == 0 and linear_term @ change[rows] == 0)


def _exact_gram(task: Task, X: MatrixLike, rows: Indices) -> NDArray[np.object_]:
    points = np.array(fractions_of(X), dtype=object).reshape(task.sample.X.shape)[rows]
    if task.sample.is_precomputed:
        return points[:, rows]
    kernel, products = task.sample.kernel, points @ points.T
    if isinstance(kernel, Polynomial):
        return (exact_value(kernel.gamma) * products + exact_value(kernel.c)) ** kernel.degree
    return products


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

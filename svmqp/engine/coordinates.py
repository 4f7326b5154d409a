"""Coordinate ascent for the linear kernel. It keeps w, and so pays for one point at a time.

Importing this loads Numba, so only large problems do.
"""

import math

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector, compressed_rows, is_sparse, read_only
from svmqp.engine.control import Control
from svmqp.engine.subproblem import Subproblem, unsettled
from svmqp.kernels.jit import compiled_sums, widest_vectors
from svmqp.optimality.program import Program, make_feasible

_PASSES = 5  # over all the data, or its worth, between two looks at the gap
_MOST_SWEEPS = 100
_ENTRIES_PER_CALL = 2e7
_FEW_FREE = 3000  # Newton's method can take over from here, so less patience is needed


def sweep_coordinates(program: Program, whole: Subproblem, control: Control, goal: float) -> None:
    """Improve `whole` in place, until the estimated gap is `goal` or has stopped halving.

    A first stage for the linear kernel: sweeps of coordinate ascent, each as cheap as reading the data.
    The method of multipliers keeps the equalities. This settles most wide problems, and leaves the
    ill-conditioned ones to the working sets.
    """
    X, linear, count = program.space.X, program.signs * program.linear_term, len(program.sums)
    penalty = float(program.space.diagonal.mean()) / 4
    diagonal_term = np.zeros(len(whole)) if program.diagonal_term is None else program.diagonal_term
    # A row of zeros has no curvature, and would take an infinite step.
    curvature = np.maximum(program.at_multipliers(program.space.diagonal) + diagonal_term, 1e-9 * penalty)
    points = program.at_multipliers(np.arange(X.shape[0]))
    rows = (
        whole.beta,
        whole.low,
        whole.high,
        linear,
        diagonal_term.copy(),
        curvature,
        points,
        program.group_of.copy(),
    )
    equalities = np.zeros((count + 1, 3))  # the last stays without effect, for NO_GROUP
    offsets, excesses, penalties = equalities.T
    penalties[:count] = penalty
    flat, random = _flat(X), np.random.default_rng(0)
    per_call = max(1, int(_ENTRIES_PER_CALL * X.shape[0] / max(X.size, 1)))
    w, best, idle = program.per_point(whole.beta) @ X, math.inf, 0
    while penalty > 0:
        violations = whole.violations(float(np.abs(whole.beta).sum()))
        gap = violations.relative_gap(float(whole.beta @ (linear + whole.slopes)) / 2, program.gap_floor)
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        if gap <= goal or idle > (8 if len(violations.free) < _FEW_FREE else 60):
            return
        if not control.proceed(min(gap, 1.0)):
            return
        active = unsettled(violations, violations.worst / 4)
        excesses[:] = 0
        if not offsets.any():
            offsets[:count] = violations.offsets[:count]
        for _ in range(min(_PASSES * len(whole) // len(active), _MOST_SWEEPS)):
            for order in np.array_split(random.permutation(active), len(active) // per_call + 1):
                sweep(flat, order, rows, w, equalities)
            offsets += penalties * excesses
        whole.beta[:] = program.signs * make_feasible(program, program.signs * whole.beta)
        w = program.per_point(whole.beta) @ X
        whole.slopes[:] = program.breakpoints(X @ w) - diagonal_term * whole.beta


def _flat(X: Matrix) -> tuple[Matrix, ...]:
    if is_sparse(X):
        return compressed_rows(X)
    starts = read_only(np.arange(len(X) + 1) * X.shape[1], np.int64)
    return starts, read_only(np.empty(0), np.int32), read_only(X).ravel()


@compiled_sums
def sweep(
    X: tuple[Matrix, ...], order: Indices, rows: tuple[Matrix, ...], w: Vector, equalities: Matrix
) -> None:
    """Maximise dual − Σ (offset · excess + penalty · excess²/2) along each β_k in `order`.

    `equalities` has a row (offset, excess, penalty) per group, where the excess is Σβ − Δ. X is (row starts,
    features, values), with no features if it is dense.
    """
    widest_vectors()
    starts, features, values = X
    beta, low, high, linear, diagonal_term, curvature, points, groups = rows
    for i in order:
        point, group = points[i], groups[i]
        first, count = np.uint64(starts[point]), np.uint64(starts[point + 1] - starts[point])
        score = diagonal_term[i] * beta[i]
        if len(features):
            for k in range(count):
                score += values[first + k] * w[np.uint64(features[first + k])]
        else:
            for k in range(count):
                score += values[first + k] * w[k]
        penalty = equalities[group, 2]
        slope = linear[i] - score - equalities[group, 0] - penalty * equalities[group, 1]
        moved = min(max(beta[i] + slope / (curvature[i] + penalty), low[i]), high[i])
        change = moved - beta[i]
        if change == 0:
            continue
        beta[i] = moved
        equalities[group, 1] += change
        if len(features):
            for k in range(count):
                w[np.uint64(features[first + k])] += change * values[first + k]
        else:
            for k in range(count):
                w[k] += change * values[first + k]

"""Coordinate ascent for the linear kernel. It keeps w, and so pays for one point at a time.

Sweeps are a first stage, each as cheap as reading the data. The method of multipliers keeps the equalities.
This settles most wide problems, and leaves the ill-conditioned ones to the working sets. Importing this file
loads Numba, so only large problems do.
"""

import math

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector, compressed_rows, is_sparse, read_only
from svmqp.engine.control import Control
from svmqp.engine.subproblem import Subproblem, unsettled
from svmqp.kernels.jit import compiled, compiled_sums, widest_vectors
from svmqp.optimality.program import Program, make_feasible

_PASSES = 8  # over all the data, or its worth, between two looks at the gap
_MOST_SWEEPS = 160
_ENTRIES_PER_CALL = 2e7
_FEW_FREE = 3000  # Newton's method can take over from here, so less patience is needed
_LONGEST_RUN = 32  # of neighbours, visited in turn: a short row takes longer to find than to read
_MOMENTUM = 0.3  # the most of its last change that a multiplier repeats. More makes the sweeps oscillate


def sweep_coordinates(program: Program, whole: Subproblem, control: Control, goal: float) -> None:
    """Improve `whole` in place, until the estimated gap is `goal` or has stopped halving."""
    X, linear, count = program.space.X, program.signs * program.linear_term, len(program.sums)
    if not (length := float(program.space.diagonal.mean())):
        return
    mean = np.full(X.shape[0], 1 / X.shape[0]) @ X
    shared = float(np.square(mean).sum()) / length  # the part of ‖x‖² that all points have in common
    diagonal_term = np.zeros(len(whole)) if program.diagonal_term is None else program.diagonal_term
    # A row of zeros has no curvature, and would take an infinite step.
    curvature = np.maximum(program.at_multipliers(program.space.diagonal) + diagonal_term, 1e-10 * length)
    points, changes = program.at_multipliers(np.arange(X.shape[0])), np.zeros(len(whole))
    terms = linear, diagonal_term.copy(), curvature, points, program.group_of.copy()
    rows = whole.beta, changes, whole.low, whole.high, *terms
    equalities = np.zeros((count + 1, 3))  # the last stays without effect, for NO_GROUP
    offsets, excesses, penalties = equalities.T
    flat, random = _flat(X), np.random.default_rng(0)
    per_call = max(1, int(_ENTRIES_PER_CALL * X.shape[0] / max(X.size, 1)))
    # The more the points are alike, the more their order has to be random.
    run = math.ceil(1 / (10 * shared + 1 / _LONGEST_RUN)) if program.points is None else 1
    w, best, idle, momentum = program.per_point(whole.beta) @ X, math.inf, 0, _MOMENTUM / 3
    while True:
        violations = whole.violations(float(np.abs(whole.beta).sum()))
        gap = violations.relative_gap(float(whole.beta @ (linear + whole.slopes)) / 2, program.gap_floor)
        if best < 1 and gap > best / 300:  # the slower they converge, the more momentum helps
            momentum = min(momentum + _MOMENTUM / 3, _MOMENTUM * (2 / 3 if gap < best / 10 else 1))
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        if gap <= goal or idle > (5 if len(violations.free) < _FEW_FREE else 40):
            return
        if not control.proceed(min(gap, 1.0)):
            return
        active = unsettled(violations, violations.worst / 4)
        # The penalty adds a constant to the kernel, which slows the sweeps. An offset needs enough of it to
        # outweigh what the points share, and the number of those that can move.
        penalties[:count] = length * min(1.5 * shared + 4 / (len(violations.free) or len(active)), 0.25)
        excesses[:] = 0
        if not offsets.any():
            offsets[:count] = violations.offsets[:count]
        for _ in range(min(_PASSES * len(whole) // len(active), _MOST_SWEEPS)):
            order = _shuffled(active, run, random)
            parts = (order[at : at + per_call] for at in range(0, len(order), per_call))
            worst = max(sweep(flat, part, rows, w, equalities, momentum) for part in parts)
            offsets += penalties * excesses
            if gap < 1 and worst <= violations.worst * goal / gap:
                break
        whole.beta[:] = program.signs * make_feasible(program, program.signs * whole.beta)
        w = program.per_point(whole.beta) @ X
        whole.slopes[:] = program.breakpoints(X @ w) - diagonal_term * whole.beta


def _shuffled(rows: Indices, run: int, random: np.random.Generator) -> Indices:
    """In a random order, but for runs of neighbours."""
    firsts = run * random.permutation(len(rows) // run + 2) - random.integers(run)
    places = np.add.outer(firsts, np.arange(run))
    return rows[places[(places >= 0) & (places < len(rows))]]


def _flat(X: Matrix) -> tuple[Matrix, ...]:
    if is_sparse(X):
        return compressed_rows(X)
    starts = read_only(np.arange(len(X) + 1) * X.shape[1], np.int64)
    return starts, read_only(np.empty(0), np.int32), read_only(X).ravel()


@compiled_sums
def _dense_product(row: Vector, w: Vector) -> float:
    widest_vectors()
    total = 0.0
    for k in range(len(row)):
        total += row[k] * w[k]
    return total


@compiled  # vectorised, a sparse sum would gather from w, which is slower than single loads
def sweep(
    X: tuple[Matrix, ...],
    order: Indices,
    rows: tuple[Matrix, ...],
    w: Vector,
    equalities: Matrix,
    momentum: float,
) -> float:
    """Maximise dual − Σ (offset · excess + penalty · excess²/2) along each β_k in `order`.

    `equalities` has a row (offset, excess, penalty) per group, where the excess is Σβ − Δ. X is (row starts,
    features, values), with no features if it is dense. Returns the steepest slope that moved a β_k.
    """
    widest_vectors()
    starts, features, values = X
    beta, changes, low, high, linear, diagonal_term, curvature, points, groups = rows
    worst = 0.0
    for i in order:
        point, group = points[i], groups[i]
        first, count = np.uint64(starts[point]), np.uint64(starts[point + 1] - starts[point])
        score = diagonal_term[i] * beta[i]
        if len(features):
            for k in range(count):
                score += values[first + k] * w[np.uint64(features[first + k])]
        else:
            score += _dense_product(values[first : first + count], w)
        penalty = equalities[group, 2]
        slope = linear[i] - score - equalities[group, 0] - penalty * equalities[group, 1]
        moved = min(max(beta[i] + slope / (curvature[i] + penalty) + momentum * changes[i], low[i]), high[i])
        change = changes[i] = moved - beta[i]
        if change == 0:
            continue
        beta[i], worst = moved, max(worst, abs(slope))
        equalities[group, 1] += change
        if len(features):
            for k in range(count):
                w[np.uint64(features[first + k])] += change * values[first + k]
        else:
            for k in range(count):
                w[k] += change * values[first + k]
    return worst

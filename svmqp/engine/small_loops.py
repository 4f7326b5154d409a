"""The compiled twin of `small_steps`, operation for operation. Importing it loads Numba."""

from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Mask, Vector
from svmqp.engine.small_steps import (
    DEEPEST_CUT,
    FEW_POINTS,
    LANES,
    LEAST_CUT,
    LEAST_DISTANCE,
    MOST_GROUPS,
    MOST_POINTS,
    STEP_POINTS,
    Formula,
    Round,
    Settings,
    Singles,
    State,
    Storage,
)
from svmqp.kernels.jit import compiled_exactly, widest_vectors
from svmqp.kernels.tile_loops import gaussian_row

# K, its diagonal and its largest value; the rows of D and which are ready; the active points; K's source.
Source: TypeAlias = tuple[Dense, Vector, float, Singles, Mask, Indices, Formula]

_LAST = MOST_POINTS  # a key ends in _LAST − k, so that of equal values the first wins, as in NumPy
# The rows of `lanes`. Each group has a row of bars on rising, and one of bars on falling.
_SLOPES, _HALVES, _GATHERED, _RISE, _FALL = 0, 1, 2, 3, 3 + MOST_GROUPS


@compiled_exactly
def run_round(K: Dense, state: State, settings: Settings, storage: Storage) -> Round:
    (tolerance, work, overshoot, typical), (table, ready, room, formula) = settings, storage
    (values, places, of_points), n, size = state, len(K), 1e-300
    active, chosen, strongest = np.empty(n + 1, np.intp), np.empty(n + 1, np.intp), np.empty(n + 1)
    for point in range(n):
        size = max(size, of_points[2, point])
    source = K, of_points[2], size, table, ready, active, formula
    _sync(source, state, strongest, chosen)
    ends = np.empty((2, MOST_GROUPS))
    groups, largest = _slopes(state, ends)
    violation, tolerance = -np.inf, max(tolerance, 4 * EPS * (typical + size * largest))
    for group in range(groups):
        violation = max(violation, ends[0, group] - ends[1, group])
    if not violation > tolerance:
        return 0, 0, 0, violation, violation
    count = _choose(state, ends, strongest, chosen, active)
    square = (violation / typical) * (violation / typical)
    cut = DEEPEST_CUT if n <= FEW_POINTS else max(min(square * square, LEAST_CUT), DEEPEST_CUT)
    whole = n <= FEW_POINTS or 3 * count > 2 * n
    used = n + 1 if whole else count
    width = -(-used // LANES) * LANES
    part, lanes = np.empty((3, used)), np.empty((_FALL + MOST_GROUPS, width), np.float32)
    for row in range(len(lanes)):
        blank = -np.inf if row >= _RISE else 1.0 if row == _GATHERED and whole else 0.0
        for at in range(width):
            lanes[row, at] = blank
    for at in range(used):
        point = active[at] = at if whole else active[at]
        if strongest[point] > -np.inf:
            k = chosen[point]
            beta, low, high, group = values[0, k], values[1, k], values[2, k], places[1, k]
            part[0, at], part[1, at], part[2, at] = beta, low, high
            lanes[_SLOPES, at] = (values[5, k] - ends[1, group]) / violation
            lanes[_HALVES, at] = values[4, k] * (0.5 / size)
            lanes[_RISE + group, at] = 0 if beta < high else -np.inf
            lanes[_FALL + group, at] = 0 if beta > low else -np.inf
    block, count = table if whole else room[: used * width].reshape(used, width), n if whole else count
    goal, most = max(tolerance / violation / 1.25, cut), int(work / (count + STEP_POINTS)) + 1
    steps, left = _step(source, block, part, lanes, groups, violation / size, overshoot, goal, most)
    free = 0
    for at in range(used):
        if strongest[active[at]] > -np.inf:
            values[0, chosen[active[at]]] = part[0, at]
            free += (part[0, at] > part[1, at]) & (part[0, at] < part[2, at])
    return steps, count, free, violation, left * violation


@compiled_exactly
def _sync(source: Source, state: State, sums: Vector, moved: Indices) -> None:
    widest_vectors()
    K, ready, scores, synced, count = source[0], source[4], state[2][0], state[2][1], 0
    for k in range(len(sums)):
        sums[k] = 0
    for k in range(state[0].shape[1]):
        sums[np.uint64(state[1][0, k])] += state[0][0, k]
    for k in range(len(K)):
        moved[count] = k
        count += sums[k] != synced[k]
    for at in range(count if source[6][1] else 0):
        if not ready[moved[at]]:
            _prepare(source, moved[at])
    for at in range(0, count - 3, 4):
        a, b, c, d = moved[at], moved[at + 1], moved[at + 2], moved[at + 3]
        p, q, r, s = sums[a] - synced[a], sums[b] - synced[b], sums[c] - synced[c], sums[d] - synced[d]
        for k in range(len(K)):
            scores[k] = scores[k] + p * K[a, k] + q * K[b, k] + r * K[c, k] + s * K[d, k]
    for at in range(count - count % 4, count):
        a = moved[at]
        p = sums[a] - synced[a]
        for k in range(len(K)):
            scores[k] += p * K[a, k]
    for k in range(len(sums)):
        synced[k] = sums[k]


@compiled_exactly
def _slopes(state: State, ends: Dense) -> tuple[int, float]:
    """`ends` gets each group's highest slope that can rise and lowest that can fall. Returns the number of
    groups, and the largest |β|."""
    (values, places, of_points), groups, largest = state, 0, 0.0
    for k in range(values.shape[1]):
        values[5, k] = (values[3, k] - of_points[0, np.uint64(places[0, k])]) - values[4, k] * values[0, k]
        groups, largest = max(groups, places[1, k] + 1), max(largest, abs(values[0, k]))
    for group in range(groups):
        top, bottom = -np.inf, np.inf
        for k in range(values.shape[1]):
            beta, slope, own = values[0, k], values[5, k], places[1, k] == group
            top = slope if own & (beta < values[2, k]) & (slope > top) else top
            bottom = slope if own & (beta > values[1, k]) & (slope < bottom) else bottom
        ends[0, group], ends[1, group] = top, bottom
    return groups, largest


@compiled_exactly
def _choose(state: State, ends: Dense, strongest: Vector, chosen: Indices, active: Indices) -> int:
    """Each point's multiplier with the strongest wish to move, and the points that are in violation."""
    values, places, count = state[0], state[1], 0
    for point in range(len(strongest)):
        strongest[point], chosen[point] = -np.inf, 0
    for k in range(values.shape[1]):
        beta, slope, point, group = (
            values[0, k],
            values[5, k],
            np.uint64(places[0, k]),
            np.uint64(places[1, k]),
        )
        up, down, before, other = (
            slope - ends[1, group],
            ends[0, group] - slope,
            strongest[point],
            chosen[point],
        )
        wish = max(up if beta < values[2, k] else -np.inf, down if beta > values[1, k] else -np.inf)
        strongest[point], chosen[point] = max(wish, before), k if wish >= before else other
    for point in range(len(strongest)):
        active[count] = point
        count += strongest[point] >= 0
    return count


@compiled_exactly
def fill_distances(K: Dense, diagonal: Vector, size: float, table: Singles, start: int, stop: int) -> None:
    """These rows of D over `size`. Every place beyond the last point is the origin."""
    widest_vectors()
    per_size = 0.5 / size
    for point in range(start, stop):
        row, own = table[point], diagonal[point]
        if point < len(K):
            values = K[point]
            for k in range(len(K)):
                row[k] = ((diagonal[k] - values[k]) + (own - values[k])) * per_size
        else:
            for k in range(len(K)):
                row[k] = diagonal[k] * per_size
        for k in range(len(K), len(row)):
            row[k] = own * per_size


@compiled_exactly
def _prepare(source: Source, point: int) -> None:
    K, diagonal, size, table, ready, _, (features, gamma) = source
    ready[point] = True
    if gamma and point < len(K):
        gaussian_row(features, gamma, point, K[point])
    fill_distances(K, diagonal, size, table, point, point + 1)


@compiled_exactly
def _fetch(source: Source, D: Singles, count: int, i: int, gather: bool) -> None:
    widest_vectors()
    table, ready, active = source[3], source[4], source[5]
    point = active[i]
    if not ready[point]:
        _prepare(source, point)
    if gather:
        for k in range(count):
            D[i, k] = table[point, np.uint64(active[k])]
        for k in range(count, D.shape[1]):
            D[i, k] = 0


@compiled_exactly
def _step(
    source: Source,
    D: Singles,
    part: Dense,
    lanes: Singles,
    groups: int,
    unit: float,
    overshoot: float,
    goal: float,
    most: int,
) -> tuple[int, float]:
    """A row of D is fetched when it is first needed. One pass updates the slopes and finds the next i."""
    widest_vectors()
    single, least = np.float32, np.float32(LEAST_DISTANCE)
    beta, low, high, ready, active = part[0], part[1], part[2], source[4], source[5]
    slopes, halves, gathered, n = lanes[_SLOPES], lanes[_HALVES], lanes[_GATHERED], np.int32(D.shape[1])
    anchors, lefts, turns = np.empty(groups, np.intp), np.empty(groups), 0
    for group in range(groups):
        anchors[group], lefts[group], top = -1, 0, single(-np.inf)
        for k in range(n):
            if slopes[k] + lanes[_RISE + group, k] > top:
                anchors[group], top = k, slopes[k]
        turns += anchors[group] >= 0
    group, steps, solved, length, i, j = -1, 0, 0, single(0), anchors[0], anchors[0]
    while solved < turns and steps < most:
        group = group + 1 if group + 1 < groups else 0
        a = anchors[group]
        if a < 0:
            continue
        rises, falls, best, solved = _RISE + group, _FALL + group, np.int32(-1), solved + 1
        if length:
            level = slopes[a] + length * (D[i, a] - D[j, a])
            for k in range(n):
                slopes[k] = (slopes[k] + length * (D[i, k] - D[j, k])) - level
                key = single(slopes[k] + lanes[rises, k]).view(np.int32)
                best = max(best, np.int32(key & ~_LAST | (_LAST - k)))
        else:
            level = slopes[a]
            for k in range(n):
                slopes[k] -= level
                key = single(slopes[k] + lanes[rises, k]).view(np.int32)
                best = max(best, np.int32(key & ~_LAST | (_LAST - k)))
        if best < 0:
            break
        i = int(_LAST - (best & _LAST))
        anchors[group] = i
        if not (gathered[i] and ready[active[i]]):
            _fetch(source, D, len(beta), i, not gathered[i])
            gathered[i] = 1
        top, own, length, best, widest = slopes[i], halves[i], single(0), np.int32(0), np.int32(0)
        for k in range(n):
            drop, bend = (top - slopes[k]) + lanes[falls, k], (D[i, k] + halves[k]) + own
            drop = drop if drop > single(0) else single(0)
            gain = drop * drop / (bend if bend > least else least)
            best = max(best, np.int32(single(gain).view(np.int32) & ~_LAST | (_LAST - k)))
            widest = max(widest, single(drop).view(np.int32))
        lefts[group] = np.int32(widest).view(np.float32)
        if not lefts[group] > goal:
            continue
        j = int(_LAST - (best & _LAST))
        if not (gathered[j] and ready[active[j]]):
            _fetch(source, D, len(beta), j, not gathered[j])
            gathered[j] = 1
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        drop, bend = (top - slopes[j]) + lanes[falls, j], max((D[i, j] + halves[j]) + own, least)
        step = min(overshoot * unit * np.float64(drop) / (2 * np.float64(bend)), rise, fall)
        if not step > 0:
            break
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        for end in (i, j):
            lanes[rises, end] = 0 if beta[end] < high[end] else -np.inf
            lanes[falls, end] = 0 if beta[end] > low[end] else -np.inf
        length, steps, solved, anchors[group] = single(step / unit), steps + 1, 0, j
        slopes[i] -= (length + length) * own
        slopes[j] += (length + length) * halves[j]
        if lanes[rises, j]:
            break
    left = 0.0
    for group in range(groups):
        left = max(left, lefts[group])
    return steps, left

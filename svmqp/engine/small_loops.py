"""The compiled twin of `small_steps`, operation for operation. Importing it loads Numba."""

from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Mask, Vector
from svmqp.engine.small_steps import (
    CURVED,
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
# The rows of `lanes`. Each group has three more: its lifts, and its bars on rising and on falling.
_SLOPES, _HALVES, _GATHERED, _OF_GROUPS = range(4)


@compiled_exactly
def run_round(K: Dense, state: State, settings: Settings, storage: Storage) -> Round:
    (tolerance, work, overshoot, typical), (table, ready, room, formula) = settings, storage
    (values, places, of_points), n, size = state, len(K), 1e-300
    active = np.empty(n + 1, np.intp)
    for point in range(n):
        size = max(size, of_points[2, point])
    source = K, of_points[2], size, table, ready, active, formula
    _sync(source, values, places, of_points, np.empty(n + 1))
    ends = np.empty((2, MOST_GROUPS))
    groups, largest = _slopes(state, ends)
    violation, tolerance = -np.inf, max(tolerance, 4 * EPS * (typical + size * largest))
    for group in range(groups):
        violation = max(violation, ends[0, group] - ends[1, group])
    if not violation > tolerance:
        return 0, 0, 0, violation, violation
    strongest, chosen = np.empty((groups, n + 1)), np.empty((groups, n + 1), np.intp)
    count = _choose(state, ends, strongest, chosen, active)
    square = (violation / typical) * (violation / typical)
    cut = DEEPEST_CUT if n <= FEW_POINTS else max(min(square * square, LEAST_CUT), DEEPEST_CUT)
    whole = n <= FEW_POINTS or 3 * count > 2 * n
    used = n + 1 if whole else count
    width = -(-used // LANES) * LANES
    part, lanes = np.empty((3 * groups, used)), np.empty((_OF_GROUPS + 3 * groups, width), np.float32)
    for row in range(len(lanes)):
        blank = -np.inf if row >= _OF_GROUPS else 1.0 if row == _GATHERED and whole else 0.0
        for at in range(width):
            lanes[row, at] = blank
    for at in range(used):
        point, lead = at if whole else active[at], 0
        for group in range(1, groups):
            lead = group if strongest[group, point] > strongest[lead, point] else lead
        active[at], leading = point, chosen[lead, point]
        height = (values[5, leading] - ends[1, lead]) / violation if strongest[lead, point] > -np.inf else 0.0
        lanes[_SLOPES, at], lanes[_HALVES, at] = height, values[4, leading] * (0.5 / size)
        for group in range(groups):
            k, row = chosen[group, point], 3 * group
            if strongest[group, point] > -np.inf and (
                group == lead or values[4, k] + values[4, leading] == 0
            ):
                beta, low, high = values[0, k], values[1, k], values[2, k]
                lift = 0.0 if group == lead else (values[5, k] - ends[1, group]) / violation - height
                part[row, at], part[row + 1, at], part[row + 2, at] = beta, low, high
                lanes[_OF_GROUPS + row, at] = lift
                lanes[_OF_GROUPS + row + 1, at] = lift if beta < high else -np.inf
                lanes[_OF_GROUPS + row + 2, at] = -lift if beta > low else -np.inf
            else:
                chosen[group, point] = -1
    block, count = table if whole else room[: used * width].reshape(used, width), n if whole else count
    goal, most = max(tolerance / violation / 1.25, cut), int(work / (count + STEP_POINTS)) + 1
    anchors, lefts, left, free = np.empty(groups, np.intp), np.empty(groups), 0.0, 0
    steps = _step(source, block, part, lanes, anchors, lefts, violation / size, overshoot, goal, most)
    for group in range(groups):
        left = max(left, lefts[group])
        for at in range(used):
            k, beta = chosen[group, active[at]], part[3 * group, at]
            if k >= 0:
                values[0, k] = beta
                free += (beta > values[1, k]) & (beta < values[2, k])
    return steps, count, free, violation, left * violation


@compiled_exactly
def _sync(source: Source, values: Dense, places: Indices, of_points: Dense, sums: Vector) -> None:
    widest_vectors()
    K, moved, scores, synced, count = source[0], source[5], of_points[0], of_points[1], 0
    for k in range(len(sums)):
        sums[k] = 0
    for k in range(values.shape[1]):
        sums[np.uint64(places[0, k])] += values[0, k]
    for k in range(len(K)):
        moved[count] = k
        count += sums[k] != synced[k]
    for at in range(count if source[6][1] else 0):
        _fetch(source, source[3], count, at, np.bool_(False))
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
def _choose(state: State, ends: Dense, strongest: Dense, chosen: Indices, active: Indices) -> int:
    """For each group and point, the multiplier that most wants to move. Lists the points in violation."""
    values, places, count = state[0], state[1], 0
    for group in range(len(strongest)):
        for point in range(len(active)):
            strongest[group, point], chosen[group, point] = -np.inf, 0
    for k in range(values.shape[1]):
        beta, slope, at = values[0, k], values[5, k], (np.uint64(places[1, k]), np.uint64(places[0, k]))
        up, down, before, other = slope - ends[1, at[0]], ends[0, at[0]] - slope, strongest[at], chosen[at]
        wish = max(up if beta < values[2, k] else -np.inf, down if beta > values[1, k] else -np.inf)
        wish *= CURVED if values[4, k] > 0 else 1.0
        strongest[at], chosen[at] = max(wish, before), k if wish >= before else other
    for point in range(len(active)):
        active[count], is_active = point, False
        for group in range(len(strongest)):
            is_active |= strongest[group, point] >= 0
        count += is_active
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
def _fetch(source: Source, D: Singles, count: int, i: int, gather: bool | np.bool_) -> None:
    """Prepare the rows of the active point i, and `gather` its distances to the active points into D."""
    widest_vectors()
    K, diagonal, size, table, ready, active, (features, gamma) = source
    point = active[i]
    if not ready[point]:
        ready[point] = True
        if gamma and point < len(K):
            gaussian_row(features, gamma, point, K[point])
        fill_distances(K, diagonal, size, table, point, point + 1)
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
    anchors: Indices,
    lefts: Vector,
    unit: float,
    overshoot: float,
    goal: float,
    most: int,
) -> int:
    """`part` has β, low and high for each group, and `lefts` gets the violation that is left in each.
    A row of D is fetched when it is first needed."""
    widest_vectors()
    single, least = np.float32, np.float32(LEAST_DISTANCE)
    groups, used, ready, active = len(part) // 3, part.shape[1], source[4], source[5]
    slopes, halves, gathered, n = lanes[_SLOPES], lanes[_HALVES], lanes[_GATHERED], np.int32(D.shape[1])
    turns = 0
    for group in range(groups):
        anchors[group], lefts[group], top = -1, 0, single(-np.inf)
        for k in range(used):
            if slopes[k] + lanes[_OF_GROUPS + 3 * group + 1, k] > top:
                anchors[group], top = k, slopes[k] + lanes[_OF_GROUPS + 3 * group + 1, k]
        turns += anchors[group] >= 0
    is_curved = False  # the compiler makes a loop for each case
    for k in range(used):
        is_curved |= halves[k] > 0
    group, steps, solved, length, i, j = -1, 0, 0, single(0), anchors[0], anchors[0]
    while solved < turns and steps < most:
        group = group + 1 if group + 1 < groups else 0
        a, row = anchors[group], 3 * group
        if a < 0:
            continue
        lifts, best, solved = _OF_GROUPS + row, np.int32(_LAST - a), solved + 1
        rises, falls = lifts + 1, lifts + 2
        if length:
            level = (slopes[a] + length * (D[i, a] - D[j, a])) + lanes[lifts, a]
            for k in range(n):
                slopes[k] = (slopes[k] + length * (D[i, k] - D[j, k])) - level
                key = single(slopes[k] + lanes[rises, k]).view(np.int32)
                best = max(best, np.int32(key & ~_LAST | (_LAST - k)))
        else:
            level = slopes[a] + lanes[lifts, a]
            for k in range(n):
                slopes[k] -= level
                key = single(slopes[k] + lanes[rises, k]).view(np.int32)
                best = max(best, np.int32(key & ~_LAST | (_LAST - k)))
        i = int(_LAST - (best & _LAST))
        if not lanes[rises, i] > -np.inf:  # the slopes have overflowed
            break
        if not (gathered[i] and ready[active[i]]):
            _fetch(source, D, used, i, not gathered[i])
            gathered[i] = 1
        top, own, length, anchors[group] = slopes[i] + lanes[lifts, i], halves[i], single(0), i
        best, widest = np.int32(0), np.int32(0)
        for k in range(n):
            drop = (top - slopes[k]) + lanes[falls, k]
            bend = (D[i, k] + halves[k]) + own if is_curved else D[i, k]
            drop = drop if drop > single(0) else single(0)
            gain = drop * drop / (bend if bend > least else least)
            best = max(best, np.int32(single(gain).view(np.int32) & ~_LAST | (_LAST - k)))
            widest = max(widest, single(drop).view(np.int32))
        lefts[group] = np.int32(widest).view(np.float32)
        if not lefts[group] > goal:
            continue
        j = int(_LAST - (best & _LAST))
        drop, bend = (top - slopes[j]) + lanes[falls, j], max((D[i, j] + halves[j]) + own, least)
        if not drop > 0:
            break
        if not (gathered[j] and ready[active[j]]):
            _fetch(source, D, used, j, not gathered[j])
            gathered[j] = 1
        rise, fall = part[row + 2, i] - part[row, i], part[row, j] - part[row + 1, j]
        step = min(overshoot * unit * np.float64(drop) / (2 * np.float64(bend)), rise, fall)
        if not step > 0:
            break
        part[row, i] = part[row + 2, i] if step == rise else min(part[row, i] + step, part[row + 2, i])
        part[row, j] = part[row + 1, j] if step == fall else max(part[row, j] - step, part[row + 1, j])
        for end in (i, j):
            lanes[rises, end] = lanes[lifts, end] if part[row, end] < part[row + 2, end] else -np.inf
            lanes[falls, end] = -lanes[lifts, end] if part[row, end] > part[row + 1, end] else -np.inf
        length, steps, solved, anchors[group] = single(step / unit), steps + 1, 0, j
        slopes[i] -= (length + length) * own
        slopes[j] += (length + length) * halves[j]
        if part[row, j] == part[row + 2, j]:
            break
    return steps

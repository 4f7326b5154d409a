"""One round of sequential minimal optimisation, in NumPy. `small_loops` gives the same bits faster.

In β_k = s_k α_k the constraints are low ≤ β ≤ high and a fixed sum over each group. The dual's slope along
β_k is s_k q_k − ⟨w, φ(x_r(k))⟩ − d_k β_k. β is optimal when no multiplier that can rise has a higher slope
than one of its group that can fall. The *violation* is the largest such difference.

A round computes the slopes in double precision, and then steps in single precision, in units of the
violation. Its steps read D_ij = ½‖φ(x_i) − φ(x_j)‖² in place of K. That changes all slopes by the same
amount, and it keeps the digits of points that are close together. After the points of K comes one more, the
*origin*, where φ = 0.

Of a point's multipliers in one group, a round moves only the one that most wants to move. It keeps one slope
for each point, that of its *leading* multiplier. Those in other groups differ from it by a fixed *lift*.
"""

from itertools import cycle
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import EPS, Dense, Indices, Mask, Vector

Singles: TypeAlias = NDArray[np.float32]
# Three tables. For each multiplier: β, low, high, s q, d and the slope; and its point and its group.
# For each point: its score, the sum of its β to which the scores belong, and K's diagonal.
State: TypeAlias = tuple[Dense, Indices, Dense]
# The tolerance; the most steps × (active points + STEP_POINTS); the factor on each step's length; and the
# size of a typical slope.
Settings: TypeAlias = tuple[float, float, float, float]
# A Gaussian kernel's points, as `gaussian_row` takes them, and its γ. With γ = 0, K is already filled.
Formula: TypeAlias = tuple[Dense, float]
# For the compiled twin: the rows of D, which are there, room for the active points' part, and K's source.
Storage: TypeAlias = tuple[Singles, Mask, Singles, Formula]
# The steps; the numbers of active and of free points; the violation at the start and, roughly, at the end.
Round: TypeAlias = tuple[int, int, int, float, float]

# A search compares only the leading bits of its numbers. That leaves room for the point's number beside
# them, so that the compiled search is the maximum of whole numbers, which is vectorised.
POINT_BITS = 14
MOST_POINTS = (1 << POINT_BITS) - 1  # and the origin
MOST_GROUPS = 3  # two equalities, and the multipliers that are in none
LANES = 32  # compiled rows are padded to a multiple of this
FEW_POINTS = 128  # are not worth shrinking
STEP_POINTS = 200  # a step's fixed cost is that of so many points
LEAST_DISTANCE = 1e-14  # of the largest K_ii
CURVED = 1 - 2.0**-20  # a factor on the wish to move: of two equal wishes, the one with d = 0 gains more
LEAST_CUT, DEEPEST_CUT = 0.1, 2e-6  # the factors by which a round may lower the violation


def run_round(K: Dense, state: State, settings: Settings, _storage: Storage) -> Round:
    """No step means that the violation is within the tolerance, or as small as rounding allows."""
    (beta, low, high, targets, curvature, slopes), (points, groups), (scores, synced, diagonal) = state
    (tolerance, work, overshoot, typical), n = settings, len(K)
    sums = np.bincount(points, beta, n + 1)
    for point in np.flatnonzero(sums[:n] != synced[:n]):
        scores[:n] += (sums[point] - synced[point]) * K[point, :n]
    synced[:], slopes[:] = sums, (targets - scores[points]) - curvature * beta
    rising, falling = np.where(beta < high, slopes, -np.inf), np.where(beta > low, slopes, np.inf)
    members = groups == np.arange(groups.max() + 1)[:, None]
    top, bottom = (
        np.where(members, rising, -np.inf).max(axis=1),
        np.where(members, falling, np.inf).min(axis=1),
    )
    size, violation = max(diagonal.max(), 1e-300), float((top - bottom).max())
    tolerance = max(tolerance, 4 * EPS * (typical + size * np.abs(beta).max()))
    if not violation > tolerance:
        return 0, 0, 0, violation, violation
    wishes = np.maximum(rising - bottom[groups], top[groups] - falling) * np.where(curvature > 0, CURVED, 1)
    strongest, chosen = np.full((len(top), n + 1), -np.inf), np.zeros((len(top), n + 1), np.intp)
    np.maximum.at(strongest, (groups, points), wishes)
    eager = np.flatnonzero(wishes == strongest[groups, points])
    np.maximum.at(chosen, (groups[eager], points[eager]), eager)
    # Shrinking: a point at a bound waits for the next round, unless it is in violation with some other.
    count = int(np.count_nonzero((wish := strongest.max(axis=0)) >= 0))
    whole = n <= FEW_POINTS or 3 * count > 2 * n
    active, count = np.flatnonzero(wish > -np.inf if whole else wish >= 0), n if whole else count
    # The nearer the optimum, the longer that choice stays right.
    square = (violation / typical) * (violation / typical)
    cut = DEEPEST_CUT if n <= FEW_POINTS else max(min(square * square, LEAST_CUT), DEEPEST_CUT)
    strongest, chosen = strongest[:, active], chosen[:, active]
    leading = chosen[strongest.argmax(axis=0), np.arange(len(active))]
    # With d > 0 a lift would not stay fixed.
    moves = (strongest > -np.inf) & ((chosen == leading) | (curvature[chosen] + curvature[leading] == 0))
    goal, most = max(tolerance / violation / 1.25, cut), int(work / (count + STEP_POINTS)) + 1
    with np.errstate(all="ignore"):
        heights, part = (slopes - bottom[groups]) / violation, np.where(moves, state[0][:3, chosen], 0)
        lanes = heights[leading], curvature[leading] * (0.5 / size), heights[chosen] - heights[leading]
        D, singles = _distances(K, active, diagonal, size), [lane.astype(np.float32) for lane in lanes]
        steps, left = _step(D, part, singles, violation / size, overshoot, goal, most)
    beta[chosen[moves]] = part[0][moves]
    free = int(np.count_nonzero((part[0] > part[1]) & (part[0] < part[2])))
    return steps, count, free, violation, left * violation


def block_of(K: Dense, points: Indices) -> Dense:
    """The kernel values among these points, of which the last may be the origin."""
    block = K.ravel().take(K.shape[1] * points[:, None] + points, mode="clip")
    if len(points) and points[-1] == len(K):
        block[-1] = block[:, -1] = 0
    return block


def _distances(K: Dense, points: Indices, diagonal: Vector, size: float) -> Singles:
    """A square block of D over `size`."""
    block, own = block_of(K, points), diagonal[points]
    sums = own - block
    sums += own[:, None] - block
    return np.multiply(sums, 0.5 / size, out=sums).astype(np.float32)


def _step(
    D: Singles, part: Dense, lanes: list[Singles], unit: float, overshoot: float, goal: float, most: int
) -> tuple[int, float]:
    """The groups take turns. A step raises the β with the highest slope, and lowers the partner that gains
    the dual most. `lanes` has the slopes, d/2 in the units of D, and the lifts of each group."""
    (slopes, halves, lifts), barred = lanes, np.float32(-np.inf)
    rise_bars, fall_bars = (
        np.where(part[0] < part[2], lifts, barred),
        np.where(part[0] > part[1], -lifts, barred),
    )
    bends = np.maximum((D + halves) + halves[:, None], np.float32(LEAST_DISTANCE))
    # Slopes are measured from that of a β which can rise, so the highest is not negative.
    anchors, steps, solved, lefts = (slopes + rise_bars).argmax(axis=1), 0, 0, [0.0] * len(lifts)
    groups = [
        (
            group,
            part[0, group],
            part[1, group],
            part[2, group],
            lifts[group],
            rise_bars[group],
            fall_bars[group],
        )
        for group, anchor in enumerate(anchors)
        if rise_bars[group, anchor] > barred
    ]
    for group, beta, low, high, lift, rise_bar, fall_bar in cycle(groups):
        if solved == len(groups) or steps == most:
            break
        anchor, solved = anchors[group], solved + 1
        slopes -= slopes[anchor] + lift[anchor]
        keys = (slopes + rise_bar).view(np.int32) >> POINT_BITS
        keys[anchor] = max(keys[anchor], 0)
        i = anchors[group] = keys.argmax()
        drops = np.fmax(((slopes[i] + lift[i]) - slopes) + fall_bar, 0)
        lefts[group] = float(drops[drops.argmax()])
        if not lefts[group] > goal:
            continue
        j = ((drops * drops / bends[i]).view(np.int32) >> POINT_BITS).argmax()
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min(overshoot * unit * float(drops[j]) / (2 * float(bends[i, j])), rise, fall)
        if not step > 0:
            break
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        for k in (i, j):
            rise_bar[k] = lift[k] if beta[k] < high[k] else barred
            fall_bar[k] = -lift[k] if beta[k] > low[k] else barred
        length, steps, solved, anchors[group] = np.float32(step / unit), steps + 1, 0, j
        if halves[i] or halves[j]:
            slopes[i] -= (length + length) * halves[i]
            slopes[j] += (length + length) * halves[j]
        slopes += length * (D[i] - D[j])
        if beta[j] == high[j]:  # the step was lost in rounding
            break
    return steps, max(lefts)

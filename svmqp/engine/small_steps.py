"""One round of sequential minimal optimisation, in NumPy. `small_loops` gives the same bits faster.

In β_i = y_i α_i the constraints are low ≤ β ≤ high and Σ β = 0, and the dual's slope along β_i is
y_i − (Kβ)_i. β is optimal when no multiplier that can rise has a higher slope than one that can fall.
The *violation* is the largest such difference.

A round computes the slopes in double precision, and then steps in single precision, in units of the
violation. Its steps read D_ij = ½‖φ(x_i) − φ(x_j)‖² in place of K. That changes all slopes by the same
amount, and it keeps the digits of points that are close together.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import EPS, Dense, Mask, Vector

Singles: TypeAlias = NDArray[np.float32]
# The tolerance; the most steps × (active points + STEP_POINTS); and the factor on each step's length.
Settings: TypeAlias = tuple[float, float, float]
# A Gaussian kernel's points, as `gaussian_row` takes them, and its γ. With γ = 0, K is already filled.
Formula: TypeAlias = tuple[Dense, float]
# For the compiled twin: the rows of D, which are there, room for the active points' part, and K's source.
Storage: TypeAlias = tuple[Singles, Mask, Singles, Formula]
# The steps; the numbers of active and of free points; the violation at the start and, roughly, at the end.
Round: TypeAlias = tuple[int, int, int, float, float]

# A search compares only the leading bits of its numbers. That leaves room for the point's number beside
# them, so that the compiled search is the maximum of whole numbers, which is vectorised.
POINT_BITS = 14
MOST_POINTS = 1 << POINT_BITS
LANES = 32  # compiled rows are padded to a multiple of this
FEW_POINTS = 128  # are not worth shrinking
STEP_POINTS = 200  # a step's fixed cost is that of so many points
LEAST_DISTANCE = 1e-14  # of the largest K_ii
LEAST_CUT, DEEPEST_CUT = 0.1, 2e-6  # the factors by which a round may lower the violation


def run_round(K: Dense, state: Dense, settings: Settings, _storage: Storage) -> Round:
    """The rows of `state` are β, low, high, the slopes, the β to which those belong, and K's diagonal.

    No step means that the violation is within the tolerance, or as small as rounding allows.
    """
    (beta, low, high, slopes, synced, diagonal), (tolerance, work, overshoot), n = state, settings, len(K)
    for point in np.flatnonzero(beta != synced):
        slopes -= (beta[point] - synced[point]) * K[point, :n]
    synced[:] = beta
    rises, falls = beta < high, beta > low
    top, bottom = slopes[rises].max(initial=-np.inf), slopes[falls].min(initial=np.inf)
    size, violation = max(diagonal.max(), 1e-300), float(top - bottom)
    tolerance = max(tolerance, 4 * EPS * (1 + size * np.abs(beta).max()))
    if not violation > tolerance:
        return 0, 0, 0, violation, violation
    # Shrinking: a point at a bound waits for the next round, unless it is in violation with some other.
    active = np.flatnonzero((rises & (slopes >= bottom)) | (falls & (slopes <= top)))
    # The nearer the optimum, the longer that choice stays right.
    square = violation * violation
    cut = DEEPEST_CUT if n <= FEW_POINTS else max(min(square * square, LEAST_CUT), DEEPEST_CUT)
    if n <= FEW_POINTS or 3 * len(active) > 2 * n:
        active = np.arange(n)
    own, part = diagonal[active], state[:3, active]
    D = _distances(K[active][:, active], own, size)
    heights = ((slopes[active] - bottom) / violation).astype(np.float32)
    goal, most = max(tolerance / violation / 1.25, cut), int(work / (len(active) + STEP_POINTS)) + 1
    with np.errstate(all="ignore"):
        steps, left = _step(D, part, heights, violation / size, overshoot, goal, most)
    beta[active] = part[0]
    return (
        steps,
        len(active),
        int(np.count_nonzero((beta > low) & (beta < high))),
        violation,
        left * violation,
    )


def _distances(block: Dense, diagonal: Vector, size: float) -> Singles:
    """A square block of D over `size`, from that of K."""
    sums = diagonal - block
    sums += diagonal[:, None] - block
    return np.multiply(sums, 0.5 / size, out=sums).astype(np.float32)


def _step(
    D: Singles, part: Dense, slopes: Singles, unit: float, overshoot: float, goal: float, most: int
) -> tuple[int, float]:
    """Each step raises the β with the highest slope, and lowers the partner that gains the dual most."""
    rise_bar, fall_bar = _bar(part[0] < part[2]), _bar(part[0] > part[1])
    beta, low, high, bends, left = part[0], part[1], part[2], np.maximum(D, np.float32(LEAST_DISTANCE)), 1.0
    for count in range(most):
        keys = (slopes + rise_bar).view(np.int32) >> POINT_BITS
        i = keys.argmax()
        if keys[i] < 0:
            return count, left
        drops = np.fmax((slopes[i] - slopes) + fall_bar, 0)
        left = float(drops[drops.argmax()])
        if not left > goal:
            return count, left
        j = ((drops * drops / bends[i]).view(np.int32) >> POINT_BITS).argmax()
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min(overshoot * unit * float(drops[j]) / (2 * float(bends[i, j])), rise, fall)
        if not step > 0:
            return count, left
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        for k in (i, j):
            rise_bar[k] = 0 if beta[k] < high[k] else -np.inf
            fall_bar[k] = 0 if beta[k] > low[k] else -np.inf
        slopes += np.float32(step / unit) * (D[i] - D[j])
        slopes -= slopes[j]  # j can rise now, so the highest slope is not negative
    return most, left


def _bar(allowed: Mask) -> Singles:
    return np.where(allowed, np.float32(0), np.float32(-np.inf))

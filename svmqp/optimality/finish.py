"""Finishing a solver's answer, so that α has exact zeros and the gap is near rounding error.

The finish is an active-set method: guess which α_k are at a bound, solve for the rest, and correct the guess.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from svmqp.data.arrays import EPS, Indices, Matrix, Vector, dense
from svmqp.kernels.space import ALL, LinearSpace, Rows
from svmqp.optimality.certificate import CANCELLED, Certified, certify, midpoint
from svmqp.optimality.program import NO_GROUP, Groups, Program, make_feasible

_OPERATIONS = 2e10  # the work allowed: a few seconds
_STEPS = 2000
_FREE_ROWS = 4000
_SVD_ENTRIES = 4_000_000
_SVD_DIAGONAL_ROWS = 200  # a diagonal term adds a column for each row
_MOST_ENTRIES = 20_000_000


@dataclass(frozen=True)
class AscentDirection:
    """A change of s_k α_k on the free rows, how far along it the dual rises, and what it does to w."""

    change: Vector
    length: float = 1.0
    w_change: Vector | None = None


class Equalities:
    """The equalities that bind some rows: over each of `members`, a change must sum to 0."""

    def __init__(self, groups: Groups) -> None:
        found = (np.flatnonzero(groups == group) for group in range(groups.max(initial=-1) + 1))
        self.members: list[Rows] = [ALL if len(rows) == len(groups) else rows for rows in found if len(rows)]

    def __len__(self) -> int:
        return len(self.members)

    def project(self, values: Matrix) -> Matrix:
        """Less each group's mean row. Measuring from its first row keeps equal rows exactly 0."""
        values = values.copy()
        for rows in self.members:
            shifted = values[rows] - values[rows][0]
            values[rows] = shifted - shifted.mean(axis=0)
        return values


def polish(program: Program, start: Certified, out_of_time: Callable[[], bool] = lambda: False) -> Certified:
    """The finished point, certified. It may be worse than `start` if the work allowed runs out."""
    if program.loss is not None or program.run > 1:  # the method knows only a box and quadratic terms
        return start
    state = _ActiveSet(program, snap(program, start))
    for _ in range(_STEPS):
        if state.work > _OPERATIONS or state.free.sum() > _FREE_ROWS or out_of_time():
            break
        if state.descend() and not state.release():
            break
    return certify(program, state.rounded_alpha(), state.w)


def snap(program: Program, start: Certified) -> Vector:
    """Set α_k to a bound where it is nearer to it than its row is to the margin, each on its own scale."""
    alpha, scores = start.alpha, start.scores.values
    b = program.offset_of([midpoint(interval) for interval in start.intervals])
    slopes = program.signs * (program.breakpoints(scores) - b)
    if program.diagonal_term is not None:
        slopes -= program.diagonal_term * alpha
    unit = float(np.ptp(scores) + np.ptp(program.linear_term))
    unit = min(unit, 1.0) if program.has_unit_margin else unit
    moved = alpha + np.minimum(program.upper - program.least, np.abs(alpha).max()) * slopes / (unit or np.inf)
    return make_feasible(program, np.where(program.is_free(moved), alpha, moved))


class _ActiveSet:
    def __init__(self, program: Program, alpha: Vector) -> None:
        self.program, self.alpha, self.work = program, alpha.copy(), 0.0
        self.lower, self.groups = np.broadcast_to(program.least, len(alpha)), program.group_of
        self.free = program.is_free(alpha)
        self.stuck = np.zeros(len(alpha), bool)
        self.refinements = 0
        space = program.space
        # w is carried along rather than recomputed from α, which would cancel its digits.
        self.w = space.combine(program.coefficients(alpha))[0] if isinstance(space, LinearSpace) else None
        self._rescore()

    def descend(self) -> bool:
        """Move towards the optimum over the free rows. True once it is reached."""
        rows = np.flatnonzero(self.free)
        equalities = Equalities(self.groups[rows])
        if len(rows) <= len(equalities) or self.refinements >= 3:
            return True
        residual = equalities.project(self.slopes[rows])
        if max(residual.max(), 0) - min(residual.min(), 0) <= self.noise[rows].max():
            return True
        direction = self._direction(rows, residual, equalities)
        step, lower, upper = (
            self.program.signs[rows] * direction.change,
            self.lower[rows],
            self.program.upper[rows],
        )
        bound = np.where(step > 0, upper, lower)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            reach = np.where(step != 0, (bound - self.alpha[rows]) / step, np.inf)
        length = min(direction.length, reach.min())
        if not np.isfinite(length):
            self.work = np.inf  # the dual is unbounded: the classes meet
            return False
        blocked = reach <= length * (1 + 8 * EPS)
        self.alpha[rows] = np.where(blocked, bound, np.clip(self.alpha[rows] + length * step, lower, upper))
        self.free[rows[blocked]] = False
        self.refinements = 0 if blocked.any() else self.refinements + 1
        if length > 0:
            self.stuck[:] = False
            if self.w is not None and direction.w_change is not None:
                self.w = self.w + length * direction.w_change
            self._rescore()
        else:
            self.stuck[rows[blocked]] = True  # releasing it again at once would cycle
        return False

    def release(self) -> bool:
        """Free the row at a bound that most wants to leave it. False if none does."""
        self.refinements = 0
        wish, chosen = max(self._most_eager(group) for group in range(NO_GROUP, len(self.program.sums)))
        if wish > 0:
            self.free[chosen] = True
        return wish > 0

    def _most_eager(self, group: int) -> tuple[float, list[int]]:
        """How much a group's worst row wants to move, and that row, with a partner if it needs one."""
        members = self.groups == group
        bounded, free = members & ~self.free & ~self.stuck, members & self.free
        if not bounded.any():
            return 0.0, []
        rising = (self.alpha == self.lower) == (self.program.signs > 0)  # s_k α_k can only go up
        up = np.where(bounded & rising, self.slopes - self.noise, -np.inf)
        down = np.where(bounded & ~rising, self.slopes + self.noise, np.inf)
        top, bottom = int(up.argmax()), int(down.argmin())
        if group == NO_GROUP:
            offset = doubt = 0.0
        elif free.any():
            offset, doubt = self.slopes[free].mean(), np.ptp(self.slopes[free]) + self.noise[free].max()
        else:
            return float(up[top] - down[bottom]), [top, bottom]
        return max((float(up[top] - offset - doubt), [top]), (float(offset - down[bottom] - doubt), [bottom]))

    def rounded_alpha(self) -> Vector:
        """α, with what differs from a bound only by rounding set to that bound."""
        program, alpha, diagonal = self.program, self.alpha, self.program.space.diagonal
        # Such a change moves no score by more than its own rounding error, or that of the sum.
        reach = program.at_multipliers(np.sqrt(np.abs(diagonal * diagonal.max())))
        dust = 64 * EPS * np.abs(alpha).max()
        harmless = dust * reach <= 2e-10 * np.abs(self.slopes).max()
        near = np.where(harmless, np.minimum(dust, (program.upper - self.lower) / 4), 0)
        alpha = np.where(alpha - self.lower <= near, self.lower, alpha)
        return np.where(program.upper - alpha <= near, program.upper, alpha)

    def _rescore(self) -> None:
        program, space = self.program, self.program.space
        if isinstance(space, LinearSpace) and self.w is not None:
            scores = space.scores_of(self.w)
            self.work += 20 * space.X.size
        else:
            scores = space.scores(program.coefficients(self.alpha))
            self.work += 100 * len(space) * np.count_nonzero(self.alpha)
        # The dual's slope along s_k α_k. At the optimum it is the offset, on every free row.
        self.slopes = program.breakpoints(scores.values)
        self.noise = 2 * (program.at_multipliers(scores.error) + EPS * np.abs(program.linear_term))
        if program.diagonal_term is not None:
            self.slopes -= program.diagonal_term * program.signs * self.alpha
            self.noise += 2 * EPS * program.diagonal_term * np.abs(self.alpha)

    def _direction(self, rows: Indices, residual: Vector, equalities: Equalities) -> AscentDirection:
        program, space = self.program, self.program.space
        points = rows if program.points is None else program.points[rows]
        diagonal = None if program.diagonal_term is None else program.diagonal_term[rows]
        small = len(rows) * program.width <= _SVD_ENTRIES and (
            diagonal is None or len(rows) <= _SVD_DIAGONAL_ROWS
        )
        if isinstance(space, LinearSpace) and small:
            features = dense(space.X[points])
            self.work += 20 * features.size * min(features.shape) + (
                0 if diagonal is None else 20 * len(rows) ** 3
            )
            noise = float(np.linalg.norm(self.noise[rows]))
            return feature_direction(features, diagonal, residual, equalities, noise)
        self.work += len(rows) ** 3 / 3
        K = space.gram(points, points)
        change = gram_direction(K if diagonal is None else K + np.diag(diagonal), residual, equalities)
        return AscentDirection(change, 1.0, change @ space.X[points] if self.w is not None else None)


# Newton's direction for the free multipliers keeps every equality.


def feature_direction(
    points: Matrix, diagonal: Vector | None, residual: Vector, equalities: Equalities, noise: float
) -> AscentDirection:
    """From the rows themselves, which keeps twice the digits of their Gram matrix."""
    features = points if diagonal is None else np.hstack([points, np.diag(np.sqrt(diagonal))])
    left, spectrum, right = linalg.svd(
        equalities.project(features), full_matrices=False, lapack_driver="gesvd"
    )
    freedom = len(points) - len(equalities)
    kept = spectrum > 64 * EPS * spectrum[0]
    kept[freedom:] = False
    left, spectrum, right = left[:, kept], spectrum[kept], right[kept, : points.shape[1]]
    along = left.T @ residual
    # Whatever no w can fit is a direction in which the dual rises without moving w.
    ray = residual - left @ along
    ray = equalities.project(ray - left @ (left.T @ ray))
    if len(spectrum) < freedom and np.linalg.norm(ray) > 4 * noise + 64 * EPS * np.linalg.norm(residual):
        return AscentDirection(ray, np.inf)
    return AscentDirection(equalities.project(left @ (along / spectrum**2)), 1.0, (along / spectrum) @ right)


def gram_direction(K: Matrix, residual: Vector, equalities: Equalities) -> Vector:
    """With a ridge of rounding size, so that a singular direction runs on to the next bound."""
    size = np.abs(np.diag(K)).max() or 1.0
    centred = equalities.project(equalities.project(K).T)
    for rows in equalities.members:
        # Centring enforces an equality; a constant fills the direction that centring empties.
        member = np.zeros(len(K))
        member[rows] = 1
        centred[rows] += member * (size / member.sum())
    ridge = 8 * EPS * size * np.sqrt(len(K))
    while True:
        try:
            cholesky = linalg.cho_factor(centred + ridge * np.eye(len(K)), check_finite=False)
        except linalg.LinAlgError:
            ridge *= 100
        else:
            return equalities.project(linalg.cho_solve(cholesky, residual, check_finite=False))


# α from a classifier's w and b alone, for an answer that comes without multipliers.


def multipliers_from_primal(X: Matrix, y: Vector, penalty: Vector, w: Vector, b: float) -> Vector:
    """u_i inside the margin, 0 beyond it, and on it a bounded fit of w = Σ α_i y_i x_i and Σ α_i y_i = 0.

    How near counts as "on" depends on the answer's accuracy, which is unknown. So the band is widened step
    by step, and the α with the best dual value is kept.
    """
    from scipy.optimize import lsq_linear

    shortfall = 1 - y * (X @ w + b)
    length = np.sqrt(max(abs(X).max() ** 2, EPS))
    best, best_value, tried = np.zeros(len(y)), -np.inf, -1
    for band in 10.0 ** np.arange(-9, 0):
        on = np.flatnonzero(np.abs(shortfall) <= band)
        if len(on) == tried or len(on) * X.shape[1] > _MOST_ENTRIES:
            continue
        tried = len(on)
        alpha = np.where(shortfall > band, penalty, 0)
        if len(on):
            columns = np.vstack([dense(X[on]).T, np.full(len(on), length)]) * y[on]
            wanted = np.append(w - (y * alpha) @ X, -length * (y @ alpha))
            fit = lsq_linear(columns, wanted, bounds=(0, penalty[on]), method="bvls", max_iter=100)
            alpha[on] = fit.x
        combined, excess = (y * alpha) @ X, abs(y @ alpha)
        value = alpha.sum() - combined @ combined / 2 - excess * (1 + np.abs(X @ combined).max())
        if value > best_value:
            best, best_value = alpha, value
        if np.linalg.norm(combined - w) + length * excess <= 1e-6 * np.linalg.norm(w):
            break
    return best


# Going past `tol` where the value says little about w.
#
# At a low penalty nearly all of the value is a constant cost of slack. A gap of 1e-8 then still allows
# any w, because ‖w − w*‖² ≤ 2 (upper − lower) is no bound once the right side exceeds ‖w‖². So too at w* = 0.


def with_accurate_w(
    program: Program, point: Certified, tol: float, out_of_time: Callable[[], bool]
) -> Certified:
    """The point after a full active-set finish, if it meets `tol` and yet leaves w in doubt."""
    bounds = point.certificate
    if bounds.gap > tol or program.loss is not None:  # Newton's method goes on by itself until w is accurate
        return point
    if any(program.sums):  # the value holds the offsets, and a small ‖w‖ is usual
        in_doubt = bool(np.ptp(point.scores.values) < 1e-6 * np.ptp(program.linear_term))
    else:
        in_doubt = bounds.upper - bounds.lower > 1000 * tol * point.scores.norm_squared
    if in_doubt:
        point = _unless_worse(_finished(program, point, out_of_time), point)
    return _without_rounding(program, point)


def _finished(program: Program, point: Certified, out_of_time: Callable[[], bool]) -> Certified:
    """Taking the offsets out of q changes no optimal α. Scores far below 1 then keep their digits."""
    offsets = program.offset_of([midpoint(interval) for interval in point.intervals])
    level = replace(program, linear_term=program.linear_term - program.signs * offsets)
    finished = polish(level, certify(level, point.alpha, point.w), out_of_time)
    return certify(program, finished.alpha, finished.w)


def _without_rounding(program: Program, point: Certified) -> Certified:
    """w = 0 beside a penalised bias, if its terms cancel and what is left is rounding error."""
    space = program.space
    if point.w is None or not (isinstance(space, LinearSpace) and space.constant):
        return point
    bias = np.append(np.zeros(len(point.w) - 1), point.w[-1])
    w, error = np.abs(point.w - bias), space.combine(program.coefficients(point.alpha))[1]
    is_lost = np.ptp(point.scores.values) <= 64 * point.scores.error.min()
    if not w.any() or np.any(w > (CANCELLED / EPS if is_lost else 32) * error):
        return point
    return _unless_worse(certify(program, point.alpha, bias), point)


def _unless_worse(other: Certified, point: Certified) -> Certified:
    bounds = point.certificate
    return other if other.certificate.gap <= max(bounds.gap, 2 * bounds.rounding) else point

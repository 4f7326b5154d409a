"""An active-set finish: guess which α_k are at a bound, solve for the rest, and correct the guess.

It turns a solver's approximate α into one with exact zeros and a gap near rounding error.
"""

from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import EPS, Indices, Vector, dense
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.direction import AscentDirection, Equalities, feature_direction, gram_direction
from svmqp.optimality.feasible import make_feasible
from svmqp.optimality.offset import midpoint
from svmqp.optimality.program import NO_GROUP, Program

_OPERATIONS = 2e10  # the work allowed: a few seconds
_STEPS = 2000
_FREE_ROWS = 4000
_SVD_ENTRIES = 4_000_000
_SVD_DIAGONAL_ROWS = 200  # a diagonal term adds a column for each row


def polish(program: Program, start: Certified, out_of_time: Callable[[], bool] = lambda: False) -> Certified:
    """The finished point, certified. It may be worse than `start` if the work allowed runs out."""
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

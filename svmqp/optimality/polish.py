"""An active-set finish: guess which α_i are at a bound, solve for the rest, and correct the guess.

It turns a solver's approximate α into one with exact zeros and a gap near rounding error.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from svmqp.data.arrays import EPS, Indices, Vector, dense
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.feasible import make_feasible
from svmqp.optimality.offset import midpoint, offset_interval
from svmqp.optimality.program import Program

_OPERATIONS = 2e10  # the work allowed: a few seconds
_STEPS = 2000
_FREE_ROWS = 4000
_SVD_ENTRIES = 4_000_000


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
    """Set α_i to a bound where it is nearer to it than its row is to the margin, each on its own scale."""
    alpha, scores = start.alpha, start.scores.values
    shortfall = program.linear_term - program.signs * (scores + midpoint(start.offsets))
    spread = np.ptp(scores) + np.ptp(program.linear_term)
    pull = shortfall / (min(spread, 1.0) if program.total == 0 else spread) if spread else 0 * shortfall
    moved = alpha + np.minimum(program.price, alpha.max()) * pull
    return make_feasible(
        program, np.where(moved <= 0, 0, np.where(moved >= program.price, program.price, alpha))
    )


@dataclass(frozen=True)
class _Direction:
    """A change of α_i y_i on the free rows, how far along it the dual rises, and what it does to w."""

    change: Vector
    length: float = 1.0
    w_change: Vector | None = None


class _ActiveSet:
    def __init__(self, program: Program, alpha: Vector) -> None:
        self.program, self.alpha, self.work = program, alpha.copy(), 0.0
        self.free = (alpha > 0) & (alpha < program.price)
        self.stuck = np.zeros(len(alpha), bool)
        self.refinements = 0
        space = program.space
        # w is carried along rather than recomputed from α, which would cancel its digits.
        self.w = space.combine(program.signs * alpha)[0] if isinstance(space, LinearSpace) else None
        self._rescore()

    def descend(self) -> bool:
        """Move towards the optimum over the free rows. True once it is reached."""
        rows = np.flatnonzero(self.free)
        kinks = self.kinks[rows]
        if len(rows) < 2 or self.refinements >= 3 or np.ptp(kinks) <= self.noise[rows].max():
            return True
        direction = self._direction(rows, kinks - kinks.mean())
        step = self.program.signs[rows] * direction.change
        bound = np.where(step > 0, self.program.price[rows], 0)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            reach = np.where(step != 0, (bound - self.alpha[rows]) / step, np.inf)
        length = min(direction.length, reach.min())
        if not np.isfinite(length):
            self.work = np.inf  # the dual is unbounded: the classes meet
            return False
        blocked = reach <= length * (1 + 8 * EPS)
        moved = np.clip(self.alpha[rows] + length * step, 0, self.program.price[rows])
        self.alpha[rows] = np.where(blocked, bound, moved)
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
        program, self.refinements = self.program, 0
        held = ~self.free & ~self.stuck
        rising = (self.alpha == 0) == (program.signs > 0)  # α_i y_i can only go up
        if self.free.any():
            level = self.kinks[self.free]
            wish = np.where(rising, 1, -1) * (self.kinks - level.mean()) - self.noise - np.ptp(level)
            wish = np.where(held, wish - self.noise[self.free].max(), 0)
            chosen = [wish.argmax()] if wish.max() > 0 else []
        else:
            up = np.where(held & rising, self.kinks - self.noise, -np.inf)
            down = np.where(held & ~rising, self.kinks + self.noise, np.inf)
            chosen = [up.argmax(), down.argmin()] if up.max() > down.min() else []
        self.free[chosen] = True
        return bool(chosen)

    def rounded_alpha(self) -> Vector:
        """α, with what differs from a bound only by rounding set to that bound."""
        program, alpha = self.program, self.alpha
        b = midpoint(offset_interval(program, program.signs * program.linear_term - self.kinks))
        # Such a change moves no score by more than its own rounding error, or that of the sum.
        reach = np.sqrt(program.space.diagonal * program.space.diagonal.max())
        dust = 64 * EPS * alpha.max()
        harmless = dust * reach <= 1e-10 * (abs(b) + np.abs(self.kinks).max())
        near = np.where(harmless, np.minimum(dust, program.price / 4), 0)
        return np.where(alpha <= near, 0, np.where(program.price - alpha <= near, program.price, alpha))

    def _rescore(self) -> None:
        program, space = self.program, self.program.space
        if isinstance(space, LinearSpace) and self.w is not None:
            scores = space.scores_of(self.w)
            self.work += 20 * space.X.size
        else:
            scores = space.scores(program.signs * self.alpha)
            self.work += 100 * len(space) * np.count_nonzero(self.alpha)
        # At the optimum every free row has its kink at b.
        self.kinks = program.signs * program.linear_term - scores.values
        self.noise = 2 * (scores.error + EPS * program.linear_term)

    def _direction(self, rows: Indices, residual: Vector) -> _Direction:
        space = self.program.space
        if isinstance(space, LinearSpace) and len(rows) * space.X.shape[1] <= _SVD_ENTRIES:
            points = dense(space.X[rows])
            self.work += 20 * points.size * min(points.shape)
            return _feature_direction(points, residual, float(np.linalg.norm(self.noise[rows])))
        self.work += len(rows) ** 3 / 3
        change = _gram_direction(space.gram(rows, rows), residual)
        return _Direction(change, 1.0, change @ space.X[rows] if self.w is not None else None)


def _feature_direction(points: Vector, residual: Vector, noise: float) -> _Direction:
    """Newton's step from the rows themselves, which keeps twice the digits of their Gram matrix."""
    shifted = points - points[0]
    left, spectrum, right = linalg.svd(
        shifted - shifted.mean(axis=0), full_matrices=False, lapack_driver="gesvd"
    )
    kept = spectrum > 64 * EPS * spectrum[0]
    kept[len(points) - 1 :] = False
    left, spectrum, right = left[:, kept], spectrum[kept], right[kept]
    along = left.T @ residual
    # Whatever no w can fit is a direction in which the dual rises without moving w.
    ray = residual - left @ along
    ray -= left @ (left.T @ ray)
    ray -= ray.mean()
    if len(spectrum) < len(points) - 1 and np.linalg.norm(ray) > 4 * noise + 64 * EPS * np.linalg.norm(
        residual
    ):
        return _Direction(ray, np.inf)
    change = left @ (along / spectrum**2)
    return _Direction(change - change.mean(), 1.0, (along / spectrum) @ right)


def _gram_direction(K: Vector, residual: Vector) -> Vector:
    """Newton's step with a ridge of rounding size, so a singular direction runs on to the next bound."""
    size = np.abs(np.diag(K)).max() or 1.0
    means = K.mean(axis=0)
    # Centring enforces the equality; the constant fills the direction that centring empties.
    centred = K - means - means[:, None] + means.mean() + size / len(K)
    ridge = 8 * EPS * size * np.sqrt(len(K))
    while True:
        try:
            cholesky = linalg.cho_factor(centred + ridge * np.eye(len(K)), check_finite=False)
        except linalg.LinAlgError:
            ridge *= 100
        else:
            change = linalg.cho_solve(cholesky, residual, check_finite=False)
            return change - change.mean()

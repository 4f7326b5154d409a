"""The dual on some of its multipliers, with the others fixed: how to choose them, and how to solve it.

In β_k = s_k α_k the constraints are low ≤ β ≤ high and a fixed sum over each group. The dual's slope along
β_k is s_k q_k − ⟨w, φ(x_k)⟩ − d_k β_k. At the optimum, no row that can rise has a higher slope than one of
its group that can fall, and the group's offset lies between. Rows in no equality have the offset 0.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy import linalg

from svmqp.data.arrays import EPS, Indices, Matrix, Vector, row_blocks
from svmqp.kernels.space import Rows
from svmqp.optimality.finish import Equalities
from svmqp.optimality.program import NO_GROUP, Groups

_NEWTON_ROUNDS = 12
_CACHED_ROWS = 1200  # in a larger working set, a pair step waits for memory and takes three times as long
_LONGEST_CALL = 2e8  # nanoseconds

_BATCH = 32
_MOST_PINS = 1024


@dataclass(frozen=True)
class Violations:
    """How far a subproblem is from its optimum. With several groups, each slope is less its offset."""

    rising: Vector  # the slopes of the rows that can rise, else −∞
    falling: Vector  # the slopes of the rows that can fall, else +∞
    free: Indices
    worst: float
    offset: float  # what `rising` and `falling` are to be compared with
    gap: float  # an estimate of the subproblem's share of the duality gap, not relative
    offsets: Vector  # by group, with 0 last for NO_GROUP
    groups: Groups | None

    def relative_gap(self, value: float, floor: float) -> float:
        return self.gap / (max(abs(value), floor) or 1e-300)

    def by_multiplier(self) -> Vector:
        """How much each row wants to move, which is negative for a row that is content at its bound."""
        return np.maximum(self.rising - self.offset, self.offset - self.falling)


@dataclass(frozen=True, eq=False)
class Subproblem:
    rows: Indices
    beta: Vector
    low: Vector
    high: Vector
    slopes: Vector
    groups: Groups | None = None  # None if one equality binds all the rows
    diagonal_term: Vector | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def group_of(self) -> Groups:
        return np.zeros(len(self), np.int8) if self.groups is None else self.groups

    def take(self, places: Indices) -> "Subproblem":
        return Subproblem(
            self.rows[places],
            self.beta[places],
            self.low[places],
            self.high[places],
            self.slopes[places],
            groups=None if self.groups is None else self.groups[places],
            diagonal_term=None if self.diagonal_term is None else self.diagonal_term[places],
        )

    def free(self) -> Indices:
        return np.flatnonzero((self.beta > self.low) & (self.beta < self.high))

    def violations(self, mass: float, *, moves_margin: bool = True) -> Violations:
        """`mass` is Σ|α| over the whole problem. `moves_margin` says that the certificate can move the margin
        past the worst row, which at a high penalty costs less than that row's slack."""
        rising = np.where(self.beta < self.high, self.slopes, -np.inf)
        falling = np.where(self.beta > self.low, self.slopes, np.inf)
        free = np.flatnonzero(rising == falling)
        if self.groups is None:
            offset, violation = _balance(rising, falling, self.slopes[free])
            offsets = np.array([offset, 0.0])
        else:
            offsets, violation = self._balances(self.groups, rising, falling, free)
            offset, shift = 0.0, offsets[self.groups] if offsets.any() else 0.0
            rising, falling = rising - shift, falling - shift
        gap = 0.0
        if violation:
            above, below = np.flatnonzero(rising > offset), np.flatnonzero(falling < offset)
            gap = self._gain(above, self.high[above] - self.beta[above], rising[above] - offset)
            gap += self._gain(below, self.beta[below] - self.low[below], offset - falling[below])
            if moves_margin or gap == np.inf:
                gap = min(gap, violation * mass or gap)
        return Violations(rising, falling, free, violation, offset, gap, offsets, self.groups)

    def _balances(
        self, groups: Groups, rising: Vector, falling: Vector, free: Indices
    ) -> tuple[Vector, float]:
        offsets, worst = np.zeros(3), 0.0
        for group in range(groups.min(), groups.max() + 1):
            members = np.flatnonzero(groups == group)
            if group == NO_GROUP:
                violation = rising[members].max(initial=0) - falling[members].min(initial=0)
            elif members.size:
                level = self.slopes[free[groups[free] == group]]
                offsets[group], violation = _balance(rising[members], falling[members], level)
            worst = max(worst, float(violation))
        return offsets, worst

    def _gain(self, rows: Indices, room: Vector, pull: Vector) -> float:
        """What these rows would add to the dual if w stayed as it is."""
        if self.diagonal_term is None:
            return float(room @ pull)
        curvature = self.diagonal_term[rows]
        with np.errstate(divide="ignore", over="ignore"):
            step = np.minimum(room, pull / curvature)
        return float(step @ (pull - curvature * step / 2)) if np.isfinite(step).all() else np.inf


def _balance(rising: Vector, falling: Vector, free_slopes: Vector) -> tuple[float, float]:
    """One group's offset and worst violation."""
    top, bottom = float(rising.max()), float(falling.min())
    if not top > bottom:
        return top if np.isfinite(top) else bottom, 0.0
    return float(free_slopes.mean()) if free_slopes.size else (top + bottom) / 2, top - bottom


# Choosing a working set. Each function returns ascending places in a subproblem.


def unsettled(violations: Violations, margin: float) -> Indices:
    """The rows that are free, want to leave their bound, or are within `margin` of wanting to."""
    offset = violations.offset
    return np.flatnonzero((violations.rising >= offset - margin) | (violations.falling <= offset + margin))


def worst_violators(violations: Violations, kept: Indices, fresh: int) -> Indices:
    """`kept`, and up to `fresh` other rows: half that most want to rise, and half that most want to fall."""
    chosen = np.zeros(len(violations.rising), bool)
    chosen[kept] = True
    sides = list(_sides(violations))
    for wish, least in sides:
        eager = np.flatnonzero((wish > least) & ~chosen)
        chosen[eager[largest(wish[eager], fresh // len(sides))]] = True
    return np.flatnonzero(chosen)


def _sides(violations: Violations) -> Iterator[tuple[Vector, float]]:
    """For each group and direction: how much every row wants to move so, and the least that is of use."""
    groups = violations.groups
    for group in [0] if groups is None else range(groups.min(), groups.max() + 1):
        up, down = violations.rising, -violations.falling
        if groups is not None:
            up, down = (np.where(groups == group, wish, -np.inf) for wish in (up, down))
        yield up, 0.0 if group == NO_GROUP else -down.max()
        yield down, 0.0 if group == NO_GROUP else -up.max()


def scattered(violations: Violations, kept: Indices, fresh: int, random: np.random.Generator) -> Indices:
    """`kept`, and up to `fresh` violators drawn at random: the worse the likelier.

    Far from the optimum the very worst rows resemble each other, and moving them together overshoots.
    """
    chosen = np.zeros(len(violations.rising), bool)
    chosen[kept] = True
    for wish in (violations.rising - violations.offset, violations.offset - violations.falling):
        eager = np.flatnonzero((wish > 0) & ~chosen)
        chosen[eager[largest(wish[eager] * random.random(len(eager)) ** 2, 7 * fresh // 16)]] = True
    return worst_violators(violations, np.flatnonzero(chosen), fresh + len(kept) - int(chosen.sum()))


def neighbourhood(violations: Violations, cosines: Vector, size: int) -> Indices | None:
    """The free rows closest to one row, and some of the worst. None if no rows are notably close to it.

    Near the optimum, the error that fades most slowly lies between close rows that are seldom moved together.
    """
    angles = 1 - cosines[violations.free]
    nearest, middle = np.partition(angles, [3, len(angles) // 2])[[3, len(angles) // 2]]
    if nearest > 0.8 * middle:
        return None
    near = violations.free[largest(-angles, 3 * size // 4)]
    return worst_violators(violations, near, size - len(near))


def largest(values: Vector, count: int) -> Indices:
    if len(values) <= count:
        return np.arange(len(values))
    return np.argpartition(-values, count)[: max(count, 0)]


# Solving a working set, whose kernel matrix is at hand.


def step_pairs(
    K: Matrix,
    beta: Vector,
    low: Vector,
    high: Vector,
    slopes: Vector,
    groups: Groups,
    tolerance: float,
    most: int,
) -> int:
    """Sequential minimal optimisation, in place, until no violation exceeds `tolerance`. Returns the steps.

    Each step raises a group's row with the highest slope, and lowers the partner with which the dual gains
    most. The groups, numbered from 0, take turns.
    """
    diagonal, solved = np.diag(K), 0
    least = 1e-14 * max(diagonal.max(), 1e-250)
    members = groups == np.arange(groups.max() + 1)[:, None]
    bars = np.where(members & (beta < high), 0, -np.inf), np.where(members & (beta > low), 0, np.inf)
    for count, (rise_bar, fall_bar) in zip(range(most), cycle(zip(*bars, strict=True))):
        heights = slopes + rise_bar
        i = heights.argmax()
        drop = np.maximum(heights[i] - (slopes + fall_bar), 0)
        solved = solved + 1 if drop.max() <= tolerance else 0
        if solved == len(members):
            return count
        if solved:
            continue
        bend = np.maximum(diagonal - 2 * K[i] + diagonal[i], least)
        j = (drop / np.sqrt(bend)).argmax()
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min(drop[j] / bend[j], rise, fall)
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        slopes -= step * (K[i] - K[j])
        for k in (i, j):
            rise_bar[k] = 0 if beta[k] < high[k] else -np.inf
            fall_bar[k] = 0 if beta[k] > low[k] else np.inf
    return most


@dataclass(frozen=True)
class BlockSolver:
    compiled: bool
    out_of_time: Callable[[], bool]

    def step_nanoseconds(self, rows: int) -> float:
        return 50 + 1.2 * rows if self.compiled else 15_000 + 10.0 * rows

    def pairs(self, K: Matrix, part: Subproblem, tolerance: float, most: int) -> int:
        loop = step_pairs
        if self.compiled:
            from svmqp.engine import loops

            loop = loops.step_pairs
        most = min(most, int(_LONGEST_CALL / self.step_nanoseconds(len(part))))
        groups = part.group_of
        if groups.min() > NO_GROUP:
            return loop(
                K, part.beta, part.low, part.high, part.slopes, groups - groups.min(), tolerance, most
            )
        # Rows in no equality get one, with an extra row that has no bounds and no effect on the dual.
        vectors = (part.beta, part.low, part.high, part.slopes)
        beta, low, high, slopes = map(np.append, vectors, (0, -np.inf, np.inf, 0))
        groups = np.append(groups - NO_GROUP, np.int8(0))
        steps = loop(np.pad(K, (0, 1)), beta, low, high, slopes, groups, tolerance, most)
        part.beta[:], part.slopes[:] = beta[:-1], slopes[:-1]
        return steps

    def pairs_and_newton(self, K: Matrix, part: Subproblem, tolerance: float) -> None:
        """Give each method the same time in turn: pairs choose the free rows, and Newton settles them."""
        for _ in range(_NEWTON_ROUNDS):
            share = newton_nanoseconds(len(part.free())) / self.step_nanoseconds(len(part))
            share /= 3 if len(part) > _CACHED_ROWS else 1
            most = min(int(share) + 20, int(_LONGEST_CALL / self.step_nanoseconds(len(part))))
            if self.pairs(K, part, tolerance, most) < most or self.out_of_time():
                return
            newton_step(K, part, self.out_of_time)


# Newton's method on the free rows of a working set, which no conditioning slows down.


def newton_nanoseconds(rows: int) -> float:
    return 3e5 + 3e3 * rows + 10.0 * rows**2 + 0.008 * rows**3


def newton_step(K: Matrix, part: Subproblem, out_of_time: Callable[[], bool]) -> None:
    """Maximise over the free rows, pinning each that meets a bound on the way. Never lowers the dual."""
    free = part.free()
    face = part.take(free)
    equalities = Equalities(face.group_of)
    if len(free) <= len(equalities):
        return
    slopes = equalities.project(face.slopes)
    factor = _factor(K, free)
    if factor is None:
        return
    _walk(face, _Directions(factor, slopes, equalities), len(free) - len(equalities), out_of_time)
    for members in equalities.members:
        _restore_sum(face, members, face.beta - part.beta[free])
    change = np.zeros(len(part))
    change[free] = face.beta - part.beta[free]
    effect = K @ change
    if change[free] @ (slopes - effect[free] / 2) > 0:
        part.beta[free] = face.beta
        part.slopes[:] -= effect


def _factor(K: Matrix, free: Indices) -> Matrix | None:
    """Cholesky's factor, with a ridge so small that a flat direction runs on to the next bound."""
    size = np.diag(K)[free].max()
    for ridge in (16 * EPS * np.sqrt(len(free)), 1e-11, 1e-8, 1e-5):
        block = np.empty((len(free), len(free)), K.dtype)
        for rows in row_blocks(len(free), 32 * len(K)):  # several times faster than one fancy index
            K[free[rows]].take(free, axis=1, out=block[rows], mode="clip")
        block.flat[:: len(free) + 1] += ridge * size
        factor, failed = linalg.lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return factor
        del block, factor
    return None


class _Directions:
    """The way to the optimum as rows get pinned. Each pin is a rank-one change to the inverse of K."""

    def __init__(self, factor: Matrix, slopes: Vector, equalities: Equalities) -> None:
        self._factor, self._columns = factor, dict[int, Vector]()
        sides = np.zeros((len(slopes), 1 + len(equalities)))
        sides[:, 0] = slopes
        for column, members in enumerate(equalities.members, 1):
            sides[members, column] = 1
        self.direction, *across = self._solve(sides).T
        self._changes, self._pins = np.empty((min(len(slopes), _MOST_PINS), len(slopes))), 0
        for solved, members in zip(across, equalities.members, strict=True):
            changes = self._changes[: self._pins]
            solved -= changes[:, members].sum(axis=1) @ changes
            self._fix(solved, solved[members].sum(), self.direction[members].sum())

    def pin(self, row: int, reach: Vector) -> bool:
        """`reach` tells which rows will probably be next. False when no more can be pinned."""
        if row not in self._columns:
            soon = np.union1d(np.argsort(reach)[:_BATCH], [row])
            units = np.zeros((len(reach), len(soon)), order="F")
            units[soon, np.arange(len(soon))] = 1
            self._columns = dict(zip(soon.tolist(), self._solve(units).T, strict=True))
        changes = self._changes[: self._pins]
        column = self._columns[row] - changes[:, row] @ changes
        return self._fix(column, column[row], self.direction[row])

    def _fix(self, column: Vector, pivot: float, excess: float) -> bool:
        if not pivot > 0 or self._pins == len(self._changes):
            return False
        self.direction = self.direction - column * (excess / pivot)
        self._changes[self._pins] = column / np.sqrt(pivot)
        self._pins += 1
        return True

    def _solve(self, right: Matrix) -> Matrix:
        return linalg.lapack.dpotrs(self._factor, right, lower=True)[0]


def _walk(face: Subproblem, directions: _Directions, freedom: int, out_of_time: Callable[[], bool]) -> None:
    moving = np.ones(len(face), bool)
    for _ in range(freedom):
        step = directions.direction * moving
        bound = np.where(step > 0, face.high, face.low)
        with np.errstate(over="ignore"):
            reach = np.divide(bound - face.beta, step, out=np.full(len(face), np.inf), where=step != 0)
        row = int(reach.argmin())
        length = min(max(reach[row], 0.0), 1.0)
        face.beta[:] += length * step
        if length == 1:
            break
        face.beta[row], moving[row] = bound[row], False
        directions.direction *= 1 - length
        if out_of_time() or not directions.pin(row, reach):
            break
    np.clip(face.beta, face.low, face.high, out=face.beta)


def _restore_sum(face: Subproblem, members: Rows, change: Vector) -> None:
    """Rounding lets a group's Σβ drift. Take the drift back from its free rows, or else from the step."""
    beta, low, high, change = (vector[members] for vector in (face.beta, face.low, face.high, change))
    drift, room = change.sum(), np.minimum(beta - low, high - beta)
    room = np.where(np.isinf(room), np.abs(beta), room)
    if room.sum() <= abs(drift) and abs(drift) > 8 * EPS * np.abs(change).sum():
        room = np.where(change * drift > 0, np.abs(change), 0)
    if room.sum() >= abs(drift) > 0:
        face.beta[members] = np.clip(beta - drift * (room / room.sum()), low, high)

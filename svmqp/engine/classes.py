"""Many classes: rounds of the working-set method, each on the rivals that matter and with simple bounds.

A point has a multiplier for each rival class. If they share a slack, their sum is at most u, and what is left
of u counts as the multiplier of the point's own class. A round calls a point's largest multiplier *basic*,
and lets the others grow at its expense, each by an equal share. That leaves only a box. On a large problem,
sweeps of coordinate ascent come first, for as long as they make progress.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from svmqp.data.arrays import EPS, Indices, Matrix, Vector
from svmqp.engine.control import Control
from svmqp.engine.kernel_values import KernelValues, cached, values_of
from svmqp.engine.subproblem import BlockSolver, Subproblem
from svmqp.engine.working_set import CACHE_SHARE, Ascent
from svmqp.kernels.space import SMALL_ROWS, ClassSpace
from svmqp.kernels.threads import team_if
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.program import Program

_NEW_RIVALS = 3  # for each point, in one round
_STRIDE = 30  # by which a round divides the gap
_NEAR_GAP = 1e-4  # from here the rivals are known, and a round goes ten times as far
_SINGLE_GAP = 1e-4  # by so much the gap can fall on scores that are updated in single precision
_OVERSHOOT = 1.5  # over-relaxation of coordinate ascent, which saves passes
_PATIENCE = 8  # rounds that gain nothing


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    """The program has q = s = 1, and each point's rivals in turn. `start` is not used."""
    with team_if(len(program) > SMALL_ROWS):
        rounds = _Rounds(program, control)
        aim, best, lowest, highest, idle, fresh = control.tol / 2, None, math.inf, -math.inf, 0, 1.0
        while True:
            gap, value, size = rounds.estimate()
            idle = 0 if gap < 0.9 * lowest or value > highest + 0.01 * gap * size else idle + 1
            lowest, highest = min(lowest, gap), max(highest, value)
            ended = idle >= _PATIENCE or not math.isfinite(gap) or control.stopped_by
            if ended or gap <= aim:
                best, aim = better(best, certify(program, rounds.multipliers())), gap / 4
                if (
                    ended
                    or best.certificate.gap <= max(control.tol, 2 * best.certificate.rounding)
                    or not gap
                ):
                    return best
            goal = max(min(gap, 1) / (_STRIDE if gap > _NEAR_GAP else 10 * _STRIDE), aim / 2)
            if gap <= 4 * aim or goal < _SINGLE_GAP * fresh or idle == 2:
                fresh = gap
                rounds.refresh()
            rounds.ascend(goal, size)


class _Rounds:
    """`alpha` and `shortfall` have a row for each point and a column for each class."""

    def __init__(self, program: Program, control: Control) -> None:
        self.space = cast(ClassSpace, program.space)
        self.control, self.shared = control, program.run > 1
        space, self.compiled, self.newton = self.space, len(program) > SMALL_ROWS, False
        self.own, self.penalty = space.ahead[:: space.classes - 1], program.upper[:: space.classes - 1]
        room = self.room = CACHE_SHARE / 2 * control.cache_mb * 2**20  # for the cache, and again for sweeps
        self.sweeps = len(space.base) > SMALL_ROWS
        self.values = values_of(space.base, room, compiled=len(space.base) > SMALL_ROWS)
        self.values = cached(self.values, room) if len(space.base) > SMALL_ROWS else self.values
        self.is_rival = self.own[:, None] != np.arange(space.classes)
        self.alpha, self.shortfall = np.zeros(self.is_rival.shape), self.is_rival.astype(float)
        self.alpha[~self.is_rival] = self.penalty * self.shared

    def multipliers(self) -> Vector:
        return self.alpha[self.is_rival]

    def estimate(self) -> tuple[float, float, float]:
        """The relative gap that the certificate would find, the dual's value, and the gap's divisor."""
        alpha, shortfall = self.alpha * self.is_rival, self.shortfall
        norm_squared = float(np.sum(alpha * (1 - shortfall)))
        value, primal = float(alpha.sum()) - norm_squared / 2, math.inf
        unpaid = self.alpha[~self.is_rival, None] > 0 if self.shared else alpha < self.penalty[:, None]
        for margin in (1.0, max(1 - np.max(shortfall * unpaid), EPS)):  # a longer w may cost less than slack
            slack = np.maximum(1 - (1 - shortfall) / margin, 0) * self.is_rival
            loss = self.penalty @ (slack.max(axis=1) if self.shared else slack.sum(axis=1))
            primal = min(primal, norm_squared / 2 / margin**2 + loss)
        # At a low penalty the value is nearly a constant, and says little about w.
        size = min(primal, max(1000 * norm_squared, 1e-5 * primal))
        return max(primal - value, 0) / size, value, size

    def ascend(self, goal: float, size: float) -> None:
        alpha, every, k = self.alpha, np.arange(len(self.own)), self.space.classes
        basic = alpha.argmax(axis=1) if self.shared else self.own
        slopes, is_other = self.shortfall - self.shortfall[every, basic, None], basic[:, None] != np.arange(k)
        points, classes = np.nonzero(
            chosen := is_other & self._candidates(np.where(is_other, slopes, -np.inf))
        )
        if not len(points):
            return
        before, space = alpha[chosen], ClassSpace(self.space.base, points, basic[points], classes, k)
        # What a multiplier can grow by is its point's basic multiplier, or the rest of its own penalty.
        owners = points if self.shared else np.arange(len(points))
        spare = alpha[every, basic] if self.shared else self.penalty[points] - before
        upper = before + spare[owners] / np.bincount(owners)[owners]
        box = Program(space.as_space(), np.ones(len(points)), np.ones(len(points)), upper, ())
        part = Subproblem(np.arange(len(box)), before.copy(), box.low, upper, slopes[chosen], box.group_of)
        values = _ClassValues(space, self.values)
        if self.sweeps and (matrices := values.by_class(self.room)) is not None:
            self.sweeps = _swept(matrices, space, part, (owners, spare), self.control, goal, size)
        else:
            solver = BlockSolver(self.compiled, self.control.out_of_time)
            ascent = Ascent(
                box, values, solver, self.control, (1 - CACHE_SHARE) * self.control.cache_mb * 2**20
            )
            ascent.progress.newton |= self.newton
            ascent.run(part, goal, size)
            self.newton = ascent.progress.newton
        alpha[chosen] = np.where(
            part.beta >= (1 - 4 * EPS) * self.penalty[points], self.penalty[points], part.beta
        )
        if self.shared:
            left = self.penalty - np.sum(alpha * is_other, axis=1)
            alpha[every, basic] = np.where(left > 4 * EPS * self.penalty, left, 0)
        change = space.by_class(alpha[chosen] - before)
        self._rescore(change, self.values.in_double() if self.newton else self.values)

    def _candidates(self, slopes: Matrix) -> Matrix:
        """The multipliers that are not 0, and the few of each point that are nearest to wanting to grow."""
        alpha, wish = self.alpha, np.where(self.alpha == 0, slopes, -np.inf)
        # At first all rivals tie. Noise, with a fixed seed, keeps every point from choosing the same ones.
        order = np.argsort(1e-9 * np.random.default_rng(0).random(wish.shape) - wish, axis=1)
        is_eager = np.argsort(order, axis=1) < _NEW_RIVALS
        is_free = (alpha > 0) & (alpha < self.penalty[:, None]) & np.isfinite(slopes)
        is_near = wish > -np.abs(slopes[is_free]).max(initial=0)
        return (alpha > 0) | (
            is_near if np.count_nonzero(is_near) <= _NEW_RIVALS * len(alpha) else is_near & is_eager
        )

    def refresh(self) -> None:
        self.shortfall = self.is_rival.astype(float)
        self._rescore(self.space.by_class(self.multipliers()), self.values.in_double())

    def _rescore(self, change: Matrix, values: KernelValues) -> None:
        every = np.arange(len(self.own))
        scores = np.array([values.product(rows := np.flatnonzero(own), own[rows], every) for own in change])
        self.shortfall += (scores - scores[self.own, every]).T


class _ClassMatrices(NamedTuple):
    """A kernel matrix for each class, between its *entries*: the points that have to do with that class."""

    pairs: Indices  # of each row of the space, its two entries
    K: Vector  # the matrices, one after another
    lines: Indices  # of each entry: where its line of K starts,
    firsts: Indices  # the first entry of its class,
    counts: Indices  # and their number


def _swept(
    matrices: _ClassMatrices,
    space: ClassSpace,
    part: Subproblem,
    limits: tuple[Indices, Vector],
    control: Control,
    goal: float,
    size: float,
) -> bool:
    """Coordinate ascent, in place. False if it is too slow. A step may take all that its owner has spare."""
    from svmqp.engine.loops import sweep_classes

    (owners, spare), pairs, scores = limits, matrices.pairs, np.zeros(len(matrices.lines))
    slopes, random, best, idle = part.slopes.copy(), np.random.default_rng(0), math.inf, 0
    rows = part.beta, slopes, np.maximum(space.diagonal, 1e-200) / _OVERSHOOT, pairs, owners.copy(), spare
    while True:
        part.high[:] = part.beta + spare[owners]
        violations = part.violations(float(part.beta.sum()))
        gap = violations.relative_gap(size, 0.0)
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        if gap <= goal or idle > _PATIENCE or not control.proceed(min(gap, 1.0)):
            return idle <= _PATIENCE
        sweep_classes(random.permutation(len(part)), rows, (scores, *matrices[1:]), violations.worst / 10)
        part.slopes[:] = slopes - (scores[pairs[:, 0]] - scores[pairs[:, 1]])


class _ClassValues(KernelValues):
    """A product is one for each class, between only the points that have to do with that class."""

    def __init__(self, space: ClassSpace, source: KernelValues) -> None:
        super().__init__(space.as_space())
        self._space = space
        self.source, self.dtype, self.nanoseconds = source, source.dtype, source.nanoseconds
        self._targets: tuple[Indices, list[Indices]] = np.arange(0), []

    def block(self, rows: Indices) -> Matrix:
        block, differences = self.source.block(self._space.points[rows]), self._space.differences(rows)
        block *= differences @ differences.T
        return block

    def product(self, sources: Indices, weights: Vector, targets: Indices) -> Vector:
        space, table = self._space, self._space.by_class(weights, sources)
        ahead, behind = ((own[targets], space.points[targets]) for own in (space.ahead, space.behind))
        if targets is not self._targets[0]:
            wanted = np.zeros(table.shape, bool)
            wanted[ahead] = wanted[behind] = True
            self._targets = targets, list(map(np.flatnonzero, wanted))
        for own, points in zip(table, self._targets[1], strict=True):
            if len(rows := np.flatnonzero(own)) and len(points):
                own[points] = self.source.product(rows, own[rows], points)
        return table[ahead] - table[behind]

    def by_class(self, room: float) -> _ClassMatrices | None:
        """None if they would take more bytes than `room`."""
        space, m = self._space, len(self._space.base)
        keys = m * np.column_stack([space.ahead, space.behind]) + space.points[:, None]
        keys, pairs = np.unique(keys, return_inverse=True)
        sizes, points = np.bincount(keys // m), keys % m
        if np.dtype(self.dtype).itemsize * (sizes @ sizes) > room:
            return None
        counts, firsts = sizes.repeat(sizes), (np.cumsum(sizes) - sizes).repeat(sizes)
        K, lines = np.empty(sizes @ sizes, self.dtype), np.cumsum(counts) - counts
        for first in np.unique(firsts):
            own = points[first : first + (count := counts[first])]
            self.source.fill(K[lines[first] :][: count**2].reshape(count, count), np.arange(count), own, own)
        return _ClassMatrices(pairs.reshape(-1, 2), K, lines, firsts, counts)

    def in_double(self) -> KernelValues:
        return self if self.dtype == np.float64 else _ClassValues(self._space, self.source.in_double())

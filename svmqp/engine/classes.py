"""The hinge loss with a vector for each class. A point has a multiplier for each rival class.

A round takes some points, and improves their multipliers by coordinate ascent. Where that is slow, the
proximal point method takes over. It subtracts ‖α − the last α‖²/(2σ) from the dual, which makes the loss
smooth, so that Newton's method applies.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.data.arrays import EPS, Indices, Matrix, Vector
from svmqp.engine import newton
from svmqp.engine.class_products import table_product
from svmqp.engine.control import Control
from svmqp.engine.curvature import RIGID, Blocks
from svmqp.engine.kernel_values import values_of
from svmqp.engine.subproblem import largest
from svmqp.engine.working_set import CACHE_SHARE
from svmqp.kernels.space import SMALL_ROWS, ClassSpace, Scores
from svmqp.kernels.threads import team
from svmqp.optimality.certificate import Certified, best_primal, better, certify
from svmqp.optimality.program import Program

_FEW_WEIGHTS = 1000  # in W. Up to here, Newton's method is faster from the start
_LEAST_POINTS = 6000  # that a round may take, if memory allows
_STRIDE = 1e4  # by which a round can divide the violations, on kernel values in single precision
_FAR_STRIDE = 100  # the same, while the points that matter are still being found
_CALLS_PER_DIGIT = 60  # of coordinate ascent. Newton's method would cost less than more
_PATIENCE = 6  # rounds that gain nothing
_MOST_STEPS = 80  # of Newton's method for one σ, and values of σ


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    """The best certified point. `start` is a feasible α of a nearby problem."""
    space, alpha = program.classes, np.zeros(len(program)) if start is None else start
    assert space is not None
    if len(program) <= SMALL_ROWS or (program.has_features and space.classes * program.width <= _FEW_WEIGHTS):
        return _proximal(program, control, alpha)[0]
    with team():
        return _Rounds(program, space, control, alpha).run()


def _wanted_gap(tol: float, value: float, norm_squared: float) -> float:
    """Not relative. At a low penalty the value is nearly a constant, and says little about w."""
    return tol * min(abs(value), max(1000 * norm_squared, 1e-5 * abs(value)))


def _is_final(point: Certified, tol: float) -> bool:
    bounds = point.certificate
    wanted = _wanted_gap(tol, bounds.lower, point.scores.norm_squared)
    return bounds.upper - bounds.lower <= wanted or bounds.gap <= 1.5 * bounds.rounding


def _filled(program: Program, alpha: Vector, is_full: np.ndarray) -> Vector:
    """The runs that are full get exactly their sum u, from which rounding moves them."""
    if program.run == 1:
        return alpha
    return np.where(is_full.repeat(program.run), alpha * (program.upper / program.run_sums(alpha)), alpha)


class _Rounds:
    """Each table has a row for each point and a column for each class. In `beta`, a rival has its α and the
    point's own class has minus their sum. So a step adds to one class what it takes from another."""

    def __init__(self, program: Program, space: ClassSpace, control: Control, alpha: Vector) -> None:
        self.program, self.space, self.control = program, space, control
        self.is_rival = space.ahead[:: space.classes - 1, None] != np.arange(space.classes)
        # The penalty bounds either each rival's α, or their sum.
        each, total = (np.inf, program.upper[:: program.run]) if program.run > 1 else (program.upper, np.inf)
        self.low, self.high = self._table(0.0, -total), self._table(each, np.inf)
        self.diagonal_term = self._table(0.0 if program.diagonal_term is None else program.diagonal_term, 0.0)
        self.values, self.random = values_of(space.base, 0, compiled=True), np.random.default_rng(0)
        self.beta, self.slopes = self._table(0.0, 0.0), self._table(program.linear_term, 0.0)
        self._move_to(alpha)

    def run(self) -> Certified:
        control, best, lowest, idle, is_slow = self.control, None, math.inf, 0, False
        while True:
            wishes, most = self._wishes(), self._most_points()
            worst = max(float(wishes.max()), 0.0)
            lowest, idle = (worst, 0) if worst < lowest / 2 else (lowest, idle + 1)
            if is_slow or idle > _PATIENCE + 8 * len(wishes) // most:
                return better(best, self._by_newton())
            # Near the optimum the gap is in proportion to the violations.
            points, enough, before = (
                np.flatnonzero(wishes >= -worst),
                worst / self._excess() / 2**idle,
                self.beta.copy(),
            )
            is_far = len(points) > most or worst > np.abs(self.program.linear_term).max() / 10
            goal = max(enough, worst / (_FAR_STRIDE if is_far else _STRIDE))
            if len(points) > most:  # the very worst resemble each other, and moving them together overshoots
                points = np.sort(largest(wishes * self.random.random(len(wishes)) ** 2, most))
            is_slow = worst > goal and not self._ascend(points, worst, goal)
            if (goal == enough and not is_slow) or control.stopped_by:
                best = better(best, certify(self.program, self._alpha()))
                if _is_final(best, control.tol) or control.stopped_by:
                    return best
            self._rescore(self.beta - before)

    def _table(self, rivals: Vector | float, own: Vector | float) -> Matrix:
        table = np.empty(self.is_rival.shape)
        table[self.is_rival], table[~self.is_rival] = rivals, own
        return table

    def _alpha(self) -> Vector:
        return _filled(self.program, self.beta[self.is_rival], (self.beta == self.low)[~self.is_rival])

    def _move_to(self, alpha: Vector) -> None:
        before, self.beta = self.beta, np.maximum(-self.space.by_class(alpha).T, self.low, order="C")
        self._rescore(self.beta - before)

    def _rescore(self, change: Matrix) -> None:
        moved, every = np.flatnonzero(change.any(axis=1)), np.arange(len(change))
        self.slopes -= table_product(self.values.in_double(), moved, change[moved], every)
        self.slopes -= (self.space.base.constant - self.values.space.constant) * change.sum(axis=0)

    def _shortfall(self) -> Vector:
        return (self.slopes - self.slopes[~self.is_rival, None])[self.is_rival]

    def _excess(self) -> float:
        """The gap that the certificate would find, divided by a third of the gap that is wanted."""
        program, alpha = self.program, self._alpha()
        margins = program.linear_term - self._shortfall()
        norm_squared = float(alpha @ margins)
        value = alpha @ program.linear_term - (norm_squared + np.sum(self.diagonal_term * self.beta**2)) / 2
        scores = Scores(margins, np.zeros(len(alpha)), norm_squared, 0.0)
        gap = best_primal(program, alpha, scores, value, vanishes=False).upper - value
        return max(float(gap / (_wanted_gap(self.control.tol, value, norm_squared) / 3 or EPS**2)), EPS)

    def _levelled(self) -> tuple[Matrix, Indices]:
        """The slopes less that of each point's *basic* class, which is furthest from its lower bound."""
        slopes, basic = self.slopes - self.diagonal_term * self.beta, (self.beta - self.low).argmax(axis=1)
        return slopes - np.take_along_axis(slopes, basic[:, None], axis=1), basic

    def _wishes(self) -> Vector:
        """Each point's violation, or minus its distance from having one."""
        slopes, basic = self._levelled()
        rising, falling = self.beta < self.high, self.beta > self.low
        wishes = np.maximum(np.where(rising, slopes, -np.inf), np.where(falling, -slopes, -np.inf))
        wishes[np.arange(len(basic)), basic] = -np.inf
        return wishes.max(axis=1)

    def _most_points(self) -> int:
        entries = CACHE_SHARE * self.control.cache_mb * 2**20 / np.dtype(self.values.dtype).itemsize
        free = int(np.count_nonzero((self.beta > self.low) & (self.beta < self.high) & self.is_rival))
        return int(max(min(math.sqrt(entries), max(_LEAST_POINTS, 2 * free)), 64))

    def _ascend(self, points: Indices, worst: float, goal: float) -> bool:
        """Coordinate ascent on these points, until no violation exceeds `goal`. False if it is too slow."""
        from svmqp.engine.class_loops import step_points

        K = self.values.block(points)
        if constant := self.space.base.constant - self.values.space.constant:
            K += constant
        tables = tuple(each[points] for each in (self.beta, self.low, self.high, self.diagonal_term))
        slopes, spent, milestone = self._levelled()[0][points].T.astype(K.dtype, order="C"), 0, worst
        while worst > goal and spent < _CALLS_PER_DIGIT and self.control.proceed(min(worst, 1.0)):
            worst = step_points(
                K, self.random.permutation(len(points)), tables, slopes, goal, 10 * len(points)
            )
            milestone, spent = (worst, 0) if worst < milestone / 10 else (milestone, spent + 1)
        self.beta[points] = tables[0]
        return worst <= goal

    def _by_newton(self) -> Certified:
        """On the points that have a multiplier or may soon want one, until no other point does."""
        program, space, chosen, best = self.program, self.space, np.zeros(len(self.beta), bool), None
        sigma = 0.0
        while True:
            wishes = self._wishes()
            if best is not None and not (wishes[~chosen] > 0).any():
                return best
            chosen |= self.beta.any(axis=1) | (wishes > -0.1 * np.abs(program.linear_term).max())
            rows, alpha = np.flatnonzero(chosen[space.points]), self._alpha()
            places = (np.cumsum(chosen) - 1)[space.points[rows]]
            inner = replace(space.subset(rows), base=space.base.subset(np.flatnonzero(chosen)), points=places)
            smaller = replace(program.subset(rows), space=inner.as_space())
            part, sigma = _proximal(smaller, self.control, alpha[rows], sigma / 1000)
            alpha[rows] = part.alpha
            best = better(best, part if chosen.all() else certify(program, alpha, part.w))
            if _is_final(best, self.control.tol) or self.control.stopped_by:
                return best
            self._move_to(alpha)


def _proximal(
    program: Program, control: Control, centre: Vector, sigma: float = 0.0
) -> tuple[Certified, float]:
    """The best point, and the last σ."""
    method = newton.method_for(program, control)
    method.start_at(best := certify(program, centre))
    sigma, idle, highest = (
        sigma or 10 / (float(program.space.diagonal.mean()) or 1.0),
        0,
        best.certificate.lower,
    )
    for _ in range(_MOST_STEPS):
        expand, count, is_last = (
            partial(_smoothed, centre=centre, sigma=sigma),
            0,
            _is_final(best, control.tol),
        )
        while True:
            here = expand(program, np.asarray(method.shortfall()))
            step, count = method.step(here), count + 1
            change = np.asarray(step.shortfall)
            decrement = step.square + float(change @ here.curvature.times(change))
            alpha, w = method.predicted(here, step)
            method.advance(step, newton.step_length(program, expand, here, step, decrement))
            is_solved = not decrement > 0.01 * np.sum((here.slope - centre) ** 2) / sigma
            if not control.proceed(min(best.certificate.gap, 1.0)) or is_solved or count == _MOST_STEPS:
                break
        assert isinstance(here.curvature, Blocks)
        alpha = np.clip(np.where(here.curvature.weights > 0, alpha, here.slope), 0, program.upper)
        point = certify(program, _filled(program, alpha, here.curvature.own == 0), w)
        # While α grows towards a high penalty, only the lower bound shows progress.
        gap, lower = point.certificate.gap, point.certificate.lower
        gains = gap < 0.9 * best.certificate.gap or lower - highest > 0.01 * min(gap, 1) * abs(highest)
        best, idle, centre = better(point, best), 0 if gains else idle + 1, point.alpha
        if is_last or idle == _PATIENCE or control.stopped_by:  # one more round costs a step, for more digits
            break
        sigma, highest = sigma * (10 if count <= 3 else 4 if count <= 10 else 2), max(highest, lower)
    return best, sigma


def _smoothed(program: Program, shortfall: Vector, centre: Vector, sigma: float) -> newton.Expansion:
    """Of the loss that is the maximum of a z − ½ d a² − ‖a − centre‖²/(2σ) over the feasible a."""
    assert program.classes is not None
    diagonal_term = 0.0 if program.diagonal_term is None else program.diagonal_term
    weight, own = sigma / (1 + sigma * diagonal_term), np.full(len(program.classes.base), RIGID)
    wish = weight * (shortfall + centre / sigma)
    if program.run > 1:
        table, penalty = wish.reshape(-1, program.run), program.upper[:: program.run]
        full = np.flatnonzero(np.maximum(table, 0).sum(axis=1) > penalty)
        # The projection on a simplex subtracts one level from all the entries.
        table[full] -= table[full].max(axis=1, keepdims=True)
        sums = np.cumsum(-np.sort(-table[full], axis=1), axis=1) - penalty[full, None]
        table[full] -= np.max(sums / np.arange(1, program.run + 1), axis=1, keepdims=True)
        own[full[table[full].max(axis=1) < penalty[full]]] = 0  # a rival that has it all is at a bound
    alpha = np.clip(wish, 0, program.upper)
    value = alpha @ (shortfall - diagonal_term * alpha / 2) - np.sum((alpha - centre) ** 2) / (2 * sigma)
    is_free = (wish > 0) & (wish < program.upper)
    return newton.Expansion(shortfall, float(value), alpha, Blocks(np.where(is_free, weight, 0.0), own))

"""The method for a smooth loss: Newton's method on the primal, with a line search.

With α_k = loss_k′(z_k) and D_k = loss_k″(z_k), a step that changes the shortfalls by Δz predicts the
multipliers α + D Δz, and makes w their combination of the points. Those multipliers are what is certified.
With few features the step comes from a normal matrix, summed over blocks of rows. Otherwise it comes from
conjugate gradients on products by K.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import UNBOUNDED, PerBlock, add_up, each
from svmqp.engine import reduction
from svmqp.engine.control import Control
from svmqp.engine.interior_point import SignedRows, ridged_cholesky, rows_of, solve_factored
from svmqp.engine.kernel_values import WholeProducts
from svmqp.kernels.space import SMALL_ROWS
from svmqp.kernels.threads import team_if
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.losses import Entrywise
from svmqp.optimality.program import Program

_MOST_STEPS = 300
_PATIENCE = 4  # certificates that miss `tol`, after the steps have become too small to matter
_MOST_PRODUCTS = 2000  # in one step
_FACTOR_SHARE = 0.25  # of `cache_mb`, for the preconditioner and its working copies
_FIRST_RANK = 128


class Expansion(NamedTuple):
    """The losses to second order, around the shortfalls z."""

    shortfall: Vector
    value: float
    slope: Vector  # α
    curvature: Vector  # D


class Step(NamedTuple):
    """Newton's step. Along it, ½‖w‖² + Σ Δ_G b_G changes by `linear` t + ½ `square` t²."""

    change: Vector  # of the method's own unknowns
    shortfall: PerBlock[Vector]  # Δz
    value: float  # of the primal, before the step
    norm_squared: float  # ‖w‖², before the step
    linear: float
    square: float


def solve(
    program: Program, control: Control, start: Vector | None = None, *, in_features: bool = False
) -> Certified:
    """The best certified point. `start` is a feasible α of a nearby problem."""
    in_features = in_features or reduction.suits(program)
    with np.errstate(all="ignore"), team_if(not in_features and len(program) > SMALL_ROWS):
        return _descend(
            program, (_InFeatures if in_features else _InPoints)(program, control), control, start
        )


def _descend(
    program: Program, method: "_InFeatures | _InPoints", control: Control, start: Vector | None
) -> Certified:
    best, misses, before, lowest, edge = None, 0, math.inf, math.inf, 1.0
    if start is not None:
        method.start_at(certify(program, start))
    for count in range(_MOST_STEPS):
        here = each(_expansion, program.terms, method.shortfall(), edge)
        step = method.step(here)
        bending, outside = add_up(_bending, program.terms, here, step.shortfall, edge)
        decrement = step.square + bending  # twice the gain that the step predicts
        size = max(abs(step.value), program.gap_floor) or 1.0
        # At a low penalty the value is nearly a constant, and says little about w.
        settled = decrement <= control.tol * step.norm_squared or decrement >= before / 2
        ended = not (
            math.isfinite(decrement) and count + 1 < _MOST_STEPS and control.proceed(decrement / size)
        )
        stalled = step.value >= lowest and decrement >= before / 2  # by rounding
        if ended or (not outside and (stalled or (decrement <= control.tol * size and settled))):
            best, misses = better(best, method.certified(here, step)), misses + 1
            if ended or best.certificate.gap <= control.tol or misses >= _PATIENCE:
                break
        method.advance(step, _length(program, here, step, decrement, edge))
        before, lowest, edge = (
            decrement,
            *((math.inf, edge / 4) if outside else (min(lowest, step.value), edge)),
        )
    assert best is not None
    return best


def _expansion(block: Program, shortfall: Vector, edge: float) -> Expansion:
    """If f is only for t > 0, a parabola continues it below t = `edge`, so that any w can be a start."""
    loss, weight, rate, shift = block.smooth_terms
    with np.errstate(all="ignore"):
        t = rate * shortfall
        inside = np.maximum(t, loss.least_argument + edge)
        slope, curvature, below = loss.slope(inside), loss.curvature(inside), t - inside
        curvature = np.where(np.isfinite(curvature), curvature, 1.0)  # as for |t|ᵖ at 0, where any will do
        value = np.sum(
            weight * (loss.value(inside) + below * (slope + below * curvature / 2)) + shift * shortfall
        )
        slope = shift + weight * rate * (slope + below * curvature)
        # Where the loss is flat at every point, an offset still needs a finite step.
        curvature = np.maximum(curvature, EPS**2 * curvature.max() or 1.0)
        return Expansion(shortfall, float(value), slope, weight * rate**2 * curvature)


def _bending(block: Program, here: Expansion, change: Vector, edge: float) -> tuple[float, int]:
    """Σ D_k Δz_k², and the number of multipliers that are on the parabola."""
    loss, _, rate, _ = block.smooth_terms
    outside = np.count_nonzero(rate * here.shortfall < loss.least_argument + edge)
    return float(np.sum(here.curvature * change**2)), int(outside)


def _along(
    block: Program, here: Expansion, change: Vector, length: float, edge: float
) -> tuple[float, float]:
    there = _expansion(block, here.shortfall + length * change, edge)
    with np.errstate(all="ignore"):
        return float(np.sum(there.slope * change)), float(np.sum(there.curvature * change**2))


def _length(program: Program, here: PerBlock[Expansion], step: Step, decrement: float, edge: float) -> float:
    """Near the least value along the step. It is found from slopes, which keep more digits than values."""
    short, long, length, moved = 0.0, math.inf, 1.0, math.inf
    for _ in range(60):
        slope, curvature = add_up(_along, program.terms, here, step.shortfall, length, edge)
        slope += step.linear + length * step.square
        if abs(slope) <= decrement / 10 or decrement <= EPS * abs(step.value):
            return length
        short, long = (length, long) if slope < 0 else (short, length)
        guess = length - np.divide(slope, curvature + step.square)
        # On an exponential, Newton's guesses creep.
        if not (short < guess < min(long, 4 * length) and abs(guess - length) < moved / 2):
            guess = 2 * length if long == math.inf else (short + long) / 2 if short else long / 8
        length, moved = guess, abs(guess - length)
    return short


class _InFeatures:
    """The unknowns are v = (w, b)."""

    def __init__(self, program: Program, control: Control) -> None:
        self.program, self.rows = program, each(rows_of, program, entries=UNBOUNDED)
        self.v = np.zeros(program.width + len(program.sums))
        self.is_w = np.arange(len(self.v)) < program.width
        self.sums = np.append(np.zeros(program.width), program.sums)

    def start_at(self, point: Certified) -> None:
        if point.certificate.gap < 1 and point.w is not None:
            self.v = np.append(point.w, [low for low, _ in point.intervals])

    def shortfall(self) -> PerBlock[Vector]:
        return each(_shortfall, self.program.terms, self.rows, self.v)

    def step(self, here: PerBlock[Expansion]) -> Step:
        gram, combined, loss = add_up(_normal_sums, self.rows, here)
        w = self.v * self.is_w
        factor = ridged_cholesky(gram + np.diag(self.is_w))
        change = solve_factored(factor, combined - w - self.sums)
        value, moved = w @ w / 2 + self.sums @ self.v + loss, change * self.is_w
        shortfall = each(_times, self.rows, -change)
        return Step(
            change, shortfall, value, float(w @ w), float((w + self.sums) @ change), float(moved @ moved)
        )

    def advance(self, step: Step, length: float) -> None:
        self.v = self.v + length * step.change

    def certified(self, here: PerBlock[Expansion], step: Step) -> Certified:
        return certify(
            self.program, each(_predicted, here, step.shortfall), (self.v + step.change)[self.is_w]
        )


def _shortfall(block: Program, rows: SignedRows, v: Vector) -> Vector:
    return block.linear_term - rows.times(v)


def _times(rows: SignedRows, v: Vector) -> Vector:
    return rows.times(v)


def _normal_sums(rows: SignedRows, here: Expansion) -> tuple[Matrix, Vector, float]:
    return rows.gram(here.curvature), rows.combine(here.slope)[0], here.value


def _predicted(here: Expansion, change: Vector) -> Vector:
    return here.slope + here.curvature * change


class _InPoints:
    """The unknowns are β, in w = Σ β_k φ(x_r(k)), and b. With E for the groups, the step (δ, Δb) solves

    δ + D (K δ + E Δb) = s α − β   and   Eᵀ(β + δ) = Δ.

    In terms of u = δ/√D its matrix is I + √D K √D, and the residual of that system bounds the step's error.
    """

    def __init__(self, program: Program, control: Control) -> None:
        room = control.cache_mb * 2**20
        self.program, self.control = program, control
        self.K = WholeProducts(program.space, (1 - _FACTOR_SHARE) * room, control.out_of_time)
        self.factor = _PartialCholesky(program, self.K, _FACTOR_SHARE * room)
        self.E = (program.group_of[:, None] == np.arange(len(program.sums))).astype(float)
        self.beta, self.scores, self.b = (
            np.zeros(len(program)),
            np.zeros(len(program)),
            np.zeros(len(program.sums)),
        )

    def start_at(self, point: Certified) -> None:
        if point.certificate.gap < 1:
            self.beta = point.scale * self.program.signs * point.alpha
            self.scores = self.program.at_multipliers(point.scores.values)
            self.b = np.array([low for low, _ in point.intervals])

    def shortfall(self) -> Vector:
        return self.program.linear_term - self.program.signs * (self.scores + self.E @ self.b)

    def step(self, here: Expansion) -> Step:
        if not self.factor.rank:
            self.factor.grow(here.curvature)
        while (found := self._conjugate_gradients(here)) is None:
            self.factor.grow(here.curvature)
        (delta, scores, offsets), sums = found, np.array(self.program.sums)
        norm_squared, shortfall = self.beta @ self.scores, -self.program.signs * (scores + self.E @ offsets)
        value, linear = norm_squared / 2 + sums @ self.b + here.value, self.beta @ scores + sums @ offsets
        return Step(
            np.concatenate(found),
            shortfall,
            value,
            float(norm_squared),
            linear,
            max(float(delta @ scores), 0),
        )

    def advance(self, step: Step, length: float) -> None:
        delta, scores, offsets = np.split(length * step.change, [len(self.beta), 2 * len(self.beta)])
        self.beta, self.scores, self.b = self.beta + delta, self.scores + scores, self.b + offsets

    def certified(self, here: Expansion, step: Step) -> Certified:
        point = certify(self.program, self.program.signs * (self.beta + step.change[: len(self.beta)]))
        if point.certificate.gap > self.control.tol and not self.control.stopped_by:
            self.scores = self._times(self.beta)  # the sum of the steps has gathered rounding error
        return point

    def _times(self, beta: Vector) -> Vector:
        return self.program.at_multipliers(self.K.times(self.program.per_point(beta)))

    def _conjugate_gradients(self, here: Expansion) -> tuple[Vector, Vector, Vector] | None:
        """δ, K δ and Δb. None if a larger preconditioner would now cost less than going on."""
        program, D, root = self.program, here.curvature, np.sqrt(here.curvature)
        inverse, G = self.factor.inverse(D), root[:, None] * self.E
        spread = np.array([inverse(column) for column in G.T]).reshape(G.T.shape)
        coupling = np.linalg.pinv(np.nan_to_num(spread @ G), rcond=0)
        # Where D is nearly 0, so is the effect of K, and δ = s α − β needs no division by √D.
        wanted, flat = program.signs * here.slope - self.beta, D * self.factor.trace < 1
        delta = np.where(flat, wanted, 0.0)
        delta += root * (coupling @ (program.sums - (self.beta + delta) @ self.E) @ spread)
        scores, offsets = self._times(delta) if delta.any() else 0 * delta, np.zeros(len(program.sums))
        residual, direction, before = (wanted - delta) / root - root * scores, 0 * delta, math.inf
        size = abs(self.beta @ self.scores / 2 + here.value) or 1.0
        for count in range(_MOST_PRODUCTS):
            # The part of the residual that the offsets can remove goes to them, so that each equality holds.
            shift = coupling @ (spread @ residual)
            offsets, residual = offsets + shift, residual - G @ shift
            decrement = delta @ scores + D @ (scores + self.E @ offsets) ** 2
            # Far from the optimum a rough step does as well. Near it, this keeps convergence superlinear.
            enough = max(np.clip(decrement / size, 1e-3, 0.05) * decrement, EPS**2 * size)
            if not residual @ residual > enough or self.control.out_of_time():
                break
            if self.factor.should_grow(count):
                return None
            preconditioned = inverse(residual)
            if not (now := residual @ preconditioned) > 0:
                break
            direction, before = preconditioned + now / before * direction, now
            moved = self._times(root * direction)
            image = direction + root * moved
            length = now / (direction @ image)
            delta, scores = delta + length * root * direction, scores + length * moved
            residual = residual - length * image
        return delta, scores, offsets


class _PartialCholesky:
    """The preconditioner K ≈ LᵀL + a diagonal. Rows of K are drawn where D times the error is large."""

    def __init__(self, program: Program, K: WholeProducts, room: float) -> None:
        self.program, self.K, self.random = program, K, np.random.default_rng(0)
        self.L, self.rest = np.empty((0, len(program.space))), np.maximum(program.space.diagonal, 0)
        self.trace = float(program.at_multipliers(self.rest).sum())
        self.noise = 1024 * EPS * self.rest
        self.rank, self.most = 0, min(int(room / (24 * len(self.rest))), len(self.rest))

    def should_grow(self, products: int) -> bool:
        """Once the products of a step have cost more than a factor of twice the rank would."""
        operations = len(self.rest) * (2 * self.rank) ** 2
        return (
            self.rank < self.most and products >= 8 and products * (self.K.nanoseconds + 1e5) > operations / 8
        )

    def grow(self, curvature: Vector) -> None:
        count = min(max(self.rank, _FIRST_RANK), self.most - self.rank)
        need = np.where(self.rest > self.noise, self.program.per_point(curvature) * self.rest, 0)
        rows = np.argsort(-need / self.random.exponential(size=len(need)))[:count]
        self.rank += count
        if not len(rows := rows[need[rows] > 0]):
            self.most = self.rank
            return
        new = self.K.rows(rows)
        new -= self.L[:, rows].T @ self.L
        scale = np.sqrt(self.noise[rows])
        lower, order, kept, _ = linalg.lapack.dpstrf(
            new[:, rows] / np.outer(scale, scale), tol=1.0, lower=True
        )
        order = order[:kept] - 1
        new = linalg.solve_triangular(
            scale[order, None] * lower[:kept, :kept], new[order], lower=True, check_finite=False
        )
        self.L, self.rest = (
            np.vstack([self.L, new]),
            np.maximum(self.rest - np.einsum("ij,ij->j", new, new), 0),
        )

    def inverse(self, D: Vector) -> Entrywise:
        """Of I + √D K √D with this K, by Woodbury's formula."""
        program, L = self.program, self.L
        # The last term keeps the formula's subtraction from cancelling every digit.
        diagonal = 1 + D * program.at_multipliers(self.rest) + D @ program.at_multipliers(self.noise) / 16
        scaled, weight = L * np.sqrt(program.per_point(D / diagonal)), np.sqrt(D) / diagonal
        factor = ridged_cholesky(np.eye(len(L)) + scaled @ scaled.T)

        def apply(residual: Vector) -> Vector:
            inner = L @ program.per_point(weight * residual)
            inner = solve_factored(factor, inner) if len(L) else inner
            return residual / diagonal - weight * program.at_multipliers(inner @ L)

        return apply

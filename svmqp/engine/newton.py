"""The method for a smooth loss: Newton's method on the primal, with a line search.

With α_k = loss_k′(z_k) and D_k = loss_k″(z_k), a step that changes the shortfalls by Δz predicts the
multipliers α + D Δz, and makes w their combination of the points. Those multipliers are what is certified.
With few features the step comes from a normal matrix, summed over blocks of rows. Otherwise it comes from
conjugate gradients on products by K.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import UNBOUNDED, PerBlock, add_up, each
from svmqp.engine import reduction
from svmqp.engine.class_products import ClassRows, TableProducts
from svmqp.engine.control import Control
from svmqp.engine.curvature import RIGID, Blocks, Curvature, Diagonal
from svmqp.engine.interior_point import SignedRows, ridged_cholesky, rows_of, solve_factored
from svmqp.engine.kernel_values import WholeProducts
from svmqp.kernels.space import SMALL_ROWS
from svmqp.kernels.threads import team_if
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.losses import Entrywise
from svmqp.optimality.multinomial import softmax
from svmqp.optimality.program import Program

_MOST_STEPS = 300
_PATIENCE = 4  # certificates that miss `tol`, after the steps have become too small to matter
_MOST_PRODUCTS = 2000  # in one step
_FACTOR_SHARE = 0.25  # of `cache_mb`, for the preconditioner and its working copies
_FIRST_RANK = 128
_MOST_WEIGHTS = 2500  # with many classes, the size of the largest matrix that is factored


class Expansion(NamedTuple):
    """The losses to second order, around the shortfalls z."""

    shortfall: Vector
    value: float
    slope: Vector  # α
    curvature: Curvature  # D


Expand: TypeAlias = Callable[[Program, Vector], Expansion]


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
    with (
        np.errstate(all="ignore"),
        team_if(not (in_features or _is_narrow(program)) and len(program) > SMALL_ROWS),
    ):
        method = method_for(program, control, in_features=in_features)
        if start is None and isinstance(method, _InPoints):
            for gentler in _gentler(program):
                _descend(gentler, method, rough := replace(control, tol=1e-3), None)
                control.iterations = rough.iterations
        return _descend(program, method, control, start)


def _gentler(program: Program) -> Iterator[Program]:
    """A loss that is cut and bends sharply is nearly a hinge, on which Newton's steps are short. So c f(κ z)
    is approached through (c/s) f(s κ z), with s rising to 1."""
    if program.loss_start is not None or program.loss_end is not None:
        _, weight, rate, _ = program.smooth_terms
        sharpness = np.median(np.abs(rate * program.linear_term))
        for s in 4.0 ** -np.arange(math.log(max(sharpness, 1), 4) // 1 - 1, 0, -1):
            yield replace(program, loss_weight=weight / s, loss_rate=np.full(len(program), s) * rate)


def method_for(program: Program, control: Control, *, in_features: bool = False) -> "_InFeatures | _InPoints":
    return _InFeatures(program) if in_features or _is_narrow(program) else _InPoints(program, control)


def _is_narrow(program: Program) -> bool:
    if (space := program.classes) is None:
        return reduction.suits(program)
    return program.has_features and space.classes * program.width <= _MOST_WEIGHTS


def _descend(
    program: Program, method: "_InFeatures | _InPoints", control: Control, start: Vector | None
) -> Certified:
    best, misses, before, lowest, edge = None, 0, math.inf, math.inf, 1.0
    if start is not None and (point := certify(program, start)).certificate.gap < 1:
        method.start_at(point)
    for count in range(_MOST_STEPS):
        expand = partial(_expansion, edge=edge)
        here = each(expand, program.terms, method.shortfall())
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
            best, misses = better(best, certify(program, *method.predicted(here, step))), misses + 1
            if ended or best.certificate.gap <= control.tol or misses >= _PATIENCE:
                break
            method.refresh()
        method.advance(step, step_length(program, expand, here, step, decrement))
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
        if block.run > 1:
            losses, rivals, own = softmax(shortfall.reshape(-1, block.run))
            slope, penalty = weight * rivals.ravel(), weight[:: block.run]
            floor = EPS**2 * np.max(penalty * own * rivals.sum(axis=1)) or 1.0
            blocks = Blocks(np.maximum(slope, floor), np.maximum(penalty * own, floor))
            return Expansion(shortfall, float(penalty @ losses), slope, blocks)
        t = block.uncut(whole := rate * shortfall)
        inside = np.maximum(t, loss.least_argument + edge)
        slope, curvature, below = loss.slope(inside), loss.curvature(inside), t - inside
        curvature = np.where(np.isfinite(curvature), curvature, 1.0)  # as for |t|ᵖ at 0, where any will do
        values, slope = (
            loss.value(inside) + below * (slope + below * curvature / 2),
            slope + below * curvature,
        )
        # Where the loss is straight at every point, an offset still needs a finite step.
        least = EPS**2 * curvature.max() or 1.0
        if t is not whole:  # beyond a cut, f goes on as its tangent
            values, curvature = values + slope * (whole - t), curvature * (whole == t)
        value, slope = np.sum(weight * values + shift * shortfall), shift + weight * rate * slope
        curvature = weight * rate**2 * np.maximum(curvature, least)
    if (space := block.classes) is not None:
        return Expansion(shortfall, float(value), slope, Blocks(curvature, np.full(len(space.base), RIGID)))
    return Expansion(shortfall, float(value), slope, Diagonal(curvature))


def _bending(block: Program, here: Expansion, change: Vector, edge: float) -> tuple[float, int]:
    """Σ D_k Δz_k², and the number of multipliers that are on the parabola."""
    loss, _, rate, _ = block.smooth_terms
    outside = np.count_nonzero(block.uncut(rate * here.shortfall) < loss.least_argument + edge)
    return float(np.sum(change * here.curvature.times(change))), int(outside)


def _along(
    block: Program, expand: Expand, here: Expansion, change: Vector, length: float
) -> tuple[float, float, float]:
    """The losses' rise along the step, with its first and second derivatives."""
    there = expand(block, here.shortfall + length * change)
    with np.errstate(all="ignore"):
        slope, curvature = np.sum(there.slope * change), np.sum(change * there.curvature.times(change))
        return there.value - here.value, float(slope), float(curvature)


def step_length(
    program: Program, expand: Expand, here: PerBlock[Expansion], step: Step, decrement: float
) -> float:
    """Near the least value along the step. It is found from slopes, which keep more digits than values."""
    short, long, length, moved = 0.0, math.inf, 1.0, math.inf
    for _ in range(60):
        rise, slope, curvature = add_up(_along, program.terms, expand, here, step.shortfall, length)
        slope += step.linear + length * step.square
        # Past a sharp bend, a gentle slope may still have climbed above the start.
        has_risen = rise + length * (step.linear + length * step.square / 2) > 1e-9 * abs(step.value)
        is_near = abs(slope) <= decrement / 10 and not (slope > 0 and has_risen)
        if is_near or decrement <= EPS * abs(step.value):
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

    def __init__(self, program: Program) -> None:
        self.program, self.rows = program, each(_rows, program, entries=UNBOUNDED)
        weights = program.width * (1 if program.classes is None else program.classes.classes)
        self.sums = np.append(np.zeros(weights), _sums(program))
        self.v, self.is_w = np.zeros(len(self.sums)), np.arange(len(self.sums)) < weights

    def start_at(self, point: Certified) -> None:
        if point.w is not None:
            self.v = np.append(point.w, _offsets(self.program, point))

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

    def predicted(self, here: PerBlock[Expansion], step: Step) -> tuple[Vector, Vector | None]:
        """α and w after the whole step."""
        return each(_predicted, here, step.shortfall), (self.v + step.change)[self.is_w]

    def refresh(self) -> None:
        """The scores are computed anew at every step."""


def _rows(block: Program) -> SignedRows | ClassRows:
    space = block.classes
    return rows_of(block) if space is None else ClassRows(space, space.X, offsets=block.class_offsets)


def _sums(program: Program) -> Vector:
    """Δ of each offset that is an unknown."""
    space = program.classes
    return np.zeros(space.classes - 1) if space and program.class_offsets else np.array(program.sums)


def _offsets(program: Program, point: Certified) -> Vector:
    b = np.array([low for low, _ in point.intervals])
    return b[1:] - b[0] if program.class_offsets else b


def _shortfall(block: Program, rows: SignedRows | ClassRows, v: Vector) -> Vector:
    return block.linear_term - rows.times(v)


def _times(rows: SignedRows | ClassRows, v: Vector) -> Vector:
    return rows.times(v)


def _normal_sums(rows: SignedRows | ClassRows, here: Expansion) -> tuple[Matrix, Vector, float]:
    D = here.curvature
    gram = rows.gram(D) if isinstance(rows, ClassRows) else rows.gram(D.weights)
    return gram, rows.combine(here.slope)[0], here.value


def _predicted(here: Expansion, change: Vector) -> Vector:
    return here.slope + here.curvature.times(change)


class _InPoints:
    """The unknowns are β, in w = Σ β_k φ(x_r(k)), and b. With E for the groups, the step (δ, Δb) solves

    δ + D (K δ + E Δb) = s α − β   and   Eᵀ(β + δ) = Δ.

    Divided by D, its matrix is D⁻¹ + K. Each direction is kept as the y in D y, so that D may be singular.
    """

    def __init__(self, program: Program, control: Control) -> None:
        room, space = control.cache_mb * 2**20, program.classes
        self.program, self.control, self.sums = program, control, _sums(program)
        products = WholeProducts if space is None else TableProducts
        self.K = products(
            space.base if space else program.space, (1 - _FACTOR_SHARE) * room, control.out_of_time
        )
        self.factor = _PartialCholesky(program, self.K, _FACTOR_SHARE * room)
        if space and program.class_offsets:
            units = sparse.eye_array(space.classes, format="csr")[:, 1:]
            self.E: Matrix = units[space.ahead] - units[space.behind]
        else:
            self.E = (program.group_of[:, None] == np.arange(len(program.sums))).astype(float)
        self.beta, self.scores, self.b = np.zeros(len(program)), np.zeros(len(program)), 0 * self.sums

    def start_at(self, point: Certified) -> None:
        self.beta = point.scale * self.program.signs * point.alpha
        self.scores, self.b = self.program.at_multipliers(point.scores.values), _offsets(self.program, point)

    def shortfall(self) -> Vector:
        return self.program.linear_term - self.program.signs * (self.scores + self.E @ self.b)

    def step(self, here: Expansion) -> Step:
        if not self.factor.rank:
            self.factor.grow(here.curvature)
        while (found := self._conjugate_gradients(here)) is None:
            self.factor.grow(here.curvature)
        (delta, scores, offsets), sums = found, self.sums
        norm_squared, shortfall = self.beta @ self.scores, -self.program.signs * (scores + self.E @ offsets)
        value, linear = norm_squared / 2 + sums @ self.b + here.value, self.beta @ scores + sums @ offsets
        return Step(
            np.concatenate(found),
            shortfall,
            float(value),
            float(norm_squared),
            float(linear),
            max(float(delta @ scores), 0),
        )

    def advance(self, step: Step, length: float) -> None:
        delta, scores, offsets = np.split(length * step.change, [len(self.beta), 2 * len(self.beta)])
        self.beta, self.scores, self.b = self.beta + delta, self.scores + scores, self.b + offsets

    def predicted(self, here: Expansion, step: Step) -> tuple[Vector, Vector | None]:
        return self.program.signs * (self.beta + step.change[: len(self.beta)]), None

    def refresh(self) -> None:
        """The sum of the steps gathers rounding error."""
        self.scores = self._times(self.beta)

    def _times(self, beta: Vector) -> Vector:
        if (space := self.program.classes) is not None:
            return space.margins(self.K.times(space.by_class(beta).T).T)
        return self.program.at_multipliers(self.K.times(self.program.per_point(beta)))

    def _conjugate_gradients(self, here: Expansion) -> tuple[Vector, Vector, Vector] | None:
        """δ, K δ and Δb. None if a larger preconditioner would now cost less than going on."""
        D, E, inverse = here.curvature, self.E, self.factor.inverse(here.curvature)
        spread = np.reshape([inverse(E @ unit) for unit in np.eye(len(self.sums))], E.shape[::-1])
        coupling = np.reshape([D.times(row) @ E for row in spread], (len(spread),) * 2)
        coupling = np.linalg.pinv(np.nan_to_num(coupling), rcond=0)
        # Where D is nearly 0, so is the effect of K, and δ = s α − β needs no division by D.
        delta, residual = D.split(self.program.signs * here.slope - self.beta, self.factor.trace)
        direction = coupling @ (self.sums - (self.beta + delta) @ E) @ spread
        delta += D.times(direction)
        scores, offsets = self._times(delta) if delta.any() else 0 * delta, 0 * self.sums
        residual, before = residual - direction - scores, math.inf
        size = abs(self.beta @ self.scores / 2 + here.value) or 1.0
        for count in range(_MOST_PRODUCTS):
            # The part of the residual that the offsets can remove goes to them, so that each equality holds.
            shift = coupling @ (spread @ D.times(residual))
            offsets, residual = offsets + shift, residual - E @ shift
            change, weighted = scores + E @ offsets, D.times(residual)
            decrement = delta @ scores + change @ D.times(change)
            # Far from the optimum a rough step does as well. Near it, this keeps convergence superlinear.
            enough = max(np.clip(decrement / size, 1e-3, 0.05) * decrement, EPS**2 * size)
            if not residual @ weighted > enough or self.control.out_of_time():
                break
            if self.factor.should_grow(count, D):
                return None
            preconditioned = inverse(residual)
            if not (now := float(weighted @ preconditioned)) > 0:
                break
            direction, before = preconditioned + now / before * direction, now
            moved = self._times(along := D.times(direction))
            length = now / (along @ (direction + moved))
            delta, scores = delta + length * along, scores + length * moved
            residual = residual - length * (direction + moved)
        return delta, scores, offsets


class _PartialCholesky:
    """The preconditioner K ≈ LᵀL + a diagonal. Rows of K are drawn where D times the error is large."""

    def __init__(self, program: Program, K: WholeProducts, room: float) -> None:
        self.program, self.K, self.random = program, K, np.random.default_rng(0)
        space = program.classes
        self.points = program.at_multipliers(np.arange(len(program.space))) if space is None else space.points
        self.rest = np.maximum((program.space if space is None else space.base).diagonal, 0)
        self.L, self.noise = np.empty((0, len(self.rest))), 1024 * EPS * self.rest
        self.trace = float(self.rest[self.points].sum())
        self.rank, self.most = 0, min(int(room / (24 * len(self.rest))), len(self.rest))
        self.copies = 1 if space is None else space.classes  # of L, in the factor
        if space is not None:
            self.most = min(self.most, int(min(_MOST_WEIGHTS, math.sqrt(room / 32))) // space.classes)

    def should_grow(self, products: int, D: Curvature) -> bool:
        """Once the products of a step have cost more than a factor of twice the rank would."""
        size = 2 * self.rank * self.copies
        operations = min(len(self.rest), int(np.count_nonzero(D.weights)) + size // 3) * size**2
        # A product for many classes reads K only once, but has more to do for each point.
        nanoseconds = self.K.nanoseconds * (3 + self.copies) / 4 + 1e5
        nanoseconds += (self.copies - 1) * (2e5 + 400 * len(self.rest))
        is_due = products * self.copies >= 8 and products * nanoseconds > operations / 8
        return self.rank < self.most and products > 1 and is_due

    def grow(self, curvature: Curvature) -> None:
        count = min(max(self.rank, _FIRST_RANK // self.copies, 1), self.most - self.rank)
        weights = np.bincount(self.points, curvature.weights, len(self.rest))
        need = np.where(self.rest > self.noise, (weights + 1e-100) * self.rest, 0)  # D may be 0 only for now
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

    def inverse(self, D: Curvature) -> Entrywise:
        """Of I + K D with this K, by Woodbury's formula."""
        program, L, rest = self.program, self.L, self.rest[self.points]
        # The last term keeps the formula's subtraction from cancelling every digit.
        level = 1 + float(D.weights @ self.noise[self.points]) / 16
        damped = D.damped(rest, level)
        if not len(L):
            return lambda residual: D.shrink(residual, rest, level)
        if (space := program.classes) is not None:
            rows: ClassRows | _Factor = ClassRows(space, L.T)
        else:
            rows = _Factor(program, L)
        gram = rows.gram(damped)
        factor = ridged_cholesky(np.eye(len(gram)) + gram)

        def apply(residual: Vector) -> Vector:
            inner = solve_factored(factor, rows.combine(damped.times(residual))[0])
            return D.shrink(residual - rows.times(inner), rest, level)

        return apply


class _Factor(NamedTuple):
    """The columns of L as rows, one for each multiplier."""

    program: Program
    L: Matrix

    def times(self, v: Vector) -> Vector:
        return self.program.at_multipliers(v @ self.L)

    def combine(self, weights: Vector) -> Matrix:
        return (self.L @ self.program.per_point(weights))[None]

    def gram(self, curvature: Curvature) -> Matrix:
        scaled = self.L * np.sqrt(self.program.per_point(curvature.weights))
        return scaled @ scaled.T

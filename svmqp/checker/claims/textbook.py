"""A solution's fields in the textbook's formulas. Nothing here is shared with the code that recovers them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Dense, Vector, dense
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import space_of
from svmqp.optimality.families import Family
from svmqp.solving.solution import Solution


class AtOffset(NamedTuple):
    """For one b, R² or ρ. The objective is `fixed` + Σ u_i max(0, shortfall_i)."""

    fixed: float
    scores: Vector
    shortfall: Vector


@dataclass(frozen=True)
class TextbookValues:
    """`at` takes b, R² or ρ. `rounding` is that of each score, and `dual_rounding` that of α's dual value."""

    at: Callable[[float], AtOffset]
    norm_squared: float  # of w or c, for the standardised points
    rounding: Vector
    dual: float
    dual_rounding: float


def substitute(solution: Solution, sample: Sample, *, standardize: bool) -> TextbookValues:
    family, X = solution.family, dense(sample.X)
    mean, deviation = moments(X, sample.weights, standardize=standardize)
    K = space_of(sample.kernel, (X - mean) / deviation, centre=family.can_move).gram()
    y = sample.signs if family.has_classes else np.ones(len(sample))
    alpha, direction = np.asarray(solution.alpha), getattr(solution, family.direction)
    alpha_sum = float(alpha.sum()) if family.is_sphere else 1.0  # c is the mean, weighted by α
    products, sizes = K @ (y * alpha) / alpha_sum, np.abs(K) @ alpha / alpha_sum
    of_alpha, at_mean = float((y * alpha) @ products) / alpha_sum, 0.0
    # `levels` are ⟨w, φ(x_i)⟩, or ‖φ(x_i) − c‖² for a sphere.
    if direction is None:
        norm_squared, rounding = of_alpha, sizes + family.is_sphere * np.diag(K)
        levels = np.diag(K) - 2 * products + of_alpha if family.is_sphere else products
    elif family.is_sphere:
        offsets, norm_squared = (X - direction) / deviation, np.sum(((direction - mean) / deviation) ** 2)
        levels = np.sum(offsets**2, axis=1)
        rounding = np.sum(np.abs(offsets) * (np.abs(X) + np.abs(direction)) / deviation, axis=1)
    else:
        levels, norm_squared, at_mean = X @ direction, np.sum((direction * deviation) ** 2), direction @ mean
        rounding = (np.abs(X) + np.abs(X).mean(axis=0)) @ np.abs(direction)
    half = float(norm_squared) / 2
    at, dual = {
        Family.CLASSIFIER: (
            lambda b: AtOffset(half, levels + b, 1 - y * (levels + b)),
            alpha.sum() - of_alpha / 2,
        ),
        Family.SPHERE: (
            lambda square: AtOffset(square, square - levels, levels - square),
            alpha @ np.diag(K) - alpha_sum * of_alpha,
        ),
        Family.ONE_CLASS: (
            lambda rho: AtOffset(half - rho + at_mean, levels - rho, rho - levels),
            -of_alpha / 2,
        ),
    }[family]
    return TextbookValues(at, 2 * half, 16 * EPS * rounding, float(dual), 16 * EPS * float(alpha @ sizes))


def moments(X: Dense, weights: Vector, *, standardize: bool) -> tuple[Vector, Vector]:
    """What is taken from each column, and what it is then divided by."""
    if not standardize:
        return 0 * X[0], 1 + 0 * X[0]
    varies = np.ptp(X, axis=0) > 0
    mean = np.where(varies, weights @ X / weights.sum(), X[0])
    return mean, np.where(varies, np.sqrt(weights @ (X - mean) ** 2 / weights.sum()), 1.0)

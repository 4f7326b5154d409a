"""One block's part in an interior-point step. Nothing here changes its arguments, so any of it can be redone.

With v = (w, b), a row's shortfall is r_k = q_k − ⟨z_k, v⟩ − d_k α_k = ξ_k − s_k. A row has the complementary
pair (α − l, s) and, if prices can bind, the pair (u − α, ξ). They are stacked in that order. The pair of an
infinite bound stays at (1, 0), where it has no effect.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.engine.linear.design import Design

_SIDES = np.array([[1.0], [-1.0]])  # how each pair's multiplier moves with α


class InteriorPoint(NamedTuple):
    alpha: Vector
    multipliers: Matrix
    slacks: Matrix
    shortfall: Vector
    weight: Vector  # the row's weight in the normal matrix


class NewtonStep(NamedTuple):
    """A direction, as the change of every multiplier and slack relative to its value."""

    multipliers: Matrix
    slacks: Matrix
    scores: Vector
    alpha: Vector  # the change itself


def cold_point(design: Design, v: Vector, alpha: float, slack: float) -> InteriorPoint:
    """Every α at the given distance from its bound or midway between two, and every slack well clear of 0."""
    room = np.broadcast_to(design.room, len(design.linear_term))
    distance = np.minimum(alpha, room / 2)
    if design.diagonal_term is not None:
        distance = np.where(np.isinf(room), np.minimum(distance, slack / design.diagonal_term), distance)
    endless = np.isinf(distance)
    distance[endless] = 1.0 if endless.all() else distance[~endless].mean()
    alphas, multipliers = distance, distance[None]
    if design.lower is not None:
        below_price = np.zeros(len(room)) if design.price is None else design.price - distance
        alphas = np.where(
            np.isfinite(design.lower), design.lower + distance, np.nan_to_num(below_price, posinf=0)
        )
    slacks = np.maximum(-_SIDES * design.shortfall(v, alphas), 0) + slack
    if design.price is not None:
        multipliers = np.stack([distance, design.price - alphas])
        slacks[1] *= distance / multipliers[1]
    return _point(design, v, alphas, design.masked(multipliers, 1), design.masked(slacks[: len(multipliers)]))


def central_point(design: Design, v: Vector, mu: float) -> InteriorPoint:
    """The point at which ξ − s = r and both products are μ: the root of a quadratic, row by row.

    Only for the hinge loss with finite prices.
    """
    assert design.price is not None
    shortfall, width = design.shortfall(v), mu / design.price
    half = np.abs(shortfall) / 2
    smaller = width + width**2 / (np.hypot(half, width) + half)
    slacks = smaller + np.maximum(-_SIDES * shortfall, 0)
    return _point(design, v, mu / slacks[0], mu / slacks, slacks)


def advanced_point(
    design: Design, point: InteriorPoint, move: NewtonStep, length: float, v: Vector
) -> InteriorPoint:
    multipliers = point.multipliers * (1 + length * move.multipliers)
    alpha = multipliers[0] if design.lower is None else point.alpha + length * move.alpha
    return _point(design, v, alpha, multipliers, point.slacks * (1 + length * move.slacks))


def normal_sums(design: Design, point: InteriorPoint) -> tuple[Matrix, Matrix, Vector]:
    """ZᵀDZ; Zᵀα and ZᵀDr; and the sums that measure the gap."""
    alpha, size = point.alpha, point.alpha if design.lower is None else np.abs(point.alpha)
    pulls = design.Z.combine(alpha, point.weight * point.shortfall)
    residual = np.abs(point.shortfall + _signed_sum(point.slacks))
    broken, gain = size @ residual, alpha @ design.linear_term
    if design.diagonal_term is not None:
        broken += point.weight @ residual**2
        gain -= design.diagonal_term @ alpha**2 / 2
    pairs = point.slacks.size if design.bounded is None else np.count_nonzero(design.bounded)
    sums = np.array([np.vdot(point.multipliers, point.slacks), pairs, broken, gain, size.sum()])
    return design.Z.gram(point.weight), pulls, sums


def predictor(design: Design, point: InteriorPoint, change: Vector) -> NewtonStep:
    """Newton's direction towards products of 0."""
    scores = design.Z.times(change)
    return _move(design, point, scores, point.shortfall - scores, -1.0)


def predictor_sums(
    design: Design, point: InteriorPoint, move: NewtonStep
) -> tuple[float, float, Matrix, int]:
    """How hard the move presses on a bound, its second-order term, the corrector's two right-hand sides,
    and the number of rows that are unsettled: well inside their box, or headed for the margin."""
    second = point.slacks * move.multipliers * move.slacks
    sides = design.Z.combine(
        point.weight * _signed_sum(design.masked(1 / point.multipliers)), point.weight * _signed_sum(second)
    )
    loose = np.abs(point.shortfall) <= 3 * np.abs(move.scores)
    if design.price is not None:
        loose |= point.multipliers.min(axis=0) > design.price / 5
    unsettled = np.count_nonzero(loose)
    return pressure(move), float(np.vdot(point.multipliers, second)), sides, int(unsettled)


def corrector(
    design: Design, point: InteriorPoint, predicted: NewtonStep, change: Vector, mu: float, trust: float
) -> NewtonStep:
    """Newton's direction towards products of μ, less a share of the predictor's second-order term."""
    scores = design.Z.times(change)
    aim = mu / (point.multipliers * point.slacks) - trust * predicted.multipliers * predicted.slacks
    residual = point.shortfall - scores + _signed_sum(design.masked(aim * point.slacks))
    return _move(design, point, scores, residual, aim - 1)


def pressure(move: NewtonStep) -> float:
    """The inverse of the length at which the move first meets a bound."""
    return -float(np.minimum(move.multipliers.min(initial=0), move.slacks.min(initial=0)))


def snapped_alpha(design: Design, point: InteriorPoint, largest: float, unit: float) -> Vector:
    """α, set to a bound where it is nearer to it than its row is to the margin, each on its own scale."""
    distances, lower = design.masked(point.multipliers, np.inf), 0.0 if design.lower is None else design.lower
    reached = distances * unit < point.slacks * np.minimum(largest, design.room)
    if design.price is None:
        return np.where(reached[0], lower, point.alpha)
    upper = distances[1] < distances[0]
    return np.where(
        np.where(upper, reached[1], reached[0]), np.where(upper, design.price, lower), point.alpha
    )


def _point(design: Design, v: Vector, alpha: Vector, multipliers: Matrix, slacks: Matrix) -> InteriorPoint:
    curvature = (slacks / multipliers).sum(axis=0)
    if design.diagonal_term is not None:
        curvature += design.diagonal_term
    return InteriorPoint(alpha, multipliers, slacks, design.shortfall(v, alpha), 1 / curvature)


def _move(
    design: Design, point: InteriorPoint, scores: Vector, residual: Vector, products: Matrix
) -> NewtonStep:
    """`products` is the relative change that is wanted of each pair's product."""
    alpha = point.weight * residual
    multipliers = alpha / point.multipliers
    multipliers[1:] *= -1
    return NewtonStep(design.masked(multipliers), design.masked(products - multipliers), scores, alpha)


def _signed_sum(pairs: Matrix) -> Vector:
    return pairs[0] - pairs[1] if len(pairs) == 2 else pairs[0]

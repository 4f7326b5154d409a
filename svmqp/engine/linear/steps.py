"""One block's part in an interior-point step. Nothing here changes its arguments, so any of it can be redone.

With v = (w, b) and z_i = y_i (x_i, 1), a row's shortfall is r_i = q_i − ⟨z_i, v⟩ = ξ_i − s_i. A row has the
complementary pair (α, s) and, if its price can bind, the pair (u − α, ξ). They are stacked in that order.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.engine.linear.design import Design

_SIDES = np.array([[1.0], [-1.0]])  # how each pair's multiplier moves with α


class Point(NamedTuple):
    multipliers: Matrix
    slacks: Matrix
    shortfall: Vector
    weight: Vector  # the row's weight in the normal matrix


class Move(NamedTuple):
    """A direction, as the change of every multiplier and slack relative to its value."""

    multipliers: Matrix
    slacks: Matrix
    scores: Vector


def cold_point(design: Design, v: Vector, alpha: float, slack: float) -> Point:
    """Every α at the given size or half its price, and every slack well clear of 0."""
    shortfall = design.shortfall(v)
    if design.price is None:
        multipliers = np.full((1, len(shortfall)), alpha)
        return _point(multipliers, np.maximum(-shortfall, 0)[None] + slack, shortfall)
    alphas = np.minimum(alpha, design.price / 2)
    slacks = np.maximum(-_SIDES * shortfall, 0) + slack
    multipliers = np.stack([alphas, design.price - alphas])
    slacks[1] *= alphas / multipliers[1]
    return _point(multipliers, slacks, shortfall)


def central_point(design: Design, v: Vector, mu: float) -> Point:
    """The point at which ξ − s = r and both products are μ: the root of a quadratic, row by row."""
    assert design.price is not None
    shortfall, width = design.shortfall(v), mu / design.price
    half = np.abs(shortfall) / 2
    smaller = width + width**2 / (np.hypot(half, width) + half)
    slacks = smaller + np.maximum(-_SIDES * shortfall, 0)
    return _point(mu / slacks, slacks, shortfall)


def advanced_point(design: Design, point: Point, move: Move, length: float, v: Vector) -> Point:
    multipliers = point.multipliers * (1 + length * move.multipliers)
    return _point(multipliers, point.slacks * (1 + length * move.slacks), design.shortfall(v))


def normal_sums(design: Design, point: Point) -> tuple[Matrix, Matrix, Vector]:
    """ZᵀDZ; Zᵀα and ZᵀDr; and the sums that measure the gap."""
    alpha, shortfall = point.multipliers[0], point.shortfall
    pulls = design.Z.combine(alpha, point.weight * shortfall)
    broken = alpha @ np.abs(shortfall + _signed_sum(point.slacks))
    products = np.vdot(point.multipliers, point.slacks)
    sums = np.array([products, point.slacks.size, broken, alpha @ design.linear_term, alpha.sum()])
    return design.Z.gram(point.weight), pulls, sums


def predictor(design: Design, point: Point, change: Vector) -> Move:
    """Newton's direction towards products of 0."""
    scores = design.Z.times(change)
    multipliers = _relative_change(point, point.shortfall - scores)
    return Move(multipliers, -1 - multipliers, scores)


def predictor_sums(design: Design, point: Point, move: Move) -> tuple[float, float, Matrix, int]:
    """How hard the move presses on a bound, its second-order term, the corrector's two right-hand sides,
    and the number of rows that are unsettled: well inside their box, or headed for the margin."""
    second = point.slacks * move.multipliers * move.slacks
    sides = design.Z.combine(
        point.weight * _signed_sum(1 / point.multipliers), point.weight * _signed_sum(second)
    )
    loose = np.abs(point.shortfall) <= 3 * np.abs(move.scores)
    if design.price is not None:
        loose |= point.multipliers.min(axis=0) > design.price / 5
    unsettled = np.count_nonzero(loose)
    return pressure(move), float(np.vdot(point.multipliers, second)), sides, int(unsettled)


def corrector(design: Design, point: Point, predicted: Move, change: Vector, mu: float, trust: float) -> Move:
    """Newton's direction towards products of μ, less a share of the predictor's second-order term."""
    scores = design.Z.times(change)
    aim = mu / (point.multipliers * point.slacks) - trust * predicted.multipliers * predicted.slacks
    multipliers = _relative_change(point, point.shortfall - scores + _signed_sum(aim * point.slacks))
    return Move(multipliers, aim - 1 - multipliers, scores)


def pressure(move: Move) -> float:
    """The inverse of the length at which the move first meets a bound."""
    return -float(np.minimum(move.multipliers.min(initial=0), move.slacks.min(initial=0)))


def interior_alpha(point: Point) -> Vector:
    return point.multipliers[0]


def snapped_alpha(design: Design, point: Point, largest: float, spread: float) -> Vector:
    """α, set to a bound where it is nearer to it than its row is to the margin, each on its own scale."""
    if design.price is None:
        return np.where(point.multipliers[0] * spread < point.slacks[0] * largest, 0, point.multipliers[0])
    reached = point.multipliers * spread < point.slacks * np.minimum(largest, design.price)
    upper = point.multipliers[1] < point.multipliers[0]
    return np.where(np.where(upper, reached[1], reached[0]), upper * design.price, point.multipliers[0])


def _point(multipliers: Matrix, slacks: Matrix, shortfall: Vector) -> Point:
    return Point(multipliers, slacks, shortfall, 1 / (slacks / multipliers).sum(axis=0))


def _relative_change(point: Point, residual: Vector) -> Matrix:
    change = point.weight * residual / point.multipliers
    change[1:] *= -1
    return change


def _signed_sum(pairs: Matrix) -> Vector:
    return pairs[0] - pairs[1] if len(pairs) == 2 else pairs[0]

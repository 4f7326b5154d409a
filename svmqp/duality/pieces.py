"""Multipliers of one point that are tied together, as pieces that each have only a box and a square.

The tied multipliers a reach w only through β = Σ s_j a_j. So all that matters of them is h(β), the most that
they can add to the dual at that β. It is concave, and quadratic wherever the same limits are active. Each
such range of β gets a multiplier of its own, and since h is concave, an optimum fills them in their order.

The first axis of each array is the points, and has length 1 if they are alike. The entries may be Fractions.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Indices, Mask, Vector
from svmqp.duality.problem import MisfitError
from svmqp.duality.values import Array, without_dust

_MOST_SETS = 2000  # of active limits


class Limits(NamedTuple):
    """Each r = ⟨slopes, a⟩ + level costs the dual [r]₊²/(2 softness), so r ≤ 0 where the softness is 0."""

    slopes: Array
    levels: Array
    softness: Array
    two_sided: Mask  # r² in place of [r]₊²; one for each limit


class Piece(NamedTuple):
    """A multiplier α of the common shape. It adds `sign` × α to β, and `direction` × α to a."""

    sign: int
    linear_term: Vector
    diagonal_term: Vector
    lower: Vector
    upper: Vector
    direction: Array


class _Range(NamedTuple):
    """From `low` to `high`, the best a, and then h′, are `at_zero` + `rate` × β."""

    low: Vector
    high: Vector
    at_zero: Array
    rate: Array

    def at(self, beta: Vector) -> Array:
        return _plus(self.at_zero, self.rate * beta[:, None])


def pieces_of(signs: Array, gains: Array, limits: Limits) -> tuple[list[Piece], Array, Vector]:
    """For ⟨gains, a⟩ less the cost of the limits: the pieces, and the a and the value that they add to."""
    gains, slopes, levels, softness = map(_shared, (gains, *limits[:3]))
    limits = Limits(slopes, levels, softness, limits.two_sided)
    found = list(_ranges(_shared(signs), gains, limits))
    if not found or not np.any([each.low <= each.high for each in found], axis=0).all():
        raise MisfitError("the loss of a point is not a function of its score")
    ranges = _Range(*map(np.stack, zip(*found, strict=True)))
    # Start from the β that is nearest to 0, so that a point without loss has no multiplier.
    nearest = np.clip(0 * gains[:, 0], ranges.low, ranges.high)
    best = np.where(ranges.low <= ranges.high, np.abs(nearest), np.inf).argmin(axis=0)
    beta = nearest[best, np.arange(len(best))]
    a = _chosen(ranges, best).at(beta)[:, :-1]
    pieces = [piece for side in (1, -1) for piece in _walk(ranges, beta, a, side)]
    pieces = pieces or [Piece(1, beta, beta, beta, beta, 0 * a)]  # β is 0 whatever the score
    excess = (limits.slopes @ a[..., None])[..., 0] + limits.levels
    excess = np.where(limits.two_sided | (excess > 0), excess, 0 * excess)
    value = (gains * a).sum(axis=1) - _ratio(excess**2, 2 * limits.softness).sum(axis=1)
    for piece in pieces:
        a = a - piece.direction * piece.lower[:, None]
        value = value - piece.lower * (piece.linear_term - piece.diagonal_term * piece.lower / 2)
    return pieces, a, value


def _walk(ranges: _Range, beta: Vector, a: Array, side: int) -> Iterator[Piece]:
    """From β to one end of its domain. Where the best a is not unique, the path still has no jump."""
    starts, ends = (ranges.low, ranges.high) if side > 0 else (-ranges.high, -ranges.low)
    here, going = side * beta, np.ones(len(beta), bool)
    lower = np.where(here > 0, here, 0 * here)
    while True:
        rounding = 0 if here.dtype == object else 1e-12 * np.abs(here)
        ahead = going & (starts <= here + rounding) & (ends > here + rounding)
        going = np.asarray(ahead.any(axis=0))
        if not (going.any() or lower.any()):
            return
        best = np.where(ahead, ends, -np.inf).argmax(axis=0)
        part, end = _chosen(ranges, best), np.where(going, ends[best, np.arange(len(best))], here)
        length, going = end - here, going & (end < np.inf)
        there = np.where(going, end, here)
        reached = np.where(going[:, None], part.at(side * there)[:, :-1], a)
        direction = np.where(
            going[:, None], _ratio(reached - a, (there - here)[:, None]), side * part.rate[:, :-1]
        )
        gain, bend = side * part.at(side * here)[:, -1], np.abs(part.rate[:, -1])
        yield Piece(side, gain + bend * lower, bend, lower, lower + length, direction)
        here, a, lower = there, reached, 0 * lower


def _chosen(ranges: _Range, best: Indices) -> _Range:
    return _Range(*(part[best, np.arange(len(best))] for part in ranges))


def _ranges(signs: Array, gains: Array, limits: Limits) -> Iterator[_Range]:
    """Solve the KKT conditions for each set of active limits, with β left open."""
    n, count, zero = signs.shape[1], len(limits.two_sided), 0 * gains.flat[0]
    is_hard = ~(limits.softness != 0).any(axis=0)
    sizes = range(n - 1, n + count - np.count_nonzero(is_hard))
    if sum(math.comb(count, size) for size in sizes) > _MOST_SETS:
        raise MisfitError("its loss has too many pieces")
    # The unknowns are a, h′ and a multiplier for each limit. The right side has a column for 1 and for β.
    matrix = np.full((max(map(len, (signs, limits.slopes, limits.softness))), *[n + 1 + count] * 2), zero)
    own = np.arange(n + 1, n + 1 + count)
    matrix[:, n, :n], matrix[:, own, :n] = signs + zero, limits.slopes
    matrix = matrix + matrix.transpose(0, 2, 1)
    matrix[:, own, own] = -limits.softness
    right = np.full((max(map(len, (matrix, gains, limits.levels))), n + 1 + count, 2), zero)
    right[:, :n, 0], right[:, n, 1], right[:, own, 0] = gains, zero + 1, -limits.levels
    for active in (list(chosen) for size in sizes for chosen in combinations(range(count), size)):
        if np.count_nonzero(is_hard[active]) >= n:
            continue
        kept = [*range(n + 1), *own[active]]
        inverse, is_regular = inverses(matrix[:, kept][:, :, kept])
        if not is_regular.any():
            continue
        solution = _product(inverse, right[:, kept])
        # Each of these must be ≥ 0: the room within an idle limit, or the multiplier of an active one.
        room = _plus(right[:, own], -_product(limits.slopes, solution[:, :n]))
        room[:, active] = zero
        signed = solution[:, n + 1 :][:, ~limits.two_sided[active]]
        level, rate = np.concatenate([room, -room[:, limits.two_sided], signed], axis=1).transpose(2, 0, 1)
        edges = _ratio(-level, rate)
        low = np.where(rate > 0, edges, -np.inf).max(axis=1)
        high = np.where(rate < 0, edges, np.inf).min(axis=1)
        holds = is_regular & ((rate != 0) | (level >= 0)).all(axis=1) & (low <= high)
        if holds.any():
            low, high = np.where(holds, low, np.inf), np.where(holds, high, -np.inf)
            yield _Range(low, high, solution[:, : n + 1, 0], solution[:, : n + 1, 1])


def inverses(matrices: Array) -> tuple[Array, Mask]:
    """And which are regular. LAPACK would take no Fractions, and stop at the first singular matrix."""
    each, n = np.arange(len(matrices)), matrices.shape[1]
    table = np.concatenate([matrices, 0 * matrices + np.eye(n, dtype=int)], axis=2)
    is_regular = np.ones(len(matrices), bool)
    for column in range(n):
        at = column + np.abs(table[:, column:, column]).argmax(axis=1)
        row, table[each, at] = table[each, at], table[:, column]
        is_regular &= row[:, column] != 0
        if not is_regular.any():
            break
        row = _ratio(row, row[:, column, None])
        table = _plus(table, -table[:, :, column, None] * row[:, None])
        table[:, column] = row
    return table[:, :, n:], is_regular


def _shared(array: Array) -> Array:
    return array[:1] if (array == array[:1]).all() else array


def _ratio(above: Array, below: Array) -> Array:
    """0 where `below` is."""
    return np.where(below != 0, above, 0 * below) / np.where(below != 0, below, 1)


def _plus(left: Array, right: Array) -> Array:
    return without_dust(left + right, np.abs(left))


def _product(left: Array, right: Array) -> Array:
    return without_dust(left @ right, np.abs(left) @ np.abs(right))

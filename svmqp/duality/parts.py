"""The loss of a derived dual, as the bounds, the diagonal term and the smooth loss of the common shape.

A *part* is a set of multipliers that constraints or squares tie together at each point.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.duality.algebra import ZERO, Poly, Symbol, content, lone_symbol
from svmqp.duality.derived import Derived
from svmqp.duality.lagrangian import Dual
from svmqp.duality.pieces import Limits, Piece, pieces_of
from svmqp.duality.problem import MisfitError
from svmqp.duality.units import Units
from svmqp.duality.values import Array, are_equal
from svmqp.optimality.losses import loss_named
from svmqp.optimality.program import Program


class Limit(NamedTuple):
    """A constraint or a square at each point: one of the `Limits`."""

    slopes: dict[Symbol, Vector]
    level: Vector
    softness: Vector
    two_sided: bool
    is_kinked: bool = False  # a square of one side only


class Column(NamedTuple):
    """Multipliers of the common shape: one for each point, or just one."""

    signs: Vector
    linear_term: Vector
    diagonal_term: Vector
    lower: Vector
    upper: Vector
    groups: Indices
    points: Indices


def limits_of(dual: Dual, units: Units) -> Iterator[Limit]:
    def limit(poly: Poly, softness: Vector | None, two_sided: bool, factor: Vector | int = 1) -> Limit:
        (a, g), held = units.affine(poly), poly.having("multiplier")
        if not held or any(symbol.axes != poly.axes for symbol in held):
            raise MisfitError("a constraint or a square does not hold the multipliers of just one point")
        slopes, g = {symbol: factor * a[units.place(symbol)] for symbol in held}, np.ravel(g)
        is_kinked = softness is not None and not two_sided
        return Limit(slopes, factor * g, 0 * g + (0 if softness is None else softness), two_sided, is_kinked)

    yield from (limit(c.poly, None, c.equality) for c in dual.constraints if c.poly)
    for item in (item for item in dual.squares if item.slope):
        softness = np.ravel(units.data(item.curvature, item.variable.axes))
        (factor, rest) = content(item.slope)
        inside, size = lone_symbol(rest), np.abs(np.ravel(units.data(factor, item.variable.axes)))
        if inside and inside.role == "max" and inside.args[1:] == (ZERO,):
            yield limit(inside.args[0], softness, False, size)
        elif inside and inside.role == "shrink":  # [|g| − r]₊
            sides = (inside.args[0], -inside.args[0])
            yield from (limit(g - inside.args[1], softness, False, size) for g in sides)
        else:
            slopes = item.slope.each() if item.variable in dual.apart else [item.slope]
            yield from (limit(slope, softness, True) for slope in slopes)


def part_of(
    symbols: list[Symbol],
    limits: list[Limit],
    units: Units,
    signs: Array,
    gains: Array,
    groups: Indices,
    rows: Indices,
) -> tuple[Part, list[Column], Vector]:
    """For multipliers that are tied together, a column each: their pieces, and a constant of the dual."""
    if (idle := ~(signs != 0).any(axis=1)).any():  # points that this loss leaves out
        levels = np.array([np.abs(it.level) if it.two_sided else it.level for it in limits] or [0 * idle])
        if np.any(gains[idle]) or np.any(levels[:, idle] > 0):
            raise MisfitError(f"{symbols[0].name} has no part in the primal's vector")
        signs[idle, 0], none = 1, 0 * gains[:, 0]
        limits = limits + [Limit({symbol: none + idle.astype(int)}, none, none, True) for symbol in symbols]
    each, lead = np.arange(len(signs)), (signs != 0).argmax(axis=1)
    sign, group, row = signs[each, lead], groups[each, lead], rows[each, lead]
    if np.any((signs != 0) & ((groups != group[:, None]) | (rows != row[:, None]))):
        raise MisfitError("it ties together multipliers that do not belong to the same score")
    is_alone = len(symbols) == 1 and not any(limit.is_kinked for limit in limits)
    if is_alone:
        pieces, start, gain = alone(limits, gains[:, 0])
        _, q, curved, lower, upper, unit = pieces[0]
        if not symbols[0].axes and (-lower == upper == np.inf) and not curved:  # an equality has two sides
            pieces = [Piece(side, side * q, curved, 0 * q, upper, side * unit) for side in (1, -1)]
    else:
        slopes = [np.column_stack([it.slopes.get(s, 0 * it.level) for s in symbols]) for it in limits]
        _, level, softness, two_sided, _ = (np.array(field).T for field in zip(*limits, strict=True))
        stacked = Limits(np.stack(slopes, axis=1), level, softness, two_sided)
        pieces, start, gain = pieces_of(signs * sign[:, None], gains, stacked)
    columns = []
    for piece in pieces:
        q, d, lower, upper = (np.broadcast_to(own, len(row)) for own in piece[1:5])
        columns.append(Column(piece.sign * sign, q, d, lower, upper, group, row))
    stretch, shift = units.table(units.stretch, symbols), units.table(units.shift, symbols)
    directions = stretch * np.array([piece.direction for piece in pieces])
    part = Part(symbols, stretch * start + shift, directions, row)
    if not is_alone:
        # How much each constraint is broken, in the units of the one that is nearest to having the score's.
        rates = np.abs(signs) / stretch
        sizes = (rates * units.size).astype(float)
        rates = rates / rates[each, (sizes / (1 + sizes**2)).argmax(axis=1), None]
        facing = np.array([column.signs[:, None] * signs for column in columns])
        levels = gains - facing * np.array([column.linear_term[:, None] for column in columns])
        part = replace(part, breaches=(rates * levels / units.scale, rates * facing))
    return part, columns, np.broadcast_to(gain, len(row))


def alone(limits: list[Limit], linear: Vector) -> tuple[list[Piece], Array, Vector]:
    """A multiplier with only bounds and whole squares is one piece already. As `pieces_of`."""
    lower, upper, curved = np.full_like(linear, -np.inf), np.full_like(linear, np.inf), 0 * linear
    gain = 0 * linear
    for slopes, g, softness, two_sided, _ in limits:
        (a,), is_hard = slopes.values(), softness == 0
        if np.any(is_hard & (a == 0) & (g != 0 if two_sided else g > 0)):
            raise MisfitError("a constraint holds for some of the points only")
        edge = np.divide(-g, a, out=np.zeros_like(a), where=a != 0) + 0
        upper = np.where(is_hard & (a != 0 if two_sided else a > 0), np.minimum(upper, edge), upper)
        lower = np.where(is_hard & (a != 0 if two_sided else a < 0), np.maximum(lower, edge), lower)
        weight = np.divide(1, softness, out=np.zeros_like(softness), where=~is_hard)
        curved, linear, gain = curved + weight * a**2, linear - weight * a * g, gain - weight * g**2 / 2
    return [Piece(1, linear, curved, lower, upper, np.ones((1, 1), int))], np.zeros((1, 1), int), gain


def with_smooth_loss(
    program: Program, parts: list[Part], derived: Derived, units: Units
) -> tuple[Program, list[Part]]:
    """Each α must have one term −W f*((a α + g)/W), with the same f, and no limit but its bounds."""
    smooth = derived.lagrangian.smooth
    loss, slopes = smooth[0].loss, [-item.slope.substitute(derived.dual.eliminated) for item in smooth]
    owners = [slope.having("multiplier") for slope in slopes]
    if (
        len(owners) != len(parts)
        or any(part.breaches or part.symbols not in owners for part in parts)
        or any(item.loss is not loss or len(item.variable.axes) != 1 for item in smooth)
        or any(item.variable.axes != own[0].axes for item, own in zip(smooth, owners, strict=True))
        or np.any(program.diagonal_term)
    ):
        raise MisfitError("it mixes a smooth loss with another loss or with a constraint")
    order = [owners.index(part.symbols) for part in parts]
    terms = [(*units.affine(slopes[at]), units.place(owners[at][0])) for at in order]
    a, g = np.concatenate([a[at] for a, _, at in terms]), np.concatenate([g for _, g, _ in terms])
    weights = (smooth[at].weight.substitute(derived.dual.eliminated) for at in order)
    weight = np.concatenate(
        [units.data(own, part.symbols[0].axes) for own, part in zip(weights, parts, strict=True)]
    )
    has_domain = loss.least_argument > -np.inf  # which is a constraint, whatever the weight
    if not (np.all(a) and np.all(np.isfinite(weight))) or np.any((weight == 0) & ((g != 0) | has_domain)):
        raise MisfitError("its smooth loss leaves out some of the points")
    # f takes a positive multiple of the shortfall, so α changes its sign where a < 0.
    side, counts = np.sign(a), weight > 0
    least, most = np.sort([side * program.least, side * program.upper], axis=0)
    if not loss.is_smooth:  # tᵖ and [t]₊ᵖ have the same conjugate at every slope ≥ 0
        if np.any(np.abs(a) * least + g < 0):
            raise MisfitError("its power of a variable is defined only where that is ≥ 0. Write it with pos")
        loss = loss_named("pos_power", loss.key[1])
    lower, upper = ((np.where(counts, end, 0) * weight - g) / np.abs(a) + 0.0 for end in loss.domain)
    # A slack variable gives α a bound of its own, which cuts f.
    cuts = (least > lower) & ~are_equal(least, lower), (most < upper) & ~are_equal(most, upper)
    lower, upper = np.where(cuts[0], least, lower), np.where(cuts[1], most, upper)
    if np.any((cuts[0] | cuts[1]) & (lower >= upper)):
        raise MisfitError("its slack variables leave nothing of its smooth loss")
    with np.errstate(all="ignore"):
        start, end = (loss.argument((np.abs(a) * bound + g) / weight) for bound in (lower, upper))
    sides = np.split(side, np.cumsum([len(part.rows) for part in parts]))
    turned = (
        replace(part, directions=part.directions * own[:, None], argument=smooth[at].variable)
        for part, own, at in zip(parts, sides, order, strict=False)
    )
    return replace(
        program,
        signs=side * program.signs,
        linear_term=side * program.linear_term,
        lower=lower,
        upper=upper,
        loss=loss,
        loss_weight=weight / units.scale,
        loss_rate=units.scale / np.abs(a),
        loss_shift=-g / np.abs(a),
        loss_start=np.where(cuts[0], start, -np.inf),
        loss_end=np.where(cuts[1], end, np.inf),
    ), list(turned)


@dataclass(frozen=True, eq=False)
class Part:
    """Derived multipliers, and the pieces that stand for them. Axes: the pieces, the points, the symbols."""

    symbols: list[Symbol]
    start: Array
    directions: Array
    rows: Indices  # in the program's space
    # Each constraint is broken by the first, plus the second times a piece's shortfall.
    breaches: tuple[Array, Array] | None = None
    argument: Symbol | None = None  # the variable that its smooth loss is applied to

    def multipliers(self, alpha: Array) -> dict[Symbol, Vector]:
        values = self.start + (self.directions * alpha[..., None]).sum(axis=0)
        return {s: value if s.axes else value[0] for s, value in zip(self.symbols, values.T, strict=True)}

    def slack(self, shortfalls: Array) -> Vector:
        """Pieces share one slack, which covers the constraint that is broken most."""
        if self.breaches is None:
            return shortfalls[0]
        broken = (self.breaches[0] + self.breaches[1] * shortfalls[..., None]).max(axis=2)
        return np.where(shortfalls > 0, broken, 0).max(axis=0, initial=0)

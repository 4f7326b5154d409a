"""Removing multipliers that the textbook's dual does not have. No rule changes the optimal value.

`simplified` lists the rules. `merged` and `separated` work on a pair of multipliers, such as α_i and α*_i.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

from svmqp.duality.algebra import (
    CLASSES,
    FEATURE,
    LABEL,
    POINT,
    POINTS,
    SIZES,
    ZERO,
    Poly,
    Symbol,
    collect,
    content,
    has_rows,
    inverse,
    is_curved,
    is_scalar_data,
    lone_symbol,
    maximum,
    piecewise,
    sign_of,
    summed_in,
)
from svmqp.duality.lagrangian import Dual, nonnegative
from svmqp.duality.problem import Constraint, Names

# Each use of a rule gives the dual after it, and a subject with its value.
Uses = Iterator[tuple[Dual, Poly, Poly]]
# The range of p α + q β, with None for an open end, and a value of α that goes with each value of it.
Range = tuple[Poly | None, Poly | None, Poly]


@dataclass(frozen=True)
class Move:
    """One use of a rule: `subject` is given `value`, and the constraints `removed` give way to `added`."""

    rule: str
    subject: Poly
    value: Poly
    removed: tuple[Constraint, ...]
    added: tuple[Constraint, ...]


def simplified(dual: Dual, names: Names) -> tuple[Dual, list[Move]]:
    moves: list[Move] = []
    rules: dict[str, Callable[[Dual], Uses]] = {
        "merged": lambda dual: merged(dual, names),
        "solved": solved,
        "unused": _unused,
        "clipped": _clipped,
        "least": _least,
        "smallest": partial(_at_its_limit, side=1),
        "largest": partial(_at_its_limit, side=-1),
        "shifted": lambda dual: _shifted(dual, names),
        "centred": _centred,
        "separated": separated,
        "constant": _constant_curvature,
    }
    while found := next(((name, *use) for name, rule in rules.items() for use in rule(dual)), None):
        name, after, subject, value = found
        removed = tuple(item for item in dual.constraints if item not in after.constraints)
        added = tuple(item for item in after.constraints if item not in dual.constraints and item.poly)
        moves.append(Move(name, subject, value, removed, added))
        dual = after
    return dual, moves


def solved(dual: Dual) -> Uses:
    """α_i + β_i = u_i gives β_i, and β_i ≥ 0 then becomes α_i ≤ u_i."""
    last_first = dual.multipliers[::-1]
    in_objective = {
        symbol for part in (dual.linear, *(s.slope for s in dual.squares)) for symbol in part.symbols
    }
    for equality in dual.constraints:
        if not equality.equality or len(dual.multipliers) == 1:
            continue
        # One that is in the objective goes last, and a vector of those stays: the objective is clearer so.
        for symbol in sorted(last_first, key=in_objective.__contains__):
            if symbol.axes == FEATURE and symbol.sign and symbol in dual.linear.symbols:
                continue
            parts = equality.poly.linear_in(symbol) if symbol.axes == equality.poly.axes else None
            if parts and len(parts[0].terms) == 1 and parts[0].is_data and _may_divide(parts[0]):
                value = -parts[1] * inverse(parts[0])
                yield dual.without(equality).eliminating({symbol: value}), Poly.of(symbol), value


def _may_divide(term: Poly) -> bool:
    """A sum over the data may well be 0, and so may a mask, an entry of a matrix or a feature's weight."""
    return not summed_in(term.monomial) and all(
        (symbol.axes in ("", POINT) and not symbol.is_mask) or symbol.source == LABEL
        for symbol in term.symbols
    )


def _only_place(dual: Dual, symbol: Symbol) -> Poly | None:
    """The one expression that holds the symbol, if the dual only gains as that expression nears 0."""
    places = [part for part in dual.parts if symbol in part.symbols]
    if len(places) != 1:
        return None
    if any(item.slope == places[0] and item.variable.axes == symbol.axes for item in dual.squares):
        return places[0]
    norms = [inner for inner in places[0].having("norm") if symbol in inner.within]
    if len(norms) == 1 and symbol not in places[0].substitute({norms[0]: ZERO}).symbols:
        return norms[0].args[0] if norms[0].args[0].axes == symbol.axes else None
    return None


def _cancelling(dual: Dual, symbol: Symbol) -> Poly | None:
    """The value of the symbol that makes its only place 0. The last multiplier is never removed."""
    place = _only_place(dual, symbol) if len(dual.multipliers) > 1 else None
    parts = place and place.linear_in(symbol)
    if parts and parts[0].number and all(s.is_atomic or s.is_data for s in parts[1].symbols):
        return -parts[1] * (1 / parts[0].number)
    return None


def _unused(dual: Dual) -> Uses:
    """β ≥ 0 that occurs only in (g + β)² cancels what it can of g: nothing, if g ≥ 0."""
    for sign in reversed(dual.constraints):
        symbol = lone_symbol(-sign.poly)
        if symbol is None or sign.equality or symbol.role != "multiplier":
            continue
        rest = dual.without(sign)
        if target := _cancelling(rest, symbol):
            value = ZERO if sign_of(target) < 0 else maximum(-target, ZERO) + target
            yield rest.eliminating({symbol: value}), Poly.of(symbol), value


def _clipped(dual: Dual) -> Uses:
    """z with ‖z‖∞ ≤ r that occurs only in ‖g − z‖² is g, clipped to that range."""
    for limit in dual.constraints:
        size = lone_symbol(limit.left)
        symbol = size and size.role == "norm" and size.name == "inf" and lone_symbol(size.args[0])
        if not symbol or sign_of(limit.right) <= 0:
            continue
        rest = dual.without(limit)
        if (target := _cancelling(rest, symbol)) is not None:
            value = target - piecewise("shrink", target, limit.right)
            yield rest.eliminating({symbol: value}), Poly.of(symbol), value


def _least(dual: Dual) -> Uses:
    """A number γ that only costs, and must be at least a norm, equals that norm."""
    for limit in dual.constraints:
        symbol = lone_symbol(limit.right)
        if symbol is None or symbol.role != "multiplier" or symbol.axes or not limit.left.having("norm"):
            continue
        rest = dual.without(limit, nonnegative(symbol))
        cost = -dual.linear.derivative(symbol)
        places = (*rest.parts[:-1], limit.left, dual.linear + cost * symbol)
        elsewhere = any(symbol in part.symbols for part in places)
        if not elsewhere and not limit.poly.free and cost.is_data and sign_of(cost) > 0 < sign_of(limit.left):
            yield rest.eliminating({symbol: limit.left}), Poly.of(symbol), limit.left


def _costs(dual: Dual) -> Iterator[tuple[Symbol, int]]:
    """Multipliers in a square or in a conjugate that only rises, each with +1 if it is best small, or −1."""
    for item in dual.squares:
        symbol = lone_symbol(content(item.slope)[1])
        if symbol and symbol.axes == item.variable.axes:
            yield symbol, 1
    for conjugate in dual.linear.having("conjugate"):
        assert conjugate.loss is not None
        factor, rest = content(conjugate.args[0])
        symbol, side = lone_symbol(rest), sign_of(factor)
        # The slope of f* is an argument of f. That of a power is ≥ 0 wherever its own argument is.
        rises = conjugate.loss.least_argument >= 0 or (conjugate.loss.key[1] and side > 0)
        if symbol and side and rises and symbol not in dual.linear.substitute({conjugate: ZERO}).symbols:
            yield symbol, side


def _at_its_limit(dual: Dual, side: int) -> Uses:
    """λ that only costs, and is at least some α ≥ 0, equals α. So does one that gains, and is at most α."""
    for symbol in (symbol for symbol, best in _costs(dual) if best == side and symbol.role == "multiplier"):
        own = [c for c in dual.constraints if symbol in c.unknowns]
        stops = [c for c in own if not (c.bound and c.bound.is_upper == (side > 0)) or c.equality]
        slack = [
            c
            for c in stops
            if side > 0 and c.bound and not c.equality and (not c.bound.value or sign_of(c.bound.value) < 0)
        ]
        limits = [c for c in stops if c not in slack]
        if len(limits) != 1 or sum(symbol in part.symbols for part in dual.without(*own).parts) != 1:
            continue
        value = limits[0].poly * side + symbol
        is_limit = not limits[0].equality and symbol not in value.symbols and value.axes == symbol.axes
        if is_limit and (side < 0 or sign_of(value) > 0) and not value.is_data and not is_curved(value):
            yield dual.without(*stops).eliminating({symbol: value}), Poly.of(symbol), value


def _shifted(dual: Dual, names: Names) -> Uses:
    """If w = Σ (λ_i + c) x_i, where λ has no sign to keep, then λ + c is the better multiplier."""
    for item, symbol in product(dual.squares, dual.multipliers):
        parts = item.slope.derivative(POINTS).linear_in(symbol) if item.variable.axes == FEATURE else None
        if symbol.sign or symbol.axes != POINT or not parts or len(parts[0].terms) != 1:
            continue
        if parts[1] and parts[1].is_data and parts[0].is_data:
            new = Symbol(names.fresh("lambda_", "mu", "eta"), "multiplier", POINT)
            shift = parts[1] * inverse(parts[0])
            after = dual.eliminating({symbol: -shift + new})
            yield replace(after, multipliers=(*after.multipliers, new)), Poly.of(new), shift + symbol


def _centred(dual: Dual) -> Uses:
    """γ that occurs only in Σ_r ‖g_r + γ‖² is minus the mean of g_r. It comes from Σ_r w_r = 0."""
    for item, symbol in product(dual.squares, dual.multipliers):
        rate = item.slope.derivative(symbol).number
        is_shared = symbol.axes + CLASSES == item.variable.axes and not item.curvature.free
        uses = sum(symbol in part.symbols for part in dual.parts)
        if rate and is_shared and uses == 1 and len(dual.multipliers) > 1:
            value = (item.slope * (-1 / rate) + symbol).sum(f"{CLASSES}0") * inverse(Poly.of(SIZES[CLASSES]))
            yield dual.eliminating({symbol: value}), Poly.of(symbol), value


def _constant_curvature(dual: Dual) -> Uses:
    """Where Σ α_i = 1 is a constraint, dividing by Σ α_i does nothing."""
    for at, item in enumerate(dual.squares):
        varying = item.curvature.select(lambda term: not term.is_data)
        for equality in dual.constraints:
            match = equality.poly.terms.get(next(iter(varying.terms), ())) if varying else None
            if equality.equality and match:
                curvature = item.curvature - equality.poly * (varying.lead / match)
                if curvature.is_data and curvature:
                    squares = (
                        *dual.squares[:at],
                        replace(item, curvature=curvature),
                        *dual.squares[at + 1 :],
                    )
                    gain = (Poly.of(item.variable) * item.variable).sum(*item.variable.indices)
                    absorbed = (*dual.absorbed, (equality.origin, gain * (varying.lead / match / 2)))
                    after, scale = replace(dual, squares=squares, absorbed=absorbed), 1 / varying.lead
                    yield after, item.curvature * scale, curvature * scale


def _pairs(dual: Dual) -> Iterator[tuple[Symbol, Symbol]]:
    for first, second in combinations(dual.multipliers, 2):
        if first.axes == second.axes and first.sign and second.sign:
            yield first, second


def merged(dual: Dual, names: Names) -> Uses:
    """Two multipliers that act only through λ = p α + q β become λ, with bounds. Pinball loss has them."""
    for first, second in _pairs(dual):
        own = [c for c in dual.constraints if {*c.unknowns} <= {first, second} and c.poly.axes == first.axes]
        own = [c for c in own if all(c.poly.linear_in(symbol) for symbol in (first, second))]
        rest = dual.without(*own)
        weights = _weights(rest, first, second)
        if weights is None or nonnegative(first) not in own or nonnegative(second) not in own:
            continue
        p, q = weights
        if len(q.terms) > 1:  # the rule divides by q
            first, second, p, q = second, first, q, p
        step = Poly.of(Symbol("step", "multiplier", first.axes))
        moved = {first: q * step + first, second: -p * step + second}
        if len(q.terms) > 1 or rest != rest.map(partial(Poly.substitute, values=moved)):
            continue
        letters = ("lambda_", "delta", "tau") if first.axes else ("theta", "kappa")  # λ is kept for a vector
        new = Symbol(Names(names.taken).fresh(*letters), "multiplier", first.axes)
        limits = [item for item in own if item not in (nonnegative(first), nonnegative(second))]
        found = _on_segment(limits, first, second, p, q, new) or _in_box(limits, first, second, p, q, new)
        if found is None:
            continue
        low, high, value = found
        names.taken.add(new.name)
        # Any split of λ gives the same problem; the one kept for the recovery is a feasible one.
        split = {first: value, second: (Poly.of(new) - p * value) * inverse(q)}
        values = {first: ZERO, second: inverse(q) * new}
        after = rest.map(partial(Poly.substitute, values=values))
        after = replace(after, eliminated=rest.eliminating(split).eliminated)
        kept = (new if symbol == first else symbol for symbol in dual.multipliers if symbol != second)
        bounds = [Constraint(low, Poly.of(new), origin=new)] if low is not None else []
        bounds += [Constraint(Poly.of(new), high, origin=new)] if high is not None else []
        yield replace(after.subject_to(*bounds), multipliers=(*kept,)), Poly.of(new), p * first + q * second


def _weights(dual: Dual, first: Symbol, second: Symbol) -> tuple[Poly, Poly] | None:
    """p and q, from the first place that holds both. Their sign makes w a sum with plus signs."""
    for part in dual.parts:
        a, b = (collect(-part.derivative(symbol), is_scalar_data) for symbol in (first, second))
        if len(a) == 1 and a.keys() == b.keys():
            return next(iter(a.values())), next(iter(b.values()))
    return None


def _on_segment(
    limits: list[Constraint], first: Symbol, second: Symbol, p: Poly, q: Poly, new: Symbol
) -> Range | None:
    """With a α + b β = u, λ runs between its values at α = 0 and at β = 0."""
    if len(limits) != 1:
        return None
    limit = limits[0].poly * (sign_of(limits[0].poly.derivative(first)) if limits[0].equality else 1)
    a, b = limit.derivative(first), limit.derivative(second)
    if sign_of(a) <= 0 or sign_of(b) <= 0 or not (limits[0].equality or sign_of(p) * sign_of(q) < 0):
        return None
    u = a * first + b * second - limit
    rate = p * inverse(a) - q * inverse(b)
    if not sign_of(rate):
        return None
    at_zero, at_most = q * inverse(b) * u, p * inverse(a) * u
    value = (Poly.of(new) - at_zero) * inverse(rate * a)
    return (at_zero, at_most, value) if sign_of(rate) > 0 else (at_most, at_zero, value)


def _in_box(
    limits: list[Constraint], first: Symbol, second: Symbol, p: Poly, q: Poly, new: Symbol
) -> Range | None:
    """With 0 ≤ α ≤ u and 0 ≤ β ≤ u′, where p and q have opposite signs."""
    bounds = [item.bound for item in limits if not item.equality]
    upper = {bound.symbol: bound.value for bound in bounds if bound and bound.is_upper}
    if len(upper) != len(limits) or sign_of(p) * sign_of(q) >= 0:
        return None
    ends = [weight * upper[s] if s in upper else None for weight, s in ((q, second), (p, first))]
    low, high = ends if sign_of(p) > 0 else ends[::-1]
    return low, high, maximum(inverse(p) * new, ZERO)


def separated(dual: Dual) -> Uses:
    """If lowering α_i and α*_i together never hurts, one of them is 0 at an optimum.

    Then α + α* ≤ u may be written as two bounds, and (α + α*)² as α² + α*².
    """
    for first, second in _pairs(dual):
        both = Poly.of(first) + second
        if not has_rows(first.axes) or any(
            nonnegative(symbol) not in dual.constraints for symbol in (first, second)
        ):
            continue
        step = Poly.of(Symbol("step", "multiplier", first.axes, 1))

        def rise(poly: Poly, a: Symbol = first, b: Symbol = second, step: Poly = step) -> Poly:
            return poly.substitute({a: step + a, b: step + b}) - poly

        joint = [
            c
            for c in dual.constraints
            if not c.equality and c.poly.axes == first.axes and (c.poly - both).is_data
        ]
        squares = [s for s in dual.squares if s.slope in (both, -both) and s.variable not in dual.apart]
        rest = dual.without(nonnegative(first), nonnegative(second))
        harmless = (
            all(
                not rise(s.curvature) and (s.slope in (both, -both) or not rise(s.slope))
                for s in dual.squares
            )
            and all(
                not (up := rise(c.poly)) or (not c.equality and sign_of(up) > 0) for c in rest.constraints
            )
            and (not rise(dual.linear) or sign_of(rise(dual.linear)) < 0)
        )
        if harmless and (joint or squares):
            bounds = (
                replace(c, left=Poly.of(s), right=both - c.poly) for c in joint for s in (first, second)
            )
            after = dual.without(*joint).subject_to(*bounds)
            yield (
                replace(after, apart=dual.apart | {s.variable for s in squares}),
                Poly.of(first),
                Poly.of(second),
            )

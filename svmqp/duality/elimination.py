"""Removing multipliers that the textbook's dual does not have. No rule changes the optimal value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from svmqp.duality.algebra import ZERO, Poly, apply
from svmqp.duality.dual import Dual
from svmqp.duality.functions import content, inverse, is_curved, lone_symbol, maximum, sign_of
from svmqp.duality.pairs import merged, separated
from svmqp.duality.problem import Constraint, Names
from svmqp.duality.symbols import POINTS, Symbol, summed_in


@dataclass(frozen=True)
class Move:
    """One use of a rule: `subject` is given `value`, and the constraints `removed` give way to `added`."""

    rule: str
    subject: Poly
    value: Poly
    removed: tuple[Constraint, ...]
    added: tuple[Constraint, ...]


Found = Iterator[tuple[Dual, Poly, Poly]]


def simplified(dual: Dual, names: Names) -> tuple[Dual, list[Move]]:
    moves: list[Move] = []
    rules = {
        "merged": lambda dual: merged(dual, names),
        "solved": solved,
        "unused": _unused,
        "clipped": _clipped,
        "least": _least,
        "smallest": _smallest,
        "shifted": lambda dual: _shifted(dual, names),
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


def solved(dual: Dual) -> Found:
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
            if symbol.axes == "k" and symbol.sign and symbol in dual.linear.symbols:
                continue
            parts = equality.poly.linear_in(symbol) if symbol.axes == equality.poly.axes else None
            # A sum over the data, such as Σ z_i, may well be 0.
            if parts and len(parts[0].terms) == 1 and parts[0].is_data and not summed_in(parts[0].monomial):
                value = -parts[1] * inverse(parts[0])
                yield dual.without(equality).eliminating({symbol: value}), Poly.of(symbol), value


def _only_place(dual: Dual, symbol: Symbol) -> Poly | None:
    """The one expression that holds the symbol, if the dual only gains as that expression nears 0."""
    places = [part for part in dual.parts if symbol in part.symbols]
    if len(places) != 1:
        return None
    if any(item.slope == places[0] and item.variable.axes == symbol.axes for item in dual.squares):
        return places[0]
    norms = [inner for inner in places[0].having("norm") if symbol in inner.within]
    if len(norms) == 1 and symbol not in places[0].substitute({norms[0]: ZERO}).symbols:
        return norms[0].args[0]
    return None


def _unused(dual: Dual) -> Found:
    """β ≥ 0 that occurs only in (g + β)² cancels what it can of g: nothing, if g ≥ 0."""
    for sign in reversed(dual.constraints):
        symbol = lone_symbol(-sign.poly)
        if symbol is None or sign.equality or symbol.role != "multiplier":
            continue
        rest = dual.without(sign)
        place = _only_place(rest, symbol)
        parts = place and place.linear_in(symbol)
        if parts and parts[1] and parts[0].number and all(s.is_atomic or s.is_data for s in parts[1].symbols):
            other = parts[1] * (1 / parts[0].number)
            value = ZERO if sign_of(other) > 0 else maximum(other, ZERO) - other
            if len(dual.multipliers) > 1:
                yield rest.eliminating({symbol: value}), Poly.of(symbol), value


def _clipped(dual: Dual) -> Found:
    """z with ‖z‖∞ ≤ r that occurs only in ‖g − z‖² is g, clipped to that range."""
    for limit in dual.constraints:
        size = lone_symbol(limit.left)
        symbol = size and size.role == "norm" and size.name == "inf" and lone_symbol(size.args[0])
        if not symbol or sign_of(limit.right) <= 0 or len(dual.multipliers) == 1:
            continue
        rest = dual.without(limit)
        place = _only_place(rest, symbol)
        parts = place and place.linear_in(symbol)
        if parts and parts[0].number and all(s.is_atomic or s.is_data for s in parts[1].symbols):
            target = -parts[1] * (1 / parts[0].number)
            value = target - apply(Symbol("", "shrink", args=(target, limit.right)))
            yield rest.eliminating({symbol: value}), Poly.of(symbol), value


def _least(dual: Dual) -> Found:
    """A number γ that only costs, and must be at least a norm, equals that norm."""
    for limit in dual.constraints:
        symbol = lone_symbol(limit.right)
        if symbol is None or symbol.role != "multiplier" or symbol.axes or not limit.left.having("norm"):
            continue
        rest = dual.without(limit, Constraint(ZERO, Poly.of(symbol), origin=symbol))
        cost = -dual.linear.derivative(symbol)
        elsewhere = any(symbol in part.symbols for part in (*rest.parts[:-1], limit.left))
        if not elsewhere and not limit.poly.free and cost.is_data and sign_of(cost) > 0 < sign_of(limit.left):
            yield rest.eliminating({symbol: limit.left}), Poly.of(symbol), limit.left


def _smallest(dual: Dual) -> Found:
    """λ that is only squared, and must be at least some α ≥ 0, equals α."""
    for item in dual.squares:
        symbol = lone_symbol(content(item.slope)[1])
        if symbol is None or symbol.role != "multiplier" or symbol.axes != item.variable.axes:
            continue
        own = [c for c in dual.constraints if symbol in c.unknowns]
        floors = [c for c in own if not (c.bound and c.bound.is_upper) or c.equality]
        slack = [
            c
            for c in floors
            if c.bound and not c.equality and (not c.bound.value or sign_of(c.bound.value) < 0)
        ]
        limits = [c for c in floors if c not in slack]
        if len(limits) != 1 or sum(symbol in part.symbols for part in dual.without(*own).parts) != 1:
            continue
        value = limits[0].poly + symbol
        is_floor = not limits[0].equality and symbol not in value.symbols and value.axes == symbol.axes
        if is_floor and sign_of(value) > 0 and not value.is_data and not is_curved(value):
            yield dual.without(*floors).eliminating({symbol: value}), Poly.of(symbol), value


def _shifted(dual: Dual, names: Names) -> Found:
    """If w = Σ (λ_i + c) x_i, where λ has no sign to keep, then λ + c is the better multiplier."""
    for item, symbol in product(dual.squares, dual.multipliers):
        parts = item.slope.derivative(POINTS).linear_in(symbol) if item.variable.axes == "k" else None
        if symbol.sign or symbol.axes != "i" or not parts or len(parts[0].terms) != 1:
            continue
        if parts[1] and parts[1].is_data and parts[0].is_data:
            new = Symbol(names.fresh("lambda_", "mu", "eta"), "multiplier", "i")
            shift = parts[1] * inverse(parts[0])
            after = dual.eliminating({symbol: -shift + new})
            yield replace(after, multipliers=(*after.multipliers, new)), Poly.of(new), shift + symbol


def _constant_curvature(dual: Dual) -> Found:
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

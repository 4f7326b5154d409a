"""The two rules of elimination that work on a pair of multipliers, such as α_i and α*_i."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.dual import Dual
from svmqp.duality.functions import collect, inverse, is_scalar_data, maximum, sign_of
from svmqp.duality.problem import Constraint, Names
from svmqp.duality.symbols import Symbol

Found = Iterator[tuple[Dual, Poly, Poly]]
# The range of p α + q β, with None for an open end, and a value of α that goes with each value of it.
Range = tuple[Poly | None, Poly | None, Poly]


def _pairs(dual: Dual) -> Iterator[tuple[Symbol, Symbol]]:
    for first, second in combinations(dual.multipliers, 2):
        if first.axes == second.axes and first.sign and second.sign:
            yield first, second


def _sign(symbol: Symbol) -> Constraint:
    return Constraint(ZERO, Poly.of(symbol), origin=symbol)


def merged(dual: Dual, names: Names) -> Found:
    """Two multipliers that act only through λ = p α + q β become λ, with bounds. Pinball loss has them."""
    for first, second in _pairs(dual):
        own = [c for c in dual.constraints if {*c.unknowns} <= {first, second} and c.poly.axes == first.axes]
        own = [c for c in own if all(c.poly.linear_in(symbol) for symbol in (first, second))]
        rest = dual.without(*own)
        weights = _weights(rest, first, second)
        if weights is None or _sign(first) not in own or _sign(second) not in own:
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
        limits = [item for item in own if item not in (_sign(first), _sign(second))]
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


def separated(dual: Dual) -> Found:
    """If lowering α_i and α*_i together never hurts, one of them is 0 at an optimum.

    Then α + α* ≤ u may be written as two bounds, and (α + α*)² as α² + α*².
    """
    for first, second in _pairs(dual):
        both = Poly.of(first) + second
        if first.axes != "i" or any(_sign(symbol) not in dual.constraints for symbol in (first, second)):
            continue
        step = Poly.of(Symbol("step", "multiplier", "i", 1))

        def rise(poly: Poly, a: Symbol = first, b: Symbol = second, step: Poly = step) -> Poly:
            return poly.substitute({a: step + a, b: step + b}) - poly

        joint = [c for c in dual.constraints if not c.equality and c.poly.free and (c.poly - both).is_data]
        squares = [s for s in dual.squares if s.slope in (both, -both) and s.variable not in dual.apart]
        rest = dual.without(_sign(first), _sign(second))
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

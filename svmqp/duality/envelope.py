"""A maximum of lines and parabolas in one score t, as a sum of hinges, squared hinges and Huber pieces.

A slack for such a maximum would put a square in a constraint on each point, and the dual would be no
quadratic program. So t is swept from left to right, and each kink and each curved range gets its own term.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cmp_to_key, lru_cache
from math import isqrt

from svmqp.duality.algebra import (
    ZERO,
    Poly,
    Symbol,
    collect,
    content,
    group,
    has_rows,
    inverse,
    is_curved,
    piecewise,
    power,
    sign_of,
    summed_in,
    unbracketed,
)
from svmqp.duality.values import Values

_T = Symbol("t", "score")  # a piece is a polynomial in this


class NoEnvelopeError(ValueError):
    """`unknown` is what the order of the pieces depends on. It is 0 if they are not pieces in one score."""

    def __init__(self, unknown: Poly = ZERO) -> None:
        self.unknown = unknown


def has_parabola(symbol: Symbol) -> bool:
    """Whether it is a maximum for each point, with the square of a number of that point in it."""
    factors = (f for arg in symbol.args for m in arg.terms for f in m if f.indices == symbol.indices)
    squares = (f for f in factors if not f.symbol.is_data and (f.symbol.role == "square" or f.power == 2))
    return symbol.role == "max" and has_rows(symbol.axes) and any(squares)


@lru_cache(maxsize=64)
def as_sum(maximum: Symbol) -> Poly:
    sweep = _Sweep()
    knots, pieces = sweep.pieces(Poly.of(maximum))
    left, right = (
        [_at(q.derivative(_T), b) for q, b in zip(pieces[at:], knots, strict=False)] for at in (0, 1)
    )
    # Go outwards from the lowest knot, so that every term is a cost.
    low = next((at for at, slope in enumerate(right) if _sign(slope) >= 0), len(knots) - 1)
    slope = right[low] if _sign(right[low]) < 0 else left[low] if _sign(left[low]) > 0 else ZERO
    total = _at(pieces[low], knots[low]) + slope * (sweep.score - knots[low])
    for side, outward in ((1, range(low, len(knots))), (-1, range(low, -1, -1))):
        for at in outward:
            outer, inner = (right[at], left[at])[::side]
            kink = (outer - (slope if at == low else inner)) * side
            hinge = piecewise("pos", (sweep.score - knots[at]) * side)
            is_last = at == outward[-1]
            curve = hinge**2 if is_last else piecewise("huber", hinge, (knots[at + side] - knots[at]) * side)
            total += kink * hinge * abs(_sign(kink)) + _coefficients(pieces[at + (side > 0)])[2] * curve
    if any(f.power < 0 and f.indices for m in total.terms for f in m):  # a point's weight may be 0
        raise NoEnvelopeError
    return total


@dataclass
class _Sweep:
    score: Poly = ZERO  # what t stands for
    start: Poly | None = None  # of the present piece; None for −∞
    ends: list[Poly] = field(default_factory=list)  # where that piece may end

    def pieces(self, poly: Poly) -> tuple[list[Poly], list[Poly]]:
        """The knots in order, and the pieces around them. The vertex of a parabola is a knot too."""
        knots, pieces = list[Poly](), list[Poly]()
        while True:
            piece = self._piece(poly)
            slope = piece.derivative(_T)
            if self.start is None:
                pieces.append(piece)
            elif piece != pieces[-1] or (slope and not _sign(_at(slope, self.start))):
                knots, pieces = [*knots, self.start], [*pieces, piece]
            ends = [b for b in self.ends + _roots(slope) if self.start is None or _sign(b - self.start) > 0]
            if not ends:
                return knots or [ZERO], pieces if knots else pieces * 2
            self.start, self.ends = min(ends, key=cmp_to_key(_compare)), []

    def _piece(self, poly: Poly) -> Poly:
        """What it equals just after `start`."""
        curved, total = poly.select(is_curved), ZERO
        for (factor, *others), weight in collect(curved, lambda f: f.symbol.is_data).items():
            symbol = factor.symbol
            if others or summed_in((factor,)) or not (symbol.is_atomic or symbol.role in ("square", "max")):
                raise NoEnvelopeError
            inner = [self._line(Poly.of(symbol))] if symbol.is_atomic else [*map(self._piece, symbol.args)]
            top = max(inner, key=cmp_to_key(self._compare_after))
            self.ends += [root for other in inner for root in _roots(other - top)]
            total += weight * power(top, factor.power * (2 if symbol.role == "square" else 1))
        return total + self._line(poly - curved)

    def _line(self, affine: Poly) -> Poly:
        if affine.is_data:
            return affine
        self.score = self.score or content(affine)[1]
        own, first = (
            collect(p, lambda f: f.symbol.is_data and not summed_in((f,))) for p in (affine, self.score)
        )
        moving = next(monomial for monomial in first if not Poly.term(monomial).is_data)
        rate = own.get(moving, ZERO) * inverse(first[moving])
        if not (rest := affine - rate * self.score).is_data:
            raise NoEnvelopeError
        return rate * _T + rest

    def _compare_after(self, first: Poly, second: Poly) -> int:
        a, b, c = _coefficients(piece := first - second)
        start = self.start
        leading = (c, -b, a) if start is None else (_at(piece, start), b + c * start * 2, c)
        return next(filter(None, map(_sign, leading)), 0)


def _at(piece: Poly, t: Poly) -> Poly:
    return unbracketed(piece.substitute({_T: t}))


def _coefficients(piece: Poly) -> tuple[Poly, Poly, Poly]:
    """Of 1, t and t²."""
    slope = piece.derivative(_T)
    if _T in (bend := slope.derivative(_T)).symbols:
        raise NoEnvelopeError
    return _at(piece, ZERO), _at(slope, ZERO), bend * Fraction(1, 2)


def _roots(piece: Poly) -> list[Poly]:
    """Where it changes its sign."""
    a, b, c = _coefficients(piece)
    if not _sign(c):
        return [-a * inverse(b)] if _sign(b) else []
    middle = b * inverse(c) * Fraction(-1, 2)
    squared = middle * middle - a * inverse(c)
    if _sign(squared) <= 0:
        return []
    is_exact = len(squared.terms) == 1 and all(isqrt(n) ** 2 == n for n in squared.lead.as_integer_ratio())
    if is_exact:
        size = Fraction(*map(isqrt, squared.lead.as_integer_ratio()))
        reach = power(squared * (1 / squared.lead), Fraction(1, 2)) * size
    else:  # √2 stays a symbol, so that `prove` cannot take a rounded knot for the exact one
        reach = Poly.term([group(squared).monomial[0]._replace(power=Fraction(1, 2))])
    return [middle - reach, middle + reach]


def _compare(first: Poly, second: Poly) -> int:
    return _sign(first - second)


def _sign(poly: Poly) -> int:
    poly = unbracketed(poly)
    if poly.having("data") and not sign_of(poly):
        raise NoEnvelopeError(poly)
    if poly.having("data") or poly.number is not None:
        return sign_of(poly)
    terms = [float(Values([[]], None, {})(term)) for term in poly.each()]  # numbers and their roots
    return 0 if abs(sum(terms)) <= 1e-14 * sum(map(abs, terms)) else 1 if sum(terms) > 0 else -1

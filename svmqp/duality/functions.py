"""The functions that a problem may hold (square, max, norm), and what can be said of any polynomial."""

from collections.abc import Callable
from fractions import Fraction

from svmqp.duality.algebra import ONE, ZERO, Poly, apply, group, power, sum_of
from svmqp.duality.symbols import LABEL, Factor, Monomial, Symbol, summed_in

DUAL_NORM = {"1": "inf", "2": "2", "inf": "1"}


def square(arg: Poly) -> Poly:
    common, rest = content(arg)
    if rest.is_data:
        return unbracketed(power(arg, 2))
    weight = unbracketed(power(common, 2))
    if inner := lone_symbol(rest):
        if inner.is_atomic:
            return weight * rest * rest
        if inner.role == "norm" and inner.name == "2":
            names = dict(zip(inner.indices, rest.free, strict=True))
            return weight * square(inner.args[0]).sum(f"{inner.over}0").renamed(names)
        if is_abs(inner):
            return weight * square(inner.args[0]).renamed(dict(zip(inner.indices, rest.free, strict=True)))
    return weight * apply(Symbol("", "square", sign=1, args=(rest,)))


def maximum(*args: Poly) -> Poly:
    ordered = tuple(sorted(dict.fromkeys(args), key=lambda arg: not arg))
    if len(ordered) == 1:
        return ordered[0]
    nonnegative = ZERO in ordered or -ordered[0] in ordered
    return apply(Symbol("", "max", sign=int(nonnegative), args=ordered))


def norm(arg: Poly, order: str, over: str) -> Poly:
    common, rest = content(arg)
    if common.free or not sign_of(common):
        common, rest = ONE, arg
    return common * sign_of(common) * apply(Symbol(order, "norm", sign=1, args=(rest,), over=over))


def is_abs(symbol: Symbol) -> bool:
    return symbol.role == "max" and len(symbol.args) == 2 and symbol.args[0] == -symbol.args[1]


def lone_symbol(poly: Poly) -> Symbol | None:
    """The symbol, if the polynomial is nothing else."""
    if len(poly.terms) != 1 or poly.lead != 1:
        return None
    (monomial,) = poly.terms
    alone = len(monomial) == 1 and monomial[0].power == 1 and not summed_in(monomial)
    return monomial[0].symbol if alone else None


def content(poly: Poly) -> tuple[Poly, Poly]:
    """The data that multiply every term, and what is left."""
    if not poly:
        return ONE, poly
    first, *others = poly.terms
    shared = [
        factor
        for factor in first
        if factor.symbol.is_data and not summed_in((factor,)) and all(factor in other for other in others)
    ]
    sizes = {abs(value) for value in poly.terms.values()}
    size = min(sizes) if len(sizes) == 1 else Fraction(1)
    size = -size if all(value < 0 for value in poly.terms.values()) else size
    rest = (Poly.term((f for f in m if f not in shared), value / size) for m, value in poly.terms.items())
    return Poly.term(shared, size), sum_of(rest)


def collect(poly: Poly, inside: Callable[[Factor], object]) -> dict[Monomial, Poly]:
    """Like terms: the factors that are not `inside`, each with the sum of those that are."""
    found: dict[Monomial, Poly] = {}
    for monomial, value in poly.terms.items():
        outside = tuple(factor for factor in monomial if not inside(factor))
        found[outside] = found.get(outside, ZERO) + Poly([(tuple(filter(inside, monomial)), value)])
    return found


def is_scalar_data(factor: Factor) -> bool:
    return factor.symbol.is_data and not factor.indices


def sign_of(poly: Poly) -> int:
    """+1 or −1 if every term plainly has that sign, and otherwise 0."""

    def is_positive(factor: Factor) -> bool:
        symbol = factor.symbol
        bracketed = symbol.role == "group" and sign_of(symbol.args[0]) > 0
        return bool(symbol.sign or bracketed or factor.power % 2 == 0 or factor.power % 1)

    signs = {(1 if value > 0 else -1) * all(map(is_positive, m)) for m, value in poly.terms.items()}
    return signs.pop() if len(signs) == 1 else 0


def by_class(positive: Poly, negative: Poly, index: str = "i0") -> Poly:
    label = Poly.of(LABEL).renamed({"i0": index})
    return (positive + negative + label * (positive - negative)) * Fraction(1, 2)


def class_values(poly: Poly) -> tuple[Poly, Poly] | None:
    """Its values where y_i is +1 and −1, if y_i is all that it knows of the point."""
    parts = poly.linear_in(LABEL) if LABEL in poly.symbols else None
    if parts is None or parts[0].free or parts[1].free:
        return None
    return parts[1] + parts[0], parts[1] - parts[0]


def inverse(poly: Poly) -> Poly:
    if len(poly.terms) > 1 and (values := class_values(poly)):
        return by_class(inverse(values[0]), inverse(values[1]))
    common, rest = content(poly)
    return unbracketed(power(common, -1) * power(rest, -1))


def unbracketed(poly: Poly) -> Poly:
    """With every whole positive power of a bracket multiplied out."""
    results = []
    for term in poly.each():
        (monomial,) = term.terms
        whole = {f.symbol for f in monomial if f.symbol.role == "group" and f.power > 0 and not f.power % 1}
        results.append(term.substitute({symbol: symbol.args[0] for symbol in whole}))
    return sum_of(results)


def expanded(poly: Poly) -> Poly:
    """With squares multiplied out."""
    return poly.map(lambda symbol: power(symbol.args[0], 2) if symbol.role == "square" else None)


def spelled_out(poly: Poly) -> Poly:
    """With each abbreviation, such as u_i, replaced by its definition."""
    for symbol in poly.having("data"):
        if symbol.args and symbol in poly.symbols:
            # Terms that divide by it are kept apart, so that 1/u_i is worked out class by class.
            divided = Poly(
                t for t in poly.terms.items() if any(f.symbol == symbol and f.power < 0 for f in t[0])
            )
            poly = (poly - divided).substitute({symbol: symbol.args[0]})
            if divided:
                poly += _divided_by(divided, symbol)
    return poly


def _divided_by(poly: Poly, symbol: Symbol) -> Poly:
    reciprocal = Symbol("reciprocal", axes=symbol.axes)
    turned = sum_of(
        Poly.term((Factor(reciprocal, f.indices, -f.power) if f.symbol == symbol else f for f in m), value)
        for m, value in poly.terms.items()
    )
    return turned.substitute({reciprocal: inverse(symbol.args[0]), symbol: symbol.args[0]})


def bracketed(poly: Poly) -> Poly:
    return group(poly) if len(poly.terms) > 1 else poly


def is_curved(poly: Poly) -> bool:
    """Whether it holds a square, a norm or a maximum of an unknown."""
    unknown = [factor for monomial in poly.terms for factor in monomial if not factor.symbol.is_data]
    return any(not factor.symbol.is_atomic or factor.power != 1 for factor in unknown)

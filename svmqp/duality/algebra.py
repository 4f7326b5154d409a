"""Polynomials in indexed symbols: their canonical form, and the functions in them.

The coefficients are exact, and equal polynomials have equal terms. An index is a string. Its first letter
is its kind, which names one of `SETS`, such as the points or the features. "i0" is free, "I0" is summed
within its product, and "i#3" is point number 3, as a Python loop produces it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import permutations, product
from typing import NamedTuple

from svmqp.optimality.losses import PIECEWISE, Loss

Number = Fraction | int

# The kinds of index. They sort as the axes of a matrix do. FURTHER are for subsets, pairs and other points.
FURTHER, POINT, FEATURE, CLASSES = "efgh", "i", "k", "r"
POINT_I, POINT_J, FEATURE_K = "i0", "i1", "k0"  # the free indices that are printed as i, j and k
SUMMED_POINT, SUMMED_FEATURE = "I0", "K0"  # the first of each that a product sums over


@dataclass(frozen=True, eq=False)
class Symbol:
    """`role` is "data", "variable" or "multiplier", or the name of a function of `args`."""

    name: str
    role: str = "data"
    axes: str = ""  # the kind of each index, as in "", POINT or POINT + FEATURE; sorted, unless it is data
    sign: int = 0  # +1 if it is known not to be negative
    args: tuple[Poly, ...] = ()  # of a function; for data, its definition
    over: str = ""  # the kind of index that a norm runs over
    parts: tuple[Symbol, ...] = ()  # the vectors in an inner product
    code: str = ""  # NumPy source, for data that the algebra cannot express
    loss: Loss | None = None  # the row of the table, for "loss", "conjugate", "slope" and "argument"
    source: Symbol | None = None  # the data that it is a part of
    via: tuple[str, ...] = ()  # for a part, the index of `source` that each of its own stands for: "y({})"
    root_of: str = ""  # source for the matrix that is RᵀR, if this is R
    holds_points: bool = False
    is_mask: bool = False  # whether each entry is 0 or 1

    @cached_property
    def key(self) -> str:
        inside = ",".join([poly.key for poly in self.args] + [part.key for part in self.parts])
        # The caches outlive a derivation, and in the next one U may be points, or y[mask] labels.
        origin = (
            "*" * self.holds_points
            + "?" * self.is_mask
            + (f"{self.source.key}{self.via}" if self.source else "")
        )
        return f"{self.role}:{self.name}[{self.axes}/{self.over}/{self.sign}]({inside}{self.code}){origin}"

    @property
    def order(self) -> float:
        """The p of a norm, whose name may be a fraction."""
        return float(self.name if self.name == "inf" else Fraction(self.name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.name if self.is_atomic else f"{self.role}{self.name}{self.args or self.parts}"

    @property
    def is_atomic(self) -> bool:
        return self.role in ("data", "variable", "multiplier")

    @property
    def are_points(self) -> bool:
        """Whether its rows are whole points, which a kernel would replace by their images."""
        return (
            (self.source or self).holds_points and self.axes[-1] == FEATURE and self.via[1:] in ((), ("{}",))
        )

    @property
    def indices(self) -> tuple[str, ...]:
        return tuple(f"{kind}{self.axes[:at].count(kind)}" for at, kind in enumerate(self.axes))

    @cached_property
    def within(self) -> tuple[Symbol, ...]:
        """Itself, then every symbol inside it."""
        return (self, *self.parts, *(symbol for arg in self.args for symbol in arg.symbols))

    @cached_property
    def is_data(self) -> bool:
        return not any(symbol.role in ("variable", "multiplier") for symbol in self.within)


class Factor(NamedTuple):
    symbol: Symbol
    indices: tuple[str, ...]
    power: Fraction | int = 1

    def renamed(self, names: dict[str, str]) -> Factor:
        return self._replace(indices=tuple(names.get(index, index) for index in self.indices))


Monomial = tuple[Factor, ...]


POINTS = Symbol("X", axes=POINT + FEATURE, holds_points=True)


LABEL = Symbol("y", axes=POINT, code="y")  # ±1, so its square is 1


TARGET = Symbol("y", axes=POINT)


class IndexSet(NamedTuple):
    member: str
    size: Symbol
    letters: str  # for its printed indices


SETS = {
    **{
        kind: IndexSet("", Symbol(f"n_{at}", sign=1), letters)
        for at, (kind, letters) in enumerate(zip(FURTHER, ("pq", "st", "uv", "ah"), strict=True), 1)
    },
    POINT: IndexSet("point", Symbol("m", sign=1), "ijlo"),
    FEATURE: IndexSet("feature", Symbol("d", sign=1), "knrs"),
    CLASSES: IndexSet("class", Symbol("n_c", sign=1), "rc"),  # or the columns of y
}
SIZES = {kind: item.size for kind, item in SETS.items()}


POSITIVES = Symbol("m_pos", sign=1, code="np.sum(y > 0)")


IDENTITY = {kind: Symbol("", "delta", kind * 2, 1) for kind in SETS}


def has_rows(axes: str) -> bool:
    """Whether there is an entry for each point, or for each member of a set that acts as the points do."""
    return any(kind == POINT or kind in FURTHER for kind in axes)


def axes_rank(axes: str) -> int:
    """The order of w, b and ξ."""
    return 0 if FEATURE in axes else 2 if has_rows(axes) else 1


def kind_of(index: str) -> str:
    return index[0].lower()


def sums_over(index: str, kind: str) -> bool:
    return index[0] == kind.upper()


def opened(index: str) -> str:
    """A free index of the same kind, which no symbol has as its own."""
    return f"{kind_of(index)}_{index[1:]}"


def indices_of(factors: Monomial) -> list[str]:
    return list(dict.fromkeys(index for factor in factors for index in factor.indices))


def summed_in(factors: Monomial) -> list[str]:
    return [index for index in indices_of(factors) if index[0].isupper()]


@lru_cache(maxsize=50_000)
def canonical(factors: Monomial, summed: tuple[str, ...]) -> tuple[tuple[Monomial, int], ...]:
    """The product, summed over these indices, as monomials with whole coefficients."""
    for at, (symbol, indices, _) in enumerate(factors):
        if symbol.role == "delta" and (indices[0] == indices[1] or set(indices) & set(summed)):
            gone, kept = indices if indices[0] in summed else indices[::-1]
            rest = tuple(factor.renamed({gone: kept}) for factor in factors[:at] + factors[at + 1 :])
            return canonical(rest, tuple(index for index in summed if index != gone or gone == kept))
        if symbol.source and symbol.source.role == "delta" and symbol.via[1] == "{}":
            # δ_y(i),r δ_y(i),c is 0 unless c = r.
            twins = (f.indices[1] for f in factors if f.symbol == symbol and f.indices[0] == indices[0])
            if gone := next((index for index in twins if index != indices[1] and index in summed), ""):
                rest = tuple(factor.renamed({gone: indices[1]}) for factor in factors)
                return canonical(rest, tuple(index for index in summed if index != gone))
    powers: dict[tuple[Symbol, tuple[str, ...]], Fraction | int] = {}
    for symbol, indices, power in factors:
        combined = powers.get((symbol, indices), 0) + power
        combined = 1 if symbol.is_mask and combined > 0 else combined
        powers[symbol, indices] = combined % 2 if (symbol.source or symbol) == LABEL else combined
    factors = tuple(Factor(*base, power) for base, power in powers.items() if power)
    uses = Counter(index for factor in factors for index in factor.indices)
    for index in summed:
        others = tuple(other for other in summed if other != index)
        if not uses[index]:
            return canonical((*factors, Factor(SIZES[kind_of(index)], ())), others)
        if uses[index] == 1 and Factor(LABEL, (index,)) in factors:  # Σ y_i = 2 m₊ − m
            rest = tuple(factor for factor in factors if index not in factor.indices)
            return tuple(
                (monomial, count * times)
                for size, times in ((POSITIVES, 2), (SIZES[POINT], -1))
                for monomial, count in canonical((*rest, Factor(size, ())), others)
            )
    return ((_with_first_names(factors, summed), 1),)


def _with_first_names(factors: Monomial, summed: tuple[str, ...]) -> Monomial:
    """Of all the ways to name the summed indices, the one that sorts first."""

    def order(factor: Factor) -> tuple[str, tuple[str, ...], float]:
        return factor.symbol.key, factor.indices, float(factor.power)

    candidates, kinds = [], {*map(kind_of, summed)}
    for ways in product(*(permutations(i for i in summed if kind_of(i) == kind) for kind in kinds)):
        names = {index: f"{index[0].upper()}{at}" for way in ways for at, index in enumerate(way)}
        candidates.append(tuple(sorted((factor.renamed(names) for factor in factors), key=order)))
    return min(candidates, key=lambda candidate: [order(factor) for factor in candidate])


class Poly:
    """Σ coefficient × monomial."""

    def __init__(self, terms: Iterable[tuple[Monomial, Number]] = ()) -> None:
        self.terms: dict[Monomial, Fraction] = {}
        for monomial, value in terms:
            if monomial in self.terms:
                value += self.terms.pop(monomial)
            if value:
                self.terms[monomial] = value if type(value) is Fraction else Fraction(value)

    @staticmethod
    def of(value: Poly | Symbol | Number) -> Poly:
        if isinstance(value, Symbol):
            return Poly([((Factor(value, value.indices),), 1)])
        return value if isinstance(value, Poly) else Poly([((), value)])

    @staticmethod
    def term(factors: Iterable[Factor], times: Number = 1, summed: Iterable[str] | None = None) -> Poly:
        factors = tuple(factors)
        over = tuple(summed_in(factors) if summed is None else summed)
        return Poly(
            (monomial, times if count == 1 else times * count) for monomial, count in canonical(factors, over)
        )

    @cached_property
    def key(self) -> str:
        def written(monomial: Monomial) -> str:
            return "*".join(f"{symbol.key}{indices}^{power}" for symbol, indices, power in monomial)

        return "+".join(sorted(f"{written(monomial)}*{value}" for monomial, value in self.terms.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __repr__(self) -> str:
        return " + ".join(f"{value} {[tuple(f) for f in monomial]}" for monomial, value in self.terms.items())

    def __add__(self, other: Poly | Symbol | Number) -> Poly:
        return sum_of([self, Poly.of(other)])

    def __neg__(self) -> Poly:
        return Poly((monomial, -value) for monomial, value in self.terms.items())

    def __sub__(self, other: Poly | Symbol | Number) -> Poly:
        return self + -Poly.of(other)

    def __mul__(self, other: Poly | Symbol | Number) -> Poly:
        return sum_of(
            Poly.term(left + _renamed(right, {index: f"{index}'" for index in summed_in(right)}), a * b)
            for left, a in self.terms.items()
            for right, b in Poly.of(other).terms.items()
        )

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> Poly:
        return square(self) if exponent == 2 else power(self, exponent)

    def __abs__(self) -> Poly:
        return piecewise("abs", self)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """Outermost first, with those inside functions."""
        found = (s for monomial in self.terms for factor in monomial for s in factor.symbol.within)
        return tuple(dict.fromkeys(found))

    def having(self, *roles: str) -> list[Symbol]:
        return [symbol for symbol in self.symbols if symbol.role in roles]

    @property
    def is_data(self) -> bool:
        return not self.having("variable", "multiplier")

    @cached_property
    def free(self) -> tuple[str, ...]:
        found = {index for monomial in self.terms for index in indices_of(monomial)}
        return tuple(sorted(index for index in found if index[0].islower()))

    @property
    def axes(self) -> str:
        return "".join(map(kind_of, self.free))

    @property
    def number(self) -> Fraction | None:
        return None if any(self.terms) else self.terms.get((), Fraction(0))

    @property
    def monomial(self) -> Monomial:
        """That of its first term."""
        return next(iter(self.terms))

    @property
    def lead(self) -> Fraction:
        return next(iter(self.terms.values()), Fraction(0))

    def each(self) -> list[Poly]:
        return [Poly([term]) for term in self.terms.items()]

    def select(self, wanted: Callable[[Poly], object]) -> Poly:
        return sum_of(term for term in self.each() if wanted(term))

    def renamed(self, names: Mapping[str, str]) -> Poly:
        if all(names.get(index, index) == index for index in self.free):
            return self
        return sum_of(Poly.term(_renamed(monomial, names), value) for monomial, value in self.terms.items())

    def sum(self, *indices: str) -> Poly:
        """Over these free indices."""
        return sum_of(
            Poly.term(monomial, value, (*summed_in(monomial), *indices))
            for monomial, value in self.terms.items()
        )

    def map(self, change: Callable[[Symbol], Poly | None]) -> Poly:
        """Each symbol replaced by what `change` returns for it, if anything. Arguments are changed first."""

        def changed(symbol: Symbol) -> Poly | None:
            args = symbol.args if symbol.is_atomic else tuple(arg.map(change) for arg in symbol.args)
            if args == symbol.args:
                return change(symbol)
            rebuilt = apply(replace(symbol, args=args))
            value = change(rebuilt.symbols[0])
            return rebuilt if value is None else value

        values = {s: changed(s) for s in {factor.symbol for monomial in self.terms for factor in monomial}}
        if all(value is None for value in values.values()):
            return self
        results = []
        for monomial, coefficient in self.terms.items():
            free = {index: opened(index) for index in summed_in(monomial)}
            factors = _renamed(monomial, free)
            result = Poly.term((f for f in factors if values[f.symbol] is None), coefficient)
            for symbol, indices, exponent in factors:
                if (value := values[symbol]) is not None:
                    names = dict(zip(symbol.indices, indices, strict=True))
                    result *= power(value, Fraction(exponent)).renamed(names)
            results.append(result.sum(*free.values()))
        return sum_of(results)

    def substitute(self, values: Mapping[Symbol, Poly]) -> Poly:
        return self.map(values.get) if values.keys() & set(self.symbols) else self

    def derivative(self, symbol: Symbol) -> Poly:
        """With respect to the entry of `symbol` at the free indices. Functions count as other symbols."""
        results = []
        for monomial, coefficient in self.terms.items():
            for at, (found, indices, exponent) in enumerate(monomial):
                if found == symbol:
                    rest = (*monomial[:at], Factor(found, indices, exponent - 1), *monomial[at + 1 :])
                    names = dict(zip(indices, symbol.indices, strict=True))
                    summed = [index for index in summed_in(monomial) if index not in names]
                    results.append(Poly.term(_renamed(rest, names), coefficient * Fraction(exponent), summed))
        return sum_of(results)

    def linear_in(self, symbol: Symbol) -> tuple[Poly, Poly] | None:
        """(a, g) such that this is a × symbol + g, entry by entry; None if it has no such form."""
        slope = self.derivative(symbol)
        rest = self - slope * symbol
        return None if symbol in (*slope.symbols, *rest.symbols) else (slope, rest)


ZERO, ONE = Poly(), Poly([((), 1)])


def sum_of(polys: Iterable[Poly]) -> Poly:
    return Poly(term for poly in polys for term in poly.terms.items())


def _renamed(factors: Monomial, names: Mapping[str, str]) -> Monomial:
    return tuple(factor.renamed(dict(names)) for factor in factors)


class TwoIndicesError(ValueError):
    """A function's argument has two indices of one kind."""


def apply(function: Symbol) -> Poly:
    """The function at its arguments. Their free indices become its own, except the one that it runs over."""
    free = sorted({index for arg in function.args for index in arg.free})
    if len(set(map(kind_of, free))) < len(free):
        raise TwoIndicesError
    args = tuple(arg.renamed({index: f"{kind_of(index)}0" for index in free}) for arg in function.args)
    own = tuple(index for index in free if kind_of(index) != function.over)
    return Poly([((Factor(replace(function, args=args, axes="".join(map(kind_of, own))), own),), 1)])


def group(poly: Poly) -> Poly:
    """The polynomial in brackets, as one factor."""
    return apply(Symbol("", "group", args=(poly,)))


def power(base: Poly, exponent: Number) -> Poly:
    """A sum that cannot be multiplied out stays in brackets."""
    exponent = Fraction(exponent)
    if exponent.denominator == 1 and exponent >= 0:
        result = base if exponent else ONE
        for _ in range(int(exponent) - 1):
            result *= base
        return result
    if not base:
        return Poly.of(Fraction(0) ** exponent.numerator)
    monomial, coefficient = next(iter(base.terms.items()))
    whole = exponent.denominator == 1
    if len(base.terms) > 1 or summed_in(monomial) or not (whole or all(f.symbol.sign for f in monomial)):
        monomial, coefficient = next(iter(group(base).terms.items()))
    scale = coefficient**exponent.numerator if whole else Fraction(float(coefficient) ** float(exponent))
    return Poly.term((factor._replace(power=factor.power * exponent) for factor in monomial), scale)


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


def dual_order(order: str) -> str:
    """The q with 1/p + 1/q = 1."""
    return {"1": "inf", "inf": "1"}.get(order) or str(1 / (1 - 1 / Fraction(order)))


def loss_of(loss: Loss, arg: Poly, role: str = "loss") -> Poly:
    """With the role "slope" it is f′, and with "argument" the inverse of f′."""
    return apply(Symbol(str(loss.key), role, args=(arg,), loss=loss))


def conjugate_of(loss: Loss, arg: Poly) -> Poly:
    return apply(Symbol(str(loss.key), "conjugate", args=(arg,), loss=loss)) * loss.conjugate_factor


def piecewise(name: str, *args: Poly) -> Poly:
    """A row of the table. All maxima have one form, so that max(t, −t) equals |t|."""
    row = PIECEWISE[name]
    if row.terms:
        return maximum(*map(Poly.of, row.terms(*args))) * row.sign
    return apply(Symbol("", name, sign=int(row.least_of is not None), args=args))


def as_piecewise(symbol: Symbol | None) -> tuple[str, tuple[Poly, ...]]:
    """The inverse of `piecewise`. The name is "" if it is no row of that table."""
    if symbol is None or symbol.role != "max":
        return (symbol.role, symbol.args) if symbol and symbol.role in PIECEWISE else ("", ())
    for name, row in PIECEWISE.items():
        if row.terms and not row.constants and (*map(Poly.of, row.terms(symbol.args[0])),) == symbol.args:
            return name, symbol.args[:1]
    return "maximum", symbol.args


def is_abs(symbol: Symbol) -> bool:
    return as_piecewise(symbol)[0] == "abs"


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


def by_class(positive: Poly, negative: Poly, index: str = POINT_I) -> Poly:
    label = Poly.of(LABEL).renamed({POINT_I: index})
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

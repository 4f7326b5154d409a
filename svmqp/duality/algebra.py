"""Polynomials in indexed symbols, with exact coefficients. Equal polynomials have equal terms."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from svmqp.duality.symbols import Factor, Monomial, Symbol, canonical, indices_of, kind_of, summed_in

Number = Fraction | int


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
    def of(value: "Poly | Symbol | Number") -> "Poly":
        if isinstance(value, Symbol):
            return Poly([((Factor(value, value.indices),), 1)])
        return value if isinstance(value, Poly) else Poly([((), value)])

    @staticmethod
    def term(factors: Iterable[Factor], times: Number = 1, summed: Iterable[str] | None = None) -> "Poly":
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

    def __add__(self, other: "Poly | Symbol | Number") -> "Poly":
        return sum_of([self, Poly.of(other)])

    def __neg__(self) -> "Poly":
        return Poly((monomial, -value) for monomial, value in self.terms.items())

    def __sub__(self, other: "Poly | Symbol | Number") -> "Poly":
        return self + -Poly.of(other)

    def __mul__(self, other: "Poly | Symbol | Number") -> "Poly":
        return sum_of(
            Poly.term(left + _renamed(right, {index: f"{index}'" for index in summed_in(right)}), a * b)
            for left, a in self.terms.items()
            for right, b in Poly.of(other).terms.items()
        )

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

    def each(self) -> list["Poly"]:
        return [Poly([term]) for term in self.terms.items()]

    def select(self, wanted: Callable[["Poly"], object]) -> "Poly":
        return sum_of(term for term in self.each() if wanted(term))

    def renamed(self, names: Mapping[str, str]) -> "Poly":
        if all(names.get(index, index) == index for index in self.free):
            return self
        return sum_of(Poly.term(_renamed(monomial, names), value) for monomial, value in self.terms.items())

    def sum(self, *indices: str) -> "Poly":
        """Over these free indices."""
        return sum_of(
            Poly.term(monomial, value, (*summed_in(monomial), *indices))
            for monomial, value in self.terms.items()
        )

    def map(self, change: Callable[[Symbol], "Poly | None"]) -> "Poly":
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
            opened = {index: f"{kind_of(index)}_{index[1:]}" for index in summed_in(monomial)}
            factors = _renamed(monomial, opened)
            result = Poly.term((f for f in factors if values[f.symbol] is None), coefficient)
            for symbol, indices, exponent in factors:
                if (value := values[symbol]) is not None:
                    names = dict(zip(symbol.indices, indices, strict=True))
                    result *= power(value, Fraction(exponent)).renamed(names)
            results.append(result.sum(*opened.values()))
        return sum_of(results)

    def substitute(self, values: Mapping[Symbol, "Poly"]) -> "Poly":
        return self.map(values.get) if values.keys() & set(self.symbols) else self

    def derivative(self, symbol: Symbol) -> "Poly":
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

    def linear_in(self, symbol: Symbol) -> tuple["Poly", "Poly"] | None:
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

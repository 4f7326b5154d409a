"""Indexed symbols, and products of them in one canonical form.

An index is a string. Its first letter says what it runs over: i the points, k the features. "i0" is free,
"I0" is summed within its product, and "i#3" is point number 3, as a Python loop produces it.
"""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import permutations, product
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from svmqp.duality.algebra import Poly


@dataclass(frozen=True, eq=False)
class Symbol:
    """`role` is "data", "variable" or "multiplier", or the name of a function of `args`."""

    name: str
    role: str = "data"
    axes: str = ""  # the kind of each index: "", "i", "k" or "ik"
    sign: int = 0  # +1 if it is known not to be negative
    args: "tuple[Poly, ...]" = ()  # of a function; for data, its definition
    over: str = ""  # the kind of index that a norm runs over
    parts: "tuple[Symbol, ...]" = ()  # the vectors in an inner product
    code: str = ""  # NumPy source, for data that the algebra cannot express

    @cached_property
    def key(self) -> str:
        inside = ",".join([poly.key for poly in self.args] + [part.key for part in self.parts])
        return f"{self.role}:{self.name}[{self.axes}/{self.over}/{self.sign}]({inside}{self.code})"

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
    def indices(self) -> tuple[str, ...]:
        return tuple(f"{kind}{self.axes[:at].count(kind)}" for at, kind in enumerate(self.axes))

    @cached_property
    def within(self) -> "tuple[Symbol, ...]":
        """Itself, then every symbol inside it."""
        return (self, *self.parts, *(symbol for arg in self.args for symbol in arg.symbols))

    @cached_property
    def is_data(self) -> bool:
        return not any(symbol.role in ("variable", "multiplier") for symbol in self.within)


class Factor(NamedTuple):
    symbol: Symbol
    indices: tuple[str, ...]
    power: Fraction | int = 1

    def renamed(self, names: dict[str, str]) -> "Factor":
        return self._replace(indices=tuple(names.get(index, index) for index in self.indices))


Monomial = tuple[Factor, ...]

POINTS = Symbol("X", axes="ik")
LABEL = Symbol("y", axes="i", code="y")  # ±1, so its square is 1
TARGET = Symbol("y", axes="i")
SIZES = {"i": Symbol("m", sign=1), "k": Symbol("d", sign=1)}
POSITIVES = Symbol("m_pos", sign=1, code="np.sum(y > 0)")
IDENTITY = {kind: Symbol("", "delta", kind * 2, 1) for kind in "ik"}


def kind_of(index: str) -> str:
    return index[0].lower()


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
    powers: dict[tuple[Symbol, tuple[str, ...]], Fraction | int] = {}
    for symbol, indices, power in factors:
        combined = powers.get((symbol, indices), 0) + power
        powers[symbol, indices] = combined % 2 if symbol == LABEL else combined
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
                for size, times in ((POSITIVES, 2), (SIZES["i"], -1))
                for monomial, count in canonical((*rest, Factor(size, ())), others)
            )
    return ((_with_first_names(factors, summed), 1),)


def _with_first_names(factors: Monomial, summed: tuple[str, ...]) -> Monomial:
    """Of all the ways to name the summed indices, the one that sorts first."""

    def order(factor: Factor) -> tuple[str, tuple[str, ...], float]:
        return factor.symbol.key, factor.indices, float(factor.power)

    candidates = []
    for ways in product(*(permutations(i for i in summed if kind_of(i) == kind) for kind in "ik")):
        names = {index: f"{index[0].upper()}{at}" for way in ways for at, index in enumerate(way)}
        candidates.append(tuple(sorted((factor.renamed(names) for factor in factors), key=order)))
    return min(candidates, key=lambda candidate: [order(factor) for factor in candidate])

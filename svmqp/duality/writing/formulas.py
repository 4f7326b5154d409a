"""A polynomial as a formula, in Unicode text or in LaTeX."""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise

from svmqp.document import BREAK
from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.functions import is_abs, lone_symbol
from svmqp.duality.symbols import POINTS, Factor, Monomial, kind_of, summed_in
from svmqp.duality.writing.arranging import components, factor_order, factored, in_order, with_factor_out
from svmqp.duality.writing.names import printed

_LETTERS = {"i": "ijlpq", "k": "knrs"}
_VULGAR = {Fraction(1, 2): "½", Fraction(1, 4): "¼"}


def _divides(factor: Factor) -> bool:
    """Whether it goes under the term's own line. A factor in a sum over the features stays in that sum."""
    return factor.power < 0 and not any(index[0] == "K" for index in factor.indices)


def _side_by_side(words: list[str]) -> str:
    """2Cδ and 4u_i, but α_i y_i."""
    text = words[0]
    for before, word in pairwise(words):
        is_number = before.isdigit() or before in _VULGAR.values()
        touches = (is_number and word[0] not in "Σ0123456789") or len(before) == len(word) == 1
        text += word if touches else f" {word}"
    return text


@dataclass(frozen=True)
class Printer:
    """`letters` names the indices in scope. The letter of a feature is "" where a whole vector is meant."""

    latex: bool
    kernel: bool = False
    letters: dict[str, str] = field(default_factory=lambda: {"i0": "i", "k0": ""})
    taken: str = ""

    def __call__(self, *pieces: Poly) -> str:
        """Their sum, with no term of one piece joined to a term of another."""
        inner = replace(self, taken=self.taken + "".join(self.letters[i] for p in pieces for i in p.free))
        terms = [term for piece in pieces for term in in_order(factored(piece))]
        signed = [
            ("−" if term.lead < 0 else "+", inner._term(term.monomial, abs(term.lead))) for term in terms
        ]
        text = "".join(f"{BREAK} {sign} {body}" for sign, body in signed)
        return (text[2].strip("+") + text[4:]) if text else "0"

    @property
    def by_coordinate(self) -> "Printer":
        return replace(self, letters=self.letters | {"k0": "k"})

    def name(self, name: str, indices: str = "") -> str:
        return printed(name, indices, self.latex)

    def word(self, word: str) -> str:
        return rf"\operatorname{{{word}}}" if self.latex else word

    def fraction(self, above: str, below: str) -> str:
        return rf"\frac{{{above}}}{{{below}}}" if self.latex else f"{above}/{below}"

    def enclosed(self, body: str, ends: str = "()") -> str:
        body = body.replace(BREAK, "")
        if self.latex and (r"\sum" in body or r"\frac" in body or "(" in body):
            size = "Big" if r"\sum" in body or r"\frac" in body else "big"
            return rf"\{size}l{ends[0]}{body}\{size}r{ends[1]}"
        return f"{ends[0]}{body}{ends[1]}"

    def _term(self, monomial: Monomial, value: Fraction) -> str:
        parts = sorted(components(monomial), key=lambda part: min(map(factor_order, part)))
        sums = [part for part in parts if any(kind_of(index) == "i" for index in summed_in(part))]
        plain = [factor for part in parts if part not in sums for factor in part]
        front = [f for f in plain if not f.indices and f.symbol.is_data]
        rest = [f for f in plain if f not in front]
        below = [f for f in (*rest, *(f for part in sums for f in part)) if _divides(f)]
        if below and not sums:
            return self._quotient(plain, value)
        if below and len(sums) == 1 and not rest and all(f.indices for f in below):
            return self._sum(sums[0], front, value)
        above = [self._sum(part, [], Fraction(1)) for part in sums]
        if len(sums) == len(rest) == 1 and rest[0].power == -1:  # a weighted mean
            return self._quotient(plain, value, above[0] if self.latex else self.enclosed(above[0]))
        words = [
            *self._product([f for f in rest if not _divides(f)]),
            *map(self.enclosed, above[:-1]),
            *above[-1:],
        ]
        front += filter(_divides, rest)
        if not words:
            return self._quotient(front, value)
        if not front and value == 1:
            return _side_by_side(words)
        scale = self._quotient(front, value)
        if not self.latex and "/" in scale:
            simple = not sums and scale.startswith("1/")
            return f"{' '.join(words)}{scale[1:]}" if simple else f"({scale}) {' '.join(words)}"
        return _side_by_side([scale, *words])

    def _quotient(self, factors: list[Factor], value: Fraction, last: str = "") -> str:
        number, divisor = str(value.numerator), str(value.denominator)
        if value.denominator > 999 or (value.denominator % 5 == 0 and 1000 % value.denominator == 0):
            number, divisor = f"{float(value):.10g}", "1"
            if "e" in number and self.latex:
                number = rf"{number.split('e')[0]} · 10^{{{int(number.split('e')[1])}}}"
        if not factors and value in _VULGAR and not self.latex:
            return _VULGAR[value]
        above = self._product([f for f in factors if not _divides(f)]) + [last] * bool(last)
        under = [f._replace(power=-f.power) for f in factors if _divides(f)]
        top = _side_by_side([number] * (number != "1" or not above) + above)
        below = [divisor] * (divisor != "1") + self._product(under)
        if not below:
            return top
        if not self.latex:
            return self.fraction(top, below[0] if len(below) == 1 else self.enclosed(_side_by_side(below)))
        alone = [f for f in factors if f.symbol.role == "group" and abs(f.power) == 1]
        if len(below) == len(under) == 1 and under[0]._replace(power=-1) in alone:
            below = [self._bare(under[0])]
        if [top] == above:
            top = next((self._bare(f) for f in alone if f.power == 1), top)
        return self.fraction(top, " ".join(below)).replace(BREAK, "")

    def _binding(self, indices: list[str]) -> "Printer":
        letters, taken = dict(self.letters), self.taken
        for index in indices:
            letters[index] = next((c for c in _LETTERS[kind_of(index)] if c not in taken), f"i{len(taken)}")
            taken += letters[index]
        return replace(self, letters=letters, taken=taken)

    def _sigma(self, index: str) -> str:
        return (r"\sum_" if self.latex else "Σ_") + self.letters[index]

    def _sum(self, part: Monomial, front: list[Factor], value: Fraction) -> str:
        indices = sorted(index for index in summed_in(part) if kind_of(index) == "i")
        inner = self._binding(indices)
        return " ".join([*map(inner._sigma, indices), inner._quotient([*front, *part], value)])

    def _product(self, factors: list[Factor]) -> list[str]:
        """The factors, with each sum over the features as a norm or an inner product if it is one."""
        factors = sorted(factors, key=factor_order)
        features = [index for index in summed_in(tuple(factors)) if index[0] == "K"]
        words = [self._factor(f) for f in factors if not {*f.indices} & {*features}]
        for index in features:
            vectors = sorted(
                (f for f in factors if index in f.indices), key=lambda f: f.symbol.role != "variable"
            )
            whole = replace(self, letters=self.letters | {index: ""})
            bare = [whole._bare(f) for f in vectors]
            if len(vectors) == 1 and (vectors[0].power, vectors[0].symbol.role == "square") in (
                (2, 0),
                (1, 1),
            ):
                words.append(self.enclosed(bare[0], "‖‖") + "²")
            elif [f.power for f in vectors] == [1, 1] and all(f.symbol.role != "square" for f in vectors):
                words.append(self.enclosed(", ".join(bare), "⟨⟩"))
            else:
                inner = self._binding([index])
                inner = replace(inner, letters=inner.letters | {"k_": inner.letters[index]})
                entries = inner._quotient([f.renamed({index: "k_"}) for f in vectors], Fraction(1))
                words.append(f"{inner._sigma(index)} {entries}")
        return words

    def _inside(self, factor: Factor) -> "Printer":
        letters = dict(zip(factor.symbol.indices, (self.letters[i] for i in factor.indices), strict=True))
        return replace(self, letters={"k0": ""} | letters)

    def _bare(self, factor: Factor) -> str:
        if factor.symbol.role in ("group", "square"):
            return self._inside(factor)(factor.symbol.args[0])
        return self._factor(factor._replace(power=1))

    def _factor(self, factor: Factor) -> str:
        symbol, power = factor.symbol, Fraction(factor.power)
        if symbol.role == "group" and power == Fraction(1, 2):
            body = self._bare(factor).replace(BREAK, "")
            if re.fullmatch("‖[^‖]*‖²", body):
                return body[:-1]
            return rf"\sqrt{{{body}}}" if self.latex else f"√({body})"
        body = self._symbol(factor)
        power *= 2 if symbol.role == "square" else 1
        if power == Fraction(1, 2):
            return rf"\sqrt{{{body}}}" if self.latex else f"√{body}"
        if power != 1 and ("^" in body or "'" in body or symbol.role == "inner"):
            body = self.enclosed(body)
        return body + (
            "" if power == 1 else "²" if power == 2 else f"^{{{power}}}" if self.latex else f"^({power})"
        )

    def _symbol(self, factor: Factor) -> str:
        symbol, letters = factor.symbol, [self.letters[index] for index in factor.indices]
        if symbol.role == "inner":
            points = iter(letters)
            vectors = [
                self.name("x" if s == POINTS else s.name, next(points) if "i" in s.axes else "")
                for s in symbol.parts
            ]
            return self.pairing(vectors[0], vectors[-1])
        if symbol.is_atomic or symbol.role == "delta":
            name = self.name("x" if symbol == POINTS else symbol.name or "delta", "".join(letters))
            return f"φ({name})" if self.kernel and symbol == POINTS else name
        inner = self._inside(factor)
        if symbol.over:  # a norm is of a whole vector, so its index is not written
            over = f"{symbol.over}0"
            inner = replace(inner, letters=inner.letters | {over: ""})
            inner = inner._binding([over]) if symbol.role == "largest" else inner
        entries = symbol.over == "i" and symbol.role == "norm" and not lone_symbol(symbol.args[0])
        inner = inner._binding([over]) if entries else inner
        args = [
            inner(with_factor_out(a) if symbol.role == "max" else a).replace(BREAK, "") for a in symbol.args
        ]
        if entries:
            args = [f"{self.enclosed(args[0])}_{inner.letters[over]}"]
        if symbol.role == "square" and lone_symbol(symbol.args[0]):
            return args[0]
        if symbol.role == "norm":
            return self.enclosed(args[0], "‖‖") + {"1": "₁", "2": "", "inf": "_∞"}[symbol.name]
        if symbol.role == "largest":
            return f"{chr(92) * self.latex}max_{inner.letters[over]} {self.enclosed(args[0])}"
        if is_abs(symbol):
            return self.enclosed(args[0], "||")
        if symbol.role == "max" and symbol.args[1:] == (ZERO,):
            return self.enclosed(args[0], "[]") + "₊"
        name = {"shrink": "S", "huber": self.word("huber"), "max": self.word("max")}.get(symbol.role, "")
        return name + self.enclosed(", ".join(args))

    def pairing(self, first: str, second: str) -> str:
        if self.kernel:
            return f"k({first}, {second})"
        return f"‖{first}‖²" if first == second else f"⟨{first}, {second}⟩"

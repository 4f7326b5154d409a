"""Formulas as a person would write them, in Unicode text or in LaTeX.

A `Printer` writes a polynomial, and a `Writer` the constraints and problems of one derivation. The order and
the brackets depend on the formula, and not on how it was spelled.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import pairwise

from svmqp.document import BREAK, GREEK, Row, name_in_formula
from svmqp.duality.algebra import (
    CLASSES,
    IDENTITY,
    LABEL,
    ONE,
    POINTS,
    POSITIVES,
    SETS,
    SIZES,
    ZERO,
    Factor,
    Monomial,
    Poly,
    Symbol,
    axes_rank,
    by_class,
    collect,
    content,
    group,
    has_rows,
    indices_of,
    is_abs,
    is_scalar_data,
    kind_of,
    lone_symbol,
    power,
    sum_of,
    summed_in,
    unbracketed,
)
from svmqp.duality.derived import Derived
from svmqp.duality.kernel_form import contracted, inner
from svmqp.duality.lines import Line, Rearranged
from svmqp.duality.problem import Constraint, Problem, spoken
from svmqp.duality.reading.function import TracedFunction

_FIRST_LETTERS = {f"{kind}0": item.letters[0] for kind, item in SETS.items()} | {"k0": ""}
_VULGAR = {Fraction(1, 2): "½", Fraction(1, 4): "¼"}
_MARKS = {"star": ("*", "^*"), "prime": ("′", "'")}
_CLASSES = {"pos": "+", "plus": "+", "neg": "-", "minus": "-"}
_BAR = "\N{COMBINING MACRON}"
# These are only printed. Each has its definition as its argument, and the algebra never sees them.
NEGATIVES = Symbol("m_neg", sign=1, args=(Poly.of(SIZES["i"]) - POSITIVES,))
_MEMBERS = {
    1: Symbol("pos", "class", "i", 1, (by_class(ONE, ZERO),)),
    -1: Symbol("neg", "class", "i", 1, (by_class(ZERO, ONE),)),
}


@dataclass(frozen=True)
class Printer:
    """`letters` names the indices in scope. The letter of a feature is "" where a whole vector is meant."""

    latex: bool
    kernel: bool = False
    letters: dict[str, str] = field(default_factory=_FIRST_LETTERS.copy)
    taken: str = ""
    lines: list[Line] = field(default_factory=list, compare=False)  # what it has asserted so far
    means: dict[Symbol, bool] = field(default_factory=dict, compare=False)  # met so far, and if defined

    def __call__(self, *pieces: Poly) -> str:
        """Their sum, with no term of one piece joined to a term of another."""
        inner = replace(self, taken=self.taken + "".join(self.letters[i] for p in pieces for i in p.free))
        terms = [term for piece in pieces for term in in_order(factored(folded(piece)))]
        signed = [
            ("−" if term.lead < 0 else "+", inner._term(term.monomial, abs(term.lead))) for term in terms
        ]
        if terms and (alone := lone_symbol(terms[0])) and alone.loss:
            signed[0] = "+", inner._inside(terms[0].monomial[0]).formula(alone, bare=True)
        text = "".join(f"{BREAK} {sign} {body}" for sign, body in signed)
        text = (text[2].strip("+") + text[4:]) if text else "0"
        self.lines.append(Line(text, sum_of(terms), sum_of(pieces)))
        return text

    def equal(self, meant: Poly, *pieces: Poly, given: Mapping[Symbol, Poly] | None = None) -> str:
        """The sum of the pieces, which is asserted to be `meant`."""
        self.lines.append(Line(text := self(*pieces), sum_of(pieces), meant, given or {}))
        return text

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
        sums = [part for part in parts if any(kind_of(index) != "k" for index in summed_in(part))]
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
        if self.latex and scale.startswith(r"\frac{1}") and front and not sums and len(rest) == 1:
            return self._quotient(plain, value)  # α/C, and not (1/C) α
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
            letters[index] = next(
                (c for c in SETS[kind_of(index)].letters if c not in taken), f"i{len(taken)}"
            )
            taken += letters[index]
        return replace(self, letters=letters, taken=taken)

    def _sigma(self, index: str, members: Symbol | None = None) -> str:
        letter = self.letters[index]
        below = f"{{{letter}: {_in_class(members, letter)}}}" if members else letter
        return (r"\sum_" if self.latex else "Σ_") + below

    def _sum(self, part: Monomial, front: list[Factor], value: Fraction) -> str:
        indices = sorted(index for index in summed_in(part) if kind_of(index) != "k")
        # The sum of δ_y(i),r f_r over the classes is f_y(i).
        own = {
            f.indices[1]: f for f in part if _is_own_class(f) and f.indices[1] in indices and len(part) > 1
        }
        indices, part = [i for i in indices if i not in own], tuple(f for f in part if f not in own.values())
        inner = self._binding(indices)
        picked = {index: f.symbol.via[0].format(inner.letters[f.indices[0]]) for index, f in own.items()}
        inner = replace(inner, letters=inner.letters | picked)
        classes = {f.indices[0]: f.symbol for f in part if f.symbol.role == "class"}
        body = inner._quotient([*front, *(f for f in part if f.symbol.role != "class")], value)
        return " ".join([*(inner._sigma(index, classes.get(index)) for index in indices), body])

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
            # σ_k γ_k has no form as a vector.
            is_entrywise = any(
                sum(kind_of(i) == "k" and i[0].islower() for g in m for i in g.indices) > 1
                for f in vectors
                for arg in f.symbol.args
                for m in arg.terms
            )
            if (
                not is_entrywise
                and len(vectors) == 1
                and (vectors[0].power, vectors[0].symbol.role == "square")
                in (
                    (2, 0),
                    (1, 1),
                )
            ):
                words.append(self.enclosed(bare[0], "‖‖") + "²")
            elif (
                not is_entrywise
                and [f.power for f in vectors] == [1, 1]
                and all(f.symbol.role != "square" for f in vectors)
            ):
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

    def _entry(self, symbol: Symbol, letters: list[str]) -> str:
        """A part of the data keeps the name of the whole: x_p, or δ_y(i),r."""
        whole = symbol.source or symbol
        if symbol.via:
            letters = [
                via.format(letter or "·" * (via != "{}"))
                for via, letter in zip(symbol.via, letters, strict=True)
            ]
        below = ("," if any(len(letter) > 1 for letter in letters) else "").join(filter(None, letters))
        return self.name("x" if whole == POINTS else whole.name or "delta", below)

    def _symbol(self, factor: Factor) -> str:
        symbol, letters = factor.symbol, [self.letters[index] for index in factor.indices]
        if symbol.role == "inner":
            points = iter(letters)
            vectors = [
                self._entry(s, ["" if kind == "k" else next(points) for kind in s.axes]) for s in symbol.parts
            ]
            return self.pairing(vectors[0], vectors[-1])
        if symbol.role in ("mean", "class") or symbol == NEGATIVES:
            self.means.setdefault(symbol, False)
        if symbol.role == "class":
            return f"[{_in_class(symbol, letters[0])}]"
        if symbol.role == "mean":
            averaged, *members = symbol.parts
            name = "_".join(["x" if averaged == POINTS else averaged.name, *(item.name for item in members)])
            barred = r"\\bar{\g<0>}" if self.latex else rf"\g<0>{_BAR}"
            return re.sub(r"^(\\mathrm\{.*?\}|.)", barred, self.name(name, "".join(letters)))
        if symbol.is_atomic or symbol.role == "delta":
            name = self._entry(symbol, letters)
            return f"φ({name})" if self.kernel and symbol.are_points else name
        inner = self._inside(factor)
        if symbol.loss:
            return inner.formula(symbol)
        if symbol.over:  # a norm is of a whole vector, so its index is not written
            over = f"{symbol.over}0"
            inner = replace(inner, letters=inner.letters | {over: ""})
            inner = inner._binding([over]) if symbol.role != "norm" else inner
        entries = symbol.over != "k" and symbol.role == "norm" and not lone_symbol(symbol.args[0])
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
        if symbol.role == "log_sum_exp":
            return f"{self.word('log')} {inner._sigma(over)} {self.word('exp')}{self.enclosed(args[0])}"
        if is_abs(symbol):
            return self.enclosed(args[0], "||")
        if symbol.role == "max" and symbol.args[1:] == (ZERO,):
            return self.enclosed(args[0], "[]") + "₊"
        name = {"shrink": "S", "huber": self.word("huber"), "max": self.word("max")}.get(symbol.role, "")
        return name + self.enclosed(", ".join(args))

    def formula(self, symbol: Symbol, bare: bool = False) -> str:
        """One from the table of losses, in brackets if it is a sum."""
        assert symbol.loss is not None
        form = getattr(symbol.loss, "written" if symbol.role == "loss" else f"written_{symbol.role}")

        def as_factor(poly: Poly) -> str:
            symbol, text = lone_symbol(poly), self(poly)
            is_fraction = (
                len(poly.terms) == 1 and re.fullmatch(r"\\frac\{.*\}\{.*\}", text) and "^" not in form[1]
            )
            return text if (symbol and not symbol.loss) or is_fraction else self.enclosed(text)

        text, arg = form[self.latex], symbol.args[0]
        text = re.sub(r"\(\$x [-−] 1\)", lambda _: self.enclosed(self(arg - 1)), text)
        if len(arg.terms) == 1 and arg.lead > 0:  # as a last term, it needs no brackets
            text = re.sub(r"(?<=[-−] )\$x$", lambda _: self(arg), text)
        text = filled(text, arg, self, as_factor).replace(BREAK, "")
        if self.latex:  # brackets from the table grow with what they hold
            text = re.sub(r"(?<!ig[lr])\(([^()]*\\frac[^()]*)\)", lambda found: self.enclosed(found[1]), text)
        text = re.sub(r"\^\((\d+)\)", r"^\1", text.replace("log (", "log("))
        return text if bare or is_one_term(form[0]) else self.enclosed(text)

    def definition(self, symbol: Symbol) -> str:
        """Of a mean, of [y_i = +1] or of m₋, as part of a sentence."""
        name = self(Poly.of(symbol))
        if symbol == NEGATIVES:
            return f"${name} = m − {self(Poly.of(POSITIVES))}$"
        if symbol.role == "class":
            return f"${name}$ is 1 on that class (0 on the other)"
        size = Factor(_size(*symbol.parts[1:]), (), -1)
        return f"${name} = {self._term((*_summed(*symbol.parts).monomial, size), Fraction(1))}$"

    def pairing(self, first: str, second: str) -> str:
        if self.kernel:
            return f"k({first}, {second})"
        return f"‖{first}‖²" if first == second else f"⟨{first}, {second}⟩"


def filled(form: str, arg: Poly, bare: Callable[[Poly], str], as_factor: Callable[[Poly], str]) -> str:
    """A formula in `$x` at an argument. A bracket such as (1 − $x) or ($x/3) is worked out first."""
    if divided := re.search(r"\(\$x/(\d+|\(\d+/\d+\))\)", form):
        form, arg = form.replace(divided[0], "$x"), arg * (1 / Fraction(divided[1].strip("()")))

    def one(found: re.Match[str]) -> str:
        before, opening, shift, minus, closing = found.groups("")
        value = (-arg if minus else arg) + bool(shift)
        is_alone = opening + closing in ("()", "") and not before
        return as_factor(value) if is_alone else f"{before}{opening}{bare(value)}{closing}"

    return re.sub(r"([\w^]?)([(\[|]|(?<=\^)\{)(1 (?=[-−]))?([-−] ?)?\$x([)\]|}])|\$x", one, form)


def is_one_term(form: str) -> bool:
    """Whether a formula from the table of losses needs no brackets in a product."""
    return not re.search(r"[-−+/]|^\d", re.sub(r"\(.*\)", "", form, count=1))


def _is_own_class(factor: Factor) -> bool:
    return factor.symbol.source == IDENTITY[CLASSES] and factor.symbol.via == ("y({})", "{}")


def _in_class(members: Symbol, letter: str) -> str:
    return f"y_{letter} = {'+' if members == _MEMBERS[1] else '−'}1"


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


def printed(name: str, indices: str, latex: bool) -> str:
    """A name from Python: xi_star is ξ*, and C_pos is C₊."""
    base, _, suffix = spoken(name).partition("_")
    if found := re.fullmatch(r"(\D+)(\d+)", base if not suffix else ""):
        base, suffix = spoken(found[1]), found[2]
    mark = _MARKS.get(suffix, ("", ""))[latex]
    suffix = "" if mark else _CLASSES.get(suffix, suffix)
    base = GREEK.get(base, base)
    if not latex:
        small = suffix.translate(str.maketrans("+-0123456789", "₊₋₀₁₂₃₄₅₆₇₈₉"))
        return (
            base + mark + (f"_{suffix}" if small == suffix != "" else small) + f"_{indices}" * bool(indices)
        )

    def word(text: str) -> str:
        if text in GREEK.values():
            return text
        safe = name_in_formula(ascii(text)[1:-1].replace("\\", ""))  # pdflatex has no other letters here
        return safe if len(safe) < 2 or safe.isdigit() else rf"\mathrm{{{safe}}}"

    below = ",".join(filter(None, (word(suffix), indices)))
    return word(base) + mark + (f"_{{{below}}}" if len(below) > 1 else f"_{below}" * bool(below))


@dataclass(frozen=True)
class Writer:
    derived: Derived
    reading: TracedFunction
    show: Printer
    exact: Derived  # differs from `derived` where the steps follow the textbook's case

    @property
    def with_kernel(self) -> "Writer":
        return replace(self, show=replace(self.show, kernel=True))

    @cached_property
    def names(self) -> frozenset[str]:
        """Those that a new symbol on the page must not have."""
        found = (
            *self.derived.lagrangian.problem.symbols,
            *self.derived.dual.eliminated,
            *self.derived.dual.multipliers,
        )
        return self.reading.taken | {symbol.name for symbol in found}

    def inline(self, item: Poly | Symbol) -> str:
        return f"${self.show(Poly.of(item))}$"

    def whole(self, symbol: Symbol) -> str:
        """A vector of features is named without its index."""
        return f"${self.show.name(symbol.name)}$" if symbol.axes == "k" else self.inline(symbol)

    def words(self, text: str) -> str:
        """Words inside a formula."""
        return rf"\text{{{text}}}" if self.show.latex else text

    def for_all(self, axes: str) -> str:
        return ",  ".join(
            f"{SETS[kind].letters[0]} = 1, …, {self.show.name(SIZES[kind].name)}"
            for kind in (axes.replace("k", "") if has_rows(axes) else axes)
        )

    def relation(self, left: Poly, sign: str, right: Poly) -> str:
        show = self.show if sign == "=" else self.show.by_coordinate
        show = replace(show, taken=show.taken + "".join(show.letters[i] for i in {*left.free, *right.free}))
        ending = show(right)
        return f"{show(left)} {sign} {ending.replace(BREAK, '') if len(right.terms) < 3 else ending}"

    def constraint(self, constraint: Constraint) -> str:
        is_primal = constraint.poly.having("variable")
        left, sign, right = (sides if is_primal else solved_sides)(constraint)
        text, printed = self.relation(left, sign, right), right - left if sign == "≥" else left - right
        self.show.lines.append(Rearranged(text, printed, constraint.poly, equality=constraint.equality))
        return text

    def statements(self, constraints: Iterable[Constraint]) -> list[tuple[str, str]]:
        """Each with the range of its index. Two bounds on one quantity share a line."""
        constraints, found = list(constraints), []
        while constraints:
            first = constraints.pop(0)
            text, axes = self.constraint(first), first.poly.axes
            if not first.equality and not first.poly.having("variable"):
                middle, sign, end = solved_sides(first)
                for other in constraints:
                    if solved_sides(other)[:2] == (middle, "≤" if sign == "≥" else "≥"):
                        low, high = (end, solved_sides(other)[2])[:: 1 if sign == "≥" else -1]
                        text = f"{self.show(low)} ≤ {self.relation(middle, '≤', high)}"
                        self.constraint(other)  # so that it is checked too
                        constraints.remove(other)
                        break
            found.append((text, self.for_all(axes.replace("k", "") if first.equality else axes)))
        return found

    def problem(self, problem: Problem) -> list[Row]:
        constraints = list(problem.constraints)
        if not problem.having("variable"):
            order = [*self.derived.dual.multipliers]
            constraints.sort(
                key=lambda c: (
                    not c.poly.free,
                    not c.equality and not c.bound,
                    min(order.index(s) for s in c.unknowns) if c.unknowns else 0,
                )
            )
        rows = [Row("minimise" if problem.minimises else "maximise", self.show(problem.objective), "", True)]
        for at, (text, note) in enumerate(self.statements(constraints)):
            rows.append(Row("" if at else "subject to", text + f",   {note}" * bool(note), "", True))
        return rows


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def coefficients(vector: Poly) -> Poly | None:
    """The c_i of a vector that is Σ c_i x_i."""
    weights = vector.derivative(POINTS)
    return weights if vector.axes in ("k", "k" + CLASSES) and (weights * POINTS).sum("i0") == vector else None


def double_sum_of(weights: Poly) -> Poly:
    """Σ Σ c_i c_j ⟨x_i, x_j⟩."""
    pair = weights * weights.renamed({"i0": "i1"}) * Poly.term([Factor(inner(POINTS, POINTS), ("i0", "i1"))])
    return pair.sum("i0", "i1")


def in_inner_products(poly: Poly, short: Callable[[Poly], Poly]) -> Poly:
    """‖Σ c_i x_i‖² as the double sum of c_i c_j ⟨x_i, x_j⟩, where `short` writes c_i as one term."""

    def double_sum(symbol: Symbol) -> Poly | None:
        weights = coefficients(symbol.args[0])
        return None if weights is None else double_sum_of(short(weights))

    def root(symbol: Symbol) -> Poly | None:
        found = double_sum(symbol) if (symbol.role, symbol.name, symbol.over) == ("norm", "2", "k") else None
        return found and power(found, Fraction(1, 2))

    terms = []
    for monomial, value in contracted(poly).map(root).terms.items():
        squares = [
            f for f in monomial if f.symbol.role == "square" and f.indices[:1] == ("K0",) and f.power == 1
        ]
        found = double_sum(squares[0].symbol) if squares else None
        rest = (f for f in monomial if not found or f != squares[0])
        if found and squares[0].indices[1:]:  # one vector for each class
            own = {squares[0].indices[1]: f"{CLASSES}_"}
            product = Poly.term((f.renamed(own) for f in rest), value) * found.renamed(
                {f"{CLASSES}0": f"{CLASSES}_"}
            )
            terms.append(product.sum(f"{CLASSES}_"))
        else:
            terms.append(Poly.term(rest, value) * (found or 1))
    return sum_of(terms)


def _degree(symbol: Symbol) -> int:
    if symbol.is_data or symbol.is_atomic:
        return int(not symbol.is_data)
    inner = max((_total_degree(m) for arg in symbol.args for m in arg.terms), default=len(symbol.parts))
    return inner * (2 if symbol.role == "square" else 1)


def _total_degree(monomial: Monomial) -> int:
    return sum(_degree(factor.symbol) * abs(int(factor.power)) for factor in monomial)


def _rank(term: Poly) -> tuple:
    """Data, then w, b and ξ; in a dual, the linear terms, then ‖v‖², then the other squares."""
    (monomial,) = term.terms
    unknowns = term.having("variable") or term.having("multiplier")
    kind = min((3 if s.axes == "ik" else axes_rank(s.axes) for s in unknowns), default=-1)
    names = sorted(symbol.name for symbol in unknowns)
    if term.is_data:
        return 0, not term.free, bool(monomial), term.lead < 0, term.key
    if term.having("variable"):
        is_loss = any(
            has_rows(f.symbol.over + f.symbol.axes * bool(summed_in((f,)))) and not f.symbol.is_data
            for f in monomial
        )
        return 2, is_loss, kind, "b" not in names, names, term.key
    has_features = any("k" in symbol.axes for symbol in term.symbols)
    return 1, _total_degree(monomial), not has_features, names, term.lead < 0, term.key


def in_order(poly: Poly) -> list[Poly]:
    terms = sorted(poly.each(), key=_rank)
    # A sum begins with a plus sign if it can.
    return sorted(terms, key=lambda term: term.lead < 0) if terms and terms[0].lead < 0 else terms


def leading_sign(poly: Poly) -> int:
    terms = sorted(poly.each(), key=_rank)
    return -1 if terms and terms[0].lead < 0 else 1


def as_one_term(poly: Poly) -> Poly:
    """As a single term, so that a product with it is not multiplied out."""
    common, rest = content(factored(folded(poly)))
    sign = leading_sign(rest)
    return common * sign * group(rest * sign) if len(rest.terms) > 1 else common * rest


def with_factor_out(poly: Poly) -> Poly:
    """(α + β)/(2C), where every term has the same factor."""
    return poly if content(factored(folded(poly)))[0].number in (1, -1) else as_one_term(poly)


@lru_cache(maxsize=1000)
def folded(poly: Poly) -> Poly:
    """With what the algebra multiplied out put together again: sums over one class, z̄, z_i − z̄ and γ − μ."""
    if POSITIVES in poly.symbols and poly != NEGATIVES.args[0]:
        rest = NEGATIVES.args[0]
        others = {group(rest * sign).symbols[0]: Poly.of(NEGATIVES) * sign for sign in (1, -1)}
        poly = sum_of(
            term.substitute({f.symbol: others[f.symbol] for f in term.monomial if f.symbol in others})
            for term in poly.each()
        )
    for rule in (_over_one_class, _centred, _with_a_mean, _with_one_factor, _of_a_pair):
        while found := next((pair for term in poly.each() for pair in rule(term, poly)), None):
            poly = poly - found[0] + found[1]
    # α_i + (z_i − z̄) needs no brackets.
    return sum_of(
        unbracketed(term) if lone_symbol(term) and term.having("mean") and len(poly.terms) > 1 else term
        for term in poly.each()
    )


# Each rule gives terms of the polynomial that begin with `term`, and the one term that they add up to.
_Folds = Iterator[tuple[Poly, Poly]]


def _over_one_class(term: Poly, poly: Poly) -> _Folds:
    """Σ f_i + Σ y_i f_i is twice the sum over the positive class, and γ + γ y_i is 2γ [y_i = +1]."""
    for label in (f for f in term.monomial if f.symbol == LABEL and (summed_in((f,)) or not term.is_data)):
        rest = tuple(f for f in term.monomial if f != label)
        other = Poly.term(rest, term.lead, summed_in(term.monomial))
        for sign, members in _MEMBERS.items():
            if poly.terms.get(other.monomial) == other.lead * sign:
                yield (
                    term + other * sign,
                    Poly.term((*rest, label._replace(symbol=members)), 2 * sign * term.lead),
                )


def _size(members: Symbol | None = None) -> Symbol:
    return SIZES["i"] if members is None else POSITIVES if members == _MEMBERS[1] else NEGATIVES


def _summed(averaged: Symbol, members: Symbol | None = None) -> Poly:
    return (Poly.of(averaged) * (members or 1)).sum("i0")


def _means(term: Poly) -> Iterator[tuple[Poly, Factor, Poly]]:
    """Each way to write it as a product with a mean: the other factors, what is averaged, and the mean."""
    monomial = term.monomial
    for factor in sorted(monomial, key=lambda f: len(f.indices)):
        if not (
            factor.symbol.is_atomic
            and factor.power == 1
            and factor.indices[:1]
            and factor.indices[0][0] == "I"
            and factor.symbol.axes in ("i", "ik")
            and not factor.symbol.source
        ):
            continue
        beside = [f for f in monomial if factor.indices[0] in f.indices and f != factor]
        if [f.symbol.role for f in beside] not in ([], ["class"]):
            continue
        parts = (factor.symbol, *(f.symbol for f in beside))
        size = _size(*parts[1:])
        if any(f.symbol == size and f.power < 0 for f in monomial):
            value = _summed(*parts) * power(Poly.of(size), -1)
            mean = Symbol("", "mean", value.axes, args=(value,), parts=parts)
            opened = {index: "k_" for index in factor.indices if index[0] == "K"}  # until `_times` closes it
            rest = (f.renamed(opened) for f in monomial if f not in (factor, *beside))
            yield Poly.term((*rest, Factor(size, ())), term.lead), factor.renamed(opened), Poly.of(mean)


def _times(rest: Poly, factor: Factor) -> Poly:
    """The factor joins the product under its sums."""
    return Poly.term((f.renamed({"k_": "K_"}) for f in (*rest.monomial, factor)), rest.lead)


def _centred(term: Poly, poly: Poly) -> _Folds:
    """Σ z_i f_i − z̄ Σ f_i is Σ (z_i − z̄) f_i."""
    for rest, averaged, mean in _means(term):
        for index in (i for i in (*indices_of(rest.monomial), *poly.free) if kind_of(i) == "i"):
            entry = Factor(averaged.symbol, (index, *averaged.indices[1:]))
            other = -_times(rest, entry)
            if poly.terms.get(other.monomial) == other.lead and rest.monomial:
                centred = group(-mean + averaged.symbol).symbols[0]
                yield term + other, -_times(rest, entry._replace(symbol=centred))


def _with_a_mean(term: Poly, poly: Poly) -> _Folds:
    """A mean of unknowns that stands by itself, as in (C/m) Σ ξ_i, stays a sum."""
    for rest, averaged, mean in _means(term):
        if averaged.symbol.is_data or "i" in poly.axes or summed_in(rest.monomial):
            yield term, _times(rest, Factor(mean.symbols[0], averaged.indices[1:]))


def _with_one_factor(term: Poly, poly: Poly) -> _Folds:
    """γ f − μ f is (γ − μ) f, if f is more than one symbol."""
    for first in (
        f for f in term.monomial if f.symbol.role == "multiplier" and not f.indices and f.power == 1
    ):
        rest = Poly.term((f for f in term.monomial if f != first), term.lead)
        for second in poly.having("multiplier") if len(rest.monomial) > 1 and term.lead > 0 else ():
            other = -rest * second
            if not second.axes and poly.terms.get(other.monomial) == other.lead:
                yield term + other, rest * group(Poly.of(first.symbol) - second)


def _of_a_pair(term: Poly, poly: Poly) -> _Folds:
    """f x_a(p) − f x_b(p) is f (x_a(p) − x_b(p))."""
    for first in (f for f in term.monomial if f.symbol.source and f.symbol.are_points and f.power == 1):
        rest = tuple(f for f in term.monomial if f != first)
        for second in poly.symbols if rest and term.lead > 0 else ():
            if (second.source, second.axes) == (first.symbol.source, first.symbol.axes):
                other = Poly.term((*rest, first._replace(symbol=second)), -term.lead)
                if poly.terms.get(other.monomial) == other.lead:
                    pair = (Poly.of(first.symbol) - second, Poly.of(second) - first.symbol)
                    sign = 1 if first.symbol.via < second.via else -1
                    difference = first._replace(symbol=group(pair[sign < 0]).symbols[0])
                    yield term + other, Poly.term((*rest, difference), term.lead * sign)


@lru_cache(maxsize=1000)
def factored(poly: Poly) -> Poly:
    """With common factors taken out: C(1 − τ), y_i(⟨w, x_i⟩ + b) and Σ (α_i − α*_i) x_i."""
    labels = (
        f for m in poly.terms for f in m if (f.symbol.source or f.symbol) == LABEL and f.indices[0][1:] == "0"
    )
    label = next((f for f in labels if not summed_in((f,))), None)
    labelled = Poly(term for term in poly.terms.items() if label in term[0])
    if len(labelled.terms) > 1 and not labelled.is_data and len(collect(labelled, is_scalar_data)) > 1:
        common, rest = content(labelled)
        sign = leading_sign(rest)
        return factored(poly - labelled) + common * sign * group(rest * sign)
    terms = ZERO
    for monomial, coefficient in collect(poly, is_scalar_data).items():
        common, rest = content(coefficient)
        if len(rest.terms) > 1 and (monomial or any(common.terms)):
            sign = leading_sign(rest)
            coefficient = common * sign * group(rest * sign)
        terms += coefficient * Poly([(monomial, 1)])
    return _under_one_sum(terms)


def _under_one_sum(poly: Poly) -> Poly:
    alike: dict[object, list[Poly]] = {}
    for term in poly.each():
        (monomial,) = term.terms
        unknown = [factor for factor in monomial if not factor.symbol.is_data]
        over = (*summed_in(monomial),)
        joins = len(over) == len(unknown) == 1 and unknown[0].indices == over and has_rows(kind_of(over[0]))
        data = tuple(factor for factor in monomial if factor.symbol.is_data)
        alike.setdefault((data, over, abs(term.lead), unknown[0].power) if joins else term, []).append(term)
    results = []
    for terms in alike.values():
        if len(terms) == 1:
            results.append(terms[0])
            continue
        (index,) = summed_in(terms[0].monomial)
        own = f"{kind_of(index)}_"
        opened = sum_of(
            Poly.term((f.renamed({index: own}) for f in m), v) for m, v in sum_of(terms).terms.items()
        )
        common, rest = content(opened)
        sign = leading_sign(rest)
        results.append((common * sign * group(rest * sign)).sum(own))
    return sum_of(results)


def components(monomial: Monomial) -> list[Monomial]:
    """The factors in sets that share no summed index."""
    found: list[Monomial] = []
    for factor in monomial:
        joined = [part for part in found if {*summed_in(part)} & {*factor.indices}]
        found = [part for part in found if part not in joined] + [
            (*(f for part in joined for f in part), factor)
        ]
    return found


def factor_order(factor: Factor) -> tuple:
    """α_i y_i x_i, and u_i ξ_i."""
    symbol = factor.symbol
    has_features = any(kind_of(index) == "k" for index in factor.indices) or symbol.role == "inner"
    place = (
        1
        if symbol.role == "multiplier"
        else 2
        if (symbol.source or symbol) == LABEL
        else 0
        if symbol.is_data
        else 3
    )
    if symbol.role == "group":
        place = 3 if symbol.is_data or symbol.args[0].having("variable") else 1
    if symbol.role == "variable" or symbol.loss:
        place = 4
    return (
        bool(factor.indices),
        has_features,
        place,
        symbol.name in ("m", "d"),
        symbol.name.lower(),
        factor.indices,
    )


def sides(constraint: Constraint) -> tuple[Poly, str, Poly]:
    """A primal constraint as it was written, with w on the left."""

    def weight(poly: Poly) -> int:
        return max((2 if "k" in symbol.axes else 1 for symbol in poly.having("variable")), default=0)

    def is_labelled(poly: Poly) -> bool:
        own = (f for term in poly.each() if not term.is_data for f in term.monomial)
        return LABEL in poly.symbols or any(map(_is_own_class, own))

    if constraint.bound and not constraint.right:
        return solved_sides(constraint)
    if weight(constraint.right) > weight(constraint.left) or (
        weight(constraint.right) == weight(constraint.left) == 2 and is_labelled(constraint.right)
    ):
        return constraint.right, "=" if constraint.equality else "≥", constraint.left
    return constraint.left, "=" if constraint.equality else "≤", constraint.right


def solved_sides(constraint: Constraint) -> tuple[Poly, str, Poly]:
    """A dual constraint with its multipliers on the left and its data on the right."""
    if (bound := constraint.bound) is not None:
        return Poly.of(bound.symbol), "=" if constraint.equality else "≥≤"[bound.is_upper], bound.value
    poly = constraint.poly
    left = poly.select(lambda term: not term.is_data)
    positive = left.select(lambda term: term.lead > 0)
    if poly == left and ZERO != positive != left and (poly.free or not constraint.equality):
        return positive, "=" if constraint.equality else "≤", positive - left
    sign = leading_sign(left)
    common = content(left)[0].number
    scale = ONE * (sign / abs(common) if common else sign)
    return left * scale, "=" if constraint.equality else "≤" if sign > 0 else "≥", (left - poly) * scale

"""Formulas as a person would write them, in Unicode text or in LaTeX.

A `Printer` writes a polynomial, and a `ProblemWriter` the constraints and problems of one derivation. A
`Writer` also knows the function that was read. The order and the brackets depend on the formula, and not on
how it was spelled.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import prod

from svmqp.document import BREAK, GREEK, Row, name_in_formula
from svmqp.duality.algebra import (
    FEATURE,
    FEATURE_K,
    POINTS,
    POSITIVES,
    SETS,
    SIZES,
    Factor,
    Monomial,
    Poly,
    Symbol,
    as_piecewise,
    has_rows,
    kind_of,
    lone_symbol,
    opened,
    sum_of,
    summed_in,
    sums_over,
)
from svmqp.duality.arrangement import (
    MEMBERS,
    NEGATIVES,
    components,
    factor_order,
    factored,
    folded,
    in_order,
    is_own_class,
    sides,
    size_of_class,
    solved_sides,
    summed,
    with_factor_out,
)
from svmqp.duality.derived import Derived
from svmqp.duality.lines import Line, Rearranged
from svmqp.duality.problem import Constraint, Problem, spoken
from svmqp.duality.reading.function import TracedFunction
from svmqp.optimality.losses import PIECEWISE

_FIRST_LETTERS = {f"{kind}0": item.letters[0] for kind, item in SETS.items()} | {FEATURE_K: ""}
_VULGAR = {Fraction(1, 2): "½", Fraction(1, 4): "¼"}
_MARKS = {"star": ("*", "^*"), "prime": ("′", "'")}
_CLASSES = {"pos": "+", "plus": "+", "neg": "-", "minus": "-"}
_BAR = "\N{COMBINING MACRON}"


@dataclass(frozen=True)
class Printer:
    """`letters` names the indices in scope. The letter of a feature is "" where a whole vector is meant."""

    latex: bool
    kernel: bool = False
    letters: dict[str, str] = field(default_factory=_FIRST_LETTERS.copy)
    taken: str = ""
    lines: list[Line] = field(default_factory=list, compare=False)  # what it has asserted so far
    means: dict[Symbol, bool] = field(default_factory=dict, compare=False)  # met so far, and if defined
    named: dict[Poly, Symbol] = field(default_factory=dict, compare=False)  # long coefficients of the points

    def __call__(self, *pieces: Poly, arrange: Callable[[Poly], Poly] | None = None) -> str:
        """Their sum, with no term of one piece joined to a term of another.

        It asserts that the terms which it writes, after every rearrangement, add up to what it was given.
        """
        inner = replace(self, taken=self.taken + "".join(self.letters[i] for p in pieces for i in p.free))
        arranged = map(arrange, pieces) if arrange else pieces
        terms = [term for piece in arranged for term in in_order(factored(folded(piece)))]
        signed = [
            ("−" if term.lead < 0 else "+", inner._term(term.monomial, abs(term.lead))) for term in terms
        ]
        if terms and (alone := lone_symbol(terms[0])) and alone.loss:
            signed[0] = "+", inner._inside(terms[0].monomial[0]).formula(alone, bare=True)
        text = "".join(f"{BREAK} {sign} {body}" for sign, body in signed)
        text = (text[2].strip("+") + text[4:]) if text else "0"
        written = (
            prod(map(Poly.term, components(term.monomial)), start=Poly.of(term.lead)) for term in terms
        )
        self.lines.append(Line(text, sum_of(written), sum_of(pieces)))
        return text

    def equal(self, meant: Poly, *pieces: Poly, given: Mapping[Symbol, Poly] | None = None) -> str:
        """The sum of the pieces, which is asserted to be `meant`."""
        self.lines.append(Line(text := self(*pieces), sum_of(pieces), meant, given or {}))
        return text

    @property
    def by_coordinate(self) -> "Printer":
        return replace(self, letters=self.letters | {FEATURE_K: "k"})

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
        sums = [part for part in parts if any(kind_of(index) != FEATURE for index in summed_in(part))]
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
        indices = sorted(index for index in summed_in(part) if kind_of(index) != FEATURE)
        # The sum of δ_y(i),r f_r over the classes is f_y(i).
        own = {f.indices[1]: f for f in part if is_own_class(f) and f.indices[1] in indices and len(part) > 1}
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
        features = [index for index in summed_in(tuple(factors)) if sums_over(index, FEATURE)]
        words = [self._factor(f) for f in factors if not {*f.indices} & {*features}]
        for index in features:
            vectors = sorted(
                (f for f in factors if index in f.indices), key=lambda f: f.symbol.role != "variable"
            )
            whole = replace(self, letters=self.letters | {index: ""})
            bare = [whole._bare(f) for f in vectors]
            # σ_k γ_k has no form as a vector.
            is_entrywise = any(
                sum(kind_of(i) == FEATURE and i[0].islower() for g in m for i in g.indices) > 1
                for f in vectors
                for arg in f.symbol.args
                for m in arg.terms
            )
            powers = [(f.power, f.symbol.role == "square") for f in vectors]
            if not is_entrywise and powers in ([(2, False)], [(1, True)]):
                words.append(self.enclosed(bare[0], "‖‖") + "²")
            elif not is_entrywise and powers == [(1, False)] * 2:
                words.append(self.enclosed(", ".join(bare), "⟨⟩"))
            else:
                inner = self._binding([index])
                inner = replace(inner, letters=inner.letters | {opened(FEATURE): inner.letters[index]})
                entries = inner._quotient([f.renamed({index: opened(FEATURE)}) for f in vectors], Fraction(1))
                words.append(f"{inner._sigma(index)} {entries}")
        return words

    def _inside(self, factor: Factor) -> "Printer":
        letters = dict(zip(factor.symbol.indices, (self.letters[i] for i in factor.indices), strict=True))
        return replace(self, letters={FEATURE_K: ""} | letters)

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
            return rf"\sqrt{{{body}}}" if self.latex else f"√{body}" if body.isdigit() else f"√({body})"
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
                self._entry(s, ["" if kind == FEATURE else next(points) for kind in s.axes])
                for s in symbol.parts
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
        entries = symbol.over != FEATURE and symbol.role == "norm" and not lone_symbol(symbol.args[0])
        inner = inner._binding([over]) if entries else inner
        name, own = as_piecewise(symbol)
        args = [
            inner(a, arrange=with_factor_out if symbol.role == "max" else None) for a in own or symbol.args
        ]
        if entries:
            args = [f"{self.enclosed(args[0])}_{inner.letters[over]}"]
        if symbol.role == "square" and lone_symbol(symbol.args[0]):
            return args[0].replace(BREAK, "")
        if symbol.role == "norm":
            order = {"1": "₁", "2": "", "inf": "_∞"}.get(symbol.name, f"_{{{symbol.name}}}")
            return self.enclosed(args[0], "‖‖") + order
        if symbol.role == "largest":
            return f"{chr(92) * self.latex}max_{inner.letters[over]} {self.enclosed(args[0])}"
        if symbol.role == "log_sum_exp":
            return f"{self.word('log')} {inner._sigma(over)} {self.word('exp')}{self.enclosed(args[0])}"
        before, after = (PIECEWISE[name].written if name else "($x)").split("$x")
        word = self.word(before[:-1]) if len(before) > 2 else before[:-1]
        return word + self.enclosed(", ".join(args), before[-1] + after[0]) + after[1:]

    def formula(self, symbol: Symbol, bare: bool = False) -> str:
        """One from the table of losses, in brackets if it is a sum."""
        loss = symbol.loss
        assert loss is not None
        form = {
            "loss": loss.written,
            "slope": loss.written_slope,
            "conjugate": loss.written_conjugate,
            "argument": loss.written_argument,
        }[symbol.role]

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
        size = Factor(size_of_class(*symbol.parts[1:]), (), -1)
        return f"${name} = {self._term((*summed(*symbol.parts).monomial, size), Fraction(1))}$"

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


def _in_class(members: Symbol, letter: str) -> str:
    return f"y_{letter} = {'+' if members == MEMBERS[1] else '−'}1"


def _divides(factor: Factor) -> bool:
    """Whether it goes under the term's own line. A factor in a sum over the features stays in that sum."""
    return factor.power < 0 and not any(sums_over(index, FEATURE) for index in factor.indices)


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
class ProblemWriter:
    derived: Derived
    show: Printer

    def inline(self, item: Poly | Symbol) -> str:
        return f"${self.show(Poly.of(item))}$"

    def whole(self, symbol: Symbol) -> str:
        """A vector of features is named without its index."""
        return f"${self.show.name(symbol.name)}$" if symbol.axes == FEATURE else self.inline(symbol)

    def words(self, text: str) -> str:
        """Words inside a formula."""
        return rf"\text{{{text}}}" if self.show.latex else text

    def for_all(self, axes: str) -> str:
        return ",  ".join(
            f"{SETS[kind].letters[0]} = 1, …, {self.show.name(SIZES[kind].name)}"
            for kind in (axes.replace(FEATURE, "") if has_rows(axes) else axes)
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
                middle, sign, _ = solved_sides(first)
                for other in constraints:
                    if solved_sides(other)[:2] == (middle, "≤" if sign == "≥" else "≥"):
                        below, above = (first, other)[:: 1 if sign == "≥" else -1]
                        low, high = solved_sides(below)[2], solved_sides(above)[2]
                        text = f"{self.show(low)} ≤ {self.relation(middle, '≤', high)}"
                        self.show.lines.append(Rearranged(text, low - middle, below.poly))
                        self.show.lines.append(Rearranged(text, middle - high, above.poly))
                        constraints.remove(other)
                        break
            found.append((text, self.for_all(axes.replace(FEATURE, "") if first.equality else axes)))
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


@dataclass(frozen=True)
class Writer(ProblemWriter):
    reading: TracedFunction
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


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last

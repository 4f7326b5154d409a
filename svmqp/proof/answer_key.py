"""A proof as an answer key: the problem, the data, the optimum and the KKT conditions point by point.

Each exact shape makes the key that speaks its notation: a `TextbookKey` or a `ShapeKey`.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN
from fractions import Fraction
from typing import TYPE_CHECKING

from flint import fmpq

from svmqp.data.arrays import Label
from svmqp.document import GREEK, Block, Formula, Heading, Table, aligned, as_markdown, verbatim
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial, Precomputed
from svmqp.optimality.families import Family, Form
from svmqp.optimality.program import NO_GROUP
from svmqp.proof.exact_dual import ExactDual, Optimum
from svmqp.proof.exact_gram import RationalMatrix
from svmqp.proof.rationals import ZERO, as_fraction, decimal_text, dot, rational

if TYPE_CHECKING:
    from svmqp.proof.proof import Proof

_MOST_COORDINATES, _MOST_TERMS = 12, 4
_LONGEST_FRACTION, _LINE = 25, 60  # characters
_NORM = r"\tfrac12 \lVert w \rVert^2"


@dataclass(frozen=True)
class Wording:
    """In the formulas, <x> is a point in feature space. <+xi> and <-xi> are there only if there is slack."""

    objective: str
    constraint: str
    dual: str
    balance: str  # the left side of the dual's equality
    direction: str
    offset: str
    weight: str  # a point's coefficient in the direction
    level: str  # what the constraint measures
    room: str  # by how much the constraint holds
    places: tuple[str, str, str]  # a point with room, with none, and one that needs slack
    definition: str = ""


_WORDING = {
    Family.CLASSIFIER: Wording(
        objective=_NORM,
        constraint=r"y_i f(x_i) \ge 1<-xi>",
        dual=r"\sum_i \alpha_i - \tfrac12 \sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}",
        balance=r"\sum_i \alpha_i y_i",
        direction="w",
        offset="b",
        weight=r"\alpha_i y_i",
        level="y_i f(x_i)",
        room="y_i f(x_i) - 1<+xi>",
        places=("beyond the margin", "on the margin", "violates the margin"),
        definition=r"f(x_i) = \langle w, <x> \rangle + b",
    ),
    Family.ONE_CLASS: Wording(
        objective=rf"{_NORM} - \rho",
        constraint=r"\langle w, <x> \rangle \ge \rho<-xi>",
        dual=r"-\tfrac12 \sum_{i,j} \alpha_i \alpha_j K_{ij}",
        balance=r"\sum_i \alpha_i",
        direction="w",
        offset=r"\rho",
        weight=r"\alpha_i",
        level=r"\langle w, <x> \rangle",
        room=r"\langle w, <x> \rangle - \rho<+xi>",
        places=("normal", "on the boundary", "anomaly"),
    ),
    Family.SPHERE: Wording(
        objective="R^2",
        constraint=r"\lVert <x> - c \rVert^2 \le R^2<+xi>",
        dual=r"\sum_i \alpha_i K_{ii} - \sum_{i,j} \alpha_i \alpha_j K_{ij}",
        balance=r"\sum_i \alpha_i",
        direction="c",
        offset="R^2",
        weight=r"\alpha_i",
        level=r"\lVert <x> - c \rVert^2",
        room=r"R^2<+xi> - \lVert <x> - c \rVert^2",
        places=("inside", "on the sphere", "outside"),
    ),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class AnswerKey(ABC):
    """What a key shows beside the proof's results. It covers the points of positive weight, `rows`."""

    form: Form
    kernel: Kernel
    classes: tuple[Label, ...] | None
    standardized: bool
    rows: list[int]
    table: RationalMatrix
    labels: list[fmpq] | None
    dual: ExactDual
    scale: fmpq  # the primal's value is scale × the shape's value + constant
    constant: fmpq
    kernel_constant: fmpq
    alpha_scale: fmpq
    optimum: Optimum | None  # None where there are only bounds
    offsets: list[fmpq]  # the chosen b_G
    substitution: str = ""  # what made the primal convex

    def document(self, proof: "Proof", most_points: float = math.inf) -> list[Block]:
        """With more than `most_points` points, the tables are left out."""
        blocks = [Heading("Problem", 3), *self.problem(proof), Heading("Data", 3), *self.data()]
        blocks += self.value(proof)
        if (optimum := self.optimum) is not None:
            blocks += self.variables(proof, optimum)
            blocks += [Heading("KKT conditions", 3), *self.conditions(optimum)]
        if len(self.rows) > most_points:
            left_out = f"The table of the points is in {verbatim('to_markdown()')}."
            blocks = [left_out if isinstance(block, Table) else block for block in blocks]
        if r"{\approx}" in as_markdown(blocks):
            blocks.append(r"A number after $\approx$ is rounded for printing. The proof uses all its digits.")
        if not proof.proved:
            warning = "This is the true optimum. The solution that was checked does not agree with it."
            blocks.insert(0, warning)
        return blocks

    @abstractmethod
    def problem(self, proof: "Proof") -> Iterator[Block]: ...

    @abstractmethod
    def data(self) -> Iterator[Block]: ...

    @abstractmethod
    def variables(self, proof: "Proof", optimum: Optimum) -> Iterator[Block]: ...

    @abstractmethod
    def conditions(self, optimum: Optimum) -> Iterator[Block]: ...

    @property
    def numbers(self) -> list[str]:
        return [str(row + 1) for row in self.rows]

    def kernel_definition(self) -> str:
        inner, features = r"\langle x_i, x_j \rangle", r"K_{ij} = \langle \varphi(x_i), \varphi(x_j) \rangle"
        match kernel := self.kernel:
            case Linear():
                return f"$K_{{ij}} = {inner}$"
            case Polynomial():
                gamma = "" if kernel.gamma == 1 else _number(rational(kernel.gamma))
                c = _number(rational(kernel.c))
                return rf"${features} = \left({gamma} {inner} + {c}\right)^{{{kernel.degree}}}$"
            case Gaussian():
                gamma = _number(rational(kernel.gamma))
                return rf"${features} = \exp\left(-{gamma} \lVert x_i - x_j \rVert^2\right)$"
        return "the given kernel matrix $K$"

    def points(self, more: dict[str, list[str]]) -> Iterator[Block]:
        if self.classes and self.classes != (-1, 1):
            negative, positive = map(verbatim, self.classes)
            yield f"The class {negative} has $y_i = -1$, and the class {positive} has $y_i = +1$."
        if self.standardized:
            yield "The points are standardised, and rounded to floats."
        table = self.table
        points = [
            f"${_vector([fmpq(cell, table.unit) for cell in row[: _MOST_COORDINATES + 1]])}$"
            for row in table.cells
        ]
        heading = "row $i$ of $K$" if isinstance(self.kernel, Precomputed) else "$x_i$"
        labels = {"$y_i$": _cells(self.labels)} if self.labels else {}
        yield Table({"$i$": self.numbers, heading: points, **labels, **more})

    def value(self, proof: "Proof") -> Iterator[Block]:
        if proof.lower is None or proof.upper is None:
            return
        yield Heading("Optimum", 3)
        if proof.objective is None:
            ends = _decimal(proof.lower, 17, ROUND_FLOOR), _decimal(proof.upper, 17, ROUND_CEILING)
            value = f"lies between ${ends[0]}$ and ${ends[1]}$"
        else:
            value = f"is ${_number(proof.objective)}$"
        yield f"The optimal value of {verbatim(proof.formulation)} {value}."
        if self.optimum is None:
            yield "The values of this kernel are not fractions, so the proof gives only these bounds."


class TextbookKey(AnswerKey):
    """In the textbook's notation for the family: w and b, c and R², or w and ρ."""

    @property
    def words(self) -> Wording:
        return _WORDING[self.form.family]

    @property
    def penalties(self) -> list[fmpq]:
        return [self.alpha_scale * u for u in self.dual.upper if u is not None]

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Linear)

    @property
    def collapsed(self) -> bool:
        return bool(self.alpha_scale < 1)

    def written(self, formula: str) -> str:
        formula = formula.replace("<x>", "x_i" if self.is_linear else r"\varphi(x_i)")
        return re.sub("<([+-])xi>", r" \1 \\xi_i" if self.penalties else "", formula)

    @property
    def objective(self) -> str:
        return self.words.objective + (r" + \sum_i u_i \xi_i" if self.penalties else "")

    def problem(self, proof: "Proof") -> Iterator[Block]:
        words, family = self.words, self.form.family
        constraints = [words.constraint, *[r"\xi_i \ge 0"] * bool(self.penalties)]
        constraints += [r"R^2 \ge 0"] * (bool(self.penalties) and family.collapses(0.0))
        dual, total = words.dual, _number(rational(family.balance))
        if self.collapsed:
            dual, total = dual.replace("- ", r"- \frac{1}{\sum_i u_i} "), r"\sum_i u_i"
        box = r"0 \le \alpha_i \le u_i" if self.penalties else r"\alpha_i \ge 0"
        subject_to, comma = r"&& \text{subject to} \quad", r", \quad "
        lines = [
            rf"\min \quad & {self.objective} {subject_to} {comma.join(constraints)}",
            rf"\max \quad & {dual} {subject_to} {box}{comma}{words.balance} = {total}",
        ]
        yield f"The primal and the dual problem of {verbatim(proof.formulation)} can be written"
        yield Formula(self.written(aligned(lines)))
        terms = [f"${self.written(words.definition)}$"] * bool(words.definition)
        yield f"with {' and '.join([*terms, self.kernel_definition()])}."
        if (form := self.form).is_width or form.value_scale != family.scale:
            own = r"the margin $2/\lVert w \rVert$" if form.is_width else "half of this one"
            yield f"As it is declared, it has the same solution, and its value is {own}."
        if self.collapsed:
            yield r"Here $\sum_i u_i < 1$, so the sphere shrinks to the weighted mean of the points."

    def data(self) -> Iterator[Block]:
        return self.points({"penalty $u_i$": _cells(self.penalties)} if self.penalties else {})

    def offset(self, optimum: Optimum, b: fmpq) -> fmpq:
        """The textbook's b, ρ or R², from the offset of the common shape."""
        return {"b": b, "rho": -b, "radius": optimum.norm_squared + 2 * b}[self.form.family.offset]

    def variables(self, proof: "Proof", optimum: Optimum) -> Iterator[Block]:
        words, family = self.words, self.form.family
        direction, (b,) = getattr(proof, family.direction), self.offsets
        offset = getattr(proof, family.interval.removesuffix("_interval"))
        values = [_equals(words.direction, _vector(direction))] if direction else []
        values.append(_equals(words.offset, _number(offset)))
        if proof.margin_squared:
            values.append(
                _equals(r"\text{margin}^2 = \frac{4}{\lVert w \rVert^2}", _number(proof.margin_squared))
            )
        if proof.rho is not None and proof.center:
            values.append(_equals(r"\rho = \tfrac12 (\lVert c \rVert^2 - R^2)", _number(proof.rho)))
        yield from _formulas(values)
        low, high = getattr(proof, family.interval)
        if low != high:
            left, right = "(" if low == -math.inf else "[", ")" if high == math.inf else "]"
            interval = rf"\left{left}{_number(low)}, {_number(high)}\right{right}"
            yield f"Every ${words.offset}$ in ${interval}$ is optimal. The table below uses the value shown."
        if self.standardized and optimum.w:
            yield "These are in the original coordinates. In the standardised ones:"
            own = _number(self.offset(optimum, b))
            yield from _formulas([_equals(words.direction, _vector(optimum.w)), _equals(words.offset, own)])

    def conditions(self, optimum: Optimum) -> Iterator[Block]:
        words, family = self.words, self.form.family
        dual, offset = self.dual, self.offset(optimum, self.offsets[0])
        alpha = [self.alpha_scale * abs(value) for value in optimum.beta]
        shortfalls = [family.scale * z for z in dual.shortfalls(optimum.scores, self.offsets)]
        slack = [max(z, ZERO) for z in shortfalls]
        bound = fmpq(1) if family.has_classes else offset
        levels = [bound + z if family.is_sphere else bound - z for z in shortfalls]
        yield "Stationarity:"
        balance = _number(self.alpha_scale * sum(optimum.beta, ZERO))
        yield from _formulas([self.expansion(optimum), _equals(words.balance, balance)])
        yield "Each point is feasible, and its products are 0. That is complementary slackness:"
        columns = {"$i$": self.numbers, r"$\alpha_i$": _cells(alpha), f"${words.level}$": _cells(levels)}
        products = [a * (xi - z) for a, xi, z in zip(alpha, slack, shortfalls, strict=True)]
        columns |= {r"$\xi_i$": _cells(slack)} if self.penalties else {}
        columns[rf"$\alpha_i ({words.room})$"] = _cells(products)
        if self.penalties:
            unpaid = zip(self.penalties, alpha, slack, strict=True)
            columns[r"$(u_i - \alpha_i) \xi_i$"] = _cells([(u - a) * xi for u, a, xi in unpaid])
        columns["position"] = [words.places[(z >= 0) + (z > 0)] for z in shortfalls]
        yield Table({self.written(heading): column for heading, column in columns.items()})
        yield "The primal and the dual value are equal, so both are optimal:"
        paid = dot(self.penalties, slack) if self.penalties else ZERO
        fixed = family.scale * (optimum.norm_squared / 2 + dot(dual.sums, self.offsets))
        parts = f" = {_number(fixed)} + {_number(paid)}" if self.penalties else ""
        value = _number(family.scale * self.alpha_scale * optimum.value)
        primal = _equals(self.objective + parts, _number(fixed + paid))
        yield from _formulas([primal, _equals(r"\text{dual value}", value)])

    def expansion(self, optimum: Optimum) -> str:
        mean = r"\frac{1}{\sum_i u_i} " * self.collapsed
        formula = self.written(rf"{self.words.direction} = {mean}\sum_i {self.words.weight} <x>")
        point = r"\, x_{{{}}}" if self.is_linear else r"\, \varphi(x_{{{}}})"
        terms = [
            ("- " if value < 0 else "+ ") + _number(abs(value)) + point.format(i)
            for i, value in zip(self.numbers, optimum.beta, strict=True)
            if value
        ]
        if 0 < len(terms) <= _MOST_TERMS and r"\approx" not in "".join(terms):
            formula += " = " + " ".join(terms).removeprefix("+ ")
        return _equals(formula, _vector(optimum.w)) if optimum.w else formula


@dataclass(frozen=True, eq=False, kw_only=True)
class ShapeKey(AnswerKey):
    """In the notation of the common shape, which any derived dual has."""

    @property
    def kernel_entry(self) -> str:
        entry = "K_{i(k),i(n)}"
        return f"({entry} + {_number(self.kernel_constant)})" if self.kernel_constant else entry

    @property
    def numbered(self) -> dict[str, list[str]]:
        points = [str(self.rows[point] + 1) for point in self.dual.points]
        return {"$k$": [str(k + 1) for k in range(len(points))], "$i(k)$": points}

    def members(self, group: int) -> str:
        return "k" if len(self.dual.members[group]) == len(self.dual) else f"G(k) = {group + 1}"

    def problem(self, proof: "Proof") -> Iterator[Block]:
        dual = self.dual
        value = r"\sum_k q_k \alpha_k - \tfrac12 \sum_{k,n} \alpha_k \alpha_n s_k s_n " + self.kernel_entry
        value += r" - \tfrac12 \sum_k d_k \alpha_k^2" * any(dual.diagonal_term)
        sums = [
            rf"\sum_{{{self.members(G)}}} s_k \alpha_k = {_number(total)}"
            for G, total in enumerate(dual.sums)
        ]
        constraints = r", \quad ".join([r"l_k \le \alpha_k \le u_k", *sums])
        if self.substitution:
            yield f"The primal is made convex with {self.substitution}. The dual is that of the convex form."
        yield rf"The dual of {verbatim(proof.formulation)} has multipliers $\alpha_k$. It can be written"
        yield Formula(aligned([rf"\max \quad & D = {value}", rf"\text{{subject to}} \quad & {constraints}"]))
        yield f"with {self.kernel_definition()}. The multiplier $k$ belongs to the point $i(k)$."
        if (self.scale, self.constant) != (1, 0):
            constant = f" {'-' if self.constant < 0 else '+'} {_number(abs(self.constant))}"
            whose = "convex form" if self.substitution else "primal"
            yield f"The {whose}'s value is ${_number(self.scale)} D{constant * bool(self.constant)}$."

    def data(self) -> Iterator[Block]:
        dual = self.dual
        columns = self.numbered | {"$s_k$": _cells(dual.signs), "$q_k$": _cells(dual.linear_term)}
        for name, ends, far in (("$l_k$", dual.lower, -math.inf), ("$u_k$", dual.upper, math.inf)):
            columns[name] = [f"${_number(far if end is None else end)}$" for end in ends]
        if any(dual.diagonal_term):
            columns["$d_k$"] = _cells(dual.diagonal_term)
        if len(set(dual.groups)) > 1:
            columns["$G(k)$"] = ["none" if group == NO_GROUP else str(group + 1) for group in dual.groups]
        yield from self.points({})
        yield "The multipliers of the dual:"
        yield Table(columns)

    def variables(self, proof: "Proof", optimum: Optimum) -> Iterator[Block]:
        if self.standardized:
            yield "The variables are in the standardised coordinates."
        equations = []
        for name, value in (proof.variables or {}).items():
            text = _number(value) if isinstance(value, Fraction) else _vector(value)
            if re.fullmatch("[A-Za-z]²?|rho|epsilon|delta", name):  # α and λ are the multipliers here
                equations.append(_equals(GREEK.get(name, name), text))
            else:
                yield f"{verbatim(name)} is ${text}$."
        yield from _formulas(equations) if equations else ()

    def conditions(self, optimum: Optimum) -> Iterator[Block]:
        dual = self.dual
        alpha = [sign * value for sign, value in zip(dual.signs, optimum.beta, strict=True)]
        shortfalls = dual.shortfalls(optimum.scores, self.offsets)
        slopes = [z - d * a for z, d, a in zip(shortfalls, dual.diagonal_term, alpha, strict=True)]
        formula = rf"g_k = q_k - s_k \left(\sum_n \alpha_n s_n {self.kernel_entry}"
        formula += (
            r" + \lambda_{G(k)}" * bool(dual.sums) + r"\right)" + r" - d_k \alpha_k" * any(dual.diagonal_term)
        )
        yield r"The derivative of the dual's Lagrangian along $\alpha_k$ is"
        yield Formula(formula)
        if dual.sums:
            offsets = (_equals(rf"\lambda_{G + 1}", _number(b)) for G, b in enumerate(self.offsets))
            values = ", ".join(f"${offset}$" for offset in offsets)
            yield rf"where $\lambda_G$ is the multiplier of equality number $G$: {values}."
        yield r"Optimality needs $\alpha_k = u_k$ where $g_k > 0$, and $\alpha_k = l_k$ where $g_k < 0$:"
        places = [
            _place(a, lower, upper) for a, lower, upper in zip(alpha, dual.lower, dual.upper, strict=True)
        ]
        yield Table(
            self.numbered | {r"$\alpha_k$": _cells(alpha), "$g_k$": _cells(slopes), "position": places}
        )
        yield f"So the dual has the optimal value ${_equals('D', _number(optimum.value))}$."


def _place(alpha: fmpq, lower: fmpq | None, upper: fmpq | None) -> str:
    return "at $l_k$" if alpha == lower else "at $u_k$" if alpha == upper else "between its bounds"


def _number(value: fmpq | Fraction | float) -> str:
    if isinstance(value, float):
        return r"\infty" if value > 0 else r"-\infty"
    exact = as_fraction(value) if isinstance(value, fmpq) else value
    if len(str(exact)) > _LONGEST_FRACTION:
        return rf"{{\approx}}{{{_decimal(exact, 7, ROUND_HALF_EVEN)}}}"
    above, below = exact.as_integer_ratio()
    return str(above) if below == 1 else rf"{'-' * (above < 0)}\frac{{{abs(above)}}}{{{below}}}"


def _vector(values: Sequence[fmpq | Fraction]) -> str:
    shown = [*map(_number, values[:_MOST_COORDINATES])]
    while _width(",".join(shown)) > _LINE * 3 // 4:
        shown.pop()
    shown += [r"\dots"] * (len(shown) < len(values))
    return shown[0] if len(shown) == 1 else rf"\left({', '.join(shown)}\right)"


def _cells(values: Sequence[fmpq | int]) -> list[str]:
    return [f"${_number(fmpq(value))}$" for value in values]


def _decimal(value: Fraction, digits: int, rounding: str) -> str:
    return re.sub(r"e\+?(.*)", r" \\cdot 10^{\1}", decimal_text(value, digits, rounding))


def _equals(left: str, right: str) -> str:
    return f"{left} = {right}".replace(r"= {\approx}", r"{\approx} ")


def _formulas(equations: Sequence[str]) -> Iterator[Block]:
    """Side by side if they are short, and otherwise one under the other."""
    joined = r", \qquad ".join(equations)
    yield from [Formula(joined)] if _width(joined) <= _LINE else map(Formula, equations)


def _width(formula: str) -> int:
    return len(re.sub(r"\\[a-zA-Z]+|[{}_^ ]", "", formula))

"""A proof as an answer key: the problem, the data, the optimum and the KKT conditions point by point."""

import math
import re
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR

from flint import fmpq

from svmqp.display.document import Block, Formula, Heading, Table, Verbatim, as_latex, as_markdown
from svmqp.display.key_numbers import MOST_COORDINATES, cells, decimal, equals, formulas, number, vector
from svmqp.display.key_wording import WORDING
from svmqp.errors import InputError
from svmqp.kernels import Gaussian, Linear, Polynomial, Precomputed
from svmqp.optimality.exact.optimum import Optimum
from svmqp.optimality.exact.proof import Proof, Working
from svmqp.optimality.exact.rationals import ZERO, dot, rational

_MOST_TERMS = 4


def key_latex(proof: Proof, *, standalone: bool) -> str:
    return as_latex(_answer_key(proof, math.inf), standalone=standalone)


def key_markdown(proof: Proof, *, most_points: float = math.inf) -> str:
    """With more than `most_points` points, the tables are left out."""
    return as_markdown(_answer_key(proof, most_points))


def _answer_key(proof: Proof, most_points: float) -> list[Block]:
    if proof.working is None:
        raise InputError(f"There is no answer key, because the optimum was not found. {proof.reason}")
    key = _Key(proof, proof.working)
    blocks = [*key.problem(), *key.data(), *key.optimum()]
    if len(proof.working.rows) > most_points:
        left_out = ["The table of the points is in ", Verbatim("to_markdown()"), "."]
        blocks = [left_out if isinstance(block, Table) else block for block in blocks]
    if r"{\approx}" in repr(blocks):
        blocks.append([r"A number after $\approx$ is rounded for printing. The proof uses all its digits."])
    if not proof.proved:
        blocks.insert(0, ["This is the true optimum. The solution that was checked does not agree with it."])
    return blocks


class _Key:
    def __init__(self, proof: Proof, working: Working) -> None:
        self.proof, self.working, self.words = proof, working, WORDING[working.form.family]
        self.prices = [working.alpha_scale * u for u in working.dual.upper if u is not None]
        self.numbers = [str(row + 1) for row in working.rows]
        self.is_linear, self.collapsed = isinstance(working.kernel, Linear), working.alpha_scale < 1

    def written(self, formula: str) -> str:
        formula = formula.replace("<x>", "x_i" if self.is_linear else r"\varphi(x_i)")
        return re.sub("<([+-])xi>", r" \1 \\xi_i" if self.prices else "", formula)

    @property
    def objective(self) -> str:
        return self.words.objective + (r" + \sum_i u_i \xi_i" if self.prices else "")

    def problem(self) -> Iterator[Block]:
        words, family = self.words, self.working.form.family
        constraints = [words.constraint, *[r"\xi_i \ge 0"] * bool(self.prices)]
        constraints += [r"R^2 \ge 0"] * (bool(self.prices) and family.collapses(0.0))
        dual, total = words.dual, number(rational(family.balance))
        if self.collapsed:
            dual, total = dual.replace("- ", r"- \frac{1}{\sum_i u_i} "), r"\sum_i u_i"
        box = r"0 \le \alpha_i \le u_i" if self.prices else r"\alpha_i \ge 0"
        subject_to, comma = r"&& \text{subject to} \quad", r", \quad "
        yield Heading("Problem")
        yield ["The primal and the dual problem of ", Verbatim(self.proof.formulation), " can be written"]
        yield Formula(
            self.written(
                rf"\begin{{aligned}} \min \quad & {self.objective} {subject_to} {comma.join(constraints)} \\"
                rf" \max \quad & {dual} {subject_to} {box}{comma}{words.balance} = {total} \end{{aligned}}"
            )
        )
        terms = [f"${self.written(words.definition)}$"] * bool(words.definition)
        yield [f"with {' and '.join([*terms, kernel_definition(self.working)])}."]
        if (form := self.working.form).is_width or form.value_scale != family.scale:
            own = r"the margin $2/\lVert w \rVert$" if form.is_width else "half of this one"
            yield [f"As it is declared, it has the same solution, and its value is {own}."]
        if self.collapsed:
            yield [r"Here $\sum_i u_i < 1$, so the sphere shrinks to the weighted mean of the points."]

    def data(self) -> Iterator[Block]:
        penalties = {"penalty $u_i$": cells(self.prices)} if self.prices else {}
        yield from data_section(self.working, penalties)

    def optimum(self) -> Iterator[Block]:
        yield from value_section(self.proof)
        if (optimum := self.working.optimum) is not None:
            yield from self.variables(optimum)
            yield from self.conditions(optimum)

    def offset(self, optimum: Optimum, b: fmpq) -> fmpq:
        """The textbook's b, ρ or R², from the offset of the common shape."""
        return {"b": b, "rho": -b, "radius": optimum.norm_squared + 2 * b}[self.working.form.family.offset]

    def variables(self, optimum: Optimum) -> Iterator[Block]:
        proof, words, family = self.proof, self.words, self.working.form.family
        direction, (b,) = getattr(proof, family.direction), self.working.offsets
        offset = getattr(proof, family.interval.removesuffix("_interval"))
        values = [equals(words.direction, vector(direction))] if direction else []
        values.append(equals(words.offset, number(offset)))
        if proof.margin_squared:
            values.append(
                equals(r"\text{margin}^2 = \frac{4}{\lVert w \rVert^2}", number(proof.margin_squared))
            )
        if proof.rho is not None and proof.center:
            values.append(equals(r"\rho = \tfrac12 (\lVert c \rVert^2 - R^2)", number(proof.rho)))
        yield from formulas(values)
        low, high = getattr(proof, family.interval)
        if low != high:
            left, right = "(" if low == -math.inf else "[", ")" if high == math.inf else "]"
            interval = rf"\left{left}{number(low)}, {number(high)}\right{right}"
            yield [
                f"Every ${words.offset}$ in ${interval}$ is optimal. The table below uses the value shown."
            ]
        if self.working.standardized and optimum.w:
            yield ["These are in the original coordinates. In the standardised ones:"]
            own = number(self.offset(optimum, b))
            yield from formulas([equals(words.direction, vector(optimum.w)), equals(words.offset, own)])

    def conditions(self, optimum: Optimum) -> Iterator[Block]:
        working, words, family = self.working, self.words, self.working.form.family
        dual, offset = working.dual, self.offset(optimum, working.offsets[0])
        alpha = [working.alpha_scale * abs(value) for value in optimum.beta]
        shortfalls = [family.scale * z for z in dual.shortfalls(optimum.scores, working.offsets)]
        slack = [max(z, ZERO) for z in shortfalls]
        bound = fmpq(1) if family.has_classes else offset
        levels = [bound + z if family.needs_diagonal else bound - z for z in shortfalls]
        yield Heading("KKT conditions")
        yield ["Stationarity:"]
        balance = number(working.alpha_scale * sum(optimum.beta, ZERO))
        yield from formulas([self.expansion(optimum), equals(words.balance, balance)])
        yield ["Each point is feasible, and its products are 0. That is complementary slackness:"]
        columns = {"$i$": self.numbers, r"$\alpha_i$": cells(alpha), f"${words.level}$": cells(levels)}
        products = [a * (xi - z) for a, xi, z in zip(alpha, slack, shortfalls, strict=True)]
        columns |= {r"$\xi_i$": cells(slack)} if self.prices else {}
        columns[rf"$\alpha_i ({words.room})$"] = cells(products)
        if self.prices:
            unpaid = zip(self.prices, alpha, slack, strict=True)
            columns[r"$(u_i - \alpha_i) \xi_i$"] = cells([(u - a) * xi for u, a, xi in unpaid])
        columns["position"] = [words.places[(z >= 0) + (z > 0)] for z in shortfalls]
        yield Table({self.written(heading): column for heading, column in columns.items()})
        yield ["The primal and the dual value are equal, so both are optimal:"]
        paid = dot(self.prices, slack) if self.prices else ZERO
        fixed = family.scale * (optimum.norm_squared / 2 + dot(dual.sums, working.offsets))
        parts = f" = {number(fixed)} + {number(paid)}" if self.prices else ""
        value = number(family.scale * working.alpha_scale * optimum.value)
        primal = equals(self.objective + parts, number(fixed + paid))
        yield from formulas([primal, equals(r"\text{dual value}", value)])

    def expansion(self, optimum: Optimum) -> str:
        mean = r"\frac{1}{\sum_i u_i} " * self.collapsed
        formula = self.written(rf"{self.words.direction} = {mean}\sum_i {self.words.weight} <x>")
        point = r"\, x_{{{}}}" if self.is_linear else r"\, \varphi(x_{{{}}})"
        terms = [
            ("- " if value < 0 else "+ ") + number(abs(value)) + point.format(i)
            for i, value in zip(self.numbers, optimum.beta, strict=True)
            if value
        ]
        if 0 < len(terms) <= _MOST_TERMS and r"\approx" not in "".join(terms):
            formula += " = " + " ".join(terms).removeprefix("+ ")
        return equals(formula, vector(optimum.w)) if optimum.w else formula


def kernel_definition(working: Working) -> str:
    inner, features = r"\langle x_i, x_j \rangle", r"K_{ij} = \langle \varphi(x_i), \varphi(x_j) \rangle"
    match kernel := working.kernel:
        case Linear():
            return f"$K_{{ij}} = {inner}$"
        case Polynomial():
            gamma, c = "" if kernel.gamma == 1 else number(rational(kernel.gamma)), number(rational(kernel.c))
            return rf"${features} = \left({gamma} {inner} + {c}\right)^{{{kernel.degree}}}$"
        case Gaussian():
            gamma = number(rational(kernel.gamma))
            return rf"${features} = \exp\left(-{gamma} \lVert x_i - x_j \rVert^2\right)$"
    return "the given kernel matrix $K$"


def data_section(working: Working, more: dict[str, list[str]]) -> Iterator[Block]:
    yield Heading("Data")
    if working.classes and working.classes != (-1, 1):
        negative, positive = (Verbatim(label) for label in working.classes)
        yield ["The class ", negative, " has $y_i = -1$, and the class ", positive, " has $y_i = +1$."]
    if working.standardized:
        yield ["The points are standardised, and rounded to floats."]
    table = working.table
    points = [
        f"${vector([fmpq(cell, table.unit) for cell in row[: MOST_COORDINATES + 1]])}$" for row in table.cells
    ]
    heading = "row $i$ of $K$" if isinstance(working.kernel, Precomputed) else "$x_i$"
    labels = {"$y_i$": cells(working.labels)} if working.labels else {}
    yield Table({"$i$": [str(row + 1) for row in working.rows], heading: points, **labels, **more})


def value_section(proof: Proof) -> Iterator[Block]:
    if proof.working is None or proof.lower is None or proof.upper is None:
        return
    yield Heading("Optimum")
    if proof.objective is None:
        ends = decimal(proof.lower, 17, ROUND_FLOOR), decimal(proof.upper, 17, ROUND_CEILING)
        value = f"lies between ${ends[0]}$ and ${ends[1]}$"
    else:
        value = f"is ${number(proof.objective)}$"
    yield ["The optimal value of ", Verbatim(proof.formulation), f" {value}."]
    if proof.working.optimum is None:
        yield ["The values of this kernel are not fractions, so the proof gives only these bounds."]

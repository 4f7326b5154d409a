"""The answer key of a course formulation, in the textbook's notation."""

import math
import re
from collections.abc import Iterator

from flint import fmpq

from svmqp.display.key.document import Block, Formula, Heading, Table, Verbatim
from svmqp.display.key.numbers import cells, equals, formulas, number, vector
from svmqp.display.key.sections import data_section, kernel_definition, value_section
from svmqp.display.key.wording import WORDING
from svmqp.kernels import Linear
from svmqp.proof.exact_dual import Optimum
from svmqp.proof.proof import Proof, Working
from svmqp.proof.rationals import ZERO, dot, rational

_MOST_TERMS = 4


class CourseKey:
    def __init__(self, proof: Proof, working: Working) -> None:
        self.proof, self.working, self.words = proof, working, WORDING[working.form.family]
        self.prices = [working.alpha_scale * u for u in working.dual.upper if u is not None]
        self.numbers = [str(row + 1) for row in working.rows]
        self.is_linear, self.collapsed = isinstance(working.kernel, Linear), working.alpha_scale < 1

    def blocks(self) -> list[Block]:
        return [*self.problem(), *self.data(), *self.optimum()]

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
        levels = [bound + z if family.is_sphere else bound - z for z in shortfalls]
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

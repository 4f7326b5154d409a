"""What all the steps share: problems, constraints and lists, in the reader's notation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

from svmqp.document import Row
from svmqp.duality.algebra import Poly, power, sum_of
from svmqp.duality.derived import Derived
from svmqp.duality.kernel import contracted, inner
from svmqp.duality.problem import Constraint, Problem
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.symbols import POINTS, Factor, Symbol
from svmqp.duality.writing.arranging import as_one_term, sides, solved_sides
from svmqp.duality.writing.formulas import Printer


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def coefficients(vector: Poly) -> Poly | None:
    """The c_i of a vector that is Σ c_i x_i."""
    weights = vector.derivative(POINTS)
    return weights if vector.axes == "k" and (weights * POINTS).sum("i0") == vector else None


def in_inner_products(poly: Poly) -> Poly:
    """‖Σ c_i x_i‖² as the double sum of c_i c_j ⟨x_i, x_j⟩."""

    def double_sum(symbol: Symbol) -> Poly | None:
        if (weights := coefficients(symbol.args[0])) is None:
            return None
        one = as_one_term(weights)
        pair = one * one.renamed({"i0": "i1"}) * Poly.term([Factor(inner(POINTS, POINTS), ("i0", "i1"))])
        return pair.sum("i0", "i1")

    def root(symbol: Symbol) -> Poly | None:
        found = double_sum(symbol) if (symbol.role, symbol.name, symbol.over) == ("norm", "2", "k") else None
        return found and power(found, Fraction(1, 2))

    terms = []
    for monomial, value in contracted(poly).map(root).terms.items():
        squares = [f for f in monomial if f.symbol.role == "square" and f.indices == ("K0",) and f.power == 1]
        found = double_sum(squares[0].symbol) if squares else None
        rest = (f for f in monomial if not found or f != squares[0])
        terms.append(Poly.term(rest, value) * (found or 1))
    return sum_of(terms)


@dataclass(frozen=True)
class Writer:
    derived: Derived
    reading: TracedFunction
    show: Printer

    @property
    def with_kernel(self) -> "Writer":
        return replace(self, show=replace(self.show, kernel=True))

    def inline(self, item: Poly | Symbol) -> str:
        return f"${self.show(Poly.of(item))}$"

    def whole(self, symbol: Symbol) -> str:
        """A vector of features is named without its index."""
        return f"${self.show.name(symbol.name)}$" if symbol.axes == "k" else self.inline(symbol)

    def words(self, text: str) -> str:
        """Words inside a formula."""
        return rf"\text{{{text}}}" if self.show.latex else text

    def for_all(self, axes: str) -> str:
        return "i = 1, …, m" if "i" in axes else "k = 1, …, d" if axes else ""

    def relation(self, left: Poly, sign: str, right: Poly) -> str:
        show = self.show if sign == "=" else self.show.by_coordinate
        return f"{show(left)} {sign} {show(right)}"

    def constraint(self, constraint: Constraint) -> str:
        is_primal = constraint.poly.having("variable")
        return self.relation(*(sides if is_primal else solved_sides)(constraint))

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
                        constraints.remove(other)
                        break
            found.append((text, self.for_all("" if first.equality and axes == "k" else axes)))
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

"""A dual on its way to the textbook's form."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction

from svmqp.duality.algebra import ZERO, Poly, sum_of
from svmqp.duality.functions import inverse, square
from svmqp.duality.lagrangian import Lagrangian, Stationary
from svmqp.duality.problem import Constraint, Problem
from svmqp.duality.symbols import Symbol


@dataclass(frozen=True)
class Dual:
    """Maximise linear − Σ slope²/(2 curvature), summed over the variables that occur in a square."""

    multipliers: tuple[Symbol, ...]
    linear: Poly
    squares: tuple[Stationary, ...]
    constraints: tuple[Constraint, ...]
    eliminated: dict[Symbol, Poly] = field(default_factory=dict)  # in terms of those that remain
    apart: frozenset[Symbol] = frozenset()  # variables whose (α + α*)² is written α² + α*²
    # Variables such as t, with what their equality's multiplier has gained: in a sphere it is t − ‖c‖².
    absorbed: tuple[tuple[Symbol | None, Poly], ...] = ()

    @staticmethod
    def of(lagrangian: Lagrangian) -> "Dual":
        constraints = (
            *(Constraint(ZERO, Poly.of(s), origin=s) for s in lagrangian.multipliers if s.sign),
            *(term.limit for term in lagrangian.norms),
            *(
                Constraint(item.slope, ZERO, True, item.variable)
                for item in lagrangian.stationary
                if item.slope and not item.curvature
            ),
        )
        squares = tuple(item for item in lagrangian.stationary if item.curvature)
        return Dual(tuple(lagrangian.multipliers), lagrangian.rest, squares, constraints)

    @property
    def parts(self) -> list[Poly]:
        """Every place where a multiplier can occur: the slopes first."""
        return [
            *(item.slope for item in self.squares),
            *(item.poly for item in self.constraints),
            *(item.curvature for item in self.squares),
            self.linear,
        ]

    def without(self, *constraints: Constraint) -> "Dual":
        return replace(self, constraints=tuple(item for item in self.constraints if item not in constraints))

    def subject_to(self, *constraints: Constraint) -> "Dual":
        return replace(self, constraints=(*self.constraints, *constraints))

    def map(self, change: Callable[[Poly], Poly]) -> "Dual":
        return replace(
            self,
            linear=change(self.linear),
            squares=tuple(Stationary(s.variable, change(s.curvature), change(s.slope)) for s in self.squares),
            constraints=tuple(item.map(change) for item in self.constraints),
        )

    def eliminating(self, values: dict[Symbol, Poly]) -> "Dual":
        eliminated = {symbol: value.substitute(values) for symbol, value in self.eliminated.items()} | values
        multipliers = tuple(symbol for symbol in self.multipliers if symbol not in values)
        changed = self.map(lambda poly: poly.substitute(values))
        return replace(changed, multipliers=multipliers, eliminated=eliminated)

    def problem(self, primal_minimises: bool) -> Problem:
        value = self.linear + sum_of(
            least_value(replace(item, slope=slope))
            for item in self.squares
            for slope in (item.slope.each() if item.variable in self.apart else [item.slope])
        )
        constraints = tuple(dict.fromkeys(item for item in self.constraints if item.poly))
        return Problem(not primal_minimises, value if primal_minimises else -value, constraints)


def least_value(item: Stationary) -> Poly:
    """½ a z² + g z is least at z = −g/a, where it is −g²/(2a)."""
    value = square(positive_first(item.slope)) * inverse(item.curvature) * Fraction(-1, 2)
    return value.sum(*item.variable.indices)


def least_point(item: Stationary) -> Poly:
    return -item.slope * inverse(item.curvature)


def positive_first(poly: Poly) -> Poly:
    """It or its negative, whichever begins with a multiplier that has a plus sign."""
    ordered = sorted(poly.each(), key=lambda term: term.is_data)
    return sum_of(ordered) * (-1 if ordered and ordered[0].lead < 0 else 1)

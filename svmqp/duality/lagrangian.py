"""The Lagrangian, with a multiplier for each constraint. Its minimum over the variables is a first `Dual`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction

from svmqp.duality.algebra import (
    FEATURE,
    POINT,
    ZERO,
    Poly,
    Symbol,
    axes_rank,
    bracketed,
    conjugate_of,
    content,
    dual_order,
    expanded,
    has_rows,
    inverse,
    loss_of,
    norm,
    sign_of,
    square,
    sum_of,
)
from svmqp.duality.problem import Constraint, Names, OutsideClassError, Problem
from svmqp.optimality.losses import Loss

SPARE = ("gamma", "mu", "eta", "kappa", "theta", "omega")


@dataclass(frozen=True)
class Term:
    """multiplier × g, for the constraint g ≤ 0 or g = 0."""

    multiplier: Symbol
    g: Poly
    constraint: Constraint

    @property
    def value(self) -> Poly:
        return (self.g * self.multiplier).sum(*self.multiplier.indices)


@dataclass(frozen=True)
class NormTerm:
    """weight × ‖g‖ is the largest ⟨z, g⟩ over the z whose dual norm is at most weight."""

    norm: Symbol
    weight: Poly
    z: Symbol

    @property
    def pairing(self) -> Poly:
        return (self.norm.args[0] * self.z).sum(f"{self.norm.over}0")

    @property
    def limit(self) -> Constraint:
        size = norm(Poly.of(self.z), dual_order(self.norm.name), self.norm.over)
        return Constraint(size, self.weight, origin=self.z)


@dataclass(frozen=True)
class Stationary:
    """The Lagrangian holds this variable z as ½ curvature z² + slope z."""

    variable: Symbol
    curvature: Poly
    slope: Poly


@dataclass(frozen=True)
class Smooth:
    """The Lagrangian holds this variable e as weight × f(e) + slope × e, where f is the loss."""

    variable: Symbol
    loss: Loss
    weight: Poly
    slope: Poly

    @property
    def value(self) -> Poly:
        own = self.factor * loss_of(self.loss, Poly.of(self.variable)) + self.slope * self.variable
        return own.sum(*self.variable.indices)

    @property
    def factor(self) -> Poly:
        """The weight as one term. In (1 + y_i) f, the term y_i f alone need not be convex."""
        common, rest = content(self.weight)
        return common * bracketed(rest) if rest.free and rest.is_data else self.weight

    @property
    def least(self) -> Poly:
        """The minimum of `value` over e, by the definition of the conjugate."""
        conjugate = conjugate_of(self.loss, -self.slope * inverse(self.weight))
        return (-self.factor * conjugate).sum(*self.variable.indices)

    @property
    def least_point(self) -> Poly:
        return loss_of(self.loss, -self.slope * inverse(self.weight), "argument")

    @property
    def limits(self) -> list[Constraint]:
        """Where that minimum is finite, apart from what the signs of the multipliers already say."""
        low, high = (self.weight * Fraction(end) if math.isfinite(end) else None for end in self.loss.domain)
        sides = [(low, -self.slope), (-self.slope, high)]
        found = (Constraint(a, b, origin=self.variable) for a, b in sides if a is not None and b is not None)
        return [item for item in found if sign_of(item.poly) >= 0]


@dataclass(frozen=True)
class Lagrangian:
    problem: Problem  # in standard form
    terms: tuple[Term, ...]
    norms: tuple[NormTerm, ...]
    stationary: tuple[Stationary, ...]
    rest: Poly  # what holds no variable
    smooth: tuple[Smooth, ...] = ()

    @property
    def multipliers(self) -> list[Symbol]:
        return [*(term.multiplier for term in self.terms), *(term.z for term in self.norms)]


def lagrangian_of(problem: Problem, names: Names) -> Lagrangian:
    terms = _terms(problem, names)
    value = problem.cost + sum_of(term.value for term in terms)
    norms = []
    for symbol in value.having("norm"):
        if not symbol.is_data:
            z = Symbol(names.fresh("z", "z_star"), "multiplier", "".join(sorted(symbol.axes + symbol.over)))
            norms.append(NormTerm(symbol, value.derivative(symbol), z))
            value = value.substitute({symbol: ZERO}) + norms[-1].pairing.sum(*symbol.indices)
    value = expanded(value)
    smooth = tuple(_smooth(value, symbol) for symbol in value.having("loss"))
    others = (v for v in problem.variables if all(v != item.variable for item in smooth))
    stationary = tuple(_stationary(value, variable) for variable in others)
    rest = value.select(lambda term: not term.having("variable"))
    return Lagrangian(problem, terms, tuple(norms), stationary, rest, smooth)


def _smooth(value: Poly, symbol: Symbol) -> Smooth:
    assert symbol.loss is not None
    (variable,) = symbol.args[0].having("variable")
    return Smooth(variable, symbol.loss, value.derivative(symbol), value.derivative(variable))


def _stationary(value: Poly, variable: Symbol) -> Stationary:
    parts = value.derivative(variable).linear_in(variable)
    if parts is None or any(part.having("variable") for part in parts):
        raise OutsideClassError(
            f"has a product of {variable.name} with other variables, or of two of its entries. Write that "
            "term as sum_squares of an affine expression"
        )
    if parts[1] and not parts[0] and parts[1].is_data:
        raise OutsideClassError(
            f"is unbounded, because nothing limits {variable.name} and the objective is linear in it"
        )
    return Stationary(variable, *parts)


def _direction(g: Poly) -> Fraction:
    """The sign with which g holds w, or else its first variable."""
    variables = sorted(g.having("variable"), key=lambda symbol: FEATURE not in symbol.axes)
    return g.select(lambda term: variables[0] in term.symbols).lead


def _terms(problem: Problem, names: Names) -> tuple[Term, ...]:
    """The names are the textbook's: α for the margins, β for ξ ≥ 0, and a star for a second of its kind."""

    def holds_vector(constraint: Constraint) -> bool:
        return any(FEATURE in symbol.axes for symbol in constraint.unknowns)

    has_margins = any(
        c.poly.axes == POINT and not c.equality and holds_vector(c) for c in problem.constraints
    )

    def rank(constraint: Constraint) -> tuple[bool, bool, int, bool, bool]:
        is_bound = constraint.bound is not None
        is_aside = has_margins and POINT not in constraint.poly.axes and has_rows(constraint.poly.axes)
        upward = not constraint.equality and not is_bound and _direction(constraint.poly) > 0
        return is_bound, not holds_vector(constraint), -axes_rank(constraint.poly.axes), is_aside, upward

    terms: list[Term] = []
    for constraint in sorted(problem.constraints, key=rank):
        g, axes = constraint.poly, constraint.poly.axes
        if constraint.equality and has_rows(axes) and holds_vector(constraint) and _direction(g) > 0:
            g = constraint.right - constraint.left  # so that w is a sum with plus signs
        wanted = ("beta", "beta_star") if constraint.bound else ("alpha", "alpha_star")
        is_usual = has_rows(axes) and (constraint.bound or holds_vector(constraint) or not terms)
        name = names.fresh(*wanted, *SPARE) if is_usual else names.fresh(*SPARE)
        terms.append(Term(Symbol(name, "multiplier", axes, int(not constraint.equality)), g, constraint))
    return tuple(terms)


@dataclass(frozen=True)
class Dual:
    """Maximise linear − Σ slope²/(2 curvature), summed over the variables that occur in a square.

    `linear` also holds the conjugate of each smooth loss.
    """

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
            *(nonnegative(s) for s in lagrangian.multipliers if s.sign),
            *(term.limit for term in lagrangian.norms),
            *(limit for item in lagrangian.smooth for limit in item.limits),
            *(
                Constraint(item.slope, ZERO, True, item.variable)
                for item in lagrangian.stationary
                if item.slope and not item.curvature
            ),
        )
        squares = tuple(item for item in lagrangian.stationary if item.curvature)
        linear = lagrangian.rest + sum_of(item.least for item in lagrangian.smooth)
        return Dual(tuple(lagrangian.multipliers), linear, squares, constraints)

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
        met = (c for c in changed.constraints if c.poly.is_data and not c.equality and sign_of(c.poly) < 0)
        return replace(changed.without(*met), multipliers=multipliers, eliminated=eliminated)

    def problem(self, primal_minimises: bool) -> Problem:
        value = self.linear + sum_of(
            least_value(replace(item, slope=slope))
            for item in self.squares
            for slope in (item.slope.each() if item.variable in self.apart else [item.slope])
        )
        constraints = tuple(dict.fromkeys(item for item in self.constraints if item.poly))
        return Problem(not primal_minimises, value if primal_minimises else -value, constraints)


def nonnegative(multiplier: Symbol) -> Constraint:
    return Constraint(ZERO, Poly.of(multiplier), origin=multiplier)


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

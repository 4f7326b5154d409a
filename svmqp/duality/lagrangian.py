"""A multiplier for each constraint, and the minimum of the Lagrangian over each variable."""

from dataclasses import dataclass
from fractions import Fraction

from svmqp.duality.algebra import ZERO, Poly, sum_of
from svmqp.duality.functions import DUAL_NORM, expanded, norm
from svmqp.duality.problem import Constraint, Names, OutsideClassError, Problem
from svmqp.duality.symbols import Symbol

_SPARE = ("gamma", "mu", "eta", "kappa", "theta", "omega")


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
        size = norm(Poly.of(self.z), DUAL_NORM[self.norm.name], self.norm.over)
        return Constraint(size, self.weight, origin=self.z)


@dataclass(frozen=True)
class Stationary:
    """The Lagrangian holds this variable z as ½ curvature z² + slope z."""

    variable: Symbol
    curvature: Poly
    slope: Poly


@dataclass(frozen=True)
class Lagrangian:
    problem: Problem  # in standard form
    terms: tuple[Term, ...]
    norms: tuple[NormTerm, ...]
    stationary: tuple[Stationary, ...]
    rest: Poly  # what holds no variable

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
    stationary = tuple(_stationary(value, variable) for variable in problem.variables)
    rest = value.select(lambda term: not term.having("variable"))
    return Lagrangian(problem, terms, tuple(norms), stationary, rest)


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
    variables = sorted(g.having("variable"), key=lambda symbol: symbol.axes != "k")
    return g.select(lambda term: variables[0] in term.symbols).lead


def _terms(problem: Problem, names: Names) -> tuple[Term, ...]:
    """The names are the textbook's: α for the margins, β for ξ ≥ 0, and a star for a second of its kind."""

    def holds_vector(constraint: Constraint) -> bool:
        return any(symbol.axes == "k" for symbol in constraint.unknowns)

    def rank(constraint: Constraint) -> tuple[bool, bool, int, bool]:
        is_bound = constraint.bound is not None
        upward = not constraint.equality and not is_bound and _direction(constraint.poly) > 0
        return is_bound, not holds_vector(constraint), ("i", "", "k").index(constraint.poly.axes), upward

    terms: list[Term] = []
    for constraint in sorted(problem.constraints, key=rank):
        g, axes = constraint.poly, constraint.poly.axes
        if constraint.equality and axes == "i" and holds_vector(constraint) and _direction(g) > 0:
            g = constraint.right - constraint.left  # so that w is a sum with plus signs
        wanted = ("beta", "beta_star") if constraint.bound else ("alpha", "alpha_star")
        is_usual = axes == "i" and (constraint.bound or holds_vector(constraint) or not terms)
        name = names.fresh(*wanted, *_SPARE) if is_usual else names.fresh(*_SPARE)
        terms.append(Term(Symbol(name, "multiplier", axes, int(not constraint.equality)), g, constraint))
    return tuple(terms)

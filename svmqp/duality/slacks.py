"""The standard form: pos, abs, max and huber get slack variables, and a squared error gets a name."""

from dataclasses import dataclass, replace

from svmqp.duality.algebra import Poly
from svmqp.duality.functions import maximum, sign_of, square
from svmqp.duality.problem import Constraint, Names, OutsideClassError, Problem
from svmqp.duality.symbols import Symbol

_MAXIMA = ("max", "largest")


@dataclass(frozen=True)
class Rewrite:
    """`kind` is "split", "slack", "huber" or "residual". `variable` is new, and stands for `replaced`."""

    kind: str
    replaced: Poly
    variable: Symbol | None = None


def standard_form(problem: Problem, names: Names) -> tuple[Problem, list[Rewrite]]:
    """An equivalent problem that holds only norms, and squares of one variable."""
    rewrites = []
    while found := (
        _split(problem) or _slack(problem, names) or _huber(problem, names) or _residual(problem, names)
    ):
        problem = found[0]
        rewrites.append(found[1])
    for symbol in problem.having("norm"):
        if any(not inner.is_atomic and not inner.is_data for inner in symbol.args[0].symbols):
            raise OutsideClassError("has a norm of a norm or of a square")
    return replace(problem, constraints=tuple(dict.fromkeys(problem.constraints))), rewrites


def _varying(problem: Problem, *roles: str) -> list[Symbol]:
    return [symbol for symbol in problem.having(*roles) if not symbol.is_data]


def _split(problem: Problem) -> tuple[Problem, Rewrite] | None:
    """max(a, b) ≤ c says a ≤ c and b ≤ c."""
    for at, constraint in enumerate(problem.constraints):
        outer = {factor.symbol for monomial in constraint.poly.terms for factor in monomial}
        maxima = [symbol for symbol in outer if symbol.role in _MAXIMA and not symbol.is_data]
        if len(maxima) != 1 or not constraint.poly.linear_in(maxima[0]):
            continue
        if len(set(constraint.poly.axes + maxima[0].over)) > 1 or maxima[0].over in set(constraint.poly.axes):
            continue
        if any(maxima[0] in symbol.within[1:] for symbol in outer):
            continue
        pieces = (constraint.substitute({maxima[0]: arg}) for arg in maxima[0].args)
        constraints = (*problem.constraints[:at], *pieces, *problem.constraints[at + 1 :])
        return replace(problem, constraints=constraints), Rewrite("split", Poly.of(maxima[0]))
    return None


def _new(axes: str, names: Names, *wanted: str) -> Symbol:
    if len(axes) > 1:
        raise OutsideClassError("needs a slack variable for every feature of every point")
    return Symbol(names.fresh(*wanted), "variable", axes)


def _with(problem: Problem, replaced: Symbol, value: Poly, *constraints: Constraint) -> Problem:
    problem = problem.substitute({replaced: value})
    return replace(problem, constraints=(*problem.constraints, *constraints))


def _slack(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    # The problem follows DCP, so it gains nothing from a slack above the maximum.
    for symbol in _varying(problem, *_MAXIMA):
        slack = _new(symbol.axes, names, *(("xi", "xi_star", "zeta") if symbol.axes == "i" else ("s", "t")))
        bounded = _with(problem, symbol, Poly.of(slack), Constraint(Poly.of(symbol), Poly.of(slack)))
        return bounded, Rewrite("slack", Poly.of(symbol), slack)
    return None


def _huber(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    for symbol in _varying(problem, "huber"):
        (error, width), outlier = symbol.args, _new(symbol.axes, names, "q", "s")
        value = square(error - outlier) + width * maximum(Poly.of(outlier), -Poly.of(outlier)) * 2
        return _with(problem, symbol, value), Rewrite("huber", Poly.of(symbol), outlier)
    return None


def _residual(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    for symbol in _varying(problem, "square"):
        (arg,) = symbol.args
        variables = arg.having("variable")
        curved = [inner for inner in arg.symbols if not inner.is_atomic and not inner.is_data]
        if not curved and len(variables) == 1 and arg.linear_in(variables[0]):
            continue
        error = _new(symbol.axes, names, "e", "r")
        if curved:  # a convex function that is never negative, or its negative
            arg = arg * (sign_of(arg.derivative(curved[0])) or 1)
        definition = Constraint(arg, Poly.of(error), equality=not curved)
        return _with(problem, symbol, square(Poly.of(error)), definition), Rewrite("residual", arg, error)
    return None

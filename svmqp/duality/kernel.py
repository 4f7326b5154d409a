"""Inner products of the points, and whether a problem can be written in those alone."""

from svmqp.duality.algebra import Poly, sum_of
from svmqp.duality.functions import expanded
from svmqp.duality.problem import Problem
from svmqp.duality.symbols import POINTS, Factor, Symbol, kind_of, summed_in


def inner(*vectors: Symbol) -> Symbol:
    """⟨a, b⟩, or with one vector its squared norm. The indices are those of the points."""
    axes = "".join(vector.axes for vector in vectors).replace("k", "")
    return Symbol("", "inner", axes, int(len(vectors) == 1), parts=vectors)


def contracted(poly: Poly) -> Poly:
    """With each sum over the features that pairs two vectors written as an inner product."""
    terms = []
    for monomial, value in poly.terms.items():
        factors = list(monomial)
        for index in summed_in(monomial):
            vectors = sorted((f for f in factors if index in f.indices), key=lambda f: f.symbol == POINTS)
            is_pair = sum(f.power for f in vectors) == 2 and all(f.power in (1, 2) for f in vectors)
            if kind_of(index) == "k" and is_pair and all(f.symbol.is_atomic for f in vectors):
                points = tuple(other for f in vectors for other in f.indices if other != index)
                factors = [f for f in factors if f not in vectors]
                factors.append(Factor(inner(*(f.symbol for f in vectors)), points))
        terms.append(Poly.term(factors, value))
    return sum_of(terms)


def obstacle(problem: Problem) -> str:
    """What makes the problem depend on coordinates, not only on inner products; "" if nothing does."""
    for constraint in problem.constraints:
        if "k" in constraint.poly.axes and not (constraint.equality and _is_vector(constraint.poly)):
            names = " and ".join(symbol.name for symbol in constraint.unknowns)
            return f"a constraint acts on each coordinate of {names}"
    for poly in (problem.objective, *(c.poly for c in problem.constraints if "k" not in c.poly.axes)):
        if found := _obstacle_in(poly):
            return found
    return ""


def _is_vector(poly: Poly) -> bool:
    """Whether it is a combination of vectors, with coefficients that do not depend on the coordinates."""
    return not _obstacle_in((poly * Symbol("any", "variable", "k")).sum("k0"))


def _obstacle_in(poly: Poly) -> str:
    for symbol in poly.having("norm", "largest"):
        if symbol.over == "k" and symbol.name != "2":
            return f"the {symbol.name.replace('inf', '∞')}-norm acts on each coordinate".replace(
                "the -norm", "max"
            )
    for symbol in (factor.symbol for monomial in contracted(expanded(poly)).terms for factor in monomial):
        if symbol.role == "norm" and symbol.over == "k":
            if not _is_vector(symbol.args[0]):
                return "a norm weighs the coordinates differently"
        elif "k" in symbol.axes or symbol.name == "d" or any(part.code for part in symbol.parts):
            names = [inner.name for inner in symbol.within if inner.role == "variable"]
            return f"a term acts on each coordinate of {names[0] if names else 'the points'}"
        elif found := next(filter(None, map(_obstacle_in, symbol.args)), ""):
            return found
    return ""

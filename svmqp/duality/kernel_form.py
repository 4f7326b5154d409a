"""Whether a problem can be written in inner products of the points, and its decision function then.

The decision function is read from the form of the constraints on each point, and never from a name.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from svmqp.duality.algebra import (
    FEATURE,
    FEATURE_K,
    LABEL,
    ONE,
    POINT,
    POINT_I,
    POINTS,
    TARGET,
    ZERO,
    Factor,
    Poly,
    Symbol,
    class_values,
    expanded,
    inverse,
    kind_of,
    lone_symbol,
    sign_of,
    sum_of,
    summed_in,
)
from svmqp.duality.derived import Derived
from svmqp.duality.lines import NEW_POINT
from svmqp.duality.problem import Problem


def inner(*vectors: Symbol) -> Symbol:
    """⟨a, b⟩, or with one vector its squared norm. The indices are those of the points."""
    axes = "".join(vector.axes for vector in vectors).replace(FEATURE, "")
    return Symbol("", "inner", axes, int(len(vectors) == 1), parts=vectors)


def contracted(poly: Poly) -> Poly:
    """With each sum over the features that pairs two vectors written as an inner product."""
    terms = []
    for monomial, value in poly.terms.items():
        factors = list(monomial)
        for index in summed_in(monomial):
            vectors = sorted(
                (f for f in factors if index in f.indices),
                key=lambda f: (f.symbol == NEW_POINT, f.symbol == POINTS),
            )
            is_pair = sum(f.power for f in vectors) == 2 and all(f.power in (1, 2) for f in vectors)
            if kind_of(index) == FEATURE and is_pair and all(f.symbol.is_atomic for f in vectors):
                points = tuple(other for f in vectors for other in f.indices if other != index)
                factors = [f for f in factors if f not in vectors]
                factors.append(Factor(inner(*(f.symbol for f in vectors)), points))
        terms.append(Poly.term(factors, value))
    return sum_of(terms)


def obstacle(problem: Problem, written: Callable[[str], str] = str) -> str:
    """What makes the problem depend on coordinates, not only on inner products; "" if nothing does.

    `written` turns the name of a variable into the form that it has in the sentence.
    """
    for constraint in problem.constraints:
        if FEATURE in constraint.poly.axes and not (constraint.equality and _is_vector(constraint.poly)):
            names = " and ".join(written(symbol.name) for symbol in constraint.unknowns)
            return f"a constraint acts on each coordinate of {names}"
    for poly in (problem.objective, *(c.poly for c in problem.constraints if FEATURE not in c.poly.axes)):
        if found := _obstacle_in(poly, written):
            return found
    return ""


def _is_vector(poly: Poly) -> bool:
    """Whether it is a combination of vectors, with coefficients that do not depend on the coordinates."""
    return not _obstacle_in((poly * Symbol("any", "variable", FEATURE)).sum(FEATURE_K))


def _obstacle_in(poly: Poly, written: Callable[[str], str] = str) -> str:
    for symbol in poly.having("norm", "largest"):
        if symbol.over == FEATURE and symbol.name != "2":
            name = f"the {symbol.name.replace('inf', 'infinity')}-norm" if symbol.name else "max"
            return f"{name} acts on each coordinate"
    for symbol in (factor.symbol for monomial in contracted(expanded(poly)).terms for factor in monomial):
        if symbol.role == "norm" and symbol.over == FEATURE:
            if not _is_vector(symbol.args[0]):
                return "a norm weighs the coordinates differently"
        elif (
            FEATURE in symbol.axes
            or (symbol.source or symbol).holds_points
            or symbol.name == "d"
            or any(part.is_data and not part.are_points for part in symbol.parts)
        ):
            names = [written(inner.name) for inner in symbol.within if inner.role == "variable"]
            return f"a term acts on each coordinate of {names[0] if names else 'the points'}"
        elif found := next(filter(None, (_obstacle_in(arg, written) for arg in symbol.args)), ""):
            return found
    return ""


class _OnEachPoint(NamedTuple):
    """A constraint on each point: scale × (product + rest) ≤ 0, or = 0, apart from its slacks."""

    scale: Poly
    rest: Poly
    equality: bool


def _on_each_point(derived: Derived, product: Symbol) -> list[_OnEachPoint]:
    """Every constraint that holds the product for each point; or none, if one has another form."""
    problem, rows, others = derived.lagrangian.problem, [], []
    slacks = {symbol: ZERO for symbol in problem.variables if symbol.axes == POINT}
    for constraint in (item for item in problem.constraints if item.poly.axes == POINT):
        poly = contracted(expanded(constraint.poly.substitute(slacks)))
        own = poly.select(lambda term: Factor(product, (POINT_I,)) in term.monomial)
        scale = own.substitute({product: ONE})
        if not all(class_values(scale) or [scale]):
            continue  # it does not hold the product, or it limits one class only
        if scale * inverse(scale) == ONE:
            rows.append(_OnEachPoint(scale, (poly - own) * inverse(scale), constraint.equality))
        else:  # the algebra cannot cancel a sum such as τ − 1
            others.append((scale, poly - own, constraint.equality))
    for scale, scaled, equality in others:
        if not (alike := [row for row in rows if row.rest * scale == scaled]):
            return []
        rows.append(_OnEachPoint(scale, alike[0].rest, equality))
    return rows


def sphere_level(derived: Derived) -> tuple[Symbol, bool] | None:
    """The number that ‖x_i − c‖² is compared with, and True; or that number less ‖c‖², and False."""
    centre, rests = derived.primal.variables[0], {row.rest for row in _on_each_point(derived, inner(POINTS))}
    for rest in rests if len(rests) == 1 else ():
        level = -rest - Poly.of(inner(centre, POINTS)) * 2
        for symbol, is_radius in ((lone_symbol(level + inner(centre)), True), (lone_symbol(level), False)):
            if symbol and symbol.role == "variable":
                return symbol, is_radius
    return None


def plane_offset(derived: Derived, task: str) -> Poly | None:
    """What the decision function adds to ⟨w, x⟩: b, or −ρ for one class. None unless that is certain."""
    vector = derived.primal.variables[0]
    product = inner(vector, POINTS)
    rows = _on_each_point(derived, product)
    # An equality without the labels, beside inequalities, only names a squared term, such as a variance.
    rows = [row for row in rows if not row.equality or _has_a_target(row)] or rows
    holds_squares = any(inner(POINTS) in contracted(expanded(p)).symbols for p in derived.primal.polys)
    if not rows or holds_squares:
        return None
    offset = {"classification": _of_classes, "regression": _of_targets}.get(task, _of_one_class)(rows)
    return None if offset is None or any(symbol.axes for symbol in offset.symbols) else offset


def _has_a_target(row: _OnEachPoint) -> bool:
    return bool(row.rest.select(lambda term: term.is_data))


def _of_classes(rows: list[_OnEachPoint]) -> Poly | None:
    """Each must compare y_i (⟨w, x_i⟩ + offset) with a margin, and reward the sign of the label."""
    offsets = {row.rest.select(lambda term: Factor(LABEL, (POINT_I,)) not in term.monomial) for row in rows}
    offset = offsets.pop()
    if offsets or offset.select(lambda term: term.is_data):
        return None
    margins = {sign_of((offset - row.rest).select(lambda term: term.is_data) * LABEL) for row in rows}
    from_below = [not row.equality and sign_of(row.scale * LABEL) < 0 for row in rows]
    is_rewarded = any(from_below) or any(row.equality for row in rows)
    return offset if all(from_below) or (is_rewarded and 1 in margins and -1 not in margins) else None


def _of_targets(rows: list[_OnEachPoint]) -> Poly | None:
    """They must hold ⟨w, x_i⟩ + offset at y_i itself, or within the same distance on both sides of it."""
    rests = {row.rest + TARGET for row in rows}
    offset = sum(rests, ZERO) * Fraction(1, len(rests))
    is_centred = all(offset * 2 - rest in rests for rest in rests)
    return offset if is_centred and not offset.select(lambda term: term.is_data) else None


def _of_one_class(rows: list[_OnEachPoint]) -> Poly | None:
    """The points must lie on the positive side of one plane. A slab has two."""
    from_below = all(not row.equality and sign_of(row.scale) < 0 for row in rows)
    return rows[0].rest if from_below and len({row.rest for row in rows}) == 1 else None

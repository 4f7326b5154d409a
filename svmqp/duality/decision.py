"""The decision function, read from the form of the constraints on each point and never from a name."""

from fractions import Fraction
from typing import NamedTuple

from svmqp.duality.algebra import ONE, ZERO, Poly
from svmqp.duality.derived import Derived
from svmqp.duality.functions import class_values, expanded, inverse, lone_symbol, sign_of
from svmqp.duality.kernel import contracted, inner
from svmqp.duality.symbols import LABEL, POINTS, TARGET, Factor, Symbol


class _Row(NamedTuple):
    """A constraint on each point: scale × (product + rest) ≤ 0, or = 0, apart from its slacks."""

    scale: Poly
    rest: Poly
    equality: bool


def _rows(derived: Derived, product: Symbol) -> list[_Row]:
    """Every constraint that holds the product for each point; or none, if one has another form."""
    problem, rows, others = derived.lagrangian.problem, [], []
    slacks = {symbol: ZERO for symbol in problem.variables if symbol.axes == "i"}
    for constraint in (item for item in problem.constraints if item.poly.axes == "i"):
        poly = contracted(expanded(constraint.poly.substitute(slacks)))
        own = poly.select(lambda term: Factor(product, ("i0",)) in term.monomial)
        scale = own.substitute({product: ONE})
        if not all(class_values(scale) or [scale]):
            continue  # it does not hold the product, or it limits one class only
        if scale * inverse(scale) == ONE:
            rows.append(_Row(scale, (poly - own) * inverse(scale), constraint.equality))
        else:  # the algebra cannot cancel a sum such as τ − 1
            others.append((scale, poly - own, constraint.equality))
    for scale, scaled, equality in others:
        if not (alike := [row for row in rows if row.rest * scale == scaled]):
            return []
        rows.append(_Row(scale, alike[0].rest, equality))
    return rows


def sphere_level(derived: Derived) -> tuple[Symbol, bool] | None:
    """The number that ‖x_i − c‖² is compared with, and True; or that number less ‖c‖², and False."""
    centre, rests = derived.primal.variables[0], {row.rest for row in _rows(derived, inner(POINTS))}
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
    rows = _rows(derived, product)
    # An equality without the labels, beside inequalities, only names a squared term, such as a variance.
    rows = [row for row in rows if not row.equality or _has_a_target(row)] or rows
    holds_squares = any(inner(POINTS) in contracted(expanded(p)).symbols for p in derived.primal.polys)
    if not rows or holds_squares:
        return None
    offset = {"classification": _of_classes, "regression": _of_targets}.get(task, _of_one_class)(rows)
    return None if offset is None or any(symbol.axes for symbol in offset.symbols) else offset


def _has_a_target(row: _Row) -> bool:
    return bool(row.rest.select(lambda term: term.is_data))


def _of_classes(rows: list[_Row]) -> Poly | None:
    """Each row must compare y_i (⟨w, x_i⟩ + offset) with a margin, and reward the sign of the label."""
    offsets = {row.rest.select(lambda term: Factor(LABEL, ("i0",)) not in term.monomial) for row in rows}
    offset = offsets.pop()
    if offsets or offset.select(lambda term: term.is_data):
        return None
    margins = {sign_of((offset - row.rest).select(lambda term: term.is_data) * LABEL) for row in rows}
    from_below = [not row.equality and sign_of(row.scale * LABEL) < 0 for row in rows]
    is_rewarded = any(from_below) or any(row.equality for row in rows)
    return offset if all(from_below) or (is_rewarded and 1 in margins and -1 not in margins) else None


def _of_targets(rows: list[_Row]) -> Poly | None:
    """The rows must hold ⟨w, x_i⟩ + offset at y_i itself, or within the same distance on both sides of it."""
    rests = {row.rest + TARGET for row in rows}
    offset = sum(rests, ZERO) * Fraction(1, len(rests))
    is_centred = all(offset * 2 - rest in rests for rest in rests)
    return offset if is_centred and not offset.select(lambda term: term.is_data) else None


def _of_one_class(rows: list[_Row]) -> Poly | None:
    """The points must lie on the positive side of one plane. A slab has two."""
    from_below = all(not row.equality and sign_of(row.scale) < 0 for row in rows)
    return rows[0].rest if from_below and len({row.rest for row in rows}) == 1 else None

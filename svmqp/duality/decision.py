"""The decision function, read from the form of the constraints on each point and never from a name."""

from svmqp.duality.algebra import ONE, ZERO, Poly
from svmqp.duality.derived import Derived
from svmqp.duality.functions import class_values, expanded, inverse, lone_symbol, sign_of
from svmqp.duality.kernel import contracted, inner
from svmqp.duality.symbols import LABEL, POINTS, TARGET, Symbol


def _rows(derived: Derived, product: Symbol) -> list[tuple[Poly, Poly, bool]]:
    """Each constraint that is a × (product + rest) plus slacks, as a, rest and whether it is an equality."""
    problem, rows = derived.lagrangian.problem, []
    slacks = {symbol: ZERO for symbol in problem.variables if symbol.axes == "i"}
    for constraint in (item for item in problem.constraints if item.poly.axes == "i"):
        poly = contracted(expanded(constraint.poly.substitute(slacks)))
        own = poly.select(
            lambda term: any(f.symbol == product and f.indices == ("i0",) for f in term.monomial)
        )
        scale = own.substitute({product: ONE})
        # The scale may be 0 on one class, and the algebra cannot cancel a sum such as τ − 1.
        if all(class_values(scale) or [scale]) and scale * inverse(scale) == ONE:
            rows.append((scale, (poly - own) * inverse(scale), constraint.equality))
    return rows


def sphere_level(derived: Derived) -> tuple[Symbol, bool] | None:
    """The number that ‖x_i − c‖² is compared with, and True; or that number less ‖c‖², and False."""
    centre, found = derived.primal.variables[0], set()
    for _, rest, _ in _rows(derived, inner(POINTS)):
        level = -rest - Poly.of(inner(centre, POINTS)) * 2
        found |= {(lone_symbol(level + inner(centre)), True), (lone_symbol(level), False)}
    levels = [(symbol, is_radius) for symbol, is_radius in found if symbol and symbol.role == "variable"]
    return levels[0] if len(levels) == 1 else None


def plane_offset(derived: Derived, task: str) -> Poly | None:
    """What the primal adds to ⟨w, x_i⟩: b, or −ρ for one class. None if that is not plain."""
    vector = derived.primal.variables[0]
    rows = _rows(derived, inner(vector, POINTS))
    rows = [row for row in rows if not row[2]] or rows  # an equality beside them only names a squared term
    if not rows or _rows(derived, inner(POINTS)) or not any(_faces_the_target(*row, task) for row in rows):
        return None
    found = [_same_for_all_points(rest) for _, rest, _ in rows]
    # The half-width of a tube is added on one side and taken away on the other.
    shared = {item.select(lambda term: not any(-term in other.each() for other in found)) for item in found}
    offset = shared.pop()
    return offset if not shared and not any(s.axes for s in offset.symbols) else None


def _same_for_all_points(rest: Poly) -> Poly:
    varying = rest.select(lambda term: term.free).having("variable")
    return rest.select(lambda term: not term.is_data and not {*term.having("variable")} & {*varying})


def _faces_the_target(scale: Poly, rest: Poly, equality: bool, task: str) -> bool:
    """Whether ⟨w, x_i⟩ is to have the sign of the label, or the size of the target."""
    if task == "regression":
        return rest.derivative(TARGET) == -ONE
    if task == "classification":
        return sign_of((rest.select(lambda term: term.is_data) if equality else scale) * LABEL) < 0
    return True

"""The dual, and the conditions that tie its answer to the primal's."""

from collections.abc import Iterator
from dataclasses import replace

from svmqp.document import Prose, Row
from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.functions import bracketed, is_curved, lone_symbol
from svmqp.duality.kernel import obstacle
from svmqp.duality.lagrangian import Term
from svmqp.duality.slackness import FreePoint, free_points, full_sphere, is_distance_between_hulls
from svmqp.duality.symbols import Symbol
from svmqp.duality.writing.arranging import as_one_term, sides
from svmqp.duality.writing.writer import Writer, in_inner_products, listed


def dual_problem(w: Writer) -> list[Row]:
    problem = w.derived.problem
    return w.problem(problem if obstacle(w.derived.primal) else problem.map(in_inner_products))


def dual(w: Writer) -> Iterator[Prose]:
    derived = w.derived
    names = listed(map(w.inline, derived.dual.multipliers))
    undo = "" if derived.primal.minimises else " The sign of the objective is changed back."
    yield f"The dual takes the best bound over {names}, under the conditions found above.{undo}"
    yield dual_problem(w)
    curved = any(is_curved(term.g) for term in derived.lagrangian.terms)
    reason = "some point meets its nonlinear constraints strictly" if curved else "it is feasible"
    kind = "convex" if curved else "convex and its constraints are linear"
    yield (
        f"The primal is {kind}. So if {reason}, the two problems have the same optimal value (strong "
        "duality)."
    )
    if is_distance_between_hulls(derived):
        yield (
            "The multipliers of each class sum to 1. So the dual finds the distance between the convex hulls "
            "of the two classes."
        )
    if sphere := full_sphere(derived):
        full, alpha, high = sphere
        weight, mean = (w.show(poly.sum("i0")) for poly in (Poly.of(alpha), high or ZERO))
        most = f"{weight} = {w.show.word('min')}{w.show.enclosed(f'1, {mean}')}" if high else f"{weight} = 1"
        yield (
            f"This objective is ${w.show(Poly.of(alpha).sum('i0'))}$ times a weighted variance of the "
            "points, so "
            f"it is never negative. It is also concave, and doubles when every {w.inline(alpha)} doubles. So "
            f"raising any {w.inline(alpha)} never lowers it, and there is an optimum with ${most}$."
            + (
                f" If ${mean} < 1$, then ${w.show(Poly.of(alpha))} = {w.show(high)}$ for all $i$."
                if high
                else ""
            )
            + (
                f" The textbook's dual is the case ${mean} ≥ 1$:"
                if high
                else " That gives the textbook's dual:"
            )
        )
        yield dual_problem(replace(w, derived=full))


def complementary_slackness(w: Writer) -> Iterator[Prose]:
    found = w.derived.lagrangian
    terms = [term for term in found.terms if not term.constraint.equality]
    if not terms and not found.norms:
        yield "The primal has no inequality, so there is no further condition."
        return
    yield (
        "At an optimum, $L$ equals the objective. None of the terms that were added to it is positive, "
        "so each is 0:"
        if terms
        else "At an optimum, $L$ equals the objective, so each norm equals the product that replaced it:"
    )
    rows = []
    for term in terms:
        rows.append(
            Row(w.show.by_coordinate(bracketed(-term.g) * term.multiplier), "= 0", _with(w, term.multiplier))
        )
    for norm in found.norms:
        pairing = (bracketed(norm.norm.args[0]) * norm.z).sum(f"{norm.norm.over}0")
        rows.append(
            Row(w.show(pairing), "= " + w.show(as_one_term(norm.weight) * norm.norm), _with(w, norm.z))
        )
    yield rows
    if terms:
        yield (
            "With stationarity and the constraints of both problems, these are the KKT conditions. They hold "
            "exactly at the optimal solutions."
        )
    cases = [row for point in free_points(w.derived) for row in _cases(w, point, terms)]
    if cases:
        yield "For each point, they give these cases:"
        yield cases
    if any(s.axes == "i" for s in w.derived.dual.multipliers) and cases:
        yield "A point whose multiplier is not 0 is called a support vector."


def _with(w: Writer, multiplier: Symbol) -> str:
    """The value of a multiplier that was removed, if it is short."""
    value = w.derived.dual.eliminated.get(multiplier)
    if value is None or len(value.terms) > 3 or not all(symbol.is_atomic for symbol in value.symbols):
        return ""
    return w.words("with ") + w.relation(Poly.of(multiplier), "=", value)


def between(w: Writer, point: FreePoint) -> str:
    name = w.show(Poly.of(point.multiplier))
    if point.low is None or point.high is None:
        end = point.high if point.low is None else point.low
        return "" if end is None else f"{name} {'<' if point.low is None else '>'} {w.show(end)}"
    return f"{w.show(point.low)} < {name} < {w.show(point.high)}"


def _cases(w: Writer, point: FreePoint, terms: list[Term]) -> list[Row]:
    """What α = 0, 0 < α < u and α = u say of the point's own constraint."""
    term = next((term for term in terms if term.multiplier == point.multiplier), None)
    if term is None or point.low != ZERO:
        return []
    dual, name = w.derived.dual, w.show(Poly.of(point.multiplier))
    slacks = [symbol for symbol in term.g.having("variable") if symbol.axes == "i"]
    if point.high is None:
        tight = w.constraint(replace(term.constraint, equality=True))
        return [Row(f"{name} > 0", f" ⇒  {tight}")]
    partner = next((t for t in terms if slacks and lone_symbol(-t.g) == slacks[0]), None)
    if len(slacks) != 1 or partner is None:
        return []
    if dual.eliminated.get(partner.multiplier, ZERO).having("multiplier") != [point.multiplier]:
        return []
    slack = w.show(Poly.of(slacks[0]))
    left, sign, right = sides(term.constraint.substitute({slacks[0]: ZERO}))
    rows = [
        (f"{name} = 0", f"{slack} = 0", sign),
        (between(w, point), f"{slack} = 0", "="),
        (f"{name} = {w.show(point.high)}", f"{slack} ≥ 0", "≤" if sign == "≥" else "≥"),
    ]
    return [Row(a, f" ⇒  {b},  {w.relation(left, c, right)}") for a, b, c in rows]

"""The dual, and the steps that lead from its answer to a model."""

from collections.abc import Iterator
from dataclasses import replace

from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.functions import bracketed, inverse, is_curved, lone_symbol, maximum, sign_of
from svmqp.duality.kernel import obstacle
from svmqp.duality.lagrangian import Term
from svmqp.duality.slackness import FreePoint, free_points, full_sphere, is_distance_between_hulls
from svmqp.duality.symbols import Symbol
from svmqp.duality.writing.arranging import as_written, held, sides, with_factor_out
from svmqp.duality.writing.layout import Block, Row
from svmqp.duality.writing.source import closed_forms
from svmqp.duality.writing.writer import Writer, in_inner_products, listed


def dual_problem(w: Writer) -> list[Row]:
    problem = w.derived.problem
    return w.problem(problem if obstacle(w.derived.primal) else problem.map(in_inner_products))


def dual(w: Writer) -> Iterator[Block]:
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


def complementary_slackness(w: Writer) -> Iterator[Block]:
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
        rows.append(Row(w.show(pairing), "= " + w.show(held(norm.weight) * norm.norm), _with(w, norm.z)))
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
    if value is None or len(value.terms) > 3 or not all(symbol.is_plain for symbol in value.symbols):
        return ""
    return w.words("with ") + w.relation(Poly.of(multiplier), "=", value)


def _between(w: Writer, point: FreePoint) -> str:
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
    implies, both = (r"⇒\quad ", r",\quad ") if w.show.latex else ("⇒  ", ",  ")
    space = r"\quad" * w.show.latex + " "
    if point.high is None:
        tight = w.constraint(replace(term.constraint, equality=True))
        return [Row(f"{name} > 0{space}", implies + tight)]
    partner = next((t for t in terms if slacks and lone_symbol(-t.g) == slacks[0]), None)
    if len(slacks) != 1 or partner is None:
        return []
    if dual.eliminated.get(partner.multiplier, ZERO).having("multiplier") != [point.multiplier]:
        return []
    slack = w.show(Poly.of(slacks[0]))
    left, sign, right = sides(as_written(term.constraint, {slacks[0]: ZERO}, False))
    rows = [
        (f"{name} = 0", f"{slack} = 0", sign),
        (_between(w, point), f"{slack} = 0", "="),
        (f"{name} = {w.show(point.high)}", f"{slack} ≥ 0", "≤" if sign == "≥" else "≥"),
    ]
    return [Row(a + space, f"{implies}{b}{both}{w.relation(left, c, right)}") for a, b, c in rows]


def recovery(w: Writer) -> Iterator[Block]:
    derived = w.derived
    own, known = derived.primal.variables, closed_forms(derived)
    if direct := [symbol for symbol in own if symbol in known]:
        yield f"Given the dual's answer, stationarity gives {listed(map(w.inline, direct))}:"
        yield [
            Row(w.show(Poly.of(symbol)), "= " + w.show(with_factor_out(known[symbol]))) for symbol in direct
        ]
    for vector in (symbol for symbol in own if symbol.axes == "k" and symbol not in known):
        yield _open_vector(w, vector)
    numbers = [symbol for symbol in own if not symbol.axes and symbol not in known]
    points = [p for p in free_points(derived) if {*numbers} & {*p.equation.symbols}]
    names = listed(map(w.inline, numbers)) if numbers else ""
    if points and len(numbers) == 1 and all(point.solved_for(numbers[0]) is not None for point in points):
        yield f"By complementary slackness, one point is enough to give {names}:"
        yield [
            Row(names.strip("$"), "= " + w.show(p.solved_for(numbers[0]) or ZERO), _where(w, p))
            for p in points
        ]
        if all(point.low is not None and point.high is not None for point in points):
            yield (
                f"If there is no such point, each point gives only an upper or a lower bound on {names}. Any "
                "value between these bounds that meets the other KKT conditions is optimal."
            )
    elif points:
        yield f"By complementary slackness, these equations hold. They are linear in {names}:"
        yield [Row(w.show(point.equation), "= 0", _where(w, point)) for point in points]
        yield (
            f"If they do not fix {names}, then any values that also meet the other conditions of "
            "complementary "
            "slackness and the constraints are optimal."
        )
    elif numbers:
        yield f"Any value of {names} that meets complementary slackness and the constraints is optimal."
    slacks = [symbol for symbol in own if symbol.axes == "i" and symbol not in known]
    formulas = [_least_slack(w, symbol) for symbol in slacks]

    def spelled(formula: Poly) -> str:
        args = formula.symbols[0].args if lone_symbol(formula) else ()
        return w.show.word("max") + w.show.enclosed(", ".join(map(w.show, args))) if args else w.show(formula)

    if slacks and all(formulas):
        yield "Each slack is the smallest that its constraints allow:"
        yield [Row(w.show(Poly.of(s)), "= " + spelled(f)) for s, f in zip(slacks, formulas, strict=True)]
    elif slacks:
        yield f"The constraints and complementary slackness then give {listed(map(w.inline, slacks))}."


def _where(w: Writer, point: FreePoint) -> str:
    condition = _between(w, point)
    return f"{w.words('for any ')}i" + f"{w.words(' with ')}{condition}" * bool(condition)


def _least_slack(w: Writer, slack: Symbol) -> Poly:
    """The largest of its lower bounds, or 0 if it has other constraints or may be better off large."""
    problem, bounds = w.derived.lagrangian.problem, []
    for constraint in (item for item in problem.constraints if slack in item.unknowns):
        parts = constraint.poly.linear_in(slack)
        if not parts or constraint.equality or sign_of(parts[0]) >= 0:
            return ZERO
        bounds.append(-parts[1] * inverse(parts[0]))
    tied = any(symbol.axes == "i" for bound in bounds for symbol in bound.having("variable"))
    return maximum(*bounds) if bounds and not tied and sign_of(problem.cost.derivative(slack)) > 0 else ZERO


def _open_vector(w: Writer, vector: Symbol) -> str:
    name, derived = w.inline(vector), w.derived
    text = (
        f"Stationarity alone does not give {name}. It is found from complementary slackness and the "
        "constraints."
    )
    for term in derived.lagrangian.norms:
        if lone_symbol(term.norm.args[0]) == vector:
            z, limit = (poly.substitute(derived.dual.eliminated) for poly in (Poly.of(term.z), term.weight))
            entry, size = (
                w.show.by_coordinate(Poly.of(vector)),
                w.show.enclosed(w.show.by_coordinate(z), "||"),
            )
            if term.norm.name == "1":
                return f"{text} In particular, ${entry} = 0$ wherever ${size} < {w.show(limit)}$."
            if term.norm.name == "2":
                return f"{text} If {w.inline(z)} is not 0, then {name} points in its direction."
    return text

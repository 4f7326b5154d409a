"""The step from the dual's answer to the primal's variables."""

from collections.abc import Iterator

from svmqp.document import Prose, Row
from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.functions import inverse, lone_symbol, maximum, sign_of
from svmqp.duality.slackness import FreePoint, free_points
from svmqp.duality.symbols import Symbol
from svmqp.duality.writing.arranging import with_factor_out
from svmqp.duality.writing.from_the_dual import between
from svmqp.duality.writing.source import closed_forms
from svmqp.duality.writing.writer import Writer, listed


def recovery(w: Writer) -> Iterator[Prose]:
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
    condition = between(w, point)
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
    name, derived = w.whole(vector), w.derived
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

"""What is written once for each class, as one formula for all the points."""

from dataclasses import replace

from svmqp.duality.algebra import ZERO, Poly, apply, sum_of
from svmqp.duality.functions import by_class, class_values, collect, lone_symbol, sign_of
from svmqp.duality.problem import Constraint, Names, Problem
from svmqp.duality.symbols import LABEL, Symbol, summed_in


def over_all_points(constraints: list[tuple[Constraint, str]]) -> list[Constraint]:
    """f ≥ 1 on one class and f ≤ −1 on the other become y f ≥ 1."""
    results, waiting = [], list(constraints)
    while waiting:
        constraint, axis = waiting.pop(0)
        if axis in ("i+", "i-"):
            others = (c for c in waiting if c[1] == f"i{'+-'[axis == 'i+']}")
            partner = next((c for c in others if c[0].equality == constraint.equality), None)
            own, other = constraint.poly, waiting.pop(waiting.index(partner))[0].poly if partner else ZERO
            poly = by_class(own, other) if axis == "i+" else by_class(other, own)
            right = -poly.select(lambda term: LABEL in term.symbols and not term.is_data)
            constraint = Constraint(poly + right, right, constraint.equality)
        results.append(constraint)
    return results


def with_penalties(problem: Problem, names: Names) -> Problem:
    """A loss for each class becomes one loss, and a penalty that differs by class gets the name u_i."""
    own = problem.objective.select(lambda term: not term.is_data and summed_in(term.monomial) == ["I0"])
    opened = sum_of(Poly.term((f.renamed({"I0": "i0"}) for f in m), value) for m, value in own.terms.items())
    losses = {Poly.term(m): penalty for m, penalty in collect(opened, lambda f: f.symbol.is_data).items()}
    named: dict[Poly, Symbol] = {}
    terms = []
    for loss, penalty in _joined(losses):
        if len(penalty.terms) > 1 and LABEL in penalty.symbols and loss.free:
            if penalty not in named:
                values = class_values(penalty)
                sign = int(values is not None and all(sign_of(value) > 0 for value in values))
                named[penalty] = Symbol(names.fresh("u", "u_star"), axes="i", sign=sign, args=(penalty,))
            penalty = Poly.of(named[penalty])
        terms.append((penalty * loss).sum("i0"))
    return replace(problem, objective=problem.objective - own + sum_of(terms))


def _joined(losses: dict[Poly, Poly]) -> list[tuple[Poly, Poly]]:
    """Pairs of a loss and its penalty, in which no function has the penalty 0 on a class."""
    halves: tuple[list[tuple[Poly, Poly]], ...] = ([], [])
    results = []
    for loss, penalty in losses.items():
        values = class_values(penalty)
        if values and not all(values) and _outline(loss):
            halves[not values[0]].append((loss, values[0] or values[1]))
        else:
            results.append((loss, penalty))
    for loss, penalty in halves[0]:
        other = next((half for half in halves[1] if _outline(half[0]) == _outline(loss)), None)
        if other is not None:
            halves[1].remove(other)
        results.append(
            (_either(loss, other[0] if other else ZERO), by_class(penalty, (other or (0, penalty))[1]))
        )
    return results + [(_either(ZERO, loss), penalty) for loss, penalty in halves[1]]


def _outline(poly: Poly) -> tuple:
    """The nest of squares and maxima that it is; empty for anything else."""
    symbol = lone_symbol(poly)
    if symbol is None or symbol.role not in ("square", "max") or symbol.axes != "i":
        return ()
    return (symbol.role, *map(_outline, symbol.args))


def _either(positive: Poly, negative: Poly) -> Poly:
    """The first where y_i = +1 and the second where y_i = −1. They have one outline, unless one is 0."""
    if not _outline(positive or negative):
        return by_class(positive, negative)
    function = (positive or negative).symbols[0]
    first, second = (
        poly.symbols[0].args if poly else [ZERO] * len(function.args) for poly in (positive, negative)
    )
    return apply(replace(function, args=tuple(map(_either, first, second))))

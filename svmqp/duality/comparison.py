"""A dual that a person wrote, against the derived one: term by term and constraint by constraint."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

from svmqp.document import BREAK
from svmqp.duality.algebra import (
    FEATURE,
    POINT_I,
    ZERO,
    Poly,
    Symbol,
    collect,
    expanded,
    inverse,
    is_scalar_data,
    sign_of,
    spelled_out,
)
from svmqp.duality.arrangement import solved_sides
from svmqp.duality.derived import Derived, full_sphere
from svmqp.duality.elimination import solved
from svmqp.duality.kernel_form import contracted
from svmqp.duality.lagrangian import Dual
from svmqp.duality.printer import Printer
from svmqp.duality.problem import Constraint, Problem

_SHOW = Printer(latex=False).by_coordinate
_MOST_VARIABLES = 4


@dataclass(frozen=True)
class Match:
    """With no `differences`, the two are one formula, and so equal for all data that meet `condition`."""

    differences: tuple[str, ...]
    condition: str = ""


def compare(derived: Derived, written: Problem) -> Match | None:
    """The closest match, or None if the two do not have the same kinds of variable."""
    if derived.lagrangian.smooth or written.having("loss"):
        return None  # a conjugate has many spellings, so a difference in its terms would show nothing
    own = _without_slacks(written)
    theirs = _normal(Problem(False, own.linear, own.constraints))
    matches = []
    for dual, condition in _forms(derived):
        for order in permutations(own.multipliers) if len(own.multipliers) <= _MOST_VARIABLES else ():
            if [symbol.axes for symbol in order] == [symbol.axes for symbol in dual.multipliers]:
                names = dict(zip(dual.multipliers, map(Poly.of, order), strict=True))
                right = _normal(dual.problem(primal_minimises=True).substitute(names))
                found = [*_in_constraints(derived, right, theirs), *_in_objective(right, theirs, written)]
                matches.append(Match(tuple(found), condition))
    return min(matches, key=lambda match: len(match.differences), default=None)


def _forms(derived: Derived) -> Iterator[tuple[Dual, str]]:
    """A person may stop before the last simplifications, or give SVDD's dual as a textbook does."""
    yield derived.dual, ""
    yield _all_solved(Dual.of(derived.lagrangian)), ""
    if sphere := full_sphere(derived):
        full, _, high = sphere
        yield full.dual, f"{_text(spelled_out(high).sum(POINT_I))} ≥ 1" if high else ""


def _all_solved(dual: Dual) -> Dual:
    while found := next(solved(dual), None):
        dual = found[0]
    return dual


def _without_slacks(written: Problem) -> Dual:
    """As a maximum, with any β or copy of w that an equality defines taken out."""
    roles = {v: Symbol(v.name, "multiplier", v.axes) for v in written.having("variable", "multiplier")}
    order = sorted(roles, key=lambda v: (v.axes == FEATURE, v not in written.objective.symbols))
    problem = written.substitute({variable: Poly.of(symbol) for variable, symbol in roles.items()})
    return _all_solved(Dual(tuple(roles[v] for v in order), -problem.cost, (), problem.constraints))


def _normal(problem: Problem) -> Problem:
    problem = problem.map(lambda poly: spelled_out(expanded(poly)))
    constraints = (_scaled(item) for item in problem.constraints if item.unknowns)
    return replace(problem, constraints=tuple(constraints))


def _scaled(constraint: Constraint) -> Constraint:
    """Divided by the coefficient of its first term, which leaves one way to write it."""
    poly = constraint.poly
    coefficients = collect(poly.select(lambda term: not term.is_data), is_scalar_data)
    first = coefficients[min(coefficients, key=lambda monomial: Poly([(monomial, 1)]).key)]
    if len(first.terms) == 1 and (sign := sign_of(first)):
        poly *= inverse(first) * (1 if constraint.equality else sign)
    return replace(constraint, left=poly, right=ZERO)


def _text(poly: Poly) -> str:
    return _SHOW(poly).replace(BREAK, "")


def _stated(constraint: Constraint) -> str:
    left, sign, right = solved_sides(constraint)
    return f"{_text(left)} {sign} {_text(right)}"


def _in_constraints(derived: Derived, right: Problem, theirs: Problem) -> Iterator[str]:
    def lacking(these: Problem, others: Problem) -> list[Constraint]:
        known = {(item.poly, item.equality) for item in others.constraints}
        return [item for item in these.constraints if (item.poly, item.equality) not in known]

    extra = lacking(theirs, right)
    for constraint in lacking(right, theirs):
        variable = _source(derived, constraint)
        cause = f"stationarity in {variable}" if variable else "the derivation"
        similar = next(
            (item for alike in (_same_side, _same_kind) for item in extra if alike(item, constraint)), None
        )
        if similar is not None:
            extra.remove(similar)
            kind = "bound" if similar.bound else "constraint"
            yield f"your {kind} is {_stated(similar)}; {cause} gives {_stated(constraint)}"
        else:
            source = f"{variable}, by stationarity" if variable else "an inequality of the primal"
            yield f"{_stated(constraint)} is missing; it comes from {source}"
    for constraint in extra:
        free = constraint.bound and not constraint.bound.value and not constraint.bound.is_upper
        why = "; only the multiplier of an inequality has a sign" if free else ""
        yield f"your constraint {_stated(constraint)} does not follow from the primal{why}"


def _same_side(first: Constraint, second: Constraint) -> bool:
    return solved_sides(first)[:2] == solved_sides(second)[:2]


def _same_kind(first: Constraint, second: Constraint) -> bool:
    return not first.bound and not second.bound and first.poly.axes == second.poly.axes


def _source(derived: Derived, constraint: Constraint) -> str:
    """The primal variable whose stationarity leads to the constraint, or ""."""
    origin = constraint.origin
    for move in derived.moves:
        if origin in move.subject.symbols:
            removed = [*move.subject.symbols, *move.value.symbols * (move.rule == "merged")]
            uses = (c for c in move.removed if c.equality and c.poly.axes == move.subject.axes)
            origin = next((c.origin for c in uses if {*c.unknowns} & {*removed}), origin)
    return _SHOW.name(origin.name) if origin is not None and origin.role == "variable" else ""


def _in_objective(right: Problem, theirs: Problem, written: Problem) -> Iterator[str]:
    def on_the_equalities(symbol: Symbol) -> Poly | None:
        """Dividing by Σα is no difference where Σα = 1."""
        values = (symbol.args[0] - c.poly for c in right.constraints if c.equality and symbol.role == "group")
        return next((value for value in values if value and value.is_data and not symbol.is_data), None)

    sign = -1 if written.minimises else 1
    wanted, found = (
        collect(contracted(problem.objective.map(on_the_equalities)) * sign, is_scalar_data)
        for problem in (right, theirs)
    )
    for monomial in wanted | found:
        term, good, bad = Poly([(monomial, 1)]), wanted.get(monomial, ZERO), found.get(monomial, ZERO)
        if good and bad and good != bad:
            name = f"the coefficient of {_text(term)}" if monomial else "the objective's constant"
            yield f"{name} is {_text(good)}, and you have {_text(bad)}"
        elif good != bad:
            yield (
                f"the objective {'lacks the' if good else 'should not have the'} term "
                f"{_text(term * (good or bad))}"
            )

"""`derive_dual` runs the steps of a derivation in order. The rest reads its result as a textbook does.

That is what complementary slackness says about one point, and the meaning of two special duals.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from keyword import iskeyword
from typing import Any

from svmqp.document import GREEK
from svmqp.duality.algebra import (
    FEATURE,
    FEATURE_K,
    FURTHER,
    LABEL,
    POINT,
    POINT_I,
    POINT_J,
    POINTS,
    ZERO,
    Poly,
    Symbol,
    collect,
    has_rows,
    inverse,
    is_curved,
    is_scalar_data,
    kind_of,
    lone_symbol,
    norm,
    sign_of,
    spelled_out,
    sum_of,
    summed_in,
)
from svmqp.duality.elimination import Move, simplified
from svmqp.duality.lagrangian import SPARE, Dual, Lagrangian, lagrangian_of, least_point
from svmqp.duality.problem import (
    Constraint,
    Names,
    OutsideClassError,
    Problem,
    Rewrite,
    spoken,
    standard_form,
)
from svmqp.errors import InputError, keyword

# A label such as "mu", "a" or "alpha_star" is a name for the multiplier. One such as "margin" is not.
_LETTER = re.compile(rf"([A-Za-zα-ω]|{'|'.join(GREEK)})(_?\d+|_(star|prime|pos|neg|plus|minus))?")


@dataclass(frozen=True, eq=False)
class Derived:
    primal: Problem
    rewrites: list[Rewrite]
    lagrangian: Lagrangian
    moves: list[Move]
    dual: Dual

    @property
    def problem(self) -> Problem:
        """The dual."""
        return self.dual.problem(self.primal.minimises)


def derive_dual(primal: Problem, taken: frozenset[str]) -> Derived:
    names = Names(set(taken))
    standard, rewrites = standard_form(primal, names)
    lagrangian = lagrangian_of(standard, names)
    dual, moves = simplified(Dual.of(lagrangian), names)
    if not dual.multipliers:
        raise OutsideClassError("has no constraint and no term that ties its variables together")
    for item in dual.squares:
        if item.curvature.free and not item.curvature.is_data:
            raise OutsideClassError(f"has a constraint for each point on the square of {item.variable.name}")
    for smooth in lagrangian.smooth:
        if not smooth.weight.substitute(dual.eliminated).is_data:
            raise OutsideClassError(
                "has a smooth loss in a constraint or in another function. Put it in the objective"
            )
    return Derived(primal, rewrites, lagrangian, moves, dual)


def with_names(derived: Derived, wanted: object, taken: frozenset[str]) -> Derived:
    """With the user's names for its multipliers: from the labels that are letters, and from `wanted`.

    A key of `wanted` is a constraint's label, or the name that the multiplier would otherwise have.
    """
    option = keyword("multipliers")
    if not isinstance(wanted, Mapping) or not all(
        isinstance(s, str) for pair in wanted.items() for s in pair
    ):
        raise InputError(f"{option} must be a dictionary such as {{'alpha': 'a'}}, not {wanted!r}.")
    every = [
        *dict.fromkeys([*derived.lagrangian.multipliers, *derived.dual.eliminated, *derived.dual.multipliers])
    ]
    labelled: dict[str, list[Symbol]] = {}
    for term in (term for term in derived.lagrangian.terms if term.constraint.label):
        labelled.setdefault(term.constraint.label, []).append(term.multiplier)
    keys = {spoken(s.name): [s] for s in every} | {spoken(label): own for label, own in labelled.items()}
    slacks = {symbol.name for symbol in derived.lagrangian.problem.variables}
    # The steps have their own use for x, i, j, k, f and L.
    names, chosen = Names({*taken, *slacks, *"xijkfL"}), dict[Symbol, str]()
    letters = {label: label for label in labelled if _LETTER.fullmatch(spoken(label))}
    for at, (key, name) in enumerate([*wanted.items(), *letters.items()]):
        if spoken(key) not in keys:
            raise InputError(
                f"{option} has {key!r}, which is no multiplier or label. Choose from {', '.join(keys)}."
            )
        name += "_" * iskeyword(name)
        is_free = spoken(name) not in map(spoken, names.taken)
        if at < len(wanted) and not (name.isidentifier() and name[0] != "_" and is_free):
            cause = "is already in use" if not is_free else "is not a name such as a, mu or alpha_star"
            raise InputError(f"A multiplier cannot be called {name!r}, which {cause}.")
        if is_free:  # a label may be that of the variable which the constraint bounds
            for symbol in (symbol for symbol in keys[spoken(key)] if symbol not in chosen):
                chosen[symbol] = names.fresh(name, f"{name.rstrip('_')}_star")
    if not chosen:
        return derived
    displaced = [s for s in every if s not in chosen and spoken(s.name) in map(spoken, chosen.values())]
    names.taken |= {symbol.name for symbol in every if symbol not in chosen}
    chosen |= {symbol: names.fresh(*SPARE) for symbol in displaced}
    return _renamed(derived, {symbol: replace(symbol, name=name) for symbol, name in chosen.items()})


def _renamed(item: Any, new: dict[Symbol, Symbol]) -> Any:
    """The same nest of records, with these symbols replaced."""
    if isinstance(item, Poly):
        return item.substitute({old: Poly.of(symbol) for old, symbol in new.items()})
    if isinstance(item, Symbol):
        return new.get(item, item)
    if is_dataclass(item) and not isinstance(item, type):
        return replace(item, **{f.name: _renamed(getattr(item, f.name), new) for f in fields(item)})
    if isinstance(item, dict):
        return dict(_renamed(pair, new) for pair in item.items())
    return (
        type(item)(_renamed(part, new) for part in item) if type(item) in (tuple, list, frozenset) else item
    )


@dataclass(frozen=True)
class FreePoint:
    """Where a multiplier is strictly between its bounds, and not 0, `equation` is 0. It holds no slack."""

    multiplier: Symbol
    low: Poly | None
    high: Poly | None
    equation: Poly

    def solved_for(self, variable: Symbol) -> Poly | None:
        parts = self.equation.linear_in(variable)
        may_divide = parts and len(parts[0].terms) == 1 and not any(s.is_mask for s in parts[0].symbols)
        return -parts[1] * inverse(parts[0]) if parts and may_divide else None


def bounds_of(symbol: Symbol, constraints: tuple[Constraint, ...]) -> tuple[Poly | None, Poly | None] | None:
    """Its lower and upper bounds, if its entries are limited by nothing else."""
    own = [item for item in constraints if symbol.axes in item.poly.axes and symbol in item.unknowns]
    bounds = {bound.is_upper: bound.value for item in own if (bound := item.bound) and not item.equality}
    return (bounds.get(False), bounds.get(True)) if len(bounds) == len(own) else None


def free_points(derived: Derived) -> list[FreePoint]:
    """A point may also be a pair, or a member of another set."""
    found = (_free_point(derived, s) for s in derived.dual.multipliers if s.axes in (POINT, *FURTHER))
    return [item for item in found if item is not None]


def _free_point(derived: Derived, symbol: Symbol) -> FreePoint | None:
    dual, lagrangian = derived.dual, derived.lagrangian
    bounds = bounds_of(symbol, dual.constraints)
    if bounds is None:
        return None
    tight = [
        term.g
        for term in lagrangian.terms
        if term.multiplier.axes == symbol.axes
        and (
            term.constraint.equality
            or symbol in dual.eliminated.get(term.multiplier, Poly.of(term.multiplier)).symbols
        )
    ]
    squared = {item.variable: least_point(item) for item in dual.squares if item.variable.axes == symbol.axes}
    for item in (item for item in dual.squares if item.variable in dual.apart):
        others = {other: ZERO for other in item.slope.having("multiplier") if other != symbol}
        squared[item.variable] = squared[item.variable].substitute(others)
    squared |= {item.variable: item.least_point.substitute(dual.eliminated) for item in lagrangian.smooth}
    tight = [poly.substitute(squared) for poly in tight]
    for slack in (variable for variable in lagrangian.problem.variables if variable.axes == symbol.axes):
        for poly in sorted(tight, key=lambda poly: len(poly.terms)):
            if (parts := poly.linear_in(slack)) and len(parts[0].terms) == 1:
                tight = [other.substitute({slack: -parts[1] * inverse(parts[0])}) for other in tight]
                break
    for poly in tight:
        variables = poly.having("variable")
        if variables and all(not has_rows(v.axes) and v in derived.primal.variables for v in variables):
            return FreePoint(symbol, *bounds, _without_common_factor(poly))
    return None


@dataclass(frozen=True)
class Solved:
    """The numbers that one or two free points give. The second point has the index i1."""

    points: tuple[FreePoint, ...]
    equations: tuple[Poly, ...]
    values: dict[Symbol, Poly]


def solutions_for(numbers: list[Symbol], points: list[FreePoint]) -> list[Solved]:
    """b from each kind of free point; or b and ρ from a point of each kind, or of each class."""
    if len(numbers) == 1:
        values = [(point, point.solved_for(numbers[0])) for point in points]
        found = [Solved((p,), (p.equation,), {numbers[0]: value}) for p, value in values if value is not None]
        return found if len(found) == len(points) else []
    equations = [point.equation for point in points]
    sums = (index for poly in equations for monomial in poly.terms for index in summed_in(monomial))
    if len(numbers) != 2 or len(points) not in (1, 2) or has_rows("".join(map(kind_of, sums))):
        return []
    if any(point.multiplier.axes != POINT for point in points):
        return []
    if len(points) == 1:
        equations = [equations[0].substitute({LABEL: Poly.of(label)}) for label in (1, -1)]
    first, second = equations[0], equations[1].renamed({POINT_I: POINT_J})
    (a, b), (c, d) = ([poly.derivative(number) for number in numbers] for poly in (first, second))
    e, f = (-poly.substitute(dict.fromkeys(numbers, ZERO)) for poly in (first, second))
    if not (determinant := (a * d - b * c).number) or is_curved(first + e) or is_curved(second + f):
        return []
    solved = {
        numbers[0]: (e * d - b * f) * (1 / determinant),
        numbers[1]: (a * f - e * c) * (1 / determinant),
    }
    return [Solved((points[0], points[-1]), (first, second), solved)]


def _without_common_factor(poly: Poly) -> Poly:
    """(1 + τ)(1 − y f) = 0 says 1 − y f = 0."""
    coefficients = collect(poly, is_scalar_data)
    first = next(iter(coefficients.values()))
    if all(
        value * first.lead == first * value.terms.get(next(iter(first.terms)), 0)
        for value in coefficients.values()
    ):
        return Poly(
            (m, value.terms[next(iter(first.terms))] / first.lead) for m, value in coefficients.items()
        )
    return poly


def full_sphere(derived: Derived) -> tuple[Derived, Symbol, Poly | None] | None:
    """SVDD's dual with Σα = 1, its multiplier and that one's upper bound, if this is SVDD's dual with Σα ≤ 1.

    That is, if it maximises a multiple of Σ α_i ‖x_i‖² − ‖Σ α_i x_i‖²/Σα under no other limit than a box.
    """
    dual = derived.dual
    if len(dual.multipliers) != 1 or len(dual.squares) != 1 or dual.multipliers[0].axes != POINT:
        return None
    (alpha,), (item,) = dual.multipliers, dual.squares
    weight, mean = Poly.of(alpha).sum(POINT_I), (Poly.of(alpha) * POINTS).sum(POINT_I)
    sums = [constraint for constraint in dual.constraints if POINT not in constraint.poly.axes]
    bounds = bounds_of(alpha, dual.constraints)
    times = item.curvature.derivative(alpha)
    if (
        bounds is None
        or bounds[0] != ZERO
        or times.free
        or sign_of(times) <= 0
        or [(constraint.poly, constraint.equality) for constraint in sums] != [(weight - 1, False)]
        or (item.curvature, item.slope) != (times * weight, -times * mean)
        or dual.linear * 2 != (times * alpha * POINTS * POINTS).sum(POINT_I, FEATURE_K)
    ):
        return None
    full = dual.without(*sums).subject_to(Constraint(weight - 1, ZERO, True, sums[0].origin))
    return replace(derived, dual=replace(full, squares=(replace(item, curvature=times),))), alpha, bounds[1]


def textbook_sphere(derived: Derived, taken: frozenset[str]) -> Derived | None:
    """The derivation of SVDD without t ≥ 0, which leads straight to Σα = 1. The names stay."""
    if (sphere := full_sphere(derived)) is None:
        return None
    (total,) = (item for item in sphere[0].dual.constraints if not item.poly.free)
    gone = [term for term in derived.lagrangian.terms if term.multiplier == total.origin]
    bound = gone[0].constraint.bound if gone else None
    if bound is None or bound.value or gone[0].constraint not in derived.primal.constraints:
        return None
    kept = tuple(item for item in derived.primal.constraints if item != gone[0].constraint)
    found = derive_dual(replace(derived.primal, constraints=kept), taken)
    pairs = zip(found.lagrangian.terms, (t for t in derived.lagrangian.terms if t not in gone), strict=True)
    found = _renamed(found, {new.multiplier: old.multiplier for new, old in pairs})
    return found if found.problem.objective == sphere[0].problem.objective else None


@dataclass(frozen=True)
class NuProperty:
    """Every multiplier is in [0, u], and `total` compares their sum with ν m u.

    If `total` is an inequality, it is an equality wherever the variable `level` is positive. `limit` says
    what bounds ν: "box", "balance", "level", or "" if that is not known.
    """

    nu: Symbol
    points: list[FreePoint]
    total: Constraint
    level: Symbol | None
    limit: str


def nu_property(derived: Derived) -> NuProperty | None:
    """It is read from the form of the dual, and never from a parameter's name."""
    dual, points = derived.dual, [point for point in free_points(derived) if point.multiplier.axes == POINT]
    highs = {point.high if point.low == ZERO else None for point in points}
    if (
        len(points) != sum(s.axes == POINT for s in dual.multipliers)
        or len(highs) != 1
        or not (high := highs.pop())
    ):
        return None
    alphas = [Poly.of(point.multiplier) for point in points]
    weight, high = sum_of(alphas).sum(POINT_I), spelled_out(high)
    for total in dual.constraints if not high.free else ():
        sign = total.poly.derivative(points[0].multiplier).number or 0
        if sign not in (1, -1) or not (size := weight - total.poly * sign).is_data:
            continue
        nu = lone_symbol(spelled_out(size) * inverse(high.sum(POINT_I)))
        bounds = (t.constraint.bound for t in derived.lagrangian.terms if t.multiplier == total.origin)
        level = next((b.symbol for b in bounds if b and not b.is_upper and not b.value), None)
        if nu is None or (level is None and not total.equality):
            continue
        others = [c for c in dual.constraints if c != total and not (c.bound and c.poly.free)]
        if len(points) == 1 and (total.equality or sign < 0):
            balance = (alphas[0] * LABEL).sum(POINT_I)
            is_balanced = len(others) == 1 and others[0].equality and others[0].poly in (balance, -balance)
            return NuProperty(nu, points, total, level, "balance" if is_balanced else "" if others else "box")
        # The two sides of a tube: where it has a width, no point meets both constraints with equality.
        both = sum_of(t.g for t in derived.lagrangian.terms if Poly.of(t.multiplier) in alphas)
        is_tube = level in both.symbols and all(
            lone_symbol(t * (1 / t.lead)) and t.lead < 0 and not t.is_data for t in both.each()
        )
        if len(points) == 2 and sign > 0 and is_tube:
            return NuProperty(nu, points, total, level, "level")
    return None


def is_distance_between_hulls(derived: Derived) -> bool:
    """Whether the dual minimises ‖Σ α_i y_i x_i‖ over α ≥ 0 with Σ α_i y_i = 0 and Σα = 2."""
    problem, alpha = derived.problem, Poly.of(derived.dual.multipliers[0])
    signed = alpha * LABEL
    wanted = {-alpha, signed.sum(POINT_I), alpha.sum(POINT_I) - 2}
    found = {c.poly if not c.equality or c.poly in wanted else -c.poly for c in problem.constraints}
    return found == wanted and problem.objective == norm((signed * POINTS).sum(POINT_I), "2", FEATURE)

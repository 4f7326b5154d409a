"""Ordering and bracketing terms as a person would. The result depends on the formula, not on its spelling."""

from functools import lru_cache

from svmqp.duality.algebra import ONE, ZERO, Poly, group, sum_of
from svmqp.duality.functions import collect, content, is_scalar_data
from svmqp.duality.problem import Constraint
from svmqp.duality.symbols import LABEL, Factor, Monomial, Symbol, kind_of, summed_in


def _degree(symbol: Symbol) -> int:
    if symbol.is_data or symbol.is_atomic:
        return int(not symbol.is_data)
    inner = max((_total_degree(m) for arg in symbol.args for m in arg.terms), default=len(symbol.parts))
    return inner * (2 if symbol.role == "square" else 1)


def _total_degree(monomial: Monomial) -> int:
    return sum(_degree(factor.symbol) * abs(int(factor.power)) for factor in monomial)


def _rank(term: Poly) -> tuple:
    """Data, then w, b and ξ; in a dual, the linear terms, then ‖v‖², then the other squares."""
    (monomial,) = term.terms
    unknowns = term.having("variable") or term.having("multiplier")
    kind = min((("k", "", "i", "ik").index(symbol.axes) for symbol in unknowns), default=-1)
    names = sorted(symbol.name for symbol in unknowns)
    if term.is_data:
        return 0, not term.free, bool(monomial), term.lead < 0, term.key
    if term.having("variable"):
        is_loss = any(
            "i" in f.symbol.over + f.symbol.axes * bool(summed_in((f,))) and not f.symbol.is_data
            for f in monomial
        )
        return 2, is_loss, kind, "b" not in names, names, term.key
    has_features = any("k" in symbol.axes for symbol in term.symbols)
    return 1, _total_degree(monomial), not has_features, names, term.lead < 0, term.key


def in_order(poly: Poly) -> list[Poly]:
    terms = sorted(poly.each(), key=_rank)
    # A sum begins with a plus sign if it can.
    return sorted(terms, key=lambda term: term.lead < 0) if terms and terms[0].lead < 0 else terms


def leading_sign(poly: Poly) -> int:
    terms = sorted(poly.each(), key=_rank)
    return -1 if terms and terms[0].lead < 0 else 1


def as_one_term(poly: Poly) -> Poly:
    """As a single term, so that a product with it is not multiplied out."""
    common, rest = content(factored(poly))
    sign = leading_sign(rest)
    return common * sign * group(rest * sign) if len(rest.terms) > 1 else common * rest


def with_factor_out(poly: Poly) -> Poly:
    """(α + β)/(2C), where every term has the same factor."""
    return poly if content(factored(poly))[0].number in (1, -1) else as_one_term(poly)


@lru_cache(maxsize=1000)
def factored(poly: Poly) -> Poly:
    """With common factors taken out: C(1 − τ), y_i(⟨w, x_i⟩ + b) and Σ (α_i − α*_i) x_i."""
    labelled = Poly(term for term in poly.terms.items() if Factor(LABEL, ("i0",)) in term[0])
    if len(labelled.terms) > 1 and not labelled.is_data and len(collect(labelled, is_scalar_data)) > 1:
        common, rest = content(labelled)
        sign = leading_sign(rest)
        return factored(poly - labelled) + common * sign * group(rest * sign)
    terms = ZERO
    for monomial, coefficient in collect(poly, is_scalar_data).items():
        common, rest = content(coefficient)
        if len(rest.terms) > 1 and (monomial or any(common.terms)):
            sign = leading_sign(rest)
            coefficient = common * sign * group(rest * sign)
        terms += coefficient * Poly([(monomial, 1)])
    return _under_one_sum(terms)


def _under_one_sum(poly: Poly) -> Poly:
    alike: dict[object, list[Poly]] = {}
    for term in poly.each():
        (monomial,) = term.terms
        unknown = [factor for factor in monomial if not factor.symbol.is_data]
        joins = summed_in(monomial) == ["I0"] and len(unknown) == 1 and unknown[0].indices == ("I0",)
        data = tuple(factor for factor in monomial if factor.symbol.is_data)
        alike.setdefault((data, abs(term.lead), unknown[0].power) if joins else term, []).append(term)
    results = []
    for terms in alike.values():
        if len(terms) == 1:
            results.append(terms[0])
            continue
        opened = sum_of(
            Poly.term((f.renamed({"I0": "i_"}) for f in m), v) for m, v in sum_of(terms).terms.items()
        )
        common, rest = content(opened)
        sign = leading_sign(rest)
        results.append((common * sign * group(rest * sign)).sum("i_"))
    return sum_of(results)


def components(monomial: Monomial) -> list[Monomial]:
    """The factors in sets that share no summed index."""
    found: list[Monomial] = []
    for factor in monomial:
        joined = [part for part in found if {*summed_in(part)} & {*factor.indices}]
        found = [part for part in found if part not in joined] + [
            (*(f for part in joined for f in part), factor)
        ]
    return found


def factor_order(factor: Factor) -> tuple:
    """α_i y_i x_i, and u_i ξ_i."""
    symbol = factor.symbol
    has_features = any(kind_of(index) == "k" for index in factor.indices) or symbol.role == "inner"
    place = 1 if symbol.role == "multiplier" else 2 if symbol == LABEL else 0 if symbol.is_data else 3
    if symbol.role == "group":
        place = 3 if symbol.is_data or symbol.args[0].having("variable") else 1
    if symbol.role == "variable":
        place = 4
    return (
        bool(factor.indices),
        has_features,
        place,
        symbol.name in ("m", "d"),
        symbol.name.lower(),
        factor.indices,
    )


def sides(constraint: Constraint) -> tuple[Poly, str, Poly]:
    """A primal constraint as it was written, with w on the left."""

    def weight(poly: Poly) -> int:
        return max((2 if symbol.axes == "k" else 1 for symbol in poly.having("variable")), default=0)

    if constraint.bound and not constraint.right:
        return solved_sides(constraint)
    if weight(constraint.right) > weight(constraint.left) or (
        weight(constraint.right) == weight(constraint.left) == 2 and LABEL in constraint.right.symbols
    ):
        return constraint.right, "=" if constraint.equality else "≥", constraint.left
    return constraint.left, "=" if constraint.equality else "≤", constraint.right


def solved_sides(constraint: Constraint) -> tuple[Poly, str, Poly]:
    """A dual constraint with its multipliers on the left and its data on the right."""
    if (bound := constraint.bound) is not None:
        return Poly.of(bound.symbol), "=" if constraint.equality else "≥≤"[bound.is_upper], bound.value
    poly = constraint.poly
    left = poly.select(lambda term: not term.is_data)
    positive = left.select(lambda term: term.lead > 0)
    if poly == left and ZERO != positive != left and (poly.free or not constraint.equality):
        return positive, "=" if constraint.equality else "≤", positive - left
    sign = leading_sign(left)
    common = content(left)[0].number
    scale = ONE * (sign / abs(common) if common else sign)
    return left * scale, "=" if constraint.equality else "≤" if sign > 0 else "≥", (left - poly) * scale

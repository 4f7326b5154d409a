"""The form in which a formula is printed: the order of its terms, its factors, and the means in it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from svmqp.duality.algebra import (
    CLASSES,
    FEATURE,
    IDENTITY,
    LABEL,
    ONE,
    POINT,
    POINT_I,
    POINT_J,
    POINTS,
    POSITIVES,
    SIZES,
    SUMMED_FEATURE,
    ZERO,
    Factor,
    Monomial,
    Poly,
    Symbol,
    axes_rank,
    by_class,
    collect,
    content,
    group,
    has_rows,
    indices_of,
    is_scalar_data,
    kind_of,
    lone_symbol,
    opened,
    power,
    sign_of,
    sum_of,
    summed_in,
    sums_over,
    unbracketed,
)
from svmqp.duality.kernel_form import contracted, inner
from svmqp.duality.problem import Constraint

# These are only printed. Each has its definition as its argument, and the algebra never sees them.
NEGATIVES = Symbol("m_neg", sign=1, args=(Poly.of(SIZES[POINT]) - POSITIVES,))
MEMBERS = {
    1: Symbol("pos", "class", POINT, 1, (by_class(ONE, ZERO),)),
    -1: Symbol("neg", "class", POINT, 1, (by_class(ZERO, ONE),)),
}


def is_own_class(factor: Factor) -> bool:
    return factor.symbol.source == IDENTITY[CLASSES] and factor.symbol.via == ("y({})", "{}")


def coefficients(vector: Poly) -> Poly | None:
    """The c_i of a vector that is Σ c_i x_i."""
    weights = vector.derivative(POINTS)
    return (
        weights
        if vector.axes in (FEATURE, FEATURE + CLASSES) and (weights * POINTS).sum(POINT_I) == vector
        else None
    )


def double_sum_of(weights: Poly) -> Poly:
    """Σ Σ c_i c_j ⟨x_i, x_j⟩."""
    pair = (
        weights
        * weights.renamed({POINT_I: POINT_J})
        * Poly.term([Factor(inner(POINTS, POINTS), (POINT_I, POINT_J))])
    )
    return pair.sum(POINT_I, POINT_J)


def in_inner_products(poly: Poly, short: Callable[[Poly], Poly]) -> Poly:
    """‖Σ c_i x_i‖² as the double sum of c_i c_j ⟨x_i, x_j⟩, where `short` writes c_i as one term."""

    def double_sum(symbol: Symbol) -> Poly | None:
        weights = coefficients(symbol.args[0])
        return None if weights is None else double_sum_of(short(weights))

    def root(symbol: Symbol) -> Poly | None:
        found = (
            double_sum(symbol) if (symbol.role, symbol.name, symbol.over) == ("norm", "2", FEATURE) else None
        )
        return found and power(found, Fraction(1, 2))

    terms = []
    for monomial, value in contracted(poly).map(root).terms.items():
        squares = [
            f
            for f in monomial
            if f.symbol.role == "square" and f.indices[:1] == (SUMMED_FEATURE,) and f.power == 1
        ]
        found = double_sum(squares[0].symbol) if squares else None
        rest = (f for f in monomial if not found or f != squares[0])
        if found and squares[0].indices[1:]:  # one vector for each class
            own = {squares[0].indices[1]: opened(CLASSES)}
            product = Poly.term((f.renamed(own) for f in rest), value) * found.renamed(
                {f"{CLASSES}0": opened(CLASSES)}
            )
            terms.append(product.sum(opened(CLASSES)))
        else:
            terms.append(Poly.term(rest, value) * (found or 1))
    return sum_of(terms)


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
    kind = min((3 if s.axes == POINT + FEATURE else axes_rank(s.axes) for s in unknowns), default=-1)
    names = sorted(symbol.name for symbol in unknowns)
    if term.is_data:
        return 0, not term.free, bool(monomial), term.lead < 0, term.key
    if term.having("variable"):
        is_loss = any(
            has_rows(f.symbol.over + f.symbol.axes * bool(summed_in((f,)))) and not f.symbol.is_data
            for f in monomial
        )
        return 2, is_loss, kind, "b" not in names, names, term.key
    has_features = any(FEATURE in symbol.axes for symbol in term.symbols)
    return 1, _total_degree(monomial), not has_features, names, term.lead < 0, term.key


def in_order(poly: Poly) -> list[Poly]:
    terms = sorted(poly.each(), key=_rank)
    # A sum begins with a plus sign if it can.
    return sorted(terms, key=lambda term: term.lead < 0) if terms and terms[0].lead < 0 else terms


def leading_sign(poly: Poly) -> int:
    terms = sorted(poly.each(), key=_rank)
    return -1 if terms and terms[0].lead < 0 else 1


def as_one_term(poly: Poly, turn: bool = True) -> Poly:
    """As a single term, so that a product with it is not multiplied out. It may `turn` the bracket's sign."""
    common, rest = content(factored(folded(poly)))
    sign = leading_sign(rest) if turn else 1
    return common * sign * group(rest * sign) if len(rest.terms) > 1 else common * rest


def with_factor_out(poly: Poly) -> Poly:
    """(α + β)/(2C), where every term has the same factor."""
    return poly if content(factored(folded(poly)))[0].number in (1, -1) else as_one_term(poly)


@lru_cache(maxsize=1000)
def folded(poly: Poly) -> Poly:
    """With what the algebra multiplied out put together again: sums over one class, z̄, z_i − z̄ and γ − μ."""
    if POSITIVES in poly.symbols and poly != NEGATIVES.args[0]:
        rest = NEGATIVES.args[0]
        others = {group(rest * sign).symbols[0]: Poly.of(NEGATIVES) * sign for sign in (1, -1)}
        poly = sum_of(
            term.substitute({f.symbol: others[f.symbol] for f in term.monomial if f.symbol in others})
            for term in poly.each()
        )
    for rule in (_over_one_class, _centred, _with_a_mean, _with_one_factor, _of_a_pair, _for_each_class):
        while found := next((pair for term in poly.each() for pair in rule(term, poly)), None):
            poly = poly - found[0] + found[1]
    # α_i + (z_i − z̄) needs no brackets.
    return sum_of(
        unbracketed(term) if lone_symbol(term) and term.having("mean") and len(poly.terms) > 1 else term
        for term in poly.each()
    )


# Each rule gives terms of the polynomial that begin with `term`, and the one term that they add up to.
_Folds = Iterator[tuple[Poly, Poly]]


def _over_one_class(term: Poly, poly: Poly) -> _Folds:
    """Σ f_i + Σ y_i f_i is twice the sum over the positive class, and γ + γ y_i is 2γ [y_i = +1]."""
    for label in (f for f in term.monomial if f.symbol == LABEL and (summed_in((f,)) or not term.is_data)):
        rest = tuple(f for f in term.monomial if f != label)
        other = Poly.term(rest, term.lead, summed_in(term.monomial))
        for sign, members in MEMBERS.items():
            if poly.terms.get(other.monomial) == other.lead * sign:
                yield (
                    term + other * sign,
                    Poly.term((*rest, label._replace(symbol=members)), 2 * sign * term.lead),
                )


def size_of_class(members: Symbol | None = None) -> Symbol:
    return SIZES[POINT] if members is None else POSITIVES if members == MEMBERS[1] else NEGATIVES


def summed(averaged: Symbol, members: Symbol | None = None) -> Poly:
    return (Poly.of(averaged) * (members or 1)).sum(POINT_I)


def _means(term: Poly) -> Iterator[tuple[Poly, Factor, Poly]]:
    """Each way to write it as a product with a mean: the other factors, what is averaged, and the mean."""
    monomial = term.monomial
    for factor in sorted(monomial, key=lambda f: len(f.indices)):
        if not (
            factor.symbol.is_atomic
            and factor.power == 1
            and factor.indices[:1]
            and sums_over(factor.indices[0], POINT)
            and factor.symbol.axes in (POINT, POINT + FEATURE)
            and not factor.symbol.source
        ):
            continue
        beside = [f for f in monomial if factor.indices[0] in f.indices and f != factor]
        if [f.symbol.role for f in beside] not in ([], ["class"]):
            continue
        parts = (factor.symbol, *(f.symbol for f in beside))
        size = size_of_class(*parts[1:])
        if any(f.symbol == size and f.power < 0 for f in monomial):
            value = summed(*parts) * power(Poly.of(size), -1)
            mean = Symbol("", "mean", value.axes, args=(value,), parts=parts)
            free = {i: opened(FEATURE) for i in factor.indices if sums_over(i, FEATURE)}  # until `_times`
            rest = (f.renamed(free) for f in monomial if f not in (factor, *beside))
            yield Poly.term((*rest, Factor(size, ())), term.lead), factor.renamed(free), Poly.of(mean)


def _times(rest: Poly, factor: Factor) -> Poly:
    """The factor joins the product under its sums."""
    return Poly.term(
        (f.renamed({opened(FEATURE): opened(FEATURE).upper()}) for f in (*rest.monomial, factor)), rest.lead
    )


def _centred(term: Poly, poly: Poly) -> _Folds:
    """Σ z_i f_i − z̄ Σ f_i is Σ (z_i − z̄) f_i."""
    for rest, averaged, mean in _means(term):
        for index in (i for i in (*indices_of(rest.monomial), *poly.free) if kind_of(i) == POINT):
            entry = Factor(averaged.symbol, (index, *averaged.indices[1:]))
            other = -_times(rest, entry)
            if poly.terms.get(other.monomial) == other.lead and rest.monomial:
                centred = group(-mean + averaged.symbol).symbols[0]
                yield term + other, -_times(rest, entry._replace(symbol=centred))


def _with_a_mean(term: Poly, poly: Poly) -> _Folds:
    """A mean of unknowns that stands by itself, as in (C/m) Σ ξ_i, stays a sum."""
    for rest, averaged, mean in _means(term):
        if averaged.symbol.is_data or POINT in poly.axes or summed_in(rest.monomial):
            yield term, _times(rest, Factor(mean.symbols[0], averaged.indices[1:]))


def _with_one_factor(term: Poly, poly: Poly) -> _Folds:
    """γ f − μ f is (γ − μ) f, if f is more than one symbol."""
    for first in (
        f for f in term.monomial if f.symbol.role == "multiplier" and not f.indices and f.power == 1
    ):
        rest = Poly.term((f for f in term.monomial if f != first), term.lead)
        for second in poly.having("multiplier") if len(rest.monomial) > 1 and term.lead > 0 else ():
            other = -rest * second
            if not second.axes and poly.terms.get(other.monomial) == other.lead:
                yield term + other, rest * group(Poly.of(first.symbol) - second)


def _of_a_pair(term: Poly, poly: Poly) -> _Folds:
    """f x_a(p) − f x_b(p) is f (x_a(p) − x_b(p)), and likewise with their inner products."""

    def is_end(factor: Factor) -> bool:
        return factor.power == 1 and any(
            s.source and s.are_points for s in (factor.symbol, *factor.symbol.parts)
        )

    for rest, ends in collect(poly, is_end).items():
        kinds = {(m[0].symbol.role, *sorted(m[0].indices)) if len(m) == 1 else () for m in ends.terms}
        if (
            len(ends.terms) > 1
            and rest
            and len(kinds) == 1
            and (kind := kinds.pop())
            and {*rest} < {*term.monomial}
        ):
            _, size = min(ends.terms.items(), key=lambda end: [s.via for s in end[0][0].symbol.within])
            whole = Symbol("", "group", "".join(sorted(map(kind_of, kind[1:]))))
            own = dict(zip(sorted(kind[1:], key=str.lower), whole.indices, strict=True))
            inside = sum_of(Poly.term([m[0].renamed(own)], value / size) for m, value in ends.terms.items())
            joined = Poly.term((*rest, Factor(replace(whole, args=(inside,)), (*own,))), size)
            yield sum_of(Poly.term(rest + m, value) for m, value in ends.terms.items()), joined


def _for_each_class(term: Poly, poly: Poly) -> _Folds:
    """The vector of a class is one sum over the points."""
    sums = poly.select(lambda t: t.axes == FEATURE + CLASSES and t.having("multiplier") and coefficients(t))
    if len(sums.terms) > 1 and term == sums.each()[0]:
        yield sums, (as_one_term(sums.derivative(POINTS)) * POINTS).sum(POINT_I)


@lru_cache(maxsize=1000)
def factored(poly: Poly) -> Poly:
    """With common factors taken out: C(1 − τ), y_i(⟨w, x_i⟩ + b) and Σ (α_i − α*_i) x_i."""
    labels = (
        f for m in poly.terms for f in m if (f.symbol.source or f.symbol) == LABEL and f.indices[0][1:] == "0"
    )
    label = next((f for f in labels if not summed_in((f,))), None)
    labelled = Poly(term for term in poly.terms.items() if label in term[0])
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
        over = (*summed_in(monomial),)
        joins = len(over) == len(unknown) == 1 and unknown[0].indices == over and has_rows(kind_of(over[0]))
        data = tuple(factor for factor in monomial if factor.symbol.is_data)
        alike.setdefault((data, over, abs(term.lead), unknown[0].power) if joins else term, []).append(term)
    results = []
    for terms in alike.values():
        if len(terms) == 1:
            results.append(terms[0])
            continue
        (index,) = summed_in(terms[0].monomial)
        own = opened(index)
        inside = sum_of(
            Poly.term((f.renamed({index: own}) for f in m), v) for m, v in sum_of(terms).terms.items()
        )
        common, rest = content(inside)
        sign = leading_sign(rest)
        results.append((common * sign * group(rest * sign)).sum(own))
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
    has_features = any(kind_of(index) == FEATURE for index in factor.indices) or symbol.role == "inner"
    if symbol.role == "variable" or symbol.loss:
        place = 4
    elif symbol.role == "group":
        place = 3 if symbol.is_data or symbol.args[0].having("variable") else 1
    elif symbol.role == "multiplier":
        place = 1
    else:
        place = 2 if (symbol.source or symbol) == LABEL else 0 if symbol.is_data else 3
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
        return max((2 if FEATURE in symbol.axes else 1 for symbol in poly.having("variable")), default=0)

    def is_labelled(poly: Poly) -> bool:
        own = (f for term in poly.each() if not term.is_data for f in term.monomial)
        return LABEL in poly.symbols or any(map(is_own_class, own))

    if constraint.bound and not constraint.right:
        return solved_sides(constraint)
    if weight(constraint.right) > weight(constraint.left) or (
        weight(constraint.right) == weight(constraint.left) == 2 and is_labelled(constraint.right)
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
    factor, rest = content(factored(left))
    if not poly.free and factor.number is None and (sign := sign_of(factor)):  # (1 + c) Σ α_i y_i = 0
        right = factored(left - poly) * power(factor * sign, -1)
        return solved_sides(replace(constraint, left=unbracketed(rest * sign), right=unbracketed(right)))
    sign = leading_sign(left)
    common = content(left)[0].number
    scale = ONE * (sign / abs(common) if common else sign)
    return left * scale, "=" if constraint.equality else "≤" if sign > 0 else "≥", (left - poly) * scale

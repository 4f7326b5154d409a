"""The steps from the dual back to a model: complementary slackness, recovery, and the kernel."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial

from svmqp.document import BREAK, Prose, Row, verbatim
from svmqp.duality.algebra import (
    CLASSES,
    FEATURE,
    FEATURE_K,
    POINT,
    POINT_I,
    POINT_J,
    POINTS,
    POSITIVES,
    SETS,
    ZERO,
    Poly,
    Symbol,
    apply,
    bracketed,
    content,
    expanded,
    has_rows,
    inverse,
    lone_symbol,
    maximum,
    opened,
    power,
    sign_of,
    square,
    summed_in,
)
from svmqp.duality.arrangement import (
    NEGATIVES,
    as_one_term,
    coefficients,
    double_sum_of,
    in_inner_products,
    is_own_class,
    sides,
    with_factor_out,
)
from svmqp.duality.derived import (
    FreePoint,
    Solved,
    free_points,
    nu_property,
    solutions_for,
)
from svmqp.duality.dual_source import closed_forms
from svmqp.duality.kernel_form import contracted, inner, obstacle, plane_offset, sphere_level
from svmqp.duality.lagrangian import Term
from svmqp.duality.lines import NEW_POINT, AtOptimum, Line
from svmqp.duality.printer import Writer, listed
from svmqp.duality.problem import Names


def _short(w: Writer, weights: Poly) -> Poly:
    """The c_i in Σ c_i x_i as one term. A long one gets a name, with its formula as the symbol's argument."""
    one = as_one_term(weights)
    for factor in one.monomial:
        inside = factor.symbol.args[0] if factor.symbol.role == "group" and factor.power == 1 else ZERO
        is_long = sum(map(len, inside.terms)) > 3 or any(map(summed_in, inside.terms))
        if POINT in inside.axes and not inside.is_data and is_long:
            named, sign = w.show.named, -1 if -inside in w.show.named else 1
            if inside * sign not in named:
                name = Names({*w.names, *(symbol.name for symbol in named.values())}).fresh("a", "c", "g")
                named[inside] = Symbol(name, "multiplier", inside.axes, args=(inside,))
            return one.substitute({factor.symbol: Poly.of(named[inside * sign]) * sign})
    return one


def _without_a_square_of_vectors(symbol: Symbol) -> Poly | None:
    return power(symbol.args[0], 2) if symbol.role == "square" and FEATURE in symbol.axes else None


def dual_problem(w: Writer) -> list[Row]:
    problem = w.derived.problem
    if obstacle(w.derived.primal):
        return w.problem(problem)
    for weights in filter(None, map(coefficients, closed_forms(w.derived).values())):
        _short(w, weights)  # so that a name has the sign that it has in w
    written = problem.map(lambda poly: in_inner_products(poly, partial(_short, w)))
    if w.show.kernel:  # what is left is a norm of several kinds of points
        written = written.map(lambda poly: contracted(poly.map(_without_a_square_of_vectors)))
    for new, old in zip(written.polys, problem.polys, strict=True):
        w.show.equal(old, new)
    named = (symbol for symbol in written.having("multiplier") if symbol.args)
    rows = w.problem(written)
    return rows + [
        Row("where", w.relation(Poly.of(s), "=", s.args[0]) + _if_feasible(w, s), "", True) for s in named
    ]


def _if_feasible(w: Writer, named: Symbol) -> str:
    """Where Σ_r α_ir = C is a constraint, the coefficient δ Σ_c α_ic − α_ir is Cδ − α_ir."""
    (formula,) = named.args
    deltas = {Poly.term([f]) for m in formula.terms for f in m if is_own_class(f) and not summed_in((f,))}
    zeros = (c.poly * sign for c in w.derived.dual.constraints if c.equality for sign in (1, -1))
    for short in (formula + zero * delta for zero in zeros for delta in deltas):
        if not any(map(summed_in, short.terms)):
            w.show.lines.append(AtOptimum(text := f" = {w.show(short)}", short, formula))
            return text
    return ""


def complementary_slackness(w: Writer) -> Iterator[Prose]:
    found = w.derived.lagrangian
    terms = [term for term in found.terms if not term.constraint.equality]
    if not terms and not found.norms:
        yield "The primal has no inequality, so there is no further condition."
        return
    yield (
        "At an optimum, $L$ equals the objective. Each term that was added to it is $≤ 0$, so each is 0:"
        if terms
        else "At an optimum, $L$ equals the objective, so each norm equals the product that replaced it:"
    )
    rows = []
    for term in terms:
        product = w.show.by_coordinate.equal(-term.g * term.multiplier, bracketed(-term.g) * term.multiplier)
        rows.append(Row(product, "= 0", _with(w, term.multiplier)))
    for norm in found.norms:
        pairing = (bracketed(norm.norm.args[0]) * norm.z).sum(f"{norm.norm.over}0")
        rows.append(
            Row(
                w.show(pairing), "= " + w.show(norm.weight * norm.norm, arrange=as_one_term), _with(w, norm.z)
            )
        )
    yield rows
    if terms:
        yield (
            "With stationarity and the constraints of both problems, these are the KKT conditions. They hold "
            "exactly at the optimal solutions."
        )
    cases = [(p.multiplier.axes, row) for p in free_points(w.derived) for row in _cases(w, p, terms)]
    kinds = dict(cases)
    if cases:
        each = listed("point" if kind == POINT else f"${SETS[kind].letters[0]}$" for kind in kinds)
        yield f"For each {each}, they give these cases:"
        yield [row for _, row in cases]
    if POINT in kinds:
        yield "A point whose multiplier is not 0 is called a support vector."
    yield from _nu_property(w, terms)


def _nu_property(w: Writer, terms: list[Term]) -> Iterator[Prose]:
    found = nu_property(w.derived)
    if found is None or not all(len(_cases(w, point, terms)) == 3 for point in found.points):
        return
    nu, high = w.inline(found.nu), w.show(found.points[0].high or ZERO)
    alphas = [w.inline(point.multiplier) for point in found.points]
    most = f"at most a fraction {nu} of the points have a slack above 0"
    least = f"at least a fraction {nu} of the points are support vectors"
    reason = f"A point with a slack above 0 has a multiplier equal to ${high}$, and no multiplier is larger."
    level = w.show(Poly.of(found.level or ZERO))
    if found.level is None:
        conclusion = f"{most}, and that {least}."
    elif len(alphas) == 1:
        conclusion = f"{least}. If ${level} > 0$, it holds with equality, and then {most}."
    else:
        conclusion = (
            f"{most}. If ${level} > 0$, it holds with equality, and one of {listed(alphas)} is 0 for each "
            f"$i$. Then {least}."
        )
    yield f"The {nu}-property. {reason} So ${w.constraint(found.total)}$ says that {conclusion}"
    largest, above = "1", "the dual is infeasible and the primal is unbounded"
    if found.limit == "balance":
        largest = f"2 {w.show.word('min')}({w.show(Poly.of(POSITIVES))}, {w.show(Poly.of(NEGATIVES))})/m"
        above += (
            ", because each class holds half of the sum of the multipliers. The two classes have "
            f"{w.inline(POSITIVES)} and {w.inline(NEGATIVES)} points"
        )
        w.show.means[NEGATIVES] = True
    elif found.limit == "level" or w.exact is not w.derived:
        above = f"${level} = 0$" if found.level else "the sphere shrinks to a point"
    if found.limit:
        yield f"The range of {nu} is $0 < {nu.strip('$')} ≤ {largest}$. Above it {above}."


def _with(w: Writer, multiplier: Symbol) -> str:
    """The value of a multiplier that was removed, if it is short."""
    value = w.derived.dual.eliminated.get(multiplier)
    if value is None or len(value.terms) > 3 or not all(symbol.is_atomic for symbol in value.symbols):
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
    slacks = [symbol for symbol in term.g.having("variable") if symbol.axes == point.multiplier.axes]
    if point.high is None:
        tight = w.constraint(replace(term.constraint, equality=True))
        w.show.lines.append(AtOptimum(f"{name} > 0 ⇒ {tight}", term.g, where=(Poly.of(point.multiplier),)))
        return [Row(f"{name} > 0", f" ⇒  {tight}")]
    partner = next((t for t in terms if slacks and lone_symbol(-t.g) == slacks[0]), None)
    if len(slacks) != 1 or partner is None:
        return []
    if dual.eliminated.get(partner.multiplier, ZERO).having("multiplier") != [point.multiplier]:
        return []
    slack = w.show(Poly.of(slacks[0]))
    left, sign, right = sides(term.constraint.substitute({slacks[0]: ZERO}))
    above, below = Poly.of(point.multiplier), point.high - point.multiplier
    cases = [
        (f"{name} = 0", (below,), "=", sign),
        (_between(w, point), (above, below), "=", "="),
        (f"{name} = {w.show(point.high)}", (above,), "≥", "≤" if sign == "≥" else "≥"),
    ]
    rows = []
    for case, where, of_slack, of_point in cases:
        rows.append(Row(case, f" ⇒  {slack} {of_slack} 0,  {w.relation(left, of_point, right)}"))
        for a, relation, b in ((Poly.of(slacks[0]), of_slack, ZERO), (left, of_point, right)):
            w.show.lines.append(AtOptimum(case + rows[-1].body, a, b, sign=relation, where=where))
    return rows


def recovery(w: Writer) -> Iterator[Prose]:
    derived = w.derived
    own, known = derived.primal.variables, closed_forms(derived)
    if direct := [symbol for symbol in own if symbol in known]:
        yield f"Given the dual's answer, stationarity gives {listed(map(w.inline, direct))}:"
        yield [Row(w.show(Poly.of(s)), "= " + w.show(known[s], arrange=with_factor_out)) for s in direct]
    for vector in (symbol for symbol in own if FEATURE in symbol.axes and symbol not in known):
        yield _open_vector(w, vector)
    numbers = [symbol for symbol in own if not symbol.axes and symbol not in known]
    points = [p for p in free_points(derived) if {*numbers} & {*p.equation.symbols}]
    names = listed(map(w.inline, numbers)) if numbers else ""
    solutions = solutions_for(numbers, points)
    if solutions and len(numbers) == 1:
        also = " and stationarity" * bool(derived.lagrangian.smooth)
        yield f"By complementary slackness{also}, one point is enough to give {names}:"
        yield from _solved(w, solutions, lambda formula: formula, {})
        is_boxed = all(point.low is not None and point.high is not None for point in points)
        if is_boxed and not derived.lagrangian.smooth:
            yield (
                f"If there is no such point, each point gives only an upper or a lower bound on {names}. Any "
                "value between these bounds that meets the other KKT conditions is optimal."
            )
    elif solutions:
        yield f"By complementary slackness, two points are enough to give {names}."
        yield from _solved(w, solutions, lambda formula: formula, {})
        yield (
            "If there are no such points, then any values that meet the other conditions of complementary "
            "slackness and the constraints are optimal."
        )
    elif points:
        yield f"By complementary slackness, these equations hold. They are linear in {names}:"
        yield [Row(w.show(point.equation), "= 0", _where(w, point)) for point in points]
        yield (
            f"If they do not fix {names}, then any values that also meet the other conditions of "
            "complementary slackness and the constraints are optimal."
        )
    elif numbers:
        also = "stationarity, " * bool(derived.lagrangian.smooth)
        yield f"Any value of {names} that meets {also}complementary slackness and the constraints is optimal."
    slacks = [symbol for symbol in own if symbol.axes and FEATURE not in symbol.axes and symbol not in known]
    formulas = [_least_slack(w, symbol) for symbol in slacks]

    def spelled(formula: Poly) -> str:
        args = top.args if (top := lone_symbol(formula)) and top.role == "max" else ()
        return w.show.word("max") + w.show.enclosed(", ".join(map(w.show, args))) if args else w.show(formula)

    if slacks and all(formulas):
        yield "Each slack is the smallest that its constraints allow:"
        for slack, formula in zip(slacks, formulas, strict=True):
            w.show.lines.append(
                AtOptimum(f"{w.show(Poly.of(slack))} = {spelled(formula)}", formula, Poly.of(slack))
            )
        yield [Row(w.show(Poly.of(s)), "= " + spelled(f)) for s, f in zip(slacks, formulas, strict=True)]
    elif slacks:
        also = ", stationarity" * bool(derived.lagrangian.smooth)
        yield f"The constraints{also} and complementary slackness then give {listed(map(w.inline, slacks))}."


def _solved(
    w: Writer, solutions: list[Solved], form: Callable[[Poly], Poly], known: dict[Symbol, Poly]
) -> Iterator[Prose]:
    """b or ρ from the points that lie exactly on the boundary. `form` may put in the `known` w."""
    rows: list[Row] = []
    show = replace(w.show, letters=w.show.letters | {POINT_J: "j"})
    for solved in solutions:
        texts = [show.equal(value, form(value), given=known) for value in solved.values.values()]
        for equation in solved.equations:
            show.lines.append(Line(" and ".join(texts), equation.substitute(solved.values)))
        note = _where(w, solved.points[0]) if len(solved.points) == 1 else ""
        rows += [
            Row(show(Poly.of(s)), f"= {text}", note) for s, text in zip(solved.values, texts, strict=True)
        ]
    if len((solved := solutions[0]).points) == 2:
        points = []
        for at, (letter, point) in enumerate(zip("ij", solved.points, strict=True)):
            between = _between(
                replace(w, show=replace(show, letters={POINT_I: letter, FEATURE_K: ""})), point
            )
            label = f"y_{letter} = {'+−'[at]}1" * (solved.points[0] == solved.points[1])
            conditions = [f"${text}$" for text in (label, between) if text]
            points.append(f"any point ${letter}$" + (f" with {listed(conditions)}" if conditions else ""))
        yield f"Take {points[0]}, and {points[1]}:"
    yield rows


def _where(w: Writer, point: FreePoint) -> str:
    condition = _between(w, point)
    return (
        w.words("for any ")
        + SETS[point.multiplier.axes].letters[0]
        + f"{w.words(' with ')}{condition}" * bool(condition)
    )


def _least_slack(w: Writer, slack: Symbol) -> Poly:
    """The largest of its lower bounds, or 0 if it has other constraints or may be better off large."""
    problem, bounds = w.derived.lagrangian.problem, []
    for constraint in (item for item in problem.constraints if slack in item.unknowns):
        parts = constraint.poly.linear_in(slack)
        over = constraint.poly.axes.removeprefix(slack.axes)
        if not parts or constraint.equality or sign_of(parts[0]) >= 0 or over not in ("", CLASSES):
            return ZERO
        bound = -parts[1] * inverse(parts[0])
        bounds.append(apply(Symbol("", "largest", args=(bound,), over=over)) if over else bound)
    tied = any(has_rows(symbol.axes) for bound in bounds for symbol in bound.having("variable"))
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
            entry = w.show.by_coordinate(Poly.of(vector))
            size = w.show.enclosed(w.show.by_coordinate(z), "||")
            if term.norm.name == "1":
                return f"{text} In particular, ${entry} = 0$ wherever ${size} < {w.show(limit)}$."
            if term.norm.name == "2":
                return f"{text} If {w.inline(z)} is not 0, then {name} points in its direction."
    return text


def kernel(w: Writer) -> Iterator[Prose]:
    derived = w.derived
    if reason := obstacle(derived.primal, lambda name: f"${w.show.name(name)}$"):
        yield (
            f"There is no kernel form, because {reason}. A kernel gives the inner products of the points, "
            "and not their coordinates."
        )
        for name, axes in w.reading.layout.axes.items():
            if axes[1:] == (FEATURE,) and axes[0] != FEATURE and name not in w.reading.layout.points:
                yield f"If the rows of {verbatim(name)} are points, pass {verbatim(f'svmqp.Points({name})')}."
        return
    if not any(symbol.are_points for symbol in derived.primal.symbols):
        yield "The points themselves do not occur in the primal, so a kernel does not change the dual."
        return
    if any(FEATURE in symbol.axes for symbol in derived.dual.multipliers) or any(
        FEATURE in c.poly.axes for c in derived.dual.constraints
    ):
        yield (
            "The primal holds only inner products and Euclidean norms, so it depends on the points only "
            "through $K_ij = k(x_i, x_j)$. "
            "For a kernel $k$, factor the matrix $K$ into the inner products of vectors, and use those "
            "vectors as the points in the dual above."
        )
        return
    yield (
        "The points occur in the dual only in inner products. So each $x_i$ can be replaced by its image "
        "$φ(x_i)$ "
        "in a feature space, where the inner product is a kernel: $k(x_i, x_j) = ⟨φ(x_i), φ(x_j)⟩$."
    )
    yield dual_problem(w.with_kernel)
    for symbol in derived.primal.having("data"):
        if re.search(r"\bX\b", symbol.code) and not symbol.are_points:
            yield f"{w.inline(symbol)} is taken as given here: it must be computed before the kernel is used."
    yield from _decision(w)


def _decision(w: Writer) -> Iterator[Prose]:
    derived, show = w.derived, w.with_kernel.show
    vector = derived.primal.variables[0]
    directions = [
        Poly.of(t.z).substitute(derived.dual.eliminated)
        for t in derived.lagrangian.norms
        if t.z.axes == FEATURE
    ]
    value = closed_forms(derived).get(vector) or next(iter(directions), ZERO)
    weights = coefficients(value)
    name, known = show(Poly.of(vector)), closed_forms(derived)
    if vector.axes != FEATURE or weights is None:
        yield from _with_other_sets(w.with_kernel)
        return
    weights = _short(w, weights)
    if vector not in known and (radius := _length_of(w, vector)):
        size = radius * power(double_sum_of(weights), Fraction(-1, 2))
        scale = Symbol(Names({*w.names}).fresh("s", "q"), "multiplier", args=(size,))
        yield f"If ${show(value)}$ is not 0, then ${name}$ has its direction and the length ${show(radius)}$:"
        weights, value = weights * scale, value * scale
        known |= {vector: value}
        yield [Row(name, f"= {show(value)}"), Row(show(Poly.of(scale)), f"= {show(size)}")]
        show.equal(radius * radius, square(Poly.of(vector)).sum(FEATURE_K), given=known)
    score = (weights * inner(POINTS, NEW_POINT)).sum(POINT_I)
    product = Poly.of(inner(vector, NEW_POINT))
    show.equal(product, score, given={vector: value})
    if vector not in known:
        yield (
            f"${name}$ is a multiple of ${show(value)}$, so $⟨{name}, φ(x)⟩$ is that multiple of "
            f"${show(score)}$."
        )
        return

    def without_w(formula: Poly) -> Poly:
        entry = weights.renamed({POINT_I: opened(POINT)}) * Poly.of(inner(POINTS, POINTS)).renamed(
            {POINT_I: opened(POINT), POINT_J: POINT_I}
        )
        values = {inner(vector, POINTS): entry.sum(opened(POINT)), inner(vector): double_sum_of(weights)}
        return contracted(expanded(formula)).substitute(values)

    offsets = plane_offset(derived, w.reading.task)
    if sphere := sphere_level(derived):
        level, length = Poly.of(sphere[0]), Poly.of(inner(vector))
        radius = level if sphere[1] else level + length
        meant = radius - square(Poly.of(NEW_POINT) - vector).sum(FEATURE_K)
        parts = (level, -Poly.of(inner(NEW_POINT)), score * 2, without_w(radius - level - length))
        squared = show(level) + f" + ‖{name}‖²" * (not sphere[1])
        yield "A new point $x$ is inside the sphere if $f(x) ≥ 0$, where"
        yield [
            Row("f(x)", f"= {squared} − ‖φ(x) − {name}‖²"),
            Row("", f"= {show.equal(meant, *parts, given=known)}"),
        ]
    elif offsets is not None:
        use = {"classification": "is given the sign of", "regression": "is given the value"}.get(
            w.reading.task, "has the score"
        )
        yield f"${name}$ itself is never needed. A new point $x$ {use}"
        shift = show(score, offsets).removeprefix(show(score)).replace(BREAK, "")
        yield [
            Row(
                "f(x)",
                f"= ⟨{name}, φ(x)⟩{shift} = {show.equal(product + offsets, score, offsets, given=known)}",
            )
        ]
    else:
        yield f"For a new point $x$, $⟨{name}, φ(x)⟩ = {show(score)}$, so ${name}$ itself is never needed."
    yield from _numbers_by_kernel(w, without_w, known)
    if sphere and not sphere[1]:
        yield "The squared radius is"
        yield [Row("R²", f"= {squared} = {show.equal(radius, level, without_w(length), given=known)}")]
    elif sphere:
        yield f"${squared}$ is the squared radius $R²$."
    if offsets is not None and not sphere:
        yield from _bias_as_kernel(w, coefficients(value) or ZERO, offsets)


def _with_other_sets(w: Writer) -> Iterator[Prose]:
    """Where there are several vectors, or a vector is a sum over pairs or over other points."""
    known = closed_forms(w.derived)
    vectors = [symbol for symbol in w.derived.primal.variables if FEATURE in symbol.axes]
    if not vectors or not {*vectors} <= known.keys():
        return
    yield f"The coordinates of {listed(map(w.inline, vectors))} are never needed. For a new point $x$,"
    rows = []
    for vector in vectors:
        weights = coefficients(known[vector])
        product, score = ((poly * NEW_POINT).sum(FEATURE_K) for poly in (Poly.of(vector), known[vector]))
        score = (_short(w, weights) * inner(POINTS, NEW_POINT)).sum(POINT_I) if weights else contracted(score)
        rows.append(
            Row(f"⟨{w.show(Poly.of(vector))}, φ(x)⟩", f"= {w.show.equal(product, score, given=known)}")
        )
    yield rows
    values = {vector: known[vector] for vector in vectors}
    yield from _numbers_by_kernel(w, lambda poly: contracted(expanded(poly.substitute(values))), known)


def _numbers_by_kernel(
    w: Writer, without_w: Callable[[Poly], Poly], known: dict[Symbol, Poly]
) -> Iterator[Prose]:
    numbers, show = [symbol for symbol in w.derived.primal.variables if not symbol.axes], w.with_kernel.show
    if direct := [symbol for symbol in numbers if symbol in known]:
        values = (f"{w.show(Poly.of(s))} = {w.show(known[s], arrange=with_factor_out)}" for s in direct)
        yield f"As above, {listed(f'${text}$' for text in values)}."
    numbers = [symbol for symbol in numbers if symbol not in known]
    points = [point for point in free_points(w.derived) if {*numbers} & {*point.equation.symbols}]
    if not points or any(FEATURE in s.axes for p in points for s in without_w(p.equation).having("variable")):
        return
    names = listed(map(w.inline, numbers))
    if solutions := solutions_for(numbers, points):
        yield f"The kernel gives {names} too{'.' if len(numbers) > 1 else ':'}"
        yield from _solved(w.with_kernel, solutions, without_w, known)
    else:
        yield f"In kernel form, the equations for {names} are:"
        forms = (show.equal(point.equation, without_w(point.equation), given=known) for point in points)
        yield [Row(form, "= 0", _where(w, point)) for form, point in zip(forms, points, strict=True)]


def _length_of(w: Writer, vector: Symbol) -> Poly:
    """The r of a constraint ‖w‖ ≤ r, if that is the only norm; otherwise 0."""
    found = w.derived.lagrangian
    if len(found.norms) != 1 or found.norms[0].norm.args[0] != Poly.of(vector):
        return ZERO
    (item,) = found.norms
    limits = (Poly.of(item.norm) - term.g for term in found.terms if Poly.of(term.multiplier) == item.weight)
    return next((limit for limit in limits if limit.is_data and not limit.free), ZERO)


def _bias_as_kernel(w: Writer, weights: Poly, offsets: Poly) -> Iterator[Prose]:
    known = closed_forms(w.derived)
    for b in offsets.having("variable"):
        ratio = (weights.sum(POINT_I), (offsets.derivative(b) * known[b]) if b in known else ZERO)
        constant = content(ratio[1])[0] * inverse(content(ratio[0])[0])
        if ratio[1] and ratio[0] * constant == ratio[1]:
            yield (
                f"This is the model without {w.inline(b)}, under the kernel "
                f"$k(x_i, x_j) + {w.show(constant)}$."
            )

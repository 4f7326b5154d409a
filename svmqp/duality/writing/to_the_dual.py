"""The steps from the primal to the dual. Each says why it is allowed."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from svmqp.document import Prose, Row, verbatim
from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.dual import least_point, least_value
from svmqp.duality.functions import bracketed, class_values, content, is_abs, sign_of
from svmqp.duality.lagrangian import Stationary
from svmqp.duality.problem import Constraint, Names
from svmqp.duality.symbols import LABEL, POSITIVES, Symbol
from svmqp.duality.writing.arranging import as_one_term, with_factor_out
from svmqp.duality.writing.source import literal
from svmqp.duality.writing.writer import Writer, listed

_DATA = {
    "classification": ", and their labels $y_i = ±1$",
    "regression": ", and their targets $y_i$, which are real numbers",
    "unlabelled": "",
}


def primal(w: Writer) -> Iterator[Prose]:
    problem, reading = w.derived.primal, w.reading
    kinds = {"k": "the vector", "": "the number", "i": "one"}
    variables = [
        f"{kind}{'s' * (len(found) > 1 and axes != 'i')} {listed(found)}{' for each point' * (axes == 'i')}"
        for axes, kind in kinds.items()
        if (found := [w.whole(symbol) for symbol in problem.variables if symbol.axes == axes])
    ]
    yield (
        f"The data are $m$ points $x_i$, each with $d$ features{_DATA[reading.task]}. The problem chooses "
        f"{listed(variables)}."
    )
    yield w.problem(problem)
    data = problem.having("data")
    sentences = [text for symbol in data if (text := _definition(w, symbol))]
    given = [symbol for name in reading.parameters for symbol in data if symbol.name == name and symbol.sign]
    if given:
        signs = listed(f"${w.show(Poly.of(symbol))} > 0$" for symbol in given)
        sentences.append(f"The derivation assumes {signs}.")
    fixed = [f"{name}={literal(v) or 'as given'}" for name, v in reading.fixed.items() if v is not None]
    tests = [code if met else f"not {code}" for code, met in reading.guards.items()]
    if fixed or tests:
        sentences.append(f"It covers the case {listed(map(verbatim, fixed + tests))}.")
    if any(symbol.role == "max" and symbol.args[1:] == (ZERO,) for symbol in problem.symbols):
        sentences.append(f"$[a]₊$ means ${w.show.word('max')}(a, 0)$.")
    if sentences:
        yield " ".join(sentences)


def _definition(w: Writer, symbol: Symbol) -> str:
    name = w.show(Poly.of(symbol))
    if symbol == POSITIVES:
        return f"${name}$ is the number of points with $y_i = +1$."
    if symbol.code and symbol != LABEL:
        how = f": {verbatim(symbol.code)}" if len(symbol.code) < 70 else ""
        return f"${name}$ is a number that is computed from the data{how}."
    if values := symbol.args and class_values(symbol.args[0]):
        first, second = (f"${name} = {w.show(value)}$" for value in values)
        return f"Here {first} if $y_i = +1$, and {second} if $y_i = −1$."
    return f"Here ${name} = {w.show(symbol.args[0])}$." if symbol.args else ""


def slack_variables(w: Writer) -> Iterator[Prose]:
    if not w.derived.rewrites:
        return
    sentences = []
    for rewrite in w.derived.rewrites:
        old, new = w.inline(rewrite.replaced), w.inline(rewrite.variable or ZERO)
        sentences.append(
            {
                "slack": f"Replace {old} by a new variable {new} that must be at least as large. A larger "
                f"{new} never helps, so the optimal value is the same.",
                "split": "$|a| ≤ r$ says $a ≤ r$ and $−a ≤ r$."
                if is_abs(rewrite.replaced.symbols[0])
                else "A maximum is at most a number exactly when each of its terms is.",
                "huber": "The Huber loss of $a$ with width $M$ is the least value of $(a − q)² + 2M|q|$ "
                "over "
                f"$q$, so {old} brings in a new variable {new}.",
                "residual": f"Give {old} the name {new}, so that its square holds one variable only.",
            }[rewrite.kind]
        )
    yield " ".join(dict.fromkeys(sentences)) + " The problem becomes:"
    yield w.problem(w.derived.lagrangian.problem)


def lagrangian(w: Writer) -> Iterator[Prose]:
    found = w.derived.lagrangian
    problem, terms = found.problem, found.terms
    opening = "" if problem.minimises else "To maximise a function is to minimise its negative. "
    if terms:
        forms = listed(dict.fromkeys("$h = 0$" if t.constraint.equality else "$g ≤ 0$" for t in terms))
        yield f"{opening}Write each constraint as {forms.replace(' and ', ' or ')}, and give it a multiplier:"
        rows = []
        for term in terms:
            name, equality = w.show.by_coordinate(Poly.of(term.multiplier)), term.constraint.equality
            label = name + (w.words(" of any sign") if equality else " ≥ 0")
            rows.append(
                Row(w.show.by_coordinate(term.g), "= 0" if equality else "≤ 0", w.words("with ") + label)
            )
        yield rows
        yield "The Lagrangian is the objective plus each multiplier times its constraint:"
    else:
        yield f"{opening}There is no constraint, so the Lagrangian is the objective:"
    products = ((bracketed(t.g) * t.multiplier).sum(*t.multiplier.indices) for t in terms)
    yield [Row("L", "= " + w.show(problem.cost, *products))]
    for item in found.norms:
        weight = w.show(as_one_term(item.weight) * item.norm)
        pairing = w.show((bracketed(item.norm.args[0]) * item.z).sum(f"{item.norm.over}0"))
        yield (
            f"A norm has no derivative at 0, so use its dual norm: ${weight}$ is the largest value of "
            f"${pairing}$ over all {w.inline(item.z)} with ${w.constraint(item.limit)}$. Put ${pairing}$ in "
            f"its place in $L$, and treat {w.inline(item.z)} as one more multiplier with that limit."
        )
    yield (
        "At a feasible point, $L$ is at most the objective. So for any such multipliers, the minimum of $L$ "
        "over the variables is a lower bound on the optimal value. The dual looks for the best such bound."
    )


def stationarity(w: Writer) -> Iterator[Prose]:
    items = [item for item in w.derived.lagrangian.stationary if item.slope or item.curvature]
    doubtful = [c for item in items if (c := item.curvature) and c.is_data and not sign_of(c)]
    needs = dict.fromkeys(f"${w.show(c * Fraction(1, 2))} > 0$" for c in doubtful)
    opening = f"Assume {listed(needs)}. Then " if needs else ""
    yield f"{opening}$L$ is convex in the variables, so it is least where its derivatives are 0:"
    rows = []
    for item in items:
        name, slope = w.show(Poly.of(item.variable)), w.show(item.curvature * item.variable, item.slope)
        result = w.constraint(Constraint(item.slope, ZERO, True)) if item.slope else ""
        result = f"{name} = {w.show(with_factor_out(least_point(item)))}" if item.curvature else result
        head = w.show.fraction("∂L", f"∂{name}")
        result = f"⇒  {result}"
        if item.variable.axes == "k" and len(item.slope.terms) > 2:  # too wide for one line
            yield [Row(head, f"= {slope} = 0"), Row("", result)]
        else:
            rows.append(Row(head, f"= {slope} = 0", result))
    if rows:
        yield rows
    if linear := [w.inline(item.variable) for item in items if not item.curvature]:
        many = len(linear) > 1
        yield (
            f"$L$ is linear in {listed(linear)}. Unless "
            f"{'their conditions hold' if many else 'its condition holds'}"
            ", the minimum of $L$ is $−∞$. So "
            f"{'these become constraints' if many else 'this becomes a constraint'}"
            " of the dual."
        )


def substitution(w: Writer) -> Iterator[Prose]:
    found = w.derived.lagrangian
    items, shorthand = _with_shorthand(w)
    squared, linear = (
        [item for item in items if item.curvature],
        [item for item in items if not item.curvature],
    )

    def own(item: Stationary, poly: Poly) -> Poly:
        return (poly * item.variable).sum(*item.variable.indices)

    grouped = [
        own(item, part)
        for item in items
        for part in (as_one_term(item.curvature) * item.variable * Fraction(1, 2), as_one_term(item.slope))
    ]
    yield f"{shorthand}Group the terms of $L$ by variable:"
    yield [Row("L", "= " + w.show(*grouped, found.rest))]
    sentences = []
    if names := [w.inline(item.variable) for item in linear if item.slope]:
        sentences.append(f"By stationarity, the terms in {listed(names)} are 0.")
    if squared:
        points = (w.relation(Poly.of(s.variable), "=", with_factor_out(least_point(s))) for s in squared)
        sentences.append(f"Put in {listed(f'${point}$' for point in points)}:")
    yield " ".join(sentences) if squared else f"{sentences[0]} What is left is:"
    values = [least_value(item) for item in squared]
    rows = [Row("L", "= " + w.show(*(value * times for value in values for times in (-1, 2)), found.rest))]
    yield rows + [Row("", "= " + w.show(found.rest, *values))] * any(values)


def _with_shorthand(w: Writer) -> tuple[list[Stationary], str]:
    """The sum that w equals is called v."""
    items = list(w.derived.lagrangian.stationary)
    first = items[0]
    if first.variable.axes != "k" or not first.curvature or not first.slope:
        return items, ""
    v = Symbol(Names({*w.reading.taken}).fresh("v", "v_prime"), "multiplier", "k")
    common, rest = content(-first.slope)
    items[0] = replace(first, slope=-common * v)
    return items, f"Write ${w.show(Poly.of(v))} = {w.show(rest)}$. "

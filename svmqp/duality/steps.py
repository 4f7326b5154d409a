"""The steps of a derivation, in the order of a lecture. Each says why it is allowed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from math import inf

from svmqp.document import GREEK, Prose, Row, as_latex, as_markdown, as_text, verbatim
from svmqp.duality.algebra import (
    CLASSES,
    FEATURE,
    FEATURE_K,
    LABEL,
    POINT,
    POINT_I,
    POSITIVES,
    SETS,
    TARGET,
    ZERO,
    Poly,
    Symbol,
    as_piecewise,
    bracketed,
    class_values,
    content,
    is_curved,
    lone_symbol,
    loss_of,
    sign_of,
    square,
    sum_of,
    summed_in,
)
from svmqp.duality.arrangement import as_one_term, with_factor_out
from svmqp.duality.derived import (
    Derived,
    full_sphere,
    is_distance_between_hulls,
    textbook_sphere,
)
from svmqp.duality.dual_source import literal
from svmqp.duality.elimination import Move
from svmqp.duality.envelope import as_sum
from svmqp.duality.kernel_form import sphere_level
from svmqp.duality.lagrangian import Stationary, least_point, least_value
from svmqp.duality.lines import Line, Slope
from svmqp.duality.printer import Printer, Writer, listed
from svmqp.duality.problem import Constraint, Names, Rewrite
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.way_back import complementary_slackness, dual_problem, kernel, recovery
from svmqp.errors import encodable
from svmqp.optimality.losses import PIECEWISE

_SECOND_LETTERS = {f"{kind}1": item.letters[1] for kind, item in SETS.items()}
_DATA = {
    "classification": ", and their labels $y_i = ±1$",
    "regression": ", and their targets $y_i$, which are real numbers",
    "multiclass": ", and their classes $y_i$",
    "unlabelled": "",
}


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a derivation.

    Attributes
    ----------
    title : str
    text : str
        Its sentences and formulas, in Unicode.
    latex : str
        The same for the body of a LaTeX document. It needs the package amsmath.
    markdown : str
        The same, with the formulas between dollar signs.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.derive("hard_margin").steps[1].title
    'Lagrangian'
    """

    title: str
    text: str
    blocks: list[Prose] = field(compare=False)  # with their formulas in LaTeX

    @property
    def latex(self) -> str:
        return as_latex(self.blocks, standalone=False)

    @property
    def markdown(self) -> str:
        return as_markdown(self.blocks)

    def _repr_markdown_(self) -> str:
        return f"**{self.title}**\n\n{self.markdown}"

    def __repr__(self) -> str:
        return encodable(f"{self.title}\n\n{self.text}")


def steps_of(derived: Derived, reading: TracedFunction) -> tuple[list[Step], list[Line]]:
    """And what their lines assert. A step that has nothing to do is left out."""
    parts = {
        "Convex form": convex_form,
        "Primal": primal,
        "Slack variables": slack_variables,
        "Lagrangian": lagrangian,
        "Stationarity": stationarity,
        "Substitution": substitution,
        "Elimination": elimination,
        "Dual": dual,
        "Complementary slackness": complementary_slackness,
        "Recovery": recovery,
        "Kernel": kernel,
    }
    printers = [Printer(typeset) for typeset in (False, True)]
    # Vectors cannot show a weight for each feature, or a number that is added to each coordinate.
    slopes = [item.slope for item in derived.lagrangian.stationary if FEATURE in item.variable.axes]
    mixed = any(FEATURE not in term.axes for slope in slopes for term in slope.each())
    if mixed or any(
        FEATURE in symbol.axes and not symbol.are_points for symbol in derived.primal.having("data")
    ):
        printers = [printer.by_coordinate for printer in printers]
    shown = textbook_sphere(derived, reading.taken) or derived
    text, latex = (Writer(shown, printer, reading, derived) for printer in printers)
    steps = [
        Step(title, as_text([*_defined(text, write(text))]), [*_defined(latex, write(latex))])
        for title, write in parts.items()
    ]
    lines = {(type(line), line.text, line.printed, line.meant): line for line in text.show.lines}
    return [step for step in steps if step.blocks], [*lines.values()]


def _defined(w: Writer, blocks: Iterable[Prose]) -> Iterator[Prose]:
    """A mean is defined below the first formula that holds it."""
    means = w.show.means
    for block in blocks:
        yield block
        definitions = []
        while (isinstance(block, list) or block.endswith(".")) and not all(means.values()):
            symbol = next(symbol for symbol, known in means.items() if not known)
            means[symbol] = True
            definitions.append(w.show.definition(symbol))
        if definitions:
            yield f"Here {listed(definitions)}."


def convex_form(w: Writer) -> Iterator[Prose]:
    substitution = w.reading.substitution
    for radius in substitution.radii:
        R, new, c = (_letter(name) for name in (radius.name, radius.new, radius.centre))
        opening = f"With ${R}²$ on the larger side of an inequality, the problem is not convex."
        if not radius.centre:
            yield (
                f"{opening} Use the variable ${new} = {R}²$ in place of ${R}$. It needs ${new} ≥ 0$, unless "
                f"a constraint implies that. Then ${R}$ is the square root of ${new}$."
            )
        else:
            yield (
                f"{opening} Nor is it with a squared distance there. Use the variable "
                f"${new} = {R}² − ‖{c}‖²$ in place of ${R}$, so that $‖{c}‖²$ cancels. The condition "
                f"${R}² ≥ 0$ is left out, so the two problems are the same wherever the answer has "
                f"${new} + ‖{c}‖² ≥ 0$. Then ${R}$ is the square root of that sum."
            )
    if (objective := substitution.objective) is not None:
        solved = w.inline(w.derived.primal.objective)
        yield (
            f"The objective as it is written is {'smallest' if objective.is_increasing else 'largest'} "
            f"exactly where {solved} is smallest. So minimise {solved}, which is convex. The solution is "
            "the same, and the values below are those of this new objective."
        )


def _letter(name: str) -> str:
    """A user's name inside a formula."""
    return GREEK.get(name) or re.sub("[^A-Za-z0-9]", "", name) or "R"


def primal(w: Writer) -> Iterator[Prose]:
    problem, reading = w.exact.primal, w.reading
    kinds = {FEATURE: "the vector", "": "the number", POINT: "one"}
    variables = [
        f"one {listed(found)} for each point"
        if axes == POINT
        else f"{kind}{'s' * (len(found) > 1)} {listed(found)}"
        for axes, kind in kinds.items()
        if (found := [w.whole(symbol) for symbol in problem.variables if symbol.axes == axes])
    ]
    for symbol in (symbol for symbol in problem.variables if symbol.axes not in kinds):
        indices = listed(f"${SETS[kind].letters[0]}$" for kind in symbol.axes if kind != FEATURE)
        variables.append(
            f"{'a vector' if FEATURE in symbol.axes else 'one'} {w.inline(symbol)} for each {indices}"
        )
    data_are = (
        ", and their targets " + w.inline(replace(TARGET, axes=POINT + CLASSES))
        if reading.layout.has_columns
        else _DATA[reading.task]
    )
    yield (
        f"The data are $m$ points $x_i$, each with $d$ features{data_are}. "
        f"{''.join(_sets(w))}The problem chooses {listed(variables)}."
    )
    yield w.problem(problem)
    data = problem.having("data")
    sentences = [*dict.fromkeys(text for symbol in data if (text := _definition(w, symbol)))]
    parameters = [symbol for name in reading.parameters for symbol in data if symbol.name == name]
    if given := [symbol for symbol in parameters if symbol.sign and not symbol.is_mask]:
        signs = listed(f"${w.show(Poly.of(symbol))} {'≥' if symbol.axes else '>'} 0$" for symbol in given)
        sentences.append(f"The derivation assumes {signs}.")
    if masks := [w.inline(symbol) for symbol in parameters if symbol.is_mask]:
        sentences.append(f"The derivation holds only if each {listed(masks)} is 0 or 1.")
    fixed = [f"{name}={literal(v) or 'as given'}" for name, v in reading.fixed.items() if v is not None]
    if case := fixed + reading.conditions:
        sentences.append(f"It covers the case {listed(map(verbatim, case))}.")
    if any(as_piecewise(symbol)[0] == "pos" for symbol in problem.symbols):
        sentences.append(f"$[a]₊$ means ${w.show.word('max')}(a, 0)$.")
    if sphere := sphere_level(w.derived):
        level, centre = w.inline(sphere[0]), w.whole(problem.variables[0])
        squared = level.strip("$") + f" + ‖{centre.strip('$')}‖²" * (not sphere[1])
        if not reading.substitution.radii:
            sentences.append(
                f"The sphere has the centre {centre} and the radius $R$, where ${squared} = R²$."
            )
    if sentences:
        yield " ".join(sentences)
    if w.exact is not w.derived:
        yield _without_the_bound(w)


def _sets(w: Writer) -> Iterator[str]:
    """What each index other than i and k runs over."""
    reading = w.reading
    for kind in reading.sets:
        arrays = [verbatim(name) for name, axes in reading.layout.axes.items() if kind in axes]
        if kind == CLASSES:
            others = "classes" if reading.task == "multiclass" else "groups"
            members = "targets" if reading.layout.has_columns else others
        elif kind in reading.subsets:
            test = re.sub(r"^np\.equal\((\w+), (-?[\d.]+)\)$", r"\1 == \2", reading.subsets[kind])
            members = f"entries for which {verbatim(test)} is true"
        else:
            members = f"rows of {listed(arrays)}" if arrays else "thresholds between the classes"
        yield f"The index ${SETS[kind].letters[0]}$ runs over the {w.inline(SETS[kind].size)} {members}. "
    for code, name in reading.maps.items():
        yield f"The positions ${name}$ are those in {verbatim(code)}. "
    for unknown in (unknown for unknown in reading.unknowns if unknown.extra):
        end, parts = "first" if unknown.extra_first else "last", (unknown.extra or ZERO, unknown.symbol)
        extra, rest = map(w.inline, parts)
        yield f"{extra} is the {end} entry of {verbatim(unknown.name)} in the code, and {rest} is the rest. "


def _without_the_bound(w: Writer) -> str:
    (bound,) = (c for c in w.exact.primal.constraints if c not in w.derived.primal.constraints)
    level, high = w.inline(bound.unknowns[0]), (full_sphere(w.exact) or (None,))[-1]
    ending = f"So ${w.constraint(bound)}$ holds by itself, and the steps below leave it out."
    if not isinstance(high, Poly):
        return f"A squared distance is never negative. {ending}"
    return (
        f"Assume ${w.show(high.sum(POINT_I))} > 1$, as textbooks do. A remark after the dual covers the "
        f"other case. If {level} is negative, then every point has a slack above 0, and raising {level} "
        f"lowers the objective. {ending}"
    )


def _definition(w: Writer, symbol: Symbol) -> str:
    name = replace(w.show, letters=w.show.letters | _SECOND_LETTERS)(Poly.of(symbol))
    if symbol == POSITIVES:
        return f"${name}$ is the number of points with $y_i = +1$."
    if symbol.root_of:
        matrix = w.show.name(symbol.name)
        return f"${matrix}$ is any square matrix for which ${matrix}ᵀ{matrix}$ is {verbatim(symbol.root_of)}."
    if symbol.source:
        return (
            ""
            if symbol.source.name
            else "$δ_ab$ is 1 if $a = b$, and 0 otherwise.".replace("δ_ab", w.show.name("delta", "ab"))
        )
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
        row = PIECEWISE.get(as_piecewise(rewrite.replaced.symbols[0])[0])
        reason = row.reason if row else ""
        if rewrite.kind == "envelope":
            parts = w.show.equal(rewrite.replaced, as_sum(rewrite.replaced.symbols[0]))
            yield "Write the maximum as a sum, with a term for each kink and for each curved part:"
            yield [Row("", w.show(rewrite.replaced), "", True), Row("", f"= {parts}", "", True)]
            continue
        sentences.append(
            {
                "slack": f"Replace {old} by a new variable {new} that must be at least as large. A larger "
                f"{new} never helps, so the optimal value is the same.",
                "radius": f"A bound on {old} is a bound on the norm, whose dual is simpler.",
                "split": reason or "A maximum is at most a number exactly when each of its terms is.",
                "least": f"{reason}, so {old} brings in a new variable {new}.",
                "log_sum_exp": "The logarithm of a sum of exponentials is the least value of $t − 1$ plus "
                f"the sum with each exponent lowered by $t$. So {old} brings in a new variable {new}.",
                "residual": f"Give {old} the name {new}, so that its square holds one variable only.",
                "loss": f"Put a new variable {new} in place of {old}, so that the loss holds one variable "
                f"only.{_why_an_inequality(w, rewrite)}",
            }[rewrite.kind]
        )
    yield " ".join([*dict.fromkeys(sentences), "The problem becomes:"])
    yield w.problem(w.derived.lagrangian.problem)


def _why_an_inequality(w: Writer, rewrite: Rewrite) -> str:
    own = (c for c in w.derived.lagrangian.problem.constraints if rewrite.variable in c.unknowns)
    definition = next(own, None)
    if rewrite.variable is None or definition is None or definition.equality:
        return ""
    size = "smaller" if sign_of(definition.poly.derivative(rewrite.variable)) > 0 else "larger"
    return f" A {size} {w.inline(rewrite.variable)} never helps, so an inequality is enough."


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
    yield [Row("L", "= " + w.show.equal(_lagrangian(w, with_norms=True), problem.cost, *products))]
    for item in found.norms:
        weight = w.show(item.weight * item.norm, arrange=as_one_term)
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


def _lagrangian(w: Writer, with_norms: bool = False) -> Poly:
    """L from its definition. The later lines are compared with it."""
    found = w.derived.lagrangian
    value = found.problem.cost + sum_of(term.value for term in found.terms)
    for item in () if with_norms else found.norms:
        value = value.substitute({item.norm: ZERO}) + item.pairing.sum(*item.norm.indices)
    return value


def stationarity(w: Writer) -> Iterator[Prose]:
    items = [item for item in w.derived.lagrangian.stationary if item.slope or item.curvature]
    doubtful = [c for item in items if (c := item.curvature) and c.is_data and not sign_of(c)]
    doubtful += [item.weight * 2 for item in w.derived.lagrangian.smooth if not sign_of(item.weight)]
    needs = dict.fromkeys(f"${w.show(c * Fraction(1, 2))} > 0$" for c in doubtful)
    opening = f"Assume {listed(needs)}. Then " if needs else ""
    yield f"{opening}$L$ is convex in the variables, so it is least where its derivatives are 0:"
    rows = []
    for item in items:
        name, slope = w.show(Poly.of(item.variable)), w.show(item.curvature * item.variable, item.slope)
        head, derivative = w.show.fraction("∂L", f"∂{name}"), item.curvature * item.variable + item.slope
        w.show.lines.append(Slope(f"{head} = {slope}", derivative, _lagrangian(w), variable=item.variable))
        if item.curvature:
            point = with_factor_out(least_point(item))
            result = f"{name} = {w.show(point)}"
            w.show.lines.append(Line(result, derivative, ZERO, {item.variable: point}))
        else:
            result = w.constraint(Constraint(item.slope, ZERO, True))
        result = f"⇒  {result}"
        width = sum(len(monomial) + len(summed_in(monomial)) for monomial in item.slope.terms)
        if FEATURE in item.variable.axes and width > 7:  # too wide for one line
            yield [Row(head, f"= {slope} = 0"), Row("", result)]
        else:
            rows.append(Row(head, f"= {slope} = 0", result))
    if rows:
        yield rows
    for smooth in w.derived.lagrangian.smooth:
        e, name = smooth.variable, w.show(Poly.of(smooth.variable))
        head = w.show.fraction("∂L", f"∂{name}")
        own = smooth.weight * loss_of(smooth.loss, Poly.of(e), "slope")
        slope, result = w.show(own, smooth.slope), ""
        w.show.lines.append(Slope(f"{head} = {slope}", own + smooth.slope, _lagrangian(w), variable=e))
        if smooth.loss.is_smooth:
            result = f"⇒  {name} = {w.show(smooth.least_point)}"
            w.show.lines.append(Line(result, own, -smooth.slope, {e: smooth.least_point}))
        yield [Row(head, f"= {slope} = 0"), *[Row("", result)] * bool(result)]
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
    items, shorthand, given = _with_shorthand(w)
    squared = [item for item in items if item.curvature]
    linear = [item for item in items if not item.curvature]

    def own(item: Stationary, poly: Poly) -> Poly:
        return (poly * item.variable).sum(*item.variable.indices)

    grouped = [
        own(item, part)
        for item in items
        for part in (
            as_one_term(item.curvature) * item.variable * Fraction(1, 2),
            as_one_term(item.slope, turn=False),
        )
    ]
    yield f"{shorthand}Group the terms of $L$ by variable:"
    grouped += [item.value for item in found.smooth]
    yield [Row("L", "= " + w.show.equal(_lagrangian(w), *grouped, found.rest, given=given))]
    sentences = []
    if names := [w.inline(item.variable) for item in linear if item.slope]:
        sentences.append(f"By stationarity, the terms in {listed(names)} are 0.")
    for smooth in found.smooth:
        limits = [f"${w.constraint(limit)}$" for limit in smooth.limits]
        sentences.append(
            f"The least value of the terms in {w.inline(smooth.variable)} is given by the conjugate of the "
            f"loss{f'. It is finite only if {listed(limits)}' if limits else ''}."
        )
    least = {item.variable: with_factor_out(least_point(item)) for item in squared}
    if squared:
        points = (w.relation(Poly.of(variable), "=", point) for variable, point in least.items())
        sentences.append(f"Put in {listed(f'${point}$' for point in points)}:")
    yield " ".join(sentences) if squared else " ".join([*sentences, "What is left is:"])
    rest = sum((item.least for item in found.smooth), found.rest)
    values = [least_value(item) for item in squared]
    meant = _lagrangian(w) + sum_of(item.least - item.value for item in found.smooth)
    left = partial(w.show.equal, meant, given=given | least | {s.variable: ZERO for s in linear})
    rows = [Row("L", "= " + left(*(value * times for value in values for times in (-1, 2)), rest))]
    yield rows + [Row("", "= " + left(rest, *values))] * any(values)


def _with_shorthand(w: Writer) -> tuple[list[Stationary], str, dict[Symbol, Poly]]:
    """The sum that w equals is called v."""
    items = list(w.derived.lagrangian.stationary)
    first = items[0]
    if FEATURE not in first.variable.axes or not first.curvature or not first.slope:
        return items, "", {}
    v = Symbol(Names({*w.names}).fresh("v", "v_prime"), "multiplier", first.variable.axes)
    common, rest = content(-first.slope)
    items[0] = replace(first, slope=-common * v)
    return items, f"Write ${w.show(Poly.of(v))} = {w.show(rest)}$. ", {v: rest}


def elimination(w: Writer) -> Iterator[Prose]:
    for move in w.derived.moves:
        yield from _move(w, move)


def _move(w: Writer, move: Move) -> Iterator[Prose]:
    subject, value = w.show(move.subject), w.show(move.value)
    if move.rule not in ("separated", "constant"):  # those two define no multiplier
        w.show.lines.append(Line(f"{subject} = {value}", move.value, move.subject, w.derived.dual.eliminated))

    def stated(constraints: Iterable[Constraint]) -> list[str]:
        return [f"${text}$" for text, _ in w.statements(constraints)]

    removed = stated(item for item in move.removed if not item.equality)
    added = stated(item for item in move.added if not item.equality)
    becomes = (
        f" Then {listed(removed)} become{'s' * (len(removed) == 1)} {listed(added)}."
        if removed and added
        else ""
    )
    only = f"${subject}$ occurs only in one sum, which the dual wants as near to 0 as possible."
    if move.rule == "solved":
        values = {move.subject.symbols[0]: move.value}
        used = stated(item for item in move.removed if not item.poly.substitute(values))
        result = f"${subject} = {value}$"
        reason = used[0] if used and used[0] != result else "Stationarity"
        yield f"{reason} gives {result}, so ${subject}$ can be removed.{becomes}"
    elif move.rule == "merged":
        pair = move.value.having("multiplier")
        own = (item for item in move.removed if item.poly.axes == pair[0].axes)
        limits = stated(item for item in own if {*item.unknowns} <= {*pair})
        left = stated(item for item in move.added if item.origin == move.subject.symbols[0])
        yield (
            f"{listed(map(w.inline, pair))} act only through ${subject} = {value}$, so use ${subject}$ in "
            f"their place. The conditions {listed(limits)} then become "
            f"{listed(left) if left else 'no limit at all'}."
        )
    elif move.rule == "unused" and not move.value:
        yield f"{only} No term of that sum is negative, so ${subject} = 0$."
    elif move.rule == "unused":
        yield (f"{only} As ${subject} ≥ 0$, it can cancel only the negative values: ${subject} = {value}$.")
    elif move.rule == "clipped":
        yield (
            f"{only} As {removed[0]}, it can cancel only a part of each coordinate: "
            f"${subject} = {value}$. Here {PIECEWISE['shrink'].reason}"
        )
    elif move.rule == "centred":
        yield f"${subject}$ occurs only in one sum of squares, which is least where ${subject} = {value}$."
    elif move.rule == "shifted":
        yield f"Use ${subject} = {value}$ as the multiplier, so that the sums hold no constant.{becomes}"
    elif move.rule in ("least", "smallest", "largest"):
        size, end = ("larger", "upper") if move.rule == "largest" else ("smaller", "lower")
        yield (
            f"A {size} ${subject}$ is always better, so it equals its {end} bound: "
            f"${subject} = {value}$.{becomes * (move.rule != 'least')}"
        )
    elif move.rule == "separated":
        square = f" Then $({subject} + {value})²$ is the sum of the two squares."
        yield (
            f"Lowering ${subject}$ and ${value}$ by the same amount keeps every constraint and never "
            "lowers the objective. So there is an optimum at which one of the two is 0 for each "
            f"${SETS[move.subject.axes[0]].letters[0]}$."
            f"{becomes or square}"
        )
    else:
        yield f"The constraints give ${subject} = {value}$, so put that in the denominator."


def dual(w: Writer) -> Iterator[Prose]:
    derived = w.derived
    names = listed(map(w.inline, derived.dual.multipliers))
    undo = "" if derived.primal.minimises else " The sign of the objective is changed back."
    yield f"The dual takes the best bound over {names}, under the conditions found above.{undo}"
    yield dual_problem(w)
    curved = any(is_curved(term.g) for term in derived.lagrangian.terms)
    reason = "some point meets its nonlinear constraints strictly" if curved else "it is feasible"
    edges = ((item.variable, item.loss.least_argument) for item in derived.lagrangian.smooth)
    limited = [
        f"${w.relation(Poly.of(e), '>', Poly.of(Fraction(edge)))}$" for e, edge in edges if edge > -inf
    ]
    reason += f", with {listed(limited)}" if limited else ""
    kind = "convex" if curved else "convex and its constraints are linear"
    yield (
        f"The primal is {kind}. So if {reason}, the two problems have the same optimal value (strong "
        "duality)."
    )
    yield from _with_a_matrix(w)
    if is_distance_between_hulls(derived):
        yield (
            "The multipliers of each class sum to 1. So the dual finds the distance between the convex hulls "
            "of the two classes."
        )
    if w.exact is not derived and (sphere := full_sphere(w.exact)) and sphere[2]:
        alpha, high, level = w.show(Poly.of(sphere[1])), sphere[2], (sphere_level(derived) or sphere[1:])[0]
        total, t = w.show(high.sum(POINT_I)), w.show(Poly.of(level))
        yield (
            f"Remark. If ${total} ≤ 1$, then the sphere shrinks to a point: ${t} = 0$ is optimal, "
            f"${alpha} = {w.show(high)}$ for all $i$, and the centre is the mean of the points with those "
            f"weights. With a multiplier for ${t} ≥ 0$ too, the same steps give a dual for both cases. It is "
            "the one in the source code:"
        )
        yield dual_problem(replace(w, derived=w.exact))


def _with_a_matrix(w: Writer) -> Iterator[Prose]:
    """A second square of w, such as a variance, may stay with ‖w‖². Papers then write an inverse matrix."""
    derived, found = w.derived, w.derived.lagrangian
    residuals = [item for item in derived.rewrites if item.kind == "residual"]
    if len(residuals) != 1 or [item.variable.axes for item in derived.dual.squares] != [FEATURE, POINT]:
        return
    (first, second), error = derived.dual.squares, residuals[0].replaced
    g, own = error.derivative(first.variable), lone_symbol(second.slope) or lone_symbol(-second.slope)
    if (
        own is None
        or error != (g * first.variable).sum(FEATURE_K)
        or not (g.is_data and derived.primal.minimises and len(derived.dual.multipliers) > 1)
        or any(
            sign_of(s.curvature) <= 0 or s.curvature.free or not s.curvature.is_data for s in (first, second)
        )
        or any(own in part.symbols for part in derived.dual.parts[2:])
    ):
        return
    names = Names({*w.names})
    Q, row = names.fresh("Q"), Symbol(names.fresh("g"), axes=POINT + FEATURE, args=(g,))
    v, vector = names.fresh("s", "q"), -first.slope.substitute({own: ZERO})
    scale, entry = w.show(second.curvature, arrange=as_one_term), w.show(Poly.of(row))
    identity = "I" if first.curvature.number == 1 else f"{w.show(first.curvature, arrange=as_one_term)} I"
    matrix = (
        f"{identity} + {scale if w.show.latex or '/' not in scale else f'({scale})'} Σ_i {entry} {entry}ᵀ"
    )
    form = first.curvature * square(Poly.of(first.variable)).sum(FEATURE_K)
    form += second.curvature * square((Poly.of(row) * first.variable).sum(FEATURE_K)).sum(POINT_I)
    value = form * Fraction(1, 2) - (vector * first.variable).sum(FEATURE_K) + derived.dual.linear
    given = derived.dual.eliminated | {second.variable: error}
    given |= {item.variable: ZERO for item in found.stationary if not item.curvature}
    w.show.lines.append(Line(matrix, value, _lagrangian(w), given))
    Q, v, x = w.show.name(Q), w.show.name(v), w.show(Poly.of(first.variable))
    inverted = f"{Q}^{{-1}}" if w.show.latex else f"{Q}⁻¹"
    yield (
        f"Nothing limits {w.inline(own)}, so it can be removed, with the help of a matrix ${Q}$. Then "
        f"${x} = {inverted} {v}$, and under the same constraints the dual is:"
    )
    yield [
        Row("maximise", f"{w.show(derived.dual.linear)} − ½ {v}ᵀ {inverted} {v}", "", True),
        Row("where", f"{v} = {w.show(vector)}", "", True),
        Row("", f"{Q} = {matrix}", "", True),
        Row("", f"{entry} = {w.show(g)}", "", True),
    ]

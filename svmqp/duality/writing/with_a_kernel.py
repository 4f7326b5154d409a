"""The last step: the kernel form and the decision function, or why there is none."""

import re
from collections.abc import Iterator
from dataclasses import replace

from svmqp.document import BREAK, Prose, Row
from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.decision import plane_offset, sphere_level
from svmqp.duality.functions import content, inverse, square
from svmqp.duality.kernel import obstacle
from svmqp.duality.slackness import full_sphere
from svmqp.duality.symbols import POINTS, Symbol
from svmqp.duality.writing.arranging import as_one_term
from svmqp.duality.writing.from_the_dual import dual_problem
from svmqp.duality.writing.source import closed_forms
from svmqp.duality.writing.writer import Writer, coefficients, in_inner_products


def kernel(w: Writer) -> Iterator[Prose]:
    derived = w.derived
    if found := obstacle(derived.primal):
        reason = found.replace("∞", "$∞$")
        names = {symbol.name: w.whole(symbol) for symbol in derived.lagrangian.problem.variables}
        start, _, end = reason.partition(" of ")
        reason = f"{start} of {' '.join(names.get(word, word) for word in end.split())}" if end else start
        yield (
            f"There is no kernel form, because {reason}. A kernel gives the inner products of the points, "
            "and "
            "not their coordinates."
        )
        return
    if any("k" in symbol.axes for symbol in derived.dual.multipliers) or any(
        c.poly.axes == "k" for c in derived.dual.constraints
    ):
        yield (
            "The primal holds only inner products and Euclidean norms, so it depends on the points only "
            "through $K_ij = k(x_i, x_j)$. "
            "For a kernel $k$, factor the matrix $K$ into the inner products of $m$ vectors, and use those "
            "vectors as the points in the dual above."
        )
        return
    sphere = full_sphere(derived)
    w = replace(w, derived=sphere[0]) if sphere else w
    case = " For the textbook's dual, this gives:" if sphere else ""
    yield (
        "The points occur in the dual only in inner products. So each $x_i$ can be replaced by its image "
        "$φ(x_i)$ "
        f"in a feature space, where the inner product is a kernel: $k(x_i, x_j) = ⟨φ(x_i), φ(x_j)⟩$.{case}"
    )
    yield dual_problem(w.with_kernel)
    for symbol in derived.primal.having("data"):
        if re.search(r"\bX\b", symbol.code):
            yield f"{w.inline(symbol)} is taken as given here: it must be computed before the kernel is used."
    yield from _decision(w)


def _decision(w: Writer) -> Iterator[Prose]:
    derived, show = w.derived, w.with_kernel.show
    vector = derived.primal.variables[0]
    directions = [
        Poly.of(t.z).substitute(derived.dual.eliminated) for t in derived.lagrangian.norms if t.z.axes == "k"
    ]
    value = closed_forms(derived).get(vector) or next(iter(directions), ZERO)
    weights = coefficients(value)
    if vector.axes != "k" or weights is None:
        return
    name = show(Poly.of(vector))
    new_point = Poly.of(Symbol("", "inner", "i", parts=(POINTS, Symbol("x", axes="k"))))
    score = (as_one_term(weights) * new_point).sum("i0")
    if vector not in closed_forms(derived):
        yield (
            f"${name}$ is a multiple of ${show(value)}$, so $⟨{name}, φ(x)⟩$ is that multiple of "
            f"${show(score)}$."
        )
        return
    offsets = plane_offset(derived, w.reading.task)
    if sphere := sphere_level(derived):
        level, is_radius = show(Poly.of(sphere[0])), sphere[1]
        length = show(in_inner_products(square(value).sum("k0")))
        head = level + f" + ‖{name}‖²" * (not is_radius) + f" − ‖φ(x) − {name}‖²"
        body = f"{level} − k(x, x) + {show(score * 2)}" + f"{BREAK} − {length}" * is_radius
        yield "A new point $x$ is inside the sphere if $f(x) ≥ 0$, where"
        yield [Row("f(x)", f"= {head}"), Row("", f"= {body}")]
    elif offsets is not None:
        use = {"classification": "is given the sign of", "regression": "is given the value"}.get(
            w.reading.task, "has the score"
        )
        yield f"${name}$ itself is never needed. A new point $x$ {use}"
        shift = show(new_point, offsets).removeprefix(show(new_point))
        yield [Row("f(x)", f"= ⟨{name}, φ(x)⟩{shift} = {show(score)}{shift}")]
        yield from _bias_as_kernel(w, weights, offsets)
    else:
        yield f"For a new point $x$, $⟨{name}, φ(x)⟩ = {show(score)}$, so ${name}$ itself is never needed."


def _bias_as_kernel(w: Writer, weights: Poly, offsets: Poly) -> Iterator[Prose]:
    known = closed_forms(w.derived)
    for b in offsets.having("variable"):
        ratio = (weights.sum("i0"), (offsets.derivative(b) * known[b]) if b in known else ZERO)
        constant = content(ratio[1])[0] * inverse(content(ratio[0])[0])
        if ratio[1] and ratio[0] * constant == ratio[1]:
            yield (
                f"This is the model without {w.inline(b)}, under the kernel "
                f"$k(x_i, x_j) + {w.show(constant)}$."
            )

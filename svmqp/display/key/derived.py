"""The answer key of a variant or a user's primal, in the notation of the common shape."""

import math
from collections.abc import Iterator
from fractions import Fraction

from flint import fmpq

from svmqp.display.key.document import Block, Formula, Heading, Table, Verbatim
from svmqp.display.key.numbers import cells, equals, formulas, number, vector
from svmqp.display.key.sections import data_section, kernel_definition, value_section
from svmqp.proof.exact_dual import NO_GROUP, ExactDual, Optimum
from svmqp.proof.proof import PrimalInShape, Proof, Working

_SYMBOLS = {"rho": r"\rho", "epsilon": r"\varepsilon", "delta": r"\delta"}


def derived_key(proof: Proof, working: Working, derived: PrimalInShape) -> Iterator[Block]:
    yield from _problem(proof, working, derived)
    yield from data_section(working, {})
    yield ["The multipliers of the dual:"]
    yield Table(_multipliers(working))
    yield from value_section(proof)
    if working.optimum is None:
        return
    if working.standardized:
        yield ["The variables are in the standardised coordinates."]
    equations = []
    for name, value in (proof.variables or {}).items():
        text = number(value) if isinstance(value, Fraction) else vector(value)
        if symbol := _SYMBOLS.get(name, name if len(name) == 1 and name.isascii() and name.isalpha() else ""):
            equations.append(equals(symbol, text))
        else:
            yield [Verbatim(name), f" is ${text}$."]
    yield from formulas(equations) if equations else ()
    yield from _conditions(working, working.optimum, derived)


def _problem(proof: Proof, working: Working, derived: PrimalInShape) -> Iterator[Block]:
    dual = working.dual
    value = r"\sum_k q_k \alpha_k - \tfrac12 \sum_{k,n} \alpha_k \alpha_n s_k s_n " + _kernel(derived)
    value += r" - \tfrac12 \sum_k d_k \alpha_k^2" * any(dual.diagonal_term)
    sums = [
        rf"\sum_{{{_members(dual, G)}}} s_k \alpha_k = {number(total)}" for G, total in enumerate(dual.sums)
    ]
    constraints = r", \quad ".join([r"l_k \le \alpha_k \le u_k", *sums])
    yield Heading("Problem")
    yield ["The dual of ", Verbatim(proof.formulation), r" has multipliers $\alpha_k$. It can be written"]
    lines = rf"\max \quad & D = {value} \\ \text{{subject to}} \quad & {constraints}"
    yield Formula(rf"\begin{{aligned}} {lines} \end{{aligned}}")
    yield [f"with {kernel_definition(working)}. The multiplier $k$ belongs to the point $i(k)$."]
    if (derived.scale, derived.constant) != (1, 0):
        constant = f" {'-' if derived.constant < 0 else '+'} {number(abs(derived.constant))}"
        yield [f"The primal's value is ${number(derived.scale)} D{constant * bool(derived.constant)}$."]


def _kernel(derived: PrimalInShape) -> str:
    entry = "K_{i(k),i(n)}"
    return f"({entry} + {number(derived.kernel_constant)})" if derived.kernel_constant else entry


def _members(dual: ExactDual, group: int) -> str:
    return "k" if len(dual.members[group]) == len(dual) else f"G(k) = {group + 1}"


def _multipliers(working: Working) -> dict[str, list[str]]:
    dual = working.dual
    columns = _numbered(working) | {"$s_k$": cells(dual.signs), "$q_k$": cells(dual.linear_term)}
    for name, ends, far in (("$l_k$", dual.lower, -math.inf), ("$u_k$", dual.upper, math.inf)):
        columns[name] = [f"${number(far if end is None else end)}$" for end in ends]
    if any(dual.diagonal_term):
        columns["$d_k$"] = cells(dual.diagonal_term)
    if len(set(dual.groups)) > 1:
        columns["$G(k)$"] = ["none" if group == NO_GROUP else str(group + 1) for group in dual.groups]
    return columns


def _numbered(working: Working) -> dict[str, list[str]]:
    points = [str(working.rows[point] + 1) for point in working.dual.points]
    return {"$k$": [str(k + 1) for k in range(len(points))], "$i(k)$": points}


def _conditions(working: Working, optimum: Optimum, derived: PrimalInShape) -> Iterator[Block]:
    dual = working.dual
    alpha = [sign * value for sign, value in zip(dual.signs, optimum.beta, strict=True)]
    shortfalls = dual.shortfalls(optimum.scores, working.offsets)
    slopes = [z - d * a for z, d, a in zip(shortfalls, dual.diagonal_term, alpha, strict=True)]
    formula = rf"g_k = q_k - s_k \left(\sum_n \alpha_n s_n {_kernel(derived)}"
    formula += (
        r" + \lambda_{G(k)}" * bool(dual.sums) + r"\right)" + r" - d_k \alpha_k" * any(dual.diagonal_term)
    )
    yield Heading("KKT conditions")
    yield [r"The derivative of the dual's Lagrangian along $\alpha_k$ is"]
    yield Formula(formula)
    if dual.sums:
        offsets = (equals(rf"\lambda_{G + 1}", number(b)) for G, b in enumerate(working.offsets))
        values = ", ".join(f"${offset}$" for offset in offsets)
        yield [rf"where $\lambda_G$ is the multiplier of equality number $G$: {values}."]
    yield [r"Optimality needs $\alpha_k = u_k$ where $g_k > 0$, and $\alpha_k = l_k$ where $g_k < 0$:"]
    places = [_place(a, lower, upper) for a, lower, upper in zip(alpha, dual.lower, dual.upper, strict=True)]
    yield Table(
        _numbered(working) | {r"$\alpha_k$": cells(alpha), "$g_k$": cells(slopes), "position": places}
    )
    yield [f"So the dual has the optimal value ${equals('D', number(optimum.value))}$."]


def _place(alpha: fmpq, lower: fmpq | None, upper: fmpq | None) -> str:
    return "at $l_k$" if alpha == lower else "at $u_k$" if alpha == upper else "between its bounds"

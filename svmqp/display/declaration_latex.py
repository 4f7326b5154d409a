"""A declaration as typeset mathematics.

The parts that a formulation's file declared are taken from its docstring. Any other part is written from its
CVXPY expression, where an atom with no notation here is written as a call, so that none is left out.
"""

import re
from collections.abc import Iterator, Mapping

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmqp.document import GREEK, aligned, formula_latex, name_in_formula
from svmqp.formulations.cvxpy_adapter import atom_name
from svmqp.formulations.table import FORMULATIONS, Formulation

# From the shorthand of a formulation's docstring to a formula that stands alone.
_SPELLED_OUT = {
    r"\b([αu]|ξ\*?)(?= [≤≥]|,|$)": r"\1_i",
    r"\*": "^*",
    r"αᵀGα": "Σ_{i,j} α_i α_j y_i y_j K_ij",
    r"Σ ": "Σ_i ",
}
_AS_DECLARED = {
    r"0 ≤ α_i ≤ u_i": "α_i ≥ 0,  α_i ≤ u_i",  # two constraints
    r"‖(Σ.*?)‖": r"\\left\\lVert \1 \\right\\rVert",
    r"‖(.*?)‖": r"\\lVert \1 \\rVert",
}
_INVISIBLE = {"Promote", "broadcast_to", "psd_wrap"}
_LOOSE = {"AddExpression", "NegExpression"}
_PRODUCTS = {"MulExpression", "multiply"}
_RELATIONS = {"Inequality": (r"\le", r"\ge"), "Equality": ("=", "=")}
_CONES = {"NonNeg": r"\ge 0", "NonPos": r"\le 0", "Zero": "= 0", "PSD": r"\succeq 0"}
_MOST_LISTED = 4


def problem_latex(
    name: str,
    objective: cp.Objective,
    constraints: dict[str, cp.Constraint],
    textbook: Mapping[str, object],
    point: str,
) -> str:
    """`textbook` holds the parts as the formulation's file declared them, with the objective under ""."""
    parts, stated = {"": objective, **constraints}, _stated(name)
    known = {
        key: formula_latex(formula.replace("x_i", point))
        for key, formula in zip(textbook, stated, strict=False)
        if len(stated) == len(textbook) and parts.get(key) is textbook[key]
    }
    variables = {id(v): v for part in (objective, *constraints.values()) for v in part.variables()}
    over = ",\\, ".join(map(_variable_latex, variables.values()))
    sense = "min" if objective.NAME == "minimize" else "max"
    lines = [rf"\{sense}_{{{over}}} \quad & {known.get('') or _expression_latex(objective.args[0])}"]
    for place, (key, constraint) in enumerate(constraints.items()):
        lead = "" if place else r"\text{subject to} \quad "
        lines.append(f"{lead}& {known.get(key) or _constraint_latex(constraint)} && {_name_latex(key)}")
    return aligned(lines)


def stated_lines(form: Formulation, changes: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each line of the problem in a docstring, such as "minimise" and its formula. `changes` are patterns."""
    for head, text in re.findall(r"^ *(minimise|maximise|subject to)  +(.*)", form.mathematics, re.MULTILINE):
        for pattern, replacement in (*_SPELLED_OUT.items(), *changes.items()):
            text = re.sub(pattern, replacement, text)
        yield head, text


def _stated(name: str) -> list[str]:
    """The objective and the constraints in a formulation's docstring, which has them in the code's order."""
    if name not in FORMULATIONS:
        return []
    return [part for _, text in stated_lines(FORMULATIONS[name], _AS_DECLARED) for part in text.split(",  ")]


def _constraint_latex(constraint: cp.Constraint) -> str:
    kind, sides = type(constraint).__name__, [_expression_latex(side) for side in constraint.args]
    if kind in _RELATIONS:
        # CVXPY stores w >= 0 as 0 <= w.
        turned = constraint.args[0].is_constant()
        return f" {_RELATIONS[kind][turned]} ".join(sides[::-1] if turned else sides)
    return f"{sides[0]} {_CONES[kind]}" if kind in _CONES else _call(kind, sides)


def _variable_latex(variable: cp.Variable) -> str:
    """With attributes such as `nonneg`, which constrain it too."""
    marks = [name for name, value in variable.attributes.items() if value is not None and value is not False]
    return " ".join([_expression_latex(variable), *(rf"\; {_name_latex(mark)}" for mark in marks)])


def _name_latex(name: str) -> str:
    return rf"\mathtt{{{name_in_formula(name)}}}"


def _expression_latex(expression: cp.Expression) -> str:
    if isinstance(expression, cp.Variable | cp.Parameter):
        name = expression.name()
        is_letter = name in GREEK or re.fullmatch("[A-Za-z]", name)
        return formula_latex(GREEK.get(name, name)) if is_letter else _name_latex(name)
    if isinstance(expression, cp.Constant):
        return _constant(expression.value)
    arguments = [_expression_latex(argument) for argument in expression.args]
    kind = atom_name(expression)
    if kind in _INVISIBLE:
        return arguments[0]
    axis = getattr(expression, "axis", None)
    if axis is not None:
        return _call(kind, [*arguments, f"{_name_latex('axis')} = {axis}"])
    return _arithmetic(kind, expression, arguments) or _function(kind, expression, arguments)


def _arithmetic(kind: str, expression: cp.Expression, arguments: list[str]) -> str | None:
    grouped = [_grouped(part, text, _LOOSE) for part, text in zip(expression.args, arguments, strict=True)]
    match kind:
        case "AddExpression":
            return " + ".join(arguments).replace("+ -", "- ")
        case "NegExpression":
            return f"-{grouped[0]}"
        case "DivExpression":
            return rf"\frac{{{arguments[0]}}}{{{arguments[1]}}}"
        case "MulExpression" | "multiply":
            scales = any(_visible(part).is_scalar() for part in expression.args)
            inner = [part.ndim == 1 for part in expression.args] == [True, True]
            if kind == "MulExpression" and inner:
                return rf"\langle {arguments[0]}, {arguments[1]} \rangle"
            if kind == "multiply" and not scales:
                return r" \odot ".join(map(_grouped_product, expression.args, arguments))
            return r" \cdot ".join(map(_grouped_product, expression.args, arguments))
    return None


def _function(kind: str, expression: cp.Expression, arguments: list[str]) -> str:
    first = arguments[0]
    base = _grouped_product(expression.args[0], first)
    match kind.lower():
        case "sum":
            return rf"\sum {base}"
        case "abs":
            return rf"\lvert {first} \rvert"
        case "norm1" | "norm_inf" | "pnorm":
            order = {"norm1": "1", "norm_inf": r"\infty"}.get(kind) or f"{float(expression.p):g}"
            return rf"\lVert {first} \rVert_{{{order}}}"
        case "quad_over_lin" if arguments[1] == "1":
            return rf"\lVert {first} \rVert^2"
        case "quadform":
            return rf"{{{base}}}^\top {arguments[1]} \, {base}"
        case "power":
            return f"{{{base}}}^{{{_expression_latex(expression.p)}}}"
        case "transpose":
            return rf"{{{base}}}^\top"
        case "index" | "special_index":
            return f"{{{base}}}[{_selection(expression)}]"
    return _call(kind, arguments)


def _selection(expression: cp.Expression) -> str:
    """As in Python: counting from 0, and with the end of a range left out."""
    keys = expression.key if isinstance(expression.key, tuple) else (expression.key,)
    parts = []
    for key in keys:
        if isinstance(key, slice):
            single = key.step == 1 and key.stop == key.start + 1
            ends = [key.start] if single else [key.start, key.stop, *[key.step] * (key.step not in (1, None))]
            parts.append("{:}".join("" if end is None else str(end) for end in ends))
        else:
            parts.append(r"\cdot" if key is None or key is Ellipsis else _constant(key))
    return ", ".join(parts)


def _constant(value: ArrayLike) -> str:
    if sparse.issparse(value) or np.ndim(value) > 1 or np.size(value) > _MOST_LISTED:
        return r"\mathrm{data}_{" + r" \times ".join(map(str, np.shape(value))) + "}"
    numbers = [f"{number:.6g}".replace("inf", r"\infty") for number in np.ravel(value).tolist()]
    numbers = [re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", number) for number in numbers]
    return numbers[0] if np.ndim(value) == 0 else f"({', '.join(numbers)})"


def _visible(expression: cp.Expression) -> cp.Expression:
    return _visible(expression.args[0]) if atom_name(expression) in _INVISIBLE else expression


def _grouped(expression: cp.Expression, text: str, kinds: set[str]) -> str:
    needs_brackets = atom_name(_visible(expression)) in kinds or text.startswith("-")
    return rf"\left({text}\right)" if needs_brackets else text


def _grouped_product(expression: cp.Expression, text: str) -> str:
    return _grouped(expression, text, _LOOSE | _PRODUCTS | {"Sum", "DivExpression"})


def _call(name: str, arguments: list[str]) -> str:
    return rf"{_name_latex(name)}\left({', '.join(arguments)}\right)"

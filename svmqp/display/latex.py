"""Declarations as typeset mathematics: the textbook's notation, and the user's own parts as they are."""

import inspect
import re
from collections.abc import Mapping

import cvxpy as cp

from svmqp.display.expression_latex import constraint_latex, expression_latex, name_latex, variable_latex
from svmqp.document import aligned, formula_latex
from svmqp.formulations.table import FORMULATIONS

# From the shorthand of a formulation's docstring to a formula that stands alone.
_SPELLED_OUT = {
    r"0 ≤ α ≤ u": "α ≥ 0,  α ≤ u",  # two constraints
    r"\b([αξu])(?= [≤≥]|,|$)": r"\1_i",
    r"αᵀGα": "Σ_{i,j} α_i α_j y_i y_j K_ij",
    r"Σ ": "Σ_i ",
    r"‖(Σ.*?)‖": r"\\left\\lVert \1 \\right\\rVert",
    r"‖(.*?)‖": r"\\lVert \1 \\rVert",
}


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
    over = ",\\, ".join(map(variable_latex, variables.values()))
    sense = "min" if objective.NAME == "minimize" else "max"
    lines = [rf"\{sense}_{{{over}}} \quad & {known.get('') or expression_latex(objective.args[0])}"]
    for place, (key, constraint) in enumerate(constraints.items()):
        lead = "" if place else r"\text{subject to} \quad "
        lines.append(f"{lead}& {known.get(key) or constraint_latex(constraint)} && {name_latex(key)}")
    return aligned(lines)


def _stated(name: str) -> list[str]:
    """The objective and the constraints in a formulation's docstring, which has them in the code's order."""
    if name not in FORMULATIONS:
        return []
    docstring = inspect.getmodule(FORMULATIONS[name].declare).__doc__ or ""
    text = ",  ".join(re.findall(r"^ *(?:minimise|maximise|subject to)  +(.*)", docstring, re.MULTILINE))
    for shorthand, spelled in _SPELLED_OUT.items():
        text = re.sub(shorthand, spelled, text)
    return text.split(",  ") if text else []

"""Declarations as typeset mathematics: the textbook's notation, and the user's own parts as they are."""

from collections.abc import Mapping

import cvxpy as cp

from svmqp.display.expression_latex import constraint_latex, expression_latex, name_latex, variable_latex

_NORM = r"\tfrac12 \lVert w \rVert^2"
_PAID = r"\sum_i u_i \xi_i"
_INNER = r"\langle w, x_i \rangle"
_LEVEL = rf"y_i ({_INNER} + b)"
_DISTANCE = r"\lVert x_i - c \rVert^2"
_GRAM = r"\sum_i \alpha_i - \tfrac12 \sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}"
_SPREAD = r"\sum_i \alpha_i K_{ii} - \alpha^\top K \alpha"
_SOFT = {"margin": rf"{_LEVEL} \ge 1 - \xi_i"}

# The objective, and the constraints whose meaning depends on the formulation.
_TEXTBOOK: dict[str, tuple[str, dict[str, str]]] = {
    "hard_margin": (_NORM, {"margin": rf"{_LEVEL} \ge 1"}),
    "max_margin": (r"2 \delta", {"margin": rf"{_LEVEL} \ge \delta"}),
    "hard_margin_dual": (_GRAM, {}),
    "soft_margin": (f"{_NORM} + {_PAID}", _SOFT),
    "hinge": (rf"{_NORM} + \sum_i u_i \, [1 - {_LEVEL}]_+", {}),
    "dual": (r"\sum_i \alpha_i - \tfrac12 \left\lVert \sum_i \alpha_i y_i x_i \right\rVert^2", {}),
    "kernel_dual": (_GRAM, {}),
    "fuzzy": (rf"{_NORM} + \sum_i \mu_i u_i \xi_i", _SOFT),
    "enclosing_sphere": ("t", {"inside": rf"{_DISTANCE} \le t"}),
    "elzinga_hearn": (rf"{_NORM} - \rho", {"inside": rf"{_INNER} \ge \rho + \tfrac12 \lVert x_i \rVert^2"}),
    "sphere_dual": (_SPREAD, {}),
    "svdd": (f"t + {_PAID}", {"inside": rf"{_DISTANCE} \le t + \xi_i"}),
    "svdd_dual": (_SPREAD, {}),
    "hard_one_class": (rf"{_NORM} - \rho", {"margin": rf"{_INNER} \ge \rho"}),
    "one_class": (rf"{_NORM} + {_PAID} - \rho", {"margin": rf"{_INNER} \ge \rho - \xi_i"}),
    "one_class_dual": (r"-\tfrac12 \alpha^\top K \alpha", {}),
}
_COMMON = {
    "norm": r"\lVert w \rVert \le 1",
    "slack": r"\xi_i \ge 0",
    "radius": r"t \ge 0",
    "nonnegative": r"\alpha_i \ge 0",
    "box": r"\alpha_i \le u_i",
    "balance": r"\sum_i y_i \alpha_i = 0",
    "total": r"\sum_i \alpha_i = 1",
}


def problem_latex(
    name: str,
    objective: cp.Objective,
    constraints: dict[str, cp.Constraint],
    textbook: Mapping[str, object],
    point: str,
) -> str:
    """`textbook` holds the parts as the formulation's file declared them, with the objective under ""."""
    known: dict[str, str] = {}
    if name in _TEXTBOOK:
        written = _COMMON | _TEXTBOOK[name][1] | {"": _TEXTBOOK[name][0]}
        parts = {"": objective, **constraints}
        unchanged = [key for key in written if key in textbook and parts.get(key) is textbook[key]]
        known = {key: written[key].replace("x_i", point) for key in unchanged}
    variables = {id(v): v for part in (objective, *constraints.values()) for v in part.variables()}
    over = ",\\, ".join(map(variable_latex, variables.values()))
    sense = "min" if objective.NAME == "minimize" else "max"
    lines = [rf"\{sense}_{{{over}}} \quad & {known.get('') or expression_latex(objective.args[0])}"]
    for place, (key, constraint) in enumerate(constraints.items()):
        lead = "" if place else r"\text{subject to} \quad "
        lines.append(f"{lead}& {known.get(key) or constraint_latex(constraint)} && {name_latex(key)}")
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

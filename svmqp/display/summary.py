"""An answer in a few labelled lines, for people."""

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.formulations.keywords import price_rows
from svmqp.kernels.formulas import describe_kernel
from svmqp.optimality.answer import Answer
from svmqp.optimality.offset import Interval
from svmqp.optimality.task import Family

_COORDINATES = 6


def summary_text(answer: Answer) -> str:
    rows = summary_rows(answer)
    width = max(len(name) for name, _ in rows)
    return "\n".join([summary_title(answer), *(f"  {name:<{width}}  {text}" for name, text in rows)])


def summary_title(answer: Answer) -> str:
    standardised = ", standardised" if answer.parameters["standardize"] else ""
    data = f"{len(answer.alpha):,} rows{standardised}"
    return f"{answer.formulation} on {data}, {describe_kernel(answer.kernel)}, solved by {answer.solver}"


def summary_rows(answer: Answer) -> list[tuple[str, str]]:
    certificate = answer.certificate
    bounds = f"{certificate.lower:.12g} ≤ optimum ≤ {certificate.upper:.12g}, gap {certificate.gap:.1e}"
    rows = [("objective", f"{answer.objective:.10g}"), ("certificate", bounds)]
    if certificate.assumption:
        rows.append(("assuming", certificate.assumption))
    rows += price_rows(answer.parameters)
    if answer.classes:
        rows.append(("classes", f"{answer.classes[0]!r} is −1, {answer.classes[1]!r} is +1"))
    rows += _geometry(answer)
    counts = f"{int(np.count_nonzero(answer.alpha)):,} support vectors"
    if "price" in answer.parameters:
        counts += f", {int(np.count_nonzero(answer.slack)):,} with slack"
    return [*rows, ("rows", counts)]


def _geometry(answer: Answer) -> list[tuple[str, str]]:
    rows = []
    if answer.center is not None:
        rows.append(("center", _vector(answer.center)))
    elif answer.w is not None:
        rows.append(("w", _vector(answer.w)))
    if answer.b is not None and answer.b_interval:
        rows.append(("b", _offset(answer.b, answer.b_interval)))
    if answer.family is Family.CLASSIFIER:
        rows.append(("margin", "undefined, as w = 0" if answer.margin is None else f"{answer.margin:.7g}"))
    if answer.radius is not None and answer.radius_squared_interval:
        lower, upper = np.sqrt(answer.radius_squared_interval)
        rows.append(("radius", _offset(answer.radius, (lower, upper))))
    if answer.rho is not None and answer.rho_interval:
        rows.append(("rho", _offset(answer.rho, answer.rho_interval)))
    return rows


def _vector(values: Vector) -> str:
    dust = 1e-14 * np.abs(values).max()
    shown = [f"{value if abs(value) > dust else 0:.5g}" for value in values[:_COORDINATES]]
    more = [f"... {len(values):,} in all"] if len(values) > _COORDINATES else []
    return f"[{', '.join(shown + more)}]"


def _offset(value: float, interval: Interval) -> str:
    lower, upper = interval
    if upper - lower <= 1e-7 * max(abs(value), 1e-6):
        return f"{value:.7g}"
    return f"{value:.7g} (any value in [{lower:.7g}, {upper:.7g}] is optimal)"

"""An answer in a few labelled lines, for people."""

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.display.views import view_of
from svmqp.document import printable
from svmqp.errors import encodable
from svmqp.formulations.keywords import price_rows
from svmqp.kernels.formulas import describe_kernel
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate, Interval

_COORDINATES = 6


def summary_text(answer: Answer) -> str:
    rows = summary_rows(answer)
    width = max(len(name) for name, _ in rows)
    lines = [summary_title(answer), *(f"  {name:<{width}}  {text}" for name, text in rows)]
    return encodable("\n".join(map(printable, lines)))


def summary_title(answer: Answer) -> str:
    standardised = ", standardised" if answer.parameters["standardize"] else ""
    data = f"{len(answer.slack):,} points{standardised}"
    return f"{answer.formulation} on {data}, {describe_kernel(answer.kernel)}, solved by {answer.solver}"


def summary_rows(answer: Answer) -> list[tuple[str, str]]:
    certificate = answer.certificate
    rows = [("objective", f"{answer.objective:.10g}"), ("certificate", bounds_text(certificate))]
    if certificate.assumption:
        rows.append(("caution", f"these bounds rest on an assumption: {certificate.assumption}"))
    rows += price_rows(answer.parameters)
    if answer.classes and answer.classes != (-1, 1):
        rows.append(("classes", f"the label {answer.classes[0]!r} is −1, and {answer.classes[1]!r} is +1"))
    counts = [] if answer.alpha is None else [f"{int(np.count_nonzero(answer.alpha)):,} support vectors"]
    with_slack = int(np.count_nonzero(answer.slack))
    if with_slack or "price" in answer.parameters:
        counts.append(f"{with_slack:,} with slack")
    found = [row for row in _geometry(answer).items() if row not in rows]  # ε may be a parameter too
    if answer.is_constant:
        found.append(("model", f"a constant: {view_of(answer).constant(answer)}"))
    if answer.predictor.refusal is not None:
        found.append(("model", answer.predictor.refusal))
    return [*rows, *found, *([("points", ", ".join(counts))] if counts else [])]


def bounds_text(certificate: Certificate) -> str:
    return f"{certificate.lower:.12g} ≤ optimum ≤ {certificate.upper:.12g}, gap {certificate.gap:.1e}"


def _geometry(answer: Answer) -> dict[str, str]:
    """The fields that the answer has, then the other scalar variables of its primal."""
    rows = {}
    if answer.center is not None:
        rows["center"] = _vector(answer.center)
    elif answer.w is not None:
        rows["w"] = _vector(answer.w)
    if answer.b is not None:
        rows["b"] = _offset(answer.b, answer.b_interval)
    rows |= view_of(answer).summary(answer)
    if answer.radius is not None:
        squares = answer.radius_squared_interval
        rows["radius"] = _offset(answer.radius, squares and (np.sqrt(squares[0]), np.sqrt(squares[1])))
    if answer.rho is not None:
        rows["rho"] = _offset(answer.rho, answer.rho_interval)
    for name, value in (answer.primal_variables or {}).items():
        if value is not None and np.ndim(value) == 0:
            rows.setdefault(name, f"{float(value):.7g}")
    return rows


def _vector(values: Vector) -> str:
    rounding = 1e-14 * np.abs(values).max()
    shown = [f"{value if abs(value) > rounding else 0:.5g}" for value in values[:_COORDINATES]]
    more = [f"... {len(values):,} in all"] if len(values) > _COORDINATES else []
    return f"[{', '.join(shown + more)}]"


def _offset(value: float, interval: Interval | None) -> str:
    lower, upper = interval or (value, value)
    if upper - lower <= 1e-7 * max(abs(value), 1e-6):
        return f"{value:.7g}"
    return f"{value:.7g} (any value in [{lower:.7g}, {upper:.7g}] is optimal)"

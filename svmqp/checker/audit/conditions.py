"""The KKT conditions of an audited answer, and the rows on which they fail.

With a feasible α, the duality gap is exactly

    ½‖w − Σ α_i y_i x_i‖² + Σ α_i [y_i f(x_i) − 1]₊ + Σ (u_i − α_i) ξ_i

Each term is one condition, measured as a share of the objective, so no cut-off on α is needed.
"""

from dataclasses import dataclass

import numpy as np

from svmqp.checker.audit.claim import Claim
from svmqp.checker.report import Check
from svmqp.data.arrays import Vector
from svmqp.kernels.space import LinearSpace

_ROWS_SHOWN = 6


@dataclass(frozen=True)
class Finding:
    check: Check
    rows: tuple[int, ...] = ()


def conditions(claim: Claim, alpha: Vector, shortfall: Vector, scale: float, tol: float) -> list[Finding]:
    """`alpha` is the claim's own, or an optimal one if it has none. `scale` is the size of the objective."""
    task = claim.task
    level = "ρ" if task.program.total else "1"
    score = "⟨w, φ(x_i)⟩" if task.program.total else "y_i f(x_i)"
    inside, beyond = np.maximum(shortfall, 0), np.maximum(-shortfall, 0)
    support = f"α_i > 0 only where {score} ≤ {level}"
    findings = [
        *_feasibility(claim, tol),
        _stationarity(claim, alpha, scale, tol),
        _summed("support", support, np.maximum(alpha, 0) * beyond / scale, tol, "α > 0 beyond the margin"),
    ]
    if task.program.hard:
        violations = np.where(task.price > 0, inside, 0)
        return [*findings, _largest("margin", f"{score} ≥ 1", violations, tol, "inside the margin")]
    unpaid = np.maximum(task.price - alpha, 0) * inside / scale
    statement = f"α_i = u_i wherever {score} < {level}"
    return [*findings, _summed("slack", statement, unpaid, tol, "α below its price inside the margin")]


def _feasibility(claim: Claim, tol: float) -> list[Finding]:
    task, alpha = claim.task, claim.alpha
    box, balance = "0 ≤ α_i ≤ u_i", "Σ α_i = 1" if task.program.total else "Σ y_i α_i = 0"
    if alpha is None:
        return [_not_applicable(*pair, "the model has no α") for pair in (("box", box), ("balance", balance))]
    largest = np.abs(alpha).max() or 1.0
    size = np.where(task.price > 0, np.minimum(task.price, largest), largest)
    outside = np.maximum(np.maximum(-alpha, alpha - task.price), 0) / size
    total = float(task.sample.signs @ alpha)
    error = abs(total - task.program.total) / (task.program.total or np.abs(alpha).sum() or 1.0)
    return [
        _largest("box", box, outside, tol, "α outside its bounds"),
        _finding("balance", balance, error, tol, f"the sum is {total:.6g}"),
    ]


def _stationarity(claim: Claim, alpha: Vector, scale: float, tol: float) -> Finding:
    statement, task = "w = Σ α_i y_i x_i", claim.task
    if claim.w is None:
        return _not_applicable("stationarity", statement, "w is defined by α")
    combined, error = LinearSpace(task.sample.X).combine(task.sample.signs * alpha)
    distance = float(np.linalg.norm(np.maximum(np.abs(claim.w - combined) - error, 0)))
    return _finding("stationarity", statement, distance**2 / 2 / scale, tol, f"they are {distance:.3g} apart")


def _summed(name: str, statement: str, shares: Vector, tol: float, fault: str) -> Finding:
    """A row fails if it takes more than an equal part of `tol`."""
    return _on_rows(name, statement, float(shares.sum()), shares, tol, tol / len(shares), fault)


def _largest(name: str, statement: str, errors: Vector, tol: float, fault: str) -> Finding:
    return _on_rows(name, statement, float(errors.max()), errors, tol, tol, fault)


def _on_rows(
    name: str, statement: str, measured: float, errors: Vector, tol: float, row_limit: float, fault: str
) -> Finding:
    rows = tuple(np.argsort(-errors, kind="stable")[: np.count_nonzero(errors > row_limit)].tolist())
    listed = ", ".join(map(str, rows[:_ROWS_SHOWN]))
    more = f" and {len(rows) - _ROWS_SHOWN:,} more" if len(rows) > _ROWS_SHOWN else ""
    return _finding(
        name, statement, measured, tol, f"{fault}: row{'s' * (len(rows) > 1)} {listed}{more}", rows
    )


def _finding(
    name: str, statement: str, measured: float, tol: float, fault: str, rows: tuple[int, ...] = ()
) -> Finding:
    if measured <= tol:
        return Finding(Check(name, statement, "confirmed", float(measured), tol))
    return Finding(Check(name, statement, "refuted", float(measured), tol, fault), rows)


def _not_applicable(name: str, statement: str, reason: str) -> Finding:
    return Finding(Check(name, statement, "not applicable", detail=reason))

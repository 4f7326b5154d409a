"""The KKT conditions of an audited answer, and the rows on which they fail.

With a feasible α, the duality gap is exactly

    ½‖w − Σ α_i y_i x_i‖² + Σ α_i [y_i f(x_i) − 1]₊ + Σ (u_i − α_i) ξ_i

For a sphere the first term is ‖c − Σ α_i x_i‖², and the second has [R² − ‖x_i − c‖²]₊.
For a regression α_i is the size of a point's coefficient, y_i is its sign, and the second term has the
distance from the side of the tube that this sign names.
Each term is one condition, measured as a share of the objective, so no cut-off on α is needed.
"""

from dataclasses import dataclass

import numpy as np

from svmqp.checker.audit.own_point import OwnPoint
from svmqp.checker.audit.submission import Submission
from svmqp.checker.report import Check
from svmqp.data.arrays import Vector
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.families import Family

_ROWS_SHOWN = 6
# For each family: what a point with room to spare is, what a point with slack is, and the two equalities.
_WORDS = {
    Family.CLASSIFIER: ("beyond the margin", "inside the margin", "Σ y_i α_i", "Σ α_i y_i x_i"),
    Family.ONE_CLASS: ("beyond the margin", "inside the margin", "Σ α_i", "Σ α_i x_i"),
    Family.REGRESSION: ("away from its edge of the tube", "outside the tube", "Σ ±α_i", "Σ ±α_i x_i"),
    Family.SPHERE: ("inside the sphere", "outside the sphere", "Σ α_i", "Σ α_i x_i"),
}


@dataclass(frozen=True)
class Condition:
    check: Check
    rows: tuple[int, ...] = ()


def conditions(
    submission: Submission, alpha: Vector, own: OwnPoint, scale: float, tol: float
) -> list[Condition]:
    """`alpha` is the submitted one, or else an optimal one. `scale` is the size of the objective."""
    task, has_alpha = submission.task, submission.alpha is not None
    clear, short, _, _ = _WORDS[task.family]
    slack, room = np.maximum(own.shortfall, 0), np.maximum(-own.shortfall, 0)
    # Somebody who gave no α is told about points, and not about multipliers.
    if has_alpha:
        support = f"α_i = 0 {clear}", f"α > 0 {clear}"
        full = f"α_i = u_i {short}", f"α is below its bound u {short}"
    else:
        support = (
            f"no support vector of the optimum is {clear}",
            f"support vectors of the optimum are {clear}",
        )
        full = f"a point is {short} only if the optimum allows it", f"{short}, where the optimum has no slack"
    found = [
        *_feasibility(submission, tol),
        _stationarity(submission, alpha, scale, tol),
        _summed("support", support[0], np.maximum(alpha, 0) * room / scale, tol, support[1]),
    ]
    if task.program.hard:
        violations = np.where(task.penalty > 0, slack, 0) / (scale if task.family.is_sphere else 1)
        return [*found, _largest("margin", f"no point is {short}", violations, tol, short)]
    unpaid = np.maximum(task.penalty - alpha, 0) * slack + task.penalty * own.opposite
    found.append(_summed("slack", full[0], unpaid / scale, tol, full[1]))
    if task.family.has_targets and "nu" in task.parameters:
        alpha_sum, most = float(alpha.sum()), task.parameters["nu"] * task.total_penalty
        error = max(alpha_sum / most - 1, own.epsilon * (most - alpha_sum) / scale)
        statement = "Σ α_i ≤ ν Σ u_i, with equality if ε > 0"
        found.append(_judged("nu", statement, error, tol, f"Σ α_i is {alpha_sum:.6g}, not {most:.6g}"))
    return found


def _feasibility(submission: Submission, tol: float) -> list[Condition]:
    task, alpha = submission.task, submission.alpha
    if alpha is None:
        return [
            _not_applicable(name, "dual feasibility", "only for a dual answer") for name in ("box", "balance")
        ]
    largest = np.abs(alpha).max() or 1.0
    size = np.where(task.penalty > 0, np.minimum(task.penalty, largest), largest)
    outside = np.maximum(np.maximum(-alpha, alpha - task.penalty), 0) / size
    alpha_sum, wanted = float(submission.signs @ alpha), task.family.balance * task.alpha_scale
    error = abs(alpha_sum - wanted) / (wanted or np.abs(alpha).sum() or 1.0)
    name = _WORDS[task.family][2]
    return [
        _largest("box", "0 ≤ α_i ≤ u_i", outside, tol, "α is outside its bounds"),
        _judged("balance", f"{name} = {wanted:g}", error, tol, f"{name} is {alpha_sum:.6g}"),
    ]


def _stationarity(submission: Submission, alpha: Vector, scale: float, tol: float) -> Condition:
    task, name = submission.task, submission.task.family.direction
    reference = f"the optimal {name}" if submission.alpha is None else _WORDS[task.family][3]
    if submission.w is None:
        return _not_applicable("stationarity", f"{name} = {reference}", f"{name} is defined by α")
    combined, error = LinearSpace(task.sample.X).combine(submission.signs * alpha / task.alpha_scale)
    distance = float(np.linalg.norm(np.maximum(np.abs(submission.w - combined) - error, 0)))
    share = task.family.scale * task.alpha_scale * distance**2 / 2 / scale
    fault = f"{name} is at a distance of {distance:.3g} from {reference}"
    return _judged("stationarity", f"{name} = {reference}", share, tol, fault)


def _summed(name: str, statement: str, shares: Vector, tol: float, fault: str) -> Condition:
    """A row fails if it takes more than an equal part of `tol`."""
    return _on_rows(name, statement, float(shares.sum()), shares, tol, tol / len(shares), fault)


def _largest(name: str, statement: str, errors: Vector, tol: float, fault: str) -> Condition:
    return _on_rows(name, statement, float(errors.max()), errors, tol, tol, fault)


def _on_rows(
    name: str, statement: str, measured: float, errors: Vector, tol: float, row_limit: float, fault: str
) -> Condition:
    rows = tuple(np.argsort(-errors, kind="stable")[: np.count_nonzero(errors > row_limit)].tolist())
    listed = ", ".join(map(str, rows[:_ROWS_SHOWN]))
    more = f" and {len(rows) - _ROWS_SHOWN:,} more" if len(rows) > _ROWS_SHOWN else ""
    return _judged(
        name, statement, measured, tol, f"{fault}: row{'s' * (len(rows) > 1)} {listed}{more}", rows
    )


def _judged(
    name: str, statement: str, measured: float, tol: float, fault: str, rows: tuple[int, ...] = ()
) -> Condition:
    if measured <= tol:
        return Condition(Check(name, statement, "confirmed", float(measured), tol))
    return Condition(Check(name, statement, "refuted", float(measured), tol, fault), rows)


def _not_applicable(name: str, statement: str, reason: str) -> Condition:
    return Condition(Check(name, statement, "not applicable", detail=reason))

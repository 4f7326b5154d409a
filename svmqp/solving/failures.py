"""The two ways in which a solve fails, put into words."""

from typing import Protocol

from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError, NotSeparableError
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.witness import Witness
from svmqp.solving.solution import Solution


class Posed(Protocol):
    """What is said of a task that failed, whether its rows are in memory or in blocks."""

    @property
    def formulation(self) -> str: ...

    @property
    def is_hard_margin(self) -> bool: ...


def not_separable(witness: Witness) -> NotSeparableError:
    rows = witness.weights.nonzero()[0]
    listed = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")
    return NotSeparableError(
        f"The classes cannot be separated: one point lies in both their convex hulls, "
        f"as a convex combination of the points {listed} (counting from 0). "
        "Allow slack with soft_margin.",
        witness,
    )


def not_converged(
    task: Posed, solvers: list[str], control: Control, best: tuple[Solution, Certificate] | None
) -> NotConvergedError:
    who = f"{task.formulation} with {', '.join(solvers)}"
    stopped = f" It stopped at {control.stopped_by}." if control.stopped_by else ""
    advice = stopped or " Try standardize, a larger tol or, in memory, another solver."
    if not stopped and task.is_hard_margin:
        advice = " The margin may be too small for floating point: try standardize, or soft_margin."
    if best is None:
        return NotConvergedError(f"{who} found no answer.{advice}")
    solution, certificate = best
    gap, rounding = certificate.gap, certificate.rounding
    if not stopped and gap < min(0.05, 30 * rounding):
        advice = (
            f" Rounding error allows no better on these data: ask for tol={1.5 * gap:.0e}, or standardize."
        )
    message = f"{who} reached a gap of {gap:.1e}, not tol={control.tol:g}.{advice}"
    return NotConvergedError(message, solution, gap)

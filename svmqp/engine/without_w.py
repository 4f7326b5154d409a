"""The answer w = 0, as for targets that all lie in the tube. A search for it would never seem to end."""

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import each, gather
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.program import Program, make_feasible


def answer_without_w(program: Program, tol: float) -> Certified | None:
    """The evenest feasible α, if it cancels on every point and is optimal."""
    if sum(program.sums) or all(gather(_has_unit_margin, program.terms)):
        return None
    alpha = make_feasible(program, each(_zeros, program.terms))
    if any(gather(_has_w, program.terms, alpha)):
        return None
    point = certify(program, alpha)
    return point if point.certificate.gap <= tol else None


def _has_unit_margin(block: Program) -> bool:
    return block.has_unit_margin


def _zeros(block: Program) -> Vector:
    return np.zeros(len(block))


def _has_w(block: Program, alpha: Vector) -> bool:
    return bool(block.coefficients(alpha).any())

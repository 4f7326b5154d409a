"""Slopes computed anew: for a starting point, and in double precision once single precision has drifted."""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import EPS, Indices, Vector
from svmqp.engine.kernel.values import KernelValues
from svmqp.optimality.program import Program


@dataclass(frozen=True, eq=False)
class Anchor:
    """A β whose scores are known in double precision: the last one certified on these multipliers."""

    beta: Vector
    scores: Vector  # of the points


def slopes_of(
    program: Program, hessian: KernelValues, beta: Vector, rows: Indices, anchor: Anchor | None
) -> Vector:
    """Along a path the rows at their price all grow by one factor, so only the others need kernel values."""
    slopes = (program.signs * program.linear_term)[rows]
    if anchor is not None:
        shared = np.flatnonzero((np.abs(beta) == program.upper) & (anchor.beta != 0))
        factor = float(np.median(beta[shared] / anchor.beta[shared])) if shared.size else 1.0
        rest = beta - factor * anchor.beta
        rest[np.abs(rest) <= 4 * EPS * np.abs(beta)] = 0
        if np.count_nonzero(rest) < np.count_nonzero(beta) and abs(factor) < 100:
            known = program.at_multipliers(anchor.scores)
            if program.diagonal_term is not None:
                known = known + program.diagonal_term * anchor.beta
            slopes, beta = slopes - factor * known[rows], rest
    support = np.flatnonzero(beta)
    return slopes - hessian.product(support, beta[support], rows)

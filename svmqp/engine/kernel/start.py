"""A feasible point to start from, where no nearby answer is known."""

import numpy as np

from svmqp.data.arrays import Vector, seeded_rows
from svmqp.engine.kernel.values import KernelValues
from svmqp.optimality.program import Program

_SAMPLE = 128


def cold_start(program: Program, hessian: KernelValues) -> Vector:
    """β as near to 0 as its bounds allow. What an equality then lacks goes to the steepest rows."""
    low, high, every = program.low, program.high, np.arange(len(program))
    beta = np.clip(np.zeros(len(program)), low, high)
    groups = [every[members] for members in program.members]
    missing = [wanted - beta[rows].sum() for wanted, rows in zip(program.sums, groups, strict=True)]
    if not any(missing):
        return beta
    slopes = program.signs * program.linear_term
    for rows, amount in zip(groups, missing, strict=True):
        # An equal share for every row would be dense, but a sample shows where it would put w.
        sample = rows[seeded_rows(len(rows), _SAMPLE)]
        slopes = slopes - hessian.product(sample, np.full(len(sample), amount / max(len(sample), 1)), every)
    for rows, amount in zip(groups, missing, strict=True):
        order = rows[np.argsort(-np.sign(amount) * slopes[rows], kind="stable")]
        bound = high[order] if amount > 0 else low[order]
        room = np.minimum(np.abs(bound - beta[order]), abs(amount))
        step = np.clip(abs(amount) - (np.cumsum(room) - room), 0, room)
        beta[order] = np.clip(beta[order] + np.sign(amount) * step, low[order], high[order])
    return beta

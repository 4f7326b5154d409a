"""Moving a solver's slightly infeasible α into the dual's feasible set."""

import numpy as np

from svmqp.arrays import Vector
from svmqp.optimality.program import Program


def make_feasible(program: Program, alpha: Vector) -> Vector:
    """Clip to the box, then restore the equality, disturbing rows at a bound only if it must."""
    alpha = np.clip(np.nan_to_num(alpha, nan=0, posinf=0, neginf=0), 0, program.price)
    free = (alpha > 0) & (alpha < program.price)
    for movable in (free, alpha > 0, np.ones(len(alpha), bool)):
        excess = imbalance(program, alpha)
        if abs(excess) <= 4 * np.spacing(alpha.sum()):
            break
        shrinking = program.signs * excess > 0
        room = np.where(shrinking, alpha, np.minimum(program.price - alpha, abs(excess))) * movable
        if room.any():
            step = room * min(1.0, abs(excess) / room.sum())
            alpha = np.clip(alpha + np.where(shrinking, -step, step), 0, program.price)
    return alpha


def imbalance(program: Program, alpha: Vector) -> float:
    """Σ y_i α_i − Δ, summed pairwise to keep its digits."""
    return float(np.sum(program.signs * alpha)) - program.total

"""Moving a solver's slightly infeasible α into the dual's feasible set."""

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import add_up, each
from svmqp.optimality.program import Program

_FREE, _SUPPORT, _ANY = _MOVABLE = range(3)


def make_feasible(program: Program, alpha: Vector) -> Vector:
    """Clip to the box, then restore the equality, disturbing rows at a bound only if it must."""
    terms = program.terms
    alpha = each(_clipped, terms, alpha)
    for movable in _MOVABLE:
        balance, mass = add_up(_sums, terms, alpha)
        excess = balance - program.total
        if abs(excess) <= 4 * np.spacing(mass):
            break
        (room,) = add_up(_total_room, terms, alpha, excess, movable)
        if room:
            alpha = each(_moved, terms, alpha, excess, movable, min(1.0, abs(excess) / room))
    return alpha


def imbalance(program: Program, alpha: Vector) -> float:
    """Σ y_i α_i − Δ."""
    return add_up(_sums, program.terms, alpha)[0] - program.total


def _clipped(block: Program, alpha: Vector) -> Vector:
    return np.clip(np.nan_to_num(alpha, nan=0, posinf=0, neginf=0), 0, block.price)


def _sums(block: Program, alpha: Vector) -> tuple[float, float]:
    """Σ y_i α_i and Σ α_i, summed pairwise to keep their digits."""
    return float(np.sum(block.signs * alpha)), float(alpha.sum())


def _room(block: Program, alpha: Vector, excess: float, movable: int) -> Vector:
    """The signed change by which each movable α_i could lessen the excess."""
    room = np.where(block.signs * excess > 0, -alpha, np.minimum(block.price - alpha, abs(excess)))
    if movable == _ANY:
        return room
    return room * ((alpha > 0) & ((alpha < block.price) | (movable == _SUPPORT)))


def _total_room(block: Program, alpha: Vector, excess: float, movable: int) -> tuple[float]:
    return (float(np.abs(_room(block, alpha, excess, movable)).sum()),)


def _moved(block: Program, alpha: Vector, excess: float, movable: int, share: float) -> Vector:
    return np.clip(alpha + share * _room(block, alpha, excess, movable), 0, block.price)

"""The dual's feasible set: whether it is empty, and how to move a solver's α into it."""

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.data.blocks import add_up, each, gather
from svmqp.errors import InputError
from svmqp.optimality.program import Program

_FREE, _SUPPORT, _ANY = _MOVABLE = range(3)


def reachable_sums(program: Program) -> list[tuple[float, float]]:
    """The least and the most that Σ s_k α_k can be within the bounds, for each equality."""
    if not program.sums:
        return []
    return [(float(low), float(high)) for low, high in np.sum(gather(_bound_sums, program.terms), axis=0)]


def require_feasible(program: Program) -> None:
    """Raise unless some α meets the bounds and the equalities. If none does, the primal is unbounded."""
    for wanted, (least, most) in zip(program.sums, reachable_sums(program), strict=True):
        if not least - 64 * EPS * abs(wanted) <= wanted <= most + 64 * EPS * abs(wanted):
            raise InputError(
                f"The problem is unbounded: its dual needs a signed sum of multipliers to be {wanted:.6g}, "
                f"but their bounds keep that sum between {least + 0.0:.6g} and {most + 0.0:.6g}."
            )


def make_feasible(program: Program, alpha: Vector) -> Vector:
    """Clip to the box, then restore each equality, disturbing multipliers at a bound only if it must."""
    terms = program.terms
    alpha = each(_clipped, terms, alpha)
    for group, wanted in enumerate(program.sums):
        for movable in _MOVABLE:
            balance, mass = add_up(_sums, terms, alpha, group)
            excess = balance - wanted
            if abs(excess) <= 4 * np.spacing(mass):
                break
            (room,) = add_up(_total_room, terms, alpha, group, excess, movable)
            if room:
                alpha = each(_moved, terms, alpha, group, excess, movable, min(1.0, abs(excess) / room))
    return alpha


def imbalance(program: Program, alpha: Vector, group: int = 0) -> float:
    """Σ s_k α_k − Δ of one equality."""
    return float(add_up(_sums, program.terms, alpha, group)[0] - program.sums[group])


def _bound_sums(block: Program) -> list[tuple[float, float]]:
    low, high = block.low, block.high
    return [(low[members].sum(), high[members].sum()) for members in block.members]


def _clipped(block: Program, alpha: Vector) -> Vector:
    return np.clip(np.where(np.isfinite(alpha), alpha, 0.0), block.least, block.upper)


def _sums(block: Program, alpha: Vector, group: int) -> tuple[float, float]:
    """Σ s_k α_k and Σ |α_k|, summed pairwise to keep their digits."""
    signed = (block.signs * alpha)[block.members[group]]
    return float(signed.sum()), float(np.abs(signed).sum())


def _room(block: Program, alpha: Vector, group: int, excess: float, movable: int) -> Vector:
    """The signed change by which each movable α_k could lessen the excess."""
    fall = -alpha if block.lower is None else np.maximum(block.lower - alpha, -abs(excess))
    room = np.where(block.signs * excess > 0, fall, np.minimum(block.upper - alpha, abs(excess)))
    if block.groups is not None:
        room *= block.groups == group
    return room if movable == _ANY else room * (alpha != 0 if movable == _SUPPORT else block.is_free(alpha))


def _total_room(block: Program, alpha: Vector, group: int, excess: float, movable: int) -> tuple[float]:
    return (float(np.abs(_room(block, alpha, group, excess, movable)).sum()),)


def _moved(block: Program, alpha: Vector, group: int, excess: float, movable: int, share: float) -> Vector:
    return np.clip(alpha + share * _room(block, alpha, group, excess, movable), block.least, block.upper)

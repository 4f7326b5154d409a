"""What the rounds need to know of a whole program, summed over its blocks."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from svmqp.data.arrays import EPS
from svmqp.data.blocks import add_up
from svmqp.optimality.program import Program


@dataclass(frozen=True)
class Traits:
    priced: bool  # whether any price can bind
    hard: bool  # whether the loss is the hinge, and no price can bind
    shrinks: bool  # whether settled rows can be merged
    forced: bool  # whether every α at its price is the only feasible point
    most_alpha: float  # what the equalities alone allow
    unit: float  # the mean of |q|


def traits_of(program: Program) -> Traits:
    total_penalty, size, finite, low, other_losses, loose, signs = add_up(_sums, program.terms)
    mass, count = sum(map(abs, program.sums)), len(program)
    # With one sign in an equality, α ≤ |Δ| holds already, so a price above that does not bind.
    capped = all(program.sums) and not (loose or other_losses or signs.all(axis=1).any())
    priced = bool(low if capped else finite)
    return Traits(
        priced,
        hard=not (priced or other_losses),
        shrinks=not other_losses and (not priced or finite == count),
        forced=capped and total_penalty <= mass * (1 + 64 * EPS),
        most_alpha=mass if capped else math.inf,
        unit=size / count,
    )


def _sums(block: Program) -> tuple[ArrayLike, ...]:
    limits = block.offset_of(np.abs(block.sums))
    signs = [block.signs[members] for members in block.members]
    return (
        block.upper.sum(),
        np.abs(block.linear_term).sum(),
        np.count_nonzero(np.isfinite(block.upper)),
        np.count_nonzero(block.upper < limits),
        int(not block.has_hinge_loss),
        len(block) - sum(map(len, signs)),  # rows in no equality
        np.reshape([[np.count_nonzero(own < 0), np.count_nonzero(own > 0)] for own in signs], (-1, 2)),
    )

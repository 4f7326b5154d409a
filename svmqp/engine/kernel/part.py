"""The dual on some of its rows, with the others held where they are.

In β_i = y_i α_i the constraints are low ≤ β ≤ high and a fixed sum. The slope of the dual along β_i is the
row's *kink*, y_i q_i − ⟨w, φ(x_i)⟩: the offset b at which the row would sit exactly on the margin.
β is optimal when no row that can rise has a higher kink than one that can fall.
"""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Indices, Vector


@dataclass(frozen=True)
class Standing:
    """How far a part is from its optimum."""

    rising: Vector  # the kinks of the rows that can rise, else −∞
    falling: Vector  # the kinks of the rows that can fall, else +∞
    free: Indices
    spread: float  # the worst violation
    offset: float
    gap: float  # an estimate of this part's share of the duality gap, not relative

    def relative_gap(self, value: float, floor: float) -> float:
        return self.gap / (max(abs(value), floor) or 1e-300)

    def violations(self) -> Vector:
        """How much each row wants to move, which is negative for a row that is content at its bound."""
        return np.maximum(self.rising - self.offset, self.offset - self.falling)


@dataclass(frozen=True, eq=False)
class Part:
    rows: Indices
    beta: Vector
    low: Vector
    high: Vector
    kinks: Vector

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Indices) -> "Part":
        return Part(
            self.rows[places], self.beta[places], self.low[places], self.high[places], self.kinks[places]
        )

    def free(self) -> Indices:
        return np.flatnonzero((self.beta > self.low) & (self.beta < self.high))

    def standing(self, mass: float) -> Standing:
        """`mass` is Σα over the whole problem."""
        rising = np.where(self.beta < self.high, self.kinks, -np.inf)
        falling = np.where(self.beta > self.low, self.kinks, np.inf)
        free, top, bottom = np.flatnonzero(rising == falling), float(rising.max()), float(falling.min())
        if not top > bottom:
            return Standing(rising, falling, free, 0.0, top if np.isfinite(top) else bottom, 0.0)
        offset = float(self.kinks[free].mean()) if free.size else (top + bottom) / 2
        above, below = np.flatnonzero(rising > offset), np.flatnonzero(falling < offset)
        gap = float((self.high[above] - self.beta[above]) @ (rising[above] - offset))
        gap += float((self.beta[below] - self.low[below]) @ (offset - falling[below]))
        # At a high price the certificate does better by moving the margin past the worst row.
        return Standing(rising, falling, free, top - bottom, offset, min(gap, (top - bottom) * mass or gap))

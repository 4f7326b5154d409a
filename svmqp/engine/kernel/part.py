"""The dual on some of its multipliers, with the others fixed.

In β_k = s_k α_k the constraints are low ≤ β ≤ high and a fixed sum over each group. The dual's slope along
β_k is s_k q_k − ⟨w, φ(x_k)⟩ − d_k β_k. At the optimum, no row that can rise has a higher slope than one of
its group that can fall, and the group's offset lies between. Rows in no equality have the offset 0.
"""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.optimality.program import NO_GROUP, Groups


@dataclass(frozen=True)
class Standing:
    """How far a part is from its optimum. With several groups, slopes are measured from their `offsets`."""

    rising: Vector  # the slopes of the rows that can rise, else −∞
    falling: Vector  # the slopes of the rows that can fall, else +∞
    free: Indices
    violation: float  # the worst one
    offset: float  # what `rising` and `falling` are to be compared with
    gap: float  # an estimate of this part's share of the duality gap, not relative
    offsets: Vector  # by group, with 0 last for NO_GROUP
    groups: Groups | None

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
    slopes: Vector
    groups: Groups | None = None  # None if one equality binds all the rows
    diagonal_term: Vector | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def group_of(self) -> Groups:
        return np.zeros(len(self), np.int8) if self.groups is None else self.groups

    def take(self, places: Indices) -> "Part":
        return Part(
            self.rows[places],
            self.beta[places],
            self.low[places],
            self.high[places],
            self.slopes[places],
            groups=None if self.groups is None else self.groups[places],
            diagonal_term=None if self.diagonal_term is None else self.diagonal_term[places],
        )

    def free(self) -> Indices:
        return np.flatnonzero((self.beta > self.low) & (self.beta < self.high))

    def standing(self, mass: float, *, moves_margin: bool = True) -> Standing:
        """`mass` is Σ|α| over the whole problem. `moves_margin` says that the certificate can move the margin
        past the worst row, which at a high price costs less than that row's slack."""
        rising = np.where(self.beta < self.high, self.slopes, -np.inf)
        falling = np.where(self.beta > self.low, self.slopes, np.inf)
        free = np.flatnonzero(rising == falling)
        if self.groups is None:
            offset, violation = _balance(rising, falling, self.slopes[free])
            offsets = np.array([offset, 0.0])
        else:
            offsets, violation = self._balances(self.groups, rising, falling, free)
            offset, shift = 0.0, offsets[self.groups] if offsets.any() else 0.0
            rising, falling = rising - shift, falling - shift
        gap = 0.0
        if violation:
            above, below = np.flatnonzero(rising > offset), np.flatnonzero(falling < offset)
            gap = self._gain(above, self.high[above] - self.beta[above], rising[above] - offset)
            gap += self._gain(below, self.beta[below] - self.low[below], offset - falling[below])
            if moves_margin or gap == np.inf:
                gap = min(gap, violation * mass or gap)
        return Standing(rising, falling, free, violation, offset, gap, offsets, self.groups)

    def _balances(
        self, groups: Groups, rising: Vector, falling: Vector, free: Indices
    ) -> tuple[Vector, float]:
        offsets, worst = np.zeros(3), 0.0
        for group in range(groups.min(), groups.max() + 1):
            members = np.flatnonzero(groups == group)
            if group == NO_GROUP:
                violation = rising[members].max(initial=0) - falling[members].min(initial=0)
            elif members.size:
                level = self.slopes[free[groups[free] == group]]
                offsets[group], violation = _balance(rising[members], falling[members], level)
            worst = max(worst, float(violation))
        return offsets, worst

    def _gain(self, rows: Indices, room: Vector, pull: Vector) -> float:
        """What these rows would add to the dual if w stayed as it is."""
        if self.diagonal_term is None:
            return float(room @ pull)
        curvature = self.diagonal_term[rows]
        with np.errstate(divide="ignore", over="ignore"):
            step = np.minimum(room, pull / curvature)
        return float(step @ (pull - curvature * step / 2)) if np.isfinite(step).all() else np.inf


def _balance(rising: Vector, falling: Vector, free_slopes: Vector) -> tuple[float, float]:
    """One group's offset and worst violation."""
    top, bottom = float(rising.max()), float(falling.min())
    if not top > bottom:
        return top if np.isfinite(top) else bottom, 0.0
    return float(free_slopes.mean()) if free_slopes.size else (top + bottom) / 2, top - bottom

"""The one shape that all sixteen formulations share.

dual     max  Σ q_i α_i − ½‖Σ α_i y_i φ(x_i)‖²    subject to  0 ≤ α ≤ u,  Σ y_i α_i = Δ
primal   min  ½‖w‖² + Δ b + Σ u_i [q_i − y_i (⟨w, φ(x_i)⟩ + b)]₊

             y    q        Δ   b
classifier   ±1   1        0   the bias
one-class    1    0        1   −ρ
sphere       1    K_ii/2   1   (R² − ‖c‖²)/2, with w = c and half the sphere's value
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.kernels.space import LinearSpace, Space

# The one-class optimum can be 0, so its gap is relative to at least this fraction of a low K_ii.
GAP_FLOOR = 1e-6


@dataclass(frozen=True, eq=False)
class Program:
    space: Space
    signs: Vector  # y
    linear_term: Vector  # q
    price: Vector  # u: positive, and infinite where there is no slack
    total: float  # Δ

    def __len__(self) -> int:
        return len(self.signs)

    @property
    def width(self) -> int:
        """The number of columns of the data."""
        return int(self.space.X.shape[1])

    @property
    def is_linear(self) -> bool:
        return isinstance(self.space, LinearSpace)

    @property
    def terms(self) -> "Program":
        """For work that needs only y, q and u. A program in blocks gives those without reading rows."""
        return self

    @cached_property
    def hard(self) -> bool:
        return bool(np.isinf(self.price).all())

    def subset(self, rows: Indices) -> "Program":
        space = self.space.subset(rows)
        return replace(
            self,
            space=space,
            signs=self.signs[rows],
            linear_term=self.linear_term[rows],
            price=self.price[rows],
        )

    @cached_property
    def gap_floor(self) -> float:
        """The least divisor of the relative gap: 0 unless the optimum itself can be 0."""
        if self.total == 0 or (self.linear_term.any() and not self._is_one_point()):
            return 0.0
        # Not the largest: one very long row would then make any answer look accurate.
        lengths = self.space.diagonal[self.space.diagonal > 0]  # rows of zeros say nothing of the units
        return GAP_FLOOR * float(np.quantile(lengths, 0.1)) if lengths.size else 0.0

    def _is_one_point(self) -> bool:
        X = self.space.X
        return np.ptp(self.linear_term) == 0 and abs(X.max(axis=0) - X.min(axis=0)).max() == 0

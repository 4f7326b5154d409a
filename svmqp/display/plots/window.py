"""The part of the plane or the line that a picture shows.

Geometry is worked out in the solver's coordinates and drawn in the user's. They differ under `standardize`,
where one standard deviation has the same length on both axes, so that right angles and circles stay true.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from svmqp.data.arrays import Matrix, Vector
from svmqp.display.plots.style import label_axes
from svmqp.document import shortened
from svmqp.kernels.sample import Sample

_PADDING = 0.09
_LOWEST, _TALLEST = 0.62, 0.85  # height over width


@dataclass(frozen=True, eq=False)
class Window:
    sample: Sample
    low: Vector
    high: Vector

    @classmethod
    def around(cls, sample: Sample, *points: Matrix) -> "Window":
        every = np.vstack(points)
        middle, span = (every.max(axis=0) + every.min(axis=0)) / 2, np.ptp(every, axis=0)
        span = span + 2 * _PADDING * (span.max() or np.abs(middle).max() or 1.0)
        if len(span) == 2:
            span = np.maximum(span, [span[1] / _TALLEST, span[0] * _LOWEST])
        return cls(sample, middle - span / 2, middle + span / 2)

    @property
    def size(self) -> float:
        return float((self.high - self.low).max())

    @property
    def middle(self) -> Vector:
        return (self.low + self.high) / 2

    def shown(self, points: Matrix) -> Matrix:
        """From the solver's coordinates to the user's."""
        standardization = self.sample.standardization
        return points if standardization is None else standardization.undo(points)

    def frame(self, ax: Axes) -> None:
        low, high = self.shown(self.low), self.shown(self.high)
        default = ("x",) if len(low) == 1 else ("x₁", "x₂")
        label_axes(ax, *(shortened(name, 50) for name in self.sample.feature_names or default))
        ax.set_xlim(low[0], high[0])
        if len(low) == 2:
            ax.set_ylim(low[1], high[1])
            scale = (1, 1) if self.sample.standardization is None else self.sample.standardization.scale
            ax.set_aspect(scale[0] / scale[1], adjustable="box")


def has_geometry(sample: Sample, most_features: int = 2) -> bool:
    return not sample.is_precomputed and sample.X.shape[1] <= most_features

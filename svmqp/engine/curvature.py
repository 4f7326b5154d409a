"""The matrix D of the losses' second derivatives, and what Newton's method does with it.

With one vector w, D is diagonal. With a vector for each class, it has a block for each point.
Below, T is the kernel matrix that the multipliers would have if the points were orthonormal.
"""

from typing import NamedTuple, Self

import numpy as np

from svmqp.data.arrays import Matrix, Vector, dense, row_blocks
from svmqp.kernels.space import ClassSpace

RIGID = 1e150  # stands for an infinite weight


class Diagonal(NamedTuple):
    weights: Vector

    def times(self, change: Vector) -> Vector:
        return self.weights * change

    def damped(self, rest: Vector, level: float) -> Self:
        """D (level + rest T D)⁻¹, where `rest` has a number for each multiplier."""
        return self._replace(weights=self.weights / (level + rest * self.weights))

    def shrink(self, values: Vector, rest: Vector, level: float) -> Vector:
        """(level + rest T D)⁻¹ values"""
        return values / (level + rest * self.weights)

    def split(self, wanted: Vector, size: float) -> tuple[Vector, Vector]:
        """δ and y with δ + D y = wanted, where δ has the part on which D is less than 1/size."""
        is_flat = self.weights * size < 1
        return np.where(is_flat, wanted, 0.0), np.where(is_flat, 0.0, wanted / self.weights)


class Blocks(NamedTuple):
    """A point's block is the form Σ d_c (z_c − z̄)² over all the classes, where z̄ is the mean with the
    weights d_c, and the point's own class has z = 0. The methods are those of `Diagonal`."""

    weights: Vector  # d of each rival
    own: Vector  # d of each point's own class. Where it is `RIGID`, the block is diagonal

    def times(self, change: Vector) -> Vector:
        return self.weights * (change - self._mean(change))

    def damped(self, rest: Vector, level: float) -> Self:
        own_rest = rest[:: len(rest) // len(self.own)]
        return self._replace(
            weights=self.weights / (level + rest * self.weights), own=self.own / (level + own_rest * self.own)
        )

    def shrink(self, values: Vector, rest: Vector, level: float) -> Vector:
        mean, own = self.damped(rest, level)._mean(values), self._repeated(self.own)
        shrunk = (values - mean) / (level + rest * self.weights) + (own > 0) * mean / (level + rest * own)
        return shrunk * (self.weights > 0)  # what D would ignore is left out, as it could hide the rest

    def split(self, wanted: Vector, size: float) -> tuple[Vector, Vector]:
        moved = size * (wanted + self._repeated(self._sums(wanted)))
        steep = self.shrink(moved, np.full(len(wanted), size), 1.0)
        return wanted - self.times(steep), steep

    def gram(self, space: ClassSpace, features: Matrix) -> Matrix:
        """The Hessian of the losses in W, if the points have these features."""
        k, d = space.classes, features.shape[1]
        table = np.zeros((len(self.own), k))
        table[space.points, space.behind] = self.weights
        table[np.arange(len(table)), space.ahead[:: k - 1]] = self.own
        bent, gram = np.flatnonzero(np.count_nonzero(table, axis=1) > 1), np.zeros((k * d, k * d))
        for part in row_blocks(len(bent), k * d):
            weights = table[bent[part]]
            weights /= np.sqrt(weights.sum(axis=1, keepdims=True))
            rows = (weights[:, :, None] * dense(features[bent[part]])[:, None]).reshape(len(weights), -1)
            gram -= rows.T @ rows
        # A vector added to every class changes no loss. That gives the diagonal blocks with no cancelling.
        blocks, every = gram.reshape(k, d, k, d), np.arange(k)
        blocks[every, :, every] = 0
        blocks[every, :, every] = -blocks.sum(axis=2)
        return gram

    def _mean(self, values: Vector) -> Vector:
        return self._repeated(self._sums(self.weights * values) / (self.own + self._sums(self.weights)))

    def _sums(self, values: Vector) -> Vector:
        return np.einsum("ic->i", values.reshape(len(self.own), -1))

    def _repeated(self, values: Vector) -> Vector:
        return values.repeat(len(self.weights) // len(self.own))


Curvature = Diagonal | Blocks

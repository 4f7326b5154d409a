"""Newton's direction for the free multipliers, which keeps every equality."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.kernels.space import ALL, Rows
from svmqp.optimality.program import Groups


@dataclass(frozen=True)
class AscentDirection:
    """A change of s_k α_k on the free rows, how far along it the dual rises, and what it does to w."""

    change: Vector
    length: float = 1.0
    w_change: Vector | None = None


class Equalities:
    """The equalities that bind some rows: over each of `members`, a change must sum to 0."""

    def __init__(self, groups: Groups) -> None:
        found = (np.flatnonzero(groups == group) for group in range(groups.max(initial=-1) + 1))
        self.members: list[Rows] = [ALL if len(rows) == len(groups) else rows for rows in found if len(rows)]

    def __len__(self) -> int:
        return len(self.members)

    def project(self, values: Matrix) -> Matrix:
        """Less each group's mean row. Measuring from its first row keeps equal rows exactly 0."""
        values = values.copy()
        for rows in self.members:
            shifted = values[rows] - values[rows][0]
            values[rows] = shifted - shifted.mean(axis=0)
        return values


def feature_direction(
    points: Matrix, diagonal: Vector | None, residual: Vector, equalities: Equalities, noise: float
) -> AscentDirection:
    """From the rows themselves, which keeps twice the digits of their Gram matrix."""
    features = points if diagonal is None else np.hstack([points, np.diag(np.sqrt(diagonal))])
    left, spectrum, right = linalg.svd(
        equalities.project(features), full_matrices=False, lapack_driver="gesvd"
    )
    freedom = len(points) - len(equalities)
    kept = spectrum > 64 * EPS * spectrum[0]
    kept[freedom:] = False
    left, spectrum, right = left[:, kept], spectrum[kept], right[kept, : points.shape[1]]
    along = left.T @ residual
    # Whatever no w can fit is a direction in which the dual rises without moving w.
    ray = residual - left @ along
    ray = equalities.project(ray - left @ (left.T @ ray))
    if len(spectrum) < freedom and np.linalg.norm(ray) > 4 * noise + 64 * EPS * np.linalg.norm(residual):
        return AscentDirection(ray, np.inf)
    return AscentDirection(equalities.project(left @ (along / spectrum**2)), 1.0, (along / spectrum) @ right)


def gram_direction(K: Matrix, residual: Vector, equalities: Equalities) -> Vector:
    """With a ridge of rounding size, so that a singular direction runs on to the next bound."""
    size = np.abs(np.diag(K)).max() or 1.0
    centred = equalities.project(equalities.project(K).T)
    for rows in equalities.members:
        # Centring enforces an equality; a constant fills the direction that centring empties.
        member = np.zeros(len(K))
        member[rows] = 1
        centred[rows] += member * (size / member.sum())
    ridge = 8 * EPS * size * np.sqrt(len(K))
    while True:
        try:
            cholesky = linalg.cho_factor(centred + ridge * np.eye(len(K)), check_finite=False)
        except linalg.LinAlgError:
            ridge *= 100
        else:
            return equalities.project(linalg.cho_solve(cholesky, residual, check_finite=False))

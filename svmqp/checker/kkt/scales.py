"""What each residual is measured against, so that a change of units changes no verdict.

A residual is a sum of terms, and its scale is their size. Where every term is about 0, as with the slack of
separable data, a hundredth of the size that the problem's constants imply stands in.
"""

from collections.abc import Iterable

import numpy as np

from svmqp.checker.kkt.derivatives import flat
from svmqp.checker.kkt.point import Point, Rows
from svmqp.data.arrays import Matrix, Vector

FLOOR = 1e-2


class Scales:
    """`size` and `slope` have one entry per variable: the scales of its value and of the cost's gradient."""

    def __init__(self, point: Point) -> None:
        self._point = point
        self._rows = [rows for rows in point.rows if rows.jacobian is not None]
        self._coefficients = {rows.name: self._largest(abs(rows.jacobian).max(axis=0)) for rows in self._rows}
        linear = point.gradient_at(np.zeros(len(point.x)))
        probe = np.random.default_rng(0).uniform(0.5, 1, len(point.x))
        curvature = self._largest(point.gradient_at(probe) - linear)
        self.size = self._sizes(self._largest(linear), curvature)
        terms = np.abs(linear) + np.abs(point.gradient - linear)
        self.slope = np.maximum(self._largest(terms), FLOOR * curvature * self.size)
        least = _least(self.size * self.slope) or 1.0
        self.cost = max(float(np.abs(point.x) @ terms), least)

    def of_constraint(self, rows: Rows) -> Vector:
        if rows.jacobian is None:
            return np.full(len(rows.value), np.abs(rows.value).max() + self.size.max())
        sizes = np.repeat(self.size, [variable.size for variable in self._point.variables])
        # An entry counts at its own size, so that one huge column does not excuse every row.
        entries = np.maximum(np.abs(self._point.x), FLOOR * sizes)
        slopes, constant = abs(rows.jacobian), np.abs(self._constant(rows))
        # x ≥ 0 has no term to measure by but the variable's other entries.
        is_sign = (np.diff(slopes.indptr) <= 1) & (constant == 0)
        terms = np.where(is_sign, slopes @ sizes, slopes @ entries + constant)
        return np.where(terms > 0, terms, 1.0)

    def of_multiplier(self, rows: Rows) -> float:
        largest = 0.0 if rows.multiplier is None else float(np.abs(rows.multiplier).max())
        coefficients = self._coefficients.get(rows.name, np.ones(len(self.size)))
        implied = _least(_ratios(self.slope, coefficients))
        implied = implied or _least(_ratios(self.cost / self.size, coefficients)) or 1.0
        return max(largest, FLOOR * implied)

    def of_stationarity(self) -> Vector:
        pulls, floor = np.zeros(len(self._point.x)), self.slope
        for rows in self._rows:
            if rows.multiplier is not None:
                pulls += abs(rows.jacobian).T @ np.abs(rows.multiplier)
                floor = np.maximum(floor, FLOOR * self.of_multiplier(rows) * self._coefficients[rows.name])
        scale = np.maximum(self._largest(pulls), floor)
        return np.where(scale > 0, scale, 1.0)

    def _sizes(self, linear: Vector, curvature: Vector) -> Vector:
        candidates = [_ratios(linear, curvature)]
        for rows in self._rows:
            candidates.append(_ratios(np.abs(self._constant(rows)).max(), self._coefficients[rows.name]))
        implied, actual = (
            np.array([_least(column) for column in np.array(candidates).T]),
            self._largest(self._point.x),
        )
        fallback = max(actual.max(), implied.max()) if implied.any() else 1 / FLOOR
        return np.maximum(actual, FLOOR * np.where(implied > 0, implied, fallback))

    def _constant(self, rows: Rows) -> Vector:
        """The constant term, without the rounding error of finding it."""
        constant = rows.value - rows.jacobian @ self._point.x
        return np.where(np.abs(constant) > 1e-12 * (abs(rows.jacobian) @ np.abs(self._point.x)), constant, 0)

    def _largest(self, entries: Matrix) -> Vector:
        return np.maximum.reduceat(np.abs(flat(entries)), [block.start for block in self._point.blocks])


def _ratios(top: Vector | float, bottom: Vector) -> Vector:
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def _least(values: Iterable[float]) -> float:
    """The least that is not 0, or else 0."""
    return float(min((value for value in values if value > 0), default=0.0))

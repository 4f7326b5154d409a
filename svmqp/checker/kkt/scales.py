"""What each residual is measured against, so that a change of units changes no verdict.

A residual is a sum of terms, and its scale is their size. Where every term is about 0, as with the slack of
separable data, a hundredth of the size that the problem's constants imply stands in.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from svmqp.arrays import Vector
from svmqp.checker.kkt.point import Point, Rows

_FLOOR = 1e-2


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
        self.slope = np.maximum(self._largest(terms), _FLOOR * curvature * self.size)
        least = _least(self.size * self.slope) or 1.0
        self.cost = max(float(np.abs(point.x) @ terms), least)

    def of_constraint(self, rows: Rows) -> Vector:
        if rows.jacobian is None:
            return np.full(len(rows.value), np.abs(rows.value).max() + self.size.max())
        spread = np.repeat(self.size, [variable.size for variable in self._point.variables])
        # An entry counts at its own size, so that one huge column does not excuse every row.
        entries = np.maximum(np.abs(self._point.x), _FLOOR * spread)
        largest = abs(rows.jacobian).multiply(spread[None, :]).max(axis=1).toarray().ravel()
        is_bound = np.diff(rows.jacobian.indptr) <= 1
        terms = np.where(is_bound, largest, abs(rows.jacobian) @ entries) + np.abs(self._constant(rows))
        return np.where(terms > 0, terms, 1.0)

    def of_multiplier(self, rows: Rows) -> float:
        largest = 0.0 if rows.multiplier is None else float(np.abs(rows.multiplier).max())
        coefficients = self._coefficients.get(rows.name, np.ones(len(self.size)))
        implied = _least(_ratios(self.slope, coefficients))
        implied = implied or _least(_ratios(self.cost / self.size, coefficients)) or 1.0
        return max(largest, _FLOOR * implied)

    def of_stationarity(self) -> Vector:
        pulls, floor = np.zeros(len(self._point.x)), self.slope
        for rows in self._rows:
            if rows.multiplier is not None:
                pulls += abs(rows.jacobian).T @ np.abs(rows.multiplier)
                floor = np.maximum(floor, _FLOOR * self.of_multiplier(rows) * self._coefficients[rows.name])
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
        fallback = max(actual.max(), implied.max()) if implied.any() else 1 / _FLOOR
        return np.maximum(actual, _FLOOR * np.where(implied > 0, implied, fallback))

    def _constant(self, rows: Rows) -> Vector:
        """The constant term, without the rounding error of finding it."""
        constant = rows.value - rows.jacobian @ self._point.x
        return np.where(np.abs(constant) > 1e-12 * (abs(rows.jacobian) @ np.abs(self._point.x)), constant, 0)

    def _largest(self, entries: Any) -> Vector:
        entries = np.abs(entries.toarray().ravel() if hasattr(entries, "toarray") else entries)
        return np.array([entries[block].max() for block in self._point.blocks])


def _ratios(top: Any, bottom: Vector) -> Vector:
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def _least(values: Iterable[float]) -> float:
    """The least that is not 0, or else 0."""
    return float(min((value for value in values if value > 0), default=0.0))

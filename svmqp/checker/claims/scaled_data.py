"""One set of points on which declarations are solved and compared, centred and in units of their length."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.checker.claims.answers import Solved, raw_answer
from svmqp.checker.comparison import Comparison, Decided, compare
from svmqp.data.arrays import EPS, Indices, Matrix, Vector, dense
from svmqp.formulations.table import FORMULATIONS, Formulation, ProblemData
from svmqp.kernels import Linear
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import KernelSpace, LinearSpace
from svmqp.optimality.certificate import Certificate, Certified, offset_interval
from svmqp.optimality.families import Family
from svmqp.optimality.recovery import recover
from svmqp.optimality.task import Task


@dataclass(frozen=True, eq=False)
class ScaledData:
    """`changes` says what was done to the user's data, beyond centring and a change of units."""

    arrays: ProblemData
    family: Family
    solver: str
    changes: tuple[str, ...] = ()
    quick: bool = False  # whether eight digits are enough
    _answers: dict[str, Solved | Decided] = field(default_factory=dict, init=False)

    @cached_property
    def X(self) -> Matrix:
        return dense(self.arrays.X)

    @property
    def y(self) -> Vector:
        return self.arrays.y

    @property
    def unit(self) -> float:
        return self.arrays.unit

    @property
    def price(self) -> Vector:
        return self.arrays.price

    @cached_property
    def lengths(self) -> Vector:
        return np.linalg.norm(self.X, axis=1)

    def varied(self, *changes: str, **arrays: Any) -> "ScaledData":
        return replace(self, arrays=replace(self.arrays, **arrays), changes=(*self.changes, *changes))

    def on_rows(self, rows: Indices) -> "ScaledData":
        """Some of the points, in the same coordinates and with the same penalties."""
        membership = None if self.arrays.membership is None else self.arrays.membership[rows]
        space = LinearSpace(self.X[rows] * self.unit)
        return self.varied(space=space, y=self.y[rows], price=self.price[rows], membership=membership)

    def solve(self, name: str) -> Solved:
        if name not in self._answers:
            try:
                self._answers[name] = self._allowing_for_the_factor(
                    raw_answer(name, self.arrays, self.solver, quick=self.quick)
                )
            except Decided as decision:
                self._answers[name] = decision
        answer = self._answers[name]
        if isinstance(answer, Decided):
            raise answer
        return answer

    def task(self, formulation: Formulation) -> Task:
        m = len(self.y)
        price = self.price if formulation.has_slack else np.full(m, np.inf)
        return Task(
            formulation, Sample(self.X, self.y, np.ones(m), Linear()), price, {}, self.arrays.membership
        )

    def recovered(self, name: str, *, alpha: Vector | None = None, w: Vector | None = None) -> dict[str, Any]:
        """What `solve` would report from this α or this w, if it refined nothing."""
        task = self.task(FORMULATIONS[name])
        program, alpha = task.program, np.zeros(len(self.y)) if alpha is None else alpha
        space = program.space
        assert isinstance(space, LinearSpace)
        if w is None:
            w = space.combine(program.signs * alpha)[0]
        elif self.family.is_detector and space.origin is not None:
            w = w - space.origin
        scores = space.scores_of(w)
        offsets = offset_interval(program, scores.values)
        return recover(task, Certified(alpha, w, 1.0, scores, (offsets,), math.nan, Certificate(0, 0, 0)))

    def shown(self, value: float) -> str:
        """An objective value in the user's units."""
        return f"{value * self.unit ** (2 * self.family.unit_power):.7g}"

    def value_scale(self, *values: float) -> float:
        """A detector's value can be 0, so it is measured against a small part of the points' length."""
        floor = 0 if self.family.has_classes else 1e-3 * float(np.mean(self.lengths**2))
        return max(floor, *map(abs, values)) or 1.0

    def vector_scale(self, solved: Solved, *vectors: Vector) -> float:
        size = max(float(np.linalg.norm(vector)) for vector in vectors)
        if self.family.is_detector:
            return max(size, float(self.lengths.max())) or 1.0
        # Where w = 0, its scale is the length that the value would allow.
        return size if size > solved.distance else math.sqrt(2 * abs(solved.value)) or 1.0

    def same_value(self, first: Solved, second: Solved, quantity: str = "the value") -> Comparison:
        scale = self.value_scale(first.value, second.value)
        return compare(quantity, first.value - second.value, first.error + second.error, scale)

    def same_vector(self, quantity: str, first: Solved, u: Vector, second: Solved, v: Vector) -> Comparison:
        limit = first.distance + second.distance
        return compare(quantity, np.linalg.norm(u - v), limit, self.vector_scale(first, u, v))

    def _allowing_for_the_factor(self, solved: Solved) -> Solved:
        """FFᵀ is K only to rounding, so a problem on K differs by that much from one on F."""
        if not isinstance(self.arrays.space, KernelSpace) or "K" not in FORMULATIONS[solved.name].arguments:
            return solved
        alpha = solved["alpha"]
        difference = (self.y * alpha) @ (self.arrays.K - self.X @ self.X.T) @ (self.y * alpha)
        extra = abs(float(difference)) + EPS * float(np.abs(alpha) @ self.lengths) ** 2
        return replace(solved, raw=replace(solved.raw, error=solved.raw.error + extra))

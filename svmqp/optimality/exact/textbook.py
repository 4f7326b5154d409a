"""From the exact optimum of the common shape to the textbook's quantities, named as in a `Proof`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from flint import fmpq

from svmqp.optimality.certificate import Certified
from svmqp.optimality.exact.budget import Unproved
from svmqp.optimality.exact.dual import Offsets, middle
from svmqp.optimality.exact.optimum import Optimum
from svmqp.optimality.exact.problem import ExactProblem, per_point
from svmqp.optimality.exact.proof import Working
from svmqp.optimality.exact.rationals import ZERO, dot, rational, rationals, square_root
from svmqp.optimality.offset import midpoint
from svmqp.optimality.task import Task

Value: TypeAlias = fmpq | Sequence[fmpq | float] | None
Fields: TypeAlias = dict[str, Value | Mapping[str, Value]]


@dataclass(frozen=True, eq=False)
class Textbook:
    """The way between a formulation and its exact dual. This is that of the sixteen."""

    problem: ExactProblem

    def start(self, point: Certified) -> tuple[list[fmpq], list[fmpq]]:
        """A feasible β and offsets, near to the solver's."""
        scale = self.problem.task.alpha_scale / float(self.problem.alpha_scale)
        return self.problem.dual.feasible_near(scale * point.alpha), [rational(midpoint(point.offsets))]

    def allows(self, beta: list[fmpq], scores: list[fmpq], offsets: Sequence[fmpq]) -> bool:
        """Whether a primal point meets the constraints that the common shape leaves out."""
        return True

    def value_fields(self, lower: fmpq, upper: fmpq) -> Fields:
        """The formulation's own value, from bounds on that of the common shape."""
        form = self.problem.task.form
        if not form.is_width:
            lower, upper = (
                self.problem.alpha_scale * rational(form.value_scale) * end for end in (lower, upper)
            )
        elif lower > 0:
            lower, upper = square_root(2 / upper)[0], square_root(2 / lower)[1]
        else:
            raise Unproved("The solution is too inaccurate to bound the margin.")
        return {"objective": lower if lower == upper else None, "lower": lower, "upper": upper}

    def offsets(self, optimum: Optimum) -> list[fmpq]:
        return [middle(self._interval(optimum, ZERO))]

    def fields(self, optimum: Optimum, tie: fmpq = ZERO) -> Fields:
        task, interval = self.problem.task, self._interval(optimum, tie)
        shortfalls = self.problem.dual.shortfalls(optimum.scores, [middle(interval)])
        return {
            **self.value_fields(optimum.value, optimum.value),
            "alpha": self.on_every_row([self.problem.alpha_scale * abs(value) for value in optimum.beta]),
            "slack": self.on_every_row([task.family.scale * max(z, ZERO) for z in shortfalls]),
            **geometry(task, optimum.w, optimum.norm_squared, middle(interval), interval),
        }

    def exact_intervals(self, optimum: Optimum) -> bool:
        """Whether every offset in the intervals of `fields` is optimal."""
        return True

    def working(self, optimum: Optimum | None) -> Working:
        task, sample = self.problem.task, self.problem.task.sample
        return Working(
            form=task.form,
            kernel=sample.kernel,
            classes=sample.classes,
            standardized=sample.standardization is not None,
            rows=task.rows.tolist(),
            table=self.problem.gram.table,
            labels=None if task.family.is_detector else per_point(task, "targets", sample.y),
            dual=self.problem.dual,
            alpha_scale=self.problem.alpha_scale,
            optimum=optimum,
            offsets=[] if optimum is None else self.offsets(optimum),
        )

    def on_every_row(self, values: list[fmpq]) -> list[fmpq]:
        by_row = dict(zip(self.problem.task.rows.tolist(), values, strict=True))
        return [by_row.get(row, ZERO) for row in range(len(self.problem.task.sample))]

    def _interval(self, optimum: Optimum, tie: fmpq) -> Offsets:
        ((lower, upper),) = optimum.near_offsets(tie)
        if not self.problem.task.family.is_sphere:
            return lower, upper
        # A sphere has R² = ‖c‖² + 2b ≥ 0. Only where Σu ≤ 1 is b otherwise unbounded below.
        no_radius, collapsed = -optimum.norm_squared / 2, self.problem.alpha_scale < 1 - tie
        return no_radius if lower is None else lower, no_radius if collapsed else upper


def geometry(task: Task, w: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    """The family's fields in the user's coordinates, from ⟨w, φ(x)⟩ + b in those of the common shape."""
    return _GEOMETRY[task.family.offset](task, w, norm_squared, b, interval)


def ends(interval: Offsets, factor: int = 1, shift: fmpq = ZERO) -> list[fmpq | float]:
    """The interval of factor · b + shift, in order, with ±inf where it has no end."""
    sides = zip(interval, (-math.inf, math.inf), strict=True)
    moved = [factor * far if end is None else factor * end + shift for end, far in sides]
    return moved if factor > 0 else moved[::-1]


def _hyperplane(task: Task, w: list[fmpq] | None) -> tuple[list[fmpq] | None, fmpq]:
    """w in the user's coordinates, and what that adds to b."""
    if w is None or (standardization := task.sample.standardization) is None:
        return w, ZERO
    w = [value / scale for value, scale in zip(w, rationals(standardization.scale), strict=True)]
    return w, -dot(w, rationals(standardization.mean))


def _with_bias(task: Task, w: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    w, shift = _hyperplane(task, w)
    margin_squared = 4 / norm_squared if task.family.has_classes and norm_squared else None
    return {"w": w, "b": b + shift, "b_interval": ends(interval, 1, shift), "margin_squared": margin_squared}


def _with_rho(task: Task, w: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    w, shift = _hyperplane(task, w)
    return {"w": w, "rho": -b - shift, "rho_interval": ends(interval, -1, -shift)}


def _sphere(task: Task, c: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    if c is not None and (standardization := task.sample.standardization) is not None:
        columns = zip(c, rationals(standardization.scale), rationals(standardization.mean), strict=True)
        c = [value * scale + mean for value, scale, mean in columns]
    squares = ends(interval, 2, norm_squared)
    sphere: Fields = {"center": c, "radius_squared": norm_squared + 2 * b, "radius_squared_interval": squares}
    if "rho" in task.form.fields:
        sphere |= {"w": c, "rho": -b, "rho_interval": ends(interval, -1)}
    return sphere


_GEOMETRY = {"b": _with_bias, "rho": _with_rho, "radius": _sphere}  # by the name of the family's offset

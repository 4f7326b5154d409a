"""From the exact optimum of the common shape to the textbook's quantities, named as in a `Proof`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from flint import fmpq

from svmqp.data.arrays import Vector
from svmqp.data.exact_input import Rounded, exact_value
from svmqp.errors import InputError
from svmqp.kernels import Gaussian
from svmqp.optimality.certificate import Certified, midpoint
from svmqp.optimality.task import Task
from svmqp.proof.answer_key import AnswerKey, TextbookKey
from svmqp.proof.exact_dual import ExactDual, Offsets, Optimum, middle
from svmqp.proof.exact_gram import Gram, RationalMatrix, gram_of
from svmqp.proof.rationals import (
    ZERO,
    Budget,
    Unproved,
    as_fraction,
    dot,
    rational,
    rationals,
    short_text,
    square_root,
)

Value: TypeAlias = fmpq | Sequence[fmpq | float] | None
Fields: TypeAlias = dict[str, Value | Mapping[str, Value]]


@dataclass(frozen=True, eq=False)
class ExactProblem:
    """Over `task.rows`."""

    task: Task
    gram: Gram
    dual: ExactDual
    alpha_scale: fmpq  # the textbook's α over the dual's: Σu for a collapsed SVDD, and otherwise 1
    notes: tuple[str, ...]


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

    def working(self, optimum: Optimum | None) -> AnswerKey:
        task, sample = self.problem.task, self.problem.task.sample
        return TextbookKey(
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


def read_exactly(task: Task, budget: Budget) -> ExactProblem:
    gram, notes = read_gram(task, budget)
    prices = None if np.isinf(task.penalty).all() else read_prices(task, notes)
    scale = _alpha_scale(task, prices)
    dual = dual_of(task, prices and [price / scale for price in prices], gram.diagonal())
    return ExactProblem(task, gram, dual, scale, tuple(notes))


def read_gram(task: Task, budget: Budget) -> tuple[Gram, list[str]]:
    sample = task.counted
    table = RationalMatrix(sample.as_typed("X", sample.X), budget)
    notes = ["Fractions are exact. Each float is read as its shortest decimal, so 0.01 is 1/100."]
    if isinstance(sample.kernel, Gaussian):
        notes.append(f"The kernel has γ = {short_text(exact_value(sample.kernel.gamma))}.")
    if sample.standardization is not None:
        notes.append(
            "The proof is about the standardised table, as rounded to floats. "
            "Coordinates are converted back with its means and deviations."
        )
    return gram_of(sample.kernel, table, budget, conditional=sample.conditional), notes


def dual_of(task: Task, prices: list[fmpq] | None, diagonal: list[fmpq]) -> ExactDual:
    """The family's program. `prices` is None where there is no slack."""
    family, m = task.family, len(task.rows)
    constant, share = rational(family.constant_term), rational(family.diagonal_term)
    return ExactDual(
        signs=[int(sign) for sign in task.sample.signs[task.rows]],
        linear_term=[constant + share * square for square in diagonal],
        lower=[ZERO] * m,
        upper=prices or [None] * m,
        diagonal_term=[ZERO] * m,
        points=range(m),
        groups=[0] * m,
        sums=[rational(family.balance)],
    )


def _alpha_scale(task: Task, prices: list[fmpq] | None) -> fmpq:
    """A sphere collapses as soon as Σu < 1. In floats that test has a tolerance, and here it has none."""
    if prices is None or not task.family.collapses(0.0) or sum(prices, ZERO) >= 1:
        return fmpq(1)
    try:
        task.form.require_feasible(0.0)
    except InputError:
        raise Unproved(
            f"Read exactly, the penalties sum to just under 1, so {task.formulation} is infeasible. "
            "For a sum of exactly 1, give C=1 with reduction='mean', or give C as a fraction."
        ) from None
    return sum(prices, ZERO)


def read_prices(task: Task, notes: list[str]) -> list[fmpq]:
    weights = per_point(task, "weights", task.sample.weights)
    unit = _unit_price(task, as_fraction(sum(weights, ZERO)))
    notes.append(f"A point of weight 1 has the penalty u = {short_text(unit)}.")
    price = rational(unit)
    prices = [price * weight for weight in weights]
    if task.membership is None:
        return prices
    if "membership" not in task.sample.typed:
        notes.append("The memberships are the floats in solution.membership, even if they were computed.")
    return [
        u * share for u, share in zip(prices, per_point(task, "membership", task.membership), strict=True)
    ]


def per_point(task: Task, name: str, values: Vector) -> list[fmpq]:
    return rationals(task.sample.as_typed(name, values)[task.rows])


def _unit_price(task: Task, total_weight: Fraction) -> Fraction:
    """From C or ν, since the task's own price has been rounded: C/3 is no decimal."""
    parameters, family = task.parameters, task.family
    if "C" not in parameters:
        return 1 / total_weight / (exact_value(parameters["nu"]) if family.penalty_keyword == "nu" else 1)
    C, is_mean, rounded_total = parameters["C"], parameters["reduction"] == "mean", task.sample.weights.sum()
    default = (rounded_total if is_mean else 1) * family.default_penalty(rounded_total)
    if default == C and not isinstance(C, Rounded):  # a C that was left out has been rounded too
        return exact_value(family.default_penalty(total_weight))  # type: ignore[arg-type]
    return exact_value(C) / (total_weight if is_mean else 1)

"""A task read exactly: its points, its penalties and its dual in rationals, and notes on how it was read."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import fmpq

from svmqp.data.arrays import Vector
from svmqp.data.exact_input import Rounded, exact_value
from svmqp.errors import InputError
from svmqp.kernels import Gaussian
from svmqp.optimality.exact.budget import Budget, Unproved
from svmqp.optimality.exact.dual import ExactDual
from svmqp.optimality.exact.gram import Gram
from svmqp.optimality.exact.kernels import gram_of
from svmqp.optimality.exact.rationals import ZERO, as_fraction, rational, rationals, short_text
from svmqp.optimality.exact.table import RationalMatrix
from svmqp.optimality.task import Task


@dataclass(frozen=True, eq=False)
class ExactProblem:
    """Over `task.rows`."""

    task: Task
    gram: Gram
    dual: ExactDual
    alpha_scale: fmpq  # the textbook's α over the dual's: Σu for a collapsed SVDD, and otherwise 1
    notes: tuple[str, ...]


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

"""A task read exactly: its points, its penalties and its dual in rationals, with notes on how it was read."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq

from svmqp.data.arrays import Vector
from svmqp.data.exact_input import Rounded, exact_value
from svmqp.errors import InputError
from svmqp.kernels import Gaussian
from svmqp.optimality.certificate import Certified, midpoint
from svmqp.optimality.task import ExactData, ExactShape, Task
from svmqp.proof.exact_dual import ExactDual
from svmqp.proof.exact_gram import Gram, RationalMatrix, ShiftedGram, gram_of
from svmqp.proof.rationals import (
    ZERO,
    Budget,
    Unproved,
    as_fraction,
    fraction_array,
    rational,
    rationals,
    short_text,
    without_rounding,
)

if TYPE_CHECKING:
    from svmqp.duality.values import Values
    from svmqp.proof.exact_values import ExactValues


@dataclass(frozen=True, eq=False)
class ExactProblem:
    """Over `task.rows`."""

    task: Task
    shape: ExactShape
    gram: Gram
    dual: ExactDual
    notes: tuple[str, ...]
    values: "Values | None"  # the data of a derived dual

    def start(self, point: Certified) -> tuple[list[fmpq], list[fmpq]]:
        """A feasible β and offsets, near to the solver's."""
        task, alpha = self.task, np.zeros(len(self.dual))
        alpha[self.shape.active] = task.alpha_scale / float(self.shape.alpha_scale) * point.alpha
        lift = rational(float(task.shape.weights(task, point).lift))
        return self.dual.feasible_near(alpha), [rational(midpoint(ends)) + lift for ends in point.intervals]


def read_exactly(task: Task, budget: Budget) -> ExactProblem:
    gram, notes = _read_gram(task, budget)
    shape, values = _read_shape(task, gram, notes)
    dual, constant = ExactDual.of(shape.dual), without_rounding(shape.kernel_constant)
    if task.sample.conditional and sum(dual.sums, ZERO):
        raise Unproved("Read exactly, the coefficients do not sum to 0, as this kernel needs.")
    if shape.alpha_scale < 1:
        try:
            task.form.require_feasible(0.0)
        except InputError:
            raise Unproved(
                f"Read exactly, the penalties sum to just under 1, so {task.formulation} is infeasible. "
                "For a sum of exactly 1, give C=1 with reduction='mean', or give C as a fraction."
            ) from None
    gram = ShiftedGram(gram, constant) if constant else gram
    return ExactProblem(task, shape, gram, dual, tuple(notes), values)


def _read_gram(task: Task, budget: Budget) -> tuple[Gram, list[str]]:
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


def _read_shape(task: Task, gram: Gram, notes: list[str]) -> tuple[ExactShape, "Values | None"]:
    has_penalty = getattr(task.form, "user", None) is None and not np.isinf(task.penalty).all()
    penalty = fraction_array(read_penalties(task, notes)) if has_penalty else None
    evaluated: list[ExactValues] = []

    def values(floats: "Values") -> "Values":
        from svmqp.proof.exact_values import ExactValues

        evaluated.append(ExactValues(floats, _typed(task) | ({} if penalty is None else {"price": penalty})))
        notes.append(
            "The proof is about the dual that derive finds, which reads a constant like 1/3 as that fraction."
        )
        return evaluated[-1]

    shape = task.shape.in_fractions(task, ExactData(fraction_array(gram.diagonal()), penalty, values))
    if isinstance(shape, str):
        raise Unproved(f"Read exactly, {shape}.")
    if any(each.used_floats for each in evaluated):
        notes.append("Values that the function computes with NumPy are read as the floats that it gives.")
    return shape, next(iter(evaluated), None)


def _typed(task: Task) -> dict[str, Vector]:
    """The targets, and the parameters with a value for each point, by their names in the primal."""
    sample = task.sample
    typed = {} if sample.targets is None else {"y": per_point(task, "targets", sample.targets)}
    for name, values in task.parameters.items():
        if isinstance(values, np.ndarray) and f"parameter {name}" in sample.typed:
            typed[name] = per_point(task, f"parameter {name}", values)
    return {name: fraction_array(values) for name, values in typed.items()}


def read_penalties(task: Task, notes: list[str]) -> list[fmpq]:
    """The u_i, with the class weights that are among the task's parameters."""
    weights = per_point(task, "weights", task.sample.weights)
    unit = _unit_penalty(task, as_fraction(sum(weights, ZERO)))
    notes.append(f"A point of weight 1 has the penalty u = {short_text(unit)}.")
    factor = rational(unit)
    penalties = [factor * weight for weight in weights]
    if "class_weight" in task.parameters:
        by_class = [rational(exact_value(each)) for each in task.parameters["class_weight"]]
        penalties = [u * by_class[code] for u, code in zip(penalties, task.counted.codes, strict=True)]
        notes.append("The class weights are the floats in solution.parameters, even if they were computed.")
    if task.membership is None:
        return penalties
    if "membership" not in task.sample.typed:
        notes.append("The memberships are the floats in solution.membership, even if they were computed.")
    memberships = per_point(task, "membership", task.membership)
    return [u * share for u, share in zip(penalties, memberships, strict=True)]


def _unit_penalty(task: Task, total_weight: Fraction) -> Fraction:
    """From C or ν, since the task's own penalty has been rounded: C/3 is no decimal."""
    parameters, family = task.parameters, task.family
    if "C" not in parameters:
        return 1 / total_weight / (exact_value(parameters["nu"]) if family.penalty_keyword == "nu" else 1)
    C, is_mean, rounded_total = parameters["C"], parameters["reduction"] == "mean", task.sample.weights.sum()
    default = (rounded_total if is_mean else 1) * family.default_penalty(rounded_total)
    if default == C and not isinstance(C, Rounded):  # a C that was left out has been rounded too
        return exact_value(family.default_penalty(total_weight))  # type: ignore[arg-type]
    return exact_value(C) / (total_weight if is_mean else 1)


def per_point(task: Task, name: str, values: Vector) -> list[fmpq]:
    return rationals(task.sample.as_typed(name, values)[task.rows])

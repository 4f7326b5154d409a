"""A fitted estimator's coefficients, in the textbook's scale and on their training points."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from svmqp.checker.audit.matching import alpha_by_value
from svmqp.checker.audit.submission import Submission
from svmqp.data.arrays import Indices, Vector, dense
from svmqp.errors import InputError
from svmqp.optimality.task import Task

Estimator: TypeAlias = Any  # its attributes appear only when it is fitted

_SKIPS = "support_ skips the rows of weight 0, so the model's own predict reads the wrong columns."
_REVERSED = "The model was divided by a negative ρ, so all its signs are reversed."


def read_attributes(model: Estimator, kind: str, task: Task) -> Submission:
    coefficients = dense(getattr(model, "dual_coef_", np.zeros(0))).ravel()
    factor, rho = 1.0, None
    if kind == "OneClassSVM":  # which multiplies α, ρ and the scores by νm
        factor = task.parameters["price"]
    if kind == "NuSVC":  # which divides them by ρ. Before that, Σ α_i = ν
        factor = task.parameters["nu"] / float(np.abs(coefficients).sum())
        rho = factor if np.all(getattr(model, "rho_", True)) else 0.0
    if task.family.is_sphere:
        w, b = getattr(model, "center_", None), model.radius_**2
    else:
        w = factor * dense(model.coef_).ravel() if hasattr(model, "coef_") else None
        b = factor * float(np.ravel(model.intercept_)[0])
    found = Submission(type(model).__name__, task, w=w, b=b, rho=rho)
    if kind == "LinearSVC":
        return found
    m, fitted = len(task.sample), getattr(model, "shape_fit_", (len(task.sample),))[0]
    if fitted != m:
        raise InputError(f"X has {m} rows, but the model was fitted on {fitted}. Give the training data.")
    if hasattr(model, "primal_coef_") and coefficients.any():
        found = replace(found, stretch=float(abs(model.primal_coef_).sum() / np.abs(coefficients).sum()))
    if task.family.has_targets:
        rows, notes = _support_of_regression(model, task)
        signed = np.bincount(rows, coefficients, m).astype(float)
        return replace(found, alpha=np.abs(signed), sides=np.where(signed < 0, -1.0, 1.0), notes=notes)
    if rho is not None and coefficients[0] > 0:  # the first support vector is of the negative class
        alpha, notes = _alpha(model, task, -factor * coefficients)
        return replace(found, alpha=-alpha, notes=(*notes, _REVERSED))
    alpha, notes = _alpha(model, task, factor * coefficients)
    return replace(found, alpha=alpha, notes=notes)


def _alpha(model: Estimator, task: Task, coefficients: Vector) -> tuple[Vector, tuple[str, ...]]:
    sample = task.sample
    if model.support_vectors_.shape[0]:
        return alpha_by_value(task, coefficients, model.support_vectors_), ()
    # A precomputed or a function kernel leaves only row numbers.
    for attempt, rows in enumerate(_numberings(model, task)):
        if (sample.signs[rows] * coefficients >= 0).all() and sample.weights[rows].all():
            return np.bincount(rows, np.abs(coefficients), len(sample)).astype(float), (_SKIPS,) * attempt
    raise InputError("The model's support_ does not fit these labels and weights. Give the training data.")


def _support_of_regression(model: Estimator, task: Task) -> tuple[Indices, tuple[str, ...]]:
    """By position, not by value: equal points may have different targets."""
    sample, vectors = task.sample, model.support_vectors_
    numberings = list(enumerate(_numberings(model, task)))
    for skips, rows in numberings[:1] if hasattr(model, "certificate_") else numberings[::-1]:
        if not vectors.shape[0]:
            return rows, (_SKIPS,) * bool(skips and (rows != model.support_).any())
        if np.array_equal(dense(sample.X[rows]), dense(vectors)):
            return rows, ()
    raise InputError(
        "The model's support vectors are not at their rows of X. Give the data that it was trained on, in "
        "the same order and scaled in the same way, with their sample_weight if they had one."
    )


def _numberings(model: Estimator, task: Task) -> list[Indices]:
    """The rows that `support_` may mean: scikit-learn's skips those of weight 0."""
    may_skip = len(task.rows) < len(task.sample) and model.support_.max(initial=0) < len(task.rows)
    return [model.support_, *([task.rows[model.support_]] if may_skip else [])]

"""From a certified point of the common shape to the textbook's quantities: w, b, c, R and ρ."""

import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.kernels import Precomputed
from svmqp.kernels.space import KernelSpace, LinearSpace
from svmqp.optimality.certificate import Certificate, Certified
from svmqp.optimality.families import Level
from svmqp.optimality.offset import Interval, midpoint
from svmqp.optimality.predictor import Predictor
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task

Fields: TypeAlias = dict[str, Any]  # keywords for `Answer`, which gives each its type


def recover(task: Task, point: Certified) -> Fields:
    """Every field of an `Answer` but its solver."""
    offsets = task.family.allowed_offsets(point.offsets, point.scores.norm_squared, collapsed=task.collapsed)
    predictor = _predictor(task, point, midpoint(offsets))
    alpha = task.on_every_row(task.alpha_scale * point.alpha)
    objective, certificate = textbook_value(task, point)
    slack, level = _slack(task, point, predictor), _level(task, point, predictor, offsets)
    if shift := anchor_shift(task, point):
        predictor = replace(predictor, offset=predictor.offset + shift)
        level = replace(level, offsets=(offsets[0] + shift, offsets[1] + shift))
    return {
        "formulation": task.formulation,
        "family": task.family,
        "kernel": task.sample.kernel,
        "parameters": task.parameters | {"standardize": task.sample.standardization is not None},
        "objective": objective,
        "certificate": certificate,
        "alpha": alpha,
        "support": np.flatnonzero(alpha),
        "slack": task.on_every_row(slack),
        "classes": task.sample.classes,
        "feature_names": task.sample.feature_names,
        "membership": task.membership,
        "predictor": predictor,
        **task.form.geometry(level),
    }


def textbook_value(task: Task, point: Certified) -> tuple[float, Certificate]:
    """The value and the certificate of the formulation as it is written."""
    bounds, scale = point.certificate, task.alpha_scale
    bounds = replace(
        bounds,
        lower=scale * bounds.lower,
        upper=scale * bounds.upper,
        assumption=task.sample.assumption or bounds.assumption,
    )
    return task.form.value(scale * point.value), task.form.bounds(bounds)


def anchor_shift(task: Task, point: Certified) -> float:
    """b for the user's own kernel, less the program's b. They differ if the kernel is conditional."""
    if not task.sample.conditional:
        return 0.0
    coefficients = task.program.coefficients(point.alpha)
    support, near = np.flatnonzero(coefficients), task.program.space.diagonal.argmin()
    values = KernelSpace(task.sample.kernel, task.sample.X).gram(task.rows[[near]], task.rows[support])
    own = point.scale * values[0] @ coefficients[support]
    return float(point.scores.values[near] - own)


def direction_and_bias(program: Program, point: Certified) -> tuple[Vector | None, float]:
    """w if it has coordinates, and the bias that a constant in the kernel stands for."""
    if point.precise is not None:
        return None, program.space.constant * float(point.precise.coefficients.sum().high)
    return program.space.split(point.w, point.scale * program.coefficients(point.alpha))


def _predictor(task: Task, point: Certified, offset: float) -> Predictor:
    sample, space = task.sample, task.program.space
    common = Predictor(
        task.family,
        sample.kernel,
        sample.X.shape[1],
        offset,
        _boundary(task, point, offset),
        standardization=sample.standardization,
        feature_names=sample.feature_names,
    )
    if isinstance(space, LinearSpace):
        return replace(common, w=point.w, origin=space.origin)
    support = np.flatnonzero(point.alpha)
    common = replace(common, coefficients=point.scale * (task.program.signs * point.alpha)[support])
    if isinstance(sample.kernel, Precomputed):
        return replace(common, columns=task.rows[support])
    return replace(common, vectors=space.X[support], precise=point.precise)


def _shortfall(task: Task, point: Certified, offset: float) -> Vector:
    """How far each row is from meeting its constraint, in the units of the textbook's ξ."""
    program = task.program
    shortfall = program.linear_term - program.signs * (point.scores.values + offset)
    return task.family.scale * shortfall


def _rounding(task: Task, point: Certified, offset: float) -> float:
    """The rounding error of a score at the boundary. A far row's error, however large, decides nothing."""
    errors = 8 * (point.scores.error + EPS * (task.program.linear_term + abs(offset)))
    distances = np.abs(_shortfall(task, point, offset))
    return float(errors[distances <= np.maximum(1e6 * errors, distances.min())].max())


def _boundary(task: Task, point: Certified, offset: float) -> float:
    """How near to 0 a detector's score must be to count as on the boundary."""
    if not task.family.is_detector:
        return 0.0
    program, rounding = task.program, _rounding(task, point, offset)
    shortfall, unpaid = _shortfall(task, point, offset), point.alpha < program.price
    # Rows that theory puts on or inside the boundary show how accurate the scores really are...
    observed = np.where(unpaid, np.where(point.alpha > 0, np.abs(shortfall), shortfall), 0).max()
    # ...and the certificate says how inaccurate they could be.
    distance = math.sqrt(2 * abs(point.certificate.upper - point.certificate.lower))
    certified = 4 * distance * math.sqrt(max(program.space.diagonal.max(), 0))
    return float(min(2 * max(observed, 0) + 100 * rounding, certified) + rounding)


def _slack(task: Task, point: Certified, predictor: Predictor) -> Vector:
    shortfall = _shortfall(task, point, predictor.offset)
    dust = max(predictor.boundary, _rounding(task, point, predictor.offset))
    # Complementary slackness: what is left on a row below its price is the answer's own small error.
    # It is small if leaving it out changes the value by less than the distance between the bounds.
    bounds, penalty = point.certificate, task.program.price
    width = abs(bounds.upper - bounds.lower) if math.isfinite(bounds.gap) else 0.0
    error = np.minimum(width / penalty, math.sqrt(abs(bounds.gap)))
    least = np.where(point.alpha < penalty, np.maximum(max(dust, bounds.gap), error), dust)
    return np.where(shortfall > least, shortfall, 0.0)


def _level(task: Task, point: Certified, predictor: Predictor, offsets: Interval) -> Level:
    rounding = _rounding(task, point, predictor.offset)
    norm_squared = point.scores.norm_squared
    return Level(predictor.w, norm_squared, offsets, predictor.origin, predictor.standardization, rounding)

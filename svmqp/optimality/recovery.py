"""From a certified point of the common shape to the textbook's quantities: w, b, c, R and ρ."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.kernels import Precomputed
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certificate, Certified, enclose
from svmqp.optimality.offset import Interval, midpoint
from svmqp.optimality.predictor import Predictor
from svmqp.optimality.task import Family, Task


def recover(task: Task, point: Certified) -> dict[str, Any]:
    """Every field of an `Answer` but its solver."""
    offsets = _offsets(task, point)
    predictor = _predictor(task, point, midpoint(offsets))
    alpha = task.on_every_row(task.alpha_scale * point.alpha)
    objective, certificate = textbook_value(task, point)
    return {
        "formulation": task.formulation,
        "family": task.family,
        "kernel": task.sample.kernel,
        "parameters": task.parameters | {"standardize": task.sample.standardization is not None},
        "objective": objective,
        "certificate": certificate,
        "alpha": alpha,
        "support": np.flatnonzero(alpha),
        "slack": task.on_every_row(_slack(task, point, predictor)),
        "classes": task.sample.classes,
        "feature_names": task.sample.feature_names,
        "membership": task.membership,
        "predictor": predictor,
        **_geometry(task, point, predictor, offsets),
    }


def textbook_value(task: Task, point: Certified) -> tuple[float, Certificate]:
    """The value and the certificate of the formulation as it is written."""
    certificate = replace(point.certificate, assumption=task.sample.assumption)
    if task.formulation == "max_margin":
        lower, upper = _width(certificate.upper) * (1 - 2 * EPS), _width(certificate.lower) * (1 + 2 * EPS)
        bounds = replace(enclose(lower, upper), rounding=certificate.rounding / 2)
        return _width(point.value), replace(bounds, assumption=certificate.assumption)
    squared_radius = task.family is Family.SPHERE and task.formulation != "elzinga_hearn"
    scale = task.alpha_scale * (2 if squared_radius else 1)
    return scale * point.value, replace(
        certificate, lower=scale * certificate.lower, upper=scale * certificate.upper
    )


def _width(value: float) -> float:
    """The margin 2/‖w‖, from ½‖w‖²."""
    return math.sqrt(2 / value) if value > 0 else math.inf


def _offsets(task: Task, point: Certified) -> Interval:
    if task.family is not Family.SPHERE:
        return point.offsets
    no_radius = -point.scores.norm_squared / 2  # R² = ‖c‖² + 2b, and R² ≥ 0
    lower, upper = (max(end, no_radius) for end in point.offsets)
    return (no_radius, no_radius) if task.collapsed else (lower, upper)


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
    return replace(common, vectors=space.X[support])


def _shortfall(task: Task, point: Certified, offset: float) -> Vector:
    """How far each row is from meeting its constraint, in the units of the textbook's ξ."""
    program = task.program
    shortfall = program.linear_term - program.signs * (point.scores.values + offset)
    return 2 * shortfall if task.family is Family.SPHERE else shortfall


def _rounding(task: Task, point: Certified, offset: float) -> float:
    """The rounding error of a score at the boundary. A far row's error, however large, decides nothing."""
    errors = 8 * (point.scores.error + EPS * (task.program.linear_term + abs(offset)))
    distances = np.abs(_shortfall(task, point, offset))
    return float(errors[distances <= np.maximum(1e6 * errors, distances.min())].max())


def _boundary(task: Task, point: Certified, offset: float) -> float:
    """How near to 0 a detector's score must be to count as on the boundary."""
    if task.family is Family.CLASSIFIER:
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
    least = np.where(point.alpha < task.program.price, max(dust, point.certificate.gap), dust)
    return np.where(shortfall > least, shortfall, 0.0)


def _geometry(task: Task, point: Certified, predictor: Predictor, offsets: Interval) -> dict[str, Any]:
    norm_squared = max(point.scores.norm_squared, 0.0)
    if task.family is Family.SPHERE:
        return _sphere(task, point, predictor, offsets)
    w, shift = _hyperplane(predictor, predictor.w, predictor.origin)
    lower, upper = offsets[0] + shift, offsets[1] + shift
    if task.family is Family.ONE_CLASS:
        rhos = (0.0 - upper, 0.0 - lower)
        return {"w": w, "rho": midpoint(rhos), "rho_interval": rhos}
    margin = 2 / math.sqrt(norm_squared) if norm_squared else None
    return {"w": w, "b": midpoint((lower, upper)), "b_interval": (lower, upper), "margin": margin}


def _hyperplane(predictor: Predictor, w: Vector | None, origin: Vector | None) -> tuple[Vector | None, float]:
    """w in the user's coordinates, and what undoing the centring and standardising adds to b."""
    if w is None:
        return None, 0.0
    shift = 0.0 if origin is None else -float(w @ origin)
    if predictor.standardization is not None:
        w = w / predictor.standardization.scale
        shift -= float(w @ predictor.standardization.mean)
    return w + 0.0, shift


def _sphere(task: Task, point: Certified, predictor: Predictor, offsets: Interval) -> dict[str, Any]:
    dust = _rounding(task, point, predictor.offset)
    lower, upper = (point.scores.norm_squared + 2 * end for end in offsets)
    squares = (lower if lower > dust else 0.0, upper if upper > dust else 0.0)
    center, norm_squared = predictor.w, point.scores.norm_squared
    if center is not None and predictor.origin is not None:
        center = center + predictor.origin
        norm_squared = float(center @ center)
    geometry: dict[str, Any] = {"radius": math.sqrt(midpoint(squares)), "radius_squared_interval": squares}
    if task.formulation == "elzinga_hearn":
        rho = (norm_squared - squares[0]) / 2
        geometry |= {"rho": rho, "rho_interval": (rho, rho)}
    if center is not None and predictor.standardization is not None:
        center = predictor.standardization.undo(center)
    geometry["center"] = center
    if task.formulation == "elzinga_hearn":
        geometry["w"] = center
    return geometry

"""From the values of a primal's variables to a `Solution`. Their names say how a new point is scored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.kernels import Precomputed
from svmqp.kernels.precise_features import PreciseSum
from svmqp.kernels.space import Space
from svmqp.optimality.answer import Variables
from svmqp.optimality.certificate import Certificate, Certified
from svmqp.optimality.families import Family, Geometry, Level
from svmqp.optimality.offset import Interval
from svmqp.optimality.predictor import Predictor
from svmqp.optimality.task import Task
from svmqp.solving.primal.naming import NOT_A_BIAS
from svmqp.solving.solution import Solution

_NEEDED = {
    "classification": "w and an optional b, or c and t for a sphere",
    "regression": "w and an optional b",
    "unlabelled": "w and rho, or c and t",
}


@dataclass(frozen=True, eq=False)
class Direction:
    """The primal's w or c: its coordinates under the linear kernel, else its weights on the points."""

    name: str
    norm_squared: float
    w: Vector | None = None
    coefficients: Vector | None = None
    precise: PreciseSum | None = None


@dataclass(frozen=True, eq=False)
class Found:
    """What a solver found for a primal. Vectors have one entry for each point that counts."""

    objective: float
    certificate: Certificate
    variables: Variables
    direction: Direction | None
    alpha: Vector
    slack: Vector
    alternatives: tuple[Variables, ...] = ()  # the scalar variables at the other optimal offsets
    boundary: float = 0.0  # the error of a score at the boundary
    point: Certified | None = None


def primal_solution(task: Task, space: Space, found: Found, solver: str) -> Solution:
    sample, direction = task.sample, found.direction
    family = _family(task.family, direction)
    offset = _offset(family, direction, found.variables)
    task = replace_family(task, family)
    predictor = Predictor(
        family,
        sample.kernel,
        sample.X.shape[1],
        offset or 0.0,
        found.boundary if family.is_detector else 0.0,
        standardization=sample.standardization,
        feature_names=sample.feature_names,
    )
    geometry: Geometry = {}
    if direction is None or offset is None:
        needs = (
            f"{task.formulation} has the variables {', '.join(found.variables)}, so it is not known how it "
            f'scores a new point. Name them {_NEEDED[family.task]}, as in cp.Variable(d, name="w").'
        )
        predictor = replace(predictor, refusal=needs)
    elif task.form.misnaming:
        predictor = replace(predictor, refusal=f"{task.formulation} cannot predict: {task.form.misnaming}")
    else:
        predictor = _with_direction(predictor, task, space, direction)
        others = [_offset(family, direction, found.variables | other) or 0.0 for other in found.alternatives]
        geometry = _geometry(task, direction, found, offset, (min([offset, *others]), max([offset, *others])))
    alpha = task.on_every_row(found.alpha)
    return Solution(
        formulation=task.formulation,
        family=family,
        kernel=sample.kernel,
        parameters=task.parameters | {"standardize": sample.standardization is not None},
        solver=solver,
        objective=found.objective + 0.0,
        certificate=_with_assumption(found.certificate, sample.assumption),
        alpha=alpha,
        support=np.flatnonzero(alpha),
        slack=task.on_every_row(found.slack),
        classes=sample.classes,
        feature_names=sample.feature_names,
        primal_variables={name: _on_every_row(task, name, found) for name in found.variables},
        predictor=predictor,
        task=task,
        point=found.point,
        **geometry,  # type: ignore[arg-type]
    )


def replace_family(task: Task, family: Family) -> Task:
    return task if family is task.family else replace(task, form=replace(task.form, family=family))


def _with_assumption(certificate: Certificate, assumption: str | None) -> Certificate:
    return replace(
        certificate, assumption="; ".join(filter(None, (certificate.assumption, assumption))) or None
    )


def _on_every_row(task: Task, name: str, found: Found) -> Vector | float:
    value = found.variables[name]
    if np.ndim(value) == 0:
        return float(value)
    per_point = np.shape(value) == task.rows.shape and not (found.direction and name == found.direction.name)
    return task.on_every_row(np.asarray(value)) if per_point else value


def _family(family: Family, direction: Direction | None) -> Family:
    if direction is None or direction.name != "c":
        return family
    return {"classification": Family.SPHERE_CLASSIFIER, "unlabelled": Family.SPHERE}.get(family.task, family)


def _offset(family: Family, direction: Direction | None, variables: Variables) -> float | None:
    """What is added to ⟨w, φ(x)⟩ before the family makes a score of it. None if the names do not say."""
    scalars = _scalars(variables)
    if direction is None or direction.name not in ("w", "c"):
        return None
    if direction.name == "c":
        if family.needs_diagonal and "t" in scalars:
            return (scalars["t"] - direction.norm_squared) / 2
        return scalars["rho"] / 2 if family.needs_diagonal and "rho" in scalars else None
    if family.is_detector:
        return -scalars["rho"] if "rho" in scalars else None
    # A scalar under another name may be a bias, which would then be left out of every score.
    unknown = {name for name, value in variables.items() if np.ndim(value) == 0} - {*NOT_A_BIAS}
    return scalars.get("b", None if unknown or "b" in variables else 0.0)


def _scalars(variables: Variables) -> Mapping[str, float]:
    return {name: float(np.sum(value)) for name, value in variables.items() if np.size(value) == 1}


def _with_direction(predictor: Predictor, task: Task, space: Space, direction: Direction) -> Predictor:
    if direction.coefficients is None:
        return replace(predictor, w=direction.w)
    support = np.flatnonzero(direction.coefficients)
    predictor = replace(predictor, coefficients=direction.coefficients[support])
    if isinstance(task.sample.kernel, Precomputed):
        return replace(predictor, columns=task.rows[support])
    return replace(predictor, vectors=space.X[support], precise=direction.precise)


def _geometry(task: Task, direction: Direction, found: Found, offset: float, offsets: Interval) -> Geometry:
    family, scalars = task.family, _scalars(found.variables)
    level = Level(direction.w, direction.norm_squared, (offset, offset), None, task.sample.standardization)
    geometry = family.geometry(level)
    geometry[family.interval] = family.geometry(replace(level, offsets=offsets))[family.interval]
    # The band is y f(x) ≥ ρ. A declaration of the course, such as max_margin, calls that δ.
    rho = scalars.get("rho", None if task.form.is_derived else scalars.get("delta"))
    if "margin" in geometry and rho is not None:
        width = geometry["margin"]
        geometry |= {"rho": rho, "margin": rho * width if isinstance(width, float) and rho > 0 else None}
    if family.has_targets:
        epsilon = scalars.get("epsilon", task.parameters.get("epsilon"))
        geometry["epsilon"] = float(epsilon) if isinstance(epsilon, int | float) else None
    return geometry

"""From the values of a primal's variables, and its score, to a `Solution`."""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import EPS, Dense, Vector, dense
from svmqp.errors import SvmqpError
from svmqp.kernels import Precomputed
from svmqp.kernels.precise_features import PreciseSum
from svmqp.optimality.answer import Variables
from svmqp.optimality.certificate import Certificate, Certified
from svmqp.optimality.families import Family, Geometry, Level
from svmqp.optimality.predictor import Predictor, Score
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution

_SPHERES = {"classification": Family.SPHERE_CLASSIFIER, "unlabelled": Family.SPHERE}


@dataclass(frozen=True, eq=False)
class Direction:
    """A vector such as w or c: its coordinates under the linear kernel, else its weights on the points."""

    w: Vector | None = None
    coefficients: Vector | None = None
    precise: PreciseSum | None = None

    def times(self, factor: float) -> "Direction":
        w, coefficients = (
            None if part is None else factor * part + 0.0 for part in (self.w, self.coefficients)
        )
        return Direction(w, coefficients, self.precise and self.precise.times(factor))


@dataclass(frozen=True, eq=False)
class Found:
    """What a solver found for a primal. Vectors have one entry for each point that counts."""

    objective: float
    certificate: Certificate
    variables: Variables
    directions: dict[str, Direction]  # by the name of the variable
    alpha: Vector | None
    slack: Vector
    alternatives: tuple[Variables, ...] = ()  # the scalar variables at the other optimal offsets
    boundary: float = 0.0  # the error of a score at the boundary
    point: Certified | None = None


def primal_solution(task: Task, found: Found, score: Score | str, solver: str) -> Solution:
    """`score` may be the reason why there is none."""
    sample, family = task.sample, task.family
    if isinstance(score, Score) and score.is_plain and score.columns.curvature[0]:
        family = _SPHERES.get(family.task, family)
    task = _knowing(task, family, score)
    predictor = Predictor(
        family,
        sample.kernel,
        sample.X.shape[1],
        0.0,
        standardization=sample.standardization,
        feature_names=sample.feature_names,
    )
    geometry: Geometry = {}
    if isinstance(score, str):
        predictor = replace(predictor, refusal=f"{task.formulation} cannot predict: {score}")
    else:
        if found.point is not None:  # the engine measures α and the slack by the primal's own vector
            found = _in_units_of(score, found, family)
        predictor = _predictor(predictor, task, found, score)
        geometry = {} if predictor.mixed else _geometry(task, found, score, predictor)
    alpha = None if found.alpha is None else task.on_every_row(found.alpha)
    return Solution(
        formulation=task.formulation,
        family=family,
        kernel=sample.kernel,
        parameters=task.parameters | {"standardize": sample.standardization is not None},
        solver=solver,
        objective=found.objective + 0.0,
        certificate=_with_assumption(found.certificate, sample.assumption),
        alpha=alpha,
        support=None if alpha is None else np.flatnonzero(alpha),
        slack=task.on_every_row(found.slack),
        classes=sample.classes,
        feature_names=sample.feature_names,
        primal_variables={name: _on_every_row(task, name, found) for name in found.variables},
        predictor=predictor,
        task=task,
        point=found.point,
        **geometry,  # type: ignore[arg-type]
    )


def _knowing(task: Task, family: Family, score: Score | str) -> Task:
    """The task with what the answer has shown, and with all that it has already computed."""
    changed = replace(task, form=replace(task.form, family=family, score=score))
    vars(changed).update(vars(task) | {"form": changed.form})
    return changed


def _in_units_of(score: Score, found: Found, family: Family) -> Found:
    assert found.alpha is not None
    factor = score.multiple / score.scale(family)
    stretch = float(np.abs(score.columns.multiples).max()) if score.vectors else 1.0
    slack = abs(score.multiple) * found.slack
    return replace(found, alpha=factor * found.alpha + 0.0, slack=slack, boundary=stretch * found.boundary)


def _with_assumption(certificate: Certificate, assumption: str | None) -> Certificate:
    return replace(
        certificate, assumption="; ".join(filter(None, (certificate.assumption, assumption))) or None
    )


def _on_every_row(task: Task, name: str, found: Found) -> Vector | float:
    value = found.variables[name]
    if np.ndim(value) == 0:
        return float(value)
    per_point = np.shape(value) == task.rows.shape and name not in found.directions
    return task.on_every_row(np.asarray(value)) if per_point else value


def _predictor(predictor: Predictor, task: Task, found: Found, score: Score) -> Predictor:
    columns, family = score.columns, task.family
    directions = [found.directions[name] for name in score.vectors]
    predictor = replace(predictor, boundary=found.boundary if family.is_detector else 0.0)
    if not score.is_in(family):
        predictor = replace(predictor, mixed=columns)
        if not directions:  # the multiples are coordinates, or there is only code
            return predictor
        direction = directions[0] if len(directions) == 1 else _side_by_side(directions)
    else:
        predictor, multiples = (
            replace(predictor, offset=columns.offsets[0] / family.scale + 0.0),
            columns.multiples,
        )
        if len(directions) == 1:
            direction = directions[0].times(score.multiple / family.scale)
        elif directions:
            direction = Direction(None, np.asarray(_side_by_side(directions).coefficients) @ multiples[:, 0])
            direction = direction.times(1 / family.scale)
        else:
            direction = Direction(multiples[:, 0] / family.scale)
    if direction.coefficients is None:
        return replace(predictor, w=direction.w)
    support = np.flatnonzero(direction.coefficients.reshape(len(task.rows), -1).any(axis=1))
    predictor = replace(predictor, coefficients=direction.coefficients[support])
    if isinstance(task.sample.kernel, Precomputed):
        return replace(predictor, columns=task.rows[support])
    return replace(predictor, vectors=task.counted.X[support], precise=direction.precise)


def _side_by_side(directions: list[Direction]) -> Direction:
    """Several vectors, under a kernel."""
    return Direction(None, np.column_stack([np.asarray(each.coefficients) for each in directions]))


def _geometry(task: Task, found: Found, score: Score, predictor: Predictor) -> Geometry:
    family, offset = task.family, predictor.offset
    scalars = {name: float(np.sum(value)) for name, value in found.variables.items() if np.size(value) == 1}
    offsets = [
        offset
        + sum(score.slopes.get(k, 0) * (float(v) - scalars[k]) for k, v in other.items()) / family.scale
        for other in ({}, *found.alternatives)
    ]
    norm_squared = score.norm_squared / family.scale**2
    level = Level(predictor.w, norm_squared, (offset, offset), None, task.sample.standardization)
    geometry = family.geometry(level)
    widest = replace(level, offsets=(min(offsets), max(offsets)))
    geometry[family.interval] = family.geometry(widest)[family.interval]
    others = {k: v for k, v in scalars.items() if not score.slopes.get(k) and k not in score.vectors}
    # The band is y f(x) ≥ ρ. A declaration of the course, such as max_margin, calls that δ.
    rho, width = (
        others.get("rho", None if task.form.is_derived else others.get("delta")),
        geometry.get("margin"),
    )
    if "margin" in geometry and rho is not None:
        geometry |= {"rho": rho, "margin": rho * width if isinstance(width, float) and rho > 0 else None}
    elif "margin" in geometry and others:  # one of them may be the width of the band
        geometry["margin"] = None
    if family.has_targets:
        epsilon = others.get("epsilon", task.parameters.get("epsilon"))
        geometry["epsilon"] = float(epsilon) if isinstance(epsilon, int | float) else None
    return geometry


def require_same_scores(solution: Solution, score: Score, points: Dense, diagonal: Vector) -> None:
    """Raise unless the model that is returned gives these training points the scores that the primal does.

    `points` are those of `score.rows` as the solver had them, and `diagonal` holds their k(x, x).
    """
    predictor, standardization = solution.predictor, solution.predictor.standardization
    if predictor.mixed is not None:
        predictor = replace(predictor, mixed=replace(predictor.mixed, code=None))
        if not (score.vectors or predictor.mixed.multiples.size):  # type: ignore[union-attr]
            return  # it is the user's own code, on the user's own points
    given, lost = dense(points), 1.0
    if standardization is not None:  # undoing and redoing it loses the digits of mean/scale
        given, lost = (
            standardization.undo(given),
            1 + np.abs(standardization.mean / standardization.scale).max(),
        )
    found = predictor.scores(given, diagonal if predictor.needs_given_diagonal else None)
    top = float(np.abs(diagonal).max())
    terms = np.sqrt(score.norm_squared * top) + top * np.abs(score.columns.curvature).max()
    if predictor.coefficients is not None and predictor.precise is None:
        terms += top * np.abs(predictor.coefficients).sum() * np.abs(score.columns.multiples).max()
    allowed = predictor.boundary + 1e-7 * np.abs(score.expected).max() + 1e4 * EPS * lost * terms
    if not (np.abs(found.reshape(score.expected.shape) - score.expected) <= allowed).all():
        raise SvmqpError(
            f"The answer to {solution.formulation} failed its last check: its decision_function does not "
            "give the training points the scores that they have in the primal. This is a fault in svmqp."
        )

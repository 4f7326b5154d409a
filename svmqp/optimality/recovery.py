"""From a certified point to the fields of an answer: the variables, α and the slack, then the predictor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Mask, Vector
from svmqp.kernels import Precomputed
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certificate, Certified, midpoint
from svmqp.optimality.families import Family, Geometry, Level
from svmqp.optimality.predictor import Predictor, Score
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task, Variables

Fields: TypeAlias = dict[str, Any]  # keywords for `Answer`, which gives each its type
_SPHERES = {"classification": Family.SPHERE_CLASSIFIER, "unlabelled": Family.SPHERE}


@dataclass(frozen=True, eq=False)
class Direction:
    """A vector such as w or c: its coordinates under the linear kernel, else its weights on the points."""

    w: Vector | None = None
    coefficients: Vector | None = None
    precise: PreciseSum | None = None

    def times(self, factor: float) -> "Direction":
        if factor == 1:
            return self
        w, coefficients = (
            None if part is None else factor * part + 0.0 for part in (self.w, self.coefficients)
        )
        return Direction(w, coefficients, self.precise and self.precise.times(factor))

    def columns(self, name: str) -> dict[str, "Direction"]:
        """Those of a matrix W with a vector for each class, by the names W[0], W[1], …"""
        if self.w is not None:
            return {f"{name}[{c}]": Direction(w) for c, w in enumerate(self.w.T)}
        return {f"{name}[{c}]": Direction(None, own) for c, own in enumerate(np.asarray(self.coefficients).T)}


@dataclass(frozen=True, eq=False)
class Optimum:
    """What a solver found, in the primal's own terms. Vectors have one entry for each point that counts."""

    objective: float
    certificate: Certificate
    variables: Variables
    directions: dict[str, Direction]  # by the name of the variable
    alpha: Vector | None
    slack: Vector
    boundary: float = 0.0  # the error of a score at the boundary,
    rounding: float = 0.0  # and the part of it that comes from rounding
    alternatives: tuple[Variables, ...] = ()  # the variables that are numbers, at other optimal offsets
    point: Certified | None = None  # of the task's shape, if it has one
    band: str = "rho"  # the variable, if there is one, in y f(x) ≥ ρ
    recovered: Mapping[str, float] | None = None  # of a dual: the primal's numbers, which are not its own


def recover(task: Task, point: Certified) -> Fields:
    """The fields of the `Answer` at a point of the task's shape."""
    optimum = optimum_at(task, point)
    return answer_fields(task, optimum, score_of_shape(task, optimum))


def score_of_shape(task: Task, optimum: Optimum) -> Score | str:
    assert optimum.point is not None
    return task.shape.score(task, optimum.variables, optimum.point.scores.norm_squared)


def optimum_at(task: Task, point: Certified, longest: float | None = None) -> Optimum:
    """`longest` is the largest k(x, x), for a program that does not hold its points."""
    shape = task.shape
    offsets, v = tuple(map(midpoint, shape.optimal_offsets(task, point))), shape.weights(task, point).v
    coefficients = shape.coefficients(task, point.alpha)
    direction = Direction(v, point.scale * coefficients if v is None else None, point.precise)
    direction = direction.times(shape.multiple)
    slack, boundary, rounding = _slack(task, point, offsets, longest)
    (objective, certificate), size = shape.value(task, point), abs(shape.multiple)
    return Optimum(
        objective=objective,
        certificate=certificate,
        variables=shape.with_vector(shape.variables(task, point, offsets), direction.w),
        directions={shape.vector: direction} if coefficients.ndim == 1 else direction.columns(shape.vector),
        alpha=shape.alpha(task, point),
        slack=size * slack,
        boundary=size * boundary,
        rounding=size * rounding,
        alternatives=tuple(shape.alternatives(task, point)),
        point=point,
    )


class Accuracy(NamedTuple):
    """Of a certified point. The vectors have an entry for each multiplier."""

    shortfall: Vector
    unpaid: Mask  # by complementary slackness, these have no shortfall at the optimum
    rounding: float  # of a score at the boundary

    @classmethod
    def of(cls, program: Program, point: Certified, offsets: tuple[float, ...]) -> "Accuracy":
        offset = program.offset_of(offsets)
        shortfall = program.signs * (program.breakpoints(point.scores.values) - offset)
        errors = 8 * (
            program.at_multipliers(point.scores.error) + EPS * (np.abs(program.linear_term) + np.abs(offset))
        )
        # A far point's error, however large, decides nothing.
        distances = np.abs(shortfall)
        near = distances <= np.maximum(1e6 * errors, distances.min(initial=np.inf))
        is_linear = True if program.diagonal_term is None else program.diagonal_term == 0
        most = program.upper * (1 - 4 * (program.run - 1) * EPS)  # the sum of a run is rounded
        unpaid = (program.run_sums(point.alpha) < most) & is_linear
        return cls(shortfall, unpaid, float(errors[near].max(initial=0)))

    def boundary(self, program: Program, point: Certified, longest: float | None = None) -> float:
        """The error of a detector's score at its boundary. The unpaid points show how accurate the scores
        are, and the certificate how inaccurate they can be."""
        shortfall, bounds = self.shortfall, point.certificate
        observed = np.where(point.alpha > program.least, np.abs(shortfall), shortfall)[self.unpaid]
        longest = float(program.space.diagonal.max()) if longest is None else longest
        certified = 4 * math.sqrt(2 * abs(bounds.upper - bounds.lower) * max(longest, 0))
        return float(min(2 * observed.max(initial=0) + 100 * self.rounding, certified) + self.rounding)


def _slack(
    task: Task, point: Certified, offsets: tuple[float, ...], longest: float | None
) -> tuple[Vector, float, float]:
    """How far each point is from meeting its constraints; the error of that at the boundary; its rounding."""
    program, alpha, bounds = task.program, point.alpha, point.certificate
    shortfall, unpaid, rounding = accuracy = Accuracy.of(program, point, offsets)
    width = abs(bounds.upper - bounds.lower) if math.isfinite(bounds.gap) else 0.0
    boundary = accuracy.boundary(program, point, longest) if task.family.is_detector else 0.0
    if program.lower is not None:  # a negative multiplier belongs to a constraint with two sides
        shortfall = np.where(program.lower < 0, np.abs(shortfall), shortfall)
        unpaid &= (alpha > program.lower) | (program.lower >= 0)
    # What is left on such a point is the answer's own error, if leaving it out hardly changes the value.
    dust, error = max(boundary, rounding), width / (program.upper - program.least)
    least = np.where(
        unpaid, np.maximum(max(dust, bounds.gap), np.minimum(error, abs(bounds.gap) ** 0.5)), dust
    )
    return task.shape.slack(task, np.where(shortfall > least, shortfall, 0.0)), boundary, rounding


def answer_fields(task: Task, optimum: Optimum, score: Score | str) -> Fields:
    """Every field of the `Answer` but its solver. `score` may be the reason why there is none."""
    sample, family, point = task.sample, task.family, optimum.point
    if isinstance(score, Score) and score.is_plain and score.columns.curvature[0]:
        family = _SPHERES.get(family.task, family)
    if family is not task.family:
        task = task.keeping(form=replace(task.form, family=family))
    space = task.program.space if point is not None and task.shape.is_centred else None
    predictor = Predictor(
        family,
        sample.kernel,
        sample.X.shape[1],
        0.0,
        origin=space.origin if isinstance(space, LinearSpace) else None,
        standardization=sample.standardization,
        feature_names=sample.feature_names,
        encoder=sample.encoder,
        gives_probabilities=task.form.gives_probabilities,
    )
    geometry: Geometry = {}
    if isinstance(score, str):
        predictor = replace(predictor, refusal=f"{task.formulation} cannot predict: {score}")
    else:
        optimum = optimum if point is None else _in_units_of(score, optimum, family)
        predictor = _predictor(predictor, task, optimum, score)
        geometry = {} if predictor.mixed else _geometry(task, optimum, score, predictor)
    alpha = None if optimum.alpha is None else task.on_every_row(optimum.alpha)
    assumption = "; ".join(filter(None, (optimum.certificate.assumption, sample.assumption))) or None
    is_named = point is None or task.shape.names_its_variables
    return {
        "formulation": task.formulation,
        "family": family,
        "kernel": sample.kernel,
        "parameters": task.parameters | {"standardize": sample.standardization is not None},
        "objective": optimum.objective + 0.0,
        "certificate": replace(optimum.certificate, assumption=assumption),
        "alpha": alpha,
        "support": None if alpha is None else np.flatnonzero(alpha),
        "slack": task.on_every_row(optimum.slack),
        "classes": sample.classes,
        "feature_names": sample.feature_names,
        "membership": task.membership,
        "primal_variables": _on_every_row(task, optimum, predictor.origin) if is_named else None,
        "predictor": predictor,
        **geometry,
    }


def _in_units_of(score: Score, optimum: Optimum, family: Family) -> Optimum:
    """A shape measures α and the slack by the primal's own vector, of which the score holds a multiple."""
    assert optimum.alpha is not None
    stretch = float(np.abs(score.columns.multiples).max()) if score.vectors else 1.0
    alpha = score.multiple / score.scale(family) * optimum.alpha + 0.0
    slack = abs(score.multiple) * optimum.slack
    return replace(optimum, alpha=alpha, slack=slack, boundary=stretch * optimum.boundary)


def _on_every_row(task: Task, optimum: Optimum, origin: Vector | None) -> Variables:
    def laid_out(name: str, value: Vector | float) -> Vector | float:
        if origin is not None and name in optimum.directions:  # the centre of a sphere
            return value + origin
        if np.ndim(value) == 0:
            return float(value)
        is_vector = any(name == key.partition("[")[0] for key in optimum.directions)
        is_per_point = np.shape(value)[: 1 if optimum.point else None] == task.rows.shape and not is_vector
        return task.on_every_row(np.asarray(value)) if is_per_point else value

    return {name: laid_out(name, value) for name, value in optimum.variables.items()}


def _predictor(predictor: Predictor, task: Task, optimum: Optimum, score: Score) -> Predictor:
    columns, family = score.columns, task.family
    directions = [optimum.directions[name] for name in score.vectors]
    predictor = replace(predictor, boundary=optimum.boundary if family.is_detector else 0.0)
    if len(directions) == 1:
        direction = directions[0]
    elif directions and directions[0].w is not None:
        W = np.column_stack([np.asarray(each.w) for each in directions])
        columns, directions, direction = replace(columns, multiples=W @ columns.multiples), [], Direction()
    elif directions:
        direction = Direction(None, np.column_stack([np.asarray(each.coefficients) for each in directions]))
    else:
        direction = Direction()
    if not score.is_in(family):
        predictor = replace(predictor, mixed=columns)
    else:
        predictor = replace(predictor, offset=float(columns.offsets[0]) / family.scale + 0.0)
        multiples = columns.multiples[:, 0] / family.scale
        if len(directions) == 1:
            direction = direction.times(float(multiples[0]))
        else:
            weights = direction.coefficients
            direction = Direction(multiples) if weights is None else Direction(None, weights @ multiples)
    if direction.coefficients is None:
        return replace(predictor, w=direction.w)
    weights = direction.coefficients
    if optimum.point is not None:  # its scale may be 0
        weights = task.shape.coefficients(task, optimum.point.alpha)
    support = np.flatnonzero(weights.reshape(len(weights), -1).any(axis=1))
    predictor = replace(predictor, coefficients=direction.coefficients[support])
    if isinstance(task.sample.kernel, Precomputed):
        return replace(predictor, columns=task.rows[support])
    return replace(predictor, vectors=task.points[support], precise=direction.precise)


def _geometry(task: Task, optimum: Optimum, score: Score, predictor: Predictor) -> Geometry:
    form, offset, scale = task.form, predictor.offset, task.family.scale
    numbers = {name: float(np.sum(value)) for name, value in optimum.variables.items() if np.size(value) == 1}
    numbers = numbers if optimum.recovered is None else dict(optimum.recovered)

    def part_of_the_offset(values: Mapping[str, Vector | float]) -> float:
        return (
            sum(slope * float(np.sum(values[name])) for name, slope in score.slopes.items() if slope) / scale
        )

    rest = offset - part_of_the_offset(numbers)
    offsets = [offset, *(rest + part_of_the_offset(numbers | other) for other in optimum.alternatives)]
    norm_squared, moved = score.norm_squared / scale**2, (predictor.origin, predictor.standardization)
    level = Level(predictor.w, norm_squared, (offset, offset), *moved, optimum.rounding)
    geometry, interval = form.geometry(level), task.family.interval
    geometry[interval] = form.geometry(replace(level, offsets=(min(offsets), max(offsets))))[interval]
    others = {k: v for k, v in numbers.items() if not score.slopes.get(k) and k not in score.vectors}
    if "margin" in geometry and (rho := others.get(optimum.band)) is not None:
        width = geometry["margin"]
        geometry |= {"rho": rho, "margin": rho * width if isinstance(width, float) and rho > 0 else None}
    elif "margin" in geometry and others:  # one of them may be the width of the band
        geometry["margin"] = None
    if task.family.has_targets:
        epsilon = others.get("epsilon", task.parameters.get("epsilon"))
        geometry["epsilon"] = float(epsilon) if isinstance(epsilon, int | float) else None
    return geometry

"""Somebody's answer in the textbook's scale, with the problem that it claims to solve.

It is read here from bare numbers: α, (w, b), or a dictionary of parts. `fitted_models.py` reads models.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import LabelsLike, Matrix, MatrixLike, Vector, as_matrix, dense
from svmqp.data.exact_input import exact_value
from svmqp.data.labels import class_weights
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Linear
from svmqp.kernels.sample import read_sample
from svmqp.optimality.families import Family
from svmqp.optimality.task import Task

Keywords: TypeAlias = dict[str, Any]  # those of `audit` that were given, not yet validated
# Each family's problem with slack and without, and the keywords that it has no use for.
_PROBLEMS = {
    Family.CLASSIFIER: ("soft_margin", "hard_margin", ("nu",)),
    Family.SPHERE: ("svdd", "enclosing_sphere", ("class_weight", "classes")),
    Family.ONE_CLASS: ("one_class", "hard_one_class", ("C", "reduction", "class_weight", "classes")),
}
_FORMS = "a fitted estimator, a LIBSVM model file's name, α, the tuple (w, b), or a dictionary of parts"
_OF_A_SPHERE = {"center", "centre", "radius", "radius_squared"}


@dataclass(frozen=True, eq=False)
class Submission:
    """The primal point is `w` if there is one, else `expansion`, else `stretch` · Σ α_i y_i φ(x_i)."""

    source: str
    task: Task
    alpha: Vector | None = None  # over every point as given
    w: Vector | None = None  # a sphere's centre
    b: float | None = None  # −ρ for one-class, and R² for a sphere
    expansion: tuple[Vector, Matrix] | None = None  # coefficients, and vectors that are not quite the points
    stretch: float = 1.0
    notes: tuple[str, ...] = ()
    sides: Vector | None = None  # a regression's signs: +1 where α pulls the function up, and −1 down
    rho: float | None = None  # of nu_svc, where the other classifiers have 1

    @property
    def signs(self) -> Vector:
        """The sign of each α_i in w."""
        return self.task.sample.signs if self.sides is None else self.sides


@dataclass(frozen=True, eq=False)
class Written:
    """The parts as they were typed, and the keywords of their problem."""

    submission: Submission
    parts: dict[str, object]
    keywords: Keywords

    @property
    def has_fraction(self) -> bool:
        entries = (entry for part in self.parts.values() for entry in _entries_of(part))
        return any(isinstance(each, Fraction) or (isinstance(each, str) and "/" in each) for each in entries)


def claimed_task(X: MatrixLike, y: LabelsLike | None, keywords: Keywords, family: Family) -> Task:
    """The family's problem with slack, or without it if C is infinite."""
    soft, hard, unused = _PROBLEMS[family]
    kind = "classifier" if family.has_classes else f"{family} model"
    if family.is_detector and y is not None:
        raise InputError(f"A {kind} takes no labels: leave y out.")
    if family.has_classes and y is None:
        raise InputError("A classifier is audited on its training labels: give y.")
    for name in unused:
        if name in keywords:
            raise InputError(f"A {kind} does not use {keyword(name)}.")
    needed = family.penalty_keyword
    if needed not in keywords:
        raise InputError(f"The model does not hold {needed}: give the {keyword(needed)} of its problem.")
    sample = read_sample(
        X,
        y,
        kernel=keywords.get("kernel"),
        sample_weight=keywords.get("sample_weight"),
        has_bias=family.has_classes,
    )
    if isinstance(keywords.get("C"), Real) and keywords["C"] == math.inf:
        return replace(task_on(FORMULATIONS[hard], sample), penalty=np.where(sample.weights > 0, np.inf, 0))
    penalty = {name: keywords[name] for name in ("C", "reduction", "nu") if name in keywords}
    task = task_on(FORMULATIONS[soft], sample, **penalty)
    return with_class_weight(task, keywords["class_weight"]) if "class_weight" in keywords else task


def claimed_variant(name: str, X: MatrixLike, y: LabelsLike | None, keywords: Keywords) -> Task:
    if "class_weight" in keywords:
        raise InputError(f"{name} does not use {keyword('class_weight')}.")
    return read_task(name, X, y, keywords)


def sphere_keywords(keywords: Keywords) -> Keywords:
    """SVDD's ν is C = 1/ν under "mean". With neither, the sphere holds every point."""
    if "nu" not in keywords:
        return {"C": math.inf} | keywords
    if keywords.keys() & {"C", "reduction"}:
        raise InputError(f"Give a sphere {keyword('nu')} or {keyword('C')}, not both.")
    rest = dict(keywords)
    nu = price_parameters(Family.ONE_CLASS, 1.0, nu=rest.pop("nu"))["nu"]
    return rest | {"C": 1 / exact_value(nu), "reduction": "mean"}


def with_class_weight(task: Task, class_weight: object) -> Task:
    classes = task.sample.classes or ()
    if not isinstance(class_weight, Mapping):
        raise InputError("class_weight must be a dictionary from labels to weights.")
    factors = class_weights(class_weight, classes, np.bincount(task.sample.codes))
    return replace(task, penalty=task.penalty * np.take(factors, task.sample.codes))


def refuse_stored(given: Keywords, *names: str) -> None:
    for name in names:
        if name in given:
            raise InputError(f"The model holds its own {name}: leave {keyword(name)} out.")


def _entries_of(values: object) -> list[object]:
    return np.array(dense(values), dtype=object).ravel().tolist()


def fractions_of(values: object) -> list[Fraction]:
    """Of numbers that are already validated."""
    return np.frompyfunc(exact_value, 1, 1)(np.array(_entries_of(values), dtype=object)).tolist()


def read_written(model: object, X: MatrixLike, y: LabelsLike | None, given: Keywords) -> Written:
    if isinstance(model, Mapping) and model.keys() & _OF_A_SPHERE:
        family, given = Family.SPHERE, sphere_keywords(given)
    else:
        family = Family.ONE_CLASS if y is None and "C" not in given else Family.CLASSIFIER
    vector, offset = family.direction, family.offset
    parts = _parts(model, family)
    if y is None and not given.keys() & {"C", "nu"}:
        raise InputError(
            f"Numbers do not say which problem they answer: give labels and {keyword('C')}, "
            f"or {keyword('nu')} for a one-class model."
        )
    task = claimed_task(X, y, given, family)
    with_alpha = f"For α with its offset, give {{'alpha': alpha, '{offset}': {offset}}}"
    if vector in parts and not isinstance(task.sample.kernel, Linear):
        raise InputError(f"{vector} is for the linear kernel. {with_alpha}.")
    m, d = task.sample.X.shape
    per_point = f"one per point, zeros included. For {vector}, give {{'{vector}': ..., '{offset}': ...}}"
    per_column = "one per column of X"
    alpha = _vector(parts["alpha"], "α", m, per_point) if "alpha" in parts else None
    if vector in parts and np.size(np.array(parts[vector], dtype=object)) == m:
        per_column += f". {with_alpha}"
    w = _vector(parts[vector], vector, d, per_column) if vector in parts else None
    if w is None and "kernel" not in given:
        raise InputError(f"α does not hold the kernel: give it, such as {keyword('kernel', 'linear')}.")
    b, notes = _offset(parts), []
    if b is None:
        notes.append(f"No {offset} was given, so the best one for this answer is used.")
    if "reduction" in task.parameters and "reduction" not in given:
        notes.append(
            f"The penalty is C/m. If your objective has C Σ ξ_i, give {keyword('reduction', 'sum')}."
        )
    if alpha is not None and (alpha * task.sample.signs >= 0).all() and alpha.min() < 0:
        notes.append("These values have the signs of y, so they may be y_i α_i. Give α itself.")
    return Written(Submission(" and ".join(parts), task, alpha, w, b, notes=tuple(notes)), parts, given)


def _parts(model: object, family: Family) -> dict[str, object]:
    vector, offset = family.direction, family.offset
    if isinstance(model, Mapping):
        known = ("alpha", vector, offset, *(["radius_squared"] if family.is_sphere else []))
        for name in model:
            if name not in known:
                raise unknown_name("part of a model", name, known)
        parts = {name: model[name] for name in known if model.get(name) is not None}
        if not parts.keys() & {"alpha", vector}:
            raise InputError(f"The answer needs 'alpha' or '{vector}'.")
        return parts
    if isinstance(model, tuple | list) and len(model) == 2 and (isinstance(model, tuple) or _many(model[0])):
        return {vector: model[0], offset: model[1]}
    if isinstance(model, tuple) and any(map(_many, model)):
        raise InputError(
            f"A tuple is (w, {offset}). For more, give a dictionary of 'alpha', 'w', '{offset}'."
        )
    if not _many(model):
        raise InputError(f"The model must be {_FORMS}, not {type(model).__name__}.")
    return {"alpha": model}


def _many(values: object) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str)


def _offset(parts: dict[str, object]) -> float | None:
    """As a `Submission` holds it: b, −ρ or R²."""
    names = [name for name in ("b", "rho", "radius", "radius_squared") if name in parts]
    if not names:
        return None
    if len(names) > 1:
        raise InputError("Give the radius or its square, not both.")
    value = float(_vector(parts[names[0]], names[0], 1, "a number")[0])
    if value < 0 and names[0] in _OF_A_SPHERE:
        raise InputError(f"{names[0]} cannot be negative.")
    return {"rho": -value, "radius": value * value}.get(names[0], value)


def _vector(values: object, name: str, length: int, meaning: str) -> Vector:
    matrix = as_matrix(values if _many(values) and getattr(values, "shape", None) != () else [values], name)
    if matrix.shape not in ((length, 1), (1, length)):
        raise InputError(f"{name} has {math.prod(matrix.shape)} values, not {length}: it must be {meaning}.")
    if abs(matrix).max() > 1e70:
        raise InputError(f"{name} holds a value beyond 1e70: the solver has diverged.")
    return np.ones(1) @ matrix.reshape((1, length))

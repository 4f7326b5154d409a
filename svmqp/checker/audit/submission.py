"""Somebody's answer in the textbook's scale, with the problem that it claims to solve."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import LabelsLike, Matrix, MatrixLike, Vector, as_positive
from svmqp.data.exact_input import exact_value
from svmqp.errors import InputError, keyword
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS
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
    for label in class_weight:
        if label not in classes:
            raise InputError(
                f"{keyword('class_weight')} names {label!r}, but the classes are {list(classes)}."
            )
    negative, positive = (as_positive(class_weight.get(label, 1), "A class weight") for label in classes)
    return replace(task, penalty=task.penalty * np.where(task.sample.signs > 0, positive, negative))


def refuse_stored(given: Keywords, *names: str) -> None:
    for name in names:
        if name in given:
            raise InputError(f"The model holds its own {name}: leave {keyword(name)} out.")

"""Somebody's answer in the textbook's scale, with the problem that it claims to solve.

`answers.py` reads the numbers of a written answer, and `fitted_models.py` reads models.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from svmqp.checker.audit.answers import Parts, part_named, read_reply
from svmqp.data.arrays import LabelsLike, Matrix, MatrixLike, Vector
from svmqp.data.exact_input import exact_value, read_number
from svmqp.data.labels import class_weights
from svmqp.errors import InputError, keyword
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS, formulation_named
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
_OF_A_SPHERE = {"center", "radius", "radius_squared"}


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
    is_written: bool = False  # if so, its report numbers the points from 1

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
    factors = class_weights(class_weight, classes, np.bincount(task.sample.codes))
    return replace(task, penalty=task.penalty * np.take(factors, task.sample.codes))


def refuse_stored(given: Keywords, *names: str) -> None:
    for name in names:
        if name in given:
            raise InputError(f"The model holds its own {name}: leave {keyword(name)} out.")


def read_written(model: object, X: MatrixLike, y: LabelsLike | None, given: Keywords) -> tuple[Task, Parts]:
    """The problem that the keywords state, and the parts of an answer to it."""
    named = {found[0] for found in map(part_named, model) if found} if isinstance(model, Mapping) else set()
    task = _stated_task(X, y, given, is_sphere=bool(named & _OF_A_SPHERE))
    vector, offset = task.family.direction, task.family.offset
    labelled = _labelled(model, vector, offset)
    reply = read_reply(labelled.items(), task)
    for name, fault in reply.faults.items():
        hint = ""
        if name == "alpha" and not named:
            hint = f" It has one for each point. For {vector}, give {{'{vector}': ..., '{offset}': ...}}."
        elif name == vector and not named and np.size(np.array(labelled[vector], object)) == len(task.sample):
            hint = f" For α with its offset, give {{'alpha': alpha, '{offset}': {offset}}}."
        raise InputError(fault + hint)
    if not reply.parts:
        raise InputError(f"The answer is empty. Give a part of it, such as '{vector}' or '{offset}'.")
    return task, reply.parts


def _stated_task(X: MatrixLike, y: LabelsLike | None, given: Keywords, *, is_sphere: bool) -> Task:
    keywords = dict(given)
    name = keywords.pop("formulation", None)
    if name is None and y is not None and not is_sphere:
        if "epsilon" in given:
            name = "epsilon_svr"
        elif "nu" in given and "C" not in given:
            name = "nu_svc"
        elif "nu" in given and len(set(map(str, np.ravel(np.array(y, object))))) > 2:
            name = "nu_svr"
    if name is not None:
        taken = formulation_named(name).keywords
        for needed in ("C", "nu", "epsilon"):  # an answer is never marked against a default
            if needed in taken and needed not in given:
                raise InputError(f"Give the {keyword(needed)} of this {name} problem.")
        return read_task(name, X, y, keywords)
    if is_sphere:
        return claimed_task(X, y, sphere_keywords(given), Family.SPHERE)
    if y is None and not given.keys() & {"C", "nu"}:
        raise InputError(
            f"Numbers do not say which problem they answer: give labels and {keyword('C')}, "
            f"or {keyword('nu')} for a one-class model, or the {keyword('formulation')}."
        )
    task = claimed_task(
        X, y, given, Family.ONE_CLASS if y is None and "C" not in given else Family.CLASSIFIER
    )
    if "class_weight" in given and "C" in task.parameters:  # where `prove` looks for them
        factors = [read_number(given["class_weight"].get(label, 1)) for label in task.sample.classes or ()]
        task = replace(task, parameters=task.parameters | {"class_weight": factors})
    return task


def _labelled(model: object, vector: str, offset: str) -> Mapping[str, object]:
    if isinstance(model, Mapping):
        return model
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


def written_model(task: Task, parts: Parts) -> Submission | None:
    """The model that the parts make up, if they are all of one and its problem is the textbook's."""
    family = task.family
    values = {
        name: np.array([float(each.value) for each in entries if each])
        for name, entries in parts.items()
        if all(entries)
    }
    offsets = [name for name in values if name not in ("alpha", family.direction)]
    is_model = len(offsets) < len(values) == len(parts) and set(offsets) <= {family.offset, "radius_squared"}
    if not is_model or len(offsets) > 1 or task.formulation not in _PROBLEMS.get(family, ()):
        return None
    b, notes = None, (f"No {family.offset} was given, so the best one for this answer is used.",)
    for name in offsets:
        b = float(values[name][0])
        b = {"rho": -b, "radius": b * b}.get(name, b)
    alpha, w = values.get("alpha"), values.get(family.direction)
    return Submission(" and ".join(parts), task, alpha, w, b, notes=() if offsets else notes, is_written=True)

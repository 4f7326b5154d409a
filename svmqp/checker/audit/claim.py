"""Somebody's answer in the textbook's scale, with the problem that it claims to solve."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Matrix, Vector, as_positive
from svmqp.errors import InputError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.sample import read_sample
from svmqp.optimality.task import Task


@dataclass(frozen=True, eq=False)
class Claim:
    """The primal point is `w` if there is one, else `expansion`, else Σ α_i y_i φ(x_i)."""

    source: str
    task: Task
    alpha: Vector | None = None  # over every row as given
    w: Vector | None = None
    b: float | None = None  # −ρ for one-class
    expansion: tuple[Vector, Matrix] | None = None  # coefficients, and vectors that are not quite the rows
    notes: tuple[str, ...] = ()


def claimed_task(X: Any, y: Any, keywords: dict[str, Any], *, one_class: bool) -> Task:
    """A soft margin, a hard one if C is infinite, or a one-class problem."""
    if one_class and y is not None:
        raise InputError("A one-class model takes no labels: leave y out.")
    if not one_class and y is None:
        raise InputError("A classifier is audited on its training labels: give y.")
    for name in ("C", "reduction", "class_weight") if one_class else ("nu",):
        if name in keywords:
            raise InputError(f"A {'one-class model' if one_class else 'classifier'} does not use {name}.")
    needed = "nu" if one_class else "C"
    if needed not in keywords:
        raise InputError(f"The model does not hold {needed}: give the {needed} that it was trained with.")
    sample = read_sample(X, y, kernel=keywords.get("kernel"), sample_weight=keywords.get("sample_weight"))
    if one_class:
        return task_on(FORMULATIONS["one_class"], sample, nu=keywords["nu"])
    if isinstance(keywords["C"], float) and keywords["C"] == math.inf:
        task = task_on(FORMULATIONS["hard_margin"], sample)
        return replace(task, price=np.where(sample.weights > 0, np.inf, 0))
    prices = {name: keywords[name] for name in ("C", "reduction") if name in keywords}
    task = task_on(FORMULATIONS["soft_margin"], sample, **prices)
    return with_class_weight(task, keywords.get("class_weight", {}))


def with_class_weight(task: Task, class_weight: Any) -> Task:
    classes = task.sample.classes or ()
    if not isinstance(class_weight, Mapping):
        raise InputError("class_weight must be a dictionary from labels to weights.")
    for label in class_weight:
        if label not in classes:
            raise InputError(f"class_weight names {label!r}, but the classes are {list(classes)}.")
    negative, positive = (as_positive(class_weight.get(label, 1), "A class weight") for label in classes)
    return replace(task, price=task.price * np.where(task.sample.signs > 0, positive, negative))


def refuse_held(given: dict[str, Any], *names: str) -> None:
    for name in names:
        if name in given:
            raise InputError(f"The model holds its own {name}: leave that keyword out.")

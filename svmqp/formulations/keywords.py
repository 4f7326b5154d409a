"""From a name, data and keywords to a task: which keywords apply, and the prices that they set."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from svmqp import errors
from svmqp.data.arrays import Vector, as_positive, as_vector
from svmqp.errors import InputError, SvmqpWarning, unknown_name
from svmqp.formulations.table import COMMON_KEYWORDS, FORMULATIONS, Formulation, formulation_named
from svmqp.kernels.sample import Sample, read_sample
from svmqp.kernels.space import distances_to_mean
from svmqp.optimality.task import Family, Task

DEFAULT_NU = 0.1
_KERNEL_PARAMETERS = {"sigma": "Gaussian", "gamma": "Gaussian", "degree": "Polynomial", "coef0": "Polynomial"}


def read_task(name: Any, X: Any, y: Any, keywords: dict[str, Any], others: Iterable[str] = ()) -> Task:
    """Validate everything. A keyword set to None is left out; `others` are the caller's own, for hints."""
    formulation = formulation_named(name)
    given = accepted_keywords(formulation, keywords, others)
    require_labels_to_fit(formulation, y)
    reading = {key: given.pop(key) for key in (*COMMON_KEYWORDS, "sample_weight") if key in given}
    sample = read_sample(X, y, **reading, has_bias=formulation.family.has_classes)
    return task_on(formulation, sample, **given)


def require_labels_to_fit(formulation: Formulation, y: Any) -> None:
    if formulation.family.has_classes and y is None:
        raise InputError(f"{formulation.name} is a classifier, so it needs the labels y.")
    if formulation.family.is_detector and y is not None:
        raise InputError(f"{formulation.name} takes no labels: leave y out.")


def task_on(
    formulation: Formulation,
    sample: Sample,
    *,
    C: Any = None,
    reduction: Any = "mean",
    nu: Any = DEFAULT_NU,
    membership: Any = None,
) -> Task:
    """The task on a sample that is already validated."""
    if not formulation.has_slack:
        return Task(formulation, sample, np.full(len(sample), np.inf))
    total_weight = float(sample.weights.sum())
    parameters = price_parameters(formulation.family, total_weight, C=C, reduction=reduction, nu=nu)
    memberships = read_membership(membership, sample) if "membership" in formulation.keywords else None
    if membership is None and memberships is not None:
        _warn_of_tiny_memberships(memberships, sample)
    sample = sample.remembering(membership=membership)
    task = Task(formulation, sample, parameters["price"] * sample.weights, parameters, memberships)
    formulation.require_feasible(task.total_price)
    return task


def price_parameters(
    family: Family, total_weight: float, *, C: Any = None, reduction: Any = "mean", nu: Any = DEFAULT_NU
) -> dict[str, Any]:
    """The keywords as resolved, with `price`: what a row of weight 1 pays for a unit of slack."""
    parameters: dict[str, Any]
    if family.penalty_keyword == "nu":
        nu = as_positive(nu, "nu")
        if nu > 1:
            raise InputError(f"nu is a fraction in (0, 1], not {nu:g}.")
        parameters = {"nu": nu, "price": 1 / nu / total_weight}
    else:
        if not isinstance(reduction, str) or reduction not in ("mean", "sum"):
            raise unknown_name("reduction", reduction, ("mean", "sum"))
        divisor = total_weight if reduction == "mean" else 1.0
        if C is None:
            C = divisor * family.default_price(total_weight)
        C = as_positive(C, "C")
        parameters = {"C": C, "reduction": reduction, "price": C / divisor}
    if not 1e-60 < parameters["price"] * total_weight < 1e60:
        raise InputError("C, nu or sample_weight put the prices of slack outside 1e-60 to 1e60.")
    return parameters


def read_membership(membership: Any, sample: Sample) -> Vector:
    if membership is None:
        return _membership_by_distance(sample)
    values = as_vector(membership, "membership", len(sample))
    outside = np.flatnonzero((values <= 0) | (values > 1))
    if outside.size:
        raise InputError(f"membership must lie in (0, 1], but is {values[outside[0]]:g} at row {outside[0]}.")
    return values


def _membership_by_distance(sample: Sample) -> Vector:
    membership = np.ones(len(sample))
    for sign in (-1, 1):
        rows = np.flatnonzero((sample.signs == sign) & (sample.weights > 0))
        members = sample.subset(rows)
        distances = distances_to_mean(members.space(), members.weights)
        membership[rows] = 1 - membership_slope(distances.max()) * distances
    return membership


def _warn_of_tiny_memberships(membership: Vector, sample: Sample) -> None:
    largest = [membership[(sample.signs == sign) & (sample.weights > 0)].max() for sign in (-1, 1)]
    tiny = [repr(label) for label, top in zip(sample.classes or (), largest, strict=True) if top < 0.0015]
    if tiny:
        warnings.warn(
            f"Every point of class {' and of class '.join(tiny)} has the default membership 0.001, because "
            "all are equally far from the mean of their class. Their slack then has almost no penalty. "
            f"Give {errors.keyword('membership')}, or solve soft_margin.",
            SvmqpWarning,
            stacklevel=5,
        )


def membership_slope(farthest: Any) -> Any:
    """μ_i = 1 − slope · d_i, where d_i is the distance to the class's mean: nearly 0 at the farthest row."""
    return 1 / (1.001 * np.where(farthest > 0, farthest, 1))


def accepted_keywords(
    formulation: Formulation, keywords: dict[str, Any], others: Iterable[str]
) -> dict[str, Any]:
    accepted = (*formulation.keywords, *COMMON_KEYWORDS)
    for keyword, value in keywords.items():
        takers = [row.name for row in FORMULATIONS.values() if keyword in row.keywords]
        if keyword not in accepted and not takers:
            raise unknown_keyword(keyword, (*accepted, *others))
        if keyword not in accepted and value is not None:
            raise InputError(f"{formulation.name} does not use {keyword}. These do: {', '.join(takers)}.")
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def unknown_keyword(keyword: str, known: Iterable[str]) -> InputError:
    if keyword in _KERNEL_PARAMETERS:
        example = f"svmqp.{_KERNEL_PARAMETERS[keyword]}({'c' if keyword == 'coef0' else keyword}=...)"
        return InputError(f"Unknown keyword {keyword!r}. It belongs to the kernel: kernel={example}.")
    return unknown_name("keyword", keyword, known)


def price_rows(parameters: dict) -> list[tuple[str, str]]:
    if "price" not in parameters:
        return []
    price = f"{parameters['price']:.6g} per unit of slack"
    if "nu" in parameters:
        return [("nu", f"{parameters['nu']:g}"), ("penalty", f"1/(νm) = {price}")]
    formula = "C/m" if parameters["reduction"] == "mean" else "C"
    return [
        ("C", f"{parameters['C']:g} (reduction={parameters['reduction']})"),
        ("penalty", f"{formula} = {price} (scikit-learn's C)"),
    ]

"""One job of a cross-validation: one fold and one kernel, along every price."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.errors import InputError, NotConvergedError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Kernel
from svmqp.kernels.sample import Sample, Standardization
from svmqp.solving.solve import read_control
from svmqp.tuning.walk import Walk

SCORINGS = ("accuracy", "balanced_accuracy")
Split = tuple[Indices, Indices]  # the rows to train on, and those held out


@dataclass(frozen=True)
class Plan:
    """What every job of one search shares, apart from the data."""

    prices: list[float]  # ascending, per unit of weight: the same whatever the size of a fold
    standardize: bool
    scoring: str
    solver: str
    limits: dict[str, Any]


def stratified_splits(sample: Sample, folds: int, seed: int) -> list[Split]:
    from sklearn.model_selection import StratifiedKFold

    rows = np.flatnonzero(sample.weights)
    for sign, label in zip((-1, 1), sample.classes or (), strict=True):
        count = np.count_nonzero(sample.signs[rows] == sign)
        if count < folds:
            remedy = f"Ask for {count} folds or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"Class {label!r} has too few rows for {folds} folds: {count}. {remedy}")
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    return [(rows[train], rows[test]) for train, test in splitter.split(rows, sample.signs[rows])]


def score_fold(sample: Sample, split: Split, kernel: Kernel, plan: Plan) -> Vector:
    """The held-out score at each price, and NaN where the fit was not certified. `sample` is unscaled."""
    train, test = split
    training = replace(sample.subset(train), kernel=kernel)
    if plan.standardize:
        scaling = Standardization.fit(training.X, training.weights)
        training = replace(training, X=scaling.apply(training.X), standardization=scaling)
    held_out = sample.X[np.ix_(test, train)] if sample.is_precomputed else sample.X[test]
    walk = Walk(plan.solver, read_control(**plan.limits))
    scores = np.full(len(plan.prices), np.nan)
    for at, price in enumerate(plan.prices):
        try:
            solution = walk.solve(task_on(FORMULATIONS["soft_margin"], training, C=price, reduction="sum"))
        except NotConvergedError:
            continue
        predicted = np.where(solution.decision_function(held_out) >= 0, 1, -1)
        scores[at] = _score(predicted, sample.signs[test], sample.weights[test], plan.scoring)
    return scores


def _score(predicted: np.ndarray, signs: Vector, weights: Vector, scoring: str) -> float:
    right = predicted == signs
    if scoring == "accuracy":
        return float(np.average(right, weights=weights))
    return float(np.mean([np.average(right, weights=weights * (signs == sign)) for sign in (-1, 1)]))

"""How the held-out points of a fold are scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.table import Formulation
from svmqp.optimality.families import TaskName


@dataclass(frozen=True)
class Scoring:
    task: TaskName
    title: str
    measure: Callable[[Vector, Vector, Vector], float]  # of the decisions, y and the weights
    is_error: bool = False  # whether less is better

    @property
    def unit(self) -> str:
        return "%" if self.task == "classification" else ""

    def as_shown(self, scores: Vector) -> Vector:
        return 100 * scores if self.unit else scores

    def text(self, score: float, decimals: int = 2) -> str:
        return f"{100 * score:.{decimals}f}" if self.unit else f"{score:#.{decimals + 2}g}".rstrip(".")

    def merits(self, scores: Vector) -> Vector:
        """More is better, and the best is of size 1 at most."""
        return -scores / (np.nanmin(scores) or 1.0) if self.is_error else scores


def _mean(values: Vector, weights: Vector) -> float:
    return float((weights * values).sum() / weights.sum())


def _accuracy(decisions: Vector, signs: Vector, weights: Vector) -> float:
    return _mean((decisions >= 0) == (signs > 0), weights)


def _balanced_accuracy(decisions: Vector, signs: Vector, weights: Vector) -> float:
    return sum(_accuracy(decisions, signs, weights * (signs == sign)) for sign in (-1, 1)) / 2


def _rmse(predicted: Vector | float, targets: Vector, weights: Vector) -> float:
    return _mean((predicted - targets) ** 2, weights) ** 0.5


def _mae(predicted: Vector, targets: Vector, weights: Vector) -> float:
    return _mean(np.abs(predicted - targets), weights)


def _r2(predicted: Vector, targets: Vector, weights: Vector) -> float:
    if not np.ptp(targets):
        raise InputError("r2 is not defined on a fold whose targets are all equal. Use rmse, or fewer folds.")
    return 1 - (_rmse(predicted, targets, weights) / _rmse(_mean(targets, weights), targets, weights)) ** 2


SCORINGS = {
    "accuracy": Scoring("classification", "Accuracy (%)", _accuracy),
    "balanced_accuracy": Scoring("classification", "Balanced accuracy (%)", _balanced_accuracy),
    "rmse": Scoring("regression", "Root mean square error", _rmse, is_error=True),
    "mae": Scoring("regression", "Mean absolute error", _mae, is_error=True),
    "r2": Scoring("regression", "R²", _r2),
}


class _Default(str):
    """Told apart from the same name when a caller gives it."""


DEFAULT: str = _Default("accuracy")


def read_scoring(name: object, formulation: Formulation) -> str:
    """By default, the first of the formulation's task."""
    task = formulation.family.task
    suitable = [known for known, scoring in SCORINGS.items() if scoring.task == task]
    if not suitable:
        raise InputError(
            f"{formulation.name} has no labels to score held-out points with, so it cannot be tuned. "
            "Compare its settings with svmqp.path."
        )
    if name is DEFAULT or name is None:
        return suitable[0]
    if isinstance(name, str) and name in suitable:
        return name
    if isinstance(name, str) and name in SCORINGS:
        raise InputError(f"{name} does not score a {task}. These do: {', '.join(suitable)}.")
    raise unknown_name("scoring", name, suitable)

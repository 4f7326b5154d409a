"""How the held-out points of a fold are scored, and how the scores are laid out in rows and columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from svmqp.data.arrays import Dense, Vector
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.table import Formulation
from svmqp.optimality.families import TaskName
from svmqp.tuning.grids import shown


@dataclass(frozen=True)
class Scoring:
    task: TaskName
    title: str
    measure: Callable[[Vector, Vector, Vector], float]  # of the predictions, y and the weights
    is_error: bool = False  # whether less is better

    def of(self, predicted: Dense, y: Dense, weights: Vector) -> float:
        """With several targets, the mean of their scores."""
        if predicted.shape != y.shape:
            raise InputError(
                f"The model predicts {predicted[0].size} values for each point, but y has {y[0].size}."
            )
        columns = zip(predicted.reshape(len(y), -1).T, y.reshape(len(y), -1).T, strict=True)
        return float(np.mean([self.measure(own, truth, weights) for own, truth in columns]))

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


def _accuracy(predicted: Vector, codes: Vector, weights: Vector) -> float:
    return _mean(predicted == codes, weights)


def _balanced_accuracy(predicted: Vector, codes: Vector, weights: Vector) -> float:
    return float(
        np.mean([_accuracy(predicted, codes, weights * (codes == code)) for code in np.unique(codes)])
    )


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
    task = "classification" if formulation.family.has_labels else formulation.family.task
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


@dataclass(frozen=True, eq=False)
class Sheet:
    """The columns are for σ, or for the last parameter that varies. Rows are for all the others."""

    axes: list[tuple[str, tuple[object, ...]]]  # the last is σ, with no values if the kernel has none
    scores: Dense
    best: tuple[int, ...]
    scoring: Scoring

    @property
    def across(self) -> int:
        varied = [axis for axis, size in enumerate(self.scores.shape) if size > 1]
        return varied[-1] if len(varied) > 1 else len(self.axes) - 1

    @property
    def down(self) -> list[int]:
        others = [axis for axis in range(len(self.axes) - 1) if axis != self.across]
        return [axis for axis in others if self.scores.shape[axis] > 1] or others[:1]

    @property
    def matrix(self) -> Dense:
        return np.moveaxis(self.scores, self.across, -1).reshape(-1, self.scores.shape[self.across])

    @property
    def best_place(self) -> tuple[int, int]:
        columns = self.scores.shape[self.across]
        row, column = divmod(int(np.ravel_multi_index(self.best, self.scores.shape)), columns)
        return row, column

    @property
    def names(self) -> tuple[str, str]:
        """Of the rows, and of the columns."""
        name, values = self.axes[self.across]
        return ", ".join(self.axes[axis][0] for axis in self.down), name if values else ""

    @property
    def labels(self) -> tuple[list[str], list[str]]:
        rows = product(*(map(shown, self.axes[axis][1]) for axis in self.down))
        return [", ".join(row) for row in rows], [shown(value) for value in self.axes[self.across][1]]

    @property
    def warmth(self) -> Dense:
        """From 0 for the worst cell to 1 for the best."""
        merits = self.scoring.merits(self.matrix)
        return (merits - np.nanmin(merits)) / (np.nanmax(merits) - np.nanmin(merits) or 1)

    def sliced(self) -> tuple["Sheet", dict[str, object]]:
        """With one parameter in the rows, and the others' best values, at which it is cut."""
        axes, scores, best, fixed = list(self.axes), self.scores, list(self.best), {}
        for axis in self.down[1:]:
            name, values = axes[axis]
            fixed[name], scores = values[best[axis]], scores.take([best[axis]], axis)
            axes[axis], best[axis] = (name, (fixed[name],)), 0
        return replace(self, axes=axes, scores=scores, best=tuple(best)), fixed

    def table(self) -> list[list[str]]:
        """The heading, then the rows. A star marks the best setting."""
        (down, across), (firsts, columns) = self.names, self.labels
        heading = [f"{down} \\ {across}", *(f"{each} " for each in columns)] if across else [down, "score "]
        rows, best = [[first] for first in firsts], self.best_place
        for cell, score in np.ndenumerate(self.matrix):
            mark = "*" if cell == best else " "
            rows[cell[0]].append(("failed" if np.isnan(score) else self.scoring.text(score)) + mark)
        width = 1 + max(len(cell) for row in (heading, *rows) for cell in row[1:])
        first = max(len(row[0]) for row in (heading, *rows))
        return [[f"{row[0]:>{first}} ", *(cell.rjust(width) for cell in row[1:])] for row in (heading, *rows)]

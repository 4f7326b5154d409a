"""How the held-out points of a fold are scored, and how the scores are laid out in rows and columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from svmqp.data.arrays import Dense, Label, Matrix, Vector
from svmqp.errors import InputError, filtering_warnings, unknown_name
from svmqp.formulations.table import Formulation
from svmqp.optimality.families import TaskName
from svmqp.tuning.grids import shown


@dataclass(frozen=True)
class Scoring:
    task: TaskName
    title: str
    # Of the predictions, y and the weights. It is None for a scorer of scikit-learn's.
    measure: Callable[[Vector, Vector, Vector], float] | None = None
    is_error: bool = False  # whether less is better

    def of(self, predicted: Dense, y: Dense, weights: Vector) -> float:
        """With several targets, the mean of their scores."""
        assert self.measure is not None
        if predicted.shape != y.shape:
            raise InputError(
                f"The model predicts {predicted[0].size} values for each point, but y has {y[0].size}."
            )
        columns = zip(predicted.reshape(len(y), -1).T, y.reshape(len(y), -1).T, strict=True)
        return float(np.mean([self.measure(own, truth, weights) for own, truth in columns]))

    @property
    def unit(self) -> str:
        return "%" if self.task == "classification" and self.measure else ""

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


_OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fold's model, as a scorer of scikit-learn's expects it. `predicted` gives places in `classes_`."""

    predicted: Callable[[Matrix], Dense]
    scores: Callable[[Matrix], Dense]
    solution: object = None  # None where only the held-out scores are known
    classes_: Any = None

    def decision_function(self, X: Matrix) -> Dense:
        return self.scores(X)

    def predict(self, X: Matrix) -> Any:
        return self.predicted(X) if self.classes_ is None else self.classes_[self.predicted(X)]

    @property
    def predict_proba(self) -> Any:
        """An AttributeError tells the scorer that there are no probabilities."""
        return self.solution.predict_proba  # type: ignore[attr-defined]

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.classes_ is None else "classifier", TargetTags(required=True))


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores a fold's model on its held-out points."""

    name: str
    scoring: Scoring
    truth: Dense  # of every point: its target, or its place among the classes
    scorer: Callable[..., float] | None = None
    labels: Any = None  # what the scorer calls the classes
    needs_model: bool = False  # whether the scorer may ask for more than the held-out scores

    def score(self, model: Fitted, X: Matrix, rows: Any, weights: Vector) -> float:
        truth = self.truth[rows]
        if self.scorer is None:
            return self.scoring.of(model.predicted(X), truth, weights)
        y = truth if self.labels is None else self.labels[truth]
        weighted = {"sample_weight": weights} if (weights != 1).any() else {}
        try:
            # A model that never predicts a class has the precision 0, which needs no warning.
            with filtering_warnings("ignore", module="sklearn.metrics"):
                score = float(self.scorer(replace(model, classes_=self.labels), X, y, **weighted))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{self.name} cannot score this model: {error}") from error
        if not np.isfinite(score):
            lacks = self.labels is not None and len(np.unique(truth)) < len(self.labels)
            cause = ", whose held-out points lack a class. Use fewer folds" * lacks
            raise InputError(f"{self.name} is {score} on a fold{cause}.")
        return score


def read_scoring(
    given: object, formulation: Formulation, truth: Dense, classes: tuple[Label, ...] | None
) -> Judge:
    """A detector's `classes` are the label of its anomalies, and then that of its normal points."""
    from sklearn.metrics import get_scorer, get_scorer_names

    task: TaskName = "regression" if classes is None else "classification"
    suitable = [known for known, scoring in SCORINGS.items() if scoring.task == task]
    if given is DEFAULT or given is None:
        given = "roc_auc" if formulation.family.is_detector else suitable[0]
    if callable(given):
        labels = None if classes is None else np.array((-1, 1) if formulation.family.is_detector else classes)
        is_metric = isinstance(given, type(get_scorer("accuracy")))
        name = getattr(given, "__name__", repr(given) if is_metric else "scoring")
        if getattr(given, "__module__", "").startswith("sklearn.metrics") and hasattr(given, "__name__"):
            raise InputError(f"{name} is a metric, not a scorer: give sklearn.metrics.make_scorer({name}).")
        return Judge(name, Scoring(task, name), truth, given, labels, needs_model=not is_metric)
    if not isinstance(given, str) or given not in (*SCORINGS, *get_scorer_names()):
        raise unknown_name("scoring", given, dict.fromkeys((*suitable, *get_scorer_names())))
    if given in suitable:
        return Judge(given, SCORINGS[given], truth)
    scorer = None if given in SCORINGS else get_scorer(given)
    if scorer is None or (classes is None and given in (*_OF_ONE_CLASS, "roc_auc")):
        raise InputError(f"{given} does not score a {task}. These do: {', '.join(suitable)}.")
    if classes is None:
        return Judge(given, Scoring(task, given), truth, scorer)
    title, labels = given, np.arange(len(classes))
    if len(classes) > 2 and given in (*_OF_ONE_CLASS, "roc_auc") and given != "average_precision":
        other = "balanced_accuracy" if given == "roc_auc" else f"{given}_macro"
        raise InputError(f"{given} scores two classes, and there are {len(classes)}. Use {other}.")
    if len(classes) == 2 and given in _OF_ONE_CLASS:
        # These score the label 1. Where there is none, it is given to the smaller class.
        positive = classes.index(1) if 1 in classes else int(2 * truth.sum() <= len(truth))
        title, labels = f"{given} of class {classes[positive]}", labels + 1 - positive
    elif all(isinstance(label, int) for label in classes) and not formulation.family.is_detector:
        labels = np.array(classes, int)  # an error such as neg_mean_absolute_error needs their values
    return Judge(given, Scoring(task, title), truth, scorer, labels)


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

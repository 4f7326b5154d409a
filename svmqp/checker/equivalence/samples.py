"""The samples that a pair is tried on: the user's own, and a seeded range of awkward ones."""

import math
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from svmqp.data.arrays import Matrix, Vector, as_matrix, as_vector, dense, seeded_rows
from svmqp.data.labels import read_labels
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.user import OWN, Trial

TASKS = ("classification", "regression", "unlabelled")
MOST_ROWS = 1000  # a dual holds a matrix of this size squared
_LEAST_TRIALS = 24
_WIDEST_COPIED = 5
# The signs of X and y. Were w or b to keep one sign, an inequality would pass for an equality.
_MIRRORS = ((1, 1), (1, -1), (-1, 1))


@dataclass(frozen=True)
class _Kind:
    """None is symmetric about the origin, because b = 0 hides slips."""

    name: str
    rows: int
    columns: int
    positives: int
    separable: bool = False
    repeated: int = 0
    whole: bool = False
    deviation: float = 1.5
    centre: float = 1.0


_KINDS = (
    _Kind("overlapping", 9, 2, 4),
    _Kind("separable", 8, 2, 3, separable=True),
    _Kind("on a line", 7, 1, 3, whole=True, deviation=3),
    _Kind("lopsided", 15, 3, 3),
    _Kind("with repeated points", 10, 2, 6, repeated=3, whole=True),
    _Kind("off centre", 12, 2, 7, separable=True, centre=6),
    _Kind("with more features than points", 4, 5, 2, separable=True),
    _Kind("closely packed", 20, 2, 9, deviation=0.4),
)


def read_task(task: object) -> str:
    task = "unlabelled" if task == "unlabeled" else task
    if task not in TASKS:
        raise unknown_name("task", task, TASKS)
    return str(task)


def generated_trials(task: str, grid: list[dict[str, object]], seed: int, columns: int | None) -> list[Trial]:
    """Every combination of parameters meets several kinds of sample. They are as wide as narrow user data."""
    rng = np.random.default_rng(seed)
    width = columns if columns and columns <= _WIDEST_COPIED else None
    each = max(3, math.ceil(_LEAST_TRIALS / len(grid)))
    trials = []
    repeated = [params for params in grid for _ in range(each)]
    for kind, (x_sign, y_sign), params in zip(cycle(_KINDS), cycle(_MIRRORS), repeated):
        X, y = _draw(kind, task, width or kind.columns, rng)
        trials.append(Trial(kind.name, task, x_sign * X, None if y is None else y_sign * y, params))
    return trials


def _draw(kind: _Kind, task: str, columns: int, rng: np.random.Generator) -> tuple[Matrix, Vector | None]:
    signs = rng.permutation(np.where(np.arange(kind.rows) < kind.positives, 1.0, -1.0))
    X = kind.deviation * rng.normal(size=(kind.rows, columns))
    X[:, 0] = signs * (np.abs(X[:, 0]) + 0.5) if kind.separable else X[:, 0] + 0.4 * kind.deviation * signs
    X += kind.centre * rng.uniform(0.5, 1.5, columns)
    noise = 0.02 if kind.separable else 1.0
    targets = X @ rng.normal(size=columns) + 2 + noise * rng.normal(size=kind.rows)
    if kind.whole:
        X, targets = X.round(), targets.round()
    if kind.repeated:
        X[-kind.repeated :] = X[: kind.repeated]
    return X, {"classification": signs, "regression": targets, "unlabelled": None}[task]


def own_trials(
    X: object, y: object, task: str, grid: list[dict[str, object]]
) -> tuple[list[Trial], list[str]]:
    """The user's data under every combination of parameters, and what must be said about their reading."""
    if X is None and y is None:
        return [], []
    X = as_matrix(X)
    m = X.shape[0]
    y, notes = _read_targets(y, task, m)
    rows = np.arange(m)
    if m > MOST_ROWS:
        rows = seeded_rows(m, MOST_ROWS)
        if y is not None and np.ptp(y[rows]) == 0:  # a rare class must not be lost
            rows[0] = np.argmax(y != y[rows[0]])
        notes.append(f"Of your {m:,} points, a random {MOST_ROWS:,} were used.")
    X, y = np.array(dense(X[rows])), None if y is None else y[rows]
    return [Trial(OWN, task, X, y, params) for params in grid], notes


def _read_targets(y: object, task: str, m: int) -> tuple[Vector | None, list[str]]:
    if task == "unlabelled":
        if y is not None:
            raise InputError("y was given, but the task is 'unlabelled'.")
        return None, []
    if y is None:
        raise InputError(f"The task is {task!r}, which needs y. Without labels, the task is 'unlabelled'.")
    if task == "regression":
        return as_vector(y, "y", m), []
    signs, (negative, positive) = read_labels(y, np.ones(m))
    if (negative, positive) == (-1, 1):
        return signs, []
    return signs, [f"Your labels {negative!r} and {positive!r} were passed as -1 and +1."]

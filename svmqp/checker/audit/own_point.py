"""The model's own primal point, evaluated as it stands: nothing is re-optimised or repaired."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.checker.audit.submission import Submission
from svmqp.data.arrays import EPS, Vector, dense, squared_norms
from svmqp.kernels import Linear
from svmqp.kernels.space import LinearSpace, Scores, space_of
from svmqp.optimality.certificate import Certified
from svmqp.optimality.offset import midpoint, offset_interval
from svmqp.optimality.task import Task


@dataclass(frozen=True, eq=False)
class OwnPoint:
    """`shortfall` is ξ_i before it is cut off at 0, less what rounding could explain."""

    shortfall: Vector
    value: float
    error: float


def own_point(submission: Submission) -> OwnPoint:
    evaluate = _sphere if submission.task.family.needs_diagonal else _hyperplane
    shortfall, doubt, (least, value, most), size = evaluate(submission)
    error = max(most - value, value - least) + 8 * EPS * (size + abs(value))
    sure = np.sign(shortfall) * np.maximum(np.abs(shortfall) - doubt, 0)
    return OwnPoint(sure, value, error if math.isfinite(value) else 0.0)


def normalising_factor(submission: Submission, best: Certified, tol: float) -> float | None:
    """The t > 0, if there is one besides 1, that makes a classifier's t·(w, b) optimal."""
    task = submission.task
    if not task.family.has_classes:
        return None
    scores = _scores(submission)
    if not (scores.norm_squared > 1e-200 and best.scores.norm_squared > 0):
        return None
    t = math.sqrt(best.scores.norm_squared / scores.norm_squared)
    w, best_w = submission.w, best.w
    if w is not None and best_w is not None and np.linalg.norm(t * w - best_w) > tol * np.linalg.norm(best_w):
        return None
    offsets = t * (scores.values[task.rows] + (submission.b or 0)) - best.scores.values
    b = (offsets.min() + offsets.max()) / 2
    b = b if submission.b is None else np.clip(b, *best.offsets)
    return t if np.abs(offsets - b).max() <= tol < abs(t - 1) else None


def _hyperplane(submission: Submission) -> tuple[Vector, Vector, list[float], float]:
    """The shortfalls and their doubt; the least, computed and largest value; the size of its terms."""
    task, scores = submission.task, _scores(submission)
    b, level = submission.b, task.family.constant_term
    if b is None:
        b = midpoint(offset_interval(task.program, scores.values[task.rows]))
    shortfall = level - task.sample.signs * (scores.values + b)
    doubt = scores.error + EPS * (level + abs(b))

    def value(way: int) -> float:
        half_norm = (scores.norm_squared + way * scores.norm_squared_error) / 2
        slack = np.maximum(shortfall + way * doubt, 0)[task.rows]
        if task.program.hard:  # the same hyperplane, scaled until it is feasible
            return half_norm / (1 - float(slack.max())) ** 2 if slack.max() < 1 else math.inf
        return half_norm + task.family.balance * b + float(task.price[task.rows] @ slack)

    return shortfall, doubt, [value(way) for way in (-1, 0, 1)], abs(scores.norm_squared)


def _sphere(submission: Submission) -> tuple[Vector, Vector, list[float], float]:
    task, (squares, doubt) = submission.task, _squared_distances(submission)
    radius_squared = _best_radius_squared(task, squares) if submission.b is None else submission.b
    shortfall, doubt = squares - radius_squared, doubt + 2 * EPS * radius_squared

    def value(way: int) -> float:
        slack = np.maximum(shortfall + way * doubt, 0)[task.rows]
        # Without slack: the same centre, with a radius that reaches every point.
        return radius_squared + float(slack.max() if task.program.hard else task.price[task.rows] @ slack)

    return shortfall, doubt, [value(way) for way in (-1, 0, 1)], 0.0


def _squared_distances(submission: Submission) -> tuple[Vector, Vector]:
    """‖φ(x_i) − c‖², and its rounding error."""
    task, sample, centre = submission.task, submission.task.sample, submission.w
    if isinstance(sample.kernel, Linear) and not sparse.issparse(sample.X):
        if centre is None:
            assert submission.alpha is not None
            centre = submission.alpha @ sample.X / task.alpha_scale
        squares = squared_norms(sample.X - centre)  # far from the origin, the three terms below would cancel
        return squares, 4 * EPS * (squares + np.sqrt(squares) * np.linalg.norm(centre))
    scores, diagonal = _scores(submission), space_of(sample.kernel, sample.X).diagonal
    doubt = 2 * scores.error + scores.norm_squared_error + 4 * EPS * (diagonal + scores.norm_squared)
    return diagonal - 2 * scores.values + scores.norm_squared, doubt


def _best_radius_squared(task: Task, squares: Vector) -> float:
    if task.collapsed:
        return 0.0
    # These scores make the program's offset R²/2.
    return max(
        2 * midpoint(offset_interval(task.program, task.program.linear_term - squares[task.rows] / 2)), 0
    )


def _scores(submission: Submission) -> Scores:
    sample = submission.task.sample
    if submission.w is not None:
        return LinearSpace(sample.X).scores_of(submission.w)
    if submission.expansion is not None:
        coefficients, vectors = submission.expansion
        both = (
            sparse.vstack([sample.X, vectors], "csr")
            if sparse.issparse(sample.X)
            else np.vstack([sample.X, dense(vectors)])
        )
        m = len(sample)
        scores = space_of(sample.kernel, both).scores(np.concatenate([np.zeros(m), coefficients]))
        return replace(scores, values=scores.values[:m], error=scores.error[:m])
    assert submission.alpha is not None
    factor = submission.stretch / submission.task.alpha_scale
    return space_of(sample.kernel, sample.X).scores(factor * sample.signs * submission.alpha)

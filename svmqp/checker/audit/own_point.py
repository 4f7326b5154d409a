"""The model's own primal point, evaluated as it stands: nothing is re-optimised or repaired."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.checker.audit.submission import Submission
from svmqp.data.arrays import EPS, Vector, dense, is_sparse, squared_norms
from svmqp.kernels import Linear
from svmqp.kernels.space import LinearSpace, Scores, space_of
from svmqp.optimality.certificate import Certified, midpoint, offset_interval
from svmqp.optimality.task import Task


@dataclass(frozen=True, eq=False)
class OwnPoint:
    """`shortfall` is ξ_i before it is cut off at 0, less what rounding could explain."""

    shortfall: Vector
    value: float
    error: float
    opposite: Vector | float = 0.0  # a regression's slack on the side of the tube that α does not pull from
    epsilon: float = 0.0  # half the width of its tube


def own_point(submission: Submission) -> OwnPoint:
    family = submission.task.family
    if family.has_targets:
        return _tube(submission)
    return _own(*(_sphere if family.is_sphere else _hyperplane)(submission))


def _own(shortfall: Vector, doubt: Vector, values: list[float], size: float) -> OwnPoint:
    least, value, most = values
    error = max(most - value, value - least) + 8 * EPS * (size + abs(value))
    sure = np.sign(shortfall) * np.maximum(np.abs(shortfall) - doubt, 0)
    return OwnPoint(sure, value, error if math.isfinite(value) else 0.0)


def normalising_factor(submission: Submission, best: Certified, tol: float) -> float | None:
    """The t > 0, if there is one besides 1, that makes a classifier's t·(w, b) optimal."""
    task = submission.task
    if not task.family.has_classes or submission.rho is not None:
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
    b, level, reward = submission.b, task.family.constant_term, 0.0
    if submission.rho is not None:
        level, reward = submission.rho, task.parameters["nu"] * submission.rho
    if b is None:
        b = midpoint(offset_interval(task.program, scores.values[task.rows]))
    shortfall = level - task.sample.signs * (scores.values + b)
    doubt = scores.error + EPS * (level + abs(b))

    def value(way: int) -> float:
        half_norm = (scores.norm_squared + way * scores.norm_squared_error) / 2
        slack = np.maximum(shortfall + way * doubt, 0)[task.rows]
        if task.program.hard:  # the same hyperplane, scaled until it is feasible
            return half_norm / (1 - float(slack.max())) ** 2 if slack.max() < 1 else math.inf
        return half_norm - reward + task.family.balance * b + float(task.penalty[task.rows] @ slack)

    return shortfall, doubt, [value(way) for way in (-1, 0, 1)], abs(scores.norm_squared) + reward


def _tube(submission: Submission) -> OwnPoint:
    """A ν-regression keeps no ε, and predicts without it. It is given the best one."""
    task, scores, b = submission.task, _scores(submission), submission.b or 0.0
    residuals, nu = task.sample.y - b - scores.values, task.parameters.get("nu", 0.0)
    doubt, sizes = scores.error + EPS * (np.abs(task.sample.y) + abs(b)), np.abs(residuals)
    epsilon = _best_epsilon(sizes, task.penalty, nu) if nu else task.parameters["epsilon"]

    def value(way: int) -> float:
        half_norm = (scores.norm_squared + way * scores.norm_squared_error) / 2
        return half_norm + float(task.penalty @ (nu * epsilon + np.maximum(sizes - epsilon + way * doubt, 0)))

    along = np.where(submission.alpha == 0, sizes, submission.signs * residuals)
    own = _own(along - epsilon, doubt, [value(way) for way in (-1, 0, 1)], abs(scores.norm_squared))
    return replace(own, opposite=np.maximum(-along - epsilon - doubt, 0), epsilon=epsilon)


def _best_epsilon(sizes: Vector, price: Vector, nu: float) -> float:
    """The least ε that leaves at most the share ν of the penalties outside the tube."""
    order = np.argsort(-sizes)
    outside = np.searchsorted(np.cumsum(price[order]), nu * price.sum() * (1 + 1e-12), side="right")
    return float(sizes[order[outside]]) if outside < len(order) else 0.0


def _sphere(submission: Submission) -> tuple[Vector, Vector, list[float], float]:
    task, (squares, doubt) = submission.task, _squared_distances(submission)
    radius_squared = _best_radius_squared(task, squares) if submission.b is None else submission.b
    shortfall, doubt = squares - radius_squared, doubt + 2 * EPS * radius_squared

    def value(way: int) -> float:
        slack = np.maximum(shortfall + way * doubt, 0)[task.rows]
        # Without slack: the same centre, with a radius that reaches every point.
        return radius_squared + float(slack.max() if task.program.hard else task.penalty[task.rows] @ slack)

    return shortfall, doubt, [value(way) for way in (-1, 0, 1)], 0.0


def _squared_distances(submission: Submission) -> tuple[Vector, Vector]:
    """‖φ(x_i) − c‖², and its rounding error."""
    task, sample, centre = submission.task, submission.task.sample, submission.w
    if isinstance(sample.kernel, Linear) and not is_sparse(sample.X):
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
            if is_sparse(sample.X)
            else np.vstack([sample.X, dense(vectors)])
        )
        m = len(sample)
        scores = space_of(sample.kernel, both).scores(np.concatenate([np.zeros(m), coefficients]))
        return replace(scores, values=scores.values[:m], error=scores.error[:m])
    assert submission.alpha is not None
    factor = submission.stretch / submission.task.alpha_scale
    return space_of(sample.kernel, sample.X).scores(factor * submission.signs * submission.alpha)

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
from svmqp.optimality.families import Family
from svmqp.optimality.put_back import OBJECTIVES, Measured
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
    task, family = submission.task, submission.task.family
    found, norm_error = _measure(submission)
    b = _best_offset(task, found.values) if submission.b is None else submission.b
    # A regression and a ν-classifier have the classifier's score and ½‖w‖², with other constraints.
    terms = OBJECTIVES.get(family, OBJECTIVES[Family.CLASSIFIER])(
        found, task.sample.signs, -b if family.offset == "rho" else b
    )
    fixed, shortfall, nu = terms.fixed, terms.shortfall, task.parameters.get("nu", 0.0)
    level: Vector | float  # the other side of each constraint, for its rounding
    level, reward, epsilon = b if family.is_sphere else family.constant_term, 0.0, 0.0
    if submission.rho is not None:
        level, reward = submission.rho, nu * submission.rho
        fixed, shortfall = fixed - reward, level - task.sample.signs * terms.scores
    if family.has_targets:  # a ν-regression keeps no ε, and predicts without it. It is given the best one
        level, sizes = np.abs(task.sample.y), np.abs(task.sample.y - terms.scores)
        epsilon = _best_epsilon(sizes, task.penalty, nu) if nu else task.parameters["epsilon"]
        fixed, shortfall = fixed + nu * epsilon * task.total_penalty, sizes - epsilon
    doubt = found.error + EPS * (level + abs(b))
    least, value, most = (
        _objective(task, fixed + way * norm_error / 2, shortfall + way * doubt) for way in (-1, 0, 1)
    )
    error = max(most - value, value - least) + 8 * EPS * (abs(found.norm_squared) + reward + abs(value))
    opposite: Vector | float = 0.0
    if family.has_targets:
        along = np.where(submission.alpha == 0, sizes, submission.signs * (task.sample.y - terms.scores))
        shortfall, opposite = along - epsilon, np.maximum(-along - epsilon - doubt, 0)
    sure = np.sign(shortfall) * np.maximum(np.abs(shortfall) - doubt, 0)
    return OwnPoint(sure, value, error if math.isfinite(value) else 0.0, opposite, epsilon)


def _objective(task: Task, fixed: float, shortfall: Vector) -> float:
    slack = np.maximum(shortfall[task.rows], 0)
    if not task.program.hard:
        return fixed + float(task.penalty[task.rows] @ slack)
    # The same centre with a radius that reaches every point, or the same hyperplane scaled until feasible.
    worst = float(slack.max())
    return fixed + worst if task.family.is_sphere else fixed / (1 - worst) ** 2 if worst < 1 else math.inf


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


def _best_epsilon(sizes: Vector, penalty: Vector, nu: float) -> float:
    """The least ε that leaves at most the share ν of the penalties outside the tube."""
    order = np.argsort(-sizes)
    outside = np.searchsorted(np.cumsum(penalty[order]), nu * penalty.sum() * (1 + 1e-12), side="right")
    return float(sizes[order[outside]]) if outside < len(order) else 0.0


def _best_offset(task: Task, values: Vector) -> float:
    """As a `Submission` holds it."""
    if not task.family.is_sphere:
        return midpoint(offset_interval(task.program, values[task.rows]))
    scores = task.program.linear_term - values[task.rows] / 2  # these make the program's offset R²/2
    return 0.0 if task.collapsed else max(2 * midpoint(offset_interval(task.program, scores)), 0)


def _measure(submission: Submission) -> tuple[Measured, float]:
    """What the model says of each point, and the rounding error of the objective's ‖w‖²."""
    task, sample, centre = submission.task, submission.task.sample, submission.w
    if task.family.is_sphere and isinstance(sample.kernel, Linear) and not is_sparse(sample.X):
        if centre is None:
            assert submission.alpha is not None
            centre = submission.alpha @ sample.X / task.alpha_scale
        squares = squared_norms(sample.X - centre)  # far from the origin, the three terms below would cancel
        return Measured(squares, 4 * EPS * (squares + np.sqrt(squares) * np.linalg.norm(centre))), 0.0
    g = _scores(submission)
    if not task.family.is_sphere:
        return Measured(g.values, g.error, g.norm_squared), g.norm_squared_error
    diagonal = space_of(sample.kernel, sample.X).diagonal
    error = 2 * g.error + g.norm_squared_error + 4 * EPS * (diagonal + g.norm_squared)
    return Measured(diagonal - 2 * g.values + g.norm_squared, error), 0.0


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

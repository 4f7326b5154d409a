"""The last check, on arrays: an answer is put back into the textbook's objective, in the user's coordinates.

The certificate speaks of the program, whose points are centred and perhaps standardised. This check covers
the way back from there, and so it uses nothing of `recovery` or of the families' geometry.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import (
    EPS,
    Matrix,
    Vector,
    block_of,
    is_sparse,
    magnitudes,
    row_blocks,
    seeded_rows,
    squared_norms,
)
from svmqp.data.totals import over_blocks
from svmqp.errors import SvmqpError
from svmqp.kernels.sample import Sample, Standardization
from svmqp.kernels.space import KernelSpace
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Score
from svmqp.optimality.task import Task

_PREDICTED_POINTS = 4
_TINY = float(np.finfo(float).tiny)  # below it a number has lost digits


class Measured(NamedTuple):
    """⟨w, φ(x_i)⟩, or ‖φ(x_i) − c‖² for a sphere; its rounding error; and ‖w‖²."""

    values: Vector
    error: Vector
    norm_squared: float = 0.0
    at_mean: float = 0.0  # ⟨w, mean⟩, which standardising takes out of ρ


class Terms(NamedTuple):
    """The objective is `fixed` + Σ u_i [shortfall_i]₊, and `scores` is the decision function."""

    fixed: float
    shortfall: Vector
    scores: Vector


def _classifier(found: Measured, signs: Vector, b: float) -> Terms:
    scores = found.values + b
    return Terms(found.norm_squared / 2, 1 - signs * scores, scores)


def _one_class(found: Measured, signs: Vector, rho: float) -> Terms:
    scores = found.values - rho
    return Terms(found.norm_squared / 2 - (rho - found.at_mean), -scores, scores)


def _sphere(found: Measured, signs: Vector, radius_squared: float) -> Terms:
    scores = radius_squared - found.values
    return Terms(radius_squared, -scores, scores)


# From the points' values, their signs, and b, ρ or R². `audit` uses them too.
OBJECTIVES: dict[Family, Callable[[Measured, Vector, float], Terms]] = {
    Family.CLASSIFIER: _classifier,
    Family.ONE_CLASS: _one_class,
    Family.SPHERE: _sphere,
}


def put_back(answer: Answer, task: Task, point: Certified) -> None:
    """Raise unless the answer's fields give its objective, its slacks and its own decision function."""
    require_objective(answer, task, point, measure(answer, task, point))


def require_objective(
    answer: Answer, task: Task, point: Certified, measured: tuple[Measured, Vector]
) -> None:
    """The part of `put_back` that does not read the points. It adds up over the blocks, if there are any."""
    (found, predicted), family, form = measured, task.family, task.form
    signs = task.counted.signs
    penalty = task.counted_penalty
    mass = over_blocks(task.alpha_scale * point.alpha.sum())
    # No multiplier exceeds Σα, so twice that is as good as an infinite penalty.
    limit = 2 * max(mass, 1.0 if family.is_detector else 0.0)
    penalty = np.minimum(penalty, limit) if family.is_detector or np.isinf(penalty).all() else penalty
    offset = getattr(answer, family.offset) ** family.scale  # R², for a sphere
    width = abs(point.certificate.upper - point.certificate.lower) * family.scale * task.alpha_scale
    ends = [end for end in getattr(answer, family.interval) if math.isfinite(end) and end != offset]
    doubt = 64 * (found.error + EPS * (family.constant_term + max(map(abs, (*ends, offset)))))
    fixed, sums = [], []
    for level in (*ends, offset):
        terms = OBJECTIVES[family](found, signs, level)
        paid, doubtful = np.maximum(terms.shortfall, 0), doubt * (terms.shortfall > -doubt)
        # Not `@`: it would wake BLAS's threads, which then spin and take a core from the next solve.
        sums.append(((penalty * paid).sum(), (penalty * doubtful).sum()))
        fixed.append(terms.fixed)
    penalties, errors = over_blocks(np.array(sums)).T
    errors = errors + width + (over_blocks(float(doubt.max()), max) if family.is_detector else 0.0)
    for value, error in zip(fixed + penalties, errors, strict=True):
        allowed = error + 1e-10 * abs(value)
        least, most = sorted(form.value((value + side * allowed) / family.scale) for side in (-1, 1))
        if not least <= answer.objective <= most:
            given = form.value(value / family.scale)
            raise last_check(answer, f"give the objective {given:.9g}, not {answer.objective:.9g}")
    slack = answer.slack[task.rows]
    if (np.abs(slack - terms.shortfall) > doubt + 1e-9 * slack)[slack > 0].any():
        raise last_check(answer, "give other slacks than those reported")
    if (
        answer.margin
        and found.norm_squared > _TINY
        and abs(answer.margin * found.norm_squared**0.5 - 2) > 2.5e-9
    ):
        raise last_check(answer, "give another margin than the one reported")
    chosen, size = seeded_rows(len(signs), _PREDICTED_POINTS), np.abs(terms.scores).max()
    allowed = doubt[chosen] + 1e-9 * size + 1e3 * _lost(task.sample.standardization) * (size + mass)
    _require_same(answer, predicted, terms.scores[chosen], allowed)


def measure(answer: Answer, task: Task, point: Certified) -> tuple[Measured, Vector]:
    """What the fields say of each point, and what `decision_function` says of a few."""
    sample, rows = task.sample, task.rows[seeded_rows(len(task.rows), _PREDICTED_POINTS)]
    points = sample.X[rows] if (change := _change(sample)) is None else change.undo(sample.X[rows])
    diagonal = sample.X[rows, rows] if answer.predictor.needs_given_diagonal else None
    return _measure(answer, task, point), answer.predictor.scores(points, diagonal)


def require_same_scores(answer: Answer, score: Score, points: Matrix, diagonal: Vector) -> None:
    """Raise unless the model that is returned gives some training points the scores that the primal does.

    `points` are those of `score.rows` as the solver had them, and `diagonal` holds their k(x, x).
    """
    predictor, standardization = answer.predictor, answer.predictor.standardization
    if predictor.mixed is not None:
        if not predictor.mixed.multiples.size:
            return  # it is the user's own code, on the user's own points
        predictor = replace(predictor, mixed=replace(predictor.mixed, code=None))
    points = points if standardization is None else standardization.undo(points)
    found = predictor.scores(points, diagonal if predictor.needs_given_diagonal else None)
    longest, columns = float(np.abs(diagonal).max()), score.columns
    terms = np.sqrt(score.norm_squared * longest) + longest * np.abs(columns.curvature).max()
    if predictor.coefficients is not None and predictor.precise is None:
        terms += longest * np.abs(predictor.coefficients).sum() * np.abs(columns.multiples).max()
    allowed = 1e-7 * np.abs(score.expected).max() + 1e4 * (EPS + _lost(standardization)) * terms
    _require_same(answer, found.reshape(score.expected.shape), score.expected, allowed)


def _lost(standardization: Standardization | None) -> float:
    """Undoing a standardisation and doing it again loses the digits of mean/scale."""
    return (
        0.0 if standardization is None else EPS * np.abs(standardization.mean / standardization.scale).max()
    )


def _require_same(answer: Answer, predicted: Vector, expected: Vector, allowed: Vector | float) -> None:
    allowed = allowed + answer.predictor.boundary * answer.family.is_detector
    if not (np.abs(predicted - expected) <= allowed).all():
        raise last_check(answer, "give other scores than decision_function")


def _change(sample: Sample) -> Standardization | None:
    """What led from the user's points to the sample's."""
    if sample.standardization is None and sample.origin is not None:
        return Standardization(sample.origin, np.ones_like(sample.origin))
    return sample.standardization


def _measure(answer: Answer, task: Task, point: Certified) -> Measured:
    direction, round_ = getattr(answer, task.family.direction), task.family.is_sphere
    if direction is None:  # under a kernel there are no coordinates to go back to
        g, diagonal = point.scores, task.program.space.diagonal
        error = g.error + EPS * np.abs(g.values)
        if task.sample.conditional:  # b goes with the user's own kernel, not with the program's
            own = KernelSpace(task.sample.kernel, task.sample.X)
            found = own.scores(task.on_every_row(point.scale * task.program.signs * point.alpha))
            return Measured(found.values[task.rows], found.error[task.rows] + error, g.norm_squared)
        if not round_:
            return Measured(g.values, error, g.norm_squared)
        error = 2 * error + g.norm_squared_error + EPS * diagonal
        return Measured(diagonal - 2 * g.values + g.norm_squared, error)
    fitted = _change(task.sample)
    mean, scale = (0 * direction, 1 + 0 * direction) if fitted is None else (fitted.mean, fitted.scale)
    measure = _distances if round_ else _inner_products
    values, error = np.hstack([measure(X, direction, mean, scale) for X in _users_points(task)])
    stretched = direction * scale
    return Measured(values, EPS * error, float(stretched @ stretched), float(direction @ mean))


def _users_points(task: Task) -> Iterator[Matrix]:
    X, fitted = task.sample.X, _change(task.sample)
    every = len(task.rows) == X.shape[0]
    width = X.nnz // X.shape[0] if is_sparse(X) else X.shape[1]
    for block in row_blocks(len(task.rows), 4 * width):  # measuring a piece takes about four copies of it
        points = block_of(X, block) if every else X[task.rows[block]]
        yield points if fitted is None else fitted.undo(points)


def _inner_products(X: Matrix, w: Vector, mean: Vector, scale: Vector) -> Matrix:
    size = magnitudes(X) @ np.abs(w)
    return np.array([X @ w, size + size.mean() + np.abs(mean) @ np.abs(w)])


def _distances(X: Matrix, c: Vector, mean: Vector, scale: Vector) -> Matrix:
    if is_sparse(X):
        X, c = X.multiply(1 / scale).tocsr(), c / scale
        lengths = squared_norms(X)
        return np.array([lengths - 2 * (X @ c) + c @ c, lengths + c @ c])
    offsets, sizes = X - c, np.abs(X)  # changed in place, as fresh memory costs more than the arithmetic
    offsets /= scale
    sizes += np.abs(c) + np.abs(mean)
    sizes /= scale
    error = 2 * np.einsum("ij,ij->i", np.abs(offsets, out=offsets), sizes) + EPS * squared_norms(sizes)
    return np.array([squared_norms(offsets), error])


def last_check(answer: Answer, failure: str) -> SvmqpError:
    return SvmqpError(
        f"The answer to {answer.formulation} failed its last check: put back into the primal, its variables "
        f"{failure}. This is a fault in svmqp, not in your input."
    )

"""Putting the reported w, b, c, R and ρ back into the textbook's objective, in the user's coordinates.

The certificate speaks of the program, whose points are centred and perhaps standardised. This check covers
the way back from there, and so it uses nothing of `recovery` or of the families' geometry.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector, is_sparse, row_blocks, seeded_rows, squared_norms
from svmqp.errors import SvmqpError
from svmqp.kernels.sample import Sample, Standardization
from svmqp.kernels.space import KernelSpace
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.families import Family
from svmqp.optimality.form import Form
from svmqp.optimality.task import Task

_PREDICTED_POINTS = 4


class _Measured(NamedTuple):
    """⟨w, φ(x_i)⟩, or ‖φ(x_i) − c‖² for a sphere; its rounding error; and ‖w‖²."""

    values: Vector
    error: Vector
    norm_squared: float = 0.0
    at_mean: float = 0.0  # ⟨w, mean⟩, which standardising takes out of ρ


class _Terms(NamedTuple):
    """The objective is `fixed` + Σ u_i [shortfall_i]₊, and `scores` is the decision function."""

    fixed: float
    shortfall: Vector
    scores: Vector


def _classifier(found: _Measured, signs: Vector, b: float) -> _Terms:
    scores = found.values + b
    return _Terms(found.norm_squared / 2, 1 - signs * scores, scores)


def _one_class(found: _Measured, signs: Vector, rho: float) -> _Terms:
    scores = found.values - rho
    return _Terms(found.norm_squared / 2 - (rho - found.at_mean), -scores, scores)


def _sphere(found: _Measured, signs: Vector, radius_squared: float) -> _Terms:
    scores = radius_squared - found.values
    return _Terms(radius_squared, -scores, scores)


_OBJECTIVES: dict[Family, Callable[[_Measured, Vector, float], _Terms]] = {
    Family.CLASSIFIER: _classifier,
    Family.ONE_CLASS: _one_class,
    Family.SPHERE: _sphere,
}


class Substituted(NamedTuple):
    """What one block of rows adds to the objective. Each vector has an entry for each offset tried."""

    fixed: Vector  # the same in every block
    penalty: Vector  # Σ u_i [shortfall_i]₊
    penalty_error: Vector
    error: float  # of the rest of the objective
    fault: str | None  # in the slacks, the margin or the scores


def require_consistent(answer: Answer, task: Task, point: Certified) -> None:
    """Raise unless the answer's fields give its objective, its slacks and its own decision function."""
    require_agreement(
        answer, task.form, [substituted(answer, task, point, float(np.sum(answer.support_and_alpha()[1])))]
    )


def require_agreement(answer: Answer, form: Form, blocks: Sequence[Substituted]) -> None:
    values = blocks[0].fixed + sum(block.penalty for block in blocks)
    errors = sum(block.penalty_error for block in blocks) + max(block.error for block in blocks)
    for value, allowed in zip(values, errors + 1e-10 * np.abs(values), strict=True):
        least, most = sorted(form.value((value + side * allowed) / form.family.scale) for side in (-1, 1))
        if not least <= answer.objective <= most:
            given = form.value(value / form.family.scale)
            raise _fault(form, f"give the objective {given:.9g}, not {answer.objective:.9g}")
    for block in blocks:
        if block.fault:
            raise _fault(form, block.fault)


def substituted(answer: Answer, task: Task, point: Certified, mass: float) -> Substituted:
    """`mass` is Σα over all the blocks."""
    family, signs = task.family, task.sample.signs[task.rows]
    found = _measure(answer, task, point)
    price = (task.price if task.membership is None else task.price * task.membership)[task.rows]
    # No multiplier exceeds Σα, so twice that is as good as an infinite penalty.
    limit = 2 * max(mass, 1.0 if family.is_detector else 0.0)
    price = np.minimum(price, limit) if family.is_detector or task.program.hard else price
    offset = getattr(answer, family.offset) ** family.scale  # R², for a sphere
    width = abs(point.certificate.upper - point.certificate.lower) * family.scale * task.alpha_scale
    ends = [end for end in getattr(answer, family.interval) if math.isfinite(end) and end != offset]
    doubt = 64 * (found.error + EPS * (family.constant_term + max(map(abs, (*ends, offset)))))
    sums = []
    for level in (*ends, offset):
        terms = _OBJECTIVES[family](found, signs, level)
        paid, doubtful = np.maximum(terms.shortfall, 0), doubt * (terms.shortfall > -doubt)
        # Not `@`: it would wake BLAS's threads, which then spin and take a core from the next solve.
        sums.append((terms.fixed, (price * paid).sum(), (price * doubtful).sum()))
    slack, fault = answer.slack[task.rows], None
    if (np.abs(slack - terms.shortfall) > doubt + 1e-9 * slack)[slack > 0].any():
        fault = "give other slacks than those reported"
    elif answer.margin and abs(answer.margin**2 * found.norm_squared - 4) > 1e-8:
        fault = "give another margin than the one reported"
    elif _scores_differ(answer, task, terms.scores, doubt, mass):
        fault = "give other scores than decision_function"
    fixed, penalty, penalty_error = np.array(sums).T
    return Substituted(fixed, penalty, penalty_error, width + float(doubt.max()) * family.is_detector, fault)


def _scores_differ(answer: Answer, task: Task, scores: Vector, doubt: Vector, mass: float) -> bool:
    chosen = seeded_rows(len(scores), _PREDICTED_POINTS)
    sample, rows, change = task.sample, task.rows[chosen], _change(task.sample)
    points = sample.X[rows] if change is None else change.undo(sample.X[rows])
    diagonal = sample.X[rows, rows] if sample.is_precomputed and task.family.needs_diagonal else None
    allowed = (
        doubt[chosen] + answer.predictor.boundary * task.family.is_detector + 1e-9 * np.abs(scores).max()
    )
    if sample.standardization is not None:  # undoing and redoing it loses the digits of mean/scale
        lost = EPS * np.abs(sample.standardization.mean / sample.standardization.scale).max()
        allowed += 1e3 * lost * (np.abs(scores).max() + mass)
    return bool((np.abs(answer.predictor.scores(points, diagonal) - scores[chosen]) > allowed).any())


def _change(sample: Sample) -> Standardization | None:
    """What led from the user's points to the sample's."""
    if sample.standardization is None and sample.origin is not None:
        return Standardization(sample.origin, np.ones_like(sample.origin))
    return sample.standardization


def _measure(answer: Answer, task: Task, point: Certified) -> _Measured:
    direction, round_ = getattr(answer, task.family.direction), task.family.needs_diagonal
    if direction is None:  # under a kernel there are no coordinates to go back to
        g, diagonal = point.scores, task.program.space.diagonal
        error = g.error + EPS * np.abs(g.values)
        if task.sample.conditional:  # b goes with the user's own kernel, not with the program's
            own = KernelSpace(task.sample.kernel, task.sample.X)
            found = own.scores(task.on_every_row(point.scale * task.program.signs * point.alpha))
            return _Measured(found.values[task.rows], found.error[task.rows] + error, g.norm_squared)
        if not round_:
            return _Measured(g.values, error, g.norm_squared)
        error = 2 * error + g.norm_squared_error + EPS * diagonal
        return _Measured(diagonal - 2 * g.values + g.norm_squared, error)
    fitted = _change(task.sample)
    mean, scale = (0 * direction, 1 + 0 * direction) if fitted is None else (fitted.mean, fitted.scale)
    measure = _distances if round_ else _inner_products
    values, error = np.hstack([measure(X, direction, mean, scale) for X in _users_points(task)])
    stretched = direction * scale
    return _Measured(values, EPS * error, float(stretched @ stretched), float(direction @ mean))


def _users_points(task: Task) -> Iterator[Matrix]:
    X, fitted = task.sample.X, _change(task.sample)
    every = len(task.rows) == X.shape[0]
    width = X.nnz // X.shape[0] if is_sparse(X) else X.shape[1]
    for block in row_blocks(len(task.rows), 4 * width):  # measuring a piece takes about four copies of it
        points = X[block if every else task.rows[block]]
        yield points if fitted is None else fitted.undo(points)


def _inner_products(X: Matrix, w: Vector, mean: Vector, scale: Vector) -> Matrix:
    size = abs(X) @ np.abs(w)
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


def _fault(form: Form, what: str) -> SvmqpError:
    family = form.family
    return SvmqpError(
        f"The answer to {form.name} failed its last check: on your data, its {family.direction} and "
        f"{family.offset} {what}. This is a fault in svmqp, not in your input."
    )

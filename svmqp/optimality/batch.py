"""The certificates of many programs at once, each a row of a table.

They are the bounds of `certificate.certify`, for linear and quadratic losses with no hard constraint.
Nothing is repaired here: a point that is infeasible or degenerate is not accepted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Dense, Vector
from svmqp.errors import SvmqpError
from svmqp.kernels.space import Scores
from svmqp.optimality.certificate import Certified, best_alpha, enclose
from svmqp.optimality.program import NO_GROUP, PER_MULTIPLIER, Program

_IMBALANCE = 1e-12  # of Σ|α|: up to here, the offset says what a broken equality is worth


@dataclass(frozen=True, eq=False)
class _Batch:
    """Each table has a column for each multiplier. A shorter row ends in multipliers whose bounds are 0."""

    terms: Program  # with tables for its vectors
    sums: Dense  # a column for each equality
    alpha: Dense
    scores: Dense
    errors: Dense
    norms: Dense  # ‖w‖² and its rounding error, a row each

    @classmethod
    def of(cls, programs: Sequence[Program], alphas: Sequence[Vector], scores: Sequence[Scores]) -> "_Batch":
        names = (name for name in PER_MULTIPLIER if getattr(programs[0], name) is not None)
        tables: dict[str, Any] = {name: _table([getattr(each, name) for each in programs]) for name in names}
        both = list(zip(programs, scores, strict=True))
        return cls(
            replace(programs[0], points=None, **tables),
            np.array([each.sums for each in programs]),
            _table(alphas),
            _table([program.at_multipliers(own.values) for program, own in both]),
            _table([program.at_multipliers(own.error) for program, own in both]),
            np.array([(own.norm_squared, own.norm_squared_error) for own in scores]).T,
        )

    def of_group(self, values: Dense, group: int) -> Dense:
        """0 outside it."""
        return values if self.terms.groups is None else values * (self.terms.groups == group)

    def at_multipliers(self, offsets: Dense) -> Dense:
        if self.terms.groups is None:
            return offsets if offsets.size else np.zeros((len(offsets), 1))
        found = np.take_along_axis(offsets, self.terms.groups, axis=1) if offsets.size else 0.0
        return np.where(self.terms.groups == NO_GROUP, 0.0, found)


def _table(rows: Sequence[Vector]) -> Dense:
    if len(set(map(len, rows))) == 1:
        return np.array(rows)
    table = np.zeros((len(rows), max(map(len, rows))), rows[0].dtype)
    for own, row in zip(table, rows, strict=True):
        own[: len(row)] = row
    return table


def is_soft_margin(program: Program) -> bool:
    """A longer w then clears the margin, so the gap is about the violation, whatever the penalty."""
    is_plain = program.has_hinge_loss and program.sums == (0,) and program.groups is None
    return is_plain and bool((program.linear_term == 1).all())


def certify_batch(entries: Sequence[tuple[Program, Vector, Scores]], tol: float) -> list[Certified | None]:
    """Of each α and its scores, the point if its gap is within `tol`. The programs are of one kind."""
    if not entries:
        return []
    programs, alphas, scores = zip(*entries, strict=True)
    batch = _Batch.of(programs, alphas, scores)
    terms, alpha, (norm, norm_error) = batch.terms, batch.alpha, batch.norms
    linear, beta = terms.linear_term * alpha, terms.signs * alpha
    squares = 0.0 if terms.diagonal_term is None else (terms.diagonal_term * alpha * alpha).sum(axis=1) / 2
    gain, gain_size = linear.sum(axis=1) - squares, np.abs(linear).sum(axis=1) + squares
    imbalance = np.empty(batch.sums.shape)
    for group, wanted in enumerate(batch.sums.T):
        imbalance[:, group] = np.abs(batch.of_group(beta, group).sum(axis=1) - wanted)
    feasible = ((alpha >= terms.least) & (alpha <= terms.upper)).all(axis=1)
    feasible &= imbalance.sum(axis=1) <= _IMBALANCE * np.abs(alpha).sum(axis=1)

    def points_at(scale: Vector) -> list[Certified | None]:
        intervals, value, upper = _primal(batch, scale)
        leftover = (np.abs(intervals.sum(axis=2)) * imbalance).sum(axis=1) / 2
        dual_error = norm_error / 2 + leftover + 4 * EPS * (gain_size + np.abs(norm))
        lower = gain - norm / 2 - dual_error
        # At a low penalty the gap may say little about w, and w may be 0. The general engine sees to both.
        clear = feasible & (upper - lower <= 1000 * tol * norm) & (norm > 16 * norm_error)
        bounds = map(enclose, lower.tolist(), upper.tolist(), (dual_error + upper - value).tolist())
        rows = zip(
            alphas, scores, scale.tolist(), intervals.tolist(), value.tolist(), bounds, clear, strict=True
        )
        return [
            Certified(
                own, None, times, g if times == 1 else g.scaled(times), tuple(map(tuple, ends)), primal, found
            )
            if is_clear and found.gap <= tol
            else None
            for own, g, times, ends, primal, found, is_clear in rows
        ]

    points = points_at(np.ones(len(alpha)))
    if not all(points) and is_soft_margin(programs[0]):
        points = [first or second for first, second in zip(points, points_at(_stretch(batch)), strict=True)]
    _require_certified_values(batch, points)
    return points


def _require_certified_values(batch: _Batch, points: list[Certified | None]) -> None:
    """The scale and the offsets that are handed on must give the certified objective."""
    scale, upper, offsets = np.ones(len(points)), np.full(len(points), np.nan), np.zeros(batch.sums.shape)
    for at, point in enumerate(points):
        if point is not None:
            scale[at], upper[at] = point.scale, point.certificate.upper
            offsets[at] = [(least + most) / 2 for least, most in point.intervals]
    terms, b = batch.terms, batch.at_multipliers(offsets)
    shortfall = terms.linear_term - terms.signs * (scale[:, None] * batch.scores + b)
    doubt = 4 * EPS * (np.abs(terms.linear_term) + np.abs(b))
    least = _losses(terms, shortfall - doubt)
    if terms.lower is not None:
        least = np.minimum(np.minimum(least, _losses(terms, shortfall)), _losses(terms, shortfall + doubt))
    values = scale * scale * batch.norms[0] / 2 + (offsets * batch.sums).sum(axis=1) + least.sum(axis=1)
    for at in np.flatnonzero(values > upper + 1e-12 * np.abs(upper)).tolist():
        raise SvmqpError(
            f"A fit failed its last check: its scores give the objective {values[at]:.9g}, not "
            f"{upper[at]:.9g}. This is a fault in svmqp, not in your input."
        )


def _losses(terms: Program, shortfall: Dense) -> Dense:
    if terms.has_hinge_loss:
        return terms.upper * np.maximum(shortfall, 0)
    alpha = best_alpha(terms, shortfall)
    return alpha * (shortfall if terms.diagonal_term is None else shortfall - terms.diagonal_term * alpha / 2)


def _primal(batch: _Batch, scale: Vector) -> tuple[Dense, Vector, Vector]:
    """The interval of each offset; the primal's value in their middle; the most that it might really be."""
    terms, intervals = batch.terms, np.empty((*batch.sums.shape, 2))
    breakpoints = terms.signs * terms.linear_term - scale[:, None] * batch.scores
    for group in range(len(terms.sums)):
        best = _quantiles if terms.diagonal_term is None else _mean_slopes
        intervals[:, group, 0], intervals[:, group, 1] = best(batch, breakpoints, group)
    offsets = intervals.sum(axis=2) / 2
    b, offset_terms = batch.at_multipliers(offsets), offsets * batch.sums
    shortfall = terms.signs * (breakpoints - b)
    doubt = scale[:, None] * batch.errors + EPS * (np.abs(terms.linear_term) + np.abs(b))
    losses, most = _losses(terms, shortfall), _losses(terms, shortfall + doubt)
    if terms.lower is not None:  # only then can a loss fall as z rises
        most = np.maximum(most, _losses(terms, shortfall - doubt))
    half_norm, half_error = scale * scale * batch.norms / 2
    size = np.abs(half_norm) + np.abs(offset_terms).sum(axis=1) + np.abs(losses).sum(axis=1)
    rest = half_norm + offset_terms.sum(axis=1)
    return intervals, rest + losses.sum(axis=1), rest + most.sum(axis=1) + half_error + 4 * EPS * size


def _quantiles(batch: _Batch, breakpoints: Dense, group: int) -> tuple[Vector, Vector]:
    """The ends of the best offsets, or NaN if one is infinite. The primal's slope starts at Δ − Σ high, and
    each kink adds high − low."""
    terms, rows, order = batch.terms, np.arange(len(breakpoints)), breakpoints.argsort(axis=1)
    passed = batch.of_group(terms.upper - terms.least, group)[rows[:, None], order].cumsum(axis=1)
    high, total = batch.of_group(terms.high, group).sum(axis=1), batch.sums[:, group]
    guard = 2 * (breakpoints.shape[1] + 8) * EPS * (np.abs(high) + np.abs(total))
    least, most = high - total - guard, high - total + guard
    first, last = (passed >= least[:, None]).argmax(axis=1), (passed > most[:, None]).argmax(axis=1)
    is_finite = (least > 0) & (most < passed[:, -1])
    return breakpoints[rows, order[rows, first]], np.where(
        is_finite, breakpoints[rows, order[rows, last]], np.nan
    )


def _mean_slopes(batch: _Batch, breakpoints: Dense, group: int) -> tuple[Vector, Vector]:
    """At the optimum, the dual's slope along every free β is the offset. NaN if none is free."""
    terms = batch.terms
    assert terms.diagonal_term is not None
    free = batch.of_group(terms.is_free(batch.alpha).astype(float), group)
    slopes = np.where(free, breakpoints - terms.diagonal_term * terms.signs * batch.alpha, 0)
    b = slopes.sum(axis=1) / np.where(free.any(axis=1), free.sum(axis=1), np.nan)
    return b, b


def _stretch(batch: _Batch) -> Vector:
    """The multiple of w that puts every point not paying for slack safely beyond the margin."""
    signs, unpaid = batch.terms.signs, batch.alpha < batch.terms.upper
    safe = signs * batch.scores - 2 * batch.errors - 4 * EPS * np.abs(batch.scores)
    half_width = sum(safe.min(axis=1, where=unpaid & (signs == sign), initial=np.inf) for sign in (-1, 1)) / 2
    return (1 + 16 * EPS) / np.where((half_width > 1e-100) & (half_width < np.inf), half_width, 1.0)

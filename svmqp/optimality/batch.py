"""The certificates of many soft margins at once, each a row of a table.

They are the bounds of `certificate.certify` for the one case of a hinge loss, a bias and finite penalties.
Nothing is repaired here: a point that is infeasible or degenerate is not accepted.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Dense, Vector
from svmqp.errors import SvmqpError
from svmqp.optimality.certificate import Certificate, enclose

_IMBALANCE = 1e-12  # of Σα: up to here, the offset says what a broken equality is worth


@dataclass(frozen=True, eq=False)
class Batch:
    """A point whose bound is 0 is no part of that row's problem."""

    beta: Dense  # y_i α_i
    bounds: Dense  # y_i u_i
    scores: Dense  # ⟨w, φ(x_i)⟩, for w = Σ β_i φ(x_i)
    errors: Dense  # their rounding errors
    norms: Dense  # ‖w‖² and its rounding error

    @classmethod
    def empty(cls, problems: int, points: int) -> "Batch":
        beta, bounds, scores, errors = np.zeros((4, problems, points))
        return cls(beta, bounds, scores, errors, np.zeros((problems, 2)))

    def enter(
        self,
        at: int | slice,
        beta: Dense,
        bounds: Dense,
        scores: Dense,
        errors: Dense,
        norms: tuple[float, float] | None = None,
    ) -> None:
        place = at, slice(beta.shape[-1])
        self.beta[place], self.bounds[place] = beta, bounds
        self.scores[place], self.errors[place] = scores, errors
        if norms is None:
            self.norms[at, 0] = (self.beta[at] * self.scores[at]).sum(axis=-1)
            self.norms[at, 1] = (np.abs(self.beta[at]) * self.errors[at]).sum(axis=-1)
        else:
            self.norms[at] = norms


class Verdict(NamedTuple):
    """The primal point is `scale` · w and b."""

    scale: float
    b: float
    certificate: Certificate
    accepted: bool


def certify_batch(batch: Batch, tol: float) -> list[Verdict]:
    signs, penalties, (norm, norm_error) = np.sign(batch.bounds), np.abs(batch.bounds), batch.norms.T
    alpha = signs * batch.beta
    gain, imbalance = alpha.sum(axis=1), np.abs(batch.beta.sum(axis=1))
    in_box = ((alpha == np.abs(batch.beta)) & (alpha <= penalties)).all(axis=1)
    feasible = in_box & (imbalance <= _IMBALANCE * gain)

    def verdicts(scale: Vector) -> list[Verdict]:
        b, value, upper = _primal(batch, signs, penalties, scale)
        dual_error = norm_error / 2 + np.abs(b) * imbalance + 4 * EPS * (gain + np.abs(norm))
        lower = np.where(feasible, gain - norm / 2 - dual_error, -np.inf)
        # At a low penalty the gap may say little about w, and w may be 0. The general engine sees to both.
        clear = (upper - lower <= 1000 * tol * norm) & (norm > 16 * norm_error)
        bounds = map(enclose, lower.tolist(), upper.tolist(), (dual_error + upper - value).tolist())
        rows = zip(scale.tolist(), b.tolist(), bounds, clear.tolist(), strict=True)
        return [Verdict(times, at, found, ok and found.gap <= tol) for times, at, found, ok in rows]

    unscaled = verdicts(np.ones(len(signs)))
    if all(verdict.accepted for verdict in unscaled):
        return unscaled
    stretched = verdicts(_stretch(batch, signs, alpha < penalties))
    return [first if first.accepted else second for first, second in zip(unscaled, stretched, strict=True)]


def checked_decisions(batch: Batch, verdicts: list[Verdict]) -> Dense:
    """f(x) at every point, for each verdict. That of an accepted one must give the certified objective."""
    scale, b, upper, accepted = np.array(
        [(each.scale, each.b, each.certificate.upper, each.accepted) for each in verdicts]
    ).T
    decisions = scale[:, None] * batch.scores + b[:, None]
    # u_i [1 − y_i f(x_i)]₊, less its rounding error. A point that is only scored may have any score.
    counted, penalties = np.where(batch.bounds == 0, 0, decisions), np.abs(batch.bounds)
    losses = np.maximum(penalties * (1 - 4 * EPS * (1 + np.abs(b)))[:, None] - batch.bounds * counted, 0)
    values = scale * scale * batch.norms[:, 0] / 2 + losses.sum(axis=1)
    for at in np.flatnonzero((accepted > 0) & ~(values <= upper * (1 + 1e-12))):
        raise SvmqpError(
            f"A fit failed its last check: its scores give the objective {values[at]:.9g}, not "
            f"{upper[at]:.9g}. This is a fault in svmqp, not in your input."
        )
    return decisions


def _primal(batch: Batch, signs: Dense, penalties: Dense, scale: Vector) -> tuple[Vector, Vector, Vector]:
    """The best b; the primal's value there; and the most that this value might really be."""
    breakpoints = signs - scale[:, None] * batch.scores
    b = _offsets(breakpoints, penalties, signs)
    shortfall = signs * (breakpoints - b[:, None])
    doubt = scale[:, None] * batch.errors + (EPS * (1 + np.abs(b)))[:, None]
    loss = (penalties * np.maximum(shortfall, 0)).sum(axis=1)
    most = (penalties * np.maximum(shortfall + doubt, 0)).sum(axis=1)
    half_norm, half_error = scale * scale * batch.norms.T / 2
    return b, half_norm + loss, half_norm + most + half_error + 4 * EPS * (np.abs(half_norm) + loss)


def _offsets(breakpoints: Dense, penalties: Dense, signs: Dense) -> Vector:
    """The middle of the best b: the loss's slope starts at minus the positives' penalties, and each kink
    adds its own."""
    rows, order = np.arange(len(breakpoints)), breakpoints.argsort(axis=1)
    passed = penalties[rows[:, None], order].cumsum(axis=1)
    wanted, guard = (penalties * (signs > 0)).sum(axis=1)[:, None], 2 * (breakpoints.shape[1] + 8) * EPS
    first, last = (
        (passed >= wanted * (1 - guard)).argmax(axis=1),
        (passed > wanted * (1 + guard)).argmax(axis=1),
    )
    return (
        breakpoints[rows, order[rows, first]] + breakpoints[rows, order[rows, np.maximum(first, last)]]
    ) / 2


def _stretch(batch: Batch, signs: Dense, unpaid: np.ndarray) -> Vector:
    """The multiple of w that puts every point not paying for slack safely beyond the margin."""
    safe = signs * batch.scores - 2 * batch.errors - 4 * EPS * np.abs(batch.scores)
    half_width = sum(safe.min(axis=1, where=unpaid & (signs == sign), initial=np.inf) for sign in (-1, 1)) / 2
    return (1 + 16 * EPS) / np.where((half_width > 1e-100) & (half_width < np.inf), half_width, 1.0)

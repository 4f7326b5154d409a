"""Several classes from one classifier per pair, in LIBSVM's order: (0, 1), (0, 2), ..., (1, 2), ..."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Matrix, Sparse, Vector
from svmqp.engine.small_fits import PairAnswer
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.optimality.certificate import Certificate, enclose
from svmqp.solving.solution import Solution


@dataclass(frozen=True, eq=False)
class PairFit:
    """What is kept of one pair's solution. Its scores are positive for the pair's second class."""

    support: Indices  # rows of the whole training set
    signed_alpha: Vector
    coefficients: Vector  # of the certified primal point, which may be a hair longer than Σ α_i y_i φ(x_i)
    w: Vector | None
    b: float
    certificate: Certificate
    iterations: int
    # The certified score and its error at each class's first and last point, where loops go wrong.
    probes: list[tuple[float, float]]
    precise: PreciseSum | None = None  # replaces the sum over the support, where that cancels

    @classmethod
    def of(cls, solution: Solution, X: Matrix, rows: Indices, signs: Vector, iterations: int) -> "PairFit":
        support, alpha = solution.support_and_alpha()
        signed = signs[support] * alpha
        _, point = solution.training("keep")
        assert solution.b is not None
        ends = [np.flatnonzero(signs == sign)[end] for sign in (-1, 1) for end in (0, -1)]
        error = float(point.scores.error.max())
        return cls(
            rows[support],
            signed,
            point.scale * signed,
            solution.w,
            solution.b,
            solution.certificate,
            iterations,
            [(score, error) for score in solution.decision_function(X[ends])],
            solution.predictor.precise,
        )

    @classmethod
    def of_answer(cls, answer: PairAnswer, first: Indices, second: Indices) -> "PairFit":
        support, verdict = answer.beta.nonzero()[0], answer.verdict
        signed, split = answer.beta[support], len(first)
        return cls(
            np.concatenate([first, second])[support],
            signed,
            verdict.scale * signed,
            answer.w,
            answer.b,
            verdict.certificate,
            answer.rounds,
            [(answer.decisions[at], answer.errors[at]) for at in (0, split - 1, split, -1)],
        )

    def divided(self, unit: float) -> "PairFit":
        return replace(
            self,
            signed_alpha=self.signed_alpha / unit,
            coefficients=self.coefficients / unit,
            w=None if self.w is None else self.w / unit,
            b=self.b / unit,
            probes=[(score / unit, error / unit) for score, error in self.probes],
            precise=self.precise and self.precise.times(1 / unit),
        )


def pairs_of(classes: int) -> list[tuple[int, int]]:
    return [(first, second) for first in range(classes) for second in range(first + 1, classes)]


def lay_out(fits: list[PairFit], codes: Indices, classes: int) -> tuple[Indices, Matrix, Sparse]:
    """The support grouped by class, LIBSVM's table of y_i α_i, and a sparse row of coefficients per pair.

    A support vector's column in the table has a row for each other class, in order.
    """
    rows, counts = np.concatenate([fit.support for fit in fits]), [len(fit.support) for fit in fits]
    support = np.bincount(rows).nonzero()[0]
    support = support[codes[support].argsort(kind="stable")]
    place = np.zeros(len(codes), np.intp)
    place[support] = np.arange(len(support))
    columns, (first, second) = place[rows], np.array(pairs_of(classes)).repeat(counts, axis=0).T
    table = np.zeros((classes - 1, len(support)))
    signed = np.concatenate([fit.signed_alpha for fit in fits])
    table[np.where(codes[rows] == first, second - 1, first), columns] = signed
    starts = np.array([0, *counts]).cumsum()
    values = np.concatenate([fit.coefficients for fit in fits])
    return support, table, sparse.csr_array((values, columns, starts), shape=(len(fits), len(support)))


def joint_certificate(certificates: list[Certificate]) -> Certificate:
    """For the sum of the pairs' problems, which is one problem in independent parts."""
    if len(certificates) == 1:
        return certificates[0]
    lower, upper = sum(each.lower for each in certificates), sum(each.upper for each in certificates)
    joint = enclose(lower, upper, sum(each.rounding * abs(each.upper) for each in certificates))
    assumption = next((each.assumption for each in certificates if each.assumption), None)
    # Optima of 0, or of both signs, leave the sum no scale of its own. Each part is then measured by its own.
    gap = min(joint.gap, max(each.gap for each in certificates))
    return Certificate(lower, upper, gap, min(joint.rounding, gap), assumption)


def points_of(
    X: Matrix, codes: Indices, pair: tuple[int, int], *, precomputed: bool
) -> tuple[Matrix, Indices, Vector]:
    """A pair's training points, their rows in X, and their signs: +1 for the second class."""
    rows = np.flatnonzero(np.isin(codes, pair))
    if len(rows) < len(codes):
        X = X[np.ix_(rows, rows)] if precomputed else X[rows]
    return X, rows, np.where(codes[rows] == pair[1], 1.0, -1.0)


def by_first_class(scores: Matrix, classes: int) -> list[Matrix]:
    """The columns of the pairs (0, ·), then those of (1, ·), and so on."""
    return np.split(scores, np.arange(classes - 1, 1, -1).cumsum(), axis=1)


def tally(groups: Iterable[Matrix], rows: int, classes: int, *, break_ties: bool) -> Matrix:
    """How many of its pairs each class wins. `groups` has the pairs' scores, by their first class.

    Ties are broken by a summed score that is squeezed to within a third of a vote.
    """
    votes, lead = np.zeros((2, rows, classes))
    for first, scores in enumerate(groups):
        won = scores >= 0
        votes[:, first] += (~won).sum(axis=1)
        votes[:, first + 1 :] += won
        if break_ties:
            lead[:, first] -= scores.sum(axis=1)
            lead[:, first + 1 :] += scores
    return votes + lead / (3 * (1 + np.abs(lead)))

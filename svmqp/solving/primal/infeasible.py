"""Evidence that a primal's constraints without slack cannot all hold, found on a few of its points.

In the common shape these are the multipliers with an infinite bound and no diagonal term. The engine
would raise them for ever, and the whole primal may be too large for CVXPY.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Matrix, dense, is_sparse, seeded_rows
from svmqp.duality.shape import DerivedShape
from svmqp.formulations.declaration import Declaration
from svmqp.kernels import Gaussian, Linear, Polynomial, gram
from svmqp.kernels.sample import Sample
from svmqp.optimality.task import Task
from svmqp.optimality.witness import row_keys
from svmqp.solving.primal.conic_route import require_optimum

_MOST_POINTS, _MOST_ENTRIES = 600, 40_000


def require_feasible(task: Task, *, quick: bool) -> None:
    shape = task.shape
    assert isinstance(shape, DerivedShape)
    dual, rows = shape.dual, np.asarray(shape.dual.points)
    at_least, at_most = (np.isinf(end) & (dual.diagonal_term == 0) for end in (dual.upper, dual.least))
    if not np.any(at_least | at_most):
        return
    for points, features in _subsamples(task.counted, quick):
        if shape.can_move(task) and not is_sparse(features):
            features = features - features.mean(axis=0)  # far from the origin, a margin looks like rounding
        place = np.full(len(task.rows), -1)
        place[points] = np.arange(len(points))
        w = cp.Variable(features.shape[1])
        # A group has its offset. The last, for the multipliers in no group, is 0.
        offsets = cp.hstack([cp.Variable(2), 0])
        scores = features @ w + (cp.Variable() if shape.kernel_constant else 0)
        constraints = {}
        for sign, hard in ((1, at_least), (-1, at_most)):
            if len(at := np.flatnonzero(hard & (place[rows] >= 0))):
                level = scores[place[rows[at]]] + offsets[dual.group_of[at]]
                constraints[str(sign)] = (
                    cp.multiply(sign * dual.signs[at], level) >= sign * dual.linear_term[at]
                )
        if constraints:
            require_optimum(task.formulation, Declaration(cp.Minimize(0), constraints))


def _subsamples(sample: Sample, quick: bool) -> Iterator[tuple[Indices, Matrix]]:
    """Some points, with features that can give them every score that the kernel can."""
    X, kernel, (m, d) = sample.X, sample.kernel, sample.X.shape
    if not quick:
        # Distinct points are linearly independent under a Gaussian kernel, whatever rounding makes of it.
        if not isinstance(kernel, Gaussian) and not sample.conditional:
            yield (points := seeded_rows(m, _MOST_POINTS)), sample.subset(points).space().features
        return
    keys = row_keys(X)
    order = np.argsort(keys)
    ties = np.flatnonzero(np.diff(keys[order]) == 0)[:_MOST_POINTS]
    if len(repeated := order[np.union1d(ties, ties + 1)]):
        kinds = np.unique(dense(X[repeated]), axis=0, return_inverse=True)[1].ravel()
        yield repeated, sparse.eye_array(len(repeated), format="csr")[kinds]
    width = d if isinstance(kernel, Linear) else np.inf
    width = gram.monomial_count(kernel, d) if isinstance(kernel, Polynomial) else width
    if width**2 < _MOST_ENTRIES / 2:
        points = seeded_rows(m, min(_MOST_POINTS, _MOST_ENTRIES // int(width)))
        some = dense(X[points])
        yield points, gram.monomials(kernel, some) if isinstance(kernel, Polynomial) else some

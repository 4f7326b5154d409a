"""The fast way along C: one stored kernel matrix serves every fold and penalty, and predicts as well."""

from threading import Event, Lock

import numpy as np

from svmqp.data.arrays import Dense, Vector, is_sparse
from svmqp.engine.control import Control
from svmqp.engine.small_fits import BYTES_PER_ENTRY, Solver, all_distances, usual_patience
from svmqp.engine.small_steps import MOST_POINTS, Singles
from svmqp.kernels import Gaussian, Polynomial, Precomputed
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.sample import Sample
from svmqp.optimality.batch import Batch, Verdict, certify_batch

_SPARSE_ROWS = 4000  # beyond this, the compiled tiles are faster than sparse products


def jobs_in_memory(sample: Sample, solver: str, control: Control) -> int:
    """How many jobs of this method fit in `cache_mb` at once. With 0, it does not apply."""
    suits = type(sample.kernel) in (Gaussian, Polynomial, Precomputed) and not sample.conditional
    unlimited = control.max_iter is None and control.time_limit is None
    most = _SPARSE_ROWS if is_sparse(sample.X) else MOST_POINTS
    if not (suits and unlimited and solver in ("auto", "engine") and len(sample) <= most):
        return 0
    return int(control.cache_mb * 2**20 / ((8 + BYTES_PER_ENTRY) * len(sample) ** 2))


class SharedMatrix:
    """The first of its users computes it, and the last frees it. In another process it starts empty."""

    def __init__(self, users: int = 1) -> None:
        self._users, self._lock = users, Lock()
        self.abandoned = Event()  # threads cannot be killed, so after Ctrl-C they are asked to stop
        self._found: tuple[GramBlocks, Dense, Singles | None] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedMatrix, ()

    def take(self, sample: Sample, *, compiled: bool) -> tuple[GramBlocks, Dense, Singles | None]:
        with self._lock:
            if self._found is None:
                gram = GramBlocks(sample.kernel, sample.X)
                K = gram.checked_matrix()
                self._found = gram, K, all_distances(K) if compiled and self._users > 1 else None
            found, self._users = self._found, self._users - 1
            if self._users <= 0:
                self._found = None
            return found


def solve_along(
    matrix: SharedMatrix,
    sample: Sample,
    signed_weights: Vector,
    prices: list[float],
    tol: float,
    *,
    compiled: bool,
) -> tuple[Batch, list[Verdict]]:
    """A row of the batch for each of the ascending prices. A point of weight 0 is only scored."""
    gram, K, distances = matrix.take(sample, compiled=compiled)
    solver, patience = (
        Solver(len(K), compiled=compiled, stop=matrix.abandoned),
        usual_patience(len(K)),
    )
    bounds = np.outer(prices, signed_weights)
    beta, batch = np.zeros(bounds.shape), Batch.empty(*bounds.shape)
    for at, price in enumerate(prices):
        if at == 0:
            converged = solver.solve(K, bounds[at], tol, patience, distances=distances)
        else:
            converged = solver.raise_penalty(price / prices[at - 1], bounds[at], tol, patience)
        beta[at] = solver.beta
        if not converged:  # a higher price would only be harder
            break
    batch.enter(slice(None), beta, bounds, *gram.scores(K, beta, gram.rounding))
    return batch, certify_batch(batch, tol)

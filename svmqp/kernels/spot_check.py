"""Sums from the compiled loops, checked against the kernel's plain formula.

The engine uses the same loops. If they were wrong, it would solve another problem, and a certificate that
trusted them would agree with it.
"""

from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import EPS, Indices, Matrix, Vector, row_blocks, seeded_rows
from svmqp.errors import SvmqpError

if TYPE_CHECKING:
    from svmqp.kernels.base import CompiledKernel

_SPOTS = 12
_SAFETY = 64  # times the estimated rounding error


def checked_sums(kernel: "CompiledKernel", X: Matrix, Z: Matrix, sources: Indices, weights: Vector) -> Matrix:
    """k(X, Z[sources]) @ weights and, in a second row, the same in absolute values."""
    m = X.shape[0]
    sums = kernel.tiles(X, Z).sums(sources, weights, np.arange(m), np.float64, sizes=True)
    # Loops go wrong at their ends, and under a narrow kernel only the sources have scores worth checking.
    spots = np.union1d(seeded_rows(m, _SPOTS), [0, m - 1, np.abs(sums[0]).argmax()])
    if Z is X and len(sources):
        spots = np.union1d(spots, sources[[0, -1]])
    points, (by_formula, allowed) = X[spots], np.zeros((2, len(spots)))
    for part in row_blocks(len(sources), X.shape[1] if isinstance(X, np.ndarray) else 64):
        vectors = Z[sources[part]]
        by_formula += kernel.matrix(points, vectors) @ weights[part]
        allowed += _SAFETY * EPS * kernel.worst_error(points, vectors) @ np.abs(weights[part])
    wrong = np.isfinite(by_formula) & ~(np.abs(sums[0, spots] - by_formula) <= allowed)
    if wrong.any():
        at = wrong.argmax()
        raise SvmqpError(
            f"The compiled code of {kernel!r} disagrees with its formula: point {spots[at]} has the score "
            f"{sums[0, spots[at]]:.17g} by one and {by_formula[at]:.17g} by the other. "
            "No answer is returned. Install svmqp and Numba again, and report this if it stays."
        )
    return sums

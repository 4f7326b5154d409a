"""Weighted sums of kernel values whose rounding error does not grow with the number of terms.

BLAS adds one term after another. On repeated points every addition then errs in the same direction, and
a thousand terms lose 30 ε.
"""

import numpy as np

from svmqp.data.arrays import Matrix

_RUN = 16


def product_in_runs(weights: Matrix, K: Matrix) -> Matrix:
    """weights @ K. BLAS sums runs of 16 terms, and those sums are added in pairs."""
    runs, rest = divmod(len(K), _RUN)
    if runs < 2:
        return weights @ K
    if runs > 2 * _RUN:  # which bounds the memory of the partial sums
        half = runs // 2 * _RUN
        return product_in_runs(weights[:, :half], K[:half]) + product_in_runs(weights[:, half:], K[half:])
    whole = runs * _RUN
    sums = weights[:, :whole].reshape(-1, runs, _RUN).swapaxes(0, 1) @ K[:whole].reshape(runs, _RUN, -1)
    if rest:
        sums[-1] += weights[:, whole:] @ K[whole:]
    while runs > 1:
        half, runs = runs // 2, runs - runs // 2
        np.add(sums[:half], sums[runs : runs + half], out=sums[:half])
    return sums[0]

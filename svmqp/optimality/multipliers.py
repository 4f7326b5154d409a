"""α from a classifier's w and b alone, for an answer that comes without multipliers."""

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector, dense

_MOST_ENTRIES = 20_000_000


def multipliers_from_primal(X: Matrix, y: Vector, price: Vector, w: Vector, b: float) -> Vector:
    """u_i inside the margin, 0 beyond it, and on it a bounded fit of w = Σ α_i y_i x_i and Σ α_i y_i = 0.

    How near counts as "on" depends on the answer's accuracy, which is unknown. So the band is widened step
    by step, and the α with the best dual value is kept.
    """
    from scipy.optimize import lsq_linear

    shortfall = 1 - y * (X @ w + b)
    length = np.sqrt(max(abs(X).max() ** 2, EPS))
    best, best_value, tried = np.zeros(len(y)), -np.inf, -1
    for band in 10.0 ** np.arange(-9, 0):
        on = np.flatnonzero(np.abs(shortfall) <= band)
        if len(on) == tried or len(on) * X.shape[1] > _MOST_ENTRIES:
            continue
        tried = len(on)
        alpha = np.where(shortfall > band, price, 0)
        if len(on):
            columns = np.vstack([dense(X[on]).T, np.full(len(on), length)]) * y[on]
            wanted = np.append(w - (y * alpha) @ X, -length * (y @ alpha))
            fit = lsq_linear(columns, wanted, bounds=(0, price[on]), method="bvls", max_iter=100)
            alpha[on] = fit.x
        combined, excess = (y * alpha) @ X, abs(y @ alpha)
        value = alpha.sum() - combined @ combined / 2 - excess * (1 + np.abs(X @ combined).max())
        if value > best_value:
            best, best_value = alpha, value
        if np.linalg.norm(combined - w) + length * excess <= 1e-6 * np.linalg.norm(w):
            break
    return best

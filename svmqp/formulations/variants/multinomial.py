"""Multinomial logistic regression: `logistic` for many classes, with a vector w_c and a bias b_c for each.

    minimise    ½ Σ ‖w_c‖² + Σ u_i (log Σ_c exp(f_c(x_i)) − f_y(x_i))

Here f_c(x) = ⟨w_c, x⟩ + b_c, and y is the class of x_i. The loss is −log P(y | x_i) in the model where
P(c | x) is proportional to exp(f_c(x)). The columns of W are the w_c.
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    d, k = X.shape[1], int(y.max()) + 1
    Y = np.eye(k)[y.astype(int)]
    W, b = cp.Variable((d, k), name="W"), cp.Variable(k, name="b")
    scores = X @ W + b[None, :]
    losses = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(Y, scores), axis=1)
    return Declaration(cp.Minimize(cp.sum_squares(W) / 2 + price @ losses), {})

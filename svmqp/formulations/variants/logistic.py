"""Logistic regression: `hinge` with a smooth loss.

    minimise    ½‖w‖² + Σ u_i log(1 + exp(−y_i (⟨w, x_i⟩ + b)))

The loss is −log P(y_i | x_i) in the model P(+1 | x) = 1/(1 + exp(−⟨w, x⟩ − b)), so it gives probabilities.
It is never 0, so every point is a support vector.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    losses = cp.logistic(-cp.multiply(y, X @ w + b))
    return Declaration(cp.Minimize(cp.sum_squares(w) / 2 + price @ losses), {})

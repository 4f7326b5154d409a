"""The dual of `soft_margin`.

    maximise    Σ α_i − ½‖Σ α_i y_i x_i‖²
    subject to  0 ≤ α ≤ u,  Σ y_i α_i = 0

w = Σ α_i y_i x_i. The multiplier of the equality is b, and that of α ≤ u is ξ.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    alpha = cp.Variable(len(y), name="alpha")
    objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2)
    constraints = {"nonnegative": alpha >= 0, "box": alpha <= price, "balance": y @ alpha == 0}
    return Declaration(objective, constraints)

"""Regression that ignores errors up to ε. The targets y_i are real numbers.

    minimise    ½‖w‖² + Σ u_i (ξ_i + ξ*_i)
    subject to  y_i − ⟨w, x_i⟩ − b ≤ ε + ξ_i,  ⟨w, x_i⟩ + b − y_i ≤ ε + ξ*_i,  ξ ≥ 0,  ξ* ≥ 0

The points within ε of the fitted function form the tube. ξ_i is the distance above it, and ξ*_i below.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector, epsilon: float) -> Declaration:
    m, d = X.shape
    w, b = cp.Variable(d, name="w"), cp.Variable(name="b")
    xi, xi_star = cp.Variable(m, name="xi"), cp.Variable(m, name="xi_star")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ (xi + xi_star))
    constraints = {
        "above": y - X @ w - b <= epsilon + xi,
        "below": X @ w + b - y <= epsilon + xi_star,
        "slack": xi >= 0,
        "slack_star": xi_star >= 0,
    }
    return Declaration(objective, constraints)

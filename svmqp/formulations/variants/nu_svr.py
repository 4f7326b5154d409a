"""`epsilon_svr` in which ε, half the width of the tube, is a variable.

    minimise    ½‖w‖² + Σ u_i (νε + ξ_i + ξ*_i)
    subject to  y_i − ⟨w, x_i⟩ − b ≤ ε + ξ_i,  ⟨w, x_i⟩ + b − y_i ≤ ε + ξ*_i,  ξ ≥ 0,  ξ* ≥ 0,  ε ≥ 0

If ε > 0, at most a fraction ν of the points lie outside the tube, and at least that many are support vectors.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector, nu: float) -> Declaration:
    m, d = X.shape
    w, b, epsilon = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(name="epsilon")
    xi, xi_star = cp.Variable(m, name="xi"), cp.Variable(m, name="xi_star")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ (nu * epsilon + xi + xi_star))
    constraints = {
        "above": y - X @ w - b <= epsilon + xi,
        "below": X @ w + b - y <= epsilon + xi_star,
        "slack": xi >= 0,
        "slack_star": xi_star >= 0,
        "width": epsilon >= 0,
    }
    return Declaration(objective, constraints)

"""`soft_margin` with b = 0, so the hyperplane passes through the origin.

    minimise    ½‖w‖² + Σ u_i ξ_i
    subject to  y_i ⟨w, x_i⟩ ≥ 1 − ξ_i,  ξ ≥ 0

Without b, the dual has no equality.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    m, d = X.shape
    w, xi = cp.Variable(d, name="w"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ xi)
    constraints = {"margin": cp.multiply(y, X @ w) >= 1 - xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

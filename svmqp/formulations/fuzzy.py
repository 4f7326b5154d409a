"""`soft_margin` in which the penalty u_i of each point is multiplied by its membership μ_i in (0, 1].

    minimise    ½‖w‖² + Σ μ_i u_i ξ_i
    subject to  y_i (⟨w, x_i⟩ + b) ≥ 1 − ξ_i,  ξ ≥ 0

By default μ_i falls from 1 at the mean of its class to about 0.001 at the farthest point of that class.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector, membership: Vector) -> Declaration:
    m, d = X.shape
    w, b, xi = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + (membership * price) @ xi)
    constraints = {"margin": cp.multiply(y, X @ w + b) >= 1 - xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

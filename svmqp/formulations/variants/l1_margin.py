"""`soft_margin` with the 1-norm of w, which sets some of its coordinates to 0.

    minimise    ‖w‖₁ + Σ u_i ξ_i
    subject to  y_i (⟨w, x_i⟩ + b) ≥ 1 − ξ_i,  ξ ≥ 0

It is a linear program. ‖w‖₁ depends on the coordinates, so there is no kernel form.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    m, d = X.shape
    w, b, xi = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.norm1(w) + price @ xi)
    constraints = {"margin": cp.multiply(y, X @ w + b) >= 1 - xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

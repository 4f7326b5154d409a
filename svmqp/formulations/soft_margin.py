"""The margin with slack: point i may violate it by ξ_i, which adds u_i ξ_i to the objective.

    minimise    ½‖w‖² + Σ u_i ξ_i
    subject to  y_i (⟨w, x_i⟩ + b) ≥ 1 − ξ_i,  ξ ≥ 0

The penalty u_i is C/m by default, and C under reduction="sum".
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    m, d = X.shape
    w, b, xi = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ xi)
    constraints = {"margin": cp.multiply(y, X @ w + b) >= 1 - xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

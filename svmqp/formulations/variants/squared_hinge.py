"""`soft_margin` with each slack squared.

    minimise    ½‖w‖² + Σ u_i ξ_i²
    subject to  y_i (⟨w, x_i⟩ + b) ≥ 1 − ξ_i

ξ ≥ 0 is not needed: a negative slack increases the objective and makes its constraint harder to meet.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    m, d = X.shape
    w, b, xi = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ cp.square(xi))
    constraints = {"margin": cp.multiply(y, X @ w + b) >= 1 - xi}
    return Declaration(objective, constraints)

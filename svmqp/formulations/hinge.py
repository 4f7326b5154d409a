"""`soft_margin` with each slack replaced by its best value, which leaves no constraint.

    minimise    ½‖w‖² + Σ u_i [1 − y_i (⟨w, x_i⟩ + b)]₊

It has no multipliers, so its α is recovered from w and b.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ cp.pos(1 - cp.multiply(y, X @ w + b)))
    constraints: dict[str, cp.Constraint] = {}
    return Declaration(objective, constraints)

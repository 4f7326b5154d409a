"""The hyperplane that separates the two classes with the largest margin.

    minimise    ½‖w‖²
    subject to  y_i (⟨w, x_i⟩ + b) ≥ 1

The margin, between the scores −1 and +1, is 2/‖w‖ wide. If the classes are not separable, no (w, b) is
feasible.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector) -> Declaration:
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    objective = cp.Minimize(cp.sum_squares(w) / 2)
    constraints = {"margin": cp.multiply(y, X @ w + b) >= 1}
    return Declaration(objective, constraints)

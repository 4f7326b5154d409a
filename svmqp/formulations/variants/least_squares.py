"""The least-squares SVM: `squared_hinge` with equalities.

    minimise    ½‖w‖² + Σ u_i ξ_i²
    subject to  y_i (⟨w, x_i⟩ + b) = 1 − ξ_i

It is ridge regression on the labels ±1, so almost every point is a support vector.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    m, d = X.shape
    w, b, xi = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ cp.square(xi))
    constraints = {"margin": cp.multiply(y, X @ w + b) == 1 - xi}
    return Declaration(objective, constraints)

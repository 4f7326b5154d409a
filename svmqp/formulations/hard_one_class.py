"""The hyperplane that keeps every point farthest from the origin.

    minimise    ½‖w‖² − ρ
    subject to  ⟨w, x_i⟩ ≥ ρ

w is the point of the convex hull that is nearest to the origin.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix) -> Declaration:
    w, rho = cp.Variable(X.shape[1], name="w"), cp.Variable(name="rho")
    objective = cp.Minimize(cp.sum_squares(w) / 2 - rho)
    constraints = {"margin": X @ w >= rho}
    return Declaration(objective, constraints)

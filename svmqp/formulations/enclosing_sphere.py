"""The smallest sphere that holds every point, with t = R².

    minimise    t
    subject to  ‖x_i − c‖² ≤ t

Written with R² in place of t, the constraint is not convex.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix) -> Declaration:
    c, t = cp.Variable(X.shape[1], name="c"), cp.Variable(name="t")
    objective = cp.Minimize(t)
    constraints = {"inside": cp.sum_squares(X - c[None, :], axis=1) <= t}
    return Declaration(objective, constraints)

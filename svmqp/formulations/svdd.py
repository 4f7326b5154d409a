"""Support vector data description: a sphere that may leave point i outside, with the penalty u_i. t = R².

    minimise    t + Σ u_i ξ_i
    subject to  ‖x_i − c‖² ≤ t + ξ_i,  ξ ≥ 0,  t ≥ 0

If Σ u_i < 1 the sphere shrinks to the weighted mean; without t ≥ 0 the problem would then be unbounded.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, price: Vector) -> Declaration:
    m, d = X.shape
    c, t, xi = cp.Variable(d, name="c"), cp.Variable(name="t"), cp.Variable(m, name="xi")
    objective = cp.Minimize(t + price @ xi)
    constraints = {
        "inside": cp.sum_squares(X - c[None, :], axis=1) <= t + xi,
        "slack": xi >= 0,
        "radius": t >= 0,
    }
    return Declaration(objective, constraints)

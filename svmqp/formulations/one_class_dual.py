"""The dual of `one_class`.

    maximise    −½ αᵀKα
    subject to  0 ≤ α ≤ u,  Σ α_i = 1

w = Σ α_i x_i. The multiplier of the equality is −ρ.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(K: Matrix, price: Vector) -> Declaration:
    alpha = cp.Variable(len(K), name="alpha")
    objective = cp.Maximize(-cp.quad_form(alpha, cp.psd_wrap(K)) / 2)
    constraints = {"nonnegative": alpha >= 0, "box": alpha <= price, "total": cp.sum(alpha) == 1}
    return Declaration(objective, constraints)

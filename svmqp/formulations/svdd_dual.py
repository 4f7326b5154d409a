"""The dual of `svdd`, for Σ u_i ≥ 1.

    maximise    Σ α_i K_ii − αᵀKα
    subject to  0 ≤ α ≤ u,  Σ α_i = 1

c = Σ α_i x_i. The multiplier of the equality is R² − ‖c‖².
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(K: Matrix, price: Vector) -> Declaration:
    alpha = cp.Variable(len(K), name="alpha")
    objective = cp.Maximize(np.diag(K) @ alpha - cp.quad_form(alpha, cp.psd_wrap(K)))
    constraints = {"nonnegative": alpha >= 0, "box": alpha <= price, "total": cp.sum(alpha) == 1}
    return Declaration(objective, constraints)

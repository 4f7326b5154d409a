"""The dual of `enclosing_sphere`.

    maximise    Σ α_i K_ii − αᵀKα
    subject to  α ≥ 0,  Σ α_i = 1

c = Σ α_i x_i, and the value is R².
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix
from svmqp.formulations.declaration import Declaration


def declare(K: Matrix) -> Declaration:
    alpha = cp.Variable(len(K), name="alpha")
    objective = cp.Maximize(np.diag(K) @ alpha - cp.quad_form(alpha, cp.psd_wrap(K)))
    constraints = {"nonnegative": alpha >= 0, "total": cp.sum(alpha) == 1}
    return Declaration(objective, constraints)

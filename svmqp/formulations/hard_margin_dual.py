"""The dual of `hard_margin`, with G_ij = y_i y_j K_ij.

    maximise    Σ α_i − ½ αᵀGα
    subject to  α ≥ 0,  Σ y_i α_i = 0

If the classes are not separable, it is unbounded.
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(K: Matrix, y: Vector) -> Declaration:
    alpha = cp.Variable(len(y), name="alpha")
    G = np.outer(y, y) * K
    objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(G)) / 2)
    constraints = {"nonnegative": alpha >= 0, "balance": y @ alpha == 0}
    return Declaration(objective, constraints)

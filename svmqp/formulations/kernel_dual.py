"""The dual written in inner products alone, with G_ij = y_i y_j k(x_i, x_j).

    maximise    Σ α_i − ½ αᵀGα
    subject to  0 ≤ α ≤ u,  Σ y_i α_i = 0

f(x) = Σ α_i y_i k(x_i, x) + b. svmqp has checked that K is semidefinite. psd_wrap tells CVXPY so, because
its own test refuses most singular matrices.
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(K: Matrix, y: Vector, price: Vector) -> Declaration:
    alpha = cp.Variable(len(y), name="alpha")
    G = np.outer(y, y) * K
    objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(G)) / 2)
    constraints = {"nonnegative": alpha >= 0, "box": alpha <= price, "balance": y @ alpha == 0}
    return Declaration(objective, constraints)

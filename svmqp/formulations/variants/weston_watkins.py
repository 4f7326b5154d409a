"""Weston and Watkins's SVM for many classes: `crammer_singer` with a slack for each point and class.

    minimise    ½ Σ ‖w_c‖² + Σ u_i ξ_ic
    subject to  ⟨w_y, x_i⟩ − ⟨w_c, x_i⟩ ≥ Δ_ic − ξ_ic,  ξ_ic ≥ 0

Here y is the class of x_i, and Δ_ic is 0 if c = y and 1 otherwise. A point pays for every rival that is
too near. The columns of W are the w_c, and there are no biases.
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    (m, d), k = X.shape, int(y.max()) + 1
    Y = np.eye(k)[y.astype(int)]
    W, xi = cp.Variable((d, k), name="W"), cp.Variable((m, k), name="xi")
    own = cp.sum(cp.multiply(Y, X @ W), axis=1, keepdims=True)
    objective = cp.Minimize(cp.sum_squares(W) / 2 + cp.sum(price @ xi))
    constraints = {"margin": own - X @ W >= 1 - Y - xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

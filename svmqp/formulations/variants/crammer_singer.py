"""Crammer and Singer's SVM for many classes: a vector w_c for each class c, and one slack for each point.

    minimise    ½ Σ ‖w_c‖² + Σ u_i ξ_i
    subject to  ⟨w_y, x_i⟩ − ⟨w_c, x_i⟩ ≥ Δ_ic − ξ_i

Here y is the class of x_i, and Δ_ic is 0 if c = y and 1 otherwise. So c = y gives ξ_i ≥ 0, and a point pays
only for its strongest rival. The columns of W are the w_c.
"""

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector) -> Declaration:
    (m, d), k = X.shape, int(y.max()) + 1
    Y = np.eye(k)[y.astype(int)]
    W, xi = cp.Variable((d, k), name="W"), cp.Variable(m, name="xi")
    own = cp.sum(cp.multiply(Y, X @ W), axis=1, keepdims=True)
    objective = cp.Minimize(cp.sum_squares(W) / 2 + price @ xi)
    constraints = {"margin": own - X @ W >= 1 - Y - xi[:, None]}
    return Declaration(objective, constraints)

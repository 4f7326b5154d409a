"""The one-class SVM: `hard_one_class` with slack, and the penalty u_i = 1/(νm).

    minimise    ½‖w‖² + Σ u_i ξ_i − ρ
    subject to  ⟨w, x_i⟩ ≥ ρ − ξ_i,  ξ ≥ 0

At most a fraction ν of the points are left outside, and at least that many are support vectors.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, price: Vector) -> Declaration:
    m, d = X.shape
    w, rho, xi = cp.Variable(d, name="w"), cp.Variable(name="rho"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ xi - rho)
    constraints = {"margin": X @ w >= rho - xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

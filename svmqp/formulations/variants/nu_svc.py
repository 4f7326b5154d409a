"""The ν-SVM, in which the margin ρ is a variable. The penalty is u_i = 1/m.

    minimise    ½‖w‖² − νρ + Σ u_i ξ_i
    subject to  y_i (⟨w, x_i⟩ + b) ≥ ρ − ξ_i,  ξ ≥ 0,  ρ ≥ 0

If ρ > 0, at most a fraction ν of the points have ξ_i > 0, and at least that many are support vectors. The
problem is unbounded once ν is over twice the share of the smaller class.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector, nu: float) -> Declaration:
    m, d = X.shape
    w, b = cp.Variable(d, name="w"), cp.Variable(name="b")
    rho, xi = cp.Variable(name="rho"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 - nu * rho + price @ xi)
    constraints = {"margin": cp.multiply(y, X @ w + b) >= rho - xi, "slack": xi >= 0, "width": rho >= 0}
    return Declaration(objective, constraints)

"""The enclosing sphere as a quadratic program, after Elzinga and Hearn.

    minimise    ½‖w‖² − ρ
    subject to  ⟨w, x_i⟩ ≥ ρ + ½‖x_i‖²

The centre is w, R² = ‖w‖² − 2ρ, and the value is R²/2. Some courses call this form SVDD; here `svdd` is the
form with slack.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, squared_norms: Vector) -> Declaration:
    w, rho = cp.Variable(X.shape[1], name="w"), cp.Variable(name="rho")
    objective = cp.Minimize(cp.sum_squares(w) / 2 - rho)
    constraints = {"inside": X @ w >= rho + squared_norms / 2}
    return Declaration(objective, constraints)

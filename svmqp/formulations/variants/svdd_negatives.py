"""A sphere that holds the points with y_i = +1 and leaves out those with y_i = −1.

    minimise    ‖c‖² + ρ + Σ u_i ξ_i
    subject to  y_i (‖x_i‖² − 2⟨c, x_i⟩ − ρ) ≤ ξ_i,  ξ ≥ 0

The radius is given by R² = ρ + ‖c‖², so the constraint says y_i (‖x_i − c‖² − R²) ≤ ξ_i. Written with R², it
would not be convex where y_i = −1.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector, price: Vector, squared_norms: Vector) -> Declaration:
    m, d = X.shape
    c, rho, xi = cp.Variable(d, name="c"), cp.Variable(name="rho"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(c) + rho + price @ xi)
    constraints = {"inside": cp.multiply(y, squared_norms - 2 * (X @ c) - rho) <= xi, "slack": xi >= 0}
    return Declaration(objective, constraints)

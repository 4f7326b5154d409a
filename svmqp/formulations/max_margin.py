"""The margin maximised directly, before it is rewritten as a quadratic program.

    maximise    2δ
    subject to  y_i (⟨w, x_i⟩ + b) ≥ δ,  ‖w‖ ≤ 1

Dividing w and b by δ gives `hard_margin`, and a solution reports them in that scale.
"""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def declare(X: Matrix, y: Vector) -> Declaration:
    w, b, delta = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(name="delta")
    objective = cp.Maximize(2 * delta)
    constraints = {"margin": cp.multiply(y, X @ w + b) >= delta, "norm": cp.norm(w) <= 1}
    return Declaration(objective, constraints)

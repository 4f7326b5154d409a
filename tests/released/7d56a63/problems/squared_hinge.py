"""The SVM with squared slack. Check it with `svmqp check problems/squared_hinge.py`.

    primal  minimise  ½‖w‖² + C Σ ξ_i²                          subject to  y_i (⟨w, x_i⟩ + b) ≥ 1 − ξ_i
    dual    maximise  Σ α_i − ½‖Σ α_i y_i x_i‖² − Σ α_i²/(4C)   subject to  α ≥ 0,  Σ y_i α_i = 0

Stationarity gives w = Σ α_i y_i x_i and ξ = α/(2C). α has no upper bound, and every point with α_i > 0 meets
its constraint exactly, which gives b.
"""

import cvxpy as cp
import numpy as np

task = "classification"
params = {"C": [2, 0.25, 20]}


def primal(X, y, C):
    m, d = X.shape
    w, b, xi = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum_squares(xi))
    return cp.Problem(objective, [cp.multiply(y, X @ w + b) >= 1 - xi])


def dual(X, y, C):
    alpha = cp.Variable(len(y), name="alpha")
    w = X.T @ cp.multiply(y, alpha)
    objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(w) / 2 - cp.sum_squares(alpha) / (4 * C))
    return cp.Problem(objective, [alpha >= 0, y @ alpha == 0])


def recover(X, y, alpha, C):
    w, xi = X.T @ (y * alpha), alpha / (2 * C)
    offsets = (y * (1 - xi) - X @ w)[alpha > 0]
    return {"w": w, "xi": xi, "b": np.mean(offsets) if offsets.size else None}

"""Regression that ignores errors up to ε. Check it with `svmqp check problems/epsilon_regression.py`.

    primal  minimise    ½‖w‖² + C Σ (ξ_i + ξ*_i)
            subject to  −ε − ξ*_i ≤ y_i − ⟨w, x_i⟩ − b ≤ ε + ξ_i,  ξ ≥ 0,  ξ* ≥ 0
    dual    maximise    Σ y_i (α_i − α*_i) − ε Σ (α_i + α*_i) − ½‖Σ (α_i − α*_i) x_i‖²
            subject to  0 ≤ α ≤ C,  0 ≤ α* ≤ C,  Σ (α_i − α*_i) = 0

w = Σ (α_i − α*_i) x_i. A point with 0 < α_i < C is on the upper edge of the tube, and one with 0 < α*_i < C
on the lower edge. Either gives b; with neither, the rule gives none.
"""

import cvxpy as cp
import numpy as np

task = "regression"
params = {"C": [2, 0.25], "epsilon": [0.5, 0.1]}


def primal(X, y, C, epsilon):
    m, d = X.shape
    w, b = cp.Variable(d, name="w"), cp.Variable(name="b")
    xi, xi_star = cp.Variable(m, name="xi"), cp.Variable(m, name="xi_star")
    error = y - X @ w - b
    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi + xi_star))
    return cp.Problem(objective, [error <= epsilon + xi, -error <= epsilon + xi_star, xi >= 0, xi_star >= 0])


def dual(X, y, C, epsilon):
    alpha, alpha_star = cp.Variable(len(y), name="alpha"), cp.Variable(len(y), name="alpha_star")
    net = alpha - alpha_star
    objective = cp.Maximize(y @ net - epsilon * cp.sum(alpha + alpha_star) - cp.sum_squares(X.T @ net) / 2)
    return cp.Problem(objective, [alpha >= 0, alpha <= C, alpha_star >= 0, alpha_star <= C, cp.sum(net) == 0])


def recover(X, y, alpha, alpha_star, C, epsilon):
    w = X.T @ (alpha - alpha_star)
    upper, lower = (alpha > 0) & (alpha < C), (alpha_star > 0) & (alpha_star < C)
    offsets = np.concatenate([(y - X @ w - epsilon)[upper], (y - X @ w + epsilon)[lower]])
    return {"w": w, "b": offsets.mean() if offsets.size else None}

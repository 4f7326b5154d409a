"""The ν-SVM, in which the margin ρ is a variable. Check it with `svmqp check problems/nu_svm.py`.

    primal  minimise  ½‖w‖² − νρ + Σ ξ_i/m   subject to  y_i (⟨w, x_i⟩ + b) ≥ ρ − ξ_i,  ξ ≥ 0,  ρ ≥ 0
    dual    maximise  −½‖Σ α_i y_i x_i‖²     subject to  0 ≤ α ≤ 1/m,  Σ y_i α_i = 0,  Σ α_i ≥ ν

w = Σ α_i y_i x_i. Once ν is over twice the smaller class's share of the points, the dual is infeasible and
the primal is unbounded.
"""

import cvxpy as cp

task = "classification"
params = {"nu": [0.6, 0.2, 0.8]}


def primal(X, y, nu):
    m, d = X.shape
    w, b = cp.Variable(d, name="w"), cp.Variable(name="b")
    rho, xi = cp.Variable(name="rho"), cp.Variable(m, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 - nu * rho + cp.sum(xi) / m)
    return cp.Problem(objective, [cp.multiply(y, X @ w + b) >= rho - xi, xi >= 0, rho >= 0])


def dual(X, y, nu):
    m = len(y)
    alpha = cp.Variable(m, name="alpha")
    objective = cp.Maximize(-cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2)
    return cp.Problem(objective, [alpha >= 0, alpha <= 1 / m, y @ alpha == 0, cp.sum(alpha) >= nu])


def recover(X, y, alpha):
    return {"w": X.T @ (y * alpha)}

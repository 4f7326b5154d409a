"""Primals that no table in svmqp knows, written as their users would write them."""

import math

import cvxpy as cp
import numpy as np

PRIMALS = {}


def primal(task="classification", fits=True, **params):
    """`fits` says whether the dual has the engine's shape."""

    def register(function):
        PRIMALS[function.__name__] = (function, task, params, fits)
        return function

    return register


def variables(X):
    m, d = X.shape
    return cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(m, name="xi")


def margins(X, y, w, b):
    return cp.multiply(y, X @ w + b)


def minimise(cost, *constraints):
    return cp.Problem(cp.Minimize(cost), list(constraints))


@primal(C=2.0, tau=0.3)
def pinball(X, y, C, tau):
    w, b, _ = variables(X)
    short = 1 - margins(X, y, w, b)
    return minimise(0.5 * cp.sum_squares(w) + C * cp.sum(cp.maximum(short, -tau * short)))


@primal(C=2.0, tau=0.3)
def pinball_with_slack(X, y, C, tau):
    w, b, xi = variables(X)
    f = margins(X, y, w, b)
    return minimise(cp.norm(w) ** 2 / 2 + C * cp.mean(xi), f >= 1 - xi, f <= 1 + xi / tau)


@primal(C_pos=2.0, C_neg=0.5)
def class_prices(X, y, C_pos, C_neg):
    w, b, xi = variables(X)
    price = C_pos * (1 + y) / 2 + C_neg * (1 - y) / 2
    return minimise(cp.sum_squares(w) / 2 + price @ xi, margins(X, y, w, b) >= 1 - xi, xi >= 0)


@primal(C_pos=2.0, C_neg=0.5)
def class_prices_squared(X, y, C_pos, C_neg):
    w, b, xi = variables(X)
    cost = C_pos * cp.sum_squares(xi[y == 1]) + C_neg * cp.sum_squares(xi[y == -1])
    return minimise(cp.sum_squares(w) / 2 + cost, margins(X, y, w, b) >= 1 - xi, xi >= 0)


@primal(C=2.0)
def balanced(X, y, C):
    w, b, _ = variables(X)
    price = np.where(y > 0, C / np.sum(y > 0), C / np.sum(y < 0))
    return minimise(cp.sum_squares(w) / 2 + price @ cp.pos(1 - margins(X, y, w, b)))


@primal(C=2.0)
def one_slack_for_each_class(X, y, C):
    A, B = X[y == 1], X[y == -1]
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    xi_pos, xi_neg = cp.Variable(len(A), nonneg=True), cp.Variable(len(B), nonneg=True)
    cost = cp.sum_squares(w) / 2 + C * (cp.sum(xi_pos) / len(A) + cp.sum(xi_neg) / len(B))
    return minimise(cost, A @ w + b >= 1 - xi_pos, B @ w + b <= -1 + xi_neg)


@primal(C=2.0, weights=np.array([0.5, 2.0]))
def weighted(X, y, C, weights):
    w, b, _ = variables(X)
    loss = cp.multiply(weights, cp.pos(1 - margins(X, y, w, b)))
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(loss) / weights.sum())


@primal(C=2.0)
def own_weights(X, y, C):
    w, b, xi = variables(X)
    weights = np.exp(-np.abs(X[:, :].sum(axis=1)) / 4)
    return minimise(cp.sum_squares(w) / 2 + C * weights @ xi, margins(X, y, w, b) >= 1 - xi, xi >= 0)


@primal(C=2.0, delta=0.5)
def huber_split(X, y, C, delta):
    w, b, xi = variables(X)
    p = cp.Variable(len(y), name="p")
    cost = cp.sum_squares(w) / 2 + C * (cp.sum_squares(p) / (2 * delta) + cp.sum(xi))
    return minimise(cost, margins(X, y, w, b) >= 1 - p - xi, xi >= 0, p >= 0)


@primal("regression", C=2.0, delta=0.5)
def huber_regression(X, y, C, delta):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(cp.huber(y - X @ w - b, delta)))


@primal(fits=False, l1=0.4, l2=0.7)
def elastic_net(X, y, l1, l2):
    w, b, _ = variables(X)
    return minimise(l1 * cp.norm1(w) + l2 / 2 * cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(X, y, w, b))))


@primal(nu=2.0)
def proximal(X, y, nu):
    w, gamma = cp.Variable(X.shape[1], name="w"), cp.Variable(name="gamma")
    error = np.ones(len(y)) - np.diag(y) @ (X @ w - gamma)
    return minimise(nu / 2 * cp.sum_squares(error) + cp.sum_squares(cp.hstack([w, gamma])) / 2)


@primal(C=2.0)
def lagrangian_svm(X, y, C):
    w, b, xi = variables(X)
    return minimise((w @ w + b**2) / 2 + C / 2 * cp.sum_squares(xi), (y[:, None] * X) @ w + y * b + xi >= 1)


@primal(fits=False, C=2.0)
def infinity_norm(X, y, C):
    w, b, xi = variables(X)
    return minimise(cp.norm(w, "inf") + C * cp.sum(xi), margins(X, y, w, b) >= 1 - xi, xi >= 0)


@primal(fits=False, C=2.0)
def largest_slack(X, y, C):
    w, b, xi = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.norm_inf(xi), margins(X, y, w, b) >= 1 - xi, xi >= 0)


@primal(C=2.0)
def worst_margin(X, y, C):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.max(1 - margins(X, y, w, b)))


@primal(fits=False, C=2.0)
def nonnegative(X, y, C):
    w, b, xi = cp.Variable(X.shape[1], nonneg=True), cp.Variable(), cp.Variable(len(y), nonneg=True)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(xi), margins(X, y, w, b) >= 1 - xi)


@primal(fits=False, C=2.0)
def linear_program(X, y, C):
    w, b, xi = variables(X)
    s = cp.Variable(X.shape[1], name="s")
    return minimise(cp.sum(s) + C * cp.sum(xi), margins(X, y, w, b) >= 1 - xi, xi >= 0, w <= s, -s <= w)


@primal(fits=False, r=1.5)
def norm_bound(X, y, r):
    w, b, _ = variables(X)
    return minimise(cp.mean(cp.pos(1 - margins(X, y, w, b))), cp.norm(w) <= r)


@primal(fits=False, r=1.5)
def squared_norm_bound(X, y, r):
    w, b, _ = variables(X)
    return minimise(cp.mean(cp.pos(1 - margins(X, y, w, b))), cp.sum_squares(w) <= r**2)


@primal(fits=False, C=2.0, delta=0.1)
def robust(X, y, C, delta):
    w, b, xi = variables(X)
    margin = margins(X, y, w, b) >= 1 - xi + delta * cp.norm(w)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(xi), margin, xi >= 0)


@primal(fits=False, C=2.0)
def margin_with_rho(X, y, C):
    w, b, xi = variables(X)
    rho = cp.Variable(name="rho")
    value = rho - cp.sum_squares(w) / 2 - cp.square(b) / 2 - C * cp.sum_squares(xi)
    return cp.Problem(cp.Maximize(value), [margins(X, y, w, b) >= rho - xi])


@primal(C=2.0, gain=0.2)
def mean_margin(X, y, C, gain):
    w, b, _ = variables(X)
    f = margins(X, y, w, b)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - f)) - gain * cp.mean(f))


@primal(C=2.0)
def loops(X, y, C):
    m, d = X.shape
    w, b, xi = cp.Variable(d), cp.Variable(), cp.Variable(m)
    constraints = []
    for i in range(m):
        constraints += [y[i] * (X[i] @ w + b) >= 1 - xi[i], xi[i] >= 0]
    return minimise(sum(w[k] ** 2 for k in range(d)) / 2 + C * sum(xi[i] for i in range(m)), *constraints)


@primal(C=2.0)
def columns(X, y, C):
    X, y = np.asarray(X, dtype=float), np.asarray(y).reshape(-1, 1)
    w, b = cp.Variable((X.shape[1], 1)), cp.Variable(1)
    loss = cp.sum_squares(math.sqrt(C) * cp.pos(1 - cp.multiply(y, X @ w + b)))
    return minimise(0.7 * cp.quad_form(w, np.eye(X.shape[1])) + loss / X.shape[0])


@primal("regression", C=2.0, epsilon=0.3)
def squared_tube(X, y, C, epsilon):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum_squares(cp.pos(cp.abs(y - X @ w - b) - epsilon)))


@primal("regression", C=2.0, epsilon=0.3)
def tube_with_one_slack(X, y, C, epsilon):
    w, b, xi = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(xi), cp.abs(X @ w + b - y) <= epsilon + xi, xi >= 0)


@primal("regression", C=2.0, tau=0.8)
def quantile(X, y, C, tau):
    w, b, _ = variables(X)
    error = y - X @ w - b
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(cp.maximum(tau * error, (tau - 1) * error)))


@primal("regression", C=2.0, tau=0.8)
def quantile_with_two_slacks(X, y, C, tau):
    w, b, xi = variables(X)
    eta = cp.Variable(len(y), name="eta")
    cost = cp.sum_squares(w) / 2 + C * cp.sum(tau * xi + (1 - tau) * eta)
    return minimise(cost, y - X @ w - b == xi - eta, xi >= 0, eta >= 0)


@primal("regression", C=2.0, tau=0.8)
def quantile_with_pos(X, y, C, tau):
    w, b, _ = variables(X)
    error = y - X @ w - b
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(tau * cp.pos(error) + (1 - tau) * cp.neg(error)))


@primal("regression", lam=0.5)
def ridge(X, y, lam):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(y - X @ w - b) / len(y) + lam * cp.sum_squares(w))


@primal("regression", fits=False, lam=0.5)
def lasso(X, y, lam):
    w = cp.Variable(X.shape[1], name="w")
    return minimise(cp.sum_squares(X @ w - y) / 2 + lam * cp.sum(cp.abs(w)))


@primal("regression", C=2.0)
def absolute_deviations(X, y, C):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.norm1(y - X @ w - b))


@primal("regression", fits=False, C=2.0)
def root_of_squares(X, y, C):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.norm2(y - X @ w - b))


@primal("unlabelled", C=2.0)
def squared_sphere(X, y, C):
    c, t, xi = cp.Variable(X.shape[1], name="c"), cp.Variable(name="t"), cp.Variable(len(X), name="xi")
    return minimise(t + C * cp.sum_squares(xi), cp.sum(cp.square(X - c[None, :]), axis=1) <= t + xi)


@primal("unlabelled", nu=0.4)
def sphere_with_pos(X, y, nu):
    c, t = cp.Variable(X.shape[1], name="c"), cp.Variable(name="t", nonneg=True)
    distances = cp.norm(X - cp.reshape(c, (1, X.shape[1]), order="C"), axis=1) ** 2
    return minimise(t + cp.sum(cp.pos(distances - t)) / (nu * len(X)))


@primal("unlabelled")
def sphere_in_a_loop(X, y):
    c, t = cp.Variable(X.shape[1]), cp.Variable()
    return minimise(t, *(cp.sum_squares(x - c) <= t for x in X))


@primal("unlabelled", fits=False)
def sphere_by_its_radius(X, y):
    c, R = cp.Variable(X.shape[1], name="c"), cp.Variable(name="R")
    return minimise(R, cp.norm(X - c[None, :], axis=1) <= R)


@primal(C=2.0)
def huberised_hinge(X, y, C):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(cp.huber(cp.pos(1 - margins(X, y, w, b)), 1)))


@primal(C=2.0)
def one_loss_for_each_class(X, y, C):
    w, b, _ = variables(X)
    losses = cp.sum_squares(cp.pos(1 - X[y > 0] @ w - b)), cp.sum_squares(cp.pos(1 + X[y < 0] @ w + b))
    return minimise(cp.sum_squares(w) / 2 + C * losses[0] + losses[1])


@primal("regression", C=2.0, tau=0.8)
def quantile_with_abs(X, y, C, tau):
    w, b, _ = variables(X)
    error = y - X @ w - b
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(cp.abs(error) / 2 + (tau - 0.5) * error))


@primal("unlabelled", C=2.0, lam=0.3)
def shrunk_sphere(X, y, C, lam):
    c, t = cp.Variable(X.shape[1]), cp.Variable(nonneg=True)
    distances = cp.hstack([cp.sum_squares(x - c) for x in X])
    return minimise(t + lam * cp.sum_squares(c) + C * cp.sum(cp.pos(distances - t)))

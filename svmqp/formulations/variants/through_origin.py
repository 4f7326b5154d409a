"""The problems of `LinearSVC` and `LinearSVR`. They have no b: a constant column of X stands for it."""

import cvxpy as cp

from svmqp.data.arrays import Matrix, Vector
from svmqp.formulations.declaration import Declaration


def squared_hinge(X: Matrix, y: Vector, price: Vector) -> Declaration:
    w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + price @ cp.square(xi))
    return Declaration(objective, {"margin": cp.multiply(y, X @ w) >= 1 - xi})


def l1_squared_hinge(X: Matrix, y: Vector, price: Vector) -> Declaration:
    w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="xi")
    objective = cp.Minimize(cp.norm1(w) + price @ cp.square(xi))
    return Declaration(objective, {"margin": cp.multiply(y, X @ w) >= 1 - xi})


def epsilon_insensitive(X: Matrix, y: Vector, price: Vector, epsilon: float) -> Declaration:
    w = cp.Variable(X.shape[1], name="w")
    xi = cp.pos(cp.abs(y - X @ w) - epsilon)
    return Declaration(cp.Minimize(cp.sum_squares(w) / 2 + price @ xi), {})


def squared_epsilon_insensitive(X: Matrix, y: Vector, price: Vector, epsilon: float) -> Declaration:
    w = cp.Variable(X.shape[1], name="w")
    xi = cp.pos(cp.abs(y - X @ w) - epsilon)
    return Declaration(cp.Minimize(cp.sum_squares(w) / 2 + price @ cp.square(xi)), {})

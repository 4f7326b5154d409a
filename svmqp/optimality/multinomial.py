"""The loss of multinomial logistic regression, and its free offsets: one for each class.

A point's shortfalls z_c against its rival classes cost u log(1 + Σ exp z_c). The offsets give the dual an
equality for each class: the multipliers of its own points sum to those in which it is the rival.
"""

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.kernels.space import ClassSpace
from svmqp.optimality.losses import expit

_MOST_STEPS = 40


def softmax(shortfalls: Matrix) -> tuple[Vector, Matrix, Vector]:
    """From a row for each point: log(1 + Σ exp z), and the probabilities of the rivals and of its class."""
    top = shortfalls.max(axis=1, keepdims=True)
    terms = np.exp(shortfalls - top)
    total = terms.sum(axis=1, keepdims=True)
    odds = top + np.log(total)
    return np.logaddexp(0, odds[:, 0]), terms * (expit(odds) / total), expit(-odds[:, 0])


def excesses(space: ClassSpace, alpha: Vector) -> Vector:
    """By how much α misses each class's equality."""
    return space.by_class(alpha).sum(axis=1)


def balanced(space: ClassSpace, alpha: Vector) -> Vector:
    """α times exp(t_rival − t_own), with a t that meets the equalities. If none is found, 0 meets them."""
    for _ in range(_MOST_STEPS):
        excess = excesses(space, alpha)
        if np.abs(excess).max() <= 8 * EPS * alpha.sum():
            return alpha
        flows = np.bincount(space.classes * space.ahead + space.behind, alpha, space.classes**2)
        flows = flows.reshape(space.classes, -1)
        t = np.linalg.lstsq(_laplacian(flows + flows.T), excess, rcond=4 * EPS)[0]
        t /= max(np.ptp(t) / 2, 1)
        alpha = alpha * np.exp(t[:, None] - t)[space.behind, space.ahead]
    return np.zeros(len(alpha))


def best_offsets(space: ClassSpace, shortfalls: Vector, penalty: Vector) -> Vector:
    """The offsets, with sum 0, at which the loss is least. `shortfalls` are without offsets."""
    from scipy.optimize import minimize

    k = space.classes
    own, penalty = space.ahead[:: k - 1], penalty[:: k - 1]
    is_rival = own[:, None] != np.arange(k)
    table, probabilities = np.zeros((2, *is_rival.shape))
    table[is_rival] = shortfalls

    def loss(free: Vector) -> tuple[float, Vector]:
        b = np.append(0, free)
        losses, rivals, rest = softmax((shortfalls + b[space.behind] - b[space.ahead]).reshape(-1, k - 1))
        probabilities[is_rival], probabilities[~is_rival] = rivals.ravel(), rest
        return float(penalty @ losses), -excesses(space, (penalty[:, None] * rivals).ravel())[1:]

    def curvature(free: Vector) -> Matrix:
        loss(free)
        return _laplacian((penalty * probabilities.T) @ probabilities)[1:, 1:]

    means = table.mean(axis=0)  # the start gives every class the same mean score
    start, radius = means[0] - means[1:], 1 + np.std(table - means)
    first, slopes = loss(start)
    if np.isfinite(first) and slopes.any():
        # Steps end when the loss no longer falls: at a high penalty, no size of the slope is safely small.
        options = {"gtol": 1e-150, "initial_trust_radius": radius, "max_trust_radius": np.inf, "maxiter": 300}
        start = minimize(loss, start, jac=True, hess=curvature, method="trust-exact", options=options).x
    return np.append(0, start) - np.sum(start) / k


def _laplacian(weights: Matrix) -> Matrix:
    """The matrix of the form Σ weights_ac (t_a − t_c)²/2, for symmetric weights."""
    weights = weights - np.diag(np.diag(weights))
    return np.diag(weights.sum(axis=1)) - weights

"""Variants of the SVM in the common shape, each beside its textbook primal in CVXPY."""

import cvxpy as cp
import numpy as np

from svmqp.kernels.space import space_of
from svmqp.optimality.program import Program

NU, EPSILON, TAU = 0.4, 0.2, 0.3
VARIANTS = (
    "squared_hinge",
    "least_squares",
    "penalized_bias",
    "no_bias",
    "nu_svc",
    "epsilon_svr",
    "nu_svr",
    "svdd_negatives",
    "pinball",
    "huber_regression",
    "mixed_losses",
    "bias_for_some",
)


def wide_data(seed, m, d=3):
    """Points, their labels, real targets, and uneven weights."""
    random = np.random.default_rng(seed)
    y = np.where(np.arange(m) % 5 < 3, 1.0, -1.0)
    X = random.standard_normal((m, d)) + 0.5
    X[:, 0] += y
    return X, y, np.sin(X[:, 0]) + X[:, -1] + 0.3 * random.standard_normal(m), random.uniform(0.5, 2, m)


def wide_program(name, kernel, X, y, t, u, nu=NU, epsilon=EPSILON):
    m, space = len(y), space_of(kernel, X, constant=float(name == "penalized_bias"))
    ones, endless, odd = np.ones(m), np.full(m, np.inf), np.arange(m) % 2 == 1
    twice, sides, both = np.tile(np.arange(m), 2), np.repeat([1.0, -1.0], m), np.append(t, -t)
    match name:
        case "squared_hinge" | "least_squares":
            lower = -endless if name == "least_squares" else None
            return Program(space, y, ones, endless, (0.0,), lower, 1 / (2 * u))
        case "penalized_bias" | "no_bias":
            return Program(space, y, ones, u, ())
        case "nu_svc":
            return Program(space, y, 0 * ones, ones / m, (nu / 2, -nu / 2), groups=y < 0)
        case "epsilon_svr":
            return Program(space, sides, both - epsilon, u[twice], (0.0,), points=twice)
        case "nu_svr":
            half = nu * u.sum() / 2
            return Program(space, sides, both, u[twice], (half, -half), points=twice, groups=sides < 0)
        case "svdd_negatives":
            return Program(space, y, y * space.diagonal / 2, u + 2 / m, (1.0,))
        case "pinball":
            return Program(space, y, ones, u, (0.0,), -TAU * u)
        case "huber_regression":
            return Program(space, ones, t, u, (0.0,), -u, 1 / u)
        case "mixed_losses":
            return Program(space, y, ones, np.where(odd, np.inf, u), (0.0,), None, odd / (2 * u))
        case "bias_for_some":
            return Program(space, y, ones, u, (0.0,), groups=np.where(odd, -1, 0))


def literal_value(name, F, y, t, u):
    """The optimum of the textbook primal on the explicit features F."""
    m, w, b, extra = len(y), cp.Variable(F.shape[1]), cp.Variable(), cp.Variable()
    odd, norm, f = np.arange(m) % 2, cp.sum_squares(w) / 2, F @ w + b
    z = 1 - cp.multiply(y, f)
    sphere = cp.multiply(y, (F * F).sum(axis=1) - 2 * F @ w - extra)
    losses = {
        "squared_hinge": u @ cp.square(cp.pos(z)),
        "least_squares": u @ cp.square(z),
        "penalized_bias": cp.square(b) / 2 + u @ cp.pos(z),
        "no_bias": u @ cp.pos(1 - cp.multiply(y, F @ w)),
        "nu_svc": -NU * extra + cp.sum(cp.pos(extra - cp.multiply(y, f))) / m,
        "epsilon_svr": u @ cp.pos(cp.abs(t - f) - EPSILON),
        "nu_svr": u.sum() * NU * extra + u @ (cp.pos(t - f - extra) + cp.pos(f - t - extra)),
        "svdd_negatives": (extra + (u + 2 / m) @ cp.pos(sphere)) / 2,
        "pinball": u @ cp.maximum(z, -TAU * z),
        "huber_regression": u @ cp.huber(t - f) / 2,
        "mixed_losses": (u * odd) @ cp.square(cp.pos(z)) + (u * (1 - odd)) @ cp.pos(z),
        "bias_for_some": u @ cp.pos(1 - cp.multiply(y, F @ w + b * (1 - odd))),
    }
    problem = cp.Problem(cp.Minimize(norm + losses[name]), [extra >= 0] if name.startswith("nu_") else [])
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)

"""A multiplier may belong to a combination of the points, such as a covariance or the mean margin."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svmqp

GAUSSIAN = svmqp.Gaussian(gamma=1.0)


def sample(m=30, d=4):
    y = np.resize([1.0, -1.0, -1.0], m)
    X = np.random.default_rng(0).normal(size=(m, d)) + 0.7 * y[:, None] + 1
    return X, y, (X[:, 0] > 1) + 0.0


def covariance(f, z):
    return (z - z.mean()) @ f / len(z)


def mean_margin(f, y):
    return cp.sum(cp.multiply(y, f)) / len(y)


# What each adds to the soft margin's objective, and to its constraints.
EXTRAS = {
    "fair": lambda f, y, z: (0, [covariance(f, z) <= 0.05, covariance(f, z) >= -0.05]),
    "fair, with no room": lambda f, y, z: (0, [covariance(f, z) == 0]),
    "fair, not binding": lambda f, y, z: (0, [cp.abs(covariance(f, z)) <= 50]),
    "equal rates": lambda f, y, z: (0, [cp.abs(z @ f / z.sum() - (1 - z) @ f / (1 - z).sum()) <= 0.1]),
    "squared covariance": lambda f, y, z: (20 * cp.square(covariance(f, z)), []),
    "covariance in pieces": lambda f, y, z: (
        20 * cp.maximum(0, covariance(f, z), 3 * covariance(f, z) - 0.1),
        [],
    ),
    "least mean margin": lambda f, y, z: (0, [mean_margin(f, y) >= 2]),
    "margin distribution": lambda f, y, z: (
        cp.sum_squares(cp.multiply(y, f) - mean_margin(f, y)) / 4 - mean_margin(f, y),
        [],
    ),
}


def primal_of(name):
    def primal(X, y, z):
        w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y), name="xi")
        f = X @ w + b
        cost, constraints = EXTRAS[name](f, y, z)
        objective = cp.sum_squares(w) + 2 * cp.sum(xi) + cost
        return cp.Problem(cp.Minimize(objective), [cp.multiply(y, f) >= 1 - xi, xi >= 0, *constraints])

    return primal


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=str)
@pytest.mark.parametrize("name", EXTRAS)
def test_the_engine_agrees_with_plain_cvxpy(name, kernel):
    (X, y, z), primal = sample(), primal_of(name)
    features = X if kernel is None else np.linalg.cholesky(kernel.matrix(X, X))
    problem = primal(features, y, z)
    solution = svmqp.solve(primal, X, y, params={"z": z}, kernel=kernel, solver="engine")
    assert solution.objective == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)
    w, b, xi = (problem.var_dict[name].value for name in ("w", "b", "xi"))
    assert solution.decision_function(X) == pytest.approx(features @ w + b, abs=1e-3)
    assert (solution.alpha * y) @ features == pytest.approx(w, abs=1e-3)
    assert solution.slack == pytest.approx(xi, abs=1e-3)


def test_the_multiplier_of_the_fairness_constraint_and_sparse_points():
    (X, y, z), primal = sample(), primal_of("fair")
    problem = primal(X, y, z)
    problem.solve("CLARABEL")
    solution = svmqp.solve(primal, sparse.csr_array(X), y, params={"z": z}, solver="engine")
    expected = [float(constraint.dual_value) for constraint in problem.constraints[2:]]
    assert [solution.multipliers[name] for name in ("mu", "gamma")] == pytest.approx(expected, abs=1e-3)
    assert "combination of points" in svmqp.prove(solution).reason


@pytest.mark.parametrize("name", ["fair", "margin distribution"])
def test_compiled_kernel_values_agree_with_the_linear_kernel(name):
    (X, y, z), primal = sample(1010), primal_of(name)
    kernels = (svmqp.Polynomial(degree=1, gamma=1), None)  # a free bias takes up the constant
    ours, linear = (svmqp.solve(primal, X, y, params={"z": z}, kernel=k, solver="engine") for k in kernels)
    assert ours.objective == pytest.approx(linear.objective, rel=3e-8)


def test_dask_is_refused_with_the_cause():
    X, y, z = sample()
    with pytest.raises(svmqp.InputError, match="combination of all the points"):
        svmqp.solve(primal_of("fair"), pytest.importorskip("dask.array").from_array(X), y, params={"z": z})


def test_a_path_over_the_weights_of_the_combination():
    def primal(X, y, z, share):
        return primal_of("fair")(X, y, share * z + (1 - share) * (y > 0))

    X, y, z = sample()
    found = svmqp.path(primal, X, y, params={"z": z}, share=[0.0, 1.0])
    expected = [primal(X, y, z, share).solve("CLARABEL") for share in (0.0, 1.0)]
    assert [solution.objective for solution in found] == pytest.approx(expected, rel=1e-6)

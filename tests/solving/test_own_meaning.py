"""A user's primal on data that are awkward for it, or the only ones that it fits."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svmqp
from support import blobs
from support.primals import margins, minimise, variables

X, Y = blobs(3)


def test_a_function_that_fits_only_its_own_data_is_solved_as_written():
    def smooth(X, y, costs, laplacian, sign=1):
        w, b, _ = variables(X)
        loss = cp.sum(cp.pos(1 - margins(X, y, w, sign * b)))
        return minimise(costs @ cp.abs(w) + cp.quad_form(X @ w, laplacian) + loss)

    params = {"costs": np.arange(1.0, X.shape[1] + 1), "laplacian": np.eye(len(X)) / 100}
    solution, problem = svmqp.solve(smooth, X, Y, params=params), smooth(X, Y, **params)
    assert solution.objective == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)
    assert solution.decision_function(X) == pytest.approx(X @ solution.variables["w"] + solution.b)
    other = svmqp.solve(smooth, X, Y, params=params | {"sign": -1})
    assert other.decision_function(X) == pytest.approx(X @ other.variables["w"] - other.variables["b"])
    with pytest.raises(svmqp.InputError, match="only the linear kernel"):
        svmqp.solve(smooth, X, Y, params=params, kernel="gaussian")


def hard_tube(X, y):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w), cp.abs(X @ w + b - y) <= 0.1)


@pytest.mark.parametrize("kernel", [None, svmqp.Polynomial(2), svmqp.Gaussian(1)], ids=str)
def test_a_large_infeasible_primal_is_said_to_be_so(kernel):
    points, targets = np.split(np.random.default_rng(0).normal(size=(3000, 4)), [3], axis=1)
    if isinstance(kernel, svmqp.Gaussian):  # only a repeated point can make it infeasible
        points[7], targets[7] = points[2000], targets[2000] + 0.21
    with pytest.raises(svmqp.InputError, match="is infeasible on these data"):
        svmqp.solve(hard_tube, points, targets.ravel(), task="regression", kernel=kernel)


def test_rounding_does_not_make_a_gaussian_primal_infeasible():
    targets = np.arange(40.0) % 2  # it can interpolate any targets at distinct points
    with pytest.raises(svmqp.NotConvergedError):
        svmqp.solve(hard_tube, np.linspace(0, 1, 40), targets, task="regression", kernel="gaussian")


@pytest.mark.parametrize("spelling", ["two sides", "abs", "equality"])
def test_alpha_has_its_sign_outside_the_engine(spelling):
    def bounded(X, y):  # the bound is idle, but the engine does not take it
        w, b, xi = variables(X)
        error = X @ w + b - y
        loss, *fit = {
            "two sides": (cp.sum(xi), error <= xi, error >= -xi),
            "abs": (cp.sum(xi), cp.abs(error) <= xi + 0.1, xi >= 0),
            "equality": (cp.sum_squares(xi), xi == error),
        }[spelling]
        return minimise(cp.sum_squares(w) / 2 + loss, *fit, w <= 100)

    solution = svmqp.solve(bounded, X, np.sin(X[:, 0]) + X[:, 1], task="regression")
    assert solution.solver != "engine"
    assert solution.alpha @ X == pytest.approx(solution.w, abs=1e-4)


@pytest.mark.parametrize("kernel", [None, svmqp.Polynomial(2)], ids=str)
@pytest.mark.parametrize("solver", ["engine", "clarabel"])
def test_a_nu_that_is_too_small_warns_of_an_empty_model(kernel, solver):
    # The classes alternate, so their hulls meet. Only ν near 1 shrinks those hulls far enough.
    points, labels = np.arange(20.0) / 10, np.arange(20) % 2
    with pytest.warns(svmqp.SvmqpWarning, match="the model is empty"):
        svmqp.solve("nu_svc", points, labels, nu=0.2, kernel=kernel, solver=solver)
    assert svmqp.solve("nu_svc", points, labels, nu=1, kernel=kernel, solver=solver).margin > 0


@pytest.mark.parametrize("kernel", [None, svmqp.Gaussian(1)], ids=str)
def test_a_perfect_fit_under_an_uneven_squared_loss_is_certified(kernel):
    def expectile(X, y):
        w, b, _ = variables(X)
        error = y - X @ w - b
        return minimise(cp.sum_squares(w) + 4 * cp.sum_squares(cp.pos(error)) + cp.sum_squares(cp.neg(error)))

    solution = svmqp.solve(expectile, X, np.full(len(X), 2.0), task="regression", kernel=kernel)
    assert (solution.objective, solution.b) == (0, 2)


def test_a_sparse_variant_is_measured_by_its_stored_numbers():
    # Each point has a feature of its own. Its slack costs 1/2, and a weight that removes it would cost 1.
    points = sparse.eye_array(2000, 20_000, format="csr")
    solution = svmqp.solve("l1_margin", points, np.arange(2000) % 2, C=0.5, reduction="sum")
    assert solution.objective == pytest.approx(1000)


def test_a_declared_max_margin_reports_the_width_of_its_band():
    assert svmqp.solve(svmqp.build("max_margin", [0, 6], [-1, 1])).margin == pytest.approx(6)

"""A primal with a smooth loss goes to the engine, and reaches the optimum of plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import published

RANDOM = np.random.default_rng(0)
Y = np.resize([1.0, -1.0, -1.0], 30)
X = RANDOM.normal(size=(30, 2)) + 0.5 * Y[:, None] + 1
TARGETS = {"classification": Y, "regression": RANDOM.poisson(np.exp(X[:, 0] / 2)) + 0.0, "unlabelled": None}
WEIGHT = np.resize([1.0, 0.5, 0.0, 2.0], 30)

# Of the scores f, the labels or targets y, and b.
LOSSES = {
    "logistic": ("classification", lambda f, y, b: cp.logistic(-cp.multiply(y, f))),
    "steep logistic": ("classification", lambda f, y, b: cp.logistic(3 - 3 * cp.multiply(y, f))),
    "likelihood": ("classification", lambda f, y, b: cp.logistic(f) - cp.multiply((1 + y) / 2, f)),
    "exponential": ("classification", lambda f, y, b: cp.exp(-cp.multiply(y, f))),
    "cubed hinge": ("classification", lambda f, y, b: cp.pos(1 - cp.multiply(y, f)) ** 3),
    "poisson": ("regression", lambda f, y, b: cp.exp(f) - cp.multiply(y, f)),
    "soft tube": ("regression", lambda f, y, b: cp.logistic(y - f - 0.5) + cp.logistic(f - y - 0.5)),
    "power": ("regression", lambda f, y, b: cp.abs(y - f) ** 1.5),
    "barrier": ("regression", lambda f, y, b: f - cp.multiply(y + 1, cp.log(f))),
    "one class": ("unlabelled", lambda f, y, b: cp.logistic(-f) + b / 5),
}


def primal_of(loss, bias=0):
    def primal(X, y, weight):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        norm = 2 * cp.sum_squares(w) + (bias * cp.square(b) if bias else 0)
        problem = cp.Problem(cp.Minimize(norm + 3 * weight @ loss(X @ w + b, y, b)))
        return svmqp.Model(problem, score=lambda Z: Z @ w + b)

    return primal


@pytest.mark.parametrize("name", LOSSES)
def test_the_engine_reaches_the_optimum(name):
    task, loss = LOSSES[name]
    primal, y, weight = primal_of(loss), TARGETS[task], WEIGHT + (name == "barrier")
    solution = svmqp.solve(primal, X, y, task=task, params={"weight": weight}, solver="engine")
    assert solution.objective == pytest.approx(primal(X, y, weight).problem.solve("CLARABEL"), rel=1e-6)
    assert solution.alpha * (Y if y is Y else 1) @ X == pytest.approx(solution.w, abs=1e-3)


@pytest.mark.parametrize(("solver", "bias"), [("engine", 0), ("engine", 0.5), ("clarabel", 0)])
def test_under_a_kernel(solver, bias):
    primal, kernel = primal_of(LOSSES["logistic"][1], bias), svmqp.Gaussian(2.0)
    solution = svmqp.solve(primal, X, Y, params={"weight": WEIGHT}, kernel=kernel, solver=solver)
    problem = primal(np.linalg.cholesky(kernel.matrix(X, X)), Y, WEIGHT).problem
    assert solution.objective == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)
    assert not solution.slack.any()
    assert "linear and quadratic pieces" in svmqp.prove(solution).reason


# Of the margins z and a slack variable: the loss, then its constraints.
WITH_A_SLACK = {
    "DWD": lambda z, xi: (cp.inv_pos(z + xi) + 4 * xi, xi >= 0),
    "LUM": lambda z, xi: (cp.inv_pos(101 * (z + xi) - 99) / 101 + xi, xi >= 0),
    "maximum entropy": lambda z, xi: (200 * xi - cp.log(200 * xi), z >= 1 - xi),
    "entropy": lambda z, xi: (-cp.entr(xi), z >= 1 - xi),
    "a power": lambda z, xi: (xi**1.5, z >= 1 - xi, xi >= 0),
    "an even power": lambda z, xi: (xi**4, z >= 1 - xi, xi >= 0),
    "an epigraph": lambda z, xi: (xi, cp.logistic(-z) <= xi),
    "cut on both sides": lambda z, xi: (cp.exp(xi - z) + cp.maximum(-2 * xi, -xi / 2),),
}


@pytest.mark.parametrize("kernel", [svmqp.Linear(), svmqp.Gaussian(1.0)], ids=str)
@pytest.mark.parametrize("name", WITH_A_SLACK)
def test_a_slack_variable_cuts_a_smooth_loss(name, kernel):
    def primal(X, y):
        w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
        loss, *constraints = WITH_A_SLACK[name](cp.multiply(y, X @ w + b), xi)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * cp.sum(loss)), constraints)

    problem = primal(X if isinstance(kernel, svmqp.Linear) else np.linalg.cholesky(kernel.matrix(X, X)), Y)
    solution = svmqp.solve(primal, X, Y, kernel=kernel, solver="engine")
    assert solution.objective == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)
    assert solution.certificate.lower == pytest.approx(problem.value, rel=1e-6)


def test_newtons_step_does_not_climb_past_a_sharp_bend():
    def primal(X, y):
        w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
        cost = cp.sum_squares(w) / 2 + cp.sum(1000 * xi - cp.log(1000 * xi))
        return cp.Problem(cp.Minimize(cost), [cp.multiply(y, X @ w + b) >= 1 - xi])

    points, y = published.sample("classification", m=300, d=6)
    found = svmqp.solve(primal, points, y, solver="engine").objective
    assert found == pytest.approx(primal(points, y).solve("CLARABEL"), rel=1e-6)


def test_a_smooth_loss_beside_a_hinge_is_solved_as_written():
    primal = primal_of(lambda f, y, b: cp.logistic(-cp.multiply(y, f)) + cp.pos(1 - cp.multiply(y, f)))
    solution = svmqp.solve(primal, X, Y, params={"weight": WEIGHT})
    assert solution.solver == "clarabel"
    assert solution.objective == pytest.approx(primal(X, Y, WEIGHT).problem.solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("name", ["logistic", "poisson"])
def test_on_dask(name):
    da = pytest.importorskip("dask.array")
    task, loss = LOSSES[name]
    keywords = {"task": task, "params": {"weight": WEIGHT}}
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        split = svmqp.solve(primal_of(loss), da.from_array(X, (17, 2)), TARGETS[task], **keywords)
    problem = primal_of(loss)(X, TARGETS[task], WEIGHT).problem
    assert split.objective == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)


def dwd(X, y, C):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y), nonneg=True, name="xi")
    loss = cp.inv_pos(cp.multiply(y, X @ w + b) + xi) + C * xi
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(loss)))


@pytest.mark.parametrize("kernel", [svmqp.Linear(), svmqp.Gaussian(1.0)], ids=str)
def test_newton_may_start_with_every_point_beyond_the_cut(kernel):
    features = X if isinstance(kernel, svmqp.Linear) else np.linalg.cholesky(kernel.matrix(X, X))
    found = svmqp.solve(dwd, X, Y, C=1e-4, kernel=kernel, solver="engine").objective
    assert found == pytest.approx(dwd(features, Y, 1e-4).solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("shift", [0, 1e4])
def test_a_slack_that_is_not_needed_is_exactly_0_whatever_its_price(shift):
    apart = X + 5 * Y[:, None]  # no point needs slack at C = 100, so a larger C changes nothing
    solution = svmqp.solve(dwd, apart + shift, Y, C=1e9, solver="engine")
    assert not solution.variables["xi"].any()
    assert solution.objective == pytest.approx(dwd(apart, Y, 100).solve("CLARABEL"), rel=1e-6)

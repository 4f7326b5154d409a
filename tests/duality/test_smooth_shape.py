"""A primal with a smooth loss goes to the engine, and reaches the optimum of plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp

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

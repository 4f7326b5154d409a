"""The engine's arrays, solved by CVXPY, give the optimum and an optimal point of the primal itself."""

import importlib

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support.primals import PRIMALS, margins, minimise, variables
from svmqp.duality.analysis import analyse
from svmqp.duality.named import from_declare
from svmqp.duality.reading.samples import Layout
from svmqp.formulations.user import declare, read_function


def built_in(module, task="classification", fits=True, **params):
    function = importlib.import_module(f"svmqp.formulations.{module}").declare
    return from_declare(function), task, {"price": np.array([0.2, 0.4])} | params, fits


CASES = PRIMALS | {
    **{name: built_in(name) for name in ("soft_margin", "hinge")},
    **{name: built_in(name, "unlabelled") for name in ("svdd", "one_class", "elzinga_hearn")},
    **{
        name: built_in(f"variants.{name}")
        for name in ("squared_hinge", "least_squares", "penalized_bias", "no_bias", "svdd_negatives")
    },
    "l1_margin": built_in("variants.l1_margin", fits=False),
    "nu_svc": built_in("variants.nu_svc", nu=1.5),
    "epsilon_svr": built_in("variants.epsilon_svr", "regression", epsilon=0.2),
    "nu_svr": built_in("variants.nu_svr", "regression", nu=0.4),
}


def shape_on(function, task, params):
    trial = Layout().sample(task, params, (6, 8, 3), np.random.default_rng(5))
    analysis = analyse(function, task, trial.params)
    return trial, analysis.shape(trial.X, trial.y, (trial.X**2).sum(axis=1))


def solved(shape, X):
    dual = shape.dual
    alpha = cp.Variable(len(dual))
    signed = cp.multiply(dual.signs, alpha)
    v = X[dual.points].T @ signed
    squares = cp.sum_squares(v) + shape.kernel_constant * cp.sum(signed) ** 2 + dual.diagonal_term @ alpha**2
    sums = [(dual.groups == at) @ signed == total for at, total in enumerate(dual.sums)]
    low, high = np.isfinite(dual.lower), np.isfinite(dual.upper)
    box = [alpha[low] >= dual.lower[low]] if low.any() else []
    box += [alpha[high] <= dual.upper[high]] if high.any() else []
    problem = cp.Problem(cp.Maximize(dual.linear_term @ alpha - squares / 2), sums + box)
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    point = shape.variables_of(alpha.value, [item.dual_value for item in sums], X @ v.value)
    return shape.scale * problem.value + shape.constant, point | {shape.vector: shape.multiple * v.value}


def assert_optimal(function, trial, value, point):
    problem = declare(read_function("primal", function), trial).problem
    assert value == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-6, abs=1e-7)
    for variable in problem.variables():
        variable.save_value(point[variable.name()].reshape(variable.shape))
    assert problem.objective.value == pytest.approx(value, rel=1e-6, abs=1e-7)
    assert all(np.max(item.violation()) < 1e-6 for item in problem.constraints)


@pytest.mark.parametrize("name", CASES)
def test_the_shape_gives_the_primals_optimum(name):
    function, task, params, fits = CASES[name]
    trial, shape = shape_on(function, task, params)
    if not fits:
        assert "kernel form" in shape or "engine's shape" in shape
        return
    assert not isinstance(shape, str), shape
    value, point = solved(shape, trial.X)
    assert shape.holds(point)
    assert_optimal(function, trial, value, point)


def test_a_bound_that_the_answer_breaks_is_noticed():
    def large_bias(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(X, y, w, b))), b >= 5)

    trial, shape = shape_on(large_bias, "classification", {})
    assert shape.relaxed == ("b",)
    assert not shape.holds(solved(shape, trial.X)[1])
    assert svmqp.solve(large_bias, trial.X, trial.y).b == pytest.approx(5)


def test_parameters_and_globals_that_steer_the_function_are_followed():
    setting = {"scale": 1}

    def steered(X, y, C, p):
        w, b, _ = variables(X)
        loss = cp.pos(1 - margins(X, y, w, b)) ** p
        return minimise(setting["scale"] * cp.sum_squares(w) + (C if C > 1 else 3 * C) * cp.sum(loss))

    for C, p, setting["scale"] in [(2, 1, 1), (0.5, 1, 1), (2, 2, 1), (2, 1, 4), (1, 1, 4)]:
        trial, shape = shape_on(steered, "classification", {"C": C, "p": p})
        assert_optimal(steered, trial, *solved(shape, trial.X))


def test_a_branch_on_the_number_of_points_is_noticed():
    def by_size(X, y):
        w, b, _ = variables(X)
        return minimise(
            cp.sum_squares(w) + (1 if len(y) < 500 else 2) * cp.sum(cp.pos(1 - margins(X, y, w, b)))
        )

    X, y = np.ones((600, 2)), np.resize([1.0, -1.0], 600)
    # The points coincide, so the hinge of each pair of them costs 2, and here twice that.
    with pytest.warns(svmqp.SvmqpWarning, match="constant"):
        assert svmqp.solve(by_size, X, y).objective == pytest.approx(1200)

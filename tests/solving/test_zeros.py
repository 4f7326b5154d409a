"""Weights that are 0 at the optimum are exactly 0, and a model is called a constant only if it is one."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import Lasso

import svmqp

# The middle point lies between the other two, so no slope lowers a hinge loss.
LINE, BETWEEN = np.array([1.0, 2.0, 4.0]), np.array([1.0, -1.0, 1.0])
SUM = {"C": 1, "reduction": "sum"}


def constant(*arguments, **keywords):
    with pytest.warns(svmqp.SvmqpWarning, match="the model is a constant"):
        solution = svmqp.solve(*arguments, **keywords)
    assert solution.is_constant
    assert solution.margin is None
    assert solution.certificate.gap <= 1e-8
    return solution


@pytest.mark.parametrize("unit", [1e-9, 1e-2, 1e3])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("soft_margin", {}),
        ("dual", {"solver": "engine"}),
        ("l1_margin", {}),
        ("epsilon_svr", {"epsilon": 0}),
        ("nu_svr", {"nu": 1}),
    ],
)
def test_w_is_zero_in_any_units(name, keywords, unit):
    solution = constant(name, unit * LINE, BETWEEN, **SUM, **keywords)
    assert solution.w.tolist() == [0]
    assert solution.decision_function([-1e6, 1e6]) == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("soft_margin", svmqp.Gaussian(1)),
        ("squared_hinge", svmqp.Polynomial(2, 1, 1)),
        ("penalized_bias", "linear"),
    ],
)
def test_points_that_all_have_the_same_labels_give_a_constant(name, kernel, tmp_path):
    X, y = np.tile(np.random.default_rng(0).normal(size=(6, 2)), (3, 1)), np.repeat(list("aab"), 6)
    constant(name, X, y, **SUM, kernel=kernel).save(tmp_path / "model.svmqp")
    assert "a constant: every point gets the label 'a'" in repr(svmqp.load(tmp_path / "model.svmqp"))


def test_w_is_zero_on_dask():
    da = pytest.importorskip("dask.array")
    X, y = da.from_array(LINE[:, None] / 100, chunks=2), da.from_array(BETWEEN, chunks=2)
    assert constant("soft_margin", X, y).w.tolist() == [0]
    with pytest.warns(svmqp.SvmqpWarning, match="If the targets differ, try .*another kernel"):
        svmqp.solve("epsilon_svr", X, y * y)


def test_tuning_says_that_its_best_model_is_a_constant():
    X, y, grid = np.tile(LINE, 4), np.tile(BETWEEN, 4), {"C": [1, 10], "kernel": "linear", "folds": 2}
    assert "is a constant" in repr(svmqp.tune(X, y, **grid))
    assert "is a constant" not in repr(svmqp.tune(X, X > 3, **grid))


@pytest.mark.parametrize(
    ("name", "y", "keywords", "advice"),
    [
        ("epsilon_svr", [5, 5, 5], {}, "All the targets are equal."),
        ("nu_svr", [5, 5, 9], {"sample_weight": [1, 1, 0]}, "All the targets are equal."),
        ("epsilon_svr", [2.9, 3, 3.1], {"epsilon": 0.5}, "Try a narrower tube, or another kernel."),
        ("epsilon_svr", BETWEEN, {"epsilon": 0}, "Try another kernel."),
        ("soft_margin", BETWEEN, {"C": 1e4}, "Try another kernel, or more weight on the smaller class."),
        ("l1_margin", [1, 1, -1], {"C": 0.1}, "Try a larger C, or more weight on the smaller class."),
    ],
)
def test_a_constant_comes_with_advice_that_can_help(name, y, keywords, advice):
    with pytest.warns(svmqp.SvmqpWarning, match=rf"same \w+\. {advice}$"):
        svmqp.solve(name, LINE, y, **keywords)


def test_a_regression_within_its_tube_says_what_it_predicts():
    solution = constant("epsilon_svr", LINE, [2.9, 3, 3.1], epsilon=0.5, kernel=svmqp.Gaussian(1))
    assert "a constant: every prediction is 3" in repr(solution)


@pytest.mark.parametrize(("unit", "C"), [(1e-9, 1), (1, 1e-12), (1e9, 1e-30)])
@pytest.mark.parametrize("solver", ["auto", "engine"])
def test_a_tiny_w_is_not_called_zero(unit, C, solver):
    # Every α is C, so w = C Σ y_i x_i.
    with warnings.catch_warnings(action="error"):
        solution = svmqp.solve("dual", unit * np.array([0, 1, 2, 7]), [0, 0, 1, 1], C=4 * C, solver=solver)
    assert solution.w[0] / (unit * C) == pytest.approx(8)
    assert "constant" not in repr(solution)


def test_a_tiny_w_keeps_its_digits_beside_a_bias_of_one():
    # α = C at x = 0, and the nearest point of the other class balances it: w = C (2 − 0).
    assert svmqp.solve("soft_margin", [0, 2e-9, 5e-9], [0, 1, 1], **SUM).w[0] / 1e-9 == pytest.approx(2)


def test_a_sphere_around_the_origin_is_no_constant():
    assert not svmqp.solve("enclosing_sphere", [-1, 1]).is_constant


@pytest.mark.parametrize(("seed", "C", "spread"), [(0, 0.2, 0), (1, 1e4, 0), (2, 1, 3)])
def test_l1_margin_selects_the_features_that_the_simplex_method_does(seed, C, spread):
    random, (m, d) = np.random.default_rng(seed), (30, 20)
    X = random.normal(size=(m, d))
    X, y = X * 10 ** random.uniform(-spread, spread, d), np.sign(X[:, 0] + X[:, 1] / 2)
    rows = np.column_stack([y[:, None] * X, -y[:, None] * X, y, -y, np.eye(m)])
    vertex = linprog([1] * 2 * d + [0, 0] + [C] * m, -rows, -np.ones(m), method="highs-ds")
    solution = svmqp.solve("l1_margin", X, y, C=C, reduction="sum")
    assert 0 < np.count_nonzero(solution.w) < d
    assert np.array_equal(solution.w != 0, vertex.x[:d] != vertex.x[d : 2 * d])
    own = np.abs(solution.w).sum() + C * np.maximum(1 - y * solution.decision_function(X), 0).sum()
    assert own == pytest.approx(vertex.fun, rel=1e-8)


def regression(penalty, X, y, **attributes):
    def primal(X, y):
        w, b = cp.Variable(X.shape[1], name="w", **attributes), cp.Variable(name="b")
        return cp.Problem(cp.Minimize(penalty(w) + cp.sum_squares(y - X @ w - b) / (2 * X.shape[0])))

    return svmqp.solve(primal, X, y, task="regression").w


POINTS = np.random.default_rng(0).normal(size=(40, 6))
TARGETS = 2 * POINTS[:, 0] - POINTS[:, 1]


@pytest.mark.parametrize("positive", [False, True])
def test_your_own_lasso_has_the_zeros_of_coordinate_descent(positive):
    w = regression(lambda w: (cp.sum if positive else cp.norm1)(w) / 4, POINTS, TARGETS, nonneg=positive)
    expected = Lasso(0.25, positive=positive, tol=1e-12).fit(POINTS, TARGETS).coef_
    assert np.array_equal(w != 0, expected != 0)
    assert w == pytest.approx(expected, abs=1e-6)


def test_a_group_penalty_drops_whole_groups():
    w = regression(lambda w: (cp.norm(w[:2]) + cp.norm(w[2:])) / 2, POINTS, TARGETS)
    assert (w != 0).tolist() == [True] * 2 + [False] * 4


def test_a_small_weight_stays_where_the_penalty_is_smooth():
    X = POINTS * [1, 1e-4, 1, 1, 1, 1]
    assert regression(lambda w: cp.norm(w) / 4, X, TARGETS).all()

"""`solution.multipliers`, against the `dual_value` of plain CVXPY."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import svmqp

RNG = np.random.default_rng(3)
Y = np.where(np.arange(14) % 2, 1.0, -1.0)
X = RNG.normal(size=(14, 3)) + 0.5 * Y[:, None] + 2
TARGETS = X[:, 0] + RNG.normal(size=14)
PLAIN = {"margin": "alpha", "inside": "alpha", "slack": "beta", "radius": "gamma", "norm": "gamma"}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert np.ravel(found[name]) == pytest.approx(np.ravel(value), abs=2e-4), name


@pytest.mark.parametrize("solver", ["auto", "engine"])
@pytest.mark.parametrize(
    ("name", "points", "y", "keywords"),
    [
        ("hard_margin", X + Y[:, None], Y, {}),
        ("max_margin", X + Y[:, None], Y, {}),
        ("soft_margin", X, Y, {"C": 5, "sample_weight": 1 + np.arange(14) % 3}),
        ("fuzzy", X, Y, {}),
        ("elzinga_hearn", X, None, {}),
        ("svdd", X, None, {"C": 3}),
        ("svdd", X, None, {"C": 0.5}),
        ("one_class", X, None, {"nu": 0.3}),
    ],
)
def test_a_course_formulation(name, points, y, keywords, solver, tmp_path):
    declared = svmqp.build(name, points, y, **keywords)
    declared.problem.solve("CLARABEL")
    expected = {PLAIN[key]: item.dual_value for key, item in declared.constraints.items()}
    solution = svmqp.solve(name, points, y, solver=solver, **keywords)
    assert_same(solution.multipliers, expected)
    solution.save(tmp_path / "m.svmqp")
    assert_same(svmqp.load(tmp_path / "m.svmqp").multipliers, expected)


def scaled(X, y):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    constraints = [2 * cp.multiply(y, X @ w + b) >= 2 - xi, xi >= 0]
    return cp.Problem(cp.Minimize(3 * cp.sum_squares(w) + 2 * cp.sum(xi)), constraints)


def tube(X, y):
    w, b, e = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
    above, below = cp.Variable(len(y)), cp.Variable(len(y))
    constraints = [y - X @ w - b <= e + above, X @ w + b - y <= e + below, above >= 0, below >= 0, e >= 0]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + 4.5 * e + cp.sum(above + below)), constraints)


def ball(X, y):
    c, t, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(X))
    constraints = [cp.sum(cp.square(X - c[None, :]), axis=1) <= t + xi, xi >= 0]
    return cp.Problem(cp.Maximize(-2 * t - 0.6 * cp.sum(xi)), constraints)


def sparse(X, y):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    constraints = [(cp.multiply(y, X @ w + b) >= 1 - xi).set_label("margin"), xi >= 0, cp.sum(w) == 1]
    return cp.Problem(cp.Minimize(cp.norm1(w) + cp.sum_squares(xi) + cp.sum(xi)), constraints)


@pytest.mark.parametrize(
    ("function", "y", "names"),
    [
        (scaled, Y, ["alpha", "beta"]),
        (tube, TARGETS, ["alpha", "alpha_star", "beta", "beta_star", "gamma"]),
        (ball, None, ["alpha", "beta"]),
        (sparse, Y, ["margin", "1", "2"]),
    ],
)
def test_an_own_primal(function, y, names, tmp_path):
    (problem := function(X, y)).solve("CLARABEL")
    expected = {name: item.dual_value for name, item in zip(names, problem.constraints, strict=True)}
    solution = svmqp.solve(function, X, y, task="regression" if y is TARGETS else None)
    assert_same(solution.multipliers, expected)
    solution.save(tmp_path / "m.svmqp")
    assert_same(svmqp.load(tmp_path / "m.svmqp").multipliers, expected)


@pytest.mark.parametrize("name", ["nu_svc", "least_squares", "penalized_bias", "l1_margin"])
def test_a_variant_is_stationary(name):
    solution = svmqp.solve(name, X, Y)
    alpha = solution.multipliers["alpha"]
    assert alpha @ Y == pytest.approx(solution.b if name == "penalized_bias" else 0, abs=1e-6)
    if name == "l1_margin":
        assert np.abs(alpha * Y @ X).max() == pytest.approx(1)
    else:
        assert alpha * Y @ X == pytest.approx(solution.w, abs=1e-6)
    if name != "least_squares":
        assert alpha + solution.multipliers["beta"] == pytest.approx(solution.parameters["price"])


def test_an_older_file_says_why_it_has_none():
    with pytest.raises(svmqp.InputError, match="file keeps no multipliers but `alpha`"):
        _ = svmqp.load(Path(__file__).parents[1] / "released" / "linear.svmqp").multipliers

"""Smooth losses in the common shape, against CVXPY on the primal and against closed forms."""

import tracemalloc
from fractions import Fraction
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import brentq

from svmqp import engine
from svmqp.engine.control import Control
from svmqp.kernels import Gaussian, Linear, Polynomial, Precomputed
from svmqp.kernels.space import space_of
from svmqp.optimality.certificate import certify
from svmqp.optimality.losses import LOSSES, loss_named
from svmqp.optimality.program import Program, with_loss

SMOOTH = [
    *LOSSES.values(),
    *(loss_named("power", p) for p in (Fraction(-1), Fraction(1, 2))),
    *(loss_named(name, p) for name in ("pos_power", "abs_power") for p in (Fraction(3, 2), Fraction(3))),
]


def sample(m=30, d=3, apart=0.5):
    y = np.where(np.arange(m) % 3, 1.0, -1.0)
    return np.random.default_rng(0).normal(size=(m, d)) + apart * y[:, None], y


def logistic(X, y, C, kernel=None):
    ones = np.ones(len(y))
    basic = Program(space_of(kernel or Linear(), X), y, 0 * ones, ones, (0.0,))
    return with_loss(basic, LOSSES["logistic"], C * ones)


def optimum(program):
    loss, weight, rate, shift = program.smooth_terms
    features = program.at_multipliers(program.space.features)
    w, b = cp.Variable(features.shape[1]), cp.Variable(3)
    z = program.linear_term - cp.multiply(program.signs, features @ w + b[program.group_of])
    losses = eval(loss.written.source.replace("$x", "t"), {"cp": cp, "t": cp.multiply(rate, z)})
    value = cp.sum_squares(w) / 2 + weight @ losses + cp.sum(cp.multiply(shift, z))
    count = len(program.sums)
    value += sum(total * b[at] for at, total in enumerate(program.sums))
    return cp.Problem(cp.Minimize(value), [b[count:] == 0]).solve("CLARABEL")


def require_optimal(program, expected):
    bounds = engine.solve(program, Control()).certificate
    assert bounds.gap <= 1e-8
    assert bounds.lower == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("loss", SMOOTH, ids=lambda loss: f"{loss.key[0]} {loss.key[1]}")
@pytest.mark.parametrize("kernel", [Linear(), Gaussian(gamma=0.5)], ids=["linear", "gaussian"])
def test_every_smooth_row_with_weights_rates_and_shifts(loss, kernel):
    (X, y), rng = sample(), np.random.default_rng(1)
    basic = Program(space_of(kernel, X), y, rng.uniform(0.5, 1, 30), np.ones(30), (0.0,))
    program = with_loss(basic, loss, *rng.uniform(0.5, 2, (2, 30)), rng.uniform(-0.2, 0.2, 30))
    require_optimal(program, optimum(program))


@pytest.mark.parametrize("kernel", [Linear(), Polynomial(degree=2)], ids=["linear", "polynomial"])
@pytest.mark.parametrize("sums", [(), (0.0,), (1.0, -2.0)])
def test_several_multipliers_for_a_point_and_any_equalities(kernel, sums):
    X, y = sample()
    points, groups = np.tile(np.arange(30), 2), np.arange(60) // 2 % 3 - 1 if len(sums) == 2 else None
    space = space_of(kernel, X, constant=0.0 if sums else 2.0)
    basic = Program(
        space, np.append(y, -y), np.linspace(-1, 1, 60), np.ones(60), sums, points=points, groups=groups
    )
    program = with_loss(basic, LOSSES["logistic"], np.full(60, 2.0))
    require_optimal(program, optimum(program))


@pytest.mark.parametrize("name", ["log", "entr"])
def test_a_loss_whose_domain_excludes_the_start(name):
    X, y = sample(apart=3)
    basic = Program(space_of(Linear(), X), -y, np.full(30, -1.0), np.ones(30), (0.0,))
    program = with_loss(basic, LOSSES[name], np.ones(30))
    require_optimal(program, optimum(program))


def test_no_certificate_where_the_domain_cannot_be_reached():
    X, y = sample(apart=0)
    program = with_loss(Program(space_of(Linear(), X), -y, 0 * y, y * y, (0.0,)), LOSSES["log"], y * y)
    assert engine.solve(program, Control()).certificate.upper == np.inf


def test_sparse_wide_and_precomputed_forms_agree():
    X, y = sample()
    expected, wide = optimum(logistic(X, y, 3)), np.hstack([X, np.zeros((30, 400))])
    for points in (sparse.csr_array(X), wide, sparse.csr_array(wide)):
        require_optimal(logistic(points, y, 3), expected)
    require_optimal(logistic(X @ X.T, y, 3, Precomputed()), expected)


@pytest.mark.parametrize(("C", "precomputed"), [*product([1e-12, 1e-3, 1e6], [False, True]), (1e15, False)])
def test_separable_points_at_any_penalty_with_multipliers_that_underflow(C, precomputed):
    x = np.array([-1e4, -1.0, 1.0, 1e4])
    # By symmetry b = 0, and w = Σ C |x|/(1 + exp(w |x|)).
    w = brentq(lambda w: w - C * np.abs(x) @ np.exp(-np.logaddexp(0, w * np.abs(x))), 0, 50, xtol=1e-300)
    X, kernel = (np.outer(x, x), Precomputed()) if precomputed else (x[:, None], None)
    point = engine.solve(logistic(X, np.sign(x), C, kernel), Control())
    assert point.certificate.gap <= 1e-8
    assert point.value == pytest.approx(w * w / 2 + C * np.logaddexp(0, -w * np.abs(x)).sum(), rel=1e-8)
    assert point.scores.values[2] == pytest.approx(w, rel=1e-5)


def test_the_cache_bounds_the_memory_and_not_the_answer():
    X, y = sample(900)
    program = logistic(X, y, 10, Gaussian(gamma=0.5))
    roomy = engine.solve(program, Control())
    tracemalloc.start()
    tight = engine.newton.WholeProducts(program.space, 2**20, lambda: False)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.1 * 2**20
    np.testing.assert_allclose(tight.times(y), program.space.gram() @ y, atol=1e-10)
    point = engine.solve(program, Control(cache_mb=3))
    assert max(point.certificate.gap, roomy.certificate.gap) <= 1e-8
    assert point.value == pytest.approx(roomy.value, rel=1e-8)


def test_a_limit_stops_it_with_true_bounds_and_a_start_shortens_it():
    program, cold, warm, short = logistic(*sample(), 100), Control(), Control(), Control(max_iter=1)
    point, bounds = engine.solve(program, cold), engine.solve(program, short).certificate
    assert short.stopped_by
    assert bounds.lower < point.value < bounds.upper
    assert engine.solve(program, warm, point.alpha).certificate.gap <= 1e-8
    assert warm.iterations < cold.iterations


def test_any_multipliers_give_true_bounds():
    program = logistic(*sample(), 2)
    expected = optimum(program)

    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.lists(st.floats(-1, 3), min_size=30, max_size=30))
    def check(alpha):
        bounds = certify(program, np.array(alpha)).certificate
        assert bounds.lower <= expected <= bounds.upper

    check()

"""Programs with a vector for each class, against CVXPY on their primals and scikit-learn."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_wine, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from svmqp import engine
from svmqp.engine.control import Control
from svmqp.kernels.formulas import Gaussian, Linear, Precomputed
from svmqp.kernels.space import ClassSpace, space_of
from svmqp.optimality.certificate import certify
from svmqp.optimality.losses import LOSSES
from svmqp.optimality.program import Program, with_loss

KINDS = ["shared", "separate", "squared", "multinomial", "offsets"]


def program_of(kind, space, y, penalty, costs=None):
    k = y.max() + 1
    points, rivals = np.nonzero(y[:, None] != np.arange(k))
    rows, ones = ClassSpace(space, points, y[points], rivals, k), np.ones(len(points))
    q, u = ones if costs is None else costs[y[points], rivals], np.broadcast_to(penalty, len(y))[points]
    program = Program(rows, ones, q, 1.0 * u, (), run=1 if kind in ("separate", "squared") else k - 1)
    if kind == "squared":
        return replace(program, upper=np.inf * ones, diagonal_term=1 / u)
    if kind in ("multinomial", "offsets"):
        return with_loss(replace(program, class_offsets=kind == "offsets"), LOSSES["logistic"], 1.0 * u)
    return program


def optimum(kind, F, y, penalty, costs):
    Y = np.eye(len(costs))[y]
    W, b = cp.Variable((F.shape[1], len(costs))), cp.Variable((1, len(costs)))
    S = F @ W + b * (kind == "offsets")
    Z = costs[y] + S - cp.sum(cp.multiply(Y, S), axis=1, keepdims=True)
    losses = {
        "shared": cp.max(Z, axis=1),
        "separate": cp.sum(cp.pos(Z), axis=1),
        "squared": cp.sum(cp.pos(Z) ** 2, axis=1) / 2,
    }.get(kind, cp.log_sum_exp(Z, axis=1))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + penalty @ losses))
    return problem.solve("CLARABEL", canon_backend="SCIPY")


def sample(m, k, seed=0):
    """With a penalty for each point, and costs of which some are below 0."""
    random, y = np.random.default_rng(seed), np.arange(m) % k
    X = random.normal(size=(m, 3)) + 1.5 * random.normal(size=(k, 3))[y]
    return X, y, random.uniform(0.5, 5, m), random.uniform(-0.3, 2, (k, k)) * (1 - np.eye(k))


@pytest.mark.parametrize(("m", "k"), [(20, 2), (30, 4), (260, 5)])
@pytest.mark.parametrize("kind", KINDS)
def test_any_costs_and_penalties_under_any_kernel(kind, m, k):
    X, y, penalty, costs = sample(m, k)
    expected = optimum(kind, np.column_stack([X, np.full(m, 2)]), y, penalty, costs)
    wide = sparse.hstack([X, sparse.csr_array((m, 1500))], "csr")
    for kernel, data in ((Linear(), X), (Linear(), wide), (Precomputed(), X @ X.T)):
        program = program_of(kind, space_of(kernel, data, constant=4.0), y, penalty, costs)
        point = engine.solve(program, Control())
        assert point.certificate.gap <= 1e-8
        assert point.value == pytest.approx(expected, rel=2e-7)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(KINDS), st.integers(0, 99), st.floats(-6, 2))
def test_any_multipliers_give_true_bounds(kind, seed, noise):
    X, y, penalty, costs = sample(12, 3, seed)
    program, expected = (
        program_of(kind, space_of(Linear(), X), y, penalty, costs),
        optimum(kind, X, y, penalty, costs),
    )
    alpha = engine.solve(program, Control()).alpha + 10**noise * np.random.default_rng(seed).normal(size=24)
    bounds = certify(program, alpha).certificate
    assert bounds.lower - 1e-6 <= expected <= bounds.upper + 1e-6


@pytest.mark.parametrize("C", [1e-4, 1e3])
def test_multinomial_regression_on_unscaled_data(C):
    X, y = load_wine(return_X_y=True)
    theirs = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12).fit(X, y)
    point = engine.solve(program_of("offsets", space_of(Linear(), X), y, C, np.zeros((3, 3))), Control())
    assert point.certificate.gap <= 1e-8
    loss = log_loss(y, theirs.predict_proba(X), normalize=False)
    assert point.value == pytest.approx(np.sum(theirs.coef_**2) / 2 + C * loss, rel=1e-8)
    assert_allclose(point.w.reshape(3, -1), theirs.coef_, atol=1e-4 * np.abs(theirs.coef_).max())
    assert_allclose([b for b, _ in point.intervals], theirs.intercept_ - theirs.intercept_.mean(), rtol=1e-3)


@pytest.mark.parametrize("kind", ["shared", "separate"])
def test_a_high_penalty_on_classes_that_overlap(kind):
    X, y = make_blobs(100, centers=4, cluster_std=2, random_state=0)
    for kernel, C in ((Linear(), 1e7), (Gaussian(gamma=0.1), 1e3)):
        assert engine.solve(program_of(kind, space_of(kernel, X), y, C), Control()).certificate.gap <= 1e-8


def test_a_hard_margin():
    # w_c = 2 (e_c − 1/3) gives every margin 2.
    program = program_of("shared", space_of(Linear(), np.eye(3)), np.arange(3), np.inf, np.full((3, 3), 2.0))
    point = engine.solve(program, Control())
    assert point.certificate.gap <= 1e-8
    assert point.value == pytest.approx(4)


@pytest.mark.parametrize("kind", ["shared", "offsets"])
def test_limits_and_a_small_cache(kind):
    X, y, penalty, _ = sample(300, 5)
    program = program_of(kind, space_of(Gaussian(gamma=3), X), y, penalty)
    roomy, tight, early = (
        engine.solve(program, control) for control in (Control(), Control(cache_mb=0.2), Control(max_iter=1))
    )
    assert max(roomy.certificate.gap, tight.certificate.gap) <= 1e-8 < early.certificate.gap
    assert tight.value == pytest.approx(roomy.value, rel=1e-8)
    assert early.certificate.lower <= roomy.value <= early.certificate.upper

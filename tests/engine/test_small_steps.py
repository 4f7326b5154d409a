"""The method for a stored matrix, and its batch of certificates, against the general certificate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp
from svmqp.engine.small_fits import Solver
from svmqp.formulations.keywords import read_task
from svmqp.kernels.gram import GramBlocks
from svmqp.optimality.batch import Batch, certify_batch
from svmqp.optimality.certificate import certify

KERNELS = st.sampled_from([svmqp.Gaussian(0.3), svmqp.Gaussian(3), svmqp.Polynomial(2), svmqp.Linear()])


def problem(seed, m, C):
    """With repeated points, weights, and points of weight 0."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((m, 3)).round(1)
    X[-1], y = X[0], np.where(X[:, 0] + 0.5 * random.standard_normal(m) > 0, 1.0, -1.0)
    weights = random.choice([0, 1, 1, 2.5], m)
    y[:2], weights[:2] = (-1, 1), 1
    return X, y, C * weights


def solved(K, bounds, *, compiled=True):
    solver = Solver(len(K), compiled=compiled)
    assert solver.solve(K, bounds, 1e-8, 1e9)
    return solver


def verdict_on(gram, beta, bounds, tol=1e-8):
    batch = Batch.empty(1, len(beta) + 3)
    batch.enter(0, beta, bounds, *gram.scores(gram.checked_matrix(), beta[None], gram.rounding))
    return certify_batch(batch, tol)[0]


@given(st.integers(0, 999), st.sampled_from([3, 40, 200]), st.sampled_from([0.01, 1, 30]), KERNELS)
def test_the_twins_give_the_same_bits(seed, m, C, kernel):
    X, y, penalties = problem(seed, m, C)
    K, bounds = kernel(X), y * penalties
    twins = [solved(K, bounds, compiled=compiled) for compiled in (False, True)]
    assert np.array_equal(twins[0].beta, twins[1].beta)
    for twin in twins:
        twin.raise_penalty(2, 2 * bounds, 1e-8, 1e6)
    assert np.array_equal(twins[0].beta, twins[1].beta)


@given(st.integers(0, 999), st.integers(20, 350), st.sampled_from([0.1, 1, 100]), KERNELS, st.booleans())
def test_the_batch_agrees_with_the_general_certificate(seed, m, C, kernel, spoiled):
    X, y, penalties = problem(seed, m, C)
    beta = solved(kernel(X), y * penalties).beta * (0.9 if spoiled else 1)
    found = verdict_on(GramBlocks(kernel, X), beta, y * penalties)
    keywords = {"C": 1, "reduction": "sum", "sample_weight": penalties, "kernel": kernel}
    task = read_task("soft_margin", X, y, keywords)
    general = certify(task.program, np.abs(beta[task.rows])).certificate
    assert found.accepted != spoiled
    assert (general.gap <= 1e-8) != spoiled
    assert found.certificate.lower == pytest.approx(general.lower, rel=1e-9)
    scores = found.scale * kernel(X) @ beta
    value = found.scale * beta @ scores / 2 + penalties @ np.maximum(1 - y * (scores + found.b), 0)
    assert found.certificate.upper == pytest.approx(value, rel=1e-8)
    assert found.certificate.upper >= general.lower


@pytest.mark.parametrize("beta", [[-0.5, 0.5], [-0.2, 0.25], [0.25, -0.25], [np.nan, 0.25]])
def test_an_infeasible_point_gets_no_lower_bound(beta):
    # With u = 1/4 the optimum is 3/8. The first β is the hard margin's, whose dual value is 1/2.
    gram, bounds = GramBlocks(svmqp.Linear(), np.array([[0.0], [2.0]])), np.array([-0.25, 0.25])
    right, wrong = verdict_on(gram, bounds, bounds), verdict_on(gram, np.array(beta), bounds, tol=0.9)
    assert right.accepted
    assert right.certificate.lower <= 3 / 8 <= right.certificate.upper
    assert right.b == pytest.approx(-0.5)  # the middle of [−1, 0]
    assert not wrong.accepted
    assert wrong.certificate.lower == -np.inf


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@given(st.integers(0, 99), st.sampled_from([1, 20, 200]), st.floats(-3, 4), st.sampled_from([1, 150]))
def test_the_allowance_covers_the_stored_values(seed, d, log_length, copies):
    points = np.random.default_rng(seed).standard_normal((3, d)) + 100
    gamma, beta = 10**log_length / d, np.full((1, 3 * copies), 0.1)
    exact = np.exp(-gamma * ((points.astype(np.longdouble)[:, None] - points) ** 2).sum(axis=2)).sum(axis=0)
    gram = GramBlocks(svmqp.Gaussian(gamma=gamma), points.repeat(copies, axis=0))
    scores, errors = gram.scores(gram.checked_matrix(), beta, gram.rounding)
    assert np.all(np.abs(scores - exact.repeat(copies) * copies * beta) <= errors)

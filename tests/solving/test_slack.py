"""The slack that a solution reports obeys complementary slackness."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import svmqp
from svmqp.optimality.certificate import certify
from svmqp.optimality.recovery import recover


def test_a_point_below_its_bound_has_no_slack_in_a_slightly_inexact_answer():
    X, y = load_breast_cancer(return_X_y=True)
    kernel = svmqp.Gaussian(8)
    solution = svmqp.solve("soft_margin", X, y, C=10, reduction="sum", standardize=True, kernel=kernel)
    alpha, signs = solution.alpha.copy(), 2 * y - 1
    free = (alpha > 0) & (alpha < 10)
    noise = np.random.default_rng(0).normal(scale=1e-8, size=free.sum())
    alpha[free] += signs[free] * (noise - noise.mean())  # Σ y_i α_i stays 0
    slack = recover(solution.task, certify(solution.task.program, alpha))["slack"]
    assert not slack[free].any()
    assert slack == pytest.approx(np.maximum(1 - signs * solution.decision_function(X), 0), abs=1e-6)

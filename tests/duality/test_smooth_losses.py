"""Duals of the losses in the table. The expected values are those of the primal, as CVXPY solves it."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import published
from support.primals import minimise


def with_loss(loss):
    def primal(X, y, C):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        return minimise(cp.sum_squares(w) / 2 + C * cp.sum(loss(X @ w + b, y)))

    return primal


def through_a_slack(X, y, C):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum(xi), cp.logistic(-cp.multiply(y, X @ w + b)) <= xi)


def by_class(f, y):
    return cp.sum(cp.logistic(-f[y > 0])) + 2 * cp.sum(cp.logistic(f[y < 0]))


CLASSIFIERS = {
    "logistic": (published.kernel_logistic, "(α_i/C) log(α_i/C) + (1 − α_i/C) log(1 − α_i/C)"),
    "dwd": (published.dwd, "2 Σ_i √α_i"),
    "exponential": (with_loss(lambda f, y: cp.exp(-cp.multiply(y, f))), "(α_i/C) log(α_i/C)"),
    "cubed hinge": (with_loss(lambda f, y: cp.pos(1 - cp.multiply(y, f)) ** 3), "2C Σ_i (α_i/(3C))^(3/2)"),
    "through a slack": (through_a_slack, "≤ C"),
    "by class": (with_loss(by_class), "≤ u_i"),
}
REGRESSORS = {
    "Poisson": (with_loss(lambda f, y: cp.exp(f) - cp.multiply(np.abs(y), f)), "α_i ≥ 0"),
    "fourth power": (with_loss(lambda f, y: (y - f) ** 4), "3C Σ_i |α_i/(4C)|^(4/3)"),
    "entropy": (with_loss(lambda f, y: -cp.entr(f) - cp.multiply(y, f)), "exp("),
    "logarithm": (with_loss(lambda f, y: f - cp.multiply(y**2, cp.log(f))), "log("),
}


@pytest.mark.parametrize("name", CLASSIFIERS | REGRESSORS)
def test_the_dual_has_the_primals_value_on_fresh_data(name):
    (primal, text), task = (
        (CLASSIFIERS | REGRESSORS)[name],
        "regression" if name in REGRESSORS else "classification",
    )
    derivation, (X, y) = svmqp.derive(primal, task), published.sample(task, m=25, seed=5)
    problems = derivation.dual(X, y, C=2.5), primal(X, y, 2.5)
    found, wanted = (problem.solve("SCS", eps=1e-9) for problem in problems)
    assert found == pytest.approx(wanted, rel=1e-6)
    assert text in next(step.text for step in derivation.steps if step.title == "Dual")
    assert "$x" not in derivation.source


def test_a_loss_that_rewards_the_wrong_side_is_given_no_decision_function():
    wrong = with_loss(lambda f, y: cp.exp(cp.multiply(y, f) - 1))
    assert "f(x)" not in svmqp.derive(wrong).steps[-1].text
    assert "f(x) = ⟨w, φ(x)⟩ + b" in svmqp.derive(published.kernel_logistic).steps[-1].text

"""Duals of the losses in the table. The expected values are those of the primal, as CVXPY solves it."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

import svmqp
from support import published
from support.primals import minimise
from svmqp.optimality.losses import LOSSES, PIECEWISE, Formula, Loss, Piecewise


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
    "gamma": (with_loss(lambda f, y: f + cp.multiply(y + 99, cp.exp(-f))), "C Σ_i (y_i + 99) ("),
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


def check_derived_solved_and_certified(loss, printed):
    primal, (X, y) = with_loss(loss), published.sample("regression", m=25, seed=5)
    wanted = primal(X, y, 2.5).solve("SCS", eps=1e-10)
    derivation = svmqp.derive(primal, "regression")
    assert printed in str(derivation)
    assert derivation.dual(X, y, C=2.5).solve("SCS", eps=1e-9) == pytest.approx(wanted, rel=1e-6)
    solution = svmqp.solve(primal, X, y, task="regression", params={"C": 2.5}, solver="engine")
    assert solution.certificate.lower == pytest.approx(wanted, rel=1e-7)
    assert solution.objective == pytest.approx(wanted, rel=1e-7)


def test_a_new_smooth_loss_is_one_row(monkeypatch):
    def loss(f, y):
        return f - cp.multiply(y**2, cp.log1p(f))

    with pytest.raises(svmqp.InputError, match="uses log1p"):
        svmqp.derive(with_loss(loss), "regression")
    row = Loss(
        ("log1p", None),
        value=lambda t: -np.log1p(t),
        slope=lambda t: -1 / (1 + t),
        curvature=lambda t: 1 / (1 + t) ** 2,
        conjugate=lambda a: -1 - a - np.log(-a),
        domain=(-np.inf, 0),
        argument=lambda a: -1 / a - 1,
        written_argument=("1/(−$x) − 1", "1/(-$x) - 1"),
        written=Formula("−log(1 + $x)", r"-\log(1 + $x)", "-cp.log1p($x)"),
        written_slope=Formula("−1/(1 + $x)", "-1/(1 + $x)", "-1 / (1 + $x)"),
        written_conjugate=Formula("−1 − $x − log(−$x)", r"-1 - $x - \log(-$x)", "-1 - $x - cp.log(-$x)"),
        least_argument=-1,
        sign=-1,
    )
    monkeypatch.setitem(LOSSES, "log1p", row)
    check_derived_solved_and_certified(loss, "log(1 + ")


class ramp(type(cp.abs(0))):
    """An atom that CVXPY lacks: t² on [−1, 0], 0 above that range, and a line below it."""

    def numeric(self, values):
        return np.clip(values[0], -1, 0) ** 2 - 2 * np.minimum(values[0] + 1, 0)


def test_a_new_piecewise_loss_is_one_row(monkeypatch):
    def in_cones(atom, args, **context):
        q, cost = cp.Variable(atom.shape), cp.Variable(atom.shape)
        cone = cp.SOC(1 + cost, cp.vstack([1 - cost, 2 * (args[0] - q)]))
        line = cp.Variable(atom.shape)
        return cost + line, [cone, line >= 0, line >= -2 * q]

    monkeypatch.setitem(CANON_METHODS, ramp, in_cones)
    row = Piecewise(
        lambda t: ramp.numeric(None, [t]),
        "ramp($x)",
        least_of=lambda q, t: (t - q) ** 2 + abs(q) - q,
        reason="The ramp of $a$ is the least value of $(a − q)² + |q| − q$ over $q$",
    )
    monkeypatch.setitem(PIECEWISE, "ramp", row)
    check_derived_solved_and_certified(lambda f, y: ramp(y - f) + cp.pos(y - f), "ramp(y_i − ⟨w, x_i⟩ − b)")

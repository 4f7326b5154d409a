"""Primals with the less common parts of CVXPY: cones, Parameters and perspectives."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp

X, Y = np.array([[0.0], [2.0]]), np.array([-1.0, 1.0])


def hinge(X, y):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return w, cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))


def with_a_norm(X, y, C):
    w, loss = hinge(X, y)
    return cp.Problem(cp.Minimize(cp.norm(w) + C * loss))


def with_a_cone(X, y, C):
    (w, loss), s = hinge(X, y), cp.Variable(name="s")
    return svmqp.Declaration(cp.Minimize(s + C * loss), {"cone": cp.SOC(s, w)})


def with_a_perspective(X, y, C):
    """‖w‖²/s + s is least at s = ‖w‖, where it is 2‖w‖."""
    (w, loss), s = hinge(X, y), cp.Variable(nonneg=True, name="s")
    return cp.Problem(cp.Minimize(cp.perspective(cp.sum_squares(w), s) + s + C * loss))


def test_a_cone_is_equivalent_to_its_norm():
    assert svmqp.check_equivalence(with_a_cone, with_a_norm, params={"C": 2}).ok


def test_a_cone_for_each_point():
    def ball(X, y):
        c, r = cp.Variable(X.shape[1], name="c"), cp.Variable(name="r")
        return cp.Problem(cp.Minimize(r), [cp.SOC(r * np.ones(len(X)), X - c[None, :], axis=1)])

    assert svmqp.solve(ball, [[0, 0], [6, 8], [3, 3]]).objective == pytest.approx(5)


@pytest.mark.filterwarnings("error")
def test_a_parameter_that_is_not_dpp_brings_no_warning():
    def primal(X, y):
        w, loss = hinge(X, y)
        return cp.Problem(cp.Minimize(cp.norm1(w) / cp.Parameter(pos=True, value=4) + loss))

    assert svmqp.solve(primal, X, Y).objective == pytest.approx(1 / 4)  # w = 1, with no loss


def test_a_perspective_is_solved_unless_its_scale_is_zero():
    assert svmqp.solve(with_a_perspective, X, Y, params={"C": 5}, tol=1e-6).objective == pytest.approx(
        2, 1e-5
    )
    try:
        value = svmqp.solve(with_a_perspective, X, Y, params={"C": 1e-3}, tol=1e-4).objective
    except svmqp.NotConvergedError:
        return  # CVXPY cannot evaluate it at s = 0, where a solver may land
    assert value == pytest.approx(2e-3, 1e-3)


def test_the_kkt_conditions_of_a_perspective_are_inconclusive():
    problem = with_a_perspective(X, Y, 5)
    problem.solve(solver="CLARABEL")
    report = str(svmqp.check_kkt(problem))
    assert "inconclusive" in report
    assert "refuted" not in report

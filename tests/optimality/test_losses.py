"""Each row of the table against the definitions: of a derivative, of a conjugate, and of CVXPY's atom."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from svmqp.optimality.losses import LOSSES, loss_named

ABOVE_ONE = [Fraction(3, 2), Fraction(2), Fraction(3)]
ROWS = [
    *LOSSES.values(),
    *(loss_named("power", p) for p in [Fraction(-2), Fraction(-1), Fraction(1, 2), *ABOVE_ONE]),
    *(loss_named(name, p) for name in ("pos_power", "abs_power") for p in ABOVE_ONE),
]
pytestmark = pytest.mark.parametrize("loss", ROWS, ids=lambda loss: f"{loss.key[0]} {loss.key[1]}")


def arguments(loss):
    t = np.array([-2.5, -0.7, 0.2, 0.9, 3.0])
    return t[t > loss.least_argument]


def in_cvxpy(formula, x):
    return cp.Expression.cast_to_const(eval(formula.source.replace("$x", "x"), {"cp": cp, "np": np, "x": x}))


def test_derivatives_are_limits_of_differences(loss):
    t, h = arguments(loss), 1e-6
    for function, derivative in ((loss.value, loss.slope), (loss.slope, loss.curvature)):
        assert_allclose(derivative(t), (function(t + h) - function(t - h)) / (2 * h), rtol=1e-7)


def test_the_conjugate_is_the_maximum_and_is_infinite_outside_its_domain(loss):
    grid = np.concatenate([-np.geomspace(1e-16, 1e3, 40_000), np.geomspace(1e-16, 1e3, 40_000)])
    grid = grid[grid > loss.least_argument]
    with np.errstate(over="ignore"):
        values = loss.value(grid)
    for a in (-1.5, -0.3, 0.3, 0.8, 1.5):
        gains = a * grid - values
        if loss.domain[0] <= a <= loss.domain[1]:
            assert loss.conjugate(np.array([a]))[0] == pytest.approx(gains.max(), rel=1e-5, abs=1e-6)
        else:
            assert abs(grid[gains.argmax()]) == 1e3
    t = arguments(loss)
    assert_allclose(loss.value(t) + loss.conjugate(loss.slope(t)), t * loss.slope(t), rtol=1e-13)


def test_the_source_says_the_same_and_is_convex(loss):
    t = arguments(loss)
    a = loss.slope(t)
    assert_allclose(in_cvxpy(loss.written, t).value, loss.value(t))
    assert_allclose(in_cvxpy(loss.written_slope, t).value, a)
    assert_allclose(
        float(loss.conjugate_factor) * in_cvxpy(loss.written_conjugate, a).value, loss.conjugate(a)
    )
    assert in_cvxpy(loss.written, cp.Variable(2)).is_convex()
    assert (float(loss.conjugate_factor) * in_cvxpy(loss.written_conjugate, cp.Variable(2))).is_convex()
    assert pickle.loads(pickle.dumps(loss)).key == loss.key

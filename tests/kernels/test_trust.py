"""What the certificate takes from a kernel: its formula, its compiled sums and their rounding error."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp
from svmqp.data.arrays import product_in_runs
from svmqp.kernels import jit, tiles
from svmqp.kernels.space import KernelSpace

X = np.random.default_rng(0).standard_normal((1100, 3))
Y = X[:, 0] * X[:, 1] > 0


@pytest.mark.parametrize("factor", [2, 1 + 1e-8])
def test_a_wrong_gamma_in_the_compiled_code_is_caught(monkeypatch, factor):
    right = tiles.GaussianTiles.__init__
    monkeypatch.setattr(tiles.GaussianTiles, "__init__", lambda s, g, *rest: right(s, factor * g, *rest))
    with pytest.raises(svmqp.SvmqpError, match="disagrees with its formula"):
        svmqp.solve("kernel_dual", X, Y, kernel="gaussian")


def test_a_wrong_constant_in_the_compiled_polynomial_is_caught(monkeypatch):
    right = tiles.PolynomialTiles.__init__
    monkeypatch.setattr(tiles.PolynomialTiles, "__init__", lambda s, p, c, *rest: right(s, p, 2 * c, *rest))
    with pytest.raises(svmqp.SvmqpError, match="disagrees with its formula"):
        KernelSpace(svmqp.Polynomial(2), X).scores(np.ones(len(X)))


@pytest.mark.parametrize("parent", [svmqp.Gaussian, svmqp.Polynomial, svmqp.Linear])
@pytest.mark.parametrize("method", ["__call__", "matrix"])
def test_a_subclass_with_its_own_formula_is_honoured(parent, method):
    # Two points at the distance² 4 · 3 in feature space: the optimum is 2/12.
    tripled = type("Tripled", (parent,), {method: lambda _, X, Z: 3 * X @ Z.T})
    solution = svmqp.solve("kernel_dual", [0, 2], [0, 1], kernel=tripled(), C=100, solver="engine")
    assert solution.objective == pytest.approx(1 / 6, rel=1e-8)
    assert solution.decision_function([3]) == pytest.approx([2])


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@given(
    st.integers(0, 99), st.sampled_from([1, 3, 20, 300]), st.sampled_from([1, 300, 700]), st.floats(0.01, 40)
)
def test_the_allowance_covers_repeated_points(seed, d, copies, length):
    ends = np.random.default_rng(seed).standard_normal((2, d))
    square = ((ends[0].astype(np.longdouble) - ends[1]) ** 2).sum()
    gamma, share = float(4 * length / square), 0.5 / copies
    space = KernelSpace(svmqp.Gaussian(gamma=gamma), np.repeat(ends, copies, axis=0))
    scores = space.scores(np.full(2 * copies, share))
    exact = np.longdouble(share) * copies * (1 + np.exp(-gamma * square))
    assert np.all(np.abs(scores.values - exact) <= scores.error)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@pytest.mark.skipif(jit.BLOCK is None, reason="BLAS chooses the order of the terms")
@pytest.mark.parametrize("d", [100, 250, 1000])
def test_the_allowance_covers_many_equal_features(d):
    weights = np.isin(np.arange(1002), [0, 1001]).astype(float)
    for value, length in np.random.default_rng(0).uniform([0.5, 1], [2, 14], (6, 2)):
        gamma, points = 4 * length / (d * value**2), np.repeat([[0.0] * d, [value] * d], 501, axis=0)
        scores = KernelSpace(svmqp.Gaussian(gamma=gamma), points).scores(weights)
        exact = 1 + np.exp(-np.longdouble(gamma) * d * value * value)
        assert np.all(np.abs(scores.values - exact) <= scores.error)


@given(st.integers(1, 3000), st.floats(0.1, 1))
def test_a_sum_of_equal_terms_keeps_its_digits(terms, value):
    total = product_in_runs(np.full((1, terms), value), np.ones((terms, 3)))[0, 0]
    assert abs(Fraction(total) - terms * Fraction(value)) <= 4 * math.ulp(total)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
def test_the_polynomials_allowance_grows_with_the_inner_products_terms():
    points = np.random.default_rng(0).standard_normal((60, 40))
    weights = np.eye(60)[0] + 0.01  # one term dominates, so errors do not average out
    scores = KernelSpace(svmqp.Polynomial(3), points).scores(weights)
    exact = (points.astype(np.longdouble) @ points.T + 1) ** 3 @ weights
    assert np.all(np.abs(scores.values - exact) <= scores.error)

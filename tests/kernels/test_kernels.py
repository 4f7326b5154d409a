import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

import svmqp
from support import blobs
from svmqp.kernels import formulas, gram

X, Y = blobs(d=3)


def test_values_match_scikit_learn():
    assert svmqp.Gaussian(sigma=2)(X, X[:5]) == pytest.approx(pairwise.rbf_kernel(X, X[:5], gamma=1 / 8))
    assert svmqp.Polynomial(3, 2, 0.5)(X) == pytest.approx(pairwise.polynomial_kernel(X, X, 3, 0.5, 2))


@pytest.mark.parametrize("left", [np.array, sparse.csr_array])
@pytest.mark.parametrize("right", [np.array, sparse.csr_array])
@pytest.mark.parametrize("offset", [1e3, 1e10])
def test_sparse_rows_keep_their_digits_far_from_the_origin(left, right, offset, monkeypatch):
    monkeypatch.setattr(formulas, "_COMPILED_ENTRIES", 0 if sparse.csr_array in (left, right) else np.inf)
    points = X * (X > -1) + offset * (np.arange(len(X)) % 3)[:, None]
    exact, kernel = np.exp(-cdist(points, points[:9], "sqeuclidean") / 2), svmqp.Gaussian(1)
    assert kernel.matrix(left(points), right(points[:9])) == pytest.approx(exact, abs=1e-13)
    assert kernel.product(left(points), right(points[:9]), np.ones(9)) == pytest.approx(exact.sum(axis=1))


def test_the_gaussian_keeps_its_digits_far_from_the_origin():
    K = svmqp.Gaussian(1)([-1e9, 1e9, 1e9 + 1])
    assert K[1, 2] == pytest.approx(np.exp(-0.5), rel=1e-15)


@given(st.integers(1, 4), st.floats(0, 3), st.floats(0.1, 2))
def test_both_kinds_of_features_give_the_polynomial_kernel(degree, c, gamma):
    K = (gamma * X @ X.T + c) ** degree
    for features in (gram.monomials(svmqp.Polynomial(degree, c, gamma), X), gram.factor(K)):
        assert np.abs(features @ features.T - K).max() <= 1e-12 * K.max()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_singular_matrix_is_valid_at_any_scale(scale, dtype):
    solution = svmqp.solve(
        "kernel_dual", (scale * X @ X.T).astype(dtype), Y, kernel="precomputed", C=1 / scale
    )
    assert scale * solution.objective == pytest.approx(svmqp.solve("dual", X, Y, C=1).objective, rel=1e-5)


def test_a_large_entry_does_not_hide_a_negative_eigenvalue():
    with pytest.raises(svmqp.InputError, match="eigenvalue is -1"):
        svmqp.solve("sphere_dual", [[1e12, 0, 0], [0, 1, 2], [0, 2, 1]], kernel="precomputed")


def test_a_kernel_checked_on_a_subsample_is_an_assumption(monkeypatch):
    monkeypatch.setattr("svmqp.kernels.sample.SPECTRUM_ROWS", 10)
    assert (
        "subsample of 10 of 30"
        in svmqp.solve("dual", X @ X.T, Y, kernel="precomputed").certificate.assumption
    )


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        (svmqp.Gaussian, {"sigma": 0}, "sigma must be positive"),
        (svmqp.Gaussian, {"sigma": 1, "gamma": 1}, "not both"),
        (svmqp.Polynomial, {"c": -1}, "c must be zero or positive"),
        (svmqp.Polynomial, {"degree": 1.5}, "whole number"),
    ],
)
def test_bad_parameters(kind, parameters, message):
    with pytest.raises(svmqp.InputError, match=message):
        kind(**parameters)


def test_single_precision_is_recognised_in_any_container():
    expected = svmqp.solve("dual", X, Y).objective
    K = (X @ X.T).astype(np.float32).tolist()
    assert svmqp.solve("dual", K, Y, kernel="precomputed").objective == pytest.approx(expected, rel=1e-4)
    solution = svmqp.solve("dual", X, Y, kernel=lambda x, z: np.float32(x @ z), tol=1e-4)
    assert solution.objective == pytest.approx(expected, rel=1e-4)
    assert "single precision" in solution.certificate.assumption

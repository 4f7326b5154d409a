"""Compiled kernel values against plain subtraction in extended precision."""

import numpy as np
import pytest
from scipy import sparse

import svmqp
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.space import KernelSpace


def exact_kernel(gamma, X, Z):
    X, Z = X.astype(np.longdouble), Z.astype(np.longdouble)
    return np.array([np.exp(-gamma * ((X - z) ** 2).sum(axis=1)) for z in Z]).T


def table(kind, rows):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, {"wide": 150, "wider": 410, "sparse": 40}.get(kind, 3)))
    if kind == "clusters":
        X += 1e7 * random.integers(0, 3, (rows, 1))
    return X * (X > 1) if kind == "sparse" else X + 1e3 * (kind == "shifted")


CASES = [("plain", 1e-4), ("plain", 0.5), ("plain", 60), ("shifted", 0.5), ("wide", 0.01), ("sparse", 0.1)]


@pytest.mark.parametrize(("kind", "gamma"), [*CASES, ("wider", 0.004)])
@pytest.mark.parametrize(("dtype", "accuracy"), [(np.float64, 5e-14), (np.float32, 3e-5)])
def test_stored_values(kind, gamma, dtype, accuracy):
    X = table(kind, 333)
    given = sparse.csr_array(X) if kind == "sparse" else X
    sources, targets, stored = np.arange(0, 333, 5), np.arange(3, 333), np.zeros((67, 330), dtype)
    svmqp.Gaussian(gamma=gamma).tiles(given, given).fill(stored, np.arange(67)[::-1].copy(), sources, targets)
    assert np.abs(stored[::-1] - exact_kernel(gamma, X[targets], X[sources]).T).max() < accuracy


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@pytest.mark.parametrize(("kind", "gamma"), [*CASES, ("clusters", 0.5)])
@pytest.mark.parametrize("signed", [False, True])
def test_the_scores_rounding_estimate_covers_their_error(kind, gamma, signed):
    X = table(kind, 1500)
    weights = np.random.default_rng(1).uniform(-1 if signed else 0, 1, 1500)
    scores = KernelSpace(svmqp.Gaussian(gamma=gamma), sparse.csr_array(X) if kind == "sparse" else X).scores(
        weights
    )
    error = np.abs(scores.values[:100] - exact_kernel(gamma, X[:100], X) @ weights)
    assert np.all(error <= 2 * scores.error[:100])
    assert np.median(error / scores.error[:100]) < 0.5


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@pytest.mark.parametrize(("kind", "gamma"), [*CASES[:-1], ("clusters", 0.5)])
def test_a_stored_matrix_has_the_same_bits_compiled_and_keeps_its_rounding_estimate(kind, gamma):
    X, weights = table(kind, 200), np.random.default_rng(1).uniform(-1, 1, (1, 200))
    plain, compiled = (GramBlocks(svmqp.Gaussian(gamma=gamma), X, compiled=each) for each in (False, True))
    K = plain.checked_matrix()
    np.testing.assert_array_equal(K, compiled.checked_matrix())
    scores, error = plain.scores(K, weights, plain.rounding)
    assert np.all(np.abs(scores - weights @ exact_kernel(gamma, X, X)) <= error)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("d", [128, 1000, 4000])
def test_the_rounding_estimates_cover_equal_features(layout, d):
    X, rows, gamma = np.random.default_rng(d).normal(size=(20, 1)) * np.ones(d), np.arange(20), 3 / d
    inner, given = (X.astype(np.longdouble) ** 2).sum(axis=1), layout(X)
    for kernel, exact in (
        (svmqp.Gaussian(gamma=gamma), 1),
        (svmqp.Polynomial(3, 1, gamma), (gamma * inner + 1) ** 3),
    ):
        blocks, tiled, unit = GramBlocks(kernel, given), np.zeros((20, 20)), np.finfo(float).eps * exact
        kernel.tiles(given, given).fill(tiled, rows, rows, rows)
        assert np.all(np.abs(tiled.diagonal() - exact) <= unit * kernel.rounding_of_sums(given, given))
        assert np.all(np.abs(blocks.checked_matrix().diagonal() - exact) <= unit * blocks.rounding)


def test_zeros_and_constant_columns_add_nothing_to_the_rounding_estimate():
    X, kernel = table("wider", 50), svmqp.Gaussian(gamma=1 / 410)
    padded = np.c_[X, np.zeros((50, 200)), np.full((50, 200), 0.1)]
    assert np.all(kernel.rounding_of_sums(padded, padded) < 2**0.5 * kernel.rounding_of_sums(X, X))


@pytest.mark.parametrize("kernel", [svmqp.Gaussian(gamma=0.003), svmqp.Polynomial(3, 0, 0.003)])
def test_with_many_features_each_shared_value_serves_twice(kernel):
    random = np.random.default_rng(3)
    X, weights = random.standard_normal((1400, 300)), random.standard_normal(1300)
    sources, targets = np.arange(1300), np.arange(100, 1400)
    sums = kernel.tiles(X, X).sums(sources, weights, targets, np.float64, sizes=True)
    K = kernel(X[sources], X[targets])
    np.testing.assert_allclose(sums, [weights @ K, np.abs(weights) @ np.abs(K)], atol=1e-11, rtol=1e-13)


@pytest.mark.parametrize("layouts", [(np.array, np.array), (sparse.csr_array, np.array)])
def test_a_large_product_equals_small_ones(layouts):
    kernel, points = svmqp.Gaussian(gamma=0.1), table("sparse", 12_000)
    X, Z, weights = points[:9000], points[8500:], np.random.default_rng(2).standard_normal(3500)
    product = kernel.product(layouts[0](X), layouts[1](Z), weights)
    np.testing.assert_allclose(product[::200], exact_kernel(0.1, Z, X[::200]).T @ weights, atol=1e-11)

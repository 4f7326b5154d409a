"""Compiled polynomial values against the formula in extended precision."""

import numpy as np
import pytest
from scipy import sparse

import svmqp


@pytest.mark.parametrize(("layout", "d"), [(np.array, 5), (np.array, 450), (sparse.csr_array, 30)])
@pytest.mark.parametrize(("degree", "c"), [(2, 0), (3, 0.7)])
def test_values_and_sums(layout, d, degree, c):
    random = np.random.default_rng(0)
    X, weights = random.standard_normal((200, d)), random.standard_normal(67)
    X *= np.abs(X) > 0.8
    sources, targets, given = np.arange(0, 200, 3), np.arange(5, 200), layout(X)
    K = ((X[sources].astype(np.longdouble) @ X[targets].T / d + c) ** degree).astype(float)
    tiles, stored = svmqp.Polynomial(degree, c, 1 / d).tiles(given, given), np.zeros((67, 195))
    tiles.fill(stored, np.arange(67), sources, targets)
    assert stored == pytest.approx(K, abs=1e-14 * K.max())
    sums = tiles.sums(sources, weights, targets, np.float64, sizes=True)
    assert sums == pytest.approx(np.array([weights @ K, np.abs(weights) @ np.abs(K)]), abs=1e-13 * K.max())


def test_single_precision_is_kept_from_values_that_it_would_blur():
    X = np.random.default_rng(0).standard_normal((50, 3))
    suits = [svmqp.Polynomial(3).tiles(Z, Z).suits_single() for Z in (X, X + 100, X * 1e8, X * 1e-3)]
    assert suits == [True, False, False, False]

"""Coordinate ascent settles wide sparse problems in a few rounds, whatever their points have in common."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVC

import svmqp
from svmqp.data.arrays import block_of, magnitudes, squared_norms


@pytest.mark.parametrize("kind", ["positive", "centred", "common words"])
def test_a_few_rounds_reach_the_optimum_of_libsvm(kind):
    random = np.random.default_rng(0)
    X = sparse.random_array((1100, 6000), density=0.004, rng=random, format="csr")
    if kind == "centred":
        X.data -= 0.5
    if kind == "common words":
        X = sparse.hstack([X, sparse.csr_array(random.random((1100, 3)) < 0.6)], format="csr")
    y = np.sort(np.where(random.random(1100) < 0.3, 1, -1))
    solution = svmqp.solve("soft_margin", X, y, C=1, reduction="sum", solver="engine", max_iter=10)
    K = (X @ X.T).toarray()
    model = SVC(kernel="precomputed", tol=1e-9).fit(K, y)
    signed, at = model.dual_coef_[0], model.support_
    assert solution.objective == pytest.approx(
        np.abs(signed).sum() - signed @ K[at][:, at] @ signed / 2, 1e-7
    )


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.integers(-3, 3)), min_size=1), st.integers(0, 3))
def test_sparse_arithmetic_adds_repeated_entries_first(entries, start):
    rows, columns, values = np.array(sorted(entries)).T
    X = sparse.csr_array((values * 1.0, columns, np.searchsorted(rows, np.arange(5))), shape=(4, 4))
    table = X.toarray()
    assert (magnitudes(X).toarray() == np.abs(table)).all()
    assert (squared_norms(X) == (table**2).sum(axis=1)).all()
    assert (block_of(X, slice(start, start + 2)).toarray() == table[start : start + 2]).all()

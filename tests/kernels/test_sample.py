"""What is taken from the data: their standardisation, and the width of a Gaussian kernel."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.preprocessing import StandardScaler

import svmqp


def wide(m, d):
    """Sparse, with one full column far from the origin."""
    random = np.random.default_rng(0)
    few = sparse.random_array((m, d), density=10 / d, rng=random)
    X = sparse.hstack([few, 1e6 + random.normal(size=(m, 1))], format="csr")
    return sparse.csr_array(X), np.arange(m) % 2


@pytest.mark.parametrize("kernel", ["linear", svmqp.Gaussian(30)])
def test_large_sparse_data_are_standardised_without_becoming_dense(kernel):
    X, y = wide(100, 110_000)
    solution = svmqp.solve("soft_margin", X, y, C=1e-3, reduction="sum", kernel=kernel, standardize=True)
    Z = StandardScaler().fit_transform(X[:, np.unique(X.indices)].toarray())
    peer = svm.SVC(C=1e-3, kernel="linear" if kernel == "linear" else "rbf", gamma=1 / 1800, tol=1e-10)
    wanted = peer.fit(Z, y).decision_function(Z[:3])
    np.testing.assert_allclose(solution.decision_function(X[:3]), wanted, atol=1e-6)
    assert solution.task.sample.X.nnz == X.nnz


@pytest.mark.parametrize(("name", "kernel"), [("no_bias", "linear"), ("soft_margin", "polynomial")])
def test_a_model_that_needs_the_centring_is_refused_before_it_fills_the_memory(name, kernel):
    with pytest.raises(svmqp.InputError, match="makes sparse data dense"):
        svmqp.solve(name, *wide(5000, 40_000), kernel=kernel, standardize=True)

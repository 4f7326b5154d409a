"""Problems large enough for the compiled loops, against LIBSVM and published optima."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC, OneClassSVM

import svmqp
from support import blobs
from svmqp.engine import working_set

M = 1300


def dual_value(K, signed):
    return np.abs(signed).sum() - signed @ K @ signed / 2


def libsvm_value(K, y, C, weights=None):
    model = SVC(kernel="precomputed", C=C, tol=1e-9).fit(K, y, weights)
    return dual_value(K[np.ix_(model.support_, model.support_)], model.dual_coef_[0])


def data(kind):
    """The table, its kernel, and the kernel's matrix from scikit-learn."""
    X, y = blobs(1, M, 4, 1.0)
    padding = np.random.default_rng(0).standard_normal((M, 900))
    if kind.startswith("sparse"):
        X = sparse.csr_array(np.hstack([X, padding * (padding > 2)]))
    elif kind.startswith("wide"):
        X = np.hstack([X, padding[:, :700] / 20])
    if kind.endswith("linear"):
        K = X @ X.T
        return X, y, svmqp.Linear(), K.toarray() if sparse.issparse(K) else K
    if kind == "polynomial":
        return X, y, svmqp.Polynomial(3, 1, 0.05), polynomial_kernel(X, degree=3, gamma=0.05, coef0=1)
    gamma = {"far": 8.0, "sparse": 0.01}.get(kind, 0.3)
    K = rbf_kernel(X, gamma=gamma)
    if kind == "precomputed":
        return K, y, svmqp.Precomputed(), K
    if kind == "function":
        return X, y, lambda A, B: rbf_kernel(A, B, gamma=gamma), K
    return X, y, svmqp.Gaussian(gamma=gamma), K


@pytest.mark.parametrize(
    "kind",
    [
        "gaussian",
        "far",
        "wide",
        "sparse",
        "polynomial",
        "precomputed",
        "function",
        "wide linear",
        "sparse linear",
    ],
)
def test_a_weighted_classifier_has_libsvms_optimum(kind):
    X, y, kernel, K = data(kind)
    weights = np.random.default_rng(1).uniform(0.3, 2, M)
    keywords = {"C": 0.5, "reduction": "sum", "sample_weight": weights, "kernel": kernel}
    solution = svmqp.solve("kernel_dual", X, y, solver="engine", **keywords)
    # LIBSVM holds K in single precision.
    assert solution.objective == pytest.approx(libsvm_value(K, y, 0.5, weights), rel=1e-7)
    signed = np.where(y > 0, 1, -1) * solution.alpha
    assert solution.objective == pytest.approx(dual_value(K, signed), rel=1e-8)
    assert np.all(solution.alpha[np.sign(signed + y) * solution.decision_function(X) > 1.001] == 0)


@pytest.mark.parametrize(
    ("shift", "cache_mb", "is_stored"), [(0.1, 100, True), (0.1, 15, False), (3, 100, False)]
)
def test_wide_data_get_their_whole_matrix_if_most_rows_are_needed_and_fit(
    monkeypatch, shift, cache_mb, is_stored
):
    y = np.resize([-1, 1], M)
    X = np.random.default_rng(0).standard_normal((M, 90)) + shift * (y[:, None] > 0)
    rounds, run = [], working_set._KernelRounds.run
    monkeypatch.setattr(working_set._KernelRounds, "run", lambda own: rounds.append(own) or run(own))
    keywords = {"C": 10, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=0.01), "cache_mb": cache_mb}
    solution = svmqp.solve("kernel_dual", X, y, **keywords)
    assert solution.objective == pytest.approx(libsvm_value(rbf_kernel(X, gamma=0.01), y, 10), rel=1e-7)
    assert (not rounds) == is_stored


@pytest.mark.parametrize("kind", ["gaussian", "sparse linear"])
def test_one_class_has_libsvms_optimum(kind):
    X, _, kernel, K = data(kind)
    model = OneClassSVM(kernel="precomputed", nu=0.3, tol=1e-9).fit(K)
    alpha = model.dual_coef_[0] / (0.3 * M)
    expected = -alpha @ K[np.ix_(model.support_, model.support_)] @ alpha / 2
    solution = svmqp.solve("one_class", X, nu=0.3, kernel=kernel, solver="engine")
    assert solution.objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("kind", ["gaussian", "polynomial", "sparse linear"])
def test_a_sphere_holds_every_point_and_equals_its_dual(kind):
    X, _, kernel, K = data(kind)
    alpha = svmqp.solve("enclosing_sphere", X, kernel=kernel, solver="engine").alpha
    squares = np.diag(K) - 2 * K @ alpha + alpha @ K @ alpha
    assert alpha.sum() == pytest.approx(1, abs=1e-12)
    assert squares.max() == pytest.approx(alpha @ squares, rel=1e-8)


@pytest.mark.parametrize("kind", ["far", "sparse linear"])
def test_a_hard_margin_is_a_soft_one_at_a_high_cost(kind):
    X, y, kernel, K = data(kind)
    if kind != "far":
        y = np.sign(X[:, [0]].toarray()[:, 0] - 1)
    solution = svmqp.solve("hard_margin", X, y, kernel=kernel, solver="engine")
    assert solution.objective == pytest.approx(libsvm_value(K, y, 2 * solution.alpha.max()), rel=1e-6)


def test_repeated_rows_under_a_nearly_singular_kernel_equal_weights():
    X, y = blobs(2, 700, 2, 1.0)
    keywords = {"C": 300, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=0.05), "solver": "engine"}
    repeated = svmqp.solve("dual", np.tile(X, (3, 1)), np.tile(y, 3), **keywords)
    weighted = svmqp.solve("dual", X, y, sample_weight=np.full(700, 3), **keywords)
    assert repeated.objective == pytest.approx(weighted.objective, rel=2e-8)


def test_phoneme_has_its_reference_optimum(shared_data):
    table = np.loadtxt(shared_data / "phoneme.csv", delimiter=",")
    keywords = {"C": 10, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=1)}
    solution = svmqp.solve("kernel_dual", table[:, :-1], table[:, -1], **keywords)
    assert solution.solver == "engine"
    assert solution.objective == pytest.approx(12526.93250, rel=1.1e-8)

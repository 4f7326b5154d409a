"""Every fit of svmqp's own estimators is certified, so its audit must pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris

import svmqp
from support import blobs
from svmqp.estimators import SVC, SVDD, EnclosingSphere, OneClassSVM

X, y = blobs(m=24)
WEIGHTS = np.arange(24) % 4 / 2
KERNELS = ["linear", "rbf", "gaussian", "poly", "polynomial", "precomputed", svmqp.Gaussian(2), np.inner]
MODELS = {
    "soft": lambda: SVC(C=3, class_weight="balanced"),
    "one-class": lambda: OneClassSVM(nu=0.3),
    "svdd": SVDD,
    "svdd with nu = 1": lambda: SVDD(nu=1),
    "svdd with C": lambda: SVDD(C=0.2),
    "collapsed": lambda: SVDD(C=0.01),
    "sphere": EnclosingSphere,
}


def test_weighted_iris():
    points, labels = (values[50:] for values in load_iris(return_X_y=True))
    weights = np.where(np.arange(100) < 50, 9.0, 1.0)
    model = SVC().fit(points, labels, sample_weight=weights)
    assert svmqp.audit(model, points, labels, tol=1e-7).ok
    assert svmqp.audit(model, points[::-1], labels[::-1], sample_weight=weights[::-1], tol=1e-7).ok
    assert not svmqp.audit(model, points, labels, sample_weight=np.ones(100)).ok
    with pytest.raises(svmqp.InputError, match="another order"):
        svmqp.audit(model, points[::-1], labels[::-1])


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(
    kernel=st.sampled_from(KERNELS),
    weighted=st.booleans(),
    container=st.sampled_from([np.array, sparse.csr_array]),
)
def test_a_fit_passes_its_audit(name, kernel, weighted, container):
    points, labels = X @ X.T if kernel == "precomputed" else container(X), y if name == "soft" else None
    weights = {"sample_weight": WEIGHTS} if weighted and name != "sphere" else {}
    model = MODELS[name]().set_params(kernel=kernel).fit(points, labels, **weights)
    report = svmqp.audit(model, points, labels, tol=1e-6)
    assert report.ok, report
    assert report.objective == pytest.approx(model.certificate_.upper, rel=1e-6)


@pytest.mark.parametrize("C", [np.inf, 1e14])
def test_a_margin_without_slack_passes(C):
    assert svmqp.audit(SVC(C=C, gamma=2).fit(X, y), X, y).ok


@pytest.mark.parametrize("keywords", [{"class_weight": {7: 0}}, {}])
def test_a_class_of_weight_zero_is_left_out(keywords):
    labels = np.where(np.arange(24) < 4, 7, y)
    model = SVC(**keywords).fit(X, labels, sample_weight=None if keywords else 1.0 * (labels != 7))
    assert svmqp.audit(model, X, labels).ok


@pytest.mark.parametrize("kind", [SVDD, EnclosingSphere])
def test_a_changed_radius_is_refuted(kind):
    with pytest.raises(svmqp.InputError, match="not fitted"):
        svmqp.audit(kind(), X)
    model = kind(kernel="rbf").fit(X)
    model.radius_ *= 1.1
    assert svmqp.audit(model, X)["optimality"].verdict == "refuted"


def test_a_kernel_that_is_only_conditionally_semidefinite():
    K = -np.linalg.norm(X[:, None] - X, axis=2)
    model = SVC(kernel="precomputed").fit(K, y)
    assert svmqp.audit(model, K, y, tol=1e-6).ok
    model.intercept_ += 0.1
    assert not svmqp.audit(model, K, y).ok
    unbalanced = svmqp.audit([0.5, 0.5001], [[0, -2], [-2, 0]], [0, 1], C=9, kernel="precomputed")
    assert (unbalanced["optimality"].verdict, unbalanced.certificate.upper) == ("inconclusive", np.inf)


def test_rounding_error_in_the_scores_refutes_nothing():
    points, labels = load_breast_cancer(return_X_y=True)
    report = svmqp.audit(SVC(kernel="poly", gamma="auto").fit(points, labels), points, labels)
    assert "refuted" not in report.tally
    assert report.failing_rows == {}

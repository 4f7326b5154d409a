"""SVC against scikit-learn's, whose single-precision kernel values set the tolerance."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp
from svmqp.data.arrays import dense
from svmqp.estimators import SVC


def classes(count, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(70) % (count + 1) % count)
    return rng.normal(size=(70, 4)) + 1.5 * np.eye(4)[codes] + 0.3, np.array(["d", "a", "c", "b"])[codes]


NEW = classes(4, seed=1)[0]


def assert_same_model(ours, peer, points):
    for name in ("classes_", "support_", "n_support_", "class_weight_", "shape_fit_", "fit_status_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(peer, name), err_msg=name)
    for name in ("dual_coef_", "intercept_", "support_vectors_", "coef_"):
        assert type(getattr(ours, name, None)) is type(getattr(peer, name, None)), name
        if hasattr(peer, name):
            np.testing.assert_allclose(dense(getattr(ours, name)), dense(getattr(peer, name)), atol=2e-4)
    assert ours.n_iter_.shape == peer.n_iter_.shape
    np.testing.assert_allclose(ours.decision_function(points), peer.decision_function(points), atol=2e-4)
    np.testing.assert_array_equal(ours.predict(points), peer.predict(points))


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "linear", "C": 0.5, "decision_function_shape": "ovo"},
        {"kernel": "poly", "coef0": 1, "gamma": "auto", "break_ties": True},
        {"C": 3, "gamma": 0.4, "class_weight": "balanced"},
        {"class_weight": {"a": 3}},
    ],
    ids=str,
)
def test_it_is_scikit_learns_model(count, container, parameters):
    X, y = classes(count)
    X = container(X * (abs(X) > 0.3))
    ours, peer = SVC(**parameters).fit(X, y), svm.SVC(**parameters, tol=1e-9).fit(X, y)
    assert_same_model(ours, peer, container(NEW))


def test_sample_weights_multiply_class_weights():
    X, y = classes(3)
    parameters, weights = {"gamma": 0.3, "class_weight": "balanced"}, np.linspace(0.2, 3, len(y))
    peer = svm.SVC(**parameters, tol=1e-9).fit(X, y, weights)
    assert_same_model(SVC(**parameters).fit(X, y, weights), peer, NEW)


def test_a_kernel_matrix_and_a_kernel_function():
    X, y = classes(3)
    K, peer = laplacian_kernel(X), svm.SVC(kernel="precomputed", tol=1e-9)
    assert_same_model(SVC(kernel="precomputed").fit(K, y), peer.fit(K, y), laplacian_kernel(NEW, X))
    scores = SVC(kernel=laplacian_kernel).fit(X, y).decision_function(NEW)
    np.testing.assert_allclose(scores, peer.decision_function(laplacian_kernel(NEW, X)), atol=2e-4)
    np.testing.assert_array_equal(
        cross_val_score(SVC(kernel="precomputed"), K, y), cross_val_score(peer, K, y)
    )


def test_the_certificates_enclose_the_dual_value_of_scikit_learns_answers():
    X, y = classes(3)
    values = []
    for pair in (["a", "c"], ["a", "d"], ["c", "d"]):
        peer = svm.SVC(gamma=0.3, tol=1e-9).fit(X[np.isin(y, pair)], y[np.isin(y, pair)])
        signed = peer.dual_coef_[0]
        values.append(abs(signed).sum() - signed @ rbf_kernel(peer.support_vectors_, gamma=0.3) @ signed / 2)
    ours = SVC(gamma=0.3).fit(X, y)
    assert [each.lower for each in ours.certificates_] == pytest.approx(values, rel=1e-8)
    assert (ours.certificate_.lower, ours.certificate_.upper) == pytest.approx([sum(values)] * 2, rel=1e-8)
    assert ours.certificate_.gap <= 1e-8


@given(st.lists(st.integers(0, 3), min_size=70, max_size=70), st.sampled_from([np.asarray, sparse.csr_array]))
def test_whole_weights_equal_repeated_rows(weights, container):
    X, y = classes(3)
    X, weights = X * (X > 0), np.array(weights)
    weights[[np.argmax(y == "a"), np.argmax(y == "c")]] += 1  # the third class may vanish
    weighted = SVC().fit(container(X), y, weights)
    repeated = SVC().fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_array_equal(weighted.classes_, repeated.classes_)
    np.testing.assert_allclose(weighted.decision_function(NEW), repeated.decision_function(NEW), atol=1e-6)


def test_an_infinite_C_is_the_hard_margin():
    model = SVC(C=np.inf, kernel="linear").fit([[0], [1e-4], [1]], [0, 1, 1])
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((2e4, -1))


def test_the_pair_that_cannot_be_separated_is_named():
    with pytest.raises(svmqp.NotSeparableError, match="'b' and 'c'") as caught:
        SVC(C=np.inf, kernel="linear").fit([[-9], [0], [1], [2]], list("abcb"))
    assert caught.value.witness.weights == pytest.approx([0, 0.5, 1, 0.5])


def test_a_fit_that_stops_early_leaves_no_model():
    X, y = classes(2)
    model = SVC().fit(X, y).set_params(max_iter=1, kernel="linear")
    with pytest.raises(svmqp.NotConvergedError, match="max_iter=1"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_grid_search_in_a_pipeline_gives_the_same_scores():
    grid = {"svc__C": [0.3, 10], "svc__kernel": ["linear", "rbf"]}
    ours, peer = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3).fit(*classes(3)).cv_results_
        for model in (SVC(), svm.SVC(tol=1e-9))
    )
    np.testing.assert_array_equal(ours["mean_test_score"], peer["mean_test_score"])


def test_calibration_stands_in_for_probability():
    ours, peer = (
        CalibratedClassifierCV(model, cv=2, ensemble=False).fit(*classes(2)).predict_proba(NEW)
        for model in (SVC(), svm.SVC(tol=1e-9))
    )
    np.testing.assert_allclose(ours, peer, atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"kernel": "sigmoid"}, "not positive semidefinite"),
        ({"kernel": "poly", "coef0": -1}, "not positive semidefinite"),
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"kernel": "precomputed"}, "square"),
        ({"probability": True}, "CalibratedClassifierCV"),
        ({"gamma": "large"}, "'scale', 'auto'"),
        ({"C": 0}, "C must be positive"),
        ({"C": None}, "C must be a number"),
        ({"cache_size": 0}, "cache_size"),
        ({"class_weight": {"a": -1}}, "class_weight"),
    ],
)
def test_what_cannot_be_honoured_is_refused(parameters, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        SVC(**parameters).fit(*classes(2))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_vote_without_holding_every_pairs_scores(kernel):
    classes, rows = 40, 12_000
    points, new = np.arange(classes)[:, None], np.random.default_rng(0).uniform(0, classes - 1, (rows, 1))
    model = SVC(kernel=kernel, C=100).fit(points.repeat(2, axis=0), points.repeat(2))
    tracemalloc.start()
    predicted = model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.tolist() == new.round().ravel().tolist()  # each pair is divided at its midpoint
    assert peak < 8 * rows * classes * (classes - 1) / 2 / 2

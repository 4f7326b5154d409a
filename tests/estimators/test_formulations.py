"""The estimators that wrap any formulation."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import svmqp
from support import blobs
from support.primals import pinball, weighted
from svmqp.estimators import FormulationClassifier, FormulationDetector, FormulationRegressor

X, TWO = blobs(m=45)
THREE = np.where(TWO > 0, "c", np.where(X[:, 1] > 3, "a", "b"))
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))


def ridge(X, y, alpha):
    w = cp.Variable(X.shape[1], name="w")
    return cp.Problem(cp.Minimize(alpha * cp.sum_squares(w) + cp.sum_squares(y - X @ w)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        FormulationClassifier("soft_margin", params={"C": 100}),
        FormulationRegressor(ridge, params={"alpha": 0.01}),
        FormulationDetector("svdd"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_check_estimator(model):
    assert len(check_estimator(model)) > 40


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_a_primal_of_the_soft_margin_is_scikit_learns_svc_on_three_classes(kernel):
    points = svmqp.Gaussian(1).matrix(X, X) if kernel == "precomputed" else X
    ours = FormulationClassifier(pinball, params={"C": 2, "tau": 0}, kernel=kernel).fit(points, THREE)
    peer = svm.SVC(C=2, kernel=kernel, tol=1e-9, break_ties=True).fit(points, THREE)
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        np.testing.assert_allclose(model.decision_function(points), peer.decision_function(points), atol=1e-5)
        assert model.predict(points).tolist() == peer.predict(points).tolist()
    assert ours.certificate_.gap <= 1e-8
    assert [each.classes for each in ours.solutions_] == [("a", "b"), ("a", "c"), ("b", "c")]


def test_values_for_each_point_follow_the_points_into_each_pair():
    ours = FormulationClassifier(weighted, params={"C": 20}).fit(X, THREE, weights=WEIGHTS)
    rows = THREE != "b"
    peer = svm.SVC(kernel="linear", C=20 / WEIGHTS[rows].sum(), tol=1e-9)
    peer.fit(X[rows], THREE[rows], WEIGHTS[rows])
    np.testing.assert_allclose(ours.solutions_[1].w, peer.coef_[0], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (FormulationClassifier("soft_margin"), "sample_weight"),
        (FormulationRegressor("epsilon_svr"), "sample_weight"),
        (FormulationDetector("svdd"), "sample_weight"),
        (FormulationClassifier("fuzzy"), "membership"),
        (FormulationClassifier(weighted, params={"C": 20}), "weights"),
    ],
)
def test_metadata_routing_brings_values_for_each_point_to_fit(model, name):
    train, values = np.arange(30), WEIGHTS / 2
    with config_context(enable_metadata_routing=True):
        asking = model if name == "weights" else clone(model).set_fit_request(**{name: True})
        options = {"cv": [(train, train)], "scoring": lambda *_: 0, "return_estimator": True}
        (routed,) = cross_validate(asking, X, TWO, params={name: values}, **options)["estimator"]
    direct = clone(model).fit(X[train], TWO[train], **{name: values[train]})
    assert routed.certificate_.upper == pytest.approx(direct.certificate_.upper)


def test_boosting_agrees_with_that_of_scikit_learns_svc():
    models = FormulationClassifier("soft_margin", params={"C": 50}), svm.SVC(kernel="linear", C=50, tol=1e-9)
    ours, peer = (AdaBoostClassifier(model, n_estimators=3).fit(X, TWO) for model in models)
    np.testing.assert_allclose(ours.estimator_weights_, peer.estimator_weights_)
    assert len(ours.estimators_) > 1


def test_whole_weights_repeat_the_points_of_a_primal_that_takes_none():
    model = FormulationRegressor(ridge, params={"alpha": 1})
    ours, peer = (BaggingRegressor(each, 2, random_state=0).fit(X, TWO) for each in (model, KernelRidge()))
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-6)
    K, counts = X @ X.T, np.arange(len(X)) % 3
    model.set_params(kernel="precomputed").fit(K, TWO, counts)
    np.testing.assert_allclose(model.predict(K), KernelRidge().fit(X, TWO, counts).predict(X), atol=1e-6)
    with pytest.raises(svmqp.InputError, match="whole numbers"):
        model.fit(K, TWO, WEIGHTS)


def test_weight_0_removes_a_point_from_a_hard_margin_and_a_class_from_the_model():
    model = FormulationClassifier("hard_margin").fit([[0], [2], [3], [9]], list("abac"), [0.5, 3, 0, 0])
    assert model.classes_.tolist() == ["a", "b"]
    np.testing.assert_allclose(model.decision_function([[0], [2]]), [-1, 1], atol=1e-6)


def test_a_search_reaches_the_parameters_and_leaves_the_given_ones_alone():
    params = {"alpha": 7}
    model = make_pipeline(StandardScaler(), FormulationRegressor(ridge, params=params, kernel="rbf", gamma=1))
    peer = make_pipeline(StandardScaler(), KernelRidge(kernel="rbf", gamma=1))
    wanted = GridSearchCV(peer, {"kernelridge__alpha": [0.1, 1]}, cv=2).fit(X, X[:, 0]).cv_results_
    for name in ("params__alpha", "alpha"):
        search = GridSearchCV(model, {f"formulationregressor__{name}": [0.1, 1]}, cv=2).fit(X, X[:, 0])
        np.testing.assert_allclose(search.cv_results_["mean_test_score"], wanted["mean_test_score"], 1e-5)
    assert clone(model[-1]).get_params()["params__alpha"] == 7
    assert model[-1].set_params(alpha=2).params == {"alpha": 2}
    assert params == {"alpha": 7}


def test_a_primal_outside_the_engines_shape_is_solved_too():
    assert cross_val_score(FormulationClassifier("l1_margin"), *blobs(gap=8), cv=2).tolist() == [1, 1]


def test_a_detector_has_the_textbooks_scale():
    ours = FormulationDetector("one_class", params={"nu": 0.3}, kernel="rbf").fit(X, sample_weight=WEIGHTS)
    peer = svm.OneClassSVM(nu=0.3, gamma=ours.kernel_.gamma, tol=1e-9).fit(X, sample_weight=WEIGHTS)
    np.testing.assert_allclose(0.3 * WEIGHTS.sum() * ours.score_samples(X), peer.score_samples(X), atol=1e-5)


def unreadable(X, y):
    v = cp.Variable(X.shape[1], name="v")
    return cp.Problem(cp.Minimize(cp.sum_squares(v) + cp.sum_squares(y - X**2 @ v)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FormulationClassifier("epsilon_svr"), "The task of epsilon_svr is regression"),
        (FormulationClassifier(pinball, params={"C": 1}), "needs a value of tau"),
        (FormulationClassifier(pinball).set_params(C=1, tau=0, tua=1), "no parameter 'tua'"),
        (FormulationClassifier("soft_margin", params=[1]), "params must map"),
        (FormulationClassifier("soft_margin", params={"kernel": "rbf"}), "not in params"),
        (FormulationClassifier("l1_margin", kernel="rbf"), "only the linear kernel"),
        (FormulationRegressor(unreadable), r"cannot predict.*svmqp\.Model"),
    ],
)
def test_what_cannot_be_fitted_is_explained(model, message):
    with pytest.raises(svmqp.InputError, match=message):
        model.fit(X, TWO)

"""LinearSVC and LinearSVR against scikit-learn's, the coefficients of any linear estimator, and `save`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.feature_selection import RFE

import svmqp
from support import published
from svmqp import estimators
from svmqp.estimators import FormulationClassifier, FormulationRegressor, LinearSVC, LinearSVR

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(40, 4)), RNG.normal(size=(300, 4))
T, WEIGHTS = 2 + X[:, 0] - X[:, 1] + RNG.normal(size=40), np.arange(40) % 3
LABELS = np.array(list("dcba"))[np.digitize(T, np.quantile(T, [0.2, 0.5, 0.7]))]
TIGHT = {"tol": 1e-10, "max_iter": 10**6, "random_state": 0}


@pytest.mark.parametrize("y", [LABELS, LABELS == "b"], ids=["four", "two"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"class_weight": "balanced", "intercept_scaling": 5},
        {"loss": "hinge", "fit_intercept": False},
        {"penalty": "l1", "C": 0.1},
        {"multi_class": "crammer_singer", "C": 0.1},
    ],
    ids=str,
)
def test_linear_svc_is_scikit_learns(keywords, y):
    ours = LinearSVC(**keywords).fit(sparse.csr_array(X), y, WEIGHTS)
    kept = WEIGHTS > 0
    theirs = svm.LinearSVC(**keywords, **TIGHT).fit(X[kept], y[kept], WEIGHTS[kept])
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)
    assert ours.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-4)
    assert "penalty" not in keywords or np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("keywords", [{}, {"loss": "squared_epsilon_insensitive", "epsilon": 0.3}], ids=str)
def test_linear_svr_is_scikit_learns(keywords):
    ours, theirs = LinearSVR(**keywords), svm.LinearSVR(**keywords, **TIGHT)
    assert ours.fit(X, T).predict(NEW) == pytest.approx(theirs.fit(X, T).predict(NEW), abs=1e-5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"penalty": "l1", "loss": "hinge"}, "needs loss="), ({"loss": "log"}, "loss"), ({"C": 0}, "C must")],
)
def test_a_bad_parameter_is_named(keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        LinearSVC(**keywords).fit(X, LABELS)


def test_a_linear_formulation_has_coefficients():
    ours = FormulationClassifier("soft_margin", params={"C": 1, "reduction": "sum"})
    theirs = svm.SVC(kernel="linear", tol=1e-10).fit(X, LABELS)
    assert ours.fit(X, LABELS).coef_ == pytest.approx(theirs.coef_, abs=1e-5)
    together = FormulationClassifier(published.weston_watkins, params={"C": 1}, task="multiclass")
    scores = together.fit(X, LABELS).decision_function(NEW)
    assert NEW @ together.coef_.T + together.intercept_ == pytest.approx(scores)
    assert RFE(FormulationRegressor("epsilon_svr"), n_features_to_select=2).fit(X, T).support_[:2].all()
    assert not hasattr(FormulationRegressor("epsilon_svr", kernel="rbf").fit(X, T), "coef_")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (estimators.SVC(), LABELS),
        (estimators.SVC(), LABELS == "b"),
        (estimators.SVC(kernel="linear", break_ties=True), LABELS),
        (estimators.NuSVC(kernel="linear", nu=0.3), T > 2),
        (estimators.SVR(), T),
        (estimators.NuSVR(kernel="linear"), T),
        (estimators.OneClassSVM(), None),
        (estimators.SVDD(), None),
        (estimators.EnclosingSphere(kernel="rbf"), None),
        (LinearSVC(), LABELS),
        (LinearSVC(), T > 2),
        (LinearSVR(), T),
        (FormulationClassifier("squared_hinge", kernel="rbf"), LABELS),
        (FormulationClassifier("logistic"), LABELS),
        (FormulationRegressor("nu_svr"), T),
        (estimators.FormulationDetector("svdd"), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_saved_estimator_predicts_the_same(model, y, tmp_path):
    points, new = (pd.DataFrame(rows, columns=list("pqrs")) for rows in (X, NEW))
    model.fit(points, y).save(tmp_path / "model")
    loaded = svmqp.load(tmp_path / "model")
    scores = getattr(model, "decision_function", model.predict)(new)
    assert loaded.decision_function(new[list("srqp")]) == pytest.approx(scores, abs=1e-9)
    assert y is T or loaded.predict(new).tolist() == model.predict(new).tolist()
    assert loaded.certificate == model.certificate_
    assert " 0 points" not in repr(loaded)


@pytest.mark.parametrize("y", [LABELS, T > 2], ids=["four", "two"])
def test_a_saved_estimator_on_a_kernel_matrix(y, tmp_path):
    (model := estimators.SVC(kernel="precomputed").fit(X @ X.T, y)).save(tmp_path / "model")
    assert svmqp.load(tmp_path / "model").predict(NEW @ X.T).tolist() == model.predict(NEW @ X.T).tolist()

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC, LinearSVR, OneClassSVM

import svmqp
from support import CASES, blobs

X, y = blobs(m=60, d=3)
WEIGHTS = np.arange(60) % 4 / 2


def test_the_default_svc_is_two_percent_off_on_unscaled_data():
    data, labels = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear").fit(data, labels)
    margins = (2 * labels - 1) * (data @ model.coef_[0] + model.intercept_)
    value = np.sum(model.coef_**2) / 2 + np.maximum(1 - margins, 0).sum()
    report = svmqp.audit(model, data, labels)
    assert report["optimality"].verdict == "refuted"
    assert report.certificate.upper == pytest.approx(value, rel=1e-9)
    assert report.certificate.lower == pytest.approx(48.87572571, rel=1e-8)
    assert report.excess == pytest.approx(value / 48.87572571 - 1, rel=1e-5)
    assert 0.005 < report.certificate.gap < report.duality_gap
    assert all(margins[row] < 1 for row in report.failing_rows["slack"])
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["optimum"]["gap"] < 1e-8


def test_far_from_the_origin_is_exposed():
    case = CASES["far-from-origin"]
    points = np.array(case["X"])[:, None]
    report = svmqp.audit(SVC(kernel="linear").fit(points, case["y"]), points, case["y"])
    assert not report.ok
    assert report.optimum.upper == pytest.approx(0.5)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="linear", C=3, class_weight="balanced"),
        SVC(kernel="poly", degree=2, coef0=1, gamma="auto", class_weight={1: 4}),
        OneClassSVM(nu=0.3),
        OneClassSVM(kernel="linear"),
    ],
    ids=repr,
)
def test_a_converged_model_passes(model, container, weights):
    labels, data = y if isinstance(model, SVC) else None, container(X)
    model.set_params(tol=1e-7).fit(data, labels, sample_weight=weights)
    assert svmqp.audit(model, data, labels, sample_weight=weights, tol=1e-4).ok


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_precomputed_kernels(weights):
    model = SVC(kernel="precomputed", tol=1e-7).fit(X @ X.T, y, sample_weight=weights)
    assert svmqp.audit(model, X @ X.T, y, sample_weight=weights).ok


def test_a_function_kernel_and_a_recomputed_gamma():
    assert svmqp.audit(SVC(kernel=lambda a, b: a @ b.T, tol=1e-7).fit(X, y), X, y).ok
    model = SVC(tol=1e-7).fit(X, y)
    del model._gamma
    assert svmqp.audit(model, X, y, tol=1e-5).ok


def test_rows_and_named_columns_may_be_in_another_order():
    table, words = pd.DataFrame(X, columns=list("abc")), np.where(y > 0, "no", "yes")
    assert svmqp.audit(SVC(tol=1e-7).fit(table, words), table.iloc[::-1, ::-1], words[::-1]).ok


def test_the_models_own_intercept_is_judged():
    model = SVC(tol=1e-7).fit(X, y)
    model.intercept_ = model.intercept_ + 0.5
    assert svmqp.audit(model, X, y)["optimality"].verdict == "refuted"


def test_forgotten_weights_are_pointed_out():
    report = svmqp.audit(SVC().fit(X, y, sample_weight=WEIGHTS), X, y)
    assert set(WEIGHTS[list(report.failing_rows["box"])]) == {1.5}
    assert "sample_weight" in str(report)


def test_linear_svc_solves_another_problem():
    report = svmqp.audit(LinearSVC(class_weight="balanced").fit(X, y), X, y)
    assert not report.ok
    assert "another problem: it squares the hinge loss, and it penalises the intercept" in str(report)
    standard = SVC(kernel="linear", class_weight="balanced", tol=1e-8).fit(X, y)
    optimum = np.abs(standard.dual_coef_).sum() - np.sum(standard.coef_**2) / 2
    assert report.optimum.lower == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "arguments", "keywords", "message"),
    [
        (SVC(), (X, y), {}, "not fitted"),
        (SVC, (X, y), {}, "is a class"),
        (make_pipeline(StandardScaler(), SVC()), (X, y), {}, r"pipeline\[-1\]"),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2).fit(X, y), (X, y), {}, "best_estimator_"),
        (LinearSVR(), (X, y), {}, "LinearSVR cannot be audited"),
        (SVC().fit(X, np.arange(60) % 3), (X, y), {}, "3 classes"),
        (SVC(kernel="sigmoid").fit(X, y), (X, y), {}, "sigmoid"),
        (SVC().fit(X, y), (X,), {}, "give y"),
        (SVC().fit(X, y), (X, y), {"C": 2}, "holds its own C"),
        (SVC().fit(X, y), (X, y), {"nu": 0.2}, "does not use nu"),
        (SVC().fit(X, y), (X, y + 1), {}, "classes are"),
        (SVC().fit(X, y), (X, -y), {}, "other label"),
        (SVC().fit(X, y), (2 * X, y), {}, "not a row"),
        (SVC().fit(X, y), (X[:9], y[:9]), {}, "fitted on 60"),
        (SVC().fit(X, y), (X[:, :2], y), {}, "fitted on 3"),
        (OneClassSVM().fit(X), (X, y), {}, "leave y out"),
    ],
)
def test_refusals(model, arguments, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.audit(model, *arguments, **keywords)


def test_the_model_comes_first():
    with pytest.raises(svmqp.InputError, match="comes first"):
        svmqp.audit([0, 1], [0, 1], SVC())

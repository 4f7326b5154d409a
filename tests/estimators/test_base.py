"""What every estimator owes to scikit-learn."""

import pickle

import numpy as np
import pytest
from sklearn import svm
from sklearn.utils import estimator_checks

from support import blobs
from svmqp.estimators import SVC, SVDD, SVR, EnclosingSphere, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

KINDS = [SVC, OneClassSVM, SVDD, EnclosingSphere, SVR, NuSVC, NuSVR]
# These two demand an anomaly among the training points, and the enclosing sphere holds them all.
NEED_AN_ANOMALY = {"check_outliers_train", "check_outliers_fit_predict"}
# These three give NuSVC weights under which its default nu is infeasible. scikit-learn's fails them too.
NEED_A_SMALLER_NU = {
    "check_class_weight_classifiers",
    *(f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model", [SVC(kernel="linear"), *(kind() for kind in (*KINDS, LinearSVC, LinearSVR))], ids=repr
)
def test_check_estimator(model):
    results = estimator_checks.check_estimator(model, on_fail=None)
    failures = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    expected = {EnclosingSphere: NEED_AN_ANOMALY, NuSVC: NEED_A_SMALLER_NU}.get(type(model), set())
    assert len(results) > 40
    assert set(failures) == expected, failures
    assert all("largest feasible nu" in str(failures[name]) for name in expected & NEED_A_SMALLER_NU)
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("kind", [SVC, OneClassSVM, SVR, NuSVC, NuSVR])
def test_the_parameters_and_defaults_are_scikit_learns(kind):
    ours, peer = kind().get_params(), getattr(svm, kind.__name__)().get_params()
    assert {name for name in peer if ours[name] != peer[name]} - {"probability"} == {"tol"}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_holds_no_training_row_but_the_support_vectors(kind, kernel):
    X, y = blobs(m=120, gap=4)
    model = kind(kernel=kernel).fit(X, y)
    content = pickle.dumps(model)
    assert [at for at, row in enumerate(X) if row.tobytes() in content] == sorted(model.support_)
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    np.testing.assert_array_equal(getattr(pickle.loads(content), method)(X), getattr(model, method)(X))
    assert model.certificate_.gap <= 1e-8

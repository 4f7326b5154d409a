"""What every estimator owes to scikit-learn."""

import pickle

import numpy as np
import pytest
from sklearn import svm
from sklearn.utils import estimator_checks

from support import blobs
from svmqp.estimators import SVC, SVDD, EnclosingSphere, OneClassSVM

KINDS = [SVC, OneClassSVM, SVDD, EnclosingSphere]
# These two demand an anomaly among the training points, and the enclosing sphere holds them all.
NEED_AN_ANOMALY = {"check_outliers_train", "check_outliers_fit_predict"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [SVC(kernel="linear"), *(kind() for kind in KINDS)], ids=repr)
def test_check_estimator(model):
    results = estimator_checks.check_estimator(model, on_fail=None)
    failures = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert len(results) > 40
    assert set(failures) == (NEED_AN_ANOMALY if isinstance(model, EnclosingSphere) else set()), failures
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("kind", [SVC, OneClassSVM])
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
    np.testing.assert_array_equal(pickle.loads(content).decision_function(X), model.decision_function(X))
    assert model.certificate_.gap <= 1e-8

"""Fits that miss tol, and the corners that scikit-learn's own SVM tests visit."""

import pickle
import re
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import svmqp
from support import blobs
from svmqp.estimators import (
    SVC,
    SVDD,
    SVR,
    EnclosingSphere,
    FormulationClassifier,
    FormulationRegressor,
    NuSVC,
    NuSVR,
    OneClassSVM,
)

ALL = [SVC, OneClassSVM, SVDD, EnclosingSphere]
X, _ = blobs()
THREE = np.arange(len(X)) % 3


@pytest.mark.parametrize("kind", ALL)
def test_a_gap_that_misses_tol_warns_once_and_is_reported_as_it_is(kind):
    with pytest.warns(ConvergenceWarning, match="not tol=1e-30") as caught:
        model = kind(kernel="rbf", tol=1e-30).fit(X, THREE)
    assert [warning.filename for warning in caught] == [__file__]
    assert 1e-30 < model.certificate_.gap <= 1e-3
    assert (model.predict(X) == kind(kernel="rbf").fit(X, THREE).predict(X)).all()

    message = str(caught[0].message)
    assert not re.search("standardize|solver|soft_margin", message)
    assert ("lower C" in message) == (kind is SVC)
    with warnings.catch_warnings(action="error"):
        kind(kernel="rbf", tol=float(re.search(r"set tol=(\S+)\.", message)[1])).fit(X, THREE)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("C", [5e6, 1e9])
def test_a_large_penalty_gives_a_model(C):
    # The two points at 1 cost 2C together whatever the line is, and w = 1 clears the other two.
    model = SVC(C=C, kernel="linear").fit([[0], [1], [1], [2]], [0, 0, 1, 1])
    assert model.certificate_.lower <= 2 * C + 0.5 <= model.certificate_.upper
    assert SVC(C=C).fit([[0], [1], [1], [2]], [0, 0, 1, 1]).predict([[0], [2]]).tolist() == [0, 1]


@pytest.mark.parametrize("kind", [SVR, NuSVR, NuSVC])
def test_a_variant_that_misses_tol_warns_too(kind):
    with pytest.warns(ConvergenceWarning, match="not tol=1e-30") as caught:
        assert 1e-30 < kind(tol=1e-30).fit(X, THREE).certificate_.gap <= 1e-3
    assert [warning.filename for warning in caught] == [__file__]
    assert ("lower C" in str(caught[0].message)) == (kind is not NuSVC)


def test_a_large_gap_raises_with_the_estimators_own_parameters():
    with pytest.raises(svmqp.NotConvergedError, match=r"^SVC .* raise max_iter=1") as caught:
        SVC(kernel="linear", max_iter=1).fit(*blobs(m=200))
    assert caught.value.gap > 1e-3


@pytest.mark.parametrize("kind", [*ALL, SVR, NuSVR, NuSVC])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_huge_values_are_refused(kind, container):
    with pytest.raises(svmqp.InputError, match="rescale"):
        kind(kernel="rbf").fit(container([[1e200], [2e200]]), [0, 1])


def test_break_ties_with_ovo_is_refused_at_predict():
    model = SVC(decision_function_shape="ovo", break_ties=True).fit(X, THREE)
    assert model.decision_function(X).shape == (len(X), 3)
    with pytest.raises(svmqp.InputError, match="break_ties must be False"):
        model.predict(X)


@pytest.mark.parametrize("kind", [SVC, OneClassSVM, SVR, NuSVR])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_coef_cannot_be_written(kind, container):
    model = kind(kernel="linear").fit(container(X), THREE)
    with pytest.raises(AttributeError):
        model.coef_ = np.zeros(2)
    with pytest.raises(ValueError, match=r"(?i)read-only|writeable"):
        model.coef_[0, 0] = 0


def sparse_product(left, right):
    assert type(left) is type(right) is sparse.lil_matrix
    return left * right.T


def test_a_kernel_function_gets_sparse_points_as_given():
    points = sparse.lil_matrix(X)
    model = pickle.loads(pickle.dumps(SVC(kernel=sparse_product).fit(points, THREE)))
    peer = svm.SVC(kernel="linear", tol=1e-9).fit(X, THREE)
    assert model.decision_function(points) == pytest.approx(peer.decision_function(X), abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear"),
        SVC(),
        SVC(max_iter=1000),
        SVR(),
        NuSVR(),
        FormulationClassifier("soft_margin"),
        FormulationRegressor("epsilon_svr"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_constant_model_warns_once_at_the_callers_line(model, classes):
    # Each point has every label, so no w lowers the loss.
    X, y = np.tile([[0.0], [1.0], [3.0]], (classes, 1)), np.arange(classes).repeat(3)
    with pytest.warns(svmqp.SvmqpWarning, match="the model is a constant") as caught:
        model.fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [SVC(), SVC(C=1e-20), FormulationClassifier("soft_margin")], ids=repr)
def test_one_constant_pair_among_three_classes_does_not_warn(model):
    X, y = [[0], [1], [0], [1], [5], [6]], [0, 0, 1, 1, 2, 2]
    assert model.fit(X, y).certificate_.gap <= model.tol

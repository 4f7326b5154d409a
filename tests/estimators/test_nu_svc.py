"""NuSVC, against scikit-learn's at a tight tolerance, and against what ν promises."""

import re

import numpy as np
import pytest
from sklearn import svm
from sklearn.utils import estimator_checks

import svmqp
from support import blobs
from svmqp.estimators import SVC, NuSVC

X, TWO = blobs(m=48)
THREE = np.where(TWO > 0, "c", np.where(X[:, 1] > 3, "a", "b"))
WEIGHTS = np.random.default_rng(0).uniform(0.8, 1.2, len(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_every_attribute_is_scikit_learns(y, kernel):
    points = svmqp.Gaussian(1).matrix(X, X) if kernel == "precomputed" else X
    keywords = {"kernel": kernel, "nu": 0.57, "gamma": 0.5, "decision_function_shape": "ovo"}
    ours = NuSVC(**keywords).fit(points, y, WEIGHTS)
    peer = svm.NuSVC(**keywords, tol=1e-9).fit(points, y, WEIGHTS)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "class_weight_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        np.testing.assert_allclose(getattr(ours, name), getattr(peer, name), 1e-3, 1e-3, err_msg=name)
    np.testing.assert_allclose(ours.decision_function(points), peer.decision_function(points), atol=1e-4)
    assert ours.predict(points).tolist() == peer.predict(points).tolist()
    assert ours.certificate_.gap <= 1e-8
    assert ours.certificate_.rounding > 0


def test_it_is_the_soft_margin_with_the_penalty_one_over_m_rho():
    model = NuSVC(nu=0.57).fit(X, TWO)
    same = SVC(C=1 / (len(X) * model.rho_[0])).fit(X, TWO)
    np.testing.assert_allclose(model.decision_function(X), same.decision_function(X), atol=1e-5)


def test_an_infeasible_nu_names_the_largest_that_every_pair_allows():
    y = np.repeat([0, 1, 2], [16, 26, 6])
    with pytest.raises(svmqp.InputError, match=r"classes 1 and 2.* largest feasible nu is 0\.375\.$"):
        NuSVC(nu=0.9).fit(X, y)  # 2 · 6/(26 + 6)
    with pytest.raises(svmqp.InputError, match=r"0\.666666\.$") as error:
        NuSVC(nu=0.7).fit(X, TWO)
    for nu in (float(re.findall(r"0\.\d+", str(error.value))[-1]), 2 / 3):
        assert np.isfinite(NuSVC(nu=nu).fit(X, TWO).decision_function(X)).all()


def test_whole_weights_are_repeated_points_where_nu_is_feasible():
    estimator_checks.check_sample_weight_equivalence_on_dense_data("NuSVC", NuSVC(nu=0.3))


@pytest.mark.parametrize("weight", [0.7, 3, 100])
def test_a_class_weight_is_a_ratio_of_penalties_and_nu_still_bounds_the_margin_errors(weight):
    model = NuSVC(nu=0.5, class_weight={1: weight}).fit(X, TWO)
    assert np.mean(TWO * model.decision_function(X) < 1 - 1e-6) <= 0.5 <= len(model.support_) / len(X)
    C = -model.dual_coef_.min()  # the negative class has points inside the margin
    same = SVC(C=C, class_weight={1: weight}).fit(X, TWO)
    assert np.ptp(model.decision_function(X) - same.decision_function(X)) < 1e-4


def test_a_nu_that_leaves_no_margin_warns_and_scores_zero():
    with pytest.warns(svmqp.SvmqpWarning, match="too small for the overlap of classes 0 and 1"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, np.arange(len(X)) % 3)
    assert not model.coef_.any()
    assert not model.rho_.any()
    assert model.certificate_.gap <= 1e-8

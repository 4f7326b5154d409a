"""The audit of SVR, NuSVR and NuSVC, scikit-learn's and svmqp's."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import svmqp
from support import blobs
from svmqp import estimators

X, LABELS = blobs(m=45, gap=2.5)
X[1] = X[0]  # equal points with different targets
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 0.3 * np.random.default_rng(1).normal(size=len(X)) + 100
WEIGHTS = np.arange(len(X)) % 4 / 2
SETTINGS = {"SVR": {"C": 2, "epsilon": 0.2}, "NuSVR": {"C": 2, "nu": 0.3}, "NuSVC": {"nu": 0.47}}


def fitted(name, package=svm, points=X, sample_weight=None, **keywords):
    y = LABELS if name == "NuSVC" else TARGETS
    model = getattr(package, name)(**{"tol": 1e-9} | SETTINGS[name] | keywords)
    return model.fit(points, y, sample_weight), points, y


def optimum(name):
    """Of the linear problem, written out here and solved by Clarabel."""
    w, b, width = cp.Variable(2), cp.Variable(), cp.Variable(nonneg=True)
    if name == "NuSVC":
        loss = cp.mean(cp.pos(width - cp.multiply(LABELS, X @ w + b))) - 0.47 * width
    else:
        epsilon, fee = (0.2, 0) if name == "SVR" else (width, 0.3 * width)
        loss = 2 * cp.sum(fee + cp.pos(cp.abs(TARGETS - X @ w - b) - epsilon))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)).solve("CLARABEL", tol_gap_abs=1e-11)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_optimum_is_the_textbooks_and_a_loose_fit_lies_above_it(name):
    good = svmqp.audit(*fitted(name, kernel="linear"))
    with pytest.warns(ConvergenceWarning):
        loose = svmqp.audit(*fitted(name, kernel="linear", max_iter=1))
    assert good.ok
    assert good.duality_gap < 1e-4
    assert [good.optimum.lower, good.objective] == pytest.approx([optimum(name)] * 2, rel=1e-5)
    assert loose["optimality"].verdict == "refuted"
    assert loose.excess == pytest.approx((loose.objective - optimum(name)) / abs(optimum(name)), rel=1e-4)


@pytest.mark.parametrize("package", [svm, estimators], ids=["scikit-learn", "svmqp"])
@pytest.mark.parametrize("kind", ["rbf", "precomputed", "sparse"])
@pytest.mark.parametrize("name", SETTINGS)
def test_an_accurate_fit_with_weights_passes(name, kind, package):
    points = {"rbf": X, "precomputed": svmqp.Gaussian(1).matrix(X, X), "sparse": sparse.csr_matrix(X)}[kind]
    arguments = fitted(name, package, points, WEIGHTS, kernel=kind.replace("sparse", "linear"))
    report = svmqp.audit(*arguments, sample_weight=WEIGHTS if package is svm else None, tol=1e-4)
    assert report.ok, report


@pytest.mark.parametrize("name", SETTINGS)
def test_a_moved_intercept_is_refuted_and_the_conditions_add_up_to_the_gap(name):
    model, *data = fitted(name)
    model.intercept_ += 1
    report = svmqp.audit(model, *data)
    assert report["optimality"].verdict == "refuted"
    assert report["support"].measured + report["slack"].measured == pytest.approx(report.excess, rel=1e-4)


def test_a_fit_at_another_nu_breaks_the_sum_of_alpha():
    for nu in (0.15, 0.6):
        model, *data = fitted("NuSVR")
        assert svmqp.audit(model.set_params(nu=nu), *data)["nu"].verdict == "refuted"
    assert svmqp.audit(*fitted("NuSVR", nu=1, C=0.5)).ok


def test_class_weight_counts_only_where_the_model_honours_it():
    assert svmqp.audit(*fitted("NuSVC", estimators, class_weight={1: 3}), tol=1e-6).ok
    report = svmqp.audit(*fitted("NuSVC", class_weight={1: 3}))
    assert report.ok
    assert "ignores class_weight" in str(report)


def test_a_nu_that_leaves_no_margin_is_pointed_out():
    y = np.arange(len(X)) % 2
    model = svm.NuSVC(nu=0.2, kernel="linear").fit(X, y)
    for _ in range(2):  # scikit-learn's ρ is then its solver's error, of either sign
        report = svmqp.audit(model, X, y)
        assert "the optimum has w = 0" in report.notes[0]
        assert (report["box"].verdict == "refuted") == (model.dual_coef_[0, 0] > 0)
        model.dual_coef_ = -model.dual_coef_
    with pytest.warns(svmqp.SvmqpWarning):
        assert svmqp.audit(estimators.NuSVC(nu=0.2, kernel="linear").fit(X, y), X, y).ok


def test_a_tube_with_no_support_vector_passes():
    assert svmqp.audit(*fitted("SVR", epsilon=50)).ok


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X[::-1], TARGETS[::-1]), {}, "same order"),
        ((X,), {}, "needs y"),
        ((X, TARGETS), {"C": 1}, "holds its own C"),
        ((X, TARGETS), {"class_weight": {1: 2}}, "does not use class_weight"),
    ],
)
def test_refusals(arguments, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.audit(fitted("SVR")[0], *arguments, **keywords)

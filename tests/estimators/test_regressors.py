"""SVR and NuSVR, against scikit-learn's at a tight tolerance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm

import svmqp
from svmqp.estimators import SVR, NuSVR

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3))
y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * RANDOM.normal(size=40) + 5
WEIGHTS = RANDOM.uniform(0.5, 2, 40)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "precomputed"])
@pytest.mark.parametrize(("kind", "tube"), [(SVR, {"epsilon": 0.2}), (NuSVR, {"nu": 0.33})])
def test_every_attribute_is_scikit_learns(kind, tube, kernel):
    points = svmqp.Gaussian(2).matrix(X, X) if kernel == "precomputed" else X
    keywords = {"kernel": kernel, "C": 2, "gamma": 0.3, "coef0": 1, **tube}
    ours = kind(**keywords).fit(points, y, WEIGHTS)
    peer = getattr(svm, kind.__name__)(**keywords, tol=1e-9).fit(points, y, WEIGHTS)
    names = [name for name in vars(peer) if name.endswith("_") and not name.startswith(("_", "n_iter"))]
    for name in [*names, "n_support_", *["coef_"] * (kernel == "linear")]:
        assert np.shape(getattr(ours, name)) == np.shape(getattr(peer, name)), name
        np.testing.assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-4, err_msg=name)
    np.testing.assert_allclose(ours.predict(points), peer.predict(points), atol=1e-5)
    assert ours.certificate_.gap <= 1e-8


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_sparse_points_give_sparse_attributes(kind):
    model = kind(kernel="linear").fit(sparse.csr_matrix(X), y)
    for name in ("coef_", "dual_coef_", "primal_coef_", "support_vectors_"):
        wanted = getattr(kind(kernel="linear").fit(X, y), name)
        np.testing.assert_allclose(getattr(model, name).toarray(), wanted, atol=1e-6)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.05, 1), st.sampled_from(["linear", "rbf"]))
def test_nu_bounds_the_points_outside_the_tube_and_its_epsilon_gives_the_same_w(nu, kernel):
    model = NuSVR(nu=nu, kernel=kernel).fit(X, y)
    assert np.mean(np.abs(y - model.predict(X)) > model.epsilon_ + 1e-6) <= nu
    difference = model.predict(X) - SVR(epsilon=model.epsilon_, kernel=kernel).fit(X, y).predict(X)
    assert np.ptp(difference) < 1e-4


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_tube_that_holds_every_point_has_no_support_vector(kernel):
    with pytest.warns(svmqp.SvmqpWarning, match="constant.*narrower tube"):
        model = SVR(kernel=kernel, epsilon=50).fit(X, y)
    assert model.support_.size == 0
    np.testing.assert_allclose(model.predict(X[:2]), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_an_infinite_C_keeps_every_point_in_the_tube(kernel, epsilon):
    points = svmqp.Gaussian(gamma=2).matrix(X, X) if kernel == "precomputed" else X
    keywords = {"C": np.inf, "kernel": kernel, "gamma": 2, "epsilon": epsilon, "shrinking": False}
    ours = SVR(**keywords).fit(points, y, np.arange(40) > 0)
    rest = points[:, 1:] if kernel == "precomputed" else X
    peer = svm.SVR(**keywords, tol=1e-9).fit(rest[1:], y[1:])
    np.testing.assert_allclose(ours.predict(points), peer.predict(rest), atol=1e-5)
    np.testing.assert_allclose(ours.dual_coef_, peer.dual_coef_, atol=1e-4)
    assert ours.support_.tolist() == (peer.support_ + 1).tolist()
    assert ours.certificate_.gap <= 1e-8


@pytest.mark.parametrize("epsilon", [0, 1])
def test_an_infinite_C_gives_the_flattest_line_in_the_tube(epsilon):
    model = SVR(C=np.inf, kernel="linear", epsilon=epsilon).fit([[0], [1], [2]], [0, 3, 6])
    np.testing.assert_allclose([model.coef_[0, 0], model.intercept_[0]], [3 - epsilon, epsilon], atol=1e-6)
    np.testing.assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-6)


def test_targets_far_from_zero_pass_the_last_check():
    targets = 1e6 + np.array([0, 0.0026])
    model = SVR(C=100, epsilon=0).fit([[0], [14]], targets)
    np.testing.assert_allclose(model.predict([[0], [14]]), targets, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVR(epsilon=-1), "epsilon"),
        (SVR(epsilon=None), "epsilon"),
        (SVR(C=np.inf, kernel="linear"), "no error exceed epsilon=0.1. SVR is infeasible"),
        (NuSVR(C=np.inf), "C"),
        (NuSVR(nu=1.5), r"nu is a fraction in \(0, 1\]"),
        (NuSVR(C=None), "C"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(svmqp.InputError, match=message):
        model.fit(X, y)

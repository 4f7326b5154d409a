"""`crammer_singer` and `weston_watkins`, against CVXPY on their primals, LIBLINEAR and a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.svm import LinearSVC

import svmqp
from svmqp.estimators import FormulationClassifier

NAMES = ["crammer_singer", "weston_watkins"]
GAUSSIAN = svmqp.Gaussian(gamma=0.3)


def sample(m=36, k=4):
    y = np.arange(m) % k
    return np.random.default_rng(0).normal(size=(m, 3)) + 1.5 * np.eye(k, 3)[y], y


@pytest.mark.parametrize("C", [1e-4, 1, 1e3])
@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=["linear", "gaussian"])
@pytest.mark.parametrize("name", NAMES)
def test_the_engine_agrees_with_the_primal_as_written(name, kernel, C):
    X, y = sample()
    keywords = {"kernel": kernel, "C": C, "reduction": "sum", "sample_weight": np.arange(36) % 5}
    ours, theirs = (svmqp.solve(name, X, y, solver=solver, **keywords) for solver in ("engine", "clarabel"))
    assert ours.objective == pytest.approx(theirs.objective, rel=3e-8)
    scores = theirs.decision_function(X + 1)
    assert_allclose(ours.decision_function(X + 1), scores, atol=1e-2 * np.abs(scores).max())
    assert not ours.alpha[::5].any()


@pytest.mark.parametrize("name", NAMES)
def test_points_on_the_axes(name):
    # w_c = e_c − 1/3 gives every margin 1, with α = 1/3 for each of a point's two rivals.
    solution = svmqp.solve(name, np.eye(3), list("abc"), C=30)
    assert solution.objective == pytest.approx(1)
    assert_allclose(solution.variables["W"], np.eye(3) - 1 / 3, atol=1e-7)
    assert_allclose(solution.alpha, 2 / 3)
    assert not solution.slack.any()
    assert solution.predict([[0, 2, 1]]).tolist() == ["b"]


def test_crammer_singer_is_liblinear_without_an_intercept():
    X, y = sample()
    theirs = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-6, random_state=0).fit(X, y)
    ours = svmqp.solve("crammer_singer", sparse.csr_array(X), y, C=1, reduction="sum")
    assert_allclose(ours.variables["W"], theirs.coef_.T, atol=1e-4)
    loss = np.sum(theirs.coef_**2) / 2 + ours.slack.sum()
    assert ours.objective == pytest.approx(loss, rel=1e-4)


def test_the_optimum_on_digits():
    X, y = load_digits(return_X_y=True)
    keywords = {"C": 10, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=0.1)}
    solution = svmqp.solve("crammer_singer", X[:1200] / 16, y[:1200], **keywords)
    assert solution.objective == pytest.approx(180.903888, abs=3e-6)
    assert np.count_nonzero(solution.predict(X[1200:] / 16) == y[1200:]) == 572


def test_unscaled_data_at_a_high_penalty_are_certified():
    X, y = load_wine(return_X_y=True)
    assert svmqp.solve("crammer_singer", X, y, C=1e5, reduction="sum").certificate.gap <= 1e-8


@pytest.mark.parametrize("name", NAMES)
def test_a_precomputed_kernel_a_saved_model_and_the_estimator_score_alike(name, tmp_path):
    X, y = sample()
    solution = svmqp.solve(name, X, y, kernel=GAUSSIAN)
    svmqp.solve(name, GAUSSIAN(X), y, kernel="precomputed").save(tmp_path / "model")
    expected = solution.decision_function(X)
    assert_allclose(svmqp.load(tmp_path / "model").decision_function(GAUSSIAN(X)), expected, atol=1e-6)
    model = FormulationClassifier(name, kernel="rbf", gamma=0.3).fit(X, y)
    assert_allclose(model.decision_function(X), expected, atol=1e-6)


def test_an_edited_declaration_and_a_search():
    X, y = load_iris(return_X_y=True)
    declared = svmqp.build("weston_watkins", X, y)
    edited = svmqp.solve(declared.subject_to(first=declared.variables["W"][0] == 0))
    assert edited.objective == pytest.approx(svmqp.solve("weston_watkins", X[:, 1:], y).objective, rel=1e-7)
    assert np.mean(edited.predict(X) == y) > 0.9
    best = svmqp.tune(X, y, formulation="crammer_singer", C=[0.01, 100], kernel="linear", folds=2)
    assert best.solution.parameters["C"] == 100


def test_a_class_without_weight_is_named():
    X, y = sample()
    with pytest.raises(svmqp.InputError, match="class 3 has no point"):
        svmqp.solve("crammer_singer", X, y, sample_weight=1.0 * (y < 3))

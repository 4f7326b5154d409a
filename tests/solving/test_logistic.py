"""The variant `logistic` and its probabilities, against scikit-learn."""

import csv
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from typer.testing import CliRunner

import svmqp
from support import blobs
from svmqp.cli import app
from svmqp.estimators import FormulationClassifier

SUM = {"C": 3, "reduction": "sum"}


def peer(X, y, weights=None):
    return LogisticRegression(C=3, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["engine", "clarabel"])
def test_it_is_logistic_regression(form, solver):
    (X, y), weights = blobs(m=40), np.arange(40) % 4
    ours = svmqp.solve("logistic", form(X), y, sample_weight=weights, solver=solver, **SUM)
    assert_allclose(ours.predict_proba(form(X + 1)), peer(X, y, weights).predict_proba(X + 1), atol=1e-4)


def test_under_a_kernel_it_is_the_same_on_a_factor():
    (X, y), kernel = blobs(m=40), svmqp.Gaussian(gamma=0.5)
    factor = np.linalg.cholesky(kernel(X))
    ours = svmqp.solve("logistic", X, y, kernel=kernel, **SUM)
    assert_allclose(ours.predict_proba(X), peer(factor, y).predict_proba(factor), atol=1e-6)


def test_a_tiny_probability_keeps_its_digits():
    solution = svmqp.solve("logistic", [-1, 1], [0, 1], C=100)
    assert solution.predict_proba([50])[0, 0] == pytest.approx(np.exp(-50 * solution.w[0]), rel=1e-9, abs=0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["engine", "clarabel"])
def test_on_more_classes_it_is_the_multinomial_model(form, solver):
    (X, y), weights = (each[::3] for each in load_iris(return_X_y=True)), np.arange(50) % 4
    keywords = {"sample_weight": weights, "class_weight": {0: 2}, "solver": solver, **SUM}
    ours, theirs = svmqp.solve("logistic", form(X), y, **keywords), peer(X, y, weights * (1 + (y == 0)))
    assert_allclose(ours.predict_proba(form(X + 1)), theirs.predict_proba(X + 1), atol=1e-4)
    assert_allclose(ours.variables["W"], theirs.coef_.T, atol=1e-3)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_many_classes_under_a_kernel_in_a_declaration_and_in_a_search():
    (X, y), kernel = (each[::3] for each in load_iris(return_X_y=True)), svmqp.Gaussian(gamma=0.5)
    factor, ours = np.linalg.cholesky(kernel(X)), svmqp.solve("logistic", X, y, kernel=kernel, **SUM)
    assert_allclose(ours.predict_proba(X), peer(factor, y).predict_proba(factor), atol=1e-6)
    assert svmqp.solve(svmqp.build("logistic", factor, y, **SUM)).objective == pytest.approx(ours.objective)
    folds = list(KFold(2, shuffle=True, random_state=0).split(X))
    found = svmqp.tune(
        X, y, formulation="logistic", kernel="linear", folds=folds, scoring="neg_log_loss", **SUM
    )
    expected = cross_val_score(peer(X, y), X, y, cv=folds, scoring="neg_log_loss")
    assert found.best_score == pytest.approx(expected.mean(), abs=1e-5)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_a_saved_model_gives_them_in_python_and_in_the_shell(classes, tmp_path):
    X = blobs()[0]
    solution = svmqp.solve(
        "logistic", X, np.resize(list(classes), len(X)), kernel="gaussian", standardize=True
    )
    solution.save(tmp_path / "model")
    np.savetxt(tmp_path / "new.csv", X, delimiter=",")
    expected = solution.predict_proba(X)
    assert svmqp.load(tmp_path / "model").predict_proba(X).tolist() == expected.tolist()
    assert pickle.loads(pickle.dumps(solution)).predict_proba(X).tolist() == expected.tolist()
    result = CliRunner().invoke(app, ["predict", str(tmp_path / "model"), str(tmp_path / "new.csv")])
    rows = csv.DictReader(io.StringIO(result.stdout))
    assert_allclose([[float(row[f"probability {name}"]) for name in classes] for row in rows], expected)


@pytest.mark.parametrize("first", [0, 50], ids=["three classes", "two classes"])
def test_the_estimator_is_scikit_learns(first):
    X, y = (each[first:] for each in load_iris(return_X_y=True))
    ours, theirs = FormulationClassifier("logistic", params=SUM).fit(X, y), peer(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


def test_other_scores_are_not_passed_off_as_probabilities():
    assert not hasattr(FormulationClassifier("squared_hinge"), "predict_proba")
    with pytest.raises(svmqp.InputError, match="not known to be probabilities"):
        svmqp.solve("soft_margin", *blobs()).predict_proba(blobs()[0])


def test_prove_names_the_loss_as_the_cause():
    proof = svmqp.prove(svmqp.solve("logistic", [-1, 1], [0, 1]))
    assert not proof.proved
    assert "linear and quadratic pieces" in proof.reason


def test_a_solver_for_quadratic_programs_is_refused():
    with pytest.raises(svmqp.InputError, match="osqp cannot take the smooth loss"):
        svmqp.solve("logistic", *blobs(), solver="osqp")


def test_the_optimum_on_spam(shared_data):
    data = svmqp.read_data(shared_data / "spam.csv", label="type")
    keywords = {"kernel": svmqp.Gaussian(gamma=1 / 57), "standardize": True, "C": 10, "reduction": "sum"}
    solution = svmqp.solve("logistic", data.X, data.y, **keywords)
    assert solution.objective == pytest.approx(7688.1623, abs=1e-4)
    assert solution.b == pytest.approx(-1.42, abs=0.005)


@pytest.mark.parametrize("first", [0, 50], ids=["three classes", "two classes"])
def test_the_summary_counts_no_slack(first):
    X, y = load_iris(return_X_y=True)
    assert "with slack" not in str(svmqp.solve("logistic", X[first::5], y[first::5]))
